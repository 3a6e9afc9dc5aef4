//! Finds the reads of shared memory that no write can meet, since a barrier lies between them and each one.
//!
//! That holds while all threads leave each barrier together, which the run checks.

use super::facts::{Facts, address_of, may_lie_in};
use rustc_hash::FxHashSet;
use syncwise_ir::{BarrierKind, Block, Kernel, Op, Region, Space, Value};

/// A bit for each array. Arrays that share a bit are taken to be one.
type Arrays = u64;

/// What an instruction may touch of shared memory.
fn arrays(kernel: &Kernel, site: Value, region: Option<Region>) -> Arrays {
    let Some(region) = region.filter(|&region| may_lie_in(kernel, site, region, Space::Shared))
    else {
        return 0;
    };
    let address = address_of(kernel, site, region);
    let object = address.and_then(|address| kernel.pointers.object(address));
    object.map_or(Arrays::MAX, |object| 1 << (object.index() % 64))
}

/// Whether each barrier waits for the whole block, and is a fault unless all threads meet at that very one.
fn has_plain_barriers(kernel: &Kernel) -> bool {
    let function = &kernel.function;
    function.values().all(|value| match function[value].op {
        Op::Barrier(barrier) => {
            barrier.is_strict()
                && barrier.kind != BarrierKind::Arrive
                && function.constant(function[value].args[1]) == Some(0)
        }
        _ => true,
    })
}

/// A block's straight code, cut at its barriers.
struct Stretches {
    /// What each stretch writes.
    writes: Vec<Arrays>,
    /// Each read, with its stretch and what it reads.
    reads: Vec<(Value, usize, Arrays)>,
}

impl Stretches {
    fn of(kernel: &Kernel, block: Block) -> Stretches {
        let (mut writes, mut reads, mut written) = (Vec::new(), Vec::new(), 0);
        for &site in &kernel.function[block].insts {
            match kernel.function[site].op {
                Op::Alu(_) => {}
                Op::Barrier(_) => writes.push(std::mem::take(&mut written)),
                op => {
                    let effects = op.effects();
                    written |= arrays(kernel, site, effects.writes);
                    let read = arrays(kernel, site, effects.reads);
                    if read != 0 && effects.writes.is_none() {
                        reads.push((site, writes.len(), read));
                    }
                }
            }
        }
        writes.push(written);
        Stretches { writes, reads }
    }

    fn last(&self) -> usize {
        self.writes.len() - 1
    }
}

pub(super) fn reads(kernel: &Kernel, facts: &Facts) -> FxHashSet<Value> {
    let mut quiet = FxHashSet::default();
    if !facts.is_shared_simple || !has_plain_barriers(kernel) {
        return quiet;
    }
    let blocks = kernel.function.block_ids();
    let mut blocks: Vec<Stretches> = blocks.map(|block| Stretches::of(kernel, block)).collect();
    // First each stretch learns what may be written before the next barrier. Then it learns that of each stretch that
    // leads to it, back to the last barrier, since other threads may have taken any other way from there.
    spread(kernel, &mut blocks, Direction::Backwards);
    spread(kernel, &mut blocks, Direction::Forwards);
    for Stretches { writes, reads } in &blocks {
        let unmet = reads
            .iter()
            .filter(|&&(_, stretch, read)| writes[stretch] & read == 0);
        quiet.extend(unmet.map(|&(site, ..)| site));
    }
    quiet
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Backwards,
    Forwards,
}

/// Passes writes along the edges between blocks, until nothing changes.
fn spread(kernel: &Kernel, blocks: &mut [Stretches], direction: Direction) {
    let mut edges = Vec::new();
    for block in kernel.function.block_ids() {
        let end = (block.index(), blocks[block.index()].last());
        for next in kernel.function[block].end.successors() {
            edges.push(match direction {
                Direction::Forwards => (end, (next.index(), 0)),
                Direction::Backwards => ((next.index(), 0), end),
            });
        }
    }
    if direction == Direction::Backwards {
        edges.reverse();
    }
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &(from, to) in &edges {
            let more = blocks[from.0].writes[from.1];
            let known = &mut blocks[to.0].writes[to.1];
            has_changed |= more & !*known != 0;
            *known |= more;
        }
    }
}
