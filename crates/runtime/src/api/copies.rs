//! Copies and fills, and when the host waits for them.

use super::Table;
use crate::call::Call;
use crate::error::*;
use crate::memory::Kind;
use crate::work::{Fill, Region, Transfer, Work};

/// Values of `cudaMemcpyKind`.
pub const TO_DEVICE: u64 = 1;
pub const TO_HOST: u64 = 2;
pub const ON_DEVICE: u64 = 3;
pub const INFERRED: u64 = 4;

pub const CALLS: Table = &[
    ("cudaMemcpy cudaMemcpyAsync", |call| {
        let [to, from, bytes, direction, stream] = call.arguments();
        copy(call, Transfer::line(to, from, bytes), direction, stream)
    }),
    ("cuMemcpy cuMemcpyAsync", |call| copy_line(call, INFERRED)),
    ("cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2", |call| {
        copy_line(call, TO_DEVICE)
    }),
    ("cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2", |call| {
        copy_line(call, TO_HOST)
    }),
    ("cuMemcpyDtoD_v2 cuMemcpyDtoDAsync_v2", |call| {
        copy_line(call, ON_DEVICE)
    }),
    (
        "cudaMemcpyPeer cudaMemcpyPeerAsync cuMemcpyPeer cuMemcpyPeerAsync",
        |call| {
            let [to, _, from, _, bytes, stream] = call.arguments();
            copy(call, Transfer::line(to, from, bytes), ON_DEVICE, stream)
        },
    ),
    (
        "cudaMemcpyBatchAsync cuMemcpyBatchAsync cuMemcpyBatchAsync_v2",
        copy_batch,
    ),
    ("cudaMemcpy2D cudaMemcpy2DAsync", |call| {
        let [
            to,
            to_pitch,
            from,
            from_pitch,
            width,
            height,
            direction,
            stream,
        ] = call.arguments();
        let to = Region::plane(to, to_pitch, [width, height]);
        let from = Region::plane(from, from_pitch, [width, height]);
        copy(call, Transfer { to, from }, direction, stream)
    }),
    ("cudaMemcpy3D cudaMemcpy3DAsync", |call| {
        let [parameters, stream] = call.arguments();
        let (transfer, direction) = read_box(call, parameters)?;
        copy(call, transfer, direction, stream)
    }),
    (
        "cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2 cuMemcpy2DAsync_v2",
        copy_driver_plane,
    ),
    ("cuMemcpy3D_v2 cuMemcpy3DAsync_v2", |call| {
        let [parameters, stream] = call.arguments();
        copy(call, read_box(call, parameters)?.0, INFERRED, stream)
    }),
    ("cudaMemcpyToSymbol cudaMemcpyToSymbolAsync", |call| {
        let [symbol, from, bytes, offset, direction, stream] = call.arguments();
        require(
            matches!(direction as u32 as u64, TO_DEVICE | ON_DEVICE | INFERRED),
            INVALID_DIRECTION,
        )?;
        let to = in_symbol(call, symbol, offset, bytes)?;
        copy(call, Transfer::line(to, from, bytes), direction, stream)
    }),
    ("cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync", |call| {
        let [to, symbol, bytes, offset, direction, stream] = call.arguments();
        require(
            matches!(direction as u32 as u64, TO_HOST | ON_DEVICE | INFERRED),
            INVALID_DIRECTION,
        )?;
        let from = in_symbol(call, symbol, offset, bytes)?;
        copy(call, Transfer::line(to, from, bytes), direction, stream)
    }),
    (
        "cudaMemset cudaMemsetAsync cuMemsetD8_v2 cuMemsetD8Async",
        |call| fill_line(call, 1),
    ),
    ("cuMemsetD16_v2 cuMemsetD16Async", |call| fill_line(call, 2)),
    ("cuMemsetD32_v2 cuMemsetD32Async", |call| fill_line(call, 4)),
    (
        "cudaMemset2D cudaMemset2DAsync cuMemsetD2D8_v2 cuMemsetD2D8Async",
        |call| fill_plane(call, 1),
    ),
    ("cuMemsetD2D16_v2 cuMemsetD2D16Async", |call| {
        fill_plane(call, 2)
    }),
    ("cuMemsetD2D32_v2 cuMemsetD2D32Async", |call| {
        fill_plane(call, 4)
    }),
    ("cudaMemset3D cudaMemset3DAsync", |call| {
        // The two structs are passed on the stack.
        let [
            value,
            stream,
            _,
            _,
            _,
            _,
            base,
            pitch,
            _,
            rows,
            width,
            height,
            depth,
        ] = call.arguments();
        let to = Region::within(base, [0; 3], [pitch, rows], [width, height, depth]);
        fill(call, Fill { to, value, size: 1 }, stream)
    }),
];

