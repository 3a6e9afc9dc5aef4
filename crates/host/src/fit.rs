//! Finds a launch that the host can make and that is near a wanted one, by changing one unknown at a time.

use crate::expression::Expr;
use crate::launch::{Launch, Part, Term};
use rustc_hash::FxHashMap;
use std::cell::Cell;

/// How many of a term's unknowns are tried.
const MAX_VARIABLES: usize = 6;
const MAX_CANDIDATES: usize = 40;
/// After this many steps, a wish is granted only where one unknown can simply be set to it.
const MAX_STEPS: u32 = 12_000;
/// Searches for a value stay below this, where sums of `int`s do not overflow.
const LARGEST: i128 = 1 << 30;

/// The value of a term and the steps that it took, by the values of its unknowns.
pub(crate) type Evaluated = FxHashMap<(Expr, Vec<i128>), (Option<i128>, u32)>;

/// The values of a launch's unknowns, and the parts that are settled.
struct Fit<'a> {
    launch: &'a Launch,
    variables: Vec<i128>,
    settled: Vec<(&'a Term, i128)>,
    /// Steps of evaluation.
    spent: Cell<u32>,
}

impl Launch {
    pub(crate) fn solve(&self) -> Option<Vec<i128>> {
        [1, 64, 1024, 0].into_iter().find_map(|start| {
            let mut fit = Fit {
                launch: self,
                variables: vec![start; self.graph.variable_count],
                settled: Vec::new(),
                spent: Cell::new(0),
            };
            fit.repair(None).then_some(fit.variables)
        })
    }

    /// The value of each wished part in a launch that the host can make. Earlier wishes outrank later ones.
    /// A part that cannot be worked out is only kept within its bounds.
    pub fn nearest(&self, wishes: &[(Part, i64)]) -> Vec<i64> {
        let term = |part: Part| self.parts.get(part.index());
        let bounded = |part, wish| {
            self.bounds(part)
                .map_or(wish, |bounds| bounds.nearest(wish))
        };
        let Some(solution) = &self.solution else {
            let value = |&(part, wish)| self.constant(part).unwrap_or(bounded(part, wish));
            return wishes.iter().map(value).collect();
        };
        let mut fit = Fit {
            launch: self,
            variables: solution.clone(),
            settled: Vec::new(),
            spent: Cell::new(0),
        };
        for &(part, wish) in wishes {
            if let Some(term) = term(part).filter(|term| term.constant.is_none()) {
                fit.approach(term, wish.into());
                fit.settled
                    .extend(fit.value(term).map(|value| (term, value)));
            }
        }
        let value = |&(part, wish): &(Part, i64)| {
            let known = term(part).and_then(|term| term.constant.or_else(|| fit.value(term)));
            known.map_or(bounded(part, wish), |value| value as i64)
        };
        wishes.iter().map(value).collect()
    }
}

/// A value that is too small is worse than any that is too large, as work would be left out.
fn distance(value: i128, wish: i128) -> (bool, i128) {
    // An unsigned type holds a negative wish as a large number.
    let is_same = wish < 0 && [32, 64].iter().any(|bits| value == wish + (1 << bits));
    if is_same {
        (false, 0)
    } else {
        (value < wish, (value - wish).abs())
    }
}

impl<'a> Fit<'a> {
    fn value(&self, term: &Term) -> Option<i128> {
        let inputs = term
            .variables
            .iter()
            .map(|&variable| self.variables[variable]);
        let mut known = self.launch.evaluated.lock().ok()?;
        let &mut (value, steps) = known
            .entry((term.expr, inputs.collect()))
            .or_insert_with(|| {
                self.launch
                    .graph
                    .evaluate_counting(term.expr, &self.variables, &[])
            });
        // Charged each time, so that an answer does not depend on earlier questions.
        self.spent.set(self.spent.get().saturating_add(steps));
        value
    }

