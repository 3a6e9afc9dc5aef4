//! Turns two unordered accesses into a race.

use crate::ThreadSet;
use crate::execution::Execution;
use crate::faults::{AccessKind, Location, Performer, Race, RacingAccess};
use crate::lanes::first;
use crate::memory::{Actor, Place};
use crate::monitors::order::{Agent, Reach};
use crate::monitors::shadow::Conflict;
use syncwise_ir::{Mbarrier, ObjectId, Op, Space, Value};

impl Execution<'_> {
    /// For a write, `written` says whether it left the value as it was.
    #[cold]
    pub fn race(&mut self, actor: Actor, place: Place, written: Option<bool>, earlier: Conflict) {
        let theirs = earlier.event.agent;
        // A restricted fence may still order it.
        let reach = match (self.exe.kernel.function[earlier.site].op, place) {
            (Op::Mbarrier(Mbarrier::Init), _) => Reach::MbarrierInit,
            (_, Place::Shared { .. }) => Reach::SharedMemory,
            _ => Reach::AllMemory,
        };
        let viewpoint = self.blocks[actor.at.block].viewpoint(actor.at.warp);
        if viewpoint.unordered_for(first(actor.at.lanes), earlier.event, reach) == 0 {
            return;
        }
        let excuse = self.excuse(actor, place, written, earlier);
        let mut accesses = [
            self.racing_access(actor.site, actor.agent, actor.at.lanes, written.is_some()),
            self.racing_access(earlier.site, theirs, earlier.event.lanes, earlier.is_write),
        ];
        // One order for both directions, so that a pair of sites is one fault.
        accesses.sort_by_key(|access| (!access.kind.is_write(), access.site));
        let race = Race {
            accesses,
            location: self.location_of(place, actor.object),
            excuse,
            lacks_acquire: self.lacks_acquire(actor, earlier),
            crosses_blocks: theirs.block() != actor.agent.block(),
            within_warp: theirs == actor.agent,
            is_asynchronous: !theirs.is_warp() || !actor.agent.is_warp(),
        };
        let [site, other] = accesses.map(|access| access.site);
        self.report_traced(site, Some(other), race, actor.at.block, |execution| {
            let block = execution.launch.block_index(actor.agent.block());
            let mut involved = Vec::new();
            for access in accesses.iter().filter(|access| access.block == block) {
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
            Place::Shared { offset, .. } => {
                let holds = |&id: &ObjectId| {
                    self.exe.kernel.objects[id.index()].space == Space::Shared
                        && self.bounds(Space::Shared, Some(id)).contains(&offset)
                };
                let all = (0..self.exe.kernel.objects.len() as u32).map(ObjectId);
                let holder = object.into_iter().chain(all).find(holds);
                self.on_chip_location(Space::Shared, holder, offset)
            }
            Place::Global { address, .. } => self
                .device
                .location(address)
                .expect("a place lies in an allocation"),
        }
    }
}
