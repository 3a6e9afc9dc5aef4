//! The registers and memory that can decide whether some loops ever end.
//!
//! A wait that counts its tries, or logs them, never repeats its whole state. It does repeat this part.

use crate::Launch;
use crate::compile::loops::{Slice, instructions, slice};
use rustc_hash::FxHashSet;
use std::ops::Range;
use syncwise_ir::memory::BUFFER_BITS;
use syncwise_ir::{Block, Group, Kernel, Loop, Op, Region, Target, Value};

#[derive(Default)]
pub(crate) struct Relevance {
    /// Of loops' headers.
    pub phis: FxHashSet<Value>,
    /// Generic addresses.
    pub memory: Vec<Range<u64>>,
    pub reads_clock: bool,
}

/// The blocks and values of one outermost loop that are known to matter, and the writes that may yet.
struct Seeds<'k> {
    outermost: &'k Loop,
    blocks: Vec<Block>,
    values: Vec<Value>,
    writes: Vec<(Value, Vec<Range<u64>>)>,
}

impl Relevance {
    /// `loops` are outermost ones. Their exits matter, and so does whatever writes what those read, and so on.
    pub fn new(kernel: &Kernel, launch: &Launch, loops: &[usize]) -> Relevance {
        let mut all: Vec<Seeds> = loops
            .iter()
            .map(|&id| Seeds::new(kernel, launch, &kernel.cfg.loops[id]))
            .collect();
        loop {
            let mut relevance = Relevance::default();
            for seeds in &all {
                let found = slice(
                    &kernel.function,
                    &kernel.cfg,
                    seeds.outermost,
                    seeds.blocks.clone(),
                    seeds.values.clone(),
                );
                relevance.add(kernel, launch, found);
            }
            relevance.merge_ranges();
            let mut has_grown = false;
            for seeds in &mut all {
                has_grown |= seeds.add_writes_to(kernel, &relevance);
            }
            if !has_grown {
                return relevance;
            }
        }
    }

    fn add(&mut self, kernel: &Kernel, launch: &Launch, slice: Slice) {
        self.phis
            .extend(slice.carried.iter().chain(&slice.inner_carried));
        self.reads_clock |= slice.reads_clock;
        for &read in slice.reads.iter().chain(&slice.other_reads) {
            if let Some(region) = kernel.function[read].op.effects().reads {
                self.memory.extend(addresses(kernel, launch, read, region));
            }
        }
    }

    fn merge_ranges(&mut self) {
        self.memory.sort_by_key(|range| range.start);
        self.memory.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
    }

    /// The relevant parts of some bytes, as offsets from their start.
    pub fn within(&self, start: u64, bytes: usize) -> impl Iterator<Item = Range<usize>> {
        let end = start + bytes as u64;
        let overlapping = self
            .memory
            .iter()
            .filter(move |range| range.start < end && start < range.end);
        overlapping.map(move |range| {
            (range.start.max(start) - start) as usize..(range.end.min(end) - start) as usize
        })
    }
}

impl<'k> Seeds<'k> {
    fn new(kernel: &Kernel, launch: &Launch, outermost: &'k Loop) -> Seeds<'k> {
        let function = &kernel.function;
        let mut seeds = Seeds {
            outermost,
            blocks: Vec::new(),
            values: Vec::new(),
            writes: Vec::new(),
        };
        for inner in kernel
            .cfg
            .loops
            .iter()
            .filter(|inner| outermost.contains(inner.header))
        {
            for &leaving in inner.exits.iter().flat_map(|&exit| &function[exit].preds) {
                if inner.contains(leaving) {
                    seeds.blocks.push(leaving);
                    seeds.values.extend(function[leaving].end.condition());
                }
            }
        }
        for value in instructions(function, outermost) {
            let (inst, effects) = (&function[value], function[value].op.effects());
            // Who meets whom always matters. What they exchange matters only if its result does.
            let steering_operands = match (inst.op, effects.meets) {
                (Op::Mbarrier(_) | Op::Async(_), _) => Some(inst.args.len()),
                (_, Some(Group::Block)) => Some(2),
                (_, Some(Group::Mask)) => Some(1),
                (_, meets) => meets.map(|_| 0),
            };
            if let Some(count) = steering_operands {
                seeds.blocks.push(inst.block);
                seeds.values.extend(&inst.args[..count]);
            }
            if let Some(region) = effects.writes {
                seeds
                    .writes
                    .push((value, addresses(kernel, launch, value, region)));
            }
        }
        seeds
    }

    /// Takes in the writes that may reach relevant memory, and says whether there were any.
    fn add_writes_to(&mut self, kernel: &Kernel, relevance: &Relevance) -> bool {
        let overlaps = |written: &Range<u64>| {
            relevance
                .memory
                .iter()
                .any(|read| read.start < written.end && written.start < read.end)
        };
        let mut has_grown = false;
        for (write, _) in self
            .writes
            .extract_if(.., |(_, ranges)| ranges.iter().any(overlaps))
        {
            self.blocks.push(kernel.function[write].block);
            // An atomic or a copy also hands on what it reads.
            self.values.push(write);
            has_grown = true;
        }
        has_grown
    }
}

/// All that an instruction may touch through one of its regions, in this launch.
fn addresses(kernel: &Kernel, launch: &Launch, site: Value, region: Region) -> Vec<Range<u64>> {
    let address = region
        .operand
        .map(|place| kernel.function[site].args[place]);
    let targets = address.map_or(&[][..], |address| kernel.pointers.targets(address));
    let (Some(address), [_, ..]) = (address, targets) else {
        return std::iter::once(0..u64::MAX).collect();
    };
    // One address of a matrix instruction stands for a row, and a copy's for more.
    let is_scalar = kernel.function[site].op.access().is_some() && targets.len() == 1;
    let extent = region
        .bytes
        .filter(|_| is_scalar)
        .map(|bytes| kernel.pointers.of(address).extent(bytes));
    let range_in = |target: &Target| {
        let (base, whole) = match *target {
            Target::Object(id) => {
                let object = &kernel.objects[id.index()];
                let dynamic = if object.is_dynamic {
                    launch.dynamic_shared.into()
                } else {
                    0
                };
                (
                    object.address,
                    object.address..object.address + object.bytes + dynamic,
                )
            }
            Target::Argument { index, offset } => {
                let pointer = launch.parameter_word(index, offset);
                let start = pointer >> BUFFER_BITS << BUFFER_BITS;
                (pointer, start..start.saturating_add(1 << BUFFER_BITS))
            }
            _ => return 0..u64::MAX,
        };
        extent.map_or(whole.clone(), |extent| {
            let at = |offset: i64| {
                base.saturating_add_signed(offset)
                    .clamp(whole.start, whole.end)
            };
            at(extent.low)..at(extent.high.saturating_add(1))
        })
    };
    targets.iter().map(range_in).collect()
}
