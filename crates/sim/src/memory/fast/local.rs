//! Lanes mostly use the same slot of their stacks, which is then one register's worth.

use super::{Request, alignment_bits};
use crate::block::Warp;
use crate::execution::Execution;
use crate::lanes::Lanes;
use crate::simd::Simd;
use crate::undefined::Word;
use std::ops::Range;
use syncwise_ir::{Access, mask};

impl Warp {
    /// The offset that all these lanes use, if it is in bounds.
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
        let word = offset as usize / 4;
        if self.local.len() < word + 2 {
            self.grow_stack(word + 2);
        }
        Some(offset)
    }

    /// Whether nothing undefined has ever been stored to a word of the stack.
    #[inline(always)]
    pub fn is_stack_defined(&self, word: usize) -> bool {
        !matches!(self.undefined.local.get(word), Some(Some(_)))
    }

    /// Follows the undefined bits of one word of an access, which are the `field` of a word of the stack.
    #[inline(always)]
    fn move_undefined(
        &mut self,
        simd: Simd,
        request: Request,
        half: usize,
        word: usize,
        field: u32,
    ) {
        let (lanes, shift) = (request.at.lanes, field.trailing_zeros());
        if !request.is_write {
            if let Some(Some(stored)) = self.undefined.local.get(word) {
                let bits = Lanes::new(|lane| (stored.bits.0[lane] & field) >> shift);
                let marks = Word { bits, ..**stored };
                self.undefined
                    .mark_lanes(simd, request.detail.results[0][half], lanes, &marks);
            }
            return;
        }
        let (reg, mut given) = (request.detail.args[1][half], Word::default());
        let spoiled = self.undefined.lanes([reg; 2]) & lanes;
        if spoiled == 0 && self.is_stack_defined(word) {
            return;
        }
        self.undefined.copy_to(reg, lanes, &mut given);
        let (stack, active) = (&mut self.undefined.local, Lanes::of_mask(lanes));
        stack.resize(stack.len().max(word + 1), None);
        let stored = stack[word].get_or_insert_default();
        stored.bits.blend(
            &Lanes::new(|lane| given.bits.0[lane] << shift),
            &Lanes::new(|lane| active.0[lane] & field),
        );
        stored
            .origins
            .blend(&given.origins, &Lanes::of_mask(spoiled));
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
        if warp.undefined.is_tracking() {
            for half in 0..usize::from(access.bytes.div_ceil(4)) {
                warp.move_undefined(simd, request, half, word + half, kept << shift);
            }
        }
        Some(())
    }
}
