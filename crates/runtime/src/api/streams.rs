//! Streams and events.

use super::Table;
use crate::call::Call;
use crate::error::*;
use crate::order::{Clock, Use};
use crate::streams::{Capture, Event, NON_BLOCKING};
use crate::work::{Fill, Region, Work};

pub const HIGHEST_PRIORITY: i32 = -5;
const DISABLE_TIMING: u32 = 2;
/// Under capture, the event is used as a node of the graph and not as an edge.
const EXTERNAL: u64 = 1;

pub const CALLS: Table = &[
    ("cudaStreamCreate", |call| create(call, 0, 0)),
    ("cudaStreamCreateWithFlags cuStreamCreate", |call| {
        create(call, call.arguments::<2>()[1], 0)
    }),
    (
        "cudaStreamCreateWithPriority cuStreamCreateWithPriority",
        |call| {
            let [_, flags, priority] = call.arguments();
            create(call, flags, priority)
        },
    ),
    ("cudaStreamDestroy cuStreamDestroy_v2", |call| {
        let [stream] = call.arguments();
        require(
            call.resolve(stream)? == stream && stream != crate::streams::LEGACY,
            INVALID_HANDLE,
        )?;
        call.process.streams.forget(stream);
        Ok(())
    }),
    // Work is done as soon as it is issued, so a query succeeds, and the host knows what a wait would tell it.
    (
        "cudaStreamSynchronize cuStreamSynchronize cudaStreamQuery cuStreamQuery",
        |call| call.wait_for_stream(call.arguments::<1>()[0]),
    ),
    ("cudaStreamGetFlags cuStreamGetFlags", |call| {
        let [stream, out] = call.arguments();
        let flags = call.stream(stream)?.flags;
        call.put_int(out, flags)
    }),
    ("cudaStreamGetPriority cuStreamGetPriority", |call| {
        let [stream, out] = call.arguments();
        let priority = call.stream(stream)?.priority;
        call.put_int(out, priority as u32)
    }),
    ("cudaStreamGetId cuStreamGetId", |call| {
        let [stream, out] = call.arguments();
        let number = call.stream(stream)?.number;
        call.put(out, number + 1)
    }),
    ("cudaStreamGetDevice cuStreamGetDevice", |call| {
        let [stream, out] = call.arguments();
        call.resolve(stream)?;
        call.put_int(out, 0)
    }),
    ("cuStreamGetCtx cuStreamGetCtx_v2", |call| {
        let [stream, out, green_context] = call.arguments();
        call.resolve(stream)?;
        if call.function.name.ends_with("_v2") {
            call.offer(green_context, [0; 8])?;
        }
        call.put(out, super::devices::current_context(call))
    }),
    ("cudaStreamSetAttribute cuStreamSetAttribute", |call| {
        call.resolve(call.arguments::<1>()[0]).map(drop)
    }),
    ("cudaStreamWaitEvent cuStreamWaitEvent", wait_for_event),
    ("cuStreamWriteValue32 cuStreamWriteValue32_v2", |call| {
        write_value(call, 4)
    }),
    ("cuStreamWriteValue64 cuStreamWriteValue64_v2", |call| {
        write_value(call, 8)
    }),
    ("cuStreamWaitValue32 cuStreamWaitValue32_v2", |call| {
        wait_for_value(call, 4)
    }),
    ("cuStreamWaitValue64 cuStreamWaitValue64_v2", |call| {
        wait_for_value(call, 8)
    }),
    ("cudaEventCreate", |call| create_event(call, 0)),
    ("cudaEventCreateWithFlags cuEventCreate", |call| {
        create_event(call, call.arguments::<2>()[1] as u32)
    }),
    ("cudaEventDestroy cuEventDestroy_v2", |call| {
        let [event] = call.arguments();
        require(
            call.process.streams.events.remove(&event).is_some(),
            INVALID_HANDLE,
        )
    }),
    ("cudaEventRecord cuEventRecord", |call| record(call, 0)),
    ("cudaEventRecordWithFlags cuEventRecordWithFlags", |call| {
        record(call, call.arguments::<3>()[2])
    }),
    (
        "cudaEventSynchronize cuEventSynchronize cudaEventQuery cuEventQuery",
        |call| {
            let event = call.event(call.arguments::<1>()[0])?;
            let (clock, capture) = (event.clock.clone(), event.capture.clone());
            if let Some(capture) = capture.filter(|capture| is_under_way(call, capture)) {
                call.process.graphs.invalidate(capture.graph);
                return Err(CAPTURED_EVENT.into());
            }
            call.wait_for(Some(&clock))
        },
    ),
    (
        "cudaEventElapsedTime cudaEventElapsedTime_v2 cuEventElapsedTime cuEventElapsedTime_v2",
        elapsed,
    ),
];

