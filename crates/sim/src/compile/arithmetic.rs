//! The common pure computations, as vector steps on 32-bit words.

use super::plan::is_computed;
use super::{Code, Compiler, Pair, Reg, ZERO};
use syncwise_ir::{Alu, FloatOp, IntOp, Mode, Relation, Ty, Value, mask};

impl Compiler<'_> {
    /// `None` where the computation has no vector form.
    pub(super) fn vector_form(&mut self, value: Value, alu: Alu, args: &[Pair]) -> Option<Pair> {
        let (a, b, c) = (args[0], args[args.len().min(2) - 1], args[args.len() - 1]);
        let needs_high = self.plan.needs_high[value.index()];
        if let Alu::Int(IntOp::Add, ty) = alu
            && ty.bits() >= 32
            && !needs_high
            && let Some(sum) = self.shifted_sum(value, [a[0], b[0]])
        {
            return Some([sum, ZERO]);
        }
        let low = match alu {
            Alu::ZeroExtend => return Some(a),
            Alu::Window(space) => return Some([a[0], self.literal((space.window() >> 32) as u32)]),
            Alu::Concat { low_bits: 32 } => return Some([a[0], b[0]]),
            Alu::SignExtend {
                from: from @ ..=32,
                to,
            } => {
                let word = self.sign_extended(a[0], from);
                let high = if needs_high {
                    self.with_literal(Code::ShrSigned, word, 31)
                } else {
                    ZERO
                };
                return (to <= 32 || to == 64).then(|| [self.cut(word, to), high]);
            }
            Alu::Select if b == [self.literal(1), ZERO] && c == [ZERO; 2] => a[0],
            Alu::Select => {
                return Some([0, 1].map(|word| {
                    if word == 0 || needs_high {
                        self.emit(Code::Select, &[a[0], b[word], c[word]])
                    } else {
                        ZERO
                    }
                }));
            }
            Alu::Int(op, ty) if ty.bits() == 64 => return self.wide(value, op, a, b),
            Alu::Int(IntOp::Abs, Ty::S32) => {
                let negated = self.emit(Code::Sub, &[ZERO, a[0]]);
                self.emit(Code::MaxSigned, &[a[0], negated])
            }
            Alu::Int(op, ty) => self.word(op, ty, a[0], b[0])?,
            Alu::Extract { offset, bits } if offset % 32 + bits <= 32 => {
                let word = a[usize::from(offset / 32)];
                let word = if offset % 32 == 0 {
                    word
                } else {
                    self.with_literal(Code::Shr, word, (offset % 32).into())
                };
                self.cut(word, bits)
            }
            Alu::Concat { low_bits } if self.kernel.function[value].bits <= 32 => {
                let high = self.with_literal(Code::Shl, b[0], low_bits.into());
                self.emit(Code::Or, &[a[0], high])
            }
            Alu::Compare(relation, Ty::F32, false) => {
                let dst = self.register(false);
                self.push(Code::FloatCompare, dst, &[a[0], b[0]], relation.0.into())
            }
            Alu::Compare(relation, ty, _) if !ty.is_float() => {
                self.comparison(relation, ty, a, b)?
            }
            Alu::Float(op, Ty::F32, mode) if mode == Mode::default() => {
                use FloatOp::*;
                let codes = [
                    (Add, Code::FloatAdd),
                    (Sub, Code::FloatSub),
                    (Mul, Code::FloatMul),
                    (Div, Code::FloatDiv),
                    (Fma, Code::FloatFma),
                    (Min, Code::FloatMin),
                    (Max, Code::FloatMax),
                ];
                self.emit(
                    codes.iter().find(|(known, _)| *known == op)?.1,
                    &[a[0], b[0], c[0]],
                )
            }
            Alu::Convert {
                to: Ty::F32,
                from: Ty::S32,
                mode,
            } if mode == Mode::default() => self.emit(Code::FloatOfSigned, &[a[0]]),
            Alu::Convert {
                to: Ty::F32,
                from: Ty::F16,
                mode,
            } if mode == Mode::default() => self.emit(Code::FloatOfHalf, &[a[0]]),
            Alu::Dot {
                pairs: false,
                signed: [true, true],
            } => self.emit(Code::Dot, &[a[0], b[0], c[0]]),
            Alu::Convert {
                to, from: Ty::S32, ..
            } if !to.is_float() && to.bits() < 32 => {
                let largest = mask(to.bits() - u8::from(to.is_signed())) as u32;
                let capped = self.with_literal(Code::MinSigned, a[0], largest);
                let clamped = self.with_literal(
                    Code::MaxSigned,
                    capped,
                    if to.is_signed() { !largest } else { 0 },
                );
                self.cut(clamped, to.bits())
            }
            Alu::Permute => self.emit(Code::Permute, &[a[0], b[0], c[0]]),
            _ => return None,
        };
        Some([low, ZERO])
    }

    fn with_literal(&mut self, code: Code, word: Reg, literal: u32) -> Reg {
        let literal = self.literal(literal);
        self.emit(code, &[word, literal])
    }

    fn cut(&mut self, word: Reg, bits: u8) -> Reg {
        if bits < 32 {
            self.with_literal(Code::And, word, mask(bits) as u32)
        } else {
            word
        }
    }

    fn sign_extended(&mut self, word: Reg, bits: u8) -> Reg {
        if bits >= 32 {
            return word;
        }
        let raised = self.with_literal(Code::Shl, word, (32 - bits).into());
        self.with_literal(Code::ShrSigned, raised, (32 - bits).into())
    }

    fn word(&mut self, op: IntOp, ty: Ty, a: Reg, b: Reg) -> Option<Reg> {
        let (code, may_overflow) = match (op, ty) {
            (IntOp::Add, _) => (Code::Add, true),
            (IntOp::Sub, _) => (Code::Sub, true),
            (IntOp::Mul, _) => (Code::Mul, true),
            (IntOp::Shl, _) => (Code::Shl, true),
            (IntOp::And, _) => (Code::And, false),
            (IntOp::Or, _) => (Code::Or, false),
            (IntOp::Xor, _) => (Code::Xor, false),
            (IntOp::MulHigh, Ty::U32) => (Code::MulHigh, false),
            (IntOp::Shr, Ty::S32) => (Code::ShrSigned, false),
            (IntOp::Min, Ty::S32) => (Code::MinSigned, false),
            (IntOp::Max, Ty::S32) => (Code::MaxSigned, false),
            _ if ty.is_signed() => return None,
            (IntOp::Shr, _) => (Code::Shr, false),
            (IntOp::Min, _) => (Code::Min, false),
            (IntOp::Max, _) => (Code::Max, false),
            _ => return None,
        };
        let word = self.emit(code, &[a, b]);
        Some(if may_overflow {
            self.cut(word, ty.bits())
        } else {
            word
        })
    }

    fn wide(&mut self, value: Value, op: IntOp, a: Pair, b: Pair) -> Option<Pair> {
        use IntOp::*;
        let function = &self.kernel.function;
        let needs_high = self.plan.needs_high[value.index()];
        let distance = function[value]
            .args
            .get(1)
            .and_then(|&arg| function.constant(arg))
            .filter(|distance| (1..32).contains(distance));
        if let (Shr, Some(distance)) = (op, distance) {
            let parts = [
                self.emit(Code::Shr, &[a[0], b[0]]),
                self.with_literal(Code::Shl, a[1], 32 - distance as u32),
            ];
            let is_signed = matches!(
                function[value].op,
                syncwise_ir::Op::Alu(Alu::Int(_, Ty::S64))
            );
            return Some([
                self.emit(Code::Or, &parts),
                self.emit(
                    if is_signed {
                        Code::ShrSigned
                    } else {
                        Code::Shr
                    },
                    &[a[1], b[0]],
                ),
            ]);
        }
        if !matches!(op, Add | Sub | Mul | And | Or | Xor | Shl)
            || (op == Shl && needs_high && distance.is_none())
        {
            return None;
        }
        let low = self.word(op, Ty::U32, a[0], b[0])?;
        let high = match op {
            _ if !needs_high => ZERO,
            Add => self.emit(Code::AddCarry, &[a[1], b[1], low, a[0]]),
            Sub => self.emit(Code::SubBorrow, &[a[1], b[1], a[0], b[0]]),
            Mul if [a[1], b[1]] != [ZERO; 2]
                && function[value]
                    .args
                    .iter()
                    .all(|&arg| is_computed(function, arg))
                && a[0] != ZERO
                && b[0] != ZERO =>
            {
                self.emit(Code::MulPairs, [a, b].as_flattened())
            }
            Mul => {
                let parts = [
                    (Code::MulHigh, a[0], b[0]),
                    (Code::Mul, a[0], b[1]),
                    (Code::Mul, a[1], b[0]),
                ];
                let parts: Vec<Reg> = parts
                    .into_iter()
                    .filter(|part| part.1 != ZERO && part.2 != ZERO)
                    .map(|(code, x, y)| self.emit(code, &[x, y]))
                    .collect();
                parts
                    .into_iter()
                    .reduce(|sum, part| self.emit(Code::Add, &[sum, part]))
                    .unwrap_or(ZERO)
            }
            Shl => {
                let parts = [
                    self.emit(Code::Shl, &[a[1], b[0]]),
                    self.with_literal(Code::Shr, a[0], 32 - distance? as u32),
                ];
                self.emit(Code::Or, &parts)
            }
            _ => self.word(op, Ty::U32, a[1], b[1])?,
        };
        Some([low, high])
    }

    fn comparison(&mut self, relation: Relation, ty: Ty, a: Pair, b: Pair) -> Option<Reg> {
        let [unsigned, signed] = match relation {
            Relation::GT | Relation::GE => return self.comparison(relation.swapped(), ty, b, a),
            Relation::EQ => [Code::Equal; 2],
            Relation::NE => [Code::NotEqual; 2],
            Relation::LT => [Code::Less, Code::LessSigned],
            Relation::LE => [Code::AtMost, Code::AtMostSigned],
            _ => return None,
        };
        let code = if ty.is_signed() { signed } else { unsigned };
        if ty.bits() <= 32 {
            let words = [a[0], b[0]].map(|word| {
                if ty.is_signed() {
                    self.sign_extended(word, ty.bits())
                } else {
                    word
                }
            });
            return Some(self.emit(code, &words));
        }
        let parts = [
            self.emit(Code::Equal, &[a[1], b[1]]),
            self.emit(unsigned, &[a[0], b[0]]),
            self.emit(code, &[a[1], b[1]]),
        ];
        Some(self.emit(Code::Select, &parts))
    }
}
