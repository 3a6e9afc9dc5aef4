//! Picks the accesses that can race at all, and the values that their addresses and conditions need.

use super::Question;
use super::exchange::picks_one_of_pair;
use crate::conditions::{Condition, established};
use crate::memory::Footprint;
use crate::phases::Phases;
use crate::proof::Analysis;
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use syncwise_ir::{Alu, Block, Collective, Kernel, Op, Order, Region, Scope, Space, Value};

/// How far a stored value is followed to see whether all threads store the same.
const STORED_DEPTH: u32 = 4;

/// One instruction's use of the state space in question.
pub(super) struct Access<'k> {
    pub inst: Value,
    pub region: Region,
    pub is_write: bool,
    footprint: Footprint<'k>,
    /// Within this scope it does not race with another access of its kind and size.
    strength: Option<(Scope, u8)>,
}

pub(super) struct Plan<'k> {
    pub accesses: FxHashMap<Value, Access<'k>>,
    /// Whether anything writes the space, so that barriers matter.
    pub has_accesses_to_order: bool,
    /// The values that the walk works out.
    pub needed: EntitySet<Value>,
    /// The 64-bit sums and choices that lead from a pointer to an access.
    pub addresses: EntitySet<Value>,
    /// The tests on the way to each block that has an access.
    pub guards: SecondaryMap<Block, Vec<Condition>>,
    /// For each loop, whether anything in it bears on a race.
    pub is_busy: Vec<bool>,
    /// For each loop, whether an access in it is part of an exchange between partners.
    pub has_exchange: Vec<bool>,
    /// The integer parameters that addresses and their guards are made of.
    pub sizes: Vec<u16>,
}

