//! Runs a plan for one cluster, with its arguments and memory unknown.

mod accesses;
mod barriers;
mod decide;
mod evaluate;
mod explore;
mod flow;
mod knowledge;
mod lanes;
mod lattice;
mod mbarriers;
mod reads;
mod retire;
mod signals;
mod state;
mod tensor_memory;
mod warpgroups;
mod widen;

use super::numbers::{Atom, Solver, Term, Terms};
use super::plan::{Action, Expr, Plan, Signal, Source};
use super::{Failure, Sound};
use crate::proof::Analysis;
use accesses::Touches;
use cranelift_entity::EntitySet;
use knowledge::{Knowledge, MAX_PLACES};
use lanes::{LaneTable, Lanes};
use rustc_hash::{FxHashMap, FxHashSet};
use signals::Boxes;
use state::{Actor, Bindings, Place, PlaceId, State, Threads};
use syncwise_ir::{Block, Mbarrier, Value};

const MAX_BLOCKS: u32 = 16;
/// The variables below this are those of generalised states.
const FIRST_FRESH_VARIABLE: u32 = 1 << 20;

/// Why an actor does not move.
enum Stop {
    Blocked,
    /// It depends on a truth value that the facts leave open.
    Split(Term),
    /// The launch ends here, and a proof says nothing of it.
    Trap,
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        Stop::Failed(failure)
    }
}

struct Machine<'a> {
    analysis: &'a Analysis<'a>,
    plan: &'a Plan,
    shape: [u32; 3],
    blocks: u32,
    warps_per_block: usize,
    /// It is blamed for a failure that has no place of its own.
    first_site: Value,
    copies_tensors: bool,
    /// A tensor copy may signal another block.
    shares_tensors: bool,
    copies_in_bulk: bool,
    invalidates: bool,
    has_tokens: bool,
    has_relaxed_test: bool,

    terms: Terms,
    solver: Solver,
    lanes: LaneTable,
    boxes: Boxes,
    touches: Touches,
    places: Vec<Place>,
    place_ids: FxHashMap<Place, PlaceId>,
    /// By expression, warp and the values of its roots.
    values: FxHashMap<(Expr, usize, Bindings), Lanes>,
    /// Whether one block leads to another.
    paths: FxHashMap<(Block, Block), bool>,
    /// By warp and block.
    named: FxHashMap<(usize, Block), retire::Named>,
    /// The blocks in which some step has been taken.
    reached: EntitySet<Block>,
    repeated_reads: FxHashSet<Value>,
    has_ended: bool,
    variables: u32,
    work: u64,
}

pub fn check(
    analysis: &Analysis,
    plan: &Plan,
    shape: [u32; 3],
    site: Value,
) -> Result<Sound, Failure> {
    let cluster = analysis.kernel.required_cluster.unwrap_or([1; 3]);
    let [blocks, threads] =
        [cluster, shape].map(|extents| extents.into_iter().fold(1, u32::saturating_mul));
    if !(1..=MAX_BLOCKS).contains(&blocks) || !(1..=1024).contains(&threads) {
        return Err(Failure::too_large(site));
    }
    let has = |wanted: fn(Action) -> bool| plan.steps().any(|step| wanted(step.action));
    let mut machine = Machine {
        analysis,
        plan,
        shape,
        blocks,
        warps_per_block: threads.div_ceil(32) as usize,
        first_site: site,
        copies_tensors: has(|action| matches!(action, Action::Signal(Signal::Tensor(_)))),
        shares_tensors: plan.steps().any(|step| match step.action {
            Action::Signal(Signal::Tensor(copy)) => {
                copy.is_paired || plan.expressions.constant(step.operands[2]) != Some(0)
            }
            _ => false,
        }),
        copies_in_bulk: has(
            |action| matches!(action, Action::Access(access) if access.is_async_proxy),
        ),
        invalidates: has(|action| action == Action::Mbarrier(Mbarrier::Invalidate)),
        has_tokens: plan
            .steps()
            .any(|step| matches!(step.action, Action::Mbarrier(_)) && step.result.is_some()),
        has_relaxed_test: has(|action| {
            matches!(
                action,
                Action::Mbarrier(Mbarrier::Test {
                    acquires: false,
                    ..
                })
            )
        }),
        terms: Terms::new(),
        solver: Solver::default(),
        lanes: LaneTable::default(),
        boxes: Boxes::default(),
        touches: Touches::default(),
        places: Vec::new(),
        place_ids: FxHashMap::default(),
        values: FxHashMap::default(),
        paths: FxHashMap::default(),
        named: FxHashMap::default(),
        reached: EntitySet::new(),
        repeated_reads: FxHashSet::default(),
        has_ended: false,
        variables: FIRST_FRESH_VARIABLE,
        work: 0,
    };
    machine.explore()?;
    let mut passages = plan.passages.iter();
    let has_every_role = passages
        .all(|(&block, passage)| passage.steps.is_empty() || machine.reached.contains(block));
    Ok(Sound {
        has_every_role,
        repeated_reads: machine.repeated_reads,
    })
}

impl Machine<'_> {
    fn warps(&self) -> usize {
        self.warps_per_block * self.blocks as usize
    }

    fn rank(&self, warp: usize) -> u32 {
        (warp / self.warps_per_block) as u32
    }

    fn threads_of(&self, warp: usize) -> Threads {
        let before = 32 * (warp % self.warps_per_block) as u32;
        let count = (self.shape.iter().product::<u32>() - before).min(32);
        let lanes = u32::MAX >> (32 - count);
        Threads { warp, lanes }
    }

    fn whole_warp(&self, actor: &Actor) -> Threads {
        self.threads_of(actor.threads.warp)
    }

    fn place(&mut self, place: Place, site: Value) -> Result<PlaceId, Failure> {
        let id = *self.place_ids.entry(place).or_insert_with(|| {
            self.places.push(place);
            self.places.len() - 1
        });
        (id < MAX_PLACES)
            .then_some(id)
            .ok_or_else(|| Failure::too_large(site))
    }

    fn fresh_variable(&mut self) -> Term {
        self.variables += 1;
        self.terms.atom(Atom::Variable(self.variables))
    }

    fn initial_state(&mut self) -> State {
        let mut state = State {
            knowledge: Knowledge::new(self.warps()),
            ..State::default()
        };
        for warp in 0..self.warps() {
            state.control.actors.push(Actor {
                threads: self.threads_of(warp),
                block: Block::ENTRY,
                step: 0,
                roots: Vec::new(),
                parked_at: None,
                owes: None,
            });
        }
        if self
            .plan
            .steps()
            .any(|step| step.action == Action::Read(Source::Settled))
        {
            state.control.epochs = (0..self.blocks).map(|_| self.fresh_variable()).collect();
        }
        state
    }
}
