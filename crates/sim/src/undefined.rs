//! Follows values that have no defined content, bit by bit, until something uses them.

use crate::Outcome;
use crate::compile::{Code, Detail, Pair, Reg, Step};
use crate::execution::{At, Execution, Flow};
use crate::faults::{ThreadsAt, UndefinedUse, UninitShared, Usage, WarpMask};
use crate::lanes::{Lanes, each};
use crate::simd::{Simd, widest};
use crate::vector::steps::permute;
use syncwise_ir::eval::eval;
use syncwise_ir::{Alu, Block, IntOp, Op, Pos, Rule, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Unwritten,
    AbsentLane,
    /// The result of something that is not modelled.
    Opaque,
}

/// Why a value is undefined, and the instruction that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Origin {
    pub kind: Kind,
    pub inst: Value,
}

impl Origin {
    /// A kernel has far fewer than 2^30 instructions.
    #[inline(always)]
    pub fn packed(self) -> u32 {
        self.inst.0 << 2 | self.kind as u32
    }

    #[inline(always)]
    pub fn unpack(word: u32) -> Origin {
        let kind = match word & 3 {
            0 => Kind::Unwritten,
            1 => Kind::AbsentLane,
            _ => Kind::Opaque,
        };
        let inst = Value(word >> 2);
        Origin { kind, inst }
    }
}

/// The undefined bits of a word in each lane, and their origins, packed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Word {
    pub bits: Lanes,
    pub origins: Lanes,
}

impl Word {
    #[inline(always)]
    pub fn new(bits: Lanes, origin: Origin) -> Word {
        let origins = Lanes::splat(origin.packed());
        Word { bits, origins }
    }

    #[inline(always)]
    pub fn blend(&mut self, new: &Word, lanes: u32) {
        let active = Lanes::of_mask(lanes);
        self.bits.blend(&new.bits, &active);
        self.origins.blend(&new.origins, &active);
    }
}

/// Empty until a warp meets its first undefined value.
#[derive(Default)]
pub(crate) struct Undefined {
    /// For each register, the lanes that have undefined bits.
    lanes: Vec<u32>,
    words: Vec<Option<Box<Word>>>,
    /// For each word of the stack.
    pub local: Vec<Option<Box<Word>>>,
}

impl Undefined {
    #[inline(always)]
    pub fn is_tracking(&self) -> bool {
        !self.lanes.is_empty()
    }

