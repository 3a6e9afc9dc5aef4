//! Which writes a load may observe out of step with other threads.

use crate::parameter_copies::reads_copied_parameter;
use crate::phases::Phases;
use rustc_hash::FxHashMap;
use syncwise_ir::{Interval, Kernel, ObjectId, Op, Region, Space, Target, Value};

/// What decides the content that a load finds.
pub(crate) enum Sources {
    /// Nothing writes it during the launch.
    Fixed,
    /// Barriers keep every write apart from it.
    Settled,
    /// It may change while the block reads it, through this write if one is known.
    Changing(Option<Value>),
    /// Each thread has its own copy, which these instructions write.
    Private(Vec<Value>),
}

/// The memory that an instruction may touch.
pub(crate) struct Footprint<'k> {
    inst: Value,
    /// Empty if its address may lead anywhere.
    targets: &'k [Target],
    space: Option<Space>,
    extent: Interval,
    /// It has no address, so it can also reach shared variables by name.
    is_blind: bool,
    /// It may land after any barrier: it is asynchronous, or comes from another block.
    is_unordered: bool,
}

pub(crate) struct Memory<'k> {
    kernel: &'k Kernel,
    writes: Vec<Footprint<'k>>,
    by_target: FxHashMap<Target, Vec<usize>>,
    /// The writes that may lead anywhere.
    untargeted: Vec<usize>,
    phases: Phases,
}

impl<'k> Footprint<'k> {
    pub fn new(kernel: &'k Kernel, inst: Value, region: Region) -> Self {
        let address = region
            .operand
            .map(|place| kernel.function[inst].args[place]);
        let extent = address
            .zip(region.bytes)
            .map(|(address, bytes)| kernel.pointers.of(address).extent(bytes));
        let of_address =
            address.and_then(|address| kernel.pointers.space(address, &kernel.objects));
        Footprint {
            inst,
            targets: address.map_or(&[], |address| kernel.pointers.targets(address)),
            space: region.space.or(of_address),
            extent: extent.unwrap_or(Interval::UNBOUNDED),
            is_blind: address.is_none(),
            is_unordered: region.is_deferred,
        }
    }

    fn may_be_in(&self, space: Space) -> bool {
        self.space.is_none_or(|own| own == space)
    }

    /// Whether it may touch shared or global memory.
    pub fn may_touch(&self, kernel: &Kernel, space: Space) -> bool {
        let is_in_space = |target: &Target| match target {
            Target::Object(object) => kernel.objects[object.index()].space == space,
            _ => space == Space::Global,
        };
        if !self.targets.is_empty() {
            return self.targets.iter().any(is_in_space);
        }
        let mut objects = (0..kernel.objects.len() as u32).map(|id| Target::Object(ObjectId(id)));
        self.may_be_in(space)
            && (space == Space::Global
                || self.space.is_some()
                || objects.any(|object| is_in_space(&object) && self.may_reach(kernel, object)))
    }

    /// For a footprint that may lead anywhere, whether that includes a target.
    fn may_reach(&self, kernel: &Kernel, target: Target) -> bool {
        let Target::Object(object) = target else {
            return self.may_be_in(Space::Global);
        };
        let space = kernel.objects[object.index()].space;
        let is_exposed = match space {
            Space::Global | Space::Const | Space::Param => true,
            Space::Shared => {
                self.is_blind || self.space.is_some() || kernel.pointers.has_escaped(object)
            }
            Space::Local => kernel.pointers.has_escaped(object),
        };
        is_exposed && self.may_be_in(space)
    }

    /// The buffers of different parameters, and the module's variables, are assumed to lie apart.
    pub fn overlaps(&self, kernel: &Kernel, other: &Footprint) -> bool {
        match (self.targets, other.targets) {
            ([], []) => self.space.is_none_or(|space| other.may_be_in(space)),
            ([], targets) => targets.iter().any(|&target| self.may_reach(kernel, target)),
            (_, []) => other.overlaps(kernel, self),
            (mine, theirs) => {
                self.extent.overlaps(other.extent)
                    && mine.iter().any(|target| theirs.contains(target))
            }
        }
    }

