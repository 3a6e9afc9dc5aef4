//! The approximate instructions, by series that the compiler can vectorise.
//!
//! Each gives a value within [`TOLERANCE`] of the true one, and whether the operand is one that it holds for.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

/// Relative.
const TOLERANCE: f64 = 1.0 / (1u64 << 40) as f64;
/// Adding it rounds to a whole number, and leaves that in the low bits.
pub(super) const TO_WHOLE: f64 = (3u64 << 51) as f64;

/// Whether all values within the tolerance round to the same `f32`.
#[inline(always)]
pub(super) fn rounds_surely(value: f64) -> bool {
    (value * (1.0 - TOLERANCE)) as f32 == (value * (1.0 + TOLERANCE)) as f32
}

/// `1 / first!`, and then every `step`th such term.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut terms, mut factorial, mut n) = ([0.0; N], 1.0, 1);
    while n < first + step * N {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    terms
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for place in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[place]);
    }
    sum
}

/// `2^x` as `scale * (1 + rest)`.
#[inline(always)]
fn exp2_parts(x: f64) -> (f64, f64) {
    let shifted = x + TO_WHOLE;
    let exponent = (x - (shifted - TO_WHOLE)) * LN_2;
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    (
        scale,
        exponent * polynomial(exponent, const { inverse_factorials::<11>(1, 1) }),
    )
}

#[inline(always)]
pub(super) fn exp2(x: f64) -> (f64, bool) {
    // Beyond these an `f32` is zero or infinite.
    let (scale, rest) = exp2_parts(x.clamp(-200.0, 200.0));
    (scale.mul_add(rest, scale), !x.is_nan())
}

#[inline(always)]
pub(super) fn tanh(x: f64) -> (f64, bool) {
    let (scale, rest) = exp2_parts(x.abs().min(20.0) * (2.0 * LOG2_E));
    let less_one = scale.mul_add(rest, scale - 1.0);
    ((less_one / (less_one + 2.0)).copysign(x), !x.is_nan())
}

#[inline(always)]
pub(super) fn log2(x: f64) -> (f64, bool) {
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64 >> 52;
    let near_one = f64::from_bits(x.to_bits().wrapping_sub((exponent as u64) << 52));
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let inverse_odds = [
        1.0,
        1.0 / 3.0,
        1.0 / 5.0,
        1.0 / 7.0,
        1.0 / 9.0,
        1.0 / 11.0,
        1.0 / 13.0,
        1.0 / 15.0,
    ];
    let logarithm = 2.0 * ratio * polynomial(ratio * ratio, inverse_odds);
    let value = logarithm.mul_add(LOG2_E, f64::from(exponent as i32));
    (
        if x == 0.0 { f64::NEG_INFINITY } else { value },
        (x >= 0.0) & x.is_finite(),
    )
}

/// The sine of `x + half_turns * pi`.
#[inline(always)]
fn shifted_sine(x: f64, half_turns: f64) -> (f64, bool) {
    /// What `PI` leaves out.
    const PI_TAIL: f64 = 1.224_646_799_147_353_2e-16;
    let shifted = x.mul_add(FRAC_1_PI, half_turns) + TO_WHOLE;
    let taken = half_turns - (shifted - TO_WHOLE);
    let rest = taken.mul_add(PI_TAIL, taken.mul_add(PI, x));
    let sine = rest * polynomial(-rest * rest, const { inverse_factorials::<10>(1, 2) });
    (
        f64::from_bits(sine.to_bits() ^ shifted.to_bits() << 63),
        x.abs() < 1e6,
    )
}

#[inline(always)]
pub(super) fn sin(x: f64) -> (f64, bool) {
    let (sine, is_usual) = shifted_sine(x, 0.0);
    (if x == 0.0 { x } else { sine }, is_usual)
}

#[inline(always)]
pub(super) fn cos(x: f64) -> (f64, bool) {
    shifted_sine(x, 0.5)
}
