//! Which inputs each value depends on.

use crate::inputs::{Inputs, Slots, bit};
use syncwise_ir::{Block, Group, Inst, Kernel, Op, Space, Special, Value};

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

impl Sources {
    pub fn all(self) -> Slots {
        self.scalars | self.contents | self.bounds
    }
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

pub(crate) fn read_address(inst: &Inst) -> Option<Value> {
    Some(inst.args[inst.op.effects().reads?.operand?])
}

pub(crate) fn written_address(inst: &Inst) -> Option<Value> {
    Some(inst.args[inst.op.effects().writes?.operand?])
}

pub(crate) fn addresses(inst: &Inst) -> impl Iterator<Item = Value> + use<> {
    read_address(inst).into_iter().chain(written_address(inst))
}

pub(crate) fn is_shared(kernel: &Kernel, address: Value) -> bool {
    kernel.pointers.space(address, &kernel.objects) == Some(Space::Shared)
}

/// The operands that say who must take part.
pub(crate) fn group_operands(inst: &Inst) -> &[Value] {
    match inst.op.effects().meets {
        Some(Group::Mask) => &inst.args[..1],
        Some(Group::Block) => &inst.args[..2],
        _ => &[],
    }
}

/// The blocks that dominate one, the nearest first.
pub(crate) fn dominators(kernel: &Kernel, block: Block) -> impl Iterator<Item = Block> {
    let above =
        |&block: &Block| (block != Block::ENTRY).then(|| kernel.cfg.immediate_dominator(block));
    std::iter::successors(Some(block), above).skip(1)
}

/// The tests that come before an instruction on every path.
pub(crate) fn guards(kernel: &Kernel, site: Value) -> impl Iterator<Item = Value> {
    dominators(kernel, kernel.function[site].block)
        .filter_map(|block| kernel.function[block].end.condition())
}

impl Inputs {
    pub fn sources_of(&self, values: impl IntoIterator<Item = Value>) -> Sources {
        let each = values.into_iter().map(|value| self.sources[value.index()]);
        each.fold(Sources::default(), |all, one| all | one)
    }

    pub fn bases_of(&self, address: Value) -> Slots {
        self.bases.get(&address).copied().unwrap_or(0)
    }

    /// Follows each slot forwards, through shared and local memory too.
    pub(crate) fn follow(&mut self, kernel: &Kernel) {
        let function = &kernel.function;
        self.sources = vec![Sources::default(); function.insts.len()];
        let mut held = vec![Sources::default(); kernel.objects.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in function.values() {
                let inst = &function[value];
                let object = inst
                    .op
                    .access()
                    .and_then(|_| kernel.pointers.object(inst.args[0]));
                let in_memory = object.map_or(Sources::default(), |object| held[object.index()]);
                let sources = self.derive(kernel, value, in_memory);
                changed |= std::mem::replace(&mut self.sources[value.index()], sources) != sources;
                if let Some(object) = object.filter(|_| written_address(inst).is_some()) {
                    held[object.index()] = in_memory | self.sources[inst.args[1].index()];
                    changed |= held[object.index()] != in_memory;
                }
            }
        }
        self.summarise(kernel);
    }

    fn derive(&self, kernel: &Kernel, value: Value, in_memory: Sources) -> Sources {
        let (inst, none) = (&kernel.function[value], Sources::default());
        let of_args = self.sources_of(inst.args.iter().copied());
        match (inst.op, self.slot(value)) {
            (_, Some(slot)) if self.slots[slot].role.is_pointer() => of_args,
            (_, Some(slot)) => Sources {
                scalars: bit(slot),
                ..none
            },
            (Op::Special(Special::ThreadIdx(axis)), _) => Sources {
                thread: 1 << axis,
                ..none
            },
            (op, _) if op.access().is_some() && read_address(inst).is_some() => {
                let contents = self.bases_of(inst.args[0]) | of_args.contents;
                in_memory
                    | Sources {
                        contents,
                        thread: of_args.thread,
                        ..none
                    }
            }
            (Op::Phi, _) if kernel.cfg.loop_headed_by(inst.block).is_some() => {
                let bounds = self
                    .sources_of(kernel.function[inst.block].end.condition())
                    .scalars;
                of_args | Sources { bounds, ..none }
            }
            _ => of_args,
        }
    }

    fn summarise(&mut self, kernel: &Kernel) {
        let function = &kernel.function;
        self.steering = self.sources_of(
            function
                .blocks
                .values()
                .filter_map(|block| block.end.condition()),
        );
        for inst in function.values().map(|value| &function[value]) {
            self.steering = self.steering | self.sources_of(group_operands(inst).iter().copied());
            for address in addresses(inst) {
                let sources = self.sources[address.index()];
                self.addressing = self.addressing | sources;
                if is_shared(kernel, address) || written_address(inst).is_some() {
                    self.indices |= sources.contents;
                }
                let is_update = read_address(inst) == written_address(inst);
                if is_update && kernel.pointers.of(address).offset.single().is_none() {
                    self.counter_arrays |= self.bases_of(address);
                }
            }
        }
    }
}
