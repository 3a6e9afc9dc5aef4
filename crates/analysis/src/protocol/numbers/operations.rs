//! Arithmetic on terms, as on mathematical integers. Each result is in a normal form.

use super::term::{Atom, Origin, Parts, Range, Term, Terms, gcd};

impl Terms {
    /// Multiplied out, if both are short.
    pub fn product(&mut self, a: Term, b: Term) -> Option<Term> {
        let is_short = |&term: &Term| {
            let mut numbers = self
                .parts(term)
                .iter()
                .map(|part| part.1)
                .chain([self.offset(term)]);
            self.parts(term).len() <= 3 && numbers.all(|number| number.abs() < 1 << 24)
        };
        [a, b].iter().all(is_short).then_some(())?;
        let mut product = self.times(b, self.offset(a));
        for (left, left_factor) in self.parts(a).clone() {
            let left = self.of_atom(left);
            product = self.add_multiple(product, left_factor * self.offset(b), left);
            for (right, right_factor) in self.parts(b).clone() {
                let right = self.of_atom(right);
                let low = match self.range(left).low.min(self.range(right).low) {
                    ..0 => -Range::FAR,
                    least => least.min(1),
                };
                let both = [left.min(right), left.max(right)];
                let both = self.opaque(Origin::Product, &both, Range::new(low, Range::FAR));
                product = self.add_multiple(product, left_factor * right_factor, both);
            }
        }
        Some(product)
    }

    /// A term divided by a number that divides all its factors, rounded down.
    pub fn divide_factors(&mut self, term: Term, by: i128) -> Term {
        let parts = self.parts(term).iter();
        let parts = parts.map(|&(atom, factor)| (atom, factor / by)).collect();
        self.sum(self.offset(term).div_euclid(by), parts)
    }

    /// Splits a term into `by * whole + rest`.
    fn split(&mut self, term: Term, by: i128) -> (Term, Term) {
        let (mut whole, mut rest) = (Parts::new(), Parts::new());
        for &(atom, factor) in self.parts(term) {
            match factor % by {
                0 => whole.push((atom, factor / by)),
                _ => rest.push((atom, factor)),
            }
        }
        let offset = self.offset(term);
        (
            self.sum(offset.div_euclid(by), whole),
            self.sum(offset.rem_euclid(by), rest),
        )
    }

    /// Rounded down. `by` is positive.
    pub fn quotient(&mut self, term: Term, by: i128) -> Term {
        let (whole, rest) = self.split(term, by);
        let common = gcd(self.stride(rest), by);
        if common == by {
            return whole;
        }
        let rest = self.divide_factors(rest, common);
        let fraction = self.atom(Atom::Quotient(rest, by / common));
        self.add(whole, fraction)
    }

    /// Never negative. `by` is positive.
    pub fn remainder(&mut self, term: Term, by: i128) -> Term {
        let term = self.without_wrapping(term, by);
        let (_, rest) = self.split(term, by);
        if Range::new(0, by - 1).covers(self.range(rest)) {
            return rest;
        }
        let common = gcd(self.stride(rest), by);
        let below = self.offset(rest) % common;
        let rest = self.divide_factors(rest, common);
        let remainder = self.atom(Atom::Remainder(rest, by / common));
        let scaled = self.times(remainder, common);
        self.plus(scaled, below)
    }

    /// Drops the unsigned readings that make no difference modulo a number.
    fn without_wrapping(&mut self, mut term: Term, modulus: i128) -> Term {
        for (atom, factor) in self.parts(term).clone() {
            let plain = match *self.definition(atom) {
                Atom::Unsigned(inner, bits) if (1 << bits) % modulus == 0 => inner,
                Atom::Quotient(inner, by) if by.max(modulus) < 1 << 32 => {
                    let inner = self.without_wrapping(inner, by * modulus);
                    self.quotient(inner, by)
                }
                _ => continue,
            };
            let own = self.of_atom(atom);
            let change = self.subtract(plain, own);
            term = self.add_multiple(term, factor, change);
        }
        term
    }

    /// The remainder of a term, if it is the same for all values of its atoms.
    pub fn residue(&self, term: Term, modulus: i128) -> Option<i128> {
        (self.stride(term) % modulus == 0).then(|| self.offset(term).rem_euclid(modulus))
    }

    pub fn unsigned(&mut self, term: Term, bits: u8) -> Term {
        match self.range(term) {
            Range { low: 0.., .. } => term,
            Range { high: ..0, .. } => self.plus(term, 1 << bits),
            _ => self.atom(Atom::Unsigned(term, bits)),
        }
    }

    pub fn not(&mut self, truth: Term) -> Term {
        self.subtract(Term::ONE, truth)
    }

