//! A graph's nodes and edges, one by one.

use super::Table;
use super::copies::{checked_copy, checked_fill, in_symbol, read_box};
use super::graphs::revision;
use super::launches::{COOPERATIVE, Shape, checked_launch};
use crate::call::Call;
use crate::error::*;
use crate::graph::Step;
use crate::guest::halves;
use crate::memory::Kind;
use crate::work::{Fill, Region, Transfer, Work};
use std::mem::discriminant;
use std::sync::Arc;

/// Reads a node's work from the arguments that describe it.
type Reader = fn(&mut Call, [u64; 5]) -> Result<Work>;

pub const CALLS: Table = &[
    (
        "cudaGraphAddKernelNode cuGraphAddKernelNode cuGraphAddKernelNode_v2",
        |call| add(call, kernel),
    ),
    ("cudaGraphAddMemcpyNode cuGraphAddMemcpyNode", |call| {
        add(call, copy_box)
    }),
    ("cudaGraphAddMemcpyNode1D", |call| add(call, copy_line)),
    ("cudaGraphAddMemcpyNodeToSymbol", |call| {
        add(call, |call, [symbol, from, bytes, offset, direction]| {
            let to = in_symbol(call, symbol, offset, bytes)?;
            copy_line(call, [to, from, bytes, direction, 0])
        })
    }),
    ("cudaGraphAddMemcpyNodeFromSymbol", |call| {
        add(call, |call, [to, symbol, bytes, offset, direction]| {
            let from = in_symbol(call, symbol, offset, bytes)?;
            copy_line(call, [to, from, bytes, direction, 0])
        })
    }),
    ("cudaGraphAddMemsetNode cuGraphAddMemsetNode", |call| {
        add(call, fill)
    }),
    ("cudaGraphAddHostNode cuGraphAddHostNode", |call| {
        add(call, callback)
    }),
    ("cudaGraphAddEmptyNode cuGraphAddEmptyNode", |call| {
        add(call, |_, _| Ok(Work::Nothing))
    }),
    (
        "cudaGraphAddChildGraphNode cuGraphAddChildGraphNode",
        |call| {
            add(call, |call, [graph, ..]| {
                Ok(Work::Child(Arc::new(call.plan(graph)?)))
            })
        },
    ),
    (
        "cudaGraphAddEventRecordNode cuGraphAddEventRecordNode",
        |call| {
            add(call, |call, [event, ..]| {
                call.event(event).map(|_| Work::Record(event))
            })
        },
    ),
    (
        "cudaGraphAddEventWaitNode cuGraphAddEventWaitNode",
        |call| {
            add(call, |call, [event, ..]| {
                call.event(event).map(|_| Work::Wait(event))
            })
        },
    ),
    ("cudaGraphAddMemAllocNode cuGraphAddMemAllocNode", |call| {
        add(call, allocation)
    }),
    ("cudaGraphAddMemFreeNode cuGraphAddMemFreeNode", |call| {
        add(call, |call, [address, ..]| {
            require(
                call.process.memory.kind_at(address) == Some(Kind::OfGraph),
                INVALID_VALUE,
            )
            .map(|()| Work::Free(address))
        })
    }),
    (
        "cudaGraphKernelNodeSetParams cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2",
        |call| set(call, kernel),
    ),
    (
        "cudaGraphMemcpyNodeSetParams cuGraphMemcpyNodeSetParams",
        |call| set(call, copy_box),
    ),
    ("cudaGraphMemcpyNodeSetParams1D", |call| {
        set(call, copy_line)
    }),
    (
        "cudaGraphMemsetNodeSetParams cuGraphMemsetNodeSetParams",
        |call| set(call, fill),
    ),
    (
        "cudaGraphHostNodeSetParams cuGraphHostNodeSetParams",
        |call| set(call, callback),
    ),
    (
        "cudaGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2",
        |call| set_in_instance(call, kernel),
    ),
    (
        "cudaGraphExecMemcpyNodeSetParams cuGraphExecMemcpyNodeSetParams",
        |call| set_in_instance(call, copy_box),
    ),
    ("cudaGraphExecMemcpyNodeSetParams1D", |call| {
        set_in_instance(call, copy_line)
    }),
    (
        "cudaGraphExecMemsetNodeSetParams cuGraphExecMemsetNodeSetParams",
        |call| set_in_instance(call, fill),
    ),
    (
        "cudaGraphExecHostNodeSetParams cuGraphExecHostNodeSetParams",
        |call| set_in_instance(call, callback),
    ),
    (
        "cudaGraphKernelNodeGetParams cuGraphKernelNodeGetParams cuGraphKernelNodeGetParams_v2",
        describe_kernel,
    ),
    ("cudaGraphNodeSetEnabled cuGraphNodeSetEnabled", |call| {
        let [_, _, is_enabled] = call.arguments();
        step(call).map(|step| step.is_enabled = is_enabled as u32 != 0)
    }),
    ("cudaGraphNodeGetType cuGraphNodeGetType", |call| {
        let [node, out] = call.arguments();
        let number = node_type(&call.process.graphs.node(node)?.work);
        call.put_int(out, number)
    }),
    ("cudaGraphGetNodes cuGraphGetNodes", |call| {
        list_nodes(call, false)
    }),
    ("cudaGraphGetRootNodes cuGraphGetRootNodes", |call| {
        list_nodes(call, true)
    }),
    (
        "cudaGraphGetEdges cudaGraphGetEdges_v2 cuGraphGetEdges cuGraphGetEdges_v2",
        list_edges,
    ),
    (
        "cudaGraphAddDependencies cudaGraphAddDependencies_v2 cuGraphAddDependencies cuGraphAddDependencies_v2",
        |call| change_edges(call, true),
    ),
    (
        "cudaGraphRemoveDependencies cudaGraphRemoveDependencies_v2 cuGraphRemoveDependencies cuGraphRemoveDependencies_v2",
        |call| change_edges(call, false),
    ),
    (
        "cudaGraphNodeGetDependencies cudaGraphNodeGetDependencies_v2 cuGraphNodeGetDependencies cuGraphNodeGetDependencies_v2",
        list_dependencies,
    ),
    ("cudaGraphDestroyNode cuGraphDestroyNode", destroy_node),
    (
        "cudaGraphKernelNodeGetAttribute cuGraphKernelNodeGetAttribute",
        |call| {
            let [node, attribute, out] = call.arguments();
            let Work::Kernel(work) = call.process.graphs.node(node)?.work.clone() else {
                return Err(INVALID_VALUE.into());
            };
            match attribute as u32 {
                COOPERATIVE => call.put_int(out, work.is_cooperative.into()),
                other => unsupported(format_args!("attribute {other} of a kernel node")),
            }
        },
    ),
];