    fn evaluate(&self, expr: Expr) -> Option<i128> {
        let (value, steps) = self
            .launch
            .graph
            .evaluate_counting(expr, &self.variables, &[]);
        self.spent.set(self.spent.get().saturating_add(steps));
        value
    }

    fn is_spent(&self) -> bool {
        self.spent.get() > MAX_STEPS
    }

    fn value_with(&mut self, term: &Term, variable: usize, value: i128) -> Option<i128> {
        let before = std::mem::replace(&mut self.variables[variable], value);
        let result = self.value(term);
        self.variables[variable] = before;
        result
    }

    /// The conditions on a variable, or with `None` on any, that do not hold.
    fn failing(&self, variable: Option<usize>) -> Vec<&'a Term> {
        let fails = |(test, holds): &&(Term, bool)| {
            variable.is_none_or(|variable| test.variables.contains(&variable))
                && self.value(test).is_some_and(|value| (value != 0) != *holds)
        };
        let conditions = self.launch.conditions.iter();
        conditions.filter(fails).map(|(test, _)| test).collect()
    }

    fn disturbs_settled(&self, variable: usize) -> bool {
        let changed = |&(term, value): &(&Term, i128)| {
            term.variables.contains(&variable) && self.value(term) != Some(value)
        };
        self.settled.iter().any(changed)
    }

    /// Values near `now` that tend to meet a test: its operands, their neighbours and their multiples.
    fn candidates(&self, test: &Term, now: i128) -> Vec<i128> {
        let graph = &self.launch.graph;
        let mut candidates = vec![0, 1];
        for part in graph.parts(test.expr).into_iter().take(MAX_CANDIDATES) {
            let value = self.evaluate(part).unwrap_or(0);
            candidates.extend([value, value + 1, value - 1]);
            // The compiler folds `n > 16 && n <= 24` into `n + 4294967279 <= 7`.
            candidates.extend(Some(-i128::from(value as i32)).filter(|&least| least > 0));
            for step in [value, value + 1]
                .into_iter()
                .filter(|step| (2..LARGEST).contains(step))
            {
                candidates.push((now + step - 1).div_euclid(step) * step);
            }
        }
        candidates.push((now.clamp(1, LARGEST) as u64).next_power_of_two().into());
        candidates.sort_by_key(|&value| (value <= 0 && now > 0, distance(value, now)));
        candidates.dedup();
        candidates.truncate(MAX_CANDIDATES);
        candidates
    }

    /// Makes all conditions hold, leaving one variable and the settled parts as they are.
    fn repair(&mut self, kept: Option<usize>) -> bool {
        loop {
            let failing = self.failing(kept);
            if failing.is_empty() {
                return true;
            }
            if !failing.into_iter().any(|test| self.improve(test, kept)) {
                return false;
            }
        }
    }

    /// Changes one variable so that a test passes. Unless conditions are first being solved, no other may fail instead.
    fn improve(&mut self, test: &Term, kept: Option<usize>) -> bool {
        let free = test
            .variables
            .iter()
            .filter(|&&variable| Some(variable) != kept);
        for &variable in free.take(MAX_VARIABLES) {
            // The conditions are solved once, so that is worth any cost.
            if kept.is_some() && self.is_spent() {
                break;
            }
            let (now, outcome) = (self.variables[variable], self.value(test));
            let before = self.failing(Some(variable)).len();
            let allowed = if kept.is_some() { 1 } else { before };
            let turning_point = self.least(test, variable, &|value| Some(value) != outcome);
            // The compiler may have folded `n == 64 || n == 128` into a mask, which names neither.
            let powers = (1..=10).map(|bits| 1 << bits);
            let candidates = self.candidates(test, now).into_iter().chain(turning_point);
            for value in candidates.chain(powers) {
                self.variables[variable] = value;
                if self.value(test).is_some_and(|value| Some(value) != outcome)
                    && self.failing(Some(variable)).len() < allowed
                    && !self.disturbs_settled(variable)
                {
                    return true;
                }
            }
            self.variables[variable] = now;
        }
        false
    }

    /// The least positive value of a variable at which a term is wanted, if it stays so from there on.
    fn least(
        &mut self,
        term: &Term,
        variable: usize,
        is_wanted: &dyn Fn(i128) -> bool,
    ) -> Option<i128> {
        let mut passes = |value| {
            self.value_with(term, variable, value)
                .is_some_and(is_wanted)
        };
        let mut high = (0..=LARGEST.ilog2())
            .step_by(2)
            .map(|bits| 1 << bits)
            .find(|&high| passes(high))?;
        let mut low = high / 4;
        while high - low > 1 {
            let middle = (low + high) / 2;
            *if passes(middle) { &mut high } else { &mut low } = middle;
        }
        Some(high)
    }

    /// Takes a new value of a variable, unless the host would then not launch or a settled part would change.
    fn try_setting(&mut self, variable: usize, value: i128) -> bool {
        let before = self.variables.clone();
        self.variables[variable] = value;
        let is_kept = !self.disturbs_settled(variable)
            && (self.repair(Some(variable)) || self.carry_along(variable));
        if !is_kept {
            self.variables = before;
        }
        is_kept
    }

    /// Gives a variable's value to those that failing checks chain to it, as in `assert(a <= b && b <= c)`.
    fn carry_along(&mut self, first: usize) -> bool {
        let mut moved = vec![first];
        while let Some(test) = moved
            .iter()
            .find_map(|&variable| self.failing(Some(variable)).pop())
        {
            let next = test
                .variables
                .iter()
                .find(|variable| !moved.contains(variable));
            let Some(&next) = next.filter(|_| moved.len() < MAX_VARIABLES) else {
                return false;
            };
            self.variables[next] = self.variables[first];
            if self.disturbs_settled(next) {
                return false;
            }
            moved.push(next);
        }
        true
    }

    fn approach(&mut self, term: &Term, wish: i128) {
        let gap =
            |value: Option<i128>| value.map_or((true, i128::MAX), |value| distance(value, wish));
        for &variable in term.variables.iter().take(MAX_VARIABLES) {
            let now = gap(self.value(term));
            let is_direct = gap(self.value_with(term, variable, wish)).1 == 0;
            if now.1 == 0 || is_direct && self.try_setting(variable, wish) {
                return;
            }
            if self.is_spent() || self.is_pinned(variable) {
                continue;
            }
            let mut choices = Vec::new();
            let mut values = self.choices(term, variable, wish);
            values.truncate(2 * MAX_CANDIDATES);
            for value in values {
                choices.push((gap(self.value_with(term, variable, value)), value));
            }
            choices.retain(|&(gap, _)| gap < now);
            choices.sort_by_key(|&(gap, _)| gap);
            choices.dedup();
            for (_, value) in choices {
                if self.try_setting(variable, value) || self.is_spent() {
                    break;
                }
            }
        }
    }

    /// Whether a settled part is this variable itself, which saves trying other values.
    fn is_pinned(&mut self, variable: usize) -> bool {
        let (now, settled) = (self.variables[variable], self.settled.clone());
        settled.into_iter().any(|(term, value)| {
            term.variables == [variable]
                && [now - 1, now + 1]
                    .into_iter()
                    .all(|near| self.value_with(term, variable, near) != Some(value))
        })
    }

    /// Values of a variable that may bring a term near a wish.
    fn choices(&mut self, term: &Term, variable: usize, wish: i128) -> Vec<i128> {
        // The largest value that gives the wish comes first: it is the one that fills every block.
        let last = self
            .least(term, variable, &|value| value > wish)
            .map(|above| above - 1);
        let first = self.least(term, variable, &|value| value >= wish);
        let target = last.or(first).unwrap_or(wish);
        let mut choices: Vec<i128> = last.into_iter().chain(first).chain([wish]).collect();
        for (test, _) in &self.launch.conditions {
            if test.variables.contains(&variable) && !self.is_spent() {
                choices.extend(self.candidates(test, target));
            }
        }
        choices.extend([1, 0]);
        choices
    }
}
