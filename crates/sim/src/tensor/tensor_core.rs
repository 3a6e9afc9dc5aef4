//! The work that one thread gives to Blackwell's tensor cores: `tcgen05.mma`, `cp`, `shift` and `commit`.

use super::descriptor::{Descriptor, Tile};
use super::instruction::{Band, Instruction};
use super::memory::{LANES, Region, split};
use super::operand::{Accumulation, Operand, field};
use super::ordering::Unit;
use crate::Outcome;
use crate::execution::{Execution, Flow};
use crate::faults::BarrierMisuse;
use crate::memory::{Actor, Content};
use crate::monitors::pipeline::StageAction;
use crate::sync::{CHUNK, Worker, in_block, multicast};
use crate::undefined::{Kind, Origin};
use syncwise_ir::{Space, TensorCore, TensorFill, TensorMultiply};

/// The columns of one step of A in tensor memory, and of a shift.
const STEP_COLUMNS: usize = 8;
/// The operand at which the scales or the mask of lanes start.
const FIRST_EXTRA: usize = 5;

/// A block that an instruction acts on.
#[derive(Clone, Copy)]
struct Member {
    block: usize,
    /// The generic address of its shared memory.
    window: u64,
    /// 1 for the second block of a pair.
    number: usize,
}

/// One `tcgen05.mma`.
struct Product<'o> {
    actor: Actor,
    reader: Worker,
    multiply: TensorMultiply,
    instruction: Instruction,
    operands: &'o [u64],
}

impl Product<'_> {
    fn is_disabled(&self, member: Member, lane: usize) -> bool {
        let word = self
            .operands
            .get(FIRST_EXTRA + (member.number * LANES + lane) / 32);
        self.multiply.scales == 0 && word.is_some_and(|word| word >> (lane % 32) & 1 == 1)
    }

    fn accumulation(&self) -> Accumulation {
        let sign = if self.instruction.is_negated {
            -1.0
        } else {
            1.0
        };
        Accumulation {
            ty: self.instruction.sum,
            weights: [
                sign,
                self.operands[4] as f64 * 0.5f64.powi(self.multiply.halvings.into()),
            ],
            saturates: self.instruction.saturates,
        }
    }
}

fn region(member: Member, band: &Band, first_column: usize, columns: usize) -> Region {
    Region {
        block: member.block,
        lanes: band.lanes.clone(),
        columns: first_column..first_column + columns,
    }
}

