//! The one device, and contexts, which all share it.

use super::{Table, accept};
use crate::call::Call;
use crate::error::*;
use crate::gpu::{Gpu, UUID};

pub const PRIMARY_CONTEXT: u64 = 0x1e00_0000_0000;
const BUS: &str = "0000:00:00.0";
/// Owners in `Process::options`.
const LIMITS: u64 = 1;
const SETTINGS: u64 = 2;
const FLAGS: u32 = 0;
const CACHE_CONFIG: u32 = 1;

pub const CALLS: Table = &[
    ("~cuInit", |call| {
        call.process.is_initialised = true;
        require(call.arguments::<1>()[0] as u32 == 0, INVALID_VALUE)
    }),
    ("~cudaRuntimeGetVersion", |call| answer(call, version(call))),
    ("~cudaDriverGetVersion ~cuDriverGetVersion", |call| {
        answer(call, 13000)
    }),
    ("~cudaGetDeviceCount ~cuDeviceGetCount", |call| {
        require_init(call)?;
        answer(call, 1)
    }),
    (
        "~cudaGetDevice ~cudaChooseDevice cuCtxGetDevice ~cuCtxGetDevice_v2",
        |call| answer(call, 0),
    ),
    ("~cudaDeviceGetByPCIBusId ~cuDeviceGetByPCIBusId", |call| {
        let [_, name] = call.arguments();
        require(call.guest().name(name)? == BUS, INVALID_DEVICE)?;
        answer(call, 0)
    }),
    ("~cuDeviceGet", |call| {
        require_device(call, 1).and_then(|()| answer(call, 0))
    }),
    ("~cudaSetDevice ~cudaInitDevice", |call| {
        require_device(call, 0).map(|()| call.enter_primary_context())
    }),
    (
        "~cudaGetDeviceProperties ~cudaGetDeviceProperties_v2",
        |call| {
            require_device(call, 1)?;
            let is_older = call.is_runtime_12() || call.function.name.ends_with("_v2");
            call.guest()
                .write(call.arguments::<1>()[0], &call.gpu().properties(is_older))
        },
    ),
    ("~cudaDeviceGetAttribute ~cuDeviceGetAttribute", |call| {
        let [_, attribute] = call.arguments();
        require_device(call, 2)?;
        answer(
            call,
            call.gpu().numbered(attribute as u32).ok_or(INVALID_VALUE)?,
        )
    }),
    ("~cuDeviceComputeCapability", |call| {
        let [major, minor] = call.arguments();
        require_device(call, 2)?;
        call.put_int(major, call.gpu().capability / 10)?;
        call.put_int(minor, call.gpu().capability % 10)
    }),
    ("~cuDeviceGetName", |call| {
        answer_text(call, &call.gpu().name())
    }),
    ("~cudaDeviceGetPCIBusId ~cuDeviceGetPCIBusId", |call| {
        answer_text(call, BUS)
    }),
    ("~cuDeviceGetUuid ~cuDeviceGetUuid_v2", |call| {
        require_device(call, 1)?;
        call.guest().write(call.arguments::<1>()[0], &UUID)
    }),
    ("~cuDeviceTotalMem_v2", |call| {
        require_device(call, 1)?;
        call.put(call.arguments::<1>()[0], Gpu::MEMORY)
    }),
    ("~cudaDeviceCanAccessPeer ~cuDeviceCanAccessPeer", |call| {
        require_device(call, 1)?;
        require_device(call, 2)?;
        answer(call, 0)
    }),
    (
        "cudaDeviceEnablePeerAccess cudaDeviceDisablePeerAccess",
        |_| Err(INVALID_DEVICE.into()),
    ),
    (
        "cudaDeviceSynchronize cudaThreadSynchronize cuCtxSynchronize ~cuCtxSynchronize_v2",
        |call| call.wait_for_device(),
    ),
    (
        "~cudaDeviceReset ~cudaThreadExit ~cuDevicePrimaryCtxReset ~cuDevicePrimaryCtxReset_v2",
        reset,
    ),
    ("cudaDeviceSetLimit cuCtxSetLimit", |call| {
        let [limit, value] = call.arguments();
        default_limit(limit)?;
        call.process.options.insert((LIMITS, limit as u32), value);
        Ok(())
    }),
    ("cudaDeviceGetLimit cuCtxGetLimit", |call| {
        let [out, limit] = call.arguments();
        let set = call.process.options.get(&(LIMITS, limit as u32));
        call.put(out, set.copied().unwrap_or(default_limit(limit)?))
    }),
    ("cudaSetDeviceFlags cuCtxSetFlags", |call| {
        set(call, FLAGS, 0)
    }),
    (
        "~cuDevicePrimaryCtxSetFlags ~cuDevicePrimaryCtxSetFlags_v2",
        |call| set(call, FLAGS, 1),
    ),
    ("cudaGetDeviceFlags cuCtxGetFlags", |call| {
        answer(call, setting(call, FLAGS))
    }),
    ("cudaDeviceSetCacheConfig cuCtxSetCacheConfig", |call| {
        set(call, CACHE_CONFIG, 0)
    }),
    ("cudaDeviceGetCacheConfig cuCtxGetCacheConfig", |call| {
        answer(call, setting(call, CACHE_CONFIG))
    }),
    (
        "cudaDeviceGetStreamPriorityRange cuCtxGetStreamPriorityRange",
        |call| {
            let [least, greatest] = call.arguments();
            call.offer(least, 0i32.to_le_bytes())?;
            call.offer(greatest, super::streams::HIGHEST_PRIORITY.to_le_bytes())
        },
    ),
    (
        "cudaDeviceSetSharedMemConfig cuCtxSetSharedMemConfig cudaCtxResetPersistingL2Cache \
         cudaProfilerStart cudaProfilerStop cuProfilerStart cuProfilerStop",
        accept,
    ),
    ("~cuDevicePrimaryCtxRetain", |call| {
        require_device(call, 1)?;
        call.put(call.arguments::<1>()[0], PRIMARY_CONTEXT)
    }),
    (
        "~cuDevicePrimaryCtxRelease ~cuDevicePrimaryCtxRelease_v2",
        |call| require_device(call, 0).map(|()| call.flush_printed()),
    ),
    ("~cuDevicePrimaryCtxGetState", |call| {
        let [_, flags, is_active] = call.arguments();
        require_device(call, 0)?;
        call.put_int(flags, setting(call, FLAGS))?;
        call.put_int(is_active, 1)
    }),
    ("~cuCtxCreate_v2", |call| create_context(call, 2)),
    ("~cuCtxCreate_v3", |call| create_context(call, 4)),
    ("~cuCtxCreate_v4", |call| create_context(call, 3)),
    ("~cuCtxDestroy_v2", |call| {
        let [context] = call.arguments();
        require(context != 0, INVALID_VALUE)?;
        call.thread.contexts.retain(|&other| other != context);
        let _ = call.wait_for(None);
        Ok(())
    }),
    ("~cuCtxGetCurrent", |call| {
        require_init(call)?;
        call.put(call.arguments::<1>()[0], current_context(call))
    }),
    ("~cuCtxSetCurrent", |call| {
        require_init(call)?;
        call.thread.contexts.pop();
        let [context] = call.arguments();
        call.thread
            .contexts
            .extend((context != 0).then_some(context));
        Ok(())
    }),
    ("~cuCtxPushCurrent_v2", |call| {
        let [context] = call.arguments();
        require(context != 0, INVALID_VALUE).map(|()| call.thread.contexts.push(context))
    }),
    ("~cuCtxPopCurrent_v2", |call| {
        let context = call.thread.contexts.pop().ok_or(INVALID_CONTEXT)?;
        call.offer(call.arguments::<1>()[0], context.to_le_bytes())
    }),
    ("~cuCtxGetApiVersion", |call| {
        call.put_int(call.arguments::<2>()[1], 3020)
    }),
    ("~cuCtxGetId", |call| {
        let [context, out] = call.arguments();
        call.put(
            out,
            if context == 0 {
                current_context(call)
            } else {
                context
            },
        )
    }),
];

