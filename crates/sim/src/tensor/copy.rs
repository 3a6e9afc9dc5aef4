//! `cp.async.bulk.tensor` and `cp.reduce.async.bulk.tensor`

use super::boxes::Piece;
use super::map::{Decoded, Element, OpaqueBox, TensorMap};
use crate::Outcome;
use crate::execution::{Execution, Flow};
use crate::faults::BadAccess;
use crate::memory::{Actor, Content};
use crate::monitors::pipeline::StageAction;
use crate::sync::{CHUNK, Chunk, Landing, Signal, Worker, in_block, multicast};
use crate::undefined::{Kind, Origin};
use syncwise_ir::eval::{from_f64, to_f64};
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{AtomicOp, Queue, Rounding, Space, TensorCopy, TensorMode, Ty, tensor_map};

/// No block has more shared memory.
const MAX_BOX_BYTES: u64 = 1 << 20;
/// What an H100 fills with for NaN, whatever the type.
const NAN_FILL: u128 = 0x7ff7_7ff7_7ff7_7ff7_7ff7_7ff7_7ff7_7ff7;

/// One instruction's operands.
pub(crate) struct TensorAccess<'o> {
    pub copy: TensorCopy,
    pub is_store: bool,
    pub shared: u64,
    pub map: u64,
    /// The coordinates, and then any offsets.
    pub operands: &'o [u64],
}

/// A map of `tf32` rounds what it loads.
fn loaded(element: Element, chunk: Chunk) -> Chunk {
    if !matches!(element, Element::Tf32 | Element::Tf32Flushed) {
        return chunk;
    }
    let mut rounded = Chunk::default();
    for start in [0, 32, 64, 96] {
        let word = chunk.field(start, 32);
        let value = from_f64(
            to_f64(word.value, Ty::F32),
            Ty::Tf32,
            Rounding::Nearest,
            false,
        );
        rounded.insert(start, Content { value, ..word });
    }
    rounded
}

/// Six-bit elements have a byte each in shared memory when they are stored.
fn stored(element: Element, chunk: Chunk) -> Chunk {
    if element != Element::B6Padded {
        return chunk;
    }
    let mut packed = Chunk::default();
    for place in 0..16 {
        packed.insert(6 * place, chunk.field(8 * place, 6));
    }
    packed
}

/// `gather4` and `scatter4` move the box four times.
fn scaled(opaque: OpaqueBox, copy: TensorCopy) -> OpaqueBox {
    let repeats = if copy.mode == TensorMode::FourRows {
        4
    } else {
        1
    };
    OpaqueBox {
        bytes: opaque.bytes * repeats,
        ..opaque
    }
}

