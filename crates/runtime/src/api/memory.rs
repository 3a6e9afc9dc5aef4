//! Allocating and freeing, and what is known of a pointer.

use super::{Table, accept};
use crate::call::Call;
use crate::channel::Order;
use crate::error::*;
use crate::gpu::Gpu;
use crate::memory::{Allocation, Kind};
use crate::work::Work;

const PITCH_UNIT: u64 = 512;
const DEFAULT_POOL: u64 = 0x1e00_0000_0010;

pub const CALLS: Table = &[
    ("cudaMalloc cuMemAlloc_v2", |call| {
        let [out, bytes] = call.arguments();
        allocate_into(call, out, bytes, Kind::Device, 0)
    }),
    ("cudaMallocManaged cuMemAllocManaged", |call| {
        let [out, bytes, flags] = call.arguments();
        require(matches!(flags as u32, 1 | 2), INVALID_VALUE)?;
        allocate_into(call, out, bytes, Kind::Managed, 0)
    }),
    ("cudaMallocHost cuMemAllocHost_v2", |call| {
        let [out, bytes] = call.arguments();
        allocate_into(call, out, bytes, Kind::Pinned, 0)
    }),
    ("cudaHostAlloc cuMemHostAlloc", |call| {
        let [out, bytes, flags] = call.arguments();
        require((flags as u32) < 8, INVALID_VALUE)?;
        allocate_into(call, out, bytes, Kind::Pinned, flags as u32)
    }),
    ("cudaMallocPitch cuMemAllocPitch_v2", |call| {
        let [out, pitch_out, width, height] = call.arguments();
        let pitch = pitch_of(width)?;
        call.put(pitch_out, pitch)?;
        allocate_into(call, out, pitch.saturating_mul(height), Kind::Device, 0)
    }),
    ("cudaMalloc3D", |call| {
        // The extent is passed on the stack.
        let [out, _, _, _, _, _, width, height, depth] = call.arguments();
        let pitch = pitch_of(width)?;
        allocate_into(
            call,
            out,
            pitch.saturating_mul(height).saturating_mul(depth),
            Kind::Device,
            0,
        )?;
        call.guest().write(
            out + 8,
            [pitch, width, height].map(u64::to_le_bytes).as_flattened(),
        )
    }),
    ("cudaFree cuMemFree_v2", |call| {
        free(
            call,
            &[Kind::Device, Kind::Managed, Kind::Pooled, Kind::OfGraph],
            INVALID_VALUE,
        )
    }),
    ("cudaFreeHost cuMemFreeHost", |call| {
        free(call, &[Kind::Pinned], INVALID_VALUE)
    }),
    ("cudaHostRegister cuMemHostRegister_v2", register),
    ("cudaHostUnregister cuMemHostUnregister", |call| {
        free(call, &[Kind::Registered], NOT_REGISTERED)
    }),
    (
        "cudaHostGetDevicePointer cuMemHostGetDevicePointer_v2",
        |call| {
            let [out, address] = call.arguments();
            in_host(call, address)?;
            call.put(out, address)
        },
    ),
    ("cudaHostGetFlags cuMemHostGetFlags", |call| {
        const MAPPED: u32 = 2;
        let [out, address] = call.arguments();
        call.put_int(out, in_host(call, address)?.flags | MAPPED)
    }),
    ("cudaMallocAsync cuMemAllocAsync", |call| {
        allocate_in_order(call, 2)
    }),
    ("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync", |call| {
        allocate_in_order(call, 3)
    }),
    ("cudaFreeAsync cuMemFreeAsync", |call| {
        let [address, stream] = call.arguments();
        if address == 0 {
            return Ok(());
        }
        require_start(
            call,
            address,
            &[Kind::Device, Kind::Pooled, Kind::OfGraph],
            INVALID_VALUE,
        )?;
        call.submit(stream, Work::Free(address))
    }),
    (
        "cudaDeviceGetDefaultMemPool cudaDeviceGetMemPool ~cuDeviceGetDefaultMemPool ~cuDeviceGetMemPool",
        |call| call.put(call.arguments::<1>()[0], DEFAULT_POOL),
    ),
    ("cudaMemPoolCreate cuMemPoolCreate", |call| {
        call.put_handle(call.arguments::<1>()[0]).map(drop)
    }),
    (
        "cudaMemPoolSetAttribute cuMemPoolSetAttribute",
        set_pool_attribute,
    ),
    (
        "cudaMemPoolGetAttribute cuMemPoolGetAttribute",
        pool_attribute,
    ),
    (
        "cudaMemPoolDestroy cuMemPoolDestroy cudaMemPoolTrimTo cuMemPoolTrimTo cudaDeviceSetMemPool cuDeviceSetMemPool \
         cudaMemPoolSetAccess cuMemPoolSetAccess cudaDeviceGraphMemTrim cuDeviceGraphMemTrim",
        accept,
    ),
    (
        "cudaMemPrefetchAsync cudaMemPrefetchAsync_v2 cuMemPrefetchAsync cuMemPrefetchAsync_v2 \
         cudaMemAdvise cudaMemAdvise_v2 cuMemAdvise cuMemAdvise_v2",
        |call| {
            let [address, bytes] = call.arguments();
            require(
                call.process.memory.kind_at(address) == Some(Kind::Managed),
                INVALID_VALUE,
            )?;
            call.process.memory.require_holds(address, bytes)
        },
    ),
    ("cudaStreamAttachMemAsync cuStreamAttachMemAsync", |call| {
        let [stream, address] = call.arguments();
        call.resolve(stream)?;
        require(
            call.process.memory.kind_at(address) == Some(Kind::Managed),
            INVALID_VALUE,
        )
    }),
    ("cudaMemGetInfo cuMemGetInfo_v2", |call| {
        let [free, total] = call.arguments();
        call.offer(
            free,
            Gpu::MEMORY
                .saturating_sub(call.process.memory.used)
                .to_le_bytes(),
        )?;
        call.offer(total, Gpu::MEMORY.to_le_bytes())
    }),
    ("cuMemGetAddressRange_v2", |call| {
        let [base, size, address] = call.arguments();
        let allocation = call.process.memory.at(address).ok_or(NOT_FOUND)?;
        call.offer(base, allocation.range.start.to_le_bytes())?;
        call.offer(size, allocation.bytes().to_le_bytes())
    }),
    ("cudaPointerGetAttributes", describe_pointer),
    ("~cuPointerGetAttribute", |call| {
        let [out, attribute, address] = call.arguments();
        require(call.process.memory.at(address).is_some(), INVALID_VALUE)?;
        call.guest()
            .write(out, &pointer_attribute(call, attribute as u32, address)?)
    }),
    ("~cuPointerGetAttributes", |call| {
        let [count, attributes, outs, address] = call.arguments();
        for (index, out) in (0..).zip(call.guest().list(outs, (count as u32).into())?) {
            let attribute = call.guest().int(attributes + 4 * index)?;
            call.guest()
                .write(out, &pointer_attribute(call, attribute, address)?)?;
        }
        Ok(())
    }),
];

