//! One kernel: what is known about its launches, the proof, the search, and the verdict.

use super::CheckOptions;
use crate::config::Guarantees;
use crate::explain::insight::Insight;
use crate::fix::lead::Facts;
use crate::locate::shown;
use crate::module::{Module, Parameter};
use crate::names::demangle;
use crate::report::{Finding, KernelReport, Role, SearchReport, Verdict};
use crate::session::{Session, guarded};
use crate::{Error, Result};
use rayon::prelude::*;
use syncwise_analysis::{Analysis, ParamFact, Proof};
use syncwise_ir::{Kernel, Program};
use syncwise_search::{Request, Search};
use syncwise_sim::Launch;

/// A kernel, with all that is known about how it is launched.
pub struct Subject<'a> {
    pub session: &'a Session,
    pub module: &'a Module<'a>,
    pub kernel: &'a Kernel,
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub blocks: Vec<[u32; 3]>,
    pub facts: Vec<ParamFact>,
    pub is_alone: bool,
    pub explains: bool,
    guarantees: Guarantees,
}

impl<'a> Subject<'a> {
    pub fn new(
        session: &'a Session,
        module: &'a Module<'a>,
        program: &Program,
        kernel: &'a Kernel,
        options: &CheckOptions,
    ) -> Result<Self> {
        let (name, parameters) = (demangle(&kernel.symbol), module.parameters(kernel));
        let guarantees = module.job.config.guarantees(&kernel.symbol, &name);
        let names: Vec<&str> = parameters
            .iter()
            .map(|parameter| parameter.name.as_str())
            .collect();
        guarantees.check_names(&names)?;
        let mut blocks = options
            .block
            .map_or_else(|| guarantees.shapes(), |block| vec![block]);
        blocks
            .iter()
            .try_for_each(|&block| syncwise_sim::check_block(Some(kernel), block))
            .map_err(Error)?;
        if blocks.is_empty() {
            blocks = module.launch_shapes(kernel);
            blocks.retain(|&block| syncwise_sim::check_block(Some(kernel), block).is_ok());
        }
        Ok(Subject {
            session,
            module,
            kernel,
            facts: guarantees.facts(&names),
            name,
            parameters,
            blocks,
            is_alone: program.kernels().len() == 1,
            explains: options.explains,
            guarantees,
        })
    }

    pub fn search(&self, analysis: &Analysis, proof: &Proof, budget: u64) -> Search {
        let names: Vec<&str> = self
            .parameters
            .iter()
            .map(|parameter| parameter.name.as_str())
            .collect();
        let parameters: Vec<_> = self
            .parameters
            .iter()
            .map(|parameter| (parameter.name.clone(), parameter.is_pointer))
            .collect();
        syncwise_search::search(&Request {
            kernel: self.kernel,
            proof,
            blocks: &self.blocks,
            widths: &analysis.implied_widths(),
            facts: &self.facts,
            admits: &|values: &[Option<i64>], block| self.guarantees.admits(&names, values, block),
            parameters: &parameters,
            budget,
        })
    }

    pub fn report(
        &self,
        arch: &str,
        analysis: &Analysis,
        proof: &Proof,
        search: Option<&Search>,
    ) -> KernelReport {
        let place = |site: syncwise_ir::Value| {
            self.module
                .locator
                .place(self.kernel, self.kernel.function[site].pos, "", Role::Site)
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
            reason: doubt.map(|doubt| format!("{}: {}", place(doubt.site), doubt.reason)),
            toolkit: self.module.is_toolkit_kernel(self.kernel),
            search: search.map(|search| SearchReport {
                finished: search.finished,
                shared_accesses_reached: search.shared_accesses[0],
                shared_accesses: search.shared_accesses[1],
            }),
        }
    }
}

/// All that one kernel's check yields. What the options did not ask for is empty.
pub struct Checked {
    pub report: KernelReport,
    pub findings: Vec<Finding>,
    pub facts: Facts,
    pub insight: Insight,
    pub kernel: Option<Kernel>,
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
    let analysis = Analysis::new(&kernel, &subject.facts);
    let proof = analysis.prove(&subject.blocks);
    let search = (!options.no_search).then(|| subject.search(&analysis, &proof, options.budget));
    let (report, findings) = (
        subject.report(program.target(), &analysis, &proof, search.as_ref()),
        subject.findings(&proof, search.as_ref()),
    );
    let mut checked = Checked {
        report,
        findings,
        facts: Facts::new(),
        insight: Insight::default(),
        kernel: None,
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
            &proof,
            witnessed
                .filter(|block| subject.blocks.contains(block))
                .chain(subject.blocks.clone())
                .next(),
        );
        checked.facts = subject.line_facts(&mut explanation);
        if options.explains && !checked.report.toolkit {
            checked.insight = subject.insight(
                &mut explanation,
                analysis.sites(),
                &proof,
                &checked.findings,
            );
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

/// The kernels that the options select, in the module's order.
pub fn check_kernels(
    session: &Session,
    module: &Module,
    program: &Program,
    options: &CheckOptions,
) -> Vec<Result<Checked>> {
    let named = program
        .kernels()
        .into_par_iter()
        .map(|symbol| (symbol, demangle(symbol)));
    let check_one = |(symbol, name): (&str, String)| {
        guarded(|| check(session, module, program, symbol, options))
            .map_err(|error| Error(format!("kernel `{name}`: {error}")))
    };
    named
        .filter(|(symbol, name)| options.selects(symbol, name))
        .map(check_one)
        .collect()
}
