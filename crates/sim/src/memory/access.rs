//! One lane's access to any address: bounds, races, and undefined contents.

use super::{read_le, write_le};
use crate::Outcome;
use crate::compile::{Bounds, Detail, Strength};
use crate::device::PAGE;
use crate::execution::{At, Execution, Flow};
use crate::faults::{BadAccess, FinishedBlock, Holder, Location, OutOfBounds, Usage};
use crate::lanes::{Lanes, first};
use crate::monitors::footprint::Toucher;
use crate::monitors::order::{Agent, Event, LaneViews, View, Viewpoint, distance};
use crate::monitors::shadow::{Conflict, Stamp, Visitor};
use crate::undefined::{Kind, Origin};
use smallvec::SmallVec;
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{Alu, IntOp, ObjectId, Op, Scope, Space, Value, mask};

/// An address that has been checked, with the number of bytes there.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Place {
    Local {
        offset: u32,
        bytes: u32,
    },
    Shared {
        block: usize,
        offset: u32,
        bytes: u32,
    },
    Global {
        address: u64,
        page: usize,
        bytes: u32,
    },
}

/// Tells the bytes of a launch apart: an address in global memory, or a block's number and an offset in its shared memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Address(Option<u32>, u64);

impl Place {
    /// Some of its bytes.
    pub fn part(self, start: u32, bytes: u32) -> Place {
        match self {
            Place::Local { offset, .. } => Place::Local {
                offset: offset + start,
                bytes,
            },
            Place::Shared { block, offset, .. } => Place::Shared {
                block,
                offset: offset + start,
                bytes,
            },
            Place::Global { address, page, .. } => Place::Global {
                address: address + u64::from(start),
                page,
                bytes,
            },
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Content {
    pub value: u64,
    pub undefined: Option<(u64, Origin)>,
}

impl Content {
    pub fn of(value: u64) -> Content {
        Content {
            value,
            undefined: None,
        }
    }
}

/// Who accesses memory: the first lane of `at`, or the hardware on its behalf.
#[derive(Clone, Copy)]
pub(crate) struct Actor {
    pub at: At,
    pub site: Value,
    pub agent: Agent,
    pub object: Option<ObjectId>,
    pub strength: Option<Strength>,
}

impl Execution<'_> {
    pub fn actor(&self, at: At, lane: usize, detail: &Detail) -> Actor {
        Actor {
            at: at.only(1 << lane),
            site: detail.inst,
            agent: self.event(at).agent,
            object: detail.object,
            strength: detail.strength,
        }
    }

    /// `None` for the stack, which no other thread sees.
    pub fn address_of(&self, place: Place) -> Option<Address> {
        match place {
            Place::Local { .. } => None,
            Place::Shared { block, offset, .. } => {
                Some(Address(Some(self.blocks[block].id), offset.into()))
            }
            Place::Global { address, .. } => Some(Address(None, address)),
        }
    }

    pub fn content(&self, at: At, pair: crate::compile::Pair, lane: usize) -> Content {
        self.warp(at).content(pair, lane)
    }

    pub fn set_content(
        &mut self,
        at: At,
        pair: crate::compile::Pair,
        lane: usize,
        content: Content,
    ) {
        self.warp_mut(at).set_content(pair, lane, content);
    }

    /// The offsets of an on-chip object, or of its whole space.
    #[inline(always)]
    pub fn bounds(&self, space: Space, object: Option<ObjectId>) -> std::ops::Range<u32> {
        Bounds::new(self.exe.kernel, &self.exe.facts, space, object)
            .with(self.launch.dynamic_shared)
    }

    /// An offset in shared or local memory, as seen from an object or from the whole space.
    pub fn on_chip_location(
        &self,
        space: Space,
        object: Option<ObjectId>,
        offset: u32,
    ) -> Location {
        let object = object.filter(|object| self.exe.kernel.objects[object.index()].space == space);
        let bounds = self.bounds(space, object);
        Location {
            space,
            holder: object.map_or(Holder::Other, Holder::Object),
            offset: (offset.wrapping_sub(bounds.start) as i32).into(),
            holder_bytes: bounds.len() as u64,
        }
    }

    fn report_bad_access(&mut self, actor: Actor, access: BadAccess) {
        self.report_at(actor.at, actor.site, |at| OutOfBounds { access, at });
    }

    fn out_of_bounds<T>(&mut self, actor: Actor, access: BadAccess) -> Flow<T> {
        self.report_bad_access(actor, access);
        self.stop(Outcome::MemoryFault, actor.site, access)
    }

    pub fn locate(&mut self, actor: Actor, address: u64, bytes: u32, align: u32) -> Flow<Place> {
        // An optimised build keeps a small array in registers, so a wide copy of it never meets the stack.
        let align = if Space::of(address) == Space::Local {
            align.min(4)
        } else {
            align
        };
        if !address.is_multiple_of(u64::from(align)) {
            return self.out_of_bounds(actor, BadAccess::Misaligned { align });
        }
        let (space, mut offset, mut block) = (Space::of(address), address as u32, actor.at.block);
        if !matches!(space, Space::Shared | Space::Local) {
            let end = address % PAGE + u64::from(bytes);
            let page = self.device.page(address);
            let page = page.filter(|&page| end <= self.device.pages[page].length.into());
            return match page {
                Some(page) => Ok(Place::Global {
                    address,
                    page,
                    bytes,
                }),
                None => {
                    let location = self.device.location(address);
                    let access =
                        location.map_or(BadAccess::Unmapped { address }, BadAccess::Outside);
                    self.out_of_bounds(actor, access)
                }
            };
        }
        let rank = (offset >> RANK_SHIFT) as usize;
        if space == Space::Shared && (1..=self.cluster_size()).contains(&rank) {
            (block, offset) = (
                self.blocks[block].leader + rank - 1,
                offset & mask(RANK_SHIFT as u8) as u32,
            );
        }
        let fits = |bounds: &std::ops::Range<u32>| {
            offset >= bounds.start && offset.saturating_add(bytes) <= bounds.end
        };
        if !fits(&self.bounds(space, actor.object)) {
            let access = BadAccess::Outside(self.on_chip_location(space, actor.object, offset));
            if !fits(&self.bounds(space, None)) {
                return self.out_of_bounds(actor, access);
            }
            self.report_bad_access(actor, access);
        }
        if space == Space::Local {
            let local = &mut self.warp_mut(actor.at).local;
            local.resize(
                local.len().max((offset + bytes).div_ceil(4) as usize),
                Lanes::default(),
            );
            return Ok(Place::Local { offset, bytes });
        }
        if block != actor.at.block
            && self.blocks[block].is_done()
            && actor.agent.is_warp()
            && !matches!(self.exe.kernel.function[actor.site].op, Op::Mbarrier(_))
        {
            self.report_at(actor.at, actor.site, FinishedBlock);
        }
        self.blocks[block].shared.grow(offset + bytes);
        self.monitors.coverage.touch_shared(offset + bytes);
        Ok(Place::Shared {
            block,
            offset,
            bytes,
        })
    }

    /// Looks without leaving a trace.
    pub fn peek(&self, actor: Actor, place: Place) -> Content {
        match place {
            Place::Local { offset, bytes } => {
                self.warp(actor.at)
                    .read_stack(first(actor.at.lanes), offset, bytes)
            }
            Place::Shared {
                block,
                offset,
                bytes,
            } => self.blocks[block].shared.peek(offset, bytes, actor.site),
            Place::Global {
                address,
                page,
                bytes,
            } => {
                let (page, range) = (&self.device.pages[page], range_in_page(address, bytes));
                let mut origins = page
                    .opaque
                    .get(range.clone())
                    .unwrap_or_default()
                    .iter()
                    .flatten();
                let origin = origins.next().map(|&inst| Origin {
                    kind: Kind::Opaque,
                    inst,
                });
                Content {
                    value: read_le(&page.data[range]),
                    undefined: origin.map(|origin| (mask(8 * bytes as u8), origin)),
                }
            }
        }
    }

    pub fn read(&mut self, actor: Actor, place: Place) -> Content {
        self.watch(actor, place, None);
        self.peek(actor, place)
    }

    pub fn write(&mut self, actor: Actor, place: Place, content: Content) -> Flow {
        self.watch(actor, place, Some(content.value));
        self.poke(actor, place, content)
    }

    /// Writes without leaving a trace.
    pub fn poke(&mut self, actor: Actor, place: Place, content: Content) -> Flow {
        match place {
            Place::Local { offset, bytes } => {
                self.warp_mut(actor.at)
                    .write_stack(first(actor.at.lanes), offset, bytes, content)
            }
            Place::Shared {
                block,
                offset,
                bytes,
            } => {
                let shared = &mut self.blocks[block].shared;
                self.progress += u64::from(shared.poke(offset, bytes, content));
            }
            Place::Global { address, .. } if Space::of(address) != Space::Global => {
                return self.out_of_bounds(actor, BadAccess::ConstantWrite);
            }
            Place::Global {
                address,
                page,
                bytes,
            } => {
                self.warp_mut(actor.at).fences.has_written = true;
                let opaque = self.check_stored_value(actor, address, bytes, content)?;
                self.device.has_opaque_pages |= opaque.is_some();
                let (page, range) = (&mut *self.device.pages[page], range_in_page(address, bytes));
                self.progress += u64::from(read_le(&page.data[range.clone()]) != content.value);
                write_le(&mut page.data[range.clone()], content.value);
                if opaque.is_some() || !page.opaque.is_empty() {
                    self.monitors.global.open.close(address);
                    page.opaque.resize(PAGE as usize, None);
                    page.opaque[range].fill(opaque);
                }
            }
        }
        Ok(())
    }

    /// An undefined value that reaches global memory is used. An opaque one is followed, and this gives its origin.
    fn check_stored_value(
        &mut self,
        actor: Actor,
        address: u64,
        bytes: u32,
        content: Content,
    ) -> Flow<Option<Value>> {
        let whole = mask(8 * bytes as u8);
        let Some((bits, origin)) = content.undefined.filter(|(bits, _)| bits & whole != 0) else {
            return Ok(None);
        };
        match origin.kind {
            Kind::Opaque => return Ok(Some(origin.inst)),
            Kind::Unwritten
                if bits & whole != whole && self.stores_word_of_struct(actor.site, bits) => {}
            Kind::Unwritten if self.may_be_padding(actor.site, address, origin.inst) => {}
            Kind::Unwritten | Kind::AbsentLane => {
                self.use_undefined(actor.at, origin, self.pos(actor.site), Usage::GlobalStore)?
            }
        }
        Ok(None)
    }

    /// Whether a partly undefined word is stored as it was read, but for some fields set in it. The others have been
    /// cut out of one, widened, or computed with.
    fn stores_word_of_struct(&self, site: Value, undefined_bits: u64) -> bool {
        use IntOp::{And, FieldInsert, Or};
        let function = &self.exe.kernel.function;
        let (Op::Store(_), &[_, word]) = (function[site].op, &function[site].args[..]) else {
            return true;
        };
        let Some((alu, operands)) = function.alu(word) else {
            return true;
        };
        match alu {
            Alu::Int(And, _) => {
                undefined_bits & 1 == 0 || function.constant(operands[1]) != Some(undefined_bits)
            }
            Alu::Int(Or | FieldInsert, _) | Alu::Select | Alu::Permute | Alu::Logic3(_) => true,
            _ => matches!(alu, Alu::Extract { .. } | Alu::Concat { .. }),
        }
    }

    /// Padding is shorter than its struct's alignment, so no multiple of that begins it.
    fn may_be_padding(&self, store: Value, address: u64, load: Value) -> bool {
        const WIDEST_USUAL_ALIGNMENT: u32 = 16;
        let kernel = self.exe.kernel;
        let source = kernel.function[load]
            .args
            .first()
            .and_then(|&source| kernel.pointers.object(source));
        // Nothing gives the type of what lies in dynamic memory, or in an array of bytes.
        let typed = source
            .map(|id| &kernel.objects[id.index()])
            .filter(|object| !object.is_dynamic && object.align > 1);
        let align = typed.map_or(WIDEST_USUAL_ALIGNMENT, |object| object.align);
        self.exe.facts.struct_copies.contains(&store) && !address.is_multiple_of(align.into())
    }

    /// Enters an access in the shadow, and reports the races that it makes. A write gives its value.
    pub fn watch(&mut self, actor: Actor, place: Place, written: Option<u64>) {
        if let Place::Local { .. } = place {
            return;
        }
        for &conflict in &self.conflicts(actor, place, written.is_some(), None) {
            let keeps_value = written.map(|value| value == self.peek(actor, place).value);
            self.race(actor, place, keeps_value, conflict);
        }
    }

    /// Enters an access in the shadow, and gives the earlier ones that it does not come after. With a view, that is all
    /// that it comes after.
    pub fn conflicts(
        &mut self,
        actor: Actor,
        place: Place,
        is_write: bool,
        view: Option<&View>,
    ) -> SmallVec<[Conflict; 2]> {
        let views = LaneViews::default();
        let given = view.map(|block_view| Viewpoint {
            agent: Agent::whole_block(actor.agent.block()),
            floor: 0,
            block_view,
            views: &views,
        });
        let (lane, mut conflicts) = (first(actor.at.lanes), SmallVec::<[Conflict; 2]>::new());
        let cluster_size = self.cluster_size() as u32;
        let event = Event {
            agent: actor.agent,
            lanes: 0,
            time: self.monitors.time,
        };
        let stamp = Stamp::new(event, actor.site);
        let mut visit = |visitor: &Visitor, number: u64, cell: &mut _, overflow: &mut _| {
            let found = |conflict| conflicts.push(conflict);
            let distance = |block| distance([block, actor.agent.block()], cluster_size);
            match actor.strength {
                Some(strength) => visitor.visit_strong(
                    (lane, strength),
                    (number, cell),
                    overflow,
                    distance,
                    found,
                ),
                None => visitor.visit(lane, number, cell, overflow, found),
            }
        };
        match place {
            Place::Local { .. } => {}
            Place::Shared { block, .. } if !self.blocks[block].shared.is_watched => {}
            Place::Shared {
                block,
                offset,
                bytes,
            } => {
                self.blocks[block]
                    .shared
                    .prepare_cells(actor.object, is_write);
                // The owner may be the accessing block, whose viewpoint is borrowed meanwhile.
                let mut shadow = std::mem::take(&mut self.blocks[block].shared.shadow);
                let viewpoint =
                    given.unwrap_or(self.blocks[actor.at.block].viewpoint(actor.at.warp));
                let visitor = Visitor {
                    viewpoint,
                    stamp,
                    since: shadow.since,
                    is_write,
                };
                for index in shadow.cells(offset, bytes) {
                    let (cell, overflow) = shadow.cell(index);
                    visit(&visitor, index as u64, cell, overflow);
                }
                self.blocks[block].shared.shadow = shadow;
            }
            Place::Global {
                address,
                page,
                bytes,
            } => {
                let viewpoint =
                    given.unwrap_or(self.blocks[actor.at.block].viewpoint(actor.at.warp));
                let visitor = Visitor {
                    viewpoint,
                    stamp,
                    since: 1,
                    is_write,
                };
                let shadow = &mut self.monitors.global;
                let slot = shadow.slot(&mut self.device.pages[page]);
                let is_grid_atomic = actor
                    .strength
                    .is_some_and(|strength| strength.scope == Scope::Grid);
                if !shadow.pages[slot].expects(is_write, is_grid_atomic)
                    && Space::of(address) == Space::Global
                {
                    shadow.start_watching(slot);
                }
                if let Some(footprint) = &mut shadow.pages[slot].footprint {
                    let start = (address % PAGE) as u32;
                    let toucher = Toucher {
                        site: actor.site,
                        phase: self.blocks[actor.at.block].warps[actor.at.warp].phase,
                        is_write,
                        is_strong: actor.strength.is_some(),
                    };
                    footprint.of(toucher).add(start..start + bytes);
                }
                if shadow.pages[slot].is_watched() {
                    let grain = shadow.grain;
                    let (cells, overflow) = shadow.cells(slot);
                    for number in address >> grain..=(address + u64::from(bytes) - 1) >> grain {
                        visit(
                            &visitor,
                            number,
                            &mut cells[(number & ((PAGE >> grain) - 1)) as usize],
                            overflow,
                        );
                    }
                }
            }
        }
        conflicts
    }
}

fn range_in_page(address: u64, bytes: u32) -> std::ops::Range<usize> {
    let start = (address % PAGE) as usize;
    start..start + bytes as usize
}
