//! The shadow of global memory, for the pages that one launch touches.

use super::footprint::{self, Footprint, Touch};
use super::open_pages::OpenPages;
use super::shadow::{Cell, Overflow};
use super::span::Span;
use crate::device::{PAGE, Page, WORKSPACE};
use crate::{Executable, Launch, Options};
use rustc_hash::FxHashSet;
use syncwise_ir::memory::BUFFER_BITS;
use syncwise_ir::{Space, Target};

/// How many warps cover a page with a word for each lane.
const USUAL_SPANS: usize = 8;

/// Which allocations are watched for races.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Watch {
    /// Those in which the kernel's text shows that accesses may race. An access that it did not show spoils the run.
    Written,
    All,
}

#[derive(Default)]
pub(crate) enum History {
    /// Nothing is expected to write the page.
    #[default]
    ReadOnly,
    /// Only atomics of the whole grid are expected, which cannot race with each other.
    AtomicOnly,
    /// The caller knows that nothing races.
    RaceFree,
    Spans(Vec<Span>),
    Cells(Box<[Cell]>),
}

pub(crate) struct PageShadow {
    address: u64,
    pub history: History,
    pub footprint: Option<Box<Footprint>>,
}

impl PageShadow {
    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        matches!(self.history, History::Spans(_) | History::Cells(_))
    }

    /// Whether the kernel's text let such an access come to the page.
    #[inline(always)]
    pub fn expects(&self, is_write: bool, is_grid_atomic: bool) -> bool {
        match self.history {
            History::ReadOnly => !is_write,
            History::AtomicOnly => is_grid_atomic,
            _ => true,
        }
    }

    #[inline(always)]
    pub fn spares_reads(&self) -> bool {
        matches!(self.history, History::ReadOnly | History::RaceFree)
    }

    #[inline(always)]
    pub fn spares_atomics(&self) -> bool {
        matches!(self.history, History::AtomicOnly | History::RaceFree)
    }

    /// Enters a warp's access without cells, if that is enough to show that it races with nothing.
    #[inline(always)]
    pub fn enter_span(&mut self, span: Span) -> bool {
        match &mut self.history {
            History::Spans(spans) => span.join(spans),
            _ => false,
        }
    }
}

pub(crate) struct GlobalShadow {
    pub open: OpenPages,
    /// In the order of first touch, so that a small launch on a large device costs little.
    pub pages: Vec<PageShadow>,
    /// The allocations that may be written, by the high bits of their addresses. `None` stands for all.
    written: Option<Vec<u64>>,
    /// The same for those that anything but an atomic of the whole grid may use.
    plainly_used: Option<Vec<u64>>,
    is_race_free: bool,
    keeps_footprint: bool,
    writable_pages: u64,
    pages_with_cells: u64,
    pub overflow: Overflow,
    /// log2 of the bytes that one cell stands for.
    pub grain: u32,
    /// An access came to an allocation that was not watched for it, so it may have raced unseen.
    pub has_missed: bool,
}

impl GlobalShadow {
    pub fn new(exe: &Executable, launch: &Launch, options: Options, watch: Watch) -> GlobalShadow {
        let listed =
            |targets| allocations(exe, launch, targets).filter(|_| watch == Watch::Written);
        GlobalShadow {
            open: OpenPages::new(),
            pages: Vec::new(),
            written: listed(&exe.facts.written),
            plainly_used: listed(&exe.facts.plainly_used),
            is_race_free: options.race_free.global,
            keeps_footprint: options.keeps_footprint,
            writable_pages: 0,
            pages_with_cells: 0,
            overflow: Overflow::default(),
            grain: exe.facts.global_grain,
            has_missed: false,
        }
    }

    /// The place of a page's shadow in `pages`. What an earlier launch left in the page fails the test of its address.
    #[inline(always)]
    pub fn slot(&mut self, page: &mut Page) -> usize {
        let known = self.pages.get(page.shadow as usize);
        if known.is_none_or(|shadow| shadow.address != page.address) {
            self.meet(page);
        }
        page.shadow as usize
    }

