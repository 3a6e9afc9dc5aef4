//! A choice of every input, and the launch that it stands for.

use crate::inputs::{Place, Slot};
use crate::roles::Role;
use crate::trial::Searcher;
use syncwise_host::Part;
use syncwise_ir::eval::from_f64;
use syncwise_ir::{Rounding, Ty};
use syncwise_sim::{Buffer, Fill, Launch, buffer_address};

/// Buffers grow on demand, up to this.
const ROOMY: u64 = 1 << 36;
pub(crate) const ROOMY_SHARED: u32 = 227 << 10;
/// The rows that a table's pointers lead to lie this far apart.
const ROW_BYTES: u64 = 1 << 22;

/// For a buffer, the value of its slot picks one of these.
pub(crate) mod contents {
    pub const ZEROS: i64 = 0;
    pub const ONES: i64 = 1;
    pub const COUNTING: i64 = 2;
    pub const SMALL: i64 = 3;
    pub const VARIED: i64 = 4;
    pub const NULL: i64 = 5;
    /// Counts down from the last thread's number.
    pub const REVERSED: i64 = 6;
    /// Sorted and far apart, as the starts of rows are.
    pub const SPREAD: i64 = 7;
    /// Sorted, with ties.
    pub const TIED: i64 = 8;
    /// This and the following pick one of the slot's ramps.
    pub const RAMP: i64 = 9;
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Candidate {
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub shared_bytes: u32,
    /// Picks the order of warps and blocks.
    pub seed: u64,
    /// One for each slot.
    pub values: Vec<i64>,
    /// The slot that was just changed. Where the host ties inputs together, the others follow it.
    pub changed: Option<usize>,
    /// The sizes follow the grid, where the host ties them to it.
    pub grid_leads: bool,
}

impl Candidate {
    pub fn with(&self, slot: usize, value: i64) -> Candidate {
        let mut candidate = self.clone();
        (candidate.values[slot], candidate.changed) = (value, Some(slot));
        candidate
    }

    pub fn with_grid(&self, grid: [u32; 3]) -> Candidate {
        Candidate {
            grid,
            ..self.clone()
        }
    }

    pub fn threads(&self) -> i64 {
        self.block.iter().product::<u32>().into()
    }
}

fn fill(kind: i64, slot: &Slot, seed: u64, threads: i64) -> Fill {
    let Role::Buffer(ty) = slot.role else {
        return Fill::Zeros;
    };
    let steps = |start, step| Fill::Steps { ty, start, step };
    let random = |low, high| Fill::Random {
        ty,
        low,
        high,
        seed,
    };
    let ramp = usize::try_from(kind - contents::RAMP)
        .ok()
        .and_then(|ramp| slot.ramps.get(ramp));
    match (kind, ramp) {
        (_, Some(&[start, step])) => steps(start, step),
        (contents::ONES, _) => steps(1.0, 0.0),
        (contents::COUNTING, _) => steps(0.0, 1.0),
        (contents::REVERSED, _) => steps(threads as f64 - 1.0, -1.0),
        (contents::SPREAD, _) => steps(0.0, 2.0 * threads as f64),
        (contents::TIED, _) => Fill::Runs {
            ty,
            length: 3,
            period: 1 << 20,
        },
        (contents::SMALL, _) => random(0.0, 4.0),
        (contents::VARIED, _) if ty.is_float() => random(-1.0, 1.0),
        (contents::VARIED, _) => random(0.0, 100.0),
        _ => Fill::Zeros,
    }
}

impl Searcher<'_> {
    pub fn launch(&self, candidate: &Candidate) -> Launch {
        let kernel = self.request.kernel;
        let grid =
            [0, 1, 2].map(|axis| candidate.grid[axis].next_multiple_of(self.cluster[axis].max(1)));
        let mut launch = Launch::new(grid, candidate.block);
        (launch.cluster, launch.dynamic_shared) = (self.cluster, candidate.shared_bytes);
        for (index, param) in (0..).zip(&kernel.params) {
            let bytes = self.pack(
                candidate,
                Place::Param(index),
                param.bytes as usize,
                &mut launch,
            );
            launch.params.push(bytes);
        }
        for (number, slot) in self.inputs.slots.iter().enumerate() {
            let (Place::Variable(id) | Place::Array(id)) = slot.place else {
                continue;
            };
            let variable = &kernel.objects[id.index()];
            if launch
                .variables
                .iter()
                .all(|(name, _)| *name != variable.name)
            {
                let fill = match slot.place {
                    Place::Array(_) => self.fill(candidate, number, &mut launch),
                    place => Fill::Bytes(
                        self.pack(candidate, place, variable.bytes as usize, &mut launch)
                            .into(),
                    ),
                };
                launch.variables.push((variable.name.clone(), fill));
            }
        }
        launch
    }

