//! The block shapes that a race proof covers: those that are known, or else the usual ones.

use super::plan::Plan;
use super::{Obstacle, Question, RaceFree};
use crate::proof::{Analysis, Proof};
use syncwise_ir::{Op, Space, Special};

/// A proof that holds only for smaller blocks than this says little of a kernel that allows larger ones.
const USUAL_THREADS: u32 = 128;
/// A whole series costs sixteen times the usual shape, so kernels with more instructions get only that one.
const SMALL_KERNEL: usize = 150;

fn threads(shape: [u32; 3]) -> u32 {
    shape.iter().product()
}

impl Analysis<'_> {
    pub(super) fn on_every_shape(
        &self,
        proof: &Proof,
        known: &[[u32; 3]],
        guesses: Vec<Vec<[u32; 3]>>,
        question: &Question,
        plan: &Plan,
    ) -> Result<RaceFree, Obstacle> {
        let function = &self.kernel.function;
        let remote = function
            .values()
            .find(|&value| function[value].op == Op::MapShared);
        if let Some(remote) = remote.filter(|_| question.space == Space::Shared) {
            return Err(Obstacle::Unmodelled(remote));
        }
        if plan.accesses.is_empty() {
            return Ok(RaceFree::default());
        }
        if !known.is_empty() {
            return self.on_all_of(known, question, plan);
        }
        let mut obstacle = Obstacle::NoShape;
        for mut series in guesses {
            series.retain(|&shape| {
                proof.requires.admits(shape)
                    && threads(shape) <= self.kernel.max_threads.unwrap_or(1024)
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
        plan: &Plan,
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
        plan: &Plan,
    ) -> Result<RaceFree, Obstacle> {
        let widths = self.implied_widths();
        let usual = series.iter().position(|&shape| {
            threads(shape)
                >= widths
                    .last()
                    .map_or(USUAL_THREADS, |&width| width.min(USUAL_THREADS))
        });
        let usual = usual.unwrap_or(series.len().checked_sub(1).ok_or(Obstacle::NoShape)?);
        let mut all = self.on_one_shape(series[usual], question, plan)?;
        all.shapes.push(series[usual]);
        if self.kernel.function.values().count() > SMALL_KERNEL {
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
        all.shapes.sort_unstable();
        Ok(all)
    }

    /// Series of shapes in rising size. Only axes that the kernel reads have more than one thread.
    pub(super) fn usual_shapes(&self) -> Vec<Vec<[u32; 3]>> {
        let reads = |axis| {
            self.kernel
                .ops()
                .any(|op| op == Op::Special(Special::ThreadIdx(axis)))
        };
        let powers = || (0..=5).map(|power| 1u32 << power);
        let lines: Vec<[u32; 3]> = powers().map(|warps| [32 * warps, 1, 1]).collect();
        let bounded = self
            .kernel
            .max_threads
            .filter(|most| !most.is_power_of_two() && *most <= 1024);
        let rows: Vec<[u32; 3]> = powers().map(|rows| [32, rows, 1]).collect();
        let squares = vec![[8, 8, 1], [16, 16, 1], [32, 32, 1]];
        match (reads(1), reads(2)) {
            (false, false) => bounded
                .map(|most| vec![[most, 1, 1]])
                .into_iter()
                .chain([lines])
                .collect(),
            (true, false) => vec![rows, squares],
            // Toolkit code reads all three axes to number the threads.
            (_, true) => vec![lines, rows],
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