fn pitch_of(width: u64) -> Result<u64> {
    Ok(width
        .checked_next_multiple_of(PITCH_UNIT)
        .ok_or(OUT_OF_MEMORY)?)
}

pub fn allocate(call: &mut Call, bytes: u64, kind: Kind, flags: u32) -> Result<u64> {
    require(
        bytes <= Gpu::MEMORY.saturating_sub(call.process.memory.used),
        OUT_OF_MEMORY,
    )?;
    let range = match kind.is_in_host() {
        true => map_with_gap(call, bytes)?,
        false => call.process.memory_mut().find_room(bytes)?,
    };
    let start = range.start;
    call.process.memory_mut().insert(Allocation {
        flags,
        ..Allocation::new(range, kind)
    });
    Ok(start)
}

/// An overrun of the last page must not land in the next allocation.
const HOST_GAP: u64 = crate::guest::HOST_PAGE;

fn map_with_gap(call: &mut Call, bytes: u64) -> Result<std::ops::Range<u64>> {
    let pages = call.map(bytes + HOST_GAP)?;
    Ok(pages.start..pages.start + bytes)
}

pub fn unmap(allocation: &Allocation) -> Option<Order<'static>> {
    let pages = allocation.range.start..allocation.range.end + HOST_GAP;
    matches!(allocation.kind, Kind::Managed | Kind::Pinned).then_some(Order::Unmap(pages))
}

fn allocate_into(call: &mut Call, out: u64, bytes: u64, kind: Kind, flags: u32) -> Result {
    call.refuse_during_capture()?;
    call.put(out, 0)?;
    if bytes == 0 {
        return require(!call.is_driver() || kind == Kind::Pinned, INVALID_VALUE);
    }
    let address = allocate(call, bytes, kind, flags)?;
    call.put(out, address)
}

fn allocate_in_order(call: &mut Call, stream_argument: usize) -> Result {
    let ([out, bytes], stream) = (call.arguments(), call.arguments::<4>()[stream_argument]);
    let is_captured = call.stream(stream)?.capture.is_some();
    call.put(out, 0)?;
    if bytes == 0 {
        return Ok(());
    }
    let address = allocate(
        call,
        bytes,
        if is_captured {
            Kind::OfGraph
        } else {
            Kind::Pooled
        },
        0,
    )?;
    call.put(out, address)?;
    call.submit(stream, Work::Allocate(address))
}

fn require_start(call: &mut Call, address: u64, kinds: &[Kind], otherwise: Code) -> Result<Kind> {
    let allocation = call.process.memory_mut().starting_at(address);
    let live = allocation.filter(|found| kinds.contains(&found.kind) && found.freed_by.is_none());
    Ok(live.ok_or(otherwise)?.kind)
}

