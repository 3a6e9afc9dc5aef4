//! The accesses to shared memory, and what orders them besides the protocol.

use super::actions::{Action, Operands};
use super::demand::Demand;
use crate::memory::Footprint;
use crate::protocol::Failure;
use rustc_hash::FxHashMap;
use syncwise_ir::{Async, Kernel, Matrix, Op, Proxy, Queue, Space, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access {
    pub is_write: bool,
    /// In each lane, unless an operand gives them.
    pub bytes: u8,
    pub addressing_lanes: u32,
    /// The bytes at one lane's address are for other lanes.
    pub is_collective: bool,
    /// It may still be under way.
    pub is_deferred: bool,
    pub is_async_proxy: bool,
    /// A wait for this queue finishes it.
    pub queue: Option<Queue>,
}

impl Access {
    pub const fn plain(is_write: bool, bytes: u8) -> Access {
        Access {
            is_write,
            bytes,
            addressing_lanes: u32::MAX,
            is_collective: false,
            is_deferred: false,
            is_async_proxy: false,
            queue: None,
        }
    }

    /// Each matrix has eight rows of sixteen bytes.
    fn of_matrices(is_write: bool, count: u8) -> Access {
        Access {
            addressing_lanes: u32::MAX >> (32 - 8 * count.clamp(1, 4)),
            is_collective: true,
            ..Access::plain(is_write, 16)
        }
    }

    fn copy(is_write: bool, bytes: u8, queue: Option<Queue>) -> Access {
        Access {
            is_deferred: true,
            is_async_proxy: queue != Some(Queue::Copy),
            queue,
            ..Access::plain(is_write, bytes)
        }
    }
}

pub type Accesses = FxHashMap<Value, (Action, Operands)>;

/// Fails at an access that is not modelled.
pub fn of(kernel: &Kernel) -> Result<Accesses, Failure> {
    let mut accesses = Accesses::default();
    for site in kernel.function.values() {
        let op = kernel.function[site].op;
        let effects = op.effects();
        let mut regions = [effects.reads, effects.writes].into_iter().flatten();
        let is_shared = regions
            .any(|region| Footprint::new(kernel, site, region).may_touch(kernel, Space::Shared));
        if let Some(action) = ordering(op) {
            accesses.insert(site, (action, Vec::new()));
        } else if op == Op::MapShared || effects.uses_tensor_memory {
            return Err(Failure::too_large(site));
        } else if is_shared && !matches!(op, Op::Mbarrier(_) | Op::Printf | Op::AssertFailed) {
            let (access, places) = access(kernel, site).ok_or_else(|| Failure::too_large(site))?;
            let operands = places
                .iter()
                .map(|&place| (kernel.function[site].args[place], Demand::EXACT));
            accesses.insert(site, (Action::Access(access), operands.collect()));
        }
    }
    Ok(accesses)
}

fn ordering(op: Op) -> Option<Action> {
    match op {
        Op::ProxyFence {
            proxy: Proxy::Async,
            space: None | Some(Space::Shared),
        } => Some(Action::ProxyFence),
        Op::Async(Async::Commit(queue)) => Some(Action::CommitGroup(queue)),
        Op::Async(Async::Wait { queue, pending, .. }) => {
            Some(Action::WaitForGroups(queue, pending))
        }
        _ => None,
    }
}

/// With the places of its operands.
fn access(kernel: &Kernel, site: Value) -> Option<(Access, &'static [usize])> {
    let inst = &kernel.function[site];
    let is_from_global =
        || kernel.pointers.space(inst.args[1], &kernel.objects) == Some(Space::Global);
    Some(match inst.op {
        Op::Load(access) => (Access::plain(false, access.bytes), &[0]),
        Op::Store(access) | Op::Atomic(access, ..) => (Access::plain(true, access.bytes), &[0]),
        Op::Matrix(Matrix::Load { count, .. }) => (Access::of_matrices(false, count), &[0]),
        Op::Matrix(Matrix::Store { count, .. }) => (Access::of_matrices(true, count), &[0]),
        Op::Async(Async::Copy { bytes }) => (Access::copy(true, bytes, Some(Queue::Copy)), &[0]),
        Op::Async(Async::BulkLoad)
            if is_from_global() && kernel.function.constant(inst.args[4]) == Some(0) =>
        {
            (Access::copy(true, 0, None), &[0, 2, 3])
        }
        Op::Async(Async::BulkStore | Async::BulkReduce(..)) => {
            (Access::copy(false, 0, Some(Queue::Bulk)), &[1, 2])
        }
        _ => return None,
    })
}
