//! Driver functions by name and version.

use super::{Api, FUNCTIONS, Table, without_version};
use crate::call::Call;
use crate::error::*;

pub const CALLS: Table = &[
    ("~cuGetProcAddress", |call| {
        let [name, out, version, flags] = call.arguments();
        require(look_up(call, [name, out, version, flags, 0])?, NOT_FOUND)
    }),
    (
        "~cuGetProcAddress_v2 ~cudaGetDriverEntryPointByVersion",
        |call| look_up(call, call.arguments()).map(drop),
    ),
    ("~cudaGetDriverEntryPoint", |call| {
        let [name, out, flags, status] = call.arguments();
        look_up(
            call,
            [
                name,
                out,
                super::devices::version(call).into(),
                flags,
                status,
            ],
        )
        .map(drop)
    }),
    ("~cuGetExportTable", refuse_private_interface),
];

const STUB_BYTES: u64 = 16;
const PER_THREAD_FLAG: u64 = 2;

fn look_up(call: &mut Call, [name, out, version, flags, status]: [u64; 5]) -> Result<bool> {
    const FOUND: u32 = 0;
    const UNKNOWN_NAME: u32 = 1;
    const TOO_OLD: u32 = 2;
    let name = call.guest().name(name)?;
    let is_per_thread = flags & PER_THREAD_FLAG != 0 || (flags == 0 && call.function.is_per_thread);
    let numbered = (0..).zip(FUNCTIONS.iter());
    let named: Vec<_> = numbered
        .filter(|(_, function)| {
            function.api == Api::Driver && without_version(function.name) == name
        })
        .collect();
    let fitting = named.iter().filter(|(_, function)| {
        function.since <= version as u32 && (is_per_thread || !function.is_per_thread)
    });
    let best = fitting.max_by_key(|(_, function)| function.symbol);
    call.put(
        out,
        best.map_or(0, |(number, _)| call.process.stubs + STUB_BYTES * number),
    )?;
    let result = match best {
        Some(_) => FOUND,
        None if named.is_empty() => UNKNOWN_NAME,
        None => TOO_OLD,
    };
    call.offer(status, result.to_le_bytes())?;
    Ok(best.is_some())
}

/// NVIDIA's own runtime starts by asking for the driver's undocumented functions.
fn refuse_private_interface(call: &mut Call) -> Result {
    let frames = call.guest().frames(call.request.frames());
    let file = frames.first().and_then(|frame| frame.file.file_name());
    let name = file.unwrap_or_default().to_string_lossy();
    // NVRTC asks too, for the driver's cache, and does without.
    if name.starts_with("libnvrtc") {
        return Err(NOT_SUPPORTED.into());
    }
    Err(Failure::Unsupported(format!(
        "`{name}` has CUDA's runtime linked in statically, so it cannot be replaced. \
         Link with `-cudart shared`, or in CMake set CMAKE_CUDA_RUNTIME_LIBRARY to `Shared` and use `CUDA::cudart`"
    )))
}
