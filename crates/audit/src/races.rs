//! Holds a race proof against the simulator's race detector.

use crate::{Assumption, Contradiction, Judgement};
use syncwise_analysis::{RaceFree, Races};
use syncwise_ir::{Kernel, Rule, signed};
use syncwise_sim::{Launch, Run};

fn covers(free: &RaceFree, launch: &Launch) -> bool {
    let argument = |index: u16| {
        let bytes = &launch.params[usize::from(index)];
        let bits = bytes
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte));
        signed(bits, 8 * bytes.len() as u8)
    };
    free.admits(launch.block)
        && free
            .assumes
            .iter()
            .all(|condition| condition.holds(argument))
}

/// A race in a state space that was proved free of them. `has_wrapped` says whether arithmetic on sizes has.
pub(crate) fn judge(
    kernel: &Kernel,
    races: &Races,
    launch: &Launch,
    run: &Run,
    has_wrapped: bool,
) -> Option<Judgement> {
    for fault in &run.faults {
        let proof = match fault.rule {
            Rule::SharedRace => &races.shared,
            Rule::GlobalRace => &races.global,
            _ => continue,
        };
        let Some(free) = proof.as_ref().ok().filter(|free| covers(free, launch)) else {
            continue;
        };
        if free.has_equal_writes && fault.race().is_some_and(|race| race.has_equal_values()) {
            continue;
        }
        if has_wrapped && !free.assumes.is_empty() {
            return Some(Judgement::Outside(Assumption::NoOverflow));
        }
        let message = format!("the run has a {}, which was proved absent", fault.rule);
        return Some(Judgement::Contradicted(Contradiction {
            pos: kernel.function[fault.site].pos,
            message,
        }));
    }
    None
}
