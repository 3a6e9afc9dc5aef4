//! Values of one scalar that turn a test, such as `n == 2 * m + 7` or `flags & 64`, with all else unchanged.

use crate::candidate::Candidate;
use crate::inputs::bit;
use crate::probe::Probe;
use crate::trial::Searcher;
use syncwise_ir::{Alu, IntOp, Value, signed};

const MAX_SOLUTIONS: usize = 6;

impl Searcher<'_> {
    pub fn solutions(&self, candidate: &Candidate, slot: usize) -> Vec<i64> {
        let (function, now) = (&self.request.kernel.function, candidate.values[slot]);
        let at = |value: Value, scalar: i64| {
            let probe = Probe {
                kernel: self.request.kernel,
                inputs: self.inputs,
                scalars: &candidate.with(slot, scalar).values,
                block: candidate.block,
                grid: candidate.grid,
                thread: candidate.block.map(|extent| extent / 2),
                block_index: [0; 3],
            };
            probe
                .value(value, false)
                .map(|bits| signed(bits, function[value].bits))
        };
        let solve = |test: Value| match function.alu(test)? {
            (Alu::Int(IntOp::And, _), &[flags, mask]) if self.inputs.slot(flags) == Some(slot) => {
                Some(now ^ function.constant(mask)? as i64)
            }
            // The sides are taken to be linear in the scalar. If they are not, a trial is wasted.
            (Alu::Compare(_, ty, _), &[a, b]) if !ty.is_float() => {
                let gap = |scalar: i64| at(a, scalar)?.checked_sub(at(b, scalar)?);
                let here = gap(now)?;
                now.checked_sub(here.checked_div(gap(now.checked_add(1)?)?.checked_sub(here)?)?)
            }
            _ => None,
        };
        let tests = function
            .values()
            .filter(|test| self.inputs.sources[test.index()].scalars & bit(slot) != 0);
        tests
            .filter_map(solve)
            .filter(|&root| root != now && u32::try_from(root).is_ok())
            .take(MAX_SOLUTIONS)
            .collect()
    }
}
