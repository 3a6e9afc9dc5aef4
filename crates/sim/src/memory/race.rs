//! Turns two unordered accesses into a race, unless both are strong enough to allow it.

use super::shadow::Conflict;
use super::{Actor, Place};
use crate::fault::{Crowd, Race};
use crate::machine::Machine;
use crate::order::Agent;
use syncwise_ir::{Mbarrier, Op, Rule, Scope, Value};

impl Machine<'_> {
    /// For a write, `written` says whether it left the value as it was.
    #[cold]
    pub(super) fn race(
        &mut self,
        actor: Actor,
        place: Place,
        written: Option<bool>,
        earlier: Conflict,
    ) {
        let (exe, theirs) = (self.exe, earlier.event.agent);
        let cluster = |agent: Agent| agent.block() as usize / self.cluster_size();
        let distance = match () {
            _ if theirs.block() == actor.agent.block() => Scope::Block,
            _ if cluster(theirs) == cluster(actor.agent) => Scope::Cluster,
            _ => Scope::Grid,
        };
        if [actor.site, earlier.site].iter().all(|&site| {
            exe.facts
                .strength(exe.kernel, site)
                .is_some_and(|scope| scope >= distance)
        }) {
            return;
        }
        let is_store = |site: Value| {
            !matches!(
                exe.kernel.function[site].op,
                Op::Atomic(..) | Op::Mbarrier(_)
            )
        };
        let race = Race {
            writes_equal_values: earlier.is_write
                && is_store(actor.site)
                && is_store(earlier.site)
                && written == Some(true),
            crosses_blocks: distance != Scope::Block,
            within_warp: theirs == actor.agent,
            is_asynchronous: !theirs.is_warp() || !actor.agent.is_warp(),
        };
        let (rule, memory) = if matches!(place, Place::Shared { .. }) {
            (Rule::SharedRace, "shared")
        } else {
            (Rule::GlobalRace, "global")
        };
        let mut sides = [
            (actor.site, actor.agent, actor.at.lanes, written.is_some()),
            (earlier.site, theirs, earlier.event.lanes, earlier.is_write),
        ];
        // One order for both directions, so that a pair of sites is one fault. The write leads.
        sides.sort_by_key(|&(site, .., is_write)| (!is_write, site));
        let known = self.faults.len();
        let fault = self.report(rule, sides[0].0, Some(sides[1].0), |machine| {
            let notes = sides.map(|(site, agent, lanes, is_write)| {
                machine.note(site, machine.describe_access(site, agent, lanes, is_write))
            });
            let kinds = if sides[1].3 {
                "two writes"
            } else {
                "a write and a read"
            };
            (
                format!("nothing orders {kinds} of the same {memory} memory"),
                notes.into(),
            )
        });
        fault.race = Some(race.and(fault.race));
        self.record_culprits(known, actor.at.block, |machine| {
            let here = sides
                .iter()
                .filter(|side| side.1.block() == actor.agent.block());
            here.filter_map(|&(site, agent, lanes, _)| {
                Some(machine.party(
                    site,
                    Crowd::of(agent.warp_number()?, 1 << lanes.trailing_zeros()),
                ))
            })
            .collect()
        });
    }

    fn describe_access(&self, site: Value, agent: Agent, lanes: u32, is_write: bool) -> String {
        let verb = match self.exe.kernel.function[site].op {
            Op::Mbarrier(Mbarrier::Init) => "initialises the mbarrier",
            Op::Mbarrier(_) => "uses the mbarrier",
            Op::Atomic(..) => "updates it",
            _ if is_write => "writes",
            _ => "reads",
        };
        let thread = agent.warp_number().map(|warp| {
            format!(
                "{}{}",
                Crowd::of(warp, 1 << lanes.trailing_zeros()),
                self.of_block(agent.block())
            )
        });
        match thread {
            Some(thread) if agent.is_warp() => format!("{thread} {verb} here"),
            Some(thread) => format!("{thread} starts work here that {verb} until it is waited for"),
            None => format!("this copy {verb} until its mbarrier completes"),
        }
    }
}
