//! The words that are never negative, given that sums and products do not overflow.

use crate::proof::Analysis;
use cranelift_entity::EntitySet;
use syncwise_ir::{Alu, IntOp, Op, Ranges, Value};

pub fn natural_values(analysis: &Analysis) -> EntitySet<Value> {
    let (function, cfg) = (&analysis.kernel.function, &analysis.kernel.cfg);
    let mut values: Vec<Value> = function.values().collect();
    let given = |value| analysis.fact(value).map(|fact| fact.range);
    let ranges = Ranges::new(function, cfg, &values, &given);
    values.retain(|&value| function[value].bits >= 32);
    let mut naturals = EntitySet::new();
    naturals.extend(values.iter().copied());
    let is_large = |&arg: &Value| {
        function
            .constant(arg)
            .is_some_and(|number| number >= 1 << 24)
    };
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &value in &values {
            let inst = &function[value];
            let operands = match inst.op {
                Op::Phi => Some(&inst.args[..]),
                Op::Alu(Alu::Select) => Some(&inst.args[1..]),
                Op::Alu(Alu::Int(IntOp::Add | IntOp::Mul, _))
                    if !inst.args.iter().any(is_large) =>
                {
                    Some(&inst.args[..])
                }
                _ => None,
            };
            let follows = operands.is_some_and(|args| {
                args.iter().all(|&arg| {
                    naturals.contains(arg)
                        || (inst.op != Op::Phi && ranges.at(cfg, arg, inst.block).low >= 0)
                })
            });
            if !follows && ranges.of(value).low < 0 {
                has_changed |= naturals.remove(value);
            }
        }
    }
    naturals
}
