//! The operands of a matrix product as numbers, and their product.
//!
//! Sums are formed in `f64` and rounded once for each instruction. The hardware drops low bits as it adds.

use crate::block::Warp;
use crate::compile::Pair;
use crate::lanes::Lanes;
use crate::memory::Content;
use crate::simd::widest;
use crate::undefined::Origin;
use crate::vector::float::canonical;
use syncwise_ir::eval::{from_f64, number, to_f64};
use syncwise_ir::{Rounding, Ty, mask};

/// A's rows or B's columns, which are both called lines here.
#[derive(Clone)]
pub(super) struct Operand {
    pub lines: usize,
    pub depth: usize,
    /// All lines' first elements, then their second ones, and so on.
    values: Vec<f64>,
    /// For each line, where an undefined element of it came from.
    undefined: Vec<Option<Origin>>,
    is_zero: bool,
    is_finite: bool,
}

/// The bits that an element takes where it is not padded.
pub(super) fn packed_bits(ty: Ty) -> u32 {
    match ty {
        Ty::E2m3 | Ty::E3m2 => 6,
        _ => ty.bits().into(),
    }
}

pub(super) fn value_of(bits: u64, ty: Ty) -> f64 {
    if ty.is_float() {
        to_f64(bits, ty)
    } else {
        number(bits, ty) as f64
    }
}

pub(super) fn bits_of(sum: f64, ty: Ty, saturates: bool) -> u64 {
    match ty {
        Ty::S32 if saturates => (sum as i32 as u32).into(),
        Ty::S32 => sum as i64 as u64 & mask(32),
        _ => from_f64(sum, ty, Rounding::Nearest, false),
    }
}

pub(super) fn field(word: Content, start: u32, bits: u32) -> Content {
    let cut = |word: u64| word >> start & mask(bits as u8);
    let undefined = word.undefined.map(|(bits, origin)| (cut(bits), origin));
    Content {
        value: cut(word.value),
        undefined: undefined.filter(|&(bits, _)| bits != 0),
    }
}

/// How elements lie in a register, or in a cell of tensor memory.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    pub ty: Ty,
    /// The bits from one element to the next.
    pub room: u32,
}

impl Packing {
    pub fn per_word(self) -> usize {
        (32 / self.room) as usize
    }

    /// Four bits that have a byte to themselves lie in the middle of its low six.
    pub fn element(self, word: Content, place: usize) -> Content {
        let padding = if (self.ty, self.room) == (Ty::E2m1, 8) {
            2
        } else {
            0
        };
        field(
            word,
            place as u32 * self.room + padding,
            packed_bits(self.ty),
        )
    }
}

pub(super) fn register(warp: &Warp, pair: Pair, lane: usize) -> Content {
    Content {
        value: warp.word(pair).0[lane].into(),
        undefined: warp.undefined.get(pair, lane),
    }
}

impl Operand {
    pub fn zeros(lines: usize, depth: usize) -> Operand {
        Operand {
            lines,
            depth,
            values: vec![0.0; lines * depth],
            undefined: vec![None; lines],
            is_zero: true,
            is_finite: true,
        }
    }

    /// From a warp's registers: four for 16 lines, or two for 8. A group of four lanes holds a line.
    pub fn of_registers(warp: &Warp, registers: &[Pair], packing: Packing) -> Operand {
        let (halves, per_word) = (registers.len() / 2, packing.per_word());
        let mut operand = Operand::zeros(8 * halves, 8 * per_word);
        for (number, &pair) in registers.iter().enumerate() {
            for lane in 0..32 {
                let word = register(warp, pair, lane);
                let (line, start) = (
                    lane / 4 + number % halves * 8,
                    (number / halves * 4 + lane % 4) * per_word,
                );
                for place in 0..per_word {
                    operand.set(
                        line,
                        start + place,
                        packing.element(word, place),
                        packing.ty,
                    );
                }
            }
        }
        operand
    }

    #[inline]
    pub fn set(&mut self, line: usize, place: usize, element: Content, ty: Ty) {
        if let Some((_, origin)) = element.undefined {
            self.undefined[line].get_or_insert(origin);
        } else if element.value != 0 {
            let value = value_of(element.value, ty);
            self.values[place * self.lines + line] = value;
            (self.is_zero, self.is_finite) = (false, self.is_finite && value.is_finite());
        }
    }

    /// Multiplies one of the equal parts of a line by its scale.
    pub fn scale(&mut self, line: usize, (part, parts): (usize, usize), scale: Content, ty: Ty) {
        if let Some((_, origin)) = scale.undefined {
            self.undefined[line].get_or_insert(origin);
        }
        // A scale of E4M3 has no sign.
        let (factor, length) = (value_of(scale.value, ty).abs(), self.depth / parts);
        for place in part * length..(part + 1) * length {
            self.values[place * self.lines + line] *= factor;
        }
        self.is_finite &= factor.is_finite();
        self.is_zero &= self.is_finite;
    }

    /// The lines of both, this one's first.
    pub fn beside(&self, other: &Operand) -> Operand {
        let pairs = self
            .values
            .chunks(self.lines)
            .zip(other.values.chunks(other.lines));
        Operand {
            lines: self.lines + other.lines,
            depth: self.depth,
            values: pairs
                .flat_map(|(left, right)| left.iter().chain(right))
                .copied()
                .collect(),
            undefined: [&self.undefined[..], &other.undefined].concat(),
            is_zero: self.is_zero && other.is_zero,
            is_finite: self.is_finite && other.is_finite,
        }
    }

