//! Gives the most common accesses and barriers steps of their own, which the inner loop runs without leaving.

use super::{Code, Executable, ZERO};
use syncwise_ir::{BarrierKind, Op, Order, Space};

/// Registers must have been allocated.
pub(super) fn word_accesses(executable: &mut Executable) {
    for step in &mut executable.steps {
        if !matches!(step.code, Code::Load | Code::Store) {
            continue;
        }
        let detail = &executable.details[step.aux as usize];
        let (Op::Load(access) | Op::Store(access)) = detail.op else {
            continue;
        };
        if (access.bytes, access.align) != (4, 4)
            || access.order != Order::Plain
            || detail.strength.is_some()
        {
            continue;
        }
        (step.code, step.dst) = match (step.code, access.space) {
            (Code::Load, Some(Space::Shared)) if detail.is_quiet => {
                (Code::LoadQuiet, detail.results[0][0])
            }
            (Code::Load, Some(Space::Shared)) => (Code::LoadShared, detail.results[0][0]),
            (Code::Load, Some(Space::Local)) => (Code::LoadLocal, detail.results[0][0]),
            (_, Some(Space::Shared)) => (Code::StoreShared, detail.args[1][0]),
            (_, Some(Space::Local)) => (Code::StoreLocal, detail.args[1][0]),
            _ => continue,
        };
        step.src[0] = detail.args[0][0];
        step.set_bounds(detail.bounds);
    }
}

pub(super) fn plain_barriers(executable: &mut Executable) {
    for step in &mut executable.steps {
        if step.code != Code::Other {
            continue;
        }
        let detail = &executable.details[step.aux as usize];
        let has_no_id_or_count = detail.args[..] == [[ZERO; 2]; 2];
        if let Op::Barrier(barrier) = detail.op
            && barrier.kind == BarrierKind::Sync
            && has_no_id_or_count
        {
            step.code = Code::Barrier;
        }
    }
}
