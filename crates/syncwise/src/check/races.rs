//! The race proof, with what the host code guarantees, and its report.

use super::Subject;
use super::prove::Proved;
use crate::findings::{self, Location, RaceVerdict, Role};
use syncwise_analysis::{Analysis, Change, Launches, Obstacle, RaceFree, Races};
use syncwise_host::Part;
use syncwise_ir::{Interval, Op, Rule, Value};
use syncwise_search::Search;

const AXES: [&str; 3] = ["x", "y", "z"];

pub struct ProvedRaces {
    pub races: Races,
    /// The host's guarantees about the arguments, if the proof needs them.
    given: Option<String>,
    grid_conditions: Vec<String>,
}

/// Proved is better than conditional, and that is better than not at all.
fn rank(result: &Result<RaceFree, Obstacle>) -> u8 {
    result
        .as_ref()
        .map_or(0, |free| 1 + u8::from(free.assumes.is_empty()))
}

impl ProvedRaces {
    /// Whether a grid is one of those that the proof was given.
    pub fn covers_grid(&self, grid: [u32; 3]) -> bool {
        let mut axes = self.races.grid.iter().zip(grid);
        axes.all(|(known, extent)| known.covers(Interval::exactly(extent.into())))
    }

    pub fn rests_on_host(&self) -> bool {
        self.given.is_some()
    }
}

impl Subject<'_> {
    fn known_grid(&self) -> [Option<Interval>; 3] {
        [0, 1, 2].map(|axis| {
            if let Some(grid) = self.grid {
                return Some(Interval::exactly(grid[axis].into()));
            }
            let of_launch = |launch: &syncwise_host::Launch| match launch.extents(Part::Grid)[axis]
            {
                Some(extent) => Interval::exactly(extent.into()),
                None => Interval::UNBOUNDED,
            };
            self.launches
                .iter()
                .map(of_launch)
                .reduce(Interval::hull)
                .filter(|_| self.has_all_launches)
        })
    }

    /// The pairs of parameters for which some launch passes one buffer.
    fn aliases(&self) -> Vec<[u16; 2]> {
        let count = self.kernel.params.len() as u16;
        let pairs = (0..count).flat_map(|second| (0..second).map(move |first| [first, second]));
        let is_passed_twice = |pair: &[u16; 2]| {
            let [first, second] = pair.map(|index| Part::Argument(index.into()));
            self.launches
                .iter()
                .any(|launch| launch.shares_buffer(first, second))
        };
        pairs.filter(is_passed_twice).collect()
    }

    fn partial_blocks(&self) -> Vec<[Option<u32>; 3]> {
        let launches = self
            .launches
            .iter()
            .filter(|launch| launch.block().is_none_or(|block| self.is_possible(block)));
        let mut blocks: Vec<_> = launches.map(|launch| launch.extents(Part::Block)).collect();
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }

    /// A proof for all arguments is tried first, as it also covers launches in other files.
    pub fn prove_races(&self, proved: &Proved) -> ProvedRaces {
        let launches = Launches {
            blocks: &self.blocks,
            partial_blocks: &self.partial_blocks(),
            aliases: &self.aliases(),
            grid: self.known_grid(),
        };
        let mut races = proved.analysis.races(&proved.proof, launches);
        // The phases, and the facts about the arguments, are those of the barriers' proof.
        let mut given = proved.any_given();
        let ranks = |races: &Races| [rank(&races.shared), rank(&races.global)];
        if self.has_all_launches && given.is_none() && ranks(&races) != [2, 2] {
            let facts = self.host_facts(self.launches);
            if !facts.is_empty() {
                let guaranteed = self.analysis_with(&facts).races(&proved.proof, launches);
                if ranks(&guaranteed) > ranks(&races) {
                    (races, given) = (guaranteed, self.spell_all(&facts));
                }
            }
        }
        let grid_conditions = grid_conditions(&proved.analysis, &races, launches.grid);
        ProvedRaces {
            races,
            given,
            grid_conditions,
        }
    }

    pub fn race_report(&self, proved: &ProvedRaces, search: Option<&Search>) -> findings::Races {
        let Races { shared, global, .. } = &proved.races;
        let verdict = |result: &Result<RaceFree, Obstacle>, rule: Rule| match result {
            _ if search.is_some_and(|search| {
                search
                    .witnesses
                    .iter()
                    .any(|witness| witness.fault.rule == rule)
            }) =>
            {
                RaceVerdict::Fault
            }
            Ok(free) if free.assumes.is_empty() => RaceVerdict::Proved,
            Ok(_) => RaceVerdict::Conditional,
            Err(_) => RaceVerdict::Unproven,
        };
        let spaces = [
            (shared, verdict(shared, Rule::SharedRace)),
            (global, verdict(global, Rule::GlobalRace)),
        ];
        let mut report = findings::Races {
            shared: spaces[0].1,
            global: spaces[1].1,
            ..Default::default()
        };
        let names: Vec<&str> = self
            .parameters
            .iter()
            .map(|parameter| parameter.name.as_str())
            .collect();
        let mut shapes: &[[u32; 3]] = &[];
        for (result, _) in spaces
            .into_iter()
            .filter(|space| space.1 != RaceVerdict::Fault)
        {
            match result {
                Ok(free) => {
                    let assumes = free
                        .assumes
                        .iter()
                        .map(|condition| condition.describe(&names));
                    let fresh: Vec<String> = assumes
                        .filter(|condition| !report.assumes.contains(condition))
                        .collect();
                    report.assumes.extend(fresh);
                    report.equal_writes |= free.has_equal_writes;
                    // Global memory is proved on some of the shapes that shared memory was.
                    shapes = if free.shapes.is_empty() {
                        shapes
                    } else {
                        &free.shapes
                    };
                }
                Err(obstacle) if report.reason.is_none() => {
                    report.reason = Some(self.describe_obstacle(*obstacle))
                }
                Err(_) => {}
            }
        }
        report.requires = shape_conditions(shapes);
        if matches!(
            report.global,
            RaceVerdict::Proved | RaceVerdict::Conditional
        ) && global.as_ref().is_ok_and(|free| !free.shapes.is_empty())
        {
            report.requires.extend_from_slice(&proved.grid_conditions);
        }
        if shared.is_ok() || global.is_ok() {
            report.requires.extend(proved.given.clone());
        }
        report
    }

    fn place_of(&self, inst: Value) -> Location {
        let pos = self.kernel.function[inst].pos;
        self.module.locator.place(self.kernel, pos, "", Role::Site)
    }

    fn describe_access(&self, access: Value) -> String {
        let kind = match self.kernel.function[access].op {
            Op::Async(_) => "copy",
            Op::Atomic(..) | Op::WideAtomic(..) => "atomic",
            op if op.effects().writes.is_some() => "write",
            _ => "read",
        };
        format!("the {kind} at {}", self.place_of(access))
    }

    pub fn describe_obstacle(&self, obstacle: Obstacle) -> String {
        match obstacle {
            Obstacle::Pair([first, second], crosses_blocks) => {
                let who = if crosses_blocks { "block" } else { "thread" };
                let other = if first == second {
                    "itself".into()
                } else {
                    self.describe_access(second)
                };
                format!(
                    "{} may overlap {other} in another {who}",
                    self.describe_access(first)
                )
            }
            Obstacle::Unmodelled(inst) => format!(
                "the race proof does not model the instruction at {}",
                self.place_of(inst)
            ),
            Obstacle::Barrier(site) => {
                format!("the barrier at {} is not proved", self.place_of(site))
            }
            Obstacle::SameBuffer(pair) => {
                let [first, second] = pair.map(|index| &self.parameters[usize::from(index)].name);
                format!("a launch passes one buffer as both `{first}` and `{second}`")
            }
            Obstacle::TooLarge => "the kernel has too many accesses to compare".into(),
            Obstacle::NoShape => "its block's shape is not known: give --block".into(),
        }
    }

    /// For `explain`: why a barrier is there, or that `trim` can do without it.
    pub fn need_for(&self, proved: &Proved, site: Value) -> Option<String> {
        let launches = Launches {
            blocks: &self.blocks,
            grid: self.known_grid(),
            ..Launches::default()
        };
        let try_to = |change| {
            proved
                .analysis
                .can_trim(&proved.proof, launches, &[(site, change)])
        };
        if !proved.analysis.is_trimmable(site) {
            return None;
        }
        match try_to(Change::Remove) {
            Ok(()) => Some("no pair of accesses needs it while the others stay".into()),
            Err(_) if try_to(Change::WeakenToWarp).is_ok() => {
                Some("`__syncwarp()` would do".into())
            }
            Err(pair @ Obstacle::Pair(..)) => {
                Some(format!("without it, {}", self.describe_obstacle(pair)))
            }
            Err(_) => None,
        }
    }
}

