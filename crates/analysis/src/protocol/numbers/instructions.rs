//! The term of each pure instruction. A value's term is its bits, read as signed.
//!
//! Sums and products are assumed not to overflow a word, unless a constant in them is large. All else is exact, or is left opaque.

use super::term::{Atom, Origin, Range, Term, Terms};
use syncwise_ir::eval::eval;
use syncwise_ir::{Alu, IntOp, Op, Relation, Ty, mask, signed};

#[derive(Clone, Copy)]
pub struct Operand {
    pub term: Term,
    pub bits: u8,
    /// It is known not to be negative, whatever its term's range.
    pub is_natural: bool,
}

impl Terms {
    /// The term of some bits.
    pub fn reading(&mut self, value: u64, bits: u8) -> Term {
        self.number(match bits {
            0 | 1 => (value & 1).into(),
            _ => signed(value, bits).into(),
        })
    }

    pub fn compute(&mut self, alu: Alu, bits: u8, operands: &[Operand]) -> Term {
        let modelled = self.tabulate(alu, bits, operands);
        if let Some(term) = modelled.or_else(|| self.symbolic(alu, bits, operands)) {
            return term;
        }
        let mut args: Vec<Term> = operands.iter().map(|operand| operand.term).collect();
        if matches!(alu, Alu::Int(op, _) if op.commutes()) {
            args.sort_unstable();
        }
        self.opaque(
            Origin::Instruction(Op::Alu(alu)),
            &args,
            Range::of_width(bits),
        )
    }

    /// Where the operands depend on at most one truth value, both cases are simply worked out.
    fn tabulate(&mut self, alu: Alu, bits: u8, operands: &[Operand]) -> Option<Term> {
        let mut truth = None;
        let mut cases = [[0; 4]; 2];
        for (place, operand) in operands.iter().enumerate() {
            let factor = match self.parts(operand.term)[..] {
                [] => 0,
                [(atom, factor)]
                    if self.atom_range(atom) == Range::TRUTH
                        && *truth.get_or_insert(atom) == atom =>
                {
                    factor
                }
                _ => return None,
            };
            let offset = self.offset(operand.term);
            cases[0][place] = offset as u64 & mask(operand.bits);
            cases[1][place] = (offset + factor) as u64 & mask(operand.bits);
        }
        let otherwise = self.reading(eval(alu, cases[0]), bits);
        let Some(truth) = truth else {
            return Some(otherwise);
        };
        let (truth, then) = (self.of_atom(truth), self.reading(eval(alu, cases[1]), bits));
        Some(self.choice(truth, then, otherwise))
    }

    fn symbolic(&mut self, alu: Alu, bits: u8, operands: &[Operand]) -> Option<Term> {
        match (alu, operands) {
            (Alu::Select, &[truth, then, otherwise]) => {
                Some(self.choice(truth.term, then.term, otherwise.term))
            }
            (Alu::Compare(relation, ty, _), &[a, b]) if !ty.is_float() => {
                Some(self.compare(relation, ty, a, b))
            }
            (Alu::Int(op, ty), &[a, b]) => self.binary(op, ty, a, b),
            (Alu::SignExtend { from, .. }, &[a]) if from == a.bits && from > 1 => Some(a.term),
            (Alu::ZeroExtend, &[a]) if bits > a.bits => Some(self.read_as(a, false)),
            (Alu::Extract { offset: 0, .. }, &[a]) if bits > 1 => self.cut(a.term, bits),
            (Alu::Window(space), &[a]) if a.bits == 32 => {
                let offset = self.read_as(a, false);
                Some(self.plus(offset, space.window().into()))
            }
            _ => None,
        }
    }

    fn read_as(&mut self, operand: Operand, is_signed: bool) -> Term {
        match is_signed || operand.is_natural || operand.bits == 1 {
            true => operand.term,
            false => self.unsigned(operand.term, operand.bits),
        }
    }

    fn cut(&mut self, term: Term, bits: u8) -> Option<Term> {
        if let Some(&Atom::Unsigned(inner, width)) = self.as_atom(term)
            && width == bits
        {
            return Some(inner);
        }
        let offset = self.offset(term);
        let term = self.plus(term, i128::from(signed(offset as u64, bits)) - offset);
        let is_variable = |part: &(_, _)| matches!(self.definition(part.0), Atom::Variable(_));
        let is_counter = bits >= 32 && self.parts(term).iter().all(is_variable);
        (is_counter || Range::of_width(bits).covers(self.range(term))).then_some(term)
    }

