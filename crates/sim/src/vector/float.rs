//! Arithmetic in single and double precision.

use super::narrow::{Brain, Half, Narrow};
use super::{Io, approximate, directed};
use syncwise_ir::{Clamp, FloatOp, Mode, Relation, Rounding, Ty};

pub(super) const SIGN: u32 = 1 << 31;
const CANONICAL_NAN: u32 = 0x7fff_ffff;

#[inline(always)]
pub(crate) fn canonical(value: f32) -> u32 {
    if value.is_nan() {
        CANONICAL_NAN
    } else {
        value.to_bits()
    }
}

/// Of two equal numbers, the bits decide between the zeros.
#[inline(always)]
pub(crate) fn minimum(a: f32, b: f32) -> f32 {
    let lesser = if a < b || b.is_nan() { a } else { b };
    if a == b {
        f32::from_bits(a.to_bits() | b.to_bits())
    } else {
        lesser
    }
}

#[inline(always)]
pub(crate) fn maximum(a: f32, b: f32) -> f32 {
    let greater = if a > b || b.is_nan() { a } else { b };
    if a == b {
        f32::from_bits(a.to_bits() & b.to_bits())
    } else {
        greater
    }
}

/// Whether two numbers are in one of the orderings that a relation's bits name.
#[inline(always)]
pub(crate) fn holds<T: PartialOrd>(relation: u32, a: T, b: T) -> u32 {
    let allows = |bit: u32| relation & bit != 0;
    let (is_less, is_equal, is_greater) = (a < b, a == b, a > b);
    let is_unordered = !(is_less | is_equal | is_greater);
    (is_less & allows(1) | is_equal & allows(2) | is_greater & allows(4) | is_unordered & allows(8))
        .into()
}

/// Magnitudes below this count as zero.
#[derive(Clone, Copy)]
pub(super) struct Flush(u32);

impl Flush {
    #[inline(always)]
    pub fn new(flushes: bool) -> Flush {
        Flush(if flushes {
            f32::MIN_POSITIVE.to_bits()
        } else {
            0
        })
    }

    #[inline(always)]
    pub fn read(self, bits: u32) -> f32 {
        f32::from_bits(if bits & !SIGN < self.0 {
            bits & SIGN
        } else {
            bits
        })
    }

    /// What was rounded up to the smallest normal number may count as subnormal.
    #[inline(always)]
    pub fn write(self, value: f32) -> (u32, bool) {
        let bits = canonical(value);
        (
            self.read(bits).to_bits(),
            (self.0 == 0) | (bits & !SIGN != self.0),
        )
    }
}

#[inline(always)]
pub(super) fn single(io: &mut Io, op: FloatOp, mode: Mode) -> bool {
    use FloatOp::*;
    if mode.clamp != Clamp::None {
        return false;
    } else if mode.rounding != Rounding::Nearest {
        return !mode.flush && directed::single(io, op, mode.rounding);
    }
    let flush = Flush::new(mode.flush);
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr $(, $is_exact:expr)?) => {
            lanewise!(io, words, |$($name),*| {
                $(let $name = flush.read($name);)*
                let (bits, is_exact) = flush.write($value);
                (bits, is_exact $(& $is_exact)?)
            })
        };
    }
    macro_rules! approximated {
        ($function:path) => {
            lanewise!(io, words, |a| {
                let (value, is_usual) = $function(f64::from(flush.read(a)));
                let (bits, is_exact) = flush.write(value as f32);
                (
                    bits,
                    is_exact & is_usual & approximate::rounds_surely(value),
                )
            })
        };
    }
    match op {
        Add => rounded!(|a, b| a + b),
        Sub => rounded!(|a, b| a - b),
        Mul => rounded!(|a, b| a * b),
        Fma => rounded!(|a, b, c| a.mul_add(b, c)),
        Div => rounded!(|a, b| a / b),
        DivApprox => rounded!(|a, b| a / b, (b.abs() <= f32::from_bits(0x7e80_0000))),
        Rcp => rounded!(|a| 1.0 / a),
        Sqrt => rounded!(|a| a.sqrt()),
        Rsqrt => rounded!(|a| f64::from(a).sqrt().recip() as f32),
        Abs => rounded!(|a| a.abs()),
        Neg => rounded!(|a| -a),
        Min => rounded!(|a, b| minimum(a, b)),
        Max => rounded!(|a, b| maximum(a, b)),
        CopySign => lanewise!(io, words, |a, b| (b & !SIGN | a & SIGN, true)),
        Exp2 => approximated!(approximate::exp2),
        Log2 => approximated!(approximate::log2),
        Tanh => approximated!(approximate::tanh),
        Sin => approximated!(approximate::sin),
        Cos => approximated!(approximate::cos),
        MinNan | MaxNan => false,
    }
}

#[inline(always)]
pub(super) fn double(io: &mut Io, op: FloatOp, mode: Mode) -> bool {
    use FloatOp::*;
    let Mode { rounding, .. } = mode;
    if mode
        != (Mode {
            rounding,
            ..Mode::default()
        })
    {
        return false;
    } else if rounding != Rounding::Nearest {
        return directed::double(io, op, rounding);
    }
    // A NaN's payload depends on the order in which the processor takes the operands.
    macro_rules! rounded {
        (|$($name:ident),*| $value:expr $(, $is_exact:expr)?) => {
            lanewise!(io, doublewords, |$($name),*| {
                $(let $name = f64::from_bits($name);)*
                let value: f64 = $value;
                (value.to_bits(), !value.is_nan() $(& $is_exact)?)
            })
        };
    }
    let are_apart = |a: f64, b: f64| ((a < b) | (a > b)) | (a.to_bits() == b.to_bits());
    match op {
        Add => rounded!(|a, b| a + b),
        Sub => rounded!(|a, b| a - b),
        Mul => rounded!(|a, b| a * b),
        Fma => rounded!(|a, b, c| a.mul_add(b, c)),
        Div => rounded!(|a, b| a / b),
        Rcp => rounded!(|a| 1.0 / a),
        Sqrt => rounded!(|a| a.sqrt()),
        Rsqrt => rounded!(|a| a.sqrt().recip()),
        Abs => rounded!(|a| a.abs()),
        Neg => rounded!(|a| -a),
        Min => rounded!(|a, b| if a < b { a } else { b }, are_apart(a, b)),
        Max => rounded!(|a, b| if a > b { a } else { b }, are_apart(a, b)),
        _ => false,
    }
}

#[inline(always)]
pub(super) fn compare(io: &mut Io, relation: Relation, ty: Ty, flushes: bool) -> bool {
    let (relation, flush) = (u32::from(relation.0), Flush::new(flushes));
    match (ty, flushes) {
        (Ty::F32, _) => lanewise!(io, words, |a, b| (
            holds(relation, flush.read(a), flush.read(b)),
            true
        )),
        (Ty::F16, false) => lanewise!(io, words, |a, b| (
            holds(relation, Half::widen(a), Half::widen(b)),
            true
        )),
        (Ty::Bf16, false) => lanewise!(io, words, |a, b| (
            holds(relation, Brain::widen(a), Brain::widen(b)),
            true
        )),
        (Ty::F64, false) => lanewise!(io, doublewords, |a, b| (
            holds(relation, f64::from_bits(a), f64::from_bits(b)),
            true
        )),
        _ => false,
    }
}
