//! Which branches decide whether a block runs, and where their paths meet again.
//!
//! Both are worked out on the graph without back edges, in which a latch leads to its loop's exits. So a path
//! that goes round again misses the rest of its iteration, as the rule on iterations demands.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use syncwise_ir::{Block, Kernel, Loop, Op, Terminator};

pub(crate) type Blocks = SmallVec<[Block; 2]>;
type Graph = SecondaryMap<Block, Blocks>;

pub(crate) struct Control {
    /// The branches and latches that each block directly depends on. Paths that only trap do not count.
    pub deciders: Graph,
    /// The same, where paths that finish without synchronising do not count either.
    pub live_deciders: Graph,
    /// For each block, the branches from which two separate paths lead to it.
    pub joins: Graph,
    /// For each loop, the branches in it that decide whether a thread goes round again.
    pub repeaters: Vec<Vec<Block>>,
    /// Whether the block traps without synchronising first.
    pub doomed: SecondaryMap<Block, bool>,
    /// The next block that all paths from each come to, unless they trap. One past the last block stands for the end.
    pub post_dominator: SecondaryMap<Block, Block>,
    forward: Graph,
}

pub(crate) fn synchronises(op: Op) -> bool {
    op.effects().meets.is_some()
}

/// For each block, whether it can reach one of those that are `wanted`.
pub(crate) fn reaching(
    kernel: &Kernel,
    wanted: impl Fn(Block) -> bool,
) -> SecondaryMap<Block, bool> {
    let mut reaches = SecondaryMap::new();
    let mut work: Vec<Block> = kernel
        .function
        .block_ids()
        .filter(|&block| wanted(block))
        .collect();
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut reaches[block], true) {
            work.extend(&kernel.function[block].preds);
        }
    }
    reaches
}

impl Control {
    pub fn new(kernel: &Kernel) -> Control {
        let function = &kernel.function;
        let syncs = reaching(kernel, |block| {
            function[block]
                .insts
                .iter()
                .any(|&value| synchronises(function[value].op))
        });
        let traps = reaching(kernel, |block| function[block].end == Terminator::Trap);
        let exits = reaching(kernel, |block| function[block].end == Terminator::Exit);
        let is_doomed = |block: Block| traps[block] && !exits[block] && !syncs[block];

        let graph = forward_graph(kernel, |block| !is_doomed(block));
        let (deciders, post_dominator) = dependences(kernel, &graph);
        let (mut joins, frontiers) = (Graph::new(), frontiers(kernel, &graph));
        for branch in function
            .block_ids()
            .filter(|&block| function[block].end.condition().is_some())
        {
            meeting_points(&graph, &frontiers, branch, |join| joins[join].push(branch));
        }
        Control {
            repeaters: kernel
                .cfg
                .loops
                .iter()
                .map(|this| repeaters(this, &deciders))
                .collect(),
            live_deciders: dependences(kernel, &forward_graph(kernel, |block| syncs[block])).0,
            post_dominator,
            forward: graph,
            deciders,
            joins,
            doomed: function
                .block_ids()
                .map(|block| (block, is_doomed(block)))
                .collect(),
        }
    }

    /// Whether a thread in one block may come to another without going round a loop that holds both.
    pub fn leads_to(&self, from: Block, to: Block) -> bool {
        let mut open = BTreeSet::from([from]);
        while let Some(block) = open.pop_first().filter(|&block| block <= to) {
            if block == to {
                return true;
            }
            open.extend(&self.forward[block]);
        }
        false
    }

    /// Whether the other side of the branch that leads to `side` can only trap.
    pub fn guards_only_a_trap(&self, kernel: &Kernel, side: Block) -> bool {
        let branch = kernel.function[side].preds[0];
        kernel.function[branch]
            .end
            .successors()
            .iter()
            .any(|&other| other != side && self.doomed[other])
    }
}

