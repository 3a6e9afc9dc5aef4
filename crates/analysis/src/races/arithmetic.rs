//! Arithmetic on values that are not known for each thread.

use super::polynomial::{Polynomial, Scope, Table, monomial_scope};
use super::values::{Accuracy, Number};
use super::walk::Walker;
use syncwise_ir::eval::eval;
use syncwise_ir::{Alu, IntOp, Interval, Relation, Space, Ty, Value};

impl Walker<'_, '_> {
    pub(super) fn arithmetic(&mut self, value: Value, alu: Alu) -> Number {
        let inst = &self.kernel.function[value];
        let are_set = inst.args.iter().all(|&arg| {
            self.plan.needed.contains(arg) && self.values[arg].accuracy != Accuracy::Unset
        });
        match are_set.then(|| self.symbolic(value, alu)).flatten() {
            Some(number) => self.normalised(number, inst.bits),
            None => Number::exact(self.opaque(value, Interval::UNBOUNDED)),
        }
    }

    /// What fits its word is exact, however it was computed.
    fn normalised(&self, mut number: Number, bits: u8) -> Number {
        if number.accuracy <= Accuracy::Wrapped && number.polynomial.range(&self.symbols).fits(bits)
        {
            number.accuracy = Accuracy::Exact;
        }
        number
    }

    fn symbolic(&mut self, value: Value, alu: Alu) -> Option<Number> {
        let (function, inst) = (&self.kernel.function, &self.kernel.function[value]);
        let first = self.values[inst.args[0]].clone();
        let last = self.values[inst.args[inst.args.len() - 1]].clone();
        let first_bits = function[inst.args[0]].bits;
        match alu {
            Alu::Select => self.either(&first.polynomial, &self.values[inst.args[1]], &last),
            Alu::Int(op, Ty::Pred) => self
                .logic(op, &first.polynomial, &last.polynomial)
                .map(Number::exact),
            Alu::Compare(relation, ty, _) if !ty.is_float() => self.comparison(value, relation, ty),
            Alu::ZeroExtend if first_bits < 32 => Some(first),
            Alu::Extract {
                offset: 0,
                bits: ..32,
            } => (first.accuracy <= Accuracy::Wrapped
                && first.polynomial.range(&self.symbols).fits(inst.bits))
            .then_some(first),
            _ if first_bits < 32 || inst.bits < 32 => None,
            Alu::SignExtend { .. } | Alu::ZeroExtend => {
                Some(match self.read(value, 0, alu != Alu::ZeroExtend) {
                    Some(polynomial) => Number::exact(polynomial),
                    None => Number {
                        accuracy: Accuracy::LowWord,
                        ..first
                    },
                })
            }
            Alu::Extract {
                offset: 0,
                bits: 32,
            } => {
                let keeps_value =
                    self.facts.ranges.cannot_wrap(value) || self.is_shared_address(value);
                let accuracy = if keeps_value {
                    first.accuracy.min(Accuracy::Wrapped)
                } else {
                    Accuracy::Wrapped
                };
                let polynomial = if self.is_shared_address(value) {
                    without_window(&first.polynomial)
                } else {
                    first.polynomial
                };
                Some(Number {
                    polynomial,
                    accuracy,
                })
            }
            Alu::Window(Space::Shared) => {
                let polynomial = without_window(&first.polynomial)
                    .plus(&(Space::Shared.window() as i64).into())?;
                let is_exact = first.accuracy == Accuracy::Exact && self.is_shared_address(value);
                Some(Number {
                    polynomial,
                    accuracy: if is_exact {
                        Accuracy::Exact
                    } else {
                        Accuracy::LowWord
                    },
                })
            }
            Alu::Int(op, ty) if inst.args.len() == 2 => self.binary(value, op, ty, &first, &last),
            _ => None,
        }
    }

    /// An access to shared memory uses only the low word of its address. So a negative index that was read as unsigned
    /// comes back into the window.
    pub(super) fn accessed_address(&self, address: Value) -> Number {
        let number = self.values[address].clone();
        let window = Space::Shared.window() as i64;
        let near = Interval::new(window + i64::from(i32::MIN), window + i64::from(i32::MAX));
        let base = number.polynomial.base();
        if !self.is_shared_address(address) || near.covers(base.range()) {
            return number;
        }
        let wrapped = base.map(|entry| window + i64::from(entry as i32));
        Number {
            polynomial: number.polynomial.with_base(wrapped),
            accuracy: number.accuracy.max(Accuracy::LowWord),
        }
    }

