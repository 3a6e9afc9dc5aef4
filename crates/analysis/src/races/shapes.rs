//! The block shapes that a race proof covers: those that are known, or else the usual ones.

use super::plan::Plan;
use super::prover::Prover;
use super::{Launches, Obstacle, Question, RaceFree};
use crate::proof::Proof;
use syncwise_ir::{Op, Space, Special};

/// A proof that holds only for smaller blocks than this says little of a kernel that allows larger ones.
const USUAL_THREADS: u32 = 128;
/// A whole series costs sixteen times the usual shape, so kernels with more instructions get only that one.
const SMALL_KERNEL: usize = 150;
/// So do those that take more work there.
const SHORT_WALK: u64 = 40_000;

fn threads(shape: [u32; 3]) -> u32 {
    shape.iter().product()
}

impl<'k> Prover<'k> {
    /// `proved` are the shapes that the proof of another space covers. Guesses keep to those.
    pub(super) fn on_every_shape(
        &self,
        proof: &Proof,
        launches: Launches,
        proved: &[[u32; 3]],
        question: &Question,
        plan: &Plan<'k>,
    ) -> Result<RaceFree, Obstacle> {
        let function = &self.analysis.kernel.function;
        let remote = function
            .values()
            .find(|&value| function[value].op == Op::MapShared);
        if let Some(remote) = remote.filter(|_| question.space == Space::Shared) {
            return Err(Obstacle::Unmodelled(remote));
        }
        // A function that is defined elsewhere may have shared memory of its own.
        let is_unseen =
            |op: Op| matches!(op, Op::Unmodelled { .. }) && op.effects().writes.is_some();
        if let Some(unseen) = function
            .values()
            .find(|&value| is_unseen(function[value].op))
        {
            return Err(Obstacle::Unmodelled(unseen));
        }
        if plan.accesses.is_empty() {
            return Ok(RaceFree::default());
        }
        if !launches.blocks.is_empty() {
            return self.on_all_of(launches.blocks, question, plan);
        }
        // A guess could leave a role out, and only the protocol's proof would tell.
        let has_roles = self
            .analysis
            .kernel
            .ops()
            .any(|op| matches!(op, Op::Mbarrier(_)));
        if has_roles && !proof.doubts.is_empty() {
            return Err(Obstacle::NoShape);
        }
        let mut all = RaceFree::default();
        let unknown = launches.partial_blocks.is_empty().then_some(None);
        for extents in launches
            .partial_blocks
            .iter()
            .copied()
            .map(Some)
            .chain(unknown)
        {
            let mut guesses =
                extents.map_or_else(|| self.usual_shapes(), |extents| self.completions(extents));
            for series in guesses.iter_mut().filter(|_| !proved.is_empty()) {
                series.retain(|shape| proved.contains(shape));
            }
            let free = self.on_first_of(proof, guesses, question, plan)?;
            all.shapes.extend(&free.shapes);
            all.include(free);
        }
        all.shapes.sort_unstable();
        all.shapes.dedup();
        Ok(all)
    }

    fn on_first_of(
        &self,
        proof: &Proof,
        guesses: Vec<Vec<[u32; 3]>>,
        question: &Question,
        plan: &Plan<'k>,
    ) -> Result<RaceFree, Obstacle> {
        let mut obstacle = Obstacle::NoShape;
        for mut series in guesses {
            series.retain(|&shape| {
                proof.requires.admits(shape)
                    && threads(shape) <= self.analysis.kernel.max_threads.unwrap_or(1024)
            });
            match self.on_smallest_of(&series, question, plan) {
                Ok(free) => return Ok(free),
                Err(found) if obstacle == Obstacle::NoShape => obstacle = found,
                Err(_) => {}
            }
        }
        Err(obstacle)
    }

    fn on_all_of(
        &self,
        shapes: &[[u32; 3]],
        question: &Question,
        plan: &Plan<'k>,
    ) -> Result<RaceFree, Obstacle> {
        let mut all = RaceFree {
            shapes: shapes.to_vec(),
            ..RaceFree::default()
        };
        for &shape in shapes {
            all.include(self.on_one_shape(shape, question, plan)?);
        }
        Ok(all)
    }

