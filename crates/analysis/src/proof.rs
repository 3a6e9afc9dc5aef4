//! Proves a kernel, on the shapes that it is known to be launched with or on those that [`crate::inference`] finds.

use crate::control::{Control, synchronises};
use crate::memory::{Memory, Sources};
use crate::premises::{Premise, premises};
use crate::protocol::Protocol;
use crate::shape::{Family, Layout, Requirement};
use crate::sites::Doubt;
use crate::sizes::Sizes;
use crate::uniformity::Uniformity;
use crate::waits::{Wait, waits};
use cranelift_entity::{EntitySet, PrimaryMap};
use std::cell::OnceCell;
use syncwise_ir::{Interval, Kernel, Matrix, Op, Rule, Value};

/// What the host guarantees about an integer in a parameter, read as signed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ParamFact {
    pub index: u16,
    pub range: Interval,
    pub multiple_of: u64,
}

#[derive(Debug, Clone)]
pub struct Proof {
    /// The shapes that the attempt covers. With no doubts, the kernel is proved on them.
    pub requires: Requirement,
    pub doubts: Vec<Doubt>,
    /// A known shape that fails, and the requirement that it breaks.
    pub broken: Option<([u32; 3], Requirement)>,
}

impl Proof {
    pub(crate) fn on(families: Vec<Family>) -> Proof {
        Proof {
            requires: Requirement(families),
            doubts: Vec::new(),
            broken: None,
        }
    }
}

/// The facts about a kernel that do not depend on the block's shape.
pub struct Analysis<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) control: Control,
    pub(crate) memory: Memory<'k>,
    pub(crate) sizes: Sizes,
    /// The instructions at which threads meet.
    pub(crate) meetings: Vec<Value>,
    pub(crate) waits: Vec<Wait>,
    pub(crate) premises: Vec<Premise>,
    pub(crate) protocol: Protocol,
    /// The values that branches and sites depend on, in layout order.
    pub(crate) steering: Vec<Value>,
    sites: Vec<Value>,
    facts: Vec<ParamFact>,
    sources: PrimaryMap<Value, OnceCell<Box<Sources>>>,
}

impl<'k> Analysis<'k> {
    pub fn new(kernel: &'k Kernel, facts: &[ParamFact]) -> Self {
        let function = &kernel.function;
        let (control, memory) = (Control::new(kernel), Memory::new(kernel));
        let meetings: Vec<Value> = function
            .values()
            .filter(|&value| synchronises(function[value].op))
            .collect();
        let waits = waits(kernel, &control, &memory);
        let mut sites: Vec<Value> = waits
            .iter()
            .map(|wait| wait.site)
            .chain(meetings.iter().copied())
            .collect();
        sites.sort_unstable_by_key(|&site| (function[site].block, site));
        sites.dedup();
        let site_blocks = meetings.iter().map(|&site| function[site].block);
        let premises = premises(
            kernel,
            site_blocks.chain(waits.iter().map(|wait| wait.block)),
        );
        let mut analysis = Analysis {
            premises,
            protocol: Protocol::default(),
            kernel,
            control,
            memory,
            sizes: Sizes::new(function),
            meetings,
            waits,
            steering: Vec::new(),
            sites,
            facts: facts.to_vec(),
            sources: function.insts.keys().map(|_| OnceCell::new()).collect(),
        };
        analysis.steering = analysis.steering_values();
        analysis
    }

    /// The instructions at which threads synchronise or wait.
    pub fn sites(&self) -> &[Value] {
        &self.sites
    }

    /// What is guaranteed of a value that reads a parameter.
    pub(crate) fn fact(&self, value: Value) -> Option<&ParamFact> {
        let inst = &self.kernel.function[value];
        let fact = self.facts.iter().find(|fact| {
            inst.op
                == Op::Param {
                    index: fact.index,
                    offset: 0,
                }
        })?;
        // Neither the low half of a parameter nor a narrow one is read as the guarantee reads it, unless it is small.
        let is_whole_word = inst.bits >= 32
            && u32::from(inst.bits) == 8 * self.kernel.params[usize::from(fact.index)].bytes;
        (is_whole_word || fact.range.fits(inst.bits)).then_some(fact)
    }

    pub(crate) fn sources(&self, load: Value) -> &Sources {
        self.sources[load].get_or_init(|| Box::new(self.memory.sources(load)))
    }

    fn steering_values(&self) -> Vec<Value> {
        let function = &self.kernel.function;
        let mut work: Vec<Value> = function
            .blocks
            .values()
            .filter_map(|block| block.end.condition())
            .collect();
        for inst in self.meetings.iter().map(|&site| &function[site]) {
            match inst.op {
                Op::Barrier(_) | Op::Matrix(Matrix::FragmentLoad(_) | Matrix::FragmentStore(_)) => {
                    work.extend(&inst.args[..2])
                }
                // All but the data.
                Op::Warp(_) => {
                    work.extend(inst.args.iter().take(1).chain(inst.args.iter().skip(2)))
                }
                _ => {}
            }
        }
        self.dependences(work)
    }

    /// Some values and all that they depend on, in layout order.
    pub(crate) fn dependences(&self, mut work: Vec<Value>) -> Vec<Value> {
        let function = &self.kernel.function;
        let mut needed = EntitySet::with_capacity(function.insts.len());
        while let Some(value) = work.pop() {
            if !needed.insert(value) {
                continue;
            }
            work.extend(&function[value].args);
            if matches!(function[value].op, Op::Load(_))
                && let Sources::Private(stores) = self.sources(value)
            {
                work.extend(stores.iter().filter(|&&store| !needed.contains(store)));
            }
        }
        function
            .values()
            .filter(|&value| needed.contains(value))
            .collect()
    }

    /// `known` are the shapes that the kernel is launched with, if any are known.
    pub fn prove(&self, known: &[[u32; 3]]) -> Proof {
        if self.sites.is_empty() {
            return Proof::on(vec![Family::of(Layout::Any)]);
        }
        let inferred = self.infer(known.is_empty());
        let is_inferred = inferred.doubts.is_empty();
        if known.is_empty()
            || (is_inferred && known.iter().all(|&block| inferred.requires.admits(block)))
        {
            return inferred;
        }
        let mut proof = Proof::on(
            known
                .iter()
                .map(|&block| Family::of(Layout::Exact(block)))
                .collect(),
        );
        for &block in known {
            if is_inferred && inferred.requires.admits(block) {
                continue;
            }
            let mut doubts = self.attempt(Family::of(Layout::Exact(block))).doubts;
            if is_inferred && !doubts.is_empty() {
                proof
                    .broken
                    .get_or_insert((block, inferred.requires.clone()));
            }
            doubts.retain(|doubt| proof.doubts.iter().all(|old| old.site != doubt.site));
            proof.doubts.extend(doubts);
        }
        proof
    }

    /// Tries one layout, with the least multiple of threads that settles what a multiple can.
    pub(crate) fn attempt(&self, family: Family) -> Proof {
        let mut uniformity = Uniformity::solve(self, family, &self.steering);
        let mut doubts = uniformity.doubts();
        let may_lack_lanes = doubts.iter().any(|doubt| doubt.rule == Rule::WarpMask);
        if may_lack_lanes && matches!(family.layout, Layout::Any | Layout::Line) {
            uniformity.family.granule = 32;
            doubts = uniformity.doubts();
            while doubts.is_empty() {
                uniformity.family.granule /= 2;
                if !uniformity.doubts().is_empty() {
                    uniformity.family.granule *= 2;
                    break;
                }
            }
        }
        Proof {
            doubts,
            ..Proof::on(vec![uniformity.family])
        }
    }
}
