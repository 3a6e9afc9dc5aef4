//! Unrolled code repeats an access at other offsets. Two that lie apart still do when both move by the same amount.

use super::polynomial::Polynomial;
use super::record::Record;
use crate::threads::ThreadSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// All that says which bytes an access touches, but for a constant offset.
#[derive(PartialEq, Eq, Hash)]
struct Pattern {
    address: Polynomial,
    is_exact: bool,
    bytes: i64,
    threads: ThreadSet,
    constraints: Vec<Polynomial>,
}

/// The patterns of two accesses by number, and how far the second lies beyond the first.
pub(super) type Layout = ([usize; 2], i64);

#[derive(Default)]
pub(super) struct Patterns {
    numbers: FxHashMap<Pattern, usize>,
    pub apart_in_block: FxHashSet<Layout>,
    pub apart_across_blocks: FxHashSet<Layout>,
}

impl Patterns {
    pub fn layout(&mut self, pair: [&Record; 2]) -> Option<Layout> {
        let [first, second] =
            pair.map(|record| *record.pattern.get_or_init(|| self.classify(record)));
        let ((first, start), (second, end)) = first.zip(second)?;
        Some(([first, second], end.checked_sub(start)?))
    }

    fn classify(&mut self, record: &Record) -> Option<(usize, i64)> {
        // An exchange can keep accesses apart for a reason that their addresses do not show.
        record.exchanges.is_empty().then_some(())?;
        let offset = record.address.base().at(0);
        let pattern = Pattern {
            address: record.address.minus(&offset.into())?,
            is_exact: record.is_exact,
            bytes: record.bytes,
            threads: record.bounds.threads.clone(),
            constraints: record.bounds.constraints.clone(),
        };
        let next = self.numbers.len();
        Some((*self.numbers.entry(pattern).or_insert(next), offset))
    }
}