/// `None` for a call that has no stream among its parameters.
fn given_stream(call: &Call, stream: u64) -> Option<u64> {
    call.function.name.contains("Async").then_some(stream)
}

fn check_region(call: &mut Call, region: Region, needs_device: bool, is_write: bool) -> Result {
    let (span, memory) = (region.span()?, &call.process.memory);
    if memory.at(region.address).is_some() {
        // A copy may run past the part of a host buffer that is registered.
        let is_registered = memory.kind_at(region.address) == Some(Kind::Registered);
        return require(
            memory.holds(region.address, span) || is_registered,
            INVALID_VALUE,
        );
    }
    let is_freed = call.report_if_freed(&call.origin(), region.address, is_write);
    require(!is_freed && !needs_device, INVALID_VALUE)?;
    call.guest().read(region.address, &mut [0])
}

pub fn checked_copy(call: &mut Call, transfer: Transfer, direction: u64) -> Result<Work> {
    let direction = u64::from(direction as u32);
    require(direction <= INFERRED, INVALID_DIRECTION)?;
    if transfer.to.is_empty() {
        return Ok(Work::Nothing);
    }
    check_region(
        call,
        transfer.to,
        matches!(direction, TO_DEVICE | ON_DEVICE),
        true,
    )?;
    check_region(
        call,
        transfer.from,
        matches!(direction, TO_HOST | ON_DEVICE),
        false,
    )?;
    Ok(Work::Copy(transfer))
}

pub fn copy(call: &mut Call, transfer: Transfer, direction: u64, stream: u64) -> Result {
    let work = checked_copy(call, transfer, direction)?;
    if matches!(work, Work::Nothing) {
        return Ok(());
    }
    let [to, from] =
        [transfer.to, transfer.from].map(|region| call.process.memory.kind_at(region.address));
    let is_hosts =
        |kind: Option<Kind>| matches!(kind, None | Some(Kind::Pinned | Kind::Registered));
    let given = given_stream(call, stream);
    let waits = match given {
        Some(stream) => {
            (to.is_none() || is_hosts(to) && is_hosts(from))
                && call.stream(stream)?.capture.is_none()
        }
        None => [to, from]
            .iter()
            .any(|kind| kind.is_none_or(Kind::is_in_host)),
    };
    submit(call, given, work, waits)
}

fn submit(call: &mut Call, stream: Option<u64>, work: Work, waits: bool) -> Result {
    let stream = stream.unwrap_or(0);
    call.submit(stream, work)?;
    if waits {
        call.wait_for_stream(stream)
    } else {
        Ok(())
    }
}

fn copy_line(call: &mut Call, direction: u64) -> Result {
    let [to, from, bytes, stream] = call.arguments();
    copy(call, Transfer::line(to, from, bytes), direction, stream)
}

fn copy_batch(call: &mut Call) -> Result {
    let [to, from, sizes, count, _, _, _, eighth, ninth] = call.arguments();
    let stream = if super::graphs::revision(call, 2) == 1 {
        ninth
    } else {
        eighth
    };
    let [to, from, sizes] = [to, from, sizes].map(|list| call.guest().list(list, count));
    for ((to, from), bytes) in to?.into_iter().zip(from?).zip(sizes?) {
        copy(call, Transfer::line(to, from, bytes), INFERRED, stream)?;
    }
    Ok(())
}

