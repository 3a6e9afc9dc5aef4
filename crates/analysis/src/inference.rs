//! Finds the widest simple family of block shapes on which a proof holds.

use crate::proof::{Analysis, Proof};
use crate::shape::{Family, Layout};
use crate::sites::Doubt;
use syncwise_ir::{Alu, IntOp, Op, Rule, Special, Value};

/// An odd number of warps, so that no loop divides evenly by chance.
const MANY_WARPS: Layout = Layout::Exact([31 * 32, 1, 1]);
const MAX_IMPLIED_WIDTHS: usize = 3;

impl Analysis<'_> {
    /// From weak assumptions to strong ones. None of them shrinks an axis that the kernel reads to a single thread.
    pub(crate) fn infer(&self, may_guess_shape: bool) -> Proof {
        let mut best = self.attempt(Family::of(Layout::Any));
        if best.doubts.is_empty() {
            return best;
        }
        if best.doubts.iter().any(|doubt| doubt.is_of_protocol) {
            return match may_guess_shape {
                true => self.infer_for_protocol(best),
                false => best,
            };
        }
        if best.doubts.iter().any(|doubt| doubt.rule == Rule::WarpMask) {
            let families = self.families_by_rows(&mut best);
            if !families.is_empty() {
                return Proof::on(families);
            }
        }
        if !may_guess_shape {
            return best;
        }
        let layout = best.requires.0[0].layout;
        let bounded = self.implied_widths().into_iter().map(|width| Family {
            widest: Some(width),
            ..Family::of(layout)
        });
        for family in bounded.chain(self.shape_at_launch_bounds()) {
            let proof = self.attempt(family);
            if proof.doubts.is_empty() {
                return proof;
            }
        }
        if !self.reads_axis(1) && !self.reads_axis(2) {
            self.excuse_repeated_work(&mut best.doubts);
        }
        best
    }

    fn reads_axis(&self, axis: u8) -> bool {
        self.kernel
            .ops()
            .any(|op| op == Op::Special(Special::ThreadIdx(axis)))
    }

    /// The ways of laying rows over warps under which the proof holds. A failed attempt with fewer doubts replaces `best`.
    fn families_by_rows(&self, best: &mut Proof) -> Vec<Family> {
        let mut layouts = vec![Layout::Rows, Layout::Line];
        if self.reads_axis(1) {
            layouts.extend([32, 16, 8, 4, 2, 1].map(Layout::Narrow));
        }
        let mut families: Vec<Family> = Vec::new();
        for layout in layouts {
            let is_worth_trying = match layout {
                Layout::Narrow(32) => !families.contains(&Family::of(Layout::Rows)),
                // A single row or column would leave an axis without a second thread, so it only adds to other families.
                Layout::Line => !families.is_empty(),
                Layout::Narrow(1) => families.len() >= 5,
                _ => true,
            };
            if !is_worth_trying {
                continue;
            }
            let proof = self.attempt(Family::of(layout));
            let family = proof.requires.0[0];
            if proof.doubts.is_empty() {
                let is_covered_by_rows = layout == Layout::Line && family.granule == 32;
                families.extend((!is_covered_by_rows).then_some(family));
            } else if proof.doubts.len() < best.doubts.len()
                && matches!(layout, Layout::Rows | Layout::Narrow(32))
            {
                *best = proof;
            }
        }
        families
    }

    /// The block that fills `__launch_bounds__`, where the axes that the kernel reads make one plausible.
    pub(crate) fn shape_at_launch_bounds(&self) -> Option<Family> {
        let most = self
            .kernel
            .max_threads
            .filter(|most| (1..=1024).contains(most))?;
        // Toolkit code reads all three axes to number the threads, so that says nothing about the shape.
        let block = if !self.reads_axis(1) || self.reads_axis(2) {
            [most, 1, 1]
        } else {
            (most % 32 == 0 && most > 32).then_some([32, most / 32, 1])?
        };
        Some(Family::of(Layout::Exact(block)))
    }

    /// Warps that each work out the same value by collectives only seem to differ, as one warp stands for them all.
    fn excuse_repeated_work(&self, doubts: &mut [Doubt]) {
        let is_collective = |value: &Value| matches!(self.kernel.function[*value].op, Op::Warp(_));
        if doubts.iter().any(|doubt| doubt.is_suspect) && self.steering.iter().any(is_collective) {
            let remaining = self.attempt(Family::of(MANY_WARPS)).doubts;
            for doubt in doubts
                .iter_mut()
                .filter(|doubt| doubt.rule != Rule::WarpMask)
            {
                doubt.is_suspect &= remaining.iter().any(|other| other.site == doubt.site);
            }
        }
    }

    /// Constants that the kernel uses as the block's width, widest first.
    pub fn implied_widths(&self) -> Vec<u32> {
        let strides = self
            .kernel
            .function
            .values()
            .filter_map(|value| self.stride(value));
        let mut widths: Vec<u32> = strides
            .filter(|width| (32..=1024).contains(width))
            .map(|width| width as u32)
            .collect();
        widths.sort_unstable_by(|a, b| b.cmp(a));
        widths.dedup();
        widths.truncate(MAX_IMPLIED_WIDTHS);
        widths
    }

    /// The constant by which an instruction scales `blockIdx.x`, or steps a loop from `threadIdx.x`.
    fn stride(&self, value: Value) -> Option<u64> {
        let function = &self.kernel.function;
        let (Alu::Int(op, _), &[base, by]) = function.alu(value)? else {
            return None;
        };
        let (base, by) = (&function[base], function.constant(by)?);
        match (op, base.op) {
            (IntOp::Mul, Op::Special(Special::BlockIdx(0))) => Some(by),
            (IntOp::Shl, Op::Special(Special::BlockIdx(0))) => 1u64.checked_shl(by as u32),
            (IntOp::Add, Op::Phi)
                if function[base.args[0]].op == Op::Special(Special::ThreadIdx(0)) =>
            {
                Some(by)
            }
            _ => None,
        }
    }
}
