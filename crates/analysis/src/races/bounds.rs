//! What the tests on the way to an access say of a polynomial.

use super::Condition;
use super::polynomial::{Polynomial, Symbol, Symbols, Table, Term, cofactor, monomial_range};
use super::ranges::Ranges;
use crate::form::gcd;
use crate::threads::ThreadSet;
use std::cell::RefCell;
use syncwise_ir::Interval;

/// How many constraints are combined.
const MAX_DEPTH: u32 = 3;
/// The innermost constraints, and those of the grid, which come last.
const MAX_CONSTRAINTS: usize = 12;

pub(super) struct Bounds {
    pub threads: ThreadSet,
    /// Each is at least 0.
    pub constraints: Vec<Polynomial>,
    /// Whether every thread of the block is among them.
    is_everyone: bool,
    narrowed: RefCell<Vec<(Symbol, Ranges)>>,
}

impl Bounds {
    pub fn new(threads: ThreadSet, count: usize, mut constraints: Vec<Polynomial>) -> Bounds {
        if constraints.len() > MAX_CONSTRAINTS {
            constraints.drain(MAX_CONSTRAINTS - 3..constraints.len() - 3);
        }
        Bounds {
            is_everyone: threads.len() == count,
            threads,
            constraints,
            narrowed: RefCell::default(),
        }
    }

    /// A symbol's range in each thread.
    pub fn symbol_ranges(&self, symbol: Symbol, symbols: &Symbols) -> Ranges {
        let mut narrowed = self.narrowed.borrow_mut();
        if let Some((_, known)) = narrowed.iter().find(|known| known.0 == symbol) {
            return known.clone();
        }
        let mut ranges = Ranges::Same(symbols[symbol].range);
        for constraint in &self.constraints {
            let coefficient = constraint.coefficient(&[symbol]);
            if coefficient == Table::Same(0) {
                continue;
            }
            let others = constraint
                .filter(|term| term.0[..] != [symbol])
                .ranges(symbols);
            let count = ranges
                .count()
                .max(others.count())
                .max(coefficient.entries().len());
            ranges = Ranges::from_fn(count, |thread| {
                let allowed = solutions(coefficient.at(thread), others.at(thread).high);
                ranges.at(thread).within(allowed)
            });
        }
        narrowed.push((symbol, ranges.clone()));
        ranges
    }

