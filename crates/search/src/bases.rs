//! Which parameters an address is based on. PTX does not tell a pointer from a 64-bit offset, so sums are read from the left.

use crate::inputs::{Slots, bit};
use rustc_hash::FxHashMap;
use syncwise_ir::{Alu, Collective, IntOp, Kernel, ObjectId, Op, Value};

const MAX_DEPTH: u32 = 2000;

pub(crate) struct Bases<'a> {
    kernel: &'a Kernel,
    /// The slot that an instruction reads, if that could be a pointer.
    candidate: &'a dyn Fn(Value) -> Option<usize>,
    stores: FxHashMap<ObjectId, Vec<Value>>,
    known: FxHashMap<Value, Option<Slots>>,
    depth: u32,
}

impl<'a> Bases<'a> {
    pub fn new(kernel: &'a Kernel, candidate: &'a dyn Fn(Value) -> Option<usize>) -> Self {
        let mut stores: FxHashMap<ObjectId, Vec<Value>> = FxHashMap::default();
        for store in kernel.function.values().filter(
            |&value| matches!(kernel.function[value].op, Op::Store(access) if access.bytes == 8),
        ) {
            kernel
                .pointers
                .object(kernel.function[store].args[0])
                .into_iter()
                .for_each(|object| stores.entry(object).or_default().push(store));
        }
        Bases {
            kernel,
            candidate,
            stores,
            known: FxHashMap::default(),
            depth: 0,
        }
    }

    /// `None` for a plain number. A pointer of unknown origin has no slots.
    pub fn of(&mut self, value: Value) -> Option<Slots> {
        let (kernel, inst) = (self.kernel, &self.kernel.function[value]);
        // A value met again on the way round a loop is the pointer that the loop advances.
        if let Some(&known) = self
            .known
            .get(&value)
            .or((self.depth > MAX_DEPTH).then_some(&Some(0)))
        {
            return known;
        }
        if let Some(slot) = (self.candidate)(value) {
            return Some(bit(slot));
        }
        self.known.insert(value, Some(0));
        self.depth += 1;
        let found = match (
            inst.op,
            kernel.pointers.object(*inst.args.first().unwrap_or(&value)),
        ) {
            // A pointer that is shuffled, or lies in a union, travels in two halves. The low one stands for it.
            (
                Op::Alu(
                    Alu::Concat { low_bits: 32.. }
                    | Alu::Extract {
                        offset: 0,
                        bits: 32..,
                    },
                ),
                _,
            ) => self.of(inst.args[0]),
            (Op::Result(0), _)
                if matches!(
                    kernel.function[inst.args[0]].op,
                    Op::Warp(Collective::Shuffle(_))
                ) =>
            {
                self.of(kernel.function[inst.args[0]].args[1])
            }
            (Op::Alu(_) | Op::Load(_), _) if inst.bits != 64 => None,
            _ if inst.bits < 32 => None,
            (Op::Alu(Alu::Int(IntOp::Add, _)), _) => {
                self.of(inst.args[0]).or_else(|| self.of(inst.args[1]))
            }
            (Op::Alu(Alu::Int(IntOp::Sub | IntOp::And, _)), _) => self.of(inst.args[0]),
            (Op::Phi, _) if kernel.cfg.loop_headed_by(inst.block).is_some() => {
                self.of(inst.args[0])
            }
            (Op::Phi | Op::Alu(Alu::Select), _) => self.any_of(&inst.args),
            (Op::Load(_), Some(object)) => {
                let place =
                    |access: Value| kernel.pointers.of(kernel.function[access].args[0]).offset;
                let stores = self
                    .stores
                    .get(&object)
                    .into_iter()
                    .flatten()
                    .filter(|&&store| place(store).overlaps(place(value)));
                self.any_of(
                    &stores
                        .map(|&store| kernel.function[store].args[1])
                        .collect::<Vec<_>>(),
                )
            }
            (Op::Load(_) | Op::Address(_), _) => Some(0),
            _ => None,
        };
        self.depth -= 1;
        self.known.insert(value, found);
        found
    }

    fn any_of(&mut self, values: &[Value]) -> Option<Slots> {
        values
            .iter()
            .filter_map(|&value| self.of(value))
            .reduce(|all, slots| all | slots)
    }
}
