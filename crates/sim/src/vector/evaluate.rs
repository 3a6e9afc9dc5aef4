//! Runs the pure computations that have no step of their own.

use super::approximate::TO_WHOLE;
use super::compute;
use crate::compile::Detail;
use crate::execution::{At, Execution};
use crate::lanes::{Lanes, each, first};
use crate::simd::Simd;
use syncwise_ir::eval::eval;
use syncwise_ir::{Alu, IntOp, Op, Ty};

/// The quotient or remainder of words, unless one of these lanes divides by zero.
#[inline(always)]
pub(crate) fn divide(simd: Simd, detail: &Detail, regs: &[Lanes], lanes: u32) -> Option<Lanes> {
    let (a, b) = (
        &regs[detail.args[0][0] as usize],
        &regs[detail.args[1][0] as usize],
    );
    if !simd.nonzero(b) & lanes != 0 {
        return None;
    }
    let is_signed = matches!(detail.op, Op::Alu(Alu::Int(_, Ty::S32)));
    let has_negative =
        is_signed && simd.nonzero(&Lanes::new(|lane| (a.0[lane] | b.0[lane]) >> 31)) & lanes != 0;
    // A quotient of words in `f64` has the right whole part.
    let whole = |quotient: f64| (quotient.trunc() + TO_WHOLE).to_bits() as u32;
    let quotient = match simd.shared_by(b, lanes) {
        _ if has_negative => {
            Lanes::new(|lane| whole(f64::from(a.0[lane] as i32) / f64::from(b.0[lane] as i32)))
        }
        Some(by) if by.is_power_of_two() => Lanes::new(|lane| a.0[lane] >> by.trailing_zeros()),
        _ => Lanes::new(|lane| whole(f64::from(a.0[lane]) / f64::from(b.0[lane]))),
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
        let lanes = compute(detail, &mut warp.regs, active) & at.lanes;
        if lanes != 0 {
            self.evaluate_each(At { lanes, ..at }, detail);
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
