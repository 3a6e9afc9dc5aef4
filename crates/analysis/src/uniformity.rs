//! The fixed point: a form for each value, and for each block the threads that run it together.
//!
//! It starts from full agreement and sweeps the blocks until nothing that flows backwards gets worse.

use crate::control::Blocks;
use crate::form::{Fidelity, Form, Multiple, Term, Unknown, UnknownId, gcd};
use crate::memory::Sources;
use crate::proof::Analysis;
use crate::shape::Family;
use crate::threads::{Agreement, TableId, ThreadSet, Threads};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use syncwise_ir::{
    Alu, Block, IntOp, Interval, Kernel, LoopId, Op, Ranges, Special, Terminator, Value, mask,
};

/// Each one's constant, table and width.
pub(crate) type Operands = [(i64, Option<TableId>, u8); 4];

pub(crate) struct Uniformity<'a> {
    pub analysis: &'a Analysis<'a>,
    pub kernel: &'a Kernel,
    pub family: Family,
    pub threads: Threads,
    pub ranges: Ranges,
    forms: SecondaryMap<Value, Form>,
    pub fidelity: SecondaryMap<Value, Fidelity>,
    pub unknowns: PrimaryMap<UnknownId, Unknown>,
    /// The unknown for the high bits of a value that may have wrapped, as it is read signed or not.
    pub high_parts: FxHashMap<(Value, bool), UnknownId>,
    /// The threads that may run each block.
    pub reach: SecondaryMap<Block, ThreadSet>,
    /// Threads of one class run the block together or not at all.
    pub together: SecondaryMap<Block, Agreement>,
    /// The same, except for threads that finish without synchronising again.
    pub together_or_done: SecondaryMap<Block, Agreement>,
    /// Who agrees on the way that each branch goes.
    pub decisions: SecondaryMap<Block, Agreement>,
    /// Who leaves each loop in the same iteration.
    pub leaving: Vec<Agreement>,
    /// Reads of one special register share the first one's unknown.
    pub specials: FxHashMap<Special, Value>,
    /// Tables already worked out, by operation, width and operands.
    pub evaluated: FxHashMap<(Alu, u8, Operands), Form>,
    pub changed: bool,
}

/// How far a condition is taken apart into the tests that it joins.
const CONDITION_DEPTH: u32 = 4;

impl<'a> Uniformity<'a> {
    /// `values` are those to work out, in layout order, with everything that they depend on.
    pub fn solve(analysis: &'a Analysis<'a>, family: Family, values: &[Value]) -> Self {
        let kernel = analysis.kernel;
        let (function, threads) = (&kernel.function, Threads::new(family.layout));
        let most_threads = kernel.max_threads.unwrap_or(1024).clamp(1, 1024);
        let given = |value: Value| match function[value].op {
            Op::Special(special) => family.bounds(special, most_threads),
            _ => analysis.fact(value).map(|fact| fact.range),
        };
        let hopeful = Unknown {
            agreement: Agreement::GRID,
            multiple: Multiple::ZERO,
            range: Interval::UNBOUNDED,
            home: None,
        };
        let mut this = Uniformity {
            analysis,
            kernel,
            family,
            ranges: Ranges::new(function, &kernel.cfg, values, &given),
            forms: SecondaryMap::with_capacity(function.insts.len()),
            fidelity: SecondaryMap::with_capacity(function.insts.len()),
            unknowns: vec![hopeful; function.insts.len()].into(),
            high_parts: FxHashMap::default(),
            reach: SecondaryMap::with_default(threads.set(|_| true)),
            threads,
            together: SecondaryMap::with_default(Agreement::GRID),
            together_or_done: SecondaryMap::with_default(Agreement::GRID),
            decisions: SecondaryMap::with_default(Agreement::GRID),
            leaving: vec![Agreement::GRID; kernel.cfg.loops.len()],
            specials: FxHashMap::default(),
            evaluated: FxHashMap::default(),
            changed: true,
        };
        // A load of the stack may see any store to it, so only that can flow backwards outside a loop.
        let is_private = |&value: &Value| {
            matches!(function[value].op, Op::Load(_))
                && matches!(analysis.sources(value), Sources::Private(_))
        };
        let private_loads: Vec<Value> = values.iter().copied().filter(is_private).collect();
        while std::mem::take(&mut this.changed) {
            this.settle_in_order(values);
            private_loads.iter().for_each(|&load| this.reload(load));
        }
        this
    }

