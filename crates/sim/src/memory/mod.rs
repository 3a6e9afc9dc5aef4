//! Loads and stores, and the shared memory of a block.

mod access;
mod fast;
mod fill;
mod gather;
pub(crate) mod huge_pages;
pub(crate) mod shared;
mod stack;

pub(crate) use access::{Actor, Address, Content, Place};
pub(crate) use fast::ROW_BYTES;

#[inline(always)]
pub(crate) fn read_le(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

#[inline(always)]
pub(crate) fn write_le(bytes: &mut [u8], value: u64) {
    match bytes.len() {
        2 => bytes.copy_from_slice(&(value as u16).to_le_bytes()),
        4 => bytes.copy_from_slice(&(value as u32).to_le_bytes()),
        8 => bytes.copy_from_slice(&value.to_le_bytes()),
        _ => bytes
            .iter_mut()
            .zip(value.to_le_bytes())
            .for_each(|(to, byte)| *to = byte),
    }
}
