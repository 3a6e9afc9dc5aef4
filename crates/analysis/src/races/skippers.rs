//! Threads that return before a barrier. If they touch no memory that others use, the barrier still orders everything.

use crate::control::{reaching, synchronises};
use crate::phases::is_block_barrier;
use crate::proof::{Analysis, Proof};
use crate::sites::Doubt;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::{Block, Rule, Space, Value};

impl Analysis<'_> {
    /// Whether the only barriers in doubt are passed by all threads but some that leave before they do anything.
    pub(super) fn are_skipped_only_by_bystanders(&self, proof: &Proof, doubts: &[&Doubt]) -> bool {
        let function = &self.kernel.function;
        let is_skipped = |doubt: &&Doubt| {
            doubt.rule == Rule::SkippedBarrier && is_block_barrier(self.kernel, doubt.site)
        };
        doubts.iter().all(is_skipped)
            && proof.requires.0.iter().all(|&family| {
                let facts = Uniformity::solve(self, family, &self.steering);
                let is_met_by_the_rest = |doubt: &&Doubt| {
                    facts.together_or_done[function[doubt.site].block] <= Agreement::BLOCK
                };
                doubts.iter().all(is_met_by_the_rest) && !self.do_leavers_use_memory(&facts)
            })
    }

    fn do_leavers_use_memory(&self, facts: &Uniformity) -> bool {
        let function = &self.kernel.function;
        let syncs = reaching(self.kernel, |block| {
            function[block]
                .insts
                .iter()
                .any(|&value| synchronises(function[value].op))
        });
        let barriers = reaching(self.kernel, |block| {
            function[block]
                .insts
                .iter()
                .any(|&value| is_block_barrier(self.kernel, value))
        });
        // The sides of the branches at which some threads leave for good, while others go on to a barrier.
        let mut on_the_way_out = cranelift_entity::SecondaryMap::<Block, bool>::new();
        for block in function.block_ids() {
            let sides = function[block].end.successors();
            let splits = facts.decisions[block] > Agreement::BLOCK
                && sides.iter().any(|&side| barriers[side]);
            for &side in sides {
                on_the_way_out[side] |=
                    on_the_way_out[block] || (splits && !syncs[side] && !self.control.doomed[side]);
            }
        }
        let may_be_run_by_leavers = reaching(self.kernel, |block| {
            on_the_way_out[block]
                && !function[block]
                    .preds
                    .iter()
                    .any(|&pred| on_the_way_out[pred])
        });
        let matters = |value: &Value| {
            let effects = function[*value].op.effects();
            let is_written = |region: syncwise_ir::Region| {
                region.space != Some(Space::Local) && !self.memory.writers(*value).is_empty()
            };
            effects
                .writes
                .is_some_and(|region| region.space != Some(Space::Local))
                || effects.reads.is_some_and(is_written)
        };
        let mut blocks = function
            .block_ids()
            .filter(|&block| may_be_run_by_leavers[block] || on_the_way_out[block]);
        blocks.any(|block| function[block].insts.iter().any(matters))
    }
}
