//! What an instruction does. Arguments are listed in order on each variant.

use crate::{Alu, Async, Matrix, ObjectId, Space, TensorMemory, Ty};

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
    /// A 128-bit exchange or compare-and-swap. Address, then each operand's halves, low first. The results are the old halves.
    WideAtomic(Access, AtomicOp),
    Fence(Fence),
    /// Orders ordinary accesses to a state space, or to all, against those made through another proxy.
    ProxyFence {
        proxy: Proxy,
        space: Option<Space>,
    },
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
    TensorMemory(TensorMemory),
    /// `griddepcontrol`: waits for the launches that this one depends on, or lets those start that depend on it.
    GridDependency {
        waits: bool,
    },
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

/// The most that an instruction which is not modelled can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Effect {
    None,
    Reads,
    /// It may read and write any memory.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fence {
    pub order: Order,
    /// `fence.sc` or `membar`: all such fences in the scope also fall into one order.
    pub is_sequential: bool,
    pub scope: Scope,
    pub covers: Covered,
}

/// The accesses that a fence orders.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Covered {
    Everything,
    SharedMemory,
    MbarrierInit,
}

/// A way of reaching memory. Accesses through different proxies need a proxy fence between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Proxy {
    Generic,
    Async,
    TensorMap,
    /// Another virtual address of the same memory.
    Alias,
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
    /// `red`: an atomic whose read is not observed, and so never acquires.
    pub is_reduction: bool,
    /// `.sys`: its scope goes beyond the grid, to the host.
    pub includes_host: bool,
}

impl Access {
    pub const fn plain(space: Option<Space>, bytes: u8) -> Access {
        Access {
            space,
            bytes,
            align: bytes,
            order: Order::Plain,
            scope: Scope::Grid,
            is_reduction: false,
            includes_host: false,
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

impl Op {
    pub fn access(self) -> Option<Access> {
        match self {
            Op::Load(access)
            | Op::Store(access)
            | Op::Atomic(access, ..)
            | Op::WideAtomic(access, _) => Some(access),
            _ => None,
        }
    }
}
