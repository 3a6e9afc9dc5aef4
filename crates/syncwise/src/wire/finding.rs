//! A finding and its witness.

use crate::findings::story::Story;
use crate::findings::{self, Location, SetAside, Severity, Suggestion};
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
    /// What `fix` would try first.
    pub(crate) repair: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) suggestion: Option<Suggestion>,
}

impl Finding {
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
