//! Tells when a racing read is thrown away, as in `int old = *count; if (threadIdx.x == 0) *count = old + 1;`.

use crate::dependence::{dominators, read_address, written_address};
use crate::trial::{Searcher, sites};
use syncwise_ir::{Block, Op, Value};
use syncwise_sim::Fault;

impl Searcher<'_> {
    /// Whether nothing uses a racing read, as for a field of a struct that was copied whole.
    pub fn is_dead_read(&self, fault: &Fault) -> bool {
        let function = self.function();
        let is_used = |load: Value| {
            function
                .values()
                .any(|value| function[value].args.contains(&load))
                || function
                    .blocks
                    .values()
                    .any(|block| block.end.condition() == Some(load))
        };
        fault.race().is_some()
            && sites(fault).any(|site| matches!(function[site].op, Op::Load(_)) && !is_used(site))
    }

    /// Whether only threads that go on to write a cell use what they read from it. As no two of them race with each
    /// other, a thread whose read races is not one of them.
    pub fn is_unused_read(&self, fault: &Fault, all: &[Fault], block: [u32; 3]) -> bool {
        let function = self.function();
        let load = sites(fault).find(|&site| matches!(function[site].op, Op::Load(_)));
        let store = sites(fault).find(|&site| matches!(function[site].op, Op::Store(_)));
        let (Some(load), Some(store)) = (load, store) else {
            return false;
        };
        let places = read_address(&function[load]).zip(written_address(&function[store]));
        let has_one_writer = all
            .iter()
            .all(|other| (other.site, other.other) != (store, Some(store)));
        fault.race().is_some()
            && has_one_writer
            && places.is_some_and(|(from, to)| self.is_same_value(from, to, 0))
            && (self.is_used_only_on_way_to(load, function[store].block)
                || self.is_used_only_by_writers(load, store, block))
    }

    /// The same where the thread's index decides both who writes and who picks the value that was read.
    fn is_used_only_by_writers(&self, load: Value, store: Value, block: [u32; 3]) -> bool {
        let is_harmless =
            |thread| self.surely_goes_on(load, store, thread) || !self.may_use(load, thread, 0);
        let has_idle_readers =
            || (0..block[0]).any(|thread| !self.surely_goes_on(load, store, thread));
        block[1..] == [1, 1] && (0..block[0]).all(is_harmless) && has_idle_readers()
    }

    fn is_used_only_on_way_to(&self, load: Value, goal: Block) -> bool {
        let (kernel, function) = (self.request.kernel, self.function());
        let below_load =
            dominators(kernel, goal).take_while(|&block| block != function[load].block);
        let region = below_load
            .take_while(|&block| self.always_leads_to(block, goal))
            .last()
            .unwrap_or(goal);
        let is_inside = |block| kernel.cfg.dominates(region, block);
        if is_inside(function[load].block) {
            return false;
        }
        let mut is_derived = vec![false; function.insts.len()];
        is_derived[load.index()] = true;
        for value in function
            .values()
            .filter(|&value| !is_inside(function[value].block))
        {
            let inst = &function[value];
            if inst.args.iter().any(|arg| is_derived[arg.index()]) {
                is_derived[value.index()] = true;
                if !inst.op.is_pure() {
                    return false;
                }
            }
        }
        let outside = function.block_ids().filter(|&block| !is_inside(block));
        let mut uses = outside.flat_map(|block| {
            let merged = function
                .phis(block)
                .flat_map(|phi| function[phi].args.iter().copied());
            merged.chain(function[block].end.condition())
        });
        !uses.any(|value| is_derived[value.index()])
    }

    fn always_leads_to(&self, from: Block, goal: Block) -> bool {
        let function = self.function();
        let (mut is_seen, mut work) = (vec![false; function.blocks.len()], vec![from]);
        while let Some(block) = work.pop() {
            if block != goal && !std::mem::replace(&mut is_seen[block.index()], true) {
                match function[block].end.successors() {
                    [] => return false,
                    next => work.extend(next),
                }
            }
        }
        true
    }
}
