//! A kernel's attributes, and how many of its blocks fit the device.

use super::Table;
use super::launches::read_configuration;
use crate::call::Call;
use crate::error::*;
use crate::gpu::REGISTERS;
use syncwise_ir::Space;

/// Values of `CUfunction_attribute`, which the runtime's agree with.
pub const MAX_THREADS: u32 = 0;
const SHARED_BYTES: u32 = 1;
const CONST_BYTES: u32 = 2;
const LOCAL_BYTES: u32 = 3;
const REGISTER_COUNT: u32 = 4;
const PTX_VERSION: u32 = 5;
const BINARY_VERSION: u32 = 6;
pub const MAX_DYNAMIC_SHARED: u32 = 8;
const CARVEOUT: u32 = 9;
const CLUSTER_IS_FIXED: u32 = 10;
pub const CLUSTER_WIDTH: u32 = 11;
const CLUSTER_DEPTH: u32 = 13;
const ALLOWS_LARGE_CLUSTERS: u32 = 14;
const LAST: u32 = 15;

pub const CALLS: Table = &[
    ("cudaFuncGetAttributes", describe),
    ("cuFuncGetAttribute ~cuKernelGetAttribute", |call| {
        let [out, number, function] = call.arguments();
        let value = attribute(call, function, number as u32)?;
        call.put_int(out, value)
    }),
    (
        "cudaFuncSetAttribute cuFuncSetAttribute cudaKernelSetAttributeForDevice",
        |call| set_attribute(call, call.arguments()),
    ),
    ("~cuKernelSetAttribute", |call| {
        let [number, value, function] = call.arguments();
        set_attribute(call, [function, number, value])
    }),
    (
        "cudaFuncSetCacheConfig cuFuncSetCacheConfig ~cuKernelSetCacheConfig cudaFuncSetSharedMemConfig cuFuncSetSharedMemConfig",
        |call| call.entry(call.arguments::<1>()[0]).map(drop),
    ),
    ("cuFuncLoad", |call| {
        call.prepared(call.arguments::<1>()[0]).map(drop)
    }),
    ("cudaFuncGetName cuFuncGetName ~cuKernelGetName", |call| {
        let [out, function] = call.arguments();
        let name = call.entry(function)?.symbol.clone();
        let address = call.constant(name.as_bytes())?;
        call.put(out, address)
    }),
    (
        "cudaFuncGetParamInfo cuFuncGetParamInfo ~cuKernelGetParamInfo",
        |call| {
            let [function, index, offset, size] = call.arguments();
            let kernel = call.prepared(function)?;
            let param = kernel
                .kernel()
                .params
                .get(index as usize)
                .ok_or(INVALID_VALUE)?;
            call.offer(offset, u64::from(param.offset).to_le_bytes())?;
            call.offer(size, u64::from(param.bytes).to_le_bytes())
        },
    ),
    (
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags \
         cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
        |call| {
            let [out, function, threads, dynamic] = call.arguments();
            require(threads as i32 > 0, INVALID_VALUE)?;
            let blocks = occupancy(call, function, threads as u32, dynamic)?;
            call.put_int(out, blocks)
        },
    ),
    (
        "cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags",
        best_block,
    ),
    (
        "cudaOccupancyAvailableDynamicSMemPerBlock cuOccupancyAvailableDynamicSMemPerBlock",
        |call| {
            let [out, function, blocks] = call.arguments();
            let share = call
                .gpu()
                .get("MaxSharedMemoryPerMultiprocessor")
                .checked_div(blocks as u32);
            let taken = attribute(call, function, SHARED_BYTES)?
                + call.gpu().get("ReservedSharedMemoryPerBlock");
            let allowed = attribute(call, function, MAX_DYNAMIC_SHARED)?;
            call.put(
                out,
                share
                    .ok_or(INVALID_VALUE)?
                    .saturating_sub(taken)
                    .min(allowed)
                    .into(),
            )
        },
    ),
    (
        "cudaOccupancyMaxPotentialClusterSize cuOccupancyMaxPotentialClusterSize",
        |call| {
            let [out, function] = call.arguments();
            let blocks = largest_cluster(call, function)?;
            call.put_int(out, blocks)
        },
    ),
    (
        "cudaOccupancyMaxActiveClusters cuOccupancyMaxActiveClusters",
        |call| {
            let [out, function, configuration] = call.arguments();
            let shape = read_configuration(call, configuration)?.0;
            let size = super::launches::cluster_of(call, function, &shape)?
                .iter()
                .product::<u32>();
            let blocks = occupancy(call, function, shape.threads(), shape.dynamic_shared)?;
            call.put_int(out, blocks * call.gpu().multiprocessors() / size)
        },
    ),
];

