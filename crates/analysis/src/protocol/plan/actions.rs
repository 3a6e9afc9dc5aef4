//! What each instruction does to a protocol, and which of its operands matter.

use super::accesses::Access;
use super::demand::Demand;
use syncwise_ir::{
    Async, BarrierKind, Collective, Function, Group, Matrix, Mbarrier, Op, Queue, TensorCopy,
    TensorCore, TensorMemory, Value,
};

/// The size of what `try_cancel` answers.
pub const RESPONSE_BYTES: u32 = 16;

/// Operands are listed in order on each variant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Lanes of a warp wait for each other. Only `__syncwarp` orders their memory too.
    Meet {
        lanes: u32,
        orders_memory: bool,
    },
    /// Id, count.
    Named(BarrierKind),
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
    /// Mbarrier, count or bytes or parity or token, and for an arrival the bytes to expect.
    /// A test is a single one.
    Mbarrier(Mbarrier),
    /// A loop that ends when its test succeeds. Mbarrier, parity or token, and perhaps an earlier test's result.
    Wait {
        by_parity: bool,
        acquires: bool,
    },
    /// An invalidation that is known to follow every other use. Mbarrier.
    InvalidateLast,
    /// Work that signals an mbarrier later. Mbarrier, then as [`Signal`] says.
    Signal(Signal),
    /// The shared address that the allocation's address goes to or comes from, and the columns.
    TensorMemory(TensorMemory),
    /// A warp does its part of a warpgroup's multiply, commits a group of those, or waits for all but this many groups.
    StartMultiply,
    CommitMultiplies,
    WaitForMultiplies(u8),
    /// Gives its result the value of a warp collective.
    Collect {
        lanes: u32,
    },
    /// Gives its result a value from outside the thread. For a mailbox or a response, the address.
    Read(Source),
    /// Stores a word that steers other threads. Address, value.
    Post,
    /// Address, and for a bulk copy its bytes and perhaps its mbarrier. This and the rest serve only a proof of races.
    Access(Access),
    ProxyFence,
    CommitGroup(Queue),
    /// All but this many groups finish.
    WaitForGroups(Queue, u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// One arrival. Mask of blocks.
    Commit,
    /// Bytes, and perhaps a mask of blocks.
    Copy,
    /// This many bytes.
    Bytes(u32),
    /// Tensor map, mask of blocks.
    Tensor(TensorCopy),
    /// Where the response goes.
    Cancel { is_multicast: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// It stays the same between two barriers of the whole block.
    Settled,
    /// A word of shared memory whose writes are all followed.
    Mailbox,
    /// Part of what `try_cancel` answered.
    Response,
    /// A [`super::countdown::Countdown`]. Every thread is taken for the last, since any may be.
    Countdown,
    Unknown,
}

pub fn is_part_of_protocol(op: Op) -> bool {
    op.signalled_mbarrier().is_some()
        || matches!(
            op,
            Op::Barrier(_)
                | Op::ClusterArrive { .. }
                | Op::ClusterWait { .. }
                | Op::Mbarrier(_)
                | Op::TensorMemory(
                    TensorMemory::Allocate { .. }
                        | TensorMemory::Deallocate { .. }
                        | TensorMemory::Relinquish
                )
        )
}

/// A multiply cannot finish before all four warps have started it, so a wait for it orders them.
pub fn of_warpgroup(op: Op) -> Option<Action> {
    match op {
        Op::Matrix(Matrix::GroupMultiply(_)) => Some(Action::StartMultiply),
        Op::Async(Async::Commit(Queue::Matrix)) => Some(Action::CommitMultiplies),
        Op::Async(Async::Wait {
            queue: Queue::Matrix,
            pending,
            ..
        }) => Some(Action::WaitForMultiplies(pending)),
        _ => None,
    }
}

pub type Operands = Vec<(Value, Demand)>;

pub fn action_of(function: &Function, site: Value) -> Option<(Action, Operands)> {
    let inst = &function[site];
    let exact = |place: usize| (inst.args[place], Demand::EXACT);
    let any = |place: usize| (inst.args[place], Demand::NONE);
    Some(match inst.op {
        Op::Barrier(barrier) => (Action::Named(barrier.kind), vec![exact(0), exact(1)]),
        Op::ClusterArrive { releases, .. } => (Action::ClusterArrive { releases }, vec![]),
        Op::ClusterWait { .. } => (Action::ClusterWait, vec![]),
        Op::Mbarrier(op) => {
            let operands = match op {
                Mbarrier::Invalidate | Mbarrier::ArriveAfterCopies { .. } => vec![exact(0)],
                Mbarrier::Init => vec![exact(0), exact(1)],
                Mbarrier::Arrive { .. } => vec![exact(0), exact(1), any(2)],
                Mbarrier::Expect | Mbarrier::Complete => vec![exact(0), any(1)],
                Mbarrier::Test { .. } => vec![exact(0), (inst.args[1], Demand::PARITY)],
            };
            (Action::Mbarrier(op), operands)
        }
        Op::Async(op) => {
            let mbarrier = exact(inst.op.signalled_mbarrier()?);
            let (signal, more) = match op {
                Async::BulkLoad => (Signal::Copy, vec![any(2), exact(4)]),
                Async::PeerReduce(..) => (Signal::Copy, vec![any(2)]),
                Async::PeerStore(_, ty) => {
                    let elements = inst.args.len() as u32 - 2;
                    (Signal::Bytes(elements * u32::from(ty.bits() / 8)), vec![])
                }
                Async::TensorLoad(copy) => (Signal::Tensor(copy), vec![any(3), exact(2)]),
                Async::CancelCluster { is_multicast } => {
                    (Signal::Cancel { is_multicast }, vec![exact(0)])
                }
                Async::TensorCore(TensorCore::Commit { .. }) => (Signal::Commit, vec![exact(1)]),
                _ => return None,
            };
            (Action::Signal(signal), [vec![mbarrier], more].concat())
        }
        Op::TensorMemory(op @ TensorMemory::Allocate { .. }) => {
            (Action::TensorMemory(op), vec![exact(0), exact(1)])
        }
        Op::TensorMemory(op @ TensorMemory::Deallocate { .. }) => {
            let slot = (loaded_from(function, inst.args[0])?, Demand::EXACT);
            (Action::TensorMemory(op), vec![slot, exact(1)])
        }
        Op::TensorMemory(op @ TensorMemory::Relinquish) => (Action::TensorMemory(op), vec![]),
        _ => (meeting(function, site)?, vec![]),
    })
}

fn meeting(function: &Function, site: Value) -> Option<Action> {
    let inst = &function[site];
    let lanes = match inst.op.effects().meets? {
        Group::Mask => function.constant(inst.args[0])? as u32,
        Group::Warp | Group::Warpgroup => u32::MAX,
        Group::Block | Group::Cluster | Group::Mbarrier | Group::Unknown => return None,
    };
    Some(Action::Meet {
        lanes,
        orders_memory: inst.op == Op::Warp(Collective::Sync),
    })
}

/// The address that a value was loaded from, before any shuffles.
fn loaded_from(function: &Function, value: Value) -> Option<Value> {
    let inst = &function[function.producer(value)];
    match inst.op {
        Op::Load(_) => Some(inst.args[0]),
        Op::Warp(Collective::Shuffle(_)) => loaded_from(function, inst.args[1]),
        _ => None,
    }
}