    /// Whether `term >= 0`.
    pub fn is_natural(&mut self, term: Term) -> Term {
        match self.range(term) {
            Range { low: 0.., .. } => return Term::ONE,
            Range { high: ..0, .. } => return Term::ZERO,
            _ => {}
        }
        if self.parts(term)[0].1 < 0 {
            let opposite = self.negation(term);
            let is_negative = self.is_natural(opposite);
            return self.not(is_negative);
        }
        let reduced = self.divide_factors(term, self.stride(term));
        self.atom(Atom::IsNatural(reduced))
    }

    /// The term that is natural exactly where this one is not.
    pub fn negation(&mut self, term: Term) -> Term {
        let negated = self.times(term, -1);
        self.plus(negated, -1)
    }

    pub fn is_zero(&mut self, term: Term) -> Term {
        let (range, stride) = (self.range(term), self.stride(term));
        if stride == 0 {
            return self.number((term == Term::ZERO).into());
        }
        if range.low > 0 || range.high < 0 || self.offset(term) % stride != 0 {
            return Term::ZERO;
        }
        if range.low == 0 || range.high == 0 {
            let not_positive = self.times(term, if range.low == 0 { -1 } else { 1 });
            return self.is_natural(not_positive);
        }
        let reduced = self.divide_factors(term, stride);
        let reduced = self.times(reduced, self.parts(reduced)[0].1.signum());
        self.atom(Atom::IsZero(reduced))
    }

    pub fn least(&mut self, a: Term, b: Term) -> Term {
        let excess = self.subtract(a, b);
        match self.range(excess) {
            Range { low: 0.., .. } => b,
            Range { high: ..=0, .. } => a,
            _ => self.atom(Atom::Least(a.min(b), a.max(b))),
        }
    }

    pub fn greatest(&mut self, a: Term, b: Term) -> Term {
        let (a, b) = (self.times(a, -1), self.times(b, -1));
        let least = self.least(a, b);
        self.times(least, -1)
    }

    pub fn choice(&mut self, truth: Term, then: Term, otherwise: Term) -> Term {
        let gain = self.subtract(then, otherwise);
        if let Some(holds) = self.constant(truth) {
            return if holds == 0 { otherwise } else { then };
        }
        if let Some(gain) = self.constant(gain) {
            return self.add_multiple(otherwise, gain, truth);
        }
        let loss = self.times(gain, -1);
        for tie in [0, -1] {
            let [is_more, is_less] = [gain, loss].map(|difference| {
                let difference = self.plus(difference, tie);
                self.is_natural(difference)
            });
            if truth == is_more {
                return self.greatest(then, otherwise);
            }
            if truth == is_less {
                return self.least(then, otherwise);
            }
        }
        if self.offset(truth) == 1 && matches!(self.only_part(truth), Some((_, -1))) {
            let opposite = self.not(truth);
            return self.atom(Atom::Choice(opposite, otherwise, then));
        }
        self.atom(Atom::Choice(truth, then, otherwise))
    }

    /// The arguments of [`Self::choice`] that give a term, if it is a choice.
    pub fn cases(&mut self, term: Term) -> Option<[Term; 3]> {
        if let Some(&Atom::Choice(truth, then, otherwise)) = self.as_atom(term) {
            return Some([truth, then, otherwise]);
        }
        let (&[(atom, gain)], otherwise) = (&self.parts(term)[..], self.offset(term)) else {
            return None;
        };
        (self.atom_range(atom) == Range::TRUTH).then(|| {
            [
                self.of_atom(atom),
                self.number(otherwise + gain),
                self.number(otherwise),
            ]
        })
    }

    /// Of facts that differ only in their constant, keeps the one that says most.
    pub fn keep_strongest(&self, facts: &mut Vec<Term>) {
        facts.sort_unstable_by_key(|&fact| (self.parts(fact), self.offset(fact)));
        facts.dedup_by_key(|fact| self.parts(*fact));
    }

    /// Adds terms that are all natural exactly where a truth value is as given.
    pub fn conditions(&mut self, truth: Term, holds: bool, all: &mut Vec<Term>) {
        if self.offset(truth) == 1 && matches!(self.only_part(truth), Some((_, -1))) {
            let opposite = self.not(truth);
            return self.conditions(opposite, !holds, all);
        }
        match (self.as_atom(truth).cloned(), holds) {
            (Some(Atom::IsNatural(term)), true) => all.push(term),
            (Some(Atom::IsNatural(term)), false) => all.push(self.negation(term)),
            (Some(Atom::IsZero(term)), true) => all.extend([term, self.times(term, -1)]),
            (Some(Atom::Choice(first, then, otherwise)), _)
                if [then, otherwise].contains(&self.number((!holds).into())) =>
            {
                let takes_then = otherwise == self.number((!holds).into());
                self.conditions(first, takes_then, all);
                self.conditions(if takes_then { then } else { otherwise }, holds, all);
            }
            (_, true) => all.push(self.plus(truth, -1)),
            (_, false) => all.push(self.times(truth, -1)),
        }
    }
}
