//! Rounding up, down and towards zero: the nearest result, moved by one place if the sign of its error says so.

use super::Io;
use syncwise_ir::{FloatOp, Rounding};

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

/// The library's `expf` rounds one of its steps down.
#[inline(always)]
pub(super) fn single(io: &mut Io, op: FloatOp, rounding: Rounding) -> bool {
    use FloatOp::*;
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr) => {
            lanewise!(io, words |$($name),*| {
                $(let $name = f64::from(f32::from_bits($name));)*
                let (value, lost): (f64, f64) = $value;
                let nearest = value as f32;
                let step = correction(value, (value - f64::from(nearest)) + lost, rounding);
                let is_usual = (nearest.abs() > 0.0) & (nearest.abs() < f32::INFINITY);
                (nearest.to_bits().wrapping_add(step as u32), is_usual)
            })
        };
    }
    // An `f64` holds a product exactly, and is never near enough to an inexact quotient or root to look like an `f32`.
    match op {
        _ if rounding == Rounding::NearestAway => false,
        Add => rounded!(|a, b| sum(a, b)),
        Sub => rounded!(|a, b| sum(a, -b)),
        Mul => rounded!(|a, b| (a * b, 0.0)),
        Fma => rounded!(|a, b, c| sum(a * b, c)),
        Div => rounded!(|a, b| (a / b, 0.0)),
        Rcp => rounded!(|a| (1.0 / a, 0.0)),
        Sqrt => rounded!(|a| (a.sqrt(), 0.0)),
        _ => false,
    }
}

#[inline(always)]
pub(super) fn double(io: &mut Io, op: FloatOp, rounding: Rounding) -> bool {
    use FloatOp::*;
    // Among these, no error underflows.
    let is_moderate = |value: f64| (value.abs() > 1e-100) & (value.abs() < 1e100);
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr) => {
            lanewise!(io, doublewords |$($name),*| {
                $(let $name = f64::from_bits($name);)*
                let (nearest, error) = $value;
                let is_usual = is_moderate(nearest) $(& (is_moderate($name) | ($name == 0.0)))*;
                (nearest.to_bits().wrapping_add_signed(correction(nearest, error, rounding)), is_usual)
            })
        };
    }
    match op {
        _ if rounding == Rounding::NearestAway => false,
        Add => rounded!(|a, b| sum(a, b)),
        Sub => rounded!(|a, b| sum(a, -b)),
        Mul => rounded!(|a, b| product(a, b)),
        Fma => rounded!(|a, b, c| fused(a, b, c)),
        Div => rounded!(|a, b| quotient(a, b)),
        Rcp => rounded!(|a| quotient(1.0, a)),
        Sqrt => rounded!(|a| root(a)),
        _ => false,
    }
}
