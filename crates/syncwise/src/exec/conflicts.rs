//! Two pieces of work that conflict, as a finding.

use super::collector::Collector;
use crate::findings::{Finding, Location, Role, Severity};
use crate::names::{bare, demangle};
use syncwise_ir::Rule;
use syncwise_runtime::{Conflict, Hazard, Party};

/// As the source spells it.
pub fn call_name(call: &str) -> &str {
    call.split_once("_v").map_or(call, |(plain, _)| plain)
}

fn subject(party: &Party) -> String {
    match party.site {
        Some((kernel, _)) => format!("`{}`", bare(&demangle(&kernel.symbol))),
        None if party.within.is_some() => "a host callback".into(),
        None if party.issued.call.is_empty() => "the host".into(),
        None => format!("`{}`", call_name(party.issued.call)),
    }
}

fn subject_in_stream(party: &Party) -> String {
    match &party.stream {
        Some(stream) => format!("{} in {stream}", subject(party)),
        None => subject(party),
    }
}

fn help(conflict: &Conflict) -> &'static str {
    match conflict.hazard {
        Hazard::BeforeWait => "call `cudaGridDependencySynchronize()` ahead of the access",
        Hazard::UseAfterFree => "free the memory after its last use",
        Hazard::OverlapsItself => "write the result to a buffer of its own",
        Hazard::OutsideMemory => "check the sizes, the leading dimensions and the pointer mode",
        Hazard::Unordered if conflict.later.stream.is_none() => {
            "have the host wait for the stream, or for an event recorded after the work, first"
        }
        Hazard::Unordered if conflict.later.is_in_graph() && conflict.earlier.is_in_graph() => {
            "make one node depend on the other. Under capture, record an event after the first and have the second wait for it"
        }
        Hazard::Unordered => {
            "put both in one stream, or record an event after the first and have the second wait for it"
        }
    }
}

impl Collector {
    /// The access, if it lies in the user's own code, and the host's line.
    fn places_of(&self, party: &Party) -> [Option<Location>; 2] {
        let (subject, verb) = (subject(party), party.verb);
        let Some((kernel, site)) = party.site else {
            let access = self
                .host_lines
                .place(&party.issued.frames, &format!("{subject} {verb} it"));
            let callback = party
                .within
                .as_ref()
                .map_or(&[][..], |issued| &issued.frames);
            return [
                access,
                self.host_lines
                    .place(callback, "the callback is issued here"),
            ];
        };
        let pos = kernel.function[site].pos;
        let access = self
            .locator
            .place(kernel, pos, &format!("{subject} {verb} it"), Role::Other);
        let launch = self
            .host_lines
            .place(&party.issued.frames, &format!("{subject} is launched here"));
        match self.is_users_code(kernel, pos) || launch.is_none() {
            true => [Some(access), launch],
            false => [launch, None],
        }
    }

    pub fn describe_conflict(&self, conflict: &Conflict) -> Finding {
        let Conflict { earlier, later, .. } = conflict;
        let (first, second) = (subject_in_stream(earlier), subject_in_stream(later));
        let message = match conflict.hazard {
            Hazard::Unordered => format!(
                "{second} {} memory that {first} {}, and nothing orders them",
                later.verb, earlier.verb
            ),
            Hazard::BeforeWait => format!(
                "{} {} memory that {} {}, before it waits for that launch",
                subject(later),
                later.verb,
                subject(earlier),
                earlier.verb
            ),
            Hazard::UseAfterFree => {
                format!("{second} {} memory after {first} has freed it", later.verb)
            }
            Hazard::OverlapsItself => format!("{second} writes over its own input"),
            Hazard::OutsideMemory => format!("{second} goes outside the device's buffers"),
        };
        let ([site, launch], [other, other_launch]) =
            (self.places_of(later), self.places_of(earlier));
        let mut locations: Vec<Location> = [site, other, launch, other_launch]
            .into_iter()
            .flatten()
            .collect();
        let lacks_lines = locations.len() < 2;
        if matches!(
            conflict.hazard,
            Hazard::OverlapsItself | Hazard::OutsideMemory
        ) {
            locations.truncate(1);
            locations
                .iter_mut()
                .for_each(|location| location.label = "it is called here".into());
        }
        if locations.is_empty() {
            locations.push(Location {
                file: self.options.command[0].to_string_lossy().into(),
                line: 1,
                column: 1,
                label: message.clone(),
                role: Role::Site,
            });
        }
        locations
            .iter_mut()
            .for_each(|location| location.role = Role::Other);
        locations[0].role = Role::Site;
        let (rule, meeting) = match conflict.hazard {
            Hazard::OutsideMemory => (Rule::OutOfBounds, "the operand starts"),
            Hazard::UseAfterFree => (Rule::OutOfBounds, "they meet"),
            _ => (Rule::StreamRace, "they meet"),
        };
        let mut finding = Finding::new(rule, Severity::Error, message, "", locations);
        let kernels = [later, earlier].into_iter().filter_map(|party| party.site);
        finding.kernels = kernels
            .map(|(kernel, _)| demangle(&kernel.symbol))
            .collect();
        finding.lead.function = subject(later).replace('`', "");
        finding
            .notes
            .push(format!("{meeting} at {}", conflict.place));
        if lacks_lines && !earlier.issued.frames.is_empty() && !later.issued.frames.is_empty() {
            finding
                .notes
                .push("build with `-g -lineinfo` to see each line".into());
        }
        finding.help = Some(help(conflict).into());
        finding
    }
}
