//! Infers how many bytes the box of each blank tensor map holds.
//!
//! The copies of a phase must bring the bytes that its mbarrier expects. No box may run into the next one of its ring or
//! its phase, and a box is most likely to end just where something else starts. What a matrix instruction reads, and
//! nothing else writes, must be in a box. Where no sizes meet all that, the layout wins, and the phase then hangs.

use std::collections::{BTreeMap, BTreeSet};
use syncwise_sim::{BlankCopy, MapSurvey, OpaqueBox};

const CHUNK: u32 = 16;
/// The alignments that a buffer's size is rounded up to.
const PADDINGS: [u32; 2] = [128, 1024];
/// How many choices of sizes are looked at.
const MAX_CHOICES: u32 = 50_000;

/// How unlikely a size is.
mod cost {
    pub const FILLS_ITS_ROOM: u32 = 0;
    pub const PADDED: u32 = 1;
    pub const ROUND: u32 = 2;
    pub const ODD: u32 = 4;
    pub const UNMET_PHASE: u32 = 100;
}

pub(crate) struct Inferred {
    /// By the map's address.
    pub boxes: BTreeMap<u64, OpaqueBox>,
    /// The bytes of some phase could have been shared out among its copies in another way.
    pub is_ambiguous: bool,
}

/// What shared memory's layout says of one map. Sizes are those that its mbarrier counts.
struct Room {
    element_bits: u32,
    /// It cannot be larger.
    limit: u32,
    /// The sizes with which it ends where something else starts, smallest first.
    tight: Vec<u32>,
    /// Matrix instructions read this much of it.
    least: u32,
    /// Matrix instructions read all of the smallest tight size.
    is_read_whole: bool,
}

impl Room {
    fn cost(&self, bytes: u32) -> Option<u32> {
        let pads_to_tight = |padding: &u32| self.tight.contains(&bytes.next_multiple_of(*padding));
        match () {
            _ if self.tight.contains(&bytes) => Some(cost::FILLS_ITS_ROOM),
            _ if self.is_read_whole
                || bytes < self.least.max(1)
                || bytes > self.limit
                || !bytes.is_multiple_of(CHUNK) =>
            {
                None
            }
            _ if PADDINGS.iter().any(pads_to_tight) => {
                Some(cost::PADDED + u32::from(!bytes.is_power_of_two()))
            }
            _ if bytes.is_power_of_two() => Some(cost::ROUND),
            _ => Some(cost::ODD),
        }
    }

    fn likely_sizes(&self) -> impl Iterator<Item = u32> {
        let powers = (CHUNK.ilog2()..=self.limit.max(1).ilog2())
            .rev()
            .map(|exponent| 1 << exponent);
        self.tight.iter().copied().chain(powers)
    }
}

struct Layout<'s> {
    survey: &'s MapSurvey,
    /// Where mbarriers and arrays start, and where arrays end. No box runs over one.
    walls: BTreeSet<u32>,
    /// Where anything starts. Memory may be put to another use later, so a box can run over one.
    starts: BTreeSet<u32>,
}

fn distance_to_next(offsets: &BTreeSet<u32>, from: u32) -> Option<u32> {
    offsets.range(from + 1..).next().map(|next| next - from)
}

