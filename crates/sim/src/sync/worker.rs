//! The accesses of asynchronous work, which come in runs of 16-byte chunks.

use crate::cost;
use crate::device::PAGE;
use crate::execution::{Execution, Flow};
use crate::memory::{Actor, Content};
use crate::monitors::order::{Agent, View};
use crate::undefined::Origin;
use syncwise_ir::Space;

pub(crate) const CHUNK: u64 = 16;
/// A race is located to within this many bytes.
const WATCHED_AT_ONCE: u64 = 128;

/// Up to 16 bytes, the first lowest.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Chunk {
    pub bits: u128,
    pub undefined: Option<(u128, Origin)>,
}

impl Chunk {
    /// Up to 64 bits.
    pub fn field(self, start: u32, width: u32) -> Content {
        let cut = |bits: u128| (bits >> start) as u64 & syncwise_ir::mask(width as u8);
        let undefined = self.undefined.map(|(bits, origin)| (cut(bits), origin));
        Content {
            value: cut(self.bits),
            undefined: undefined.filter(|&(bits, _)| bits != 0),
        }
    }

    /// Sets bits that were clear.
    pub fn insert(&mut self, start: u32, content: Content) {
        self.bits |= u128::from(content.value) << start;
        if let Some((bits, origin)) = content.undefined {
            self.undefined.get_or_insert((0, origin)).0 |= u128::from(bits) << start;
        }
    }

    /// Gives each of 16 packed elements a byte of its own.
    pub fn widened(self, element_bits: u32) -> Chunk {
        let mut bytes = Chunk::default();
        for place in 0..16 {
            bytes.insert(8 * place, self.field(element_bits * place, element_bits));
        }
        bytes
    }
}

/// The hardware that works for a thread, in one state space.
pub(crate) struct Worker {
    pub actor: Actor,
    /// All that it comes after, if it goes through the async proxy.
    proxied: Option<View>,
}

impl Worker {
    pub fn generic(actor: Actor, agent: Agent) -> Worker {
        Worker {
            actor: Actor { agent, ..actor },
            proxied: None,
        }
    }

    /// The instruction's object is that of its destination, so a source has none.
    pub fn unbounded(mut self) -> Worker {
        self.actor.object = None;
        self
    }
}

/// Cuts some bytes at each multiple of a size.
fn pieces(start: u64, bytes: u64, size: u64) -> impl Iterator<Item = (u64, u32)> {
    let (mut next, end) = (start, start.saturating_add(bytes));
    std::iter::from_fn(move || {
        let piece = (next < end).then(|| (next, (size - next % size).min(end - next) as u32))?;
        next += u64::from(piece.1);
        Some(piece)
    })
}

impl Execution<'_> {
    pub fn async_worker(&self, actor: Actor, agent: Agent, space: Space) -> Worker {
        Worker {
            proxied: Some(self.view_through_proxy(actor, space)),
            ..Worker::generic(actor, agent)
        }
    }

    /// Checks an access and enters it in the shadow. It moves no data.
    pub fn watch_bytes(&mut self, worker: &Worker, start: u64, bytes: u64, is_write: bool) -> Flow {
        const { assert!(PAGE.is_multiple_of(WATCHED_AT_ONCE)) };
        let actor = worker.actor;
        for (address, length) in pieces(start, bytes, WATCHED_AT_ONCE) {
            self.steps += u64::from(length).div_ceil(cost::BULK_BYTES_PER_STEP);
            let place = self.locate(actor, address, length, 1)?;
            let mut conflicts = self.conflicts(actor, place, is_write, worker.proxied.as_ref());
            // Lanes that read together need not all be ordered alike.
            conflicts.dedup_by(|next, kept| {
                let is_same = (next.site, next.event.agent, next.event.time)
                    == (kept.site, kept.event.agent, kept.event.time);
                if is_same {
                    kept.event.lanes |= next.event.lanes;
                }
                is_same
            });
            for conflict in conflicts {
                self.race(actor, place, is_write.then_some(false), conflict);
            }
        }
        Ok(())
    }

    /// The same for chunks in any order.
    pub fn watch_chunks(&mut self, worker: &Worker, mut chunks: Vec<u64>, is_write: bool) -> Flow {
        chunks.sort_unstable();
        chunks.dedup();
        for run in chunks.chunk_by(|chunk, next| chunk + CHUNK == *next) {
            self.watch_bytes(worker, run[0], CHUNK * run.len() as u64, is_write)?;
        }
        Ok(())
    }

    /// Reads without leaving a trace.
    pub fn peek_chunk(&mut self, actor: Actor, start: u64, bytes: u64) -> Flow<Chunk> {
        let mut chunk = Chunk::default();
        for (address, length) in pieces(start, bytes, 8) {
            let place = self.locate(actor, address, length, 1)?;
            chunk.insert(8 * (address - start) as u32, self.peek(actor, place));
        }
        Ok(chunk)
    }

    /// Writes without leaving a trace.
    pub fn poke_chunk(&mut self, actor: Actor, start: u64, bytes: u64, chunk: Chunk) -> Flow {
        for (address, length) in pieces(start, bytes, 8) {
            let place = self.locate(actor, address, length, 1)?;
            self.poke(
                actor,
                place,
                chunk.field(8 * (address - start) as u32, 8 * length),
            )?;
        }
        Ok(())
    }
}
