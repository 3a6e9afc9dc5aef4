//! The instruction descriptor of `tcgen05.mma`, and how the product lies in tensor memory.

use super::memory::LANES;
use super::operand::Packing;
use std::ops::Range;
use syncwise_ir::{MultiplyKind, TensorMultiply, Ty};

pub(super) struct Instruction {
    /// In each block.
    pub rows: usize,
    pub columns: usize,
    /// Of A. A sparse product is twice as deep in B.
    pub depth: usize,
    pub sum: Ty,
    /// For A and for B.
    pub packings: [Packing; 2],
    pub transposed: [bool; 2],
    pub first_scales: [usize; 2],
    pub scale: Ty,
    pub is_negated: bool,
    pub saturates: bool,
    pub is_sparse: bool,
    /// Its arithmetic is not modelled.
    pub is_opaque: bool,
    /// A short D is cut into this many parts, which lie one below the other.
    parts: usize,
}

/// Some lanes, which hold consecutive rows of D.
pub(super) struct Band {
    pub lanes: Range<usize>,
    pub first_row: usize,
    pub first_column: usize,
}

fn packing(kind: MultiplyKind, format: usize) -> Option<Packing> {
    use MultiplyKind::*;
    let (ty, room) = match (kind, format) {
        (F16, 0) => (Ty::F16, 16),
        (F16, 1) => (Ty::Bf16, 16),
        (Tf32, 2) => (Ty::Tf32, 32),
        (Narrow, 0) => (Ty::E4m3, 8),
        (Narrow, 1) => (Ty::E5m2, 8),
        (Narrow, 3) => (Ty::E2m3, 8),
        (Narrow, 4) => (Ty::E3m2, 8),
        (Narrow, 5) => (Ty::E2m1, 8),
        (Packed, 1) => (Ty::E2m1, 4),
        (Integer, 0) => (Ty::U8, 8),
        (Integer, 1) => (Ty::S8, 8),
        _ => return None,
    };
    Some(Packing { ty, room })
}

impl Instruction {
    /// `None` if the descriptor names no shape or type that there is.
    pub fn decode(word: u64, multiply: TensorMultiply) -> Option<Instruction> {
        let bits = |start: u32, width: u32| (word >> start) as usize % (1 << width);
        let (is_scaled, is_packed) = (multiply.scales > 0, multiply.kind == MultiplyKind::Packed);
        let packings = [
            packing(multiply.kind, bits(7, 3))?,
            packing(multiply.kind, bits(10, 3))?,
        ];
        let all_rows = if is_scaled {
            bits(27, 2) << 7
        } else {
            bits(24, 5) << 4
        };
        let (rows, columns) = (all_rows >> u32::from(multiply.is_paired), bits(17, 6) << 3);
        let is_spread = multiply.is_weight_stationary || multiply.is_paired;
        let is_valid = (matches!(rows, 64 | 128) || rows == 32 && multiply.is_weight_stationary)
            && (8..=256).contains(&columns);
        is_valid.then_some(())?;
        Some(Instruction {
            rows,
            columns,
            depth: 8 * packings[0].per_word(),
            sum: if is_scaled {
                Ty::F32
            } else {
                *[Ty::F16, Ty::F32, Ty::S32].get(bits(4, 2))?
            },
            packings,
            transposed: [bits(15, 1) == 1, bits(16, 1) == 1],
            first_scales: [bits(29, 2), bits(4, 2)],
            scale: if bits(23, 1) == 1 {
                Ty::Ue8m0
            } else {
                Ty::E4m3
            },
            is_negated: bits(13, 1) != bits(14, 1),
            saturates: bits(3, 1) == 1,
            is_sparse: bits(2, 1) == 1,
            // The last bit makes a product of four-bit elements half as deep again.
            is_opaque: multiply.is_opaque || is_packed && bits(31, 1) == 1,
            parts: if is_spread { LANES / rows } else { 1 },
        })
    }

    /// The columns of tensor memory that D takes.
    pub fn width(&self) -> usize {
        self.columns / self.parts
    }

    /// 64 rows that are not spread take half of each quarter of the lanes, from the lane of their address on.
    pub fn bands(&self, first_lane: usize) -> Vec<Band> {
        if self.rows * self.parts < LANES {
            let quarter = |number: usize| {
                let start = 32 * number + first_lane % 32 / 16 * 16;
                Band {
                    lanes: start..start + 16,
                    first_row: 16 * number,
                    first_column: 0,
                }
            };
            return (0..4).map(quarter).collect();
        }
        let part = |number: usize| Band {
            lanes: number * self.rows..(number + 1) * self.rows,
            first_row: 0,
            first_column: number * self.width(),
        };
        (0..self.parts).map(part).collect()
    }
}
