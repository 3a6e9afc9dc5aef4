//! Address ranges and physical memory, each made on its own, and then mapped.

use super::Table;
use crate::call::Call;
use crate::error::*;
use crate::gpu::Gpu;
use crate::memory::{Allocation, Kind, Storage};

const GRANULE: u64 = 2 << 20;

pub const CALLS: Table = &[
    ("~cuMemGetAllocationGranularity", |call| {
        call.put(call.arguments::<1>()[0], GRANULE)
    }),
    ("~cuMemAddressReserve", reserve),
    ("~cuMemAddressFree", |call| {
        let [start, bytes] = call.arguments();
        let reserved = &mut call.process.memory_mut().reserved;
        require(
            reserved.get(&start) == Some(&start.wrapping_add(bytes)),
            INVALID_VALUE,
        )?;
        reserved.remove(&start);
        Ok(())
    }),
    ("~cuMemCreate", |call| {
        let [out, bytes] = call.arguments();
        require_granules(bytes)?;
        require(
            bytes <= Gpu::MEMORY.saturating_sub(call.process.memory.used),
            OUT_OF_MEMORY,
        )?;
        let handle = call.put_handle(out)?;
        call.process
            .physical
            .insert(handle, (Storage::default(), bytes));
        Ok(())
    }),
    ("~cuMemRelease", |call| {
        let [handle] = call.arguments();
        require(
            call.process.physical.remove(&handle).is_some(),
            INVALID_VALUE,
        )
    }),
    ("~cuMemMap", map),
    ("~cuMemSetAccess", |call| {
        let [start, bytes] = call.arguments();
        call.process.memory.require_holds(start, bytes)
    }),
    ("~cuMemUnmap", unmap),
];

fn require_granules(bytes: u64) -> Result {
    require(bytes > 0 && bytes.is_multiple_of(GRANULE), INVALID_VALUE)
}

fn reserve(call: &mut Call) -> Result {
    let [out, bytes, alignment] = call.arguments();
    require_granules(bytes)?;
    require(alignment == 0 || alignment.is_power_of_two(), INVALID_VALUE)?;
    let memory = call.process.memory_mut();
    let start = memory
        .find_room(bytes.saturating_add(alignment))?
        .start
        .next_multiple_of(alignment.max(1));
    memory.reserved.insert(start, start + bytes);
    call.put(out, start)
}

fn map(call: &mut Call) -> Result {
    let [start, bytes, offset, handle] = call.arguments();
    require_granules(bytes)?;
    let (storage, size) = call
        .process
        .physical
        .get(&handle)
        .cloned()
        .ok_or(INVALID_VALUE)?;
    let (memory, range) = (
        call.process.memory_mut(),
        start..start.saturating_add(bytes),
    );
    let reserved = memory.reserved.range(..=start).next_back();
    let is_free = reserved.is_some_and(|(_, &end)| range.end <= end) && !memory.overlaps(&range);
    require(
        is_free && start.is_multiple_of(GRANULE) && offset.saturating_add(bytes) <= size,
        INVALID_VALUE,
    )?;
    memory.insert(Allocation {
        storage: Some((storage, offset)),
        ..Allocation::new(range, Kind::Mapped)
    });
    Ok(())
}

fn unmap(call: &mut Call) -> Result {
    let [mut start, bytes] = call.arguments();
    let (end, origin) = (start.saturating_add(bytes), call.origin());
    require(
        call.process.memory.kind_at(start) == Some(Kind::Mapped),
        INVALID_VALUE,
    )?;
    call.process.memory.require_holds(start, bytes)?;
    while start < end {
        let removed = call.process.memory_mut().remove(start, origin.clone());
        start = removed.ok_or(INVALID_VALUE)?.range.end;
    }
    Ok(())
}