    fn compare(&mut self, relation: Relation, ty: Ty, a: Operand, b: Operand) -> Term {
        let is_equality = matches!(relation, Relation::EQ | Relation::NE);
        let [a, b] = [a, b].map(|side| self.read_as(side, ty.is_signed() || is_equality));
        let excess = match relation {
            Relation::LE | Relation::GT => self.subtract(b, a),
            _ => self.subtract(a, b),
        };
        let truth = match relation {
            Relation::EQ | Relation::NE => self.is_zero(excess),
            Relation::LT | Relation::LE | Relation::GT | Relation::GE => self.is_natural(excess),
            _ => self.number((relation.0 & 7 != 0).into()),
        };
        match relation {
            Relation::NE | Relation::LT | Relation::GT => self.not(truth),
            _ => truth,
        }
    }

    fn binary(&mut self, op: IntOp, ty: Ty, a: Operand, b: Operand) -> Option<Term> {
        let swaps = op.commutes() && self.constant(a.term).is_some();
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let is_truth = |side: Operand| side.bits == 1 || Range::TRUTH.covers(self.range(side.term));
        let are_truths = is_truth(a) && is_truth(b);
        let (bits, right) = (ty.bits(), self.constant(b.term));
        let sum = match (op, right) {
            (IntOp::And, _) if are_truths => return Some(self.choice(a.term, b.term, Term::ZERO)),
            (IntOp::Or, _) if are_truths => return Some(self.choice(a.term, Term::ONE, b.term)),
            (IntOp::Xor, _) if are_truths => {
                let opposite = self.not(a.term);
                return Some(self.choice(b.term, opposite, a.term));
            }
            (IntOp::Min | IntOp::Max, _) => {
                let relation = [Relation::GE, Relation::LE][usize::from(op == IntOp::Min)];
                let takes_first = self.compare(relation, ty, a, b);
                return Some(self.choice(takes_first, a.term, b.term));
            }
            (IntOp::Div | IntOp::Rem, Some(by @ 2..)) => return Some(self.divide(op, ty, a, by)),
            (IntOp::Shr, Some(shift @ 1..64)) => {
                let number = self.read_as(a, ty.is_signed());
                return Some(self.quotient(number, 1 << shift));
            }
            (IntOp::And, Some(kept)) => return self.masked(a.term, kept),
            (IntOp::Add, _) => self.add(a.term, b.term),
            (IntOp::Sub, _) => self.subtract(a.term, b.term),
            (IntOp::Mul, Some(factor)) if factor.abs() < 1 << 32 => self.times(a.term, factor),
            (IntOp::Mul, None) if bits >= 32 => self.product(a.term, b.term)?,
            (IntOp::Shl, Some(shift @ 0..32)) => self.times(a.term, 1 << shift),
            (IntOp::Xor, Some(-1)) => self.negation(a.term),
            (IntOp::Or | IntOp::Xor, Some(set @ 0..)) => {
                let shared = self.masked(a.term, set)?;
                let sum = self.plus(a.term, set);
                return Some(self.add_multiple(sum, if op == IntOp::Or { -1 } else { -2 }, shared));
            }
            _ => return None,
        };
        self.is_taken_to_fit(sum, bits).then_some(sum)
    }

    /// A large constant marks a hash or a sentinel, which may be meant to wrap.
    fn is_taken_to_fit(&self, sum: Term, bits: u8) -> bool {
        let is_small = |number: i128| number.abs() < 1 << (bits / 4 * 3);
        let mut factors = self.parts(sum).iter().map(|part| part.1);
        Range::of_width(bits).covers(self.range(sum))
            || (bits >= 32 && is_small(self.offset(sum)) && factors.all(is_small))
    }

    /// Signed division rounds towards zero.
    fn divide(&mut self, op: IntOp, ty: Ty, dividend: Operand, by: i128) -> Term {
        let number = self.read_as(dividend, ty.is_signed());
        let of_natural = |terms: &mut Terms, number: Term| match op {
            IntOp::Div => terms.quotient(number, by),
            _ => terms.remainder(number, by),
        };
        let if_natural = of_natural(self, number);
        if !ty.is_signed() || dividend.is_natural {
            return if_natural;
        }
        let magnitude = self.times(number, -1);
        let of_magnitude = of_natural(self, magnitude);
        let (is_natural, if_negative) = (self.is_natural(number), self.times(of_magnitude, -1));
        self.choice(is_natural, if_natural, if_negative)
    }

    /// The bits of a term that a mask keeps, if they form one run.
    fn masked(&mut self, term: Term, kept: i128) -> Option<Term> {
        if kept == 0 {
            return Some(Term::ZERO);
        }
        let lowest = 1 << kept.trailing_zeros();
        let above = kept + lowest;
        let up_to_end = match above {
            0 => term,
            _ if above.count_ones() == 1 => self.remainder(term, above),
            _ => return None,
        };
        if above == 0 {
            let whole = self.quotient(term, lowest);
            return Some(self.times(whole, lowest));
        }
        let field = self.quotient(up_to_end, lowest);
        Some(self.times(field, lowest))
    }
}
