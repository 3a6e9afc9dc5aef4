//! A finding and its witness.

use crate::findings::story::Story;
use crate::findings::{self, FormerSite, Location, SetAside, Severity, Suggestion};
use serde::{Deserialize, Serialize};
use syncwise_ir::Rule;

/// A fault at one site.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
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
    #[serde(default)]
    pub guesses: Vec<String>,
    /// Why it is not reported, if it is not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<SetAside>,
    /// A launch that shows it.
    pub witness: Option<Witness>,
    /// Every kernel that has it is the toolkit's own.
    pub toolkit: bool,
    /// Names the finding, and stays the same when its line moves. A run's findings have none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// What to change, in general terms.
    #[serde(default)]
    pub help: Option<String>,
    /// Those of a report's `findings` that have the same number have one cause, and the text shows them as one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) former_sites: Vec<FormerSite>,
    /// What `fix` would try first.
    pub(crate) repair: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) suggestion: Option<Suggestion>,
}

impl Finding {
    pub(crate) fn with_causes(all: Vec<findings::Finding>) -> Vec<Finding> {
        let numbers = findings::cause_numbers(&Vec::from_iter(&all));
        let numbered = |(finding, number)| Finding {
            cause: Some(number),
            ..Finding::from_core(finding)
        };
        all.into_iter().zip(numbers).map(numbered).collect()
    }

    pub(crate) fn from_core(finding: findings::Finding) -> Finding {
        Finding {
            rule: finding.rule,
            severity: finding.severity,
            message: finding.message,
            kernels: finding.kernels,
            locations: finding.locations,
            notes: finding.notes,
            safe_if: finding.safe_if,
            guesses: finding.guesses,
            set_aside: finding.set_aside,
            witness: finding.witness.map(Witness::from_core),
            toolkit: finding.toolkit,
            fingerprint: finding.fingerprint,
            help: finding.help,
            cause: None,
            former_sites: finding.former_sites,
            repair: finding.repair,
            suggestion: finding.suggestion,
        }
    }

    pub(crate) fn into_core(self) -> findings::Finding {
        findings::Finding {
            rule: self.rule,
            severity: self.severity,
            message: self.message,
            kernels: self.kernels,
            locations: self.locations,
            notes: self.notes,
            safe_if: self.safe_if,
            guesses: self.guesses,
            set_aside: self.set_aside,
            witness: self.witness.map(Witness::into_core),
            toolkit: self.toolkit,
            fingerprint: self.fingerprint,
            help: self.help,
            owners: Vec::new(),
            former_sites: self.former_sites,
            repair: self.repair,
            suggestion: self.suggestion,
            lead: findings::Lead::default(),
        }
    }
}

/// A launch that shows a fault.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Witness {
    /// The arguments that make `syncwise` show it again.
    pub replay: Vec<String>,
    /// The launch in the source's own names.
    pub launch: String,
    /// How it ends on sm_70 and later.
    pub outcome: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) story: Option<Story>,
}

impl Witness {
    pub(crate) fn from_core(witness: findings::Witness) -> Witness {
        Witness {
            replay: witness.replay,
            launch: witness.launch,
            outcome: witness.outcome,
            story: witness.story,
        }
    }

    pub(crate) fn into_core(self) -> findings::Witness {
        findings::Witness {
            replay: self.replay,
            launch: self.launch,
            outcome: self.outcome,
            story: self.story,
        }
    }
}
