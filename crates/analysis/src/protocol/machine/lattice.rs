//! The least general terms that have two lists of terms as instances (Granger 1991, "Static analysis of linear congruence
//! equalities among variables of a program").
//!
//! Counters that were 3 and 1, and then 11 and 9, become `3 + 8x` and `1 + 8x`: their distance and their place in a ring
//! of eight are kept.

use crate::protocol::numbers::{Atom, AtomId, Term, Terms};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Past this, a product of two entries could overflow.
const MAX_ENTRY: i128 = 1 << 62;

/// A way in which the instances can differ.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Direction {
    Constant,
    /// It means the same in both lists.
    Fixed(AtomId),
    /// It is made of the variables of one list.
    Variable(usize, AtomId),
}

/// In the result, each term has at most one variable that no earlier term has.
pub fn generalise(terms: &mut Terms, old: &[Term], new: &[Term]) -> Option<Vec<Term>> {
    let pairs = || old.iter().copied().zip(new.iter().copied());
    let (mut distinct, mut rows) = (Vec::new(), FxHashMap::default());
    for pair in pairs() {
        rows.entry(pair).or_insert_with(|| {
            distinct.push(pair);
            distinct.len() - 1
        });
    }
    let mut directions = BTreeMap::new();
    let mut general = Vec::new();
    for (row, &(old, new)) in distinct.iter().enumerate() {
        let mut add = |direction: Direction, amount: i128| {
            let entries = directions.entry(direction);
            entries.or_insert_with(|| vec![0; distinct.len()])[row] += amount;
        };
        for (side, (term, sign)) in [(old, -1), (new, 1)].into_iter().enumerate() {
            add(Direction::Constant, sign * terms.offset(term));
            for &(atom, factor) in terms.parts(term) {
                match terms.is_variable(atom) {
                    true => add(Direction::Variable(side, atom), factor),
                    false => add(Direction::Fixed(atom), sign * factor),
                }
            }
        }
        let mut fixed = terms.parts(old).clone();
        fixed.retain(|part| !terms.is_variable(part.0));
        general.push(terms.sum(terms.offset(old), fixed));
    }
    let basis = hermite_basis(directions.into_values().collect(), distinct.len())?;
    for (number, vector) in basis.into_iter().enumerate() {
        let variable = terms.atom(Atom::Variable(number as u32));
        for (term, factor) in general.iter_mut().zip(vector) {
            *term = terms.add_multiple(*term, factor, variable);
        }
    }
    Some(pairs().map(|pair| general[rows[&pair]]).collect())
}

/// A basis in echelon form for the integer combinations of some vectors.
fn hermite_basis(mut vectors: Vec<Vec<i128>>, length: usize) -> Option<Vec<Vec<i128>>> {
    let mut basis: Vec<Vec<i128>> = Vec::new();
    for row in 0..length {
        loop {
            let used = (0..vectors.len()).filter(|&index| vectors[index][row] != 0);
            let Some(least) = used.min_by_key(|&index| vectors[index][row].abs()) else {
                break;
            };
            let pivot = vectors.swap_remove(least);
            reduce(&mut vectors, &pivot, row)?;
            if vectors.iter().all(|vector| vector[row] == 0) {
                reduce(&mut basis, &pivot, row)?;
                basis.push(pivot);
                break;
            }
            vectors.push(pivot);
        }
    }
    Some(basis)
}

fn reduce(vectors: &mut [Vec<i128>], pivot: &[i128], row: usize) -> Option<()> {
    let is_small = |vector: &[i128]| vector.iter().all(|entry| entry.abs() < MAX_ENTRY);
    is_small(pivot).then_some(())?;
    for vector in vectors.iter_mut().filter(|vector| vector[row] != 0) {
        is_small(vector).then_some(())?;
        let times = vector[row] / pivot[row];
        for (entry, step) in vector.iter_mut().zip(pivot) {
            *entry -= times * step;
        }
    }
    Some(())
}

/// Whether some values of the variables turn a result of [`generalise`] into other terms.
pub fn has_instance(terms: &mut Terms, general: &[Term], instance: &[Term]) -> bool {
    let mut values: FxHashMap<AtomId, Term> = FxHashMap::default();
    let mut checked = FxHashMap::default();
    for (&pattern, &term) in general.iter().zip(instance) {
        match checked.insert(pattern, term) {
            Some(earlier) if earlier == term => continue,
            Some(_) => return false,
            None => {}
        }
        let (mut rest, mut free) = (terms.plus(term, -terms.offset(pattern)), None);
        for (atom, factor) in terms.parts(pattern).clone() {
            let value = match values.get(&atom) {
                Some(&value) => value,
                None if !terms.is_variable(atom) => terms.of_atom(atom),
                None if free.replace((atom, factor)).is_none() => continue,
                None => return false,
            };
            rest = terms.add_multiple(rest, -factor, value);
        }
        match free {
            None if rest == Term::ZERO => {}
            Some((atom, factor)) if terms.residue(rest, factor.abs()) == Some(0) => {
                values.insert(atom, terms.divide_factors(rest, factor));
            }
            _ => return false,
        }
    }
    true
}
