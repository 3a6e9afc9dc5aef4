//! Turns stack cells and parameter reads into values, and names the state space of generic accesses.
//!
//! An object is cut at the ends of its constant accesses. A cell that only constant stores can write becomes a variable.
//! Its stores stay only if some other load may still read it.

use super::ssa;
use crate::{
    Access, Alu, Block, Cfg, Function, Inst, Interval, Object, Op, Param, Pointers, Space,
    Transient, Value,
};
use std::collections::BTreeMap;

#[derive(Default)]
struct Usage {
    /// The cell that starts at each offset, with its variable once it has one. The last entry only ends a cell.
    cuts: BTreeMap<i64, Option<u32>>,
    written: Vec<Interval>,
    read: Vec<Interval>,
}

struct Promoter<'f> {
    function: &'f mut Function,
    objects: &'f [Object],
    params: &'f [Param],
    pointers: Pointers,
    usage: Vec<Usage>,
    widths: Vec<u8>,
    rebuilt: Vec<Value>,
    changed: bool,
}

/// Says whether anything changed that another round could build on.
pub(crate) fn promote(function: &mut Function, objects: &[Object], params: &[Param]) -> bool {
    let split = split_selected_loads(function, objects);
    let pointers = Pointers::new(function, &Cfg::new(function), objects);
    let usage = objects.iter().map(|_| Usage::default()).collect();
    let mut promoter = Promoter {
        function,
        objects,
        params,
        pointers,
        usage,
        widths: Vec::new(),
        rebuilt: Vec::new(),
        changed: split,
    };
    promoter.survey();
    for block in promoter.function.block_ids() {
        for value in std::mem::take(&mut promoter.function[block].insts) {
            promoter.rewrite(value);
        }
        promoter.function[block].insts = promoter.rebuilt.drain(..).collect();
    }
    if !promoter.widths.is_empty() {
        ssa::construct(promoter.function, &promoter.widths);
    }
    promoter.changed
}

/// `std::min` returns one of two references. Loading from both and then choosing keeps each object apart.
fn split_selected_loads(function: &mut Function, objects: &[Object]) -> bool {
    fn is_fixed(function: &Function, objects: &[Object], address: Value, depth: u32) -> bool {
        let args = &function[address].args;
        match function[address].op {
            Op::Address(object) => {
                matches!(objects[object.index()].space, Space::Local | Space::Param)
            }
            Op::Alu(Alu::Int(crate::IntOp::Add, _)) => {
                matches!(function[args[0]].op, Op::Address(_))
                    && function.constant(args[1]).is_some()
                    && is_fixed(function, objects, args[0], 0)
            }
            Op::Alu(Alu::Select) => {
                depth > 0
                    && args[1..]
                        .iter()
                        .all(|&arg| is_fixed(function, objects, arg, depth - 1))
            }
            _ => false,
        }
    }
    fn load(function: &mut Function, model: &Inst, address: Value, into: &mut Vec<Value>) -> Value {
        let (op, args) = match function.alu(address) {
            Some((Alu::Select, &[condition, yes, no])) => (
                Op::Alu(Alu::Select),
                vec![
                    condition,
                    load(function, model, yes, into),
                    load(function, model, no, into),
                ],
            ),
            _ => (model.op, vec![address]),
        };
        into.push(function.create(model.block, op, &args, model.bits, model.pos));
        into[into.len() - 1]
    }

    let mut changed = false;
    for block in function.block_ids() {
        let mut insts = Vec::with_capacity(function[block].insts.len());
        for value in std::mem::take(&mut function[block].insts) {
            let inst = &function[value];
            if matches!(inst.op, Op::Load(_))
                && function[inst.args[0]].op == Op::Alu(Alu::Select)
                && is_fixed(function, objects, inst.args[0], 3)
            {
                let model = inst.clone();
                let chosen = load(function, &model, model.args[0], &mut insts);
                become_copy(&mut function[value], chosen);
                changed = true;
            }
            insts.push(value);
        }
        function[block].insts = insts;
    }
    changed
}

fn become_copy(inst: &mut Inst, of: Value) {
    inst.op = Op::Transient(Transient::Copy);
    inst.args = [of].into_iter().collect();
}