    fn may_be_on_stack(&self, kernel: &Kernel) -> bool {
        let is_local = |object: ObjectId| kernel.objects[object.index()].space == Space::Local;
        if self.targets.is_empty() {
            let mut objects = (0..kernel.objects.len() as u32).map(ObjectId);
            return self.may_be_in(Space::Local)
                && objects.any(|object| is_local(object) && kernel.pointers.has_escaped(object));
        }
        self.targets
            .iter()
            .any(|target| matches!(target, Target::Object(object) if is_local(*object)))
    }
}

impl<'k> Memory<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let reaches_other_blocks = kernel.ops().any(|op| op == Op::MapShared);
        let mut memory = Memory {
            kernel,
            writes: Vec::new(),
            by_target: FxHashMap::default(),
            untargeted: Vec::new(),
            phases: Phases::new(kernel, &|_| true),
        };
        for inst in kernel.function.values() {
            let Some(region) = kernel.function[inst].op.effects().writes else {
                continue;
            };
            // A tensor map describes a buffer of its own, which lies apart from those that pointers lead to.
            if kernel.function[inst].op.tensor_map().is_some() && region.operand.is_none() {
                continue;
            }
            let mut write = Footprint::new(kernel, inst, region);
            write.is_unordered |= reaches_other_blocks && write.may_be_in(Space::Shared);
            for &target in write.targets {
                memory
                    .by_target
                    .entry(target)
                    .or_default()
                    .push(memory.writes.len());
            }
            if write.targets.is_empty() {
                memory.untargeted.push(memory.writes.len());
            }
            memory.writes.push(write);
        }
        memory
    }

    fn footprint(&self, read: Value) -> Option<Footprint<'k>> {
        let region = self.kernel.function[read].op.effects().reads?;
        Some(Footprint::new(self.kernel, read, region))
    }

    fn overlapping(&self, read: &Footprint) -> Vec<&Footprint<'k>> {
        let mut candidates: Vec<usize> = if read.targets.is_empty() {
            (0..self.writes.len()).collect()
        } else {
            let direct = read
                .targets
                .iter()
                .filter_map(|target| self.by_target.get(target));
            direct.flatten().chain(&self.untargeted).copied().collect()
        };
        candidates.sort_unstable();
        candidates.dedup();
        let writes = candidates.into_iter().map(|index| &self.writes[index]);
        writes
            .filter(|write| write.overlaps(self.kernel, read))
            .collect()
    }

    /// The instructions that may write what an instruction reads.
    pub fn writers(&self, read: Value) -> Vec<Value> {
        let writes = self.footprint(read).map(|read| self.overlapping(&read));
        writes.iter().flatten().map(|write| write.inst).collect()
    }

    /// Whether another block or an asynchronous copy may write what an instruction reads.
    pub fn has_unordered_writer(&self, read: Value) -> bool {
        self.footprint(read).is_some_and(|read| {
            self.overlapping(&read)
                .iter()
                .any(|write| write.is_unordered)
        })
    }

    /// Whether no block-wide barrier is sure to lie between two accesses.
    pub fn may_coincide(&self, a: Value, b: Value) -> bool {
        self.phases.may_coincide(a, b)
    }

    pub fn sources(&self, load: Value) -> Sources {
        let Some(read) = self.footprint(load) else {
            return Sources::Changing(None);
        };
        match read.space {
            Some(Space::Param | Space::Const) => return Sources::Fixed,
            Some(Space::Local) => {
                let writers = self.writers(load);
                return match reads_copied_parameter(self.kernel, load, &writers) {
                    true => Sources::Fixed,
                    false => Sources::Private(writers),
                };
            }
            Some(Space::Shared) => {}
            // Other blocks write it too, or the program would not say so.
            _ if self.kernel.function[load].op.is_strong() => return Sources::Changing(None),
            Some(Space::Global) | None => {}
        }
        let writes = self.overlapping(&read);
        // One address names a different stack cell in each thread.
        let may_be_private = read.may_be_on_stack(self.kernel);
        let disturbs = |write: &Footprint| {
            write.is_unordered
                || self.may_coincide(load, write.inst)
                || (may_be_private && write.may_be_on_stack(self.kernel))
        };
        match writes.iter().find(|write| disturbs(write)) {
            Some(write) => Sources::Changing(Some(write.inst)),
            None if writes.is_empty() && read.space != Some(Space::Shared) => Sources::Fixed,
            None => Sources::Settled,
        }
    }
}
