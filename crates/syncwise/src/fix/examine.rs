//! Compiles one version of a file, then proves and searches some of its kernels.

use crate::check::{CheckOptions, Checked, check_kernel};
use crate::findings::{Chain, Finding};
use crate::job::Job;
use crate::locate::Locator;
use crate::module::{HostCode, Module, parse};
use crate::names::demangle;
use crate::propose::{Candidates, Changes, Facts, Files, Proposer, absorb, real_path};
use crate::session::Session;
use crate::{Error, Result};
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use syncwise_ir::{Kernel, Program, Rule};

/// All that a command was given.
pub struct Project<'a> {
    pub session: &'a Session,
    pub options: CheckOptions,
    pub is_unsafe: bool,
    /// Each job, with the user's files that it reads once those are needed.
    jobs: Vec<(&'a Job, OnceLock<HashSet<PathBuf>>)>,
}

/// One source file, compiled in one way.
pub struct Unit<'a> {
    pub project: &'a Project<'a>,
    pub job: &'a Job,
    /// As they were given.
    pub files: Files,
    pub locator: Locator,
    kernel_names: OnceLock<Vec<String>>,
    /// What the host code says, with the symbols that it was read for. No edit touches that code.
    host_code: OnceLock<(Vec<String>, HostCode)>,
}

/// A version that compiled.
pub struct Build<'a> {
    unit: &'a Unit<'a>,
    module: &'a Module<'a>,
    program: &'a Program<'a>,
    symbols: Vec<&'a str>,
    pub files: Arc<Files>,
}

/// Some kernels of one version.
pub struct Examination {
    pub files: Arc<Files>,
    /// By their places in the module.
    pub numbers: Vec<usize>,
    pub kernels: Vec<Checked>,
    /// In the order in which to mend them.
    pub findings: Vec<Finding>,
    facts: Facts,
}

impl<'a> Project<'a> {
    pub fn new(
        session: &'a Session,
        jobs: &'a [Job],
        options: &CheckOptions,
        is_unsafe: bool,
    ) -> Project<'a> {
        Project {
            session,
            options: CheckOptions {
                kernel: None,
                keeps_kernels: true,
                no_search: false,
                ..options.clone()
            },
            is_unsafe,
            jobs: jobs
                .iter()
                .filter(|job| job.is_source())
                .map(|job| (job, OnceLock::new()))
                .collect(),
        }
    }

    /// The jobs besides one that read any of some files. One that does not compile was reported as skipped.
    pub fn other_readers(&self, besides: &Job, paths: &[&Path]) -> Vec<&'a Job> {
        let files_of = |job: &Job| match Module::open(self.session, job, &[]) {
            Ok(module) => module
                .user_files()
                .map(|(path, _)| real_path(&path))
                .collect(),
            Err(_) => HashSet::new(),
        };
        let mut readers = Vec::new();
        for (job, known) in self
            .jobs
            .iter()
            .filter(|(job, _)| !std::ptr::eq(*job, besides))
        {
            let files = known.get_or_init(|| files_of(job));
            if paths.iter().any(|&path| files.contains(path)) {
                readers.push(*job);
            }
        }
        readers
    }
}

impl<'a> Unit<'a> {
    pub fn open(project: &'a Project<'a>, job: &'a Job) -> Result<Unit<'a>> {
        let module = Module::open(project.session, job, &[])?;
        Ok(Unit {
            project,
            job,
            files: Files::of(&module),
            locator: module.locator.clone(),
            kernel_names: OnceLock::new(),
            host_code: OnceLock::new(),
        })
    }

    /// Compiles a version, and hands it to `work`.
    pub fn build<T>(&self, changes: &Changes, work: impl FnOnce(&Build) -> T) -> Result<T> {
        let files = Arc::new(self.files.with(changes));
        let replaced = files.replacements();
        let mut module = Module::open(self.project.session, self.job, &replaced)?;
        let ptx = module.take_ptx()?;
        let program = parse(&ptx)?;
        module.note_overloads(&program);
        let symbols = program.kernels();
        let names: Vec<String> = symbols.iter().map(|symbol| demangle(symbol)).collect();
        if *self.kernel_names.get_or_init(|| names.clone()) != names {
            return Err(Error("it changes which kernels exist".into()));
        }
        let read_host_code = || {
            (
                symbols.iter().map(|symbol| symbol.to_string()).collect(),
                module.host_code(&program).clone(),
            )
        };
        let (old_symbols, host_code) = self.host_code.get_or_init(read_host_code);
        // A symbol with internal linkage changes from one compilation to the next.
        module.reuse_host_code(host_code.as_ref().map_err(Error::clone).map(|launches| {
            let pairs = old_symbols.iter().zip(&symbols);
            pairs
                .filter_map(|(old, new)| Some((new.to_string(), launches.get(old)?.clone())))
                .collect()
        }));
        Ok(work(&Build {
            unit: self,
            module: &module,
            program: &program,
            symbols,
            files,
        }))
    }
}

impl Build<'_> {
    pub fn kernel_names(&self) -> &[String] {
        self.unit.kernel_names.get().map_or(&[], Vec::as_slice)
    }

    /// `None` for a kernel that cannot be built, which `check` has reported as skipped.
    pub fn kernel(&self, number: usize) -> Option<Kernel> {
        self.program.build(self.symbols[number]).ok()
    }

    pub fn check(&self, number: usize) -> Result<Checked> {
        let project = self.unit.project;
        check_kernel(
            project.session,
            self.module,
            self.program,
            self.symbols[number],
            &project.options,
        )
    }

    pub fn examine(&self, numbers: &[usize]) -> Result<Examination> {
        let kernels = numbers
            .par_iter()
            .map(|&number| self.check(number))
            .collect::<Result<_>>()?;
        Ok(Examination::new(
            self.files.clone(),
            numbers.into(),
            kernels,
        ))
    }
}

/// Mending who meets whom can end a race, and one barrier before the first late access can serve several.
fn turn(finding: &Finding) -> impl Ord + use<> {
    let lines_from_kernel = |chain: &Chain| {
        chain
            .iter()
            .rev()
            .map(|(_, line)| *line)
            .collect::<Vec<_>>()
    };
    (
        finding.witness.is_none(),
        finding.lead.follows_from_race,
        finding.rule.max(Rule::SkippedBarrier),
        finding.lead.race.is_some_and(|race| race.within_warp),
        finding.lead.chains.iter().map(lines_from_kernel).max(),
    )
}

impl Examination {
    pub fn new(files: Arc<Files>, numbers: Vec<usize>, kernels: Vec<Checked>) -> Examination {
        let mut facts = Facts::new();
        kernels
            .iter()
            .for_each(|kernel| absorb(&mut facts, &kernel.facts));
        let mut all: Vec<&Finding> = kernels.iter().flat_map(|kernel| &kernel.findings).collect();
        all.sort_by_cached_key(|finding| turn(finding));
        let mut findings: Vec<Finding> = Vec::new();
        for finding in all {
            match findings.iter_mut().find(|known| {
                known.rule == finding.rule && known.lead.chains == finding.lead.chains
            }) {
                Some(known) => known.kernels.extend(finding.kernels.iter().cloned()),
                None => findings.push(finding.clone()),
            }
        }
        Examination {
            files,
            numbers,
            kernels,
            findings,
            facts,
        }
    }

    pub fn proposer(&self) -> Proposer<'_> {
        Proposer {
            files: &self.files,
            facts: &self.facts,
        }
    }

    pub fn candidates(&self, place: usize) -> Candidates {
        self.proposer().candidates(&self.findings[place])
    }
}
