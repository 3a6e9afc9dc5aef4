//! The fixed point over all values, and the lattice that it climbs.

use super::stack::StackCells;
use super::{NOTHING, NUMBER, Pointer, Pointers, Target, TargetSet, UNKNOWN};
use crate::{Async, Cfg, Function, Object, ObjectId, Op, Ranges, Space, Value};
use rustc_hash::FxHashMap;

/// A pointer to one of more targets than this may lead anywhere.
const MAX_TARGETS: usize = 16;

pub(super) struct Solver<'f> {
    pub function: &'f Function,
    pub cfg: &'f Cfg,
    pub objects: &'f [Object],
    pub ranges: Ranges,
    pub result: Pointers,
    pub stack: Vec<StackCells>,
    set_ids: FxHashMap<Vec<Target>, TargetSet>,
    pub exposes_shared_memory: bool,
    pub changed: bool,
    /// On the first pass, what seems null may only be unseen so far.
    pub is_first_pass: bool,
}

pub(super) fn solve(function: &Function, cfg: &Cfg, objects: &[Object]) -> Pointers {
    let order: Vec<Value> = function.values().collect();
    let mut solver = Solver {
        function,
        cfg,
        objects,
        ranges: Ranges::new(function, cfg, &order, &|_| None),
        result: Pointers {
            values: vec![NOTHING; function.insts.len()].into(),
            ..Pointers::default()
        },
        stack: vec![StackCells::default(); objects.len()],
        set_ids: FxHashMap::default(),
        exposes_shared_memory: false,
        changed: true,
        is_first_pass: true,
    };
    while std::mem::take(&mut solver.changed) {
        for &value in &order {
            solver.result.values[value] = solver.visit(value);
        }
        solver.leak_exposed_cells();
        solver.changed |= std::mem::take(&mut solver.is_first_pass);
        for phi in cfg.loops.iter().flat_map(|this| function.phis(this.header)) {
            solver.result.values[phi] =
                solver.raise(solver.of(phi), solver.of(function[phi].args[1]));
        }
    }
    solver.result
}

impl Solver<'_> {
    pub fn of(&self, value: Value) -> Pointer {
        self.result.values[value]
    }

    fn visit(&mut self, value: Value) -> Pointer {
        let inst = &self.function[value];
        let first = inst.args.first().map_or(NOTHING, |&arg| self.of(arg));
        let at_start = |target| Pointer { target, ..NOTHING };
        match inst.op {
            Op::Const(0) => NOTHING,
            Op::Address(object) => at_start(Target::Object(object)),
            Op::Param { index, offset } if inst.bits == 64 => {
                at_start(Target::Argument { index, offset })
            }
            Op::Const(_) | Op::Param { .. } | Op::Special(_) => NUMBER,
            Op::Alu(alu) => self.computed(alu, value),
            Op::MapShared => first,
            Op::Phi if self.cfg.loop_headed_by(inst.block).is_some() => {
                self.raise(self.of(value), first)
            }
            Op::Phi => inst
                .args
                .iter()
                .fold(NOTHING, |merged, &arg| self.join(merged, self.of(arg))),
            Op::Load(access) => self.load(first, access.bytes),
            Op::Store(access) => {
                self.store(first, access.bytes, self.of(inst.args[1]));
                UNKNOWN
            }
            op => {
                let (read, written) = op.addresses();
                for (place, &arg) in inst.args.iter().enumerate() {
                    let is_address = match op {
                        Op::Async(Async::PeerStore(..)) => place < 2,
                        // A descriptor names its matrix without being a pointer to it.
                        Op::Async(Async::TensorCore(_)) => op.signalled_mbarrier() == Some(place),
                        Op::Async(_) => true,
                        _ => read == Some(place) || written == Some(place),
                    };
                    // Only loads and stores are followed through the stack.
                    if !is_address || self.stack_object(self.of(arg)).is_some() {
                        self.escape(self.of(arg));
                    }
                }
                UNKNOWN
            }
        }
    }

    pub fn has_object(&self, pointer: Pointer) -> bool {
        self.result
            .members(&pointer.target)
            .iter()
            .any(|target| matches!(target, Target::Object(_)))
    }

    pub fn escape_object(&mut self, object: ObjectId) {
        self.changed |= !std::mem::replace(&mut self.result.escaped[object], true);
    }

    /// Stops following a pointer: from now on any unknown address may reach its objects.
    pub fn escape(&mut self, pointer: Pointer) -> Pointer {
        for place in 0..self.result.members(&pointer.target).len() {
            if let Target::Object(object) = self.result.members(&pointer.target)[place] {
                self.escape_object(object);
            }
        }
        UNKNOWN
    }

    /// A pointer that is either of two.
    pub fn join(&mut self, a: Pointer, b: Pointer) -> Pointer {
        let offset = a.offset.hull(b.offset);
        match (a.target, b.target) {
            (Target::Nothing, _) => b,
            (_, Target::Nothing) => a,
            _ if a.target == b.target => Pointer { offset, ..a },
            _ => match self.union(a.target, b.target) {
                Some(target) => Pointer { target, offset },
                None => {
                    self.escape(a);
                    self.escape(b)
                }
            },
        }
    }

    fn union(&mut self, a: Target, b: Target) -> Option<Target> {
        let (left, right) = (self.result.members(&a), self.result.members(&b));
        if left.is_empty() || right.is_empty() {
            return None;
        }
        let mut members = [left, right].concat();
        members.sort_unstable();
        members.dedup();
        if members.len() > MAX_TARGETS {
            return None;
        }
        for &member in &members {
            // A stack object's cells are followed only while each access surely goes to it.
            if let Target::Object(object) = member
                && self.objects[object.index()].space == Space::Local
            {
                self.escape_object(object);
            }
        }
        let set = self
            .set_ids
            .entry(members)
            .or_insert_with_key(|members| self.result.sets.push(members.clone()));
        Some(Target::Several(*set))
    }

    /// Joins into a fact that earlier visits may have read. Offsets that grow are widened, so that passes end.
    pub fn raise(&mut self, old: Pointer, new: Pointer) -> Pointer {
        let mut joined = self.join(old, new);
        if !self.is_first_pass && old.target != Target::Nothing {
            if joined.offset.low < old.offset.low {
                joined.offset.low = i64::MIN;
            }
            if joined.offset.high > old.offset.high {
                joined.offset.high = i64::MAX;
            }
        }
        self.changed |= joined != old;
        joined
    }
}
