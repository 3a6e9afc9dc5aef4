//! The meaning of each pure computation on one thread's operands, as an H100 gives it.

pub mod float;
mod format;
mod integer;

pub use format::{from_f64, to_f64};

use crate::memory::RANK_SHIFT;
use crate::{Alu, AtomicOp, FloatOp, IntOp, Mode, Space, Ty, mask, signed};

/// Unused operands are ignored. The result is zero-extended.
pub fn eval(alu: Alu, [a, b, c, d]: [u64; 4]) -> u64 {
    match alu {
        Alu::Int(op, ty) => integer::eval(op, ty, [a, b, c, d]),
        Alu::Float(op, ty, mode) => float::eval(op, ty, mode, [a, b, c]),
        Alu::Compare(relation, ty, flush) if ty.is_float() => relation
            .holds(float::read(a, ty, flush).partial_cmp(&float::read(b, ty, flush)))
            .into(),
        Alu::Compare(relation, ty, _) => relation
            .holds(Some(number(a, ty).cmp(&number(b, ty))))
            .into(),
        Alu::Select => [c, b][a as usize & 1],
        Alu::Convert { to, from, mode } => float::convert(a, to, from, mode),
        Alu::ZeroExtend => a,
        Alu::SignExtend { from, to } => signed(a, from) as u64 & mask(to),
        Alu::Extract { offset, bits } => a >> offset & mask(bits),
        Alu::Concat { low_bits } => a | b << low_bits,
        Alu::Permute => permute(a as u32, b as u32, c as u32).into(),
        Alu::Logic3(table) => {
            let row = |row: u8| {
                [a, b, c]
                    .iter()
                    .zip([4, 2, 1])
                    .fold(mask(32), |all, (&x, bit)| {
                        all & if row & bit == 0 { !x } else { x }
                    })
            };
            (0..8)
                .filter(|index| table >> index & 1 == 1)
                .fold(0, |any, index| any | row(index))
        }
        Alu::Funnel { left, clamp } => {
            let (both, shift) = (b << 32 | a, if clamp { c.min(32) } else { c & 31 });
            if left {
                both << shift >> 32
            } else {
                both >> shift & mask(32)
            }
        }
        Alu::Dot { pairs, signed } => {
            let (count, width) = if pairs { (2, 16) } else { (4, 8) };
            let part = |x: u64, index: u8, bits: u8, sign: bool| {
                number(x >> (index * bits) & mask(bits), Ty::integer(bits, sign))
            };
            let sum: i128 = (0..count)
                .map(|index| part(a, index, width, signed[0]) * part(b, index, 8, signed[1]))
                .sum();
            c.wrapping_add(sum as u64) & mask(32)
        }
        Alu::Window(space) => space.window() | a & mask(32),
        Alu::InSpace(Space::Global) => matches!(Space::of(a), Space::Global | Space::Param).into(),
        Alu::InSpace(Space::Shared) if b != 0 => {
            let named_block = (a & mask(32)) >> RANK_SHIFT;
            (Space::of(a) == Space::Shared && (named_block == 0 || named_block == b)).into()
        }
        Alu::InSpace(space) => (Space::of(a) == space).into(),
    }
}

/// An integer's mathematical value.
#[inline]
pub fn number(bits: u64, ty: Ty) -> i128 {
    if ty.is_signed() {
        signed(bits, ty.bits()).into()
    } else {
        bits.into()
    }
}

/// `prmt`: each digit of `selector` picks a byte, and its top bit spreads that byte's sign.
#[inline]
pub fn permute(low: u32, high: u32, selector: u32) -> u32 {
    let bytes = u64::from(high) << 32 | u64::from(low);
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
        let digit = selector >> shift;
        let byte = (bytes >> ((digit & 7) * 8)) as u8;
        if digit & 8 == 0 {
            byte
        } else {
            (byte as i8 >> 7) as u8
        }
    }))
}

/// What an atomic or a warp reduction leaves, given the old value. `flush` drops subnormals of `f32`.
pub fn combine(op: AtomicOp, ty: Ty, flush: bool, [old, operand, replacement]: [u64; 3]) -> u64 {
    let either = |int, float| {
        let mode = Mode {
            flush: flush && ty == Ty::F32,
            ..Mode::default()
        };
        eval(
            if ty.is_float() {
                Alu::Float(float, ty, mode)
            } else {
                Alu::Int(int, ty)
            },
            [old, operand, 0, 0],
        )
    };
    match op {
        AtomicOp::Add => either(IntOp::Add, FloatOp::Add),
        AtomicOp::Min => either(IntOp::Min, FloatOp::Min),
        AtomicOp::Max => either(IntOp::Max, FloatOp::Max),
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
        AtomicOp::Inc if old >= operand => 0,
        AtomicOp::Inc => old + 1,
        AtomicOp::Dec if old == 0 || old > operand => operand,
        AtomicOp::Dec => old - 1,
        AtomicOp::Exchange => operand,
        AtomicOp::CompareSwap if old == operand => replacement,
        AtomicOp::CompareSwap => old,
    }
}
