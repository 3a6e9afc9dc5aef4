//! Whether the launches have run every changed line, and taken every changed condition both ways.

use crate::{ChangedLine, Side};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use syncwise_ir::{Alu, Block, Frame, Function, IntOp, Kernel, Op, Special, Terminator, Value};

/// The blocks of one kernel that some thread has entered. A branch's targets have no other way in.
#[derive(Clone)]
pub(crate) struct Visits(Vec<bool>);

type Line = (Side, String, u32);

#[derive(Debug, Clone, Copy, Default)]
struct LineCoverage {
    has_run: bool,
    has_condition: bool,
    went_both_ways: bool,
}

/// The changed lines that have code, over any number of kernels.
#[derive(Debug, Clone, Default)]
pub struct Coverage(BTreeMap<Line, LineCoverage>);

/// A changed line that the launches have not put to the test.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    pub side: Side,
    pub file: String,
    pub line: u32,
    /// It ran, but its condition always went the same way.
    pub has_run: bool,
}

/// What the launches must reach in one kernel.
pub(crate) struct Goals {
    /// Each changed line with a block that holds some of its code.
    code: Vec<(Line, Block)>,
    /// Each changed line with one of its conditions, and the blocks that follow wherever that is true and false.
    conditions: Vec<(Line, [Vec<Block>; 2])>,
}

impl Visits {
    pub fn new(kernel: &Kernel) -> Visits {
        let mut visits = Visits(vec![false; kernel.function.blocks.len()]);
        visits.enter(Block::ENTRY);
        visits
    }

    pub fn enter(&mut self, block: Block) {
        self.0[block.index()] = true;
    }

    fn has(&self, block: Block) -> bool {
        self.0[block.index()]
    }

    /// Says whether the other has anything new.
    pub fn absorb(&mut self, other: &Visits) -> bool {
        let mut is_new = false;
        for (known, &visited) in self.0.iter_mut().zip(&other.0) {
            is_new |= visited && !*known;
            *known |= visited;
        }
        is_new
    }

    pub fn is_total(&self) -> bool {
        self.0.iter().all(|&visited| visited)
    }
}

impl Coverage {
    pub fn absorb(&mut self, other: Coverage) {
        for (line, more) in other.0 {
            let known = self.0.entry(line).or_default();
            known.has_run |= more.has_run;
            known.has_condition |= more.has_condition;
            known.went_both_ways |= more.went_both_ways;
        }
    }

    pub fn first_gap(&self) -> Option<Gap> {
        let is_covered =
            |state: &LineCoverage| state.has_run && (state.went_both_ways || !state.has_condition);
        let ((side, file, line), state) = self.0.iter().find(|(_, state)| !is_covered(state))?;
        Some(Gap {
            side: *side,
            file: file.clone(),
            line: *line,
            has_run: state.has_run,
        })
    }
}

/// A condition without the negations around it, and whether there is an odd number of those.
fn without_negation(function: &Function, condition: Value) -> (Value, bool) {
    match function.alu(condition) {
        Some((Alu::Int(IntOp::Xor, _), &[inner, one])) if function.constant(one) == Some(1) => {
            let (root, is_negated) = without_negation(function, inner);
            (root, !is_negated)
        }
        _ => (condition, false),
    }
}

/// The failing side of an assertion ends the run, so no launch can be replayed through it.
fn leads_to_trap(function: &Function, mut block: Block) -> bool {
    loop {
        match function[block].end {
            Terminator::Jump(next) if next > block => block = next,
            end => return end == Terminator::Trap,
        }
    }
}

/// The blocks whose branches decide which values a block's phis take.
fn deciding_blocks(kernel: &Kernel, merge: Block) -> Vec<Block> {
    let Some(id) = kernel.cfg.loop_headed_by(merge) else {
        return (kernel.cfg.immediate_dominator(merge).0..merge.0)
            .map(Block)
            .collect();
    };
    let this = &kernel.cfg.loops[id];
    let leaves = |block: &Block| {
        kernel.function[*block]
            .end
            .successors()
            .iter()
            .any(|&next| !this.contains(next))
    };
    this.blocks().filter(leaves).collect()
}

