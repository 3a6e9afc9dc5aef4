//! Work that one thread starts and the hardware finishes later. Arguments are listed in order on each variant.

use crate::{AtomicOp, Op, TensorCore, Ty};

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
    /// Destination, source, bytes, and a mask of the bytes in each 16 that are written.
    BulkStore,
    /// `cp.reduce.async.bulk` to global memory. Destination, source, bytes.
    BulkReduce(AtomicOp, Ty),
    /// `cp.reduce.async.bulk` to a block of the cluster. Destination, source, bytes, mbarrier.
    PeerReduce(AtomicOp, Ty),
    /// `st.async`, or `red.async`. Destination, mbarrier, and one value for each element.
    PeerStore(Option<AtomicOp>, Ty),
    /// Destination, mbarrier, mask of blocks, tensor map, coordinates, and the offsets of im2col.
    TensorLoad(TensorCopy),
    /// Source, tensor map, coordinates. It may combine what it writes with what is there.
    TensorStore(TensorCopy, Option<AtomicOp>),
    /// `clusterlaunchcontrol.try_cancel`. Destination, mbarrier.
    ///
    /// The response is four words: `blockIdx` of the cancelled cluster's first block, and 1 if there was one.
    CancelCluster {
        is_multicast: bool,
    },
    /// `st.bulk`, which is done when it retires. Destination, bytes.
    Zero,
    TensorCore(TensorCore),
    Commit(Queue),
    Wait {
        queue: Queue,
        pending: u8,
        /// `.read`: the sources may be reused, but the writes may still be on their way.
        reads_only: bool,
    },
}

/// What an instruction says of a tensor copy. The rest is in its [`crate::tensor_map`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorCopy {
    pub rank: u8,
    pub mode: TensorMode,
    /// `.cta_group::2`: the mbarrier may lie in the other block of the destination's pair.
    pub is_paired: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TensorMode {
    Tiled,
    /// `gather4` and `scatter4`: the coordinates are a column and four rows.
    FourRows,
    Im2col,
}

impl Op {
    /// The operand that holds the mbarrier which asynchronous work signals when it is done.
    pub fn signalled_mbarrier(self) -> Option<usize> {
        match self {
            Op::Async(Async::BulkLoad | Async::PeerReduce(..)) => Some(3),
            Op::Async(
                Async::PeerStore(..) | Async::TensorLoad(_) | Async::CancelCluster { .. },
            ) => Some(1),
            Op::Async(Async::TensorCore(TensorCore::Commit { .. })) => Some(0),
            _ => None,
        }
    }

    /// The operand that holds the address of a tensor map.
    pub fn tensor_map(self) -> Option<usize> {
        match self {
            Op::Async(Async::TensorLoad(_)) => Some(3),
            Op::Async(Async::TensorStore(..)) => Some(1),
            _ => None,
        }
    }
}
