//! A block's tensor memory: its allocation, and a warp's loads and stores.

use super::operand::{field, register, set_register};
use super::ordering::{Shadow, Unit};
use crate::Outcome;
use crate::block::Wait;
use crate::compile::Detail;
use crate::execution::{At, Execution, Flow};
use crate::faults::{BadAccess, BarrierMisuse, MaskMisuse, Usage};
use crate::lanes::first;
use crate::memory::{Actor, Content};
use crate::sync::Chunk;
use crate::undefined::{Kind, Origin};
use std::ops::Range;
use syncwise_ir::{LanePattern, LaneShape, TensorMemory, Value};

pub(super) const LANES: usize = 128;
const COLUMNS: usize = 512;
const FEWEST_COLUMNS: usize = 32;

struct Allocation {
    columns: Range<usize>,
    site: Value,
    at: At,
}

#[derive(Default)]
pub(crate) struct TensorMemoryState {
    /// Column by column.
    words: Vec<u32>,
    /// The undefined bits of each word, and their origin unless nothing has written the word.
    undefined: Vec<(u32, Option<Origin>)>,
    allocations: Vec<Allocation>,
    is_relinquished: bool,
    pub(super) shadow: Shadow,
}

/// A rectangle of one resident block's tensor memory.
pub(super) struct Region {
    pub block: usize,
    pub lanes: Range<usize>,
    pub columns: Range<usize>,
}

/// An address's lane and column.
pub(super) fn split(address: u64) -> (usize, usize) {
    (address as usize >> 16 & 0xffff, address as usize & 0xffff)
}

impl TensorMemoryState {
    #[inline]
    pub(super) fn get(&self, lane: usize, column: usize, reader: Value) -> Content {
        let index = column * LANES + lane;
        let (bits, origin) = self.undefined[index];
        let origin = origin.unwrap_or(Origin {
            kind: Kind::Unwritten,
            inst: reader,
        });
        Content {
            value: self.words[index].into(),
            undefined: (bits != 0).then_some((bits.into(), origin)),
        }
    }

    #[inline]
    pub(super) fn set(&mut self, lane: usize, column: usize, word: Content) {
        let index = column * LANES + lane;
        self.words[index] = word.value as u32;
        self.undefined[index] = word
            .undefined
            .map_or((0, None), |(bits, origin)| (bits as u32, Some(origin)));
    }

    fn holds(&self, column: usize) -> bool {
        self.allocations
            .iter()
            .any(|allocation| allocation.columns.contains(&column))
    }

    /// Gives the first column, if there is room.
    fn allocate(&mut self, count: usize, site: Value, at: At) -> Option<usize> {
        let is_free = |&start: &usize| {
            start + count <= COLUMNS && !(start..start + count).any(|column| self.holds(column))
        };
        let start = (0..COLUMNS).step_by(FEWEST_COLUMNS).find(is_free)?;
        let columns = start..start + count;
        let end = columns.end * LANES;
        self.words.resize(self.words.len().max(end), 0);
        self.undefined.resize(self.words.len(), (0, None));
        self.undefined[start * LANES..end].fill((u32::MAX, None));
        self.shadow.clear(columns.clone());
        self.allocations.push(Allocation { columns, site, at });
        Some(start)
    }

    /// A part of an allocation may be given back alone.
    fn deallocate(&mut self, freed: &Range<usize>) {
        for old in std::mem::take(&mut self.allocations) {
            let Range { start, end } = old.columns;
            for columns in [start..end.min(freed.start), start.max(freed.end)..end] {
                self.allocations
                    .extend((!columns.is_empty()).then_some(Allocation { columns, ..old }));
            }
        }
    }
}

/// The lane and the column of a thread's register, counted from the instruction's address.
fn place(shape: LaneShape, thread: usize, number: usize) -> (usize, usize) {
    let (lane, word, further) = match shape.pattern {
        LanePattern::Lanes32Bits32 => (thread, number, 0),
        LanePattern::Lanes16Bits64 => (thread / 4 + thread % 2 * 8, 2 * number + thread / 2 % 2, 0),
        LanePattern::Lanes16Bits128 => {
            (thread / 4 + number % 2 * 8, number / 2 * 4 + thread % 4, 0)
        }
        LanePattern::Lanes16Bits256 => (
            thread / 4 + number / 2 % 2 * 8,
            number / 4 * 8 + thread % 4 * 2 + number % 2,
            0,
        ),
        LanePattern::Halves(split) => (thread % 16, number, thread / 16 * usize::from(split)),
    };
    (lane, (word << u32::from(shape.is_packed)) + further)
}

