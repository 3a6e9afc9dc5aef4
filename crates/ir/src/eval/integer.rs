//! Integer and bit operations.

use super::number;
use crate::{IntOp, Ty, mask, signed};

const NOT_FOUND: u64 = u32::MAX as u64;

pub(super) fn eval(op: IntOp, ty: Ty, [a, b, c, d]: [u64; 4]) -> u64 {
    let bits = u64::from(ty.bits());
    let (x, y) = (number(a, ty), number(b, ty));
    let result = match op {
        IntOp::Add => a.wrapping_add(b),
        IntOp::Sub => a.wrapping_sub(b),
        IntOp::Mul => a.wrapping_mul(b),
        IntOp::MulHigh => (x.wrapping_mul(y) >> bits) as u64,
        IntOp::Div | IntOp::Rem if b == 0 => u64::MAX,
        IntOp::Div if ty.is_signed() => (x as i64).wrapping_div(y as i64) as u64,
        IntOp::Rem if ty.is_signed() => (x as i64).wrapping_rem(y as i64) as u64,
        IntOp::Div => a / b,
        IntOp::Rem => a % b,
        IntOp::Min => x.min(y) as u64,
        IntOp::Max => x.max(y) as u64,
        IntOp::Abs => x.unsigned_abs() as u64,
        IntOp::And => a & b,
        IntOp::Or => a | b,
        IntOp::Xor => a ^ b,
        IntOp::Shl => (x << b.min(64)) as u64,
        IntOp::Shr => (x >> b.min(64)) as u64,
        IntOp::CountOnes => a.count_ones().into(),
        IntOp::LeadingZeros => u64::from(a.leading_zeros()) + bits - 64,
        IntOp::Reverse => a.reverse_bits() >> (64 - bits),
        IntOp::FindHighest | IntOp::FindShift => match (if x < 0 { !x } else { x }).checked_ilog2()
        {
            None => NOT_FOUND,
            Some(place) if op == IntOp::FindShift => bits - 1 - u64::from(place),
            Some(place) => place.into(),
        },
        IntOp::FindNth => find_nth(a, b, c as i32),
        IntOp::FieldExtract => match (b & 255, c & 255) {
            (_, 0) => 0,
            (start, length) => {
                let (field, length) = ((x >> start.min(64)) as u64, length.min(64) as u8);
                if ty.is_signed() {
                    signed(field, length) as u64
                } else {
                    field & mask(length)
                }
            }
        },
        IntOp::FieldInsert => {
            let start = (c & 255).min(64);
            let field = (((1u128 << (d & 255).min(64)) - 1) << start) as u64;
            b & !field | (u128::from(a) << start) as u64 & field
        }
    };
    result & mask(ty.bits())
}

/// The position of the `nth` set bit from `base`, upwards or, when negative, downwards.
fn find_nth(set: u64, base: u64, nth: i32) -> u64 {
    let is_set = |place: &u64| *place < 32 && set >> place & 1 == 1;
    let skipped = nth.unsigned_abs().saturating_sub(1) as usize;
    let found = match nth {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(NOT_FOUND)
}
