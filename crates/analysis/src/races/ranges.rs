//! An interval for each thread of the block.

use super::polynomial::{Symbol, Table, Term};
use std::rc::Rc;
use syncwise_ir::Interval;

#[derive(Clone)]
pub(super) enum Ranges {
    Same(Interval),
    /// One interval, moved by each thread's entry. Most addresses are so.
    Shifted(Interval, Table),
    Each(Rc<[Interval]>),
}

impl Ranges {
    /// Of a sum of terms, given those of each symbol.
    pub fn of_sum<'t>(
        terms: impl IntoIterator<Item = &'t Term>,
        of_symbol: impl Fn(Symbol) -> Ranges,
    ) -> Ranges {
        let (mut common, mut base) = (Interval::exactly(0), Table::Same(0));
        let mut varying: Option<Ranges> = None;
        for (monomial, coefficient) in terms {
            if monomial.is_empty() {
                base = coefficient.clone();
                continue;
            }
            let mut product = Ranges::shifted(Interval::exactly(0), coefficient.clone());
            for &symbol in monomial {
                product = product.zip(&of_symbol(symbol), Interval::times);
            }
            match (product, &varying) {
                (Ranges::Same(range), _) => common = common.plus(range),
                (product, None) => varying = Some(product),
                (product, Some(sum)) => varying = Some(sum.zip(&product, Interval::plus)),
            }
        }
        let fixed = Ranges::shifted(common, base);
        match varying {
            Some(sum) => sum.zip(&fixed, Interval::plus),
            None => fixed,
        }
    }

    fn shifted(range: Interval, table: Table) -> Ranges {
        match table.constant() {
            Some(by) => Ranges::Same(range.plus(Interval::exactly(by))),
            None => Ranges::Shifted(range, table),
        }
    }

    /// 1 if it is the same for all threads.
    pub fn count(&self) -> usize {
        match self {
            Ranges::Same(_) => 1,
            Ranges::Shifted(_, table) => table.entries().len(),
            Ranges::Each(ranges) => ranges.len(),
        }
    }

    #[inline]
    pub fn at(&self, thread: usize) -> Interval {
        match self {
            Ranges::Same(range) => *range,
            Ranges::Shifted(range, table) => range.plus(Interval::exactly(table.at(thread))),
            Ranges::Each(ranges) => ranges[thread],
        }
    }

    pub fn from_fn(count: usize, range: impl Fn(usize) -> Interval) -> Ranges {
        if count == 1 {
            return Ranges::Same(range(0));
        }
        let ranges: Rc<[Interval]> = (0..count).map(range).collect();
        match ranges.iter().all(|&range| range == ranges[0]) {
            true => Ranges::Same(ranges[0]),
            false => Ranges::Each(ranges),
        }
    }

    fn zip(&self, other: &Ranges, apply: impl Fn(Interval, Interval) -> Interval) -> Ranges {
        let count = self.count().max(other.count());
        match (self, other) {
            (Ranges::Same(a), Ranges::Same(b)) => Ranges::Same(apply(*a, *b)),
            _ => Ranges::from_fn(count, |thread| apply(self.at(thread), other.at(thread))),
        }
    }
}