    #[inline(always)]
    fn of(&self, reg: Reg) -> u32 {
        self.lanes.get(reg as usize).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn lanes(&self, [low, high]: Pair) -> u32 {
        self.of(low) | self.of(high)
    }

    fn word(&self, reg: Reg, lane: usize) -> Option<(u32, Origin)> {
        let word = self
            .words
            .get(reg as usize)
            .filter(|_| self.of(reg) >> lane & 1 == 1)?
            .as_ref()?;
        Some((word.bits.0[lane], Origin::unpack(word.origins.0[lane])))
    }

    /// The undefined bits of a value, and their origin.
    #[inline(always)]
    pub fn get(&self, pair: Pair, lane: usize) -> Option<(u64, Origin)> {
        match self.lanes(pair) >> lane & 1 {
            0 => None,
            _ => self.undefined_part(pair, lane),
        }
    }

    fn undefined_part(&self, [low, high]: Pair, lane: usize) -> Option<(u64, Origin)> {
        let (low, high) = (self.word(low, lane), self.word(high, lane));
        let bits = |word: Option<(u32, Origin)>| u64::from(word.map_or(0, |(bits, _)| bits));
        low.or(high)
            .map(|(_, origin)| (bits(high) << 32 | bits(low), origin))
    }

    pub fn origin(&self, pair: Pair, lane: usize) -> Option<Origin> {
        self.get(pair, lane).map(|(_, origin)| origin)
    }

    #[inline(always)]
    pub fn define(&mut self, pair: Pair, lanes: u32) {
        for reg in pair {
            if let Some(undefined) = self.lanes.get_mut(reg as usize) {
                *undefined &= !lanes;
            }
        }
    }

    #[inline(always)]
    fn make_room(&mut self, reg: usize) {
        if self.lanes.len() <= reg {
            self.lanes.resize(reg + 1, 0);
            self.words.resize(reg + 1, None);
        }
    }

    #[inline(always)]
    fn mark_word(&mut self, reg: Reg, lane: usize, bits: u32, origin: Origin) {
        let reg = reg as usize;
        if bits != 0 {
            self.make_room(reg);
            self.lanes[reg] |= 1 << lane;
            let word = self.words[reg].get_or_insert_default();
            (word.bits.0[lane], word.origins.0[lane]) = (bits, origin.packed());
        }
    }

    /// Marks bits of these lanes of a register, which were defined.
    #[inline(always)]
    pub fn mark_lanes(&mut self, simd: Simd, reg: Reg, lanes: u32, marks: &Word) {
        let (reg, spoiled) = (reg as usize, simd.nonzero(&marks.bits) & lanes);
        if spoiled != 0 {
            self.make_room(reg);
            self.lanes[reg] |= spoiled;
            self.words[reg]
                .get_or_insert_default()
                .blend(marks, spoiled);
        }
    }

    /// Copies what is undefined in these lanes of a register.
    #[inline(always)]
    pub fn copy_to(&self, reg: Reg, lanes: u32, into: &mut Word) {
        if let Some(Some(word)) = self.words.get(reg as usize) {
            into.blend(word, self.of(reg) & lanes);
        }
    }

    /// Marks bits of a lane that was defined.
    #[inline]
    pub fn mark(&mut self, [low, high]: Pair, lane: usize, bits: u64, origin: Origin) {
        self.mark_word(low, lane, bits as u32, origin);
        self.mark_word(high, lane, (bits >> 32) as u32, origin);
    }

    /// Follows an instruction that is computed lane by lane, before it runs.
    pub fn spread(&mut self, detail: &Detail, regs: &[Lanes], lanes: u32) {
        if !self.is_tracking() {
            return;
        }
        self.define(detail.results[0], lanes);
        let spoiled = detail
            .args
            .iter()
            .fold(0, |any, &arg| any | self.lanes(arg));
        for lane in each(spoiled & lanes) {
            let (mut values, mut masks, mut first_origin) = ([0; 4], [0; 4], None);
            for (place, &arg) in detail.args.iter().enumerate() {
                let [low, high] = arg.map(|reg| u64::from(regs[reg as usize].0[lane]));
                values[place] = high << 32 | low;
                if let Some((bits, origin)) = self.get(arg, lane) {
                    (masks[place], first_origin) = (bits, first_origin.or(Some(origin)));
                }
            }
            if let Some(origin) = first_origin {
                self.mark(
                    detail.results[0],
                    lane,
                    undefined_result(detail.op, values, masks),
                    origin,
                );
            }
        }
    }

    /// Follows a vector step, before it runs.
    #[inline(always)]
    pub fn flow(&mut self, step: &Step, regs: &[Lanes], lanes: u32) {
        let affected = step.src.iter().fold(0, |any, &reg| any | self.of(reg)) & lanes;
        self.define([step.dst; 2], lanes & !affected);
        if affected != 0 {
            widest(
                #[inline(always)]
                |simd| self.flow_lanes(simd, step, regs, affected),
            );
        }
    }

    #[inline(always)]
    fn flow_lanes(&mut self, simd: Simd, step: &Step, regs: &[Lanes], lanes: u32) {
        let mut spoiled = step.src.map(|reg| self.of(reg) & lanes);
        let mut sources = [Lanes::default(); 3];
        for (place, bits) in sources
            .iter_mut()
            .enumerate()
            .filter(|(place, _)| spoiled[*place] != 0)
        {
            if let Some(word) = &self.words[step.src[place] as usize] {
                bits.blend(&word.bits, &Lanes::of_mask(spoiled[place]));
            }
        }
        let [x, y, z] = [0, 1, 2].map(|place| &regs[step.src[place] as usize]);
        let bits = undefined_bits(step.code, &sources, [x, y, z]);
        if step.code == Code::Select {
            // The origin is that of the side which was chosen.
            let first_side = simd.nonzero(x);
            (spoiled[1], spoiled[2]) = (spoiled[1] & first_side, spoiled[2] & !first_side);
        }
        let dst = step.dst as usize;
        self.make_room(dst);
        let mut word = self.words[dst].take().unwrap_or_default();
        // The first operand's origin wins, and the destination may be one of the operands.
        let mut open = lanes;
        for (&reg, spoiled) in step
            .src
            .iter()
            .zip(spoiled)
            .filter(|(_, spoiled)| *spoiled != 0)
        {
            if let Some(source) = &self.words[reg as usize] {
                word.origins
                    .blend(&source.origins, &Lanes::of_mask(spoiled & open));
            }
            open &= !spoiled;
        }
        word.bits.blend(&bits, &Lanes::of_mask(lanes));
        self.words[dst] = Some(word);
        self.lanes[dst] = self.lanes[dst] & !lanes | simd.nonzero(&bits) & lanes & !open;
    }
}

/// Which bits of an instruction's result are undefined. Those that only move bits move the undefined ones alike.
fn undefined_result(op: Op, values: [u64; 4], masks: [u64; 4]) -> u64 {
    use IntOp::{FieldExtract, FieldInsert, Reverse, Shl, Shr};
    let Op::Alu(alu) = op else { return u64::MAX };
    let moved_operands = match alu {
        Alu::Int(Shl | Shr | FieldExtract | Reverse, _)
        | Alu::Extract { .. }
        | Alu::SignExtend { .. } => 1,
        Alu::Int(FieldInsert, _) | Alu::Concat { .. } | Alu::Funnel { .. } => 2,
        Alu::Logic3(_) => {
            let with = |ones: usize| {
                let fill = |place: usize| {
                    if ones >> place & 1 == 1 {
                        masks[place]
                    } else {
                        0
                    }
                };
                eval(
                    alu,
                    std::array::from_fn(|place| values[place] & !masks[place] | fill(place)),
                )
            };
            return (1..8).fold(0, |differing, ones| differing | (with(ones) ^ with(0)));
        }
        _ => return u64::MAX,
    };
    if masks[moved_operands..].iter().any(|&bits| bits != 0) {
        return u64::MAX;
    }
    eval(
        alu,
        std::array::from_fn(|place| {
            if place < moved_operands {
                masks[place]
            } else {
                values[place]
            }
        }),
    )
}

/// A carry takes an undefined bit to all those above it.
fn upwards(bits: u32) -> u32 {
    bits | bits.wrapping_neg()
}

/// Which bits of a step's result are undefined, from those of its operands and their values.
#[inline(always)]
fn undefined_bits(code: Code, [a, b, c]: &[Lanes; 3], [x, y, z]: [&Lanes; 3]) -> Lanes {
    macro_rules! map { (|$($name:ident),*| $body:expr) => { Lanes::new(#[inline(always)] |lane| { $(let $name = $name.0[lane];)* $body }) }; }
    match code {
        Code::Move => *a,
        Code::And => map!(|a, b, x, y| (a | b) & (a | x) & (b | y)),
        Code::Or => map!(|a, b, x, y| (a | b) & (a | !x) & (b | !y)),
        Code::Xor => map!(|a, b| a | b),
        Code::Shl => map!(|a, b, y| if b == 0 { a.unbounded_shl(y) } else { u32::MAX }),
        Code::Add | Code::Sub => map!(|a, b| upwards(a | b)),
        Code::ShlAdd => map!(|a, b, c, y| if b == 0 {
            upwards(a.unbounded_shl(y) | c)
        } else {
            u32::MAX
        }),
        Code::Permute => map!(|a, b, c, z| if c == 0 { permute(a, b, z) } else { u32::MAX }),
        Code::Shr => map!(|a, b, y| if b == 0 { a.unbounded_shr(y) } else { u32::MAX }),
        Code::ShrSigned => map!(|a, b, y| if b == 0 {
            (a as i32 >> y.min(31)) as u32
        } else {
            u32::MAX
        }),
        Code::Mul => map!(|a, b, x, y| if a | x == 0 || b | y == 0 {
            0
        } else {
            u32::MAX
        }),
        Code::Select => map!(|a, b, c, x| match (a, x) {
            (0, 0) => c,
            (0, _) => b,
            _ => u32::MAX,
        }),
        // Words that differ in a defined bit differ, whatever the others hold.
        Code::Equal | Code::NotEqual => map!(|a, b, x, y| u32::from((x ^ y) & !(a | b) == 0)),
        Code::Less | Code::LessSigned | Code::AtMost | Code::AtMostSigned | Code::FloatCompare => {
            Lanes::splat(1)
        }
        _ => Lanes::splat(u32::MAX),
    }
}

impl Execution<'_> {
    pub fn use_condition(&mut self, at: At, step: &Step) -> Flow {
        let pos = self.exe.kernel.function[Block(step.src[3])].end_pos;
        self.use_at(at, [step.src[0]; 2], pos, Usage::Branch)
    }

    /// Checks an operand that steers an instruction.
    #[inline(always)]
    pub fn use_operand(&mut self, at: At, detail: &Detail, place: usize, usage: Usage) -> Flow {
        if !self.warp(at).undefined.is_tracking() {
            return Ok(());
        }
        self.use_at(
            at,
            detail.args[place],
            self.exe.kernel.function[detail.inst].pos,
            usage,
        )
    }

    pub fn use_operands(&mut self, at: At, detail: &Detail, usage: Usage) -> Flow {
        (0..detail.args.len()).try_for_each(|place| self.use_operand(at, detail, place, usage))
    }

    fn use_at(&mut self, at: At, pair: Pair, pos: Pos, usage: Usage) -> Flow {
        for lane in each(self.warp(at).undefined.lanes(pair) & at.lanes) {
            if let Some(origin) = self.warp(at).undefined.origin(pair, lane) {
                self.use_undefined(at.only(1 << lane), origin, pos, usage)?;
            }
        }
        Ok(())
    }

    pub fn use_undefined(&mut self, at: At, origin: Origin, pos: Pos, usage: Usage) -> Flow {
        let rule = match origin.kind {
            Kind::Unwritten => Some(Rule::UninitShared),
            Kind::AbsentLane => Some(Rule::WarpMask),
            Kind::Opaque => None,
        };
        // Only the first use is described.
        if rule.is_some_and(|rule| {
            self.monitors
                .log
                .contains((rule, origin.inst, Some(origin.inst)))
        }) {
            return Ok(());
        }
        let used = UndefinedUse {
            origin: self.pos(origin.inst),
            user: ThreadsAt {
                pos,
                threads: self.threads(at),
            },
            usage,
        };
        match origin.kind {
            Kind::Unwritten => self.report(origin.inst, Some(origin.inst), UninitShared(used)),
            Kind::AbsentLane => self.report(
                origin.inst,
                Some(origin.inst),
                WarpMask::AbsentLaneValue(used),
            ),
            Kind::Opaque => {
                let what = describe(self.exe.kernel, origin.inst);
                let cause = format!("{what} is not modelled, and its result {}", usage.phrase());
                return self.stop(Outcome::Unsupported, origin.inst, cause);
            }
        }
        Ok(())
    }

    /// Gives every result of an instruction an undefined value.
    pub fn undefine_results(&mut self, at: At, detail: &Detail, origin: Origin) {
        let warp = self.warp_mut(at);
        for (number, &pair) in detail.results.iter().enumerate() {
            warp.put_result(detail, number, at.lanes, |_| 0);
            each(at.lanes).for_each(|lane| warp.undefined.mark(pair, lane, u64::MAX, origin));
        }
    }
}

/// Names an instruction whose result is opaque.
pub fn describe(kernel: &syncwise_ir::Kernel, inst: Value) -> &str {
    match kernel.function[inst].op {
        Op::Unmodelled { name, .. } => &kernel.unmodelled[name as usize],
        Op::Matrix(_) | Op::Async(syncwise_ir::Async::TensorCore(_)) => {
            "the arithmetic of this matrix instruction"
        }
        _ => "the data of a copy through a blank tensor map",
    }
}
