//! Tells whether two kernels are the same instruction for instruction, wherever their lines now are.

use std::hash::{DefaultHasher, Hash, Hasher};
use syncwise_ir::{BarrierKind, Collective, Kernel, Op, Value};

pub fn is_same_code(original: &Kernel, patched: &Kernel) -> bool {
    fingerprint(original, |_| false) == fingerprint(patched, |_| false)
}

/// Whether they differ at most in their plain barriers and fences.
pub(crate) fn differ_only_in_waiting(original: &Kernel, patched: &Kernel) -> bool {
    let only_waits = |op: Op| match op {
        Op::Barrier(barrier) => barrier.kind == BarrierKind::Sync,
        _ => matches!(op, Op::Warp(Collective::Sync) | Op::Fence(_)),
    };
    fingerprint(original, only_waits) == fingerprint(patched, only_waits)
}

fn fingerprint(kernel: &Kernel, is_ignored: fn(Op) -> bool) -> u64 {
    let function = &kernel.function;
    let counts =
        |value: &Value| function.constant(*value).is_none() && !is_ignored(function[*value].op);
    let mut ordinals = vec![0; function.insts.len()];
    for (ordinal, value) in function.values().filter(counts).enumerate() {
        ordinals[value.index()] = ordinal;
    }
    let operand = |value: Value| function.constant(value).ok_or(ordinals[value.index()]);

    let mut hasher = DefaultHasher::new();
    for block in function.block_ids() {
        for inst in function[block]
            .insts
            .iter()
            .filter(|value| counts(value))
            .map(|&value| &function[value])
        {
            match inst.op {
                Op::Address(id) => {
                    let object = &kernel.objects[id.index()];
                    (&object.name, object.address, object.bytes, &object.init).hash(&mut hasher);
                }
                Op::Unmodelled { name, .. } => kernel.unmodelled[name as usize].hash(&mut hasher),
                op => op.hash(&mut hasher),
            }
            inst.bits.hash(&mut hasher);
            inst.args
                .iter()
                .for_each(|&arg| operand(arg).hash(&mut hasher));
        }
        let end = &function[block].end;
        (
            std::mem::discriminant(end),
            end.successors(),
            end.condition().map(operand),
        )
            .hash(&mut hasher);
    }
    hasher.finish()
}
