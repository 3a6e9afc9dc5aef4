//! Reduces a kernel to its protocol: the waits, arrivals and copies, the branches that steer them, and the values that
//! those need.

mod accesses;
mod actions;
mod countdown;
mod demand;
mod expressions;
mod liveness;
mod signs;
mod skeleton;
mod spin;
mod translate;

pub use accesses::Access;
pub use actions::{Action, RESPONSE_BYTES, Signal, Source, is_part_of_protocol};
pub use demand::Demand;
pub use expressions::{Expr, Expressions, Kind, Root};

use super::Failure;
use crate::proof::Analysis;
use accesses::Accesses;
use countdown::Countdown;
use skeleton::Skeleton;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use syncwise_ir::{Alu, Block, IntOp, Mbarrier, Op, Terminator, Value};
use translate::{Definition, Translator};

/// Each round keeps the blocks that the last one found wanting. Real kernels need three at most.
const MAX_ROUNDS: usize = 10;
/// How far the test of an `assert` is followed.
const ASSERTION_DEPTH: u32 = 6;

pub struct Step {
    pub site: Value,
    pub action: Action,
    pub operands: SmallVec<[Expr; 3]>,
    pub result: Option<Root>,
}

#[derive(PartialEq, Eq)]
pub struct Edge {
    /// With none, the thread finishes.
    pub target: Option<Block>,
    pub assignments: Vec<(Root, Expr)>,
}

pub enum End {
    Jump(Edge),
    /// The first edge is taken if the test holds.
    Branch(Expr, [Edge; 2]),
    /// The launch traps unless a test has this value.
    Assert(Expr, bool, Edge),
    Trap,
}

pub struct Passage {
    pub steps: Vec<Step>,
    pub end: End,
    /// The roots that are needed from its start on. Sorted.
    pub live: Vec<Root>,
}

pub struct Plan {
    pub passages: BTreeMap<Block, Passage>,
    pub expressions: Expressions,
    /// The sums and products that it follows.
    pub steering: Vec<Value>,
    /// It also has each access to shared memory.
    pub has_accesses: bool,
    demands: Vec<Demand>,
}

impl End {
    pub fn edges(&self) -> &[Edge] {
        match self {
            End::Jump(edge) | End::Assert(.., edge) => std::slice::from_ref(edge),
            End::Branch(_, edges) => edges,
            End::Trap => &[],
        }
    }

    fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            End::Jump(edge) | End::Assert(.., edge) => std::slice::from_mut(edge),
            End::Branch(_, edges) => edges,
            End::Trap => &mut [],
        }
    }

    fn test(&self) -> Option<Expr> {
        match *self {
            End::Branch(test, _) | End::Assert(test, ..) => Some(test),
            End::Jump(_) | End::Trap => None,
        }
    }
}

impl Plan {
    /// `site` is blamed for a failure that has no place of its own.
    pub fn new(analysis: &Analysis, site: Value, has_accesses: bool) -> Result<Plan, Failure> {
        let kernel = analysis.kernel;
        let accesses = match has_accesses {
            true => accesses::of(kernel)?,
            false => Accesses::default(),
        };
        let naturals = signs::natural_values(analysis);
        let countdown = Countdown::find(analysis).filter(|_| !has_accesses);
        let is_kept = |value: Value| {
            accesses.contains_key(&value)
                || actions::of_warpgroup(kernel.function[value].op).is_some()
        };
        let mut skeleton = Skeleton::new(kernel, &analysis.control, &is_kept);
        for _ in 0..MAX_ROUNDS {
            let mut builder = Builder {
                analysis,
                skeleton: &skeleton,
                accesses: &accesses,
                last_invalidations: countdown
                    .as_ref()
                    .map_or(&[], |countdown| &countdown.invalidations),
                translator: Translator::new(analysis, &skeleton, &naturals, countdown.as_ref()),
                passages: BTreeMap::new(),
                uses: Vec::new(),
                assignments: Vec::new(),
            };
            builder.add_passages()?;
            builder.define_roots()?;
            if builder.translator.wanted.is_empty() {
                return Ok(builder.finish(has_accesses));
            }
            for block in builder.translator.wanted {
                skeleton.keep(block);
            }
        }
        Err(Failure::too_large(site))
    }

    pub fn demand(&self, root: Root) -> Demand {
        self.demands[root.0 as usize]
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.passages.values().flat_map(|passage| &passage.steps)
    }

