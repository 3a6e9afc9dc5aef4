//! Matrix instructions, with the register layouts of the PTX ISA's `mma`. `wmma` fragments use the same.

use crate::compile::{Detail, Pair};
use crate::execution::{At, Execution, Flow};
use crate::faults::{MaskMisuse, Usage, WarpMask};
use crate::memory::{Actor, Content};
use crate::undefined::{Kind, Origin};
use syncwise_ir::eval::{from_f64, number, to_f64};
use syncwise_ir::{Fragment, Matrix, Multiply, Op, Queue, Role, Rounding, Shape, Space, Ty, mask};

/// Where one element of an operand lives.
#[derive(Clone, Copy)]
struct Element {
    lane: usize,
    register: usize,
    shift: u32,
    row: u32,
    column: u32,
}

/// A group of four lanes holds a row of an 8-row tile, or for B a column. Registers go down the tiles, then across.
fn elements(shape: Shape, role: Role, ty: Ty) -> impl Iterator<Item = Element> {
    let (rows, columns) = shape.extent(role);
    let lines = if role == Role::B { columns } else { rows };
    let packed = (32 / u32::from(ty.bits())).max(1);
    // A lane holds two neighbours of an accumulator, whatever their width.
    let run = if role == Role::Accumulator { 2 } else { packed };
    (0..32u32).flat_map(move |lane| {
        (0..rows * columns / 32).map(move |index| {
            let (tile, tiles) = (index / run, lines / 8);
            let (line, along) = (
                tile % tiles * 8 + lane / 4,
                (tile / tiles * 4 + lane % 4) * run + index % run,
            );
            let (row, column) = if role == Role::B {
                (along, line)
            } else {
                (line, along)
            };
            Element {
                lane: lane as usize,
                register: (index / packed) as usize,
                shift: index % packed * u32::from(ty.bits()),
                row,
                column,
            }
        })
    })
}

fn part(content: Content, shift: u32, bits: u8) -> Content {
    let undefined = content
        .undefined
        .map(|(undefined, origin)| (undefined >> shift & mask(bits), origin))
        .filter(|&(bits, _)| bits != 0);
    Content {
        value: content.value >> shift & mask(bits),
        undefined,
    }
}

fn insert(whole: &mut Content, part: Content, shift: u32) {
    whole.value |= part.value << shift;
    if let Some((bits, origin)) = part.undefined {
        whole.undefined = Some((
            whole.undefined.map_or(0, |(bits, _)| bits) | bits << shift,
            origin,
        ));
    }
}

