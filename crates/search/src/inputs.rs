//! What each parameter, or field of one, is for: judged from how the kernel uses it.

use crate::Request;
use crate::bases::Bases;
use rustc_hash::FxHashMap;
use syncwise_ir::*;

/// A set of slots. Those past the 127th share a bit.
pub(crate) type Slots = u128;

pub(crate) fn bit(slot: usize) -> Slots {
    1 << slot.min(127)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Points to elements of this type.
    Buffer(Ty),
    /// Points to memory that atomics update or a loop polls. It always starts at zero.
    Counter,
    Float(Ty),
    Flag,
    /// Decides a branch or a trip count.
    Size,
    /// A size that a doubling or halving loop runs to.
    PowerOfTwo,
    /// The step of a loop that starts at the thread's index.
    BlockWidth,
    /// Only scales indices.
    Stride,
    Divisor,
    /// Only moves indices, or shifts.
    Offset,
    Other,
}

#[derive(Debug, Clone)]
pub(crate) struct Slot {
    pub index: u16,
    pub offset: u32,
    pub bits: u8,
    pub role: Role,
    /// Constants that it is compared with.
    pub constants: Vec<i64>,
    pub ramps: Vec<crate::ramps::Ramp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Sources {
    pub scalars: Slots,
    /// The buffers whose contents it depends on.
    pub contents: Slots,
    /// The scalars that end the loops in which it changes.
    pub bounds: Slots,
    /// A bit for each axis of `threadIdx`.
    pub thread: u8,
}

impl std::ops::BitOr for Sources {
    type Output = Sources;
    fn bitor(self, other: Sources) -> Sources {
        Sources {
            scalars: self.scalars | other.scalars,
            contents: self.contents | other.contents,
            bounds: self.bounds | other.bounds,
            thread: self.thread | other.thread,
        }
    }
}

pub(crate) struct Inputs {
    pub slots: Vec<Slot>,
    pub slot_of: FxHashMap<(u16, u32), usize>,
    pub sources: Vec<Sources>,

    /// What decides branches, masks and barrier operands.
    pub steering: Sources,
    pub addressing: Sources,
    /// Buffers whose contents index shared memory.
    pub shared_indices: Slots,
    /// Buffers of several counters, whose starting values the host must have set apart.
    pub counter_arrays: Slots,
    /// Which axes of `threadIdx` and `blockIdx` the kernel reads.
    pub thread_axes: [bool; 3],
    pub block_axes: [bool; 3],
}

fn addresses(inst: &Inst) -> impl Iterator<Item = Value> {
    let (read, written) = inst.op.addresses();
    [read, written]
        .into_iter()
        .flatten()
        .map(|place| inst.args[place])
}

impl Inputs {
    pub fn new(request: &Request) -> Inputs {
        let kernel = request.kernel;
        let reads = |special: fn(u8) -> Special| {
            [0, 1, 2].map(|axis| kernel.ops().any(|op| op == Op::Special(special(axis))))
        };
        let (blocks, clusters) = (reads(Special::BlockIdx), reads(Special::ClusterIdx));
        let mut inputs = Inputs {
            slots: Vec::new(),
            slot_of: FxHashMap::default(),
            sources: vec![Sources::default(); kernel.function.insts.len()],

            steering: Sources::default(),
            addressing: Sources::default(),
            shared_indices: 0,
            counter_arrays: 0,
            thread_axes: reads(Special::ThreadIdx),
            block_axes: [0, 1, 2].map(|axis| blocks[axis] || clusters[axis]),
        };
        for inst in kernel
            .function
            .values()
            .map(|value| &kernel.function[value])
        {
            if let Op::Param { index, offset } = inst.op {
                let slot = *inputs
                    .slot_of
                    .entry((index, offset))
                    .or_insert(inputs.slots.len());
                inputs.slots.resize(
                    inputs.slots.len().max(slot + 1),
                    Slot {
                        index,
                        offset,
                        bits: 0,
                        role: Role::Other,
                        constants: Vec::new(),
                        ramps: Vec::new(),
                    },
                );
                inputs.slots[slot].bits = inputs.slots[slot].bits.max(inst.bits);
            }
        }

        let bases = inputs.find_pointers(request);
        inputs.follow(kernel, &bases);
        inputs.assign_roles(kernel, &bases);
        inputs.find_ramps(&kernel.function);
        inputs
    }

