//! One kernel: the proof, the search, and the verdict.

use super::prove::Proved;
use super::races::ProvedRaces;
use super::{CheckOptions, Subject};
use crate::findings::insight::Insight;
use crate::findings::{Finding, KernelReport, LaunchSite, Location, Role, SearchReport, Verdict};
use crate::module::Module;
use crate::names::{demangle, demangle_quoted};
use crate::paths::shown;
use crate::propose::Facts;
use crate::session::{Session, guarded};
use crate::{Error, Result};
use rayon::prelude::*;
use std::path::Path;
use syncwise_analysis::Doubt;
use syncwise_host::Part;
use syncwise_ir::{Kernel, Program};
use syncwise_search::Search;
use syncwise_sim::Launch;

impl Subject<'_> {
    pub fn report(
        &self,
        arch: &str,
        proved: &Proved,
        races: &ProvedRaces,
        search: Option<&Search>,
    ) -> KernelReport {
        let Proved {
            analysis,
            proof,
            given,
        } = proved;
        let place = |site: syncwise_ir::Value| {
            self.module
                .locator
                .place(self.kernel, self.kernel.function[site].pos, "", Role::Site)
        };
        // All the waits of a pipeline tend to share one helper's line.
        let caller = |doubt: &Doubt| {
            let pos = self.kernel.function[doubt.site].pos;
            match &self.module.locator.chain(self.kernel, pos, "", Role::Site)[..] {
                [_, call, ..] if doubt.is_of_protocol => format!(", in the call at {call}"),
                _ => String::new(),
            }
        };
        let verdict = match () {
            _ if search.is_some_and(|search| !search.witnesses.is_empty()) => Verdict::Fault,
            _ if proof.doubts.is_empty() => Verdict::Proved,
            _ => Verdict::Unproven,
        };
        let doubt = proof
            .doubts
            .iter()
            .find(|doubt| doubt.is_suspect)
            .or(proof.doubts.first())
            .filter(|_| verdict == Verdict::Unproven);
        KernelReport {
            name: self.name.clone(),
            symbol: self.kernel.symbol.clone(),
            file: shown(&self.module.job.path),
            definition: self
                .module
                .locator
                .place(self.kernel, self.kernel.start(), "", Role::Site),
            arch: arch.into(),
            sync_sites: analysis.sites().len(),
            verdict,
            requires: if proof.doubts.is_empty() {
                proof.requires.conditions()
            } else {
                Vec::new()
            },
            given: given.clone(),
            launches: self.launch_sites(),
            races: self.race_report(races, search),
            reason: doubt.map(|doubt| {
                format!(
                    "{}: {}{}",
                    place(doubt.site),
                    demangle_quoted(&doubt.reason),
                    caller(doubt)
                )
            }),
            doubt: doubt.map(|doubt| Location {
                label: demangle_quoted(&doubt.reason),
                ..place(doubt.site)
            }),
            toolkit: self.module.is_toolkit_kernel(self.kernel),
            search: search.map(|search| SearchReport {
                finished: search.finished,
                shared_accesses_reached: search.shared_accesses[0],
                shared_accesses: search.shared_accesses[1],
            }),
        }
    }

    fn launch_sites(&self) -> Vec<LaunchSite> {
        let describe = |launch: &syncwise_host::Launch| LaunchSite {
            file: shown(Path::new(&launch.file)),
            line: launch.line,
            grid: launch.extents(Part::Grid),
            block: launch.extents(Part::Block),
        };
        let mut sites: Vec<LaunchSite> = self.launches.iter().map(describe).collect();
        sites.sort();
        sites.dedup();
        sites
    }
}

/// All that one kernel's check yields. What the options did not ask for is empty.
pub struct Checked {
    pub report: KernelReport,
    /// Its barriers are proved, even if a race makes its verdict `fault`.
    pub has_proof: bool,
    pub findings: Vec<Finding>,
    pub set_aside: Vec<Finding>,
    pub facts: Facts,
    pub insight: Insight,
    pub kernel: Option<Kernel>,
    /// Every block that it is launched with, or none if some are not known.
    pub blocks: Vec<[u32; 3]>,
    pub launches: Vec<Launch>,
}

fn check(
    session: &Session,
    module: &Module,
    program: &Program,
    symbol: &str,
    options: &CheckOptions,
) -> Result<Checked> {
    let kernel = program
        .build(symbol)
        .map_err(|error| Error(error.to_string()))?;
    let subject = Subject::new(session, module, program, &kernel, options)?;
    let proved = subject.prove();
    let Proved {
        analysis, proof, ..
    } = &proved;
    let races = subject.prove_races(&proved);
    let search = (!options.no_search).then(|| subject.search(&proved, &races, options.budget));
    if let Some(search) = &search {
        subject.audit(&proved, &races, search)?;
    }
    let (report, findings) = (
        subject.report(program.target(), &proved, &races, search.as_ref()),
        subject.findings(proof, search.as_ref()),
    );
    let mut checked = Checked {
        report,
        has_proof: proof.doubts.is_empty(),
        findings,
        set_aside: search
            .iter()
            .flat_map(|search| subject.set_aside(proof, search))
            .collect(),
        facts: Facts::new(),
        insight: Insight::default(),
        kernel: None,
        blocks: subject.blocks.clone(),
        launches: Vec::new(),
    };
    if options.explains
        || options.keeps_kernels
        || checked
            .findings
            .iter()
            .any(|finding| finding.witness.is_some())
    {
        let witnessed = search
            .iter()
            .flat_map(|search| &search.witnesses)
            .map(|witness| witness.launch.block);
        let mut explanation = analysis.explain(
            proof,
            witnessed
                .filter(|block| subject.blocks.contains(block))
                .chain(subject.blocks.clone())
                .next(),
        );
        checked.facts = subject.line_facts(&mut explanation);
        if options.explains && !checked.report.toolkit {
            checked.insight = subject.insight(&mut explanation, &proved, &checked.findings);
        }
    }
    if options.keeps_kernels {
        let search = search.unwrap_or_default();
        checked.launches = search
            .witnesses
            .into_iter()
            .map(|witness| witness.launch)
            .chain(search.samples)
            .collect();
        checked.kernel = Some(kernel);
    }
    Ok(checked)
}

pub fn check_kernel(
    session: &Session,
    module: &Module,
    program: &Program,
    symbol: &str,
    options: &CheckOptions,
) -> Result<Checked> {
    guarded(|| check(session, module, program, symbol, options))
        .map_err(|error| Error(format!("kernel `{}`: {error}", demangle(symbol))))
}

/// The kernels that the options select, in the module's order.
pub fn check_kernels(
    session: &Session,
    module: &Module,
    program: &Program,
    options: &CheckOptions,
) -> Vec<Result<Checked>> {
    // The host compiler runs before the kernels are shared out, so that no thread waits for it.
    let is_selected = |symbol: &&str| options.selects(symbol, &demangle(symbol));
    if program.kernels().iter().any(is_selected) {
        module.host_code(program);
    }
    module.note_overloads(program);
    let named = program
        .kernels()
        .into_par_iter()
        .map(|symbol| (symbol, demangle(symbol)));
    named
        .filter(|(symbol, name)| options.selects(symbol, name))
        .map(|(symbol, _)| check_kernel(session, module, program, symbol, options))
        .collect()
}
