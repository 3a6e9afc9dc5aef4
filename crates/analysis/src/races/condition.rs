//! A condition on a kernel's integer parameters, under which a race proof holds.

/// The sum of its terms and its constant is not negative.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    /// Each is a coefficient and the parameters that it multiplies.
    pub(super) terms: Vec<(i64, Vec<u16>)>,
    pub(super) constant: i64,
}

impl Condition {
    pub(super) fn not_negative(parameter: u16) -> Condition {
        Condition {
            terms: vec![(1, vec![parameter])],
            constant: 0,
        }
    }

    /// Of two that differ only in the constant, the stronger stays.
    pub(super) fn add_to(self, conditions: &mut Vec<Condition>) {
        match conditions
            .iter_mut()
            .find(|known| known.terms == self.terms)
        {
            Some(known) => known.constant = known.constant.min(self.constant),
            None => conditions.push(self),
        }
    }

    /// Given each parameter's value, read as signed.
    pub fn holds(&self, value_of: impl Fn(u16) -> i64) -> bool {
        let product = |(coefficient, parameters): &(i64, Vec<u16>)| {
            parameters
                .iter()
                .fold(i128::from(*coefficient), |product, &index| {
                    product.saturating_mul(value_of(index).into())
                })
        };
        self.terms
            .iter()
            .map(product)
            .fold(self.constant.into(), i128::saturating_add)
            >= 0
    }

    /// As C, such as `pitch >= width`.
    pub fn describe(&self, names: &[&str]) -> String {
        let side = |sign: i64| {
            let mut parts = Vec::new();
            for (coefficient, parameters) in
                self.terms.iter().filter(|term| term.0.signum() == sign)
            {
                let scale = (coefficient.abs() != 1).then(|| coefficient.abs().to_string());
                let factors = parameters
                    .iter()
                    .map(|&index| names[usize::from(index)].to_string());
                parts.push(
                    scale
                        .into_iter()
                        .chain(factors)
                        .collect::<Vec<_>>()
                        .join(" * "),
                );
            }
            if self.constant.signum() == sign || parts.is_empty() {
                parts.push((self.constant * sign).max(0).to_string());
            }
            parts.join(" + ")
        };
        if self.terms.iter().any(|term| term.0 > 0) {
            format!("{} >= {}", side(1), side(-1))
        } else {
            format!("{} <= {}", side(-1), side(1))
        }
    }
}

/// Whether some ordinary sizes meet all the conditions. A proof that no launch can use says nothing.
pub(super) fn can_all_hold(conditions: &[Condition]) -> bool {
    const SIZES: [i64; 6] = [1, 8, 128, 1 << 12, 1 << 18, 1 << 28];
    const MOST_PARAMETERS: usize = 6;

    let mut parameters = Vec::new();
    for (_, factors) in conditions.iter().flat_map(|condition| &condition.terms) {
        parameters.extend(factors);
    }
    parameters.sort_unstable();
    parameters.dedup();
    // Each choice is a number with one digit for each parameter.
    let choices = SIZES
        .len()
        .pow(parameters.len().min(MOST_PARAMETERS) as u32);
    (0..choices).any(|choice| {
        let size_of = |index: u16| {
            let digit = parameters.binary_search(&index).unwrap_or(0) % MOST_PARAMETERS;
            SIZES[choice / SIZES.len().pow(digit as u32) % SIZES.len()]
        };
        conditions.iter().all(|condition| condition.holds(size_of))
    })
}

#[test]
fn conditions_read_as_c() {
    let describe = |terms, constant| Condition { terms, constant }.describe(&["pitch", "width"]);
    assert_eq!(
        describe(vec![(1, vec![0]), (-2, vec![1])], -1),
        "pitch >= 2 * width + 1"
    );
    assert_eq!(describe(vec![(-1, vec![0, 1])], 64), "pitch * width <= 64");
    assert_eq!(describe(vec![(1, vec![1])], 0), "width >= 0");
}
