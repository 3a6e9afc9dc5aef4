//! Float formats narrower than `f64`, and rounding to them.

use crate::{Rounding, Ty};

const WHOLE: f64 = (1u64 << 52) as f64;

const UE8M0_NAN: u64 = 0xff;

struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    /// Unused low bits of the encoding.
    padding: u32,
}

impl Format {
    #[inline]
    const fn of(ty: Ty) -> Format {
        let (exponent_bits, fraction_bits, padding) = match ty {
            Ty::E4m3 => (4, 3, 0),
            Ty::E5m2 => (5, 2, 0),
            Ty::E2m3 => (2, 3, 0),
            Ty::E3m2 => (3, 2, 0),
            Ty::E2m1 => (2, 1, 0),
            Ty::F16 => (5, 10, 0),
            Ty::Bf16 => (8, 7, 0),
            Ty::Tf32 => (8, 10, 13),
            _ => (8, 23, 0),
        };
        Format {
            exponent_bits,
            fraction_bits,
            padding,
        }
    }

    #[inline]
    const fn bias(&self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline]
    const fn sign(&self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    #[inline]
    const fn infinity(&self) -> u64 {
        self.sign() - (1 << self.fraction_bits)
    }
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The encoding of a format's largest number. The narrowest have no infinity, and but for E4M3 no NaN either.
#[inline]
fn largest(ty: Ty) -> u64 {
    let format = Format::of(ty);
    match ty {
        Ty::E2m3 | Ty::E3m2 | Ty::E2m1 => format.sign() - 1,
        Ty::E4m3 => format.sign() - 2,
        _ => format.infinity() - 1,
    }
}

/// UE8M0 is the exponent of an `f32`. It is only ever rounded up, or towards zero.
fn to_exponent(value: f64, rounding: Rounding, finite: bool) -> u64 {
    if value.is_nan() {
        return UE8M0_NAN;
    }
    let magnitude = value.abs();
    let below = u64::from((magnitude as f32).to_bits() >> 23);
    let goes_up = rounding == Rounding::Up && magnitude > to_f64(below, Ty::Ue8m0);
    (below + u64::from(goes_up)).min(UE8M0_NAN - u64::from(finite))
}

/// The exact value of a float's bits.
#[inline]
pub fn to_f64(bits: u64, ty: Ty) -> f64 {
    match ty {
        Ty::F64 => return f64::from_bits(bits),
        Ty::F32 => return f32::from_bits(bits as u32).into(),
        Ty::Ue8m0 if bits == UE8M0_NAN => return f64::NAN,
        Ty::Ue8m0 => return power_of_two(bits as i32 - 127),
        _ => {}
    }
    let format = Format::of(ty);
    let bits = bits >> format.padding;
    let magnitude = bits & (format.sign() - 1);
    let (exponent, one) = (
        (magnitude >> format.fraction_bits) as i32,
        1 << format.fraction_bits,
    );
    let value = if magnitude <= largest(ty) {
        let significand = magnitude & (one - 1) | if exponent == 0 { 0 } else { one };
        significand as f64
            * power_of_two(exponent.max(1) - format.bias() - format.fraction_bits as i32)
    } else if magnitude == format.infinity() {
        f64::INFINITY
    } else {
        f64::NAN
    };
    if bits & format.sign() == 0 {
        value
    } else {
        -value
    }
}

#[inline]
pub(super) fn round_to_whole(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        // Adding 2^52 rounds off the fraction, without a call to the C library.
        Rounding::Nearest if value.abs() < WHOLE => (value.abs() + WHOLE - WHOLE).copysign(value),
        Rounding::Nearest => value,
        Rounding::NearestAway => value.round(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

/// Rounds to a format. With `finite`, what is too large becomes the largest number.
#[inline(always)]
pub fn from_f64(value: f64, ty: Ty, rounding: Rounding, finite: bool) -> u64 {
    if ty == Ty::F64 {
        return value.to_bits();
    }
    if ty == Ty::F32 && rounding == Rounding::Nearest && !finite && !value.is_nan() {
        return (value as f32).to_bits().into();
    }
    if ty == Ty::Ue8m0 {
        return to_exponent(value, rounding, finite);
    }
    let format = Format::of(ty);
    if value.is_nan() {
        return (format.sign() - 1) << format.padding;
    }
    let largest = largest(ty);
    let lowest = 1 - format.bias();
    let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(lowest, 200);
    let steps = round_to_whole(
        value * power_of_two(format.fraction_bits as i32 - exponent),
        rounding,
    )
    .abs();
    let magnitude =
        (((exponent - lowest) as u64) << format.fraction_bits).saturating_add(steps as i64 as u64);
    let inwards = match rounding {
        Rounding::Zero => true,
        Rounding::Down => value > 0.0,
        Rounding::Up => value < 0.0,
        Rounding::Nearest | Rounding::NearestAway => false,
    };
    let magnitude = magnitude.min(if finite || (inwards && value.is_finite()) {
        largest
    } else {
        largest + 1
    });
    (magnitude
        | if value.is_sign_negative() {
            format.sign()
        } else {
            0
        })
        << format.padding
}

pub(super) fn smallest_normal(ty: Ty) -> f64 {
    if ty == Ty::F64 {
        f64::MIN_POSITIVE
    } else {
        power_of_two(1 - Format::of(ty).bias())
    }
}
