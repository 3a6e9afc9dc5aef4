//! Intervals of integers. A bound at `i64::MIN` or `i64::MAX` stands for no bound, and arithmetic keeps it so.

use crate::mask;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    pub const UNBOUNDED: Interval = Interval::all(64);

    #[inline]
    pub const fn new(low: i64, high: i64) -> Interval {
        Interval { low, high }
    }

    #[inline]
    pub const fn exactly(value: i64) -> Interval {
        Interval::new(value, value)
    }

    /// Every value of a width. Words of 32 bits or more are read as signed, narrower ones as unsigned.
    #[inline]
    pub const fn all(bits: u8) -> Interval {
        match bits {
            0 => Interval::exactly(0),
            1..32 => Interval::new(0, mask(bits) as i64),
            _ => Interval::new(i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
        }
    }

    #[inline]
    pub fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    #[inline]
    pub fn is_bounded(self) -> bool {
        self.low > i64::MIN && self.high < i64::MAX
    }

    /// Whether a value of this width holds each of these integers as it is.
    #[inline]
    pub fn fits(self, bits: u8) -> bool {
        self.is_bounded() && Interval::all(bits).covers(self)
    }

    #[inline]
    pub fn hull(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// An empty overlap means dead code, where either answer will do.
    #[inline]
    pub fn within(self, other: Interval) -> Interval {
        let common = Interval::new(self.low.max(other.low), self.high.min(other.high));
        if common.low <= common.high {
            common
        } else {
            self
        }
    }

    #[inline]
    pub fn overlaps(self, other: Interval) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    #[inline]
    pub fn covers(self, other: Interval) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    #[inline]
    pub fn plus(self, other: Interval) -> Interval {
        let sum = |a: i64, b: i64, endless: i64| {
            if a == endless || b == endless {
                endless
            } else {
                a.saturating_add(b)
            }
        };
        Interval::new(
            sum(self.low, other.low, i64::MIN),
            sum(self.high, other.high, i64::MAX),
        )
    }

    #[inline]
    pub fn times(self, other: Interval) -> Interval {
        let product = |a: i64, b: i64| {
            let exact = a.saturating_mul(b);
            Interval::exactly(if exact == -i64::MAX { i64::MIN } else { exact })
        };
        let with = |a: i64| product(a, other.low).hull(product(a, other.high));
        match self.single() {
            Some(factor) => with(factor),
            None => with(self.low).hull(with(self.high)),
        }
    }

    #[inline]
    pub fn negated(self) -> Interval {
        self.times(Interval::exactly(-1))
    }
}
