//! One kernel: what is known about its launches, the proof, the search, and the verdict.

use super::CheckOptions;
use crate::config::Guarantees;
use crate::locate::shown;
use crate::module::{Module, Parameter};
use crate::names::demangle;
use crate::report::{Finding, KernelReport, Role, SearchReport, Verdict};
use crate::session::Session;
use crate::{Error, Result};
use syncwise_analysis::{Analysis, ParamFact, Proof};
use syncwise_ir::{Kernel, Program};
use syncwise_search::{Request, Search};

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
        let names: Vec<&str> = parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        guarantees.check_names(&names)?;
        let mut blocks = options.block.map_or_else(|| guarantees.shapes(), |block| vec![block]);
        blocks.iter().try_for_each(|&block| syncwise_sim::check_block(Some(kernel), block)).map_err(Error)?;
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
            guarantees,
        })
    }

    pub fn search(&self, analysis: &Analysis, proof: &Proof, budget: u64) -> Search {
        let names: Vec<&str> = self.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let parameters: Vec<_> =
            self.parameters.iter().map(|parameter| (parameter.name.clone(), parameter.is_pointer)).collect();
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

    pub fn report(&self, arch: &str, analysis: &Analysis, proof: &Proof, search: Option<&Search>) -> KernelReport {
        let place = |site: syncwise_ir::Value| {
            self.module.locator.place(self.kernel, self.kernel.function[site].pos, "", Role::Site)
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
            arch: arch.into(),
            sync_sites: analysis.sites().len(),
            verdict,
            requires: if proof.doubts.is_empty() { proof.requires.conditions() } else { Vec::new() },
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

pub(super) fn check(
    session: &Session,
    module: &Module,
    program: &Program,
    symbol: &str,
    options: &CheckOptions,
) -> Result<(KernelReport, Vec<Finding>)> {
    let kernel = program.build(symbol).map_err(|error| Error(error.to_string()))?;
    let subject = Subject::new(session, module, program, &kernel, options)?;
    let analysis = Analysis::new(&kernel, &subject.facts);
    let proof = analysis.prove(&subject.blocks);
    let search = (!options.no_search).then(|| subject.search(&analysis, &proof, options.budget));
    Ok((
        subject.report(program.target(), &analysis, &proof, search.as_ref()),
        subject.findings(&proof, search.as_ref()),
    ))
}
