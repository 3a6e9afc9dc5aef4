//! What each value points into. Pointers are followed through stack cells, without regard to order.
//!
//! An access is assumed to stay inside the object that its address was derived from.

use crate::{
    Alu, Cfg, Effect, Function, IntOp, Interval, Object, ObjectId, Op, Ranges, Space, Value, signed,
};
use rustc_hash::FxHashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target {
    /// Null, or not worked out yet.
    Nothing,
    Object(ObjectId),
    /// What the eight bytes at this place in a parameter point to, if they are a pointer at all.
    Argument {
        index: u16,
        offset: u32,
    },
    /// A number, global memory, or an object that has escaped.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    pub target: Target,
    /// Byte offset into the target.
    pub offset: Interval,
}

const ANYWHERE: Interval = Interval::all(64);
const NOTHING: Pointer = Pointer {
    target: Target::Nothing,
    offset: Interval::exactly(0),
};
const UNKNOWN: Pointer = Pointer {
    target: Target::Unknown,
    offset: ANYWHERE,
};

#[derive(Debug, Clone, Default)]
pub struct Pointers {
    values: Vec<Pointer>,
    escaped: Vec<bool>,
}

impl Pointers {
    pub fn new(function: &Function, cfg: &Cfg, objects: &[Object]) -> Pointers {
        let order: Vec<Value> = function.values().collect();
        let mut solver = Solver {
            function,
            cfg,
            objects,
            ranges: Ranges::new(function, cfg, &order, &|_| None),
            result: Pointers {
                values: vec![NOTHING; function.insts.len()],
                escaped: vec![false; objects.len()],
            },
            cells: vec![FxHashMap::default(); objects.len()],
            smeared: vec![Vec::new(); objects.len()],
            changed: true,
            widens: false,
        };
        while std::mem::take(&mut solver.changed) {
            order.iter().for_each(|&value| solver.visit(value));
            solver.leak_escaped_cells();
            solver.widens = true;
        }
        solver.result
    }

    pub fn of(&self, value: Value) -> Pointer {
        self.values[value.index()]
    }

    /// Whether an address of unknown origin may reach the object.
    pub fn has_escaped(&self, object: ObjectId) -> bool {
        self.escaped[object.index()]
    }

    pub fn object(&self, address: Value) -> Option<ObjectId> {
        match self.of(address).target {
            Target::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The space that an address surely lies in.
    pub fn space(&self, address: Value, objects: &[Object]) -> Option<Space> {
        match self.of(address).target {
            Target::Object(object) => Some(objects[object.index()].space),
            Target::Argument { .. } => Some(Space::Global),
            Target::Nothing | Target::Unknown => None,
        }
    }
}

impl Pointer {
    /// The offsets that an access of this many bytes may touch.
    pub fn extent(self, bytes: u8) -> Interval {
        self.offset.plus(Interval::new(0, i64::from(bytes) - 1))
    }
}

struct Solver<'f> {
    function: &'f Function,
    cfg: &'f Cfg,
    objects: &'f [Object],
    ranges: Ranges,
    result: Pointers,
    /// For each stack object, the size and content of the stores at each constant offset.
    cells: Vec<FxHashMap<(i64, u8), Pointer>>,
    /// For each stack object, the bytes that are accessed in some other way than as a whole cell.
    smeared: Vec<Vec<Interval>>,
    changed: bool,
    widens: bool,
}

impl Solver<'_> {
    fn escape(&mut self, pointer: Pointer) -> Pointer {
        if let Target::Object(object) = pointer.target {
            self.changed |= !std::mem::replace(&mut self.result.escaped[object.index()], true);
        }
        UNKNOWN
    }

    fn escape_all(&mut self, values: &[Value]) -> Pointer {
        values
            .iter()
            .fold(UNKNOWN, |_, &value| self.escape(self.result.of(value)))
    }

    fn join(&mut self, a: Pointer, b: Pointer) -> Pointer {
        match (a.target, b.target) {
            (Target::Nothing, _) => b,
            (_, Target::Nothing) => a,
            _ if a.target == b.target => Pointer {
                offset: a.offset.hull(b.offset),
                ..a
            },
            _ => {
                self.escape(a);
                self.escape(b)
            }
        }
    }

