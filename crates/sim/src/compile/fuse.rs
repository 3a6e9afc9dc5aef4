//! Saves the steps that unoptimised loops spend most on: scaling an index, and moving a result into its phi.

use super::{Code, Compiler, Pair, Reg};
use rustc_hash::FxHashMap;
use syncwise_ir::{Alu, IntOp, Value};

impl Compiler<'_> {
    /// Lets the shift that was just emitted do the addition too, if the sum is all that uses it.
    pub(super) fn shifted_sum(&mut self, sum: Value, words: [Reg; 2]) -> Option<Reg> {
        let (function, step) = (&self.kernel.function, self.out.steps.last_mut()?);
        let place = words.iter().position(|&word| word == step.dst)?;
        let term = function[sum].args[place];
        let is_shift = step.code == Code::Shl
            && matches!(function.alu(term), Some((Alu::Int(IntOp::Shl, _), _)));
        (is_shift && self.plan.uses[term.index()] == 1).then(|| {
            (step.code, step.src[2]) = (Code::ShlAdd, words[1 - place]);
            step.dst
        })
    }

    /// `base + (index << size)` in two steps. `place` is that of the shift among the sum's operands.
    pub(super) fn scaled_sum(&mut self, sum: Value, place: usize) -> Pair {
        let function = &self.kernel.function;
        let (terms, shift) = (&function[sum].args, &function[function[sum].args[place]]);
        let [base, index, size] =
            [terms[1 - place], shift.args[0], shift.args[1]].map(|value| self.pair(value));
        let low = self.emit(Code::ShlAdd, &[index[0], size[0], base[0]]);
        let (high, distance) = (
            self.register(false),
            function.constant(shift.args[1]).unwrap_or(0),
        );
        [
            low,
            self.push(
                Code::ShlAddHigh,
                high,
                [index, base].as_flattened(),
                distance as u32,
            ),
        ]
    }

    /// Computes results straight into their phis, and drops those moves. No later block may use this block's values.
    pub(super) fn coalesce(&mut self, moves: &mut Vec<[Reg; 2]>) {
        let mut pending: FxHashMap<Reg, Reg> = moves.iter().map(|&[to, from]| (from, to)).collect();
        let mut reads: FxHashMap<Reg, u32> = FxHashMap::default();
        moves
            .iter()
            .for_each(|&[_, from]| *reads.entry(from).or_default() += 1);
        for step in self
            .out
            .steps
            .iter_mut()
            .rev()
            .take_while(|step| step.code < Code::Other && !moves.is_empty())
        {
            let operands = match step.code {
                Code::Divide | Code::Evaluate | Code::Load | Code::Store => {
                    self.out.details[step.aux as usize].args.as_flattened()
                }
                _ => &step.src,
            };
            if let Some(&to) = pending
                .get(&step.dst)
                .filter(|to| reads[&step.dst] == 1 && !reads.contains_key(to))
            {
                pending.remove(&std::mem::replace(&mut step.dst, to));
            }
            operands
                .iter()
                .for_each(|&reg| *reads.entry(reg).or_default() += 1);
        }
        moves.retain(|[_, from]| pending.contains_key(from));
    }
}
