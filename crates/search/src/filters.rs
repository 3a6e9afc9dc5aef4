//! The reasons for setting a witnessed fault aside, and those tests for them that need no further launch.

use crate::candidate::{Candidate, contents};
use crate::dependence::{addresses, guards, is_shared, read_address, written_address};
use crate::explore::Exploration;
use crate::inputs::{Slots, bit};
use crate::roles::{Role, plain};
use crate::trial::{Searcher, Trial, sites};
use rustc_hash::FxHashSet;
use syncwise_ir::{Alu, Block, Inst, Op, Relation, Rule, Special, Value};
use syncwise_sim::Fault;
use syncwise_sim::faults::{Excuse, Severity};

/// How deep two addresses are compared.
const MAX_DEPTH: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    EqualValues,
    UnusedRead,
    WarpRead,
    OtherShape,
    UnfitSizes,
    PaddedSize,
    MadeUpIndices,
    HostSignal,
    InvalidLaunch,
    Toolkit,
    FollowsDivergence,
    TooMany,
}

impl Filter {
    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn reason(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Filter::EqualValues => (
                "equal-values",
                "the values are equal, so no order changes the result",
            ),
            Filter::UnusedRead => (
                "unused-read",
                "the thread whose read races does not use the value",
            ),
            Filter::WarpRead => (
                "warp-read",
                "the warp reads a tile as one, and only then does a lane of it write there",
            ),
            Filter::OtherShape => (
                "other-shape",
                "the block is a guess, and a likelier one does not have this fault",
            ),
            Filter::UnfitSizes => (
                "unfit-sizes",
                "it needs guessed sizes, strides or a grid that do not fit each other",
            ),
            Filter::PaddedSize => (
                "padded-size",
                "it needs a ragged value of a size that the kernel treats as the padded one of two",
            ),
            Filter::MadeUpIndices => (
                "made-up-indices",
                "it needs guessed indices or keys that repeat or leave gaps",
            ),
            Filter::HostSignal => (
                "host-signal",
                "the kernel never writes what it waits for, so the host or another kernel must",
            ),
            Filter::InvalidLaunch => (
                "invalid-launch",
                "the same launch also fails an assertion, divides by zero, leaves its memory or stalls on a guessed schedule",
            ),
            Filter::Toolkit => (
                "toolkit",
                "it lies in the toolkit's own code, and needs a guess or is that code's own doing",
            ),
            Filter::FollowsDivergence => (
                "follows-divergence",
                "it needs a guess, and shows only in launches where a barrier or a collective is split too",
            ),
            Filter::TooMany => (
                "too-many",
                "the kernel has several other faults, so this one was not examined",
            ),
        }
    }
}

