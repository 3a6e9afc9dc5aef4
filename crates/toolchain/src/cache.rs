//! A store of results by key. Entries are written atomically and carry a checksum, so a kill or a bad disk only costs a miss.

use crate::{Error, Result};
use etcetera::BaseStrategy;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

pub(crate) fn root() -> Result<PathBuf> {
    let default = || etcetera::choose_base_strategy().map(|places| places.cache_dir().join("syncwise"));
    let root = std::env::var_os("SYNCWISE_CACHE").map_or_else(default, |root| Ok(root.into()));
    root.ok()
        .and_then(|root| std::path::absolute(root).ok())
        .ok_or_else(|| Error("there is no home directory for the cache: set SYNCWISE_CACHE".into()))
}

#[derive(Debug, Clone, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// The default value keeps nothing.
    pub fn open() -> Cache {
        Cache { folder: root().ok().map(|root| root.join("store")).filter(|folder| fs::create_dir_all(folder).is_ok()) }
    }

    pub fn key(parts: &[&[u8]]) -> String {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&part.len().to_le_bytes()).update(part);
        }
        hasher.finalize().to_hex()[..32].into()
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.folder.as_ref()?.join(key)).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        (blake3::hash(&bytes) == *checksum).then_some(bytes)
    }

    /// A cache that cannot be written is no failure.
    pub fn put(&self, key: &str, bytes: &[u8]) {
        let _ = self.folder.as_ref().map(|folder| -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.write_all(blake3::hash(bytes).as_bytes())?;
            file.persist(folder.join(key))?;
            Ok(())
        });
    }
}
