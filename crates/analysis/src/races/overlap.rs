//! Shows that two accesses by different threads of one block never touch the same byte.

use super::Condition;
use super::bounds::Bounds;
use super::digits::symbolic_radices;
use super::polynomial::{Polynomial, Scope, Symbol, Symbols, Table, Term, monomial_scope};
use crate::form::{floor_quotient, gcd};
use syncwise_ir::Interval;

/// A block-uniform symbol with at most this many values is tried value by value.
const MAX_CASE_VALUES: i64 = 4;
const MAX_CASE_DEPTH: u32 = 3;

#[derive(Clone)]
pub(super) struct Side<'a> {
    pub address: Polynomial,
    pub bytes: i64,
    pub bounds: &'a Bounds,
}

impl Side<'_> {
    /// The terms that can change the address's remainder.
    fn terms_left(&self, modulus: i64) -> impl Iterator<Item = &Term> {
        self.address.terms().iter().filter(move |term| {
            modulus == 0 || term.0.is_empty() || !term.1.factor().is_multiple_of(modulus as u64)
        })
    }

    /// The bytes that any thread may touch.
    pub fn hull(&self, symbols: &Symbols) -> Interval {
        let starts = self.bounds.range(&self.address, symbols);
        starts.plus(Interval::new(0, self.bytes - 1))
    }
}

/// The bytes that one thread may touch. Spans with different keys never meet.
#[derive(Clone, Copy)]
struct Span {
    key: i64,
    first: i64,
    last: i64,
    thread: u16,
}

pub(super) struct Pairing<'a> {
    pub symbols: &'a Symbols,
    pub is_exact: bool,
    /// Whether something orders the first access, by one thread, before the second, by another.
    pub is_ordered: &'a dyn Fn(usize, usize) -> bool,
    pub assumes: Option<&'a mut Vec<Condition>>,
}

/// Takes away the terms that have the same value on both sides.
pub(super) fn cancel<'a>(
    [a, b]: [Side<'a>; 2],
    is_common: impl Fn(Symbol) -> bool,
) -> [Side<'a>; 2] {
    let is_shared = |term: &Term, other: &Polynomial| {
        !term.0.is_empty()
            && term.1.constant().is_some()
            && term.0.iter().all(|&symbol| is_common(symbol))
            && other.terms().contains(term)
    };
    let addresses = [
        a.address.filter(|term| !is_shared(term, &b.address)),
        b.address.filter(|term| !is_shared(term, &a.address)),
    ];
    let [first, second] = addresses;
    [
        Side {
            address: first,
            ..a
        },
        Side {
            address: second,
            ..b
        },
    ]
}

/// Whether all of one access lies below all of the other, in any two threads that share the symbols of `scope`.
pub(super) fn are_separated(sides: &[Side; 2], symbols: &Symbols, scope: Scope) -> bool {
    let is_common = |term: &Term| {
        !term.0.is_empty()
            && term.1.constant().is_some()
            && monomial_scope(&term.0, symbols) <= scope
    };
    // A border that both know is taken from one side, and the other side's tests must keep it away.
    let stays_below = |lower: &Side, upper: &Side| {
        let border = |side: &Side, end: fn(Interval) -> i64| {
            let own = side
                .bounds
                .range(&side.address.filter(|term| !is_common(term)), symbols);
            Interval::exactly(end(own))
                .fits(62)
                .then(|| side.address.filter(is_common).plus(&end(own).into()))?
        };
        let gap = |low: &Polynomial, high: &Polynomial| high.minus(low)?.minus(&lower.bytes.into());
        let under_start =
            border(upper, |range| range.low).and_then(|start| gap(&lower.address, &start));
        let over_end =
            || border(lower, |range| range.high).and_then(|end| gap(&end, &upper.address));
        under_start.is_some_and(|gap| lower.bounds.is_natural(&gap, symbols, None))
            || over_end().is_some_and(|gap| upper.bounds.is_natural(&gap, symbols, None))
    };
    stays_below(&sides[0], &sides[1]) || stays_below(&sides[1], &sides[0])
}

