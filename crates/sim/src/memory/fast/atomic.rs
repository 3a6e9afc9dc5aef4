//! Atomic updates of global memory that need no watching, and that order nothing.

use super::plain_range;
use crate::compile::Detail;
use crate::cost;
use crate::device::PAGE;
use crate::execution::{At, Execution};
use crate::lanes::{each, first};
use crate::memory::{Content, read_le, write_le};
use crate::monitors::footprint::Toucher;
use syncwise_ir::{Access, AtomicOp, Scope, Ty};

impl Execution<'_> {
    /// Updates lane by lane until one needs more, and gives the lanes that are left.
    pub fn update_unwatched(
        &mut self,
        at: At,
        detail: &Detail,
        access: Access,
        op: AtomicOp,
        ty: Ty,
    ) -> u32 {
        let warp = &mut self.blocks[at.block].warps[at.warp];
        if self.exe.facts.can_publish || access.scope != Scope::Grid || warp.undefined.is_tracking()
        {
            return at.lanes;
        }
        let (args, mut rest) = (&detail.args[..], at.lanes);
        'pages: while rest != 0 {
            let Some(number) = self.device.page(warp.get(args[0], first(rest))) else {
                break;
            };
            let page = &mut *self.device.pages[number];
            let slot = self.monitors.global.slot(page);
            let shadow = &mut self.monitors.global.pages[slot];
            for lane in each(rest) {
                let address = warp.get(args[0], lane);
                if address / PAGE * PAGE != page.address {
                    continue 'pages;
                }
                let Some(range) =
                    plain_range(page, address, access).filter(|_| shadow.spares_atomics())
                else {
                    break 'pages;
                };
                if let Some(footprint) = &mut shadow.footprint {
                    let toucher = Toucher {
                        is_strong: true,
                        ..Toucher::weak(detail.inst, warp.phase, true)
                    };
                    footprint.of(toucher).add(range.clone());
                }
                let bytes = &mut page.data[range.start as usize..range.end as usize];
                let old = read_le(bytes);
                let new = warp
                    .update(detail, lane, (op, ty), true, Content::of(old))
                    .value;
                write_le(bytes, new);
                warp.fences.has_written = true;
                self.progress += u64::from(new != old);
                rest &= rest - 1;
            }
        }
        self.charge_lanes(at.only(at.lanes & !rest), cost::ATOMIC_LANE);
        rest
    }
}