/// For each value, whether arguments, memory or the grid have a say in it. The others are the same in every launch of a shape.
fn depends_on_inputs(kernel: &Kernel) -> Vec<bool> {
    let function = &kernel.function;
    let mut depends = vec![false; function.insts.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for value in function.values() {
            let inst = &function[value];
            let is_steered = || {
                let mut tests = deciding_blocks(kernel, inst.block)
                    .into_iter()
                    .filter_map(|block| function[block].end.condition());
                tests.any(|test| depends[test.index()])
            };
            let from_operands = inst.args.iter().any(|arg| depends[arg.index()]);
            let now = depends[value.index()]
                || match inst.op {
                    Op::Const(_) | Op::Address(_) => false,
                    Op::Special(
                        Special::ThreadIdx(_)
                        | Special::BlockDim(_)
                        | Special::Lane
                        | Special::Warp,
                    ) => false,
                    Op::Alu(_) => from_operands,
                    Op::Phi => from_operands || is_steered(),
                    _ => true,
                };
            has_changed |= std::mem::replace(&mut depends[value.index()], now) != now;
        }
    }
    depends
}

impl Goals {
    pub fn new(kernel: &Kernel, side: Side, counted_line: ChangedLine) -> Goals {
        let function = &kernel.function;
        let changed_line = |frame: Frame| {
            counted_line(side, &frame)
                .map(|line| (side, frame.file.unwrap_or_default().to_string(), line))
        };
        let mut code = Vec::new();
        let mut outcomes: FxHashMap<Value, [Vec<Block>; 2]> = FxHashMap::default();
        let mut tested = Vec::new();
        let depends = depends_on_inputs(kernel);
        for block in function
            .block_ids()
            .filter(|&block| !leads_to_trap(function, block))
        {
            let data = &function[block];
            let mut positions: Vec<_> = data
                .insts
                .iter()
                .map(|&value| function[value].pos)
                .collect();
            if let Terminator::Branch(condition, targets) = data.end {
                positions.push(data.end_pos);
                let (root, is_negated) = without_negation(function, condition);
                let sides = outcomes.entry(root).or_default();
                sides[usize::from(is_negated)].push(targets[0]);
                sides[usize::from(!is_negated)].push(targets[1]);
                let is_open = depends[root.index()]
                    && !targets
                        .iter()
                        .any(|&target| leads_to_trap(function, target));
                let line = kernel.frames(data.end_pos).next().and_then(changed_line);
                tested.extend(line.map(|line| (line, is_open.then_some(root))));
            }
            positions.dedup();
            let lines = positions
                .into_iter()
                .flat_map(|pos| kernel.frames(pos))
                .filter_map(changed_line);
            code.extend(lines.map(|line| (line, block)));
        }
        code.dedup();
        // A condition that no input can sway has gone every way that it can, once it has run.
        let sides = |root: Option<Value>| {
            root.map_or([vec![Block::ENTRY], vec![Block::ENTRY]], |root| {
                outcomes[&root].clone()
            })
        };
        let conditions = tested
            .into_iter()
            .map(|(line, root)| (line, sides(root)))
            .collect();
        Goals { code, conditions }
    }

    pub fn coverage(&self, visits: &Visits) -> Coverage {
        let mut coverage = Coverage::default();
        for (line, block) in &self.code {
            coverage.0.entry(line.clone()).or_default().has_run |= visits.has(*block);
        }
        for (line, sides) in &self.conditions {
            let state = coverage.0.entry(line.clone()).or_default();
            state.has_condition = true;
            state.went_both_ways |= sides
                .iter()
                .all(|targets| targets.iter().any(|&target| visits.has(target)));
        }
        coverage
    }
}