    /// Such an address is assumed to stay in its object, so it fits 32 bits.
    fn is_shared_address(&self, value: Value) -> bool {
        self.kernel.pointers.space(value, &self.kernel.objects) == Some(Space::Shared)
    }

    /// The integer that an instruction sees in an operand, if a polynomial gives it.
    pub(super) fn read(&self, user: Value, place: usize, signed: bool) -> Option<Polynomial> {
        let inst = &self.kernel.function[user];
        let (operand, bits) = (
            inst.args[place],
            self.kernel.function[inst.args[place]].bits,
        );
        let Number {
            polynomial,
            accuracy,
        } = &self.values[operand];
        let is_faithful = match accuracy {
            _ if bits < 32 && signed => false,
            Accuracy::Exact => signed || self.is_natural(user, place),
            Accuracy::UnlessOverflow => {
                signed || (self.effort.assumes_sizes && polynomial.range(&self.symbols).low >= 0)
            }
            Accuracy::Wrapped | Accuracy::LowWord | Accuracy::Unset => false,
        };
        is_faithful.then(|| polynomial.clone())
    }

    fn is_natural(&self, user: Value, place: usize) -> bool {
        let inst = &self.kernel.function[user];
        let operand = inst.args[place];
        self.facts
            .ranges
            .at(&self.kernel.cfg, operand, inst.block)
            .low
            >= 0
            || self.values[operand].polynomial.range(&self.symbols).low >= 0
    }

    fn logic(&self, op: IntOp, a: &Polynomial, b: &Polynomial) -> Option<Polynomial> {
        let both = a.times(b, &self.symbols)?;
        match op {
            IntOp::And => Some(both),
            IntOp::Or => a.plus(b)?.minus(&both),
            IntOp::Xor => a.plus(b)?.minus(&both.scaled(&Table::Same(2))?),
            _ => None,
        }
    }

    /// The left side of a comparison less its right side.
    pub(super) fn difference(
        &self,
        comparison: Value,
        relation: Relation,
        ty: Ty,
    ) -> Option<Polynomial> {
        let args = &self.kernel.function[comparison].args;
        if relation != Relation::EQ && relation != Relation::NE {
            return self.read(comparison, 0, ty.is_signed())?.minus(&self.read(
                comparison,
                1,
                ty.is_signed(),
            )?);
        }
        let [a, b] = [0, 1].map(|place| &self.values[args[place]]);
        let limit = if self.effort.assumes_sizes {
            Accuracy::UnlessOverflow
        } else {
            Accuracy::Exact
        };
        (a.accuracy.max(b.accuracy) <= limit).then(|| a.polynomial.minus(&b.polynomial))?
    }

    /// Known for the threads whose ranges decide it, and a symbol for the others.
    fn comparison(&mut self, value: Value, relation: Relation, ty: Ty) -> Option<Number> {
        let difference = self.difference(value, relation, ty)?;
        let differences = difference.ranges(&self.symbols);
        let outcome = |thread: usize| {
            let range = differences.at(thread);
            let possible = u8::from(range.low < 0)
                | u8::from(range.low <= 0 && range.high >= 0) << 1
                | u8::from(range.high > 0) << 2;
            i64::from(possible & relation.0 != 0) + i64::from(possible & !relation.0 == 0)
        };
        let outcomes = Table::from_fn(differences.count(), outcome);
        let (surely, perhaps) = (
            outcomes.map(|outcome| outcome / 2),
            outcomes.map(|outcome| outcome % 2),
        );
        // The barriers' facts may decide a test that the ranges here do not.
        let is_open = perhaps == Table::Same(1) && self.facts.ranges.of(value).single().is_none();
        if is_open && difference.scope(&self.symbols) <= Scope::Block {
            return self.uniform_test(&difference, relation).map(Number::exact);
        }
        let symbol = self.opaque(value, Interval::UNBOUNDED);
        Some(Number::exact(
            Polynomial::term([symbol].into_iter().collect(), perhaps).with_base(surely),
        ))
    }