    #[inline(never)]
    fn meet(&mut self, page: &mut Page) {
        let is_global = Space::of(page.address) == Space::Global;
        let history = if is_global && may_hold(self.written.as_deref(), page.address) {
            self.empty_history(page.address)
        } else {
            History::ReadOnly
        };
        let has_footprint = self.keeps_footprint && Space::of(page.address) != Space::Param;
        self.adopt(page, history, has_footprint.then(Box::default));
    }

    fn empty_history(&self, address: u64) -> History {
        if self.is_race_free {
            History::RaceFree
        } else if !may_hold(self.plainly_used.as_deref(), address) {
            History::AtomicOnly
        } else {
            History::Spans(Vec::with_capacity(USUAL_SPANS))
        }
    }

    /// Adds the shadow of a page that has none.
    pub fn adopt(&mut self, page: &mut Page, history: History, footprint: Option<Box<Footprint>>) {
        self.pages_with_cells += u64::from(matches!(history, History::Cells(_)));
        self.writable_pages += u64::from(!matches!(history, History::ReadOnly));
        page.shadow = self.pages.len() as u32;
        self.pages.push(PageShadow {
            address: page.address,
            history,
            footprint,
        });
    }

    /// After an access that the kernel's text did not show, watches its page and all that are met later.
    #[cold]
    pub fn start_watching(&mut self, slot: usize) {
        (self.has_missed, self.written, self.plainly_used) = (true, None, None);
        self.open.close(self.pages[slot].address);
        let history = self.empty_history(self.pages[slot].address);
        let old = std::mem::replace(&mut self.pages[slot].history, history);
        self.writable_pages += u64::from(matches!(old, History::ReadOnly));
    }

    #[inline(never)]
    fn make_cells(&mut self, slot: usize) {
        let mut cells = vec![Cell::default(); PAGE as usize >> self.grain];
        if let History::Spans(spans) = &self.pages[slot].history {
            for span in spans {
                span.enter_in(&mut cells, self.grain, &mut self.overflow);
            }
        }
        self.pages[slot].history = History::Cells(cells.into());
        self.pages_with_cells += 1;
    }

    /// Empty where the page is not watched.
    #[inline(always)]
    pub fn cells(&mut self, slot: usize) -> (&mut [Cell], &mut Overflow) {
        if let History::Spans(_) = self.pages[slot].history {
            self.make_cells(slot);
        }
        match &mut self.pages[slot].history {
            History::Cells(cells) => (cells, &mut self.overflow),
            _ => (&mut [], &mut self.overflow),
        }
    }

    pub fn touches(&self) -> Vec<Touch> {
        let pages = self.pages.iter();
        footprint::touches(
            pages.filter_map(|page| Some((page.address, page.footprint.as_deref()?))),
        )
    }

    pub fn nominal_bytes(&self) -> u64 {
        const NOMINAL_CELL: u64 = 36;
        self.writable_pages * (PAGE >> self.grain) * NOMINAL_CELL
    }

    pub fn bytes_used(&self) -> u64 {
        let cells = self.pages_with_cells * (PAGE >> self.grain) * size_of::<Cell>() as u64;
        let spans = (self.writable_pages - self.pages_with_cells)
            * (2 * USUAL_SPANS * size_of::<Span>()) as u64;
        cells + spans + self.overflow.bytes_used()
    }
}

/// The high bits of the addresses of some targets, and of the workspace. `None` if one may be anywhere.
fn allocations(exe: &Executable, launch: &Launch, targets: &FxHashSet<Target>) -> Option<Vec<u64>> {
    let mut allocations = vec![WORKSPACE >> BUFFER_BITS];
    for &target in targets {
        let address = match target {
            Target::Argument { index, offset } => launch.parameter_word(index, offset),
            Target::Object(object) => exe.kernel.objects[object.index()].address,
            _ => return None,
        };
        allocations.push(address >> BUFFER_BITS);
    }
    Some(allocations)
}

fn may_hold(allocations: Option<&[u64]>, address: u64) -> bool {
    allocations.is_none_or(|list| list.contains(&(address >> BUFFER_BITS)))
}
