//! A fault of the simulator as a finding, in the source's own names. `check` and `run` share it.

use crate::findings::{Finding, Remedy, Severity};
use crate::module::Module;
use crate::names::demangle;
use syncwise_ir::Kernel;
use syncwise_sim::faults::{DivergentBarrier, FaultKind, SkippedBarrier};
use syncwise_sim::{Fault, Launch};

const ON_OLDER_GPUS: &str = "before sm_70, one thread of each warp was enough to arrive at a barrier, \
    which is why such code often worked on older GPUs";

pub fn describe(
    module: &Module,
    kernel: &Kernel,
    launch: &Launch,
    fault: &Fault,
    severity: Severity,
) -> Finding {
    let (message, locations) = match fault.race() {
        Some(race) => (
            module
                .raced_place(kernel, launch, &race)
                .map_or_else(|| fault.message(), |place| race.message_about(&place)),
            module.locator.race(kernel, &fault.notes()),
        ),
        None => (fault.message(), module.locator.fault(kernel, fault)),
    };
    let mut finding = Finding::new(
        fault.rule,
        severity,
        message,
        &demangle(&kernel.symbol),
        locations,
    );
    finding.help = Some(fault.help().into());
    finding.lead.remedy = Remedy::of(kernel, fault);
    finding
}

/// Why a barrier's fault may have gone unnoticed.
pub fn history(fault: &Fault) -> Option<String> {
    match fault.kind {
        FaultKind::DivergentBarrier(DivergentBarrier::InBlock { .. })
        | FaultKind::SkippedBarrier(SkippedBarrier::InBlock { .. }) => Some(ON_OLDER_GPUS.into()),
        _ => None,
    }
}
