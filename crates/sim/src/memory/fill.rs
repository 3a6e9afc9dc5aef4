//! Works out the first contents of a buffer, a page at a time.

use crate::launch::scramble;
use crate::{Fill, buffer_address};
use syncwise_ir::eval::from_f64;
use syncwise_ir::{Rounding, Ty};

impl Fill {
    /// Fills zeroed bytes that start at `offset`, a multiple of 8.
    pub(crate) fn write(&self, offset: u64, into: &mut [u8]) {
        match *self {
            Fill::Zeros => {}
            Fill::Steps { ty, start, step } => {
                elements(ty, offset, into, |index| start + index as f64 * step)
            }
            Fill::Random {
                ty,
                low,
                high,
                seed,
            } => {
                elements(ty, offset, into, |index| {
                    low + (scramble(seed, index) >> 11) as i64 as f64 / (1u64 << 53) as f64
                        * (high - low)
                });
            }
            Fill::Runs { ty, length, period } => elements(ty, offset, into, |index| {
                (index / length.max(1) % period.max(1)) as f64
            }),
            Fill::Pointers { buffer, step } => {
                for (word, index) in into.chunks_mut(8).zip(offset / 8..) {
                    let pointer = buffer_address(buffer).wrapping_add(step.wrapping_mul(index));
                    word.copy_from_slice(&pointer.to_le_bytes()[..word.len()]);
                }
            }
            Fill::Bytes(ref bytes) => {
                let given = bytes.get(offset as usize..).unwrap_or_default();
                let length = given.len().min(into.len());
                into[..length].copy_from_slice(&given[..length]);
            }
        }
    }
}

/// The usual types each get a loop of their own.
fn elements(ty: Ty, offset: u64, into: &mut [u8], value: impl Fn(u64) -> f64) {
    match ty {
        Ty::F32 => elements_of(Ty::F32, offset, into, value),
        Ty::F16 => elements_of(Ty::F16, offset, into, value),
        Ty::Bf16 => elements_of(Ty::Bf16, offset, into, value),
        Ty::S8 => elements_of(Ty::S8, offset, into, value),
        Ty::S16 => elements_of(Ty::S16, offset, into, value),
        Ty::S32 => elements_of(Ty::S32, offset, into, value),
        _ => elements_of(ty, offset, into, value),
    }
}

#[inline(always)]
fn elements_of(ty: Ty, offset: u64, into: &mut [u8], value: impl Fn(u64) -> f64) {
    let size = usize::from(ty.bits().div_ceil(8));
    for (element, index) in into.chunks_mut(size).zip(offset / size as u64..) {
        let bits = match (ty, value(index)) {
            (Ty::F32, value) => (value as f32).to_bits().into(),
            (_, value) if ty.is_float() => from_f64(value, ty, Rounding::Nearest, false),
            (_, value) if value < 0.0 => value.floor() as i64 as u64,
            (_, value) if ty.bits() < 64 => value as i64 as u64,
            (_, value) => value as u64,
        };
        element
            .iter_mut()
            .zip(bits.to_le_bytes())
            .for_each(|(to, byte)| *to = byte);
    }
}
