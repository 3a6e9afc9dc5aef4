//! From positions in the IR to places in the user's own code.

use crate::findings::{Location, Role};
use crate::names::{bare, demangle, member};
use crate::paths::shown;
use std::path::{Path, PathBuf};
use syncwise_analysis::{Step, StepKind};
use syncwise_ir::{Frame, Kernel, Op, Pos, Special};
use syncwise_sim::Note;

const MAX_CALLS: usize = 3;
/// Where compilers keep their own headers, for PTX that came without its toolkit.
const TOOLKIT_MARKS: [&str; 9] = [
    "/syncwise-stand-in/",
    "/bin/..//include/",
    "/bin/../targets/",
    "/include/cccl/",
    "/usr/include/",
    "/usr/local/cuda",
    "/lib/clang/",
    "/triton/language/",
    "-packages/torch/include/",
];

/// A function that neither synchronises nor asks which thread runs it only does as its caller says.
fn knows_of_threads(kernel: &Kernel, function: &str) -> bool {
    let mut insts = kernel
        .function
        .values()
        .map(|value| &kernel.function[value]);
    insts.any(|inst| {
        let is_about_threads = inst.op.is_sync()
            || matches!(inst.op, Op::Special(Special::ThreadIdx(_) | Special::Lane));
        is_about_threads
            && kernel
                .frames(inst.pos)
                .any(|frame| frame.function == function)
    })
}

#[derive(Clone)]
pub struct Locator {
    /// The file that was compiled or read.
    pub unit: PathBuf,
    pub headers: Option<PathBuf>,
}

impl Locator {
    pub fn is_toolkit(&self, file: &str) -> bool {
        Path::new(file) != self.unit
            && (TOOLKIT_MARKS.iter().any(|mark| file.contains(mark))
                || self
                    .headers
                    .as_ref()
                    .is_some_and(|headers| Path::new(file).starts_with(headers)))
    }

    /// The frames in the user's code, innermost first, and the toolkit function that the first of them calls.
    pub fn user_frames<'k>(
        &self,
        kernel: &'k Kernel,
        pos: Pos,
    ) -> (Vec<Frame<'k>>, Option<&'k str>) {
        let frames: Vec<Frame> = kernel.frames(pos).collect();
        let is_users = |frame: &Frame| frame.file.is_none_or(|file| !self.is_toolkit(file));
        match frames.iter().position(is_users) {
            Some(first) => (
                frames[first..].iter().copied().filter(is_users).collect(),
                first.checked_sub(1).map(|inner| frames[inner].function),
            ),
            None => (
                frames
                    .iter()
                    .copied()
                    .skip_while(|frame| frame.file.is_some_and(|file| file.contains("intrinsics")))
                    .collect(),
                None,
            ),
        }
    }

    fn location(&self, frame: Option<&Frame>, label: String, role: Role) -> Location {
        let file = shown(
            frame
                .and_then(|frame| frame.file)
                .map_or(&self.unit, Path::new),
        );
        Location {
            file,
            line: frame.map_or(1, |frame| frame.line),
            column: frame.map_or(1, |frame| frame.column.max(1)),
            label,
            role,
        }
    }

    pub fn place(&self, kernel: &Kernel, pos: Pos, label: &str, role: Role) -> Location {
        self.chain(kernel, pos, label, role).swap_remove(0)
    }

    /// A place, then the calls that lead to it.
    pub fn chain(&self, kernel: &Kernel, pos: Pos, label: &str, role: Role) -> Vec<Location> {
        let (frames, callee) = self.user_frames(kernel, pos);
        let callee = callee
            .map(demangle)
            .filter(|name| name.starts_with("cub::") && role != Role::Origin);
        let label = callee.map_or(label.into(), |name| {
            format!("{label}, inside `{}`", bare(&name))
        });
        let calls = frames
            .windows(2)
            .take(MAX_CALLS)
            .map(|pair| self.call(&pair[1], &pair[0]));
        [self.location(frames.first(), label, role)]
            .into_iter()
            .chain(calls)
            .collect()
    }

    pub fn steps<'a>(
        &'a self,
        kernel: &'a Kernel,
        steps: &'a [Step],
    ) -> impl Iterator<Item = Location> {
        steps.iter().map(|step| {
            let role = match step.kind {
                StepKind::Condition => Role::Condition,
                StepKind::Origin | StepKind::Unmodelled => Role::Origin,
                StepKind::Write | StepKind::OtherSite => Role::Other,
            };
            self.place(kernel, step.pos, &step.label, role)
        })
    }

    /// A race's two accesses, then the helpers that make them, then the calls that lead to them.
    ///
    /// The accesses are shown in the function where their calls part ways, since that is where an order is missing.
    pub fn race(&self, kernel: &Kernel, notes: &[Note]) -> Vec<Location> {
        let outermost_first = |note: &Note| {
            self.user_frames(kernel, note.pos)
                .0
                .into_iter()
                .rev()
                .collect()
        };
        let chains: Vec<Vec<Frame>> = notes.iter().map(outermost_first).collect();
        let common = chains.iter().map(Vec::len).min().unwrap_or(0);
        let parts = |&depth: &usize| chains.iter().any(|chain| chain[depth] != chains[0][depth]);
        let mut depth = (0..common).find(parts).unwrap_or(common.saturating_sub(1));
        while depth > 0 && !knows_of_threads(kernel, chains[0][depth].function) {
            depth -= 1;
        }

        let (mut accesses, mut helpers, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        for ((note, chain), role) in notes.iter().zip(&chains).zip([Role::Site, Role::Other]) {
            let mut own = self.place(kernel, note.pos, &note.label, role);
            if let [shown, .., innermost] = chain.get(depth..).unwrap_or_default() {
                let name = demangle(innermost.function);
                let label = format!("{}, through `{}`", note.label, member(&name));
                helpers.push(Location {
                    label: "the access itself".into(),
                    role: Role::Other,
                    ..own
                });
                own = self.location(Some(shown), label, role);
            }
            accesses.push(own);
            for pair in chain.windows(2).take(depth).rev().take(MAX_CALLS) {
                calls.push(self.call(&pair[0], &pair[1]));
            }
        }
        [accesses, helpers, calls].concat()
    }

    fn call(&self, caller: &Frame, callee: &Frame) -> Location {
        let label = format!("in this call of `{}`", bare(&demangle(callee.function)));
        self.location(Some(caller), label, Role::Call)
    }

    /// The places of a fault that the simulator found.
    pub fn fault(&self, kernel: &Kernel, fault: &syncwise_sim::Fault) -> Vec<Location> {
        let roles = [Role::Site]
            .into_iter()
            .chain(std::iter::repeat(Role::Other));
        fault
            .notes()
            .iter()
            .zip(roles)
            .flat_map(|(note, role)| self.chain(kernel, note.pos, &note.label, role))
            .collect()
    }
}
