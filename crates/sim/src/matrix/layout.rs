//! Where a matrix's elements lie in a warp's registers, as in the PTX ISA's `mma`. `wmma` fragments use the same.

use crate::block::Warp;
use crate::compile::Pair;
use crate::lanes::{Lanes, each};
use crate::undefined::Origin;
use syncwise_ir::{Role, Shape, Ty, mask};

/// The same bits of one register in every lane.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub pair: Pair,
    pub shift: u32,
    pub bits: u8,
}

impl Field {
    pub fn whole(pair: Pair, bits: u8) -> Field {
        Field {
            pair,
            shift: 0,
            bits,
        }
    }

    /// Low and high words.
    #[inline(always)]
    pub fn read(self, warp: &Warp) -> [Lanes; 2] {
        let (low, high) = (
            &warp.regs[self.pair[0] as usize],
            &warp.regs[self.pair[1] as usize],
        );
        let kept = mask(self.bits);
        [
            Lanes::new(|lane| low.0[lane] >> self.shift & kept as u32),
            Lanes::new(|lane| high.0[lane] & (kept >> 32) as u32),
        ]
    }

    /// A register's first field clears the others.
    #[inline(always)]
    pub fn write(self, warp: &mut Warp, [low, high]: &[Lanes; 2]) {
        if self.shift == 0 {
            (
                warp.regs[self.pair[0] as usize],
                warp.regs[self.pair[1] as usize],
            ) = (*low, *high);
            warp.undefined.define(self.pair, u32::MAX);
        } else {
            let word = &mut warp.regs[self.pair[0] as usize];
            *word = Lanes::new(|lane| word.0[lane] | low.0[lane] << self.shift);
        }
    }

    /// The undefined bits of a lane, and their origin.
    pub fn undefined(self, warp: &Warp, lane: usize) -> Option<(u64, Origin)> {
        let (bits, origin) = warp.undefined.get(self.pair, lane)?;
        Some((bits >> self.shift & mask(self.bits), origin)).filter(|&(bits, _)| bits != 0)
    }

    pub fn undefine(self, warp: &mut Warp, lane: usize, (bits, origin): (u64, Origin)) {
        let others = warp
            .undefined
            .get(self.pair, lane)
            .map_or(0, |(others, _)| others);
        warp.undefined
            .mark(self.pair, lane, others | bits << self.shift, origin);
    }

    pub fn copy_to(self, to: Field, warp: &mut Warp) {
        to.write(warp, &self.read(warp));
        for lane in each(warp.undefined.lanes(self.pair)) {
            if let Some(undefined) = self.undefined(warp, lane) {
                to.undefine(warp, lane, undefined);
            }
        }
    }
}

/// One element for each lane.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub register: usize,
    shift: u32,
    bits: u8,
    /// Lane 0's row and column, and what the next lane of a group, and the next group, add to them.
    first: [u32; 2],
    per_lane: [u32; 2],
    per_group: [u32; 2],
}

impl Slot {
    pub fn field(self, pair: Pair) -> Field {
        Field {
            pair,
            shift: self.shift,
            bits: self.bits,
        }
    }

    /// Where a lane's element lies, if rows and columns are this far apart.
    #[inline(always)]
    pub fn place(self, lane: usize, strides: [u64; 2]) -> u64 {
        let distance =
            |[row, column]: [u32; 2]| u64::from(row) * strides[0] + u64::from(column) * strides[1];
        distance(self.first)
            + lane as u64 % 4 * distance(self.per_lane)
            + lane as u64 / 4 * distance(self.per_group)
    }
}

/// A group of four lanes holds a row of an 8-row tile, or for B a column. Registers go down the tiles, then across.
pub(super) fn slots(shape: Shape, role: Role, ty: Ty) -> impl Iterator<Item = Slot> {
    let (rows, columns) = shape.extent(role);
    let tiles = if role == Role::B { columns } else { rows } / 8;
    let packed = (32 / u32::from(ty.bits())).max(1);
    // A lane holds two neighbours of an accumulator, whatever their width.
    let run = if role == Role::Accumulator { 2 } else { packed };
    let orient = move |line: u32, along: u32| {
        if role == Role::B {
            [along, line]
        } else {
            [line, along]
        }
    };
    (0..rows * columns / 32).map(move |index| {
        let tile = index / run;
        Slot {
            register: (index / packed) as usize,
            shift: index % packed * u32::from(ty.bits()),
            bits: ty.bits(),
            first: orient(tile % tiles * 8, tile / tiles * 4 * run + index % run),
            per_lane: orient(0, run),
            per_group: orient(1, 0),
        }
    })
}