pub fn in_symbol(call: &mut Call, symbol: u64, offset: u64, bytes: u64) -> Result<u64> {
    let range = call.symbol(symbol)?;
    require(
        offset.saturating_add(bytes) <= range.end - range.start,
        INVALID_VALUE,
    )?;
    Ok(range.start + offset)
}

fn arrays<T>() -> Result<T> {
    unsupported("a copy to or from a CUDA array")
}

/// The pointer that a `CUmemorytype` picks.
fn driver_address(kind: u64, host: u64, device: u64) -> Result<u64> {
    match kind as u32 {
        1 => Ok(host),
        2 | 4 => Ok(device),
        3 => arrays(),
        _ => Err(INVALID_VALUE.into()),
    }
}

fn copy_driver_plane(call: &mut Call) -> Result {
    let [parameters, stream] = call.arguments();
    let [width, height] = call.guest().words(parameters.wrapping_add(112))?;
    let side = |address: u64| -> Result<Region> {
        let [x, y, kind, host, device, _, pitch] = call.guest().words(address)?;
        Ok(Region::within(
            driver_address(kind, host, device)?,
            [x, y, 0],
            [pitch, 0],
            [width, height, 1],
        ))
    };
    let (from, to) = (side(parameters)?, side(parameters + 56)?);
    copy(call, Transfer { to, from }, INFERRED, stream)
}

/// A `cudaMemcpy3DParms`, or the driver's `CUDA_MEMCPY3D`, with its direction.
pub fn read_box(call: &Call, parameters: u64) -> Result<(Transfer, u64)> {
    let side_bytes = if call.is_driver() { 88 } else { 64 };
    let extent = call
        .guest()
        .words(parameters.wrapping_add(2 * side_bytes))?;
    let side = |address: u64| -> Result<Region> {
        if call.is_driver() {
            let [x, y, z, _, kind, host, device, _, _, pitch, rows] =
                call.guest().words(address)?;
            return Ok(Region::within(
                driver_address(kind, host, device)?,
                [x, y, z],
                [pitch, rows],
                extent,
            ));
        }
        match call.guest().words(address)? {
            [0, x, y, z, base, pitch, _, rows] => {
                Ok(Region::within(base, [x, y, z], [pitch, rows], extent))
            }
            _ => arrays(),
        }
    };
    let (from, to) = (side(parameters)?, side(parameters + side_bytes)?);
    let direction = if call.is_driver() {
        INFERRED
    } else {
        call.guest().int(parameters + 152)?.into()
    };
    Ok((Transfer { to, from }, direction))
}

pub fn checked_fill(call: &mut Call, fill: Fill) -> Result<Work> {
    if fill.to.is_empty() {
        return Ok(Work::Nothing);
    }
    require(fill.to.address.is_multiple_of(fill.size), INVALID_VALUE)?;
    check_region(call, fill.to, true, true).map(|()| Work::Fill(fill))
}

fn fill(call: &mut Call, fill: Fill, stream: u64) -> Result {
    let (work, given) = (checked_fill(call, fill)?, given_stream(call, stream));
    let is_in_host = call
        .process
        .memory
        .kind_at(fill.to.address)
        .is_some_and(Kind::is_in_host);
    submit(call, given, work, given.is_none() && is_in_host)
}

fn fill_line(call: &mut Call, size: u64) -> Result {
    let [address, value, count, stream] = call.arguments();
    let to = Region::line(address, count.saturating_mul(size));
    fill(call, Fill { to, value, size }, stream)
}

fn fill_plane(call: &mut Call, size: u64) -> Result {
    let [address, pitch, value, width, height, stream] = call.arguments();
    let to = Region::plane(address, pitch, [width.saturating_mul(size), height]);
    fill(call, Fill { to, value, size }, stream)
}
