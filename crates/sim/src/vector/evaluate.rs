//! Runs the pure computations that have no step of their own.

use super::compute;
use crate::compile::Detail;
use crate::execution::{At, Execution};
use crate::lanes::{Lanes, each, first};
use crate::simd::Simd;
use syncwise_ir::eval::eval;
use syncwise_ir::{Alu, IntOp, Op};

/// The quotient or remainder of words, if all these lanes have a natural dividend and a positive divisor.
#[inline(always)]
pub(crate) fn divide(simd: Simd, detail: &Detail, regs: &[Lanes], lanes: u32) -> Option<Lanes> {
    let (a, b) = (
        &regs[detail.args[0][0] as usize],
        &regs[detail.args[1][0] as usize],
    );
    let unusual = Lanes::new(|lane| (a.0[lane] | b.0[lane].wrapping_sub(1) | b.0[lane]) >> 31);
    if simd.nonzero(&unusual) & lanes != 0 {
        return None;
    }
    let quotient = match simd.shared_by(b, lanes) {
        Some(by) if by.is_power_of_two() => Lanes::new(|lane| a.0[lane] >> by.trailing_zeros()),
        // Both are below 2^31, so the quotient in `f64` has the right whole part, which adding 2^52 moves to the low bits.
        _ => Lanes::new(|lane| {
            ((f64::from(a.0[lane] as i32) / f64::from(b.0[lane] as i32)).floor() + 2f64.powi(52))
                .to_bits() as u32
        }),
    };
    Some(match detail.op {
        Op::Alu(Alu::Int(IntOp::Div, _)) => quotient,
        _ => Lanes::new(|lane| a.0[lane].wrapping_sub(quotient.0[lane].wrapping_mul(b.0[lane]))),
    })
}

impl Execution<'_> {
    #[inline(always)]
    pub fn evaluate(&mut self, at: At, active: &Lanes, detail: &Detail) {
        let warp = &mut self.blocks[at.block].warps[at.warp];
        if warp.undefined.is_tracking() {
            warp.undefined.spread(detail, &warp.regs, at.lanes);
        }
        if !compute(detail, &mut warp.regs, active) {
            self.evaluate_each(at, detail);
        }
    }

    /// Operands that the lanes share are computed once.
    #[inline(never)]
    fn evaluate_each(&mut self, at: At, detail: &Detail) {
        let Op::Alu(alu) = detail.op else { return };
        let warp = &mut self.blocks[at.block].warps[at.warp];
        let divides = matches!(alu, Alu::Int(IntOp::Div | IntOp::Rem, _));
        let (mut last, mut result) = ([0; 4], 0);
        for lane in each(at.lanes) {
            let mut operands = [0; 4];
            operands
                .iter_mut()
                .zip(&detail.args)
                .for_each(|(operand, &pair)| *operand = warp.get(pair, lane));
            if operands != last || lane == first(at.lanes) {
                (last, result) = (operands, eval(alu, operands));
                self.monitors.coverage.divided_by_zero |= divides
                    && operands[1] == 0
                    && warp.undefined.origin(detail.args[1], lane).is_none();
            }
            warp.put(detail.results[0], lane, result);
        }
    }
}
