//! The integer and bit operations that have no step of their own.

use super::Io;
use super::approximate::TO_WHOLE;
use syncwise_ir::{Alu, IntOp, Ty};

/// The place of a set bit, counted from 1 at the lowest, or all ones if there are too few.
#[inline(always)]
fn nth_set_bit(set: u32, nth: u32) -> u32 {
    let mut place = 0;
    for width in [16, 8, 4, 2, 1] {
        let below = set & !(u32::MAX << (place + width));
        place += if below.count_ones() < nth { width } else { 0 };
    }
    if set.count_ones() < nth {
        u32::MAX
    } else {
        place
    }
}

#[inline(always)]
pub(super) fn compute(io: &mut Io, alu: Alu) -> bool {
    match alu {
        Alu::Int(IntOp::Shl, Ty::U64 | Ty::S64) => {
            lanewise!(io, doublewords, |a, b| (a.wrapping_shl(b as u32), b < 64))
        }
        Alu::Int(op @ (IntOp::Div | IntOp::Rem), ty @ (Ty::U64 | Ty::S64)) => {
            divide_small(io, op) || divide(io, op, ty)
        }
        Alu::Int(op, Ty::U64) => match op {
            IntOp::MulHigh => lanewise!(io, doublewords, |a, b| (high_product(a, b), true)),
            IntOp::Shr => lanewise!(io, doublewords, |a, b| (a.wrapping_shr(b as u32), b < 64)),
            IntOp::CountOnes => lanewise!(io, doublewords, |a| (a.count_ones(), true)),
            IntOp::LeadingZeros => lanewise!(io, doublewords, |a| (a.leading_zeros(), true)),
            IntOp::Reverse => lanewise!(io, doublewords, |a| (a.reverse_bits(), true)),
            IntOp::Min => lanewise!(io, doublewords, |a, b| (a.min(b), true)),
            IntOp::Max => lanewise!(io, doublewords, |a, b| (a.max(b), true)),
            _ => false,
        },
        Alu::Int(op, Ty::S64) => match op {
            IntOp::MulHigh => lanewise!(io, doublewords, |a, b| (signed_high_product(a, b), true)),
            IntOp::Shr => lanewise!(io, doublewords, |a, b| (
                (a as i64).wrapping_shr(b as u32) as u64,
                b < 64
            )),
            IntOp::Min => lanewise!(io, doublewords, |a, b| (
                (a as i64).min(b as i64) as u64,
                true
            )),
            IntOp::Max => lanewise!(io, doublewords, |a, b| (
                (a as i64).max(b as i64) as u64,
                true
            )),
            _ => false,
        },
        Alu::Int(IntOp::MulHigh, Ty::S32) => {
            lanewise!(io, words, |a, b| (
                ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32,
                true
            ))
        }
        Alu::Int(IntOp::Reverse, Ty::U32) => lanewise!(io, words, |a| (a.reverse_bits(), true)),
        Alu::Int(IntOp::CountOnes, Ty::U32) => lanewise!(io, words, |a| (a.count_ones(), true)),
        Alu::Int(IntOp::LeadingZeros, Ty::U32) => {
            lanewise!(io, words, |a| (a.leading_zeros(), true))
        }
        Alu::Int(IntOp::FieldExtract, Ty::U32) => lanewise!(io, words, |a, start, length| {
            (
                a.unbounded_shr(start & 255) & !u32::MAX.unbounded_shl(length & 255),
                true,
            )
        }),
        Alu::Int(IntOp::FindNth, _) => lanewise!(io, words, |set, base, nth| {
            (
                nth_set_bit(set & u32::MAX.unbounded_shl(base), nth),
                nth as i32 > 0,
            )
        }),
        Alu::Logic3(table) => {
            let rows: [u32; 8] =
                std::array::from_fn(|row| u32::from(table >> row & 1).wrapping_neg());
            lanewise!(io, words, |a, b, c| {
                let low = choose(b, choose(c, rows[3], rows[2]), choose(c, rows[1], rows[0]));
                let high = choose(b, choose(c, rows[7], rows[6]), choose(c, rows[5], rows[4]));
                (choose(a, high, low), true)
            })
        }
        Alu::Funnel { left, clamp } => lanewise!(io, words, |low, high, distance| {
            let distance = if clamp {
                distance.min(32)
            } else {
                distance & 31
            };
            let right = if left { 32 - distance } else { distance };
            (
                low.unbounded_shr(right) | high.unbounded_shl(32 - right),
                true,
            )
        }),
        Alu::Dot {
            pairs: false,
            signed,
        } => lanewise!(io, words, |a, b, c| {
            let mut sum = c;
            for shift in [0, 8, 16, 24] {
                sum = sum
                    .wrapping_add_signed(byte(a << shift, signed[0]) * byte(b << shift, signed[1]));
            }
            (sum, true)
        }),
        _ => false,
    }
}

#[inline(always)]
fn divide_small(io: &mut Io, op: IntOp) -> bool {
    lanewise!(io, doublewords, |a, b| {
        let quotient = small_quotient(a, b);
        let remainder = a.wrapping_sub(quotient.wrapping_mul(b));
        let result = if op == IntOp::Div {
            quotient
        } else {
            remainder
        };
        (result, (a | b | b.wrapping_sub(1)) >> 51 == 0)
    })
}

/// No processor has a vector form for this, but the loop is tight.
#[inline(never)]
fn divide(io: &mut Io, op: IntOp, ty: Ty) -> bool {
    lanewise!(io, doublewords, |a, b| {
        let quotient = match ty {
            Ty::U64 => a.checked_div(b),
            _ => (a as i64).checked_div(b as i64).map(i64::cast_unsigned),
        };
        let remainder = quotient.map(|quotient| a.wrapping_sub(quotient.wrapping_mul(b)));
        let result = if op == IntOp::Div {
            quotient
        } else {
            remainder
        };
        (result.unwrap_or(0), result.is_some())
    })
}

/// For numbers below 2^51, whose quotient in `f64` has the right whole part.
#[inline(always)]
fn small_quotient(a: u64, b: u64) -> u64 {
    let real = |whole: u64| f64::from_bits(TO_WHOLE.to_bits() | whole) - TO_WHOLE;
    ((real(a) / real(b)).floor() + TO_WHOLE).to_bits() ^ TO_WHOLE.to_bits()
}

#[inline(always)]
fn high_product(a: u64, b: u64) -> u64 {
    const LOW: u64 = u32::MAX as u64;
    let first = (a >> 32) * (b & LOW) + (((a & LOW) * (b & LOW)) >> 32);
    let second = (a & LOW) * (b >> 32) + (first & LOW);
    (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)
}

/// Read as unsigned, a negative factor is 2^64 too large.
#[inline(always)]
fn signed_high_product(a: u64, b: u64) -> u64 {
    let excess = |factor: u64, other: u64| (factor as i64 >> 63) as u64 & other;
    high_product(a, b)
        .wrapping_sub(excess(a, b))
        .wrapping_sub(excess(b, a))
}

#[inline(always)]
fn choose(selector: u32, set: u32, clear: u32) -> u32 {
    selector & set | !selector & clear
}

/// A word's top byte.
#[inline(always)]
fn byte(word: u32, is_signed: bool) -> i32 {
    if is_signed {
        word as i32 >> 24
    } else {
        (word >> 24) as i32
    }
}