/// How many lanes it touches, and which columns.
fn footprint(shape: LaneShape) -> (usize, Vec<Range<usize>>) {
    let width = usize::from(shape.registers) << u32::from(shape.is_packed);
    match shape.pattern {
        LanePattern::Lanes32Bits32 => (32, std::iter::once(0..width).collect()),
        LanePattern::Halves(split) => {
            (16, vec![0..width, split.into()..usize::from(split) + width])
        }
        _ => (16, std::iter::once(0..2 * width).collect()),
    }
}

impl Execution<'_> {
    pub(super) fn tensor_memory_mut(&mut self, block: usize) -> &mut TensorMemoryState {
        self.blocks[block].tensor_memory.get_or_insert_default()
    }

    /// Checks an access, and enters it in the shadow.
    pub(super) fn touch(
        &mut self,
        actor: Actor,
        region: Region,
        unit: Unit,
        is_write: bool,
    ) -> Flow {
        let memory = self.tensor_memory_mut(region.block);
        let outside = region.columns.clone().find(|&column| !memory.holds(column));
        if outside.is_some() || region.lanes.end > LANES {
            let (lane, column) = (
                region.lanes.end - 1,
                outside.unwrap_or(region.columns.start),
            );
            return self.refuse_access(actor, BadAccess::TensorMemory { lane, column });
        }
        self.steps += (region.columns.len() * region.lanes.len())
            .div_ceil(crate::cost::TENSOR_WORDS_PER_STEP) as u64;
        self.watch_tensor_memory(actor, &region, unit, is_write);
        Ok(())
    }

    /// Runs an instruction that all of a warp's live lanes have come to.
    pub fn tensor_memory(&mut self, at: At, detail: &Detail, op: TensorMemory) -> Flow {
        if at.lanes != u32::MAX {
            self.report_mask_misuse(at, detail.inst, MaskMisuse::PartOfWarp { lanes: at.lanes });
        }
        if !detail.args.is_empty() {
            self.use_operand(at, detail, 0, Usage::Address)?;
        }
        let actor = Actor {
            at,
            ..self.actor(at, 0, detail)
        };
        let operand = |place: usize| {
            detail
                .args
                .get(place)
                .map_or(0, |&pair| self.warp(at).get(pair, first(at.lanes)))
        };
        let (address, count) = (operand(0), operand(1) as usize);
        match op {
            TensorMemory::Allocate { .. } => return self.allocate_columns(actor, address, count),
            TensorMemory::Deallocate { .. } => self.free_columns(actor, split(address).1, count)?,
            TensorMemory::Relinquish => self.tensor_memory_mut(at.block).is_relinquished = true,
            TensorMemory::Load(shape) => self.load_lanes(actor, detail, address, shape)?,
            TensorMemory::Store(shape) => self.store_lanes(actor, detail, address, shape)?,
            TensorMemory::Wait { stores } => {
                self.monitors.time += 1;
                let time = self.monitors.time;
                self.tensor_memory_mut(at.block)
                    .shadow
                    .note_wait(at.warp, stores, time);
            }
        }
        self.resume(at);
        Ok(())
    }

    fn refuse_allocation(&mut self, actor: Actor, misuse: BarrierMisuse) -> Flow {
        self.report_barrier_misuse(actor.at, actor.site, misuse);
        self.stop(Outcome::IllegalInstruction, actor.site, misuse)
    }

    /// Lets the warp go on, or leaves it waiting.
    fn allocate_columns(&mut self, actor: Actor, to: u64, count: usize) -> Flow {
        let at = actor.at;
        let memory = self.tensor_memory_mut(at.block);
        if memory.is_relinquished {
            return self.refuse_allocation(actor, BarrierMisuse::AllocationAfterRelinquish);
        }
        if !count.is_power_of_two() || !(FEWEST_COLUMNS..=COLUMNS).contains(&count) {
            return self.refuse_allocation(actor, BarrierMisuse::BadColumnCount { count });
        }
        let Some(start) = memory.allocate(count, actor.site, at) else {
            self.set_wait(at, Wait::Columns);
            return Ok(());
        };
        // The warp writes the address as one, so each of its lanes may read it.
        let writer = Actor {
            at: at.only(1 << first(at.lanes)),
            ..actor
        };
        let place = self.locate(writer, to, 4, 4)?;
        self.write(writer, place, Content::of(start as u64))?;
        self.order_lanes(at);
        self.resume(at);
        Ok(())
    }

    fn free_columns(&mut self, actor: Actor, start: usize, count: usize) -> Flow {
        let (block, columns) = (actor.at.block, start..start + count);
        let memory = self.tensor_memory_mut(block);
        if count == 0 || !columns.clone().all(|column| memory.holds(column)) {
            return self.refuse_allocation(actor, BarrierMisuse::ColumnsNotAllocated);
        }
        self.touch(
            actor,
            Region {
                block,
                lanes: 0..LANES,
                columns: columns.clone(),
            },
            Unit::Warp,
            true,
        )?;
        self.tensor_memory_mut(block).deallocate(&columns);
        self.progress += 1;
        // Those that wait for columns try again.
        let strands = self.blocks[block]
            .warps
            .iter_mut()
            .flat_map(|warp| &mut warp.strands);
        strands
            .filter(|strand| strand.wait == Wait::Columns)
            .for_each(|strand| strand.wait = Wait::Ready);
        Ok(())
    }

    /// For a block that has finished.
    pub fn check_columns_freed(&mut self, block: usize) {
        let memory = self.blocks[block].tensor_memory.as_ref();
        if let Some(&Allocation { site, at, .. }) =
            memory.and_then(|memory| memory.allocations.first())
        {
            self.report_barrier_misuse(at, site, BarrierMisuse::ColumnsNotFreed);
        }
    }

    /// Gives the first lane and column. A warp reaches only its own quarter of the lanes, whichever its address names.
    fn touch_lanes(
        &mut self,
        actor: Actor,
        address: u64,
        shape: LaneShape,
        is_write: bool,
    ) -> Flow<(usize, usize)> {
        let ((named, column), (count, spans)) = (split(address), footprint(shape));
        let lane = actor.at.warp % 4 * 32 + named % 32;
        for span in spans {
            let region = Region {
                block: actor.at.block,
                lanes: lane..lane + count,
                columns: column + span.start..column + span.end,
            };
            self.touch(actor, region, Unit::Warp, is_write)?;
        }
        Ok((lane, column))
    }

    fn load_lanes(
        &mut self,
        actor: Actor,
        detail: &Detail,
        address: u64,
        shape: LaneShape,
    ) -> Flow {
        let (first_lane, first_column) = self.touch_lanes(actor, address, shape, false)?;
        for (number, &pair) in detail.results.iter().enumerate() {
            let memory = self.tensor_memory_mut(actor.at.block);
            let words: [Content; 32] = std::array::from_fn(|thread| {
                let (lane, column) = place(shape, thread, number);
                let word =
                    |next| memory.get(first_lane + lane, first_column + column + next, actor.site);
                if !shape.is_packed {
                    return word(0);
                }
                let mut halves = Chunk::default();
                halves.insert(0, field(word(0), 0, 16));
                halves.insert(16, field(word(1), 0, 16));
                halves.field(0, 32)
            });
            set_register(self.warp_mut(actor.at), pair, &words);
        }
        Ok(())
    }

    fn store_lanes(
        &mut self,
        actor: Actor,
        detail: &Detail,
        address: u64,
        shape: LaneShape,
    ) -> Flow {
        let (first_lane, first_column) = self.touch_lanes(actor, address, shape, true)?;
        for (number, &pair) in detail.args[1..].iter().enumerate() {
            for thread in 0..32 {
                let (word, (lane, column)) = (
                    register(self.warp(actor.at), pair, thread),
                    place(shape, thread, number),
                );
                let (memory, lane, column) = (
                    self.tensor_memory_mut(actor.at.block),
                    first_lane + lane,
                    first_column + column,
                );
                if shape.is_packed {
                    memory.set(lane, column, field(word, 0, 16));
                    memory.set(lane, column + 1, field(word, 16, 16));
                } else {
                    memory.set(lane, column, word);
                }
            }
        }
        Ok(())
    }
}
