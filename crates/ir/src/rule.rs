//! The names of the faults, which the analysis and the simulator both report.

/// A kind of fault.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rule {
    DivergentBarrier,
    SkippedBarrier,
    BarrierMismatch,
    WarpMask,
    Deadlock,
    SharedRace,
    GlobalRace,
    UninitShared,
    OutOfBounds,
    StreamRace,
}

impl Rule {
    pub const ALL: [Rule; 10] = [
        Rule::DivergentBarrier,
        Rule::SkippedBarrier,
        Rule::BarrierMismatch,
        Rule::WarpMask,
        Rule::Deadlock,
        Rule::SharedRace,
        Rule::GlobalRace,
        Rule::UninitShared,
        Rule::OutOfBounds,
        Rule::StreamRace,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Rule::DivergentBarrier => "divergent-barrier",
            Rule::SkippedBarrier => "skipped-barrier",
            Rule::BarrierMismatch => "barrier-mismatch",
            Rule::WarpMask => "warp-mask",
            Rule::Deadlock => "deadlock",
            Rule::SharedRace => "shared-race",
            Rule::GlobalRace => "global-race",
            Rule::UninitShared => "uninit-shared",
            Rule::OutOfBounds => "out-of-bounds",
            Rule::StreamRace => "stream-race",
        }
    }

    /// A site has one finding for each family: `divergent-barrier` outranks `skipped-barrier`.
    pub fn family(self) -> Rule {
        if self == Rule::SkippedBarrier {
            Rule::DivergentBarrier
        } else {
            self
        }
    }

    /// Whether a proof rules this fault out.
    pub fn is_convergence(self) -> bool {
        self <= Rule::Deadlock
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl std::str::FromStr for Rule {
    type Err = ();
    fn from_str(name: &str) -> Result<Rule, ()> {
        Rule::ALL
            .into_iter()
            .find(|rule| rule.name() == name)
            .ok_or(())
    }
}
