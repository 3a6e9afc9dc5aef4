//! Matrices in shared memory, as the descriptors of `wgmma` and `tcgen05` lay them out.

use super::operand::{Operand, Packing, packed_bits};
use super::swizzle::Swizzle;
use crate::execution::{Execution, Flow};
use crate::sync::{CHUNK, Worker};

/// A descriptor's addresses wrap round here.
const REACH: u64 = 1 << 18;

#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    start: u64,
    leading: u64,
    stride: u64,
    swizzle: Swizzle,
    first_line: u64,
}

/// An operand's shape, and how its elements lie in the chunks.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub lines: usize,
    pub depth: usize,
    pub packing: Packing,
    /// A chunk runs across the lines, and not along one.
    pub is_transposed: bool,
}

impl Descriptor {
    fn new(bits: u64, swizzle: Swizzle) -> Descriptor {
        let [start, leading, stride] = [0, 16, 32].map(|shift| (bits >> shift & 0x3fff) << 4);
        Descriptor {
            start,
            leading,
            stride,
            swizzle,
            first_line: bits >> 49 & 7,
        }
    }

    pub fn of_hopper(bits: u64) -> Descriptor {
        Descriptor::new(bits, Swizzle::of([16, 128, 64, 32][(bits >> 62) as usize]))
    }

    pub fn of_blackwell(bits: u64) -> Descriptor {
        match bits >> 61 {
            1 => Descriptor::new(
                bits,
                Swizzle {
                    span: 128,
                    atom: 32,
                },
            ),
            _ => Descriptor::of_hopper(bits),
        }
    }

    /// Where a chunk of a row lies. A row is a line, or in a transposed matrix one element of every line.
    pub fn offset(self, row: u64, chunk: u64, is_transposed: bool) -> u64 {
        let (span, byte) = (self.swizzle.span, CHUNK * chunk);
        let rows_in_group = if self.swizzle.atom == 32 { 4 } else { 8 };
        let (between_groups, between_spans) = match (self.swizzle == Swizzle::NONE, is_transposed) {
            (true, true) => (self.leading, self.stride),
            (false, false) => (self.stride, span),
            _ => (self.stride, self.leading),
        };
        let down = row / rows_in_group * between_groups + row % rows_in_group * span;
        let across = byte / span * between_spans + byte % span;
        self.swizzle
            .apply(self.start + down + across, self.first_line)
            % REACH
    }
}

impl Execution<'_> {
    /// `window` is the generic address of the shared memory that holds it.
    pub(super) fn read_tile(
        &mut self,
        reader: &Worker,
        window: u64,
        descriptor: Descriptor,
        tile: Tile,
    ) -> Flow<Operand> {
        let Tile {
            packing,
            is_transposed,
            ..
        } = tile;
        let (per_chunk, bits) = (4 * packing.per_word(), packed_bits(packing.ty));
        let (rows, length) = if is_transposed {
            (tile.depth, tile.lines)
        } else {
            (tile.lines, tile.depth)
        };
        let chunks_in_row = length.div_ceil(per_chunk);
        let address = |index: usize| {
            let [row, chunk] =
                [index / chunks_in_row, index % chunks_in_row].map(|part| part as u64);
            window + descriptor.offset(row, chunk, is_transposed)
        };
        let chunks: Vec<u64> = (0..rows * chunks_in_row).map(address).collect();
        self.watch_chunks(reader, chunks.clone(), false)?;
        let mut operand = Operand::zeros(tile.lines, tile.depth);
        if self.survey_operand(&chunks, if bits < packing.room { bits } else { 8 }) {
            return Ok(operand);
        }
        for (index, address) in chunks.into_iter().enumerate() {
            let chunk = self.peek_chunk(reader.actor, address, CHUNK)?;
            if chunk.bits == 0 && chunk.undefined.is_none() {
                continue;
            }
            let (row, start) = (index / chunks_in_row, index % chunks_in_row * per_chunk);
            for (place, along) in (0..).zip(start..length.min(start + per_chunk)) {
                let (line, deep) = if is_transposed {
                    (along, row)
                } else {
                    (row, along)
                };
                operand.set(line, deep, chunk.field(place * bits, bits), packing.ty);
            }
        }
        Ok(operand)
    }
}
