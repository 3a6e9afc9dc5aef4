//! Proves a kernel, and finds the widest simple family of block shapes on which the proof holds.

use crate::control::Control;
use crate::memory::{Memory, Sources};
use crate::shape::{Family, Layout, Requirement};
use crate::sites::{Doubt, sites};
use crate::uniformity::Uniformity;
use std::cell::OnceCell;
use syncwise_ir::{Alu, IntOp, Interval, Kernel, Matrix, Op, Rule, Special, Value};

/// What the host guarantees about an integer in a parameter.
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

/// The facts about a kernel that do not depend on the block's shape.
pub struct Analysis<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) control: Control,
    pub(crate) memory: Memory,
    pub(crate) sites: Vec<Value>,
    facts: Vec<ParamFact>,
    sources: Vec<OnceCell<Box<Sources>>>,
    /// The values that branches and sites depend on, in layout order.
    steering: Vec<Value>,
}

impl<'k> Analysis<'k> {
    pub fn new(kernel: &'k Kernel, facts: &[ParamFact]) -> Self {
        let memory = Memory::new(kernel);
        let mut analysis = Analysis {
            kernel,
            control: Control::new(kernel),
            sites: sites(kernel, |load| memory.sources(kernel, load)),
            memory,
            facts: facts.to_vec(),
            sources: kernel
                .function
                .insts
                .values()
                .map(|_| OnceCell::new())
                .collect(),
            steering: Vec::new(),
        };
        analysis.steering = analysis.steering_values();
        analysis
    }

    /// The instructions at which threads synchronise or wait.
    pub fn sites(&self) -> &[Value] {
        &self.sites
    }

    pub(crate) fn fact(&self, op: Op) -> Option<&ParamFact> {
        self.facts.iter().find(|fact| {
            op == Op::Param {
                index: fact.index,
                offset: 0,
            }
        })
    }

    pub(crate) fn sources(&self, load: Value) -> &Sources {
        self.sources[load.index()].get_or_init(|| Box::new(self.memory.sources(self.kernel, load)))
    }

    fn steering_values(&self) -> Vec<Value> {
        let function = &self.kernel.function;
        let mut work: Vec<Value> = function
            .blocks
            .values()
            .filter_map(|block| block.end.condition())
            .collect();
        for inst in self.sites.iter().map(|&site| &function[site]) {
            match inst.op {
                Op::Barrier(_) | Op::Matrix(Matrix::FragmentLoad(_) | Matrix::FragmentStore(_)) => {
                    work.extend(&inst.args[..2])
                }
                Op::Warp(_) => {
                    work.extend(inst.args.iter().take(1).chain(inst.args.iter().skip(2)))
                }
                _ => {}
            }
        }
        let mut is_needed = vec![false; function.insts.len()];
        while let Some(value) = work.pop() {
            if !std::mem::replace(&mut is_needed[value.index()], true) {
                work.extend(&function[value].args);
                if matches!(function[value].op, Op::Load(_))
                    && let Sources::Private(stores) = self.sources(value)
                {
                    work.extend(stores.iter().filter(|store| !is_needed[store.index()]));
                }
            }
        }
        function
            .values()
            .filter(|value| is_needed[value.index()])
            .collect()
    }

    /// `known` are the shapes that the kernel is launched with, if any are known.
    pub fn prove(&self, known: &[[u32; 3]]) -> Proof {
        if self.sites.is_empty() {
            return Proof {
                requires: Requirement(vec![Family::of(Layout::Any)]),
                doubts: Vec::new(),
                broken: None,
            };
        }
        let inferred = self.infer(known.is_empty());
        if known.is_empty()
            || (inferred.doubts.is_empty()
                && known.iter().all(|&block| inferred.requires.admits(block)))
        {
            return inferred;
        }
        let families: Vec<Family> = known
            .iter()
            .map(|&block| Family::of(Layout::Exact(block)))
            .collect();
        let mut proof = Proof {
            requires: Requirement(families.clone()),
            doubts: Vec::new(),
            broken: None,
        };
        for (family, &block) in families.into_iter().zip(known) {
            let doubts = self.attempt(family).doubts;
            if !doubts.is_empty() && inferred.doubts.is_empty() && !inferred.requires.admits(block)
            {
                proof
                    .broken
                    .get_or_insert((block, inferred.requires.clone()));
            }
            let new: Vec<Doubt> = doubts
                .into_iter()
                .filter(|doubt| proof.doubts.iter().all(|old| old.site != doubt.site))
                .collect();
            proof.doubts.extend(new);
        }
        proof
    }

    /// Tries one layout, with the least multiple of threads that settles what a multiple can.
    fn attempt(&self, family: Family) -> Proof {
        let mut uniformity = Uniformity::solve(self, family, &self.steering);
        let mut doubts = uniformity.doubts();
        if matches!(family.layout, Layout::Any | Layout::Line)
            && doubts.iter().any(|doubt| doubt.rule == Rule::WarpMask)
        {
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
            requires: Requirement(vec![uniformity.family]),
            doubts,
            broken: None,
        }
    }