/// What the proof takes the grid to be, where that is not any grid at all.
fn grid_conditions(
    analysis: &Analysis,
    races: &Races,
    known: [Option<Interval>; 3],
) -> Vec<String> {
    let condition = |axis: usize| {
        let (name, extents) = (AXES[axis], races.grid[axis]);
        let is_free = analysis.reads_block_index(axis as u8)
            && known[axis].is_none_or(|known| !known.is_bounded());
        match extents.single() {
            Some(extent) => Some(format!("gridDim.{name} == {extent}")),
            None if is_free => None,
            None => Some(format!(
                "gridDim.{name} >= {} && gridDim.{name} <= {}",
                extents.low, extents.high
            )),
        }
    };
    (0..3).filter_map(condition).collect()
}

/// C conditions that exactly these shapes meet.
fn shape_conditions(shapes: &[[u32; 3]]) -> Vec<String> {
    let Some(first) = shapes.first() else {
        return Vec::new();
    };
    let equal =
        |shape: &[u32; 3], axis: usize| format!("blockDim.{} == {}", AXES[axis], shape[axis]);
    let (fixed, varying): (Vec<usize>, Vec<usize>) =
        (0..3).partition(|&axis| shapes.iter().all(|shape| shape[axis] == first[axis]));
    let alternative = |shape: &[u32; 3]| {
        varying
            .iter()
            .map(|&axis| equal(shape, axis))
            .collect::<Vec<_>>()
            .join(" && ")
    };
    let alternatives: Vec<String> = shapes.iter().map(alternative).collect();
    let either = (!varying.is_empty()).then(|| format!("({})", alternatives.join(" || ")));
    either
        .into_iter()
        .chain(fixed.iter().map(|&axis| equal(first, axis)))
        .collect()
}
