//! One launch that the host code makes.

use crate::bounds::{Bounds, Knowledge};
use crate::expression::{Condition, Expr, Graph, Node, Unary};
use crate::fit::Evaluated;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    /// Along an axis.
    Grid(usize),
    Block(usize),
    Cluster(usize),
    SharedBytes,
    Argument(usize),
}

impl Part {
    pub(crate) fn index(self) -> usize {
        match self {
            Part::Grid(axis) => axis,
            Part::Block(axis) => 3 + axis,
            Part::Cluster(axis) => 6 + axis,
            Part::SharedBytes => 9,
            Part::Argument(index) => 10 + index,
        }
    }
}

/// An expression, with what is asked about it again and again.
#[derive(Debug, Clone)]
pub(crate) struct Term {
    pub expr: Expr,
    pub variables: Vec<usize>,
    pub constant: Option<i128>,
}

#[derive(Debug, Clone)]
pub struct Launch {
    pub file: String,
    pub line: u32,
    /// `None` where the arguments come in an array, which does not show its length.
    pub(crate) argument_count: Option<usize>,
    pub(crate) graph: Arc<Graph>,
    /// By [`Part::index`].
    pub(crate) parts: Vec<Term>,
    bounds: Vec<Bounds>,
    /// Those that bear on a part, with the outcome that each must have.
    pub(crate) conditions: Vec<(Term, bool)>,
    /// Values of the unknowns that meet the conditions, if any were found.
    pub(crate) solution: Option<Vec<i128>>,
    /// The search asks for many launches that are nearly alike.
    pub(crate) evaluated: Arc<Mutex<Evaluated>>,
}

impl Launch {
    pub(crate) fn new(graph: Arc<Graph>, parts: &[Expr], conditions: &[Condition]) -> Launch {
        let mut knowledge = Knowledge::new(&graph, conditions);
        let equalities = knowledge.equalities();
        let bound = |&expr: &Expr| match graph.evaluate(expr, &[], &equalities) {
            Some(value) => Bounds::exactly(value),
            None => knowledge.bounds(expr),
        };
        let bounds: Vec<Bounds> = parts.iter().map(bound).collect();
        let term = |expr: Expr, constant| Term {
            expr,
            variables: graph.variables(expr),
            constant,
        };
        let part = |(&expr, bounds): (&Expr, &Bounds)| term(expr, bounds.single());
        let parts: Vec<Term> = parts.iter().zip(&bounds).map(part).collect();
        let all = conditions
            .iter()
            .map(|&(test, holds)| (term(test, None), holds));
        let mut launch = Launch {
            file: String::new(),
            line: 0,
            argument_count: None,
            conditions: bearing_on(&parts, all.collect()),
            parts,
            bounds,
            graph,
            solution: None,
            evaluated: Arc::default(),
        };
        launch.solution = launch.solve();
        launch
    }

    /// Whether its arguments line up with this many parameters.
    pub fn fits(&self, parameters: usize) -> bool {
        self.argument_count.is_none_or(|count| count == parameters)
    }

    pub fn constant(&self, part: Part) -> Option<i64> {
        Some(self.parts.get(part.index())?.constant? as i64)
    }

