//! The block's pool of registers, which `setmaxnreg` gives to and takes from.
//!
//! As measured on an H100, the pool starts empty, and a warp that finishes gives nothing back.

use crate::Outcome;
use crate::block::Wait;
use crate::compile::Detail;
use crate::execution::{At, Execution, Flow};
use crate::faults::BarrierMisuse;
use syncwise_ir::{Matrix, Op};

const PARTITIONS: usize = 4;

impl Execution<'_> {
    /// Lets the warp go on, or leaves it waiting.
    pub fn set_registers(&mut self, at: At, detail: &Detail, wanted: u32, raises: bool) -> Flow {
        let Some(held) = self.registers_held(at) else {
            self.resume(at);
            return Ok(());
        };
        if if raises { wanted < held } else { wanted > held } {
            let misuse = BarrierMisuse::RegistersMoveWrongWay { held, wanted };
            self.report_barrier_misuse(at, detail.inst, misuse);
            return self.stop(Outcome::IllegalInstruction, detail.inst, misuse);
        }
        self.set_wait(at, Wait::Registers);
        self.grant_registers(at);
        // What this warp gave may be what another waits for.
        for warp in (at.warp % PARTITIONS..self.blocks[at.block].warps.len()).step_by(PARTITIONS) {
            self.grant_registers(At { warp, ..at });
        }
        Ok(())
    }

    /// `None` where ptxas ignores `setmaxnreg`.
    fn registers_held(&self, at: At) -> Option<u32> {
        self.warp(at)
            .register_count
            .or(self.exe.kernel.registers_at_entry)
    }

    /// For a warp that waits for registers, how many it wants, and how many it could have.
    pub fn register_request(&self, at: At) -> Option<(u32, u32)> {
        let strand = self
            .warp(at)
            .strands
            .iter()
            .find(|strand| strand.wait == Wait::Registers)?;
        let Op::Matrix(Matrix::SetRegisters { count, .. }) = self.detail_at(strand.pc).op else {
            return None;
        };
        let free = self.blocks[at.block].free_registers[at.warp % PARTITIONS];
        Some((count.into(), self.registers_held(at)? + free))
    }

    fn grant_registers(&mut self, at: At) {
        let Some((wanted, available)) = self
            .register_request(at)
            .filter(|(wanted, available)| wanted <= available)
        else {
            return;
        };
        self.blocks[at.block].free_registers[at.warp % PARTITIONS] = available - wanted;
        self.warp_mut(at).register_count = Some(wanted);
        self.progress += 1;
        self.resume(at.only(self.waiting_lanes(at, Wait::Registers)));
    }
}
