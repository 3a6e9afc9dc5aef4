//! Phis and selects: what the alternatives have in common, plus an unknown for the rest.

use crate::form::{Fidelity, Form, Multiple, Unknown};
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::{Block, Interval, Value};

impl Uniformity<'_> {
    pub(super) fn select(&mut self, value: Value) -> Form {
        let inst = &self.kernel.function[value];
        let options = match self.form(inst.args[0]).as_constant() {
            Some(0) => &inst.args[2..],
            Some(_) => &inst.args[1..2],
            None => &inst.args[1..],
        };
        let chooser = self.agreement(inst.args[0], inst.block);
        self.choice(value, options, chooser)
    }

    /// A phi that is not a loop's.
    pub(super) fn merge(&mut self, phi: Value) -> Form {
        let (function, inst) = (&self.kernel.function, &self.kernel.function[phi]);
        let ways = inst
            .args
            .iter()
            .copied()
            .zip(function[inst.block].preds.iter().copied());
        let ways: Vec<(Value, Block)> = ways
            .filter(|&(_, pred)| !self.reach[pred].is_empty())
            .collect();
        if let Some(table) = self.table_by_way(&ways) {
            return table;
        }
        let chooser =
            self.joint_decision(Agreement::GRID, &self.analysis.control.joins[inst.block]);
        let options: Vec<Value> = ways.iter().map(|&(arg, _)| arg).collect();
        self.choice(phi, &options, chooser)
    }

    /// Where each thread has only one way in, and brings a known value by it.
    fn table_by_way(&mut self, ways: &[(Value, Block)]) -> Option<Form> {
        if !ways.iter().all(|&(arg, _)| self.form(arg).is_concrete()) {
            return None;
        }
        let mut entries = vec![None; self.threads.count];
        for &(arg, pred) in ways {
            for thread in self.reach[pred].iter() {
                let earlier = entries[thread].replace(self.form(arg).at(&self.threads, thread));
                earlier.is_none().then_some(())?;
            }
        }
        // Threads that never come are given the first way's values, which keeps its pattern whole.
        let filler = ways
            .first()
            .map(|&(arg, _)| self.form(arg).clone())
            .unwrap_or_default();
        Some(Form::tabulate(&mut self.threads, |threads, thread| {
            entries[thread].unwrap_or(filler.at(threads, thread))
        }))
    }

    /// One of several values, picked by something that `chooser` agree on.
    fn choice(&mut self, value: Value, options: &[Value], chooser: Agreement) -> Form {
        let inst = &self.kernel.function[value];
        let fidelity = options
            .iter()
            .map(|&option| self.fidelity[option])
            .max()
            .unwrap_or_default();
        self.fidelity[value] = fidelity;
        let forms: Vec<Form> = options
            .iter()
            .map(|&option| self.form(option).clone())
            .collect();
        if forms.iter().all(|form| *form == forms[0]) {
            return forms[0].clone();
        }
        let mut common = if inst.bits >= 32 {
            forms[0].clone()
        } else {
            Form::default()
        };
        common
            .terms
            .retain(|term| forms.iter().all(|form| form.terms.contains(term)));
        if forms.iter().any(|form| form.table != common.table) {
            (common.table, common.constant) = (None, 0);
        }
        let range = match fidelity {
            Fidelity::Exact if common.is_concrete() => {
                self.ranges.of(value).plus(self.range(&common).negated())
            }
            _ => Interval::UNBOUNDED,
        };
        let mut rest = Unknown {
            agreement: chooser,
            multiple: Multiple::ZERO,
            range,
            home: self.home(value),
        };
        for form in &forms {
            self.admit_difference(&mut rest, form, &common, inst.block);
        }
        self.unknowns[value.into()] = rest;
        common.with_unknown(value)
    }

    /// Weakens an unknown until `form - base` is among its values.
    fn admit_difference(&mut self, unknown: &mut Unknown, form: &Form, base: &Form, at: Block) {
        let (agreement, multiple) = match form.plus(-1, base, &mut self.threads) {
            Some(difference) => (
                self.form_agreement(&difference, at),
                self.multiple(&difference),
            ),
            None => {
                let (of_form, of_base) =
                    (self.form_agreement(form, at), self.form_agreement(base, at));
                (self.threads.meet(of_form, of_base), Multiple::ONE)
            }
        };
        unknown.agreement = self.threads.meet(unknown.agreement, agreement);
        unknown.multiple = unknown.multiple.common(multiple);
    }

    /// The known part of a loop's phi: its starting value, if it is a word.
    fn start_of(&self, phi: Value) -> Form {
        let inst = &self.kernel.function[phi];
        if inst.bits >= 32 {
            self.form(inst.args[0]).clone()
        } else {
            Form::default()
        }
    }

    /// A loop's phi is its start plus an unknown for what it has gained.
    pub(super) fn carried(&mut self, phi: Value) -> Form {
        let inst = &self.kernel.function[phi];
        self.fidelity[phi] = self.fidelity[phi].max(self.fidelity[inst.args[0]]);
        self.unknowns[phi.into()].home = self.kernel.cfg.loop_of(inst.block);
        self.start_of(phi).with_unknown(phi)
    }

    /// Makes that unknown fit what the latch sends back.
    pub fn carry(&mut self, phi: Value) {
        let inst = &self.kernel.function[phi];
        if self.form(phi).is_concrete() {
            return;
        }
        let (start, latch) = (
            self.start_of(phi),
            self.kernel.function[inst.block].preds[1],
        );
        let before = (self.unknowns[phi.into()], self.fidelity[phi]);
        let (mut unknown, mut fidelity) = before;
        for &arg in &inst.args {
            let form = self.form(arg).clone();
            self.admit_difference(&mut unknown, &form, &start, latch);
            fidelity = fidelity.max(self.fidelity[arg]);
        }
        self.unknowns[phi.into()] = unknown;
        self.fidelity[phi] = fidelity;
        self.changed |= (unknown, fidelity) != before;
    }
}