impl Execution<'_> {
    pub fn tensor_core(&mut self, actor: Actor, op: TensorCore, operands: &[u64]) -> Flow {
        match op {
            TensorCore::Multiply(multiply) => self.tensor_multiply(actor, multiply, operands),
            TensorCore::Copy(fill) => {
                self.fill_tensor_memory(actor, fill, operands[0], operands[1])
            }
            TensorCore::Shift { is_paired } => self.shift_rows(actor, is_paired, operands[0]),
            TensorCore::Commit { .. } => multicast(operands[0], operands[1])
                .try_for_each(|barrier| self.commit_to(actor, barrier)),
            TensorCore::Fence { .. } => Ok(()),
        }
    }

    fn members(&mut self, actor: Actor, is_paired: bool) -> Flow<Vec<Member>> {
        let (own, window) = (actor.at.block, Space::Shared.window());
        if !is_paired {
            return Ok(vec![Member {
                block: own,
                window,
                number: 0,
            }]);
        }
        let leader = self.blocks[own].leader;
        let even = (own - leader) & !1;
        if even + 1 >= self.cluster_size() {
            self.report_barrier_misuse(actor.at, actor.site, BarrierMisuse::PairWithoutPeer);
            return self.stop(
                Outcome::IllegalInstruction,
                actor.site,
                BarrierMisuse::PairWithoutPeer,
            );
        }
        let member = |number| Member {
            block: leader + even + number,
            window: in_block(window, (even + number) as u64),
            number,
        };
        Ok(vec![member(0), member(1)])
    }

    fn core_reader(&self, actor: Actor) -> Worker {
        self.async_worker(actor, actor.agent.tensor_core(), Space::Shared)
    }

    fn tensor_multiply(
        &mut self,
        actor: Actor,
        multiply: TensorMultiply,
        operands: &[u64],
    ) -> Flow {
        let Some(instruction) = Instruction::decode(operands[3], multiply) else {
            let cause = format!(
                "the instruction descriptor {:#x} is not modelled",
                operands[3]
            );
            return self.stop(Outcome::Unsupported, actor.site, cause);
        };
        self.trace_stage(actor.at, actor.site, StageAction::Multiply, None);
        let members = self.members(actor, multiply.is_paired)?;
        let product = Product {
            actor,
            reader: self.core_reader(actor),
            multiply,
            instruction,
            operands,
        };
        let b = self.read_b(&product, &members)?;
        for member in members {
            let in_shared = (!multiply.is_a_in_tensor_memory)
                .then(|| self.read_a(&product, member))
                .transpose()?;
            for band in product.instruction.bands(split(operands[0]).0) {
                let a = match &in_shared {
                    Some(a) => a.clone(),
                    None => self.read_a_from_lanes(&product, member, &band)?,
                };
                self.multiply_band(&product, member, &band, [a, b.clone()])?;
            }
        }
        Ok(())
    }

    fn read_a(&mut self, product: &Product, member: Member) -> Flow<Operand> {
        let Instruction {
            rows,
            depth,
            packings,
            transposed,
            ..
        } = product.instruction;
        let tile = Tile {
            lines: rows,
            depth,
            packing: packings[0],
            is_transposed: transposed[0],
        };
        self.read_tile(
            &product.reader,
            member.window,
            Descriptor::of_blackwell(product.operands[1]),
            tile,
        )
    }

    /// Each block of a pair holds half of the columns.
    fn read_b(&mut self, product: &Product, members: &[Member]) -> Flow<Operand> {
        let Instruction {
            columns,
            depth,
            packings,
            transposed,
            is_sparse,
            ..
        } = product.instruction;
        let tile = Tile {
            lines: columns / members.len(),
            depth: depth << u32::from(is_sparse),
            packing: packings[1],
            is_transposed: transposed[1],
        };
        let descriptor = Descriptor::of_blackwell(product.operands[2]);
        let mut read =
            |member: &Member| self.read_tile(&product.reader, member.window, descriptor, tile);
        let first = read(&members[0])?;
        members
            .get(1)
            .map_or(Ok(first.clone()), |peer| Ok(first.beside(&read(peer)?)))
    }

    /// Each lane finds its row of A in itself.
    fn read_a_from_lanes(
        &mut self,
        product: &Product,
        member: Member,
        band: &Band,
    ) -> Flow<Operand> {
        let Instruction {
            rows,
            depth,
            packings: [packing, _],
            ..
        } = product.instruction;
        let (first_column, per_word) = (split(product.operands[1]).1, packing.per_word());
        self.touch(
            product.actor,
            region(member, band, first_column, STEP_COLUMNS),
            Unit::TensorCore,
            false,
        )?;
        let (memory, mut a) = (
            self.tensor_memory_mut(member.block),
            Operand::zeros(rows, depth),
        );
        for (row, lane) in (band.first_row..).zip(band.lanes.clone()) {
            for place in 0..depth {
                let word = memory.get(lane, first_column + place / per_word, product.actor.site);
                a.set(
                    row,
                    place,
                    packing.element(word, place % per_word),
                    packing.ty,
                );
            }
        }
        Ok(a)
    }

    /// A quarter of the lanes has its own copy of the scales: 32 lines to a column, and those of a line in one word.
    fn apply_scales(
        &mut self,
        product: &Product,
        member: Member,
        band: &Band,
        operands: &mut [Operand; 2],
    ) -> Flow {
        let (instruction, count) = (&product.instruction, usize::from(product.multiply.scales));
        let lines = [
            (0, instruction.rows),
            (band.first_column, instruction.width()),
        ];
        for (place, (operand, (first_line, lines))) in operands.iter_mut().zip(lines).enumerate() {
            let first_column = split(product.operands[FIRST_EXTRA + place]).1;
            self.touch(
                product.actor,
                region(member, band, first_column, lines.div_ceil(32)),
                Unit::TensorCore,
                false,
            )?;
            let memory = self.tensor_memory_mut(member.block);
            for line in 0..lines {
                // A's row is scaled in its own lane. B's scales are alike in all the band's quarters.
                let lane = band.lanes.start + if place == 0 { line } else { line % 32 };
                let word = memory.get(lane, first_column + line / 32, product.actor.site);
                for part in 0..count {
                    let scale = field(
                        word,
                        8 * ((instruction.first_scales[place] + part) % 4) as u32,
                        8,
                    );
                    operand.scale(first_line + line, (part, count), scale, instruction.scale);
                }
            }
        }
        Ok(())
    }

    fn multiply_band(
        &mut self,
        product: &Product,
        member: Member,
        band: &Band,
        mut operands: [Operand; 2],
    ) -> Flow {
        let (actor, instruction) = (product.actor, &product.instruction);
        if product.multiply.scales > 0 {
            self.apply_scales(product, member, band, &mut operands)?;
        }
        let (first_column, width) = (split(product.operands[0]).1, instruction.width());
        for start in band.lanes.clone().step_by(16) {
            if !(start..start + 16).all(|lane| product.is_disabled(member, lane)) {
                let part = Region {
                    lanes: start..start + 16,
                    ..region(member, band, first_column, width)
                };
                self.touch(actor, part, Unit::TensorCore, true)?;
            }
        }
        let opaque = instruction.is_opaque.then_some(Origin {
            kind: Kind::Opaque,
            inst: actor.site,
        });
        let ([a, b], accumulation) = (&operands, product.accumulation());
        let (memory, mut sums) = (self.tensor_memory_mut(member.block), vec![0.0; width]);
        for (row, lane) in (band.first_row..).zip(band.lanes.clone()) {
            if product.is_disabled(member, lane) {
                continue;
            }
            a.multiply_line(row, b, band.first_column, &mut sums);
            let spoiled = opaque.or(a.undefined(row));
            for (place, &sum) in sums.iter().enumerate() {
                let (column, spoiled) = (
                    first_column + place,
                    spoiled.or(b.undefined(band.first_column + place)),
                );
                if sum != 0.0 || spoiled.is_some() || accumulation.weights[1] != 1.0 {
                    let old = field(
                        memory.get(lane, column, actor.site),
                        0,
                        instruction.sum.bits().into(),
                    );
                    memory.set(lane, column, accumulation.add(sum, spoiled, old));
                }
            }
        }
        Ok(())
    }

    /// `tcgen05.cp`
    fn fill_tensor_memory(
        &mut self,
        actor: Actor,
        fill: TensorFill,
        to: u64,
        descriptor: u64,
    ) -> Flow {
        let (reader, descriptor) = (
            self.core_reader(actor),
            Descriptor::of_blackwell(descriptor),
        );
        let (first_lane, first_column) = split(to);
        let (rows, chunks_in_row) = (
            usize::from(fill.rows),
            usize::from(fill.row_bytes) / CHUNK as usize,
        );
        let row_of = |lane: usize| match rows {
            // One row goes to each quarter of the lanes.
            4 => (lane % 32 == first_lane % 32).then_some(lane / 32),
            64 if fill.repeats_in_pairs => Some(lane / 64 * 32 + lane % 32),
            _ => Some(lane % rows),
        };
        for member in self.members(actor, fill.is_paired)? {
            let address = |index| {
                member.window
                    + descriptor.offset(
                        (index / chunks_in_row) as u64,
                        (index % chunks_in_row) as u64,
                        false,
                    )
            };
            let chunks: Vec<u64> = (0..rows * chunks_in_row).map(address).collect();
            let is_survey = self.survey_operand(&chunks, fill.element_bits.into());
            self.watch_chunks(&reader, chunks.clone(), false)?;
            let columns = first_column..first_column + 4 * chunks_in_row;
            self.touch(
                actor,
                Region {
                    block: member.block,
                    lanes: 0..LANES,
                    columns,
                },
                Unit::TensorCore,
                true,
            )?;
            for (lane, row) in (0..LANES).filter_map(|lane| Some((lane, row_of(lane)?))) {
                for (number, &address) in chunks[row * chunks_in_row..][..chunks_in_row]
                    .iter()
                    .enumerate()
                {
                    let mut chunk =
                        self.peek_chunk(reader.actor, address, if is_survey { 0 } else { CHUNK })?;
                    if fill.element_bits < 8 {
                        chunk = chunk.widened(fill.element_bits.into());
                        chunk.bits <<= 6 - fill.element_bits;
                    }
                    for word in 0..4 {
                        let column = first_column + 4 * number + word as usize;
                        self.tensor_memory_mut(member.block).set(
                            lane,
                            column,
                            chunk.field(32 * word, 32),
                        );
                    }
                }
            }
        }
        Ok(())
    }

    /// The ISA does not say which way "down" is, so the rows become opaque.
    fn shift_rows(&mut self, actor: Actor, is_paired: bool, address: u64) -> Flow {
        let first_column = split(address).1;
        let columns = first_column..first_column + STEP_COLUMNS;
        let undefined = Some((
            u32::MAX.into(),
            Origin {
                kind: Kind::Opaque,
                inst: actor.site,
            },
        ));
        for Member { block, .. } in self.members(actor, is_paired)? {
            self.touch(
                actor,
                Region {
                    block,
                    lanes: 0..LANES,
                    columns: columns.clone(),
                },
                Unit::TensorCore,
                true,
            )?;
            for column in columns.clone() {
                (0..LANES).for_each(|lane| {
                    self.tensor_memory_mut(block).set(
                        lane,
                        column,
                        Content {
                            value: 0,
                            undefined,
                        },
                    )
                });
            }
        }
        Ok(())
    }
}