    /// The bytes of a parameter, a variable or a struct. Its pointers get buffers.
    fn pack(
        &self,
        candidate: &Candidate,
        place: Place,
        length: usize,
        launch: &mut Launch,
    ) -> Vec<u8> {
        let slots = &self.inputs.slots;
        let mut fields: Vec<usize> = (0..slots.len())
            .filter(|&number| slots[number].place == place)
            .collect();
        // Where fields overlap, the wider one is the real one, and is written last.
        fields.sort_by_key(|&number| (slots[number].bits, slots[number].offset));
        let mut bytes = vec![0; length];
        for number in fields {
            let (slot, value) = (&slots[number], candidate.values[number]);
            let bits = match slot.role {
                role if role.is_pointer() && value == contents::NULL => 0,
                role if role.is_pointer()
                    && let Some(earlier) = self.earlier_alias(number, launch) =>
                {
                    earlier
                }
                role if role.is_pointer() => {
                    buffer_address(self.add_buffer(candidate, number, launch))
                }
                Role::Float(ty) => {
                    let real = self.host_real(number).unwrap_or(value as f64);
                    from_f64(real, ty, Rounding::Nearest, false)
                }
                _ => value as u64,
            };
            let field = bytes
                .iter_mut()
                .skip(slot.offset as usize)
                .take(slot.bits.div_ceil(8).into());
            for (to, byte) in field.zip(bits.to_le_bytes()) {
                *to = byte;
            }
        }
        bytes
    }

    /// The address in an earlier parameter, if the host passes the same pointer there.
    fn earlier_alias(&self, slot: usize, launch: &Launch) -> Option<u64> {
        let (host, part) = (self.host?, self.host_part(slot)?);
        let is_pointer = |index: usize| {
            let earlier = self.inputs.slot_at(Place::Param(index as u16), 0);
            earlier.is_some_and(|earlier| self.inputs.slots[earlier].role.is_pointer())
        };
        let index = (0..launch.params.len())
            .find(|&index| is_pointer(index) && host.is_same(part, Part::Argument(index)))?;
        Some(u64::from_le_bytes(
            launch.params[index].as_slice().try_into().ok()?,
        ))
    }

    fn add_buffer(&self, candidate: &Candidate, slot: usize, launch: &mut Launch) -> usize {
        let fill = self.fill(candidate, slot, launch);
        launch.buffers.push(Buffer { bytes: ROOMY, fill });
        launch.buffers.len() - 1
    }

    /// What a slot points to.
    fn fill(&self, candidate: &Candidate, slot: usize, launch: &mut Launch) -> Fill {
        if let Some(rows) = self.inputs.slot_at(Place::Table(slot), 0) {
            let buffer = self.add_buffer(candidate, rows, launch);
            return Fill::Pointers {
                buffer,
                step: ROW_BYTES,
            };
        }
        let fields = self
            .inputs
            .slots
            .iter()
            .filter(|field| field.place == Place::Record(slot));
        let word = usize::from(Ty::U64.bits() / 8);
        if let Some(last) = fields.map(|field| field.offset as usize).max() {
            let length = (last + word).next_multiple_of(word);
            return Fill::Bytes(
                self.pack(candidate, Place::Record(slot), length, launch)
                    .into(),
            );
        }
        let seed = launch.buffers.len() as u64;
        fill(
            candidate.values[slot],
            &self.inputs.slots[slot],
            seed,
            candidate.threads(),
        )
    }
}