    /// Joins into a fact that earlier visits may have read.
    fn raise(&mut self, old: Pointer, new: Pointer) -> Pointer {
        let mut joined = self.join(old, new);
        if self.widens && joined.target == old.target {
            joined.offset.low = if joined.offset.low < old.offset.low {
                i64::MIN
            } else {
                old.offset.low
            };
            joined.offset.high = if joined.offset.high > old.offset.high {
                i64::MAX
            } else {
                old.offset.high
            };
        }
        self.changed |= joined != old;
        joined
    }

    fn visit(&mut self, value: Value) {
        let inst = &self.function[value];
        let first = inst
            .args
            .first()
            .map_or(NOTHING, |&arg| self.result.of(arg));
        let pointer = match inst.op {
            Op::Const(0) => NOTHING,
            Op::Address(object) => Pointer {
                target: Target::Object(object),
                ..NOTHING
            },
            Op::Param { index, offset } if inst.bits == 64 => Pointer {
                target: Target::Argument { index, offset },
                ..NOTHING
            },
            Op::Alu(alu) => self.computed(alu, value),
            Op::MapShared => first,
            Op::Phi => {
                let merged = inst.args.iter().fold(NOTHING, |merged, &arg| {
                    self.join(merged, self.result.of(arg))
                });
                if self.cfg.loop_headed_by(inst.block).is_some() {
                    self.raise(self.result.of(value), merged)
                } else {
                    merged
                }
            }
            Op::Load(access) => self.loaded(first, access.bytes),
            Op::Store(access) => self.stored(first, access.bytes, self.result.of(inst.args[1])),
            Op::Unmodelled {
                effect: Effect::None | Effect::Reads,
                ..
            }
            | Op::Result(_) => self.escape_all(&inst.args),
            op => {
                let (read, written) = op.addresses();
                for (place, &arg) in inst.args.iter().enumerate() {
                    let is_address =
                        read == Some(place) || written == Some(place) || matches!(op, Op::Async(_));
                    if !is_address || self.stack_object(self.result.of(arg)).is_some() {
                        self.escape_all(&[arg]);
                    }
                }
                UNKNOWN
            }
        };
        self.result.values[value.index()] = pointer;
    }

    fn computed(&mut self, alu: Alu, value: Value) -> Pointer {
        let inst = &self.function[value];
        let [a, b] = [0, inst.args.len() - 1].map(|place| self.result.of(inst.args[place]));
        let is_object = |pointer: Pointer| matches!(pointer.target, Target::Object(_));
        let constant = self
            .function
            .constant(inst.args[inst.args.len() - 1])
            .map(|bits| signed(bits, inst.bits));
        let moved = |base: Pointer, by: Interval| match base.target {
            // The base may turn out to be a pointer on a later pass.
            Target::Nothing => {
                if self.function.constant(inst.args[0]).is_some() || self.widens {
                    UNKNOWN
                } else {
                    NOTHING
                }
            }
            _ => Pointer {
                offset: base.offset.plus(by),
                ..base
            },
        };
        let range = |place: usize| self.ranges.at(self.cfg, inst.args[place], inst.block);
        match alu {
            Alu::Compare(..) | Alu::InSpace(_) => UNKNOWN,
            Alu::Select => self.join(self.result.of(inst.args[1]), b),
            Alu::Window(_)
            | Alu::ZeroExtend
            | Alu::SignExtend { from: 32, .. }
            | Alu::Extract {
                offset: 0,
                bits: 32,
            } if is_object(a) => a,
            Alu::Int(IntOp::Add, _) if is_object(b) != is_object(a) || !is_object(a) => {
                let second_is_base = is_object(b)
                    || (a.target == Target::Unknown && !self.may_be_loaded_pointer(inst.args[0]));
                if second_is_base && b.target != Target::Nothing {
                    moved(b, range(0))
                } else {
                    moved(a, range(1))
                }
            }
            Alu::Int(IntOp::Sub, _) if is_object(a) && a.target == b.target => UNKNOWN,
            Alu::Int(IntOp::Sub, _) if !is_object(b) => moved(a, range(1).negated()),
            // The compiler writes `or` for an addition to an aligned address.
            Alu::Int(IntOp::Or, _)
                if is_object(a) && constant.is_some_and(|bits| self.is_clear(a, bits)) =>
            {
                moved(a, range(1))
            }
            Alu::Int(IntOp::And, _) if constant.is_some_and(|bits| bits < 0) => {
                moved(a, Interval::new(constant.unwrap_or(0), 0))
            }
            _ => self.escape_all(&inst.args),
        }
    }

