//! Huge pages, for large runs alone. Clearing one costs a short run more than its page faults would, but they halve the
//! time of a run that streams through its buffers.

/// How often a growing device asks, in its own pages.
pub(crate) const INTERVAL: usize = 4096;

/// Asks for them in the memory that follows the latest allocation, where an allocator tends to go on.
#[cfg(target_os = "linux")]
pub(crate) fn expect_growth_after(latest: *const u8) {
    use rustix::mm::{Advice, madvise};
    const HUGE_PAGE: usize = 2 << 20;
    let start = latest.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    // SAFETY: this advice changes no contents and no permissions. It fails for a part that is not mapped, harmlessly.
    let _ = unsafe {
        madvise(
            start.cast_mut().cast(),
            32 * HUGE_PAGE,
            Advice::LinuxHugepage,
        )
    };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn expect_growth_after(_: *const u8) {}
