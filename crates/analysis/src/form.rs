//! A value as a constant, plus a table over the threads, plus multiples of unknowns.

use crate::threads::{Agreement, TableId, Threads};
use smallvec::SmallVec;
use syncwise_ir::{Interval, LoopId, Value, signed};

/// An unknown is named by the instruction that introduced it.
pub(crate) type Term = (Value, i64);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Form {
    pub constant: i64,
    /// Its first entry is 0.
    pub table: Option<TableId>,
    /// Sorted by unknown.
    pub terms: SmallVec<[Term; 2]>,
}

/// What something is a multiple of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Multiple {
    /// 0 for the number zero.
    pub factor: u64,
    pub of_block_width: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Unknown {
    pub agreement: Agreement,
    pub multiple: Multiple,
    pub range: Interval,
    /// The innermost loop in which it changes.
    pub home: Option<LoopId>,
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Multiple {
    pub const ZERO: Multiple = Multiple {
        factor: 0,
        of_block_width: true,
    };
    pub const ONE: Multiple = Multiple::of(1);

    pub const fn of(factor: u64) -> Multiple {
        Multiple {
            factor,
            of_block_width: factor == 0,
        }
    }

    pub fn common(self, other: Multiple) -> Multiple {
        Multiple {
            factor: gcd(self.factor, other.factor),
            of_block_width: self.of_block_width && other.of_block_width,
        }
    }

    pub fn times(self, other: Multiple) -> Multiple {
        let product = self
            .factor
            .checked_mul(other.factor)
            .filter(|&product| product < 1 << 31);
        // A large factor means wrapping, which only powers of two survive.
        let twos = || 1 << (self.factor.trailing_zeros() + other.factor.trailing_zeros()).min(30);
        Multiple {
            factor: product.unwrap_or_else(twos),
            of_block_width: self.of_block_width || other.of_block_width,
        }
    }
}

/// How forms read a value's bits: words as signed, narrower values as unsigned.
pub(crate) fn reading(value: u64, bits: u8) -> i64 {
    if bits >= 32 {
        signed(value, bits)
    } else {
        value as i64
    }
}

impl Form {
    pub fn constant(constant: i64) -> Form {
        Form {
            constant,
            ..Form::default()
        }
    }

    pub fn unknown(value: Value) -> Form {
        Form {
            terms: [(value, 1)].into_iter().collect(),
            ..Form::default()
        }
    }

    pub fn tabulate(threads: &mut Threads, entry: impl Fn(&Threads, usize) -> i64) -> Form {
        let constant = entry(threads, 0);
        let entries: Vec<i64> = (0..threads.count)
            .map(|thread| entry(threads, thread).wrapping_sub(constant))
            .collect();
        let table = entries
            .iter()
            .any(|&entry| entry != 0)
            .then(|| threads.intern(entries));
        Form {
            constant,
            table,
            ..Form::default()
        }
    }

    pub fn is_concrete(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn as_constant(&self) -> Option<i64> {
        (self.is_concrete() && self.table.is_none()).then_some(self.constant)
    }

    /// The part without unknowns, for one thread.
    pub fn at(&self, threads: &Threads, thread: usize) -> i64 {
        self.constant
            .wrapping_add(self.table.map_or(0, |table| threads.table(table)[thread]))
    }

    pub fn concrete_part(&self) -> Form {
        Form {
            terms: SmallVec::new(),
            ..*self
        }
    }

    pub fn concrete_range(&self, threads: &Threads) -> Interval {
        let count = if self.table.is_some() {
            threads.count
        } else {
            1
        };
        (1..count).fold(Interval::exactly(self.constant), |range, thread| {
            range.hull(Interval::exactly(self.at(threads, thread)))
        })
    }

    /// `self + scale * other`, in a word of `bits`.
    pub fn plus(&self, scale: i64, other: &Form, bits: u8, threads: &mut Threads) -> Form {
        let sum = |a: i64, b: i64| signed(a.wrapping_add(b.wrapping_mul(scale)) as u64, bits);
        let mut result = match (self.table, other.table) {
            (table, None)
                if table.is_none()
                    || (self.constant.abs_diff(0) | other.constant.abs_diff(0)) < 1 << 20
                        && scale.abs_diff(0) == 1 =>
            {
                Form {
                    constant: sum(self.constant, other.constant),
                    table,
                    ..Form::default()
                }
            }
            _ => Form::tabulate(threads, |threads, thread| {
                sum(self.at(threads, thread), other.at(threads, thread))
            }),
        };
        result.terms = self.terms.clone();
        for &(unknown, coefficient) in &other.terms {
            match result.terms.binary_search_by_key(&unknown, |term| term.0) {
                Ok(place) => result.terms[place].1 = sum(result.terms[place].1, coefficient),
                Err(place) => result.terms.insert(place, (unknown, sum(0, coefficient))),
            }
        }
        result.terms.retain(|term| term.1 != 0);
        result
    }

    /// Whether nothing in it is subtracted. With unknowns that are indices, it is then not negative.
    pub fn only_adds(&self, threads: &Threads) -> bool {
        self.terms.iter().all(|term| term.1 > 0) && self.concrete_range(threads).low >= 0
    }
}