    /// Sets `sums` to the products of one of its lines with some lines of B, from `first` on.
    pub fn multiply_line(&self, line: usize, b: &Operand, first: usize, sums: &mut [f64]) {
        sums.fill(0.0);
        if b.is_zero && self.is_finite {
            return;
        }
        let factors = self.values[line..].iter().step_by(self.lines);
        widest(
            #[inline(always)]
            |_| {
                for (&factor, others) in factors.zip(b.values.chunks_exact(b.lines)) {
                    if factor != 0.0 || !b.is_finite {
                        for (sum, other) in sums.iter_mut().zip(&others[first..]) {
                            *sum += factor * other;
                        }
                    }
                }
            },
        );
    }

    pub fn undefined(&self, line: usize) -> Option<Origin> {
        self.undefined[line]
    }
}

/// How a product joins D.
#[derive(Clone, Copy)]
pub(super) struct Accumulation {
    pub ty: Ty,
    /// The factors of the product and of the old D. The latter is 0 if D is not read.
    pub weights: [f64; 2],
    pub saturates: bool,
}

impl Accumulation {
    #[inline(always)]
    fn sum(self, product: f64, old: f64) -> f64 {
        let [weight, old_weight] = self.weights;
        let kept = if old_weight == 0.0 {
            0.0
        } else {
            old_weight * old
        };
        // The hardware's sums have no negative zero.
        weight * product + kept + 0.0
    }

    /// `spoiled` is the origin of an undefined element that went into the product.
    #[inline]
    pub fn add(self, product: f64, spoiled: Option<Origin>, old: Content) -> Content {
        let sum = self.sum(product, value_of(old.value, self.ty));
        let kept = old.undefined.filter(|_| self.weights[1] != 0.0);
        let spoiled = spoiled.or(kept.map(|(_, origin)| origin));
        Content {
            value: bits_of(sum, self.ty, self.saturates),
            undefined: spoiled.map(|origin| (mask(self.ty.bits()), origin)),
        }
    }

    /// The usual case of [`Self::add_to_registers`], a register at a time. `products` has the 16 rows.
    #[inline(always)]
    fn add_singles(self, warp: &mut Warp, products: &[f64], [old, new]: [&[Pair]; 2]) {
        let columns = products.len() / 16;
        for (index, (&old, &new)) in old.iter().zip(new).enumerate() {
            let mut own = [0.0; 32];
            for (group, four) in own.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let start = (group + index / 2 % 2 * 8) * columns + index / 4 * 8 + index % 2;
                let row = &products[start..start + 7];
                *four = [row[0], row[2], row[4], row[6]];
            }
            let before = *warp.word(old);
            warp.regs[new[0] as usize] = Lanes::new(
                #[inline(always)]
                |lane| {
                    let old = f32::from_bits(before.0[lane]);
                    canonical(self.sum(own[lane], old.into()) as f32)
                },
            );
            warp.undefined.define(new, u32::MAX);
        }
    }

    /// Adds the product of B and 16 lines of A, from `first` on, to a warp's registers.
    ///
    /// Each lane holds two neighbours of a row and then those 8 rows down, for one group of 8 columns after another.
    pub fn add_to_registers(
        self,
        warp: &mut Warp,
        (a, first): (&Operand, usize),
        b: &Operand,
        [old, new]: [&[Pair]; 2],
    ) {
        let mut sums = vec![0.0; 16 * b.lines];
        for (row, sums) in sums.chunks_mut(b.lines).enumerate() {
            a.multiply_line(first + row, b, 0, sums);
        }
        let is_defined = a.undefined.iter().chain(&b.undefined).all(Option::is_none)
            && old.iter().all(|&pair| warp.undefined.lanes(pair) == 0);
        if is_defined && self.ty == Ty::F32 {
            return widest(
                #[inline(always)]
                |_| self.add_singles(warp, &sums, [old, new]),
            );
        }
        let bits = u32::from(self.ty.bits());
        let per_word = (32 / bits) as usize;
        let mut words = Vec::with_capacity(32 * new.len());
        for (number, &pair) in old.iter().take(new.len()).enumerate() {
            for lane in 0..32 {
                let (before, mut after) = (register(warp, pair, lane), Content::default());
                for place in 0..per_word {
                    let index = number * per_word + place;
                    let (row, column) = (
                        lane / 4 + index / 2 % 2 * 8,
                        index / 4 * 8 + lane % 4 * 2 + index % 2,
                    );
                    let (start, spoiled) = (
                        place as u32 * bits,
                        a.undefined(first + row).or(b.undefined(column)),
                    );
                    let sum = self.add(
                        sums[row * b.lines + column],
                        spoiled,
                        field(before, start, bits),
                    );
                    after.value |= sum.value << start;
                    if let Some((bits, origin)) = sum.undefined {
                        after.undefined.get_or_insert((0, origin)).0 |= bits << start;
                    }
                }
                words.push(after);
            }
        }
        for (&pair, words) in new.iter().zip(words.chunks(32)) {
            set_register(warp, pair, words);
        }
    }
}

/// Sets all 32 lanes.
pub(super) fn set_register(warp: &mut Warp, pair: Pair, words: &[Content]) {
    warp.undefined.define(pair, u32::MAX);
    for (lane, word) in words.iter().enumerate() {
        warp.put(pair, lane, word.value);
        if let Some((bits, origin)) = word.undefined {
            warp.undefined.mark(pair, lane, bits, origin);
        }
    }
}
