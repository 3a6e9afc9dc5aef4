//! The block shapes that a kernel is plausibly meant for.

use crate::Request;
use crate::inputs::Inputs;
use crate::probe::Probe;
use syncwise_ir::{Alu, IntOp, Op, Space, Special};

const MAX_SHAPES: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub block: [u32; 3],
    /// The kernel's text points to it. Otherwise it is merely common.
    pub is_implied: bool,
    /// It is known, or fills the launch bounds.
    pub is_bound: bool,
    /// A clean run says something: one warp hides what goes wrong between warps, unless the kernel is made for one.
    pub is_telling: bool,
}

/// The likeliest first.
pub(crate) fn plausible(request: &Request, inputs: &Inputs) -> Vec<Shape> {
    if !request.blocks.is_empty() {
        return request
            .blocks
            .iter()
            .map(|&block| Shape {
                block,
                is_implied: true,
                is_bound: true,
                is_telling: true,
            })
            .collect();
    }
    let kernel = request.kernel;
    // Code that reads all three axes mostly just numbers the threads.
    let is_flat = !inputs.thread_axes[1] || inputs.thread_axes[2];
    let (fitting, rows) = array_fits(request, inputs);
    let row_widths: Vec<u32> = rows
        .into_iter()
        .chain(request.widths.iter().copied())
        .chain([32])
        .collect();
    let mut implied: Vec<[u32; 3]> = Vec::new();
    if let Some(most) = kernel.max_threads {
        implied.extend(if is_flat {
            vec![[most, 1, 1]]
        } else {
            row_widths.iter().map(|&x| [x, most / x, 1]).collect()
        });
    }
    implied.extend(
        request
            .widths
            .iter()
            .filter(|_| is_flat)
            .map(|&x| [x, 1, 1]),
    );
    implied.extend(fitting);
    implied.extend(
        compared_with(request, Special::BlockDim(0))
            .filter(|x| is_flat && x % 32 == 0)
            .map(|x| [x, 1, 1]),
    );
    implied.extend(
        compared_with(request, Special::ThreadIdx(1))
            .filter(|&y| !is_flat && y > 1)
            .map(|y| [row_widths[0], y, 1]),
    );
    let common: Vec<[u32; 3]> = match is_flat {
        true => [128, 256, 64, 512, 32, 1024]
            .into_iter()
            .map(|x| [x, 1, 1])
            .chain(inputs.thread_axes[1].then_some([32, 2, 2]))
            .collect(),
        false => [4, 2, 8]
            .into_iter()
            .flat_map(|y| row_widths.iter().take(2).map(move |&x| [x, y, 1]))
            .chain([[16, 16, 1], [32, 32, 1], [8, 8, 1], [32, 1, 1], [128, 1, 1]])
            .collect(),
    };
    let needs_warpgroups = kernel
        .ops()
        .any(|op| matches!(op, Op::Matrix(matrix) if matrix.needs_warpgroup()));
    let mut shapes: Vec<Shape> = Vec::new();
    for (block, is_implied) in implied
        .into_iter()
        .map(|block| (block, true))
        .chain(common.into_iter().map(|block| (block, false)))
    {
        let is_covered = !request.proof.doubts.is_empty() || request.proof.requires.admits(block);
        if is_covered
            && (!needs_warpgroups || block.iter().product::<u32>().is_multiple_of(128))
            && syncwise_sim::check_block(Some(kernel), block).is_ok()
            && shapes.iter().all(|shape| shape.block != block)
        {
            let threads: u32 = block.iter().product();
            let is_bound = kernel.max_threads == Some(threads);
            let is_made_for_one =
                is_bound || request.widths.contains(&32) || !thinks_of_warps(request, inputs);
            shapes.push(Shape {
                block,
                is_implied,
                is_bound,
                is_telling: threads > 32 || (is_implied && is_made_for_one),
            });
        }
    }
    shapes.truncate(MAX_SHAPES);
    shapes
}

pub(crate) fn widest(request: &Request) -> Option<Shape> {
    let block = [request.kernel.max_threads.unwrap_or(1024), 1, 1];
    let is_covered = !request.proof.doubts.is_empty() || request.proof.requires.admits(block);
    is_covered.then_some(Shape {
        block,
        is_implied: false,
        is_bound: request.kernel.max_threads.is_some(),
        is_telling: true,
    })
}

