//! From positions in the IR to places in the user's own code.

use crate::findings::{Location, Role};
use crate::names::{bare, demangle};
use crate::paths::shown;
use std::path::{Path, PathBuf};
use syncwise_analysis::{Step, StepKind};
use syncwise_ir::{Frame, Kernel, Pos};

const MAX_CALLS: usize = 3;
/// Where compilers keep their own headers, for PTX that came without its toolkit.
const TOOLKIT_MARKS: [&str; 8] = [
    "/bin/..//include/",
    "/bin/../targets/",
    "/include/cccl/",
    "/usr/include/",
    "/usr/local/cuda",
    "/lib/clang/",
    "/triton/language/",
    "-packages/torch/include/",
];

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
        let calls = frames.windows(2).take(MAX_CALLS).map(|pair| {
            self.location(
                Some(&pair[1]),
                format!("in this call of `{}`", bare(&demangle(pair[0].function))),
                Role::Call,
            )
        });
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
