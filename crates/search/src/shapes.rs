//! The block shapes that a kernel is plausibly meant for.

use crate::Request;
use crate::inputs::Inputs;
use crate::known::nearest_block;
use crate::probe::Probe;
use crate::trial::Searcher;
use syncwise_host::Part;
use syncwise_ir::{Alu, Group, IntOp, Op, Space, Special};

const MAX_SHAPES: usize = 10;
pub(crate) const WARPGROUP: u32 = 128;

/// Why a shape is tried, the best reason first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Known,
    /// It fills the launch bounds.
    Bound,
    /// The kernel's text points to it.
    Implied,
    Common,
    /// The host works it out from a size that is not round.
    Computed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub block: [u32; 3],
    pub origin: Origin,
    /// A clean run says something: one warp hides what goes wrong between warps, unless the kernel is made for one.
    pub is_telling: bool,
}

impl Shape {
    pub fn known(block: [u32; 3]) -> Shape {
        Shape {
            block,
            origin: Origin::Known,
            is_telling: true,
        }
    }

    pub fn is_implied(self) -> bool {
        self.origin <= Origin::Implied
    }
}

impl Searcher<'_> {
    /// Code that reads all three axes mostly just numbers the threads.
    fn is_flat(&self) -> bool {
        !self.inputs.thread_axes[1] || self.inputs.thread_axes[2]
    }

    fn implied_blocks(&self, fitting: Vec<[u32; 3]>, row_widths: &[u32]) -> Vec<[u32; 3]> {
        let request = self.request;
        let mut blocks = Vec::new();
        if self.is_flat() {
            let line = |x: u32| [x, 1, 1];
            blocks.extend(request.kernel.max_threads.map(line));
            blocks.extend(largest_barrier_count(request).map(line));
            blocks.extend(request.widths.iter().copied().map(line));
            blocks.extend(fitting);
            blocks.extend(
                compared_with(request, Special::BlockDim(0))
                    .filter(|x| x % 32 == 0)
                    .map(line),
            );
        } else {
            for most in request
                .kernel
                .max_threads
                .into_iter()
                .chain(largest_barrier_count(request))
            {
                blocks.extend(row_widths.iter().map(|&x| [x, most / x, 1]));
            }
            blocks.extend(fitting);
            let heights = compared_with(request, Special::ThreadIdx(1)).filter(|&y| y > 1);
            blocks.extend(heights.map(|y| [row_widths[0], y, 1]));
        }
        blocks
    }

    fn common_blocks(&self, row_widths: &[u32]) -> Vec<[u32; 3]> {
        let mut blocks = Vec::new();
        if self.is_flat() {
            blocks.extend([128, 256, 64, 512, 32, 1024].map(|x| [x, 1, 1]));
            blocks.extend(self.inputs.thread_axes[1].then_some([32, 2, 2]));
            if self.is_host_narrow {
                blocks.extend([16, 8, 4].map(|x| [x, 1, 1]));
            }
        } else {
            for y in [4, 2, 8] {
                blocks.extend(row_widths.iter().take(2).map(|&x| [x, y, 1]));
            }
            blocks.extend([[16, 16, 1], [32, 32, 1], [8, 8, 1], [32, 1, 1], [128, 1, 1]]);
        }
        blocks
    }

    /// The nearest shape that the host can make, if a GPU would launch it.
    fn shape(&self, wanted: [u32; 3], origin: Origin) -> Option<Shape> {
        let (request, kernel) = (self.request, self.request.kernel);
        let block = self.host.map_or(wanted, |host| nearest_block(host, wanted));
        syncwise_sim::check_block(Some(kernel), block).ok()?;
        // Where the host's checks cannot be solved for a width, it falls back to a few threads.
        let is_passed_on = self
            .host
            .is_some_and(|host| host.is_passed_on(Part::Block(0)));
        let is_narrow = block[0] < 32 && self.is_host_narrow;
        (!is_passed_on || is_narrow || block[0] >= wanted[0].min(32)).then_some(())?;
        let threads: u32 = block.iter().product();
        let origin = if kernel.max_threads == Some(threads) {
            Origin::Bound
        } else {
            origin
        };
        let needs_warpgroups = kernel
            .ops()
            .any(|op| op.effects().meets == Some(Group::Warpgroup));
        // A producer warp may stand beside whole warpgroups.
        let has_warpgroups =
            threads.is_multiple_of(WARPGROUP) || threads > WARPGROUP && origin <= Origin::Implied;
        let is_made_for_one = || {
            origin == Origin::Bound
                || request.widths.contains(&32)
                || !thinks_of_warps(request, self.inputs)
        };
        let is_telling =
            threads > 32 || is_narrow || origin <= Origin::Implied && is_made_for_one();
        (!needs_warpgroups || has_warpgroups).then_some(Shape {
            block,
            origin,
            is_telling,
        })
    }

    /// A guessed block that breaks a proof's conditions is taken to be the wrong guess.
    fn is_covered(&self, shape: &Shape) -> bool {
        !self.request.proof.doubts.is_empty() || self.request.proof.requires.admits(shape.block)
    }

    /// The likeliest first.
    pub fn plausible_shapes(&self) -> Vec<Shape> {
        let (fitting, rows) = array_fits(self.request, self.inputs);
        let row_widths = [&rows, self.request.widths, &[32]].concat();
        let implied = self
            .implied_blocks(fitting, &row_widths)
            .into_iter()
            .map(|block| (block, Origin::Implied));
        let common = self
            .common_blocks(&row_widths)
            .into_iter()
            .map(|block| (block, Origin::Common));
        let mut shapes: Vec<Shape> = Vec::new();
        for shape in implied
            .chain(common)
            .filter_map(|(block, origin)| self.shape(block, origin))
        {
            if shapes.iter().all(|other| other.block != shape.block) {
                shapes.push(shape);
            }
        }
        if self.host.is_none() || shapes.iter().any(|shape| self.is_covered(shape)) {
            shapes.retain(|shape| self.is_covered(shape));
        }
        if self.is_pipeline() {
            self.keep_pipeline_shape(&mut shapes);
        }
        shapes.truncate(MAX_SHAPES);
        shapes
    }

    /// A pipeline is made for one block: that of its launch bounds, or else the one that suits its roles best.
    fn keep_pipeline_shape(&self, shapes: &mut Vec<Shape>) {
        if let Some(&bound) = shapes.first().filter(|shape| shape.origin == Origin::Bound) {
            return *shapes = vec![bound];
        }
        let for_roles = self
            .role_blocks()
            .into_iter()
            .filter_map(|block| self.shape(block, Origin::Implied));
        let implied = shapes.iter().copied().filter(|shape| shape.is_implied());
        let all: Vec<Shape> = implied.chain(for_roles).collect();
        let likeliest = self.likeliest_block(all.iter().map(|shape| shape.block));
        if let Some(&shape) = all.iter().find(|shape| Some(shape.block) == likeliest) {
            // A block that lacks a role runs cleanly, and says nothing.
            let has_roles = !self.role_blocks().is_empty()
                && self
                    .request
                    .kernel
                    .ops()
                    .any(|op| op.signalled_mbarrier().is_some());
            shapes.retain(|other| other.block != shape.block && !has_roles);
            shapes.insert(0, shape);
        }
    }

    pub fn widest_shape(&self) -> Option<Shape> {
        let block = [self.request.kernel.max_threads.unwrap_or(1024), 1, 1];
        self.shape(block, Origin::Common)
            .filter(|shape| self.is_covered(shape))
    }

    /// The block at the host's own limit, as in `min(1024, width)`.
    pub fn largest_computed_shape(&self) -> Option<Shape> {
        let host = self.host.filter(|host| host.is_reachable())?;
        (!host.is_passed_on(Part::Block(0)) || self.is_host_narrow).then_some(())?;
        let most = Some(nearest_block(host, [4096, 1, 1])[0]).filter(|&most| most <= 1024)?;
        self.shape([most, 1, 1], Origin::Computed)
            .filter(|shape| shape.block == [most, 1, 1] && self.is_covered(shape))
    }

    /// Whether the host works the block out from an argument, so that each of its results is as likely as another.
    pub fn is_block_computed(&self) -> bool {
        let mut parts = (0..self.inputs.slots.len()).filter_map(|slot| self.host_part(slot));
        self.host.is_some_and(|host| {
            !host.is_passed_on(Part::Block(0))
                && parts.any(|part| host.is_passed_on(part) && host.relates(part, Part::Block(0)))
        })
    }

    /// Blocks that are no power of two or no whole warps, where the host cuts a size down to a block, as in `min(n, 256)`.
    pub fn ragged_shapes(&self) -> Vec<Shape> {
        let widths = [48, 96].into_iter().filter(|_| self.is_block_computed());
        let shapes = widths.filter_map(|x| self.shape([x, 1, 1], Origin::Computed));
        shapes
            .filter(|shape| !shape.block[0].is_power_of_two())
            .collect()
    }

    /// Whether threads meet in warps and never as a block.
    pub fn may_be_for_one_warp(&self) -> bool {
        let meets = |group| {
            self.request
                .kernel
                .ops()
                .any(|op| op.effects().meets == Some(group))
        };
        meets(Group::Mask) && !meets(Group::Block)
    }
}

