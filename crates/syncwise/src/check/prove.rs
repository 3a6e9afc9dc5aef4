//! The proof, with what the host code guarantees about the block and the arguments.

use super::Subject;
use syncwise_analysis::{Analysis, ParamFact, Proof};
use syncwise_host::{Launch, Part};
use syncwise_ir::{Interval, Op};

/// How many launches are proved one by one.
const MAX_SEPARATE_PROOFS: usize = 8;
/// A bound past this only echoes the width of a type.
const MAX_TELLING_BOUND: i128 = 1 << 24;

pub struct Proved<'k> {
    pub analysis: Analysis<'k>,
    pub proof: Proof,
    /// The host's guarantees that the proof needs, one entry for each way of launching.
    pub given: Vec<String>,
}

impl Proved<'_> {
    /// One condition that holds where any of those in `given` does.
    pub fn any_given(&self) -> Option<String> {
        match &self.given[..] {
            [] => None,
            [one] => Some(one.clone()),
            several => Some(format!("(({}))", several.join(") || ("))),
        }
    }
}

/// The blocks of some launches, if all are constants.
pub fn constant_blocks(launches: &[Launch]) -> Option<Vec<[u32; 3]>> {
    let mut blocks: Vec<_> = launches.iter().map(Launch::block).collect::<Option<_>>()?;
    blocks.sort_unstable();
    blocks.dedup();
    Some(blocks)
}

impl<'a> Subject<'a> {
    /// A proof for all arguments is tried first, as it also covers launches in other files.
    pub fn prove(&self) -> Proved<'a> {
        let general = self.attempt(&[], &self.blocks);
        if general.proof.doubts.is_empty() || !self.has_all_launches {
            return general;
        }
        let common = self.host_facts(self.launches);
        let mut best = match common.is_empty() {
            true => general,
            false => self.attempt(&common, &self.blocks),
        };
        if !best.proof.doubts.is_empty()
            && let Some(given) = self.prove_separately()
        {
            best.proof.doubts.clear();
            (best.proof.broken, best.given) = (None, given);
        }
        best
    }

    pub(super) fn analysis_with(&self, host_facts: &[ParamFact]) -> Analysis<'a> {
        Analysis::new(self.kernel, &[&self.facts, host_facts].concat())
    }

    fn attempt(&self, host_facts: &[ParamFact], blocks: &[[u32; 3]]) -> Proved<'a> {
        let analysis = self.analysis_with(host_facts);
        let mut proof = analysis.prove(blocks);
        // Where only some launches have a constant block, those must still meet the proof's conditions.
        let made = self.launches.iter().filter_map(Launch::block);
        let uncovered =
            made.filter(|&block| self.is_possible(block) && !proof.requires.admits(block));
        let uncovered: Vec<_> = uncovered.collect();
        if blocks.is_empty() && proof.doubts.is_empty() && !uncovered.is_empty() {
            let exact = analysis.prove(&uncovered);
            if !exact.doubts.is_empty() {
                proof = exact;
            }
        }
        let given = self
            .spell_all(host_facts)
            .filter(|_| proof.doubts.is_empty());
        Proved {
            analysis,
            proof,
            given: Vec::from_iter(given),
        }
    }

    /// Launches that differ in both block and arguments may each be right, though they have no fact in common.
    fn prove_separately(&self) -> Option<Vec<String>> {
        let mut ways = Vec::new();
        for launch in self.launches {
            let block = launch.block().filter(|block| self.blocks.contains(block))?;
            let way = (block, self.host_facts(std::slice::from_ref(launch)));
            if !ways.contains(&way) {
                ways.push(way);
            }
        }
        let mut given = Vec::new();
        for ([x, y, z], facts) in ways.iter().cloned() {
            if !(2..=MAX_SEPARATE_PROOFS).contains(&ways.len()) {
                return None;
            }
            let proved = self.attempt(&facts, &[[x, y, z]]);
            proved.proof.doubts.is_empty().then_some(())?;
            let shape = format!("blockDim.x == {x} && blockDim.y == {y} && blockDim.z == {z}");
            given.push([vec![shape], proved.given].concat().join(" && "));
        }
        Some(given)
    }

    /// What holds at every one of these launches, for the integers that the configuration says nothing about.
    pub(super) fn host_facts(&self, launches: &[Launch]) -> Vec<ParamFact> {
        let indices = 0..self.kernel.params.len() as u16;
        indices
            .filter(|&index| self.facts.iter().all(|fact| fact.index != index))
            .filter_map(|index| self.host_fact(launches, index))
            .collect()
    }

    fn host_fact(&self, launches: &[Launch], index: u16) -> Option<ParamFact> {
        let (params, function) = (&self.kernel.params, &self.kernel.function);
        let bits = params[usize::from(index)]
            .ty
            .filter(|ty| !ty.is_float())?
            .bits();
        let mut reads = function.values().map(|value| &function[value]);
        if reads.any(|read| read.op == Op::Param { index, offset: 0 } && read.bits != bits) {
            return None;
        }
        let mut each = Vec::new();
        for launch in launches {
            launch.fits(params.len()).then_some(())?;
            each.push(launch.bounds(Part::Argument(index.into()))?.truncated(bits));
        }
        let all = each.into_iter().reduce(|one, other| one.union(other))?;
        let widest = Interval::all(bits);
        let fact = ParamFact {
            index,
            range: Interval::new(
                if all.low > -MAX_TELLING_BOUND {
                    all.low as i64
                } else {
                    widest.low
                },
                if all.high < MAX_TELLING_BOUND {
                    all.high as i64
                } else {
                    widest.high
                },
            ),
            multiple_of: all.multiple_of.max(1) as u64,
        };
        (all.low <= all.high && (fact.range != widest || fact.multiple_of > 1)).then_some(fact)
    }

    pub(super) fn spell_all(&self, facts: &[ParamFact]) -> Option<String> {
        let conditions: Vec<String> = facts.iter().flat_map(|fact| self.spell(fact)).collect();
        (!conditions.is_empty()).then(|| conditions.join(" && "))
    }

    fn spell(&self, fact: &ParamFact) -> Vec<String> {
        let index = usize::from(fact.index);
        let (name, range) = (&self.parameters[index].name, fact.range);
        let widest = Interval::all(8 * self.kernel.params[index].bytes as u8);
        if let Some(value) = range.single() {
            return vec![format!("{name} == {value}")];
        }
        let conditions = [
            (fact.multiple_of > 1).then(|| format!("{name} % {} == 0", fact.multiple_of)),
            (range.low > widest.low).then(|| format!("{name} >= {}", range.low)),
            (range.high < widest.high).then(|| format!("{name} <= {}", range.high)),
        ];
        conditions.into_iter().flatten().collect()
    }
}
