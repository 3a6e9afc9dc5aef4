//! What each instruction reads, writes, waits for and orders. Every pass asks this table.
//!
//! Its matches have no wildcard arm, so a new instruction does not compile until its effects are stated.

use crate::{
    Access, Async, BarrierKind, Collective, Effect, Matrix, Mbarrier, Op, Order, Proxy, Queue,
    Scope, Space, Special, TensorCore, TensorMemory, Transient,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Effects {
    pub result: Source,
    pub reads: Option<Region>,
    pub writes: Option<Region>,
    /// The threads that must take part.
    pub meets: Option<Group>,
    pub waits: Option<Awaited>,
    pub orders: Option<Ordering>,
    /// It must run even when nothing uses its result.
    pub must_run: bool,
    /// It reads or writes tensor memory, which no [`Region`] describes.
    pub uses_tensor_memory: bool,
}

/// What an instruction's result depends on, besides its operands and the thread that runs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Nothing,
    /// The way that control took, or the instruction that it is a part of.
    Context,
    Memory,
    OtherThreads,
    /// The clock, or how the hardware schedules lanes.
    Timing,
    Unknown,
}

/// Memory that an instruction touches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region {
    /// The operand that holds the address. With none, it may be any place in `space`.
    pub operand: Option<usize>,
    pub space: Option<Space>,
    /// `None` where operands decide the size.
    pub bytes: Option<u8>,
    pub proxy: Proxy,
    /// The access may happen after the instruction has retired, so barriers do not bound it.
    pub is_deferred: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// The lanes that operand 0 names.
    Mask,
    Warp,
    Warpgroup,
    /// The block, or as many of its threads as operand 1 counts.
    Block,
    Cluster,
    /// Whoever uses the mbarrier at operand 0.
    Mbarrier,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    /// The rest of the group that it meets.
    Group,
    /// The thread's own asynchronous work.
    Queue(Queue),
    /// Registers that other warps must give back.
    Registers,
    /// Columns of tensor memory that other warps must give back, or the other block of the pair.
    TensorMemory,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ordering {
    pub acquires: bool,
    pub releases: bool,
    pub scope: Scope,
    /// The proxy whose accesses it orders against ordinary ones.
    pub proxy: Proxy,
}

const PURE: Effects = Effects {
    result: Source::Nothing,
    reads: None,
    writes: None,
    meets: None,
    waits: None,
    orders: None,
    must_run: false,
    uses_tensor_memory: false,
};
const ACTION: Effects = Effects {
    must_run: true,
    ..PURE
};
const ANYWHERE: Region = Region {
    operand: None,
    space: None,
    bytes: None,
    proxy: Proxy::Generic,
    is_deferred: false,
};

/// The operands of a matrix instruction, which descriptors name.
const DESCRIBED: Region = Region {
    space: Some(Space::Shared),
    ..ANYWHERE
}
.deferred(Proxy::Async);

impl Region {
    const fn at(operand: usize, space: Option<Space>, bytes: Option<u8>) -> Region {
        Region {
            operand: Some(operand),
            space,
            bytes,
            ..ANYWHERE
        }
    }

    const fn of(access: Access) -> Region {
        Region::at(0, access.space, Some(access.bytes))
    }

    const fn deferred(self, proxy: Proxy) -> Region {
        Region {
            proxy,
            is_deferred: true,
            ..self
        }
    }
}

const fn ordering(acquires: bool, releases: bool, scope: Scope) -> Option<Ordering> {
    if acquires || releases {
        Some(Ordering {
            acquires,
            releases,
            scope,
            proxy: Proxy::Generic,
        })
    } else {
        None
    }
}

/// An instruction at which a group of threads wait for each other.
const fn meeting(group: Group) -> Effects {
    Effects {
        result: Source::OtherThreads,
        meets: Some(group),
        waits: Some(Awaited::Group),
        ..ACTION
    }
}

