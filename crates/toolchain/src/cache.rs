//! A store of results by key. Entries are written atomically and carry a checksum, so a kill or a bad disk only costs a miss.

use crate::{Error, Result};
use etcetera::BaseStrategy;
use std::fs;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

const DEFAULT_LIMIT_MIB: u64 = 4096;

pub(crate) fn root() -> Result<PathBuf> {
    let default =
        || etcetera::choose_base_strategy().map(|places| places.cache_dir().join("syncwise"));
    let root = std::env::var_os("SYNCWISE_CACHE").map_or_else(default, |root| Ok(root.into()));
    root.ok()
        .and_then(|root| std::path::absolute(root).ok())
        .ok_or_else(|| Error("there is no home directory for the cache: set SYNCWISE_CACHE".into()))
}

#[derive(Debug, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
    has_grown: AtomicBool,
}

impl Cache {
    /// The default value keeps nothing.
    pub fn open() -> Result<Cache> {
        let limit = std::env::var("SYNCWISE_CACHE_MIB").map_or(Ok(DEFAULT_LIMIT_MIB), |text| {
            text.parse().map_err(|_| {
                Error(format!(
                    "SYNCWISE_CACHE_MIB is `{text}`, which is not a whole number"
                ))
            })
        })?;
        let folder = root()
            .ok()
            .map(|root| root.join("store"))
            .filter(|folder| fs::create_dir_all(folder).is_ok());
        Ok(Cache {
            folder,
            limit: limit.saturating_mul(1 << 20),
            has_grown: AtomicBool::new(false),
        })
    }

    pub fn key(parts: &[&[u8]]) -> String {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&part.len().to_le_bytes()).update(part);
        }
        hasher.finalize().to_hex()[..32].into()
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.folder.as_ref()?.join(key);
        let mut bytes = fs::read(&path).ok()?;
        let _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));

        let checksum = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        (blake3::hash(&bytes) == *checksum).then_some(bytes)
    }

    /// A cache that cannot be written is no failure.
    pub fn put(&self, key: &str, bytes: &[u8]) {
        if let Some(folder) = &self.folder {
            let _ = crate::write_whole(&folder.join(key), &[bytes, blake3::hash(bytes).as_bytes()]);
            self.has_grown.store(true, Ordering::Relaxed);
        }
    }
}

/// Removes the entries that were used longest ago, until the rest fit the limit.
impl Drop for Cache {
    fn drop(&mut self) {
        let Some(folder) = self
            .folder
            .as_ref()
            .filter(|_| self.has_grown.load(Ordering::Relaxed))
        else {
            return;
        };
        let describe = |entry: fs::DirEntry| {
            entry
                .metadata()
                .ok()
                .map(|meta| (meta.modified().ok(), meta.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(describe)
            .collect();
        entries.sort();
        let mut kept = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept += bytes;
            if kept > self.limit {
                let _ = fs::remove_file(path);
            }
        }
    }
}
