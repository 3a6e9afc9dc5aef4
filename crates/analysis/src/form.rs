//! A value as a constant, plus a table over the threads, plus multiples of unknowns.
//!
//! A form stands for an integer that never wraps. The value's bits are that integer's low bits, and its
//! [`Fidelity`] says whether the two are equal outright.

use crate::threads::{Agreement, TableId, Threads};
use cranelift_entity::entity_impl;
use smallvec::{SmallVec, smallvec};
use syncwise_ir::{Interval, LoopId, Value, signed};

/// An instruction's own unknown has that instruction's number. Others follow them.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct UnknownId(u32);
entity_impl!(UnknownId, "u");

impl From<Value> for UnknownId {
    fn from(value: Value) -> UnknownId {
        UnknownId(value.0)
    }
}

/// An unknown and its coefficient.
pub(crate) type Term = (UnknownId, i64);

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Form {
    pub constant: i64,
    /// Its first entry is 0.
    pub table: Option<TableId>,
    /// Sorted by unknown.
    pub terms: SmallVec<[Term; 2]>,
}

impl Clone for Form {
    /// The derived form copies one term at a time.
    #[inline]
    fn clone(&self) -> Form {
        Form {
            terms: SmallVec::from_slice(&self.terms),
            ..*self
        }
    }
}

/// Whether a form's integer is its value, read as signed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fidelity {
    #[default]
    Exact,
    /// It is, unless arithmetic on the kernel's arguments overflowed. That may be assumed only where it is read as signed.
    UnlessOverflow,
    /// They may differ by a multiple of the word's size.
    Wrapped,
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

/// No factor is larger than two to this power, so each divides a word's size or is far below it.
pub(crate) const MAX_FACTOR_BITS: u32 = 30;

#[inline]
pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    match b {
        0 => a,
        // This spares nearly all divisions.
        _ if b.is_power_of_two() => 1 << (a | b).trailing_zeros(),
        _ => gcd(b, a % b),
    }
}

/// The greatest common divisor of some numbers.
pub(crate) fn common_factor(numbers: &[i64]) -> u64 {
    let mut factor = 0;
    for (place, number) in numbers.iter().enumerate() {
        factor = gcd(number.unsigned_abs(), factor);
        if factor.is_power_of_two() {
            let bits = numbers[place..]
                .iter()
                .fold(0, |bits, number| bits | number);
            return gcd(bits as u64, factor);
        }
    }
    factor
}

impl Multiple {
    pub const ZERO: Multiple = Multiple::of(0);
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

    /// For a number that is a multiple of each.
    pub fn both(self, other: Multiple) -> Multiple {
        let shared = gcd(self.factor, other.factor).max(1);
        Multiple {
            factor: self.factor / shared,
            ..self
        }
        .times(other)
    }

    pub fn times(self, other: Multiple) -> Multiple {
        let product = self
            .factor
            .checked_mul(other.factor)
            .filter(|&product| product <= 1 << MAX_FACTOR_BITS);
        let twos = self.factor.trailing_zeros() + other.factor.trailing_zeros();
        Multiple {
            factor: product.unwrap_or(1 << twos.min(MAX_FACTOR_BITS)),
            of_block_width: self.of_block_width || other.of_block_width,
        }
    }

    /// The part of the factor that survives wrapping.
    pub fn power_of_two(self) -> u64 {
        1 << self.factor.trailing_zeros().min(MAX_FACTOR_BITS)
    }
}

/// The quotient, rounded down. The divisor is positive.
#[inline]
pub(crate) fn floor_quotient(number: i64, divisor: i64) -> i64 {
    match divisor.count_ones() {
        1 => number >> divisor.trailing_zeros(),
        _ => number.div_euclid(divisor),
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

    pub fn unknown(id: impl Into<UnknownId>) -> Form {
        Form {
            terms: smallvec![(id.into(), 1)],
            ..Form::default()
        }
    }

    pub fn tabulate(threads: &mut Threads, entry: impl Fn(&Threads, usize) -> i64) -> Form {
        let constant = entry(threads, 0);
        let entries: Vec<i64> = (0..threads.count)
            .map(|thread| entry(threads, thread).wrapping_sub(constant))
            .collect();
        let table = threads.intern(entries);
        Form {
            constant,
            table,
            ..Form::default()
        }
    }

    /// A function of the part without unknowns.
    pub fn map_concrete(&self, threads: &mut Threads, apply: impl Fn(i64) -> i64) -> Form {
        let constant = apply(self.constant);
        let table = self.table.and_then(|table| {
            let wholes = threads
                .table(table)
                .iter()
                .map(|entry| entry.wrapping_add(self.constant));
            threads.intern(
                wholes
                    .map(|whole| apply(whole).wrapping_sub(constant))
                    .collect(),
            )
        });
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

    pub fn concrete_range(&self, threads: &Threads) -> Interval {
        let entries = self
            .table
            .map_or(Interval::exactly(0), |table| threads.summary(table).range);
        match (
            entries.low.checked_add(self.constant),
            entries.high.checked_add(self.constant),
        ) {
            (Some(low), Some(high)) => Interval::new(low, high),
            _ => Interval::UNBOUNDED,
        }
    }

    /// Adds an unknown that the form does not have yet.
    pub fn with_unknown(mut self, id: impl Into<UnknownId>) -> Form {
        let id = id.into();
        self.terms
            .insert(self.terms.partition_point(|term| term.0 < id), (id, 1));
        self
    }

    /// `self + scale * other`, unless a number in it would be too large to hold.
    pub fn plus(&self, scale: i64, other: &Form, threads: &mut Threads) -> Option<Form> {
        let scaled = other
            .concrete_range(threads)
            .times(Interval::exactly(scale));
        self.concrete_range(threads)
            .plus(scaled)
            .is_bounded()
            .then_some(())?;
        let mut sum = Form {
            constant: self.constant + other.constant * scale,
            table: match other.table {
                None => self.table,
                Some(_) if self.table.is_none() && scale == 1 => other.table,
                Some(table) => threads.sum(self.table, scale, table),
            },
            terms: SmallVec::from_slice(&self.terms),
        };
        for &(unknown, coefficient) in &other.terms {
            let added = coefficient.checked_mul(scale)?;
            match sum.terms.binary_search_by_key(&unknown, |term| term.0) {
                Ok(place) => sum.terms[place].1 = sum.terms[place].1.checked_add(added)?,
                Err(place) => sum.terms.insert(place, (unknown, added)),
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        Some(sum)
    }

    pub fn times(&self, scale: i64, threads: &mut Threads) -> Option<Form> {
        Form::default().plus(scale, self, threads)
    }
}