impl<'k> Access<'k> {
    fn of(analysis: &Analysis<'k>, inst: Value, space: Space) -> Option<Access<'k>> {
        let op = analysis.kernel.function[inst].op;
        if matches!(op, Op::Printf | Op::AssertFailed) {
            return None;
        }
        let effects = op.effects();
        let regions = [(effects.writes, true), (effects.reads, false)];
        regions.into_iter().find_map(|(region, is_write)| {
            let footprint = Footprint::new(analysis.kernel, inst, region?);
            let atomic = op
                .access()
                .filter(|access| !matches!(access.order, Order::Plain | Order::Volatile));
            let strength = atomic.map(|access| (access.scope, access.bytes));
            let access = Access {
                inst,
                region: region?,
                is_write,
                footprint,
                strength,
            };
            access
                .footprint
                .may_touch(analysis.kernel, space)
                .then_some(access)
        })
    }

    /// Whether the two would race if threads of this scope made them at one place, with nothing between them.
    pub fn may_conflict(
        &self,
        other: &Access,
        between: Scope,
        question: &Question,
        kernel: &Kernel,
    ) -> bool {
        if !self.is_write && !other.is_write {
            return false;
        }
        let overlaps = self.footprint.overlaps(kernel, &other.footprint);
        if question.is_about_trimming() {
            // The order of two atomics can decide a result, and a caller may pass one buffer twice.
            return overlaps || question.space == Space::Global;
        }
        let are_atomic = match (self.strength, other.strength) {
            (Some((a, a_bytes)), Some((b, b_bytes))) => a.min(b) >= between && a_bytes == b_bytes,
            _ => false,
        };
        overlaps && !are_atomic
    }
}

impl<'k> Plan<'k> {
    pub fn new(analysis: &Analysis<'k>, question: &Question) -> Plan<'k> {
        let (function, cfg) = (&analysis.kernel.function, &analysis.kernel.cfg);
        let mut accesses: Vec<Access> = function
            .values()
            .filter_map(|inst| Access::of(analysis, inst, question.space))
            .collect();
        let has_accesses_to_order = accesses.iter().any(|access| access.is_write);
        keep_conflicting(&mut accesses, analysis, question);
        let mut plan = Plan {
            has_accesses_to_order,
            needed: EntitySet::new(),
            addresses: EntitySet::new(),
            guards: SecondaryMap::new(),
            is_busy: vec![false; cfg.loops.len()],
            has_exchange: vec![false; cfg.loops.len()],
            sizes: Vec::new(),
            accesses: accesses
                .into_iter()
                .map(|access| (access.inst, access))
                .collect(),
        };
        if plan.accesses.is_empty() {
            return plan;
        }
        let orders = |op: Op| {
            matches!(
                op,
                Op::Barrier(_) | Op::Warp(Collective::Sync) | Op::Async(_)
            )
        };
        for value in function
            .values()
            .filter(|value| plan.accesses.contains_key(value) || orders(function[*value].op))
        {
            for id in cfg.loops_around(function[value].block) {
                plan.is_busy[id] = true;
            }
        }
        plan.need_addresses(analysis);
        plan.find_addresses(analysis);
        plan.sizes = plan.parameters(analysis);
        let is_walked = |block| cfg.loop_of(block).is_none_or(|id| plan.is_busy[id]);
        let tests: Vec<Value> = function
            .block_ids()
            .filter(|&block| is_walked(block))
            .filter_map(|block| function[block].end.condition())
            .collect();
        plan.need(analysis, tests);
        plan
    }

    /// The writes that race with themselves, if two threads make them at one place.
    pub fn plain_writes(&self) -> Vec<Value> {
        let plain = self
            .accesses
            .values()
            .filter(|access| access.is_write && access.strength.is_none());
        plain.map(|access| access.inst).collect()
    }

    /// The instructions whose results the addresses of some accesses are worked out from.
    pub fn address_inputs(&self, kernel: &Kernel, accesses: &[Value]) -> Vec<Value> {
        let function = &kernel.function;
        let address =
            |access: &Value| Some(function[*access].args[self.accesses[access].region.operand?]);
        let mut work: Vec<Value> = accesses.iter().filter_map(address).collect();
        let (mut seen, mut inputs) = (EntitySet::new(), Vec::new());
        while let Some(value) = work.pop() {
            if seen.insert(value) {
                work.extend(operands(function, value));
                inputs.push(value);
            }
        }
        inputs
    }

    fn need_addresses(&mut self, analysis: &Analysis) {
        let function = &analysis.kernel.function;
        let mut roots = Vec::new();
        for access in self.accesses.values() {
            let inst = &function[access.inst];
            roots.extend(access.region.operand.map(|place| inst.args[place]));
            match inst.op {
                Op::Store(_) if is_simple(analysis, inst.args[1], STORED_DEPTH) => {
                    roots.push(inst.args[1])
                }
                Op::Matrix(
                    syncwise_ir::Matrix::FragmentLoad(_) | syncwise_ir::Matrix::FragmentStore(_),
                ) => roots.push(inst.args[1]),
                _ => {}
            }
            let guards = &mut self.guards[inst.block];
            if guards.is_empty() {
                *guards = established(analysis.kernel, Block::ENTRY, inst.block);
                roots.extend(guards.iter().map(|guard| guard.predicate));
                if guards
                    .iter()
                    .any(|&guard| picks_one_of_pair(analysis.kernel, guard))
                {
                    for id in analysis.kernel.cfg.loops_around(inst.block) {
                        self.has_exchange[id] = true;
                    }
                }
            }
        }
        roots.sort_unstable();
        roots.dedup();
        self.need(analysis, roots);
    }

    fn find_addresses(&mut self, analysis: &Analysis) {
        let kernel = analysis.kernel;
        let operand =
            |access: &Access| Some(kernel.function[access.inst].args[access.region.operand?]);
        let mut work: Vec<Value> = self.accesses.values().filter_map(operand).collect();
        while let Some(value) = work.pop() {
            let inst = &kernel.function[value];
            let is_step = matches!(
                inst.op,
                Op::Phi | Op::Alu(Alu::Select | Alu::Int(syncwise_ir::IntOp::Add, _))
            );
            if is_step
                && inst.bits == 64
                && !kernel.pointers.targets(value).is_empty()
                && self.addresses.insert(value)
            {
                work.extend(&inst.args);
            }
        }
    }

    /// Follows values back as far as integer arithmetic goes. What a loop that is not walked computes stays unknown.
    fn need(&mut self, analysis: &Analysis, roots: Vec<Value>) {
        let (function, cfg) = (&analysis.kernel.function, &analysis.kernel.cfg);
        let mut work = roots;
        while let Some(value) = work.pop() {
            let inst = &function[value];
            if self.needed.insert(value)
                && cfg.loop_of(inst.block).is_none_or(|id| self.is_busy[id])
            {
                work.extend(operands(function, value));
            }
        }
    }

    fn parameters(&self, analysis: &Analysis) -> Vec<u16> {
        let kernel = analysis.kernel;
        let whole = self
            .needed
            .iter()
            .filter_map(|value| super::whole_parameter(kernel, value));
        whole
            .filter(|&index| !kernel.accesses_buffer(index))
            .collect()
    }
}

/// The operands that the walk looks at.
fn operands(function: &syncwise_ir::Function, value: Value) -> &[Value] {
    let inst = &function[value];
    match inst.op {
        Op::Alu(Alu::Float(..) | Alu::Convert { .. }) => &[],
        Op::Alu(Alu::Compare(_, ty, _)) if ty.is_float() => &[],
        Op::Alu(_) | Op::Phi => &inst.args,
        Op::Result(0)
            if matches!(
                function[inst.args[0]].op,
                Op::Warp(Collective::Shuffle(_) | Collective::Ballot)
            ) =>
        {
            &function[inst.args[0]].args[1..]
        }
        _ => &[],
    }
}

fn is_simple(analysis: &Analysis, value: Value, depth: u32) -> bool {
    let inst = &analysis.kernel.function[value];
    inst.op.is_pure()
        && inst
            .args
            .iter()
            .all(|&arg| depth > 0 && is_simple(analysis, arg, depth - 1))
}

fn keep_conflicting(accesses: &mut Vec<Access>, analysis: &Analysis, question: &Question) {
    let kernel = analysis.kernel;
    let phases = Phases::new(kernel, &|barrier| question.change_to(barrier).is_none());
    let between = if question.spans_blocks() {
        Scope::Grid
    } else {
        Scope::Block
    };
    let may_race = |a: &Access, b: &Access| {
        let is_unordered = between == Scope::Grid || a.region.is_deferred || b.region.is_deferred;
        a.may_conflict(b, between, question, kernel)
            && (is_unordered || phases.may_coincide(a.inst, b.inst))
    };
    let writes: Vec<&Access> = accesses.iter().filter(|access| access.is_write).collect();
    let mut conflicting = EntitySet::new();
    for access in accesses.iter() {
        for write in &writes {
            let is_news = !conflicting.contains(access.inst) || !conflicting.contains(write.inst);
            if is_news && may_race(access, write) {
                conflicting.extend([access.inst, write.inst]);
            }
        }
    }
    accesses.retain(|access| conflicting.contains(access.inst));
}