pub fn version(call: &Call) -> u32 {
    if call.is_runtime_12() { 12090 } else { 13000 }
}

pub fn current_context(call: &Call) -> u64 {
    call.thread.contexts.last().copied().unwrap_or(0)
}

/// Through the first argument.
fn answer(call: &Call, value: u32) -> Result {
    call.put_int(call.arguments::<1>()[0], value)
}

fn answer_text(call: &Call, text: &str) -> Result {
    let [out, room] = call.arguments();
    require_device(call, 2)?;
    call.put_text(out, room as u32, text)
}

fn require_init(call: &Call) -> Result {
    require(
        call.process.is_initialised || !call.is_driver(),
        NOT_INITIALIZED,
    )
}

fn require_device(call: &Call, argument: usize) -> Result {
    require_init(call)?;
    require(call.arguments::<5>()[argument] as u32 == 0, INVALID_DEVICE)
}

fn set(call: &mut Call, setting: u32, argument: usize) -> Result {
    let value = call.arguments::<2>()[argument];
    call.process.options.insert((SETTINGS, setting), value);
    Ok(())
}

fn setting(call: &Call, setting: u32) -> u32 {
    call.process
        .options
        .get(&(SETTINGS, setting))
        .map_or(0, |&value| value as u32)
}

fn default_limit(limit: u64) -> Result<u64> {
    const DEFAULTS: [u64; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];
    Ok(*DEFAULTS.get(limit as u32 as usize).ok_or(INVALID_VALUE)?)
}

fn create_context(call: &mut Call, device_argument: usize) -> Result {
    require_device(call, device_argument)?;
    let context = call.put_handle(call.arguments::<1>()[0])?;
    call.thread.contexts.push(context);
    Ok(())
}

fn reset(call: &mut Call) -> Result {
    let _ = call.wait_for(None);
    let (origin, process) = (call.origin(), &mut *call.process);
    let lasting: Vec<u64> = process.modules.managed().collect();
    let starts: Vec<u64> = process
        .memory
        .all()
        .map(|allocation| allocation.range.start)
        .collect();
    for start in starts.into_iter().filter(|start| !lasting.contains(start)) {
        let removed = process.memory_mut().remove(start, origin.clone());
        if let Some(order) = removed.as_ref().and_then(super::memory::unmap) {
            call.thread.channel.order(order);
        }
    }
    process.modules = process.modules.as_registered();
    (process.streams, process.graphs, process.options) = Default::default();
    // Only a new process gets over a kernel's failure.
    process.failure = process.failure.and(Some(UNAVAILABLE));
    Ok(())
}
