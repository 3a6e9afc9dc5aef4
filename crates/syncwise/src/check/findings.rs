//! Turns witnesses and doubts into findings.

use super::Subject;
use super::describe::{describe, history};
use crate::findings::{Finding, Role, SetAside, Severity};
use crate::names::{bare, demangle};
use crate::shape::shape_text;
use syncwise_analysis::{Doubt, Proof, StepKind};
use syncwise_ir::{Inst, Op, Pos, Rule};
use syncwise_search::{Filter, Guess, Search, Witness};
use syncwise_sim::{Fault, faults};

/// How grave a fault is when its launch is not a guess.
pub fn severity(fault: &Fault) -> Severity {
    match fault.severity() {
        faults::Severity::Harmless | faults::Severity::Warning => Severity::Warning,
        faults::Severity::Error => Severity::Error,
    }
}

/// As the source would spell it.
fn guess_name(guess: &Guess) -> String {
    match guess {
        Guess::Block => "blockDim".into(),
        Guess::Grid => "gridDim".into(),
        Guess::Cluster => "the cluster's shape".into(),
        Guess::SharedBytes => "the size of shared memory".into(),
        Guess::TensorMaps => "the tensor maps".into(),
        Guess::BlockOrder => "the order of blocks".into(),
        Guess::HostChecks => "the host's checks".into(),
        Guess::Input {
            name,
            field,
            is_contents,
        } => {
            let field = field
                .map(|offset| format!(" at byte {offset}"))
                .unwrap_or_default();
            format!(
                "{}{}{field}",
                if *is_contents { "*" } else { "" },
                demangle(name)
            )
        }
    }
}

/// Whether a doubt with no witness is a warning. Otherwise its kernel is only unproven.
fn is_worth_a_warning(doubt: &Doubt, proof: &Proof, search: Option<&Search>) -> bool {
    let Some(search) = search else {
        return doubt.is_suspect;
    };
    // Such a branch splits the block only through a race, which is for the search to report.
    let needs_race = doubt.steps.iter().any(|step| step.kind == StepKind::Write);
    let shares_cause = |other: &&Doubt| {
        other.is_suspect && (other.rule, other.branch) == (doubt.rule, doubt.branch)
    };
    let is_first_of_branch = doubt.branch.is_none()
        || proof
            .doubts
            .iter()
            .find(shares_cause)
            .is_some_and(|first| first.site == doubt.site);
    doubt.is_suspect
        && is_first_of_branch
        && !needs_race
        && !search.constrained_sites.contains(&doubt.site)
}

/// A `__syncwarp` would be wasted on an access that needs a block barrier for another race.
fn widen_races(findings: &mut [Finding]) {
    let wide = findings
        .iter()
        .filter(|finding| finding.lead.race.is_some_and(|race| !race.within_warp));
    let accesses: Vec<_> = wide
        .flat_map(|finding| finding.lead.chains.clone())
        .collect();
    for lead in findings
        .iter_mut()
        .map(|finding| &mut finding.lead)
        .filter(|lead| lead.chains.iter().any(|chain| accesses.contains(chain)))
    {
        lead.race
            .iter_mut()
            .for_each(|race| race.within_warp = false);
    }
}

