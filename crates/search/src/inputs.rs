//! The inputs that the search chooses: parameters, their fields, the module's variables, and what pointers lead to.

use crate::Request;
use crate::bases::Bases;
use crate::dependence::{Sources, addresses};
use crate::roles::Role;
use rustc_hash::FxHashMap;
use syncwise_ir::{Alu, IntOp, Kernel, ObjectId, Op, Order, Space, Special, Ty, Value};

/// A set of slots. Those past the 127th share a bit.
pub(crate) type Slots = u128;

/// A struct in memory is taken to end within this many bytes.
const MAX_RECORD_BYTES: u64 = 4096;

pub(crate) fn bit(slot: usize) -> Slots {
    1 << slot.min(127)
}

/// Where an input is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Param(u16),
    /// A `__device__` or `__constant__` variable that is read at fixed offsets.
    Variable(ObjectId),
    /// One that is indexed. The slot stands for its contents.
    Array(ObjectId),
    /// The struct that another slot points to.
    Record(usize),
    /// Each entry of the table of pointers that another slot points to.
    Table(usize),
}

/// One input. A candidate has a number for each.
#[derive(Debug, Clone)]
pub(crate) struct Slot {
    pub place: Place,
    pub offset: u32,
    pub bits: u8,
    pub role: Role,
    /// A pointer that the kernel tests for null.
    pub is_optional: bool,
    /// Constants that it is compared with.
    pub constants: Vec<i64>,
    pub ramps: Vec<crate::ramps::Ramp>,
}

#[derive(Default)]
pub(crate) struct Inputs {
    pub slots: Vec<Slot>,
    numbers: FxHashMap<(Place, u32), usize>,
    /// The slot that each instruction reads.
    readers: FxHashMap<Value, usize>,
    /// The slots that each address is based on.
    pub bases: FxHashMap<Value, Slots>,
    pub sources: Vec<Sources>,

    /// What decides branches, masks and barrier operands.
    pub steering: Sources,
    pub addressing: Sources,
    /// Buffers whose contents index shared memory, or any memory that is written.
    pub indices: Slots,
    /// Buffers of several counters, whose starting values the host must have set apart.
    pub counter_arrays: Slots,
    /// What ends the loops of a pipeline, and all that decides whether its steps run.
    pub pipeline: [Slots; 2],
    /// Which axes of `threadIdx` and `blockIdx` the kernel reads.
    pub thread_axes: [bool; 3],
    pub block_axes: [bool; 3],
}

/// The axes of the grid that the user's code tells apart. The toolkit reads all three just to number the blocks.
fn block_axes(request: &Request) -> [bool; 3] {
    let function = &request.kernel.function;
    let mut is_read = [false; 3];
    let mut by_user = [false; 3];
    for inst in function.values().map(|value| &function[value]) {
        if let Op::Special(Special::BlockIdx(axis) | Special::ClusterIdx(axis)) = inst.op {
            is_read[usize::from(axis)] = true;
            by_user[usize::from(axis)] |= !(request.is_toolkit)(inst.pos);
        }
    }
    match is_read {
        [true, true, true] => [true, by_user[1], by_user[2]],
        _ => is_read,
    }
}

impl Inputs {
    pub fn new(request: &Request) -> Inputs {
        let kernel = request.kernel;
        let reads = |axis| {
            kernel
                .ops()
                .any(|op| op == Op::Special(Special::ThreadIdx(axis)))
        };
        let mut inputs = Inputs {
            thread_axes: [0, 1, 2].map(reads),
            block_axes: block_axes(request),
            ..Inputs::default()
        };
        for value in kernel.function.values() {
            if let Op::Param { index, offset } = kernel.function[value].op {
                inputs.add_reader(kernel, value, Place::Param(index), offset);
            }
        }
        let arrays = inputs.add_variables(kernel);
        inputs.find_pointers(request);
        if inputs.add_records(kernel) {
            inputs.find_pointers(request);
        }
        if inputs.add_tables(kernel) {
            inputs.find_pointers(request);
        }
        inputs.bases.extend(arrays);
        inputs.follow(kernel);
        inputs.assign_roles(kernel);
        inputs.find_ramps(&kernel.function);
        inputs.find_pipeline(kernel);
        inputs
    }

    /// The slot that an instruction reads.
    pub fn slot(&self, value: Value) -> Option<usize> {
        self.readers.get(&value).copied()
    }

    pub fn slot_at(&self, place: Place, offset: u32) -> Option<usize> {
        self.numbers.get(&(place, offset)).copied()
    }

