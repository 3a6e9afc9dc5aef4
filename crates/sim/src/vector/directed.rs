//! Rounding up, down and towards zero: the nearest result, moved by one place if the sign of its error says so.

use super::Io;
use super::narrow::{Brain, Half, Narrow};
use syncwise_ir::{FloatOp, Rounding, Ty};

/// What to add to the bits of a number that is not zero. `error` has the sign of the exact result minus that number.
#[inline(always)]
fn correction(nearest: f64, error: f64, rounding: Rounding) -> i64 {
    let (goes_down, goes_up) = (rounding == Rounding::Down, rounding == Rounding::Up);
    let goes_out = if nearest < 0.0 { goes_down } else { goes_up };
    // Positive where the exact result lies further from zero.
    let beyond = error * 1f64.copysign(nearest);
    i64::from(goes_out & (beyond > 0.0)) - i64::from(!goes_out & (beyond < 0.0))
}

/// The nearest sum, and exactly what it lacks.
#[inline(always)]
fn sum(a: f64, b: f64) -> (f64, f64) {
    let nearest = a + b;
    let of_b = nearest - a;
    (nearest, (a - (nearest - of_b)) + (b - of_b))
}

/// A sum of zero is negative when it is rounded down, unless both terms are positive zeros. `negated` is the same sum
/// with each term negated, and rounded to nearest.
#[inline(always)]
fn with_zero_sign((nearest, error): (f64, f64), negated: f64, rounding: Rounding) -> (f64, f64) {
    let goes_down = rounding == Rounding::Down;
    (if goes_down { -negated } else { nearest }, error)
}

