//! A `shared-race` in registers: the accumulators of a `wgmma` that is still in flight.

use super::{Note, Severity, ThreadsAt, Violation};
use syncwise_ir::{Pos, Rule};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BusyAccumulator {
    pub multiply: Pos,
    pub user: ThreadsAt,
}

impl Violation for BusyAccumulator {
    fn rule(&self) -> Rule {
        Rule::SharedRace
    }

    fn severity(&self) -> Severity {
        Severity::Warning
    }

    fn message(&self) -> String {
        "the accumulators of a `wgmma` are used before a wait covers it".into()
    }

    fn notes(&self) -> Vec<Note> {
        let verb = self.user.threads.set.verb("uses", "use");
        vec![
            Note::new(
                self.user.pos,
                format!("{} {verb} them here", self.user.threads),
            ),
            Note::new(
                self.multiply,
                "this multiplication writes them until it is waited for",
            ),
        ]
    }

    fn consequence(&self) -> &'static str {
        "the result is undefined, unless ptxas notices and adds a wait of its own"
    }

    fn help(&self) -> &'static str {
        "run `wgmma.commit_group` and a `wgmma.wait_group` that covers it, before the first use"
    }
}