fn free(call: &mut Call, kinds: &[Kind], otherwise: Code) -> Result {
    let [address] = call.arguments();
    if address == 0 {
        return Ok(());
    }
    let kind = require_start(call, address, kinds, otherwise)?;
    call.refuse_during_capture()?;
    if matches!(kind, Kind::Pooled | Kind::OfGraph) {
        // For these the driver takes it that all uses are over.
        call.free_at_once(address);
        return Ok(());
    }
    call.wait_for(None)?;
    let origin = call.origin();
    let removed = call.process.memory_mut().remove(address, origin);
    if let Some(order) = removed.as_ref().and_then(unmap) {
        call.thread.channel.order(order);
    }
    Ok(())
}

fn register(call: &mut Call) -> Result {
    let [address, bytes, flags] = call.arguments();
    let range = address..address.saturating_add(bytes);
    require(address != 0 && bytes != 0, INVALID_VALUE)?;
    require(!call.process.memory.overlaps(&range), ALREADY_REGISTERED)?;
    call.guest().read(range.end - 1, &mut [0])?;
    call.process.memory_mut().insert(Allocation {
        flags: flags as u32,
        ..Allocation::new(range, Kind::Registered)
    });
    Ok(())
}

fn in_host<'c>(call: &'c Call, address: u64) -> Result<&'c Allocation> {
    let allocation = call.process.memory.at(address);
    Ok(allocation
        .filter(|found| found.kind.is_in_host())
        .ok_or(INVALID_VALUE)?)
}

/// The attributes before this one are switches, and those after it are counts of bytes.
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED_NOW: u32 = 5;
const RESERVED_MOST: u32 = 6;
const USED_NOW: u32 = 7;
const USED_MOST: u32 = 8;

fn set_pool_attribute(call: &mut Call) -> Result {
    let [pool, attribute, from] = call.arguments();
    let value = match attribute as u32 {
        1..RELEASE_THRESHOLD => call.guest().int(from)?.into(),
        RELEASE_THRESHOLD => call.guest().words::<1>(from)?[0],
        RESERVED_MOST | USED_MOST => {
            call.process.most_pooled = call.process.pooled;
            return Ok(());
        }
        _ => return Err(INVALID_VALUE.into()),
    };
    call.process.options.insert((pool, attribute as u32), value);
    Ok(())
}

fn pool_attribute(call: &mut Call) -> Result {
    let [pool, attribute, out] = call.arguments();
    let set = call.process.options.get(&(pool, attribute as u32)).copied();
    match attribute as u32 {
        1..RELEASE_THRESHOLD => call.put_int(out, set.unwrap_or(1) as u32),
        RELEASE_THRESHOLD => call.put(out, set.unwrap_or(0)),
        RESERVED_NOW | USED_NOW => call.put(out, call.process.pooled),
        RESERVED_MOST | USED_MOST => call.put(out, call.process.most_pooled),
        _ => Err(INVALID_VALUE.into()),
    }
}

/// Values of `cudaMemoryType`, which the driver's agree with but for managed memory.
const HOST: u64 = 1;
const DEVICE: u64 = 2;
const MANAGED: u64 = 3;

fn describe_pointer(call: &mut Call) -> Result {
    const NO_DEVICE: u64 = (-2i32 as u64) << 32;
    let [out, address] = call.arguments();
    let fields = match call.process.memory.kind_at(address) {
        None => [NO_DEVICE, 0, address],
        Some(Kind::Managed) => [MANAGED, address, address],
        Some(Kind::Pinned | Kind::Registered) => [HOST, address, address],
        Some(_) => [DEVICE, address, 0],
    };
    call.guest()
        .write(out, fields.map(u64::to_le_bytes).as_flattened())
}

/// By the numbers of `CUpointer_attribute`. An unknown pointer gives zeros.
fn pointer_attribute(call: &Call, attribute: u32, address: u64) -> Result<Vec<u8>> {
    let found = call.process.memory.at(address);
    let is = |test: fn(Kind) -> bool| found.is_some_and(|allocation| test(allocation.kind));
    let (value, bytes) = match attribute {
        1 => (super::PRIMARY_CONTEXT, 8),
        2 if is(|kind| matches!(kind, Kind::Pinned | Kind::Registered)) => (HOST, 4),
        2 => (DEVICE, 4),
        3 => (address, 8),
        4 => (if is(Kind::is_in_host) { address } else { 0 }, 8),
        7 | 11 => (found.map_or(0, |allocation| allocation.range.start), 8),
        8 => (is(|kind| kind == Kind::Managed).into(), 4),
        9 => (0, 4),
        12 => (found.map_or(0, Allocation::bytes), 8),
        17 => (
            if is(|kind| kind == Kind::Pooled) {
                DEFAULT_POOL
            } else {
                0
            },
            8,
        ),
        other => return unsupported(format_args!("attribute {other} of a pointer")),
    };
    Ok(found.map_or(0, |_| value).to_le_bytes()[..bytes].into())
}
