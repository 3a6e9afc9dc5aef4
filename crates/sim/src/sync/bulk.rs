//! Bulk copies and reductions, stores to other blocks, and cluster launch control.

use super::in_block;
use super::worker::{CHUNK, Chunk, Worker};
use crate::Outcome;
use crate::compile::{Detail, Strength};
use crate::execution::{Execution, Flow};
use crate::faults::{BadAccess, OutOfBounds};
use crate::lanes::{each, first};
use crate::memory::{Actor, Content};
use crate::monitors::pipeline::StageAction;
use syncwise_ir::eval::combine;
use syncwise_ir::{AtomicOp, Queue, Scope, Space, Ty, mask};

const WHOLE_CHUNK: u64 = 0xffff;

/// How a copy's bytes get into its destination.
#[derive(Clone, Copy)]
pub(crate) enum Landing {
    /// A bit for each byte of a chunk that is written.
    Masked(u64),
    Reduced(AtomicOp, Ty),
}

impl Landing {
    pub const PLAIN: Landing = Landing::Masked(WHOLE_CHUNK);

    /// Reductions do not race with each other.
    pub fn actor(self, actor: Actor) -> Actor {
        let strength = Strength {
            scope: Scope::Grid,
            observes: false,
        };
        Actor {
            strength: matches!(self, Landing::Reduced(..)).then_some(strength),
            ..actor
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct BulkCopy {
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    pub landing: Landing,
}

/// An address in each block of a mask, or the address itself if there is none.
pub(crate) fn multicast(address: u64, blocks: u64) -> impl Iterator<Item = u64> {
    let ranks = each((blocks & mask(16)) as u32);
    let own = (blocks & mask(16) == 0).then_some(address);
    ranks
        .map(move |rank| in_block(address, rank as u64))
        .chain(own)
}

fn reduced(old: Chunk, operand: Chunk, op: AtomicOp, ty: Ty) -> Chunk {
    let (mut result, width) = (Chunk::default(), u32::from(ty.bits()));
    for start in (0..u128::BITS).step_by(width as usize) {
        let [old, operand] = [old, operand].map(|chunk| chunk.field(start, width));
        let undefined = old.undefined.or(operand.undefined);
        let content = Content {
            value: combine(op, ty, false, [old.value, operand.value, 0]) & mask(ty.bits()),
            undefined: undefined.map(|(_, origin)| (mask(ty.bits()), origin)),
        };
        result.insert(start, content);
    }
    result
}

impl Execution<'_> {
    /// Ends the run, as the GPU does.
    pub fn refuse_access<T>(&mut self, actor: Actor, access: BadAccess) -> Flow<T> {
        self.report_at(actor.at, actor.site, |at| OutOfBounds { access, at });
        self.stop(Outcome::MemoryFault, actor.site, access)
    }

    pub fn check_alignment(&mut self, actor: Actor, address: u64, align: u32) -> Flow {
        if address.is_multiple_of(align.into()) {
            Ok(())
        } else {
            self.refuse_access(actor, BadAccess::Misaligned { align })
        }
    }

    fn check_bulk_rules(&mut self, actor: Actor, copy: BulkCopy) -> Flow {
        if !copy.bytes.is_multiple_of(CHUNK) {
            return self.refuse_access(actor, BadAccess::BulkSize { bytes: copy.bytes });
        }
        // A size that has gone negative is told from the shared side at once.
        let shared = if Space::of(copy.to) == Space::Shared {
            copy.to
        } else {
            copy.from
        };
        self.locate(
            Actor {
                object: None,
                ..actor
            },
            shared,
            copy.bytes as u32,
            1,
        )?;
        self.check_alignment(actor, copy.to | copy.from, CHUNK as u32)
    }

    /// Writes the first bytes of a chunk, which has been watched unless it is masked.
    pub fn land(
        &mut self,
        writer: &Worker,
        to: u64,
        bytes: u64,
        chunk: Chunk,
        landing: Landing,
    ) -> Flow {
        let actor = writer.actor;
        match landing {
            Landing::Masked(WHOLE_CHUNK) => self.poke_chunk(actor, to, bytes, chunk),
            Landing::Reduced(op, ty) => {
                let old = self.peek_chunk(actor, to, bytes)?;
                self.poke_chunk(actor, to, bytes, reduced(old, chunk, op, ty))
            }
            Landing::Masked(written) => each(written as u32).try_for_each(|place| {
                let mut byte = Chunk::default();
                byte.insert(0, chunk.field(8 * place as u32, 8));
                self.watch_bytes(writer, to + place as u64, 1, true)?;
                self.poke_chunk(actor, to + place as u64, 1, byte)
            }),
        }
    }

    fn move_bytes(&mut self, reader: &Worker, writer: &Worker, copy: BulkCopy) -> Flow {
        self.watch_bytes(reader, copy.from, copy.bytes, false)?;
        if !matches!(copy.landing, Landing::Masked(written) if written != WHOLE_CHUNK) {
            self.watch_bytes(writer, copy.to, copy.bytes, true)?;
        }
        for offset in (0..copy.bytes).step_by(CHUNK as usize) {
            let chunk = self.peek_chunk(reader.actor, copy.from + offset, CHUNK)?;
            self.land(writer, copy.to + offset, CHUNK, chunk, copy.landing)?;
        }
        Ok(())
    }

    /// To global memory, as a part of the thread's next bulk group.
    pub(super) fn store_in_bulk(&mut self, actor: Actor, copy: BulkCopy) -> Flow {
        self.check_bulk_rules(actor, copy)?;
        self.trace_stage(actor.at, actor.site, StageAction::Store, None);
        let reader = self.async_worker(actor, actor.agent.bulk_reader(), Space::Shared);
        let agent = actor.agent.queue(Queue::Bulk);
        let writer = self.async_worker(copy.landing.actor(actor), agent, Space::of(copy.to));
        self.move_bytes(&reader.unbounded(), &writer, copy)
    }

    /// To the shared memory of some blocks, where it completes on an mbarrier.
    pub(super) fn load_in_bulk(
        &mut self,
        actor: Actor,
        copy: BulkCopy,
        barrier: u64,
        blocks: u64,
    ) -> Flow {
        self.check_bulk_rules(actor, copy)?;
        for (to, barrier) in multicast(copy.to, blocks).zip(multicast(barrier, blocks)) {
            let Some(signal) = self.signal(actor, barrier)? else {
                continue;
            };
            let reader = self.async_worker(actor, signal.agent, Space::of(copy.from));
            let writer = self.async_worker(copy.landing.actor(actor), signal.agent, Space::Shared);
            self.move_bytes(&reader.unbounded(), &writer, BulkCopy { to, ..copy })?;
            self.complete_bytes(actor, signal, copy.bytes);
        }
        Ok(())
    }

    /// `st.async` and `red.async`
    pub(super) fn store_to_peer(
        &mut self,
        actor: Actor,
        detail: &Detail,
        reduces: Option<AtomicOp>,
        ty: Ty,
    ) -> Flow {
        let lane = first(actor.at.lanes);
        let [to, barrier] = [0, 1].map(|place| self.warp(actor.at).get(detail.args[place], lane));
        let (mut chunk, mut bits) = (Chunk::default(), 0);
        for &value in detail.args[2..].iter().take(128 / usize::from(ty.bits())) {
            chunk.insert(bits, self.content(actor.at, value, lane));
            bits += u32::from(ty.bits());
        }
        self.check_alignment(actor, to, bits / 8)?;
        let landing = reduces.map_or(Landing::PLAIN, |op| Landing::Reduced(op, ty));
        self.deliver(actor, [to, barrier], u64::from(bits / 8), chunk, landing)
    }

    /// Writes a few bytes, which complete on an mbarrier.
    fn deliver(
        &mut self,
        actor: Actor,
        [to, barrier]: [u64; 2],
        bytes: u64,
        chunk: Chunk,
        landing: Landing,
    ) -> Flow {
        if let Some(signal) = self.signal(actor, barrier)? {
            let writer = Worker::generic(landing.actor(actor), signal.agent);
            self.watch_bytes(&writer, to, bytes, true)?;
            self.land(&writer, to, bytes, chunk, landing)?;
            self.complete_bytes(actor, signal, bytes);
        }
        Ok(())
    }

    /// Takes the next cluster that has not started, if there is one.
    pub(super) fn cancel_cluster(
        &mut self,
        actor: Actor,
        [to, barrier]: [u64; 2],
        is_multicast: bool,
    ) -> Flow {
        self.check_alignment(actor, to, CHUNK as u32)?;
        let mut response = Chunk::default();
        if let Some(turn) = self.unstarted.next() {
            let first_block = self.cluster_in_turn(turn) as u32 * self.cluster_size() as u32;
            let [x, y, z] = self.launch.block_index(first_block).index;
            for (start, word) in (0..).step_by(32).zip([x, y, z, 1]) {
                response.insert(start, Content::of(word.into()));
            }
        }
        let blocks = if is_multicast {
            mask(self.cluster_size() as u8)
        } else {
            0
        };
        for (to, barrier) in multicast(to, blocks).zip(multicast(barrier, blocks)) {
            self.deliver(actor, [to, barrier], CHUNK, response, Landing::PLAIN)?;
        }
        Ok(())
    }

    /// `st.bulk`
    pub(super) fn zero_bytes(&mut self, actor: Actor, to: u64, bytes: u64) -> Flow {
        self.check_alignment(actor, to | bytes, 8)?;
        for offset in (0..bytes).step_by(8) {
            let place = self.locate(actor, to + offset, 8, 8)?;
            self.write(actor, place, Content::of(0))?;
            self.steps += 1;
        }
        Ok(())
    }
}