    pub fn slot(&self, op: Op) -> Option<usize> {
        let Op::Param { index, offset } = op else {
            return None;
        };
        self.slot_of.get(&(index, offset)).copied()
    }

    /// Marks the slots that addresses are based on, and gives those of each address.
    fn find_pointers(&mut self, request: &Request) -> FxHashMap<Value, Slots> {
        let (kernel, function) = (request.kernel, &request.kernel.function);
        let declared = |slot: &Slot| {
            let param = &kernel.params[usize::from(slot.index)];
            param.ty.and(
                param
                    .is_pointer
                    .then_some(true)
                    .or(request.parameters[usize::from(slot.index)].1),
            )
        };
        let may_point = |slot: &Slot| {
            let is_field = kernel.params[usize::from(slot.index)].ty.is_none();
            slot.bits == 64
                || (is_field
                    && slot.offset.is_multiple_of(8)
                    && self.slot_of.contains_key(&(slot.index, slot.offset + 4)))
        };
        let is_candidate = |op: Op| {
            self.slot(op).filter(|&slot| {
                may_point(&self.slots[slot]) && declared(&self.slots[slot]) != Some(false)
            })
        };
        let mut finder = Bases::new(kernel, &is_candidate);
        let wanted = function
            .values()
            .flat_map(|value| addresses(&function[value]))
            .filter(|&address| {
                function[address].bits == 64 && kernel.pointers.object(address).is_none()
            });
        let bases: FxHashMap<Value, Slots> = wanted
            .map(|address| (address, finder.of(address).unwrap_or(0)))
            .collect();
        let used = bases.values().fold(0, |all, slots| all | slots);
        for (number, slot) in self.slots.iter_mut().enumerate() {
            let is_used =
                used & bit(number) != 0 && (slot.bits == 64 || number < Slots::BITS as usize - 1);
            if declared(slot).map_or(is_used, |is_pointer| is_pointer && slot.bits == 64) {
                (slot.role, slot.bits) = (Role::Buffer(Ty::Pred), 64);
            }
        }
        bases
    }

    /// Follows each slot forwards, through shared and local memory too.
    fn follow(&mut self, kernel: &Kernel, bases: &FxHashMap<Value, Slots>) {
        let function = &kernel.function;
        let mut held = vec![Sources::default(); kernel.objects.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in function.values() {
                let inst = &function[value];
                let of_args = inst.args.iter().fold(Sources::default(), |all, arg| {
                    all | self.sources[arg.index()]
                });
                let object = addresses(inst)
                    .next()
                    .and_then(|address| kernel.pointers.object(address));
                let sources = match (inst.op, self.slot(inst.op)) {
                    (_, Some(slot)) if matches!(self.slots[slot].role, Role::Buffer(_)) => {
                        Sources::default()
                    }
                    (_, Some(slot)) => Sources {
                        scalars: bit(slot),
                        ..Sources::default()
                    },
                    (Op::Special(Special::ThreadIdx(axis)), _) => Sources {
                        thread: 1 << axis,
                        ..Sources::default()
                    },
                    (Op::Load(_) | Op::Atomic(..), _) => {
                        let contents = bases.get(&inst.args[0]).copied().unwrap_or(0);
                        Sources {
                            contents: contents | of_args.contents,
                            thread: of_args.thread,
                            ..Sources::default()
                        } | object.map_or(Sources::default(), |object| held[object.index()])
                    }
                    (Op::Phi, _) => {
                        let test = kernel
                            .cfg
                            .loop_headed_by(inst.block)
                            .and_then(|_| function[inst.block].end.condition());
                        of_args
                            | Sources {
                                bounds: test.map_or(0, |test| self.sources[test.index()].scalars),
                                ..Sources::default()
                            }
                    }
                    _ => of_args,
                };
                if let (Op::Store(_) | Op::Atomic(..), Some(object)) = (inst.op, object) {
                    let before = held[object.index()];
                    held[object.index()] = before | self.sources[inst.args[1].index()];
                    changed |= held[object.index()] != before;
                }
                changed |= std::mem::replace(&mut self.sources[value.index()], sources) != sources;
            }
        }
        let is_atomic = |value: &Value| matches!(function[*value].op, Op::Atomic(..));
        let indexed = function
            .values()
            .filter(is_atomic)
            .map(|value| function[value].args[0])
            .filter(|&address| kernel.pointers.of(address).offset.single().is_none());
        self.counter_arrays = indexed
            .filter_map(|address| bases.get(&address))
            .fold(0, |all, slots| all | slots);
        let of = |value: Value| self.sources[value.index()];
        let operands = function
            .values()
            .flat_map(|value| match function[value].op {
                Op::Barrier(_) => &function[value].args[..2],
                Op::Warp(_) => &function[value].args[..1],
                _ => &[],
            });
        let conditions = function
            .blocks
            .values()
            .filter_map(|block| block.end.condition());
        self.steering = conditions
            .chain(operands.copied())
            .map(of)
            .fold(Sources::default(), |all, one| all | one);
        self.shared_indices = function
            .values()
            .flat_map(|value| addresses(&function[value]))
            .filter(|&address| {
                kernel.pointers.space(address, &kernel.objects) == Some(syncwise_ir::Space::Shared)
            })
            .fold(0, |all, address| all | of(address).contents);
        self.addressing = function
            .values()
            .flat_map(|value| addresses(&function[value]))
            .map(of)
            .fold(Sources::default(), |all, one| all | one);
    }

