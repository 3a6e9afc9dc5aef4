//! Tells apart the faults that exist only because of what we put in memory.

use crate::inputs::{Role, Slots, bit};
use crate::trial::{Bench, Guess, contents};
use syncwise_ir::{Alu, Block, Op, Relation, Rule, Value};
use syncwise_sim::Fault;

impl Bench<'_> {
    /// Whether an access happens, and at the same place, whatever the buffers hold.
    fn ignores_contents(&self, site: Value) -> bool {
        let (function, cfg) = (&self.request.kernel.function, &self.request.kernel.cfg);
        let above =
            |&block: &Block| (block != Block::ENTRY).then(|| cfg.immediate_dominator(block));
        let guards = std::iter::successors(Some(function[site].block), above)
            .skip(1)
            .filter_map(|block| function[block].end.condition());
        guards
            .chain(function[site].args.first().copied())
            .all(|value| self.inputs.sources[value.index()].contents == 0)
    }

    /// Whether the array that a site reads is stored to at indices from a buffer, so that the host decides what is filled.
    fn is_scattered_into(&self, site: Value) -> bool {
        let (kernel, function) = (self.request.kernel, &self.request.kernel.function);
        let target = |address: Value| kernel.pointers.of(address).target;
        let Some(array) = function[site]
            .op
            .addresses()
            .0
            .map(|place| target(function[site].args[place]))
        else {
            return false;
        };
        let mut stores = function
            .values()
            .filter(|&value| matches!(function[value].op, Op::Store(_)))
            .map(|store| function[store].args[0]);
        stores.any(|address| {
            target(address) == array && self.inputs.sources[address.index()].contents != 0
        })
    }

    /// The buffers in which a site looks up a key, as in `if (ids[i] == wanted) found = i`.
    fn matched_contents(&self, site: Value) -> Slots {
        let function = &self.request.kernel.function;
        let only_pred = |block: &Block| {
            if let [pred] = function[*block].preds[..] {
                Some(pred)
            } else {
                None
            }
        };
        let mut before = std::iter::successors(Some(function[site].block), only_pred).skip(1);
        let Some(mut test) = before.find_map(|block| function[block].end.condition()) else {
            return 0;
        };
        // A truth value that was kept in an `int` is tested a second time.
        while let Some((Alu::Compare(..) | Alu::Select | Alu::ZeroExtend, [inner, rest @ ..])) =
            function.alu(test)
            && rest.iter().all(|&other| function.constant(other).is_some())
        {
            test = *inner;
        }
        match function.alu(test) {
            Some((Alu::Compare(Relation::EQ | Relation::NE, ty, _), _)) if !ty.is_float() => {
                self.inputs.sources[test.index()].contents
            }
            _ => 0,
        }
    }

    /// Whether a fault may exist only because of what we put in memory.
    pub fn is_our_doing(&self, fault: &Fault, guess: &Guess) -> bool {
        let (kernel, function) = (self.request.kernel, &self.request.kernel.function);
        let indices = [Some(fault.site), fault.other]
            .into_iter()
            .flatten()
            .filter(|&site| function[site].op.addresses() != (None, None));
        let contents = indices.fold(0, |all, site| {
            all | self.inputs.sources[function[site].args[0].index()].contents
        });
        let given = || {
            (0..guess.values.len()).filter(|&slot| {
                contents & bit(slot) != 0
                    && (self.inputs.slots[slot].role != Role::Counter
                        || self.inputs.counter_arrays & bit(slot) != 0)
            })
        };
        match fault.rule {
            Rule::GlobalRace => given().next().is_some(),
            Rule::UninitShared => given().next().is_some() || self.is_scattered_into(fault.site),
            Rule::SharedRace => {
                let keys = if fault.other == Some(fault.site) {
                    self.matched_contents(fault.site)
                } else {
                    0
                };
                let matched = (0..guess.values.len()).filter(|&slot| keys & bit(slot) != 0);
                // Against a fixed access, a look-up or an atomic may have any indices, and a scatter any distinct ones.
                let mut sides = fault
                    .other
                    .into_iter()
                    .flat_map(|other| [[fault.site, other], [other, fault.site]]);
                let indexed = sides
                    .find(|&[_, fixed]| self.ignores_contents(fixed))
                    .map(|[site, _]| function[site].op);
                let is_plausible = |kind: i64| match indexed {
                    Some(Op::Load(_) | Op::Atomic(..)) => true,
                    Some(_) => matches!(kind, contents::COUNTING | contents::REVERSED),
                    None => kind == contents::COUNTING,
                };
                !given()
                    .chain(matched)
                    .all(|slot| is_plausible(guess.values[slot]))
            }
            // Only the host, or another kernel, could end a wait on memory that this one never writes.
            Rule::Deadlock => {
                function[fault.site]
                    .op
                    .access()
                    .is_some_and(|access| access.space != Some(syncwise_ir::Space::Shared))
                    && {
                        let target =
                            |site: Value| kernel.pointers.of(function[site].args[0]).target;
                        !function.values().any(|other| {
                            function[other].op.addresses().1.is_some()
                                && target(other) == target(fault.site)
                        })
                    }
            }
            _ => false,
        }
    }
}
