//! The form of each kind of instruction, given those of its operands.

mod arithmetic;
mod collectives;
mod comparison;
mod merge;
mod reading;
mod registers;

use crate::form::{Fidelity, Form, Multiple, Unknown, reading};
use crate::memory::Sources;
use crate::premises::Divisor;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::{Interval, LoopId, Op, Value, mask};

/// More unknowns than this in a sum are replaced by one, to keep the cost linear.
const MAX_TERMS: usize = 12;

impl Uniformity<'_> {
    /// A value's form. Its fidelity is set on the way.
    pub fn work_out(&mut self, value: Value) -> Form {
        let inst = &self.kernel.function[value];
        let is_carried = inst.op == Op::Phi && self.kernel.cfg.loop_headed_by(inst.block).is_some();
        if !is_carried {
            self.fidelity[value] = Fidelity::Exact;
        }
        if let Some(known) = self.ranges.of(value).single().filter(|_| inst.bits > 0) {
            self.fidelity[value] = Fidelity::Exact;
            return Form::constant(known);
        }
        let form = if is_carried {
            self.carried(value)
        } else {
            self.transfer(value)
        };
        if self.fidelity[value] != Fidelity::Exact && !is_carried {
            if self.range(&form).fits(inst.bits) {
                self.fidelity[value] = Fidelity::Exact;
            } else if form.is_concrete() {
                self.fidelity[value] = Fidelity::Exact;
                return form.map_concrete(&mut self.threads, |entry| {
                    reading(entry as u64 & mask(inst.bits), inst.bits)
                });
            }
        }
        if form.terms.len() > MAX_TERMS && inst.op != Op::Phi {
            self.collapse(value, &form)
        } else {
            form
        }
    }

    fn transfer(&mut self, value: Value) -> Form {
        let inst = &self.kernel.function[value];
        let agreement = match inst.op {
            Op::Const(bits) => return Form::constant(reading(bits, inst.bits)),
            Op::Special(special) => return self.special(value, special),
            Op::Alu(alu) => return self.alu(value, alu),
            Op::Phi => return self.merge(value),
            Op::Address(_) | Op::Param { .. } => {
                return self.fresh(value, Agreement::GRID, self.promised_multiple(value));
            }
            Op::MapShared => self.operands_agreement(value),
            Op::Load(_) => {
                let of_content = match self.analysis.sources(value) {
                    Sources::Fixed => Agreement::GRID,
                    Sources::Settled => Agreement::BLOCK,
                    Sources::Changing(_) if self.analysis.guards_read(value, self.family) => {
                        self.threads.warp
                    }
                    Sources::Changing(_) => self.threads.nobody,
                    // `reload` lowers its agreement, once the stores that follow it are known too.
                    Sources::Private(_) => Agreement::GRID,
                };
                let of_address = self.agreement(inst.args[0], inst.block);
                let before = self
                    .threads
                    .meet(self.unknowns[value.into()].agreement, of_content);
                self.threads.meet(before, of_address)
            }
            Op::Barrier(_) if self.kernel.function.constant(inst.args[1]) == Some(0) => {
                Agreement::BLOCK
            }
            Op::Barrier(_) => self.threads.warp,
            Op::Result(_) => match self.broadcast(value) {
                Some(form) => return form,
                None => self.collective(value),
            },
            _ => self.threads.nobody,
        };
        self.fresh(value, agreement, Multiple::ONE)
    }

    /// What the host guarantees of a parameter, together with what the kernel checks.
    fn promised_multiple(&self, parameter: Value) -> Multiple {
        let guaranteed = self
            .analysis
            .fact(parameter)
            .map_or(1, |fact| fact.multiple_of);
        let mut multiple = Multiple::of(guaranteed);
        for premise in self
            .analysis
            .premises
            .iter()
            .filter(|premise| premise.parameter == parameter)
        {
            let mut tested = match premise.divisor {
                Divisor::Constant(divisor) => Multiple::of(divisor),
                Divisor::BlockWidth(width) => {
                    let factor = self.ranges.of(width).single().unwrap_or(1);
                    Multiple {
                        factor: factor as u64,
                        of_block_width: true,
                    }
                }
            };
            if premise.is_unsigned && self.ranges.of(parameter).low < 0 {
                tested = Multiple::of(tested.power_of_two());
            }
            multiple = multiple.both(tested);
        }
        multiple
    }

    /// An unknown that is the value itself.
    fn fresh(&mut self, value: Value, agreement: Agreement, multiple: Multiple) -> Form {
        self.fidelity[value] = Fidelity::Exact;
        let (range, home) = (self.ranges.of(value), self.home(value));
        self.unknowns[value.into()] = Unknown {
            agreement,
            multiple,
            range,
            home,
        };
        Form::unknown(value)
    }

    /// The innermost loop in which a value changes.
    fn home(&self, value: Value) -> Option<LoopId> {
        let inst = &self.kernel.function[value];
        if !inst.op.is_pure() {
            return self.kernel.cfg.loop_of(inst.block);
        }
        inst.args
            .iter()
            .filter_map(|&arg| self.changing_loop(&self.form(arg).terms, inst.block))
            .max()
    }

    fn operands_agreement(&mut self, value: Value) -> Agreement {
        let inst = &self.kernel.function[value];
        inst.args.iter().fold(Agreement::GRID, |all, &arg| {
            let agreement = self.agreement(arg, inst.block);
            self.threads.meet(all, agreement)
        })
    }

    /// A value of which nothing is known but that equal operands give equal results.
    fn of_operands(&mut self, value: Value, multiple: Multiple) -> Form {
        let agreement = self.operands_agreement(value);
        self.fresh(value, agreement, multiple)
    }

    /// A value that is `table` plus an unknown multiple of `factor`.
    fn table_plus_unknown(
        &mut self,
        value: Value,
        table: Form,
        agreement: Agreement,
        factor: u64,
    ) -> Form {
        self.fresh(value, agreement, Multiple::of(factor));
        let range = self
            .ranges
            .of(value)
            .plus(table.concrete_range(&self.threads).negated());
        self.unknowns[value.into()].range = multiples_in(range, factor);
        table.with_unknown(value)
    }

    fn collapse(&mut self, value: Value, form: &Form) -> Form {
        let block = self.kernel.function[value].block;
        let is_exact = self.fidelity[value] == Fidelity::Exact;
        self.unknowns[value.into()] = Unknown {
            agreement: self.form_agreement(form, block),
            multiple: self.multiple(form),
            range: if is_exact {
                self.ranges.of(value)
            } else {
                self.range(form)
            },
            home: self.kernel.cfg.loop_of(block),
        };
        Form::unknown(value)
    }

    /// Lowers the agreement of a load from the stack by what the thread may have written there.
    pub fn reload(&mut self, load: Value) {
        let function = &self.kernel.function;
        let Sources::Private(writes) = self.analysis.sources(load) else {
            return;
        };
        let mut of_content = Agreement::GRID;
        for &write in writes {
            let of_operands = match function[write].op {
                Op::Store(_) => self.operands_agreement(write),
                _ => self.threads.nobody,
            };
            let written = self
                .threads
                .meet(of_operands, self.together[function[write].block]);
            of_content = self.threads.meet(of_content, written);
        }
        let before = self.unknowns[load.into()].agreement;
        let after = self.threads.meet(before, of_content);
        self.unknowns[load.into()].agreement = after;
        self.changed |= after != before;
    }
}

/// The least interval that holds all of another's multiples of a factor.
fn multiples_in(range: Interval, factor: u64) -> Interval {
    match i64::try_from(factor) {
        Ok(step @ 2..) if range.fits(48) => Interval::new(
            (range.low + step - 1).div_euclid(step) * step,
            range.high.div_euclid(step) * step,
        ),
        _ => range,
    }
}
