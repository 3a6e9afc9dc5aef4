//! The range of an expression, and a number that divides it, on every path to a launch.
//!
//! The proof relies on these. They assume only that signed arithmetic does not overflow.

use crate::expression::{Binary, Condition, Expr, Graph, Node, Type, Unary};
use rustc_hash::FxHashMap;

/// Larger steps are of no use, and this keeps their products in range.
const MAX_STEP: i128 = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub low: i128,
    pub high: i128,
    /// 0 only for the value 0.
    pub multiple_of: i128,
}

fn gcd(one: i128, other: i128) -> i128 {
    if other == 0 {
        one.abs()
    } else {
        gcd(other, one % other)
    }
}

fn lcm(one: i128, other: i128) -> i128 {
    (one * other).checked_div(gcd(one, other)).unwrap_or(0)
}

/// The greatest power of two that divides a step. Wrapping and masking keep that much of it.
fn binary_part(step: i128) -> i128 {
    gcd(step, MAX_STEP)
}

impl Bounds {
    fn new(low: i128, high: i128, step: i128) -> Bounds {
        let multiple_of = if step > MAX_STEP {
            binary_part(step)
        } else {
            step
        };
        Bounds {
            low,
            high,
            multiple_of,
        }
    }

    pub(crate) fn exactly(value: i128) -> Bounds {
        Bounds::new(value, value, value.abs())
    }

    fn of_type(ty: Type) -> Bounds {
        let (low, high) = ty.limits();
        Bounds::new(low, high, 1)
    }

    pub fn single(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    /// The nearest value inside, rounding up.
    pub fn nearest(self, value: i64) -> i64 {
        let step = self.multiple_of.max(1);
        let raised = (i128::from(value).max(self.low) + step - 1).div_euclid(step) * step;
        raised.min(self.high.div_euclid(step) * step) as i64
    }

    pub fn union(self, other: Bounds) -> Bounds {
        let step = gcd(self.multiple_of, other.multiple_of);
        Bounds::new(self.low.min(other.low), self.high.max(other.high), step)
    }

    fn intersection(self, other: Bounds) -> Bounds {
        let step = lcm(self.multiple_of, other.multiple_of);
        Bounds::new(self.low.max(other.low), self.high.min(other.high), step)
    }

    /// As a signed integer of this width, which is how a kernel's parameter is read.
    pub fn truncated(self, bits: u8) -> Bounds {
        self.wrapped(Type::Integer {
            bits,
            is_signed: true,
        })
    }

    fn wrapped(self, ty: Type) -> Bounds {
        let (low, high) = ty.limits();
        match self.single() {
            _ if low <= self.low && self.high <= high => self,
            Some(value) => Bounds::exactly(ty.wrap(value)),
            None => Bounds::new(
                low,
                high,
                gcd(binary_part(self.multiple_of), high - low + 1),
            ),
        }
    }

    /// The extremes of an operation that is monotonic in each operand.
    fn corners(self, other: Bounds, step: i128, op: fn(i128, i128) -> i128) -> Bounds {
        let values =
            [self.low, self.high].map(|one| [other.low, other.high].map(|two| op(one, two)));
        let all = || values.as_flattened().iter().copied();
        Bounds::new(all().min().unwrap_or(0), all().max().unwrap_or(0), step)
    }
}

/// Before wrapping. `None` where nothing is known.
fn result(op: Binary, left: Bounds, right: Bounds) -> Option<Bounds> {
    let common = gcd(left.multiple_of, right.multiple_of);
    let power = || {
        let bits = right.single().filter(|bits| (0..63).contains(bits))?;
        Some(Bounds::exactly(1 << bits))
    };
    Some(match op {
        Binary::Add => left.corners(right, common, i128::saturating_add),
        Binary::Subtract => left.corners(right, common, i128::saturating_sub),
        Binary::Min => left.corners(right, common, i128::min),
        Binary::Max => left.corners(right, common, i128::max),
        Binary::Multiply => left.corners(
            right,
            left.multiple_of * right.multiple_of,
            i128::saturating_mul,
        ),
        Binary::ShiftLeft => result(Binary::Multiply, left, power()?)?,
        Binary::Divide if right.low > 0 => {
            let divisor = right
                .single()
                .filter(|divisor| left.multiple_of % divisor == 0);
            let step = divisor.map_or(1, |divisor| left.multiple_of / divisor);
            left.corners(right, step, i128::saturating_div)
        }
        Binary::ShiftRight if left.low >= 0 => result(Binary::Divide, left, power()?)?,
        Binary::Remainder if right.low > 0 => {
            let low = if left.low < 0 { 1 - right.high } else { 0 };
            Bounds::new(low, right.high - 1, common)
        }
        Binary::And => {
            let step = binary_part(left.multiple_of).max(binary_part(right.multiple_of));
            let masks = [left, right].into_iter().filter(|side| side.low >= 0);
            match masks.map(|side| side.high).min() {
                Some(high) => Bounds::new(0, high, step),
                None => Bounds::new(i64::MIN.into(), i64::MAX.into(), step),
            }
        }
        Binary::Less if left.high < right.low => Bounds::exactly(1),
        Binary::Less if left.low >= right.high => Bounds::exactly(0),
        Binary::LessOrEqual if left.high <= right.low => Bounds::exactly(1),
        Binary::LessOrEqual if left.low > right.high => Bounds::exactly(0),
        _ => return None,
    })
}

/// What the conditions of a launch say about its expressions.
pub(crate) struct Knowledge<'a> {
    graph: &'a Graph,
    stated: FxHashMap<Expr, Bounds>,
    derived: FxHashMap<Expr, Bounds>,
}

