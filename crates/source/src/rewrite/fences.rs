//! Mends a hand-over between blocks that an atomic announces, as in a reduction that the last block finishes.

use super::syntax::*;
use super::writer::{Change, Changes, Writer};
use super::{Code, IN_MACRO, Mark, Proposals};
use crate::file::line_of;
use tree_sitter::Node;

const FENCE: &str = "__threadfence();";

impl<'t> Code<'t> {
    /// For a race between blocks, at two lines of one function. There are none unless an atomic lies between them.
    pub fn fence_repairs(&'t self, lines: [u32; 2]) -> Proposals {
        let (early, late) = (lines[0].min(lines[1]), lines[0].max(lines[1]));
        let is_between = |line: &u32| early < *line && *line < late;
        let Some(line) = self
            .facts
            .lines_with(Mark::Atomic, early..=late)
            .rfind(is_between)
        else {
            return Ok(Vec::new());
        };
        let [Some(write), Some(atomic)] = [early, line].map(|line| self.file.statement_at(line))
        else {
            return Err(IN_MACRO.into());
        };
        let function = function_of(atomic).ok_or(IN_MACRO)?;
        self.require_device_only(function)?;
        let writer = Writer::new(self, function)?;

        let (mut changes, mut sides) = (Changes::new(), Vec::new());
        if !self.facts.has(Mark::Fence, early..=line) {
            changes.push((atomic, Change::Before(FENCE.into())));
            sides.push("before");
        }
        if !self.facts.has(Mark::Fence, line + 1..=late) {
            changes.push(self.fence_after(atomic));
            sides.push("after");
        }
        let (mut proposals, mut actions) = (Vec::new(), Vec::new());
        if !sides.is_empty() {
            actions.push(format!(
                "add `__threadfence()` {} the atomic",
                sides.join(" and ")
            ));
            proposals.push(writer.propose(&changes, &actions[0]));
        }
        // One thread may announce what the whole block wrote, which it must wait for.
        if let Some(announcer) = self.unparted_announcer(write, atomic) {
            changes.insert(0, (announcer, Change::Before("__syncthreads();".into())));
            actions.insert(
                0,
                "add `__syncthreads()` before the block reports that it is done".into(),
            );
            proposals.push(writer.propose(&changes, actions.join(", and ")));
        }
        Ok(proposals)
    }

    /// The fence goes where only the thread that made the atomic runs it.
    fn fence_after(&self, statement: Node<'t>) -> (Node<'t>, Change) {
        let arm = bodies(statement)
            .first()
            .copied()
            .filter(|_| statement.kind() == "if_statement");
        let Some(first) = arm.and_then(|arm| statements(arm).first().copied()) else {
            return (statement, Change::After(FENCE.into()));
        };
        let is_atomic = |call: Node| {
            call.kind() == "call_expression" && self.file.callee(call).starts_with("atomic")
        };
        let is_in_test =
            condition(statement).is_some_and(|test| crate::file::descendants(test).any(is_atomic));
        if is_in_test || line_of(first) != line_of(statement) {
            (first, Change::Before(FENCE.into()))
        } else {
            (first, Change::After(FENCE.into()))
        }
    }

    /// The outermost statement that holds the atomic and not the write, unless a barrier lies between the two.
    fn unparted_announcer(&self, write: Node<'t>, atomic: Node<'t>) -> Option<Node<'t>> {
        let is_parted = self
            .facts
            .barriers
            .range(line_of(write)..=line_of(atomic))
            .next()
            .is_some();
        let apart = outwards(atomic).take_while(|&outer| !contains(outer, write));
        apart
            .filter(|&outer| is_statement(outer))
            .last()
            .filter(|_| !is_parted)
    }
}
