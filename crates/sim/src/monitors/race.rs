//! Turns two unordered accesses into a race.

use crate::ThreadSet;
use crate::execution::Execution;
use crate::faults::{AccessKind, Excuse, Location, Performer, Race, RacingAccess};
use crate::lanes::first;
use crate::memory::{Actor, Place};
use crate::monitors::order::{Agent, Reach};
use crate::monitors::report::RacingSites;
use crate::monitors::shadow::Conflict;
use syncwise_ir::{Async, Mbarrier, ObjectId, Op, Proxy, Space, TensorCore, Value};

impl Execution<'_> {
    /// For a write, `written` says whether it left the value as it was.
    #[inline(never)]
    pub fn race(&mut self, actor: Actor, place: Place, written: Option<bool>, earlier: Conflict) {
        // A restricted fence may still order it.
        let reach = match (self.exe.kernel.function[earlier.site].op, place) {
            (Op::Mbarrier(Mbarrier::Init), _) => Reach::MbarrierInit,
            (_, Place::Shared { .. }) => Reach::SharedMemory,
            _ => Reach::AllMemory,
        };
        let viewpoint = self.blocks[actor.at.block].viewpoint(actor.at.warp);
        let is_ordered = viewpoint.unordered_for(first(actor.at.lanes), earlier.event, reach) == 0;
        if is_ordered && !self.crosses_proxies(actor, earlier) {
            return;
        }
        let sites = RacingSites {
            sites: [actor.site, earlier.site],
            writes: [written.is_some(), earlier.is_write],
            is_shared: matches!(place, Place::Shared { .. }),
        };
        let known = self.monitors.log.race_between(sites);
        let known = known.filter(|race| !is_ordered && !race.lacks_proxy_fence);
        let known_excuse = known.map(|race| race.excuse);
        // Only two writes leave a trace among the excuses.
        let is_settled = known_excuse == Some(None) && sites.writes != [true; 2];
        let excuse = if is_ordered || is_settled {
            None
        } else {
            self.excuse(actor, place, written, earlier)
        };
        if known_excuse.is_some_and(|known| known.is_none() || known == excuse) {
            return self.repeat_race(sites, [actor.agent, earlier.event.agent]);
        }
        let location = self.location_of(place, actor.object);
        let mut race = self.describe_race(actor, written.is_some(), earlier, location);
        if is_ordered {
            race.lacks_proxy_fence = true;
            race.excuse = (!earlier.is_write).then_some(Excuse::ReadBeforeProxy);
        } else {
            race.excuse = excuse;
            race.lacks_acquire = self.lacks_acquire(actor, earlier);
        }
        self.report_race(actor, race);
        self.monitors.log.remember_race(sites, &race);
    }

    /// A racy kernel repeats a race millions of times. One that is no graver than the known one needs no description.
    fn repeat_race(&mut self, sites: RacingSites, [ours, theirs]: [Agent; 2]) {
        if let Some(race) = self.monitors.log.race_between(sites) {
            race.within_warp &= ours == theirs;
            race.crosses_blocks &= ours.block() != theirs.block();
        }
    }

    /// Whether an ordinary access comes before one that goes through the async proxy.
    fn crosses_proxies(&self, actor: Actor, earlier: Conflict) -> bool {
        let [theirs, ours] =
            [earlier.site, actor.site].map(|site| self.exe.kernel.function[site].op);
        let regions = [ours.effects().reads, ours.effects().writes];
        let is_proxied = regions
            .iter()
            .flatten()
            .any(|region| region.proxy == Proxy::Async);
        is_proxied
            && !actor.agent.is_warp()
            && earlier.event.agent.is_warp()
            && !matches!(theirs, Op::Mbarrier(_) | Op::TensorMemory(_))
    }

    pub fn describe_race(
        &self,
        actor: Actor,
        is_write: bool,
        earlier: Conflict,
        location: Location,
    ) -> Race {
        let theirs = earlier.event.agent;
        let mut accesses = [
            self.racing_access(actor.site, actor.agent, actor.at.lanes, is_write),
            self.racing_access(earlier.site, theirs, earlier.event.lanes, earlier.is_write),
        ];
        // One order for both directions, so that a pair of sites is one fault.
        accesses.sort_by_key(|access| (!access.kind.is_write(), access.site));
        Race {
            accesses,
            location,
            excuse: None,
            lacks_acquire: false,
            crosses_blocks: theirs.block() != actor.agent.block(),
            within_warp: theirs == actor.agent,
            is_asynchronous: !theirs.is_warp() || !actor.agent.is_warp(),
            lacks_proxy_fence: false,
        }
    }

    pub fn report_race(&mut self, actor: Actor, race: Race) {
        let [site, other] = race.accesses.map(|access| access.site);
        self.report_traced(site, Some(other), race, actor.at.block, |execution| {
            let block = execution.launch.block_index(actor.agent.block());
            let mut involved = Vec::new();
            for access in race.accesses.iter().filter(|access| access.block == block) {
                if let Some(thread) = access.performer.thread() {
                    involved.push(execution.occasion(access.site, ThreadSet::from_iter([thread])));
                }
            }
            involved
        });
    }

    fn racing_access(&self, site: Value, agent: Agent, lanes: u32, is_write: bool) -> RacingAccess {
        let op = self.exe.kernel.function[site].op;
        let kind = match op {
            Op::Mbarrier(Mbarrier::Init) => AccessKind::MbarrierInit,
            Op::Mbarrier(Mbarrier::Invalidate) => AccessKind::MbarrierInvalidate,
            Op::Mbarrier(_) => AccessKind::MbarrierUse,
            Op::Atomic(..) | Op::WideAtomic(..) => AccessKind::Atomic,
            _ if is_write => AccessKind::Write,
            _ => AccessKind::Read,
        };
        let thread = agent.warp_number().map(|warp| 32 * warp + first(lanes));
        RacingAccess {
            site,
            pos: self.pos(site),
            kind,
            bytes: op.access().map(|access| access.bytes),
            block: self.launch.block_index(agent.block()),
            is_copy: !matches!(
                op,
                Op::Matrix(_) | Op::Async(Async::TensorCore(TensorCore::Multiply(_)))
            ),
            performer: match thread {
                Some(thread) if agent.is_warp() => Performer::Thread(thread),
                Some(thread) => Performer::WorkOf(thread),
                None => Performer::BulkCopy,
            },
        }
    }

    fn location_of(&self, place: Place, object: Option<ObjectId>) -> Location {
        match place {
            Place::Local { offset, .. } => self.on_chip_location(Space::Local, object, offset),
            Place::Shared { offset, .. } => self.shared_location(offset, object),
            Place::Global { address, .. } => self
                .device
                .location(address)
                .expect("a place lies in an allocation"),
        }
    }
}
