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
