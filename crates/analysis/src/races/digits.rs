//! Reads an address as `radix * high + low`, as in `row * pitch + column`.
//!
//! If the low parts of two accesses stay inside one window of that size, they overlap only where both parts agree.

use super::Condition;
use super::overlap::Side;
use super::polynomial::{Monomial, Polynomial, Symbol, Symbols, Table, cofactor};
use crate::form::{floor_quotient, gcd};

#[derive(Clone, PartialEq)]
pub(super) struct Radix {
    pub monomial: Monomial,
    pub factor: i64,
    /// Whether the part without unknowns is cut too, or goes whole to the low part.
    pub cuts_base: bool,
}

/// The products of common symbols by which terms are multiplied, the longest first.
pub(super) fn symbolic_radices(
    sides: &[Side; 2],
    is_common: impl Fn(Symbol) -> bool,
) -> Vec<Radix> {
    let terms = || sides.iter().flat_map(|side| side.address.symbolic());
    let mut monomials: Vec<Monomial> = terms()
        .map(|term| {
            term.0
                .iter()
                .copied()
                .filter(|&symbol| is_common(symbol))
                .collect()
        })
        .collect();
    monomials.sort_by_key(|monomial| (std::cmp::Reverse(monomial.len()), monomial.clone()));
    monomials.dedup();
    monomials.retain(|monomial| !monomial.is_empty());
    let mut radices = Vec::new();
    for monomial in monomials {
        let multiples = terms().filter(|term| cofactor(&term.0, &monomial).is_some());
        let mut factors: Vec<u64> = multiples.map(|term| term.1.factor()).collect();
        factors.push(
            factors
                .iter()
                .fold(0, |common, &factor| gcd(factor, common)),
        );
        factors.sort_unstable();
        factors.dedup();
        let factors = factors
            .into_iter()
            .filter_map(|factor| i64::try_from(factor).ok());
        radices.extend(factors.map(|factor| Radix {
            monomial: monomial.clone(),
            factor,
            cuts_base: false,
        }));
    }
    radices
}

impl Radix {
    fn cut(&self, address: &Polynomial) -> Option<(Polynomial, Polynomial)> {
        let (mut high, mut low) = (Vec::new(), Vec::new());
        let quotient =
            |table: &Table| table.map_monotonic(|entry| floor_quotient(entry, self.factor));
        for (monomial, coefficient) in address.terms() {
            let is_multiple =
                !monomial.is_empty() && coefficient.factor().is_multiple_of(self.factor as u64);
            match cofactor(monomial, &self.monomial) {
                Some(rest) if is_multiple => high.push((rest, quotient(coefficient))),
                Some(_) if monomial.is_empty() && self.cuts_base => {
                    high.push((Monomial::new(), quotient(coefficient)));
                    low.push((
                        Monomial::new(),
                        coefficient.map(|entry| {
                            entry.wrapping_sub(
                                floor_quotient(entry, self.factor).wrapping_mul(self.factor),
                            )
                        }),
                    ));
                }
                _ => low.push((monomial.clone(), coefficient.clone())),
            }
        }
        Some((Polynomial::sum(high)?, Polynomial::sum(low)?))
    }

    /// The high parts and the low parts of two accesses, if the low parts fit one window.
    pub fn split<'a>(
        &self,
        sides: &[Side<'a>; 2],
        symbols: &Symbols,
        assumes: Option<&mut Vec<Condition>>,
    ) -> Option<[[Side<'a>; 2]; 2]> {
        let [(a_high, a_low), (b_high, b_low)] =
            [self.cut(&sides[0].address)?, self.cut(&sides[1].address)?];
        let lows = [
            Side {
                address: a_low,
                ..sides[0]
            },
            Side {
                address: b_low,
                ..sides[1]
            },
        ];
        let least = lows
            .iter()
            .map(|side| side.bounds.range(&side.address, symbols).low)
            .min()?;
        let start = if least == i64::MIN { 0 } else { least };
        let radix = Polynomial::term(self.monomial.clone(), Table::Same(self.factor));
        let fit_from = |start: i64, mut assumes: Option<&mut Vec<Condition>>| {
            lows.iter().try_for_each(|side| {
                let place = side.address.minus(&start.into())?;
                let room = radix.minus(&place)?.minus(&side.bytes.into())?;
                let fits = side.bounds.is_natural(&place, symbols, None)
                    && side
                        .bounds
                        .is_natural(&room, symbols, assumes.as_deref_mut());
                fits.then_some(())
            })
        };
        if self.monomial.is_empty() || start <= 0 {
            fit_from(start, assumes)?;
        } else {
            // Either the rows start at a constant address, as in shared memory, or their first elements are not used.
            fit_from(start, None).or_else(|| fit_from(0, assumes))?;
        }
        Some([
            [
                Side {
                    address: a_high,
                    bytes: 1,
                    ..sides[0]
                },
                Side {
                    address: b_high,
                    bytes: 1,
                    ..sides[1]
                },
            ],
            lows,
        ])
    }
}
