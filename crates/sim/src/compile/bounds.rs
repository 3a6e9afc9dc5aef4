//! The offsets that an access to shared or local memory may touch.

use super::{Facts, Step};
use std::ops::Range;
use syncwise_ir::{Kernel, ObjectId, Space};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Bounds {
    start: u32,
    end: u32,
    /// The launch's dynamic shared memory follows `end`.
    is_dynamic: bool,
}

impl Bounds {
    /// Those of an object, or of its whole space.
    #[inline]
    pub fn new(kernel: &Kernel, facts: &Facts, space: Space, object: Option<ObjectId>) -> Bounds {
        let object = object.map(|object| &kernel.objects[object.index()]);
        let (start, bytes, is_dynamic) = match object.filter(|object| object.space == space) {
            Some(object) if object.is_dynamic => (object.address as u32, 0, true),
            Some(object) => (object.address as u32, object.bytes as u32, false),
            None if space == Space::Local => (0, facts.local_bytes, false),
            None => (0, facts.static_shared_end, true),
        };
        Bounds {
            start,
            end: start + bytes,
            is_dynamic,
        }
    }

    #[inline(always)]
    pub fn with(self, dynamic_shared: u32) -> Range<u32> {
        self.start..self.end + if self.is_dynamic { dynamic_shared } else { 0 }
    }
}

/// A step that accesses one word keeps its bounds in the sources that it has no use for.
impl Step {
    pub(super) fn set_bounds(&mut self, bounds: Bounds) {
        self.src[1..].copy_from_slice(&[bounds.start, bounds.end, bounds.is_dynamic.into()]);
    }

    #[inline(always)]
    pub fn bounds(&self, dynamic_shared: u32) -> Range<u32> {
        let [_, start, end, is_dynamic] = self.src;
        start..end + is_dynamic * dynamic_shared
    }
}