    /// A floating-point argument that is a literal.
    pub fn real_constant(&self, part: Part) -> Option<f64> {
        match self.graph.node(self.parts.get(part.index())?.expr) {
            Node::Real(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// Such as `extents(Part::Block)`.
    pub fn extents(&self, part: fn(usize) -> Part) -> [Option<u32>; 3] {
        [0, 1, 2].map(|axis| self.constant(part(axis))?.try_into().ok())
    }

    pub fn block(&self) -> Option<[u32; 3]> {
        let [x, y, z] = self.extents(Part::Block);
        Some([x?, y?, z?])
    }

    /// Whether no constant extent speaks against this block.
    pub fn may_have_block(&self, block: [u32; 3]) -> bool {
        let mut extents = self.extents(Part::Block).into_iter().zip(block);
        extents.all(|(known, wanted)| known.is_none_or(|known| known == wanted))
    }

    /// What holds for a part on every path to the launch.
    pub fn bounds(&self, part: Part) -> Option<Bounds> {
        self.bounds.get(part.index()).copied()
    }

    /// Whether the host works two parts out from a common value.
    pub fn relates(&self, one: Part, other: Part) -> bool {
        let [Some(one), Some(other)] = [one, other].map(|part| self.parts.get(part.index())) else {
            return false;
        };
        let is_common = |variable| other.variables.contains(variable);
        one.constant.or(other.constant).is_none() && one.variables.iter().any(is_common)
    }

    /// Whether the host passes a value on as it got it from a caller, from memory or from a call.
    pub fn is_passed_on(&self, part: Part) -> bool {
        self.parts.get(part.index()).is_none_or(|term| {
            let is_plain = |expr| {
                matches!(
                    self.graph.node(expr),
                    Node::Unknown { .. } | Node::Unary(Unary::Convert, _)
                )
            };
            term.constant.is_none() && self.graph.parts(term.expr).into_iter().all(is_plain)
        })
    }

    /// Whether all that a part depends on comes from outside the file, so that nothing here rules a value out unseen.
    pub fn is_open(&self, part: Part) -> bool {
        self.parts.get(part.index()).is_some_and(|term| {
            term.constant.is_some()
                || term
                    .variables
                    .iter()
                    .all(|variable| self.graph.open.contains(variable))
        })
    }

    /// Whether the host fixes, works out or checks a part, or takes its block from it.
    pub fn constrains(&self, part: Part) -> bool {
        let is_checked = |term: &Term| {
            let mut tested = self.conditions.iter().flat_map(|(test, _)| &test.variables);
            tested.any(|variable| term.variables.contains(variable))
        };
        !self.is_passed_on(part)
            || self.parts.get(part.index()).is_some_and(is_checked)
            || (0..3)
                .map(Part::Block)
                .any(|extent| extent != part && self.relates(part, extent))
    }

    /// Whether a part is passed on, and the checks on it alone let none of these values through.
    pub fn rules_out(&self, part: Part, mut values: RangeInclusive<i128>) -> bool {
        let term = self.parts.get(part.index());
        let Some(term) = term.filter(|_| self.is_passed_on(part)) else {
            return false;
        };
        values.all(|value| {
            let variables = vec![value; self.graph.variable_count];
            self.conditions.iter().any(|(test, holds)| {
                let outcome = || self.graph.evaluate(test.expr, &variables, &[]);
                test.variables == term.variables
                    && outcome().is_some_and(|outcome| (outcome != 0) != *holds)
            })
        })
    }

    /// Whether two parts are one value, such as a pointer that is passed twice.
    pub fn is_same(&self, one: Part, other: Part) -> bool {
        let [one, other] = [one, other].map(|part| self.parts.get(part.index()));
        one.zip(other)
            .is_some_and(|(one, other)| one.expr == other.expr && one.constant.is_none())
    }

    /// Whether values were found that get past the checks ahead of the launch.
    pub fn is_reachable(&self) -> bool {
        self.solution.is_some()
    }
}

/// The conditions that share an unknown with a part, directly or through one another.
fn bearing_on(parts: &[Term], mut others: Vec<(Term, bool)>) -> Vec<(Term, bool)> {
    let mut variables: Vec<usize> = parts
        .iter()
        .flat_map(|part| part.variables.clone())
        .collect();
    let mut kept = Vec::new();
    while let Some(place) = others.iter().position(|(test, _)| {
        test.variables
            .iter()
            .any(|variable| variables.contains(variable))
    }) {
        let condition = others.remove(place);
        variables.extend(&condition.0.variables);
        kept.push(condition);
    }
    kept
}
