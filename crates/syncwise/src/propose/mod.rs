//! Which edits to try for a finding. `check` names the first, and `fix` verifies them.

mod files;

pub use files::{Changes, File, Files, PartId, real_path};

use crate::findings::insight::SPREADS_THREADS;
use crate::findings::{Chain, Finding, Remedy};
use crate::module::Module;
use crate::paths::shown;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use syncwise_ir::Rule;
use syncwise_source::{Code, Completion, Liberties, LineFacts, Proposal, Proposals, RaceHints};

/// Or why there are none.
pub type Candidates = Result<Vec<Candidate>, String>;
pub type Facts = HashMap<PathBuf, LineFacts>;

pub const ONLY_SOURCE: &str =
    "only CUDA source can be repaired: make the change in what this was compiled from";
const NO_BARRIER_FITS: &str = "no barrier can come between these accesses: give each thread its own slot, use an atomic, or let the writer wait for a signal from the readers";
const BETWEEN_BLOCKS: &str =
    "no block barrier orders two blocks: use an atomic, a cluster or grid sync, or a second launch";
/// How many places for a barrier are tried before a wait is.
const LIKELY_BARRIERS: usize = 3;
const SPLIT_OUT_OF_SIGHT: &str = "what splits the threads is in a macro or a library: make all of them reach the barrier by hand";

#[derive(Clone)]
pub struct Candidate {
    /// At most one for each file.
    pub proposals: Vec<(PathBuf, Proposal)>,
    pub action: String,
    pub liberties: Liberties,
}

/// One version of a module's files, with what its kernels show about their lines.
pub struct Proposer<'a> {
    pub files: &'a Files,
    pub facts: &'a Facts,
}

pub fn absorb(all: &mut Facts, more: &Facts) {
    for (file, more) in more {
        all.entry(file.clone()).or_default().absorb(more);
    }
}

/// The functions in which two chains of calls part ways, innermost first, as the file and each chain's line.
/// If they never part, a barrier may go in any function of the chain.
fn partings<'c>(first: &'c Chain, second: &'c Chain) -> Vec<(&'c Path, [u32; 2])> {
    let mut pairs: Vec<_> = first.iter().rev().zip(second.iter().rev()).collect();
    if let Some(place) = pairs.iter().position(|(first, second)| first != second) {
        pairs = vec![pairs[place]];
    }
    let in_one_file = pairs
        .into_iter()
        .rev()
        .filter(|(first, second)| first.0 == second.0);
    in_one_file
        .map(|(first, second)| (first.0.as_path(), [first.1, second.1]))
        .collect()
}

