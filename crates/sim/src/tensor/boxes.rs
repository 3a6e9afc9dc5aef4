//! Which bytes of a tensor a copy moves, and where they lie in shared memory.

use super::map::{Corners, MapBox, TensorMap};
use super::swizzle::Swizzle;
use crate::sync::CHUNK;
use syncwise_ir::TensorMode;

/// One chunk of a box.
pub(super) struct Piece {
    pub shared: u64,
    pub global: u64,
    /// How many bytes of it lie inside the tensor.
    pub bytes_inside: u64,
}

/// A row's index along each axis but the first.
type Row = Vec<i64>;

fn tiled_rows(extents: &[u32], steps: &[u32], start: &[i64]) -> Vec<Row> {
    let mut rows = vec![Row::new()];
    for axis in 1..extents.len() {
        let offsets = (0..i64::from(extents[axis])).step_by(steps[axis] as usize);
        let extended = |offset| {
            rows.iter()
                .map(move |row| [&row[..], &[start[axis] + offset]].concat())
        };
        rows = offsets.flat_map(extended).collect();
    }
    rows
}

impl TensorMap {
    /// The pixels follow each other across the image, then down it, and then on into the next image.
    fn pixel_rows(
        &self,
        pixels: u32,
        corners: &[Corners],
        start: &[i64],
        offsets: &[i64],
    ) -> Vec<Row> {
        let (mut pixel, mut rows) = (start[1..].to_vec(), Vec::new());
        for _ in 0..pixels {
            let offsets = offsets.iter().chain(std::iter::repeat(&0));
            rows.push(
                pixel
                    .iter()
                    .zip(offsets)
                    .map(|(index, offset)| index + offset)
                    .collect(),
            );
            for (place, index) in pixel.iter_mut().enumerate() {
                let Some(corner) = corners.get(place) else {
                    *index += 1;
                    break;
                };
                *index += i64::from(self.steps[place + 1]);
                if *index < self.sizes[place + 1] as i64 + i64::from(corner.upper) {
                    break;
                }
                *index = corner.lower.into();
            }
        }
        rows
    }

    /// How many rows the box has.
    pub(super) fn row_count(&self) -> u64 {
        match &self.extent {
            MapBox::Tiled(extents) => {
                let axes = extents.iter().zip(&self.steps).skip(1);
                axes.map(|(extent, &step)| u64::from(extent.div_ceil(step)))
                    .product()
            }
            MapBox::Im2col { pixels, .. } => (*pixels).into(),
        }
    }

    /// `None` if the instruction's mode is not the map's. `operands` are the coordinates, and then any offsets.
    fn rows(&self, mode: TensorMode, operands: &[i64]) -> Option<Vec<Row>> {
        match (mode, &self.extent) {
            (TensorMode::Tiled, MapBox::Tiled(extents)) => {
                Some(tiled_rows(extents, &self.steps, operands))
            }
            (TensorMode::FourRows, MapBox::Tiled(extents)) if extents[1..] == [1] => {
                Some(operands[1..].iter().map(|&row| vec![row]).collect())
            }
            (
                TensorMode::Im2col,
                MapBox::Im2col {
                    pixels, corners, ..
                },
            ) => {
                let (start, offsets) = operands.split_at(self.sizes.len());
                Some(self.pixel_rows(*pixels, corners, start, offsets))
            }
            _ => None,
        }
    }

    /// `None` for the swizzles that are not modelled.
    pub(super) fn permutation(&self) -> Option<Swizzle> {
        match self.swizzle {
            0..=3 => Some(Swizzle::of(16 << self.swizzle)),
            4 => Some(Swizzle {
                span: 128,
                atom: 32,
            }),
            6 => Some(Swizzle {
                span: 128,
                atom: 64,
            }),
            _ => None,
        }
    }

    /// The bytes of global memory that a whole chunk stands for.
    pub(super) fn chunk_bytes(&self) -> u64 {
        self.element.per_chunk() * self.element.bits() / 8
    }

    /// `None` if the row lies outside the tensor.
    fn row_address(&self, row: &[i64]) -> Option<u64> {
        let mut address = self.address;
        for ((&index, &size), &stride) in row.iter().zip(&self.sizes[1..]).zip(&self.strides) {
            let index = u64::try_from(index).ok().filter(|&index| index < size)?;
            address = address.wrapping_add(index.wrapping_mul(stride));
        }
        Some(address)
    }

    /// The chunks of a box that starts at an address in shared memory.
    pub(super) fn pieces(
        &self,
        mode: TensorMode,
        operands: &[i64],
        shared: u64,
    ) -> Option<Vec<Piece>> {
        let (swizzle, per_chunk, bits) = (
            self.permutation()?,
            self.element.per_chunk(),
            self.element.bits(),
        );
        let chunks = self.row_length() / per_chunk;
        // A row that is shorter than the swizzle is padded to it.
        let pitch = (CHUNK * chunks).max(swizzle.span);
        let mut pieces = Vec::new();
        for (number, row) in (0..).zip(self.rows(mode, operands)?) {
            let start = self.row_address(&row);
            for chunk in 0..chunks {
                let column = u64::try_from(operands[0] + (chunk * per_chunk) as i64).ok();
                let (global, inside) = start.zip(column).map_or((0, 0), |(start, column)| {
                    let inside = self.sizes[0].saturating_sub(column).min(per_chunk);
                    (start.wrapping_add(column * bits / 8), inside)
                });
                pieces.push(Piece {
                    shared: swizzle.apply(shared + number * pitch + CHUNK * chunk, 0),
                    global,
                    bytes_inside: (inside * bits).div_ceil(8),
                });
            }
        }
        Some(pieces)
    }
}
