//! Which branches decide whether a block runs, and where their paths meet again.
//!
//! Both are worked out on the graph without back edges, in which a latch leads to its loop's exits. So a path
//! that goes round again misses the rest of its iteration, as the rule on iterations demands.

use smallvec::SmallVec;
use std::collections::BTreeMap;
use syncwise_ir::{Block, Effect, Kernel, Op, Terminator};

pub(crate) type Blocks = SmallVec<[Block; 2]>;

pub(crate) struct Control {
    /// The branches and latches that each block directly depends on. Paths that only trap do not count.
    pub deciders: Vec<Blocks>,
    /// The same, where paths that finish without synchronising do not count either.
    pub live_deciders: Vec<Blocks>,
    /// For each block, the branches from which two separate paths lead to it.
    pub joins: Vec<Blocks>,
    /// For each loop, the branches in it that decide whether a thread goes round again.
    pub repeaters: Vec<Vec<Block>>,
    /// Whether the block traps without synchronising first.
    pub doomed: Vec<bool>,
}

pub(crate) fn synchronises(op: Op) -> bool {
    op.is_sync()
        || matches!(
            op,
            Op::Unmodelled {
                effect: Effect::Anything,
                ..
            }
        )
}

/// Whether a block from which `wanted` holds can be reached.
pub(crate) fn reaching(kernel: &Kernel, wanted: impl Fn(Block) -> bool) -> Vec<bool> {
    let mut reaches = vec![false; kernel.function.blocks.len()];
    let mut work: Vec<Block> = kernel
        .function
        .block_ids()
        .filter(|&block| wanted(block))
        .collect();
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut reaches[block.index()], true) {
            work.extend(&kernel.function[block].preds);
        }
    }
    reaches
}

impl Control {
    pub fn new(kernel: &Kernel) -> Control {
        let (function, cfg) = (&kernel.function, &kernel.cfg);
        let syncs = reaching(kernel, |block| {
            function[block]
                .insts
                .iter()
                .any(|&value| synchronises(function[value].op))
        });
        let traps = reaching(kernel, |block| function[block].end == Terminator::Trap);
        let exits = reaching(kernel, |block| function[block].end == Terminator::Exit);
        let doomed: Vec<bool> = (0..syncs.len())
            .map(|block| traps[block] && !exits[block] && !syncs[block])
            .collect();
        let graph = |counts: &dyn Fn(usize) -> bool| -> Vec<Blocks> {
            let successors = |block: Block| {
                let all = cfg
                    .loop_closed_by(block)
                    .map_or(function[block].end.successors(), |id| &cfg.loops[id].exits);
                all.iter()
                    .copied()
                    .filter(|next| counts(next.index()))
                    .collect()
            };
            function.block_ids().map(successors).collect()
        };
        let whole = graph(&|block| !doomed[block]);
        let deciders = dependences(&whole);
        let repeaters = cfg.loops.iter().map(|this| {
            let mut found = std::collections::BTreeSet::new();
            let mut work = vec![this.latch];
            while let Some(block) = work.pop() {
                work.extend(
                    deciders[block.index()]
                        .iter()
                        .filter(|&&decider| this.contains(decider) && found.insert(decider)),
                );
            }
            found.into_iter().collect()
        });
        let mut joins = vec![Blocks::new(); whole.len()];
        for branch in function
            .block_ids()
            .filter(|&block| function[block].end.condition().is_some())
        {
            meeting_points(&whole, branch, |join| joins[join.index()].push(branch));
        }
        Control {
            repeaters: repeaters.collect(),
            live_deciders: dependences(&graph(&|block| syncs[block])),
            deciders,
            joins,
            doomed,
        }
    }
}

/// Control dependence (Ferrante et al. 1987) of an acyclic graph in topological order.
fn dependences(graph: &[Blocks]) -> Vec<Blocks> {
    let end = graph.len();
    let mut after = vec![end; end + 1];
    let mut deciders = vec![Blocks::new(); end];
    for (block, successors) in graph.iter().enumerate().rev() {
        let common = successors
            .iter()
            .map(|next| next.index())
            .reduce(|mut a, mut b| {
                while a != b {
                    if a < b { a = after[a] } else { b = after[b] }
                }
                a
            });
        after[block] = common.unwrap_or(end);
        for next in successors {
            let mut runner = next.index();
            while runner != after[block] && deciders[runner].last() != Some(&Block(block as u32)) {
                deciders[runner].push(Block(block as u32));
                runner = after[runner];
            }
        }
    }
    deciders
}

/// Carries a label down each side of a branch. Where two labels meet, a new one starts (Rosemann et al. 2021).
fn meeting_points(graph: &[Blocks], branch: Block, mut found: impl FnMut(Block)) {
    let mut frontier: BTreeMap<Block, Block> = graph[branch.index()]
        .iter()
        .map(|&side| (side, side))
        .collect();
    let mut sides = graph[branch.index()].clone();
    while frontier.len() > 1 {
        let Some((block, label)) = frontier.pop_first() else {
            break;
        };
        for &next in &graph[block.index()] {
            let known = frontier.entry(next).or_insert(label);
            if *known != label && (*known != next || sides.contains(&next)) {
                *known = next;
                sides.retain(|side| *side != next);
                found(next);
            }
        }
    }
}
