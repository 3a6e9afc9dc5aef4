//! Asynchronous copies. The data moves at once, but under an agent of its own that only a wait orders.

use super::bulk::{BulkCopy, Landing};
use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::lanes::each;
use crate::memory::{Actor, Content};
use crate::monitors::order::{Event, View};
use crate::tensor::TensorAccess;
use smallvec::SmallVec;
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{Async, Queue};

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

impl Execution<'_> {
    pub fn asynchronous(&mut self, at: At, detail: &Detail, op: Async) -> Flow {
        // What `st.async` stores need not be defined.
        let steering = if let Async::PeerStore(..) = op {
            2
        } else {
            detail.args.len()
        };
        (0..steering).try_for_each(|place| self.use_operand(at, detail, place, Usage::Copy))?;
        match op {
            Async::Commit(queue) => {
                self.monitors.time += 1;
                let commit = (at.lanes, self.monitors.time);
                let warp = self.warp_mut(at);
                warp.groups[queue as usize].0.push(commit);
                match queue {
                    Queue::Bulk => warp.bulk_reads.0.push(commit),
                    Queue::Matrix => warp.in_flight.commit(),
                    Queue::Copy => {}
                }
            }
            Async::Wait {
                queue,
                pending,
                reads_only,
            } => {
                if queue == Queue::Matrix {
                    self.await_accumulators(at, detail.inst, pending);
                }
                self.wait_for_groups(at, queue, pending, reads_only);
            }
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
        let args: SmallVec<[u64; 9]> = detail
            .args
            .iter()
            .map(|&pair| self.warp(at).get(pair, lane))
            .collect();
        let actor = self.actor(at, lane, detail);
        let bulk = |landing| BulkCopy {
            to: args[0],
            from: args[1],
            bytes: args[2],
            landing,
        };
        let tensor = |copy, map: usize| TensorAccess {
            copy,
            is_store: matches!(op, Async::TensorStore(..)),
            shared: args[0],
            map: args[map],
            operands: &args[map + 1..],
        };
        match op {
            Async::Copy { bytes } => {
                self.copy_elements(actor, [args[0], args[1]], bytes.into(), args[2])
            }
            Async::BulkLoad => self.load_in_bulk(actor, bulk(Landing::PLAIN), args[3], args[4]),
            Async::PeerReduce(op, ty) => {
                self.load_in_bulk(actor, bulk(Landing::Reduced(op, ty)), args[3], 0)
            }
            Async::BulkStore => self.store_in_bulk(actor, bulk(Landing::Masked(args[3] & 0xffff))),
            Async::BulkReduce(op, ty) => self.store_in_bulk(actor, bulk(Landing::Reduced(op, ty))),
            Async::PeerStore(reduces, ty) => self.store_to_peer(actor, detail, reduces, ty),
            Async::TensorLoad(copy) => self.load_tensor(actor, tensor(copy, 3), args[1], args[2]),
            Async::TensorStore(copy, reduces) => self.store_tensor(actor, tensor(copy, 1), reduces),
            Async::CancelCluster { is_multicast } => {
                self.cancel_cluster(actor, [args[0], args[1]], is_multicast)
            }
            Async::Zero => self.zero_bytes(actor, args[0], args[1]),
            Async::TensorCore(op) => self.tensor_core(actor, op, &args),
            Async::Commit(_) | Async::Wait { .. } => Ok(()),
        }
    }

    /// `cp.async`. Bytes past the first `read` are zeros.
    fn copy_elements(&mut self, actor: Actor, [to, from]: [u64; 2], bytes: u64, read: u64) -> Flow {
        self.steps += cost::COPIED_BYTE * bytes;
        let writer = Actor {
            agent: actor.agent.queue(Queue::Copy),
            ..actor
        };
        let reader = Actor {
            object: None,
            ..writer
        };
        for offset in (0..bytes).step_by(4) {
            let align = if offset == 0 { bytes as u32 } else { 4 };
            let mut content = Content::default();
            if let length @ 1.. = read.saturating_sub(offset).min(4) {
                let source =
                    self.locate(reader, from.wrapping_add(offset), length as u32, align)?;
                content = self.read(reader, source);
            }
            let destination = self.locate(writer, to.wrapping_add(offset), 4, align)?;
            self.write(writer, destination, content)?;
        }
        Ok(())
    }
}