impl Pairing<'_> {
    pub fn are_apart(&mut self, a: Side, b: Side) -> bool {
        self.are_apart_by_cases([a, b], MAX_CASE_DEPTH)
    }

    fn is_common(&self, symbol: Symbol) -> bool {
        self.symbols[symbol].scope <= Scope::Block
    }

    fn are_apart_by_cases(&mut self, whole: [Side; 2], depth: u32) -> bool {
        let sides = cancel(whole, |symbol| self.is_common(symbol));
        let [a, b] = sides.each_ref().map(|side| side.hull(self.symbols));
        if self.is_exact && !a.overlaps(b) {
            return true;
        }
        if self.never_meet(&sides, &self.selectors(&sides)) {
            return true;
        }
        let is_symbolic = sides.iter().any(|side| side.address.concrete().is_none());
        if self.is_exact
            && (is_symbolic
                || !sides[0].bounds.constraints.is_empty()
                || !sides[1].bounds.constraints.is_empty())
        {
            let is_settled = are_separated(&sides, self.symbols, Scope::Block)
                || self.differ_in_a_digit(&sides, false);
            if is_settled {
                return true;
            }
        }
        if let Some(symbol) = self.case_symbol(&sides).filter(|_| depth > 0) {
            let range = self.symbols[symbol].range;
            return (range.low..=range.high).all(|value| {
                let [Some(a), Some(b)] = sides.clone().map(|side| {
                    Some(Side {
                        address: side.address.substituted(symbol, value)?,
                        ..side
                    })
                }) else {
                    return false;
                };
                self.are_apart_by_cases([a, b], depth - 1)
            });
        }
        self.is_exact && self.assumes.is_some() && self.differ_in_a_digit(&sides, true)
    }

    fn case_symbol(&self, sides: &[Side; 2]) -> Option<Symbol> {
        let mut used = sides
            .iter()
            .flat_map(|side| side.address.symbolic())
            .flat_map(|term| term.0.iter().copied());
        used.find(|&symbol| {
            let range = self.symbols[symbol].range;
            self.is_common(symbol) && range.fits(32) && range.high - range.low < MAX_CASE_VALUES
        })
    }

    /// Where both are made only by threads for which a table equals one uniform value, those tables.
    fn selectors(&self, [a, b]: &[Side; 2]) -> [Table; 2] {
        let equalities = |side: &Side| {
            let constraints = &side.bounds.constraints;
            let is_zero =
                |pair: &&[Polynomial]| pair[0].plus(&pair[1]) == Some(Polynomial::default());
            let zeros = constraints
                .windows(2)
                .filter(is_zero)
                .map(|pair| (pair[0].with_base(Table::Same(0)), pair[0].base()));
            zeros
                .filter(|(uniform, table)| {
                    uniform.scope(self.symbols) <= Scope::Block && table.constant().is_none()
                })
                .collect::<Vec<_>>()
        };
        let theirs = equalities(b);
        let shared = equalities(a).into_iter().find_map(|(uniform, table)| {
            Some([
                table,
                theirs.iter().find(|other| other.0 == uniform)?.1.clone(),
            ])
        });
        shared.unwrap_or([Table::Same(0), Table::Same(0)])
    }

    fn differ_in_a_digit(&mut self, sides: &[Side; 2], may_assume: bool) -> bool {
        for radix in symbolic_radices(sides, |symbol| self.is_common(symbol)) {
            let mut assumed = Vec::new();
            let Some([highs, lows]) =
                radix.split(sides, self.symbols, may_assume.then_some(&mut assumed))
            else {
                continue;
            };
            let highs = cancel(highs, |symbol| self.is_common(symbol));
            let stride = gcd(highs[0].address.stride(), highs[1].address.stride()) as i64;
            let rows = highs.each_ref().map(|side| {
                side.address
                    .base()
                    .map(|row| row.checked_rem_euclid(stride).unwrap_or(row))
            });
            let no_keys = [Table::Same(0), Table::Same(0)];
            if self.never_meet(&lows, &rows) || self.never_meet(&highs, &no_keys) {
                if let Some(assumes) = &mut self.assumes {
                    assumed
                        .into_iter()
                        .for_each(|condition| condition.add_to(assumes));
                }
                return true;
            }
        }
        false
    }

    /// Tries each thread's interval of bytes, and then its interval of remainders for each stride.
    fn never_meet(&self, sides: &[Side; 2], keys: &[Table; 2]) -> bool {
        let mut factors: Vec<u64> = sides
            .iter()
            .flat_map(|side| side.address.symbolic())
            .map(|term| term.1.factor())
            .collect();
        factors.sort_unstable_by(|a, b| b.cmp(a));
        let mut moduli = vec![0];
        for factor in factors {
            // Wrapping keeps only the remainders by powers of two.
            let factor = if self.is_exact {
                factor
            } else {
                1 << factor.trailing_zeros().min(30)
            };
            moduli.push(gcd(moduli[moduli.len() - 1], factor));
        }
        moduli.dedup();
        moduli.retain(|&modulus| modulus != 1 && modulus < 1 << 40);
        let is_one_access = std::ptr::eq(sides[0].bounds, sides[1].bounds)
            && (&sides[0].address, sides[0].bytes, &keys[0])
                == (&sides[1].address, sides[1].bytes, &keys[1]);
        moduli.into_iter().any(|modulus| {
            let modulus = modulus as i64;
            if self.collide_early(sides, keys, modulus) {
                return false;
            }
            let spans = |number: usize| self.spans(&sides[number], &keys[number], modulus);
            let Some(first) = spans(0) else { return false };
            let are_apart = |second: &[Span]| {
                (self.is_exact || fit_one_word(&first, second))
                    && !self.have_conflict([&first, second])
            };
            match is_one_access {
                true => are_apart(&first),
                false => spans(1).is_some_and(|second| are_apart(&second)),
            }
        })
    }

    /// Spans that are too wide to tell anything nearly always show it in the outermost threads, which spares the others.
    fn collide_early(&self, sides: &[Side; 2], keys: &[Table; 2], modulus: i64) -> bool {
        let outermost = |number: usize| {
            let side = &sides[number];
            let thread = side.bounds.threads.ends()?[number];
            let starts = side
                .bounds
                .range_in(thread, side.terms_left(modulus), self.symbols);
            let (bytes, _) = remainders(starts.plus(Interval::new(0, side.bytes - 1)), modulus)?;
            Some((thread, bytes))
        };
        outermost(0)
            .zip(outermost(1))
            .is_some_and(|((a, mine), (b, theirs))| {
                keys[0].at(a) == keys[1].at(b) && mine.overlaps(theirs) && !(self.is_ordered)(a, b)
            })
    }

    /// In the order of their starts. With a modulus of 0, of the addresses themselves.
    fn spans(&self, side: &Side, keys: &Table, modulus: i64) -> Option<Vec<Span>> {
        let ranges = side.bounds.ranges(side.terms_left(modulus), self.symbols);
        let mut spans = Vec::with_capacity(side.bounds.threads.len());
        for thread in side.bounds.threads.iter() {
            let span = |bytes: Interval| Span {
                key: keys.at(thread),
                first: bytes.low,
                last: bytes.high,
                thread: thread as u16,
            };
            let bytes = ranges.at(thread).plus(Interval::new(0, side.bytes - 1));
            let (bytes, wrapped) = remainders(bytes, modulus)?;
            if let Some(wrapped) = wrapped {
                spans.push(span(wrapped));
            }
            spans.push(span(bytes));
        }
        if !spans.is_sorted_by_key(Span::start) {
            // This sort is linear on the rising runs that threads mostly make.
            spans.sort_by_key(Span::start);
        }
        Some(spans)
    }

    /// Sweeps over both lists in order, keeping the spans of each that have not ended.
    fn have_conflict(&self, lists: [&[Span]; 2]) -> bool {
        let mut open: [Vec<Span>; 2] = Default::default();
        let mut places = [0, 0];
        loop {
            let side = match (lists[0].get(places[0]), lists[1].get(places[1])) {
                (Some(a), Some(b)) => usize::from(b.start() < a.start()),
                (Some(_), None) => 0,
                (None, Some(_)) => 1,
                (None, None) => return false,
            };
            let span = lists[side][places[side]];
            places[side] += 1;
            let others = &mut open[1 - side];
            others.retain(|other| other.key == span.key && other.last >= span.first);
            let is_ordered = |other: &Span| {
                let [first, second] = if side == 0 {
                    [&span, other]
                } else {
                    [other, &span]
                };
                (self.is_ordered)(first.thread.into(), second.thread.into())
            };
            if !others.iter().all(is_ordered) {
                return true;
            }
            open[side].push(span);
        }
    }
}

