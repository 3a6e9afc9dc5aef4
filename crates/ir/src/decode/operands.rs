//! Reading and writing operands, and `mov`.

use super::opcode::Opcode;
use super::scope::Binding;
use super::{Decoder, Symbol};
use crate::eval::from_f64;
use crate::{Alu, IntOp, Op, Relation, Rounding, Space, Special, Ty, Value};
use syncwise_ptx::Operand;

/// A vector's elements, a pair's halves, or the operand itself.
pub(super) fn elements<'o, 'a>(operand: &'o Operand<'a>) -> &'o [Operand<'a>] {
    match operand {
        Operand::Vector(items) | Operand::List(items) | Operand::Indexed(items) => items,
        Operand::Pair(pair) => &pair[..],
        single => std::slice::from_ref(single),
    }
}

/// The bits of a literal, as an instruction of that type reads it.
pub(crate) fn literal(operand: &Operand, ty: Ty) -> Option<u64> {
    Some(match (operand, ty) {
        (Operand::Int(value), Ty::Pred) => (*value != 0).into(),
        (Operand::Int(value), Ty::F32 | Ty::F64) => {
            from_f64(*value as f64, ty, Rounding::Nearest, false)
        }
        (Operand::Int(value), _) => *value as u64,
        (Operand::F32(bits), Ty::F64) => f64::from(f32::from_bits(*bits)).to_bits(),
        (Operand::F32(bits), _) => (*bits).into(),
        (Operand::F64(bits), _) if ty.is_float() => {
            from_f64(f64::from_bits(*bits), ty, Rounding::Nearest, false)
        }
        (Operand::F64(bits), _) => *bits,
        _ => return None,
    })
}

