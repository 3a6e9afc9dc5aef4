//! Lanes mostly use the same slot of their stacks, which is then one register's worth.

use super::{Request, alignment_bits};
use crate::block::Warp;
use crate::execution::Execution;
use crate::lanes::Lanes;
use crate::simd::Simd;
use std::ops::Range;
use syncwise_ir::{Access, mask};

impl Warp {
    /// The offset that all these lanes use, if it is in bounds and nothing undefined has been stored there.
    #[inline(always)]
    pub fn common_slot(
        &mut self,
        simd: Simd,
        address: u32,
        lanes: u32,
        bounds: Range<u32>,
        access: Access,
    ) -> Option<u32> {
        let offset = simd.shared_by(&self.regs[address as usize], lanes)?;
        let end = offset.checked_add(access.bytes.into())?;
        if offset < bounds.start || end > bounds.end || offset & alignment_bits(access) != 0 {
            return None;
        }
        let (word, last) = (offset as usize / 4, (end as usize - 1) / 4);
        let is_spoiled = |word: usize| matches!(self.undefined.local.get(word), Some(Some(_)));
        if is_spoiled(word) || is_spoiled(last) {
            return None;
        }
        if self.local.len() < word + 2 {
            self.grow_stack(word + 2);
        }
        Some(offset)
    }

    #[cold]
    fn grow_stack(&mut self, words: usize) {
        self.local.resize(words, Lanes::default());
    }
}

impl Execution<'_> {
    #[inline(always)]
    pub(super) fn access_local(&mut self, simd: Simd, request: Request) -> Option<()> {
        let Request {
            at, detail, access, ..
        } = request;
        let (bounds, warp) = (detail.bounds.with(0), self.warp_mut(at));
        let offset = warp.common_slot(simd, detail.args[0][0], at.lanes, bounds, access)?;
        let (word, shift) = (offset as usize / 4, offset % 4 * 8);
        let kept = mask(8 * access.bytes) as u32;
        if request.is_write {
            let active = Lanes::of_mask(at.lanes);
            let field = Lanes::new(|lane| active.0[lane] & kept << shift);
            let [&low, &high] = request.value(warp);
            warp.local[word].blend(&Lanes::new(|lane| low.0[lane] << shift), &field);
            if access.bytes == 8 {
                warp.local[word + 1].blend(&high, &active);
            }
        } else {
            let [whole, high] = [warp.local[word], warp.local[word + 1]];
            let low = Lanes::new(|lane| whole.0[lane] >> shift & kept);
            request.put_loaded(warp, &[low, high]);
        }
        Some(())
    }
}
