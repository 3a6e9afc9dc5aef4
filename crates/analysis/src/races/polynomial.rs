//! Integers as polynomials over unknowns, with a coefficient for each thread of the block.

use super::ranges::Ranges;
pub(super) use super::table::Table;
use crate::form::gcd;
use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::{SmallVec, smallvec};
use syncwise_ir::Interval;

const MAX_TERMS: usize = 16;
const MAX_DEGREE: usize = 6;

/// An unknown integer.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Symbol(u32);
entity_impl!(Symbol, "s");

/// Who has the same value for a symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Grid,
    Block,
    Thread,
}

pub(super) struct SymbolData {
    pub range: Interval,
    pub scope: Scope,
    /// The parameter that it is, by which an assumption can name it.
    pub parameter: Option<u16>,
}

pub(super) type Symbols = PrimaryMap<Symbol, SymbolData>;

/// A product of symbols, sorted. The empty one is 1.
pub(super) type Monomial = SmallVec<[Symbol; 3]>;

pub(super) fn monomial_range(monomial: &Monomial, symbols: &Symbols) -> Interval {
    monomial
        .iter()
        .fold(Interval::exactly(1), |range, &symbol| {
            range.times(symbols[symbol].range)
        })
}

pub(super) fn monomial_scope(monomial: &Monomial, symbols: &Symbols) -> Scope {
    monomial
        .iter()
        .map(|&symbol| symbols[symbol].scope)
        .max()
        .unwrap_or(Scope::Grid)
}

/// What is left of a monomial after dividing by another, if that divides it.
pub(super) fn cofactor(monomial: &Monomial, divisor: &Monomial) -> Option<Monomial> {
    let mut rest = monomial.clone();
    for symbol in divisor {
        rest.remove(rest.iter().position(|other| other == symbol)?);
    }
    Some(rest)
}

pub(super) type Term = (Monomial, Table);

