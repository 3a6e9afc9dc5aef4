//! Finds the accesses to shared memory that nothing can race with, since a barrier lies between them and each rival:
//! reads that meet no write, and atomics that meet only atomics.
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

/// Which accesses are looked for, and so which are their rivals.
#[derive(Clone, Copy)]
enum Kind {
    Reads,
    Atomics,
}

/// A block's straight code, cut at its barriers.
struct Stretches {
    /// What the rivals in each stretch touch.
    rivals: Vec<Arrays>,
    /// Each access of the kind, with its stretch and what it touches.
    accesses: Vec<(Value, usize, Arrays)>,
}

impl Stretches {
    fn of(kernel: &Kernel, block: Block, kind: Kind) -> Stretches {
        let (mut rivals, mut accesses, mut contested) = (Vec::new(), Vec::new(), 0);
        for &site in &kernel.function[block].insts {
            match kernel.function[site].op {
                Op::Alu(_) => {}
                Op::Barrier(_) => rivals.push(std::mem::take(&mut contested)),
                op => {
                    let effects = op.effects();
                    let [read, written] =
                        [effects.reads, effects.writes].map(|region| arrays(kernel, site, region));
                    let (is_of_kind, as_rival) = match kind {
                        Kind::Reads => (effects.writes.is_none(), written),
                        Kind::Atomics => (matches!(op, Op::Atomic(..)), read | written),
                    };
                    if !is_of_kind {
                        contested |= as_rival;
                    } else if read != 0 {
                        accesses.push((site, rivals.len(), read));
                    }
                }
            }
        }
        rivals.push(contested);
        Stretches { rivals, accesses }
    }

    fn last(&self) -> usize {
        self.rivals.len() - 1
    }
}

pub(super) fn accesses(kernel: &Kernel, facts: &Facts) -> FxHashSet<Value> {
    let mut quiet = FxHashSet::default();
    if facts.is_shared_simple && has_plain_barriers(kernel) {
        add_unrivalled(kernel, Kind::Reads, &mut quiet);
        if kernel.ops().any(|op| matches!(op, Op::Atomic(..))) {
            add_unrivalled(kernel, Kind::Atomics, &mut quiet);
        }
    }
    quiet
}

fn add_unrivalled(kernel: &Kernel, kind: Kind, quiet: &mut FxHashSet<Value>) {
    let blocks = kernel.function.block_ids();
    let mut blocks: Vec<Stretches> = blocks
        .map(|block| Stretches::of(kernel, block, kind))
        .collect();
    // First each stretch learns what rivals may touch before the next barrier. Then it learns that of each stretch that
    // leads to it, back to the last barrier, since other threads may have taken any other way from there.
    spread(kernel, &mut blocks, Direction::Backwards);
    spread(kernel, &mut blocks, Direction::Forwards);
    for Stretches { rivals, accesses } in &blocks {
        let unmet = accesses
            .iter()
            .filter(|&&(_, stretch, touched)| rivals[stretch] & touched == 0);
        quiet.extend(unmet.map(|&(site, ..)| site));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Backwards,
    Forwards,
}

/// Passes what rivals touch along the edges between blocks, until nothing changes.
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
            let more = blocks[from.0].rivals[from.1];
            let known = &mut blocks[to.0].rivals[to.1];
            has_changed |= more & !*known != 0;
            *known |= more;
        }
    }
}