impl Promoter<'_> {
    /// The private stack object that a load or store touches, and the bytes.
    fn stack_access(&self, value: Value) -> Option<(usize, Interval, bool)> {
        let inst = &self.function[value];
        let (Op::Load(access) | Op::Store(access)) = inst.op else {
            return None;
        };
        let object = self
            .pointers
            .object(inst.args[0])
            .filter(|&object| !self.pointers.has_escaped(object))?;
        let (pointer, data) = (
            self.pointers.of(inst.args[0]),
            &self.objects[object.index()],
        );
        let extent = pointer.extent(access.bytes);
        let is_fixed = pointer.offset.single().is_some()
            && Interval::new(0, data.bytes as i64 - 1).covers(extent);
        (data.space == Space::Local).then_some((object.index(), extent, is_fixed))
    }

    fn survey(&mut self) {
        let accesses: Vec<_> = self
            .function
            .values()
            .filter_map(|value| Some((self.function[value].bits > 0, self.stack_access(value)?)))
            .collect();
        for &(is_load, (object, extent, is_fixed)) in &accesses {
            let usage = &mut self.usage[object];
            match (is_fixed, is_load) {
                (true, _) => usage
                    .cuts
                    .extend([(extent.low, None), (extent.high + 1, None)]),
                (false, true) => usage.read.push(extent),
                (false, false) => usage.written.push(extent),
            }
        }
        for list in self
            .usage
            .iter_mut()
            .flat_map(|usage| [&mut usage.read, &mut usage.written])
        {
            merge(list);
        }
        for &(is_load, (object, extent, is_fixed)) in &accesses {
            if is_load && is_fixed && touches(&self.usage[object].written, extent) {
                self.usage[object].read.push(extent);
            } else if is_load && is_fixed {
                let mut cells = self.usage[object]
                    .cuts
                    .range_mut(extent.low..=extent.high + 1)
                    .peekable();
                while let (Some((&start, variable)), Some(&(&end, _))) =
                    (cells.next(), cells.peek())
                {
                    variable.get_or_insert_with(|| {
                        self.widths.push((end - start) as u8 * 8);
                        self.widths.len() as u32 - 1
                    });
                }
            }
        }
        self.usage
            .iter_mut()
            .for_each(|usage| merge(&mut usage.read));
    }

    fn emit(&mut self, like: Value, op: Op, args: &[Value], bits: u8) -> Value {
        let (block, pos): (Block, _) = (self.function[like].block, self.function[like].pos);
        let value = self.function.create(block, op, args, bits, pos);
        self.rebuilt.push(value);
        value
    }

    fn rewrite(&mut self, value: Value) {
        if let Some((object, extent, is_fixed)) = self.stack_access(value) {
            let usage = &self.usage[object];
            let cells = usage
                .cuts
                .range(extent.low..=extent.high)
                .filter(|_| is_fixed);
            let cells: Vec<(u8, u32)> = cells
                .filter_map(|(&start, &variable)| Some(((start - extent.low) as u8 * 8, variable?)))
                .collect();
            if self.function[value].bits == 0 {
                let is_read = touches(&usage.read, extent) || (!is_fixed && !usage.cuts.is_empty());
                for (offset, variable) in cells {
                    let bits = self.widths[variable as usize];
                    let part = self.emit(
                        value,
                        Op::Alu(Alu::Extract { offset, bits }),
                        &[self.function[value].args[1]],
                        bits,
                    );
                    self.emit(value, Op::Transient(Transient::Set(variable)), &[part], 0);
                }
                if !is_read {
                    self.changed = true;
                    return;
                }
            } else if is_fixed && !touches(&usage.written, extent) {
                self.read_cells(value, &cells);
            }
        }
        self.resolve_space(value);
        self.rebuilt.push(value);
    }

    fn read_cells(&mut self, load: Value, cells: &[(u8, u32)]) {
        let mut whole = None;
        for &(low_bits, variable) in cells {
            let bits = self.widths[variable as usize];
            let part = self.emit(load, Op::Transient(Transient::Get(variable)), &[], bits);
            whole = Some(whole.map_or(part, |low| {
                self.emit(
                    load,
                    Op::Alu(Alu::Concat { low_bits }),
                    &[low, part],
                    low_bits + bits,
                )
            }));
        }
        become_copy(
            &mut self.function[load],
            whole.expect("a constant load has cells"),
        );
        self.changed = true;
    }

    fn resolve_space(&mut self, value: Value) {
        let inst = &self.function[value];
        let is_candidate =
            inst.op.access().is_some() || matches!(inst.op, Op::Alu(Alu::InSpace(_)));
        let Some(space) = is_candidate
            .then(|| self.pointers.space(inst.args[0], self.objects))
            .flatten()
        else {
            return;
        };
        let folded = match inst.op {
            Op::Alu(alu) => Some(Op::Const(crate::eval::eval(alu, [space.window(), 0, 0, 0]))),
            Op::Load(access) if space == Space::Param => self.parameter(inst.args[0], access),
            _ => None,
        };
        let inst = &mut self.function[value];
        match (folded, &mut inst.op) {
            (Some(op), _) => {
                (inst.op, self.changed) = (op, true);
                inst.args.clear();
            }
            (None, Op::Load(access) | Op::Store(access) | Op::Atomic(access, ..)) => {
                access.space = access.space.or(Some(space))
            }
            _ => {}
        }
    }

    fn parameter(&self, address: Value, access: Access) -> Option<Op> {
        let object = &self.objects[self.pointers.object(address)?.index()];
        let index = self
            .params
            .iter()
            .position(|param| param.name == object.name)? as u16;
        let offset = u32::try_from(self.pointers.of(address).offset.single()?).ok()?;
        (u64::from(offset) + u64::from(access.bytes) <= object.bytes)
            .then_some(Op::Param { index, offset })
    }
}

/// Sorts intervals and joins those that overlap.
fn merge(list: &mut Vec<Interval>) {
    list.sort_unstable_by_key(|interval| interval.low);
    list.dedup_by(|next, kept| {
        let overlaps = kept.overlaps(*next);
        kept.high = if overlaps {
            kept.high.max(next.high)
        } else {
            kept.high
        };
        overlaps
    });
}

fn touches(merged: &[Interval], extent: Interval) -> bool {
    merged
        .get(merged.partition_point(|interval| interval.high < extent.low))
        .is_some_and(|interval| interval.overlaps(extent))
}