pub fn attribute(call: &mut Call, function: u64, number: u32) -> Result<u32> {
    if let Some(&set) = call.entry(function)?.attributes.get(&number) {
        return Ok(set);
    }
    let prepared = call.prepared(function)?;
    let (kernel, bytes_in) = (prepared.kernel(), |space| prepared.bytes_in(space) as u32);
    let required_threads = kernel.required_block.map(|block| block.iter().product());
    Ok(match number {
        MAX_THREADS => kernel
            .max_threads
            .or(required_threads)
            .unwrap_or(1024)
            .min(1024),
        SHARED_BYTES => bytes_in(Space::Shared),
        CONST_BYTES => bytes_in(Space::Const),
        LOCAL_BYTES => bytes_in(Space::Local),
        REGISTER_COUNT => REGISTERS,
        PTX_VERSION => prepared.module.architecture(),
        BINARY_VERSION => call.gpu().capability,
        MAX_DYNAMIC_SHARED => call
            .gpu()
            .get("MaxSharedMemoryPerBlock")
            .saturating_sub(bytes_in(Space::Shared)),
        CARVEOUT => u32::MAX,
        CLUSTER_IS_FIXED => kernel.required_cluster.is_some().into(),
        CLUSTER_WIDTH..=CLUSTER_DEPTH => {
            kernel.required_cluster.unwrap_or_default()[(number - CLUSTER_WIDTH) as usize]
        }
        _ if number <= LAST => 0,
        _ => return Err(INVALID_VALUE.into()),
    })
}

fn set_attribute(call: &mut Call, [function, number, value]: [u64; 3]) -> Result {
    let (number, value) = (number as u32, value as u32);
    require((MAX_DYNAMIC_SHARED..=LAST).contains(&number), INVALID_VALUE)?;
    if number == MAX_DYNAMIC_SHARED {
        let shared = attribute(call, function, SHARED_BYTES)?.saturating_add(value);
        require(
            shared <= call.gpu().get("MaxSharedMemoryPerBlockOptin"),
            INVALID_VALUE,
        )?;
    }
    call.entry(function)?.attributes.insert(number, value);
    Ok(())
}

/// Fills a `cudaFuncAttributes`.
fn describe(call: &mut Call) -> Result {
    let ([out, function], mut bytes) = (call.arguments(), Vec::new());
    for number in [SHARED_BYTES, CONST_BYTES, LOCAL_BYTES] {
        bytes.extend(u64::from(attribute(call, function, number)?).to_le_bytes());
    }
    for number in [MAX_THREADS]
        .into_iter()
        .chain(REGISTER_COUNT..=CLUSTER_DEPTH)
        .chain([LAST, ALLOWS_LARGE_CLUSTERS])
    {
        bytes.extend(attribute(call, function, number)?.to_le_bytes());
    }
    call.guest().write(out, &bytes)
}

/// Blocks for each multiprocessor.
pub fn occupancy(call: &mut Call, function: u64, threads: u32, dynamic: u64) -> Result<u32> {
    if threads > attribute(call, function, MAX_THREADS)?
        || dynamic > attribute(call, function, MAX_DYNAMIC_SHARED)?.into()
    {
        return Ok(0);
    }
    let shared = dynamic + u64::from(attribute(call, function, SHARED_BYTES)?);
    Ok(call.gpu().occupancy(threads, shared))
}

pub fn largest_cluster(call: &mut Call, function: u64) -> Result<u32> {
    Ok(match attribute(call, function, ALLOWS_LARGE_CLUSTERS)? {
        _ if call.gpu().get("ClusterLaunch") == 0 => 1,
        0 => 8,
        _ => 16,
    })
}

/// The largest block among those that fill a multiprocessor best.
fn best_block(call: &mut Call) -> Result {
    let [
        grid_out,
        block_out,
        function,
        shared_of_block,
        dynamic,
        limit,
    ] = call.arguments();
    if shared_of_block != 0 {
        return unsupported("a function that gives each block size its shared memory");
    }
    let most = attribute(call, function, MAX_THREADS)?;
    let most = if limit as u32 == 0 {
        most
    } else {
        most.min(limit as u32)
    };
    let (mut best_blocks, mut best_threads) = (0, 0);
    for threads in (1..=most.div_ceil(32))
        .rev()
        .map(|warps| most.min(32 * warps))
    {
        let blocks = occupancy(call, function, threads, dynamic)?;
        if blocks * threads > best_blocks * best_threads {
            (best_blocks, best_threads) = (blocks, threads);
        }
    }
    call.put_int(grid_out, best_blocks * call.gpu().multiprocessors())?;
    call.put_int(block_out, best_threads)
}