    /// Goes up a series of shapes until one fails. A kernel that is written for a fixed size fails on larger blocks.
    fn on_smallest_of(
        &self,
        series: &[[u32; 3]],
        question: &Question,
        plan: &Plan<'k>,
    ) -> Result<RaceFree, Obstacle> {
        let widths = self.analysis.implied_widths();
        let usual = series.iter().position(|&shape| {
            threads(shape)
                >= widths
                    .last()
                    .map_or(USUAL_THREADS, |&width| width.min(USUAL_THREADS))
        });
        let usual = usual.unwrap_or(series.len().checked_sub(1).ok_or(Obstacle::NoShape)?);
        let mut all = self.on_one_shape(series[usual], question, plan)?;
        all.shapes.push(series[usual]);
        if self.analysis.kernel.function.values().count() > SMALL_KERNEL
            || question.spent.get() > SHORT_WALK
        {
            return Ok(all);
        }
        let (smaller, larger) = (series[..usual].iter().rev(), series[usual + 1..].iter());
        for direction in [smaller.collect::<Vec<_>>(), larger.collect()] {
            for &shape in direction {
                match self.on_one_shape(shape, question, plan) {
                    Ok(free) if free.assumes.is_empty() || !all.assumes.is_empty() => {
                        all.include(free)
                    }
                    _ => break,
                }
                all.shapes.push(shape);
            }
        }
        Ok(all)
    }

    /// Series of shapes that have the extents which the host fixes. The others vary, whether or not the kernel reads them.
    fn completions(&self, extents: [Option<u32>; 3]) -> Vec<Vec<[u32; 3]>> {
        let open: Vec<usize> = (0..3).filter(|&axis| extents[axis].is_none()).collect();
        let fixed = extents.map(|extent| extent.unwrap_or(1));
        let series = |first: Option<u32>| {
            let mut shapes = Vec::new();
            for extent in (0..=10).map(|power| 1 << power) {
                let mut shape = fixed;
                for (place, &axis) in open.iter().enumerate() {
                    shape[axis] = first.filter(|_| place == 0).unwrap_or(extent);
                }
                let count = shape
                    .iter()
                    .map(|&extent| u64::from(extent))
                    .product::<u64>();
                shapes.extend((32..=1024).contains(&count).then_some(shape));
            }
            shapes
        };
        match open[..] {
            [] => vec![vec![fixed]],
            [0] if fixed == [1; 3] => self.lines(),
            [_] => vec![series(None)],
            [_, _, _] => self.usual_shapes(),
            _ => vec![series(Some(32)), series(None)],
        }
    }

    /// Series of blocks along x. One that fills odd launch bounds comes first.
    fn lines(&self) -> Vec<Vec<[u32; 3]>> {
        let bound = self
            .analysis
            .kernel
            .max_threads
            .filter(|most| !most.is_power_of_two() && *most <= 1024);
        let powers = (0..=5).map(|power| [32 << power, 1, 1]).collect();
        bound
            .map(|most| vec![[most, 1, 1]])
            .into_iter()
            .chain([powers])
            .collect()
    }

    /// Series of shapes in rising size. Only axes that the kernel reads have more than one thread.
    fn usual_shapes(&self) -> Vec<Vec<[u32; 3]>> {
        let reads = |axis| {
            self.analysis
                .kernel
                .ops()
                .any(|op| op == Op::Special(Special::ThreadIdx(axis)))
        };
        let rows = (0..=5).map(|power| [32, 1 << power, 1]).collect();
        let squares = vec![[8, 8, 1], [16, 16, 1], [32, 32, 1]];
        match (reads(1), reads(2)) {
            (false, false) => self.lines(),
            (true, false) => vec![rows, squares],
            // Toolkit code reads all three axes to number the threads.
            (_, true) => [self.lines(), vec![rows]].concat(),
        }
    }
}

impl RaceFree {
    fn include(&mut self, other: RaceFree) {
        self.has_equal_writes |= other.has_equal_writes;
        other
            .assumes
            .into_iter()
            .for_each(|condition| condition.add_to(&mut self.assumes));
    }

    /// Whether the proof covers a block.
    pub fn admits(&self, block: [u32; 3]) -> bool {
        self.shapes.is_empty() || self.shapes.contains(&block)
    }
}
