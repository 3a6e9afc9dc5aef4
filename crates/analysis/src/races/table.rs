//! A number for each thread of the block.

use crate::form::common_factor;
use std::cell::OnceCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use syncwise_ir::Interval;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Table {
    Same(i64),
    Each(Rc<Entries>),
}

/// Numbers that are not all the same.
#[derive(Debug, Eq)]
pub(super) struct Entries {
    values: Vec<i64>,
    range: Interval,
    factor: OnceCell<u64>,
}

impl PartialEq for Entries {
    fn eq(&self, other: &Entries) -> bool {
        self.range == other.range && self.values == other.values
    }
}

impl Hash for Entries {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.range.hash(state);
    }
}

impl Table {
    fn of(values: Vec<i64>) -> Table {
        let (low, high) = values
            .iter()
            .fold((i64::MAX, i64::MIN), |(low, high), &value| {
                (low.min(value), high.max(value))
            });
        Table::spanning(Interval::new(low, high), values)
    }

    fn spanning(range: Interval, values: Vec<i64>) -> Table {
        if let Some(entry) = range.single() {
            return Table::Same(entry);
        }
        Table::Each(Rc::new(Entries {
            values,
            range,
            factor: OnceCell::new(),
        }))
    }

    /// As [`Table::map`], for a function that only rises or only falls.
    pub fn map_monotonic(&self, apply: impl Fn(i64) -> i64) -> Table {
        let Interval { low, high } = self.range();
        let range = Interval::exactly(apply(low)).hull(Interval::exactly(apply(high)));
        match range.single() {
            Some(entry) => Table::Same(entry),
            None => Table::spanning(
                range,
                self.entries().iter().map(|&entry| apply(entry)).collect(),
            ),
        }
    }

    pub fn from_fn(count: usize, entry: impl FnMut(usize) -> i64) -> Table {
        Table::of((0..count).map(entry).collect())
    }

    #[inline]
    pub fn at(&self, thread: usize) -> i64 {
        match self {
            Table::Same(entry) => *entry,
            Table::Each(entries) => entries.values[thread],
        }
    }

    pub fn entries(&self) -> &[i64] {
        match self {
            Table::Same(entry) => std::slice::from_ref(entry),
            Table::Each(entries) => &entries.values,
        }
    }

    #[inline]
    pub fn constant(&self) -> Option<i64> {
        match self {
            Table::Same(entry) => Some(*entry),
            Table::Each(_) => None,
        }
    }

    pub fn map(&self, apply: impl Fn(i64) -> i64) -> Table {
        match self {
            Table::Same(entry) => Table::Same(apply(*entry)),
            Table::Each(_) => Table::of(self.entries().iter().map(|&entry| apply(entry)).collect()),
        }
    }

    pub fn zip(&self, other: &Table, apply: impl Fn(i64, i64) -> i64) -> Table {
        match (self, other) {
            (_, &Table::Same(b)) => self.map(|a| apply(a, b)),
            (&Table::Same(a), _) => other.map(|b| apply(a, b)),
            _ => {
                let pairs = self.entries().iter().zip(other.entries());
                Table::of(pairs.map(|(&a, &b)| apply(a, b)).collect())
            }
        }
    }

    /// `None` if that may overflow.
    pub fn plus(&self, other: &Table) -> Option<Table> {
        let (a, b) = (self.range(), other.range());
        a.low.checked_add(b.low).and(a.high.checked_add(b.high))?;
        Some(match (self, other) {
            (table, Table::Same(0)) | (Table::Same(0), table) => table.clone(),
            (table, Table::Same(more)) | (Table::Same(more), table) => {
                table.map_monotonic(|entry| entry.wrapping_add(*more))
            }
            _ => self.zip(other, i64::wrapping_add),
        })
    }

    /// `None` if that may overflow.
    pub fn times(&self, other: &Table) -> Option<Table> {
        let (a, b) = (self.range(), other.range());
        for end in [a.low, a.high] {
            end.checked_mul(b.low).and(end.checked_mul(b.high))?;
        }
        Some(match (self, other) {
            (table, Table::Same(1)) | (Table::Same(1), table) => table.clone(),
            (table, Table::Same(scale)) | (Table::Same(scale), table) => {
                table.map_monotonic(|entry| entry.wrapping_mul(*scale))
            }
            _ => self.zip(other, i64::wrapping_mul),
        })
    }

    /// The greatest common divisor of its entries.
    pub fn factor(&self) -> u64 {
        let entries = match self {
            Table::Same(entry) => return entry.unsigned_abs(),
            Table::Each(entries) => entries,
        };
        *entries
            .factor
            .get_or_init(|| common_factor(&entries.values))
    }

    #[inline]
    pub fn range(&self) -> Interval {
        match self {
            Table::Same(entry) => Interval::exactly(*entry),
            Table::Each(entries) => entries.range,
        }
    }
}