fn add(call: &mut Call, read: Reader) -> Result {
    let [out, graph, after, count, rest @ ..] = call.arguments::<9>();
    let (after, work) = (call.guest().list(after, count)?, read(call, rest)?);
    let node = call.add_node(graph, after, work)?;
    call.put(out, node)
}

fn replace(old: &mut Work, new: Work) -> Result {
    require(discriminant(old) == discriminant(&new), INVALID_VALUE).map(|()| *old = new)
}

fn set(call: &mut Call, read: Reader) -> Result {
    let [node, rest @ ..] = call.arguments::<6>();
    let work = read(call, rest)?;
    replace(&mut call.process.graphs.node(node)?.work, work)
}

/// The one that the first two arguments name.
fn step<'c>(call: &'c mut Call) -> Result<&'c mut Step> {
    let [instance, node] = call.arguments();
    let steps = &mut Arc::make_mut(&mut call.instance(instance)?.plan).0;
    Ok(steps
        .iter_mut()
        .find(|step| step.node.handle == node)
        .ok_or(INVALID_VALUE)?)
}

fn set_in_instance(call: &mut Call, read: Reader) -> Result {
    let [_, _, rest @ ..] = call.arguments::<7>();
    let work = read(call, rest)?;
    replace(&mut step(call)?.node.work, work)
}

fn kernel(call: &mut Call, [parameters, ..]: [u64; 5]) -> Result<Work> {
    let [mut function, a, b, c, shared, list, extra] = call.guest().words(parameters)?;
    if function == 0 && revision(call, 1) == 2 {
        [function] = call.guest().words(parameters + 56)?;
    }
    checked_launch(
        call,
        function,
        &Shape::packed(call, [a, b, c], (shared as u32).into()),
        [list, extra],
    )
}

fn describe_kernel(call: &mut Call) -> Result {
    let [node, out] = call.arguments();
    let Work::Kernel(work) = call.process.graphs.node(node)?.work.clone() else {
        return Err(INVALID_VALUE.into());
    };
    let mut list = Vec::new();
    for param in &work.launch.params {
        list.extend(call.constant(param)?.to_le_bytes());
    }
    let extents = [
        &work.launch.grid[..],
        &work.launch.block,
        &[work.launch.dynamic_shared, 0],
    ]
    .concat();
    let mut bytes = work.function.to_le_bytes().to_vec();
    bytes.extend(extents.into_iter().flat_map(u32::to_le_bytes));
    bytes.extend(
        [call.constant(&list)?, 0]
            .map(u64::to_le_bytes)
            .as_flattened(),
    );
    call.guest().write(out, &bytes)
}

fn copy_box(call: &mut Call, [parameters, ..]: [u64; 5]) -> Result<Work> {
    let (transfer, direction) = read_box(call, parameters)?;
    checked_copy(call, transfer, direction)
}

fn copy_line(call: &mut Call, [to, from, bytes, direction, _]: [u64; 5]) -> Result<Work> {
    checked_copy(call, Transfer::line(to, from, bytes), direction)
}

fn fill(call: &mut Call, [parameters, ..]: [u64; 5]) -> Result<Work> {
    let [address, pitch, element, width, height] = call.guest().words(parameters)?;
    let [value, size] = halves(element).map(u64::from);
    require(matches!(size, 1 | 2 | 4), INVALID_VALUE)?;
    let to = Region::plane(address, pitch, [width.saturating_mul(size), height]);
    checked_fill(call, Fill { to, value, size })
}

