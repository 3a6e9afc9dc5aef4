//! Compares what different threads did at the same place in the same iteration.

use crate::iterations::Iteration;
use rustc_hash::FxHashMap;
use syncwise_analysis::Sharing;
use syncwise_ir::{Block, Value};
use syncwise_sim::{ActiveLanes, Launch};

/// An instruction, and its operand if it is not the result that is meant.
pub(crate) type Place = (Value, Option<u8>);

pub(crate) struct Instances {
    threads: usize,
    cluster_size: u32,
    blocks: u32,
    /// The first value seen in each class of threads.
    seen: FxHashMap<(Place, Iteration, u64), u64>,
    /// For each IR block, iteration and thread block, the lanes of each warp that ran it.
    visits: FxHashMap<(Block, Iteration, u32), Vec<u32>>,
}

impl Instances {
    pub fn new(launch: &Launch) -> Instances {
        Instances {
            threads: launch.block.iter().product::<u32>() as usize,
            cluster_size: launch.cluster.iter().product(),
            blocks: launch.grid.into_iter().fold(1, u32::saturating_mul),
            seen: FxHashMap::default(),
            visits: FxHashMap::default(),
        }
    }

    /// A number that two threads have in common exactly when they are in one class.
    fn class(&self, sharing: &Sharing, block: u32, thread: usize) -> u64 {
        let in_block = |first: usize| u64::from(block) << 10 | first as u64;
        match sharing {
            Sharing::Grid => 0,
            Sharing::Cluster => (block / self.cluster_size).into(),
            Sharing::Block => block.into(),
            Sharing::Classes(firsts) => in_block(firsts[thread].into()),
            Sharing::Lanes(firsts) => in_block(thread / 32 * 32 + usize::from(firsts[thread % 32])),
            Sharing::Nobody => in_block(thread),
        }
    }

    /// Gives a lane whose value differs from that of an earlier thread of its class, and that earlier value.
    pub fn disagreement(
        &mut self,
        place: Place,
        sharing: &Sharing,
        threads: ActiveLanes,
        iterations: &[Iteration; 32],
        values: &[u64; 32],
    ) -> Option<(usize, u64)> {
        if matches!(sharing, Sharing::Nobody) {
            return None;
        }
        let mut previous = None;
        for lane in threads.each_lane() {
            let class = self.class(sharing, threads.block_number, threads.warp * 32 + lane);
            let this = (iterations[lane], class, values[lane]);
            if previous.replace(this) != Some(this) {
                let first = *self
                    .seen
                    .entry((place, iterations[lane], class))
                    .or_insert(values[lane]);
                if first != values[lane] {
                    return Some((lane, first));
                }
            }
        }
        None
    }

    pub fn visit(&mut self, block: Block, iteration: Iteration, threads: ActiveLanes) {
        let warps = self.threads.div_ceil(32);
        let lanes = self
            .visits
            .entry((block, iteration, threads.block_number))
            .or_insert_with(|| vec![0; warps]);
        lanes[threads.warp] |= threads.lanes;
    }

    /// An IR block that only a part of some class ran in some iteration. The run must have ended.
    pub fn split_block<'a>(&self, together: impl Fn(Block) -> &'a Sharing) -> Option<Block> {
        let mut blocks_that_ran: FxHashMap<(Block, Iteration, u64), u32> = FxHashMap::default();
        let mut split = Vec::new();
        for (&(block, iteration, number), lanes) in &self.visits {
            let sharing = together(block);
            let ran = |thread: usize| lanes[thread / 32] >> (thread % 32) & 1 == 1;
            let is_whole = match sharing {
                Sharing::Grid | Sharing::Cluster | Sharing::Block => {
                    *blocks_that_ran
                        .entry((block, iteration, self.class(sharing, number, 0)))
                        .or_default() += 1;
                    lanes
                        .iter()
                        .map(|lanes| lanes.count_ones() as usize)
                        .sum::<usize>()
                        == self.threads
                }
                _ => (0..self.threads)
                    .all(|thread| ran(thread) == ran(self.class(sharing, 0, thread) as usize)),
            };
            split.extend((!is_whole).then_some(block));
        }
        for (&(block, ..), &count) in &blocks_that_ran {
            let expected = match together(block) {
                Sharing::Grid => self.blocks,
                Sharing::Cluster => self.cluster_size,
                _ => 1,
            };
            split.extend((count != expected).then_some(block));
        }
        split.into_iter().min()
    }
}
