//! What an instruction does. Arguments are listed in order on each variant.

use crate::{Alu, Matrix, ObjectId, Space, Ty};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u64),
    /// The generic address of an object.
    Address(ObjectId),
    /// Bytes of a parameter.
    Param {
        index: u16,
        offset: u32,
    },
    Special(Special),
    Alu(Alu),
    /// One argument for each predecessor of the block, in order.
    Phi,
    /// The Nth result of the argument, an instruction that has several. It directly follows that instruction.
    Result(u16),
    /// Address.
    Load(Access),
    /// Address, value.
    Store(Access),
    /// Address, operand, and the new value for a compare-and-swap.
    Atomic(Access, AtomicOp, Ty),
    Fence(Scope),
    /// Id, count (0 for the whole block), and the predicate of a voting form.
    Barrier(Barrier),
    ClusterArrive {
        aligned: bool,
        releases: bool,
    },
    ClusterWait {
        aligned: bool,
    },
    /// Mask, then the operands. Result 0 is the value and result 1 the predicate.
    Warp(Collective),
    ActiveMask,
    Matrix(Matrix),
    /// Address, then the operands.
    Mbarrier(Mbarrier),
    Async(Async),
    /// Address, rank: the same shared variable in another block of the cluster.
    MapShared,
    /// Format, argument buffer.
    Printf,
    /// Message. A trap follows.
    AssertFailed,
    /// `name` indexes [`crate::Kernel::unmodelled`]. It has several results.
    Unmodelled {
        name: u32,
        effect: Effect,
    },
    /// Exists only while a kernel is being built.
    Transient(Transient),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transient {
    Get(u32),
    Set(u32),
    Copy,
    /// Index of the routine's call record.
    Call(u32),
    /// Bytes at this offset of what the argument, a call, returned.
    Received(u32),
    Return,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Effect {
    None,
    Memory,
    /// It may synchronise, or end the thread.
    Anything,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadIdx(u8),
    BlockDim(u8),
    BlockIdx(u8),
    GridDim(u8),
    ClusterIdx(u8),
    ClusterCount(u8),
    BlockInCluster(u8),
    ClusterDim(u8),
    ClusterRank,
    ClusterSize,
    Lane,
    Warp,
    DynamicSharedBytes,
    /// Start of the shared memory that the toolkit reserves.
    ReservedShared,
    /// The high or low half of the address of the cooperative launch's workspace.
    GridWorkspace {
        high: bool,
    },
    Clock,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Block,
    Cluster,
    Grid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Order {
    Plain,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
}

impl Order {
    pub fn acquires(self) -> bool {
        matches!(self, Order::Acquire | Order::AcquireRelease)
    }

    pub fn releases(self) -> bool {
        matches!(self, Order::Release | Order::AcquireRelease)
    }
}

/// A scalar access through a generic address. Vector accesses are split.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access {
    /// The state space that the instruction names, if any.
    pub space: Option<Space>,
    pub bytes: u8,
    /// The first element of a vector needs the whole vector's alignment.
    pub align: u8,
    pub order: Order,
    pub scope: Scope,
}

impl Access {
    pub const fn plain(space: Option<Space>, bytes: u8) -> Access {
        Access {
            space,
            bytes,
            align: bytes,
            order: Order::Plain,
            scope: Scope::Grid,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Inc,
    Dec,
    Exchange,
    CompareSwap,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Barrier {
    pub kind: BarrierKind,
    pub aligned: bool,
    /// It comes from a cooperative group's `sync()`.
    pub is_group_sync: bool,
    /// The group that the source asked to synchronise: wider than the block inside a grid sync.
    pub scope: Scope,
}

impl Barrier {
    /// Whether all threads must meet at this very call.
    pub fn is_strict(self) -> bool {
        self.aligned || self.is_group_sync
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum BarrierKind {
    Sync,
    Arrive,
    Count,
    And,
    Or,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Collective {
    Sync,
    /// Value, lane or distance, clamp and segment mask.
    Shuffle(Shuffle),
    All,
    Any,
    Uniform,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(AtomicOp, Ty),
    Elect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shuffle {
    Up,
    Down,
    Xor,
    Index,
}

impl Shuffle {
    /// The lane that `lane` reads, or `None` where that is out of range and it keeps its own value.
    #[inline]
    pub fn source(self, lane: u32, operand: u32, control: u32) -> Option<u32> {
        let (operand, segment) = (operand & 31, control >> 8 & 31);
        let bound = lane & segment | control & 31 & !segment;
        match self {
            Shuffle::Up => lane.checked_sub(operand).filter(|&source| source >= bound),
            Shuffle::Down => Some(lane + operand).filter(|&source| source <= bound),
            Shuffle::Xor => Some(lane ^ operand).filter(|&source| source <= bound),
            Shuffle::Index => {
                Some(lane & segment | operand & !segment).filter(|&source| source <= bound)
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mbarrier {
    /// Count.
    Init,
    Invalidate,
    /// Count, bytes to expect.
    Arrive {
        drops: bool,
        releases: bool,
        may_complete: bool,
    },
    /// Bytes.
    Expect,
    Complete,
    /// A token or a parity.
    Test {
        parity: bool,
        acquires: bool,
    },
    /// Arrives once the thread's earlier `cp.async` copies have finished.
    ArriveAfterCopies {
        counted: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Queue {
    Copy,
    Bulk,
    Matrix,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Async {
    /// Destination, source, bytes to read; the rest is zeroed.
    Copy {
        bytes: u8,
    },
    /// Destination, source, bytes, mbarrier, and a mask of blocks (0 for no multicast).
    BulkLoad,
    /// Destination, source, bytes.
    BulkStore,
    /// Destination, mbarrier, mask of blocks. The extent is in a tensor map, which only the driver can read.
    TensorLoad,
    /// Source.
    TensorStore,
    Commit(Queue),
    Wait {
        queue: Queue,
        pending: u8,
    },
}

impl Op {
    /// Whether the result depends on the arguments and the thread alone.
    pub fn is_pure(self) -> bool {
        match self {
            Op::Special(special) => special != Special::Clock,
            Op::Const(_) | Op::Address(_) | Op::Param { .. } | Op::Alu(_) | Op::MapShared => true,
            _ => false,
        }
    }

    /// Whether it must run even when nothing uses its result.
    pub fn has_effect(self) -> bool {
        match self {
            Op::Load(access) => {
                access.space != Some(Space::Local) && access.space != Some(Space::Param)
            }
            Op::Unmodelled { effect, .. } => effect != Effect::None,
            Op::Transient(op) => matches!(
                op,
                Transient::Set(_) | Transient::Call(_) | Transient::Return
            ),
            Op::Phi | Op::Result(_) | Op::Special(_) | Op::ActiveMask => false,
            _ => !self.is_pure(),
        }
    }

    /// Whether it needs other threads to take part.
    pub fn is_sync(self) -> bool {
        match self {
            Op::Barrier(_)
            | Op::ClusterArrive { .. }
            | Op::ClusterWait { .. }
            | Op::Warp(_)
            | Op::Matrix(_) => true,
            Op::Mbarrier(op) => matches!(op, Mbarrier::Arrive { .. } | Mbarrier::Test { .. }),
            _ => false,
        }
    }

    /// Which argument is an address that is read, and which one that is written.
    pub fn addresses(self) -> (Option<usize>, Option<usize>) {
        match self {
            Op::Load(_) | Op::Async(Async::TensorStore) => (Some(0), None),
            Op::Matrix(Matrix::Load { .. } | Matrix::FragmentLoad(_)) => (Some(0), None),
            Op::Store(_) | Op::Async(Async::TensorLoad) => (None, Some(0)),
            Op::Matrix(Matrix::Store { .. } | Matrix::FragmentStore(_)) => (None, Some(0)),
            Op::Atomic(..) | Op::Mbarrier(_) => (Some(0), Some(0)),
            Op::Async(Async::Copy { .. } | Async::BulkLoad | Async::BulkStore) => {
                (Some(1), Some(0))
            }
            _ => (None, None),
        }
    }

    pub fn access(self) -> Option<Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, ..) => Some(access),
            _ => None,
        }
    }
}