impl Op {
    #[inline(always)]
    pub fn effects(self) -> Effects {
        match self {
            Op::Special(Special::Clock) | Op::ActiveMask => Effects {
                result: Source::Timing,
                ..PURE
            },
            Op::Const(_)
            | Op::Address(_)
            | Op::Param { .. }
            | Op::Special(_)
            | Op::Alu(_)
            | Op::MapShared => PURE,
            Op::Phi | Op::Result(_) => Effects {
                result: Source::Context,
                ..PURE
            },
            Op::Load(access) => Effects {
                result: Source::Memory,
                reads: Some(Region::of(access)),
                orders: ordering(access.order.acquires(), false, access.scope),
                // Other threads can race with it, and it can leave its buffer.
                must_run: !matches!(access.space, Some(Space::Local | Space::Param)),
                ..PURE
            },
            Op::Store(access) => Effects {
                writes: Some(Region::of(access)),
                orders: ordering(false, access.order.releases(), access.scope),
                ..ACTION
            },
            Op::Atomic(access, ..) | Op::WideAtomic(access, _) => Effects {
                result: Source::Memory,
                reads: Some(Region::of(access)),
                writes: Some(Region::of(access)),
                orders: ordering(
                    access.order.acquires(),
                    access.order.releases(),
                    access.scope,
                ),
                ..ACTION
            },
            Op::Fence(fence) => Effects {
                orders: ordering(fence.order.acquires(), fence.order.releases(), fence.scope),
                ..ACTION
            },
            Op::ProxyFence { proxy, .. } => Effects {
                orders: Some(Ordering {
                    acquires: true,
                    releases: true,
                    scope: Scope::Block,
                    proxy,
                }),
                ..ACTION
            },
            Op::Barrier(barrier) if barrier.kind == BarrierKind::Arrive => Effects {
                waits: None,
                orders: ordering(false, true, Scope::Block),
                ..meeting(Group::Block)
            },
            Op::Barrier(_) => Effects {
                orders: ordering(true, true, Scope::Block),
                ..meeting(Group::Block)
            },
            Op::ClusterArrive { releases, .. } => Effects {
                waits: None,
                orders: ordering(false, releases, Scope::Cluster),
                ..meeting(Group::Cluster)
            },
            Op::ClusterWait { .. } => Effects {
                orders: ordering(true, false, Scope::Cluster),
                ..meeting(Group::Cluster)
            },
            Op::Warp(Collective::Sync) => Effects {
                orders: ordering(true, true, Scope::Block),
                ..meeting(Group::Mask)
            },
            Op::Warp(_) => meeting(Group::Mask),
            Op::Matrix(op) => matrix(op),
            Op::Mbarrier(op) => mbarrier(op),
            Op::Async(op) => asynchronous(op),
            Op::TensorMemory(op) => tensor_memory(op),
            Op::GridDependency { .. } => ACTION,
            Op::Printf | Op::AssertFailed => Effects {
                result: Source::Unknown,
                reads: Some(ANYWHERE),
                ..ACTION
            },
            Op::Unmodelled { effect, .. } => unmodelled(effect),
            Op::Transient(Transient::Get(_) | Transient::Copy | Transient::Received(_)) => {
                Effects {
                    result: Source::Context,
                    ..PURE
                }
            }
            Op::Transient(Transient::Set(_) | Transient::Call(_) | Transient::Return) => ACTION,
        }
    }

    /// Whether the result depends on the arguments and the thread alone.
    #[inline]
    pub fn is_pure(self) -> bool {
        let effects = self.effects();
        effects.result == Source::Nothing && !effects.must_run
    }

    /// Whether it must run even when nothing uses its result.
    pub fn has_effect(self) -> bool {
        self.effects().must_run
    }

    /// Whether it is known to need other threads to take part.
    pub fn is_sync(self) -> bool {
        self.effects()
            .meets
            .is_some_and(|group| group != Group::Unknown)
    }

    /// Which argument is an address that is read, and which one that is written.
    pub fn addresses(self) -> (Option<usize>, Option<usize>) {
        let effects = self.effects();
        let operand = |region: Option<Region>| region?.operand;
        (operand(effects.reads), operand(effects.writes))
    }

    /// Whether it accesses memory in a way that is meant for talking to other threads.
    pub fn is_strong(self) -> bool {
        self.access()
            .is_some_and(|access| access.order != Order::Plain)
    }
}

fn matrix(op: Matrix) -> Effects {
    let (warp, warpgroup) = (meeting(Group::Warp), meeting(Group::Warpgroup));
    let rows = Some(Region::at(0, Some(Space::Shared), Some(16)));
    let fragment = Some(Region::at(0, None, None));
    match op {
        Matrix::Load { .. } | Matrix::LoadBytes { .. } => Effects {
            result: Source::Memory,
            reads: rows,
            ..warp
        },
        Matrix::Store { .. } | Matrix::StoreBytes { .. } => Effects {
            writes: rows,
            ..warp
        },
        Matrix::FragmentLoad(_) => Effects {
            result: Source::Memory,
            reads: fragment,
            ..warp
        },
        Matrix::FragmentStore(_) => Effects {
            writes: fragment,
            ..warp
        },
        Matrix::Transpose | Matrix::Multiply(_) | Matrix::NarrowMultiply(_) => warp,
        Matrix::Opaque => Effects {
            result: Source::Unknown,
            reads: Some(ANYWHERE),
            ..warp
        },
        Matrix::GroupMultiply(multiply) => Effects {
            result: if multiply.is_sparse {
                Source::Unknown
            } else {
                Source::Memory
            },
            reads: Some(DESCRIBED),
            ..warpgroup
        },
        Matrix::GroupControl | Matrix::SetRegisters { raises: false, .. } => warpgroup,
        Matrix::SetRegisters { raises: true, .. } => Effects {
            waits: Some(Awaited::Registers),
            ..warpgroup
        },
        Matrix::CopyTensorMap(scope) => Effects {
            reads: Some(Region::at(1, Some(Space::Shared), Some(128))),
            writes: Some(Region::at(0, Some(Space::Global), Some(128))),
            orders: Some(Ordering {
                acquires: false,
                releases: true,
                scope,
                proxy: Proxy::TensorMap,
            }),
            ..warp
        },
    }
}

