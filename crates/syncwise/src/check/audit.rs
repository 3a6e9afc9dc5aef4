//! Holds the proofs against the search's launches. A launch that contradicts one is syncwise's own error.

use super::Subject;
use super::prove::Proved;
use super::races::ProvedRaces;
use crate::findings::Role;
use crate::shape::shape_text;
use crate::{Error, Result};
use std::collections::HashMap;
use syncwise_audit::{Auditor, Judgement};
use syncwise_ir::Rule;
use syncwise_search::{Search, Witness};
use syncwise_sim::{Launch, Options};

/// How far each launch that shows no fault is followed.
const MAX_STEPS: u64 = 200_000;

impl Subject<'_> {
    /// Audits each witness of a fault that a proof rules out, and every launch that the search kept.
    pub fn audit(&self, proved: &Proved, races: &ProvedRaces, search: &Search) -> Result<()> {
        let is_ruled_out = |witness: &&Witness| match witness.fault.rule {
            Rule::SharedRace => races.races.shared.is_ok(),
            Rule::GlobalRace => races.races.global.is_ok(),
            rule => {
                rule.is_convergence()
                    && proved.proof.doubts.is_empty()
                    && proved.proof.requires.admits(witness.launch.block)
            }
        };
        let witnessed = search.witnesses.iter().filter(is_ruled_out).map(|witness| {
            let max_steps = witness.step_limit.unwrap_or(Options::default().max_steps);
            (
                &witness.launch,
                Options {
                    seed: witness.seed,
                    max_steps,
                    ..Options::default()
                },
            )
        });
        let tried = search.tried.iter().map(|(launch, seed)| {
            (
                launch,
                Options {
                    seed: *seed,
                    max_steps: MAX_STEPS,
                    ..Options::default()
                },
            )
        });
        let mut auditors: HashMap<([u32; 3], bool), Auditor> = HashMap::new();
        for (launch, options) in witnessed.chain(tried) {
            // The search may stray from the grids and arguments that the race proof was given.
            let covers_races = races.covers_grid(launch.grid) && !races.rests_on_host();
            let auditor = auditors
                .entry((launch.block, covers_races))
                .or_insert_with(|| {
                    let auditor =
                        Auditor::new(self.kernel, &proved.analysis, &proved.proof, launch.block);
                    if covers_races {
                        auditor.with_races(&races.races)
                    } else {
                        auditor
                    }
                });
            if let Judgement::Contradicted(found) = auditor.audit(launch, options) {
                let place = self
                    .module
                    .locator
                    .place(self.kernel, found.pos, "", Role::Site);
                return Err(contradiction(&place.to_string(), launch, &found.message));
            }
        }
        Ok(())
    }
}

fn contradiction(place: &str, launch: &Launch, message: &str) -> Error {
    let (grid, block) = (shape_text(launch.grid), shape_text(launch.block));
    Error(format!(
        "internal error: a launch with grid {grid} and block {block} contradicts the analysis at {place}: {message}. Please report this"
    ))
}
