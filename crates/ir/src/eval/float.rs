//! Float arithmetic and conversions.
//!
//! Narrow formats compute in `f64` rounded to odd, after which a second rounding is exact in any mode
//! (Boldo and Melquiond 2008).

use super::format::{from_f64, round_to_whole, smallest_normal, to_f64};
use super::number;
use crate::{Clamp, FloatOp, Mode, Rounding, Ty, mask};
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

#[inline]
pub(super) fn read(bits: u64, ty: Ty, flush: bool) -> f64 {
    let value = to_f64(bits, ty);
    if flush && value.abs() < smallest_normal(ty) {
        0f64.copysign(value)
    } else {
        value
    }
}

fn write(value: f64, ty: Ty, mode: Mode) -> u64 {
    let value = match mode.clamp {
        Clamp::Saturate if value > 0.0 => value.min(1.0),
        Clamp::Saturate => 0.0,
        Clamp::Relu | Clamp::FiniteRelu if value <= 0.0 => 0.0,
        _ => value,
    };
    let bits = from_f64(
        value,
        ty,
        mode.rounding,
        matches!(mode.clamp, Clamp::Finite | Clamp::FiniteRelu),
    );
    // A result counts as subnormal when it still is one after rounding with an unbounded exponent.
    let is_tiny = || {
        value.abs() < smallest_normal(ty)
            && to_f64(from_f64(value * 2.0, ty, mode.rounding, false), ty).abs()
                < 2.0 * smallest_normal(ty)
    };
    if mode.flush && is_tiny() {
        bits & !mask(ty.bits() - 1)
    } else {
        bits
    }
}

/// `nearest`, nudged so that its last bit shows that `error` was lost.
fn to_odd(nearest: f64, error: f64) -> f64 {
    if !nearest.is_finite() || error == 0.0 || error.is_nan() || nearest.to_bits() & 1 == 1 {
        nearest
    } else if error > 0.0 {
        nearest.next_up()
    } else {
        nearest.next_down()
    }
}

fn odd_sum(x: f64, y: f64, rounding: Rounding) -> f64 {
    let sum = x + y;
    if sum == 0.0 && rounding == Rounding::Down {
        return -(-x - y);
    }
    let of_y = sum - x;
    to_odd(sum, (x - (sum - of_y)) + (y - of_y))
}

fn odd_quotient(x: f64, y: f64) -> f64 {
    to_odd(x / y, (-(x / y)).mul_add(y, x) * y.signum())
}

pub(super) fn eval(op: FloatOp, ty: Ty, mode: Mode, operands: [u64; 3]) -> u64 {
    use FloatOp::*;
    let [x, y, z] = operands.map(|bits| read(bits, ty, mode.flush));
    let wide = ty == Ty::F64;
    let value = match op {
        CopySign => return operands[1] & mask(ty.bits() - 1) | operands[0] & !mask(ty.bits() - 1),
        Add | Sub | Mul | Fma | Div | Rcp | Sqrt if wide => double(op, mode.rounding, [x, y, z]),
        Add => odd_sum(x, y, mode.rounding),
        Sub => odd_sum(x, -y, mode.rounding),
        Mul => x * y,
        Fma => odd_sum(x * y, z, mode.rounding),
        // The reciprocal of so large a divisor is flushed to zero.
        DivApprox if y.abs() > 2f64.powi(126) => x * 0f64.copysign(y),
        Div | DivApprox => odd_quotient(x, y),
        Rcp => odd_quotient(1.0, x),
        Sqrt => to_odd(x.sqrt(), (-x.sqrt()).mul_add(x.sqrt(), x)),
        Rsqrt => x.sqrt().recip(),
        Abs => x.abs(),
        Neg => -x,
        MinNan | MaxNan if x.is_nan() || y.is_nan() => f64::NAN,
        Min | Max if x.is_nan() => y,
        Min | Max if y.is_nan() => x,
        Min | MinNan => std::cmp::min_by(x, y, f64::total_cmp),
        Max | MaxNan => std::cmp::max_by(x, y, f64::total_cmp),
        Sin => x.sin(),
        Cos => x.cos(),
        Log2 => x.log2(),
        Exp2 => x.exp2(),
        Tanh => x.tanh(),
    };
    write(value, ty, mode)
}

fn double(op: FloatOp, rounding: Rounding, [x, y, z]: [f64; 3]) -> f64 {
    let round = match rounding {
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        Rounding::Nearest | Rounding::NearestAway => {
            return match op {
                FloatOp::Add => x + y,
                FloatOp::Sub => x - y,
                FloatOp::Mul => x * y,
                FloatOp::Fma => x.mul_add(y, z),
                FloatOp::Div => x / y,
                FloatOp::Rcp => x.recip(),
                _ => x.sqrt(),
            };
        }
    };
    let [a, b, c, one] = [x, y, z, 1.0].map(|value| Double::from_bits(value.to_bits().into()));
    let result = match op {
        FloatOp::Add => a.add_r(b, round),
        FloatOp::Sub => a.sub_r(b, round),
        FloatOp::Mul => a.mul_r(b, round),
        FloatOp::Fma => a.mul_add_r(b, c, round),
        FloatOp::Div => a.div_r(b, round),
        FloatOp::Rcp => one.div_r(a, round),
        _ => return directed_root(x, rounding),
    };
    f64::from_bits(result.value.to_bits() as u64)
}

fn directed_root(x: f64, rounding: Rounding) -> f64 {
    // Scaled up, so that the error of a tiny operand does not underflow.
    let scale = if x < 1.0 { 2f64.powi(100) } else { 1.0 };
    let (root, scaled) = (x.sqrt(), x.sqrt() * scale);
    let error = (-scaled).mul_add(scaled, x * scale * scale);
    match rounding {
        Rounding::Up if error > 0.0 => root.next_up(),
        Rounding::Down | Rounding::Zero if error < 0.0 => root.next_down(),
        _ => root,
    }
}

pub(super) fn convert(bits: u64, to: Ty, from: Ty, mode: Mode) -> u64 {
    let saturated = |value: i128| {
        let span = 1i128 << (to.bits() - u8::from(to.is_signed()));
        value.clamp(if to.is_signed() { -span } else { 0 }, span - 1) as u64 & mask(to.bits())
    };
    let result_mode = Mode {
        flush: mode.flush && to == Ty::F32,
        ..mode
    };
    if !from.is_float() {
        let whole = number(bits, from);
        return if to.is_float() {
            write(approximate(whole, to, mode.rounding), to, result_mode)
        } else {
            saturated(whole)
        };
    }
    let value = read(bits, from, mode.flush && from == Ty::F32);
    let value = if mode.integral {
        round_to_whole(value, mode.rounding)
    } else {
        value
    };
    if to.is_float() {
        write(value, to, result_mode)
    } else if value.is_nan() && (from == Ty::F64 || to.bits() == 64) {
        1 << (to.bits() - 1)
    } else {
        saturated(value as i128)
    }
}

/// An integer as the `f64` that rounds to the right value of `to`.
fn approximate(whole: i128, to: Ty, rounding: Rounding) -> f64 {
    let nearest = whole as f64;
    let error = whole - nearest as i128;
    match rounding {
        _ if to != Ty::F64 => to_odd(nearest, error as f64),
        Rounding::Up | Rounding::Zero if error > 0 && (rounding == Rounding::Up || whole < 0) => {
            nearest.next_up()
        }
        Rounding::Down | Rounding::Zero
            if error < 0 && (rounding == Rounding::Down || whole > 0) =>
        {
            nearest.next_down()
        }
        _ => nearest,
    }
}
