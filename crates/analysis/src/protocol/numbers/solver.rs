//! Decides what follows from facts, each of which says that a term is natural.
//!
//! It errs one way only: what it cannot refute is possible.

use super::linear::{MAX_FACTOR, Row, has_no_solution};
use super::term::{Atom, AtomId, Term, Terms};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The linear systems that one question may cost.
const MAX_CASES: u32 = 200;
/// A bound past this only echoes the width of a type.
pub const MAX_TELLING_BOUND: i128 = 1 << 23;

#[derive(Default)]
pub struct Solver {
    closures: FxHashMap<Term, Rc<[AtomId]>>,
    refuted: FxHashMap<Vec<Term>, bool>,
    /// The rows of all systems solved so far.
    pub work: u64,
}

/// One question, as linear rows over its atoms.
struct Problem {
    rows: Vec<Row>,
    /// For each atom that is not linear, the rows of each of its cases.
    splits: Vec<Vec<Vec<Row>>>,
    cases_left: u32,
    work: u64,
}

impl Solver {
    /// The value of a truth, if the facts settle it.
    pub fn decide(&mut self, terms: &mut Terms, facts: &[Term], truth: Term) -> Option<bool> {
        if let Some(holds) = terms.constant(truth) {
            return Some(holds != 0);
        }
        let sides = [false, true].map(|holds| {
            let mut conditions = Vec::new();
            terms.conditions(truth, holds, &mut conditions);
            conditions
        });
        let is_stated = |side: &Vec<Term>| side.iter().all(|term| facts.contains(term));
        if let Some(side) = sides.iter().position(is_stated) {
            return Some(side == 1);
        }
        let refuted = sides
            .iter()
            .position(|side| self.refutes(terms, facts, side))?;
        Some(refuted == 0)
    }

    /// Whether some conditions cannot hold together with the facts.
    pub fn refutes(&mut self, terms: &mut Terms, facts: &[Term], conditions: &[Term]) -> bool {
        let (relevant, atoms) = self.connected(terms, facts, conditions);
        self.work += facts.len() as u64 / 4;
        if let Some(&known) = self.refuted.get(&relevant) {
            return known;
        }
        self.work += (atoms.len() * relevant.len()) as u64 / 8;
        let mut problem = Problem::new(terms, &relevant, &atoms);
        let is_refuted = problem.is_refuted(0);
        self.work += problem.work;
        self.refuted.insert(relevant, is_refuted);
        is_refuted
    }

    /// The conditions and the facts that bear on them, and their atoms with the nearest first.
    fn connected(
        &mut self,
        terms: &mut Terms,
        facts: &[Term],
        conditions: &[Term],
    ) -> (Vec<Term>, Vec<AtomId>) {
        let (mut relevant, mut atoms) = (conditions.to_vec(), Vec::new());
        for &condition in conditions {
            add_new(&mut atoms, &self.closure(terms, condition));
        }
        let with_atoms = |&fact: &Term| (fact, self.closure(terms, fact));
        let mut rest: Vec<_> = facts.iter().map(with_atoms).collect();
        loop {
            let before = rest.len();
            rest.retain(|(fact, own)| {
                let is_connected = own.iter().any(|atom| atoms.contains(atom));
                if is_connected {
                    relevant.push(*fact);
                    add_new(&mut atoms, own);
                }
                !is_connected
            });
            if rest.len() == before {
                relevant.sort_unstable();
                relevant.dedup();
                return (relevant, atoms);
            }
        }
    }

    /// The atoms of a term, and those that their definitions speak of.
    fn closure(&mut self, terms: &mut Terms, term: Term) -> Rc<[AtomId]> {
        if let Some(known) = self.closures.get(&term) {
            return known.clone();
        }
        let mut atoms: Vec<AtomId> = terms.parts(term).iter().map(|part| part.0).collect();
        for atom in atoms.clone() {
            let definition = terms.definition(atom).clone();
            if let Atom::Remainder(dividend, by) = definition {
                add_new(&mut atoms, &[terms.intern(Atom::Quotient(dividend, by))]);
            }
            if !matches!(definition, Atom::Opaque(..)) {
                for operand in definition.operands() {
                    add_new(&mut atoms, &self.closure(terms, operand));
                }
            }
        }
        self.closures.entry(term).or_insert(atoms.into()).clone()
    }
}

fn add_new(atoms: &mut Vec<AtomId>, more: &[AtomId]) {
    for atom in more {
        if !atoms.contains(atom) {
            atoms.push(*atom);
        }
    }
}

