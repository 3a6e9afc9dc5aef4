//! What each thread of the patched kernel did that other threads or the host could notice, and what it got back.

use crate::coverage::Visits;
use crate::stack::Stack;
use syncwise_ir::{Block, Kernel, Op, Source, Space, Special, Value, mask};
use syncwise_sim::{ActiveLanes, Executed, Launch, Observer};

/// A longer record is cut off, which keeps it within a few hundred MiB.
const MAX_EVENTS: usize = 1 << 22;

/// One instruction that a thread ran. Its operands, and then its results, are a run of the thread's words.
#[derive(Clone, Copy)]
struct Entry {
    inst: Value,
    first_word: u32,
    operand_count: u16,
}

#[derive(Clone, Copy)]
pub(crate) struct Event<'r> {
    pub inst: Value,
    pub operands: &'r [u64],
    /// By number.
    pub results: &'r [u64],
}

#[derive(Default)]
pub(crate) struct ThreadRecord {
    entries: Vec<Entry>,
    words: Vec<u64>,
    stack: Stack,
}

pub(crate) struct BlockRecord {
    pub index: [u32; 3],
    pub threads: Vec<ThreadRecord>,
}

pub(crate) struct Recorder<'k> {
    kernel: &'k Kernel,
    threads_per_block: usize,
    prints: bool,
    events: usize,
    /// By the simulator's number. `None` for a block that never started.
    pub blocks: Vec<Option<BlockRecord>>,
    /// The special registers that do not follow from the launch's shape.
    pub specials: Vec<(Special, u64)>,
    pub visits: Visits,
    /// The first instruction that ran although its effect or result is not modelled.
    pub unmodelled: Option<Value>,
}

/// Whether the memory at an address is the thread's own, or the launch's parameters.
pub(crate) fn is_private(address: u64) -> bool {
    matches!(Space::of(address), Space::Local | Space::Param)
}

/// Clears the bits of a stored value that never reach memory, and drops operands that only name lines of the source.
pub(crate) fn normalise(op: Op, operands: &mut Vec<u64>) {
    match op {
        Op::Store(access) => operands[1] &= mask(access.bytes.min(8) * 8),
        Op::AssertFailed => operands.clear(),
        _ => {}
    }
}

impl ThreadRecord {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn event(&self, place: usize) -> Event<'_> {
        let entry = self.entries[place];
        let end = self
            .entries
            .get(place + 1)
            .map_or(self.words.len(), |next| next.first_word as usize);
        let (operands, results) =
            self.words[entry.first_word as usize..end].split_at(entry.operand_count.into());
        Event {
            inst: entry.inst,
            operands,
            results,
        }
    }

    fn begin(&mut self, inst: Value, operands: &[u64]) {
        let first_word = self.words.len() as u32;
        self.entries.push(Entry {
            inst,
            first_word,
            operand_count: operands.len() as u16,
        });
        self.words.extend(operands);
    }

    /// Results that nothing reads are never shown, and count as zero.
    fn set_result(&mut self, number: usize, bits: u64) {
        if let Some(entry) = self.entries.last() {
            let place = entry.first_word as usize + usize::from(entry.operand_count) + number;
            self.words.resize(self.words.len().max(place + 1), 0);
            self.words[place] = bits;
        }
    }
}

impl<'k> Recorder<'k> {
    pub fn new(kernel: &'k Kernel, launch: &Launch) -> Recorder<'k> {
        Recorder {
            kernel,
            threads_per_block: launch.block.iter().product::<u32>() as usize,
            prints: kernel.ops().any(|op| op == Op::Printf),
            events: 0,
            blocks: Vec::new(),
            specials: Vec::new(),
            visits: Visits::new(kernel),
            unmodelled: None,
        }
    }

    pub fn is_cut_off(&self) -> bool {
        self.events > MAX_EVENTS
    }

    fn warp(&mut self, active: ActiveLanes) -> &mut [ThreadRecord] {
        let number = active.block_number as usize;
        if self.blocks.len() <= number {
            self.blocks.resize_with(number + 1, || None);
        }
        let block = self.blocks[number].get_or_insert_with(|| BlockRecord {
            index: active.block_index,
            threads: std::iter::repeat_with(ThreadRecord::default)
                .take(self.threads_per_block)
                .collect(),
        });
        &mut block.threads[32 * active.warp..]
    }

    fn note_special(&mut self, special: Special, executed: &Executed) {
        if self.specials.iter().all(|(known, _)| *known != special)
            && let (Some(result), Some(lane)) =
                (executed.result(), executed.threads.each_lane().next())
        {
            self.specials.push((special, result.bits(lane)));
        }
    }

    fn note_result(&mut self, number: usize, executed: &Executed) {
        let Some(result) = executed.result() else {
            return;
        };
        if result.unmodelled_lanes() != 0 {
            self.unmodelled.get_or_insert(executed.value);
        }
        let warp = self.warp(executed.threads);
        for lane in executed.threads.each_lane() {
            warp[lane].set_result(number, result.bits(lane));
        }
    }

    fn note_event(&mut self, executed: &Executed) {
        let (kernel, prints) = (self.kernel, self.prints);
        let inst = &kernel.function[executed.value];
        let arguments: Vec<_> = (0..inst.args.len())
            .filter_map(|place| executed.argument(place))
            .collect();
        let result = executed.result().filter(|_| inst.bits > 0);
        let mut is_modelled = !matches!(inst.op, Op::Unmodelled { .. })
            && result.is_none_or(|result| result.unmodelled_lanes() == 0);

        let warp = self.warp(executed.threads);
        let mut operands = Vec::new();
        for lane in executed.threads.each_lane() {
            let thread = &mut warp[lane];
            operands.clear();
            operands.extend(arguments.iter().map(|argument| argument.bits(lane)));
            match inst.op {
                Op::Store(access) if is_private(operands[0]) && prints => {
                    thread.stack.store(operands[0], access.bytes, operands[1]);
                    continue;
                }
                Op::Load(_) | Op::Store(_) if is_private(operands[0]) => continue,
                Op::Printf => match thread.stack.printed(kernel, operands[0], operands[1]) {
                    Some(printed) => operands = printed,
                    None => is_modelled = false,
                },
                op => normalise(op, &mut operands),
            }
            thread.begin(executed.value, &operands);
            thread.words.extend(result.map(|result| result.bits(lane)));
        }
        self.events += executed.threads.lanes.count_ones() as usize;
        if !is_modelled {
            self.unmodelled.get_or_insert(executed.value);
        }
    }
}

impl Observer for Recorder<'_> {
    fn enter_block(&mut self, threads: ActiveLanes, block: Block) {
        self.visits.enter(block);
        if block == Block::ENTRY {
            self.warp(threads);
        }
    }

    fn instruction(&mut self, executed: &Executed) {
        let op = self.kernel.function[executed.value].op;
        match op {
            Op::Alu(_) | Op::Phi => {}
            _ if self.is_cut_off() => {}
            Op::Result(number) => self.note_result(number.into(), executed),
            Op::Special(special) if op.effects().result != Source::Timing => {
                self.note_special(special, executed)
            }
            _ if op.is_pure() => {}
            _ => self.note_event(executed),
        }
    }
}
