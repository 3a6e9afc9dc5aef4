//! Brings a candidate in line with what is known: the flags, the configuration and the host code.

use crate::candidate::{Candidate, ROOMY_SHARED, contents};
use crate::inputs::Place;
use crate::roles::{Role, SIZES};
use crate::round::LARGEST_SIZE;
use crate::trial::Searcher;
use syncwise_host::Part;
use syncwise_ir::{mask, signed};

/// A larger grid is run with fewer blocks. What that shows must then be confirmed on the whole grid.
const MAX_WHOLE_BLOCKS: u64 = 4;
/// Stands for any pointer that is not null.
const SOME_ADDRESS: i64 = 1 << 20;

pub(crate) fn block_count(grid: [u32; 3]) -> u64 {
    grid.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

fn extent(value: i64) -> u32 {
    value.try_into().unwrap_or(0)
}

/// The block that the host makes, when asked for one like this.
pub(crate) fn nearest_block(host: &syncwise_host::Launch, block: [u32; 3]) -> [u32; 3] {
    let nearest = |width: u32| {
        let wishes = [width, block[1], block[2]];
        let values = host.nearest(&[0, 1, 2].map(|axis| (Part::Block(axis), wishes[axis].into())));
        [0, 1, 2].map(|axis| extent(values[axis]))
    };
    let found = nearest(block[0]);
    if found[0] <= 1024 || nearest(32)[0] <= 1024 {
        return found;
    }
    // Under `n <= 12`, the only values above a wish are the negative ones, as unsigned.
    let mut narrower = (1..block[0].min(32)).rev().map(nearest);
    narrower.find(|block| block[0] <= 1024).unwrap_or(found)
}

impl Searcher<'_> {
    /// The nearest value at or above this one that the configuration allows.
    fn allowed(&self, slot: usize, value: i64) -> i64 {
        let slot = &self.inputs.slots[slot];
        let mut facts = self.request.facts.iter();
        let Some(fact) =
            facts.find(|fact| (Place::Param(fact.index), 0) == (slot.place, slot.offset))
        else {
            return value;
        };
        let step = fact.multiple_of.max(1) as i64;
        let raised = value
            .max(fact.range.low)
            .saturating_add(step - 1)
            .div_euclid(step)
            * step;
        raised.min(fact.range.high.div_euclid(step) * step)
    }

    /// Whether the configuration's assumptions hold.
    pub fn is_admitted(&self, candidate: &Candidate) -> bool {
        let value = |index: usize| {
            Some(candidate.values[self.inputs.slot_at(Place::Param(index as u16), 0)?])
        };
        let values: Vec<_> = (0..self.request.kernel.params.len()).map(value).collect();
        (self.request.admits)(&values, candidate.block)
    }

    /// The argument of the host's launch that a slot is.
    pub fn host_argument(&self, slot: usize) -> Option<Part> {
        let kernel = self.request.kernel;
        self.host.filter(|host| host.fits(kernel.params.len()))?;
        self.inputs.parameter(kernel, slot).map(Part::Argument)
    }

    /// The same, unless it is a floating-point number.
    pub fn host_part(&self, slot: usize) -> Option<Part> {
        let is_float = matches!(self.inputs.slots[slot].role, Role::Float(_));
        self.host_argument(slot).filter(|_| !is_float)
    }

    /// The literal that the host passes for a floating-point parameter.
    pub fn host_real(&self, slot: usize) -> Option<f64> {
        self.host?.real_constant(self.host_argument(slot)?)
    }

    /// The most that the host's checks allow a size, as in `if (n > 2048) return;`.
    pub fn host_cap(&self, slot: usize) -> Option<i64> {
        let (host, part) = self.host.zip(self.host_part(slot))?;
        let most = host.bounds(part)?.nearest(i64::from(i32::MAX));
        (host.is_passed_on(part) && most <= LARGEST_SIZE).then_some(most)
    }

    /// The axes of the grid that the host sizes at run time, though the kernel never asks for their index.
    /// A grid that is handed in whole says nothing of them.
    pub fn ignored_axes(&self) -> [bool; 3] {
        let extents = self.host.map_or([None; 3], |host| host.extents(Part::Grid));
        [0, 1, 2].map(|axis| {
            extents != [None; 3] && extents[axis].is_none() && !self.inputs.block_axes[axis]
        })
    }

    /// Whether a launch may break checks of the host's that could not be solved.
    pub fn guesses_host_checks(&self) -> bool {
        self.is_host_unsolved || self.host.is_some_and(|host| !host.is_reachable())
    }

    /// Whether nothing known fixes a scalar.
    pub fn is_guessed(&self, slot: usize) -> bool {
        let constant = self
            .host
            .zip(self.host_part(slot))
            .and_then(|(host, part)| host.constant(part));
        constant.is_none()
            && self.host_real(slot).is_none()
            && self.allowed(slot, i64::MIN / 2) != self.allowed(slot, i64::MAX / 2)
    }

    /// The nearest candidate that agrees with all that is known, and the grid that it would really have.
    pub fn conform(&self, wanted: &Candidate) -> (Candidate, [u32; 3]) {
        let mut candidate = wanted.clone();
        for (slot, value) in candidate.values.iter_mut().enumerate() {
            if let Some(real) = self.host_real(slot) {
                *value = real as i64;
            } else if !self.inputs.slots[slot].role.is_pointer() {
                *value = self.allowed(slot, *value);
            }
        }
        let has_dynamic = self
            .request
            .kernel
            .objects
            .iter()
            .any(|object| object.is_dynamic);
        candidate.shared_bytes = if has_dynamic { ROOMY_SHARED } else { 0 };
        if let Some(host) = self.host {
            self.follow_host(host, &mut candidate);
        }
        (candidate.changed, candidate.grid_leads) = (None, false);

        let whole = self.request.grid.unwrap_or(candidate.grid);
        candidate.grid = match block_count(whole) {
            ..=MAX_WHOLE_BLOCKS => whole,
            _ => [0, 1, 2].map(|axis| whole[axis].min(wanted.grid[axis])),
        };
        (candidate, whole)
    }

    /// The block ranks first, then the sizes, then the grid that follows from them.
    fn follow_host(&self, host: &syncwise_host::Launch, candidate: &mut Candidate) {
        let mut wishes: Vec<((u8, bool), Part, i64)> = Vec::new();
        for axis in 0..3 {
            wishes.push(((0, false), Part::Block(axis), candidate.block[axis].into()));
            let rank = if candidate.grid_leads { 1 } else { 3 };
            wishes.push(((rank, false), Part::Grid(axis), candidate.grid[axis].into()));
        }
        for (number, slot) in self.inputs.slots.iter().enumerate() {
            let Some(part) = self.host_part(number) else {
                continue;
            };
            let wish = match candidate.values[number] {
                _ if slot.role.is_pointer() && !slot.is_optional => continue,
                contents::NULL if slot.role.is_pointer() => 0,
                _ if slot.role.is_pointer() => SOME_ADDRESS,
                value => value,
            };
            let rank = match slot.role {
                _ if candidate.changed == Some(number) => 1,
                role if SIZES.contains(&role) => 2,
                _ => 4,
            };
            wishes.push(((rank, !host.is_passed_on(part)), part, wish));
        }
        if candidate.shared_bytes > 0 {
            wishes.push(((5, false), Part::SharedBytes, ROOMY_SHARED.into()));
        }
        wishes.sort_by_key(|&(rank, ..)| rank);
        let wishes: Vec<(Part, i64)> = wishes
            .into_iter()
            .map(|(_, part, wish)| (part, wish))
            .collect();

        for (&(part, _), value) in wishes.iter().zip(host.nearest(&wishes)) {
            match part {
                Part::Grid(axis) => candidate.grid[axis] = extent(value),
                Part::SharedBytes => candidate.shared_bytes = extent(value),
                Part::Argument(index) => self.take_argument(candidate, index, value),
                Part::Block(_) | Part::Cluster(_) => {}
            }
        }
    }

    fn take_argument(&self, candidate: &mut Candidate, index: usize, value: i64) {
        let Some(number) = self.inputs.slot_at(Place::Param(index as u16), 0) else {
            return;
        };
        let (slot, now) = (&self.inputs.slots[number], candidate.values[number]);
        candidate.values[number] = match value {
            _ if !slot.role.is_pointer() => signed(value as u64 & mask(slot.bits), slot.bits),
            0 => contents::NULL,
            _ if now == contents::NULL => self.usual_contents(number),
            _ => now,
        };
    }
}
