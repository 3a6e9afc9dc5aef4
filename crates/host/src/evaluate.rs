//! The value of an expression, for given values of its unknowns.

use crate::expression::{Binary, Condition, Expr, Graph, Node, Type, Unary};
use rustc_hash::FxHashMap;

/// Loops that work out a shape are short. A longer one has no value.
const MAX_TRIPS: i128 = 70;
const MAX_STEPS: u32 = 5000;
/// Room for this many values spares most expressions a growing table.
const USUAL_NODES: usize = 48;

#[derive(Debug, Clone, Copy)]
enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    fn integer(self) -> i128 {
        match self {
            Number::Integer(value) => value,
            Number::Real(value) => (value as i64).into(),
        }
    }

    fn real(self) -> f64 {
        match self {
            Number::Integer(value) => value as f64,
            Number::Real(value) => value,
        }
    }

    fn to(self, ty: Type) -> Number {
        match ty {
            Type::Real => Number::Real(self.real()),
            _ => Number::Integer(ty.wrap(self.integer())),
        }
    }
}

type Values = FxHashMap<Expr, Number>;

struct Evaluator<'a> {
    graph: &'a Graph,
    variables: &'a [i128],
    steps: u32,
}

impl Graph {
    /// `None` after a division by zero, or where a variable is needed and missing. `fixed` overrides expressions.
    pub fn evaluate(&self, expr: Expr, variables: &[i128], fixed: &[(Expr, i128)]) -> Option<i128> {
        self.evaluate_counting(expr, variables, fixed).0
    }

    /// With the number of steps that it took.
    pub fn evaluate_counting(
        &self,
        expr: Expr,
        variables: &[i128],
        fixed: &[(Expr, i128)],
    ) -> (Option<i128>, u32) {
        let mut evaluator = Evaluator {
            graph: self,
            variables,
            steps: 0,
        };
        let fixed = fixed
            .iter()
            .map(|&(expr, value)| (expr, Number::Integer(value)));
        let mut known = Values::with_capacity_and_hasher(USUAL_NODES, Default::default());
        known.extend(fixed);
        let value = evaluator.value(expr, &mut known);
        (value.map(Number::integer), evaluator.steps)
    }
}

impl Evaluator<'_> {
    fn value(&mut self, expr: Expr, known: &mut Values) -> Option<Number> {
        if let Some(&value) = known.get(&expr) {
            return Some(value);
        }
        self.steps += 1;
        let ty = self.graph.type_of(expr);
        let value = match self.graph.node(expr) {
            _ if self.steps > MAX_STEPS => return None,
            Node::Integer(value) => return Some(Number::Integer(value)),
            Node::Real(bits) => return Some(Number::Real(f64::from_bits(bits))),
            Node::Unknown { variable, .. } => {
                return Some(Number::Integer(*self.variables.get(variable)?).to(ty));
            }
            Node::Unary(op, operand) => unary(op, self.value(operand, known)?).to(ty),
            Node::Binary(op, left, right) => {
                match [self.value(left, known)?, self.value(right, known)?] {
                    [Number::Integer(left), Number::Integer(right)] => {
                        Number::Integer(ty.wrap(integer_result(op, left, right)?))
                    }
                    [left, right] => real_result(op, left.real(), right.real())?,
                }
            }
            Node::Select(test, yes, no) => {
                let holds = self.value(test, known)?.integer() != 0;
                self.value(if holds { yes } else { no }, known)?
            }
            Node::Carried { header, .. } => {
                self.run_loop(header, known)?;
                *known.get(&expr)?
            }
        };
        known.insert(expr, value);
        Some(value)
    }

    fn all_hold(&mut self, conditions: &[Condition], known: &mut Values) -> Option<bool> {
        for &(test, holds) in conditions {
            if (self.value(test, known)?.integer() != 0) != holds {
                return Some(false);
            }
        }
        Some(true)
    }

    /// Records the values that the loop's variables have on its last trip.
    fn run_loop(&mut self, header: usize, known: &mut Values) -> Option<()> {
        let around = &self.graph.loops[&header];
        let last_trip = match around.trip {
            Some(trip) => self.value(trip, known)?.integer(),
            None => i128::MAX,
        };
        let mut current = Vec::new();
        for &[name, first, _] in &around.variables {
            current.push((name, self.value(first, known)?));
        }
        // What is known of the loop's last trip does not hold on the others.
        let is_input = |expr: Expr| {
            matches!(
                self.graph.node(expr),
                Node::Unknown { .. } | Node::Carried { .. }
            )
        };
        let inputs: Vec<_> = known
            .iter()
            .map(|(&expr, &value)| (expr, value))
            .filter(|entry| is_input(entry.0))
            .collect();
        let mut inside = Values::with_capacity_and_hasher(USUAL_NODES, Default::default());
        for trip in 1..MAX_TRIPS {
            inside.clear();
            inside.extend(inputs.iter().copied());
            inside.extend(current.iter().copied());
            if trip >= last_trip || !self.all_hold(&around.repeats, &mut inside)? {
                known.extend(current);
                return Some(());
            }
            for ((_, value), &[.., next]) in current.iter_mut().zip(&around.variables) {
                *value = self.value(next, &mut inside)?;
            }
        }
        None
    }
}

fn unary(op: Unary, operand: Number) -> Number {
    match op {
        Unary::Convert => operand,
        Unary::Ceiling => Number::Real(operand.real().ceil()),
        Unary::Floor => Number::Real(operand.real().floor()),
        Unary::CountOnes => Number::Integer((operand.integer() as u64).count_ones().into()),
        Unary::LeadingZeros(bits) => {
            let zeros = (operand.integer() as u64).leading_zeros();
            Number::Integer(i128::from(zeros) - 64 + i128::from(bits))
        }
    }
}

fn integer_result(op: Binary, left: i128, right: i128) -> Option<i128> {
    let distance = || u32::try_from(right).ok().filter(|&bits| bits < 64);
    Some(match op {
        Binary::Add => left + right,
        Binary::Subtract => left - right,
        Binary::Multiply => left.wrapping_mul(right),
        Binary::Divide => left.checked_div(right)?,
        Binary::Remainder => left.checked_rem(right)?,
        Binary::And => left & right,
        Binary::Or => left | right,
        Binary::Xor => left ^ right,
        Binary::ShiftLeft => left << distance()?,
        Binary::ShiftRight => left >> distance()?,
        Binary::Min => left.min(right),
        Binary::Max => left.max(right),
        Binary::Equal => (left == right).into(),
        Binary::NotEqual => (left != right).into(),
        Binary::Less => (left < right).into(),
        Binary::LessOrEqual => (left <= right).into(),
    })
}

fn real_result(op: Binary, left: f64, right: f64) -> Option<Number> {
    let truth = |holds: bool| Number::Integer(holds.into());
    Some(match op {
        Binary::Add => Number::Real(left + right),
        Binary::Subtract => Number::Real(left - right),
        Binary::Multiply => Number::Real(left * right),
        Binary::Divide => Number::Real(left / right),
        Binary::Min => Number::Real(left.min(right)),
        Binary::Max => Number::Real(left.max(right)),
        Binary::Equal => truth(left == right),
        Binary::NotEqual => truth(left != right),
        Binary::Less => truth(left < right),
        Binary::LessOrEqual => truth(left <= right),
        _ => return None,
    })
}
