//! The PTX inside fat binaries, wherever they lie: in an object, a library, a program or a file of their own.
//!
//! NVIDIA does not document the format. The layout here is that of nvcc 12 and 13, and the tests build with nvcc.

use crate::{Error, Result};
use std::io::Read;
use std::ops::Range;

/// The magic number, version 1, and a header of 16 bytes.
const START: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
const CONTAINER_HEADER: usize = 16;
const ENTRY_HEADER: u64 = 64;
const KIND_PTX: u64 = 1;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
pub const MAX_PTX_BYTES: u64 = 2 << 30;
/// Real PTX shrinks at most a few hundred times.
const MAX_EXPANSION: u64 = 4096;

/// One module of PTX, as it is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Embedded {
    /// Counts the fat binaries in the file. Each is one source file, built for several architectures.
    pub unit: usize,
    /// Such as 90.
    pub architecture: u32,
    pub stored: Range<usize>,
    flags: u64,
    plain_bytes: u64,
}

fn field(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(
        bytes
            .get(at..at.checked_add(size)?)?
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte)),
    )
}

/// The PTX entries of the fat binary at `start`, and its end. `None` if it is damaged.
fn container(file: &[u8], start: usize, unit: usize) -> Option<(Vec<Embedded>, usize)> {
    let mut at = start + CONTAINER_HEADER;
    let end = at.checked_add(field(file, start + 8, 8)?.try_into().ok()?)?;
    let (file, mut found) = (file.get(..end)?, Vec::new());
    while at < end {
        let get = |offset: usize, size| field(file, at + offset, size);
        let (header, padded, flags) = (
            get(4, 4).filter(|&size| size >= ENTRY_HEADER)?,
            get(8, 8)?,
            get(40, 8)?,
        );
        let payload = at.checked_add(header as usize)?;
        let next = payload
            .checked_add(padded.try_into().ok()?)
            .filter(|&next| next <= end)?;
        if get(0, 2)? == KIND_PTX {
            let length = if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
                padded
            } else {
                get(16, 4)?.min(padded)
            };
            let (architecture, stored) = (get(28, 4)? as u32, payload..payload + length as usize);
            found.push(Embedded {
                unit,
                architecture,
                stored,
                flags,
                plain_bytes: get(56, 8)?,
            });
        }
        at = next;
    }
    Some((found, end))
}

/// Every module of PTX in a file. A file that has none is an error that says why.
pub fn embedded_ptx(file: &[u8]) -> Result<Vec<Embedded>> {
    let (mut found, mut at, mut units) = (Vec::new(), 0, 0);
    while let Some(start) = memchr::memmem::find(&file[at..], START).map(|offset| at + offset) {
        let (entries, end) = container(file, start, units).ok_or_else(|| {
            Error(format!(
                "the fat binary at byte {start} is cut off or damaged"
            ))
        })?;
        found.extend(entries);
        (at, units) = (end, units + 1);
    }
    match (found.is_empty(), units) {
        (true, 0) => Err(Error("it has no PTX: it is neither CUDA source nor a binary with CUDA code".into())),
        (true, _) => Err(Error(
            "it has machine code but no PTX: build it with PTX too, as in -gencode arch=compute_90,code=compute_90"
                .into(),
        )),
        _ => Ok(found),
    }
}

impl Embedded {
    /// The text, given the bytes at `self.stored`.
    pub fn unpack(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error(format!("its compressed PTX is damaged: {cause}"))
        };
        if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(stored.into());
        }
        if self.plain_bytes > MAX_PTX_BYTES.min(stored.len() as u64 * MAX_EXPANSION) {
            return Err(Error(format!(
                "its PTX would unpack to {} bytes, past the limit",
                self.plain_bytes
            )));
        }
        if self.flags & FLAG_LZ4 != 0 {
            return lz4_flex::decompress(stored, self.plain_bytes as usize)
                .map_err(|error| damaged(&error));
        }
        let (decoder, mut text) = (ruzstd::decoding::StreamingDecoder::new(stored), Vec::new());
        decoder
            .map_err(|error| damaged(&error))?
            .take(self.plain_bytes)
            .read_to_end(&mut text)
            .map_err(|error| damaged(&error))?;
        Ok(text)
    }
}