    /// Whether two sides of a branch differ only in that the first makes one wait.
    pub fn only_adds_a_wait(&self, waiting: &Edge, direct: &Edge) -> bool {
        let mut edges = [waiting, direct];
        let mut waits = 0;
        while edges[0].target != edges[1].target {
            let is_later = |edge: &Edge| (edge.target.is_none(), edge.target);
            let side = usize::from(is_later(edges[0]) > is_later(edges[1]));
            let Some(block) = edges[side].target else {
                return false;
            };
            let passage = &self.passages[&block];
            let End::Jump(next) = &passage.end else {
                return false;
            };
            let is_wait = |step: &Step| side == 0 && matches!(step.action, Action::Wait { .. });
            let goes_forward = next.target.is_none_or(|target| target > block);
            if !goes_forward
                || !edges[side].assignments.is_empty()
                || !passage.steps.iter().all(is_wait)
            {
                return false;
            }
            waits += passage.steps.len();
            edges[side] = next;
        }
        waits == 1 && edges[0] == edges[1]
    }
}

struct Builder<'a> {
    analysis: &'a Analysis<'a>,
    skeleton: &'a Skeleton<'a>,
    accesses: &'a Accesses,
    last_invalidations: &'a [Value],
    translator: Translator<'a>,
    passages: BTreeMap<Block, Passage>,
    uses: Vec<(Expr, Demand)>,
    /// What each root is given.
    assignments: Vec<Vec<Expr>>,
}

