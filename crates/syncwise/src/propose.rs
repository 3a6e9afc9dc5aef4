//! Which edits to try for a finding. `check` names the first, and `fix` verifies them.

use crate::findings::Finding;
use crate::findings::insight::SPREADS_THREADS;
use crate::module::Module;
use crate::paths::shown;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use syncwise_ir::Rule;
use syncwise_source::{LineFacts, Proposal, RaceHints, SourceFile};

/// The files that differ from the disk's.
pub type Version = Vec<(PathBuf, Vec<u8>)>;
/// Or why there are none.
pub type Candidates = Result<Vec<Candidate>, String>;

#[derive(Clone)]
pub struct Candidate {
    pub files: Version,
    pub action: String,
    pub chooses_value: bool,
}
pub type Facts = HashMap<PathBuf, LineFacts>;

pub fn absorb(all: &mut Facts, more: Facts) {
    for (file, more) in more {
        let all = all.entry(file).or_default();
        more.barriers
            .into_iter()
            .for_each(|(line, callees)| all.barriers.entry(line).or_default().extend(callees));
        all.functions.extend(more.functions);
        all.block_splits.extend(more.block_splits);
        all.warp_splits.extend(more.warp_splits);
    }
}

/// Why a kind of finding has no repair, and what a person should do.
fn beyond_repair(finding: &Finding) -> Option<&'static str> {
    let race = finding.lead.race;
    Some(match finding.rule {
        Rule::BarrierMismatch => {
            "only the author knows the protocol: correct the id or the count, so that each round gets just the warps that it waits for"
        }
        Rule::Deadlock => {
            "only the author knows the protocol: find the signal that the waiting threads need, and who should send it"
        }
        Rule::OutOfBounds => "correct the index, or the size of the array",
        _ if race.is_some_and(|race| race.crosses_blocks) => {
            "no block barrier orders two blocks: use an atomic, a cluster or grid sync, or a second launch"
        }
        _ if race.is_some_and(|race| race.has_equal_values()) => {
            "the threads write the same value: let one of them write it"
        }
        _ => return None,
    })
}

fn facts_for(module: &Module, path: &Path, facts: &Facts) -> LineFacts {
    let others = facts
        .iter()
        .filter(|(other, _)| *other != path && module.may_edit(other));
    LineFacts {
        defined_elsewhere: others
            .flat_map(|(_, facts)| facts.functions.clone())
            .collect(),
        ..facts.get(path).cloned().unwrap_or_default()
    }
}

/// Adds the edits to the functions of other files that now get a flag.
fn completed(
    module: &Module,
    path: &Path,
    proposal: Proposal,
    facts: &Facts,
) -> Result<Candidate, String> {
    let Proposal {
        bytes,
        action,
        chooses_value,
        mut flagged,
    } = proposal;
    let mut candidate = Candidate {
        files: vec![(path.into(), bytes)],
        action,
        chooses_value,
    };
    flagged.dedup();
    while let Some(callee) = flagged.pop() {
        // A second edit to one file would start from lines that have moved.
        let is_home = |(other, facts): &(&PathBuf, &LineFacts)| {
            facts.functions.contains(&callee.0)
                && candidate.files.iter().all(|(edited, _)| edited != *other)
        };
        let home = facts
            .iter()
            .filter(is_home)
            .map(|(other, _)| other)
            .min()
            .and_then(|home| Some((home, module.read(home)?)));
        let (home, bytes) = home.ok_or_else(|| {
            format!(
                "spare threads must also go through `{}`: pass it a flag by hand",
                callee.0
            )
        })?;
        let edit = SourceFile::parse(home.clone(), bytes)
            .with_flag_parameter(&callee, &facts_for(module, home, facts))?;
        candidate.chooses_value |= edit.chooses_value;
        candidate.files.push((home.clone(), edit.bytes));
        flagged.extend(edit.flagged);
    }
    Ok(candidate)
}

