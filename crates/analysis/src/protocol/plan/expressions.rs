//! The values that steer a protocol, as expressions over *roots*: the few values that a thread must remember.
//!
//! Equal expressions have one id, wherever they stand in the kernel.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use syncwise_ir::{Op, Special, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr(pub(super) u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Root(pub(super) u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An instruction whose result depends on its arguments and the thread alone, or on the arguments of the warp.
    Pure(Op),
    /// One result of a warp collective.
    Collective(Op, u16),
    Root(Root),
    /// In a summary, one of the loop's variables.
    Carried(u32),
    /// A value in the last iteration of a loop that is stepped over. Its arguments are that value, whether the loop
    /// goes on, and the first and next value of each variable.
    Summary,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub bits: u8,
    pub args: SmallVec<[Expr; 3]>,
    /// Which of the first two arguments are known not to be negative.
    pub are_natural: [bool; 2],
}

pub struct Facts {
    /// Sorted.
    pub roots: SmallVec<[Root; 4]>,
    /// It depends on which thread or block of the cluster asks.
    pub is_placed: bool,
    pub depth: u32,
    /// The first instruction that computes it.
    pub origin: Value,
}

#[derive(Default)]
pub struct Expressions {
    nodes: Vec<(Node, Facts)>,
    ids: FxHashMap<Node, Expr>,
}

impl Node {
    pub fn new(kind: Kind, bits: u8, args: &[Expr]) -> Node {
        Node {
            kind,
            bits,
            args: SmallVec::from_slice(args),
            are_natural: [false; 2],
        }
    }
}

impl Expressions {
    pub fn add(&mut self, node: Node, origin: Value) -> Expr {
        if let Some(&known) = self.ids.get(&node) {
            return known;
        }
        let mut facts = Facts {
            roots: SmallVec::new(),
            is_placed: matches!(
                node.kind,
                Kind::Collective(..)
                    | Kind::Pure(Op::Special(
                        Special::ThreadIdx(_)
                            | Special::Lane
                            | Special::Warp
                            | Special::BlockIdx(_)
                            | Special::BlockInCluster(_)
                            | Special::ClusterRank
                    ))
            ),
            depth: 0,
            origin,
        };
        if let Kind::Root(root) = node.kind {
            facts.roots.push(root);
        }
        for &arg in &node.args {
            let of_arg = self.facts(arg);
            facts.roots.extend_from_slice(&of_arg.roots);
            facts.is_placed |= of_arg.is_placed;
            facts.depth = facts.depth.max(of_arg.depth + 1);
        }
        facts.roots.sort_unstable();
        facts.roots.dedup();
        let id = Expr(self.nodes.len() as u32);
        self.nodes.push((node.clone(), facts));
        self.ids.insert(node, id);
        id
    }

    pub fn node(&self, expr: Expr) -> &Node {
        &self.nodes[expr.0 as usize].0
    }

    pub fn facts(&self, expr: Expr) -> &Facts {
        &self.nodes[expr.0 as usize].1
    }

    pub fn constant(&self, expr: Expr) -> Option<u64> {
        match self.node(expr).kind {
            Kind::Pure(Op::Const(bits)) => Some(bits),
            _ => None,
        }
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }
}