    /// The range of a sum of terms in each thread.
    pub fn ranges<'t>(
        &self,
        terms: impl IntoIterator<Item = &'t Term>,
        symbols: &Symbols,
    ) -> Ranges {
        Ranges::of_sum(terms, |symbol| self.symbol_ranges(symbol, symbols))
    }

    /// The same in one thread.
    pub fn range_in<'t>(
        &self,
        thread: usize,
        terms: impl IntoIterator<Item = &'t Term>,
        symbols: &Symbols,
    ) -> Interval {
        let mut sum = Interval::exactly(0);
        for (monomial, coefficient) in terms {
            let mut product = Interval::exactly(coefficient.at(thread));
            for &symbol in monomial {
                product = product.times(self.symbol_ranges(symbol, symbols).at(thread));
            }
            sum = sum.plus(product);
        }
        sum
    }

    /// Whether the ranges alone show that a polynomial is not negative. If not, an outermost thread mostly tells.
    fn has_natural_range(&self, polynomial: &Polynomial, symbols: &Symbols) -> bool {
        let mut ends = self.threads.ends().into_iter().flatten();
        ends.all(|thread| self.range_in(thread, polynomial.terms(), symbols).low >= 0)
            && self.range(polynomial, symbols).low >= 0
    }

    /// Over all threads that make the access.
    pub fn range(&self, polynomial: &Polynomial, symbols: &Symbols) -> Interval {
        match self.ranges(polynomial.terms(), symbols) {
            Ranges::Same(range) => range,
            Ranges::Shifted(range, table) if self.is_everyone => range.plus(table.range()),
            ranges => {
                let each = self.threads.iter().map(|thread| ranges.at(thread));
                each.reduce(Interval::hull).unwrap_or(Interval::exactly(0))
            }
        }
    }

    /// Whether a polynomial is never negative. With `assumes`, a condition on the parameters may be added to make it so.
    pub fn is_natural(
        &self,
        polynomial: &Polynomial,
        symbols: &Symbols,
        assumes: Option<&mut Vec<Condition>>,
    ) -> bool {
        let mut residues = vec![polynomial.clone()];
        let mut examined = 0;
        for depth in 0..=MAX_DEPTH {
            let fresh = examined..residues.len();
            examined = residues.len();
            if residues[fresh.clone()]
                .iter()
                .any(|residue| self.has_natural_range(residue, symbols))
            {
                return true;
            }
            for place in fresh.filter(|_| depth < MAX_DEPTH).take(MAX_CONSTRAINTS) {
                for residue in self.reductions(&residues[place], symbols) {
                    if !residues.contains(&residue) {
                        residues.push(residue);
                    }
                }
            }
        }
        let Some(assumes) = assumes else { return false };
        let Some(condition) = residues
            .iter()
            .rev()
            .find_map(|residue| self.condition_for(residue, symbols))
        else {
            return false;
        };
        condition.add_to(assumes);
        true
    }

    /// What is left of a polynomial after taking away a multiple of one constraint, so that a term which can be negative goes.
    fn reductions(&self, polynomial: &Polynomial, symbols: &Symbols) -> Vec<Polynomial> {
        let mut found = Vec::new();
        let is_harmful =
            |term: &&Term| monomial_range(&term.0, symbols).times(term.1.range()).low < 0;
        for constraint in &self.constraints {
            for (monomial, coefficient) in polynomial.terms().iter().filter(is_harmful) {
                for (part, of_part) in constraint
                    .terms()
                    .iter()
                    .filter(|term| term.0.is_empty() == monomial.is_empty())
                {
                    let multiplier = cofactor(monomial, part).zip(ratio(
                        coefficient,
                        of_part,
                        monomial.is_empty(),
                    ));
                    let Some((rest, scale)) =
                        multiplier.filter(|(rest, _)| monomial_range(rest, symbols).low >= 0)
                    else {
                        continue;
                    };
                    let taken =
                        constraint.times(&Polynomial::term(rest, Table::Same(scale)), symbols);
                    found.extend(taken.and_then(|taken| polynomial.minus(&taken)));
                }
            }
        }
        found
    }

    /// A condition on parameters alone under which a polynomial is not negative.
    fn condition_for(&self, polynomial: &Polynomial, symbols: &Symbols) -> Option<Condition> {
        let is_nameable = |term: &Term| {
            !term.0.is_empty()
                && term.1.constant().is_some()
                && term
                    .0
                    .iter()
                    .all(|&symbol| symbols[symbol].parameter.is_some())
        };
        let (named, rest) = (
            polynomial.filter(is_nameable),
            polynomial.filter(|term| !is_nameable(term)),
        );
        let least = Some(self.range(&rest, symbols).low)
            .filter(|&least| Interval::exactly(least).fits(32))?;
        let factor = named
            .terms()
            .iter()
            .fold(0, |factor, term| gcd(term.1.factor(), factor)) as i64;
        let of_term = |(monomial, coefficient): &Term| {
            (
                coefficient.at(0) / factor,
                monomial
                    .iter()
                    .filter_map(|&symbol| symbols[symbol].parameter)
                    .collect(),
            )
        };
        let condition = Condition {
            terms: named.terms().iter().map(of_term).collect(),
            constant: least.checked_div_euclid(factor)?,
        };
        // One that leaves a size no room would only rule the launch out.
        (condition.constant >= 2 || condition.terms.iter().any(|term| term.0 > 0))
            .then_some(condition)
    }
}

/// Where `coefficient * x + most` is not negative.
fn solutions(coefficient: i64, most: i64) -> Interval {
    match coefficient {
        _ if !Interval::exactly(most).fits(62) || !Interval::exactly(coefficient).fits(62) => {
            Interval::UNBOUNDED
        }
        ..0 => Interval::new(i64::MIN, most.div_euclid(-coefficient)),
        0 => Interval::UNBOUNDED,
        1.. => Interval::new(-most.div_euclid(coefficient), i64::MAX),
    }
}

/// The positive whole number by which one coefficient is a multiple of another. For the parts without unknowns, by their slopes.
fn ratio(a: &Table, b: &Table, is_base: bool) -> Option<i64> {
    let (a, b) = match (a, b) {
        (Table::Same(a), Table::Same(b)) if !is_base => (*a, *b),
        (Table::Each(_), Table::Each(_)) if is_base => {
            let (a, b) = (a.entries(), b.entries());
            let thread = b.iter().position(|&entry| entry != b[0])?;
            (a[thread].checked_sub(a[0])?, b[thread].checked_sub(b[0])?)
        }
        _ => return None,
    };
    (a.checked_rem(b)? == 0)
        .then(|| a / b)
        .filter(|&ratio| ratio > 0)
}
