//! 16-bit floats, computed in `f32`. That has over twice their precision, so rounding twice does no harm.

use super::float::{SIGN, maximum, minimum};
use super::{Io, approximate};
use syncwise_ir::{Clamp, FloatOp, Mode};

const NAN: u32 = 0x7fff;

pub(crate) trait Narrow {
    const SMALLEST_NORMAL: f32;

    fn widen(bits: u32) -> f32;

    /// Rounds to nearest.
    fn narrow(value: f32) -> u32;

    /// Whether `f32` holds the product of two such numbers exactly, with room to add a third.
    fn is_safe_product(a: f32, b: f32) -> bool;
}

pub(crate) struct Half;
pub(crate) struct Brain;

impl Narrow for Half {
    const SMALLEST_NORMAL: f32 = f32::from_bits(113 << 23);

    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        let shifted = (bits & 0x7fff) << 13;
        // Arithmetic on a subnormal `f32` is slow, so a subnormal half gets a leading one that is then taken off.
        let subnormal = f32::from_bits(shifted + (113 << 23)) - Self::SMALLEST_NORMAL;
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
    const SMALLEST_NORMAL: f32 = f32::MIN_POSITIVE;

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
        let is_special = |factor: f32| (factor == 0.0) | !factor.is_finite();
        ((size > 1e-30) & (size < 1e30)) | is_special(a) | is_special(b)
    }
}

/// `nearest`, or its neighbour, with the last bit set if anything was lost, so that rounding it again is right.
#[inline(always)]
fn to_odd(nearest: f32, is_inexact: bool, is_loss_negative: bool) -> f32 {
    let is_too_large = is_inexact & (is_loss_negative != nearest.is_sign_negative());
    f32::from_bits(nearest.to_bits().wrapping_sub(is_too_large.into()) | u32::from(is_inexact))
}

#[inline(always)]
pub(super) fn odd_single(value: f64) -> f32 {
    let lost = value - f64::from(value as f32);
    to_odd(value as f32, lost.abs() > 0.0, lost < 0.0)
}

#[inline(always)]
pub(super) fn of_double<N: Narrow>(value: f64) -> (u32, bool) {
    (N::narrow(odd_single(value)), !value.is_nan())
}

#[inline(always)]
fn odd_sum(a: f32, b: f32) -> f32 {
    let sum = a + b;
    let of_b = sum - a;
    let lost = (a - (sum - of_b)) + (b - of_b);
    to_odd(sum, lost.abs() > 0.0, lost.is_sign_negative())
}

/// An approximation as a narrow number, and whether all values near it give that one.
#[inline(always)]
fn round_near<N: Narrow>((value, is_usual): (f64, bool), flushes: bool) -> (u32, bool) {
    const NEAR: f64 = 1.0 / (1 << 20) as f64;
    let low = N::narrow((value * (1.0 - NEAR)) as f32);
    let high = N::narrow((value * (1.0 + NEAR)) as f32);
    // Below the normal numbers an `f32` is too coarse, down to where every narrow format gives zero.
    let least = if flushes {
        N::SMALLEST_NORMAL
    } else {
        f32::MIN_POSITIVE
    };
    let is_fine = (value.abs() > f64::from(least)) | (value.abs() < 1e-42);
    (low, is_usual & is_fine & (low == high))
}

/// `fma.relu` and `fma.sat`.
#[inline(always)]
fn clamped_fma<N: Narrow>(io: &mut Io, clamp: Clamp) -> bool {
    let saturates = clamp == Clamp::Saturate;
    let most = if saturates { 1.0 } else { f32::INFINITY };
    lanewise!(io, words, |a, b, c| {
        let (a, b) = (N::widen(a), N::widen(b));
        let sum = odd_sum(a * b, N::widen(c));
        let clamped = if sum > 0.0 { sum.min(most) } else { 0.0 };
        (N::narrow(clamped), N::is_safe_product(a, b) & !sum.is_nan())
    })
}

#[inline(always)]
pub(super) fn arithmetic<N: Narrow>(io: &mut Io, op: FloatOp, mode: Mode) -> bool {
    use FloatOp::*;
    let Mode { clamp, flush, .. } = mode;
    let plain = Mode::default();
    if op == Exp2 && mode == (Mode { flush, ..plain }) {
        return lanewise!(io, words, |a| round_near::<N>(
            approximate::exp2(N::widen(a).into()),
            flush
        ));
    } else if op == Fma && matches!(clamp, Clamp::Relu | Clamp::Saturate) {
        return mode == Mode { clamp, ..plain } && clamped_fma::<N>(io, clamp);
    } else if mode != plain {
        return false;
    }
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr, $is_exact:expr) => {
            lanewise!(io, words, |$($name),*| {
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
        Tanh => lanewise!(io, words, |a| round_near::<N>(
            approximate::tanh(N::widen(a).into()),
            false
        )),
        _ => false,
    }
}
