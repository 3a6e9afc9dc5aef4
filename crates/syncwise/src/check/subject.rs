//! What is known about a kernel's launches, and the search among them.

use super::CheckOptions;
use super::prove::{Proved, constant_blocks};
use super::races::ProvedRaces;
use crate::config::Guarantees;
use crate::module::{Module, Parameter};
use crate::names::demangle;
use crate::session::Session;
use crate::{Error, Result};
use std::collections::HashSet;
use syncwise_analysis::ParamFact;
use syncwise_host::Launch;
use syncwise_ir::{Kernel, Pos, Program};
use syncwise_search::{Request, Search};

/// A kernel, with all that is known about how it is launched.
pub struct Subject<'a> {
    pub session: &'a Session,
    pub module: &'a Module<'a>,
    pub kernel: &'a Kernel,
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Every block that it is launched with, or none if some are not known.
    pub blocks: Vec<[u32; 3]>,
    pub grid: Option<[u32; 3]>,
    pub launches: &'a [Launch],
    /// The host code has launches, all of them could be read, and no other block was asked for.
    pub has_all_launches: bool,
    /// From the configuration.
    pub facts: Vec<ParamFact>,
    pub is_alone: bool,
    pub explains: bool,
    audits: bool,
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
        let host = module.launches(program, &kernel.symbol);
        let launches = host.map_or(&[][..], |host| &host.read);
        let is_launched =
            |&block: &[u32; 3]| launches.iter().any(|launch| launch.may_have_block(block));
        let has_all_launches = host.is_some_and(|host| !host.is_incomplete)
            && blocks.iter().chain(&kernel.required_block).all(is_launched);
        if blocks.is_empty() {
            let launched = constant_blocks(launches).filter(|_| has_all_launches);
            let required = kernel.required_block.map(|block| vec![block]);
            blocks = required.or(launched).unwrap_or_default();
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
            grid: options.grid,
            launches,
            has_all_launches,
            is_alone: program.kernels().len() == 1,
            explains: options.explains,
            audits: options.audit,
            guarantees,
        })
    }

    /// Whether a GPU would launch the kernel with this block.
    pub fn is_possible(&self, block: [u32; 3]) -> bool {
        syncwise_sim::check_block(Some(self.kernel), block).is_ok()
    }

    /// Whether a position lies in the toolkit's headers.
    pub fn is_in_toolkit(&self, pos: Pos) -> bool {
        let file = self.kernel.frames(pos).next().and_then(|frame| frame.file);
        file.is_some_and(|file| self.module.locator.is_toolkit(file))
    }

    /// Whether no instruction comes from the user's code, as that of a functor would.
    fn is_all_toolkit(&self) -> bool {
        if !self.module.is_toolkit_kernel(self.kernel) {
            return false;
        }
        let function = &self.kernel.function;
        let places: HashSet<Pos> = function.values().map(|value| function[value].pos).collect();
        let files: HashSet<&str> = places
            .into_iter()
            .flat_map(|pos| self.kernel.frames(pos))
            .filter_map(|frame| frame.file)
            .collect();
        files
            .iter()
            .all(|file| self.module.locator.is_toolkit(file))
    }

    pub fn search(&self, proved: &Proved, races: &ProvedRaces, budget: u64) -> Search {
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
        let mut search = syncwise_search::search(&Request {
            kernel: self.kernel,
            proof: &proved.proof,
            races: &races.races,
            // The search may stray from the host's arguments.
            trusts_races: !self.audits && !races.rests_on_host(),
            blocks: &self.blocks,
            grid: self.grid,
            launches: self.launches,
            is_toolkit: &|pos| self.is_in_toolkit(pos),
            is_all_toolkit: !self.audits && self.is_all_toolkit(),
            widths: &proved.analysis.implied_widths(),
            facts: &self.facts,
            admits: &|values: &[Option<i64>], block| self.guarantees.admits(&names, values, block),
            parameters: &parameters,
            budget,
            keeps_launches: self.audits,
        });
        self.set_toolkit_aside(&mut search);
        search
    }
}
