//! Instructions that a whole warp, or warpgroup, runs together.

mod layout;
mod multiply;
mod transfer;

use crate::compile::Detail;
use crate::execution::{At, Execution, Flow};
use crate::faults::{MaskMisuse, Usage, WarpMask};
use crate::memory::Actor;
use crate::undefined::{Kind, Origin};
use syncwise_ir::{Matrix, Op, mask};

impl Execution<'_> {
    /// Runs an instruction that all of a warp's live lanes have come to.
    pub fn matrix(&mut self, at: At, pc: u32) -> Flow {
        let detail = self.detail_at(pc);
        let Op::Matrix(op) = detail.op else {
            return Ok(());
        };
        if at.lanes != u32::MAX {
            self.report_mask_misuse(at, detail.inst, MaskMisuse::PartOfWarp { lanes: at.lanes });
            self.undefine_results(
                at,
                detail,
                Origin {
                    kind: Kind::AbsentLane,
                    inst: detail.inst,
                },
            );
            self.resume(at);
            return Ok(());
        }
        if op.needs_warpgroup() {
            self.follow_warpgroup(at, pc);
        }
        let addressing_lanes = match op {
            Matrix::LoadBytes {
                count,
                transposed: true,
                ..
            } => mask(16 * count) as u32,
            Matrix::Load { count, .. }
            | Matrix::Store { count, .. }
            | Matrix::LoadBytes { count, .. }
            | Matrix::StoreBytes { count } => mask(8 * count) as u32,
            _ => at.lanes,
        };
        let (read, written) = detail.op.addresses();
        for place in read.into_iter().chain(written) {
            self.use_operand(at.only(addressing_lanes), detail, place, Usage::Address)?;
        }
        let opaque = Origin {
            kind: Kind::Opaque,
            inst: detail.inst,
        };
        match op {
            Matrix::SetRegisters { count, raises } => {
                return self.set_registers(at, detail, count.into(), raises);
            }
            Matrix::GroupControl => {}
            Matrix::CopyTensorMap(_) => self.copy_tensor_map(at, detail)?,
            Matrix::Opaque => self.undefine_results(at, detail, opaque),
            Matrix::GroupMultiply(multiply) => self.group_multiply(at, detail, multiply)?,
            Matrix::NarrowMultiply(multiply) => self.narrow_multiply(at, detail, multiply),
            Matrix::LoadBytes {
                count,
                transposed,
                bits,
            } => self.load_byte_tiles(at, detail, count, transposed, bits)?,
            Matrix::StoreBytes { .. } => self.store_byte_tiles(at, detail)?,
            Matrix::Load { count, transposed } | Matrix::Store { count, transposed } => {
                self.move_tiles(at, detail, count, transposed)?
            }
            Matrix::FragmentLoad(fragment) | Matrix::FragmentStore(fragment) => {
                self.move_fragment(at, detail, fragment)?
            }
            Matrix::Transpose => self.transpose(at, detail),
            Matrix::Multiply(multiply) => self.multiply(at, detail, multiply),
        }
        self.resume(at);
        Ok(())
    }

    /// The warp copies the 128 bytes as one, so which lane moves which word must make no race.
    fn copy_tensor_map(&mut self, at: At, detail: &Detail) -> Flow {
        self.order_lanes(at);
        for lane in 0..32 {
            let (actor, align) = (
                self.actor(at, lane, detail),
                if lane == 0 { 128 } else { 4 },
            );
            let [to, from] = [0, 1].map(|place| {
                self.warp(at)
                    .get(detail.args[place], lane)
                    .wrapping_add(4 * lane as u64)
            });
            let source = self.locate(
                Actor {
                    object: None,
                    ..actor
                },
                from,
                4,
                align,
            )?;
            let content = self.read(actor, source);
            let destination = self.locate(actor, to, 4, align)?;
            self.write(actor, destination, content)?;
        }
        self.order_lanes(at);
        Ok(())
    }

    /// The four warps of a warpgroup do not wait for each other here, but must run the same instructions.
    fn follow_warpgroup(&mut self, at: At, pc: u32) {
        let (meeting, _) = self.meetings(at, pc).swap_remove(0);
        let block = &mut self.blocks[at.block];
        let (trail, turn) = (
            &mut block.group_trails[at.warp / 4],
            block.warps[at.warp].group_steps,
        );
        block.warps[at.warp].group_steps += 1;
        if turn == trail.len() {
            trail.push(meeting.clone());
        }
        // Code in use gives each role of a warpgroup its own `setmaxnreg`, with the same count.
        let [theirs, ours] = [trail[turn].pc, pc]
            .map(|pc| self.exe.details[self.exe.steps[pc as usize].aux as usize].op);
        let is_alike = theirs == ours && matches!(ours, Op::Matrix(Matrix::SetRegisters { .. }));
        if trail[turn] != meeting && !is_alike || block.warps.len() <= (at.warp | 3) {
            self.report_mask_misuse(at, self.detail_at(pc).inst, MaskMisuse::PartOfWarpgroup);
        }
    }

    /// A warp that finishes must have run all that the rest of its warpgroup runs.
    pub fn check_warpgroup(&mut self, at: At) {
        let block = &self.blocks[at.block];
        let mut group = block
            .warps
            .iter()
            .skip(at.warp / 4 * 4)
            .take(4)
            .filter(|warp| warp.live == 0);
        if let Some(missed) =
            group.find_map(|warp| block.group_trails[at.warp / 4].get(warp.group_steps))
        {
            let site = self.detail_at(missed.pc).inst;
            self.report(
                site,
                None,
                WarpMask::WarpLeavesGroup {
                    pos: self.pos(site),
                },
            );
        }
    }
}
