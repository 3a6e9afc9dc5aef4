//! Asynchronous copies. The data moves at once, but under an agent of its own that only a wait orders.

use crate::Outcome;
use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::{BarrierMisuse, Usage};
use crate::lanes::each;
use crate::memory::{Actor, Content, Place};
use crate::monitors::order::{Event, View};
use crate::undefined::{Kind, Origin};
use smallvec::SmallVec;
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{Async, Queue, mask};

/// A tensor copy moves at least this much.
const SMALLEST_BOX: u64 = 16;

/// The lanes and time of each commit that has not been waited for, oldest first.
#[derive(Default)]
pub(crate) struct Groups(Vec<(u32, u32)>);

/// The same shared address in the block with a rank.
pub(crate) fn in_block(address: u64, rank: u64) -> u64 {
    address & !(0xff << RANK_SHIFT) | (rank + 1).min(0xff) << RANK_SHIFT
}

impl Groups {
    /// Takes out, for each of some lanes, all but its newest `pending` commits.
    fn finish(&mut self, lanes: u32, pending: u8) -> SmallVec<[(u32, u32); 4]> {
        let (mut newer, mut done) = ([0u32; 32], SmallVec::new());
        for (committed, time) in self.0.iter_mut().rev() {
            let mut finished = 0;
            for lane in each(*committed & lanes) {
                newer[lane] += 1;
                finished |= u32::from(newer[lane] > pending.into()) << lane;
            }
            if finished != 0 {
                done.push((finished, *time));
            }
            *committed &= !finished;
        }
        self.0.retain(|&(lanes, _)| lanes != 0);
        done
    }
}

/// One copy's addresses and sizes.
#[derive(Clone, Copy)]
struct Transfer {
    to: u64,
    from: u64,
    bytes: u64,
    /// Bytes past this many are zeros.
    read: u64,
    /// Which of each 16 bytes are written.
    byte_mask: u64,
}

impl Transfer {
    fn whole(to: u64, from: u64, bytes: u64) -> Transfer {
        Transfer {
            to,
            from,
            bytes,
            read: bytes,
            byte_mask: 0xffff,
        }
    }
}