    /// From weak assumptions to strong ones. None of them shrinks an axis that the kernel reads to a single thread.
    fn infer(&self, may_guess_shape: bool) -> Proof {
        let mut best = self.attempt(Family::of(Layout::Any));
        if best.doubts.is_empty() {
            return best;
        }
        let reads = |axis| {
            self.kernel
                .ops()
                .any(|op| op == Op::Special(Special::ThreadIdx(axis)))
        };
        let mut alternatives = Vec::new();
        if best.doubts.iter().any(|doubt| doubt.rule == Rule::WarpMask) {
            let narrow = [32, 16, 8, 4, 2, 1]
                .into_iter()
                .filter(|_| reads(1))
                .map(Layout::Narrow);
            for layout in [Layout::Rows, Layout::Line].into_iter().chain(narrow) {
                let is_covered = alternatives.contains(&Family::of(Layout::Rows))
                    && layout == Layout::Narrow(32);
                // A single row would leave the other axes without a second thread.
                let is_degenerate = (layout == Layout::Line && alternatives.is_empty())
                    || (layout == Layout::Narrow(1) && alternatives.len() < 5);
                if is_covered || is_degenerate {
                    continue;
                }
                let proof = self.attempt(Family::of(layout));
                if proof.doubts.is_empty() {
                    alternatives.extend(
                        proof
                            .requires
                            .0
                            .iter()
                            .filter(|family| family.layout != Layout::Line || family.granule < 32),
                    );
                } else if proof.doubts.len() < best.doubts.len()
                    && matches!(layout, Layout::Rows | Layout::Narrow(32))
                {
                    best = proof;
                }
            }
        }
        if !alternatives.is_empty() {
            return Proof {
                requires: Requirement(alternatives),
                doubts: Vec::new(),
                broken: None,
            };
        }
        let bounded = self.implied_widths().into_iter().map(|width| Family {
            widest: Some(width),
            ..Family::of(best.requires.0[0].layout)
        });
        let at_bound = self
            .kernel
            .max_threads
            .filter(|&most| (1..=1024).contains(&most))
            .map(
                |most| match reads(1) && !reads(2) && most % 32 == 0 && most > 32 {
                    true => [32, most / 32, 1],
                    false => [most, 1, 1],
                },
            );
        // Toolkit code reads all three axes to number the threads, so that says nothing about the shape.
        let is_plausible = |block: &[u32; 3]| block[1] > 1 || !reads(1) || reads(2);
        let guesses = bounded
            .chain(
                at_bound
                    .filter(is_plausible)
                    .map(|block| Family::of(Layout::Exact(block))),
            )
            .filter(|_| may_guess_shape);
        let guessed = guesses
            .map(|family| self.attempt(family))
            .find(|proof| proof.doubts.is_empty());
        if guessed.is_none() && may_guess_shape && !reads(1) && !reads(2) {
            self.excuse_repeated_work(&mut best.doubts);
        }
        guessed.unwrap_or(best)
    }

    /// Warps that each work out the same value by collectives only seem to differ, as one warp stands for them all.
    fn excuse_repeated_work(&self, doubts: &mut [Doubt]) {
        // An odd number of warps, so that no loop divides evenly by chance.
        const WIDE: Layout = Layout::Exact([31 * 32, 1, 1]);
        let is_collective = |value: &Value| matches!(self.kernel.function[*value].op, Op::Warp(_));
        if doubts.iter().any(|doubt| doubt.is_suspect) && self.steering.iter().any(is_collective) {
            let remaining = self.attempt(Family::of(WIDE)).doubts;
            for doubt in doubts
                .iter_mut()
                .filter(|doubt| doubt.rule != Rule::WarpMask)
            {
                doubt.is_suspect &= remaining.iter().any(|other| other.site == doubt.site);
            }
        }
    }

    /// Constants that the kernel uses as the block's width: the stride of `blockIdx.x`, or of a loop from `threadIdx.x`.
    pub fn implied_widths(&self) -> Vec<u32> {
        let function = &self.kernel.function;
        let is = |value: Value, special| function[value].op == Op::Special(special);
        let width = |value: Value| match function.alu(value)? {
            (Alu::Int(IntOp::Mul, _), &[base, by]) if is(base, Special::BlockIdx(0)) => {
                function.constant(by)
            }
            (Alu::Int(IntOp::Shl, _), &[base, by]) if is(base, Special::BlockIdx(0)) => {
                1u64.checked_shl(function.constant(by)? as u32)
            }
            (Alu::Int(IntOp::Add, _), &[base, by])
                if function[base].op == Op::Phi
                    && is(function[base].args[0], Special::ThreadIdx(0)) =>
            {
                function.constant(by)
            }
            _ => None,
        };
        let mut widths: Vec<u32> = function
            .values()
            .filter_map(width)
            .filter(|width| (32..=1024).contains(width))
            .map(|width| width as u32)
            .collect();
        widths.sort_unstable_by(|a, b| b.cmp(a));
        widths.dedup();
        widths.truncate(3);
        widths
    }
}