fn mbarrier(op: Mbarrier) -> Effects {
    let state = Some(Region::at(0, Some(Space::Shared), Some(8)));
    let update = Effects {
        result: Source::Memory,
        reads: state,
        writes: state,
        ..ACTION
    };
    match op {
        Mbarrier::Init | Mbarrier::Invalidate | Mbarrier::Expect | Mbarrier::Complete => update,
        Mbarrier::ArriveAfterCopies { .. } => Effects {
            writes: state.map(|state| state.deferred(Proxy::Generic)),
            ..update
        },
        Mbarrier::Arrive { releases, .. } => Effects {
            meets: Some(Group::Mbarrier),
            orders: ordering(false, releases, Scope::Block),
            ..update
        },
        // It never blocks: the wait is the loop around it.
        Mbarrier::Test { acquires, .. } => Effects {
            meets: Some(Group::Mbarrier),
            orders: ordering(acquires, false, Scope::Block),
            ..update
        },
    }
}

fn asynchronous(op: Async) -> Effects {
    let (shared, global) = (Some(Space::Shared), Some(Space::Global));
    let copy = |from: Region, to: Region, proxy: Proxy| Effects {
        reads: Some(from.deferred(proxy)),
        writes: Some(to.deferred(proxy)),
        ..ACTION
    };
    let tensor = Region {
        space: global,
        ..ANYWHERE
    };
    match op {
        Async::Copy { bytes } => copy(
            Region::at(1, global, Some(bytes)),
            Region::at(0, shared, Some(bytes)),
            Proxy::Generic,
        ),
        Async::BulkLoad | Async::PeerReduce(..) => copy(
            Region::at(1, None, None),
            Region::at(0, shared, None),
            Proxy::Async,
        ),
        Async::BulkStore | Async::BulkReduce(..) => copy(
            Region::at(1, shared, None),
            Region::at(0, global, None),
            Proxy::Async,
        ),
        Async::TensorLoad(_) => copy(tensor, Region::at(0, shared, None), Proxy::Async),
        Async::TensorStore(..) => copy(Region::at(0, shared, None), tensor, Proxy::Async),
        Async::PeerStore(..) => Effects {
            writes: Some(Region::at(0, shared, None).deferred(Proxy::Generic)),
            ..ACTION
        },
        Async::CancelCluster { .. } => Effects {
            writes: Some(Region::at(0, shared, Some(16)).deferred(Proxy::Async)),
            ..ACTION
        },
        Async::Zero => Effects {
            writes: Some(Region::at(0, shared, None)),
            ..ACTION
        },
        Async::TensorCore(op) => tensor_core(op),
        Async::Commit(_) => ACTION,
        Async::Wait { queue, .. } => Effects {
            waits: Some(Awaited::Queue(queue)),
            ..ACTION
        },
    }
}

fn tensor_core(op: TensorCore) -> Effects {
    let works = Effects {
        uses_tensor_memory: true,
        ..ACTION
    };
    match op {
        TensorCore::Multiply(_) | TensorCore::Copy(_) => Effects {
            reads: Some(DESCRIBED),
            ..works
        },
        TensorCore::Shift { .. } => works,
        TensorCore::Commit { .. } => {
            let state = Some(Region::at(0, Some(Space::Shared), Some(8)).deferred(Proxy::Generic));
            Effects {
                reads: state,
                writes: state,
                meets: Some(Group::Mbarrier),
                ..ACTION
            }
        }
        TensorCore::Fence { .. } => ACTION,
    }
}

fn tensor_memory(op: TensorMemory) -> Effects {
    let warp = Effects {
        uses_tensor_memory: true,
        ..meeting(Group::Warp)
    };
    let may_block = Effects {
        waits: Some(Awaited::TensorMemory),
        ..warp
    };
    match op {
        TensorMemory::Allocate { .. } => Effects {
            writes: Some(Region::at(0, Some(Space::Shared), Some(4))),
            ..may_block
        },
        TensorMemory::Deallocate { is_paired: true } => may_block,
        TensorMemory::Deallocate { is_paired: false }
        | TensorMemory::Relinquish
        | TensorMemory::Load(_)
        | TensorMemory::Store(_)
        | TensorMemory::Wait { .. } => warp,
    }
}

fn unmodelled(effect: Effect) -> Effects {
    let computes = Effects {
        result: Source::Unknown,
        ..PURE
    };
    let reads = Effects {
        reads: Some(ANYWHERE),
        ..computes
    };
    let writes = Effects {
        writes: Some(ANYWHERE.deferred(Proxy::Generic)),
        must_run: true,
        ..reads
    };
    match effect {
        Effect::None => computes,
        Effect::Reads => reads,
        Effect::Memory => writes,
        Effect::Anything => Effects {
            meets: Some(Group::Unknown),
            waits: Some(Awaited::Unknown),
            ..writes
        },
    }
}
