//! `mma` and `wmma.mma`. They sum in `f64` and round once, since the hardware's order and rounding are unspecified.
//!
//! The result is worked out in tiles of 8 by 8, whose sums stay in the processor's registers.

use super::layout::{Field, slots};
use crate::block::Warp;
use crate::compile::{Detail, Pair, ZERO};
use crate::execution::{At, Execution};
use crate::lanes::{Lanes, each};
use crate::simd::{Simd, widest};
use crate::undefined::Origin;
use crate::vector::doubles::{Doubles, decode, encode};
use syncwise_ir::{Multiply, Role, Shape, Ty, mask};

/// By row, and then the even columns ahead of the odd ones, as an accumulator's registers have them.
type Tile = [[f64; 8]; 8];

/// A matrix in a warp's registers.
#[derive(Clone, Copy)]
struct Operand<'a> {
    registers: &'a [Pair],
    role: Role,
    ty: Ty,
}

impl Operand<'_> {
    /// Where each lane holds its element with an index. A result that nothing reads has no register.
    #[inline(always)]
    fn field(self, index: usize) -> Option<Field> {
        let start = index * usize::from(self.ty.bits().min(32));
        Some(Field {
            pair: *self.registers.get(start / 32)?,
            shift: start as u32 % 32,
            bits: self.ty.bits(),
        })
    }

    #[inline(always)]
    fn words(self, warp: &Warp, index: usize) -> [Lanes; 2] {
        let zeros = Field::whole([ZERO; 2], 32);
        self.field(index).unwrap_or(zeros).read(warp)
    }

    /// The places of the undefined elements, in row-major order.
    fn undefined(self, warp: &Warp, shape: Shape) -> Vec<(usize, Origin)> {
        let (strides, mut found) = ([shape.extent(self.role).1.into(), 1], Vec::new());
        for slot in slots(shape, self.role, self.ty) {
            let field = slot.field(self.registers[slot.register]);
            for lane in each(warp.undefined.lanes(field.pair)) {
                if let Some((_, origin)) = field.undefined(warp, lane) {
                    found.push((slot.place(lane, strides) as usize, origin));
                }
            }
        }
        found
    }
}

/// Adds the product of one row of A's tiles and one column of B's, given as `[tile, tiles]`.
///
/// A lane holds `RUN` neighbours in each register, so a register's four lanes for a line cover `4 * RUN` steps of K.
#[inline(always)]
fn accumulate<const RUN: usize>(
    simd: Simd,
    warp: &Warp,
    sums: &mut Tile,
    [(a, row), (b, column)]: [(Operand, [usize; 2]); 2],
    depth: usize,
) {
    let by_step = Lanes::new(|lane| {
        let (step, place) = (lane as u32 / 8, lane as u32 % 8);
        (place % 4 * 2 + place / 4) * 4 + step
    });
    for part in 0..depth / (4 * RUN) {
        let [mut left, mut right] = [[[0.0; 32]; RUN]; 2];
        for neighbour in 0..RUN {
            let index = |[tile, tiles]: [usize; 2]| (part * tiles + tile) * RUN + neighbour;
            left[neighbour] = decode(simd, &a.words(warp, index(row)), a.ty);
            let [low, high] = b.words(warp, index(column));
            let words = [simd.permute(&low, &by_step), simd.permute(&high, &by_step)];
            right[neighbour] = decode(simd, &words, b.ty);
        }
        for step in 0..4 * RUN {
            let (lane, neighbour) = (step / RUN, step % RUN);
            let others = right[neighbour].as_chunks::<8>().0[lane];
            for (line, sums) in sums.iter_mut().enumerate() {
                let factor = left[neighbour][4 * line + lane];
                *sums = simd.add_products(*sums, factor, others, RUN > 1);
            }
        }
    }
}

#[inline(always)]
fn compute(simd: Simd, warp: &mut Warp, [a, b, c, d]: [Operand; 4], multiply: Multiply) {
    let Shape { m, n, k } = multiply.shape;
    let (rows, columns) = (usize::from(m / 8), usize::from(n / 8));
    for column in 0..columns {
        for row in 0..rows {
            let (first, mut sums) = (2 * (column * rows + row), Tile::default());
            for odd in 0..2 {
                let values = decode(simd, &c.words(warp, first + odd), c.ty);
                for (line, four) in sums.iter_mut().zip(values.as_chunks::<4>().0) {
                    line.as_chunks_mut().0[odd] = *four;
                }
            }
            let factors = [(a, [row, rows]), (b, [column, columns])];
            match a.ty.bits() {
                8 => accumulate::<4>(simd, warp, &mut sums, factors, k.into()),
                16 => accumulate::<2>(simd, warp, &mut sums, factors, k.into()),
                _ => accumulate::<1>(simd, warp, &mut sums, factors, k.into()),
            }
            for odd in 0..2 {
                let mut values: Doubles = [0.0; 32];
                for (line, four) in sums.iter().zip(values.as_chunks_mut::<4>().0) {
                    *four = line.as_chunks().0[odd];
                }
                if let Some(field) = d.field(first + odd) {
                    field.write(warp, &encode(&values, d.ty, multiply.saturates));
                }
            }
        }
    }
}

/// Makes each element of the result undefined that an undefined element goes into.
#[cold]
fn spoil(warp: &mut Warp, [a, b, c, d]: [Operand; 4], shape: Shape) {
    let [m, n, k] = [shape.m, shape.n, shape.k].map(usize::from);
    let mut origins = vec![None; m * n];
    for (place, origin) in b.undefined(warp, shape) {
        let column = origins.iter_mut().skip(place % n).step_by(n);
        column.for_each(|known| *known = Some(origin));
    }
    for (place, origin) in a.undefined(warp, shape) {
        origins[place / k * n..][..n].fill(Some(origin));
    }
    for (place, origin) in c.undefined(warp, shape) {
        origins[place] = Some(origin);
    }
    for slot in slots(shape, Role::Accumulator, d.ty) {
        let Some(&pair) = d.registers.get(slot.register) else {
            continue;
        };
        for lane in 0..32 {
            if let Some(origin) = origins[slot.place(lane, [n as u64, 1]) as usize] {
                slot.field(pair)
                    .undefine(warp, lane, (mask(d.ty.bits()), origin));
            }
        }
    }
}

impl Execution<'_> {
    pub(super) fn multiply(&mut self, at: At, detail: &Detail, multiply: Multiply) {
        let (Multiply { shape, types, .. }, warp) = (multiply, self.warp_mut(at));
        let mut rest = &detail.args[..];
        let mut next = |role, ty| {
            let registers;
            (registers, rest) = rest.split_at(shape.registers(role, ty));
            Operand {
                registers,
                role,
                ty,
            }
        };
        let result = Operand {
            registers: &detail.results,
            role: Role::Accumulator,
            ty: types[0],
        };
        let operands = [
            next(Role::A, types[1]),
            next(Role::B, types[2]),
            next(Role::Accumulator, types[3]),
            result,
        ];
        widest(
            #[inline(always)]
            |simd| compute(simd, warp, operands, multiply),
        );
        if warp.undefined.is_tracking()
            && detail
                .args
                .iter()
                .any(|&arg| warp.undefined.lanes(arg) != 0)
        {
            spoil(warp, operands, shape);
        }
    }
}
