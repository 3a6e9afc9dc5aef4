//! The 8-bit floats.

use super::narrow::{Half, Narrow};

const NAN: u32 = 0x7f;

pub(super) struct E4m3;
pub(super) struct E5m2;

impl E4m3 {
    /// Its bits fit a half's, whose exponent then lacks 8.
    #[inline(always)]
    pub fn widen(bits: u32) -> f32 {
        let value = Half::widen((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256.0;
        if bits & 0x7f == NAN { f32::NAN } else { value }
    }

    #[inline(always)]
    pub fn narrow(value: f32) -> u32 {
        narrow(value, 7, 3, 0x7e)
    }
}

impl E5m2 {
    #[inline(always)]
    pub fn widen(bits: u32) -> f32 {
        Half::widen(bits << 8)
    }

    #[inline(always)]
    pub fn narrow(value: f32) -> u32 {
        narrow(value, 15, 2, 0x7b)
    }
}

/// Rounds to nearest. What is too large becomes the largest number.
#[inline(always)]
fn narrow(value: f32, bias: u32, fraction_bits: u32, largest: u32) -> u32 {
    let (bits, dropped) = (value.abs().to_bits(), 23 - fraction_bits);
    // Next to this number, an `f32` counts in the steps of the subnormals.
    let anchor = (128 - bias + dropped) << 23;
    let subnormal = (value.abs() + f32::from_bits(anchor))
        .to_bits()
        .wrapping_sub(anchor);
    let rounded = bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
    let normal = rounded.wrapping_sub((127 - bias) << 23) >> dropped;
    let magnitude = if bits < (128 - bias) << 23 {
        subnormal
    } else {
        normal.min(largest)
    };
    if value.is_nan() {
        NAN
    } else {
        value.to_bits() >> 31 << 7 | magnitude
    }
}
