//! Video instructions: each element is widened, computed exactly, then clamped, merged or summed.

use super::Decoder;
use super::convert::relation;
use super::opcode::Opcode;
use crate::{Alu, IntOp, Relation, Ty, Value};
use syncwise_ptx::Operand;

/// A register, the width of the parts that its suffix picks, and those parts from the lowest.
fn selection<'a>(operand: &Operand<'a>) -> (Operand<'a>, Option<(u8, Vec<u8>)>) {
    let Operand::Name(name) = operand else {
        return (operand.clone(), None);
    };
    let Some((register, suffix)) = name.split_once('.') else {
        return (operand.clone(), None);
    };
    let parts = suffix
        .bytes()
        .skip(1)
        .rev()
        .map(|digit| digit & 7)
        .collect();
    (
        Operand::Name(register),
        Some((if suffix.starts_with('h') { 16 } else { 8 }, parts)),
    )
}

struct Video<'a> {
    name: &'a str,
    relation: Option<Relation>,
    signed: [bool; 3],
    saturates: bool,
    wraps: bool,
    /// Wide enough for any exact result.
    exact: Ty,
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn video(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let name = opcode.mnemonic.trim_end_matches(['2', '4']);
        let count = opcode.mnemonic[name.len()..].parse().unwrap_or(1u8);
        let relation = opcode.take_with(relation);
        let result_signed = relation.is_none() && opcode.ty()?.is_signed();
        let signed = [
            result_signed,
            opcode.ty()?.is_signed(),
            opcode.ty()?.is_signed(),
        ];
        let wraps = opcode
            .take_one(&[("wrap", true), ("clamp", false)])
            .unwrap_or(false);
        let video = Video {
            name,
            relation,
            signed,
            saturates: opcode.take("sat"),
            wraps,
            exact: if count == 1 { Ty::S64 } else { Ty::S32 },
        };
        let secondary = opcode.take_one(&[
            ("add", IntOp::Add),
            ("min", IntOp::Min),
            ("max", IntOp::Max),
        ]);

        let [(to, written), (a, from_a), (b, from_b)] =
            [operands.first()?, operands.get(1)?, operands.get(2)?].map(selection);
        let [a, b] = self.read_each(&[a, b], Ty::U32)?;
        let mut result = self.read_or(operands.get(3), 0)?;
        let (both, width) = (
            self.concat(&[a, b])?,
            [32, 16, 0, 8].get(usize::from(count) - 1).copied()?,
        );
        let (result_bits, places) = written.unwrap_or((width, (0..count).collect()));
        for place in places {
            let mut element = |picked: &Option<(u8, Vec<u8>)>, base: u8, signed| {
                let (bits, part) = match picked {
                    None => (width, base / width + if count == 1 { 0 } else { place }),
                    Some((bits, parts)) if count == 1 => (*bits, base / bits + parts.first()?),
                    Some((bits, parts)) => (*bits, *parts.get(usize::from(place))?),
                };
                let part = self.extract(
                    both,
                    part.checked_mul(bits).filter(|&offset| offset < 64)?,
                    bits,
                );
                Some(self.resize(part, video.exact.bits(), signed))
            };
            let (left, right) = (
                element(&from_a, 0, signed[1])?,
                element(&from_b, 32, signed[2])?,
            );
            let exact = self.video_element(&video, left, right, result_bits)?;
            result = match secondary {
                Some(op) => {
                    let other = self.resize(result, video.exact.bits(), signed[0]);
                    let combined = self.int(op, video.exact, exact, other);
                    self.extract(combined, 0, 32)
                }
                None => {
                    let start = u32::from(place) * u32::from(result_bits);
                    let low = self.extract(exact, 0, 32);
                    let field = crate::mask(result_bits).unbounded_shl(start);
                    let moved = self.with_constant(IntOp::Shl, Ty::U32, low, start.into());
                    let [new, old] = [(moved, field), (result, !field)]
                        .map(|(word, kept)| self.with_constant(IntOp::And, Ty::U32, word, kept));
                    self.int(IntOp::Or, Ty::U32, new, old)
                }
            };
        }
        self.write(&to, result, false)
    }

    fn video_element(
        &mut self,
        video: &Video,
        left: Value,
        right: Value,
        result_bits: u8,
    ) -> Option<Value> {
        use IntOp::*;
        let (ty, bits) = (video.exact, video.exact.bits());
        let exact = match video.name {
            "vadd" => self.int(Add, ty, left, right),
            "vsub" => self.int(Sub, ty, left, right),
            "vmin" => self.int(Min, ty, left, right),
            "vmax" => self.int(Max, ty, left, right),
            "vabsdiff" => {
                let difference = self.int(Sub, ty, left, right);
                self.alu(Alu::Int(Abs, ty), &[difference], bits)
            }
            "vavrg" => {
                // Halves round away from zero.
                let sum = self.int(Add, ty, left, right);
                let (negative, raised) = (
                    self.with_constant(Shr, ty, sum, u64::from(bits) - 1),
                    self.with_constant(Add, ty, sum, 1),
                );
                let rounded = self.int(Add, ty, raised, negative);
                self.with_constant(Shr, ty, rounded, 1)
            }
            "vset" => {
                let test = self.compare(video.relation?, ty, left, right);
                self.resize(test, bits, false)
            }
            "vshl" | "vshr" if !video.saturates => {
                let distance = self.extract(right, 0, 32);
                let distance = self.with_constant(
                    if video.wraps { And } else { Min },
                    Ty::U32,
                    distance,
                    if video.wraps { 31 } else { 32 },
                );
                self.int(
                    if video.name == "vshl" { Shl } else { Shr },
                    ty,
                    left,
                    distance,
                )
            }
            _ => return None,
        };
        if !video.saturates {
            return Some(exact);
        }
        let clamped = self.saturate(exact, ty, Ty::integer(result_bits, video.signed[0]));
        Some(self.resize(clamped, bits, video.signed[0]))
    }
}