    /// Whether a difference that the block agrees on stands in a relation to 0. Tests that mean the same share a
    /// symbol, as `k + 1 < n` does with the next iteration's `k < n`.
    fn uniform_test(&mut self, difference: &Polynomial, relation: Relation) -> Option<Polynomial> {
        let (mut tested, mut relation) = (difference.clone(), relation);
        if tested.symbolic().first()?.1.at(0) < 0 {
            (tested, relation) = (tested.scaled(&Table::Same(-1))?, relation.swapped());
        }
        let (bound, base, holds) = match relation {
            Relation::EQ | Relation::NE => (0, Relation::EQ, relation == Relation::EQ),
            Relation::GE | Relation::LT => (0, Relation::GE, relation == Relation::GE),
            Relation::GT | Relation::LE => (1, Relation::GE, relation == Relation::GT),
            _ => return None,
        };
        let key = (tested.minus(&bound.into())?, base);
        let symbol = match self.uniform_tests.get(&key) {
            Some(&known) => known,
            None => self.new_symbol(Interval::new(0, 1), tested.scope(&self.symbols)),
        };
        self.uniform_tests.insert(key, symbol);
        match holds {
            true => Some(symbol.into()),
            false => Polynomial::from(1).minus(&symbol.into()),
        }
    }

    fn binary(
        &mut self,
        value: Value,
        op: IntOp,
        ty: Ty,
        a: &Number,
        b: &Number,
    ) -> Option<Number> {
        let distance = || {
            b.known()?
                .constant()
                .filter(|by| (0..i64::from(ty.bits()).min(62)).contains(by))
        };
        let polynomial = match op {
            IntOp::Add => a.polynomial.plus(&b.polynomial)?,
            IntOp::Sub => a.polynomial.minus(&b.polynomial)?,
            IntOp::Mul => a.polynomial.times(&b.polynomial, &self.symbols)?,
            IntOp::Shl => a.polynomial.scaled(&Table::Same(1 << distance()?))?,
            IntOp::Shr => {
                let divisor = 1 << distance()?;
                return self.quotient(value, &self.read(value, 0, ty.is_signed())?, divisor);
            }
            IntOp::Div | IntOp::Rem => return self.division(value, op, ty),
            IntOp::And | IntOp::Or | IntOp::Xor => {
                return self
                    .bitwise(value, op, a, b)
                    .or_else(|| self.bitwise(value, op, b, a))
                    .or_else(|| self.natural_bits(value));
            }
            IntOp::Min | IntOp::Max => return self.extremum(value, op, ty),
            _ => return None,
        };
        // An address stays in its object or buffer.
        let moves_address = op == IntOp::Add && self.plan.addresses.contains(value);
        let own = if self.facts.ranges.cannot_wrap(value) || moves_address {
            Accuracy::Exact
        } else if self.facts.analysis.sizes.contains(value) {
            Accuracy::UnlessOverflow
        } else {
            Accuracy::Wrapped
        };
        Some(Number {
            polynomial,
            accuracy: own.max(a.accuracy).max(b.accuracy),
        })
    }

    fn division(&mut self, value: Value, op: IntOp, ty: Ty) -> Option<Number> {
        let (dividend, divisor) = (
            self.read(value, 0, ty.is_signed())?,
            self.read(value, 1, ty.is_signed())?,
        );
        let is_natural = !ty.is_signed() || self.is_natural(value, 0);
        let (above, below) = (dividend.range(&self.symbols), divisor.range(&self.symbols));
        match (divisor.constant().filter(|&divisor| divisor > 0), op) {
            (Some(divisor), IntOp::Div) if is_natural => self.quotient(value, &dividend, divisor),
            (Some(divisor), IntOp::Rem) if is_natural => self.remainder(value, &dividend, divisor),
            (Some(divisor), IntOp::Rem) => self.congruent(value, &dividend, divisor),
            _ if is_natural && below.low > 0 => Some(Number::exact(
                self.opaque(value, Interval::new(0, above.high)),
            )),
            _ => None,
        }
    }

    /// Rounded down.
    fn quotient(&mut self, value: Value, dividend: &Polynomial, divisor: i64) -> Option<Number> {
        if !dividend.stride().is_multiple_of(divisor as u64) {
            let range = dividend.range(&self.symbols);
            let end = |end: i64| {
                if end == i64::MIN || end == i64::MAX {
                    end
                } else {
                    end.div_euclid(divisor)
                }
            };
            return Some(Number::exact(
                self.opaque(value, Interval::new(end(range.low), end(range.high))),
            ));
        }
        let terms = dividend.terms().iter().map(|(monomial, table)| {
            (
                monomial.clone(),
                table.map(|entry| entry.div_euclid(divisor)),
            )
        });
        Polynomial::sum(terms).map(Number::exact)
    }

