//! Conversions and comparisons.

use super::Decoder;
use super::opcode::Opcode;
use super::operands::elements;
use crate::eval::from_f64;
use crate::memory::RANK_SHIFT;
use crate::{Alu, Clamp, IntOp, Op, Relation, Rounding, Space, Special, Ty};
use syncwise_ptx::Operand;

pub(super) fn relation(word: &str) -> Option<Relation> {
    let ordered = |word| match word {
        "lt" | "lo" => Some(Relation::LT),
        "eq" => Some(Relation::EQ),
        "gt" | "hi" => Some(Relation::GT),
        "ne" => Some(Relation::NE),
        "ge" | "hs" => Some(Relation::GE),
        "le" | "ls" => Some(Relation::LE),
        "num" => Some(Relation(7)),
        "nan" => Some(Relation::UNORDERED),
        _ => None,
    };
    ordered(word).or_else(|| {
        Some(Relation(
            ordered(word.strip_suffix('u')?)?.0 | Relation::UNORDERED.0,
        ))
    })
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn convert(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (destination, sources) = operands.split_first()?;
        let (to, from, mode) = (opcode.packed()?, opcode.packed()?, opcode.mode());
        let is_resize = !to.ty.is_float() && !from.ty.is_float() && mode.clamp == Clamp::None;
        let mut parts = Vec::new();
        // The first of two sources goes in the upper half.
        for source in sources.iter().rev() {
            parts.push(
                self.elementwise(from, std::slice::from_ref(source), |this, args| {
                    Some(match is_resize {
                        true => this.resize(args[0], to.ty.bits(), from.ty.is_signed()),
                        false => this.alu(
                            Alu::Convert {
                                to: to.ty,
                                from: from.ty,
                                mode,
                            },
                            args,
                            to.ty.bits(),
                        ),
                    })
                })?,
            );
        }
        if opcode.take("pack") && to.ty.bits() != 16 {
            return None;
        }
        let value = self.concat(&parts)?;
        self.write(destination, value, to.ty.is_signed() && parts.len() == 1)
    }

    pub(super) fn comparison(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (to, compared, extra) = (operands.first()?, operands.get(1..3)?, operands.get(3));
        let (relation, flush) = (opcode.take_with(relation)?, opcode.take("ftz"));
        let result = if opcode.mnemonic == "set" {
            Some(opcode.packed()?)
        } else {
            None
        };
        let source = opcode.packed()?;
        let combination =
            match opcode.take_one(&[("and", IntOp::And), ("or", IntOp::Or), ("xor", IntOp::Xor)]) {
                Some(op) => Some((op, self.read(extra?, Ty::Pred)?)),
                None => None,
            };
        let mut tests = Vec::new();
        self.elementwise(source, compared, |this, args| {
            tests.push(this.alu(Alu::Compare(relation, source.ty, flush), args, 1));
            Some(args[0])
        })?;
        if tests.len() < elements(to).len() {
            tests.push(self.with_constant(IntOp::Xor, Ty::Pred, tests[0], 1));
        }
        if let Some((op, other)) = combination {
            tests
                .iter_mut()
                .for_each(|test| *test = self.int(op, Ty::Pred, *test, other));
        }
        let Some(result) = result else {
            return elements(to)
                .iter()
                .zip(tests)
                .try_for_each(|(to, test)| self.write(to, test, false));
        };
        let truth = if result.ty.is_float() {
            from_f64(1.0, result.ty, Rounding::Nearest, false)
        } else {
            u64::MAX
        };
        let bits = (result.register().bits() / source.count).max(1);
        tests
            .iter_mut()
            .for_each(|test| *test = self.constant_if(*test, truth, bits));
        let value = self.concat(&tests)?;
        self.write(to, value, false)
    }

    pub(super) fn address_space(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (to, from) = (operands.first()?, operands.get(1)?);
        let is_cluster_wide = opcode.take("shared::cluster");
        let (space, ty, narrows) = (
            opcode.space().or(is_cluster_wide.then_some(Space::Shared)),
            opcode.ty().unwrap_or(Ty::U64),
            opcode.take("to"),
        );
        if self.sets_frame_pointer(to) {
            return Some(());
        }
        let address = self.read(from, ty)?;
        let value = match opcode.mnemonic {
            "isspacep" if space? == Space::Shared && !is_cluster_wide => {
                let rank = self.emit(Op::Special(Special::ClusterRank), &[], 32);
                let own_block = self.with_constant(IntOp::Add, Ty::U32, rank, 1);
                self.alu(Alu::InSpace(Space::Shared), &[address, own_block], 1)
            }
            "isspacep" => self.alu(Alu::InSpace(space?), &[address], 1),
            "cvta" if narrows && space? == Space::Shared => self.resize(address, 32, false),
            "cvta" if narrows => address,
            // An offset that was widened by hand has lost its window.
            "cvta" if matches!(space?, Space::Local | Space::Param) => {
                self.alu(Alu::Window(space?), &[address], 64)
            }
            "cvta" => self.generic(address, space),
            "mapa" => {
                let args = [
                    self.generic(address, Some(Space::Shared)),
                    self.read(operands.get(2)?, Ty::U32)?,
                ];
                let mapped = self.emit(Op::MapShared, &args, 64);
                if space.is_some() {
                    self.extract(mapped, 0, 32)
                } else {
                    mapped
                }
            }
            _ => {
                let offset = self.resize(address, 32, false);
                let named = self.with_constant(IntOp::Shr, Ty::U32, offset, RANK_SHIFT.into());
                let (is_remote, remote) = (
                    self.is_set(named),
                    self.with_constant(IntOp::Sub, Ty::U32, named, 1),
                );
                let own = self.emit(Op::Special(Special::ClusterRank), &[], 32);
                self.select(is_remote, remote, own)
            }
        };
        self.write(to, value, false)
    }
}