    /// Sweeps each outermost loop until it is settled, and the blocks between them once.
    fn settle_in_order(&mut self, mut values: &[Value]) {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let mut first = Block::ENTRY;
        while first.index() < function.blocks.len() {
            let last = cfg
                .loop_headed_by(first)
                .map_or(first, |id| cfg.loops[id].latch);
            let count = values
                .iter()
                .take_while(|&&value| function[value].block <= last)
                .count();
            let (inside, later) = values.split_at(count);
            self.changed = true;
            while std::mem::take(&mut self.changed) {
                self.sweep(first, last, inside);
            }
            (first, values) = (Block(last.0 + 1), later);
        }
    }

    fn sweep(&mut self, first: Block, last: Block, values: &[Value]) {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let mut rest = values.iter().copied().peekable();
        for block in (first.0..=last.0).map(Block) {
            self.enter(block);
            while let Some(value) = rest.next_if(|&value| function[value].block == block) {
                self.forms[value] = self.work_out(value);
            }
            self.leave(block);
        }
        // What flows backwards is read only after a whole sweep, when every form is up to date.
        for &value in values {
            if function[value].op == Op::Phi && cfg.loop_headed_by(function[value].block).is_some()
            {
                self.carry(value);
            }
        }
    }

    fn enter(&mut self, block: Block) {
        let (function, cfg, control) = (
            &self.kernel.function,
            &self.kernel.cfg,
            &self.analysis.control,
        );
        let preds = &function[block].preds;
        // A branch has set the reach of its targets already.
        if let Some(&first) = preds
            .first()
            .filter(|&&first| function[first].end.condition().is_none())
        {
            let forward = preds[1..].iter().filter(|&&pred| pred < block);
            self.reach[block] = forward.fold(self.reach[first].clone(), |all, &pred| {
                all.union(&self.reach[pred])
            });
        }
        let this_loop = cfg.loop_of(block).map(|id| &cfg.loops[id]);
        let around = match this_loop {
            Some(this) if this.header == block => [preds[0], this.latch],
            Some(this) => [this.header; 2],
            None => [block; 2],
        };
        let mut gather = |deciders: &Blocks, known: &SecondaryMap<Block, Agreement>| {
            let own = deciders
                .iter()
                .flat_map(|&decider| [self.decisions[decider], known[decider]]);
            let inherited = around.map(|outer| known[outer]);
            own.chain(inherited)
                .fold(known[block], |all, part| self.threads.meet(all, part))
        };
        let strict = gather(&control.deciders[block], &self.together);
        let lenient = gather(&control.live_deciders[block], &self.together_or_done);
        let is_latch = this_loop.is_some_and(|this| this.latch == block);
        self.changed |=
            is_latch && (strict, lenient) != (self.together[block], self.together_or_done[block]);
        self.together[block] = strict;
        self.together_or_done[block] = lenient;
    }

    fn leave(&mut self, block: Block) {
        if let Terminator::Branch(condition, targets) = self.kernel.function[block].end {
            for (target, holds) in targets.into_iter().zip([true, false]) {
                self.reach[target] = self
                    .possible(condition, holds, CONDITION_DEPTH)
                    .intersection(&self.reach[block]);
            }
            let splits = targets.iter().all(|&target| !self.reach[target].is_empty());
            self.decisions[block] = if splits {
                self.agreement(condition, block)
            } else {
                Agreement::GRID
            };
        }
        if let Some(id) = self.kernel.cfg.loop_closed_by(block) {
            let leaving =
                self.joint_decision(self.leaving[id], &self.analysis.control.repeaters[id]);
            self.changed |= std::mem::replace(&mut self.leaving[id], leaving) != leaving;
        }
    }