impl Layout<'_> {
    /// The bytes from a copy's start to the next copy that cannot overlap it, or the next wall.
    fn limit(&self, copy: BlankCopy, ring: &[BlankCopy]) -> u32 {
        let phases = self.survey.phases.keys().map(|(copies, _)| copies);
        let together = phases.filter(|copies| copies.contains(&copy)).flatten();
        let others = ring
            .iter()
            .chain(together)
            .map(|other| other.offset)
            .collect();
        let distances =
            [&others, &self.walls].map(|offsets| distance_to_next(offsets, copy.offset));
        distances.into_iter().flatten().min().unwrap_or(CHUNK) / copy.boxes
    }

    /// How far matrix instructions read without a gap, from an offset on.
    fn read_run(&self, from: u32) -> u32 {
        let chunks = (from..).step_by(CHUNK as usize);
        CHUNK
            * chunks
                .take_while(|chunk| self.survey.operands.contains_key(chunk))
                .count() as u32
    }

    /// `ring` has the copies of one map.
    fn room(&self, ring: &[BlankCopy]) -> Room {
        let limit = ring
            .iter()
            .map(|&copy| self.limit(copy, ring))
            .min()
            .unwrap_or(CHUNK);
        let gap = |copy: &BlankCopy| {
            distance_to_next(&self.starts, copy.offset).map_or(limit, |gap| gap / copy.boxes)
        };
        let nearest = ring.iter().map(gap).min().unwrap_or(limit).min(limit);
        let read = ring
            .iter()
            .map(|copy| self.read_run(copy.offset) / copy.boxes)
            .max()
            .unwrap_or(0);
        let mut tight = BTreeSet::from([limit]);
        tight.extend((1..limit).contains(&read).then_some(read));
        for copy in ring {
            let ends = self
                .starts
                .range(copy.offset + 1..=copy.offset + limit.max(1) * copy.boxes);
            tight.extend(ends.map(|end| (end - copy.offset) / copy.boxes));
        }
        let widths = ring
            .iter()
            .filter_map(|copy| self.survey.operands.get(&copy.offset));
        let element_bits = widths.copied().min().unwrap_or(8);
        let counted = |span: u32| span / CHUNK * 2 * element_bits;
        Room {
            element_bits,
            limit: counted(limit),
            tight: tight
                .into_iter()
                .map(counted)
                .filter(|&bytes| bytes > 0)
                .collect(),
            least: counted(read.min(nearest)),
            is_read_whole: read >= nearest,
        }
    }

    /// Nothing counts a store's bytes, so it is taken to be no larger than what was written for it.
    fn stored_bytes(&self, ring: &[BlankCopy]) -> u32 {
        let size = |copy: &BlankCopy| {
            let gap = distance_to_next(&self.starts, copy.offset).unwrap_or(u32::MAX);
            self.survey.stores[copy].min(gap) / copy.boxes
        };
        (ring.iter().map(size).min().unwrap_or(0) / CHUNK * CHUNK).max(CHUNK)
    }
}

/// How many boxes of each map a phase gets, and the bytes that it expects.
type Equation = (BTreeMap<u64, u32>, i64);
type Sizes = BTreeMap<u64, u32>;

struct Solver<'r> {
    rooms: &'r BTreeMap<u64, Room>,
    choices: u32,
    best: (u32, Sizes),
}

impl Solver<'_> {
    fn solve(&mut self, equations: &[Equation], sizes: &mut Sizes, spent: u32) {
        self.choices += 1;
        if spent >= self.best.0 || self.choices > MAX_CHOICES {
            return;
        }
        let Some(((boxes, expected), later)) = equations.split_first() else {
            self.best = (spent, sizes.clone());
            return;
        };
        let brought = |(map, count): (&u64, &u32)| i64::from(count * sizes.get(map).unwrap_or(&0));
        let lacking = expected - boxes.iter().map(brought).sum::<i64>();
        let open: Vec<u64> = boxes
            .keys()
            .copied()
            .filter(|map| !sizes.contains_key(map))
            .collect();
        if open.is_empty() && lacking == 0 {
            return self.solve(later, sizes, spent);
        }
        // All but one get a likely size, and the last takes what is left. Any of them may be the last.
        for &map in open.iter().take(2) {
            let (room, count) = (&self.rooms[&map], i64::from(boxes[&map]));
            let choices: Vec<u32> = match open.len() {
                1 => Vec::from_iter(
                    u32::try_from(lacking / count)
                        .ok()
                        .filter(|_| lacking % count == 0),
                ),
                _ => room
                    .likely_sizes()
                    .filter(|&bytes| count * i64::from(bytes) < lacking)
                    .collect(),
            };
            for bytes in choices {
                if let Some(cost) = room.cost(bytes) {
                    sizes.insert(map, bytes);
                    self.solve(equations, sizes, spent + cost);
                    sizes.remove(&map);
                }
            }
        }
        self.solve(later, sizes, spent + cost::UNMET_PHASE);
    }
}

/// Those with the fewest maps first.
fn equations(survey: &MapSurvey) -> Vec<Equation> {
    let mut seen = BTreeMap::<Equation, u32>::new();
    for ((copies, bytes), times) in &survey.phases {
        let mut boxes = BTreeMap::new();
        for copy in copies {
            *boxes.entry(copy.map).or_default() += copy.boxes;
        }
        *seen.entry((boxes, *bytes)).or_default() += times;
    }
    let mut all = Vec::from_iter(seen);
    all.sort_by_key(|((boxes, _), times)| (boxes.len(), std::cmp::Reverse(*times)));
    all.into_iter().map(|(equation, _)| equation).collect()
}

