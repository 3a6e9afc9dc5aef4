//! Finds each step of an original thread in the record of the patched one.
//!
//! The steps must be the same, and in the same order, with three exceptions. Plain loads that nothing else parts may swap
//! places, and unused ones do not count. The patch may add what only waits or votes. And a request's [`Allowances`] permit a little more.

use crate::objects::object_at;
use crate::record::{Event, ThreadRecord};
use crate::{Allowances, Step};
use syncwise_ir::{
    Access, Async, BarrierKind, Collective, Kernel, Matrix, Op, Order, Scope, Space, TensorMemory,
    Value,
};

/// A step that the original thread is about to take.
pub(crate) struct Wanted<'a> {
    pub inst: Value,
    pub operands: &'a [u64],
}

/// The patched thread does something else here, or nothing more.
pub(crate) struct Unmatched(pub Option<Step>);

pub(crate) struct Versions<'a> {
    pub original: &'a Kernel,
    pub patched: &'a Kernel,
    pub allowances: Allowances<'a>,
    /// The [`used_values`] of the original and of the patched kernel. nvcc drops some loads whose value is unused, and keeps others.
    pub is_used: [Vec<bool>; 2],
}

/// For each value, whether an instruction or a branch reads it.
pub(crate) fn used_values(kernel: &Kernel) -> Vec<bool> {
    let function = &kernel.function;
    let operands = function
        .values()
        .flat_map(|value| function[value].args.iter().copied());
    let conditions = function
        .block_ids()
        .filter_map(|block| function[block].end.condition());
    let mut is_used = vec![false; function.insts.len()];
    operands
        .chain(conditions)
        .for_each(|value| is_used[value.index()] = true);
    is_used
}

pub(crate) struct Cursor<'a> {
    versions: &'a Versions<'a>,
    record: &'a ThreadRecord,
    /// For each event, whether the original need not match it, or has done so.
    is_settled: Vec<bool>,
    is_taken: Vec<bool>,
    /// All events before this are behind the thread.
    start: usize,
    /// One past the furthest event that was matched.
    frontier: usize,
    follows_barrier: bool,
}

fn is_plain_load(op: Op) -> bool {
    matches!(op, Op::Load(access) if access.order == Order::Plain)
}

/// A barrier for all of a block's threads, which may also take a vote.
pub(crate) fn whole_block_barrier(op: Op, operands: &[u64]) -> Option<BarrierKind> {
    match op {
        Op::Barrier(barrier) if barrier.kind != BarrierKind::Arrive && operands[1] == 0 => {
            Some(barrier.kind)
        }
        _ => None,
    }
}

/// What the compiler knows of an address may differ between the versions, and does not change the access.
fn bare(op: Op) -> Op {
    let bare = |access: Access| Access {
        space: None,
        align: 0,
        is_reduction: false,
        ..access
    };
    match op {
        Op::Load(access) => Op::Load(bare(access)),
        Op::Store(access) => Op::Store(bare(access)),
        Op::Atomic(access, update, ty) => Op::Atomic(bare(access), update, ty),
        op => op,
    }
}

pub(crate) fn describe(kernel: &Kernel, inst: Value, operands: &[u64]) -> Step {
    let place = |address: u64| match Space::of(address) {
        Space::Shared => format!("byte {} of shared memory", address as u32 & 0xff_ffff),
        _ => format!("byte {} of a buffer", address as i32),
    };
    let action = match kernel.function[inst].op {
        Op::Load(_) => format!("loads {}", place(operands[0])),
        Op::Store(_) => format!("stores {:#x} to {}", operands[1], place(operands[0])),
        Op::Atomic(..) => format!(
            "updates {} atomically with {:#x}",
            place(operands[0]),
            operands[1]
        ),
        Op::Printf => format!("prints {:?}", operands.get(1..).unwrap_or_default()),
        Op::Barrier(_) => "waits at a barrier".into(),
        Op::Warp(_) => format!("calls a warp collective with {operands:?}"),
        _ => "takes another step".into(),
    };
    Step {
        pos: kernel.function[inst].pos,
        action,
    }
}