    fn assign_roles(&mut self, kernel: &Kernel, bases: &FxHashMap<Value, Slots>) {
        let function = &kernel.function;
        let scalars = |value: Value| self.sources[value.index()].scalars;
        let plain = |value: Value| {
            std::iter::successors(Some(value), |&value| match function.alu(value)? {
                (
                    Alu::ZeroExtend | Alu::SignExtend { .. } | Alu::Extract { offset: 0, .. },
                    &[inner],
                ) => Some(inner),
                _ => None,
            })
            .last()
            .unwrap_or(value)
        };
        let direct = |value: Value| self.slot(function[plain(value)].op);
        let doubles = |value: Value| {
            let phi = &function[plain(value)];
            phi.op == Op::Phi
                && matches!(function.alu(phi.args[phi.args.len() - 1]), Some((Alu::Int(IntOp::Shl, _), &[base, _])) if base == plain(value))
        };
        let (
            mut scaling,
            mut dividing,
            mut shifting,
            mut doubling,
            mut stepping,
            mut updated,
            mut ordered,
        ) = (0, 0, 0, 0, 0, 0, 0);
        let mut types: FxHashMap<usize, Ty> = FxHashMap::default();
        let mut constants = Vec::new();
        for inst in function.values().map(|value| &function[value]) {
            if let Op::Alu(
                Alu::Float(_, ty, _) | Alu::Compare(_, ty, _) | Alu::Convert { from: ty, .. },
            ) = inst.op
                && ty.is_float()
            {
                let merged = inst
                    .args
                    .iter()
                    .filter(|&&arg| function[arg].op == Op::Phi)
                    .flat_map(|&phi| &function[phi].args);
                for arg in inst
                    .args
                    .iter()
                    .chain(merged)
                    .map(|&arg| &function[plain(arg)])
                {
                    let loaded = bases
                        .get(arg.args.first().unwrap_or(&Value(0)))
                        .filter(|slots| **slots != 0 && matches!(arg.op, Op::Load(_)));
                    types.extend(
                        self.slot(arg.op)
                            .or(loaded.map(|slots| slots.trailing_zeros() as usize))
                            .map(|slot| (slot, ty)),
                    );
                }
                continue;
            }
            match (inst.op, &inst.args[..]) {
                (Op::Alu(Alu::Int(IntOp::Mul, _)), &[a, b]) if function.constant(b).is_none() => {
                    scaling |= scalars(a) | scalars(b)
                }
                (Op::Alu(Alu::Int(IntOp::Div | IntOp::Rem, _)), &[_, by]) => {
                    dividing |= scalars(by)
                }
                (Op::Alu(Alu::Int(IntOp::Shl | IntOp::Shr | IntOp::MulHigh, _)), &[a, by]) => {
                    let multiplies = matches!(inst.op, Op::Alu(Alu::Int(IntOp::MulHigh, _)));
                    shifting |= [direct(by), direct(a).filter(|_| multiplies)]
                        .into_iter()
                        .flatten()
                        .fold(0, |all, slot| all | bit(slot));
                }
                (Op::Alu(Alu::Int(IntOp::Add, _)), &[base, step])
                    if function[base].op == Op::Phi
                        && kernel.cfg.loop_headed_by(function[base].block).is_some() =>
                {
                    let from_thread = function[plain(function[base].args[0])].op
                        == Op::Special(Special::ThreadIdx(0));
                    stepping |= direct(step).filter(|_| from_thread).map_or(0, bit);
                    scaling |= scalars(step);
                }
                (Op::Alu(Alu::Compare(relation, ..)), &[a, b]) => {
                    doubling |= [(a, b), (b, a)]
                        .into_iter()
                        .filter(|&(counter, _)| doubles(counter))
                        .filter_map(|(_, bound)| direct(bound))
                        .fold(0, |all, slot| all | bit(slot));
                    constants.extend(
                        function
                            .constant(b)
                            .map(|constant| (scalars(a), signed(constant, function[b].bits))),
                    );
                    ordered |= if matches!(relation, Relation::EQ | Relation::NE)
                        && function.constant(b).is_some()
                        && direct(a).is_some()
                    {
                        0
                    } else {
                        scalars(a) | scalars(b)
                    };
                }
                (op, args)
                    if op
                        .access()
                        .is_some_and(|access| access.order != Order::Plain) =>
                {
                    updated |= bases.get(&args[0]).copied().unwrap_or(0)
                }
                _ => {}
            }
        }
        let mut element_bits: FxHashMap<usize, u8> = FxHashMap::default();
        for inst in function
            .values()
            .map(|value| &function[value])
            .filter(|inst| matches!(inst.op, Op::Load(_)))
        {
            element_bits.extend(
                bases
                    .get(&inst.args[0])
                    .filter(|slots| **slots != 0)
                    .map(|slots| (slots.trailing_zeros() as usize, inst.bits)),
            );
        }
        for (number, slot) in self.slots.iter_mut().enumerate() {
            let is_in = |set: Slots| set & bit(number) != 0;
            let declared = kernel.params[usize::from(slot.index)]
                .ty
                .filter(|ty| ty.is_float());
            slot.role = match (slot.role, declared.or(types.get(&number).copied())) {
                (Role::Buffer(_), _) if is_in(updated) => Role::Counter,
                (Role::Buffer(_), ty) => Role::Buffer(ty.unwrap_or(Ty::integer(
                    element_bits.get(&number).copied().unwrap_or(32),
                    true,
                ))),
                (_, Some(ty)) => Role::Float(ty),
                _ if is_in(stepping) => Role::BlockWidth,
                _ if is_in(shifting) => Role::Offset,
                _ if slot.bits == 8
                    || (is_in(self.steering.scalars)
                        && !is_in(ordered | scaling | dividing | self.addressing.scalars)
                        && constants.iter().any(|&(slots, _)| is_in(slots))) =>
                {
                    Role::Flag
                }
                _ if is_in(doubling) => Role::PowerOfTwo,
                _ if is_in(self.steering.scalars) => Role::Size,
                _ if is_in(dividing) => Role::Divisor,
                _ if is_in(scaling) && is_in(self.addressing.scalars) => Role::Stride,
                _ if is_in(self.addressing.scalars) => Role::Offset,
                _ => Role::Other,
            };
            slot.constants = constants
                .iter()
                .filter(|&&(slots, constant)| {
                    slots == bit(number) && constant.unsigned_abs() < 1 << 20
                })
                .map(|&(_, constant)| constant)
                .collect();
            slot.constants.sort_unstable();
            slot.constants.dedup();
        }
    }
}
