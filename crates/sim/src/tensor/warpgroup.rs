//! `wgmma.mma_async`
//!
//! The first warp of a warpgroup to get there reads the operands in shared memory for all four. Each warp then works out
//! its own 16 rows.

use super::descriptor::{Descriptor, Tile};
use super::operand::{Accumulation, Operand, Packing};
use crate::compile::Detail;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::monitors::pipeline::StageAction;
use crate::undefined::{Kind, Origin};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use syncwise_ir::{GroupMultiply, Queue, Space};

const ROWS: usize = 64;
const WARPS: usize = 4;
/// The operand at which D's registers start.
const FIRST_ACCUMULATOR: usize = 3;

struct Tiles {
    a: Option<Operand>,
    b: Operand,
}

/// By warpgroup and turn: what its first warp read, and how many warps have yet to use that.
#[derive(Default)]
pub(crate) struct SharedOperands(FxHashMap<(usize, usize), (Arc<Tiles>, usize)>);

impl Execution<'_> {
    pub fn group_multiply(&mut self, at: At, detail: &Detail, multiply: GroupMultiply) -> Flow {
        for place in 0..FIRST_ACCUMULATOR {
            self.use_operand(at, detail, place, Usage::Address)?;
        }
        self.trace_stage(at, detail.inst, StageAction::Multiply, None);
        self.warp_mut(at).in_flight.start(detail.inst);
        let tiles = self.shared_tiles(at, detail, multiply)?;
        if multiply.is_sparse {
            self.undefine_results(
                at,
                detail,
                Origin {
                    kind: Kind::Opaque,
                    inst: detail.inst,
                },
            );
            return Ok(());
        }
        let warp = self.warp_mut(at);
        let (old, a_registers) = detail.args[FIRST_ACCUMULATOR..].split_at(multiply.accumulators());
        let in_registers;
        let a = match &tiles.a {
            Some(whole) => (whole, at.warp % WARPS * ROWS / WARPS),
            None => {
                in_registers = Operand::of_registers(warp, a_registers, packing(multiply, 1));
                (&in_registers, 0)
            }
        };
        let accumulation = Accumulation {
            ty: multiply.types[0],
            weights: [
                if multiply.is_negated { -1.0 } else { 1.0 },
                warp.get(detail.args[2], 0) as f64,
            ],
            saturates: multiply.saturates,
        };
        accumulation.add_to_registers(warp, a, &tiles.b, [old, &detail.results]);
        Ok(())
    }

    /// Warps that have parted ways, which is a fault of its own, read for themselves.
    fn shared_tiles(
        &mut self,
        at: At,
        detail: &Detail,
        multiply: GroupMultiply,
    ) -> Flow<Arc<Tiles>> {
        let key = (at.warp / WARPS, self.warp(at).group_steps);
        let known = self.blocks[at.block].shared_operands.0.remove(&key);
        let fits = |(tiles, _): &(Arc<Tiles>, usize)| {
            tiles.b.lines == usize::from(multiply.columns)
                && tiles.a.is_none() == multiply.is_a_in_registers
        };
        let (tiles, users) = match known.filter(fits) {
            Some(known) => known,
            None => (Arc::new(self.read_tiles(at, detail, multiply)?), WARPS),
        };
        if users > 1 {
            self.blocks[at.block]
                .shared_operands
                .0
                .insert(key, (tiles.clone(), users - 1));
        }
        Ok(tiles)
    }

    fn read_tiles(&mut self, at: At, detail: &Detail, multiply: GroupMultiply) -> Flow<Tiles> {
        let actor = self.actor(at, 0, detail);
        let reader = self.async_worker(actor, actor.agent.queue(Queue::Matrix), Space::Shared);
        let depth = 8 * packing(multiply, 1).per_word();
        let mut read = |place: usize, lines: usize, depth: usize| {
            let descriptor = Descriptor::of_hopper(self.warp(at).get(detail.args[place], 0));
            let tile = Tile {
                lines,
                depth,
                packing: packing(multiply, 1 + place),
                is_transposed: multiply.transposed[place],
            };
            self.read_tile(&reader, Space::Shared.window(), descriptor, tile)
        };
        Ok(Tiles {
            a: (!multiply.is_a_in_registers)
                .then(|| read(0, ROWS, depth))
                .transpose()?,
            b: read(
                1,
                multiply.columns.into(),
                depth << u32::from(multiply.is_sparse),
            )?,
        })
    }
}

fn packing(multiply: GroupMultiply, place: usize) -> Packing {
    let ty = multiply.types[place];
    Packing {
        ty,
        room: ty.bits().into(),
    }
}
