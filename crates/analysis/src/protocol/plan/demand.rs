//! How much of each root's value the protocol depends on. That much tells states apart, and the rest is generalised.
//!
//! So a stage is kept exactly, a counter that picks a stage is kept modulo the ring, and a counter that is only compared
//! with a size is not kept. A wrong answer here can only make a proof fail.

use super::expressions::{Expr, Expressions, Kind};
use crate::protocol::numbers::gcd;
use syncwise_ir::{Alu, IntOp, Op, signed};

const MAX_MODULUS: u64 = 256;
/// A counter that is compared with a larger constant is not followed up to it.
const MAX_BOUND: u64 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Demand {
    pub modulus: u64,
    /// A constant of a smaller magnitude is kept.
    pub exact_below: u64,
}

impl Demand {
    pub const NONE: Demand = Demand::modulo(1);
    pub const PARITY: Demand = Demand::modulo(2);
    pub const EXACT: Demand = Demand::below(u64::MAX);

    const fn modulo(modulus: u64) -> Demand {
        Demand {
            modulus: if modulus <= MAX_MODULUS { modulus } else { 1 },
            exact_below: 0,
        }
    }

    const fn below(exact_below: u64) -> Demand {
        Demand {
            modulus: 1,
            exact_below,
        }
    }

    fn and(self, other: Demand) -> Demand {
        let common = gcd(self.modulus.into(), other.modulus.into()) as u64;
        let modulus = self.modulus / common * other.modulus;
        Demand {
            modulus: Some(modulus)
                .filter(|&both| both <= MAX_MODULUS)
                .unwrap_or(self.modulus),
            exact_below: self.exact_below.max(other.exact_below),
        }
    }

    /// What a dividend needs for its quotient to meet this.
    fn scaled(self, divisor: u64) -> Demand {
        let exact_below = match self.exact_below.saturating_mul(divisor) {
            bound @ (..=MAX_BOUND | u64::MAX) => bound,
            _ => 0,
        };
        match self.modulus {
            1 => Demand::below(exact_below),
            own => Demand::modulo(own.saturating_mul(divisor)).and(Demand::below(exact_below)),
        }
    }
}

/// `assignments` has the expressions that each root is given.
pub fn of_roots(
    expressions: &Expressions,
    uses: Vec<(Expr, Demand)>,
    assignments: &[Vec<Expr>],
) -> Vec<Demand> {
    let mut demands: Vec<Option<Demand>> = vec![None; expressions.count()];
    let mut of_roots = vec![Demand::NONE; assignments.len()];
    let mut work = uses;
    while let Some((expr, mut demand)) = work.pop() {
        let node = expressions.node(expr);
        if node.bits == 1 {
            demand = Demand::below(2);
        }
        let before = demands[expr.0 as usize];
        let demand = before.map_or(demand, |before| before.and(demand));
        if demands[expr.0 as usize].replace(demand) == Some(demand) {
            continue;
        }
        if let Kind::Root(root) = node.kind {
            of_roots[root.0 as usize] = demand;
            let given = &assignments[root.0 as usize];
            work.extend(given.iter().map(|&expr| (expr, demand)));
        }
        let passed = of_arguments(expressions, expr, demand);
        work.extend(node.args.iter().map(|&arg| (arg, passed)));
    }
    of_roots
}

fn of_arguments(expressions: &Expressions, expr: Expr, demand: Demand) -> Demand {
    let node = expressions.node(expr);
    let constant = node.args.iter().rev().find_map(|&arg| {
        let number = signed(expressions.constant(arg)?, expressions.node(arg).bits);
        Some(number.unsigned_abs())
    });
    let alu = match node.kind {
        Kind::Pure(Op::Alu(alu)) => alu,
        Kind::Pure(Op::MapShared) | Kind::Collective(..) => return demand,
        _ => return Demand::NONE,
    };
    match (alu, constant) {
        (Alu::Compare(..), Some(bound @ ..=MAX_BOUND)) => Demand::below(bound + 2),
        (Alu::Compare(..), _) => Demand::NONE,
        (Alu::Int(IntOp::Rem, _), Some(divisor @ 1..)) => Demand::modulo(divisor),
        (Alu::Int(IntOp::And, _), Some(mask @ ..MAX_MODULUS)) => {
            Demand::modulo((mask + 1).next_power_of_two())
        }
        (Alu::Int(IntOp::Div, _), Some(divisor @ 1..)) => demand.scaled(divisor),
        (Alu::Int(IntOp::Shr, _), Some(shift @ ..32)) => demand.scaled(1 << shift),
        (Alu::Int(IntOp::MulHigh | IntOp::Div | IntOp::Rem, _), _) => Demand::NONE,
        (Alu::Int(IntOp::Add | IntOp::Sub | IntOp::Mul, _), None) if demand != Demand::EXACT => {
            Demand::modulo(demand.modulus)
        }
        _ => demand,
    }
}
