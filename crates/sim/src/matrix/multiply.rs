//! `mma` and `wmma.mma`. They sum in `f64` and round once, since the hardware's order and rounding are unspecified.

use super::layout::{Field, slots};
use crate::block::Warp;
use crate::compile::{Detail, Pair};
use crate::execution::{At, Execution};
use crate::lanes::{Lanes, each};
use crate::undefined::Origin;
use crate::vector::narrow::{Brain, Half, Narrow};
use syncwise_ir::eval::{from_f64, number, to_f64};
use syncwise_ir::{Multiply, Role, Rounding, Shape, Ty, mask};

/// Every shape's N is a multiple of this.
const STRIP: usize = 8;

/// An operand in row-major order.
struct Operand {
    values: Vec<f64>,
    /// The places of the undefined elements.
    undefined: Vec<(usize, Origin)>,
}

fn decode(warp: &Warp, field: Field, ty: Ty) -> [f64; 32] {
    let [low, high] = field.read(warp);
    let bits = |lane: usize| u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]);
    match ty {
        Ty::F16 => low.0.map(|bits| Half::widen(bits).into()),
        Ty::Bf16 => low.0.map(|bits| Brain::widen(bits).into()),
        Ty::F32 => low.0.map(|bits| f32::from_bits(bits).into()),
        _ if ty.is_float() => std::array::from_fn(|lane| to_f64(bits(lane), ty)),
        _ => std::array::from_fn(|lane| number(bits(lane), ty) as i64 as f64),
    }
}

fn encode(sum: f64, ty: Ty, saturates: bool) -> u64 {
    match ty {
        Ty::F32 => from_f64(sum, Ty::F32, Rounding::Nearest, saturates),
        _ if ty.is_float() => from_f64(sum, ty, Rounding::Nearest, saturates),
        _ if saturates => (sum as i32 as u32).into(),
        _ => (sum as i64 as u32).into(),
    }
}

fn unpack(warp: &Warp, registers: &[Pair], shape: Shape, role: Role, ty: Ty) -> Operand {
    let (rows, columns) = shape.extent(role);
    let mut operand = Operand {
        values: vec![0.0; (rows * columns) as usize],
        undefined: Vec::new(),
    };
    for slot in slots(shape, role, ty) {
        let field = slot.field(registers[slot.register]);
        let place = |lane| slot.place(lane, [columns.into(), 1]) as usize;
        for (lane, value) in decode(warp, field, ty).into_iter().enumerate() {
            operand.values[place(lane)] = value;
        }
        for lane in each(warp.undefined.lanes(field.pair)) {
            operand.undefined.extend(
                field
                    .undefined(warp, lane)
                    .map(|(_, origin)| (place(lane), origin)),
            );
        }
    }
    operand
}

/// Adds `a * b` to `sums`, a strip of a row at a time, so that the strip stays in the processor's registers.
#[inline(always)]
fn accumulate(
    sums: &mut [f64],
    [a, b]: [&[f64]; 2],
    n: usize,
    add_product: impl Fn(f64, f64, f64) -> f64,
) {
    let k = b.len() / n;
    for (row, factors) in sums.chunks_exact_mut(n).zip(a.chunks_exact(k)) {
        for (number, strip) in row.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
            let mut partial = *strip;
            for (&factor, b_row) in factors.iter().zip(b.chunks_exact(n)) {
                for (sum, &other) in partial
                    .iter_mut()
                    .zip(&b_row.as_chunks::<STRIP>().0[number])
                {
                    *sum = add_product(factor, other, *sum);
                }
            }
            *strip = partial;
        }
    }
}

/// For each element of the result, the origin of an undefined element that goes into it. Empty if there is none.
fn spoiled([a, b, c]: [&Operand; 3], shape: Shape) -> Vec<Option<Origin>> {
    if [a, b, c].iter().all(|operand| operand.undefined.is_empty()) {
        return Vec::new();
    }
    let (n, k, mut origins) = (
        usize::from(shape.n),
        usize::from(shape.k),
        vec![None; c.values.len()],
    );
    for &(place, origin) in &b.undefined {
        origins
            .iter_mut()
            .skip(place % n)
            .step_by(n)
            .for_each(|known| *known = Some(origin));
    }
    for &(place, origin) in &a.undefined {
        origins[place / k * n..][..n].fill(Some(origin));
    }
    for &(place, origin) in &c.undefined {
        origins[place] = Some(origin);
    }
    origins
}

impl Execution<'_> {
    pub(super) fn multiply(&mut self, at: At, detail: &Detail, multiply: Multiply) {
        let (
            Multiply {
                shape,
                types,
                saturates,
            },
            warp,
        ) = (multiply, self.warp_mut(at));
        let mut registers = &detail.args[..];
        let [a, b, mut sums] = [
            (Role::A, types[1]),
            (Role::B, types[2]),
            (Role::Accumulator, types[3]),
        ]
        .map(|(role, ty)| {
            let own;
            (own, registers) = registers.split_at(shape.registers(role, ty));
            unpack(warp, own, shape, role, ty)
        });
        let (origins, n) = (spoiled([&a, &b, &sums], shape), usize::from(shape.n));
        // The product of two narrower numbers is exact, so it needs no fused operation.
        if types[0] == Ty::F64 {
            accumulate(&mut sums.values, [&a.values, &b.values], n, f64::mul_add);
        } else {
            accumulate(&mut sums.values, [&a.values, &b.values], n, |x, y, sum| {
                x * y + sum
            });
        }
        for slot in slots(shape, Role::Accumulator, types[0]) {
            let Some(&pair) = detail.results.get(slot.register) else {
                continue;
            };
            let place = |lane| slot.place(lane, [n as u64, 1]) as usize;
            let bits: [u64; 32] =
                std::array::from_fn(|lane| encode(sums.values[place(lane)], types[0], saturates));
            slot.field(pair).write(
                warp,
                &[0, 32].map(|shift| Lanes::new(|lane| (bits[lane] >> shift) as u32)),
            );
            for lane in (0..32).filter(|_| !origins.is_empty()) {
                if let Some(origin) = origins[place(lane)] {
                    slot.field(pair)
                        .undefine(warp, lane, (mask(types[0].bits()), origin));
                }
            }
        }
    }
}
