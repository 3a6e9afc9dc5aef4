//! One lane's access to its stack, which the warp keeps a word of every lane at a time.

use super::Content;
use crate::block::Warp;
use crate::undefined::Origin;
use syncwise_ir::mask;

/// Each word that an access touches, and where in the value its part starts.
fn words(offset: u32, bytes: u32) -> impl Iterator<Item = (usize, u32)> {
    (offset as usize / 4..)
        .zip([0, 32])
        .take(bytes.div_ceil(4) as usize)
}

impl Warp {
    pub fn read_stack(&self, lane: usize, offset: u32, bytes: u32) -> Content {
        let mut content = Content::default();
        for (word, shift) in words(offset, bytes) {
            let part = |whole: u32| {
                (u64::from(whole >> (offset % 4 * 8)) & mask(8 * bytes as u8)) << shift
            };
            content.value |= part(self.local[word].0[lane]);
            if let Some(Some(undefined)) = self.undefined.local.get(word)
                && let bits @ 1.. = part(undefined.bits.0[lane])
            {
                let earlier = content.undefined.map_or(0, |(bits, _)| bits);
                content.undefined =
                    Some((earlier | bits, Origin::unpack(undefined.origins.0[lane])));
            }
        }
        content
    }

    pub fn write_stack(&mut self, lane: usize, offset: u32, bytes: u32, content: Content) {
        let field = (mask(8 * bytes as u8) << (offset % 4 * 8)) as u32;
        for (word, shift) in words(offset, bytes) {
            let merge = |old: &mut u32, new: u64| {
                *old = *old & !field | ((new >> shift) as u32) << (offset % 4 * 8) & field
            };
            merge(&mut self.local[word].0[lane], content.value);
            let undefined = &mut self.undefined.local;
            if let Some((_, origin)) = content.undefined {
                undefined.resize(undefined.len().max(word + 1), None);
                undefined[word].get_or_insert_default().origins.0[lane] = origin.packed();
            }
            if let Some(Some(undefined)) = undefined.get_mut(word) {
                merge(
                    &mut undefined.bits.0[lane],
                    content.undefined.map_or(0, |(bits, _)| bits),
                );
            }
        }
    }
}
