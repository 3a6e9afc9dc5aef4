//! What each value may point into. Pointers are followed through stack cells, without regard to order.
//!
//! An access is assumed to stay inside the objects and buffers that its address was derived from.
//! An address that was derived from none may lead anywhere.

mod arithmetic;
mod solver;
mod stack;

use crate::{Cfg, Function, Interval, Object, ObjectId, Space, Value};
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// Null, or not worked out yet.
    Nothing,
    Object(ObjectId),
    /// What the eight bytes at this place in a parameter point to, if they are a pointer at all.
    Argument {
        index: u16,
        offset: u32,
    },
    /// One of some objects and arguments. See [`Pointers::targets`].
    Several(TargetSet),
    /// An integer that carries no address, so adding it to a pointer keeps that pointer's target.
    Number,
    /// Global memory, or an object that has escaped.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TargetSet(u32);
entity_impl!(TargetSet, "set");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    pub target: Target,
    /// Byte offset into the target.
    pub offset: Interval,
}

const NOTHING: Pointer = Pointer {
    target: Target::Nothing,
    offset: Interval::exactly(0),
};
const NUMBER: Pointer = Pointer {
    target: Target::Number,
    offset: Interval::UNBOUNDED,
};
const UNKNOWN: Pointer = Pointer {
    target: Target::Unknown,
    offset: Interval::UNBOUNDED,
};

#[derive(Debug, Clone, Default)]
pub struct Pointers {
    values: PrimaryMap<Value, Pointer>,
    sets: PrimaryMap<TargetSet, Vec<Target>>,
    escaped: SecondaryMap<ObjectId, bool>,
}

impl Pointers {
    pub fn new(function: &Function, cfg: &Cfg, objects: &[Object]) -> Pointers {
        solver::solve(function, cfg, objects)
    }

    /// Where a value leads when it is used as an address.
    pub fn of(&self, value: Value) -> Pointer {
        match self.values[value] {
            NUMBER => UNKNOWN,
            pointer => pointer,
        }
    }

    /// The objects and arguments that an address may lead to. Empty if it may lead anywhere.
    pub fn targets(&self, address: Value) -> &[Target] {
        self.members(&self.values[address].target)
    }

    fn members<'a>(&'a self, target: &'a Target) -> &'a [Target] {
        match target {
            Target::Object(_) | Target::Argument { .. } => std::slice::from_ref(target),
            Target::Several(set) => &self.sets[*set],
            Target::Nothing | Target::Number | Target::Unknown => &[],
        }
    }

    /// Whether an address of unknown origin may reach the object.
    pub fn has_escaped(&self, object: ObjectId) -> bool {
        self.escaped[object]
    }

    pub fn object(&self, address: Value) -> Option<ObjectId> {
        match self.of(address).target {
            Target::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The space that an address surely lies in.
    pub fn space(&self, address: Value, objects: &[Object]) -> Option<Space> {
        let mut spaces = self.targets(address).iter().map(|target| match target {
            Target::Object(object) => objects[object.index()].space,
            _ => Space::Global,
        });
        let first = spaces.next()?;
        spaces.all(|space| space == first).then_some(first)
    }
}

impl Pointer {
    /// The offsets that an access of this many bytes may touch.
    pub fn extent(self, bytes: u8) -> Interval {
        self.offset.plus(Interval::new(0, i64::from(bytes) - 1))
    }
}
