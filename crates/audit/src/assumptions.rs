//! Notices when a launch goes outside what a proof assumes.

use cranelift_entity::{EntitySet, SecondaryMap};
use syncwise_ir::{Alu, Async, IntOp, Kernel, Op, Relation, Rule, Special, Value, signed};
use syncwise_sim::{Fault, FaultKind, Outcome, Run};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assumption {
    /// Arithmetic on arguments that is read as signed, or on block indices and loop counters, overflowed.
    NoOverflow,
    /// An argument broke a guarantee, or failed a test that the kernel makes before any site.
    Given,
    /// An access left its object.
    InBounds,
    /// Shared memory that nobody wrote was used.
    Initialised,
    /// Another block wrote global memory meanwhile.
    BlocksKeepApart,
    /// A loop that waits for nobody never ended.
    LoopsEnd,
    /// Tensor copies moved other bytes than their mbarrier expected.
    BoxesFit,
}

/// Whether a run hangs at an mbarrier whose bytes depend on the launch's tensor maps.
pub(crate) fn has_misfit_boxes(kernel: &Kernel, run: &Run) -> bool {
    let lacks_bytes = |fault: &Fault| match &fault.kind {
        FaultKind::Deadlock(deadlock) => {
            let mut phases = deadlock
                .waiters
                .iter()
                .filter_map(|waiter| waiter.awaits.as_ref());
            phases.any(|phase| phase.pending == 0 && phase.bytes != 0)
        }
        _ => false,
    };
    kernel
        .ops()
        .any(|op| matches!(op, Op::Async(Async::TensorLoad(_))))
        && run.faults.iter().any(lacks_bytes)
}

pub(crate) fn broken_by(run: &Run) -> Option<Assumption> {
    if run.outcome == Outcome::MemoryFault {
        return Some(Assumption::InBounds);
    }
    run.faults.iter().find_map(|fault| match fault.rule {
        Rule::OutOfBounds => Some(Assumption::InBounds),
        Rule::UninitShared => Some(Assumption::Initialised),
        Rule::GlobalRace if fault.race().is_some_and(|race| race.crosses_blocks) => {
            Some(Assumption::BlocksKeepApart)
        }
        _ => None,
    })
}

/// What a value is made of.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Ingredients {
    /// Memory, other threads' values, or a constant as large as a hash's.
    data: bool,
    argument: bool,
    /// The grid's indices and extents, or a loop's counter.
    unbounded_index: bool,
}

pub(crate) struct Overflows {
    /// Arithmetic on words that no data goes into.
    sizes: EntitySet<Value>,
    /// The part of it that a proof may assume not to overflow as signed.
    assumed: EntitySet<Value>,
}

impl Overflows {
    /// `of_protocol` are the values that a proof of the kernel's protocol follows.
    pub fn new(kernel: &Kernel, of_protocol: &[Value]) -> Overflows {
        let (ingredients, read_as_signed) = (ingredients(kernel), read_as_signed(kernel));
        let (mut sizes, mut assumed) = (EntitySet::new(), EntitySet::new());
        for value in kernel.function.values() {
            let Ingredients {
                data,
                argument,
                unbounded_index,
            } = ingredients[value];
            let is_index = unbounded_index && !argument;
            let is_assumed = match kernel.function[value].op {
                Op::Alu(Alu::Int(IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::Shl, _)) => {
                    is_index || read_as_signed.contains(value)
                }
                Op::Alu(Alu::Extract { offset: 0, .. }) => is_index,
                _ => continue,
            };
            if !data && kernel.function[value].bits >= 32 {
                sizes.insert(value);
                assumed.extend(is_assumed.then_some(value));
            }
        }
        for &value in of_protocol
            .iter()
            .filter(|&&value| kernel.function[value].bits >= 32)
        {
            sizes.insert(value);
            assumed.insert(value);
        }
        Overflows { sizes, assumed }
    }

    pub fn is_size(&self, value: Value) -> bool {
        self.sizes.contains(value)
    }

    pub fn is_assumed_away(&self, value: Value) -> bool {
        self.assumed.contains(value)
    }
}

/// Whether an instruction's result differs from the mathematical one, with all read as signed.
pub(crate) fn overflows(op: Op, [a, b]: [i64; 2], result: i64) -> bool {
    let exact = match op {
        Op::Alu(Alu::Int(IntOp::Add, _)) => a.checked_add(b),
        Op::Alu(Alu::Int(IntOp::Sub, _)) => a.checked_sub(b),
        Op::Alu(Alu::Int(IntOp::Mul, _)) => a.checked_mul(b),
        Op::Alu(Alu::Int(IntOp::Shl, _)) if (0..63).contains(&b) => a.checked_mul(1 << b),
        Op::Alu(Alu::Extract { .. }) => Some(a),
        _ => Some(result),
    };
    exact != Some(result)
}

fn ingredients(kernel: &Kernel) -> SecondaryMap<Value, Ingredients> {
    let function = &kernel.function;
    let mut all = SecondaryMap::<Value, Ingredients>::with_capacity(function.insts.len());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for value in function.values() {
            let inst = &function[value];
            let mut own = Ingredients::default();
            match inst.op {
                Op::Const(bits) => own.data = signed(bits, inst.bits).unsigned_abs() >= 1 << 24,
                Op::Param { .. } | Op::Special(Special::DynamicSharedBytes) => own.argument = true,
                Op::Special(Special::ThreadIdx(_) | Special::BlockDim(_) | Special::Lane)
                | Op::Alu(_) => {}
                Op::Special(special) => own.unbounded_index = special != Special::Clock,
                Op::Phi => own.unbounded_index = kernel.cfg.loop_headed_by(inst.block).is_some(),
                _ => own.data = true,
            }
            let skipped = usize::from(inst.op == Op::Alu(Alu::Select));
            for &arg in &inst.args[skipped..] {
                own.data |= all[arg].data;
                own.argument |= all[arg].argument;
                own.unbounded_index |= all[arg].unbounded_index;
            }
            changed |= std::mem::replace(&mut all[value], own) != own;
        }
    }
    all
}

/// The values that go, through sums, products, masks and choices, into an instruction that reads them as signed.
fn read_as_signed(kernel: &Kernel) -> EntitySet<Value> {
    use IntOp::*;
    let function = &kernel.function;
    let reads_as_signed = |value: &Value| match function[*value].op {
        Op::Alu(Alu::Compare(relation, ty, _)) => {
            ty.is_signed() && relation != Relation::EQ && relation != Relation::NE
        }
        Op::Alu(Alu::Int(Div | Rem | Shr | Min | Max, ty)) => ty.is_signed(),
        Op::Alu(Alu::SignExtend { from, .. }) => from >= 32,
        _ => false,
    };
    let readers = function.values().filter(reads_as_signed);
    let mut work: Vec<Value> = readers
        .flat_map(|reader| function[reader].args.iter().copied())
        .collect();
    let mut found = EntitySet::new();
    while let Some(value) = work.pop() {
        let passes_on = matches!(
            function[value].op,
            Op::Phi
                | Op::Alu(
                    Alu::Select
                        | Alu::Extract { offset: 0, .. }
                        | Alu::Int(Add | Sub | Mul | Shl | And | Or | Xor, _)
                )
        );
        if found.insert(value) && passes_on {
            work.extend(
                function[value]
                    .args
                    .iter()
                    .filter(|&&arg| function[arg].bits >= 32),
            );
        }
    }
    found
}