impl Problem {
    fn new(terms: &mut Terms, facts: &[Term], atoms: &[AtomId]) -> Problem {
        let (mut always, mut splits) = (facts.to_vec(), Vec::new());
        for &atom in atoms {
            let cases = define(terms, atom, &mut always);
            splits.extend((!cases.is_empty()).then_some(cases));
        }
        let row = |&term: &Term| {
            let mut factors = vec![0; atoms.len()];
            for &(atom, factor) in terms.parts(term) {
                let place = atoms.iter().position(|&own| own == atom)?;
                factors[place] = (factor.abs() <= MAX_FACTOR.into()).then_some(factor as i64)?;
            }
            let constant = terms.offset(term);
            Some(Row { factors, constant })
        };
        let rows = |case: &Vec<Term>| case.iter().filter_map(row).collect::<Vec<Row>>();
        Problem {
            rows: rows(&always),
            splits: splits
                .iter()
                .map(|cases| cases.iter().map(rows).collect())
                .collect(),
            cases_left: MAX_CASES,
            work: 0,
        }
    }

    /// The atoms before `next` have been split already.
    fn is_refuted(&mut self, next: usize) -> bool {
        if self.cases_left == 0 {
            return false;
        }
        self.cases_left -= 1;
        if has_no_solution(self.rows.clone(), &mut self.work) {
            return true;
        }
        let Some(cases) = self.splits.get(next).cloned() else {
            return false;
        };
        cases.into_iter().all(|case| {
            let before = self.rows.len();
            self.rows.extend(case);
            let is_refuted = self.is_refuted(next + 1);
            self.rows.truncate(before);
            is_refuted
        })
    }
}

/// Adds what always holds of an atom, and returns cases of which one holds.
fn define(terms: &mut Terms, atom: AtomId, always: &mut Vec<Term>) -> Vec<Vec<Term>> {
    let (own, range) = (terms.of_atom(atom), terms.atom_range(atom));
    let minus_own = terms.times(own, -1);
    if range.low.abs() < MAX_TELLING_BOUND {
        always.push(terms.plus(own, -range.low));
    }
    if range.high.abs() < MAX_TELLING_BOUND {
        always.push(terms.plus(minus_own, range.high));
    }
    let equal = |terms: &mut Terms, value: Term, given: &[Term]| {
        let equality = [terms.subtract(own, value), terms.subtract(value, own)];
        [&equality, given].concat()
    };
    match *terms.definition(atom) {
        Atom::Variable(_) | Atom::Opaque(..) | Atom::Token(_) => Vec::new(),
        Atom::Quotient(dividend, by) => {
            let rest = terms.add_multiple(dividend, -by, own);
            let minus_rest = terms.times(rest, -1);
            always.extend([rest, terms.plus(minus_rest, by - 1)]);
            Vec::new()
        }
        Atom::Remainder(dividend, by) => {
            let quotient = terms.intern(Atom::Quotient(dividend, by));
            let quotient = terms.of_atom(quotient);
            let rest = terms.add_multiple(dividend, -by, quotient);
            always.extend(equal(terms, rest, &[]));
            Vec::new()
        }
        Atom::Unsigned(term, bits) => {
            let (wrapped, is_negative) = (terms.plus(term, 1 << bits), terms.negation(term));
            // Its signed reading is at least -2^(bits-1).
            let is_large = terms.plus(own, -(1 << (bits - 1)));
            vec![
                equal(terms, term, &[term]),
                equal(terms, wrapped, &[is_negative, is_large]),
            ]
        }
        Atom::Least(a, b) => {
            always.extend([terms.subtract(a, own), terms.subtract(b, own)]);
            vec![equal(terms, a, &[]), equal(terms, b, &[])]
        }
        Atom::IsNatural(term) => {
            let is_negative = terms.negation(term);
            vec![
                equal(terms, Term::ONE, &[term]),
                equal(terms, Term::ZERO, &[is_negative]),
            ]
        }
        Atom::IsZero(term) => {
            let (is_negative, is_positive) = (terms.negation(term), terms.plus(term, -1));
            let minus_term = terms.times(term, -1);
            vec![
                equal(terms, Term::ZERO, &[is_positive]),
                equal(terms, Term::ZERO, &[is_negative]),
                equal(terms, Term::ONE, &[term, minus_term]),
            ]
        }
        Atom::Choice(truth, then, otherwise) => {
            let (holds, fails) = (terms.plus(truth, -1), terms.times(truth, -1));
            vec![
                equal(terms, then, &[holds]),
                equal(terms, otherwise, &[fails]),
            ]
        }
    }
}