fn by_map<'c>(copies: impl Iterator<Item = &'c BlankCopy>) -> BTreeMap<u64, Vec<BlankCopy>> {
    let mut rings = BTreeMap::<_, Vec<_>>::new();
    copies.for_each(|&copy| rings.entry(copy.map).or_default().push(copy));
    rings
}

/// `array_ends` are the offsets at which the kernel's shared arrays start and end.
pub(crate) fn infer(survey: &MapSurvey, array_ends: impl IntoIterator<Item = u32>) -> Inferred {
    let walls: BTreeSet<u32> = survey.mbarriers.iter().copied().chain(array_ends).collect();
    let copies = survey
        .loads
        .iter()
        .chain(survey.stores.keys())
        .map(|copy| copy.offset);
    let starts = copies
        .chain(walls.iter().chain(&survey.written).copied())
        .collect();
    let layout = Layout {
        survey,
        walls,
        starts,
    };
    let loads = by_map(survey.loads.iter());
    let rooms = loads
        .iter()
        .map(|(&map, ring)| (map, layout.room(ring)))
        .collect();
    let mut solver = Solver {
        rooms: &rooms,
        choices: 0,
        best: (u32::MAX, Sizes::new()),
    };
    let equations = equations(survey);
    solver.solve(&equations, &mut Sizes::new(), 0);
    let sizes = solver.best.1;

    let is_loose = |map: &&u64| {
        sizes
            .get(map)
            .is_some_and(|bytes| !rooms[map].tight.contains(bytes))
    };
    let is_ambiguous = equations
        .iter()
        .any(|(boxes, _)| boxes.keys().filter(is_loose).count() > 1);
    let mut boxes = BTreeMap::new();
    for (map, ring) in by_map(survey.stores.keys()) {
        boxes.insert(
            map,
            OpaqueBox {
                bytes: layout.stored_bytes(&ring),
                element_bits: 8,
            },
        );
    }
    for (map, room) in &rooms {
        // A map whose phase never filled up says nothing of its size, and stays blank.
        let is_counted = equations.iter().any(|(boxes, _)| boxes.contains_key(map));
        match sizes.get(map).or(room.tight.first().filter(|_| is_counted)) {
            Some(&bytes) => boxes.insert(
                *map,
                OpaqueBox {
                    bytes,
                    element_bits: room.element_bits,
                },
            ),
            None => boxes.remove(map),
        };
    }
    Inferred {
        boxes,
        is_ambiguous,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: u32 = 200_000;

    /// Two stages of 24 KiB, each with a box of map 1 and, 16 KiB on, one of map 2. The mbarriers come after them.
    fn survey(expected: i64, is_multiplied: bool) -> MapSurvey {
        let mut survey = MapSurvey {
            mbarriers: [49152].into(),
            ..MapSurvey::default()
        };
        for stage in [0, 24576] {
            let copies = [(1, stage), (2, stage + 16384)].map(|(map, offset)| BlankCopy {
                map,
                offset,
                boxes: 1,
            });
            survey.loads.extend(copies);
            survey.phases.insert((copies.into(), expected), 1);
        }
        let read = (0..49152).step_by(16).filter(|_| is_multiplied);
        survey.operands = read.map(|chunk| (chunk, 8)).collect();
        survey
    }

    fn sizes(survey: &MapSurvey) -> Vec<u32> {
        infer(survey, [END])
            .boxes
            .values()
            .map(|found| found.bytes)
            .collect()
    }

    #[test]
    fn boxes_fill_their_room_or_take_what_is_left() {
        assert_eq!(sizes(&survey(24576, false)), [16384, 8192]);
        assert_eq!(
            sizes(&survey(16384 + 8000, false)).iter().sum::<u32>(),
            16384 + 8000
        );
    }

    #[test]
    fn a_wrong_byte_count_does_not_bend_the_boxes() {
        assert_eq!(sizes(&survey(24576 + 16, false)), [16384, 8192]);
        for expected in [24576 - 16, 16384, 24576 / 2] {
            assert_eq!(sizes(&survey(expected, true)), [16384, 8192]);
        }
    }
}