    pub fn members(&self, set: Slots) -> impl Iterator<Item = usize> + use<> {
        (0..self.slots.len()).filter(move |&slot| set & bit(slot) != 0)
    }

    pub fn with_roles<'s>(&'s self, roles: &'s [Role]) -> impl Iterator<Item = usize> + 's {
        (0..self.slots.len()).filter(|&slot| roles.contains(&self.slots[slot].role))
    }

    /// The parameter that a slot is the whole of.
    pub fn parameter(&self, kernel: &Kernel, slot: usize) -> Option<usize> {
        match self.slots[slot] {
            Slot {
                place: Place::Param(index),
                offset: 0,
                ..
            } => kernel.params[usize::from(index)].ty.map(|_| index.into()),
            _ => None,
        }
    }

    fn add_slot(&mut self, place: Place, offset: u32) -> usize {
        *self.numbers.entry((place, offset)).or_insert_with(|| {
            self.slots.push(Slot {
                place,
                offset,
                bits: 0,
                role: Role::Other,
                is_optional: false,
                constants: Vec::new(),
                ramps: Vec::new(),
            });
            self.slots.len() - 1
        })
    }

    fn add_reader(&mut self, kernel: &Kernel, value: Value, place: Place, offset: u32) {
        let slot = self.add_slot(place, offset);
        self.slots[slot].bits = self.slots[slot].bits.max(kernel.function[value].bits);
        self.readers.insert(value, slot);
    }

    /// A variable is the host's to set if it has no initialiser and the kernel only reads it.
    /// Gives the addresses that lie in arrays.
    fn add_variables(&mut self, kernel: &Kernel) -> Vec<(Value, Slots)> {
        let function = &kernel.function;
        let mut accesses: Vec<Vec<Value>> = vec![Vec::new(); kernel.objects.len()];
        for access in function.values() {
            for object in
                addresses(&function[access]).filter_map(|address| kernel.pointers.object(address))
            {
                accesses[object.index()].push(access);
            }
        }
        let mut arrays = Vec::new();
        for ((id, object), loads) in (0..).map(ObjectId).zip(&kernel.objects).zip(accesses) {
            // The host cannot name a function's own variable, or a constant that the compiler made.
            let is_nameable = !object.name.starts_with("_ZZ") && !object.name.contains('$');
            let is_input = matches!(object.space, Space::Global | Space::Const)
                && is_nameable
                && object.init.iter().all(|&byte| byte == 0)
                && loads.iter().all(|&load| is_plain_load(function[load].op));
            if !is_input || loads.is_empty() {
                continue;
            }
            let offset = |&load: &Value| {
                let offset = kernel.pointers.of(function[load].args[0]).offset.single()?;
                u32::try_from(offset)
                    .ok()
                    .filter(|_| object.bytes <= MAX_RECORD_BYTES)
            };
            match loads.iter().map(offset).collect::<Option<Vec<u32>>>() {
                Some(offsets) => {
                    for (load, offset) in loads.into_iter().zip(offsets) {
                        self.add_reader(kernel, load, Place::Variable(id), offset);
                    }
                }
                None => {
                    let slot = self.add_slot(Place::Array(id), 0);
                    self.slots[slot].role = Role::Buffer(Ty::Pred);
                    arrays.extend(
                        loads
                            .iter()
                            .map(|&load| (function[load].args[0], bit(slot))),
                    );
                }
            }
        }
        arrays
    }

    /// The instructions that reach memory through a slot.
    fn accesses_through(&self, kernel: &Kernel, slot: usize) -> Vec<Value> {
        let is_based = |address| {
            self.bases
                .get(&address)
                .is_some_and(|slots| slots & bit(slot) != 0)
        };
        let function = &kernel.function;
        function
            .values()
            .filter(|&value| addresses(&function[value]).any(is_based))
            .collect()
    }

    /// A parameter that is only read, and only at fixed offsets, points to a struct. Its fields are inputs too.
    fn add_records(&mut self, kernel: &Kernel) -> bool {
        let count = self.slots.len();
        for slot in 0..count {
            if !self.slots[slot].role.is_pointer() || self.parameter(kernel, slot).is_none() {
                continue;
            }
            let field = |load: Value| {
                let inst = &kernel.function[load];
                is_plain_load(inst.op).then_some(())?;
                Some((load, self.offset_from(kernel, slot, inst.args[0])?))
            };
            let fields: Option<Vec<_>> = self
                .accesses_through(kernel, slot)
                .into_iter()
                .map(field)
                .collect();
            for (load, offset) in fields.unwrap_or_default() {
                self.add_reader(kernel, load, Place::Record(slot), offset);
            }
        }
        self.slots.len() > count
    }