/// Unverified edits for a finding, the likeliest first.
pub fn proposals(module: &Module, finding: &Finding, facts: &Facts) -> Candidates {
    beyond_repair(finding).map_or(Ok(()), Err)?;
    let lead = &finding.lead;
    let site = lead
        .chains
        .first()
        .filter(|chain| module.job.is_source() && !chain.is_empty());
    let site = site.ok_or(
        "only CUDA source can be repaired: make the change in what this was compiled from",
    )?;
    let mut attempts: Vec<Candidates> = Vec::new();
    let mut attempt =
        |path: &PathBuf,
         propose: &dyn Fn(&SourceFile, &LineFacts) -> syncwise_source::Proposals| {
            let bytes = module.read(path).filter(|_| module.may_edit(path));
            let bytes = bytes.ok_or_else(|| {
            format!(
                "{} is a library's header: make all threads call into it together, or report it to its authors",
                shown(path)
            )
        });
            let found = bytes.and_then(|bytes| {
                propose(
                    &SourceFile::parse(path.clone(), bytes),
                    &facts_for(module, path, facts),
                )
            });
            attempts.push(found.and_then(|all| {
                all.into_iter()
                    .map(|proposal| completed(module, path, proposal, facts))
                    .collect()
            }));
        };
    match (finding.rule, lead.race.zip(lead.chains.get(1))) {
        (Rule::DivergentBarrier | Rule::SkippedBarrier, _) => {
            site.iter().rev().for_each(|(path, line)| {
                attempt(path, &|file, facts| file.guard_repairs(*line, facts))
            });
        }
        (Rule::WarpMask, _) => attempt(&site[0].0, &|file, facts| {
            file.mask_repairs(site[0].1, facts)
        }),
        (_, Some((race, other))) => {
            // The two calls part ways in one function. If they never do, the barrier may go in any of them.
            let pairs: Vec<_> = site.iter().rev().zip(other.iter().rev()).collect();
            let parting = pairs
                .iter()
                .position(|(write, other)| write != other)
                .map_or(0..pairs.len(), |place| place..place + 1);
            for ((path, write), (_, other)) in pairs[parting]
                .iter()
                .rev()
                .filter(|(write, other)| write.0 == other.0)
            {
                let hints = RaceHints {
                    lines: [*write, *other],
                    within_warp: race.within_warp,
                    is_asynchronous: race.is_asynchronous,
                };
                attempt(path, &|file, facts| file.race_repairs(hints, facts));
            }
        }
        _ => site
            .iter()
            .for_each(|(path, line)| attempt(path, &|file, _| file.padding_repairs(*line))),
    }
    let found: Vec<_> = attempts.iter().flatten().flatten().cloned().collect();
    let fallback = match lead.race {
        Some(_) => {
            "no barrier can come between these accesses: give each thread its own slot, use an atomic, or let the writer wait for a signal from the readers"
        }
        None => {
            "what splits the threads is in a macro or a library: make all of them reach the barrier by hand"
        }
    };
    if found.is_empty() {
        Err(attempts
            .into_iter()
            .find_map(Result::err)
            .unwrap_or(fallback.into()))
    } else {
        Ok(found)
    }
}

/// Says which repair there is to try, and what `#pragma unroll` does to a divergent loop.
pub fn advise(module: &Module, finding: &mut Finding, facts: &Facts) {
    let first = finding
        .witness
        .as_ref()
        .and_then(|_| proposals(module, finding, facts).ok()?.into_iter().next());
    finding.repair = first.map(|candidate| candidate.action);
    let is_split = finding.rule <= Rule::SkippedBarrier || finding.rule == Rule::WarpMask;
    let site = finding
        .lead
        .chains
        .first()
        .filter(|_| is_split && module.job.is_source());
    let pragma = |(path, line): &(PathBuf, u32)| {
        Some((
            shown(path),
            SourceFile::parse(path.clone(), module.read(path)?).pragma_around(*line)?,
        ))
    };
    if let Some((file, line)) = site.and_then(|chain| chain.iter().find_map(pragma)) {
        finding.notes.push(format!(
            "`#pragma unroll` at {file}:{line} is not safe here: {SPREADS_THREADS}"
        ));
    }
}
