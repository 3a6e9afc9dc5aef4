//! Whole graphs: capturing, instantiating, updating and launching.

use super::Table;
use crate::call::Call;
use crate::error::*;
use crate::graph::{Instance, RELAXED, Recording};
use crate::streams::{Capture, LEGACY};
use crate::work::Work;
use std::mem::discriminant;
use std::sync::Arc;

pub const CALLS: Table = &[
    ("cudaGraphCreate cuGraphCreate", |call| {
        let graph = create(call);
        call.put(call.arguments::<1>()[0], graph)
    }),
    ("cudaGraphDestroy cuGraphDestroy", |call| {
        call.process
            .graphs
            .destroy(call.request.arguments::<1>()[0])
    }),
    ("cudaGraphClone cuGraphClone", clone),
    (
        "cudaStreamBeginCapture cuStreamBeginCapture_v2",
        begin_capture,
    ),
    ("cudaStreamEndCapture cuStreamEndCapture", end_capture),
    ("cudaStreamIsCapturing cuStreamIsCapturing", |call| {
        let [stream, status] = call.arguments();
        describe_capture(call, [stream, status, 0, 0, 0, 0, 0])
    }),
    (
        "cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v2 cudaStreamGetCaptureInfo_v3 \
         cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v2 cuStreamGetCaptureInfo_v3",
        |call| {
            let [stream, status, id, graph, nodes, sixth, count] = call.arguments();
            match revision(call, 3) {
                1 => describe_capture(call, [stream, status, id, 0, 0, 0, 0]),
                2 => describe_capture(call, [stream, status, id, graph, nodes, 0, sixth]),
                _ => describe_capture(call, [stream, status, id, graph, nodes, sixth, count]),
            }
        },
    ),
    (
        "cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2 \
         cuStreamUpdateCaptureDependencies cuStreamUpdateCaptureDependencies_v2",
        update_capture,
    ),
    (
        "~cudaThreadExchangeStreamCaptureMode ~cuThreadExchangeStreamCaptureMode",
        |call| {
            let [address] = call.arguments();
            let mode = call.guest().int(address)?;
            let old = std::mem::replace(&mut call.thread.capture_mode, mode);
            call.put_int(address, old)
        },
    ),
    (
        "cudaGraphInstantiate cudaGraphInstantiateWithFlags cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags",
        instantiate,
    ),
    (
        "cudaGraphInstantiateWithParams cuGraphInstantiateWithParams",
        |call| {
            instantiate(call)?;
            // No node is at fault, and the result is success.
            call.guest()
                .write(call.arguments::<3>()[2].wrapping_add(16), &[0; 12])
        },
    ),
    ("cudaGraphExecDestroy cuGraphExecDestroy", |call| {
        let [instance] = call.arguments();
        require(
            call.process.graphs.instances.remove(&instance).is_some(),
            INVALID_VALUE,
        )
    }),
    ("cudaGraphUpload cuGraphUpload", |call| {
        call.instance(call.arguments::<1>()[0]).map(drop)
    }),
    ("cudaGraphLaunch cuGraphLaunch", |call| {
        let [instance, stream] = call.arguments();
        call.instance(instance)?;
        call.submit(stream, Work::Instance(instance))
    }),
    ("cudaGraphExecUpdate cuGraphExecUpdate_v2", update),
];

impl Call<'_> {
    pub fn instance(&mut self, handle: u64) -> Result<&mut Instance> {
        Ok(self
            .process
            .graphs
            .instances
            .get_mut(&handle)
            .ok_or(INVALID_VALUE)?)
    }
}

/// The N of a name's `_vN`. CUDA 13's runtime gave the plain name to the `latest`.
pub fn revision(call: &Call, latest: u32) -> u32 {
    match call.function.name.rsplit_once("_v") {
        Some((_, number)) => number.parse().unwrap_or(1),
        None if call.is_driver() || call.is_runtime_12() => 1,
        None => latest,
    }
}

fn create(call: &mut Call) -> u64 {
    let graph = call.process.new_handle();
    call.process.graphs.all.insert(graph, Vec::new());
    graph
}

fn clone(call: &mut Call) -> Result {
    let [out, original] = call.arguments();
    let (plan, graph) = (call.plan(original)?, create(call));
    let mut handles = Vec::new();
    for step in plan.0 {
        let after = step.after.iter().map(|&place| handles[place]).collect();
        let handle = call.add_node(graph, after, step.node.work)?;
        call.process.graphs.node(handle)?.origin = step.node.origin;
        handles.push(handle);
    }
    call.put(out, graph)
}

fn begin_capture(call: &mut Call) -> Result {
    let [stream, mode] = call.arguments();
    let stream = call.resolve(stream)?;
    require(stream != LEGACY, CAPTURE_UNSUPPORTED)?;
    require(mode as u32 <= RELAXED, INVALID_VALUE)?;
    require(call.stream(stream)?.capture.is_none(), ILLEGAL_STATE)?;
    let graph = create(call);
    let recording = Recording {
        stream,
        mode: mode as u32,
        thread: std::thread::current().id(),
        is_invalidated: false,
    };
    call.process.graphs.recordings.insert(graph, recording);
    call.stream(stream)?.capture = Some(Capture {
        graph,
        after: Vec::new(),
    });
    Ok(())
}

