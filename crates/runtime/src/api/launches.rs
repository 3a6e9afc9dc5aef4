//! Launching kernels and host functions.

use super::Table;
use super::kernels::{self, attribute};
use crate::call::Call;
use crate::error::*;
use crate::guest::{HOST_PAGE, halves};
use crate::work::{KernelLaunch, Work};
use std::sync::Arc;
use syncwise_ir::Param;
use syncwise_sim::Launch;

pub const CALLS: Table = &[
    (
        "cudaLaunchKernel __cudaLaunchKernel cudaLaunchCooperativeKernel",
        |call| {
            let [
                function,
                grid_xy,
                grid_z,
                block_xy,
                block_z,
                list,
                shared,
                stream,
            ] = call.arguments();
            let extents = |xy: u64, z: u64| [xy as u32, (xy >> 32) as u32, z as u32];
            let shape = Shape::new(
                call,
                extents(grid_xy, grid_z),
                extents(block_xy, block_z),
                shared,
            );
            launch(call, function, &shape, [list, 0], stream)
        },
    ),
    ("cuLaunchKernel cuLaunchCooperativeKernel", |call| {
        let [
            function,
            grid_x,
            grid_y,
            grid_z,
            x,
            y,
            z,
            shared,
            stream,
            list,
            extra,
        ] = call.arguments();
        let [grid, block] = [[grid_x, grid_y, grid_z], [x, y, z]]
            .map(|extents| extents.map(|extent| extent as u32));
        let shape = Shape::new(call, grid, block, (shared as u32).into());
        let extra = if shape.is_cooperative { 0 } else { extra };
        launch(call, function, &shape, [list, extra], stream)
    }),
    ("cudaLaunchKernelExC cuLaunchKernelEx", |call| {
        let [configuration, function, list, extra] = call.arguments();
        let (shape, stream) = read_configuration(call, configuration)?;
        let extra = if call.is_driver() { extra } else { 0 };
        launch(call, function, &shape, [list, extra], stream)
    }),
    ("cudaLaunchHostFunc cuLaunchHostFunc", |call| {
        let [stream, function, data] = call.arguments();
        require(function != 0, INVALID_VALUE)?;
        call.submit(stream, Work::Callback(function, [data, 0, 0]))
    }),
    ("cudaStreamAddCallback cuStreamAddCallback", |call| {
        let [stream, function, data] = call.arguments();
        require(function != 0, INVALID_VALUE)?;
        call.submit(
            stream,
            Work::Callback(function, [stream, SUCCESS.0.into(), data]),
        )
    }),
];

pub const COOPERATIVE: u32 = 2;

pub struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    pub dynamic_shared: u64,
    cluster: Option<[u32; 3]>,
    is_cooperative: bool,
    may_start_early: bool,
}

impl Shape {
    fn new(call: &Call, grid: [u32; 3], block: [u32; 3], dynamic_shared: u64) -> Shape {
        Shape {
            grid,
            block,
            dynamic_shared,
            cluster: None,
            is_cooperative: call.function.name.contains("Cooperative"),
            may_start_early: false,
        }
    }

    /// From six extents in a row.
    pub fn packed(call: &Call, words: [u64; 3], dynamic_shared: u64) -> Shape {
        let [[grid_x, grid_y], [grid_z, x], [y, z]] = words.map(halves);
        Shape::new(call, [grid_x, grid_y, grid_z], [x, y, z], dynamic_shared)
    }

    pub fn threads(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }
}

/// A `cudaLaunchConfig_t` or a `CUlaunchConfig`, and its stream.
pub fn read_configuration(call: &Call, address: u64) -> Result<(Shape, u64)> {
    const ATTRIBUTE_BYTES: u64 = 72;
    const CLUSTER: u32 = 4;
    const PROGRAMMATIC_SERIALIZATION: u32 = 6;
    const HINTS: [u32; 10] = [0, 1, 3, 5, 8, 9, 10, 11, 14, 16];
    let [a, b, c, shared, stream, attributes, count] = call.guest().words(address)?;
    let shared = if call.is_driver() {
        (shared as u32).into()
    } else {
        shared
    };
    let mut shape = Shape::packed(call, [a, b, c], shared);
    for index in 0..u64::from(count as u32) {
        let words: [u64; 3] = call
            .guest()
            .words(attributes.wrapping_add(index * ATTRIBUTE_BYTES))?;
        let [[id, _], [first, second], [third, _]] = words.map(halves);
        match id {
            COOPERATIVE => shape.is_cooperative = first != 0,
            CLUSTER => {
                shape.cluster = Some([first, second, third]).filter(|&cluster| cluster != [0; 3])
            }
            PROGRAMMATIC_SERIALIZATION => {
                shape.may_start_early = first != 0 && call.gpu().capability >= 90
            }
            _ if HINTS.contains(&id) => {}
            _ => return unsupported(format_args!("launch attribute {id}")),
        }
    }
    Ok((shape, stream))
}

