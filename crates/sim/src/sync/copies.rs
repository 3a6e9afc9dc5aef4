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

impl Execution<'_> {
    pub fn asynchronous(&mut self, at: At, detail: &Detail, op: Async) -> Flow {
        (0..detail.args.len())
            .try_for_each(|place| self.use_operand(at, detail, place, Usage::Copy))?;
        match op {
            Async::Commit(queue) => {
                self.monitors.time += 1;
                let time = self.monitors.time;
                self.warp_mut(at).groups[queue as usize]
                    .0
                    .push((at.lanes, time));
            }
            Async::Wait { queue, pending, .. } => self.wait_for_groups(at, queue, pending),
            _ => each(at.lanes).try_for_each(|lane| self.start_copy(at, lane, detail, op))?,
        }
        Ok(())
    }

    fn wait_for_groups(&mut self, at: At, queue: Queue, pending: u8) {
        let agent = self.event(at).agent.queue(queue);
        let warp = self.warp_mut(at);
        let groups = &mut warp.groups[queue as usize].0;
        let (mut newer, mut done) = ([0u32; 32], SmallVec::<[(u32, u32); 4]>::new());
        for (lanes, time) in groups.iter_mut().rev() {
            each(*lanes & at.lanes).for_each(|lane| newer[lane] += 1);
            let finished = each(*lanes & at.lanes)
                .filter(|&lane| newer[lane] > pending.into())
                .fold(0, |finished, lane| finished | 1 << lane);
            done.extend((finished != 0).then_some((finished, *time)));
            *lanes &= !finished;
        }
        groups.retain(|&(lanes, _)| lanes != 0);
        for (lanes, time) in done {
            // A thread sees only its own copies. Matrix work belongs to the whole warp.
            let parts: SmallVec<[u32; 32]> = if queue == Queue::Matrix {
                [lanes].into_iter().collect()
            } else {
                each(lanes).map(|lane| 1 << lane).collect()
            };
            parts.into_iter().for_each(|lanes| {
                warp.views
                    .add(lanes, &View::default().with([Event { agent, lanes, time }]))
            });
        }
    }

    fn start_copy(&mut self, at: At, lane: usize, detail: &Detail, op: Async) -> Flow {
        let args: SmallVec<[u64; 5]> = detail
            .args
            .iter()
            .map(|&pair| self.warp(at).get(pair, lane))
            .collect();
        let actor = self.actor(at, lane, detail);
        let queued = |queue| Actor {
            agent: actor.agent.queue(queue),
            ..actor
        };
        match (op, &args[..]) {
            (Async::Copy { bytes }, &[to, from, read]) => {
                self.transfer(queued(Queue::Copy), [to, from], bytes.into(), read)
            }
            (Async::BulkStore, &[to, from, bytes, 0xffff]) => {
                self.transfer(queued(Queue::Bulk), [to, from], bytes, bytes)
            }
            (Async::BulkStore, _) => self.stop(
                Outcome::Unsupported,
                detail.inst,
                "`.cp_mask` is not modelled",
            ),
            (Async::TensorStore, &[from]) => (0..SMALLEST_BOX).step_by(4).try_for_each(|offset| {
                let place = self.locate(actor, from + offset, 4, 4)?;
                self.watch(queued(Queue::Bulk), place, None);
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
            Some((from, bytes)) => self.transfer(copier, [to, from], bytes, bytes)?,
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

    /// Copies `read` bytes, and fills up to `bytes` with zeros.
    fn transfer(&mut self, actor: Actor, [to, from]: [u64; 2], bytes: u64, read: u64) -> Flow {
        self.steps += cost::COPIED_BYTE * bytes;
        for offset in (0..bytes).step_by(4) {
            let align = if offset == 0 {
                bytes.min(16).next_power_of_two() as u32
            } else {
                4
            };
            let content = match read.saturating_sub(offset).min(4) {
                0 => Content::default(),
                length => self
                    .locate(
                        Actor {
                            object: None,
                            ..actor
                        },
                        from.wrapping_add(offset),
                        length as u32,
                        align,
                    )
                    .map(|place| self.read(actor, place))?,
            };
            let place = self.locate(actor, to.wrapping_add(offset), 4, align)?;
            self.write(actor, place, content)?;
        }
        Ok(())
    }
}
