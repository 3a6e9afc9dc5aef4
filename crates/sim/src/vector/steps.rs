//! The common pure computations, each a step of its own.

use super::float::{canonical, holds, maximum, minimum};
use crate::compile::{Code, Reg, Step};
use crate::lanes::Lanes;
use crate::simd::Simd;

/// A warp's register, without a check of its number.
///
/// # Safety
/// The register must be one that the warp's executable names.
#[inline(always)]
unsafe fn register(regs: &mut [Lanes], reg: Reg) -> &mut Lanes {
    debug_assert!((reg as usize) < regs.len());
    // SAFETY: allocation numbers all registers below the count that each warp is given.
    unsafe { regs.get_unchecked_mut(reg as usize) }
}

/// What [`syncwise_ir::eval::permute`] gives, in 32-bit operations.
#[inline(always)]
pub(crate) fn permute(low: u32, high: u32, selector: u32) -> u32 {
    let mut result = 0;
    for place in 0..4 {
        let digit = selector >> (4 * place);
        let top = if digit & 4 == 0 { low } else { high } << (24 - 8 * (digit & 3));
        let byte = if digit & 8 == 0 {
            top
        } else {
            (top as i32 >> 31) as u32
        } >> 24;
        result |= byte << (8 * place);
    }
    result
}

/// Runs a step if it is a vector step, and says whether it is.
///
/// Where all lanes are active, `active` may be left out, which saves reading the register that is written.
///
/// # Safety
/// The step and the registers must belong to one executable.
#[inline(always)]
pub(crate) unsafe fn run(
    simd: Simd,
    step: &Step,
    regs: &mut [Lanes],
    active: Option<&Lanes>,
) -> bool {
    macro_rules! reg {
        ($reg:expr) => {
            // SAFETY: a vector step's `src` and `dst` are registers, and the caller vouches for the rest.
            unsafe { register(regs, $reg) }
        };
    }
    macro_rules! put {
        ($result:expr) => {{
            let (result, to) = ($result, reg!(step.dst));
            match active {
                Some(active) => to.blend(&result, active),
                None => *to = result,
            }
        }};
    }
    macro_rules! map {
        (|$($name:ident),*| $body:expr) => {{
            let [$($name,)* ..] = step.src;
            $(let $name = *reg!($name);)*
            put!(Lanes::new(#[inline(always)] |lane| { $(let $name = $name.0[lane];)* $body }))
        }};
    }
    let real = f32::from_bits;
    match step.code {
        Code::Move => map!(|a| a),
        Code::Add => map!(|a, b| a.wrapping_add(b)),
        Code::Sub => map!(|a, b| a.wrapping_sub(b)),
        Code::AddCarry => map!(|a, b, c, d| a.wrapping_add(b).wrapping_add((c < d).into())),
        Code::SubBorrow => map!(|a, b, c, d| a.wrapping_sub(b).wrapping_sub((c < d).into())),
        Code::Mul => map!(|a, b| a.wrapping_mul(b)),
        Code::MulHigh => map!(|a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        Code::MulPairs => map!(|a, a_high, b, b_high| {
            let carried = ((u64::from(a) * u64::from(b)) >> 32) as u32;
            carried
                .wrapping_add(a.wrapping_mul(b_high))
                .wrapping_add(a_high.wrapping_mul(b))
        }),
        Code::And => map!(|a, b| a & b),
        Code::Or => map!(|a, b| a | b),
        Code::Xor => map!(|a, b| a ^ b),
        Code::Shl => map!(|a, b| a.unbounded_shl(b)),
        Code::ShlAdd => map!(|a, b, c| a.unbounded_shl(b).wrapping_add(c)),
        Code::ShlAddHigh => {
            let (left, right) = (step.aux % 32, step.aux.wrapping_neg() % 32);
            map!(|a, a_high, b, b_high| {
                let carry = (a << left).wrapping_add(b) < b;
                (a_high << left | a >> right)
                    .wrapping_add(b_high)
                    .wrapping_add(carry.into())
            })
        }
        Code::Shr => map!(|a, b| a.unbounded_shr(b)),
        Code::ShrSigned => map!(|a, b| (a as i32 >> b.min(31)) as u32),
        Code::Min => map!(|a, b| a.min(b)),
        Code::MinSigned => map!(|a, b| (a as i32).min(b as i32) as u32),
        Code::Max => map!(|a, b| a.max(b)),
        Code::MaxSigned => map!(|a, b| (a as i32).max(b as i32) as u32),
        Code::Equal => map!(|a, b| (a == b).into()),
        Code::NotEqual => map!(|a, b| (a != b).into()),
        Code::Less => map!(|a, b| (a < b).into()),
        Code::LessSigned => map!(|a, b| ((a as i32) < b as i32).into()),
        Code::AtMost => map!(|a, b| (a <= b).into()),
        Code::AtMostSigned => map!(|a, b| (a as i32 <= b as i32).into()),
        Code::Select => map!(|a, b, c| if a != 0 { b } else { c }),
        Code::Dot => map!(|a, b, c| {
            let product = |shift: u32| ((a << shift) as i32 >> 24) * ((b << shift) as i32 >> 24);
            c.wrapping_add_signed(product(0) + product(8) + product(16) + product(24))
        }),
        Code::Permute => map!(|a, b, c| permute(a, b, c)),
        Code::FloatAdd => map!(|a, b| canonical(real(a) + real(b))),
        Code::FloatSub => map!(|a, b| canonical(real(a) - real(b))),
        Code::FloatMul => map!(|a, b| canonical(real(a) * real(b))),
        Code::FloatDiv => map!(|a, b| canonical(real(a) / real(b))),
        Code::FloatFma => map!(|a, b, c| canonical(real(a).mul_add(real(b), real(c)))),
        Code::FloatMin => map!(|a, b| canonical(minimum(real(a), real(b)))),
        Code::FloatMax => map!(|a, b| canonical(maximum(real(a), real(b)))),
        Code::FloatCompare => map!(|a, b| holds(step.aux, real(a), real(b))),
        Code::FloatOfSigned => map!(|a| (a as i32 as f32).to_bits()),
        Code::FloatOfHalf => {
            let widened = simd.widen_halves(reg!(step.src[0]));
            put!(Lanes::new(|lane| canonical(real(widened.0[lane]))))
        }
        _ => return false,
    }
    true
}