    /// Those of a group who go the same way at each of some branches.
    pub fn joint_decision(&mut self, group: Agreement, branches: &[Block]) -> Agreement {
        branches.iter().fold(group, |all, &branch| {
            self.threads.meet(all, self.decisions[branch])
        })
    }

    /// The threads in which a condition may have a truth value.
    fn possible(&self, condition: Value, holds: bool, depth: u32) -> ThreadSet {
        let form = self.form(condition);
        match self.kernel.function.alu(condition) {
            _ if let Some(known) = form.as_constant() => {
                self.threads.set(|_| (known != 0) == holds)
            }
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
            _ => self.reach[Block::ENTRY].clone(),
        }
    }

    pub fn form(&self, value: Value) -> &Form {
        &self.forms[value]
    }

    /// A value's bits in each thread, where they are known.
    pub fn concrete(&self, value: Value) -> Option<impl Fn(usize) -> u64> {
        let (form, bits) = (self.form(value), self.kernel.function[value].bits);
        form.is_concrete()
            .then_some(move |thread| form.at(&self.threads, thread) as u64 & mask(bits))
    }

    /// The loops in which an unknown changes, innermost first.
    pub fn loops_changing(&self, unknown: UnknownId) -> impl Iterator<Item = LoopId> + use<'a> {
        let loops = &self.kernel.cfg.loops;
        std::iter::successors(self.unknowns[unknown].home, |&id| loops[id].parent)
    }

    /// The innermost loop around a block in which one of some terms changes.
    pub fn changing_loop(&self, terms: &[Term], at: Block) -> Option<LoopId> {
        let loops = &self.kernel.cfg.loops;
        let around = |term: &Term| {
            self.loops_changing(term.0)
                .find(|&id| loops[id].contains(at))
        };
        terms.iter().filter_map(around).max()
    }

    pub fn terms_agreement(&mut self, terms: &[Term], at: Block) -> Agreement {
        let loops = &self.kernel.cfg.loops;
        let mut all = Agreement::GRID;
        for &(unknown, _) in terms {
            all = self.threads.meet(all, self.unknowns[unknown].agreement);
            // Threads that left a loop in different iterations hold its values from different iterations.
            for left in self
                .loops_changing(unknown)
                .take_while(|&id| !loops[id].contains(at))
            {
                all = self.threads.meet(all, self.leaving[left]);
            }
        }
        all
    }

    pub fn form_agreement(&mut self, form: &Form, at: Block) -> Agreement {
        let of_terms = self.terms_agreement(&form.terms, at);
        let Some(table) = form.table else {
            return of_terms;
        };
        let of_table = self.threads.of_table(table);
        self.threads.meet(of_terms, of_table)
    }

    pub fn agreement(&mut self, value: Value, at: Block) -> Agreement {
        self.form_agreement(&self.forms[value].clone(), at)
    }

    pub fn term_multiple(&self, (unknown, coefficient): Term) -> Multiple {
        self.unknowns[unknown]
            .multiple
            .times(Multiple::of(coefficient.unsigned_abs()))
    }

    pub fn terms_multiple(&self, terms: &[Term]) -> Multiple {
        terms.iter().fold(Multiple::ZERO, |all, &term| {
            all.common(self.term_multiple(term))
        })
    }

    pub fn multiple(&self, form: &Form) -> Multiple {
        if !form.concrete_range(&self.threads).is_bounded() {
            return Multiple::ONE;
        }
        let of_table = form
            .table
            .map_or(0, |table| self.threads.summary(table).factor);
        let of_concrete = Multiple::of(gcd(of_table, form.constant.unsigned_abs()));
        self.terms_multiple(&form.terms).common(of_concrete)
    }

    /// Where a form's integer lies, counting only some of its terms.
    pub fn range_with(&self, form: &Form, terms: &[Term]) -> Interval {
        let scaled = |&(unknown, coefficient): &Term| {
            self.unknowns[unknown]
                .range
                .times(Interval::exactly(coefficient))
        };
        terms
            .iter()
            .map(scaled)
            .fold(form.concrete_range(&self.threads), Interval::plus)
    }

    pub fn range(&self, form: &Form) -> Interval {
        self.range_with(form, &form.terms)
    }
}
