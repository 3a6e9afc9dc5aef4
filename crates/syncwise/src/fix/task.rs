//! The search for repairs in one group of kernels: finding by finding, and depth first through the edits for each.

use super::examine::{Examination, Unit};
use super::ledger::Ledger;
use super::lineage::Copies;
use super::patch::Patch;
use super::report::{Mended, Refusal, Repair};
use super::verify::{Claim, Verdict, verify};
use crate::Result;
use crate::findings::{Remedy, Suggestion};
use crate::propose::{Candidate, Changes, Files};
use std::collections::HashMap;
use std::sync::Arc;
use syncwise_source::Liberties;

/// Compilations to spend on one finding.
const MAX_TRIES: usize = 16;
/// How many edits one repair may be made of.
const MAX_STEPS: usize = 4;
/// Each repair may uncover another finding, which must not go on for ever.
const MAX_REPAIRS: usize = 64;
const NO_WITNESS: &str = "no launch was found that shows it, so a repair could not be verified: check the condition by hand";

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    All,
    /// This entry of the ledger.
    Only(usize),
}

/// Edits on top of one another, for one finding.
#[derive(Clone, Default)]
struct Attempt {
    /// With those of the repairs that were accepted before.
    changes: Changes,
    actions: Vec<String>,
    liberties: Liberties,
}

/// One more edit for an attempt, which was proposed on this version of the files.
struct Extension {
    parent: Attempt,
    files: Arc<Files>,
    candidate: Candidate,
}

/// Why an attempt failed. The refusal gives the first of the most telling kind.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Weight {
    Unfinished,
    Refuted,
    NeedsUnsafe,
}

/// The search for one finding's repair.
struct Search {
    /// Among the current version's findings.
    target: usize,
    /// The next to try is last.
    untried: Vec<Extension>,
    next: Option<Attempt>,
    tries: usize,
    objection: Option<(Weight, String)>,
    /// With `--unsafe`, what to fall back on if nothing can be verified.
    unverified: Option<(Attempt, Examination, String)>,
}

struct Refused {
    /// Among the current version's findings.
    place: usize,
    reason: String,
    /// Another repair has been made since, which may have cleared the way.
    is_stale: bool,
}

pub struct Task<'a> {
    unit: &'a Unit<'a>,
    ledger: &'a Ledger<'a>,
    wanted: Wanted,
    /// Made for other files, before this task.
    earlier: &'a Changes,
    first: Arc<Examination>,
    current: Arc<Examination>,
    search: Option<Search>,
    refused: Vec<Refused>,
    /// One rewrite serves all the barriers of a function, and is refuted only once.
    refuted_guards: HashMap<Changes, String>,
    changes: Changes,
    repairs: Vec<Repair>,
}

pub struct Outcome {
    pub changes: Changes,
    pub repairs: Vec<Repair>,
    pub refusals: Vec<Refusal>,
}

impl Attempt {
    fn action(&self) -> String {
        self.actions.join(", then ")
    }

    fn failure(&self, why: &str) -> String {
        format!(
            "tried to {}, but {why}; make the change by hand",
            self.action()
        )
    }
}

impl Extension {
    /// `None` if the edit upsets the file's structure.
    fn attempt(self) -> Option<Attempt> {
        let Extension {
            parent: mut attempt,
            files,
            candidate,
        } = self;
        for (path, proposal) in &candidate.proposals {
            attempt.changes.extend(files.changes_by(path, proposal)?);
        }
        attempt.actions.push(candidate.action);
        attempt.liberties = attempt.liberties.and(candidate.liberties);
        Some(attempt)
    }
}

impl Search {
    fn object(&mut self, weight: Weight, reason: String) {
        if self
            .objection
            .as_ref()
            .is_none_or(|(known, _)| *known < weight)
        {
            self.objection = Some((weight, reason));
        }
    }

    /// Queues the edits for a finding of a version, ahead of all others.
    fn branch(&mut self, parent: &Attempt, version: &Examination, place: usize, is_unsafe: bool) {
        match version.candidates(place) {
            Ok(candidates)
                if version.findings[place].lead.remedy == Remedy::ZeroFill && !is_unsafe =>
            {
                self.object(Weight::NeedsUnsafe, needs_value(&candidates[0].action));
            }
            Ok(candidates) => {
                let extension = |candidate| Extension {
                    parent: parent.clone(),
                    files: version.files.clone(),
                    candidate,
                };
                self.untried
                    .extend(candidates.into_iter().rev().map(extension));
            }
            Err(reason) if parent.actions.is_empty() => self.object(Weight::Unfinished, reason),
            Err(reason) => {
                let why = format!("tried to {}, but then {reason}", parent.action());
                self.object(Weight::Unfinished, why);
            }
        }
    }
}

fn needs_value(action: &str) -> String {
    format!("the repair must choose a value; with --unsafe it will {action}")
}

