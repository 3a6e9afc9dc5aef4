//! Forgets the mbarriers that no thread can use again. Blocks that got to their ends in different ways then look alike,
//! and a cluster's cases add up where they would multiply.

use super::Machine;
use super::state::{Bindings, Place, State};
use crate::protocol::numbers::Term;
use crate::protocol::plan::{Action, Signal, Step};
use std::collections::BTreeSet;
use std::rc::Rc;
use syncwise_ir::Block;
use syncwise_ir::memory::RANK_SHIFT;

/// The mbarriers that a warp may name from some point on, by rank and offset. `None` stands for any.
pub type Named = Option<Rc<BTreeSet<(u32, u32)>>>;

impl Machine<'_> {
    pub fn retire_mbarriers(&mut self, state: &mut State) {
        let mut needed = Vec::new();
        for actor in &state.control.actors {
            let Some(named) = self.named_from(actor.threads.warp, actor.block) else {
                return;
            };
            needed.push(named);
        }
        state.control.mbarriers.retain(|&place, mbarrier| {
            let Place::Shared(rank, offset) = self.places[place] else {
                return true;
            };
            let is_needed = needed.iter().any(|named| named.contains(&(rank, offset)));
            is_needed || mbarrier.bytes != Term::ZERO
        });
    }

    fn named_from(&mut self, warp: usize, start: Block) -> Named {
        if let Some(known) = self.named.get(&(warp, start)) {
            return known.clone();
        }
        let (mut open, mut seen) = (vec![start], BTreeSet::new());
        while let Some(block) = open.pop() {
            if seen.insert(block) {
                let edges = self.plan.passages[&block].end.edges().iter();
                open.extend(edges.filter_map(|edge| edge.target));
            }
        }
        let (plan, mut named) = (self.plan, BTreeSet::new());
        let mut steps = seen.iter().flat_map(|block| &plan.passages[block].steps);
        let are_known = steps.all(|step| self.add_named(warp, step, &mut named).is_some());
        let named = are_known.then(|| Rc::new(named));
        self.named.insert((warp, start), named.clone());
        named
    }

    fn add_named(
        &mut self,
        warp: usize,
        step: &Step,
        named: &mut BTreeSet<(u32, u32)>,
    ) -> Option<()> {
        let names_one_block = match step.action {
            Action::Mbarrier(_)
            | Action::InvalidateLast
            | Action::Wait { .. }
            | Action::Signal(Signal::Bytes(_)) => true,
            Action::Signal(Signal::Commit | Signal::Copy | Signal::Tensor(_)) => {
                self.plan.expressions.constant(*step.operands.last()?) == Some(0)
            }
            Action::Signal(Signal::Cancel { .. }) | Action::Access(_) => return None,
            _ => return Some(()),
        };
        let address = step.operands[0];
        self.plan
            .expressions
            .facts(address)
            .roots
            .is_empty()
            .then_some(())?;
        let value = self.evaluate(warp, address, &Bindings::new()).ok()?;
        for (_, term) in self.lanes.groups(value, self.threads_of(warp)) {
            let address = self.terms.constant(term)? as u32;
            let rank = (address >> RANK_SHIFT)
                .checked_sub(1)
                .unwrap_or(self.rank(warp));
            let ranks = (0..self.blocks).filter(|&own| !names_one_block || own == rank);
            named.extend(ranks.map(|rank| (rank, address & ((1 << RANK_SHIFT) - 1))));
        }
        Some(())
    }
}