pub(crate) fn compared_with<'r>(
    request: &'r Request,
    special: Special,
) -> impl Iterator<Item = u32> + 'r {
    let function = &request.kernel.function;
    function
        .values()
        .filter_map(move |value| match function.alu(value)? {
            (Alu::Compare(..), &[index, bound]) if function[index].op == Op::Special(special) => {
                function.constant(bound).map(|bound| bound.min(2048) as u32)
            }
            _ => None,
        })
}

/// Whether the kernel works out a warp or lane number from the thread's index.
fn thinks_of_warps(request: &Request, inputs: &Inputs) -> bool {
    let function = &request.kernel.function;
    function.values().any(|value| match function.alu(value) {
        Some((alu, &[index, constant])) if inputs.sources[index.index()].thread != 0 => matches!(
            (alu, function.constant(constant)),
            (Alu::Int(IntOp::Shr, _), Some(5))
                | (Alu::Int(IntOp::And, _), Some(31))
                | (
                    Alu::Int(IntOp::Div | IntOp::Rem, _) | Alu::Compare(..),
                    Some(32)
                )
        ),
        _ => false,
    })
}

/// The shapes whose threads just fill a shared array, and the row widths by which `threadIdx.y` is scaled.
fn array_fits(request: &Request, inputs: &Inputs) -> (Vec<[u32; 3]>, Vec<u32>) {
    let (kernel, function) = (request.kernel, &request.kernel.function);
    let scalars = vec![1; inputs.slots.len()];
    let (mut shapes, mut rows) = (Vec::new(), Vec::new());
    for inst in function.values().map(|value| &function[value]) {
        if let (Op::Alu(Alu::Int(op @ (IntOp::Mul | IntOp::Shl), _)), &[base, by]) =
            (inst.op, &inst.args[..])
            && function[base].op == Op::Special(Special::ThreadIdx(1))
        {
            rows.extend(
                function
                    .constant(by)
                    .map(|by| {
                        if op == IntOp::Shl {
                            1 << by.min(16)
                        } else {
                            by as u32
                        }
                    })
                    .filter(|width| (16..=256).contains(width)),
            );
        }
        let Some(object) = matches!(inst.op, Op::Store(_) | Op::Load(_))
            .then(|| kernel.pointers.object(inst.args[0]))
            .flatten()
            .map(|id| &kernel.objects[id.index()])
        else {
            continue;
        };
        if object.space != Space::Shared || object.is_dynamic || shapes.len() > 8 {
            continue;
        }
        let at = |thread| {
            Probe {
                kernel,
                inputs,
                scalars: &scalars,
                block: [32, 8, 1],
                grid: [1; 3],
                thread,
                block_index: [0; 3],
            }
            .value(inst.args[0], false)
        };
        let step = |thread| {
            at(thread)
                .zip(at([0; 3]))
                .map_or(0, |(there, start)| there.wrapping_sub(start) as u32)
        };
        let (across, down, bytes) = (step([1, 0, 0]), step([0, 1, 0]), object.bytes as u32);
        let is_linear = across > 0 && step([33, 0, 0]) == across.wrapping_mul(33);
        // An odd row length is padding against bank conflicts.
        let unpadded = |length: u32| {
            if length > 8 && length % 8 == 1 {
                length - 1
            } else {
                length
            }
        };
        let shape = match (across, down) {
            _ if !is_linear => continue,
            (_, 0) if !inputs.thread_axes[1] || inputs.thread_axes[2] => [bytes / across, 1, 1],
            (_, 0) => continue,
            _ if down > across => [unpadded(down / across), bytes / down, 1],
            _ => [bytes / across, unpadded(across / down), 1],
        };
        shapes.extend(
            (shape[0] * shape[1] >= 32
                && (shape[1] > 1 || down == 0)
                && (shape[1] > 1 || shape[0] % 32 == 0)
                && !shapes.contains(&shape))
            .then_some(shape),
        );
    }
    rows.truncate(1);
    (shapes, rows)
}