fn create(call: &mut Call, flags: u64, priority: u64) -> Result {
    require(flags as u32 <= NON_BLOCKING, INVALID_VALUE)?;
    let handle = call.put_handle(call.arguments::<1>()[0])?;
    call.process.streams.add(
        handle,
        flags as u32,
        (priority as i32).clamp(HIGHEST_PRIORITY, 0),
    );
    Ok(())
}

fn create_event(call: &mut Call, flags: u32) -> Result {
    require(flags < 8, INVALID_VALUE)?;
    let handle = call.put_handle(call.arguments::<1>()[0])?;
    let event = Event {
        flags,
        ..Event::default()
    };
    call.process.streams.events.insert(handle, event);
    Ok(())
}

fn is_under_way(call: &Call, capture: &Capture) -> bool {
    call.process.graphs.recordings.contains_key(&capture.graph)
}

fn record(call: &mut Call, flags: u64) -> Result {
    let [event, stream] = call.arguments();
    call.event(event)?;
    match call.stream(stream)?.capture.clone() {
        Some(capture) if flags & EXTERNAL == 0 => {
            call.process.graphs.require_valid(&capture)?;
            call.event(event)?.capture = Some(capture);
            Ok(())
        }
        _ => call.submit(stream, Work::Record(event)),
    }
}

fn wait_for_event(call: &mut Call) -> Result {
    let [stream, handle, flags] = call.arguments();
    let event = call.event(handle)?;
    let (theirs, was_recorded) = (event.capture.clone(), event.time.is_some());
    let theirs = theirs.filter(|capture| is_under_way(call, capture));
    let (graph, refusal) = match (&mut call.stream(stream)?.capture, theirs) {
        (None, None) => return call.submit(stream, Work::Wait(handle)),
        (Some(_), _) if flags & EXTERNAL != 0 => return call.submit(stream, Work::Wait(handle)),
        (Some(_), None) if !was_recorded => return Ok(()),
        (Some(ours), None) => (ours.graph, CAPTURE_ISOLATION),
        (Some(ours), Some(theirs)) if ours.graph != theirs.graph => (ours.graph, CAPTURE_MERGE),
        (Some(ours), Some(theirs)) => {
            let mut more = theirs.after;
            more.retain(|node| !ours.after.contains(node));
            ours.after.extend(more);
            return Ok(());
        }
        (ours @ None, theirs) => {
            *ours = theirs;
            return Ok(());
        }
    };
    call.process.graphs.invalidate(graph);
    Err(refusal.into())
}

/// Success tells the host that both events have passed.
fn elapsed(call: &mut Call) -> Result {
    let [out, start, end] = call.arguments();
    let mut time_of = |handle: u64| -> Result<_> {
        let event = call.event(handle)?;
        let time = event
            .time
            .filter(|_| event.flags & DISABLE_TIMING == 0)
            .ok_or(INVALID_HANDLE)?;
        let clock = event.clock.clone();
        call.wait_for(Some(&clock)).map(|()| time)
    };
    let (start, end) = (time_of(start)?, time_of(end)?);
    let seconds = (end - start).as_secs_f32() - (start - end).as_secs_f32();
    call.put_int(out, (1000.0 * seconds).to_bits())
}

/// The stream comes after the pending work that wrote the value.
fn wait_for_value(call: &mut Call, size: u64) -> Result {
    let [stream, address, wanted, flags] = call.arguments();
    let mut bytes = [0; 8];
    call.process.memory.require_holds(address, size)?;
    call.process
        .memory
        .read(address, &mut bytes[..size as usize])?;
    // At the top of a word, either size wraps and compares alike.
    let [value, wanted] = [u64::from_le_bytes(bytes), wanted].map(|word| word << (64 - 8 * size));
    let is_met = match flags & 3 {
        0 => value.wrapping_sub(wanted) as i64 >= 0,
        1 => value == wanted,
        2 => value & wanted != 0,
        _ => (!(value | wanted)) >> (64 - 8 * size) != 0,
    };
    if !is_met || call.stream(stream)?.capture.is_some() {
        return unsupported("a stream's wait for a value that is not yet there");
    }
    let read = [Use::plain(address..address + size, false)];
    for overlap in call.process.history.overlaps(&Clock::default(), &read) {
        call.stream(stream)?.clock.join(&overlap.operation.after);
        call.stream(stream)?.clock.add(overlap.operation.stamp);
    }
    Ok(())
}

fn write_value(call: &mut Call, size: u64) -> Result {
    let [stream, address, value] = call.arguments();
    let to = Region::line(address, size);
    let work = super::copies::checked_fill(call, Fill { to, value, size })?;
    call.submit(stream, work)
}
