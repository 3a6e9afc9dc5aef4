//! Pointers that are kept in stack objects.

use super::solver::Solver;
use super::{NOTHING, Pointer, Target, UNKNOWN};
use crate::{Interval, ObjectId, Space};
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub(super) struct StackCells {
    /// What is stored at each constant offset, by that offset and the store's size.
    cells: FxHashMap<(i64, u8), Pointer>,
    /// The bytes that are accessed in some other way than as a whole cell.
    indexed: Vec<Interval>,
}

impl Solver<'_> {
    pub(super) fn stack_object(&self, pointer: Pointer) -> Option<ObjectId> {
        let Target::Object(object) = pointer.target else {
            return None;
        };
        (self.objects[object.index()].space == Space::Local).then_some(object)
    }

    fn mark_indexed(&mut self, object: ObjectId, extent: Interval) {
        let indexed = &mut self.stack[object.index()].indexed;
        if !indexed.iter().any(|known| known.covers(extent)) {
            indexed.push(extent);
            self.changed = true;
        }
    }

    /// Whether some access that is not followed may touch these bytes.
    fn is_exposed(&self, object: ObjectId, extent: Interval) -> bool {
        let indexed = &self.stack[object.index()].indexed;
        self.result.has_escaped(object) || indexed.iter().any(|known| known.overlaps(extent))
    }

    pub(super) fn load(&mut self, address: Pointer, bytes: u8) -> Pointer {
        let Some(object) = self.stack_object(address) else {
            return if address == NOTHING && self.is_first_pass {
                NOTHING
            } else {
                UNKNOWN
            };
        };
        let Some(offset) = address.offset.single() else {
            self.mark_indexed(object, address.extent(bytes));
            return UNKNOWN;
        };
        if self.is_exposed(object, address.extent(bytes)) {
            return UNKNOWN;
        }
        // Only stores of four bytes or more can hold a pointer, but any store can spoil one.
        let mut content = NOTHING;
        for size in [1u8, 2, 4, 8] {
            let first = offset - offset.rem_euclid(size.into());
            for start in (first..offset.saturating_add(bytes.into())).step_by(size.into()) {
                let Some(&stored) = self.stack[object.index()].cells.get(&(start, size)) else {
                    continue;
                };
                let is_intact = (start, size) == (offset, bytes) || stored == NOTHING;
                let found = if is_intact {
                    stored
                } else {
                    self.escape(stored)
                };
                content = self.join(content, found);
            }
        }
        content
    }

    pub(super) fn store(&mut self, address: Pointer, bytes: u8, content: Pointer) {
        match (self.stack_object(address), address.offset.single()) {
            (Some(object), Some(offset)) if offset % i64::from(bytes) == 0 => {
                let old = self.stack[object.index()]
                    .cells
                    .get(&(offset, bytes))
                    .copied();
                let new = self.raise(old.unwrap_or(NOTHING), content);
                self.stack[object.index()]
                    .cells
                    .insert((offset, bytes), new);
            }
            (Some(object), _) => {
                self.escape(content);
                self.mark_indexed(object, address.extent(bytes));
            }
            (None, _) if address == NOTHING && self.is_first_pass => {}
            (None, _) => {
                self.escape(content);
            }
        }
    }

    /// A pointer escapes with the cell that holds it.
    pub(super) fn leak_exposed_cells(&mut self) {
        let mut leaked = Vec::new();
        for (id, stack) in (0..).zip(&self.stack) {
            for (&(offset, bytes), &content) in &stack.cells {
                let extent = Interval::new(offset, offset.saturating_add(i64::from(bytes) - 1));
                if self.has_object(content) && self.is_exposed(ObjectId(id), extent) {
                    leaked.push(content);
                }
            }
        }
        for content in leaked {
            self.escape(content);
        }
    }
}
