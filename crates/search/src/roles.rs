//! What each input is for, judged from how the kernel uses it.

use crate::inputs::{Inputs, Slots, bit};
use rustc_hash::FxHashMap;
use syncwise_ir::{
    Alu, Function, Group, Inst, IntOp, Kernel, Op, Order, Relation, Special, Ty, Value, signed,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Points to elements of this type.
    Buffer(Ty),
    /// Points to memory that atomics update or a loop polls. It always starts at zero.
    Counter,
    Float(Ty),
    Flag,
    /// Decides a branch or a trip count.
    Size,
    /// A size that a doubling or halving loop runs to.
    PowerOfTwo,
    /// The step of a loop that starts at the thread's index, or a barrier's count.
    BlockWidth,
    /// Only scales indices.
    Stride,
    Divisor,
    /// Only moves indices, or shifts.
    Offset,
    Other,
}

pub(crate) const SIZES: &[Role] = &[Role::Size, Role::PowerOfTwo];
pub(crate) const SIZES_AND_DIVISORS: &[Role] = &[Role::Size, Role::PowerOfTwo, Role::Divisor];

impl Role {
    pub fn is_pointer(self) -> bool {
        matches!(self, Role::Buffer(_) | Role::Counter)
    }
}

/// The slots that have each use.
#[derive(Default)]
struct Uses {
    scaling: Slots,
    dividing: Slots,
    shifting: Slots,
    doubling: Slots,
    counting_threads: Slots,
    updated: Slots,
    /// Compared in any way but for equality with a constant.
    ordered: Slots,
    tested: Slots,
    float_types: FxHashMap<usize, Ty>,
    element_bits: FxHashMap<usize, u8>,
    /// Each constant in a comparison, with the scalars on the other side.
    constants: Vec<(Slots, i64)>,
}

/// Without changes of width.
pub(crate) fn plain(function: &Function, mut value: Value) -> Value {
    while let Some((
        Alu::ZeroExtend | Alu::SignExtend { .. } | Alu::Extract { offset: 0, .. },
        &[inner],
    )) = function.alu(value)
    {
        value = inner;
    }
    value
}

/// Whether a value is a loop's variable that is shifted left on each trip.
fn doubles(function: &Function, value: Value) -> bool {
    let phi = plain(function, value);
    let next = function[phi]
        .args
        .last()
        .filter(|_| function[phi].op == Op::Phi);
    matches!(next.and_then(|&next| function.alu(next)), Some((Alu::Int(IntOp::Shl, _), &[base, _])) if base == phi)
}

impl Inputs {
    pub(crate) fn assign_roles(&mut self, kernel: &Kernel) {
        let mut uses = Uses::default();
        for inst in kernel
            .function
            .values()
            .map(|value| &kernel.function[value])
        {
            match inst.op {
                Op::Alu(
                    Alu::Float(_, ty, _) | Alu::Compare(_, ty, _) | Alu::Convert { from: ty, .. },
                ) if ty.is_float() => self.note_floats(&kernel.function, inst, ty, &mut uses),
                Op::Alu(alu) => self.note_arithmetic(kernel, alu, &inst.args, &mut uses),
                _ => self.note_effects(&kernel.function, inst, &mut uses),
            }
        }
        for number in 0..self.slots.len() {
            let declared = self
                .parameter(kernel, number)
                .and_then(|index| kernel.params[index].ty);
            let role = self.role(number, declared.filter(|ty| ty.is_float()), &uses);
            let slot = &mut self.slots[number];
            slot.role = role;
            slot.is_optional = role.is_pointer() && uses.tested & bit(number) != 0;
            for &(slots, constant) in &uses.constants {
                if slots == bit(number) && constant.unsigned_abs() < 1 << 20 {
                    slot.constants.push(constant);
                }
            }
            slot.constants.sort_unstable();
            slot.constants.dedup();
        }
    }

    /// The buffer that a load reads.
    fn loaded_buffer(&self, inst: &Inst) -> Option<usize> {
        let is_load = matches!(inst.op, Op::Load(_));
        let slots = is_load.then(|| self.bases_of(inst.args[0]))?;
        (slots != 0).then(|| slots.trailing_zeros() as usize)
    }

    /// The slot that a value is, give or take its width.
    fn direct(&self, function: &Function, value: Value) -> Slots {
        self.slot(plain(function, value)).map_or(0, bit)
    }