/// The edges to the blocks that count, with each latch leading to its loop's exits.
fn forward_graph(kernel: &Kernel, counts: impl Fn(Block) -> bool) -> Graph {
    let (function, cfg) = (&kernel.function, &kernel.cfg);
    let mut graph = Graph::with_capacity(function.blocks.len());
    for block in function.block_ids() {
        let successors = match cfg.loop_closed_by(block) {
            Some(id) => &cfg.loops[id].exits,
            None => function[block].end.successors(),
        };
        graph[block] = successors
            .iter()
            .copied()
            .filter(|&next| counts(next))
            .collect();
    }
    graph
}

fn repeaters(this: &Loop, deciders: &Graph) -> Vec<Block> {
    let mut found = BTreeSet::new();
    let mut work = vec![this.latch];
    while let Some(block) = work.pop() {
        for &decider in &deciders[block] {
            if this.contains(decider) && found.insert(decider) {
                work.push(decider);
            }
        }
    }
    found.into_iter().collect()
}

/// Control dependence (Ferrante et al. 1987) of an acyclic graph in topological order, and its post-dominators.
fn dependences(kernel: &Kernel, graph: &Graph) -> (Graph, SecondaryMap<Block, Block>) {
    let end = Block(kernel.function.blocks.len() as u32);
    let mut post_dominator = SecondaryMap::with_default(end);
    let mut deciders = Graph::new();
    for block in kernel.function.block_ids().rev() {
        let common = graph[block].iter().copied().reduce(|mut a, mut b| {
            while a != b {
                if a < b {
                    a = post_dominator[a]
                } else {
                    b = post_dominator[b]
                }
            }
            a
        });
        post_dominator[block] = common.unwrap_or(end);
        for &next in &graph[block] {
            let mut runner = next;
            while runner != post_dominator[block] && deciders[runner].last() != Some(&block) {
                deciders[runner].push(block);
                runner = post_dominator[runner];
            }
        }
    }
    (deciders, post_dominator)
}

/// The dominance frontiers of an acyclic graph in topological order.
fn frontiers(kernel: &Kernel, graph: &Graph) -> Graph {
    let mut preds = Graph::new();
    for block in kernel.function.block_ids() {
        graph[block]
            .iter()
            .for_each(|&next| preds[next].push(block));
    }
    // `None` stands above the blocks that have no predecessor.
    let mut dominator = SecondaryMap::<Block, Option<Block>>::new();
    let mut frontiers = Graph::new();
    for block in kernel.function.block_ids() {
        let common = preds[block]
            .iter()
            .rev()
            .map(|&pred| Some(pred))
            .reduce(|mut a, mut b| {
                while let Some(later) = a.max(b).filter(|_| a != b) {
                    (a, b) = (a.min(b), dominator[later]);
                }
                a
            });
        dominator[block] = common.flatten();
        for &pred in &preds[block] {
            let mut runner = Some(pred);
            while let Some(at) = runner
                .filter(|&at| runner != dominator[block] && frontiers[at].last() != Some(&block))
            {
                frontiers[at].push(block);
                runner = dominator[at];
            }
        }
    }
    frontiers
}

/// Carries a label down each side of a branch. Where two labels meet, a new one starts (Rosemann et al. 2021).
///
/// A label cannot change within the blocks that one block dominates, so it goes straight to their frontier.
fn meeting_points(graph: &Graph, frontiers: &Graph, branch: Block, mut found: impl FnMut(Block)) {
    let mut frontier: BTreeMap<Block, Block> =
        graph[branch].iter().map(|&side| (side, side)).collect();
    let mut sides = graph[branch].clone();
    while frontier.len() > 1 {
        let Some((block, label)) = frontier.pop_first() else {
            break;
        };
        for &next in &frontiers[block] {
            let known = frontier.entry(next).or_insert(label);
            if *known != label && (*known != next || sides.contains(&next)) {
                *known = next;
                sides.retain(|side| *side != next);
                found(next);
            }
        }
    }
}
