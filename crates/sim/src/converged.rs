//! Short cuts through barriers and collectives, for lanes that need wait for no other lane of their warp.
//!
//! Each leaves what the general rules in [`crate::sync`] would, and declines wherever those might report something.

use crate::Model;
use crate::block::Wait;
use crate::compile::Code;
use crate::execution::{At, Execution, Flow};
use crate::simd::Simd;
use syncwise_ir::Op;

pub(crate) enum Passage {
    /// The strand goes on to the next step.
    Passed,
    /// It is among its warp's strands again.
    Parked,
    /// Nothing was done.
    Declined,
}

impl Execution<'_> {
    #[inline(always)]
    pub fn step_converged(&mut self, simd: Simd, at: At, pc: u32) -> Flow<Passage> {
        let (step, warp) = (&self.exe.steps[pc as usize], self.warp(at));
        if !matches!(step.code, Code::Barrier | Code::Other) || self.options.model != Model::Volta {
            return Ok(Passage::Declined);
        }
        let detail = &self.exe.details[step.aux as usize];
        for &counter in &detail.trips {
            if simd
                .shared_by(&warp.regs[counter as usize], at.lanes)
                .is_none()
            {
                return Ok(Passage::Declined);
            }
        }
        let is_whole_warp = warp.strands.is_empty();
        Ok(match detail.op {
            Op::Barrier(barrier)
                if step.code == Code::Barrier
                    && is_whole_warp
                    && self.arrive_converged(at, pc, detail, barrier) =>
            {
                Passage::Parked
            }
            Op::Warp(collective) if self.exchange(simd, at, detail, collective).is_some() => {
                Passage::Passed
            }
            Op::Matrix(_) if is_whole_warp => {
                self.park(at, pc, Wait::Collective);
                self.matrix(at, pc)?;
                Passage::Parked
            }
            _ => Passage::Declined,
        })
    }
}