impl Execution<'_> {
    fn read_map(&mut self, actor: Actor, access: &TensorAccess) -> Flow<Decoded> {
        // The compiler is free to put an array at a better place than it asks for.
        let array = actor.object.map(|id| &self.exe.kernel.objects[id.index()]);
        let start = array.map_or(0, |array| array.address);
        self.check_alignment(actor, access.shared.wrapping_sub(start), 128)?;
        let actor = Actor {
            object: None,
            ..actor
        };
        let mut bytes = [0; tensor_map::BYTES];
        for (offset, word) in (0..).step_by(8).zip(bytes.chunks_mut(8)) {
            let place = self.locate(actor, access.map.wrapping_add(offset), 8, 8)?;
            word.copy_from_slice(&self.read(actor, place).value.to_le_bytes());
        }
        let decoded = TensorMap::decode(bytes);
        self.pipelines.usage.has_blank_maps |= matches!(decoded, Decoded::Blank(_));
        Ok(decoded)
    }

    fn pieces(&mut self, actor: Actor, map: &TensorMap, access: &TensorAccess) -> Flow<Vec<Piece>> {
        if map.interleave != 0 || map.permutation().is_none() {
            let cause = "this interleave or swizzle of a tensor map is not modelled";
            return self.stop(Outcome::Unsupported, actor.site, cause);
        }
        let operands: Vec<i64> = access
            .operands
            .iter()
            .map(|&word| (word as i32).into())
            .collect();
        let checked = map.check_shape().and_then(|()| {
            let per_chunk = map.element.per_chunk();
            if map.sizes.len() != usize::from(access.copy.rank) {
                Err("a copy has as many coordinates as its tensor map has axes")
            } else if operands[0] % per_chunk as i64 != 0 {
                Err("a box starts at a multiple of 16 bytes along its first axis")
            } else if access.is_store
                && access.copy.mode == TensorMode::Tiled
                && operands.iter().any(|&index| index < 0)
            {
                Err("a store's coordinates are not negative")
            } else if map.row_count() * (map.row_length() / per_chunk) > MAX_BOX_BYTES / CHUNK {
                Err("a box fits in shared memory")
            } else {
                let pieces = map.pieces(access.copy.mode, &operands, access.shared);
                pieces.ok_or("a copy has the mode that its tensor map was made for")
            }
        });
        checked.or_else(|rule| {
            let _ = self.refuse_access::<()>(actor, BadAccess::TensorRule(rule));
            self.stop(
                Outcome::IllegalInstruction,
                actor.site,
                BadAccess::TensorRule(rule),
            )
        })
    }

    /// In a pair, a multicast signals the block of each destination's pair that the given mbarrier's block stands for.
    fn signalled(&self, actor: Actor, copy: TensorCopy, barrier: u64, blocks: u64) -> Vec<u64> {
        let rank_of = |address: u64| match address >> RANK_SHIFT & 0xff {
            0 => (actor.at.block - self.blocks[actor.at.block].leader) as u64,
            named => named - 1,
        };
        let in_pair = |address| in_block(address, rank_of(address) & !1 | rank_of(barrier) & 1);
        let all = multicast(barrier, blocks);
        all.map(|address| {
            if copy.is_paired {
                in_pair(address)
            } else {
                address
            }
        })
        .collect()
    }

    pub fn load_tensor(
        &mut self,
        actor: Actor,
        access: TensorAccess,
        barrier: u64,
        blocks: u64,
    ) -> Flow {
        let map = self.read_map(actor, &access)?;
        let barriers = self.signalled(actor, access.copy, barrier, blocks);
        for (shared, barrier) in multicast(access.shared, blocks).zip(barriers) {
            let Some(signal) = self.signal(actor, barrier)? else {
                continue;
            };
            let access = TensorAccess { shared, ..access };
            let writer = self.async_worker(actor, signal.agent, Space::Shared);
            let bytes = match &map {
                Decoded::Whole(map) => self.load_box(actor, &writer, map, &access)?,
                &Decoded::Opaque(opaque) => {
                    self.load_zeros(&writer, shared, scaled(opaque, access.copy))?
                }
                &Decoded::Blank(name) => self.load_unknown(&writer, signal, &access, name)?,
            };
            self.complete_bytes(actor, signal, bytes);
        }
        Ok(())
    }

    /// Each of these three gives the bytes that the mbarrier counts.
    fn load_box(
        &mut self,
        actor: Actor,
        writer: &Worker,
        map: &TensorMap,
        access: &TensorAccess,
    ) -> Flow<u64> {
        let pieces = self.pieces(actor, map, access)?;
        let reader = self
            .async_worker(actor, writer.actor.agent, Space::Global)
            .unbounded();
        self.watch_chunks(
            writer,
            pieces.iter().map(|piece| piece.shared).collect(),
            true,
        )?;
        self.watch_tensor(&reader, &pieces, false)?;
        for piece in &pieces {
            let inside = self.peek_chunk(reader.actor, piece.global, piece.bytes_inside)?;
            let mut chunk = loaded(map.element, inside);
            if map.fills_nan {
                chunk.bits |= NAN_FILL.unbounded_shl(8 * piece.bytes_inside as u32);
            }
            self.poke_chunk(writer.actor, piece.shared, CHUNK, chunk)?;
        }
        Ok(map.chunk_bytes() * pieces.len() as u64)
    }

    fn load_zeros(&mut self, writer: &Worker, shared: u64, opaque: OpaqueBox) -> Flow<u64> {
        self.watch_bytes(writer, shared, opaque.span().into(), true)?;
        for offset in (0..opaque.span().into()).step_by(CHUNK as usize) {
            self.poke_chunk(writer.actor, shared + offset, CHUNK, Chunk::default())?;
        }
        Ok(opaque.bytes.into())
    }

    /// Only the first chunk is sure to be written. The copy lands once nothing else can move.
    fn load_unknown(
        &mut self,
        writer: &Worker,
        signal: Signal,
        access: &TensorAccess,
        name: Option<u32>,
    ) -> Flow<u64> {
        let (actor, copy) = (writer.actor, access.blank_copy(name));
        self.await_blank_copy(signal, copy);
        self.watch_bytes(writer, access.shared, CHUNK, true)?;
        if let Some(survey) = &mut self.pipelines.survey {
            survey.loads.insert(copy);
            return Ok(0);
        }
        self.blocks[signal.block].shared.tensor_copy = Some(actor.site);
        let undefined = Some((
            u128::MAX,
            Origin {
                kind: Kind::Opaque,
                inst: actor.site,
            },
        ));
        self.poke_chunk(actor, access.shared, CHUNK, Chunk { bits: 0, undefined })?;
        Ok(0)
    }

    fn watch_tensor(&mut self, worker: &Worker, pieces: &[Piece], is_write: bool) -> Flow {
        let follows = |piece: &Piece, next: &Piece| {
            piece.global.wrapping_add(piece.bytes_inside) == next.global
        };
        for run in pieces.chunk_by(follows) {
            let bytes = run.iter().map(|piece| piece.bytes_inside).sum();
            self.watch_bytes(worker, run[0].global, bytes, is_write)?;
        }
        Ok(())
    }

    pub fn store_tensor(
        &mut self,
        actor: Actor,
        access: TensorAccess,
        reduces: Option<AtomicOp>,
    ) -> Flow {
        let map = self.read_map(actor, &access)?;
        self.trace_stage(actor.at, actor.site, StageAction::Store, None);
        let reader = self.async_worker(actor, actor.agent.bulk_reader(), Space::Shared);
        match map {
            Decoded::Whole(map) => self.store_box(actor, &reader, &map, &access, reduces),
            // Part of the box may lie outside the tensor, so what it reads need not be defined.
            Decoded::Opaque(opaque) => self.watch_bytes(
                &reader,
                access.shared,
                scaled(opaque, access.copy).span().into(),
                false,
            ),
            Decoded::Blank(name) => {
                self.survey_store(reader.actor, access.blank_copy(name))?;
                self.device.opaque_store.get_or_insert(actor.site);
                self.watch_bytes(&reader, access.shared, CHUNK, false)
            }
        }
    }

    fn store_box(
        &mut self,
        actor: Actor,
        reader: &Worker,
        map: &TensorMap,
        access: &TensorAccess,
        reduces: Option<AtomicOp>,
    ) -> Flow {
        let mut pieces = self.pieces(actor, map, access)?;
        pieces.retain(|piece| piece.bytes_inside > 0);
        let in_row: Vec<u64> = pieces.iter().map(|piece| piece.bytes_inside).collect();
        // An H100 writes the whole of a row's last chunk. Its allocations have room for that, and a buffer here may not.
        for piece in pieces
            .iter_mut()
            .filter(|piece| piece.bytes_inside < map.chunk_bytes())
        {
            let room = self
                .device
                .location(piece.global)
                .map_or(0, |at| at.holder_bytes.saturating_sub(at.offset as u64));
            piece.bytes_inside = piece.bytes_inside.max(room.min(map.chunk_bytes()));
        }
        let landing = reduces.map_or(Landing::PLAIN, |op| Landing::Reduced(op, map.element.ty()));
        let agent = actor.agent.queue(Queue::Bulk);
        let writer = self
            .async_worker(landing.actor(actor), agent, Space::Global)
            .unbounded();
        self.watch_chunks(
            reader,
            pieces.iter().map(|piece| piece.shared).collect(),
            false,
        )?;
        self.watch_tensor(&writer, &pieces, true)?;
        for (piece, in_row) in pieces.into_iter().zip(in_row) {
            let mut chunk = stored(
                map.element,
                self.peek_chunk(reader.actor, piece.shared, CHUNK)?,
            );
            // What lands between the rows need not be defined.
            let in_row = !u128::MAX.unbounded_shl(8 * in_row as u32);
            chunk.undefined = chunk
                .undefined
                .map(|(bits, origin)| (bits & in_row, origin));
            self.land(&writer, piece.global, piece.bytes_inside, chunk, landing)?;
        }
        Ok(())
    }
}
