//! What the repairs need to know about each line of a kernel.

use super::Subject;
use crate::findings::Chain;
use crate::locate::Locator;
use crate::names::{demangle, member};
use crate::propose::{Facts, real_path};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use syncwise_analysis::{Explanation, Level};
use syncwise_ir::{
    Alu, Async, Collective, Frame, Inst, Kernel, Mbarrier, Op, Pos, Queue, Scope, Space,
};
use syncwise_source::{LineFacts, Mark};

/// A position, then the calls that lead to it, in the user's own files.
pub fn chain(locator: &Locator, kernel: &Kernel, pos: Pos) -> Chain {
    let frames = locator.user_frames(kernel, pos).0;
    frames
        .iter()
        .filter_map(|frame| Some((real_path(Path::new(frame.file?)), frame.line)))
        .collect()
}

/// The facts so far, by each file's name as the compiler spells it.
#[derive(Default)]
struct Collector<'k> {
    by_file: HashMap<&'k str, LineFacts>,
    names: HashMap<&'k str, FunctionName>,
}

struct FunctionName {
    /// As a call spells it.
    short: String,
    is_constructor: bool,
}

impl FunctionName {
    fn of(symbol: &str) -> FunctionName {
        let whole = demangle(symbol);
        let short = member(&whole);
        let class = whole
            .rsplit_once(&format!("::{short}"))
            .map(|(class, _)| member(class));
        FunctionName {
            is_constructor: class.as_ref() == Some(&short),
            short,
        }
    }
}

/// The marks that an instruction gives to every line which leads to it.
fn marks_of(kernel: &Kernel, inst: &Inst) -> Vec<Mark> {
    let space = inst.op.access().and_then(|access| {
        access
            .space
            .or_else(|| kernel.pointers.space(inst.args[0], &kernel.objects))
    });
    match inst.op {
        Op::Alu(Alu::Compare(_, ty, _)) if ty.is_float() => vec![Mark::FloatTest],
        Op::Atomic(..) if space != Some(Space::Shared) => vec![Mark::Effect, Mark::Atomic],
        Op::Fence(fence) if fence.scope >= Scope::Grid => vec![Mark::Effect, Mark::Fence],
        Op::Barrier(_)
        | Op::ClusterArrive { .. }
        | Op::Warp(Collective::Sync)
        | Op::Mbarrier(Mbarrier::Arrive { .. }) => vec![Mark::Effect, Mark::Signal],
        Op::Async(Async::Commit(Queue::Bulk | Queue::Matrix)) => vec![Mark::Effect, Mark::Commit],
        Op::Phi | Op::Result(_) => Vec::new(),
        op if op.is_pure() || space == Some(Space::Param) => Vec::new(),
        _ => vec![Mark::Effect],
    }
}

impl<'k> Collector<'k> {
    fn name(&mut self, symbol: &'k str) -> &FunctionName {
        self.names
            .entry(symbol)
            .or_insert_with(|| FunctionName::of(symbol))
    }

    fn file(&mut self, frame: &Frame<'k>) -> &mut LineFacts {
        self.by_file
            .entry(frame.file.unwrap_or_default())
            .or_default()
    }

    fn mark(&mut self, frame: &Frame<'k>, mark: Mark) {
        self.file(frame).marks.insert((mark, frame.line));
    }

    /// `callee` is the toolkit's function that the first frame calls.
    fn note_code(&mut self, frames: &[Frame<'k>], mut callee: Option<&'k str>, marks: &[Mark]) {
        for (depth, frame) in frames.iter().enumerate() {
            marks.iter().for_each(|&mark| self.mark(frame, mark));
            if depth > 0 {
                self.mark(frame, Mark::Call);
            }
            if let Some(symbol) = callee.replace(frame.function) {
                let name = self.name(symbol);
                if name.short.starts_with('~') {
                    self.mark(frame, Mark::Destructor);
                } else if name.is_constructor && marks.contains(&Mark::Effect) {
                    self.mark(frame, Mark::Constructor);
                }
            }
        }
    }

    fn note_barrier(&mut self, frames: &[Frame<'k>], mut callee: Option<&'k str>) {
        for frame in frames {
            let own = self.name(frame.function).short.clone();
            let called = callee
                .replace(frame.function)
                .map(|symbol| self.name(symbol).short.clone());
            let facts = self.file(frame);
            facts.functions.insert(own);
            facts.barriers.entry(frame.line).or_default().extend(called);
        }
    }
}

impl Subject<'_> {
    pub fn chain(&self, pos: Pos) -> Chain {
        chain(&self.module.locator, self.kernel, pos)
    }

    pub fn line_facts(&self, explanation: &mut Explanation) -> Facts {
        let (kernel, function) = (self.kernel, &self.kernel.function);
        let user_frames = |pos| self.module.locator.user_frames(kernel, pos);
        let mut collector = Collector::default();
        let mut seen = BTreeSet::new();
        for inst in function.values().map(|value| &function[value]) {
            let marks = marks_of(kernel, inst);
            if !matches!(inst.op, Op::Const(_)) && seen.insert((inst.pos, marks.clone())) {
                let (frames, callee) = user_frames(inst.pos);
                collector.note_code(&frames, callee, &marks);
            }
            let is_block_barrier =
                matches!(inst.op, Op::Barrier(_)) && function.constant(inst.args[1]) == Some(0);
            if is_block_barrier || matches!(inst.op, Op::ClusterWait { .. }) {
                let (frames, callee) = user_frames(inst.pos);
                collector.note_barrier(&frames, callee);
            }
        }
        for block in function
            .block_ids()
            .filter(|&block| function[block].end.condition().is_some())
        {
            let level = explanation.branch_level(block);
            let Some(frame) = user_frames(function[block].end_pos).0.first().copied() else {
                continue;
            };
            if level >= Level::Warp {
                collector.mark(&frame, Mark::SplitsBlock);
            }
            if level == Level::Thread {
                collector.mark(&frame, Mark::SplitsWarp);
            }
        }
        let mut facts: HashMap<PathBuf, LineFacts> = Facts::new();
        for (file, found) in collector.by_file {
            facts
                .entry(real_path(Path::new(file)))
                .or_default()
                .absorb(&found);
        }
        facts
    }
}
