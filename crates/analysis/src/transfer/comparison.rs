//! Who agrees on a comparison, although they differ on what is compared.

use crate::form::{Fidelity, Form, MAX_FACTOR_BITS, Multiple, Term, floor_quotient, gcd};
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use smallvec::{SmallVec, smallvec};
use syncwise_ir::{Block, Relation, Special, Ty, Value, mask};

impl Uniformity<'_> {
    pub(super) fn comparison(&mut self, value: Value, relation: Relation, ty: Ty) -> Option<Form> {
        if relation == Relation::EQ || relation == Relation::NE {
            return self.equality(value, relation, ty.bits());
        }
        let (a, b) = (
            self.read(value, 0, ty.is_signed())?,
            self.read(value, 1, ty.is_signed())?,
        );
        // `a <= b` is the opposite of `b < a`, so one test for a negative number serves all four.
        let (a, b, relation) = match relation {
            Relation::LE | Relation::GT => (b, a, relation.swapped()),
            _ => (a, b, relation),
        };
        let difference = a.plus(-1, &b, &mut self.threads)?;
        if difference.is_concrete() {
            return Some(difference.map_concrete(&mut self.threads, |entry| {
                relation.holds(Some(entry.cmp(&0))).into()
            }));
        }
        let block = self.kernel.function[value].block;
        let mut agreement = self.agreement_in_steps(&difference, 0, block);
        // `d < 0` is the opposite of `-1 - d < 0`.
        let mirrored = Form::constant(-1).plus(-1, &difference, &mut self.threads)?;
        for tested in [difference, mirrored] {
            if let Some(found) = self.sign_across_block_width(&tested, block) {
                agreement = self.threads.better(agreement, found);
            }
        }
        // Operands that were read through new unknowns may have lost what they had in common.
        let of_operands = self.operands_agreement(value);
        Some(self.fresh(
            value,
            self.threads.better(agreement, of_operands),
            Multiple::ONE,
        ))
    }

    fn equality(&mut self, value: Value, relation: Relation, bits: u8) -> Option<Form> {
        let inst = &self.kernel.function[value];
        let (a, b) = (
            self.form(inst.args[0]).clone(),
            self.form(inst.args[1]).clone(),
        );
        let difference = a.plus(-1, &b, &mut self.threads)?;
        if difference.is_concrete() {
            let holds = |entry: i64| (entry as u64 & mask(bits) == 0) == (relation == Relation::EQ);
            return Some(difference.map_concrete(&mut self.threads, |entry| holds(entry).into()));
        }
        let multiple = self.terms_multiple(&difference.terms);
        let is_exact = inst
            .args
            .iter()
            .all(|&arg| self.fidelity[arg] == Fidelity::Exact);
        let step = if is_exact {
            multiple.factor.max(1)
        } else {
            multiple.power_of_two()
        } as i64;
        // The threads whose part is no multiple of the step all find the sides unequal.
        let telling =
            difference.map_concrete(
                &mut self.threads,
                |part| if part % step == 0 { part } else { 1 },
            );
        let agreement = self.form_agreement(
            &Form {
                terms: difference.terms,
                ..telling
            },
            inst.block,
        );
        Some(self.fresh(value, agreement, Multiple::ONE))
    }

    /// Who agrees on `form / step`, rounded down, for some `step` that divides `limit`. With a limit of 0, that settles its sign.
    pub(super) fn agreement_in_steps(&mut self, form: &Form, limit: u64, at: Block) -> Agreement {
        let mut best = self.form_agreement(form, at);
        if best <= Agreement::BLOCK {
            return best;
        }
        for step in self.candidate_steps(form, limit) {
            if let Some(found) = self.agreement_in_step(form, step, at) {
                best = self.threads.better(best, found);
            }
            if best <= Agreement::BLOCK {
                break;
            }
        }
        best
    }

    /// For each term, the largest step that divides it and all terms with larger factors.
    fn candidate_steps(&self, form: &Form, limit: u64) -> SmallVec<[i64; 8]> {
        let mut factors: SmallVec<[u64; 8]> = form
            .terms
            .iter()
            .map(|&term| self.term_multiple(term).factor)
            .collect();
        factors.sort_unstable_by(|a, b| b.cmp(a));
        let mut steps: SmallVec<[u64; 8]> = smallvec![limit];
        for factor in factors {
            steps.push(gcd(steps[steps.len() - 1], factor));
        }
        steps.dedup();
        let largest = 1 << MAX_FACTOR_BITS;
        let steps = steps
            .into_iter()
            .rev()
            .map(|step| if step == 0 { largest } else { step });
        steps
            .filter(|step| (2..=largest).contains(step))
            .map(|step| step as i64)
            .collect()
    }

    /// Terms that are multiples of the step pass through the division. The rest must fall in one step, or be known.
    fn agreement_in_step(&mut self, form: &Form, step: i64, at: Block) -> Option<Agreement> {
        let is_whole = |term: &Term| self.term_multiple(*term).factor.is_multiple_of(step as u64);
        let (whole, rest): (SmallVec<[Term; 2]>, SmallVec<[Term; 2]>) =
            form.terms.iter().copied().partition(is_whole);
        let range = self.range_with(form, &rest);
        let of_rest = if range.is_bounded()
            && floor_quotient(range.low, step) == floor_quotient(range.high, step)
        {
            Form::default()
        } else if rest.is_empty() {
            form.map_concrete(&mut self.threads, |entry| floor_quotient(entry, step))
        } else {
            return None;
        };
        Some(self.form_agreement(
            &Form {
                terms: whole,
                ..of_rest
            },
            at,
        ))
    }

    /// `threadIdx.x` plus multiples of `blockDim.x` has the sign of those multiples.
    fn sign_across_block_width(&mut self, form: &Form, at: Block) -> Option<Agreement> {
        let index = self
            .form(*self.specials.get(&Special::ThreadIdx(0))?)
            .clone();
        let rest = form.plus(-1, &index, &mut self.threads)?;
        self.multiple(&rest)
            .of_block_width
            .then(|| self.form_agreement(&rest, at))
    }
}
