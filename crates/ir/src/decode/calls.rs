//! Calls, parameters and results. They travel as pieces of bytes, so caller and callee may cut them differently.

use super::opcode::Opcode;
use super::operands::elements;
use super::scope::Binding;
use super::{Call, Decoder, Symbol, type_bits};
use crate::{Op, Terminator, Transient, Ty, Value};
use smallvec::SmallVec;
use syncwise_ptx::{self as ptx, Operand, Statement};

impl<'a> Decoder<'_, 'a> {
    pub(super) fn declare_parameters(&mut self, body: &ptx::Body<'a>) {
        let source = self.source;
        let taken_address = |statement: &Statement<'a>| match statement {
            Statement::Instruction(instruction) => match body.operands(instruction) {
                [_, Operand::Name(name) | Operand::Offset(name, _)] if !name.starts_with('%') => {
                    Some(*name)
                }
                _ => None,
            },
            _ => None,
        };
        let addressed: Vec<&str> = body
            .statements
            .iter()
            .filter(|_| !source.is_kernel)
            .filter_map(taken_address)
            .collect();
        for (index, param) in (0..).zip(&source.params) {
            if param.space == ptx::Space::Reg {
                self.scopes.bind_register(param);
                let value = self.emit(
                    Op::Param { index, offset: 0 },
                    &[],
                    type_bits(param.ty).clamp(1, 64),
                );
                self.write(&Operand::Name(param.name), value, false);
            } else if addressed.contains(&param.name) {
                let object = self.symbol(Symbol::Param(index));
                self.scopes.bind(param.name, Binding::Symbol(object));
            } else {
                self.scopes.bind(param.name, Binding::Param(index));
            }
        }
        for result in &source.returns {
            if result.space == ptx::Space::Reg {
                self.scopes.bind_register(result)
            } else {
                self.scopes.bind_slot(result)
            }
        }
    }

    /// Fills the one block that all returns lead to, and gives the offsets of the pieces returned.
    pub(super) fn emit_return(&mut self) -> Vec<u32> {
        self.block = self.exit;
        if self.source.is_kernel {
            return Vec::new();
        }
        let pieces = self
            .source
            .returns
            .first()
            .and_then(|result| self.pieces(&Operand::Name(result.name), 32));
        let (offsets, values): (Vec<u32>, Vec<Value>) =
            pieces.unwrap_or_default().0.into_iter().unzip();
        self.emit(Op::Transient(Transient::Return), &values, 0);
        offsets
    }

    /// What an argument or result holds, and its size in bytes. A literal has `literal_bits`.
    fn pieces(
        &mut self,
        operand: &Operand<'a>,
        literal_bits: u8,
    ) -> Option<(Vec<(u32, Value)>, u64)> {
        if let Operand::Name(name) = operand {
            if let Some(Binding::Slot(slot)) = self.scopes.lookup(name) {
                let stored = self.scopes.slots[slot].pieces.clone();
                let pieces = stored
                    .into_iter()
                    .map(|(offset, variable)| (offset, self.get(variable)))
                    .collect();
                return Some((pieces, self.scopes.slots[slot].bytes));
            }
            if let Some(variable) = self.register(name) {
                return Some((
                    vec![(0, self.get(variable))],
                    self.widths[variable as usize].div_ceil(8).into(),
                ));
            }
        }
        Some((
            vec![(0, self.read(operand, Ty::integer(literal_bits, false))?)],
            (literal_bits / 8).into(),
        ))
    }

    /// A load from a parameter or from a call's result, or `None` for any other address.
    pub(super) fn receive(
        &mut self,
        from: &Operand<'a>,
        ty: Ty,
        count: u8,
    ) -> Option<SmallVec<[Value; 4]>> {
        let &Operand::Address(name, offset) = from else {
            return None;
        };
        let (binding, offset) = (
            self.scopes.lookup(name)?,
            u32::from(u16::try_from(offset).ok()?),
        );
        let offsets = (0..count).map(|place| offset + u32::from(place * (ty.bits() / 8)));
        match binding {
            Binding::Param(index) => Some(
                offsets
                    .map(|offset| self.emit(Op::Param { index, offset }, &[], ty.bits()))
                    .collect(),
            ),
            Binding::Slot(slot) => {
                // The call's value is not a variable, so it is only sure to be there in its own block.
                let call = self.scopes.slots[slot].call.filter(|call| {
                    self.function[self.block]
                        .insts
                        .iter()
                        .rev()
                        .any(|inst| inst == call)
                })?;
                Some(
                    offsets
                        .map(|offset| {
                            self.emit(
                                Op::Transient(Transient::Received(offset)),
                                &[call],
                                ty.bits(),
                            )
                        })
                        .collect(),
                )
            }
            _ => None,
        }
    }

    /// A store to an argument or to the function's result, or `None` for any other address.
    pub(super) fn send(&mut self, to: &Operand<'a>, values: &[Value]) -> Option<()> {
        let &Operand::Address(name, offset) = to else {
            return None;
        };
        let Binding::Slot(slot) = self.scopes.lookup(name)? else {
            return None;
        };
        let mut offset = u32::from(u16::try_from(offset).ok()?);
        for &value in values {
            let bits = self.bits(value);
            let known = self.scopes.slots[slot]
                .pieces
                .iter()
                .find(|&&(start, variable)| {
                    start == offset && self.widths[variable as usize] == bits
                });
            let variable = known.map(|&(_, variable)| variable).unwrap_or_else(|| {
                let variable = self.variable(bits);
                self.scopes.slots[slot].pieces.push((offset, variable));
                variable
            });
            self.set(variable, value);
            offset += u32::from(bits / 8);
        }
        Some(())
    }

    pub(super) fn call(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        opcode.take("uni");
        let (result, target, rest) = match operands {
            [Operand::List(results), Operand::Name(target), rest @ ..] if results.len() <= 1 => {
                (results.first(), target, rest)
            }
            [Operand::Name(target), rest @ ..] => (None, target, rest),
            _ => return None,
        };
        let callee = self
            .program
            .function_index(target)
            .filter(|_| self.register(target).is_none());
        let mut call = Call {
            callee,
            pieces: Vec::new(),
            param_bytes: Vec::new(),
        };
        let mut args = Vec::new();
        for (index, given) in (0..).zip(
            rest.first()
                .filter(|list| matches!(list, Operand::List(_)))
                .map_or(&[][..], elements),
        ) {
            let (pieces, bytes) = self.pieces(given, 64)?;
            call.param_bytes.push(bytes);
            call.pieces
                .extend(pieces.iter().map(|&(offset, _)| (index, offset)));
            args.extend(pieces.iter().map(|&(_, value)| value));
        }
        if callee.is_none() {
            args.push(self.read(&Operand::Name(target), Ty::U64)?);
        }
        if matches!(*target, "__assertfail" | "__assert_fail") {
            self.emit(Op::AssertFailed, args.get(..1)?, 0);
            self.end(Terminator::Trap);
            return Some(());
        }
        self.calls.push(call);
        let inst = self.emit(
            Op::Transient(Transient::Call(self.calls.len() as u32 - 1)),
            &args,
            0,
        );
        let Some(to @ Operand::Name(name)) = result else {
            return Some(());
        };
        if let Some(Binding::Slot(slot)) = self.scopes.lookup(name) {
            self.scopes.slots[slot].call = Some(inst);
            return Some(());
        }
        let variable = self.register(name)?;
        let value = self.emit(
            Op::Transient(Transient::Received(0)),
            &[inst],
            self.widths[variable as usize],
        );
        self.write(to, value, false)
    }
}
