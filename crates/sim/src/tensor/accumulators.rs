//! The accumulators of a `wgmma` are busy until a wait covers it.
//!
//! Their values are there at once, so an early use is told from the code: it lies on every path from the multiplication
//! to a wait which finds that still in flight, or else the warp finishes and never waited at all.

use crate::execution::{At, Execution};
use crate::faults::BusyAccumulator;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use syncwise_ir::{Alu, Block, Kernel, Matrix, Op, Space, Value};

/// A warp's multiplications that no wait has covered.
#[derive(Default)]
pub(crate) struct InFlight {
    uncommitted: Vec<Value>,
    /// Oldest first.
    groups: VecDeque<Vec<Value>>,
}

impl InFlight {
    pub(super) fn start(&mut self, site: Value) {
        if !self.uncommitted.contains(&site) {
            self.uncommitted.push(site);
        }
    }

    pub fn commit(&mut self) {
        self.groups.push_back(std::mem::take(&mut self.uncommitted));
    }

    fn sites(&self) -> impl Iterator<Item = Value> {
        self.groups
            .iter()
            .flatten()
            .chain(&self.uncommitted)
            .copied()
    }
}

#[derive(Default)]
struct Uses {
    /// The first in each block of those that surely compute with this multiplication's results.
    direct: Vec<Value>,
    /// One that may.
    possible: Option<Value>,
}

/// What uses the results of each `wgmma`, other than the next `wgmma`.
#[derive(Default)]
pub(crate) struct AccumulatorUses(FxHashMap<Value, Uses>);

fn is_multiply(op: Op) -> bool {
    matches!(op, Op::Matrix(Matrix::GroupMultiply(_)))
}

impl AccumulatorUses {
    pub fn new(kernel: &Kernel) -> AccumulatorUses {
        let function = &kernel.function;
        if !kernel.ops().any(is_multiply) {
            return AccumulatorUses::default();
        }
        let mut users = vec![Vec::new(); function.insts.len()];
        for user in function.values() {
            function[user]
                .args
                .iter()
                .for_each(|arg| users[arg.index()].push(user));
        }
        let sites = function
            .values()
            .filter(|&value| is_multiply(function[value].op));
        AccumulatorUses(
            sites
                .map(|site| (site, Uses::of(kernel, &users, site)))
                .collect(),
        )
    }
}

impl Uses {
    fn of(kernel: &Kernel, users: &[Vec<Value>], site: Value) -> Uses {
        let function = &kernel.function;
        let (mut uses, mut seen) = (Uses::default(), FxHashSet::default());
        // Each value that may hold the results, with the first block in which it surely holds the latest ones.
        let mut open = vec![(site, Some(function[site].block))];
        while let Some((value, from)) = open.pop() {
            for &user in users[value.index()]
                .iter()
                .filter(|&&user| seen.insert(user))
            {
                let inst = &function[user];
                match inst.op {
                    Op::Result(_)
                    | Op::Alu(Alu::Extract { .. } | Alu::Concat { .. } | Alu::ZeroExtend) => {
                        open.push((user, from))
                    }
                    // Within a loop, its phi holds those of the trip before.
                    Op::Phi if let Some(id) = kernel.cfg.loop_headed_by(inst.block) => {
                        let after = Block(kernel.cfg.loops[id].latch.0 + 1);
                        open.push((
                            user,
                            from.filter(|_| inst.args[1] == value)
                                .map(|from| from.max(after)),
                        ));
                    }
                    Op::Phi | Op::Alu(Alu::Select) => open.push((user, None)),
                    op if is_multiply(op) => {}
                    op => {
                        uses.possible.get_or_insert(user);
                        // An optimised build keeps an array of accumulators in registers.
                        let is_spill = matches!(op, Op::Store(_))
                            && kernel
                                .pointers
                                .space(inst.args[0], &kernel.objects)
                                .is_none_or(|space| space == Space::Local);
                        let is_direct = from.is_some_and(|from| inst.block >= from);
                        uses.direct.extend((is_direct && !is_spill).then_some(user));
                    }
                }
            }
        }
        uses.direct.sort_unstable();
        uses.direct.dedup_by_key(|user| function[*user].block);
        uses
    }
}

impl Execution<'_> {
    /// Runs a wait that leaves some of the newest groups in flight.
    pub fn await_accumulators(&mut self, at: At, wait: Value, pending: u8) {
        let (kernel, uses) = (self.exe.kernel, &self.exe.facts.accumulator_uses);
        let precedes_wait = |&&user: &&Value| {
            let [from, to] = [user, wait].map(|value| kernel.function[value].block);
            if from == to {
                user < wait
            } else {
                kernel.cfg.dominates(from, to)
            }
        };
        let early = |site| Some((site, *uses.0.get(&site)?.direct.iter().find(precedes_wait)?));
        let found = self.warp(at).in_flight.sites().find_map(early);
        self.report_busy(at, found);
        let groups = &mut self.warp_mut(at).in_flight.groups;
        groups.drain(..groups.len().saturating_sub(pending.into()));
    }

    /// For a warp that has finished.
    pub fn check_accumulators(&mut self, at: At) {
        let uses = &self.exe.facts.accumulator_uses;
        let found = self
            .warp(at)
            .in_flight
            .sites()
            .find_map(|site| Some((site, uses.0.get(&site)?.possible?)));
        self.report_busy(at, found);
    }

    fn report_busy(&mut self, at: At, found: Option<(Value, Value)>) {
        if let Some((multiply, user)) = found {
            let fault = BusyAccumulator {
                multiply: self.pos(multiply),
                user: self.threads_at(at, user),
            };
            self.report(user, Some(multiply), fault);
        }
    }
}