impl Execution<'_> {
    pub fn asynchronous(&mut self, at: At, detail: &Detail, op: Async) -> Flow {
        self.use_operands(at, detail, Usage::Copy)?;
        match op {
            Async::Commit(queue) => {
                self.monitors.time += 1;
                let commit = (at.lanes, self.monitors.time);
                let warp = self.warp_mut(at);
                warp.groups[queue as usize].0.push(commit);
                if queue == Queue::Bulk {
                    warp.bulk_reads.0.push(commit);
                }
            }
            Async::Wait {
                queue,
                pending,
                reads_only,
            } => self.wait_for_groups(at, queue, pending, reads_only),
            _ => each(at.lanes).try_for_each(|lane| self.start_copy(at, lane, detail, op))?,
        }
        Ok(())
    }

    fn wait_for_groups(&mut self, at: At, queue: Queue, pending: u8, reads_only: bool) {
        let own = self.event(at).agent;
        let warp = self.warp_mut(at);
        let mut done = SmallVec::<[_; 2]>::new();
        if queue == Queue::Bulk {
            done.push((own.bulk_reader(), warp.bulk_reads.finish(at.lanes, pending)));
        }
        if !reads_only {
            done.push((
                own.queue(queue),
                warp.groups[queue as usize].finish(at.lanes, pending),
            ));
        }
        for (agent, commits) in done {
            for (lanes, time) in commits {
                let mut see = |lanes| {
                    warp.views
                        .add(lanes, &View::default().with([Event { agent, lanes, time }]))
                };
                // A thread sees only its own copies. Matrix work belongs to the whole warp.
                if queue == Queue::Matrix {
                    see(lanes);
                } else {
                    each(lanes).for_each(|lane| see(1 << lane));
                }
            }
        }
    }

    fn start_copy(&mut self, at: At, lane: usize, detail: &Detail, op: Async) -> Flow {
        let args: SmallVec<[u64; 5]> = detail
            .args
            .iter()
            .map(|&pair| self.warp(at).get(pair, lane))
            .collect();
        let actor = self.actor(at, lane, detail);
        let bulk_reader = Actor {
            agent: actor.agent.bulk_reader(),
            ..actor
        };
        let queued = |queue| Actor {
            agent: actor.agent.queue(queue),
            ..actor
        };
        match (op, &args[..]) {
            (Async::Copy { bytes }, &[to, from, read]) => {
                let transfer = Transfer {
                    read,
                    ..Transfer::whole(to, from, bytes.into())
                };
                self.transfer([queued(Queue::Copy); 2], transfer)
            }
            (Async::BulkStore, &[to, from, bytes, byte_mask]) => {
                let transfer = Transfer {
                    byte_mask,
                    ..Transfer::whole(to, from, bytes)
                };
                self.transfer([bulk_reader, queued(Queue::Bulk)], transfer)
            }
            (Async::TensorStore, &[from]) => (0..SMALLEST_BOX).step_by(4).try_for_each(|offset| {
                let place = self.locate(actor, from + offset, 4, 4)?;
                self.watch(bulk_reader, place, None);
                self.device.opaque_store.get_or_insert(detail.inst);
                Ok(())
            }),
            (_, &[to, .., barrier, blocks]) => {
                let targets: SmallVec<[[u64; 2]; 2]> = match blocks & mask(16) {
                    0 => [[to, barrier]].into_iter().collect(),
                    blocks => each(blocks as u32)
                        .map(|rank| [to, barrier].map(|address| in_block(address, rank as u64)))
                        .collect(),
                };
                targets.into_iter().try_for_each(|[to, barrier]| {
                    self.load_in_bulk(
                        actor,
                        to,
                        barrier,
                        (op == Async::BulkLoad).then(|| (args[1], args[2])),
                    )
                })
            }
            _ => Ok(()),
        }
    }

    /// `source` is an address and a size, or `None` for a tensor.
    fn load_in_bulk(
        &mut self,
        actor: Actor,
        to: u64,
        barrier: u64,
        source: Option<(u64, u64)>,
    ) -> Flow {
        let Place::Shared { block, offset, .. } = self.locate(
            Actor {
                object: None,
                ..actor
            },
            barrier,
            8,
            8,
        )?
        else {
            return self.stop(
                Outcome::MemoryFault,
                actor.site,
                BarrierMisuse::MbarrierOutsideShared,
            );
        };
        let Some(agent) = self.blocks[block]
            .shared
            .mbarriers
            .get(&offset)
            .map(|state| state.agent)
        else {
            self.report_barrier_misuse(
                actor.at,
                actor.site,
                BarrierMisuse::CopyMbarrierUninitialised,
            );
            return Ok(());
        };
        let copier = Actor { agent, ..actor };
        match source {
            Some((from, bytes)) => self.transfer([copier; 2], Transfer::whole(to, from, bytes))?,
            None => {
                self.blocks[block].shared.tensor_copy = Some(actor.site);
                let undefined = Some((
                    u64::MAX,
                    Origin {
                        kind: Kind::Opaque,
                        inst: actor.site,
                    },
                ));
                for offset in (0..SMALLEST_BOX).step_by(4) {
                    let place = self.locate(copier, to + offset, 4, 4)?;
                    self.write(
                        copier,
                        place,
                        Content {
                            value: 0,
                            undefined,
                        },
                    )?;
                }
            }
        }
        let view = self.release(actor.at).with([Event {
            agent,
            lanes: u32::MAX,
            time: self.monitors.time,
        }]);
        if let Some(state) = self.blocks[block].shared.mbarriers.get_mut(&offset) {
            state.bytes -= source.map_or(0, |(_, bytes)| bytes as i64);
            (state.view, state.awaits_tensor) = (
                state.view.join(&view),
                state.awaits_tensor || source.is_none(),
            );
            state.advance();
        }
        self.progress += 1;
        Ok(())
    }

    fn transfer(&mut self, [reader, writer]: [Actor; 2], transfer: Transfer) -> Flow {
        let Transfer {
            to,
            from,
            bytes,
            read,
            byte_mask,
        } = transfer;
        self.steps += cost::COPIED_BYTE * bytes;
        let reader = Actor {
            object: None,
            ..reader
        };
        let width = if byte_mask & 0xffff == 0xffff { 4 } else { 1 };
        for offset in (0..bytes).step_by(width as usize) {
            if byte_mask >> (offset % 16) & 1 == 0 {
                continue;
            }
            let align = if offset == 0 {
                bytes.min(16).next_power_of_two() as u32
            } else {
                width
            };
            let mut content = Content::default();
            if let length @ 1.. = read.saturating_sub(offset).min(width.into()) {
                let source =
                    self.locate(reader, from.wrapping_add(offset), length as u32, align)?;
                content = self.read(reader, source);
            }
            let destination = self.locate(writer, to.wrapping_add(offset), width, align)?;
            self.write(writer, destination, content)?;
        }
        Ok(())
    }
}