    fn note_floats(&self, function: &Function, inst: &Inst, ty: Ty, uses: &mut Uses) {
        let phis = inst.args.iter().filter(|&&arg| function[arg].op == Op::Phi);
        for &arg in inst
            .args
            .iter()
            .chain(phis.flat_map(|&phi| &function[phi].args))
        {
            let arg = plain(function, arg);
            if let Some(slot) = self.slot(arg).or(self.loaded_buffer(&function[arg])) {
                uses.float_types.insert(slot, ty);
            }
        }
    }

    fn note_effects(&self, function: &Function, inst: &Inst, uses: &mut Uses) {
        uses.element_bits
            .extend(self.loaded_buffer(inst).map(|slot| (slot, inst.bits)));
        if inst
            .op
            .access()
            .is_some_and(|access| access.order != Order::Plain)
        {
            uses.updated |= self.bases_of(inst.args[0]);
        }
        if inst.op.effects().meets == Some(Group::Block) {
            uses.counting_threads |= self.direct(function, inst.args[1]);
        }
    }

    fn note_arithmetic(&self, kernel: &Kernel, alu: Alu, args: &[Value], uses: &mut Uses) {
        let (function, &[left, right]) = (&kernel.function, args) else {
            return;
        };
        let scalars = |value: Value| self.sources[value.index()].scalars;
        let direct = |value: Value| self.direct(function, value);
        let is_carried = function[left].op == Op::Phi
            && kernel.cfg.loop_headed_by(function[left].block).is_some();
        match alu {
            Alu::Int(IntOp::Mul, _) if function.constant(right).is_none() => {
                uses.scaling |= scalars(left) | scalars(right)
            }
            Alu::Int(IntOp::Div | IntOp::Rem, _) => uses.dividing |= scalars(right),
            Alu::Int(IntOp::Shl | IntOp::Shr, _) => uses.shifting |= direct(right),
            Alu::Int(IntOp::MulHigh, _) => uses.shifting |= direct(left) | direct(right),
            Alu::Int(IntOp::Add, _) if is_carried => {
                let first = plain(function, function[left].args[0]);
                if function[first].op == Op::Special(Special::ThreadIdx(0)) {
                    uses.counting_threads |= direct(right);
                }
                uses.scaling |= scalars(right);
            }
            Alu::Compare(relation, ..) => {
                for (counter, bound) in [(left, right), (right, left)] {
                    if doubles(function, counter) {
                        uses.doubling |= direct(bound);
                    }
                }
                let constant = function
                    .constant(right)
                    .map(|bits| signed(bits, function[right].bits));
                uses.constants
                    .extend(constant.map(|constant| (scalars(left), constant)));
                let is_equality = matches!(relation, Relation::EQ | Relation::NE);
                if !is_equality || constant.is_none() || direct(left) == 0 {
                    uses.ordered |= scalars(left) | scalars(right);
                }
                // A pointer in a struct may come in two halves.
                let pointer = match function.alu(left) {
                    Some((Alu::Concat { .. }, &[low, _])) => low,
                    _ => left,
                };
                uses.tested |= self.slot(pointer).map_or(0, bit);
            }
            _ => {}
        }
    }

    fn role(&self, number: usize, declared_float: Option<Ty>, uses: &Uses) -> Role {
        let slot = &self.slots[number];
        let is_in = |set: Slots| set & bit(number) != 0;
        let (steers, addresses) = (is_in(self.steering.scalars), is_in(self.addressing.scalars));
        let is_only_matched = steers
            && !addresses
            && !is_in(uses.ordered | uses.scaling | uses.dividing)
            && uses.constants.iter().any(|&(slots, _)| is_in(slots));
        let integer = Ty::integer(uses.element_bits.get(&number).copied().unwrap_or(32), true);
        match declared_float.or(uses.float_types.get(&number).copied()) {
            _ if slot.role.is_pointer() && is_in(uses.updated) => Role::Counter,
            float if slot.role.is_pointer() => Role::Buffer(float.unwrap_or(integer)),
            Some(ty) => Role::Float(ty),
            _ if is_in(uses.counting_threads) => Role::BlockWidth,
            _ if is_in(uses.shifting) => Role::Offset,
            _ if slot.bits == 8 || is_only_matched => Role::Flag,
            _ if is_in(uses.doubling) => Role::PowerOfTwo,
            _ if steers => Role::Size,
            _ if is_in(uses.dividing) => Role::Divisor,
            _ if addresses && is_in(uses.scaling) => Role::Stride,
            _ if addresses => Role::Offset,
            _ => Role::Other,
        }
    }
}