fn end_capture(call: &mut Call) -> Result {
    let [stream, out] = call.arguments();
    let stream = call.resolve(stream)?;
    let Capture { graph, after } = call.stream(stream)?.capture.clone().ok_or(ILLEGAL_STATE)?;
    let graphs = &mut call.process.graphs;
    require(
        graphs
            .recordings
            .get(&graph)
            .is_some_and(|found| found.stream == stream),
        CAPTURE_UNMATCHED,
    )?;
    let is_invalidated = graphs
        .recordings
        .remove(&graph)
        .is_some_and(|found| found.is_invalidated);
    for stream in call.process.streams.all.values_mut() {
        stream.capture.take_if(|capture| capture.graph == graph);
    }
    let nodes = graphs.nodes(graph)?;
    let followed: rustc_hash::FxHashSet<&u64> = nodes
        .iter()
        .flat_map(|node| &node.after)
        .chain(&after)
        .collect();
    let is_joined = nodes.iter().all(|node| followed.contains(&node.handle));
    if is_joined && !is_invalidated {
        return call.put(out, graph);
    }
    graphs.destroy(graph)?;
    call.put(out, 0)?;
    Err(if is_invalidated {
        CAPTURE_INVALIDATED
    } else {
        CAPTURE_UNJOINED
    }
    .into())
}

fn describe_capture(
    call: &mut Call,
    [stream, status, id, graph, nodes, edges, count]: [u64; 7],
) -> Result {
    let Some(capture) = call.stream(stream)?.capture.clone() else {
        return call.put_int(status, 0);
    };
    call.put_int(
        status,
        if call.process.graphs.require_valid(&capture).is_ok() {
            1
        } else {
            2
        },
    )?;
    call.offer(id, capture.graph.to_le_bytes())?;
    call.offer(graph, capture.graph.to_le_bytes())?;
    call.offer(count, capture.after.len().to_le_bytes())?;
    let handles: Vec<u8> = capture
        .after
        .iter()
        .flat_map(|node| node.to_le_bytes())
        .collect();
    // Each edge is of the default kind, which is eight zeros.
    for (out, list) in [(edges, vec![0; handles.len()]), (nodes, handles)] {
        if out != 0 {
            let address = call.constant(&list)?;
            call.put(out, address)?;
        }
    }
    Ok(())
}

fn update_capture(call: &mut Call) -> Result {
    const REPLACE: u32 = 1;
    let [stream, nodes, kinds, count, flags] = match call.arguments() {
        [stream, nodes, count, flags, _] if revision(call, 2) == 1 => {
            [stream, nodes, 0, count, flags]
        }
        all => all,
    };
    super::nodes::require_default_edges(call, kinds, count)?;
    let nodes = call.guest().list(nodes, count)?;
    let mut capture = call.stream(stream)?.capture.clone().ok_or(ILLEGAL_STATE)?;
    call.process.graphs.require_within(capture.graph, &nodes)?;
    capture
        .after
        .retain(|node| flags as u32 != REPLACE && !nodes.contains(node));
    capture.after.extend(nodes);
    call.stream(stream)?.capture = Some(capture);
    Ok(())
}

fn instantiate(call: &mut Call) -> Result {
    /// A graph that frees its memory at each launch cannot also be launched from the device.
    const AUTO_FREE_AND_DEVICE_LAUNCH: u64 = 1 | 4;
    let [out, graph, flags] = call.arguments();
    if call.function.name.ends_with("Flags") || call.function.name == "cudaGraphInstantiate" {
        require(
            flags & AUTO_FREE_AND_DEVICE_LAUNCH != AUTO_FREE_AND_DEVICE_LAUNCH,
            INVALID_VALUE,
        )?;
    }
    let instance = Instance {
        plan: Arc::new(call.plan(graph)?),
        clock: Default::default(),
    };
    let handle = call.put_handle(out)?;
    call.process.graphs.instances.insert(handle, instance);
    Ok(())
}

fn update(call: &mut Call) -> Result {
    const TOPOLOGY_CHANGED: u64 = 2;
    const NODE_TYPE_CHANGED: u64 = 3;
    let [instance, graph, info] = call.arguments();
    let new = call.plan(graph)?.0;
    let old = &mut Arc::make_mut(&mut call.instance(instance)?.plan).0;
    let pairs = || old.iter().zip(&new);
    let mut result = 0;
    if old.len() != new.len() || pairs().any(|(old, new)| old.after != new.after) {
        result = TOPOLOGY_CHANGED;
    } else if pairs().any(|(old, new)| discriminant(&old.node.work) != discriminant(&new.node.work))
    {
        result = NODE_TYPE_CHANGED;
    } else {
        for (old, new) in old.iter_mut().zip(new) {
            (old.node.work, old.node.origin) = (new.node.work, new.node.origin);
        }
    }
    call.offer(info, [result, 0, 0].map(u64::to_le_bytes).as_flattened())?;
    require(result == 0, UPDATE_FAILED)
}