impl Subject<'_> {
    /// Sets aside what needs a guess and lies in the toolkit's code. Its own kernels take structs that only it can fill.
    pub fn set_toolkit_aside(&self, search: &mut Search) {
        let is_toolkit_kernel = self.module.is_toolkit_kernel(self.kernel);
        for witness in std::mem::take(&mut search.witnesses) {
            let sites = [witness.fault.site].into_iter().chain(witness.fault.other);
            let insts: Vec<_> = sites.map(|site| &self.kernel.function[site]).collect();
            let is_outside_user_code = |inst: &&Inst| {
                let mut files = self.kernel.frames(inst.pos).filter_map(|frame| frame.file);
                files.all(|file| self.module.locator.is_toolkit(file))
            };
            // A barrier, a collective or an atomic in a header is the caller's own.
            let is_header_access = |inst: &&Inst| {
                matches!(inst.op, Op::Load(_) | Op::Store(_)) && self.is_in_toolkit(inst.pos)
            };
            if is_toolkit_kernel && insts.iter().all(is_outside_user_code)
                || !witness.is_certain && (is_toolkit_kernel || insts.iter().all(is_header_access))
            {
                search.set_aside.push((witness, Filter::Toolkit));
            } else {
                search.witnesses.push(witness);
            }
        }
    }

    pub fn set_aside(&self, proof: &Proof, search: &Search) -> Vec<Finding> {
        let describe = |(witness, filter): &(Witness, Filter)| Finding {
            set_aside: Some(SetAside {
                filter: filter.name().into(),
                reason: filter.reason().into(),
            }),
            toolkit: self.module.is_toolkit_kernel(self.kernel),
            ..self.witnessed(witness, proof)
        };
        search.set_aside.iter().map(describe).collect()
    }

    pub fn findings(&self, proof: &Proof, search: Option<&Search>) -> Vec<Finding> {
        let witnesses = search.map_or(&[][..], |search| &search.witnesses);
        let mut findings: Vec<Finding> = witnesses
            .iter()
            .map(|witness| self.witnessed(witness, proof))
            .collect();
        widen_races(&mut findings);
        let is_shown = |doubt: &Doubt| {
            witnesses.iter().any(|witness| {
                witness.fault.rule.is_convergence()
                    && witness
                        .fault
                        .notes()
                        .iter()
                        .any(|note| note.pos == self.kernel.function[doubt.site].pos)
            })
        };
        // One broken requirement explains all the doubts that come with it.
        let first_doubt = proof
            .doubts
            .first()
            .map(|doubt| doubt.site)
            .filter(|_| proof.broken.is_some() && witnesses.is_empty());
        for doubt in proof.doubts.iter().filter(|doubt| {
            (is_worth_a_warning(doubt, proof, search) || first_doubt == Some(doubt.site))
                && !is_shown(doubt)
        }) {
            let label = if doubt.rule == Rule::WarpMask {
                "this call"
            } else {
                "this barrier"
            };
            let site = self.module.locator.chain(
                self.kernel,
                self.kernel.function[doubt.site].pos,
                label,
                Role::Site,
            );
            let mut finding = Finding::new(
                doubt.rule,
                Severity::Warning,
                doubt.reason.clone(),
                &self.name,
                site,
            );
            finding.add_locations(self.module.locator.steps(self.kernel, &doubt.steps));
            self.anchor(&mut finding, &[self.kernel.function[doubt.site].pos]);
            if let Some((block, requires)) = &proof.broken {
                finding.safe_if = Some(requires.conditions().join(" && "));
                finding.notes.push(format!(
                    "the kernel is launched with a block of {}, which its proof does not cover",
                    shape_text(*block)
                ));
            }
            finding
                .notes
                .extend(search.map(|_| "the search found no launch that shows it".to_string()));
            findings.push(finding);
        }
        let toolkit = self.module.is_toolkit_kernel(self.kernel);
        findings
            .into_iter()
            .map(|finding| Finding { toolkit, ..finding })
            .collect()
    }

    fn witnessed(&self, witness: &Witness, proof: &Proof) -> Finding {
        let (fault, locator) = (&witness.fault, &self.module.locator);
        let severity = if witness.is_certain {
            severity(fault)
        } else {
            Severity::Warning
        };
        let involves = |doubt: &&Doubt| {
            fault.rule.is_convergence()
                && fault
                    .notes()
                    .iter()
                    .any(|note| note.pos == self.kernel.function[doubt.site].pos)
        };
        let doubt = proof
            .doubts
            .iter()
            .filter(involves)
            .min_by_key(|doubt| doubt.site != fault.site);
        let mut finding = describe(self.module, self.kernel, &witness.launch, fault, severity);
        // The analysis can say more about a wrong id than the run that met it.
        let is_about_id = |doubt: &&Doubt| {
            doubt.is_suspect && doubt.rule == Rule::BarrierMismatch && fault.rule == doubt.rule
        };
        if let Some(doubt) = doubt.filter(is_about_id) {
            finding.message = doubt.reason.clone();
        }
        let causes: Vec<_> = doubt
            .iter()
            .flat_map(|doubt| &doubt.steps)
            .filter(|step| step.kind != StepKind::OtherSite)
            .cloned()
            .collect();
        finding.add_locations(locator.steps(self.kernel, &causes));
        finding
            .notes
            .push(fault.consequence(witness.outcome).into());
        finding.notes.extend(history(fault));
        finding.guesses = witness.guesses.iter().map(guess_name).collect();
        finding.guesses.dedup();
        if !witness.is_certain && !finding.guesses.is_empty() {
            let guesses = finding.guesses.join(", ");
            finding
                .notes
                .push(format!("it needs a guess of: {guesses}"));
        }
        finding.safe_if = witness.safe_if.clone().or(proof
            .broken
            .as_ref()
            .map(|(_, requires)| requires.conditions().join(" && "))
            .filter(|_| fault.rule.is_convergence()));
        finding.witness = Some(self.replay(witness));
        let other = fault.other.filter(|_| fault.race().is_some());
        let sites: Vec<Pos> = [fault.site]
            .into_iter()
            .chain(other)
            .map(|site| self.kernel.function[site].pos)
            .collect();
        self.anchor(&mut finding, &sites);
        finding.lead.race = fault.race();
        finding.lead.follows_from_race = causes.iter().any(|step| step.kind == StepKind::Write);
        finding
    }

    /// Ties a finding to its place in the source, for repairs and for baselines.
    fn anchor(&self, finding: &mut Finding, sites: &[Pos]) {
        finding.lead.chains = sites.iter().map(|&pos| self.chain(pos)).collect();
        let frames = self.module.locator.user_frames(self.kernel, sites[0]).0;
        finding.lead.function = bare(&demangle(
            frames
                .first()
                .map_or(&self.kernel.symbol, |frame| frame.function),
        ))
        .into();
    }
}
