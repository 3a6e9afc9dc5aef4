//! Pure computations, on all 32 lanes at once.
//!
//! Each of the less common ones gives exactly what [`syncwise_ir::eval`] does, or declines a lane, which is then
//! evaluated by itself. A formula need therefore be right only for the usual operands, as long as it can tell them from
//! the others.

/// Computes each lane's result and whether it is exact, from the operands as words or as doublewords.
macro_rules! lanewise {
    ($io:ident, $view:ident, |$($name:ident),*| $body:expr) => {{
        // Through `io` itself, the compiler cannot tell the result from the operands, and takes one lane at a time.
        let (operands, active) = ($io.operands, $io.active);
        let ([mut low, mut high], mut declined) = ([$crate::lanes::Lanes::default(); 2], 0);
        for lane in 0..32 {
            let [$($name,)* ..] = operands.$view(lane);
            let (bits, is_exact): (_, bool) = $body;
            let bits = u64::from(bits);
            (low.0[lane], high.0[lane]) = (bits as u32, (bits >> 32) as u32);
            declined |= (u32::from(!is_exact) & active.0[lane]) << lane;
        }
        ($io.result, $io.declined) = ([low, high], declined);
        declined == 0
    }};
}

mod approximate;
mod convert;
mod directed;
pub(crate) mod doubles;
mod eight_bit;
pub(crate) mod evaluate;
pub(crate) mod float;
mod integer;
pub(crate) mod narrow;
pub(crate) mod steps;
#[cfg(test)]
mod tests;

use crate::compile::{Detail, SINK, ZERO};
use crate::lanes::Lanes;
use crate::simd::widest;
use syncwise_ir::{Alu, Op, Ty};

struct Io<'a> {
    operands: Operands<'a>,
    active: &'a Lanes,
    result: [Lanes; 2],
    /// The lanes that a formula is not right for: all, where there is none.
    declined: u32,
}

/// Low and high words.
#[derive(Clone, Copy)]
struct Operands<'a>([[&'a Lanes; 2]; 3]);

impl Operands<'_> {
    #[inline(always)]
    fn words(&self, lane: usize) -> [u32; 3] {
        let [a, b, c] = self.0;
        [a[0].0[lane], b[0].0[lane], c[0].0[lane]]
    }

    #[inline(always)]
    fn doublewords(&self, lane: usize) -> [u64; 3] {
        #[inline(always)]
        fn join([low, high]: [&Lanes; 2], lane: usize) -> u64 {
            u64::from(high.0[lane]) << 32 | u64::from(low.0[lane])
        }
        let [a, b, c] = self.0;
        [join(a, lane), join(b, lane), join(c, lane)]
    }
}

/// Gives a mask that holds the active lanes whose result it has not set.
#[inline(always)]
fn compute(detail: &Detail, regs: &mut [Lanes], active: &Lanes) -> u32 {
    widest(
        #[inline(always)]
        |_| compute_lanes(detail, regs, active),
    )
}

#[inline(always)]
fn compute_lanes(detail: &Detail, regs: &mut [Lanes], active: &Lanes) -> u32 {
    let Op::Alu(alu) = detail.op else {
        return u32::MAX;
    };
    let mut operands = [[&regs[ZERO as usize]; 2]; 3];
    for (operand, &[low, high]) in operands.iter_mut().zip(&detail.args) {
        *operand = [&regs[low as usize], &regs[high as usize]];
    }
    let mut io = Io {
        operands: Operands(operands),
        active,
        result: [Lanes::default(); 2],
        declined: u32::MAX,
    };
    let is_done = match alu {
        Alu::Float(op, Ty::F32, mode) => float::single(&mut io, op, mode),
        Alu::Float(op, Ty::F64, mode) => float::double(&mut io, op, mode),
        Alu::Float(op, Ty::F16, mode) => narrow::arithmetic::<narrow::Half>(&mut io, op, mode),
        Alu::Float(op, Ty::Bf16, mode) => narrow::arithmetic::<narrow::Brain>(&mut io, op, mode),
        Alu::Compare(relation, ty, flush) => float::compare(&mut io, relation, ty, flush),
        Alu::Convert { to, from, mode } => convert::convert(&mut io, to, from, mode),
        _ => integer::compute(&mut io, alu),
    };
    let Io {
        result, declined, ..
    } = io;
    let done = match is_done {
        true => *active,
        false => Lanes::new(|lane| active.0[lane] & (declined >> lane & 1).wrapping_sub(1)),
    };
    let [low, high] = detail.results[0];
    regs[low as usize].blend(&result[0], &done);
    if high != SINK {
        regs[high as usize].blend(&result[1], &done);
    }
    declined
}
