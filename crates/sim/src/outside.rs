//! Launches of a whole program: global memory that the caller keeps, and what the caller needs to order launches.

use crate::compile::Detail;
use crate::execution::{At, Execution};
use crate::faults::{Holder, Location};
use crate::{Executable, Note, Outcome, Run, Touch};
use std::ops::Range;
use std::sync::Arc;
use syncwise_ir::{Kernel, Op, Space};

/// The bits of a warp's phase.
const HAS_WAITED: u8 = 1;
const HAS_TRIGGERED: u8 = 2;

/// A run only reads it. What the run wrote is in [`Run::outside_pages`].
pub trait Backing: Send + Sync {
    /// Fills the page at an address, and says how many of its bytes are allocated.
    fn load(&self, address: u64, page: &mut [u8]) -> usize;
    /// The allocation that an address lies in, or just beside.
    fn allocation_near(&self, address: u64) -> Option<Range<u64>>;
}

#[derive(Clone)]
pub struct Outside(pub Arc<dyn Backing>);

impl Outside {
    pub const PAGE: u64 = crate::device::PAGE;

    /// Whether an address could be one of a process. The simulator's own allocations lie above those.
    pub fn covers(address: u64) -> bool {
        address < 1 << 48 && Space::of(address) == Space::Global
    }

    pub(crate) fn location(&self, address: u64) -> Option<Location> {
        let range = self.0.allocation_near(address)?;
        Some(Location {
            space: Space::Global,
            holder: Holder::Other,
            offset: address.wrapping_sub(range.start) as i64,
            holder_bytes: range.end - range.start,
        })
    }
}

impl std::fmt::Debug for Outside {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Outside")
    }
}

impl PartialEq for Outside {
    fn eq(&self, other: &Outside) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Run {
    /// The address and final contents of each page that was touched.
    pub fn outside_pages(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let pages = self
            .device
            .pages
            .iter()
            .filter(|page| self.device.is_outside(page.address));
        pages.map(|page| (page.address, &page.data[..page.length as usize]))
    }

    /// Makes the outcome `unsupported` if memory holds the result of an instruction that is not modelled.
    pub fn refuse_opaque(&mut self, kernel: &Kernel) {
        if let (Outcome::Ok, Some(inst)) = (self.outcome, self.device.first_opaque()) {
            self.outcome = Outcome::Unsupported;
            self.cause = Some(Note {
                pos: kernel.function[inst].pos,
                label: format!("{} is not modelled", crate::describe_opaque(kernel, inst)),
            });
        }
    }
}

impl Executable<'_> {
    /// Whether the kernel has a fence, or a write that releases.
    pub fn can_publish(&self) -> bool {
        self.facts.can_publish
    }
}

impl Touch {
    /// Whether its warp had waited for the launches that this one depends on.
    pub fn has_waited(&self) -> bool {
        self.phase & HAS_WAITED != 0
    }

    /// Whether its warp had let dependent launches start.
    pub fn has_triggered(&self) -> bool {
        self.phase & HAS_TRIGGERED != 0
    }
}

impl Execution<'_> {
    /// `griddepcontrol`. Where warps synchronise, one may wait for the rest, as a pipeline's producer does. Its wait then
    /// counts for its whole cluster, which can hide a race and never makes one.
    pub(crate) fn pass_dependency(&mut self, at: At, waits: bool) {
        let phase = &mut self.warp_mut(at).phase;
        let is_first_wait = waits && *phase & HAS_WAITED == 0;
        *phase |= if waits { HAS_WAITED } else { HAS_TRIGGERED };
        let synchronises = |detail: &Detail| {
            matches!(
                detail.op,
                Op::Barrier(_) | Op::Mbarrier(_) | Op::ClusterWait { .. }
            )
        };
        if is_first_wait && self.exe.details.iter().any(synchronises) {
            let (leader, size) = (self.blocks[at.block].leader, self.cluster_size());
            let warps = self.blocks[leader..leader + size]
                .iter_mut()
                .flat_map(|block| &mut block.warps);
            warps.for_each(|warp| warp.phase |= HAS_WAITED);
        }
    }
}
