//! A warp's matrix instructions for elements of a byte or less: `mma` with a kind, and `ldmatrix` and `stmatrix` of bytes.

use super::operand::{Accumulation, Operand, Packing, field, register, set_register};
use crate::block::Warp;
use crate::compile::{Detail, Pair};
use crate::execution::{At, Execution, Flow};
use crate::memory::Content;
use crate::sync::{CHUNK, Chunk};
use syncwise_ir::{NarrowMultiply, Ty};

/// `selectors` are the register of the scales, their first byte in it, and the lanes of each four that give them.
fn apply_scales(warp: &Warp, operand: &mut Operand, selectors: &[Pair], (count, ty): (u8, Ty)) {
    let [byte, lanes] = [1, 2].map(|place| warp.get(selectors[place], 0) as usize);
    for line in 0..operand.lines {
        let in_group = (lanes * operand.lines / 8 + line / 8) % 4;
        let word = register(warp, selectors[0], line % 8 * 4 + in_group);
        for part in 0..usize::from(count) {
            let scale = field(word, 8 * ((byte + part) % 4) as u32, 8);
            operand.scale(line, (part, count.into()), scale, ty);
        }
    }
}

impl Execution<'_> {
    pub fn narrow_multiply(&mut self, at: At, detail: &Detail, multiply: NarrowMultiply) {
        let ([sum, left, right], warp) = (multiply.types, self.warp_mut(at));
        let room = if multiply.is_packed { 4 } else { 8 };
        let mut a = Operand::of_registers(warp, &detail.args[..4], Packing { ty: left, room });
        let mut b = Operand::of_registers(warp, &detail.args[4..6], Packing { ty: right, room });
        let (old, selectors) = detail.args[6..].split_at(usize::from(sum.bits() / 8));
        if let Some(scales) = multiply.scales {
            apply_scales(warp, &mut a, &selectors[..3], scales);
            apply_scales(warp, &mut b, &selectors[3..], scales);
        }
        let accumulation = Accumulation {
            ty: sum,
            weights: [1.0; 2],
            saturates: false,
        };
        accumulation.add_to_registers(warp, (&a, 0), &b, [old, &detail.results]);
    }

    /// Each of the first lanes gives a row of 16 elements. Each lane gets four neighbours of a row, or of a column.
    pub fn load_byte_tiles(
        &mut self,
        at: At,
        detail: &Detail,
        count: u8,
        transposed: bool,
        bits: u8,
    ) -> Flow {
        let mut rows = Vec::new();
        for lane in 0..usize::from(count) * if transposed { 16 } else { 8 } {
            let (actor, address) = (
                self.actor(at, lane, detail),
                self.warp(at).get(detail.args[0], lane),
            );
            let place = self.locate(actor, address, CHUNK as u32, CHUNK as u32)?;
            self.watch(actor, place, None);
            self.survey_operand(&[address], bits.into());
            rows.push(self.peek_chunk(actor, address, CHUNK)?.widened(bits.into()));
        }
        for (number, &pair) in detail.results.iter().take(rows.len() / 8).enumerate() {
            let word = |lane: usize| {
                let mut bytes = Chunk::default();
                for place in 0..4 {
                    let (row, column) = match transposed {
                        true => (
                            number / 2 * 16 + lane % 4 * 4 + place,
                            number % 2 * 8 + lane / 4,
                        ),
                        false => (number * 8 + lane / 4, lane % 4 * 4 + place),
                    };
                    bytes.insert(8 * place as u32, rows[row].field(8 * column as u32, 8));
                }
                bytes.field(0, 32)
            };
            set_register(
                self.warp_mut(at),
                pair,
                &std::array::from_fn::<Content, 32, _>(word),
            );
        }
        Ok(())
    }

    /// The registers are laid out as a 16 by 8 accumulator is, and each of its columns becomes a row in memory.
    pub fn store_byte_tiles(&mut self, at: At, detail: &Detail) -> Flow {
        for (tile, &pair) in detail.args[1..].iter().enumerate() {
            for column in 0..8 {
                let mut bytes = Chunk::default();
                for row in 0..16 {
                    let word = register(self.warp(at), pair, row % 8 * 4 + column / 2);
                    bytes.insert(
                        8 * row as u32,
                        field(word, 8 * (row / 8 * 2 + column % 2) as u32, 8),
                    );
                }
                let lane = 8 * tile + column;
                let (actor, address) = (
                    self.actor(at, lane, detail),
                    self.warp(at).get(detail.args[0], lane),
                );
                let place = self.locate(actor, address, CHUNK as u32, CHUNK as u32)?;
                for half in [0, 8] {
                    self.write(actor, place.part(half, 8), bytes.field(8 * half, 64))?;
                }
            }
        }
        Ok(())
    }
}
