//! Size arithmetic: values made only of arguments, the launch's registers and moderate constants.
//!
//! PTX does not say whether a sum was signed in the source. Where such a value is read as signed, it is taken to
//! have been, and so not to overflow. Whatever comes from memory or mixes bits is data, and may always wrap.

use cranelift_entity::EntitySet;
use syncwise_ir::{Alu, Function, IntOp, Op, Value, signed};

/// A larger constant is a hash's multiplier or a bit pattern.
const MAX_CONSTANT: u64 = 1 << 24;

pub(crate) struct Sizes {
    data: EntitySet<Value>,
}

impl Sizes {
    pub fn new(function: &Function) -> Sizes {
        let mut data = EntitySet::with_capacity(function.insts.len());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in function.values() {
                let is_data = inputs(function, value)
                    .is_none_or(|inputs| inputs.iter().any(|&input| data.contains(input)));
                changed |= is_data && data.insert(value);
            }
        }
        Sizes { data }
    }

    pub fn contains(&self, value: Value) -> bool {
        !self.data.contains(value)
    }
}

/// The operands that must be sizes for an instruction to give one, or `None` if it never does.
fn inputs(function: &Function, value: Value) -> Option<&[Value]> {
    use IntOp::*;
    let inst = &function[value];
    match inst.op {
        Op::Const(bits) => (signed(bits, inst.bits).unsigned_abs() < MAX_CONSTANT).then_some(&[]),
        Op::Param { .. } | Op::Special(_) if inst.op.is_pure() => Some(&[]),
        Op::Alu(Alu::Select) => Some(&inst.args[1..]),
        Op::Phi
        | Op::Alu(Alu::ZeroExtend | Alu::SignExtend { .. } | Alu::Extract { offset: 0, .. }) => {
            Some(&inst.args)
        }
        Op::Alu(Alu::Int(Add | Sub | Mul | Div | Rem | Shl | Shr | And | Min | Max, _)) => {
            Some(&inst.args)
        }
        _ => None,
    }
}
