//! Exchanges between partners, as in a bitonic sort or a butterfly.
//!
//! A test picks one index of each pair `{i, partner(i)}`, and its thread touches both elements. Whatever the distance
//! between partners is, two indices that pass the test belong to different pairs.

use super::overlap::Side;
use super::polynomial::{Polynomial, Scope, Symbols, Table};
use super::record::Record;
use super::values::{Accuracy, Number};
use super::walk::Walker;
use crate::conditions::Condition;
use syncwise_ir::{Alu, Block, Function, IntOp, Kernel, Relation, Ty, Value};

/// An element is taken to be at most this many accesses wide.
const MAX_FIELDS: i64 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Test {
    /// `(i ^ distance) > i`, or another order.
    Order(Relation, Ty),
    /// `(i & distance) == 0`, with the partner `i + distance`.
    ClearBits,
    /// `i / distance % 2 == 0`, with the partner `i + distance`.
    EvenQuotient,
}

#[derive(Clone)]
pub(super) struct Exchange {
    test: Test,
    index: Polynomial,
    partner: Polynomial,
    /// The same in the whole block.
    distance: Polynomial,
}

/// Without casts, which keep the lowest bit.
fn uncast(function: &Function, mut value: Value) -> Value {
    while let Some((
        Alu::ZeroExtend | Alu::SignExtend { .. } | Alu::Extract { offset: 0, .. },
        &[inner],
    )) = function.alu(value)
    {
        value = inner;
    }
    value
}

fn xor_distance(function: &Function, [partner, index]: [Value; 2]) -> Option<Value> {
    match function.alu(partner)? {
        (Alu::Int(IntOp::Xor, _), &[a, b]) if a == index => Some(b),
        (Alu::Int(IntOp::Xor, _), &[a, b]) if b == index => Some(a),
        _ => None,
    }
}

/// Whether a test compares an index with its partner.
pub(super) fn picks_one_of_pair(kernel: &Kernel, guard: Condition) -> bool {
    guard
        .comparison(kernel)
        .is_some_and(|(_, _, [left, right])| {
            let mut orders = [[left, right], [right, left]].into_iter();
            orders.any(|pair| xor_distance(&kernel.function, pair).is_some())
        })
}

impl Walker<'_, '_> {
    /// Those that the tests on the way to a block could be for.
    pub(super) fn exchanges_in(&self, block: Block) -> Vec<Exchange> {
        let function = &self.kernel.function;
        let of_guard = |guard: &Condition| match guard.comparison(self.kernel)? {
            (_, ty, _) if ty.is_float() => None,
            (Relation::EQ, _, [tested, zero]) if function.constant(zero) == Some(0) => {
                self.by_sum(tested, block)
            }
            (Relation::EQ | Relation::NE, ..) => None,
            (relation, ty, [left, right]) => self
                .by_xor(Test::Order(relation, ty), [left, right], block)
                .or_else(|| self.by_xor(Test::Order(relation.swapped(), ty), [right, left], block)),
        };
        self.plan.guards[block]
            .iter()
            .filter_map(of_guard)
            .collect()
    }

    /// The value as an integer, and not only modulo its word.
    fn integer(&self, value: Value, user: Block) -> Option<&Polynomial> {
        let Number {
            polynomial,
            accuracy,
        } = &self.values[value];
        (self.is_current(value, user) && *accuracy <= Accuracy::UnlessOverflow)
            .then_some(polynomial)
    }

    fn uniform(&self, value: Value, user: Block) -> Option<&Polynomial> {
        self.integer(value, user)
            .filter(|polynomial| polynomial.scope(&self.symbols) <= Scope::Block)
    }

    fn by_xor(&self, test: Test, [partner, index]: [Value; 2], user: Block) -> Option<Exchange> {
        let distance = xor_distance(&self.kernel.function, [partner, index])?;
        Some(Exchange {
            test,
            distance: self.uniform(distance, user)?.clone(),
            index: self.integer(index, user)?.clone(),
            partner: self.integer(partner, user)?.clone(),
        })
    }

    /// `tested` is zero.
    fn by_sum(&self, tested: Value, user: Block) -> Option<Exchange> {
        let function = &self.kernel.function;
        let (Alu::Int(op, _), &[left, right]) = function.alu(tested)? else {
            return None;
        };
        let (test, index, distance) = match (
            op,
            function.constant(right),
            function.alu(uncast(function, left)),
        ) {
            (IntOp::And, Some(1), Some((Alu::Int(IntOp::Div, _), &[index, distance])))
            | (IntOp::Rem, Some(2), Some((Alu::Int(IntOp::Div, _), &[index, distance]))) => {
                (Test::EvenQuotient, index, distance)
            }
            (IntOp::And, ..) if self.uniform(right, user).is_some() => {
                (Test::ClearBits, left, right)
            }
            (IntOp::And, ..) => (Test::ClearBits, right, left),
            _ => return None,
        };
        let (distance, index) = (self.uniform(distance, user)?, self.integer(index, user)?);
        let is_natural = |number: &Polynomial| number.range(&self.symbols).low >= 0;
        (test == Test::ClearBits || is_natural(index) && is_natural(distance)).then_some(())?;
        Some(Exchange {
            test,
            partner: index.plus(distance)?,
            index: index.clone(),
            distance: distance.clone(),
        })
    }
}

impl Exchange {
    /// Where the array starts, if the address is that of the index's element or of its partner's.
    fn starts(&self, address: &Polynomial, element_bytes: i64) -> impl Iterator<Item = Polynomial> {
        let start =
            move |index: &Polynomial| address.minus(&index.scaled(&Table::Same(element_bytes))?);
        [&self.index, &self.partner].into_iter().filter_map(start)
    }
}

/// The indices of two accesses to elements of one array, by threads of a scope that each own one pair.
/// If those differ, so do the elements.
pub(super) fn pair_owners<'r>(
    records: [&'r Record; 2],
    symbols: &Symbols,
    scope: Scope,
) -> Option<[Side<'r>; 2]> {
    let [a, b] = records;
    let widest = a.bytes.max(b.bytes);
    for first in a.exchanges.iter().filter(|_| a.is_exact && b.is_exact) {
        let is_alike =
            |second: &&Exchange| first.test == second.test && first.distance == second.distance;
        let Some(second) = b.exchanges.iter().find(is_alike) else {
            continue;
        };
        let is_one_array = |element_bytes: i64| {
            let mut starts = first.starts(&a.address, element_bytes);
            starts.any(|start| {
                // Two fields of a struct lie a little apart.
                let is_near = |other: Polynomial| {
                    let gap = other.minus(&start).and_then(|gap| gap.constant());
                    gap.is_some_and(|gap| gap.unsigned_abs() <= (element_bytes - widest) as u64)
                };
                start.scope(symbols) <= scope
                    && second.starts(&b.address, element_bytes).any(is_near)
            })
        };
        if first.distance.scope(symbols) <= scope
            && (1..=MAX_FIELDS).any(|fields| is_one_array(fields * widest))
        {
            return Some([(first, a), (second, b)].map(|(exchange, record)| Side {
                address: exchange.index.clone(),
                bytes: 1,
                bounds: &record.bounds,
            }));
        }
    }
    None
}
