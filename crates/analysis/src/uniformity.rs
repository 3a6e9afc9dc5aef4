//! The fixed point: a form for each value, and for each block the threads that run it together.
//!
//! It starts from full agreement and sweeps the blocks until nothing that flows backwards gets worse.

use crate::control::Blocks;
use crate::form::{Form, Multiple, Term, Unknown};
use crate::proof::Analysis;
use crate::shape::Family;
use crate::threads::{Agreement, TableId, ThreadSet, Threads};
use rustc_hash::FxHashMap;
use syncwise_ir::{
    Alu, Block, IntOp, Interval, Kernel, LoopId, Op, Ranges, Special, Terminator, Value, mask,
};

type Operands = Vec<(i64, Option<TableId>)>;

pub(crate) struct Uniformity<'a> {
    pub analysis: &'a Analysis<'a>,
    pub kernel: &'a Kernel,
    pub family: Family,
    pub threads: Threads,
    pub ranges: Ranges,
    forms: Vec<Form>,
    pub unknowns: Vec<Unknown>,
    /// The threads that may run each block.
    pub reach: Vec<ThreadSet>,
    /// Threads of one class run the block together or not at all.
    pub together: Vec<Agreement>,
    /// The same, except for threads that finish without synchronising again.
    pub together_or_done: Vec<Agreement>,
    /// Who agrees on the way that each branch goes.
    pub decisions: Vec<Agreement>,
    /// Who leaves each loop in the same iteration.
    pub leaving: Vec<Agreement>,
    /// Reads of one special register share the first one's unknown.
    pub specials: FxHashMap<Special, Value>,
    /// Tables already worked out, by instruction and operands.
    pub evaluated: FxHashMap<(Value, Operands), Form>,
    changed: bool,
}

/// More unknowns than this in a sum are replaced by one, to keep the cost linear.
const MAX_TERMS: usize = 12;

impl<'a> Uniformity<'a> {
    /// `values` are those to work out, in layout order, with everything that they depend on.
    pub fn solve(analysis: &'a Analysis<'a>, family: Family, values: &[Value]) -> Self {
        let kernel = analysis.kernel;
        let (function, threads) = (&kernel.function, Threads::new(family.layout));
        let blocks = function.blocks.len();
        let given = |op| match op {
            Op::Special(special) => {
                family.bounds(special, kernel.max_threads.unwrap_or(1024).clamp(1, 1024))
            }
            _ => analysis.fact(op).map(|fact| fact.range),
        };
        let hopeful = Unknown {
            agreement: Agreement::GRID,
            multiple: Multiple::ZERO,
            range: Interval::all(64),
            home: None,
        };
        let mut this = Uniformity {
            analysis,
            kernel,
            family,
            ranges: Ranges::new(function, &kernel.cfg, values, &given),
            forms: vec![Form::default(); function.insts.len()],
            unknowns: vec![hopeful; function.insts.len()],
            reach: vec![threads.set(|_| true); blocks],
            threads,
            together: vec![Agreement::GRID; blocks],
            together_or_done: vec![Agreement::GRID; blocks],
            decisions: vec![Agreement::GRID; blocks],
            leaving: vec![Agreement::GRID; kernel.cfg.loops.len()],
            specials: FxHashMap::default(),
            evaluated: FxHashMap::default(),
            changed: true,
        };
        while std::mem::take(&mut this.changed) {
            this.sweep(values);
        }
        this
    }

    fn sweep(&mut self, values: &[Value]) {
        let (function, mut rest) = (&self.kernel.function, values);
        for block in function.block_ids() {
            let (here, later) = rest.split_at(
                rest.iter()
                    .take_while(|&&value| function[value].block == block)
                    .count(),
            );
            rest = later;
            self.enter(block);
            for &value in here {
                let form = match self
                    .ranges
                    .of(value)
                    .single()
                    .filter(|_| function[value].bits > 0)
                {
                    Some(known) => Form::constant(known),
                    None if function[value].op == Op::Phi => self.merge(value),
                    None => self.transfer(value),
                };
                self.forms[value.index()] = if form.terms.len() > MAX_TERMS {
                    self.collapse(value, &form)
                } else {
                    form
                };
            }
            self.leave(block);
        }
        // What flows backwards is read only after a whole sweep, when every form is up to date.
        for &value in values {
            match function[value].op {
                Op::Phi
                    if self
                        .kernel
                        .cfg
                        .loop_headed_by(function[value].block)
                        .is_some() =>
                {
                    self.carry(value)
                }
                Op::Load(_) => self.changed |= self.reload(value),
                _ => {}
            }
        }
    }

