//! The end of a `cuda::pipeline`: each thread takes one off a count on its way out, and the last invalidates the mbarriers.
//!
//! If the count starts at the block's size or above, that comes after every other use.

use super::actions::is_part_of_protocol;
use crate::conditions::established;
use crate::proof::Analysis;
use syncwise_ir::{
    Alu, AtomicOp, Block, Collective, Function, IntOp, Mbarrier, Op, Relation, Special, Value,
};

pub struct Countdown {
    pub atomic: Value,
    /// The mask of the lanes for which one of them counts down, if they do not each do so.
    pub group: Option<Value>,
    /// It gives the count its first value.
    pub store: Value,
    pub invalidations: Vec<Value>,
}

fn unary(function: &Function, value: Value, wanted: IntOp) -> Option<Value> {
    match function.alu(value)? {
        (Alu::Int(op, _), &[operand]) if op == wanted => Some(operand),
        _ => None,
    }
}

impl Countdown {
    pub fn find(analysis: &Analysis) -> Option<Countdown> {
        let mut values = analysis.kernel.function.values();
        values.find_map(|atomic| Countdown::at(analysis, atomic))
    }

    fn at(analysis: &Analysis, atomic: Value) -> Option<Countdown> {
        let (kernel, function) = (analysis.kernel, &analysis.kernel.function);
        let inst = &function[atomic];
        matches!(inst.op, Op::Atomic(access, AtomicOp::Add, _) if access.bytes == 4)
            .then_some(())?;
        let (share, group) = match function.alu(inst.args[1]) {
            Some((Alu::Int(IntOp::Sub, _), &[zero, share]))
                if function.constant(zero) == Some(0) =>
            {
                (Some(share), Some(unary(function, share, IntOp::CountOnes)?))
            }
            _ if function.constant(inst.args[1]) == Some(u32::MAX.into()) => (None, None),
            _ => return None,
        };
        let first = group.map_or(atomic, |group| function.producer(group));
        let start = function[first].block;
        let equalities = |from: Block, to: Block| {
            let conditions = established(kernel, from, to).into_iter();
            let comparisons = conditions.filter_map(|condition| condition.comparison(kernel));
            let equal = comparisons.filter(|&(relation, ..)| relation == Relation::EQ);
            equal.flat_map(|(.., [a, b])| [[a, b], [b, a]])
        };
        if let Some(group) = group {
            let is_lowest = |lane| {
                unary(function, lane, IntOp::FindShift)
                    .and_then(|reversed| unary(function, reversed, IntOp::Reverse))
                    == Some(group)
            };
            let is_leader = |[own, leader]: [Value; 2]| {
                function[own].op == Op::Special(Special::Lane) && is_lowest(leader)
            };
            let is_match = function[first].op == Op::Warp(Collective::MatchAny);
            (is_match && equalities(start, inst.block).any(is_leader)).then_some(())?;
        }
        let is_later = |site: Value| match function[site].block == start {
            true => site > first,
            false => analysis.control.leads_to(start, function[site].block),
        };
        let sites = function
            .values()
            .filter(|&site| is_part_of_protocol(function[site].op));
        let invalidations: Vec<Value> = sites.filter(|&site| is_later(site)).collect();
        let is_last = |[old, own]: [Value; 2]| {
            old == atomic && share.map_or(function.constant(own) == Some(1), |share| share == own)
        };
        let is_by_last = |&site: &Value| {
            let block = function[site].block;
            function[site].op == Op::Mbarrier(Mbarrier::Invalidate)
                && kernel.cfg.dominates(inst.block, block)
                && equalities(inst.block, block).any(is_last)
        };
        let mut writers = analysis.memory.writers(atomic);
        writers.retain(|&writer| writer != atomic && !is_part_of_protocol(function[writer].op));
        let &[store] = &writers[..] else {
            return None;
        };
        let is_sound = [start, inst.block]
            .iter()
            .all(|&block| kernel.cfg.loop_of(block).is_none())
            && matches!(function[store].op, Op::Store(access) if access.bytes == 4)
            && !is_later(store)
            && !invalidations.is_empty()
            && invalidations.iter().all(is_by_last);
        is_sound.then_some(Countdown {
            atomic,
            group,
            store,
            invalidations,
        })
    }
}