    /// Never negative.
    fn remainder(&mut self, value: Value, dividend: &Polynomial, divisor: i64) -> Option<Number> {
        let rest = dividend
            .filter(|term| term.0.is_empty() || !term.1.factor().is_multiple_of(divisor as u64));
        let rest = rest.with_base(rest.base().map(|entry| entry.rem_euclid(divisor)));
        if Interval::new(0, divisor - 1).covers(rest.range(&self.symbols)) {
            return Some(Number::exact(rest));
        }
        self.congruent(value, &rest, divisor)
    }

    /// A ring's slot, such as `(head + threadIdx.x) % 64`, as its dividend less some number of turns.
    fn congruent(&mut self, value: Value, dividend: &Polynomial, divisor: i64) -> Option<Number> {
        let is_shared = |term: &super::polynomial::Term| {
            monomial_scope(&term.0, &self.symbols) != Scope::Thread && term.1.constant().is_some()
        };
        let spread = dividend.base().range();
        let is_telling = dividend.differs_by_thread()
            && dividend.symbolic().iter().all(is_shared)
            && spread.high.checked_sub(spread.low)? < divisor;
        if !is_telling {
            return Some(Number::exact(
                self.opaque(value, Interval::new(1 - divisor, divisor - 1)),
            ));
        }
        let turns = self.new_symbol(Interval::UNBOUNDED, Scope::Thread);
        dividend
            .minus(&Polynomial::from(turns).scaled(&Table::Same(divisor))?)
            .map(Number::exact)
    }

    /// Unknowns that are multiples of a power of two do not touch the bits below it.
    fn bitwise(
        &mut self,
        value: Value,
        op: IntOp,
        number: &Number,
        other: &Number,
    ) -> Option<Number> {
        let (polynomial, bits) = (&number.polynomial, other.known()?);
        let known_bits = Interval::new(0, (1 << polynomial.stride().trailing_zeros().min(30)) - 1);
        let range = bits.range();
        let clears_known_bits =
            op == IntOp::And && known_bits.covers(Interval::new(!range.high, !range.low));
        if known_bits.covers(range) || clears_known_bits {
            let base = polynomial.base().zip(&bits, |a, b| {
                eval(Alu::Int(op, Ty::U64), [a as u64, b as u64, 0, 0]) as i64
            });
            let is_whole = op == IntOp::And && !clears_known_bits;
            return Some(if is_whole {
                Number::exact(base)
            } else {
                Number {
                    polynomial: polynomial.with_base(base),
                    ..*number
                }
            });
        }
        let modulus = bits
            .constant()?
            .checked_add(1)
            .filter(|&modulus| (2..=1 << 30).contains(&modulus) && modulus.count_ones() == 1)?;
        (op == IntOp::And).then(|| self.remainder(value, polynomial, modulus))?
    }

    /// A bitwise operation on two numbers that are not negative gives another.
    fn natural_bits(&mut self, value: Value) -> Option<Number> {
        self.read(value, 0, false).and(self.read(value, 1, false))?;
        Some(Number::exact(
            self.opaque(value, Interval::new(0, i64::MAX)),
        ))
    }

    fn extremum(&mut self, value: Value, op: IntOp, ty: Ty) -> Option<Number> {
        let (a, b) = (
            self.read(value, 0, ty.is_signed())?,
            self.read(value, 1, ty.is_signed())?,
        );
        let order = a.minus(&b)?.range(&self.symbols);
        if order.low >= 0 || order.high <= 0 {
            return Some(Number::exact(if (order.high <= 0) == (op == IntOp::Min) {
                a
            } else {
                b
            }));
        }
        let (a, b) = (a.range(&self.symbols), b.range(&self.symbols));
        let pick = if op == IntOp::Min { i64::min } else { i64::max };
        Some(Number::exact(self.opaque(
            value,
            Interval::new(pick(a.low, b.low), pick(a.high, b.high)),
        )))
    }
}

/// A shared address as an offset in its space.
fn without_window(address: &Polynomial) -> Polynomial {
    address.with_base(address.base().map(|entry| (entry as i32).into()))
}