impl Builder<'_> {
    fn add_passages(&mut self) -> Result<(), Failure> {
        let mut work = vec![Block::ENTRY];
        while let Some(block) = work.pop() {
            if !self.passages.contains_key(&block) {
                let (steps, end) = self.passage(block)?;
                self.uses
                    .extend(end.test().map(|test| (test, Demand::NONE)));
                work.extend(end.edges().iter().filter_map(|edge| edge.target));
                let live = Vec::new();
                self.passages.insert(block, Passage { steps, end, live });
            }
        }
        Ok(())
    }

    fn edge(&self, target: Block) -> Edge {
        let is_block = target.index() < self.analysis.kernel.function.blocks.len();
        Edge {
            target: is_block.then_some(target),
            assignments: Vec::new(),
        }
    }

    fn passage(&mut self, block: Block) -> Result<(Vec<Step>, End), Failure> {
        let (kernel, control) = (self.analysis.kernel, &self.analysis.control);
        if control.doomed[block] {
            return Ok((Vec::new(), End::Trap));
        }
        if let Some(spin) = self.skeleton.spin_at(block) {
            let mut steps = self.steps(&[spin.test])?;
            if let Action::Mbarrier(Mbarrier::Test { parity, acquires }) = steps[0].action {
                let by_parity = parity;
                steps[0].action = Action::Wait {
                    by_parity,
                    acquires,
                };
            }
            if let Some(flag) = spin.unless {
                steps[0].operands.push(self.operand(flag, Demand::EXACT)?);
            }
            return Ok((steps, End::Jump(self.edge(spin.exit))));
        }
        if let Some(id) = self.skeleton.skipped_loop(block) {
            let mut after = block;
            while kernel.cfg.loops[id].contains(after) {
                after = control.post_dominator[after];
            }
            return Ok((Vec::new(), End::Jump(self.edge(after))));
        }
        let steps = self.steps(&kernel.function[block].insts)?;
        let end = match kernel.function[block].end {
            Terminator::Trap => End::Trap,
            Terminator::Jump(target) => End::Jump(self.edge(target)),
            Terminator::Branch(test, targets) => self.branch(block, test, targets)?,
            Terminator::Exit => End::Jump(self.edge(control.post_dominator[block])),
        };
        Ok((steps, end))
    }

    fn branch(&mut self, block: Block, test: Value, targets: [Block; 2]) -> Result<End, Failure> {
        let control = &self.analysis.control;
        if let Some(trapping) = targets.iter().position(|&side| control.doomed[side]) {
            let edge = self.edge(targets[1 - trapping]);
            return Ok(
                match self.translator.is_of_arguments(test, ASSERTION_DEPTH) {
                    true => End::Assert(self.translator.translate(test)?, trapping == 1, edge),
                    false => End::Jump(edge),
                },
            );
        }
        if !self.skeleton.follows_branch(block) {
            return Ok(End::Jump(self.edge(control.post_dominator[block])));
        }
        let edges = targets.map(|target| self.edge(target));
        Ok(End::Branch(self.translator.translate(test)?, edges))
    }

    fn operand(&mut self, value: Value, demand: Demand) -> Result<Expr, Failure> {
        let expr = self.translator.translate(value)?;
        self.uses.push((expr, demand));
        Ok(expr)
    }

    fn steps(&mut self, insts: &[Value]) -> Result<Vec<Step>, Failure> {
        let function = &self.analysis.kernel.function;
        let mut steps = Vec::new();
        for &site in insts {
            let mut own = actions::action_of(function, site);
            if let Some((action, _)) = own
                .as_mut()
                .filter(|_| self.last_invalidations.contains(&site))
            {
                *action = Action::InvalidateLast;
            }
            if own.is_none() && is_part_of_protocol(function[site].op) {
                let reason = "the proof cannot tell what this instruction is given";
                return Err(Failure::mismatch(site, reason));
            }
            let of_warpgroup =
                actions::of_warpgroup(function[site].op).map(|action| (action, Vec::new()));
            for (action, given) in [self.accesses.get(&site).cloned(), own, of_warpgroup]
                .into_iter()
                .flatten()
            {
                let operands = given
                    .into_iter()
                    .map(|(value, demand)| self.operand(value, demand));
                steps.push(Step {
                    site,
                    action,
                    operands: operands.collect::<Result<_, _>>()?,
                    result: None,
                });
            }
        }
        Ok(steps)
    }

    /// Gives each root its values, which may call for more roots.
    fn define_roots(&mut self) -> Result<(), Failure> {
        let function = &self.analysis.kernel.function;
        let mut posts = 0;
        loop {
            let root = Root(self.assignments.len() as u32);
            if let Some(&(value, definition)) = self.translator.roots.get(root.0 as usize) {
                self.assignments.push(Vec::new());
                self.define(root, value, definition)?;
            } else if let Some(&store) = self.translator.posts.get(posts) {
                posts += 1;
                let address = self.operand(function[store].args[0], Demand::EXACT)?;
                let stored = self.operand(function[store].args[1], Demand::NONE)?;
                self.insert(store, Action::Post, &[address, stored], None);
            } else {
                return Ok(());
            }
        }
    }

    fn define(&mut self, root: Root, value: Value, definition: Definition) -> Result<(), Failure> {
        match definition {
            Definition::Phi => self.define_phi(root, value, None)?,
            Definition::Counter { step } => self.define_phi(root, value, Some(step))?,
            Definition::Token => {
                let block = self.analysis.kernel.function[value].block;
                let passage = self.passages.get_mut(&block).into_iter();
                for step in passage.flat_map(|passage| &mut passage.steps) {
                    step.result = step.result.or((step.site == value).then_some(root));
                }
            }
            Definition::Collect { value: expr, lanes } => {
                self.assignments[root.0 as usize].push(expr);
                self.insert(value, Action::Collect { lanes }, &[expr], Some(root));
            }
            Definition::Read(source, address) => {
                self.uses
                    .extend(address.map(|address| (address, Demand::EXACT)));
                self.insert(value, Action::Read(source), address.as_slice(), Some(root));
            }
        }
        Ok(())
    }

    fn define_phi(&mut self, root: Root, phi: Value, step: Option<Expr>) -> Result<(), Failure> {
        let function = &self.analysis.kernel.function;
        let (inst, block) = (&function[phi], function[phi].block);
        for (&from, passage) in &mut self.passages {
            for edge in passage.end.edges_mut() {
                if edge.target != Some(block) {
                    continue;
                }
                let way = function[block].preds.iter().position(|&pred| pred == from);
                let given = match (way, step) {
                    (Some(0), Some(_)) => self.translator.constant(0, inst.bits, phi),
                    (_, Some(step)) => {
                        let own = expressions::Node::new(Kind::Root(root), inst.bits, &[]);
                        let own = self.translator.expressions.add(own, phi);
                        self.translator.sum(own, step, phi)?
                    }
                    (Some(way), None) => self.translator.translate(inst.args[way])?,
                    (None, None) => self.translator.arriving(from, phi)?,
                };
                edge.assignments.push((root, given));
                self.assignments[root.0 as usize].push(given);
            }
        }
        Ok(())
    }

    /// Adds a step in its instruction's place, after any that the instruction has already.
    fn insert(&mut self, site: Value, action: Action, operands: &[Expr], result: Option<Root>) {
        let function = &self.analysis.kernel.function;
        let block = function[site].block;
        let Some(passage) = self.passages.get_mut(&block) else {
            return;
        };
        let place = |site: Value| function[block].insts.iter().position(|&own| own == site);
        let earlier = |step: &Step| place(step.site) <= place(site);
        let step = Step {
            site,
            action,
            operands: SmallVec::from_slice(operands),
            result,
        };
        let index = passage.steps.partition_point(earlier);
        passage.steps.insert(index, step);
    }

    fn finish(mut self, has_accesses: bool) -> Plan {
        let function = &self.analysis.kernel.function;
        let expressions = self.translator.expressions;
        for passage in self.passages.values_mut() {
            let steps = &mut passage.steps;
            steps.dedup_by(|a, b| matches!(a.action, Action::Meet { .. }) && a.action == b.action);
        }
        liveness::mark(&mut self.passages, &expressions);
        let mut steering: Vec<Value> = self.translator.known.into_keys().collect();
        steering.retain(|&value| {
            matches!(
                function[value].op,
                Op::Alu(Alu::Int(
                    IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::Shl,
                    _
                ))
            )
        });
        Plan {
            demands: demand::of_roots(&expressions, self.uses, &self.assignments),
            passages: self.passages,
            expressions,
            steering,
            has_accesses,
        }
    }
}