impl<'a> Task<'a> {
    pub fn new(
        unit: &'a Unit<'a>,
        ledger: &'a Ledger<'a>,
        group: Arc<Examination>,
        earlier: &'a Changes,
        wanted: Wanted,
    ) -> Task<'a> {
        Task {
            unit,
            ledger,
            wanted,
            earlier,
            first: group.clone(),
            current: group,
            search: None,
            refused: Vec::new(),
            refuted_guards: HashMap::new(),
            changes: Changes::new(),
            repairs: Vec::new(),
        }
    }

    pub fn kernel_numbers(&self) -> &[usize] {
        &self.first.numbers
    }

    /// What it wants compiled next. `None` once it is done.
    pub fn next_changes(&self) -> Option<&Changes> {
        Some(&self.search.as_ref()?.next.as_ref()?.changes)
    }

    /// Goes on until there is something to compile, or nothing left to mend.
    pub fn prepare(&mut self) {
        while self.next_changes().is_none() {
            let Some(mut search) = self.search.take().or_else(|| self.start_search()) else {
                return;
            };
            match search.untried.pop().filter(|_| search.tries < MAX_TRIES) {
                Some(extension) => {
                    search.next = extension.attempt();
                    let refuted = search
                        .next
                        .as_ref()
                        .and_then(|next| self.refuted_guards.get(&next.changes));
                    if let Some(reason) = refuted {
                        search.next = None;
                        search.object(Weight::Refuted, reason.clone());
                    }
                    search.tries += 1;
                    self.search = Some(search);
                }
                None => self.give_up(search),
            }
        }
    }

    fn entry(&self, place: usize) -> Option<usize> {
        self.ledger
            .entry(self.unit, &self.current, &self.current.findings[place])
    }

    fn is_wanted(&self, place: usize) -> bool {
        let finding = &self.current.findings[place];
        match (self.wanted, self.entry(place)) {
            (Wanted::Only(wanted), entry) => entry == Some(wanted),
            (Wanted::All, Some(_)) => true,
            // A repair has uncovered it, unless it belongs to one that the user has hidden.
            (Wanted::All, None) => !self.first.findings.iter().any(|old| {
                self.ledger.entry(self.unit, &self.first, old).is_none()
                    && self.first.is_related(old, &self.current, finding)
            }),
        }
    }

    fn start_search(&mut self) -> Option<Search> {
        let is_open = |place: &usize| {
            self.refused.iter().all(|known| known.place != *place) && self.is_wanted(*place)
        };
        let target = match (0..self.current.findings.len()).find(is_open) {
            Some(place) => place,
            None => {
                let stale = self.refused.iter().position(|known| known.is_stale)?;
                self.refused.remove(stale).place
            }
        };
        let mut search = Search {
            target,
            untried: Vec::new(),
            next: None,
            tries: 0,
            objection: None,
            unverified: None,
        };
        if self.repairs.len() >= MAX_REPAIRS {
            search.object(
                Weight::Unfinished,
                "this kernel has had too many repairs for one run: write them, and run `fix` again"
                    .into(),
            );
        } else if self.current.findings[target].witness.is_some() {
            let start = Attempt {
                changes: self.changes.clone(),
                ..Attempt::default()
            };
            search.branch(&start, &self.current, target, self.unit.project.is_unsafe);
        } else {
            search.object(Weight::Unfinished, NO_WITNESS.into());
        }
        Some(search)
    }

    fn give_up(&mut self, search: Search) {
        if let Some((attempt, version, why)) = search.unverified {
            return self.accept(search.target, attempt, version, Err(why));
        }
        let reason = search.objection.map(|(_, reason)| reason);
        self.refused.push(Refused {
            place: search.target,
            reason: reason.unwrap_or("no edit could be made: make the change by hand".into()),
            is_stale: false,
        });
    }

    /// Takes the examination of the changes that it asked for.
    pub fn judge(&mut self, version: Result<Examination>) {
        let Some(mut search) = self.search.take() else {
            return;
        };
        let attempt = search.next.take().unwrap_or_default();
        match version {
            Err(error) => {
                let summary: Vec<&str> = error.0.lines().take(2).collect();
                search.object(Weight::Refuted, attempt.failure(&summary.join(" ")));
            }
            Ok(version) if self.continues(&mut search, &attempt, &version) => {}
            Ok(version) => match self.verify(&search, &attempt, &version) {
                Verdict::Verified(facts) => {
                    return self.accept(search.target, attempt, version, Ok(facts));
                }
                Verdict::ChoosesValue => {
                    search.object(Weight::NeedsUnsafe, needs_value(&attempt.action()))
                }
                Verdict::CrossesBlocks(why) => {
                    if self.current.findings[search.target].lead.remedy != Remedy::Fence {
                        search.untried.clear();
                    }
                    search.unverified = None;
                    search.objection = Some((Weight::Refuted, attempt.failure(&why)));
                }
                Verdict::Refuted(why) => {
                    let reason = attempt.failure(&why);
                    if self.current.findings[search.target].lead.remedy == Remedy::Guard {
                        self.refuted_guards.insert(attempt.changes, reason.clone());
                    }
                    search.object(Weight::Refuted, reason);
                }
                Verdict::Unverifiable(why) if self.unit.project.is_unsafe => {
                    search.unverified.get_or_insert((attempt, version, why));
                }
                Verdict::Unverifiable(why) => {
                    let reason = format!(
                        "a patch to {} cannot be verified, since {why}; --unsafe shows it",
                        attempt.action()
                    );
                    search.object(Weight::NeedsUnsafe, reason);
                }
            },
        }
        self.search = Some(search);
    }

    /// Says whether the attempt has left or brought a finding, and queues the edits for that.
    fn continues(&self, search: &mut Search, attempt: &Attempt, version: &Examination) -> bool {
        let target = &self.current.findings[search.target];
        let (place, why) = match (
            self.current.first_new_finding(version),
            self.current.survivor(target, version),
        ) {
            (Some(new), _) => (
                Some(new),
                format!("that brings a `{}`", version.findings[new].rule),
            ),
            (None, Some(again))
                if let Remedy::ByHand(advice) = version.findings[again].lead.remedy =>
            {
                (
                    None,
                    format!("then {} ({advice})", version.findings[again].message),
                )
            }
            // Threads may be split both in a function and in its caller.
            (None, Some(again)) => (
                (target.lead.remedy == Remedy::Guard).then_some(again),
                "the finding stays".into(),
            ),
            (None, None) => return false,
        };
        if let Some(place) = place.filter(|_| attempt.actions.len() < MAX_STEPS) {
            search.branch(attempt, version, place, self.unit.project.is_unsafe);
        }
        search.object(Weight::Unfinished, attempt.failure(&why));
        true
    }

    fn verify(&self, search: &Search, attempt: &Attempt, version: &Examination) -> Verdict {
        let on_top = |own: &Changes| {
            self.earlier
                .clone()
                .into_iter()
                .chain(own.clone())
                .collect()
        };
        verify(&Claim {
            unit: self.unit,
            versions: [&self.current, version],
            changes: [on_top(&self.changes), on_top(&attempt.changes)],
            target: Some(&self.current.findings[search.target]),
            liberties: attempt.liberties,
            copies: Copies::Apart,
        })
    }

    /// `verified` has the facts that hold, or why there are none.
    fn accept(
        &mut self,
        target: usize,
        attempt: Attempt,
        version: Examination,
        verified: std::result::Result<Vec<String>, String>,
    ) {
        let left = self.ledger.entries_in(self.unit, &version);
        let mut mended = self.ledger.entries_in(self.unit, &self.current);
        mended.retain(|entry| !left.contains(entry) || self.entry(target) == Some(*entry));
        let mut mends: Vec<Mended> = mended
            .into_iter()
            .map(|entry| Mended::of(self.ledger.finding(entry)))
            .collect();
        if mends.is_empty() {
            mends.push(Mended::of(&self.current.findings[target]));
        }
        self.repairs.push(Repair {
            action: attempt.action(),
            mends,
            unverified: verified.clone().err(),
            verified: verified.unwrap_or_default(),
        });
        self.refused.retain_mut(|refused| {
            let survivor = self
                .current
                .survivor(&self.current.findings[refused.place], &version);
            (refused.place, refused.is_stale) = (survivor.unwrap_or_default(), true);
            survivor.is_some()
        });
        (self.changes, self.current) = (attempt.changes, Arc::new(version));
    }

    pub fn finish(self) -> Outcome {
        let refusal = |Refused { place, reason, .. }: &Refused| {
            let reported = self.entry(*place).map(|entry| self.ledger.finding(entry));
            Refusal::of(reported.unwrap_or(&self.current.findings[*place]), reason)
        };
        Outcome {
            refusals: self.refused.iter().map(refusal).collect(),
            changes: self.changes,
            repairs: self.repairs,
        }
    }
}

impl Outcome {
    /// `None` unless the finding is wholly mended.
    pub fn into_suggestion(self, files: &Files) -> Option<Suggestion> {
        let last = self.repairs.last().filter(|_| self.refusals.is_empty())?;
        let actions: Vec<&str> = self
            .repairs
            .iter()
            .map(|repair| repair.action.as_str())
            .collect();
        let patches = Patch::all([files], &self.changes);
        Some(Suggestion {
            action: actions.join(", then "),
            verified: last.verified.clone(),
            diff: patches
                .iter()
                .map(|patch| String::from_utf8_lossy(&patch.diff()).into_owned())
                .collect(),
            edits: patches.iter().flat_map(Patch::edits).collect(),
        })
    }
}