fn callback(call: &mut Call, [parameters, ..]: [u64; 5]) -> Result<Work> {
    let [function, data] = call.guest().words(parameters)?;
    require(function != 0, INVALID_VALUE).map(|()| Work::Callback(function, [data, 0, 0]))
}

fn allocation(call: &mut Call, [parameters, ..]: [u64; 5]) -> Result<Work> {
    const SIZE_FIELD: u64 = 104;
    let [bytes] = call.guest().words(parameters.wrapping_add(SIZE_FIELD))?;
    require(bytes > 0, INVALID_VALUE)?;
    let address = super::memory::allocate(call, bytes, Kind::OfGraph, 0)?;
    call.put(parameters + SIZE_FIELD + 8, address)
        .map(|()| Work::Allocate(address))
}

/// A `cudaGraphNodeType`.
fn node_type(work: &Work) -> u32 {
    match work {
        Work::Kernel(_) | Work::Gemm(_) => 0,
        Work::Copy(_) => 1,
        Work::Fill(_) => 2,
        Work::Callback(..) => 3,
        Work::Child(_) | Work::Instance(_) => 4,
        Work::Nothing => 5,
        Work::Wait(_) => 6,
        Work::Record(_) => 7,
        Work::Allocate(_) => 10,
        Work::Free(_) => 11,
    }
}

/// With no list only the count is given. Otherwise the count comes in as the list's room.
fn put_lists(call: &Call, lists: &[(u64, Vec<u64>)], count: u64) -> Result {
    let [room] = call.guest().words(count)?;
    let all = lists[0].1.len() as u64;
    for (out, list) in lists.iter().filter(|(out, _)| *out != 0) {
        let padded = list
            .iter()
            .copied()
            .chain(std::iter::repeat(0))
            .take(room as usize);
        (0..)
            .zip(padded)
            .try_for_each(|(index, item)| call.put(out + 8 * index, item))?;
    }
    call.put(count, if lists[0].0 == 0 { all } else { all.min(room) })
}

fn list_nodes(call: &mut Call, only_roots: bool) -> Result {
    let [graph, out, count] = call.arguments();
    let nodes = call.process.graphs.nodes(graph)?.iter();
    let handles = nodes
        .filter(|node| !only_roots || node.after.is_empty())
        .map(|node| node.handle)
        .collect();
    put_lists(call, &[(out, handles)], count)
}

/// The graph, the lists of the edges' two ends, the list of their kinds, and the count.
fn edge_arguments(call: &Call) -> [u64; 5] {
    match call.arguments() {
        [graph, from, to, count, _] if revision(call, 2) == 1 => [graph, from, to, 0, count],
        all => all,
    }
}

fn list_edges(call: &mut Call) -> Result {
    let [graph, from, to, kinds, count] = edge_arguments(call);
    let nodes = call.process.graphs.nodes(graph)?.iter();
    let (starts, ends) = nodes
        .flat_map(|node| node.after.iter().map(|&other| (other, node.handle)))
        .unzip();
    put_lists(
        call,
        &[(from, starts), (to, ends), (kinds, Vec::new())],
        count,
    )
}

pub fn require_default_edges(call: &Call, kinds: u64, count: u64) -> Result {
    if kinds != 0
        && call
            .guest()
            .list(kinds, count)?
            .iter()
            .any(|&kind| kind != 0)
    {
        return unsupported("an edge of a graph that is not of the default kind");
    }
    Ok(())
}

fn change_edges(call: &mut Call, adds: bool) -> Result {
    let [graph, from, to, kinds, count] = edge_arguments(call);
    require_default_edges(call, kinds, count)?;
    for (start, end) in call
        .guest()
        .list(from, count)?
        .into_iter()
        .zip(call.guest().list(to, count)?)
    {
        call.process.graphs.require_within(graph, &[start, end])?;
        let after = &mut call.process.graphs.node(end)?.after;
        require(
            start != end && after.contains(&start) != adds,
            INVALID_VALUE,
        )?;
        after.retain(|&other| other != start);
        after.extend(adds.then_some(start));
    }
    Ok(())
}

fn destroy_node(call: &mut Call) -> Result {
    let [handle] = call.arguments();
    let graph = call
        .process
        .graphs
        .owners
        .remove(&handle)
        .ok_or(INVALID_VALUE)?;
    let nodes = call.process.graphs.nodes(graph)?;
    nodes.retain(|node| node.handle != handle);
    nodes
        .iter_mut()
        .for_each(|node| node.after.retain(|&other| other != handle));
    Ok(())
}

fn list_dependencies(call: &mut Call) -> Result {
    let [node, out, kinds, count] = match call.arguments() {
        [node, out, count, _] if revision(call, 2) == 1 => [node, out, 0, count],
        all => all,
    };
    let after = call.process.graphs.node(node)?.after.clone();
    put_lists(call, &[(out, after), (kinds, Vec::new())], count)
}