fn special(name: &str) -> Option<Special> {
    let (stem, axis) = name
        .split_once('.')
        .map_or((name, Some(0)), |(stem, axis)| (stem, "xyz".find(axis)));
    let axis = axis? as u8;
    Some(match stem {
        "%tid" => Special::ThreadIdx(axis),
        "%ntid" => Special::BlockDim(axis),
        "%ctaid" => Special::BlockIdx(axis),
        "%nctaid" => Special::GridDim(axis),
        "%clusterid" => Special::ClusterIdx(axis),
        "%nclusterid" => Special::ClusterCount(axis),
        "%cluster_ctaid" => Special::BlockInCluster(axis),
        "%cluster_nctaid" => Special::ClusterDim(axis),
        "%cluster_ctarank" => Special::ClusterRank,
        "%cluster_nctarank" => Special::ClusterSize,
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%dynamic_smem_size" => Special::DynamicSharedBytes,
        "%reserved_smem_offset_1" => Special::ReservedShared,
        "%envreg1" => Special::GridWorkspace { high: true },
        "%envreg2" => Special::GridWorkspace { high: false },
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => Special::Clock,
        _ => return None,
    })
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn read(&mut self, operand: &Operand<'a>, ty: Ty) -> Option<Value> {
        let value = match operand {
            Operand::Name(name) => self.named(name, 0)?,
            Operand::Offset(name, offset) => self.named(name, *offset)?,
            Operand::Negated(name) if ty == Ty::Pred => {
                let predicate = self.read(&Operand::Name(name), ty)?;
                self.with_constant(IntOp::Xor, ty, predicate, 1)
            }
            Operand::Vector(items) if items.len() == 1 => self.read(&items[0], ty)?,
            _ => self.constant(literal(operand, ty)?, ty.bits()),
        };
        Some(self.resize(value, ty.bits(), false))
    }

    pub(super) fn read_each<const N: usize>(
        &mut self,
        operands: &[Operand<'a>],
        ty: Ty,
    ) -> Option<[Value; N]> {
        let operands: &[Operand; N] = operands.try_into().ok()?;
        let mut values = [Value(0); N];
        for (value, operand) in values.iter_mut().zip(operands) {
            *value = self.read(operand, ty)?;
        }
        Some(values)
    }

    pub(super) fn read_or(&mut self, operand: Option<&Operand<'a>>, default: i64) -> Option<Value> {
        self.read(operand.unwrap_or(&Operand::Int(default)), Ty::U32)
    }

    /// Every register and address in an operand.
    pub(super) fn read_all(&mut self, operand: &Operand<'a>, into: &mut Vec<Value>) {
        match operand {
            Operand::Name(name)
            | Operand::Negated(name)
            | Operand::Address(name, _)
            | Operand::Offset(name, _) => {
                into.extend(self.named(name, 0));
            }
            Operand::Vector(_) | Operand::List(_) | Operand::Indexed(_) | Operand::Pair(_) => {
                elements(operand)
                    .iter()
                    .for_each(|item| self.read_all(item, into));
            }
            _ => {}
        }
    }

    pub(super) fn offset_by(&mut self, base: Value, offset: i64) -> Value {
        if offset == 0 {
            base
        } else {
            self.with_constant(
                IntOp::Add,
                Ty::integer(self.bits(base), false),
                base,
                offset as u64,
            )
        }
    }

    /// A register's value, or a variable's address in its own space.
    fn named(&mut self, name: &str, offset: i64) -> Option<Value> {
        let base = if let Some(variable) = self.register(name) {
            self.get(variable)
        } else if let Some(Binding::Frame) = self.scopes.lookup(name) {
            return Some(self.frame_address(offset));
        } else if let Some((address, space)) = self.variable_address(name) {
            if space == Space::Shared {
                self.extract(address, 0, 32)
            } else {
                address
            }
        } else if let Some(function) = self.program.function_index(name) {
            self.constant(crate::program::function_address(function), 64)
        } else {
            self.special(name)?
        };
        Some(self.offset_by(base, offset))
    }

    fn variable_address(&mut self, name: &str) -> Option<(Value, Space)> {
        let object = match self.scopes.lookup(name) {
            Some(Binding::Symbol(object)) => object,
            Some(Binding::Param(index)) => self.symbol(Symbol::Param(index)),
            Some(_) => return None,
            None => self.symbol(Symbol::Variable {
                function: None,
                index: *self.program.variables.get(name)?,
            }),
        };
        let space = match self.symbols[object.index()] {
            Symbol::Variable { function, index } => {
                crate::kernel::space_of(self.program.variable(function, index))
            }
            Symbol::Stack { .. } | Symbol::Param(_) => Space::Local,
        };
        Some((self.emit(Op::Address(object), &[], 64), space))
    }

    fn special(&mut self, name: &str) -> Option<Value> {
        let Some(relation) = name.strip_prefix("%lanemask_") else {
            let special = special(name)?;
            return Some(self.emit(
                Op::Special(special),
                &[],
                if special == Special::Clock { 64 } else { 32 },
            ));
        };
        let (first, below, inverted) = match relation {
            "eq" => (1, false, false),
            "lt" | "ge" => (1, true, relation == "ge"),
            _ => (2, true, relation == "gt"),
        };
        let (first, lane) = (
            self.constant(first, 32),
            self.emit(Op::Special(Special::Lane), &[], 32),
        );
        let bit = self.int(IntOp::Shl, Ty::U32, first, lane);
        let lanes = self.with_constant(IntOp::Sub, Ty::U32, bit, below.into());
        Some(self.with_constant(
            IntOp::Xor,
            Ty::U32,
            lanes,
            if inverted { u64::MAX } else { 0 },
        ))
    }

    /// The generic address of a memory operand.
    pub(super) fn address(&mut self, operand: &Operand<'a>, space: Option<Space>) -> Option<Value> {
        let &Operand::Address(name, offset) = operand else {
            return None;
        };
        if let Some((base, _)) = self.variable_address(name) {
            return Some(self.offset_by(base, offset));
        }
        let address = if name.is_empty() {
            self.constant(offset as u64, 64)
        } else {
            self.named(name, offset)?
        };
        Some(self.generic(address, space))
    }

    /// Only shared addresses differ from generic ones here, and those that were cut to 32 bits.
    pub(super) fn generic(&mut self, address: Value, space: Option<Space>) -> Value {
        match space {
            Some(space) if space == Space::Shared || self.bits(address) < 64 => {
                self.alu(Alu::Window(space), &[address], 64)
            }
            _ => self.resize(address, 64, false),
        }
    }

    /// Extends the value to the register's width.
    pub(super) fn write(
        &mut self,
        operand: &Operand<'a>,
        value: Value,
        signed: bool,
    ) -> Option<()> {
        let [Operand::Name(name)] = elements(operand) else {
            return None;
        };
        if *name != "_" {
            let variable = self.register(name)?;
            let value = self.resize(value, self.widths[variable as usize], signed);
            self.set(variable, value);
        }
        Some(())
    }

    /// Writes the results of an instruction that has several, in order, to the registers of an operand.
    pub(super) fn write_results(&mut self, inst: Value, operand: &Operand<'a>) {
        let mut results = Vec::new();
        for (number, item) in (0..).zip(elements(operand).iter().flat_map(elements)) {
            let (Operand::Name(name) | Operand::Negated(name)) = item else {
                continue;
            };
            let name = if self.register(name).is_some() {
                name
            } else {
                name.split('.').next().unwrap_or(name)
            };
            for variable in [false, true]
                .map(|high| self.register_half(name, high))
                .into_iter()
                .flatten()
            {
                results.push((
                    variable,
                    self.emit(Op::Result(number), &[inst], self.widths[variable as usize]),
                ));
            }
        }
        results
            .into_iter()
            .for_each(|(variable, result)| self.set(variable, result));
    }

    pub(super) fn read_wide(&mut self, operand: &Operand<'a>) -> Option<[Value; 2]> {
        let Operand::Name(name) = operand else {
            return self.read_each(elements(operand), Ty::U64);
        };
        let halves = [
            self.register_half(name, false)?,
            self.register_half(name, true)?,
        ];
        Some(halves.map(|half| self.get(half)))
    }

    pub(super) fn write_wide(&mut self, operand: &Operand<'a>, halves: [Value; 2]) -> Option<()> {
        for (place, half) in halves.into_iter().enumerate() {
            match elements(operand) {
                [Operand::Name(name)] => self
                    .register_half(name, place == 1)
                    .map(|variable| self.set(variable, half))?,
                items => self.write(items.get(place)?, half, false)?,
            }
        }
        Some(())
    }

    pub(super) fn mov(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        let [to, from] = operands else { return None };
        if self.sets_frame_pointer(to) {
            opcode.discard_rest();
            return Some(());
        }
        if opcode.take("b128") {
            let halves = self.read_wide(from)?;
            return self.write_wide(to, halves);
        }
        let ty = opcode.ty()?;
        let part = |items: &[Operand]| {
            Some(Ty::integer(ty.bits() / items.len() as u8, false))
                .filter(|part| part.bits() as usize * items.len() == ty.bits() as usize)
        };
        match (to, from) {
            (Operand::Vector(items), _) if (2..=8).contains(&items.len()) => {
                let (whole, bits) = (self.read(from, ty)?, part(items)?.bits());
                for (place, item) in (0..).zip(items) {
                    let value = self.extract(whole, place * bits, bits);
                    self.write(item, value, false)?;
                }
                Some(())
            }
            (_, Operand::Vector(items)) if (2..=8).contains(&items.len()) => {
                let parts: Option<Vec<Value>> = items
                    .iter()
                    .map(|item| self.read(item, part(items)?))
                    .collect();
                let whole = self.concat(&parts?)?;
                self.write(to, whole, false)
            }
            _ => {
                let value = self.read(from, ty)?;
                self.write(to, value, false)
            }
        }
    }

    pub(super) fn sets_frame_pointer(&self, to: &Operand<'a>) -> bool {
        matches!(to, Operand::Name(name @ ("%SP" | "%SPL")) if matches!(self.scopes.lookup(name), Some(Binding::Frame)))
    }

    pub(super) fn is_set(&mut self, value: Value) -> Value {
        let zero = self.constant(0, self.bits(value));
        self.compare(
            Relation::NE,
            Ty::integer(self.bits(value), false),
            value,
            zero,
        )
    }

    /// `yes` or zero.
    pub(super) fn constant_if(&mut self, condition: Value, yes: u64, bits: u8) -> Value {
        let [yes, no] = [yes, 0].map(|value| self.constant(value, bits));
        self.select(condition, yes, no)
    }
}
