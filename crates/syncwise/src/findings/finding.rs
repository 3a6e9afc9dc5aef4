//! A fault, its evidence, and how grave it is.

use super::story::Story;
use super::{Lead, Location, Role, SetAside, Suggestion};
use serde::{Deserialize, Serialize};
use syncwise_ir::Rule;

/// How sure and how grave a finding is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It replays, and rests on no guess.
    Error,
    /// It rests on a guess, or the hardware tolerates it.
    Warning,
}

/// A fault at one site.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    /// The kind of fault.
    pub rule: Rule,
    /// How sure and how grave it is.
    pub severity: Severity,
    /// What goes wrong, in one line.
    pub message: String,
    /// The kernels that have it.
    pub kernels: Vec<String>,
    /// The site first. Then calls, conditions, origins and other accesses.
    pub locations: Vec<Location>,
    /// What the hardware does, and other remarks.
    pub notes: Vec<String>,
    /// An assumption that rules it out.
    pub safe_if: Option<String>,
    /// The inputs that the witness needs, and that nothing known fixes.
    pub guesses: Vec<String>,
    /// Why it is not reported, if it is not.
    pub set_aside: Option<SetAside>,
    /// A launch that shows it.
    pub witness: Option<Witness>,
    /// Every kernel that has it is the toolkit's own.
    pub toolkit: bool,
    /// Names the finding, and stays the same when its line moves. A run's findings have none.
    pub fingerprint: String,
    /// What to change, in general terms.
    pub help: Option<String>,
    /// The file and the symbol of each of its kernels, whose names may not be unique.
    pub owners: Vec<(String, String)>,
    pub former_sites: Vec<FormerSite>,
    /// What `fix` would try first.
    pub repair: Option<String>,
    pub suggestion: Option<Suggestion>,
    #[serde(skip)]
    pub lead: Lead,
}

/// The line of a race's first access, by which older baselines know the race.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FormerSite {
    /// Its fingerprint, without the number.
    pub stem: String,
    pub line: u32,
}

/// A launch that shows a fault.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Witness {
    /// The arguments that make `syncwise` show it again.
    pub replay: Vec<String>,
    /// The launch in the source's own names.
    pub launch: String,
    /// How it ends on sm_70 and later.
    pub outcome: String,
    pub story: Option<Story>,
}

impl Severity {
    pub(crate) fn name(self) -> &'static str {
        ["error", "warning"][self as usize]
    }
}

impl Finding {
    pub fn new(
        rule: Rule,
        severity: Severity,
        message: String,
        kernel: &str,
        locations: Vec<Location>,
    ) -> Finding {
        let mut finding = Finding {
            rule,
            severity,
            message,
            kernels: vec![kernel.into()],
            locations: Vec::new(),
            notes: Vec::new(),
            safe_if: None,
            guesses: Vec::new(),
            set_aside: None,
            witness: None,
            toolkit: false,
            fingerprint: String::new(),
            help: None,
            owners: Vec::new(),
            former_sites: Vec::new(),
            repair: None,
            suggestion: None,
            lead: Lead::default(),
        };
        finding.add_locations(locations);
        finding
    }

    /// A line is named once for each role, and a finding points at few enough lines to single something out.
    pub fn add_locations(&mut self, more: impl IntoIterator<Item = Location>) {
        const MOST: usize = 10;
        for location in more {
            let is_repeat = |known: &Location| {
                known.line_key() == location.line_key()
                    && (known.label == location.label
                        || (known.role == location.role && known.role != Role::Other))
            };
            if self.locations.len() < MOST && !self.locations.iter().any(is_repeat) {
                self.locations.push(location);
            }
        }
    }

    pub fn is_race(&self) -> bool {
        matches!(self.rule, Rule::SharedRace | Rule::GlobalRace)
    }
}

/// How many causes of errors, and how many of warnings.
pub fn tally<'a>(findings: impl Iterator<Item = &'a Finding>) -> [usize; 2] {
    let mut counts = [0; 2];
    for cause in super::by_cause(findings) {
        counts[cause.finding.severity as usize] += 1;
    }
    counts
}
