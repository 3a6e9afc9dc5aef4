//! 16-bit floats, computed in `f32`. That has over twice their precision, so rounding twice does no harm.

use super::Io;
use super::float::{SIGN, maximum, minimum};
use syncwise_ir::{FloatOp, Mode};

const NAN: u32 = 0x7fff;

pub(crate) trait Narrow {
    fn widen(bits: u32) -> f32;

    /// Rounds to nearest.
    fn narrow(value: f32) -> u32;

    /// Whether `f32` holds the product of two such numbers exactly, with room to add a third.
    fn is_safe_product(a: f32, b: f32) -> bool;
}

pub(crate) struct Half;
pub(crate) struct Brain;

impl Narrow for Half {
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        const SMALLEST_NORMAL: f32 = f32::from_bits(113 << 23);
        let shifted = (bits & 0x7fff) << 13;
        // Arithmetic on a subnormal `f32` is slow, so a subnormal half gets a leading one that is then taken off.
        let subnormal = f32::from_bits(shifted + (113 << 23)) - SMALLEST_NORMAL;
        let bias = if bits & 0x7c00 == 0x7c00 {
            224 << 23
        } else {
            112 << 23
        };
        let magnitude = if bits & 0x7c00 == 0 {
            subnormal.to_bits()
        } else {
            shifted + bias
        };
        f32::from_bits((bits & 0x8000) << 16 | magnitude)
    }

    #[inline(always)]
    fn narrow(value: f32) -> u32 {
        let bits = value.abs().to_bits();
        // Next to 0.5, an `f32` counts in the steps of a subnormal half.
        let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let normal = (bits + 0xfff + (bits >> 13 & 1)).wrapping_sub(112 << 23) >> 13;
        let magnitude = if bits < 113 << 23 {
            subnormal
        } else {
            normal.min(0x7c00)
        };
        if value.is_nan() {
            NAN
        } else {
            (value.to_bits() & SIGN) >> 16 | magnitude
        }
    }

    #[inline(always)]
    fn is_safe_product(_: f32, _: f32) -> bool {
        true
    }
}

impl Narrow for Brain {
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        f32::from_bits(bits << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> u32 {
        let bits = value.to_bits();
        if value.is_nan() {
            NAN
        } else {
            bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16
        }
    }

    #[inline(always)]
    fn is_safe_product(a: f32, b: f32) -> bool {
        let size = (a * b).abs();
        ((size > 1e-30) & (size < 1e30)) | (a == 0.0) | (b == 0.0)
    }
}

/// `nearest`, or its neighbour, with the last bit set if anything was lost, so that rounding it again is right.
#[inline(always)]
pub(super) fn to_odd(nearest: f32, is_inexact: bool, is_loss_negative: bool) -> f32 {
    let is_too_large = is_inexact & (is_loss_negative != nearest.is_sign_negative());
    f32::from_bits(nearest.to_bits().wrapping_sub(is_too_large.into()) | u32::from(is_inexact))
}

#[inline(always)]
fn odd_sum(a: f32, b: f32) -> f32 {
    let sum = a + b;
    let of_b = sum - a;
    let lost = (a - (sum - of_b)) + (b - of_b);
    to_odd(sum, lost.abs() > 0.0, lost.is_sign_negative())
}

#[inline(always)]
pub(super) fn arithmetic<N: Narrow>(io: &mut Io, op: FloatOp, mode: Mode) -> bool {
    use FloatOp::*;
    if mode != Mode::default() {
        return false;
    }
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr, $is_exact:expr) => {
            lanewise!(io, words |$($name),*| {
                $(let $name = N::widen($name);)*
                (N::narrow($value), $is_exact)
            })
        };
    }
    match op {
        Add => rounded!(|a, b| a + b, true),
        Sub => rounded!(|a, b| a - b, true),
        Mul => rounded!(|a, b| a * b, N::is_safe_product(a, b)),
        Fma => rounded!(|a, b, c| odd_sum(a * b, c), N::is_safe_product(a, b)),
        Abs => rounded!(|a| a.abs(), true),
        Neg => rounded!(|a| -a, true),
        Min => rounded!(|a, b| minimum(a, b), true),
        Max => rounded!(|a, b| maximum(a, b), true),
        _ => false,
    }
}
