//! The program's own memory, and the files that its code comes from.

use crate::Library;
use crate::error::{INVALID_VALUE, Result};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub const HOST_PAGE: u64 = 4096;

/// A call in the host's code.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HostFrame {
    pub file: PathBuf,
    /// As the file's own debug information counts.
    pub address: u64,
}

pub struct Guest {
    process: u64,
    /// Through this file, protected pages can be read and written like any other.
    memory: File,
}

impl Guest {
    pub fn open(process: u64) -> io::Result<Guest> {
        let path = format!("/proc/{process}/mem");
        let memory = File::options().read(true).write(true).open(path)?;
        Ok(Guest { process, memory })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result {
        let read = self.memory.read_exact_at(into, address);
        Ok(read.map_err(|_| INVALID_VALUE)?)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result {
        let written = self.memory.write_all_at(bytes, address);
        Ok(written.map_err(|_| INVALID_VALUE)?)
    }

    pub fn bytes(&self, address: u64, count: u64) -> Result<Vec<u8>> {
        // The last byte shows a wild count before memory is taken for it.
        if count > HOST_PAGE {
            self.read(address.saturating_add(count - 1), &mut [0])?;
        }
        let mut bytes = vec![0; count as usize];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    /// A struct, as 64-bit words. [`halves`] parts two 32-bit fields.
    pub fn words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let mut bytes = [[0; 8]; N];
        self.read(address, bytes.as_flattened_mut())?;
        Ok(bytes.map(u64::from_le_bytes))
    }

    pub fn int(&self, address: u64) -> Result<u32> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    pub fn list(&self, address: u64, count: u64) -> Result<Vec<u64>> {
        let bytes = self.bytes(address, count.saturating_mul(8))?;
        let words = bytes.as_chunks().0.iter();
        Ok(words.map(|&word| u64::from_le_bytes(word)).collect())
    }

    /// Up to its terminating zero.
    pub fn text(&self, mut address: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            let piece = self.bytes(address, HOST_PAGE - address % HOST_PAGE)?;
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(text);
            }
            address += piece.len() as u64;
        }
    }

    pub fn name(&self, address: u64) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.text(address)?).into())
    }

    pub fn path(&self, address: u64) -> Result<PathBuf> {
        let name: std::ffi::OsString =
            std::os::unix::ffi::OsStringExt::from_vec(self.text(address)?);
        Ok(PathBuf::from(format!("/proc/{}/cwd", self.process)).join(name))
    }

    /// The calls that these return addresses belong to, without the library's own.
    pub fn frames(&self, addresses: &[u64]) -> Vec<HostFrame> {
        let maps = std::fs::read(format!("/proc/{}/maps", self.process)).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let mappings: Vec<Mapping> = maps.lines().filter_map(Mapping::parse).collect();
        let frame = |&address: &u64| {
            let file = mappings
                .iter()
                .find(|mapping| mapping.range.contains(&address))?
                .file;
            let base = mappings
                .iter()
                .find(|mapping| mapping.file == file)?
                .range
                .start;
            Some(HostFrame {
                file: file.into(),
                address: address - 1 - if self.is_relocated(base) { base } else { 0 },
            })
        };
        let frames = addresses.iter().filter_map(frame);
        frames
            .filter(|frame| !Library::is_at(&frame.file))
            .collect()
    }

    fn is_relocated(&self, elf_header: u64) -> bool {
        const TYPE_FIELD: u64 = 16;
        const FIXED_EXECUTABLE: u16 = 2;
        self.int(elf_header + TYPE_FIELD)
            .is_ok_and(|word| word as u16 != FIXED_EXECUTABLE)
    }
}

pub fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

struct Mapping<'a> {
    range: std::ops::Range<u64>,
    file: &'a str,
}

impl Mapping<'_> {
    fn parse(line: &str) -> Option<Mapping<'_>> {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Mapping {
            range: number(start)?..number(end)?,
            file: &line[line.find('/')?..],
        })
    }
}
