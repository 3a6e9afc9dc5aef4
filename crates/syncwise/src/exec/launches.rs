//! The faults of one launch, as findings.

use super::collector::Collector;
use super::conflicts::call_name;
use crate::check::{describe, history, severity};
use crate::findings::{Finding, Location, Role, SetAside, Severity};
use crate::module::Module;
use crate::names::{bare, demangle};
use crate::terminal::say;
use crate::{Error, Result};
use std::sync::atomic::Ordering::Relaxed;
use syncwise_ir::{Kernel, Pos, Rule};
use syncwise_runtime::{Ending, Faulty};
use syncwise_search::Filter;
use syncwise_sim::{Fault, Note, faults};

pub fn extents(extents: [u32; 3]) -> String {
    let used = extents.iter().rposition(|&extent| extent != 1).unwrap_or(0) + 1;
    let numbers: Vec<String> = extents[..used].iter().map(u32::to_string).collect();
    numbers.join(",")
}

fn shape(launch: &Faulty) -> String {
    format!(
        "grid {}, block {}",
        extents(launch.launch.grid),
        extents(launch.launch.block)
    )
}

impl Collector {
    pub fn is_users_code(&self, kernel: &Kernel, pos: Pos) -> bool {
        let mut files = kernel.frames(pos).filter_map(|frame| frame.file);
        files.any(|file| !self.locator.is_toolkit(file))
    }

    pub fn describe_launch(&self, launch: &Faulty) -> Result<()> {
        let number = self.incidents.fetch_add(1, Relaxed) + 1;
        let path = self.scratch.join(format!("{number}.ptx"));
        let failed = |error: std::io::Error| Error(format!("{}: {error}", path.display()));
        std::fs::write(&path, launch.ptx).map_err(failed)?;
        let jobs = self.session.jobs_of_file(&path)?;
        let mut module = Module::open(&self.session, &jobs[0], &[])?;
        module.locator = self.locator.clone();
        std::fs::remove_file(&path).map_err(failed)?;

        let mut findings: Vec<Finding> = launch
            .faults
            .iter()
            .map(|fault| self.describe_fault(&module, launch, fault))
            .collect();
        let place = |note: &Note| {
            self.locator
                .place(launch.kernel, note.pos, &note.label, Role::Other)
        };
        let name = demangle(&launch.kernel.symbol);
        match launch.ending {
            Ending::Finished | Ending::Failed(None) => {}
            Ending::Hang(waiting) => {
                explain_hang(&name, waiting.iter().map(place).collect(), &mut findings)
            }
            Ending::Failed(Some(_))
                if findings
                    .iter()
                    .any(|finding| finding.severity == Severity::Error) => {}
            Ending::Failed(Some(cause)) => say(&format!(
                "{}: in `{}`: {}",
                place(cause),
                bare(&name),
                cause.label
            )),
            Ending::Unsupported(cause) => self.stop(
                Some(&place(cause)),
                &format!("in `{}`: {}", bare(&name), cause.label),
            ),
        }
        let is_reported = findings.iter().any(|finding| finding.set_aside.is_none());
        let saved = match &self.options.save {
            Some(folder) if is_reported => Some(super::save::save(
                &folder.join(number.to_string()),
                launch,
                shape(launch),
            )?),
            _ => None,
        };
        for mut finding in findings {
            if saved.is_none() {
                finding
                    .notes
                    .insert(0, format!("it was launched with {}", shape(launch)));
            }
            finding.witness = saved.clone();
            self.add(finding);
        }
        Ok(())
    }

    fn describe_fault(&self, module: &Module, launch: &Faulty, fault: &Fault) -> Finding {
        let (kernel, pos) = (launch.kernel, launch.kernel.function[fault.site].pos);
        let mut finding = describe(module, kernel, launch.launch, fault, severity(fault));
        finding.notes.extend(history(fault));
        let frames = self.locator.user_frames(kernel, pos).0;
        finding.lead.function = bare(&demangle(
            frames
                .first()
                .map_or(&kernel.symbol, |frame| frame.function),
        ))
        .into();
        if fault.race().is_some() {
            let access = frames
                .first()
                .and_then(|frame| Some((frame.file?.into(), frame.line)));
            finding.lead.chains = vec![access.into_iter().collect()];
        }
        if let Some(free) = launch
            .freed_by
            .as_ref()
            .filter(|_| fault.rule == Rule::OutOfBounds)
        {
            finding.message = format!(
                "an access to memory after `{}` has freed it",
                call_name(free.call)
            );
            finding.help = Some("free the memory after its last use".into());
            let place = self.host_lines.place(&free.frames, "it was freed here");
            finding.add_locations(place.map(|place| Location {
                role: Role::Other,
                ..place
            }));
        }
        let issued = self
            .host_lines
            .place(&launch.issued.frames, "it was launched here");
        finding.add_locations(issued.map(|place| Location {
            role: Role::Origin,
            ..place
        }));
        let has_lines = kernel.frames(pos).any(|frame| frame.file.is_some());
        if !has_lines {
            finding.notes.push(
                "these are lines of the PTX: build with `-lineinfo` to see the source's".into(),
            );
        }
        finding.toolkit = has_lines && !self.is_users_code(kernel, pos);
        finding.set_aside = filter(kernel, fault, finding.toolkit).map(|filter| SetAside {
            filter: filter.name().into(),
            reason: filter.reason().into(),
        });
        finding
    }
}

/// With nothing guessed, only these are left of the reasons to set a fault aside.
fn filter(kernel: &Kernel, fault: &Fault, is_in_toolkit: bool) -> Option<Filter> {
    let mut sites = [fault.site].into_iter().chain(fault.other);
    let orders_itself = fault.rule == Rule::SharedRace
        && sites.all(|site| kernel.orders_itself(kernel.function[site].pos));
    match fault.severity() {
        faults::Severity::Harmless => Some(Filter::EqualValues),
        faults::Severity::Warning if is_in_toolkit => Some(Filter::Toolkit),
        _ => orders_itself.then_some(Filter::Toolkit),
    }
}

/// A hang is an error, whether or not a rule has named its cause.
fn explain_hang(kernel: &str, mut waiting: Vec<Location>, findings: &mut Vec<Finding>) {
    let is_cause = |finding: &&mut Finding| {
        finding.severity == Severity::Error && finding.rule.is_convergence()
    };
    let note = "the launch hangs, so its process was ended".to_string();
    if let Some(cause) = findings.iter_mut().find(is_cause) {
        cause.notes.push(note);
    } else if let Some(first) = waiting.first_mut() {
        first.role = Role::Site;
        let mut finding = Finding::new(
            Rule::Deadlock,
            Severity::Error,
            "nothing can go on".into(),
            kernel,
            waiting,
        );
        finding.notes.push(note);
        findings.push(finding);
    }
}
