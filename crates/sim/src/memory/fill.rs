//! Works out the first contents of a buffer, a page at a time.

use crate::lanes::Lanes;
use crate::launch::scramble;
use crate::simd::widest;
use crate::vector::doubles::{Doubles, MAX_WHOLE, encode, split};
use crate::{Fill, buffer_address};
use syncwise_ir::Ty;

impl Fill {
    /// Fills zeroed bytes that start at `offset`, a multiple of 8.
    pub(crate) fn write(&self, offset: u64, into: &mut [u8]) {
        match *self {
            Fill::Zeros => {}
            Fill::Steps { ty, .. } | Fill::Random { ty, .. } | Fill::Runs { ty, .. } => widest(
                #[inline(always)]
                |_| self.write_numbers(ty, offset, into),
            ),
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

    #[inline(always)]
    fn write_numbers(&self, ty: Ty, offset: u64, into: &mut [u8]) {
        let size = usize::from(ty.bits().div_ceil(8));
        let firsts = (offset / size as u64..).step_by(32);
        for (bytes, first) in into.chunks_mut(32 * size).zip(firsts) {
            let words = encode_floored(&self.numbers(first), ty);
            match size {
                1 => write_elements::<1>(bytes, &words),
                2 => write_elements::<2>(bytes, &words),
                4 => write_elements::<4>(bytes, &words),
                _ => write_elements::<8>(bytes, &words),
            }
        }
    }

    /// The values of 32 elements, from the one with an index.
    #[inline(always)]
    fn numbers(&self, first: u64) -> Doubles {
        let mut values = [0.0; 32];
        match *self {
            Fill::Steps { start, step, .. } => {
                for (place, value) in values.iter_mut().enumerate() {
                    *value = start + (first + place as u64) as f64 * step;
                }
            }
            Fill::Random {
                low, high, seed, ..
            } => {
                for (place, value) in values.iter_mut().enumerate() {
                    let bits = scramble(seed, first + place as u64) >> 11;
                    *value = low + bits as i64 as f64 / (1u64 << 53) as f64 * (high - low);
                }
            }
            Fill::Runs { length, period, .. } => {
                let (length, period) = (length.max(1), period.max(1));
                let (mut count, mut repeats) = (first / length % period, first % length);
                for value in &mut values {
                    (*value, repeats) = (count as f64, repeats + 1);
                    if repeats == length {
                        (count, repeats) = (if count + 1 == period { 0 } else { count + 1 }, 0);
                    }
                }
            }
            Fill::Zeros | Fill::Pointers { .. } | Fill::Bytes(_) => {}
        }
        values
    }
}

/// An integer type takes the whole number below each value, and wraps.
#[inline(always)]
fn encode_floored(values: &Doubles, ty: Ty) -> [Lanes; 2] {
    if ty.is_float() {
        return encode(values, ty, false);
    }
    let (mut wholes, mut are_small) = (*values, true);
    for whole in &mut wholes {
        *whole = whole.floor();
        are_small &= whole.abs() < MAX_WHOLE;
    }
    if are_small && ty.bits() <= 32 {
        return encode(&wholes, ty, false);
    }
    split(|place| match wholes[place] {
        whole if whole < 0.0 || ty.bits() < 64 => whole as i64 as u64,
        whole => whole as u64,
    })
}

/// The last element may be cut short.
#[inline(always)]
fn write_elements<const SIZE: usize>(into: &mut [u8], [low, high]: &[Lanes; 2]) {
    let mut elements = [[0; SIZE]; 32];
    for (place, element) in elements.iter_mut().enumerate() {
        let bits = u64::from(high.0[place]) << 32 | u64::from(low.0[place]);
        element.copy_from_slice(&bits.to_le_bytes()[..SIZE]);
    }
    match into.get_mut(..32 * SIZE) {
        Some(whole) => whole.copy_from_slice(elements.as_flattened()),
        None => into.copy_from_slice(&elements.as_flattened()[..into.len()]),
    }
}