#[inline(always)]
fn product(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

#[inline(always)]
fn quotient(a: f64, b: f64) -> (f64, f64) {
    (a / b, (-(a / b)).mul_add(b, a) * 1f64.copysign(b))
}

#[inline(always)]
fn root(a: f64) -> (f64, f64) {
    (a.sqrt(), (-a.sqrt()).mul_add(a.sqrt(), a))
}

/// After Boldo and Muller 2011.
#[inline(always)]
fn fused(a: f64, b: f64, c: f64) -> (f64, f64) {
    let (nearest, (high, low)) = (a.mul_add(b, c), product(a, b));
    let (addend, last) = sum(c, low);
    let (most, rest) = sum(high, addend);
    (nearest, ((most - nearest) + rest) + last)
}

#[inline(always)]
fn needs_no_rounding(value: f64) -> bool {
    (value == 0.0) | (value.abs() == f64::INFINITY)
}

/// Rounds a number that is given with what it lacks. Says whether it lies where that is right.
#[inline(always)]
fn to_single((value, lost): (f64, f64), rounding: Rounding) -> (u32, bool) {
    let nearest = value as f32;
    let step = correction(value, (value - f64::from(nearest)) + lost, rounding);
    (
        nearest.to_bits().wrapping_add(step as u32),
        (nearest.abs() > 0.0) & (nearest.abs() < f32::INFINITY) | needs_no_rounding(value),
    )
}

#[inline(always)]
fn to_narrow<N: Narrow>(value: f32, rounding: Rounding) -> (u32, bool) {
    let bits = N::narrow(value);
    let nearest = N::widen(bits);
    let step = correction(
        value.into(),
        f64::from(value) - f64::from(nearest),
        rounding,
    );
    (
        bits.wrapping_add(step as u32),
        nearest.abs() < f32::INFINITY,
    )
}

/// A 64-bit integer as the nearest `f64`, and what that lacks.
#[inline(always)]
fn of_integer(bits: u64, is_signed: bool) -> (f64, f64) {
    let high = (bits >> 32) as u32;
    let high = if is_signed {
        f64::from(high as i32)
    } else {
        f64::from(high)
    };
    sum(high * 2f64.powi(32), f64::from(bits as u32))
}

#[inline(always)]
pub(super) fn convert(io: &mut Io, to: Ty, from: Ty, rounding: Rounding) -> bool {
    let rounded = |value: (f64, f64)| to_single(value, rounding);
    let is_signed = from.is_signed();
    match (to, from) {
        _ if rounding == Rounding::NearestAway => false,
        (Ty::F16, Ty::F32) => lanewise!(io, words, |a| to_narrow::<Half>(
            f32::from_bits(a),
            rounding
        )),
        (Ty::Bf16, Ty::F32) => lanewise!(io, words, |a| to_narrow::<Brain>(
            f32::from_bits(a),
            rounding
        )),
        (Ty::F32, Ty::F64) => lanewise!(io, doublewords, |a| rounded((f64::from_bits(a), 0.0))),
        (Ty::F32, Ty::U32) => lanewise!(io, words, |a| rounded((a.into(), 0.0))),
        (Ty::F32, Ty::S32) => lanewise!(io, words, |a| rounded(((a as i32).into(), 0.0))),
        (Ty::F32, Ty::U64 | Ty::S64) => {
            lanewise!(io, doublewords, |a| rounded(of_integer(a, is_signed)))
        }
        (Ty::F64, Ty::U64 | Ty::S64) => lanewise!(io, doublewords, |a| {
            let (nearest, error) = of_integer(a, is_signed);
            (
                nearest
                    .to_bits()
                    .wrapping_add_signed(correction(nearest, error, rounding)),
                true,
            )
        }),
        _ => false,
    }
}

/// The library's `expf` rounds one of its steps down.
#[inline(always)]
pub(super) fn single(io: &mut Io, op: FloatOp, rounding: Rounding) -> bool {
    use FloatOp::*;
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr) => {
            lanewise!(io, words, |$($name),*| {
                $(let $name = f64::from(f32::from_bits($name));)*
                to_single($value, rounding)
            })
        };
    }
    // An `f64` holds a product exactly, and is never near enough to an inexact quotient or root to look like an `f32`.
    match op {
        _ if rounding == Rounding::NearestAway => false,
        Add => rounded!(|a, b| with_zero_sign(sum(a, b), -a - b, rounding)),
        Sub => rounded!(|a, b| with_zero_sign(sum(a, -b), b - a, rounding)),
        Mul => rounded!(|a, b| (a * b, 0.0)),
        Fma => rounded!(|a, b, c| with_zero_sign(sum(a * b, c), -a * b - c, rounding)),
        Div => rounded!(|a, b| (a / b, 0.0)),
        Rcp => rounded!(|a| (1.0 / a, 0.0)),
        Sqrt => rounded!(|a| (a.sqrt(), 0.0)),
        _ => false,
    }
}

#[inline(always)]
pub(super) fn double(io: &mut Io, op: FloatOp, rounding: Rounding) -> bool {
    use FloatOp::*;
    // Among these, no error underflows, and no result overflows.
    let is_moderate =
        |value: f64| (value.abs() > 1e-100) & (value.abs() < 1e100) | needs_no_rounding(value);
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr) => {
            lanewise!(io, doublewords, |$($name),*| {
                $(let $name = f64::from_bits($name);)*
                let (nearest, error) = $value;
                let is_usual = is_moderate(nearest) $(& is_moderate($name))*;
                (nearest.to_bits().wrapping_add_signed(correction(nearest, error, rounding)), is_usual)
            })
        };
    }
    match op {
        _ if rounding == Rounding::NearestAway => false,
        Add => rounded!(|a, b| with_zero_sign(sum(a, b), -a - b, rounding)),
        Sub => rounded!(|a, b| with_zero_sign(sum(a, -b), b - a, rounding)),
        Mul => rounded!(|a, b| product(a, b)),
        Fma => rounded!(|a, b, c| with_zero_sign(fused(a, b, c), (-a).mul_add(b, -c), rounding)),
        Div => rounded!(|a, b| quotient(a, b)),
        Rcp => rounded!(|a| quotient(1.0, a)),
        Sqrt => rounded!(|a| root(a)),
        _ => false,
    }
}