impl Searcher<'_> {
    /// The filter that applies to a fault whatever other launches show.
    pub fn filter(&self, fault: &Fault, all: &[Fault], trial: &Trial) -> Option<Filter> {
        let candidate = &trial.candidate;
        let is_made_up = match fault.rule {
            Rule::GlobalRace => self.index_buffers(fault) != 0 && !self.is_unguarded_update(fault),
            Rule::SharedRace => {
                !self.has_plausible_indices(fault, candidate) && !self.is_unguarded_update(fault)
            }
            Rule::UninitShared => {
                self.index_buffers(fault) != 0 || self.is_scattered_into(fault.site)
            }
            _ => false,
        };
        let kernel = self.request.kernel;
        match fault.rule {
            Rule::OutOfBounds => None,
            Rule::SharedRace
                if sites(fault).all(|site| kernel.orders_itself(kernel.function[site].pos)) =>
            {
                Some(Filter::Toolkit)
            }
            _ if fault
                .race()
                .is_some_and(|race| race.excuse == Some(Excuse::ReadByWholeWarp)) =>
            {
                Some(Filter::WarpRead)
            }
            _ if fault.severity() == Severity::Harmless => Some(Filter::EqualValues),
            _ if !trial.is_valid => Some(Filter::InvalidLaunch),
            _ if self.is_dead_read(fault) || self.is_unused_read(fault, all, candidate.block) => {
                Some(Filter::UnusedRead)
            }
            _ if is_made_up => Some(Filter::MadeUpIndices),
            Rule::Deadlock if self.waits_for_host(fault.site) => Some(Filter::HostSignal),
            _ => None,
        }
    }

    /// The buffers that a fault's addresses take indices from. A single counter starts at zero, and is no guess.
    pub fn index_buffers(&self, fault: &Fault) -> Slots {
        let places = sites(fault).flat_map(|site| addresses(&self.function()[site]).take(1));
        let counters = self
            .inputs
            .with_roles(&[Role::Counter])
            .fold(0, |all, slot| all | bit(slot));
        self.inputs.sources_of(places).contents & (!counters | self.inputs.counter_arrays)
    }

    /// Whether a race is that of `bins[label[i]] += 1`. Code adds to a cell because indices may repeat.
    fn is_unguarded_update(&self, fault: &Fault) -> bool {
        let function = self.function();
        let Some((one, other)) = fault
            .other
            .map(|other| (&function[fault.site], &function[other]))
        else {
            return false;
        };
        [(one, other), (other, one)]
            .into_iter()
            .any(|(read, write)| {
                let places = read_address(read)
                    .filter(|_| written_address(read).is_none())
                    .zip(written_address(write));
                places.is_some_and(|(from, to)| {
                    self.is_same_value(from, to, 0) && !self.adds_thread_index(to)
                })
            })
    }

    /// Whether two values are worked out alike, taking loads from one place as equal.
    pub fn is_same_value(&self, one: Value, other: Value, depth: u32) -> bool {
        let (first, second) = (&self.function()[one], &self.function()[other]);
        let mut pairs = first.args.iter().zip(&second.args);
        one == other
            || depth < MAX_DEPTH
                && first.op == second.op
                && matches!(first.op, Op::Alu(_) | Op::Load(_))
                && pairs.all(|(&one, &other)| self.is_same_value(one, other, depth + 1))
    }

    /// Whether the thread's index enters an address itself. A loaded value is then the start of a range.
    fn adds_thread_index(&self, address: Value) -> bool {
        let (mut work, mut seen) = (vec![address], FxHashSet::default());
        while let Some(value) = work.pop() {
            let inst = &self.function()[value];
            match inst.op {
                Op::Special(Special::ThreadIdx(_) | Special::Lane) => return true,
                Op::Alu(_) | Op::Phi => {
                    work.extend(inst.args.iter().filter(|&&arg| seen.insert(arg)))
                }
                _ => {}
            }
        }
        false
    }

    /// Against a fixed access, a look-up or an atomic may have any indices, and a scatter any distinct ones.
    fn has_plausible_indices(&self, fault: &Fault, candidate: &Candidate) -> bool {
        let keys = if fault.other == Some(fault.site) {
            self.matched_keys(fault.site)
        } else {
            0
        };
        let mut sides = fault
            .other
            .into_iter()
            .flat_map(|other| [[fault.site, other], [other, fault.site]]);
        let indexed = sides.find(|&[_, fixed]| self.ignores_contents(fixed));
        let is_plausible =
            |kind: i64| match indexed.map(|[site, _]| read_address(&self.function()[site])) {
                Some(Some(_)) => true,
                Some(None) => matches!(kind, contents::COUNTING | contents::REVERSED),
                None => kind == contents::COUNTING,
            };
        let mut buffers = self.inputs.members(self.index_buffers(fault) | keys);
        buffers.all(|slot| {
            let kind = candidate.values[slot];
            kind == contents::NULL || is_plausible(kind)
        })
    }

    /// Whether an access happens, and at the same place, whatever the buffers hold.
    fn ignores_contents(&self, site: Value) -> bool {
        let deciding =
            guards(self.request.kernel, site).chain(addresses(&self.function()[site]).take(1));
        self.inputs.sources_of(deciding).contents == 0
    }

    /// The buffers in which a site looks up a key, as in `if (ids[i] == wanted) found = i`.
    fn matched_keys(&self, site: Value) -> Slots {
        let function = self.function();
        let only_predecessor = |block: &Block| match function[*block].preds[..] {
            [before] => Some(before),
            _ => None,
        };
        let mut before =
            std::iter::successors(Some(function[site].block), only_predecessor).skip(1);
        let Some(mut test) = before.find_map(|block| function[block].end.condition()) else {
            return 0;
        };
        // A truth value that was kept in an `int` is tested a second time.
        while let Some((Alu::Compare(..) | Alu::Select | Alu::ZeroExtend, [inner, rest @ ..])) =
            function.alu(test)
            && rest.iter().all(|&other| function.constant(other).is_some())
        {
            test = *inner;
        }
        match function.alu(test) {
            Some((Alu::Compare(Relation::EQ | Relation::NE, ty, _), _)) if !ty.is_float() => {
                self.inputs.sources[test.index()].contents
            }
            _ => 0,
        }
    }

    /// The writes to the array that a site reads.
    fn writes_to_same_array(&self, site: Value) -> impl Iterator<Item = &Inst> {
        let (pointers, function) = (&self.request.kernel.pointers, self.function());
        let array_of = |address: Value| pointers.of(address).target;
        let array = read_address(&function[site]).map(array_of);
        let insts = function.values().map(|value| &function[value]);
        insts.filter(move |inst| array.is_some() && written_address(inst).map(array_of) == array)
    }

    /// Whether an array is written at indices from a buffer, so that the host decides what is filled.
    /// An atomic update fills nothing, as it builds on what was there.
    fn is_scattered_into(&self, site: Value) -> bool {
        let writes = self.writes_to_same_array(site);
        let fills = writes.filter(|write| !matches!(write.op, Op::Atomic(..)));
        self.inputs
            .sources_of(fills.filter_map(written_address))
            .contents
            != 0
    }

    /// Whether a fault never shows without another, which is reported in its place.
    pub fn follows_from_divergence(&self, fault: &Fault, found: &Exploration) -> bool {
        let blamed = |fault: &Fault| {
            let mut doubts = self.request.proof.doubts.iter();
            doubts.find(|doubt| doubt.site == fault.site)?.branch
        };
        let place = |fault: &Fault| (self.function()[fault.site].block, fault.site);
        let leads = |other: &Fault| match fault.rule {
            Rule::WarpMask => {
                other.rule == Rule::WarpMask
                    && place(other) < place(fault)
                    && self.source_key(other) != self.source_key(fault)
                    && blamed(fault).is_some_and(|branch| blamed(other) == Some(branch))
            }
            // A skipped barrier is tolerated, so there the fault in memory is the harm.
            rule => {
                !rule.is_convergence()
                    && matches!(other.rule, Rule::DivergentBarrier | Rule::WarpMask)
            }
        };
        let mut failing = found
            .valid()
            .filter(|trial| self.occurrence(trial, fault).is_some());
        failing.all(|trial| trial.faults.iter().any(leads))
    }

    /// Whether threads that pass a size are then tested against a second one, as in
    /// `if (i >= padded) return; float x = i < n ? in[i] : 0;`. That has a point only if the first is rounded up.
    pub fn is_padded_size(&self, slot: usize) -> bool {
        let (kernel, function) = (self.request.kernel, self.function());
        let mut tests = Vec::new();
        for test in function.values() {
            if let Some((Alu::Compare(..), &[left, right])) = function.alu(test) {
                for (index, size) in [(left, right), (right, left)]
                    .map(|(one, other)| (plain(function, one), plain(function, other)))
                {
                    let bound = self
                        .inputs
                        .slot(size)
                        .filter(|_| self.inputs.sources[index.index()].thread != 0);
                    tests.extend(bound.map(|bound| (index, bound, function[test].block)));
                }
            }
        }
        tests
            .iter()
            .filter(|&&(_, bound, _)| bound == slot)
            .any(|&(index, _, outer)| {
                let is_inner = |&(other, bound, inner): &(Value, usize, Block)| {
                    other == index
                        && bound != slot
                        && inner != outer
                        && kernel.cfg.dominates(outer, inner)
                };
                tests.iter().any(is_inner)
            })
    }

    /// The address in global memory that a site polls.
    pub fn polled_address(&self, site: Value) -> Option<Value> {
        let inst = &self.function()[site];
        let address = inst.op.access().and(read_address(inst))?;
        (!is_shared(self.request.kernel, address)).then_some(address)
    }

    fn waits_for_host(&self, site: Value) -> bool {
        self.polled_address(site).is_some() && self.writes_to_same_array(site).next().is_none()
    }
}