    fn offset_from(&self, kernel: &Kernel, slot: usize, mut address: Value) -> Option<u32> {
        let mut offset = 0u64;
        while let Some((Alu::Int(IntOp::Add, _), &[base, step])) = kernel.function.alu(address) {
            offset = offset.wrapping_add(kernel.function.constant(step)?);
            address = base;
        }
        (self.slot(address) == Some(slot) && offset < MAX_RECORD_BYTES).then_some(offset as u32)
    }

    /// A buffer whose elements addresses are based on is a table of pointers.
    fn add_tables(&mut self, kernel: &Kernel) -> bool {
        let (function, count) = (&kernel.function, self.slots.len());
        let is_word =
            |value: &Value| is_plain_load(function[*value].op) && function[*value].bits == 64;
        let tables = |load: Value| {
            self.bases
                .get(&function[load].args[0])
                .copied()
                .unwrap_or(0)
        };
        let words = function
            .values()
            .filter(is_word)
            .filter(|&load| self.slot(load).is_none());
        let entries: FxHashMap<Value, usize> = words
            .filter(|&load| tables(load).is_power_of_two())
            .map(|load| (load, tables(load).trailing_zeros() as usize))
            .collect();
        // An entry stands for its table here. It only counts where no parameter could be the pointer instead.
        let table_of = |value: Value| entries.get(&value).copied();
        let mut finder = Bases::new(kernel, &table_of);
        let unexplained = self.bases.iter().filter(|(_, slots)| **slots == 0);
        let used = unexplained.fold(0, |all, (&address, _)| {
            all | finder.of(address).unwrap_or(0)
        });
        for load in function.values() {
            if let Some(table) = table_of(load).filter(|&table| used & bit(table) != 0) {
                self.add_reader(kernel, load, Place::Table(table), 0);
            }
        }
        self.slots.len() > count
    }

    /// Whether the source says that a slot is a pointer, or that it is none.
    fn declared_pointer(&self, request: &Request, slot: usize) -> Option<bool> {
        let index = self.parameter(request.kernel, slot)?;
        let is_marked = request.kernel.params[index].is_pointer;
        is_marked.then_some(true).or(request.parameters[index].1)
    }

    /// A pointer in a struct may be read in two halves.
    fn may_point(&self, request: &Request, number: usize) -> bool {
        let slot = &self.slots[number];
        let has_high_half =
            slot.offset.is_multiple_of(8) && self.slot_at(slot.place, slot.offset + 4).is_some();
        let is_field = matches!(slot.place, Place::Param(_))
            && self.parameter(request.kernel, number).is_none();
        (slot.bits == 64 || is_field && has_high_half)
            && self.declared_pointer(request, number) != Some(false)
    }

    /// Marks the slots that addresses are based on, and records those of each address.
    fn find_pointers(&mut self, request: &Request) {
        let (kernel, function) = (request.kernel, &request.kernel.function);
        let pointer_slot = |value: Value| {
            self.slot(value)
                .filter(|&slot| self.may_point(request, slot))
        };
        let mut finder = Bases::new(kernel, &pointer_slot);
        // An address may also be passed as a number, and cast.
        let wide_slot = |value: Value| self.slot(value).filter(|&slot| self.slots[slot].bits == 64);
        let mut cast_finder = Bases::new(kernel, &wide_slot);
        let mut bases = FxHashMap::default();
        for address in function
            .values()
            .flat_map(|value| addresses(&function[value]))
        {
            if function[address].bits == 64 && kernel.pointers.object(address).is_none() {
                let slots = finder.of(address).or_else(|| cast_finder.of(address));
                bases.insert(address, slots.unwrap_or(0));
            }
        }
        let used = bases.values().fold(0, |all, slots| all | slots);
        self.bases = bases;
        for number in 0..self.slots.len() {
            let is_wide = self.slots[number].bits == 64;
            let is_used = used & bit(number) != 0 && (is_wide || number < Slots::BITS as usize - 1);
            let is_pointer = match self.declared_pointer(request, number) {
                Some(true) => is_wide,
                _ => is_used,
            };
            if is_pointer {
                (self.slots[number].role, self.slots[number].bits) = (Role::Buffer(Ty::Pred), 64);
            }
        }
    }
}

fn is_plain_load(op: Op) -> bool {
    matches!(op, Op::Load(access) if access.order == Order::Plain)
}