impl Execution<'_> {
    /// Runs an instruction that all of a warp's live lanes have come to.
    pub fn matrix(&mut self, at: At, pc: u32) -> Flow {
        let detail = self.detail_at(pc);
        let Op::Matrix(op) = detail.op else {
            return Ok(());
        };
        if at.lanes != u32::MAX {
            self.report_mask_misuse(at, detail.inst, MaskMisuse::PartOfWarp { lanes: at.lanes });
            self.undefine_results(
                at,
                detail,
                Origin {
                    kind: Kind::AbsentLane,
                    inst: detail.inst,
                },
            );
            self.resume(at);
            return Ok(());
        }
        let leads_group = op.needs_warpgroup() && self.follow_warpgroup(at, pc);
        let addressing_lanes = match op {
            Matrix::Load { count, .. } | Matrix::Store { count, .. } => mask(8 * count) as u32,
            _ => at.lanes,
        };
        let (read, written) = detail.op.addresses();
        for place in read.into_iter().chain(written) {
            self.use_operand(at.only(addressing_lanes), detail, place, Usage::Address)?;
        }
        let opaque = Origin {
            kind: Kind::Opaque,
            inst: detail.inst,
        };
        match op {
            Matrix::SetRegisters { count, raises } => {
                return self.set_registers(at, detail, count.into(), raises);
            }
            Matrix::GroupControl => {}
            Matrix::CopyTensorMap(_) => self.copy_tensor_map(at, detail)?,
            Matrix::Opaque => self.undefine_results(at, detail, opaque),
            Matrix::GroupMultiply {
                columns,
                transposed,
            } => {
                if leads_group {
                    self.read_descriptor(at, detail, 0, 0..64, transposed[0])?;
                    self.read_descriptor(at, detail, 1, 0..columns.into(), transposed[1])?;
                }
                self.undefine_results(at, detail, opaque);
            }
            _ => self.compute_matrix(at, detail, op)?,
        }
        self.resume(at);
        Ok(())
    }

    fn compute_matrix(&mut self, at: At, detail: &Detail, op: Matrix) -> Flow {
        let mut results = vec![[Content::default(); 32]; 8];
        match op {
            Matrix::Load { count, transposed } | Matrix::Store { count, transposed } => {
                self.move_tiles(at, detail, count, transposed, &mut results)?
            }
            Matrix::FragmentLoad(fragment) | Matrix::FragmentStore(fragment) => {
                self.move_fragment(at, detail, fragment, &mut results)?
            }
            Matrix::Multiply(multiply) => self.multiply(at, detail, multiply, &mut results),
            _ => self.transpose(at, detail, &mut results[0]),
        }
        for (&pair, lanes) in detail.results.iter().zip(results) {
            for (lane, content) in lanes.into_iter().enumerate() {
                self.set_content(at, pair, lane, content);
            }
        }
        Ok(())
    }

    fn transpose(&self, at: At, detail: &Detail, result: &mut [Content; 32]) {
        for (row, column) in (0..64).map(|index| (index / 8, index % 8)) {
            let pair = self.content(at, detail.args[0], row * 4 + column / 2);
            let element = part(pair, column as u32 % 2 * 16, 16);
            insert(
                &mut result[column * 4 + row / 2],
                element,
                row as u32 % 2 * 16,
            );
        }
    }

    /// The warp copies the 128 bytes as one, so which lane moves which word must make no race.
    fn copy_tensor_map(&mut self, at: At, detail: &Detail) -> Flow {
        self.order_lanes(at);
        for lane in 0..32 {
            let (actor, align) = (
                self.actor(at, lane, detail),
                if lane == 0 { 128 } else { 4 },
            );
            let [to, from] = [0, 1].map(|place| {
                self.warp(at)
                    .get(detail.args[place], lane)
                    .wrapping_add(4 * lane as u64)
            });
            let source = self.locate(
                Actor {
                    object: None,
                    ..actor
                },
                from,
                4,
                align,
            )?;
            let content = self.read(actor, source);
            let destination = self.locate(actor, to, 4, align)?;
            self.write(actor, destination, content)?;
        }
        self.order_lanes(at);
        Ok(())
    }

    /// The four warps of a warpgroup do not wait for each other here, but must run the same instructions.
    /// Says whether this warp is the first to get here.
    fn follow_warpgroup(&mut self, at: At, pc: u32) -> bool {
        let (meeting, _) = self.meetings(at, pc).swap_remove(0);
        let block = &mut self.blocks[at.block];
        let (trail, turn) = (
            &mut block.group_trails[at.warp / 4],
            block.warps[at.warp].group_steps,
        );
        block.warps[at.warp].group_steps += 1;
        let is_first = turn == trail.len();
        if is_first {
            trail.push(meeting.clone());
        }
        if trail[turn] != meeting || block.warps.len() <= (at.warp | 3) {
            self.report_mask_misuse(at, self.detail_at(pc).inst, MaskMisuse::PartOfWarpgroup);
        }
        is_first
    }

    /// A warp that finishes must have run all that the rest of its warpgroup runs.
    pub fn check_warpgroup(&mut self, at: At) {
        let block = &self.blocks[at.block];
        let mut group = block
            .warps
            .iter()
            .skip(at.warp / 4 * 4)
            .take(4)
            .filter(|warp| warp.live == 0);
        if let Some(missed) =
            group.find_map(|warp| block.group_trails[at.warp / 4].get(warp.group_steps))
        {
            let site = self.detail_at(missed.pc).inst;
            self.report(
                site,
                None,
                WarpMask::WarpLeavesGroup {
                    pos: self.pos(site),
                },
            );
        }
    }

    /// Lane `8 * tile + row` gives the address of a row, and each lane holds two neighbours of each tile.
    fn move_tiles(
        &mut self,
        at: At,
        detail: &Detail,
        count: u8,
        transposed: bool,
        results: &mut [[Content; 32]],
    ) -> Flow {
        let size = if transposed { 2 } else { 4 };
        for (tile, row, offset) in (0..usize::from(count) * 128)
            .step_by(size)
            .map(|byte| (byte / 128, byte / 16 % 8, byte % 16))
        {
            let (lane, shift) = if transposed {
                (offset / 2 * 4 + row / 2, row as u32 % 2 * 16)
            } else {
                (row * 4 + offset / 4, 0)
            };
            let address = self
                .warp(at)
                .get(detail.args[0], tile * 8 + row)
                .wrapping_add(offset as u64);
            let actor = self.actor(at, lane, detail);
            let place = self.locate(
                actor,
                address,
                size as u32,
                if offset == 0 { 16 } else { 1 },
            )?;
            match detail.args.get(1 + tile) {
                Some(&pair) => self.write(
                    actor,
                    place,
                    part(self.content(at, pair, lane), shift, 8 * size as u8),
                )?,
                None => insert(&mut results[tile][lane], self.read(actor, place), shift),
            }
        }
        Ok(())
    }

    fn move_fragment(
        &mut self,
        at: At,
        detail: &Detail,
        fragment: Fragment,
        results: &mut [[Content; 32]],
    ) -> Flow {
        let (warp, size) = (self.warp(at), u64::from(fragment.ty.bits() / 8));
        let [base, stride] = [0, 1].map(|place| warp.get(detail.args[place], 0));
        if (1..32)
            .any(|lane| [0, 1].map(|place| warp.get(detail.args[place], lane)) != [base, stride])
        {
            self.report_mask_misuse(at, detail.inst, MaskMisuse::AddressesDiffer);
        }
        let registers = fragment.shape.registers(fragment.role, fragment.ty);
        for element in elements(fragment.shape, fragment.role, fragment.ty) {
            let (major, minor) = if fragment.column_major {
                (element.column, element.row)
            } else {
                (element.row, element.column)
            };
            let actor = self.actor(at, element.lane, detail);
            let place = self.locate(
                actor,
                base.wrapping_add((u64::from(major) * stride + u64::from(minor)) * size),
                size as u32,
                size as u32,
            )?;
            match detail.args.get(2 + element.register) {
                Some(&pair) => self.write(
                    actor,
                    place,
                    part(
                        self.content(at, pair, element.lane),
                        element.shift,
                        fragment.ty.bits(),
                    ),
                )?,
                None => {
                    let content = self.read(actor, place);
                    results
                        .iter_mut()
                        .skip(element.register)
                        .step_by(registers)
                        .for_each(|copy| insert(&mut copy[element.lane], content, element.shift));
                }
            }
        }
        Ok(())
    }

    /// An operand in row-major order, with the origin of each undefined element.
    fn unpack(
        &self,
        at: At,
        registers: &[Pair],
        shape: Shape,
        role: Role,
        ty: Ty,
    ) -> Vec<(f64, Option<Origin>)> {
        let (rows, columns) = shape.extent(role);
        let mut matrix = vec![(0.0, None); (rows * columns) as usize];
        for element in elements(shape, role, ty) {
            let content = part(
                self.content(at, registers[element.register], element.lane),
                element.shift,
                ty.bits(),
            );
            let value = if ty.is_float() {
                to_f64(content.value, ty)
            } else {
                number(content.value, ty) as f64
            };
            matrix[(element.row * columns + element.column) as usize] =
                (value, content.undefined.map(|(_, origin)| origin));
        }
        matrix
    }

    /// Sums in `f64` and rounds once. The hardware's order and rounding are unspecified.
    fn multiply(
        &mut self,
        at: At,
        detail: &Detail,
        Multiply {
            shape,
            types,
            saturates,
        }: Multiply,
        results: &mut [[Content; 32]],
    ) {
        let mut registers = &detail.args[..];
        let [a, b, c] = [
            (Role::A, types[1]),
            (Role::B, types[2]),
            (Role::Accumulator, types[3]),
        ]
        .map(|(role, ty)| {
            let own;
            (own, registers) = registers.split_at(shape.registers(role, ty));
            self.unpack(at, own, shape, role, ty)
        });
        let (n, k) = (usize::from(shape.n), usize::from(shape.k));
        for element in elements(shape, Role::Accumulator, types[0]) {
            let (row, column) = (element.row as usize, element.column as usize);
            let terms = (0..k).map(|step| (a[row * k + step], b[step * n + column]));
            let (sum, origin) = terms.fold(c[row * n + column], |(sum, origin), (x, y)| {
                let sum = if types[0] == Ty::F64 {
                    x.0.mul_add(y.0, sum)
                } else {
                    x.0 * y.0 + sum
                };
                (sum, origin.or(x.1).or(y.1))
            });
            let value = match types[0] {
                ty if ty.is_float() => from_f64(sum, ty, Rounding::Nearest, saturates),
                _ => u64::from(if saturates {
                    sum as i32
                } else {
                    sum as i64 as i32
                } as u32),
            };
            insert(
                &mut results[element.register][element.lane],
                Content {
                    value,
                    undefined: origin.map(|origin| (mask(types[0].bits()), origin)),
                },
                element.shift,
            );
        }
    }

    /// Marks the start of each row that a `wgmma` descriptor names as read. Of a transposed operand only the first is known.
    fn read_descriptor(
        &mut self,
        at: At,
        detail: &Detail,
        place: usize,
        rows: std::ops::Range<u64>,
        transposed: bool,
    ) -> Flow {
        self.use_operand(at, detail, place, Usage::Address)?;
        let descriptor = self.warp(at).get(detail.args[place], 0);
        let (start, group_stride) = ((descriptor & 0x3fff) << 4, (descriptor >> 32 & 0x3fff) << 4);
        let row_bytes: u64 = [16, 128, 64, 32][(descriptor >> 62) as usize];
        let actor = self.actor(at, 0, detail);
        let reader = Actor {
            agent: actor.agent.queue(Queue::Matrix),
            ..actor
        };
        for row in rows.filter(|&row| descriptor != 0 && (row == 0 || !transposed)) {
            let offset = start + row / 8 * group_stride + row % 8 * row_bytes;
            let swizzled = offset ^ offset >> 3 & (row_bytes - 16);
            let place = self.locate(reader, Space::Shared.window() + swizzled, 4, 4)?;
            self.watch(reader, place, None);
        }
        Ok(())
    }
}