    fn enter(&mut self, block: Block) {
        let (function, control) = (&self.kernel.function, &self.analysis.control);
        let preds = &function[block].preds;
        if let Some(&first) = preds
            .first()
            .filter(|first| function[**first].end.condition().is_none())
        {
            let forward = preds[1..].iter().filter(|&&pred| pred < block);
            self.reach[block.index()] = forward
                .fold(self.reach[first.index()].clone(), |all, pred| {
                    all.union(&self.reach[pred.index()])
                });
        }
        let this_loop = self
            .kernel
            .cfg
            .loop_of(block)
            .map(|id| &self.kernel.cfg.loops[id]);
        let around = this_loop.map(|this| {
            if this.header == block {
                [preds[0], this.latch]
            } else {
                [this.header; 2]
            }
        });
        let mut gather = |deciders: &Blocks, known: &[Agreement]| {
            let parts = deciders
                .iter()
                .flat_map(|decider| [self.decisions[decider.index()], known[decider.index()]]);
            let inherited = around
                .into_iter()
                .flatten()
                .map(|outer| known[outer.index()]);
            parts
                .chain(inherited)
                .fold(known[block.index()], |all, part| {
                    self.threads.meet(all, part)
                })
        };
        let strict = gather(&control.deciders[block.index()], &self.together);
        let lenient = gather(
            &control.live_deciders[block.index()],
            &self.together_or_done,
        );
        let is_latch = this_loop.is_some_and(|this| this.latch == block);
        self.changed |= is_latch
            && (strict, lenient)
                != (
                    self.together[block.index()],
                    self.together_or_done[block.index()],
                );
        (
            self.together[block.index()],
            self.together_or_done[block.index()],
        ) = (strict, lenient);
    }

    fn leave(&mut self, block: Block) {
        if let Terminator::Branch(condition, targets) = self.kernel.function[block].end {
            for (target, holds) in targets.into_iter().zip([true, false]) {
                self.reach[target.index()] = self
                    .possible(condition, holds, 4)
                    .intersection(&self.reach[block.index()]);
            }
            let splits = targets
                .iter()
                .all(|target| !self.reach[target.index()].is_empty());
            self.decisions[block.index()] = if splits {
                self.agreement(condition, block)
            } else {
                Agreement::GRID
            };
        }
        if let Some(id) = self.kernel.cfg.loop_closed_by(block) {
            let repeaters = self.analysis.control.repeaters[id].iter();
            let leaving = repeaters.fold(self.leaving[id], |all, branch| {
                self.threads.meet(all, self.decisions[branch.index()])
            });
            self.changed |= std::mem::replace(&mut self.leaving[id], leaving) != leaving;
        }
    }

    /// The threads in which a condition may have a truth value.
    fn possible(&self, condition: Value, holds: bool, depth: u32) -> ThreadSet {
        let form = self.form(condition);
        match self.kernel.function.alu(condition) {
            _ if form.is_concrete() => self
                .threads
                .set(|thread| (form.at(&self.threads, thread) != 0) == holds),
            Some((Alu::Int(op @ (IntOp::And | IntOp::Or), _), &[left, right])) if depth > 0 => {
                let [left, right] = [left, right].map(|side| self.possible(side, holds, depth - 1));
                if (op == IntOp::And) == holds {
                    left.intersection(&right)
                } else {
                    left.union(&right)
                }
            }
            _ => self.threads.set(|_| true),
        }
    }

    /// A phi is what its arguments have in common, plus an unknown for the rest.
    fn merge(&mut self, phi: Value) -> Form {
        let (function, inst) = (&self.kernel.function, &self.kernel.function[phi]);
        let home = self.kernel.cfg.loop_of(inst.block);
        if self.kernel.cfg.loop_headed_by(inst.block).is_some() {
            self.unknowns[phi.index()].home = home;
            let start = if inst.bits >= 32 {
                self.form(inst.args[0]).clone()
            } else {
                Form::default()
            };
            return start.plus(1, &Form::unknown(phi), 64, &mut self.threads);
        }
        let ways = inst
            .args
            .iter()
            .zip(&function[inst.block].preds)
            .filter(|(_, pred)| !self.reach[pred.index()].is_empty());
        let ways: Vec<(Form, Block)> = ways
            .map(|(&arg, &pred)| (self.form(arg).clone(), pred))
            .collect();
        let mut seen = self.threads.set(|_| false);
        let is_told_apart = |(form, pred): &(Form, Block)| {
            let is_apart = seen.intersection(&self.reach[pred.index()]).is_empty();
            seen = seen.union(&self.reach[pred.index()]);
            is_apart && form.is_concrete()
        };
        if ways.iter().all(is_told_apart) {
            let way_of = |thread| {
                ways.iter()
                    .find(|(_, pred)| self.reach[pred.index()].contains(thread))
                    .or(ways.first())
            };
            return Form::tabulate(&mut self.threads, |threads, thread| {
                way_of(thread).map_or(0, |(form, _)| form.at(threads, thread))
            });
        }
        let joined = self.analysis.control.joins[inst.block.index()].iter();
        let chooser = joined.fold(Agreement::GRID, |all, branch| {
            self.threads.meet(all, self.decisions[branch.index()])
        });
        self.choice(
            phi,
            &ways.into_iter().map(|(form, _)| form).collect::<Vec<_>>(),
            chooser,
            home,
        )
    }

