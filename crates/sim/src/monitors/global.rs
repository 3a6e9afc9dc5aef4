//! The shadow of global memory, page by page.

use super::shadow::{Cell, Overflow};
use super::span::Span;
use crate::device::{PAGE, WORKSPACE};
use crate::{Executable, Launch};
use syncwise_ir::memory::BUFFER_BITS;
use syncwise_ir::{Space, Target};

/// How many warps cover a page with a word for each lane.
const USUAL_SPANS: usize = 8;

/// Which allocations are watched for races.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Watch {
    /// Those that the kernel's text shows to be written. A write to another spoils the run.
    Written,
    All,
}

#[derive(Default)]
pub(crate) enum PageShadow {
    /// The launch has not touched the page.
    #[default]
    Unseen,
    Unwatched,
    Spans(Vec<Span>),
    Cells(Box<[Cell]>),
}

pub(crate) struct GlobalShadow {
    /// By the device's page number.
    pub pages: Vec<PageShadow>,
    /// The watched allocations, by the high bits of their addresses. `None` stands for all.
    watched: Option<Vec<u64>>,
    watched_pages: u64,
    pages_with_cells: u64,
    pub overflow: Overflow,
    /// log2 of the bytes that one cell stands for.
    pub grain: u32,
    /// A write hit an allocation that is not watched, so the run must be repeated.
    pub missed_write: bool,
}

impl GlobalShadow {
    pub fn new(exe: &Executable, launch: &Launch, watch: Watch) -> GlobalShadow {
        GlobalShadow {
            pages: Vec::new(),
            watched: (watch == Watch::Written)
                .then(|| written_allocations(exe, launch))
                .flatten(),
            watched_pages: 0,
            pages_with_cells: 0,
            overflow: Overflow::default(),
            grain: exe.facts.global_grain,
            missed_write: false,
        }
    }

    #[inline(always)]
    pub fn is_watched(&mut self, page: usize, address: u64) -> bool {
        if matches!(self.pages.get(page), None | Some(PageShadow::Unseen)) {
            self.meet(page, address);
        }
        !matches!(self.pages[page], PageShadow::Unwatched)
    }

    #[inline(never)]
    fn meet(&mut self, page: usize, address: u64) {
        let is_listed = |list: &Vec<u64>| list.contains(&(address >> BUFFER_BITS));
        let shadow =
            if Space::of(address) == Space::Global && self.watched.as_ref().is_none_or(is_listed) {
                PageShadow::Spans(Vec::with_capacity(USUAL_SPANS))
            } else {
                PageShadow::Unwatched
            };
        self.set(page, shadow);
    }

    pub fn set(&mut self, page: usize, shadow: PageShadow) {
        self.pages_with_cells += u64::from(matches!(shadow, PageShadow::Cells(_)));
        self.watched_pages += u64::from(!matches!(
            shadow,
            PageShadow::Unseen | PageShadow::Unwatched
        ));
        self.pages
            .resize_with(self.pages.len().max(page + 1), PageShadow::default);
        self.pages[page] = shadow;
    }

    /// Enters a warp's access without cells, if that is enough to show that it races with nothing.
    #[inline(always)]
    pub fn enter_span(&mut self, page: usize, span: impl FnOnce() -> Option<Span>) -> bool {
        match &mut self.pages[page] {
            PageShadow::Spans(spans) => span().is_some_and(|span| span.join(spans)),
            _ => false,
        }
    }

    #[inline(never)]
    fn make_cells(&mut self, page: usize) {
        let mut cells = vec![Cell::default(); PAGE as usize >> self.grain];
        if let PageShadow::Spans(spans) = &self.pages[page] {
            for span in spans {
                span.enter_in(&mut cells, self.grain, &mut self.overflow);
            }
        }
        self.pages[page] = PageShadow::Cells(cells.into());
        self.pages_with_cells += 1;
    }

    /// Empty where the page is not watched.
    #[inline(always)]
    pub fn cells(&mut self, page: usize) -> (&mut [Cell], &mut Overflow) {
        if let Some(PageShadow::Spans(_)) = self.pages.get(page) {
            self.make_cells(page);
        }
        match self.pages.get_mut(page) {
            Some(PageShadow::Cells(cells)) => (cells, &mut self.overflow),
            _ => (&mut [], &mut self.overflow),
        }
    }

    pub fn nominal_bytes(&self) -> u64 {
        const NOMINAL_CELL: u64 = 36;
        self.watched_pages * (PAGE >> self.grain) * NOMINAL_CELL
    }

    pub fn bytes_used(&self) -> u64 {
        let cells = self.pages_with_cells * (PAGE >> self.grain) * size_of::<Cell>() as u64;
        let spans = (self.watched_pages - self.pages_with_cells)
            * (2 * USUAL_SPANS * size_of::<Span>()) as u64;
        cells + spans + self.overflow.bytes_used()
    }
}

/// `None` if a write may go anywhere.
fn written_allocations(exe: &Executable, launch: &Launch) -> Option<Vec<u64>> {
    let mut allocations = vec![WORKSPACE >> BUFFER_BITS];
    for &target in &exe.facts.written {
        let address = match target {
            Target::Argument { index, offset } => launch.parameter_word(index, offset),
            Target::Object(object) => exe.kernel.objects[object.index()].address,
            _ => return None,
        };
        allocations.push(address >> BUFFER_BITS);
    }
    Some(allocations)
}
