//! Decides where each value is computed, and how much of it.

use super::Form;
use rustc_hash::{FxHashMap, FxHashSet};
use syncwise_ir::{Alu, Block, Function, IntOp, Kernel, Op, Space, Special, Ty, Value};

pub(super) struct Plan {
    /// The whole launch shares it, so it is computed once.
    pub is_invariant: Vec<bool>,
    /// Whether anything reads the value's high word. Shared and local addresses need only the low one.
    pub needs_high: Vec<bool>,
    /// How many operands name the value.
    pub uses: Vec<u32>,
    /// The 64-bit sums that do the shift of one operand themselves, and the place of that operand.
    pub scaled_sums: FxHashMap<Value, usize>,
    /// The instructions of each block, with those that a loop does not change moved out of it.
    pub schedule: Vec<Vec<Value>>,
}

impl Plan {
    pub fn new(kernel: &Kernel, form: Form) -> Plan {
        let (function, cfg) = (&kernel.function, &kernel.cfg);
        let mut is_invariant = vec![false; function.insts.len()];
        let mut placed = vec![Block::ENTRY; function.insts.len()];
        let mut schedule = vec![Vec::new(); function.blocks.len()];
        let mut uses = vec![0; function.insts.len()];
        for value in function.values() {
            let inst = &function[value];
            inst.args.iter().for_each(|arg| uses[arg.index()] += 1);
            // A division stays where it is, since its divisor may be zero elsewhere.
            let divides = matches!(inst.op, Op::Alu(Alu::Int(IntOp::Div | IntOp::Rem, _)))
                && function.constant(inst.args[1]).is_none_or(|by| by == 0);
            let can_move = matches!(inst.op, Op::Alu(_)) && !divides;
            is_invariant[value.index()] = match inst.op {
                Op::Const(_) | Op::Address(_) | Op::Param { .. } => true,
                Op::Special(special) => is_launch_wide(special),
                _ => can_move && inst.args.iter().all(|arg| is_invariant[arg.index()]),
            };
            if is_invariant[value.index()]
                || matches!(inst.op, Op::Special(special) if special != Special::Clock)
            {
                continue;
            }
            let unchanged_in = |id: &usize| {
                can_move
                    && form == Form::Fast
                    && inst
                        .args
                        .iter()
                        .all(|arg| placed[arg.index()] < cfg.loops[*id].header)
            };
            let outermost = cfg.loops_around(inst.block).take_while(unchanged_in).last();
            placed[value.index()] =
                outermost.map_or(inst.block, |id| function[cfg.loops[id].header].preds[0]);
            if !matches!(inst.op, Op::Phi | Op::Result(_)) {
                schedule[placed[value.index()].index()].push(value);
            }
        }
        let mut plan = Plan {
            is_invariant,
            needs_high: match form {
                Form::Fast => high_words(kernel),
                Form::Observed => function.insts.values().map(|inst| inst.bits > 32).collect(),
            },
            uses,
            scaled_sums: FxHashMap::default(),
            schedule,
        };
        if form == Form::Fast {
            plan.scale_sums(function, &placed);
        }
        plan
    }

    /// Finds the addresses of elements, `base + (index << size)`, and takes their shifts out of the schedule.
    fn scale_sums(&mut self, function: &Function, placed: &[Block]) {
        let mut shifts = FxHashSet::default();
        for &sum in self.schedule.iter().flatten() {
            let Some((Alu::Int(IntOp::Add, Ty::U64 | Ty::S64), terms)) = function.alu(sum) else {
                continue;
            };
            let can_absorb = |&term: &Value| {
                is_scaled_index(function, term)
                    && self.uses[term.index()] == 1
                    && !self.is_invariant[term.index()]
                    && placed[term.index()] == placed[sum.index()]
            };
            if let Some(place) = terms
                .iter()
                .position(can_absorb)
                .filter(|_| self.needs_high[sum.index()])
            {
                self.scaled_sums.insert(sum, place);
                shifts.insert(terms[place]);
            }
        }
        for values in &mut self.schedule {
            values.retain(|value| !shifts.contains(value));
        }
    }
}

/// Whether a value is a computed number, shifted left by a constant that is less than a word.
fn is_scaled_index(function: &Function, value: Value) -> bool {
    let Some((Alu::Int(IntOp::Shl, _), &[index, distance])) = function.alu(value) else {
        return false;
    };
    function
        .constant(distance)
        .is_some_and(|distance| (1..32).contains(&distance))
        && is_computed(function, index)
}

/// Whether the high word of a 64-bit value is undefined as a whole if at all, so that one step can follow it.
pub(super) fn is_computed(function: &Function, value: Value) -> bool {
    use {Alu::*, IntOp::*};
    let op = function[value].op;
    matches!(
        op,
        Op::Const(_)
            | Op::Param { .. }
            | Op::Alu(SignExtend { .. } | ZeroExtend | Int(Add | Sub | Mul, _))
    )
}

fn is_launch_wide(special: Special) -> bool {
    use Special::*;
    matches!(
        special,
        BlockDim(_)
            | GridDim(_)
            | ClusterCount(_)
            | ClusterDim(_)
            | ClusterSize
            | DynamicSharedBytes
            | ReservedShared
            | GridWorkspace { .. }
    )
}

fn high_words(kernel: &Kernel) -> Vec<bool> {
    use IntOp::*;
    let function = &kernel.function;
    let passes_down = |op: Op| {
        matches!(
            op,
            Op::Phi | Op::Alu(Alu::Select | Alu::Int(Add | Sub | Mul | And | Or | Xor | Shl, _))
        )
    };
    let mut work = Vec::new();
    for value in function.values() {
        let inst = &function[value];
        let skipped = match inst.op {
            op if passes_down(op) => continue,
            Op::Alu(Alu::Window(_)) => continue,
            Op::Alu(Alu::Extract { offset, bits }) if offset + bits <= 32 => continue,
            Op::Load(access) | Op::Store(access) => {
                usize::from(matches!(access.space, Some(Space::Shared | Space::Local)))
            }
            _ => 0,
        };
        work.extend(&inst.args[skipped..]);
    }
    let mut needs_high = vec![false; function.insts.len()];
    while let Some(value) = work.pop() {
        let inst: &syncwise_ir::Inst = &function[value];
        if inst.bits > 32
            && !std::mem::replace(&mut needs_high[Value::index(value)], true)
            && passes_down(inst.op)
        {
            work.extend(&inst.args);
        }
    }
    needs_high
}
