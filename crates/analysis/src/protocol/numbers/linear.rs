//! Shows that linear inequalities have no solution in integers: equalities are solved exactly, and the other unknowns
//! are eliminated one by one (Fourier and Motzkin, with the rounding of Pugh 1991, "The Omega test").

/// Past this many, the system is taken to have a solution.
const MAX_ROWS: usize = 150;
/// A row past either of these is left out, which only adds solutions.
pub const MAX_FACTOR: i64 = 1 << 28;
const MAX_CONSTANT: i128 = 1 << 80;

pub type Factors = Vec<i64>;

/// Stands for `factors · unknowns + constant >= 0`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub factors: Factors,
    pub constant: i128,
}

impl Row {
    fn add_multiple(&mut self, factor: i64, other: &Row) {
        if factor != 0 {
            for (own, added) in self.factors.iter_mut().zip(&other.factors) {
                *own += factor * added;
            }
            self.constant += i128::from(factor) * other.constant;
        }
    }

    fn is_small(&self) -> bool {
        let mut factors = self.factors.iter();
        self.constant.abs() <= MAX_CONSTANT && factors.all(|factor| factor.abs() <= MAX_FACTOR)
    }

    /// Divides it by the greatest common divisor of its factors, and returns that.
    fn reduce(&mut self) -> i64 {
        let mut common = 0;
        for &factor in &self.factors {
            let mut rest = factor.abs();
            while rest != 0 {
                (common, rest) = (rest, common % rest);
            }
            if common == 1 {
                return 1;
            }
        }
        if common != 0 {
            self.factors.iter_mut().for_each(|factor| *factor /= common);
            self.constant = self.constant.div_euclid(common.into());
        }
        common
    }
}

/// `work` grows by the number of rows that are handled.
pub fn has_no_solution(mut rows: Vec<Row>, work: &mut u64) -> bool {
    let mut opposite = Factors::new();
    loop {
        *work += rows.len() as u64;
        let mut is_plainly_false = false;
        rows.retain_mut(|row| {
            let is_constant = row.reduce() == 0;
            is_plainly_false |= is_constant && row.constant < 0;
            !is_constant && row.is_small()
        });
        rows.sort_unstable();
        rows.dedup_by(|weaker, stronger| weaker.factors == stronger.factors);
        let mut equality = None;
        for row in &rows[..rows.len().min(MAX_ROWS)] {
            opposite.clear();
            opposite.extend(row.factors.iter().map(|factor| -factor));
            if let Ok(other) = rows.binary_search_by(|other| other.factors.cmp(&opposite)) {
                let room = row.constant + rows[other].constant;
                is_plainly_false |= room < 0;
                equality = equality.or((room == 0).then_some(row));
            }
        }
        if is_plainly_false || rows.len() < 2 || rows.len() > MAX_ROWS {
            return is_plainly_false;
        }
        match equality.cloned() {
            Some(equality) => substitute(&mut rows, equality),
            None => eliminate(&mut rows),
        }
    }
}

/// Removes one unknown by an equality whose factors have no common divisor.
fn substitute(rows: &mut Vec<Row>, mut equality: Row) {
    loop {
        let used = (0..equality.factors.len()).filter(|&place| equality.factors[place] != 0);
        let Some(pivot) = used.min_by_key(|&place| equality.factors[place].abs()) else {
            return;
        };
        let least = equality.factors[pivot];
        if least.abs() == 1 {
            for row in rows.iter_mut() {
                row.add_multiple(-row.factors[pivot] * least, &equality);
            }
            return;
        }
        // A change of unknowns that is a step of Euclid's algorithm on the equality's factors.
        let mut change = Row {
            factors: equality.factors.iter().map(|own| own / least).collect(),
            constant: 0,
        };
        change.factors[pivot] = 0;
        for row in rows.iter_mut().chain([&mut equality]) {
            row.add_multiple(-row.factors[pivot], &change);
        }
        rows.retain(Row::is_small);
    }
}

/// The rows that bound an unknown from one side, and whether any has a factor above one.
#[derive(Clone, Copy, Default)]
struct Bounds {
    count: usize,
    is_scaled: bool,
}

/// Removes the unknowns that are bounded on one side only. With none, removes the one that loses least, and among those
/// the one that makes the fewest rows.
fn eliminate(rows: &mut Vec<Row>) {
    let mut bounds = vec![[Bounds::default(); 2]; rows[0].factors.len()];
    for row in rows.iter() {
        for (sides, &factor) in bounds.iter_mut().zip(&row.factors) {
            let side = &mut sides[usize::from(factor < 0)];
            side.count += usize::from(factor != 0);
            side.is_scaled |= factor.abs() > 1;
        }
    }
    let before = rows.len();
    let is_held = |(&factor, [lower, upper]): (&i64, &[Bounds; 2])| {
        factor == 0 || lower.count * upper.count > 0
    };
    rows.retain(|row| row.factors.iter().zip(&bounds).all(is_held));
    let cost = |(place, [lower, upper]): (usize, &[Bounds; 2])| {
        let made = lower.count * upper.count;
        (made > 0).then_some((lower.is_scaled && upper.is_scaled, made, place))
    };
    let cheapest = bounds.iter().enumerate().filter_map(cost).min();
    let Some((.., place)) = cheapest.filter(|_| rows.len() == before) else {
        return;
    };
    let bounds: Vec<Row> = rows.extract_if(.., |row| row.factors[place] != 0).collect();
    for lower in bounds.iter().filter(|row| row.factors[place] > 0) {
        for upper in bounds.iter().filter(|row| row.factors[place] < 0) {
            let mut sum = lower.clone();
            sum.add_multiple(-upper.factors[place] - 1, lower);
            sum.add_multiple(lower.factors[place], upper);
            rows.push(sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every small system that is refuted has no solution, and most that have none are refuted.
    #[test]
    fn refutations_agree_with_enumeration() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut unsolvable, mut refuted) = (0, 0);
        for _ in 0..2000 {
            let mut rows = Vec::new();
            for _ in 0..rng.usize(2..5) {
                let factors: Factors = (0..3).map(|_| rng.i64(-4..=4)).collect();
                let constant = rng.i128(-6..=6);
                if rng.bool() {
                    rows.push(Row {
                        factors: factors.iter().map(|factor| -factor).collect(),
                        constant: rng.i128(0..2) - constant,
                    });
                }
                rows.push(Row { factors, constant });
            }
            for (place, sign) in (0..3).flat_map(|place| [(place, 1), (place, -1)]) {
                let mut factors = vec![0; 3];
                factors[place] = sign;
                let constant = 4;
                rows.push(Row { factors, constant });
            }
            let is_solution = |number: i128| {
                let point = [number % 9 - 4, number / 9 % 9 - 4, number / 81 - 4];
                rows.iter().all(|row| {
                    let products = row
                        .factors
                        .iter()
                        .zip(point)
                        .map(|(&a, b)| i128::from(a) * b);
                    products.sum::<i128>() + row.constant >= 0
                })
            };
            let is_solvable = (0..729).any(is_solution);
            let is_refuted = has_no_solution(rows, &mut 0);
            assert!(!(is_solvable && is_refuted));
            unsolvable += u32::from(!is_solvable);
            refuted += u32::from(is_refuted);
        }
        assert!(unsolvable > 200 && refuted * 10 > unsolvable * 8);
    }
}