impl Proposer<'_> {
    /// Unverified edits for a finding, the cheapest first.
    pub fn candidates(&self, finding: &Finding) -> Candidates {
        let chains = &finding.lead.chains;
        let site = chains.first().filter(|chain| !chain.is_empty());
        let (site, other) = match (finding.lead.remedy, site) {
            (Remedy::ByHand(advice), _) => return Err(advice.into()),
            (_, None) => return Err(ONLY_SOURCE.into()),
            (_, Some(site)) => (site, chains.get(1).unwrap_or(site)),
        };
        let mut attempts = Vec::new();
        let mut otherwise = SPLIT_OUT_OF_SIGHT;
        match finding.lead.remedy {
            Remedy::Guard => {
                for (path, line) in site.iter().rev() {
                    attempts.push(self.in_file(path, |code| code.guard_repairs(*line)));
                }
            }
            Remedy::Mask => {
                attempts.push(self.in_file(&site[0].0, |code| code.mask_repairs(site[0].1)))
            }
            Remedy::ZeroFill => {
                for (path, line) in site {
                    attempts.push(self.in_file(path, |code| code.padding_repairs(*line)));
                }
            }
            Remedy::Barrier { awaits_copy } => {
                let within_warp = finding.lead.race.is_some_and(|race| race.within_warp);
                otherwise = NO_BARRIER_FITS;
                for (path, lines) in partings(site, other) {
                    let hints = RaceHints {
                        lines,
                        within_warp,
                        awaits_copy,
                    };
                    attempts.push(self.in_file(path, |code| code.race_repairs(hints)));
                }
            }
            Remedy::Complete { access, with } => {
                otherwise = NO_BARRIER_FITS;
                let (own, other) = if access == 0 {
                    (site, other)
                } else {
                    (other, site)
                };
                attempts = self.completions(own, other, with);
            }
            Remedy::Fence => {
                otherwise = BETWEEN_BLOCKS;
                for (path, lines) in partings(site, other) {
                    attempts.push(self.in_file(path, |code| code.fence_repairs(lines)));
                }
            }
            Remedy::ByHand(_) => {}
        }
        let found: Vec<Candidate> = attempts.iter().flatten().flatten().cloned().collect();
        if found.is_empty() {
            return Err(attempts
                .into_iter()
                .find_map(Result::err)
                .unwrap_or(otherwise.into()));
        }
        Ok(found)
    }

    /// Where the work is waited for already, a barrier is all that is missing, and it keeps the work in flight.
    fn completions(&self, own: &Chain, other: &Chain, with: Completion) -> Vec<Candidates> {
        let (mut attempts, mut last_resorts) = (Vec::new(), Vec::new());
        for (path, lines) in partings(own, other) {
            let hints = RaceHints {
                lines: [lines[1], lines[0]],
                within_warp: false,
                awaits_copy: false,
            };
            let mut barriers = match with {
                Completion::BulkStore { .. } | Completion::GroupMultiply => self
                    .in_file(path, |code| code.race_repairs(hints))
                    .unwrap_or_default(),
                _ => Vec::new(),
            };
            last_resorts.push(Ok(barriers.split_off(barriers.len().min(LIKELY_BARRIERS))));
            attempts.extend([
                Ok(barriers),
                self.in_file(path, |code| code.completion_repairs(lines, with)),
            ]);
        }
        attempts.extend(last_resorts);
        attempts
    }

    /// Gives the rewriter one file, if that may be edited.
    pub fn with_code<T>(
        &self,
        path: &Path,
        rewrite: impl for<'t> FnOnce(&'t Code<'t>) -> Result<T, String>,
    ) -> Result<T, String> {
        let Some(file) = self.files.get(path) else {
            return Err(format!(
                "the compiler places it in {}, which is none of the files that were read, as after a `#line` directive: make the change by hand",
                shown(path)
            ));
        };
        if !file.may_edit {
            return Err(format!(
                "{} is a library's header: make all threads call into it together, or report it to its authors",
                shown(path)
            ));
        }
        let mut facts = self.facts.get(path).cloned().unwrap_or_default();
        for (other, more) in self.facts {
            if other != path && self.files.get(other).is_some_and(|file| file.may_edit) {
                facts
                    .defined_elsewhere
                    .extend(more.functions.iter().cloned());
            }
        }
        rewrite(&Code::new(file.source(), &facts, &self.files.macros)?)
    }

    fn in_file(
        &self,
        path: &Path,
        propose: impl for<'t> FnOnce(&'t Code<'t>) -> Proposals,
    ) -> Candidates {
        let proposals = self.with_code(path, propose)?;
        proposals
            .into_iter()
            .map(|proposal| self.completed(path, proposal))
            .collect()
    }

    /// Adds the edits to the functions of other files that now get a flag.
    fn completed(&self, path: &Path, proposal: Proposal) -> Result<Candidate, String> {
        let mut flagged = proposal.flagged.clone();
        let mut candidate = Candidate {
            action: proposal.action.clone(),
            liberties: proposal.liberties,
            proposals: vec![(path.into(), proposal)],
        };
        flagged.dedup();
        while let Some(callee) = flagged.pop() {
            // A second edit to one file would start from lines that have moved.
            let is_unedited = |other: &&PathBuf| {
                candidate
                    .proposals
                    .iter()
                    .all(|(edited, _)| edited != *other)
            };
            let homes = self
                .facts
                .iter()
                .filter(|(_, facts)| facts.functions.contains(&callee.0));
            let Some(home) = homes.map(|(other, _)| other).filter(is_unedited).min() else {
                return Err(format!(
                    "spare threads must also go through `{}`: pass it a flag by hand",
                    callee.0
                ));
            };
            let edit = self.with_code(home, |code| code.with_flag_parameter(&callee))?;
            candidate.liberties = candidate.liberties.and(edit.liberties);
            flagged.extend(edit.flagged.clone());
            candidate.proposals.push((home.clone(), edit));
        }
        Ok(candidate)
    }

    /// The file and line of a `#pragma unroll` on a loop around a finding's site.
    fn pragma_around(&self, finding: &Finding) -> Option<(String, u32)> {
        let pragma = |(path, line): &(PathBuf, u32)| {
            let file = self.files.get(path)?;
            Some((
                shown(&file.spellings[0]),
                file.source().pragma_around(*line)?,
            ))
        };
        finding.lead.chains.first()?.iter().find_map(pragma)
    }
}

/// Says which repair there is to try for each finding, and what `#pragma unroll` does to a divergent loop.
pub fn advise(module: &Module, findings: &mut [Finding], facts: &Facts) {
    if findings.is_empty() || !module.job.is_source() {
        return;
    }
    let files = Files::of(module);
    let proposer = Proposer {
        files: &files,
        facts,
    };
    // All the barriers of a function are mended by one rewrite, which is dear to plan.
    let mut guards: HashMap<Vec<PartId>, Option<String>> = HashMap::new();
    for finding in findings {
        let first_action = || {
            proposer
                .candidates(finding)
                .into_iter()
                .flatten()
                .next()
                .map(|candidate| candidate.action)
        };
        finding.repair = match (&finding.witness, finding.lead.remedy) {
            (None, _) => None,
            // A barrier fits such a race only if the work is waited for somewhere, which only a trial can show.
            (_, Remedy::Barrier { awaits_copy: false })
                if finding.lead.race.is_some_and(|race| race.is_asynchronous) =>
            {
                None
            }
            (_, Remedy::Complete { with, .. })
                if !matches!(with, Completion::ProxyFence { .. }) =>
            {
                None
            }
            (_, Remedy::Guard) => {
                let lines = finding.lead.chains.iter().flatten();
                let functions = lines
                    .flat_map(|(path, line)| files.editable_parts_at(path, *line))
                    .collect();
                guards.entry(functions).or_insert_with(first_action).clone()
            }
            _ => first_action(),
        };
        if finding.rule == Rule::DivergentBarrier
            && let Some((file, line)) = proposer.pragma_around(finding)
        {
            finding.notes.push(format!(
                "`#pragma unroll` at {file}:{line} is not safe here: {SPREADS_THREADS}"
            ));
        }
    }
}