/// The remainders that some bytes leave, and those that wrap round to 0. A modulus of 0 leaves them as they are.
#[inline]
fn remainders(bytes: Interval, modulus: i64) -> Option<(Interval, Option<Interval>)> {
    if modulus == 0 {
        return Some((bytes, None));
    }
    bytes.fits(62).then_some(())?;
    if bytes.high - bytes.low >= modulus {
        return Some((Interval::new(0, modulus - 1), None));
    }
    let remainder = |place: i64| place - floor_quotient(place, modulus) * modulus;
    let (first, last) = (remainder(bytes.low), remainder(bytes.high));
    Some(match first <= last {
        true => (Interval::new(first, last), None),
        false => (
            Interval::new(first, modulus - 1),
            Some(Interval::new(0, last)),
        ),
    })
}

impl Span {
    fn start(&self) -> (i64, i64) {
        (self.key, self.first)
    }
}

/// Whether addresses that are known only in their low 32 bits cannot wrap round onto each other.
fn fit_one_word(first: &[Span], second: &[Span]) -> bool {
    let each = first.iter().chain(second);
    let hull = each
        .map(|span| Interval::new(span.first, span.last))
        .reduce(Interval::hull);
    hull.is_none_or(|hull| hull.fits(62) && hull.high - hull.low < 1 << 31)
}