/// The most threads that a barrier is told to wait for.
fn largest_barrier_count(request: &Request) -> Option<u32> {
    let function = &request.kernel.function;
    let barriers = function
        .values()
        .map(|value| &function[value])
        .filter(|inst| inst.op.effects().meets == Some(Group::Block));
    let counts = barriers.filter_map(|inst| function.constant(inst.args[1]));
    counts
        .filter(|count| (32..=1024).contains(count))
        .max()
        .map(|count| count as u32)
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

/// The shapes whose threads just fill a shared array, and the row width by which `threadIdx.y` is scaled.
fn array_fits(request: &Request, inputs: &Inputs) -> (Vec<[u32; 3]>, Vec<u32>) {
    let function = &request.kernel.function;
    let mut shapes = Vec::new();
    for inst in function.values().map(|value| &function[value]) {
        if shapes.len() < MAX_SHAPES
            && matches!(inst.op, Op::Store(_) | Op::Load(_))
            && let Some(shape) = filling_shape(request, inputs, inst.args[0])
            && !shapes.contains(&shape)
        {
            shapes.push(shape);
        }
    }
    let row_width = |value| {
        let (Alu::Int(op, _), &[row, by]) = function.alu(value)? else {
            return None;
        };
        let width = match (op, function[row].op) {
            (IntOp::Mul, Op::Special(Special::ThreadIdx(1))) => function.constant(by)?,
            (IntOp::Shl, Op::Special(Special::ThreadIdx(1))) => 1 << function.constant(by)?.min(16),
            _ => return None,
        };
        (16..=256).contains(&width).then_some(width as u32)
    };
    (
        shapes,
        Vec::from_iter(function.values().find_map(row_width)),
    )
}

/// An odd row length is padding against bank conflicts.
fn unpadded(length: u32) -> u32 {
    length - u32::from(length > 8 && length % 8 == 1)
}

/// The block whose threads, each at this address, just fill its shared array.
fn filling_shape(
    request: &Request,
    inputs: &Inputs,
    address: syncwise_ir::Value,
) -> Option<[u32; 3]> {
    let kernel = request.kernel;
    let object = &kernel.objects[kernel.pointers.object(address)?.index()];
    if object.space != Space::Shared || object.is_dynamic {
        return None;
    }
    let scalars = vec![1; inputs.slots.len()];
    let place = |thread| {
        let probe = Probe {
            kernel,
            inputs,
            scalars: &scalars,
            block: [32, 8, 1],
            grid: [1; 3],
            thread,
            block_index: [0; 3],
        };
        probe.value(address, false)
    };
    let start = place([0; 3])?;
    let step = |thread| place(thread).map_or(0, |there| there.wrapping_sub(start) as u32);
    let (across, down, bytes) = (step([1, 0, 0]), step([0, 1, 0]), object.bytes as u32);
    if across == 0 || step([33, 0, 0]) != across.wrapping_mul(33) {
        return None;
    }
    let [x, y] = match down {
        0 if inputs.thread_axes[1] && !inputs.thread_axes[2] => return None,
        0 => [bytes / across, 1],
        _ if down > across => [unpadded(down / across), bytes / down],
        _ => [bytes / across, unpadded(across / down)],
    };
    (x.saturating_mul(y) >= 32 && (y > 1 || down == 0 && x % 32 == 0)).then_some([x, y, 1])
}
