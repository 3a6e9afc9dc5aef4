//! `ldmatrix`, where all its rows are in bounds and defined. Eight rows, one after another, are then one register.

use super::{Request, fits};
use crate::compile::Detail;
use crate::execution::{At, Execution};
use crate::lanes::Lanes;
use crate::simd::Simd;
use syncwise_ir::{Access, Space, mask};

pub(crate) const ROW_BYTES: u32 = 16;

#[inline(always)]
fn read_rows(memory: &[u8], starts: &[u32]) -> Lanes {
    let mut bytes = [0; 128];
    for (row, &start) in bytes.chunks_exact_mut(ROW_BYTES as usize).zip(starts) {
        row.copy_from_slice(&memory[start as usize..][..ROW_BYTES as usize]);
    }
    Lanes::from_bytes(&bytes)
}

/// Each lane takes two elements of a column, in place of two of a row.
#[inline(always)]
fn transpose(simd: Simd, tile: &Lanes) -> Lanes {
    let upper = simd.permute(tile, &Lanes::new(|lane| (lane % 4 * 8 + lane / 8) as u32));
    let lower = simd.permute(
        tile,
        &Lanes::new(|lane| (lane % 4 * 8 + 4 + lane / 8) as u32),
    );
    Lanes::new(|lane| {
        let shift = lane as u32 / 4 % 2 * 16;
        upper.0[lane] >> shift & 0xffff | lower.0[lane] >> shift << 16
    })
}

impl Execution<'_> {
    /// Lane `8 * tile + row` gives the address of a row. Does nothing if it fails.
    #[inline(always)]
    pub fn load_tiles(
        &mut self,
        simd: Simd,
        at: At,
        detail: &Detail,
        count: u8,
        transposed: bool,
    ) -> Option<()> {
        let (warp, shared) = (self.warp(at), &self.blocks[at.block].shared);
        let ([low, high], lanes) = (detail.args[0], mask(8 * count) as u32);
        let (starts, window) = (
            warp.regs[low as usize],
            simd.shared_by(&warp.regs[high as usize], lanes)?,
        );
        let bounds = detail.bounds.with(self.launch.dynamic_shared);
        let touched = bounds.start..bounds.end.min(shared.extent);
        if Space::of(u64::from(window) << 32) != Space::Shared
            || !fits(
                simd,
                &starts,
                lanes,
                touched,
                Access::plain(None, ROW_BYTES as u8),
            )
        {
            return None;
        }
        let tiles = &starts.0.as_chunks::<8>().0[..count.into()];
        for rows in tiles {
            if simd.nonzero(&read_rows(&shared.states, rows)) != 0 {
                return None;
            }
        }
        for (number, rows) in tiles.iter().enumerate() {
            self.watch_tile(simd, at, detail, &starts, 8 * number as u32, transposed);
            let words = read_rows(&self.blocks[at.block].shared.data, rows);
            if let Some(&result) = detail.results.get(number) {
                let warp = self.warp_mut(at);
                warp.regs[result[0] as usize] = if transposed {
                    transpose(simd, &words)
                } else {
                    words
                };
                warp.undefined.define(result, u32::MAX);
            }
        }
        Some(())
    }

    /// Each element counts as read by the lane that gets it.
    #[inline(always)]
    fn watch_tile(
        &mut self,
        simd: Simd,
        at: At,
        detail: &Detail,
        starts: &Lanes,
        first_row: u32,
        transposed: bool,
    ) {
        let bytes = if transposed { 2 } else { 4 };
        let request = Request {
            at,
            detail,
            access: Access::plain(Some(Space::Shared), bytes as u8),
            is_write: false,
        };
        for half in 0..4 / bytes {
            let row = |lane: u32| {
                if transposed {
                    lane % 4 * 2 + half
                } else {
                    lane / 4
                }
            };
            let column = |lane: u32| if transposed { lane / 4 } else { lane % 4 };
            let rows = simd.permute(starts, &Lanes::new(|lane| first_row + row(lane as u32)));
            let offsets = Lanes::new(|lane| rows.0[lane] + column(lane as u32) * bytes);
            self.watch_shared(simd, request, &offsets, detail.object);
        }
    }
}
