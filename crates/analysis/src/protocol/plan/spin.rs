//! Recognises the loops that only wait for an mbarrier, by what they do when its test fails and when it succeeds.

use crate::control::Control;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use syncwise_ir::eval::eval;
use syncwise_ir::{Block, Kernel, Loop, Op, Terminator, Value};

/// The blocks that one trial may pass through.
const MAX_VISITS: usize = 500;

#[derive(Clone, Copy)]
pub struct Spin {
    pub test: Value,
    /// Where it goes once the test has succeeded.
    pub exit: Block,
    /// The result of an earlier test, which skips the loop if it is 1.
    pub unless: Option<Value>,
}

type Known = BTreeMap<Value, u64>;

/// Where the paths of one trial lead, apart from traps.
#[derive(Default, PartialEq)]
struct Outcomes {
    tests: bool,
    exits: Vec<Block>,
}

struct Trial<'a> {
    kernel: &'a Kernel,
    control: &'a Control,
    this: &'a Loop,
    test: Value,
}

impl Spin {
    /// `test` is the only instruction in the loop that bears on a protocol.
    pub fn of(kernel: &Kernel, control: &Control, this: &Loop, test: Value) -> Option<Spin> {
        let function = &kernel.function;
        let trial = Trial {
            kernel,
            control,
            this,
            test,
        };
        let after = |result: u64| {
            let block = function[test].block;
            let place = function[block].insts.iter().position(|&own| own == test)?;
            trial.follow(block, place + 1, Known::from([(test, result)]))
        };
        let (on_failure, on_success) = (after(0)?, after(1)?);
        let (&[exit], false) = (&on_success.exits[..], on_success.tests) else {
            return None;
        };
        on_failure.exits.is_empty().then_some(())?;
        let on_entry = |given: Option<(Value, u64)>| {
            let mut known =
                trial.entering(function[this.header].preds[0], this.header, &Known::new());
            known.extend(given);
            trial.follow(this.header, 0, known)
        };
        let spin = |unless| Spin { test, exit, unless };
        if on_entry(None)?.exits.is_empty() {
            return Some(spin(None));
        }
        let is_flag = |&phi: &Value| {
            on_entry(Some((phi, 0))).is_some_and(|outcomes| outcomes.exits.is_empty())
                && on_entry(Some((phi, 1))).as_ref() == Some(&on_success)
        };
        let flag = function.phis(this.header).find(is_flag)?;
        Some(spin(Some(function[flag].args[0])))
    }
}

impl Trial<'_> {
    fn follow(&self, block: Block, start: usize, known: Known) -> Option<Outcomes> {
        let (mut outcomes, mut seen) = (Outcomes::default(), FxHashSet::default());
        let mut work = vec![(block, start, known)];
        while let Some((block, start, mut known)) = work.pop() {
            if self.control.doomed[block] || !seen.insert((block, start, known.clone())) {
                continue;
            }
            (seen.len() <= MAX_VISITS).then_some(())?;
            let data = &self.kernel.function[block];
            if !self.this.contains(block) {
                outcomes.exits.push(block);
                outcomes.exits.dedup();
            } else if data.insts[start..].contains(&self.test) {
                outcomes.tests = true;
            } else {
                for &value in &data.insts[start..] {
                    self.compute(value, &mut known);
                }
                let targets = match data.end {
                    Terminator::Branch(test, ref targets) => match self.value(test, &known) {
                        Some(holds) => std::slice::from_ref(&targets[usize::from(holds == 0)]),
                        None => targets,
                    },
                    ref end => end.successors(),
                };
                for &target in targets {
                    work.push((target, 0, self.entering(block, target, &known)));
                }
            }
        }
        Some(outcomes)
    }

    fn value(&self, value: Value, known: &Known) -> Option<u64> {
        let constant = self.kernel.function.constant(value);
        constant.or_else(|| known.get(&value).copied())
    }

    fn compute(&self, value: Value, known: &mut Known) {
        let inst = &self.kernel.function[value];
        if let Op::Alu(alu) = inst.op {
            let operands = inst.args.iter().map(|&arg| self.value(arg, known));
            match operands.collect::<Option<Vec<u64>>>() {
                Some(mut operands) => {
                    operands.resize(4, 0);
                    let operands = [0, 1, 2, 3].map(|place| operands[place]);
                    known.insert(value, eval(alu, operands))
                }
                None => known.remove(&value),
            };
        }
    }

    fn entering(&self, from: Block, to: Block, known: &Known) -> Known {
        let function = &self.kernel.function;
        let way = function[to].preds.iter().position(|&pred| pred == from);
        let mut after = known.clone();
        for phi in function.phis(to) {
            match way.and_then(|way| self.value(function[phi].args[way], known)) {
                Some(number) => after.insert(phi, number),
                None => after.remove(&phi),
            };
        }
        after
    }
}
