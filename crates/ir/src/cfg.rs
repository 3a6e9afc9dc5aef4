//! Dominators and loops of a function in layout order.

use crate::{Block, Function};

/// A tree that grows at its leaves and answers ancestor queries in logarithmic time
/// (Myers 1983, "An applicative random-access stack").
#[derive(Debug, Clone, Default)]
pub(crate) struct Tree(Vec<Node>);

#[derive(Debug, Clone, Copy, Default)]
struct Node {
    parent: u32,
    skip: u32,
    depth: u32,
}

impl Tree {
    /// Adds the next block, below the closest common ancestor of `preds`.
    pub fn push(&mut self, preds: impl Iterator<Item = Block>) {
        let node = preds
            .map(|block| block.0)
            .reduce(|a, b| self.common(a, b))
            .map_or(Node::default(), |parent| {
                let above = self.0[parent as usize];
                let skipped = self.0[above.skip as usize];
                let doubles = above.depth - skipped.depth
                    == skipped.depth - self.0[skipped.skip as usize].depth;
                Node {
                    parent,
                    skip: if doubles { skipped.skip } else { parent },
                    depth: above.depth + 1,
                }
            });
        self.0.push(node);
    }

    fn at_depth(&self, mut id: u32, depth: u32) -> u32 {
        while self.0[id as usize].depth > depth {
            let node = self.0[id as usize];
            id = if self.0[node.skip as usize].depth >= depth {
                node.skip
            } else {
                node.parent
            };
        }
        id
    }

    fn common(&self, a: u32, b: u32) -> u32 {
        let depth = self.0[a as usize].depth.min(self.0[b as usize].depth);
        let (mut a, mut b) = (self.at_depth(a, depth), self.at_depth(b, depth));
        while a != b {
            let (left, right) = (self.0[a as usize], self.0[b as usize]);
            (a, b) = if left.skip == right.skip {
                (left.parent, right.parent)
            } else {
                (left.skip, right.skip)
            };
        }
        a
    }

    #[inline]
    pub fn is_ancestor(&self, above: Block, below: Block) -> bool {
        self.at_depth(below.0, self.0[above.index()].depth) == above.0
    }
}

pub type LoopId = usize;

/// The blocks from `header` to `latch`. Only the latch jumps back.
#[derive(Debug, Clone)]
pub struct Loop {
    pub header: Block,
    pub latch: Block,
    pub parent: Option<LoopId>,
    /// The blocks outside the loop that it branches to.
    pub exits: Vec<Block>,
}

impl Loop {
    #[inline]
    pub fn contains(&self, block: Block) -> bool {
        (self.header..=self.latch).contains(&block)
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        (self.header.0..=self.latch.0).map(Block)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Cfg {
    dominators: Tree,
    /// Outer loops precede the loops in them.
    pub loops: Vec<Loop>,
    innermost: Vec<Option<u32>>,
}

impl Cfg {
    pub fn new(function: &Function) -> Cfg {
        let mut cfg = Cfg::default();
        let mut open: Option<LoopId> = None;
        for block in function.block_ids() {
            let preds = &function[block].preds;
            cfg.dominators
                .push(preds.iter().copied().filter(|&pred| pred < block));
            if let Some(&latch) = preds.iter().find(|&&pred| pred >= block) {
                cfg.loops.push(Loop {
                    header: block,
                    latch,
                    parent: open,
                    exits: Vec::new(),
                });
                open = Some(cfg.loops.len() - 1);
            }
            cfg.innermost.push(open.map(|id| id as u32));
            for &target in function[block].end.successors() {
                let mut left = open;
                while let Some(id) = left.filter(|&id| !cfg.loops[id].contains(target)) {
                    cfg.loops[id].exits.push(target);
                    left = cfg.loops[id].parent;
                }
            }
            if let Some(id) = open.filter(|&id| cfg.loops[id].latch == block) {
                open = cfg.loops[id].parent;
            }
        }
        cfg
    }

    #[inline]
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.dominators.is_ancestor(above, below)
    }

    /// The entry block is its own.
    #[inline]
    pub fn immediate_dominator(&self, block: Block) -> Block {
        Block(self.dominators.0[block.index()].parent)
    }

    #[inline]
    pub fn loop_of(&self, block: Block) -> Option<LoopId> {
        self.innermost[block.index()].map(|id| id as LoopId)
    }

    /// The loops around a block, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = LoopId> {
        std::iter::successors(self.loop_of(block), |&id| self.loops[id].parent)
    }

    #[inline]
    pub fn loop_headed_by(&self, block: Block) -> Option<LoopId> {
        self.loop_of(block)
            .filter(|&id| self.loops[id].header == block)
    }

    #[inline]
    pub fn loop_closed_by(&self, block: Block) -> Option<LoopId> {
        self.loop_of(block)
            .filter(|&id| self.loops[id].latch == block)
    }
}
