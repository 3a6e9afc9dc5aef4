//! The integer that an instruction sees in an operand. Only here does a form become more than its low bits.

use super::multiples_in;
use crate::form::{Fidelity, Form, Multiple, Term, Unknown};
use crate::uniformity::Uniformity;
use syncwise_ir::{Interval, Value, mask};

impl Uniformity<'_> {
    /// A form that equals an operand of 32 bits or more, read as signed or unsigned.
    pub(super) fn read(&mut self, user: Value, place: usize, signed: bool) -> Option<Form> {
        let function = &self.kernel.function;
        let operand = function[user].args[place];
        let (form, bits) = (self.form(operand).clone(), function[operand].bits);
        let is_faithful = match self.fidelity[operand] {
            Fidelity::Exact => signed || self.is_natural(user, place),
            Fidelity::UnlessOverflow => signed,
            Fidelity::Wrapped => false,
        };
        let range = self.range(&form);
        let fits_unsigned = range.is_bounded() && range.low >= 0 && range.high as u64 <= mask(bits);
        if is_faithful || (!signed && fits_unsigned) {
            Some(form)
        } else if form.is_concrete() {
            (bits < 64)
                .then(|| form.map_concrete(&mut self.threads, |entry| entry & mask(bits) as i64))
        } else {
            Some(self.with_wrapped_high_bits(operand, &form, signed))
        }
    }

    /// Whether an operand, read as signed, is not negative.
    pub(super) fn is_natural(&self, user: Value, place: usize) -> bool {
        let inst = &self.kernel.function[user];
        let operand = inst.args[place];
        self.ranges.at(&self.kernel.cfg, operand, inst.block).low >= 0
            || (self.fidelity[operand] == Fidelity::Exact
                && self.range(self.form(operand)).low >= 0)
    }

    /// Wrapping moves a value by a power of two, so its low bits keep their form. The rest become a new unknown.
    fn with_wrapped_high_bits(&mut self, value: Value, form: &Form, signed: bool) -> Form {
        let inst = &self.kernel.function[value];
        let (step, low, high) = self.split_at_power_of_two(form);
        let range = match self.ranges.of(value) {
            range if signed || range.low >= 0 => range,
            _ => Interval::new(0, i64::try_from(mask(inst.bits)).unwrap_or(i64::MAX)),
        };
        let floor = if range.low > i64::MIN {
            range.low.div_euclid(step) * step
        } else {
            range.low
        };
        let unknown = Unknown {
            agreement: self.form_agreement(&high, inst.block),
            multiple: Multiple::of(step as u64),
            range: multiples_in(Interval::new(floor, range.high), step as u64),
            home: self.changing_loop(&form.terms, inst.block),
        };
        let id = *self
            .high_parts
            .entry((value, signed))
            .or_insert_with(|| self.unknowns.push(unknown));
        self.unknowns[id] = unknown;
        low.with_unknown(id)
    }

    /// The largest power of two that cuts a form into a part in `0..step` and a part that decides the bits above.
    fn split_at_power_of_two(&mut self, form: &Form) -> (i64, Form, Form) {
        let mut steps: Vec<u64> = form
            .terms
            .iter()
            .map(|&term| self.term_multiple(term).power_of_two())
            .collect();
        steps.sort_unstable_by(|a, b| b.cmp(a));
        let least = steps.pop().unwrap_or(1);
        for step in steps.into_iter().filter(|&step| step > least) {
            let is_high = |term: &&Term| self.term_multiple(**term).power_of_two() >= step;
            let (high, low): (Vec<Term>, Vec<Term>) = form.terms.iter().partition(is_high);
            let (range, step) = (self.range_with(form, &low), step as i64);
            if range.is_bounded() && range.low.div_euclid(step) == range.high.div_euclid(step) {
                let constant = form.constant - range.low.div_euclid(step) * step;
                let low = Form {
                    constant,
                    table: form.table,
                    terms: low.into(),
                };
                return (
                    step,
                    low,
                    Form {
                        terms: high.into(),
                        ..Form::default()
                    },
                );
            }
        }
        let step = least as i64;
        let low = form.map_concrete(&mut self.threads, |entry| entry.rem_euclid(step));
        let carried = form.map_concrete(&mut self.threads, |entry| entry.div_euclid(step));
        (
            step,
            low,
            Form {
                terms: form.terms.clone(),
                ..carried
            },
        )
    }
}