pub fn cluster_of(call: &mut Call, function: u64, shape: &Shape) -> Result<[u32; 3]> {
    let mut fixed = [0; 3];
    for (number, extent) in (kernels::CLUSTER_WIDTH..).zip(&mut fixed) {
        *extent = attribute(call, function, number)?;
    }
    let fixed = Some(fixed).filter(|fixed| !fixed.contains(&0));
    let cluster = shape.cluster.or(fixed).unwrap_or([1; 3]);
    let blocks = cluster.into_iter().fold(1, u32::saturating_mul);
    let fits = blocks > 0 && blocks <= kernels::largest_cluster(call, function)?;
    require(
        fits && fixed.is_none_or(|fixed| fixed == cluster),
        INVALID_CLUSTER_SIZE,
    )?;
    Ok(cluster)
}

/// Each parameter's bytes, from a list of their addresses or from the driver's `extra`.
fn read_parameters(call: &Call, params: &[Param], [list, extra]: [u64; 2]) -> Result<Vec<Vec<u8>>> {
    const BUFFER_POINTER: u64 = 1;
    let guest = call.guest();
    let mut addresses = Vec::new();
    if list != 0 {
        addresses = guest.list(list, params.len() as u64)?;
    } else if !params.is_empty() {
        let [key, first, _, second] = guest.words(extra)?;
        let buffer = if key == BUFFER_POINTER { first } else { second };
        addresses.extend(
            params
                .iter()
                .map(|param| buffer.wrapping_add(param.offset.into())),
        );
    }
    let ranges = || {
        addresses
            .iter()
            .zip(params)
            .map(|(&start, param)| start..start.saturating_add(param.bytes.into()))
    };
    let start = ranges().map(|range| range.start).min().unwrap_or(0);
    let end = ranges().map(|range| range.end).max().unwrap_or(0);
    if end - start > HOST_PAGE {
        return ranges()
            .map(|range| guest.bytes(range.start, range.end - range.start))
            .collect();
    }
    // They usually lie together on the stack, where one read gets them all.
    let all = guest.bytes(start, end - start)?;
    Ok(ranges()
        .map(|range| all[(range.start - start) as usize..(range.end - start) as usize].into())
        .collect())
}

pub fn checked_launch(
    call: &mut Call,
    function: u64,
    shape: &Shape,
    parameters: [u64; 2],
) -> Result<Work> {
    let kernel = call.prepared(function)?;
    let [x, y, z] = shape.grid;
    let is_grid_valid = x.min(y).min(z) > 0 && x <= i32::MAX as u32 && y.max(z) <= 65535;
    let bad_shape = if call.is_runtime_12() {
        INVALID_CONFIGURATION
    } else {
        INVALID_VALUE
    };
    require(
        is_grid_valid && syncwise_sim::check_block(None, shape.block).is_ok(),
        bad_shape,
    )?;
    require(
        shape.dynamic_shared <= attribute(call, function, kernels::MAX_DYNAMIC_SHARED)?.into(),
        INVALID_VALUE,
    )?;
    let cluster = cluster_of(call, function, shape)?;
    require(
        (0..3).all(|axis| shape.grid[axis].is_multiple_of(cluster[axis])),
        INVALID_CLUSTER_SIZE,
    )?;
    if shape.is_cooperative {
        let room = kernels::occupancy(call, function, shape.threads(), shape.dynamic_shared)?
            * call.gpu().multiprocessors();
        require(
            x.saturating_mul(y).saturating_mul(z) <= room,
            COOPERATIVE_TOO_LARGE,
        )?;
    }
    let launch = Launch {
        cluster,
        dynamic_shared: shape.dynamic_shared as u32,
        params: read_parameters(call, &kernel.kernel().params, parameters)?,
        ..Launch::new(shape.grid, shape.block)
    };
    launch.check(kernel.kernel()).map_err(|_| INVALID_VALUE)?;
    Ok(Work::Kernel(Arc::new(KernelLaunch {
        function,
        kernel,
        launch,
        is_cooperative: shape.is_cooperative,
        may_start_early: shape.may_start_early,
    })))
}

fn launch(
    call: &mut Call,
    function: u64,
    shape: &Shape,
    parameters: [u64; 2],
    stream: u64,
) -> Result {
    let work = checked_launch(call, function, shape, parameters)?;
    call.submit(stream, work)
}
