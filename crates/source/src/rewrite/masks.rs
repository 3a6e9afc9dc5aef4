//! Takes a warp collective's mask from a ballot ahead of each branch that splits the warp.

use super::syntax::*;
use super::writer::{Change, Writer};
use super::{IN_MACRO, LineFacts, Proposals};
use crate::SourceFile;
use crate::file::{descendants, line_of};
use tree_sitter::Node;

const FULL: &str = "0xffffffffu";

impl SourceFile {
    pub fn mask_repairs(&self, line: u32, facts: &LineFacts) -> Proposals {
        let is_collective = |node: &Node| {
            let name = self.callee(*node);
            node.kind() == "call_expression"
                && (name == "__syncwarp" || name.starts_with("__") && name.ends_with("_sync"))
        };
        let statement = self.statement_at(line).ok_or(IN_MACRO)?;
        let call = descendants(statement)
            .find(is_collective)
            .ok_or("the call takes no mask here: make every lane of the group reach it")?;
        let function = function_of(call).ok_or(IN_MACRO)?;
        let is_in_body = |outer: &Node| bodies(*outer).into_iter().any(|body| contains(body, call));
        let mut branches: Vec<Node> = enclosing(call)
            .filter(|outer| tests_on(*outer, &facts.warp_splits))
            .filter(is_in_body)
            .collect();
        branches.reverse();
        let innermost = *branches.last().ok_or(
            "no branch in this function keeps lanes away: correct the mask, or the launch",
        )?;
        let (mut writer, mut changes, mut mask) =
            (Writer::new(self, function)?, Vec::new(), FULL.to_string());
        for &branch in &branches {
            let test = condition(branch)
                .filter(|test| self.is_harmless(*test) || !is_loop(branch))
                .ok_or(IN_MACRO)?;
            let (name, mut text) = (writer.fresh("lanes"), writer.text(test));
            if !self.is_harmless(test) {
                let flag = writer.fresh("takes_branch");
                changes.push((
                    branch,
                    Change::Before(format!("const bool {flag} = {text};")),
                ));
                writer.substitutions.push((test.byte_range(), flag.clone()));
                text = flag;
            }
            if is_loop(branch) {
                // Each round's lanes are those of the last round that go on.
                changes.push((branch, Change::Before(format!("unsigned {name} = {mask};"))));
                writer.substitutions.push((
                    test.byte_range(),
                    format!("{name} = __ballot_sync({name}, {text}), {text}"),
                ));
            } else {
                let vote = if contains(bodies(branch)[0], call) {
                    text
                } else {
                    format!("!({text})")
                };
                changes.push((
                    branch,
                    Change::Before(format!(
                        "const unsigned {name} = __ballot_sync({mask}, {vote});"
                    )),
                ));
            }
            mask = name;
        }
        let own_mask = |call: Node| arguments(call).first().map(|mask| self.text(*mask));
        let arm = bodies(innermost)
            .into_iter()
            .find(|body| contains(*body, call))
            .unwrap_or(innermost);
        let is_beside = |other: &Node| {
            enclosing(*other).find(|outer| {
                tests_on(*outer, &facts.warp_splits) && line_of(*outer) <= line_of(*other)
            }) == Some(innermost)
        };
        for other in descendants(arm).filter(is_collective).filter(|other| {
            *other == call || is_beside(other) && own_mask(*other) == own_mask(call)
        }) {
            let end = other.end_byte() - 1;
            writer.substitutions.push(
                arguments(other)
                    .first()
                    .map_or((end..end + 1, format!("{mask})")), |first| {
                        (first.byte_range(), mask.clone())
                    }),
            );
        }
        Ok(vec![self.propose(
            writer.apply(function, &changes),
            "take the mask from a ballot ahead of the branch",
        )])
    }
}
