//! Remembers some whole pages whose reads need no watching, which spares finding each page and its shadow.

use crate::device::{PAGE, Page};
use syncwise_ir::memory::BUFFER_BITS;

pub(crate) struct OpenPages(Box<[(u64, u32); OpenPages::ENTRIES]>);

impl OpenPages {
    const ENTRIES: usize = 256;

    pub(super) fn new() -> OpenPages {
        OpenPages(Box::new([(u64::MAX, 0); OpenPages::ENTRIES]))
    }

    /// Buffers start at round addresses, so the buffer's number goes in too.
    #[inline(always)]
    fn place(address: u64) -> usize {
        (address / PAGE + (address >> BUFFER_BITS) * 41) as usize % OpenPages::ENTRIES
    }

    /// The number of the page that holds an address.
    #[inline(always)]
    pub fn find(&self, address: u64) -> Option<usize> {
        let (key, number) = self.0[OpenPages::place(address)];
        (key == address / PAGE).then_some(number as usize)
    }

    #[inline(always)]
    pub fn add(&mut self, page: &Page, number: usize) {
        if u64::from(page.length) == PAGE {
            self.0[OpenPages::place(page.address)] = (page.address / PAGE, number as u32);
        }
    }

    /// For when a page comes to need watching, or holds something opaque.
    pub fn close(&mut self, address: u64) {
        self.0[OpenPages::place(address)] = (u64::MAX, 0);
    }
}