impl<'a> Knowledge<'a> {
    pub fn new(graph: &'a Graph, conditions: &[Condition]) -> Self {
        let mut knowledge = Knowledge {
            graph,
            stated: FxHashMap::default(),
            derived: FxHashMap::default(),
        };
        for &condition in conditions {
            knowledge.assume(condition);
        }
        knowledge
    }

    pub fn is_contradictory(&mut self) -> bool {
        let stated: Vec<Expr> = self.stated.keys().copied().collect();
        stated.into_iter().any(|expr| {
            let bounds = self.bounds(expr);
            bounds.low > bounds.high
        })
    }

    /// The expressions that can have only one value.
    pub fn equalities(&self) -> Vec<(Expr, i128)> {
        let single = |(&expr, bounds): (&Expr, &Bounds)| Some((expr, bounds.single()?));
        self.stated.iter().filter_map(single).collect()
    }

    fn assume(&mut self, (test, holds): Condition) {
        if self.graph.type_of(test) == Type::BOOL || !holds {
            self.state(test, Bounds::exactly(holds.into()));
        }
        let Node::Binary(op, left, right) = self.graph.node(test) else {
            return;
        };
        // A project's own type may be a real number, which has no next value.
        let is_integer = |side| matches!(self.graph.type_of(side), Type::Integer { .. });
        let is_equality = matches!(
            (op, holds),
            (Binary::Equal, true) | (Binary::NotEqual, false)
        );
        let has_literal = self
            .graph
            .literal(left)
            .or(self.graph.literal(right))
            .is_some();
        if !has_literal && !is_integer(left) && !is_integer(right) {
            return;
        }
        let (below, above, gap) = match (op, holds) {
            _ if is_equality => {
                let both = self.bounds(left).intersection(self.bounds(right));
                self.state(left, both);
                return self.state(right, both);
            }
            (Binary::Less, true) => (left, right, 1),
            (Binary::LessOrEqual, true) => (left, right, 0),
            (Binary::Less, false) => (right, left, 0),
            (Binary::LessOrEqual, false) => (right, left, 1),
            _ => return,
        };
        let (floor, ceiling) = (self.bounds(below).low, self.bounds(above).high);
        self.state(below, Bounds::new(floor, ceiling - gap, 1));
        self.state(above, Bounds::new(floor + gap, ceiling, 1));
    }

    fn state(&mut self, expr: Expr, bounds: Bounds) {
        let known = self.stated.entry(expr).or_insert(bounds);
        *known = known.intersection(bounds);
        self.derived.clear();
        let multiple = |step| Bounds {
            multiple_of: step,
            ..Bounds::of_type(Type::Unnamed)
        };
        match self.graph.node(expr) {
            Node::Binary(op, inner, by) if bounds.single() == Some(0) => {
                match (op, self.graph.literal(by)) {
                    (Binary::Remainder, Some(step @ 1..MAX_STEP)) => {
                        self.state(inner, multiple(step))
                    }
                    (Binary::And, Some(mask @ 1..MAX_STEP)) => {
                        self.state(inner, multiple(1 << mask.trailing_ones()));
                    }
                    _ => {}
                }
            }
            // The compiler tests two values at once.
            Node::Binary(Binary::Or, one, other) => {
                self.state(one, multiple(binary_part(bounds.multiple_of)));
                self.state(other, multiple(binary_part(bounds.multiple_of)));
            }
            Node::Unary(Unary::Convert, inner) => {
                let (to, before) = (self.graph.type_of(expr), self.bounds(inner));
                if let [Type::Integer { bits, .. }, Type::Integer { .. }] =
                    [to, self.graph.type_of(inner)]
                {
                    let low_bits = multiple(gcd(binary_part(bounds.multiple_of), 1 << bits));
                    let is_kept = before.wrapped(to) == before;
                    self.state(inner, if is_kept { bounds } else { low_bits });
                }
            }
            _ => {}
        }
    }

    pub fn bounds(&mut self, expr: Expr) -> Bounds {
        if let Some(&known) = self.derived.get(&expr) {
            return known;
        }
        let computed = self.compute(expr);
        let computed = computed.unwrap_or(Bounds::of_type(self.graph.type_of(expr)));
        let stated = self.stated.get(&expr);
        let bounds = stated.map_or(computed, |stated| computed.intersection(*stated));
        self.derived.insert(expr, bounds);
        bounds
    }

    fn compute(&mut self, expr: Expr) -> Option<Bounds> {
        let ty = self.graph.type_of(expr);
        let is_real = |operand| self.graph.type_of(operand) == Type::Real;
        match (self.graph.node(expr), ty) {
            (Node::Integer(value), _) => Some(Bounds::exactly(value)),
            (Node::Select(test, yes, no), _) => Some(match self.bounds(test).single() {
                Some(holds) => self.bounds(if holds != 0 { yes } else { no }),
                None => self.bounds(yes).union(self.bounds(no)),
            }),
            (_, Type::Real | Type::Unnamed) => None,
            (Node::Unary(Unary::Convert, inner), _) if !is_real(inner) => {
                Some(self.bounds(inner).wrapped(ty))
            }
            (Node::Binary(op, left, right), Type::Integer { is_signed, .. })
                if !is_real(left) && !is_real(right) =>
            {
                let exact = result(op, self.bounds(left), self.bounds(right))?;
                Some(match is_signed && op != Binary::ShiftLeft {
                    true => exact.intersection(Bounds::of_type(ty)),
                    false => exact.wrapped(ty),
                })
            }
            _ => None,
        }
    }
}
