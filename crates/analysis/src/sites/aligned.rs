//! Instructions that a whole warp or warpgroup must run together.

use super::Doubt;
use crate::uniformity::Uniformity;
use syncwise_ir::{Group, Matrix, Op, Value};

impl Uniformity<'_> {
    pub(super) fn aligned(&mut self, site: Value) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        let (width, group) = if inst.op.effects().meets == Some(Group::Warpgroup) {
            (128, "warpgroup")
        } else {
            (32, "warp")
        };
        let is_whole = |thread: usize| self.exists(thread, thread / width * width + width - 1);
        if (width > 32 && !self.threads.is_whole_block)
            || !self.reach[inst.block].iter().all(is_whole)
        {
            let reason = format!(
                "this instruction needs a whole {group}, and the block may end in a partial one"
            );
            return Err(Doubt::warp_mask(site, reason));
        }
        let needed = if width == 32 {
            self.threads.warp
        } else {
            self.threads.partition(|thread| thread / width)
        };
        // Groups that never come here may be split, as by `if (threadIdx.x == 0) ... else if (threadIdx.x >= 128)`.
        let is_together = |leader: usize| {
            let together = self.together[inst.block];
            (leader..leader + width).all(|other| self.threads.same_class(together, leader, other))
        };
        let mut leaders: Vec<usize> = self.reach[inst.block]
            .iter()
            .map(|thread| thread / width * width)
            .collect();
        leaders.dedup();
        if !leaders.into_iter().all(is_together) {
            let doubt = Doubt::warp_mask(
                site,
                format!("only part of a {group} may run this instruction"),
            );
            return Err(self.blame(doubt, needed, true));
        }
        if !matches!(
            inst.op,
            Op::Matrix(Matrix::FragmentLoad(_) | Matrix::FragmentStore(_))
        ) {
            return Ok(());
        }
        for &operand in &inst.args[..2] {
            let agreement = self.agreement(operand, inst.block);
            if !self.threads.satisfies(agreement, needed) {
                let doubt =
                    Doubt::warp_mask(site, "the lanes may give different addresses or strides");
                return Err(Doubt {
                    steps: self.causes(operand, inst.block, needed),
                    ..doubt
                });
            }
        }
        Ok(())
    }
}