    /// One of several forms, picked by something that `chooser` agree on.
    pub fn choice(
        &mut self,
        value: Value,
        options: &[Form],
        chooser: Agreement,
        home: Option<LoopId>,
    ) -> Form {
        let inst = &self.kernel.function[value];
        if options.iter().all(|option| *option == options[0]) {
            return options[0].clone();
        }
        let mut common = if inst.bits >= 32 {
            options[0].clone()
        } else {
            Form::default()
        };
        common
            .terms
            .retain(|term| options.iter().all(|option| option.terms.contains(term)));
        if options.iter().any(|option| option.table != common.table) {
            (common.table, common.constant) = (None, 0);
        }
        let mut rest = Unknown {
            agreement: chooser,
            multiple: Multiple::ZERO,
            range: Interval::all(64),
            home,
        };
        for option in options {
            let difference = option.plus(-1, &common, inst.bits.max(32), &mut self.threads);
            self.weaken(&mut rest, &difference, inst.block);
        }
        rest.range = if common == Form::default() {
            self.ranges.of(value)
        } else {
            rest.range
        };
        self.unknowns[value.index()] = rest;
        common.plus(1, &Form::unknown(value), 64, &mut self.threads)
    }

    fn weaken(&mut self, unknown: &mut Unknown, form: &Form, at: Block) {
        let agreement = self.form_agreement(form, at);
        unknown.agreement = self.threads.meet(unknown.agreement, agreement);
        unknown.multiple = unknown.multiple.common(self.multiple(form));
    }

    /// A loop's phi is its starting value plus an unknown, which must also fit what the latch sends back.
    fn carry(&mut self, phi: Value) {
        let inst = &self.kernel.function[phi];
        let latch = self.kernel.function[inst.block].preds[1];
        let [start, next] = [0, 1].map(|place| self.form(inst.args[place]).clone());
        let mut unknown = self.unknowns[phi.index()];
        if inst.bits >= 32 {
            let gained = next.plus(-1, &start, inst.bits, &mut self.threads);
            self.weaken(&mut unknown, &gained, latch);
        } else {
            [start, next]
                .iter()
                .for_each(|form| self.weaken(&mut unknown, form, latch));
        }
        self.changed |= std::mem::replace(&mut self.unknowns[phi.index()], unknown) != unknown;
    }

    fn collapse(&mut self, value: Value, form: &Form) -> Form {
        let block = self.kernel.function[value].block;
        let agreement = self.form_agreement(form, block);
        self.unknowns[value.index()] = Unknown {
            agreement,
            multiple: self.multiple(form),
            range: self.ranges.of(value),
            home: self.kernel.cfg.loop_of(block),
        };
        Form::unknown(value)
    }

    pub fn form(&self, value: Value) -> &Form {
        &self.forms[value.index()]
    }

    /// A value's bits in each thread, where they are known.
    pub fn concrete(&self, value: Value) -> Option<impl Fn(usize) -> u64> {
        let (form, bits) = (self.form(value), self.kernel.function[value].bits);
        form.is_concrete()
            .then_some(move |thread| form.at(&self.threads, thread) as u64 & mask(bits))
    }

    /// The loops in which an unknown changes and that a block lies outside of.
    pub fn loops_left(&self, unknown: Value, at: Block) -> impl Iterator<Item = LoopId> + use<'a> {
        let loops = &self.kernel.cfg.loops;
        std::iter::successors(self.unknowns[unknown.index()].home, |&id| loops[id].parent)
            .take_while(move |&id| !loops[id].contains(at))
    }

    /// Threads that left a loop in different iterations hold its values from different iterations.
    pub fn terms_agreement(&mut self, terms: &[Term], at: Block) -> Agreement {
        terms.iter().fold(Agreement::GRID, |all, &(unknown, _)| {
            let all = self
                .threads
                .meet(all, self.unknowns[unknown.index()].agreement);
            self.loops_left(unknown, at)
                .fold(all, |all, id| self.threads.meet(all, self.leaving[id]))
        })
    }

    pub fn form_agreement(&mut self, form: &Form, at: Block) -> Agreement {
        let (of_terms, of_table) = (
            self.terms_agreement(&form.terms, at),
            form.table.map(|table| self.threads.of_table(table)),
        );
        of_table.map_or(of_terms, |of_table| self.threads.meet(of_terms, of_table))
    }

    pub fn agreement(&mut self, value: Value, at: Block) -> Agreement {
        let form = std::mem::take(&mut self.forms[value.index()]);
        let agreement = self.form_agreement(&form, at);
        self.forms[value.index()] = form;
        agreement
    }

    pub fn terms_multiple(&self, terms: &[Term]) -> Multiple {
        let of_term = |&(unknown, coefficient): &Term| {
            self.unknowns[unknown.index()]
                .multiple
                .times(Multiple::of(coefficient.unsigned_abs()))
        };
        terms
            .iter()
            .map(of_term)
            .fold(Multiple::ZERO, Multiple::common)
    }

    pub fn multiple(&self, form: &Form) -> Multiple {
        let entries = form
            .table
            .iter()
            .flat_map(|&table| self.threads.table(table).iter())
            .chain([&form.constant]);
        let mut common = self.terms_multiple(&form.terms);
        for entry in entries {
            common = common.common(Multiple::of(entry.unsigned_abs()));
            if common == Multiple::ONE {
                break;
            }
        }
        common
    }
}
