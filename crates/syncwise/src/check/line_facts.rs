//! What the repairs need to know about each line of a kernel.

use super::Subject;
use crate::findings::Chain;
use crate::names::{demangle, member};
use crate::paths::tidy;
use crate::propose::Facts;
use std::path::Path;
use syncwise_analysis::{Explanation, Level};
use syncwise_ir::{Op, Pos};

impl Subject<'_> {
    pub fn chain(&self, pos: Pos) -> Chain {
        let frames = self.module.locator.user_frames(self.kernel, pos).0;
        frames
            .iter()
            .filter_map(|frame| Some((tidy(Path::new(frame.file?)), frame.line)))
            .collect()
    }

    pub fn line_facts(&self, explanation: &mut Explanation) -> Facts {
        let (function, mut facts) = (&self.kernel.function, Facts::new());
        for inst in function.values().map(|value| &function[value]) {
            let is_block_barrier =
                matches!(inst.op, Op::Barrier(_)) && function.constant(inst.args[1]) == Some(0);
            if is_block_barrier || matches!(inst.op, Op::ClusterWait { .. }) {
                let (frames, mut callee) = self.module.locator.user_frames(self.kernel, inst.pos);
                for (frame, (file, line)) in frames.iter().zip(self.chain(inst.pos)) {
                    let facts = facts.entry(file).or_default();
                    facts.functions.insert(member(&demangle(frame.function)));
                    let callees = facts.barriers.entry(line).or_default();
                    callees.extend(
                        callee
                            .replace(frame.function)
                            .map(|symbol| member(&demangle(symbol))),
                    );
                }
            }
        }
        for block in function
            .block_ids()
            .filter(|&block| function[block].end.condition().is_some())
        {
            let level = explanation.branch_level(block);
            for (file, line) in self.chain(function[block].end_pos).into_iter().take(1) {
                let facts = facts.entry(file).or_default();
                facts
                    .block_splits
                    .extend((level >= Level::Warp).then_some(line));
                facts
                    .warp_splits
                    .extend((level == Level::Thread).then_some(line));
            }
        }
        facts
    }
}