/// A derived clone would copy one symbol at a time.
#[inline]
fn copy((monomial, coefficient): &Term) -> Term {
    (Monomial::from_slice(monomial), coefficient.clone())
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Polynomial {
    /// Sorted by monomial, and none is zero.
    terms: Vec<Term>,
}

impl From<Table> for Polynomial {
    fn from(table: Table) -> Polynomial {
        Polynomial::term(Monomial::new(), table)
    }
}

impl From<i64> for Polynomial {
    fn from(constant: i64) -> Polynomial {
        Table::Same(constant).into()
    }
}

impl From<Symbol> for Polynomial {
    fn from(symbol: Symbol) -> Polynomial {
        Polynomial::term(smallvec![symbol], Table::Same(1))
    }
}

impl Polynomial {
    pub fn term(monomial: Monomial, coefficient: Table) -> Polynomial {
        Polynomial {
            terms: if coefficient == Table::Same(0) {
                Vec::new()
            } else {
                vec![(monomial, coefficient)]
            },
        }
    }

    /// `None` if the sum is too large to hold.
    pub fn sum(terms: impl IntoIterator<Item = Term>) -> Option<Polynomial> {
        let terms = terms.into_iter();
        let mut sum: Vec<Term> = Vec::with_capacity(terms.size_hint().0);
        for (monomial, coefficient) in terms {
            match sum.binary_search_by(|term| term.0.cmp(&monomial)) {
                Ok(place) => sum[place].1 = sum[place].1.plus(&coefficient)?,
                Err(place) => sum.insert(place, (monomial, coefficient)),
            }
        }
        sum.retain(|term| term.1 != Table::Same(0));
        (sum.len() <= MAX_TERMS).then_some(Polynomial { terms: sum })
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The terms that have an unknown.
    pub fn symbolic(&self) -> &[Term] {
        &self.terms[usize::from(self.terms.first().is_some_and(|term| term.0.is_empty()))..]
    }

    pub fn coefficient(&self, monomial: &[Symbol]) -> Table {
        let found = self.terms.iter().find(|term| term.0[..] == *monomial);
        found.map_or(Table::Same(0), |term| term.1.clone())
    }

    /// The part without unknowns.
    pub fn base(&self) -> Table {
        self.coefficient(&[])
    }

    pub fn concrete(&self) -> Option<Table> {
        self.symbolic().is_empty().then(|| self.base())
    }

    pub fn constant(&self) -> Option<i64> {
        self.concrete()?.constant()
    }

    pub fn filter(&self, keeps: impl Fn(&Term) -> bool) -> Polynomial {
        Polynomial {
            terms: self
                .terms
                .iter()
                .filter(|term| keeps(term))
                .map(copy)
                .collect(),
        }
    }

    pub fn with_base(&self, base: Table) -> Polynomial {
        let mut replaced = Polynomial::from(base);
        replaced.terms.extend_from_slice(self.symbolic());
        replaced
    }

    pub fn plus(&self, other: &Polynomial) -> Option<Polynomial> {
        self.plus_multiple(1, other)
    }

    pub fn minus(&self, other: &Polynomial) -> Option<Polynomial> {
        self.plus_multiple(-1, other)
    }

    fn plus_multiple(&self, scale: i64, other: &Polynomial) -> Option<Polynomial> {
        let mut terms = Vec::with_capacity(self.terms.len() + other.terms.len());
        let mut own = self.terms.iter().peekable();
        for (monomial, coefficient) in &other.terms {
            while let Some(earlier) = own.next_if(|term| term.0 < *monomial) {
                terms.push(copy(earlier));
            }
            let mut sum = coefficient.times(&Table::Same(scale))?;
            if let Some(like) = own.next_if(|term| term.0 == *monomial) {
                sum = like.1.plus(&sum)?;
            }
            if sum.constant() != Some(0) {
                terms.push((Monomial::from_slice(monomial), sum));
            }
        }
        terms.extend(own.map(copy));
        (terms.len() <= MAX_TERMS).then_some(Polynomial { terms })
    }

    pub fn scaled(&self, scale: &Table) -> Option<Polynomial> {
        let mut terms = Vec::with_capacity(self.terms.len());
        for (monomial, coefficient) in &self.terms {
            terms.push((monomial.clone(), coefficient.times(scale)?));
        }
        Polynomial::sum(terms)
    }

    pub fn times(&self, other: &Polynomial, symbols: &Symbols) -> Option<Polynomial> {
        let mut terms = Vec::new();
        for (left, a) in &self.terms {
            for (right, b) in &other.terms {
                let mut monomial: Monomial = left.iter().chain(right).copied().collect();
                monomial.sort_unstable();
                // A truth value is its own square.
                monomial.dedup_by(|x, y| x == y && symbols[*x].range == Interval::new(0, 1));
                (monomial.len() <= MAX_DEGREE).then_some(())?;
                terms.push((monomial, a.times(b)?));
            }
        }
        Polynomial::sum(terms)
    }

    pub fn substituted(&self, symbol: Symbol, value: i64) -> Option<Polynomial> {
        let mut terms = Vec::new();
        for (monomial, coefficient) in &self.terms {
            let rest: Monomial = monomial
                .iter()
                .copied()
                .filter(|&other| other != symbol)
                .collect();
            let scale = value.checked_pow((monomial.len() - rest.len()) as u32)?;
            terms.push((rest, coefficient.times(&Table::Same(scale))?));
        }
        Polynomial::sum(terms)
    }

    /// The greatest common divisor of the coefficients of its unknowns. 0 if it has none.
    pub fn stride(&self) -> u64 {
        self.symbolic()
            .iter()
            .fold(0, |stride, term| gcd(term.1.factor(), stride))
    }

    /// Who has the same value for it.
    pub fn scope(&self, symbols: &Symbols) -> Scope {
        let of_term = |(monomial, coefficient): &Term| match coefficient {
            Table::Same(_) => monomial_scope(monomial, symbols),
            Table::Each(_) => Scope::Thread,
        };
        self.terms.iter().map(of_term).max().unwrap_or(Scope::Grid)
    }

    /// Its range in each thread.
    pub fn ranges(&self, symbols: &Symbols) -> Ranges {
        Ranges::of_sum(&self.terms, |symbol| Ranges::Same(symbols[symbol].range))
    }

    /// Over all threads.
    pub fn range(&self, symbols: &Symbols) -> Interval {
        let of_term = |term: &Term| monomial_range(&term.0, symbols).times(term.1.range());
        self.terms
            .iter()
            .map(of_term)
            .fold(Interval::exactly(0), Interval::plus)
    }

    pub fn differs_by_thread(&self) -> bool {
        self.terms.iter().any(|term| term.1.constant().is_none())
    }
}
