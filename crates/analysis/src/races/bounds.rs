//! What the tests on the way to an access say of a polynomial.

use super::Condition;
use super::polynomial::{Polynomial, Symbol, Symbols, Table, Term, cofactor, monomial_range};
use crate::form::gcd;
use crate::threads::ThreadSet;
use syncwise_ir::Interval;

/// How many constraints are combined.
const MAX_DEPTH: u32 = 3;
/// The innermost constraints, and those of the grid, which come last.
const MAX_CONSTRAINTS: usize = 12;

pub(super) struct Bounds {
    pub threads: ThreadSet,
    /// Each is at least 0.
    pub constraints: Vec<Polynomial>,
}

impl Bounds {
    pub fn new(threads: ThreadSet, mut constraints: Vec<Polynomial>) -> Bounds {
        if constraints.len() > MAX_CONSTRAINTS {
            constraints.drain(MAX_CONSTRAINTS - 3..constraints.len() - 3);
        }
        Bounds {
            threads,
            constraints,
        }
    }

    /// A symbol's range in one thread.
    pub fn symbol_range(&self, symbol: Symbol, thread: usize, symbols: &Symbols) -> Interval {
        let mut range = symbols[symbol].range;
        for constraint in &self.constraints {
            let is_own = |term: &&Term| term.0[..] == [symbol];
            let Some(coefficient) = constraint
                .terms()
                .iter()
                .find(is_own)
                .map(|term| term.1.at(thread))
            else {
                continue;
            };
            let others = constraint.terms().iter().filter(|term| !is_own(term));
            let of_term = |term: &Term| {
                monomial_range(&term.0, symbols).times(Interval::exactly(term.1.at(thread)))
            };
            let most = others
                .map(of_term)
                .fold(Interval::exactly(0), Interval::plus)
                .high;
            if !Interval::exactly(most).fits(62) || !Interval::exactly(coefficient).fits(62) {
                continue;
            }
            range = range.within(match coefficient {
                ..0 => Interval::new(i64::MIN, most.div_euclid(-coefficient)),
                0 => range,
                1.. => Interval::new(-most.div_euclid(coefficient), i64::MAX),
            });
        }
        range
    }

    /// Calls back with each thread and a polynomial's range in it.
    pub fn for_each_range(
        &self,
        polynomial: &Polynomial,
        symbols: &Symbols,
        mut found: impl FnMut(usize, Interval),
    ) {
        let base = polynomial.base();
        let mentions = |constraint: &Polynomial, term: &Term| {
            term.0.iter().any(|&symbol| {
                constraint
                    .terms()
                    .iter()
                    .any(|other| other.0[..] == [symbol])
            })
        };
        let varies = |term: &Term| {
            term.1.constant().is_none()
                || self
                    .constraints
                    .iter()
                    .any(|constraint| constraint.differs_by_thread() && mentions(constraint, term))
        };
        let of_term = |term: &Term, thread: usize| {
            let factors = term
                .0
                .iter()
                .map(|&symbol| self.symbol_range(symbol, thread, symbols));
            factors.fold(Interval::exactly(term.1.at(thread)), Interval::times)
        };
        let (varying, fixed): (Vec<&Term>, Vec<&Term>) =
            polynomial.symbolic().iter().partition(|term| varies(term));
        let common = fixed
            .iter()
            .fold(Interval::exactly(0), |sum, term| sum.plus(of_term(term, 0)));
        for thread in self.threads.iter() {
            let start = common.plus(Interval::exactly(base.at(thread)));
            found(
                thread,
                varying
                    .iter()
                    .fold(start, |sum, term| sum.plus(of_term(term, thread))),
            );
        }
    }

    /// Over all threads that make the access.
    pub fn range(&self, polynomial: &Polynomial, symbols: &Symbols) -> Interval {
        let mut hull: Option<Interval> = None;
        self.for_each_range(polynomial, symbols, |_, range| {
            hull = Some(hull.map_or(range, |hull| hull.hull(range)))
        });
        hull.unwrap_or(Interval::exactly(0))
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
                .any(|residue| self.range(residue, symbols).low >= 0)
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

/// The positive whole number by which one coefficient is a multiple of another. For the parts without unknowns, by their slopes.
fn ratio(a: &Table, b: &Table, is_base: bool) -> Option<i64> {
    let (a, b) = match (a, b) {
        (Table::Same(a), Table::Same(b)) if !is_base => (*a, *b),
        (Table::Each(a), Table::Each(b)) if is_base => {
            let thread = b.iter().position(|&entry| entry != b[0])?;
            (a[thread].checked_sub(a[0])?, b[thread].checked_sub(b[0])?)
        }
        _ => return None,
    };
    (a.checked_rem(b)? == 0)
        .then(|| a / b)
        .filter(|&ratio| ratio > 0)
}
