//! The special registers, under each family of block shapes.

use crate::form::{Form, Multiple};
use crate::shape::{Layout, thread_index};
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::{Special, Value};

impl Uniformity<'_> {
    pub(super) fn special(&mut self, value: Value, special: Special) -> Form {
        use Special::*;
        let first = *self.specials.entry(special).or_insert(value);
        let (warp, nobody) = (self.threads.warp, self.threads.nobody);
        let mut table = |entry: &dyn Fn(u32) -> u32| {
            Form::tabulate(&mut self.threads, |_, thread| entry(thread as u32).into())
        };
        let (agreement, multiple) = match (special, self.family.layout) {
            (Lane, _) => return table(&|thread| thread % 32),
            (Clock, _) => return self.fresh(value, nobody, Multiple::ONE),
            (ThreadIdx(axis), Layout::Exact(block)) => {
                return table(&|thread| thread_index(thread, block)[usize::from(axis)]);
            }
            (ThreadIdx(0), Layout::Narrow(width)) => return table(&|lane| lane % width),
            (ThreadIdx(0), Layout::Line | Layout::Rows) => {
                let lane = table(&|lane| lane);
                return self.table_plus_unknown(first, lane, warp, 32);
            }
            (ThreadIdx(1), Layout::Narrow(width)) => {
                let row = table(&|lane| lane / width);
                return self.table_plus_unknown(first, row, warp, (32 / width).into());
            }
            (ThreadIdx(_), Layout::Any) => (nobody, Multiple::ONE),
            (ThreadIdx(_) | Warp, _) => (warp, Multiple::ONE),
            (BlockDim(0), layout) => {
                let factor = if layout == Layout::Rows { 32 } else { 1 };
                (
                    Agreement::GRID,
                    Multiple {
                        factor,
                        of_block_width: true,
                    },
                )
            }
            (BlockDim(1), Layout::Narrow(width)) => {
                (Agreement::GRID, Multiple::of((32 / width).into()))
            }
            (BlockIdx(_) | BlockInCluster(_) | ClusterRank, _) => (Agreement::BLOCK, Multiple::ONE),
            (ClusterIdx(_), _) => (Agreement::CLUSTER, Multiple::ONE),
            (BlockDim(_) | GridDim(_) | ClusterCount(_) | ClusterDim(_) | ClusterSize, _)
            | (DynamicSharedBytes | ReservedShared | GridWorkspace { .. }, _) => {
                (Agreement::GRID, Multiple::ONE)
            }
        };
        self.fresh(first, agreement, multiple)
    }
}
