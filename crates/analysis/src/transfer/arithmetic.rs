//! Sums, products, quotients and bit operations.

use crate::form::{Fidelity, Form, MAX_FACTOR_BITS, Multiple, reading};
use crate::threads::Threads;
use crate::uniformity::{Operands, Uniformity};
use syncwise_ir::eval::eval;
use syncwise_ir::{Alu, IntOp, Interval, Ty, Value, mask};

impl Uniformity<'_> {
    pub(super) fn alu(&mut self, value: Value, alu: Alu) -> Form {
        let inst = &self.kernel.function[value];
        if inst.args.iter().all(|&arg| self.form(arg).is_concrete()) {
            return self.evaluate(value, alu);
        }
        let reads_words = self.kernel.function[inst.args[0]].bits >= 32;
        let refined = match alu {
            Alu::Select => Some(self.select(value)),
            Alu::Int(op @ (IntOp::And | IntOp::Or), Ty::Pred) => self.logic(value, op),
            Alu::Compare(relation, ty, _) if reads_words && !ty.is_float() => {
                self.comparison(value, relation, ty)
            }
            _ if !reads_words || inst.bits < 32 => None,
            Alu::SignExtend { .. } => self.read(value, 0, true),
            Alu::ZeroExtend => self.read(value, 0, false),
            Alu::Extract { offset: 0, .. } => Some(self.truncation(value)),
            Alu::Int(op, ty) if inst.args.len() == 2 => self.binary(value, op, ty.is_signed()),
            _ => None,
        };
        refined.unwrap_or_else(|| self.of_operands(value, Multiple::ONE))
    }

    fn evaluate(&mut self, value: Value, alu: Alu) -> Form {
        let (function, inst) = (&self.kernel.function, &self.kernel.function[value]);
        let mut operands: Operands = [(0, None, 64); 4];
        for (operand, &arg) in operands.iter_mut().zip(&inst.args) {
            let form = self.form(arg);
            *operand = (form.constant, form.table, function[arg].bits);
        }
        let entry = |threads: &Threads, thread: usize| {
            let words = operands.map(|(constant, table, bits)| {
                let own = table.map_or(0, |table| threads.table(table)[thread]);
                constant.wrapping_add(own) as u64 & mask(bits)
            });
            reading(eval(alu, words), inst.bits)
        };
        if operands.iter().all(|(_, table, _)| table.is_none()) {
            return Form::constant(entry(&self.threads, 0));
        }
        self.evaluated
            .entry((alu, inst.bits, operands))
            .or_insert_with(|| Form::tabulate(&mut self.threads, entry))
            .clone()
    }

    fn operand_forms(&self, value: Value) -> [Form; 2] {
        [0, 1].map(|place| self.form(self.kernel.function[value].args[place]).clone())
    }

    /// `&&` or `||` where one side is known.
    fn logic(&self, value: Value, op: IntOp) -> Option<Form> {
        let [a, b] = self.operand_forms(value);
        let (known, other) = if a.as_constant().is_some() {
            (a, b)
        } else {
            (b, a)
        };
        let decides = (known.as_constant()? == 0) == (op == IntOp::And);
        Some(if decides { known } else { other })
    }

    /// Cutting a value short is well defined, so it may wrap whatever its operand is made of.
    fn truncation(&mut self, value: Value) -> Form {
        let operand = self.kernel.function[value].args[0];
        let own = if self.ranges.cannot_wrap(value) {
            Fidelity::Exact
        } else {
            Fidelity::Wrapped
        };
        self.fidelity[value] = self.fidelity[operand].max(own);
        self.form(operand).clone()
    }

    fn binary(&mut self, value: Value, op: IntOp, signed: bool) -> Option<Form> {
        match op {
            IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::Shl => self.ring_operation(value, op),
            IntOp::Shr => {
                let [_, distance] = self.operand_forms(value);
                let distance = distance
                    .as_constant()
                    .filter(|by| (1..=MAX_FACTOR_BITS.into()).contains(by))?;
                let dividend = self.read(value, 0, signed)?;
                Some(self.quotient(value, &dividend, &Form::constant(1 << distance)))
            }
            // Signed division rounds towards zero, so across zero the steps are not where `quotient` puts them.
            IntOp::Div | IntOp::Rem if signed && !self.is_natural(value, 0) => None,
            IntOp::Div | IntOp::Rem => {
                let (dividend, divisor) =
                    (self.read(value, 0, signed)?, self.read(value, 1, signed)?);
                if op == IntOp::Div {
                    return Some(self.quotient(value, &dividend, &divisor));
                }
                let divisor = self.divisor_of_terms(&dividend, &divisor)?;
                Some(dividend.map_concrete(&mut self.threads, |entry| entry.rem_euclid(divisor)))
            }
            IntOp::And | IntOp::Or | IntOp::Xor => self
                .bitwise(value, op, 0)
                .or_else(|| self.bitwise(value, op, 1)),
            IntOp::Min | IntOp::Max => {
                let (a, b) = (self.read(value, 0, signed)?, self.read(value, 1, signed)?);
                let common = self.multiple(&a).common(self.multiple(&b));
                let keeps_value = signed || self.ranges.of(value).low >= 0;
                Some(self.of_operands(
                    value,
                    if keeps_value {
                        common
                    } else {
                        Multiple::of(common.power_of_two())
                    },
                ))
            }
            _ => None,
        }
    }

    /// The operations whose low bits depend on nothing but their operands' low bits.
    fn ring_operation(&mut self, value: Value, op: IntOp) -> Option<Form> {
        let [a, b] = self.operand_forms(value);
        let inst = &self.kernel.function[value];
        let own = if self.ranges.cannot_wrap(value) {
            Fidelity::Exact
        } else if self.analysis.sizes.contains(value) {
            Fidelity::UnlessOverflow
        } else {
            Fidelity::Wrapped
        };
        let fidelity = own
            .max(self.fidelity[inst.args[0]])
            .max(self.fidelity[inst.args[1]]);
        let form = match (op, a.as_constant(), b.as_constant()) {
            (IntOp::Add, ..) => a.plus(1, &b, &mut self.threads)?,
            (IntOp::Sub, ..) => a.plus(-1, &b, &mut self.threads)?,
            (IntOp::Shl, _, Some(distance @ 0..63)) if distance < inst.bits.into() => {
                a.times(1 << distance, &mut self.threads)?
            }
            (IntOp::Shl, ..) => {
                return Some(
                    self.of_operands(value, Multiple::of(self.multiple(&a).power_of_two())),
                );
            }
            (_, Some(scale), _) => b.times(scale, &mut self.threads)?,
            (_, _, Some(scale)) => a.times(scale, &mut self.threads)?,
            _ => {
                let product = self.of_operands(value, self.multiple(&a).times(self.multiple(&b)));
                if fidelity != Fidelity::Exact {
                    self.unknowns[value.into()].range = self.range(&a).times(self.range(&b));
                }
                product
            }
        };
        self.fidelity[value] = fidelity;
        Some(form)
    }

    /// A constant divisor of which each term of the dividend is a multiple.
    fn divisor_of_terms(&self, dividend: &Form, divisor: &Form) -> Option<i64> {
        let factor = self.terms_multiple(&dividend.terms).factor;
        let divides = |&divisor: &i64| {
            (2..=1 << MAX_FACTOR_BITS).contains(&divisor) && factor.is_multiple_of(divisor as u64)
        };
        divisor.as_constant().filter(divides)
    }

    /// A division that rounds down.
    fn quotient(&mut self, value: Value, dividend: &Form, divisor: &Form) -> Form {
        let block = self.kernel.function[value].block;
        if let Some(divisor) = self.divisor_of_terms(dividend, divisor) {
            let table = dividend.map_concrete(&mut self.threads, |entry| entry.div_euclid(divisor));
            let factor = self.terms_multiple(&dividend.terms).factor / divisor as u64;
            let agreement = self.terms_agreement(&dividend.terms, block);
            return self.table_plus_unknown(value, table, agreement, factor);
        }
        let of_steps =
            self.agreement_in_steps(dividend, self.multiple(divisor).factor.max(1), block);
        let of_divisor = self.form_agreement(divisor, block);
        let agreement = self.threads.meet(of_steps, of_divisor);
        self.fresh(value, agreement, Multiple::ONE)
    }

    /// Unknowns of the operand at `place` that are multiples of a power of two do not touch the bits below it.
    fn bitwise(&mut self, value: Value, op: IntOp, place: usize) -> Option<Form> {
        let inst = &self.kernel.function[value];
        let (operand, other_operand) = (inst.args[place], inst.args[1 - place]);
        let (form, other) = (self.form(operand).clone(), self.form(other_operand).clone());
        let bits_below = |multiple: Multiple| Interval::new(0, multiple.power_of_two() as i64 - 1);
        if !other.is_concrete() {
            let is_sum = op != IntOp::And
                && bits_below(self.multiple(&form)).covers(self.ranges.of(other_operand));
            let sum = is_sum.then(|| form.plus(1, &other, &mut self.threads))??;
            self.fidelity[value] = self.fidelity[operand].max(self.fidelity[other_operand]);
            return Some(sum);
        }
        let (known_bits, range) = (
            bits_below(self.terms_multiple(&form.terms)),
            other.concrete_range(&self.threads),
        );
        let clears_known_bits =
            op == IntOp::And && known_bits.covers(Interval::new(!range.high, !range.low));
        if known_bits.covers(range) || clears_known_bits {
            let table = Form::tabulate(&mut self.threads, |threads, thread| {
                let operands = [
                    form.at(threads, thread) as u64,
                    other.at(threads, thread) as u64,
                    0,
                    0,
                ];
                eval(Alu::Int(op, Ty::U64), operands) as i64
            });
            if op == IntOp::And && !clears_known_bits {
                return Some(table);
            }
            self.fidelity[value] = self.fidelity[operand];
            return Some(Form {
                terms: form.terms,
                ..table
            });
        }
        let kept = other.as_constant().filter(|_| op == IntOp::And)?;
        let step = Multiple::of(kept as u64).power_of_two();
        let agreement = self.agreement_in_steps(&form, step, inst.block);
        Some(self.fresh(value, agreement, Multiple::of(step)))
    }
}
