//! Moves matrices between memory and registers, as a few ordinary accesses of the whole warp.

use super::layout::{Field, slots};
use crate::compile::{Detail, SCRATCH_ADDRESS, SCRATCH_VALUE};
use crate::execution::{At, Execution, Flow};
use crate::faults::MaskMisuse;
use crate::lanes::Lanes;
use crate::memory::ROW_BYTES;
use crate::simd::widest;
use crate::vector::doubles::split;
use smallvec::{SmallVec, smallvec};
use syncwise_ir::{Access, Fragment, Matrix, Op, Space};

/// The plain access that stands for one part of a matrix instruction. `address` is any of its addresses.
fn piece_of(detail: &Detail, address: u64, bytes: u8) -> Detail {
    let space = Some(Space::of(address)).filter(|&space| space == Space::Shared);
    let (op, args) = match detail.op.effects().writes {
        Some(_) => (
            Op::Store(Access::plain(space, bytes)),
            smallvec![SCRATCH_ADDRESS, SCRATCH_VALUE],
        ),
        None => (
            Op::Load(Access::plain(space, bytes)),
            smallvec![SCRATCH_ADDRESS],
        ),
    };
    Detail {
        op,
        args,
        results: smallvec![SCRATCH_VALUE],
        trips: SmallVec::new(),
        ..*detail
    }
}

impl Execution<'_> {
    /// Stores the first of some fields, or loads all of them, at each lane's address.
    fn move_piece(
        &mut self,
        at: At,
        piece: &Detail,
        address: impl Fn(usize) -> u64,
        fields: impl Iterator<Item = Field>,
    ) -> Flow {
        let warp = self.warp_mut(at);
        let [low, high] = widest(
            #[inline(always)]
            |_| split(address),
        );
        (
            warp.regs[SCRATCH_ADDRESS[0] as usize],
            warp.regs[SCRATCH_ADDRESS[1] as usize],
        ) = (low, high);
        let scratch = |field: Field| Field::whole(SCRATCH_VALUE, field.bits);
        if let Op::Store(_) = piece.op {
            fields
                .take(1)
                .for_each(|field| field.copy_to(scratch(field), warp));
            return self.load_or_store(at, piece);
        }
        self.load_or_store(at, piece)?;
        fields.for_each(|field| scratch(field).copy_to(field, self.warp_mut(at)));
        Ok(())
    }

    /// Lane `8 * tile + row` gives the address of a row, and each lane holds two neighbours of each tile.
    pub(super) fn move_tiles(
        &mut self,
        at: At,
        detail: &Detail,
        count: u8,
        transposed: bool,
    ) -> Flow {
        let is_load = matches!(detail.op, Op::Matrix(Matrix::Load { .. }));
        if is_load
            && widest(
                #[inline(always)]
                |simd| self.load_tiles(simd, at, detail, count, transposed),
            )
            .is_some()
        {
            return Ok(());
        }
        let rows: [u64; 32] = std::array::from_fn(|lane| self.warp(at).get(detail.args[0], lane));
        if let Some(lane) =
            (0..8 * usize::from(count)).find(|&lane| !rows[lane].is_multiple_of(ROW_BYTES.into()))
        {
            self.locate(
                self.actor(at, lane, detail),
                rows[lane],
                ROW_BYTES,
                ROW_BYTES,
            )?;
        }
        let piece = piece_of(detail, rows[0], if transposed { 2 } else { 4 });
        let registers = if let Op::Store(_) = piece.op {
            &detail.args[1..]
        } else {
            &detail.results[..]
        };
        for (tile, rows) in rows.chunks(8).take(count.into()).enumerate() {
            let field = |shift, bits| {
                registers
                    .get(tile)
                    .map(|&pair| Field { pair, shift, bits })
                    .into_iter()
            };
            if transposed {
                for half in 0..2 {
                    let address =
                        |lane: usize| rows[lane % 4 * 2 + half].wrapping_add(lane as u64 / 4 * 2);
                    self.move_piece(at, &piece, address, field(16 * half as u32, 16))?;
                }
            } else {
                let address = |lane: usize| rows[lane / 4].wrapping_add(lane as u64 % 4 * 4);
                self.move_piece(at, &piece, address, field(0, 32))?;
            }
        }
        Ok(())
    }

    pub(super) fn move_fragment(&mut self, at: At, detail: &Detail, fragment: Fragment) -> Flow {
        let operands = |lane| [0, 1].map(|place| self.warp(at).get(detail.args[place], lane));
        let [base, stride] = operands(0);
        if (1..32).any(|lane| operands(lane) != [base, stride]) {
            self.report_mask_misuse(at, detail.inst, MaskMisuse::AddressesDiffer);
        }
        let Fragment {
            shape,
            role,
            ty,
            column_major,
        } = fragment;
        let (bytes, piece) = (
            u64::from(ty.bits() / 8),
            piece_of(detail, base, ty.bits() / 8),
        );
        let strides = if column_major {
            [bytes, stride * bytes]
        } else {
            [stride * bytes, bytes]
        };
        let registers = if let Op::Store(_) = piece.op {
            &detail.args[2..]
        } else {
            &detail.results[..]
        };
        for slot in slots(shape, role, ty) {
            // A fragment of halves holds each register twice.
            let copies = registers
                .iter()
                .skip(slot.register)
                .step_by(shape.registers(role, ty));
            let address = |lane| base.wrapping_add(slot.place(lane, strides));
            self.move_piece(at, &piece, address, copies.map(|&pair| slot.field(pair)))?;
        }
        Ok(())
    }

    /// `movmatrix`
    pub(super) fn transpose(&mut self, at: At, detail: &Detail) {
        let (Some(&result), warp) = (detail.results.first(), self.warp_mut(at)) else {
            return;
        };
        let halves = [0, 16].map(|shift| Field {
            pair: detail.args[0],
            shift,
            bits: 16,
        });
        let words = halves.map(|half| half.read(warp)[0]);
        for half in 0..2 {
            let source = |lane: usize| (lane / 4 % 2, (lane % 4 * 2 + half) * 4 + lane / 8);
            let to = Field {
                pair: result,
                shift: 16 * half as u32,
                bits: 16,
            };
            to.write(
                warp,
                &[
                    Lanes::new(|lane| words[source(lane).0].0[source(lane).1]),
                    Lanes::default(),
                ],
            );
            for lane in 0..32 {
                if let Some(undefined) = halves[source(lane).0].undefined(warp, source(lane).1) {
                    to.undefine(warp, lane, undefined);
                }
            }
        }
    }
}