impl Versions<'_> {
    /// Whether the patch may add this event. `used` are the shared variables that the thread has used so far.
    fn is_optional(&self, event: Event, used: &mut Vec<u64>) -> bool {
        let inst = &self.patched.function[event.inst];
        let space = inst.op.access().map(|_| Space::of(event.operands[0]));
        if self.allowances.zero_fill && space == Some(Space::Shared) {
            let variable =
                object_at(self.patched, event.operands[0]).map_or(0, |object| object.address);
            if !used.contains(&variable) {
                if matches!(inst.op, Op::Store(_)) && event.operands[1] == 0 {
                    return true;
                }
                used.push(variable);
            }
        }
        let is_spare = || {
            self.allowances
                .spare_threads_in
                .is_some_and(|is_inside| is_inside(inst.pos))
        };
        match inst.op {
            Op::Barrier(_) => whole_block_barrier(inst.op, event.operands).is_some(),
            Op::Warp(Collective::Sync | Collective::Ballot) | Op::Fence(_) => true,
            // These only wait for the thread's own work, or order it.
            Op::Async(Async::Commit(_) | Async::Wait { .. })
            | Op::ProxyFence { .. }
            | Op::Matrix(Matrix::GroupControl)
            | Op::TensorMemory(TensorMemory::Wait { .. }) => true,
            Op::Load(_) if space == Some(Space::Const) => true,
            op if is_plain_load(op) && !self.is_used[1][event.inst.index()] => true,
            Op::Load(_) | Op::Store(_) => space == Some(Space::Shared) && is_spare(),
            Op::Warp(_) => is_spare(),
            _ => false,
        }
    }

    fn is_match(&self, wanted: &Wanted, event: Event) -> bool {
        let (old, new) = (
            self.original.function[wanted.inst].op,
            self.patched.function[event.inst].op,
        );
        let is_block_barrier = whole_block_barrier(new, event.operands) == Some(BarrierKind::Sync);
        match (old, new) {
            _ if is_plain_load(new) && !self.is_used[1][event.inst.index()] => false,
            _ if is_block_barrier && is_implied_by_barrier(old) => true,
            (Op::Warp(old), Op::Warp(new)) if self.allowances.narrower_masks => {
                old == new
                    && event.operands[0] & !wanted.operands[0] == 0
                    && event.operands[1..] == wanted.operands[1..]
            }
            (Op::Unmodelled { name: old, .. }, Op::Unmodelled { name: new, .. }) => {
                self.original.unmodelled[old as usize] == self.patched.unmodelled[new as usize]
                    && event.operands == wanted.operands
            }
            _ => event.operands == wanted.operands && bare(old) == bare(new),
        }
    }
}

fn is_implied_by_barrier(op: Op) -> bool {
    op == Op::Warp(Collective::Sync)
        || matches!(op, Op::Fence(fence) if fence.scope == Scope::Block)
}

impl<'a> Cursor<'a> {
    pub fn new(versions: &'a Versions<'a>, record: &'a ThreadRecord) -> Cursor<'a> {
        let mut used = Vec::new();
        let is_optional = |place| versions.is_optional(record.event(place), &mut used);
        Cursor {
            versions,
            record,
            is_settled: (0..record.len()).map(is_optional).collect(),
            is_taken: vec![false; record.len()],
            start: 0,
            frontier: 0,
            follows_barrier: false,
        }
    }

    /// `Ok(None)` for an unused load, and for a barrier that directly follows another, since a patch may merge the two.
    pub fn take(&mut self, wanted: &Wanted) -> Result<Option<Event<'a>>, Unmatched> {
        let op = self.versions.original.function[wanted.inst].op;
        let is_barrier = whole_block_barrier(op, wanted.operands) == Some(BarrierKind::Sync);
        let is_merged = self.follows_barrier && (is_barrier || op == Op::Warp(Collective::Sync));
        if is_merged || (is_barrier && self.versions.allowances.fewer_barriers) {
            return Ok(None);
        }
        let may_swap = is_plain_load(op);
        if may_swap && !self.versions.is_used[0][wanted.inst.index()] {
            return Ok(None);
        }
        for place in self.start..self.record.len() {
            let event = self.record.event(place);
            let patched_op = self.versions.patched.function[event.inst].op;
            let is_in_order = may_swap || place >= self.frontier;
            if !self.is_taken[place] && is_in_order && self.versions.is_match(wanted, event) {
                self.follows_barrier =
                    whole_block_barrier(patched_op, event.operands) == Some(BarrierKind::Sync);
                self.advance(place);
                return Ok(Some(event));
            }
            let may_pass = self.is_settled[place] || (may_swap && is_plain_load(patched_op));
            if !may_pass {
                return Err(Unmatched(self.leftover()));
            }
        }
        Err(Unmatched(None))
    }

    fn advance(&mut self, place: usize) {
        (self.is_taken[place], self.is_settled[place]) = (true, true);
        self.frontier = self.frontier.max(place + 1);
        while self.start < self.frontier && self.is_settled[self.start] {
            self.start += 1;
        }
    }

    /// The first thing that the patched thread did which the original still has to do.
    pub fn leftover(&self) -> Option<Step> {
        let place = (self.start..self.record.len()).find(|&place| !self.is_settled[place])?;
        let event = self.record.event(place);
        Some(describe(self.versions.patched, event.inst, event.operands))
    }
}