    /// Whether an operand of unknown origin could be the pointer of a sum, rather than its index.
    fn may_be_loaded_pointer(&self, value: Value) -> bool {
        !matches!(
            self.function[value].op,
            Op::Const(_)
                | Op::Alu(
                    Alu::SignExtend { .. } | Alu::ZeroExtend | Alu::Int(IntOp::Mul | IntOp::Shl, _)
                )
        )
    }

    fn is_clear(&self, pointer: Pointer, bits: i64) -> bool {
        let Target::Object(object) = pointer.target else {
            return false;
        };
        (0..self.objects[object.index()].align.into()).contains(&bits)
            && pointer
                .offset
                .single()
                .is_some_and(|offset| offset & bits == 0)
    }

    fn stack_object(&self, pointer: Pointer) -> Option<usize> {
        let Target::Object(object) = pointer.target else {
            return None;
        };
        (self.objects[object.index()].space == Space::Local).then_some(object.index())
    }

    fn smear(&mut self, object: usize, extent: Interval) -> Pointer {
        if !self.smeared[object]
            .iter()
            .any(|known| known.covers(extent))
        {
            self.smeared[object].push(extent);
            self.changed = true;
        }
        UNKNOWN
    }

    fn is_smeared(&self, object: usize, extent: Interval) -> bool {
        self.result.escaped[object]
            || self.smeared[object]
                .iter()
                .any(|smeared| smeared.overlaps(extent))
    }

    fn loaded(&mut self, address: Pointer, bytes: u8) -> Pointer {
        let Some(object) = self.stack_object(address) else {
            return if address == NOTHING && !self.widens {
                NOTHING
            } else {
                UNKNOWN
            };
        };
        let Some(offset) = address.offset.single() else {
            return self.smear(object, address.extent(bytes));
        };
        if self.is_smeared(object, address.extent(bytes)) {
            return UNKNOWN;
        }
        // Only stores of four bytes or more can hold a pointer, but any store can spoil one.
        let mut content = NOTHING;
        for size in [1u8, 2, 4, 8] {
            let first = offset - offset.rem_euclid(size.into());
            for start in (first..offset.saturating_add(bytes.into())).step_by(size.into()) {
                let Some(&stored) = self.cells[object].get(&(start, size)) else {
                    continue;
                };
                let whole = if (start, size) == (offset, bytes) || stored == NOTHING {
                    stored
                } else {
                    self.escape(stored)
                };
                content = self.join(content, whole);
            }
        }
        content
    }

    fn stored(&mut self, address: Pointer, bytes: u8, content: Pointer) -> Pointer {
        match (self.stack_object(address), address.offset.single()) {
            (Some(object), Some(offset)) if offset % i64::from(bytes) == 0 => {
                let old = self.cells[object]
                    .get(&(offset, bytes))
                    .copied()
                    .unwrap_or(NOTHING);
                let new = self.raise(old, content);
                self.cells[object].insert((offset, bytes), new);
                UNKNOWN
            }
            (Some(object), _) => {
                self.escape(content);
                self.smear(object, address.extent(bytes))
            }
            (None, _) if address == NOTHING && !self.widens => {
                self.changed = true;
                UNKNOWN
            }
            (None, _) => self.escape(content),
        }
    }

    /// A pointer escapes with the cell that holds it.
    fn leak_escaped_cells(&mut self) {
        for object in 0..self.cells.len() {
            let cells = self.cells[object]
                .iter()
                .filter(|(_, content)| matches!(content.target, Target::Object(_)));
            let exposed = cells.filter(|&(&(offset, bytes), _)| {
                self.is_smeared(
                    object,
                    Interval::new(offset, offset.saturating_add(i64::from(bytes) - 1)),
                )
            });
            for content in exposed.map(|(_, &content)| content).collect::<Vec<_>>() {
                self.escape(content);
            }
        }
        // What the first pass took to be nothing yet must be seen again.
        self.changed |= !self.widens;
    }
}
