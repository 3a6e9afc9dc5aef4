//! One state of a cluster. With unknowns in it, it stands for many.

use super::knowledge::Knowledge;
use super::lanes::Lanes;
use crate::protocol::numbers::{Term, Token};
use crate::protocol::plan::{Expr, Root};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use syncwise_ir::{Block, Value};

/// Lanes of one warp. Warps are numbered across the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Threads {
    pub warp: usize,
    pub lanes: u32,
}

impl Threads {
    pub fn only(self, lanes: u32) -> Threads {
        let lanes = self.lanes & lanes;
        Threads { lanes, ..self }
    }

    pub fn include(self, others: Threads) -> bool {
        self.only(others.lanes) == others
    }

    pub fn count(self) -> u32 {
        self.lanes.count_ones()
    }

    pub fn each_lane(self) -> impl Iterator<Item = usize> {
        (0..32).filter(move |lane| self.lanes >> lane & 1 == 1)
    }
}

/// Threads that are at one place, and go on together.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Actor {
    pub threads: Threads,
    pub block: Block,
    pub step: usize,
    /// Sorted.
    pub roots: Vec<(Root, Lanes)>,
    /// The barrier that it has arrived at, and waits for.
    pub parked_at: Option<PlaceId>,
    /// It is on the way that a failed test takes, to a wait that must be for the same phase.
    pub owes: Option<Token>,
}

impl Actor {
    pub fn root(&self, root: Root) -> Option<Lanes> {
        let place = self.roots.binary_search_by_key(&root, |held| held.0);
        Some(self.roots[place.ok()?].1)
    }

    pub fn set(&mut self, root: Root, value: Lanes) {
        match self.roots.binary_search_by_key(&root, |held| held.0) {
            Ok(place) => self.roots[place].1 = value,
            Err(place) => self.roots.insert(place, (root, value)),
        }
    }
}

/// Something through which threads synchronise. The numbers are a block's rank, and an id or an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Named(u32, u32),
    Cluster,
    Shared(u32, u32),
    /// The blocks that share tensor memory, by the first one's rank.
    Pair(u32),
    /// A warpgroup's multiplies, by its first warp and by how many commits have followed theirs.
    Multiplies(usize, u8),
}

pub type PlaceId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mbarrier {
    pub expected: u32,
    pub pending: u32,
    /// Expected and not yet delivered.
    pub bytes: Term,
    /// 0 for the first phase, and then 1 and 2 in turn.
    pub phase: u8,
    pub activity: Activity,
}

impl Mbarrier {
    pub fn parity(&self) -> bool {
        self.phase == 1
    }
}

/// What a thread that invalidates an mbarrier has to rule out.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Activity {
    /// A barrier of the whole block has followed every use.
    Settled,
    Local,
    /// Asynchronous work or another block has signalled it.
    Remote,
}

/// The arrivals at a named barrier in its current round.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Round {
    /// As the instruction gives it.
    pub count: u32,
    /// A bit for each warp of the block.
    pub arrived: u32,
    pub votes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ClusterStage {
    Arrived,
    Released,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Allocation {
    /// Where its address was put.
    pub slot: PlaceId,
    pub columns: u32,
    pub is_paired: bool,
    pub is_freed: bool,
    pub site: Value,
}

/// All of a state but what threads know of each other. States are compared only if this much is alike.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Control {
    /// Sorted by their threads.
    pub actors: Vec<Actor>,
    pub mbarriers: BTreeMap<PlaceId, Mbarrier>,
    pub rounds: BTreeMap<PlaceId, Round>,
    /// For each warp between its arrival at the cluster's barrier and its wait.
    pub cluster: BTreeMap<usize, ClusterStage>,
    /// The mbarriers that wait only for tensor copies, oldest first, with the last instruction to signal each.
    pub landing: Vec<(PlaceId, Value)>,
    /// What each word that steers other threads holds.
    pub mailboxes: BTreeMap<PlaceId, Term>,
    /// For each block, stands for its memory since its last barrier.
    pub epochs: Vec<Term>,
    /// By rank.
    pub allocations: BTreeMap<u32, Allocation>,
}

/// In these threads, an expression once had this value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decision {
    pub expr: Expr,
    pub threads: Threads,
    pub value: Term,
}

/// The values of an expression's roots, in their order.
pub type Bindings = SmallVec<[Lanes; 4]>;

#[derive(Clone, Default)]
pub struct State {
    pub control: Control,
    pub knowledge: Knowledge,
    /// The last time that each test went each way. When a state is generalised, its facts are worked out from these.
    pub decisions: BTreeMap<Decision, Bindings>,
    /// Each is natural.
    pub facts: Vec<Term>,
    /// How many tests the facts have settled since the last split.
    pub implied: u32,
}
