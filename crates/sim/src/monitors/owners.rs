//! A quick test that an access to shared memory races with nothing since the last barrier.
//!
//! Each cell has a tag of one word: when it was last used, by whom, and whether it was written. That is too little to
//! name the other end of a race, but enough to rule one out, for a whole warp in a few vector operations.

use super::journal::{Entry, Offsets};
use crate::lanes::{Lanes, each};
use crate::memory::shared::Shadow;
use crate::simd::Simd;

/// All ones in either field stands for several.
const LANE: u32 = 63;
const WARP: u32 = 63 << 6;
const WRITTEN_SINCE_BARRIER: u32 = 1 << 12;
const WRITTEN_SINCE_SYNC: u32 = 1 << 13;
const WRITTEN: u32 = WRITTEN_SINCE_BARRIER | WRITTEN_SINCE_SYNC;
const TIME_SHIFT: u32 = 14;
const TIME: u32 = u32::MAX << TIME_SHIFT;
const TIMES: u32 = 1 << (32 - TIME_SHIFT);

#[derive(Default)]
pub(super) struct Owners {
    tags: Vec<u32>,
    /// Tags count time from here.
    origin: u32,
    /// Tags below this are from before the last barrier.
    barrier: u32,
}

/// One warp's access, in the terms of tags.
#[derive(Clone, Copy)]
struct Claim {
    /// The tag that lane 0 leaves where it is the first to read.
    tag: u32,
    barrier: u32,
    /// The warp's own tags below this are from before its last `__syncwarp`.
    sync: u32,
    is_write: bool,
}

impl Claim {
    /// The usual case of [`Claim::on`], in which no other thread has used the cell since the barrier.
    #[inline(always)]
    fn on_own(self, old: u32, lane: usize) -> (u32, u32) {
        let own = self.tag | lane as u32;
        let old = if old < self.barrier { own } else { old };
        let others = (old ^ own) & (WARP | LANE);
        if self.is_write {
            (own | WRITTEN, others)
        } else {
            // A read after a `__syncwarp` must also forget the write before it.
            (old.max(own | old & WRITTEN), others | self.sync)
        }
    }

    /// A cell's next tag, and a word that is not zero if the access may race.
    #[inline(always)]
    fn on(self, old: u32, lane: usize) -> (u32, u32) {
        let own = self.tag | lane as u32;
        let old = if old < self.barrier { own } else { old };
        let is_own_warp = (old ^ own) & WARP == 0;
        let is_synced = is_own_warp & (old < self.sync);
        let old = if is_synced {
            own | old & WRITTEN_SINCE_BARRIER
        } else {
            old
        };
        let others = (old ^ own) & (WARP | LANE);
        if self.is_write {
            return (own | WRITTEN, others);
        }
        let of_other_lane = if others == 0 {
            0
        } else {
            LANE | WRITTEN_SINCE_SYNC
        };
        let shared = if is_own_warp {
            of_other_lane
        } else {
            WARP | LANE | WRITTEN
        };
        let time = (old & TIME).max(own & TIME);
        let tag = time | own & !TIME | old & WRITTEN | shared & (WARP | LANE);
        (tag, old & shared & WRITTEN)
    }
}

/// Gives these lanes' consecutive cells their next tags, unless one may race.
#[inline(always)]
fn update(
    simd: Simd,
    tags: &mut [u32; 32],
    lanes: u32,
    next: impl Fn(u32, usize) -> (u32, u32),
) -> bool {
    let (mut all, mut new, mut risks) = (Lanes(*tags), Lanes::default(), Lanes::default());
    for lane in 0..32 {
        (new.0[lane], risks.0[lane]) = next(all.0[lane], lane);
    }
    if simd.nonzero(&risks) & lanes != 0 {
        return false;
    }
    all.blend(&new, &Lanes::of_mask(lanes));
    *tags = all.0;
    true
}

impl Owners {
    pub fn pass_barrier(&mut self, time: u32) {
        if time - self.origin >= TIMES / 2 {
            self.tags.clear();
            self.origin = time - 1;
        }
        self.barrier = (time - self.origin) << TIME_SHIFT;
    }

    /// Enters an access, and says whether it surely races with nothing. If not, the tags are spoiled until a barrier.
    #[inline(always)]
    pub fn enter(
        &mut self,
        simd: Simd,
        shadow: &Shadow,
        entry: Entry,
        offsets: Offsets,
        synced: u32,
    ) -> bool {
        let (event, bytes) = (entry.stamp.event, u32::from(entry.bytes));
        let (cells, grain) = (shadow.touched_cells, shadow.grain);
        let time = event.time - self.origin;
        if time >= TIMES {
            return false;
        }
        if self.tags.len() < cells as usize + 32 {
            self.grow(cells as usize + 32);
        }
        let claim = Claim {
            tag: time << TIME_SHIFT | (event.agent.place_in_block() << 6),
            barrier: self.barrier,
            sync: synced.saturating_sub(self.origin) << TIME_SHIFT,
            is_write: entry.is_write,
        };
        match offsets {
            Offsets::Consecutive(start) if bytes == 1 << grain => {
                let tags = self.tags[(start >> grain) as usize..].first_chunk_mut();
                let tags = tags.expect("the tags are padded by a warp's worth");
                update(
                    simd,
                    tags,
                    event.lanes,
                    #[inline(always)]
                    |old, lane| claim.on_own(old, lane),
                ) || update(
                    simd,
                    tags,
                    event.lanes,
                    #[inline(always)]
                    |old, lane| claim.on(old, lane),
                )
            }
            Offsets::Consecutive(start) => {
                let offsets = Lanes::new(|lane| start + lane as u32 * bytes);
                self.enter_each(claim, &offsets, event.lanes, bytes, grain)
            }
            Offsets::Any(offsets) => {
                let mut lanes = event.lanes;
                if simd.shared_by(offsets, lanes).is_some() {
                    // Two lanes at one place leave the same tag as more do.
                    let later = lanes & (lanes - 1);
                    lanes &= !(later & later.wrapping_sub(1));
                }
                self.enter_each(claim, offsets, lanes, bytes, grain)
            }
        }
    }

    #[cold]
    fn grow(&mut self, cells: usize) {
        self.tags.resize(cells, 0);
    }

    #[inline(never)]
    fn enter_each(
        &mut self,
        claim: Claim,
        offsets: &Lanes,
        lanes: u32,
        bytes: u32,
        grain: u32,
    ) -> bool {
        let mut risks = 0;
        for part in 0..(bytes >> grain).max(1) {
            for lane in each(lanes) {
                let tag = &mut self.tags[((offsets.0[lane] >> grain) + part) as usize];
                let (new, risk) = claim.on(*tag, lane);
                (*tag, risks) = (new, risks | risk);
            }
        }
        risks == 0
    }
}
