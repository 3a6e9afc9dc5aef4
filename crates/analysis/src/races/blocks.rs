//! Shows that two accesses by different blocks never touch the same byte: the address gives each block index away.

use super::Condition;
use super::digits::{Radix, symbolic_radices};
use super::overlap::{Side, are_separated, cancel};
use super::polynomial::{Monomial, Polynomial, Scope, Symbol, Symbols};

const MAX_DEPTH: u32 = 4;
/// How many splits are tried for one pair.
const MAX_SPLITS: u32 = 40;

struct Comparison<'a> {
    symbols: &'a Symbols,
    /// The block indices that may still differ where the accesses overlap.
    open: Vec<Symbol>,
    equal: Vec<Symbol>,
    /// What has been assumed, if anything may be.
    assumed: Option<Vec<Condition>>,
    splits_left: u32,
}

/// `indices` are `blockIdx` along each axis.
pub(super) fn are_apart(
    symbols: &Symbols,
    indices: &[Polynomial],
    sides: [Side; 2],
    is_exact: bool,
    assumes: Option<&mut Vec<Condition>>,
) -> bool {
    let mut open: Vec<Symbol> = indices
        .iter()
        .flat_map(Polynomial::symbolic)
        .map(|term| term.0[0])
        .collect();
    let fixed = |side: &Side, index: Symbol| side.bounds.range(&index.into(), symbols).single();
    let equal = open
        .extract_if(.., |&mut index| {
            fixed(&sides[0], index).is_some_and(|one| fixed(&sides[1], index) == Some(one))
        })
        .collect();
    let mut comparison = Comparison {
        symbols,
        open,
        equal,
        assumed: None,
        splits_left: MAX_SPLITS,
    };
    if !is_exact {
        return comparison.open.is_empty();
    }
    if comparison.settles(&sides)
        || are_separated(
            &cancel(sides.clone(), |symbol| symbols[symbol].scope == Scope::Grid),
            symbols,
            Scope::Grid,
        )
    {
        return true;
    }
    let Some(assumes) = assumes else { return false };
    (comparison.assumed, comparison.splits_left) = (Some(Vec::new()), MAX_SPLITS);
    let is_settled = comparison.settles(&sides);
    comparison
        .assumed
        .into_iter()
        .flatten()
        .for_each(|condition| condition.add_to(assumes));
    is_settled
}

impl Comparison<'_> {
    fn settles(&mut self, sides: &[Side; 2]) -> bool {
        while !self.open.is_empty() && self.finds_an_index(sides, MAX_DEPTH) {}
        self.open.is_empty()
    }

    fn is_common(&self, symbol: Symbol) -> bool {
        self.symbols[symbol].scope == Scope::Grid || self.equal.contains(&symbol)
    }

    /// Whether an overlap implies that one more index is the same in both blocks.
    fn finds_an_index(&mut self, sides: &[Side; 2], depth: u32) -> bool {
        let sides = cancel(sides.clone(), |symbol| self.is_common(symbol));
        let mentions = |side: &Side, index: &Symbol| {
            side.address
                .symbolic()
                .iter()
                .any(|term| term.0.contains(index))
        };
        if !self
            .open
            .iter()
            .any(|index| sides.iter().all(|side| mentions(side, index)))
        {
            return false;
        }
        if let Some(index) = self.bare_index(&sides) {
            self.open.retain(|&other| other != index);
            self.equal.push(index);
            return true;
        }
        for radix in self.radices(&sides) {
            if depth == 0 || self.splits_left == 0 {
                break;
            }
            self.splits_left -= 1;
            let before = self.assumed.clone();
            let parts = radix.split(&sides, self.symbols, self.assumed.as_mut());
            let is_smaller = |part: &&[Side; 2]| part[0].address != sides[0].address;
            if parts
                .iter()
                .flatten()
                .filter(is_smaller)
                .any(|part| self.finds_an_index(part, depth - 1))
            {
                return true;
            }
            self.assumed = before;
        }
        false
    }

    /// Where both are one multiple of an index, plus one constant.
    fn bare_index(&self, [a, b]: &[Side; 2]) -> Option<Symbol> {
        let [(monomial, coefficient)] = a.address.symbolic() else {
            return None;
        };
        let is_spread = coefficient.constant()?.unsigned_abs() >= a.bytes.max(b.bytes) as u64;
        let is_alike = a.address == b.address && !a.address.differs_by_thread();
        monomial.first().copied().filter(|index| {
            monomial.len() == 1 && self.open.contains(index) && is_spread && is_alike
        })
    }

    fn radices(&self, sides: &[Side; 2]) -> Vec<Radix> {
        let mut radices =
            symbolic_radices(sides, |symbol| self.symbols[symbol].scope == Scope::Grid);
        let terms = sides.iter().flat_map(|side| side.address.terms());
        let mut factors: Vec<i64> = terms
            .filter_map(|term| i64::try_from(term.1.factor()).ok())
            .filter(|&factor| factor > 1)
            .collect();
        factors.sort_unstable_by(|a, b| b.cmp(a));
        factors.dedup();
        for cuts_base in [false, true] {
            radices.extend(factors.iter().map(|&factor| Radix {
                monomial: Monomial::new(),
                factor,
                cuts_base,
            }));
        }
        radices
    }
}
