//! Narrows a warp collective's mask by a ballot ahead of each branch that splits the warp.

use super::syntax::*;
use super::writer::{Change, Changes, Writer};
use super::{Code, IN_MACRO, Mark, Proposals};
use crate::file::descendants;
use tree_sitter::Node;

const FULL: &str = "0xffffffffu";

impl<'t> Code<'t> {
    pub fn mask_repairs(&'t self, line: u32) -> Proposals {
        let statement = self.file.statement_at(line).ok_or(IN_MACRO)?;
        let call = descendants(statement)
            .find(|node| self.takes_mask(*node))
            .ok_or("the call takes no mask here: make every lane of the group reach it")?;
        let branches = self.splitting_branches(call);
        let innermost = *branches.first().ok_or(
            "no branch in this function keeps lanes away: correct the mask, or the launch",
        )?;

        let mut writer = Writer::new(self, function_of(call).ok_or(IN_MACRO)?)?;
        let (mut changes, mut lanes) = (Changes::new(), FULL.to_string());
        for &branch in branches.iter().rev() {
            lanes = self.add_ballot(&mut writer, &mut changes, branch, call, &lanes)?;
        }
        let arm = bodies(innermost)
            .into_iter()
            .find(|body| contains(*body, call));
        for other in descendants(arm.unwrap_or(innermost)).filter(|node| self.takes_mask(*node)) {
            let is_beside = self.splitting_branches(other).first() == Some(&innermost);
            if is_beside && self.written_mask(other) == self.written_mask(call) {
                self.narrow(&mut writer, other, &lanes);
            }
        }
        let action = "take the mask from a ballot ahead of the branch";
        let mut proposal = writer.propose(&changes, action);
        proposal.liberties.narrows_masks = true;
        Ok(vec![proposal])
    }

    fn takes_mask(&self, node: Node) -> bool {
        if node.kind() != "call_expression" {
            return false;
        }
        let name = self.file.callee(node);
        name == "__syncwarp" || (name.starts_with("__") && name.ends_with("_sync"))
    }

    fn written_mask(&self, call: Node) -> Option<String> {
        arguments(call).first().map(|mask| self.text(*mask))
    }

    /// The `if`s and loops around a call that may split a warp, innermost first.
    fn splitting_branches(&self, call: Node<'t>) -> Vec<Node<'t>> {
        let holds_call = |outer: &Node| bodies(*outer).into_iter().any(|body| contains(body, call));
        enclosing(call)
            .filter(|outer| self.facts.tests(Mark::SplitsWarp, *outer))
            .filter(holds_call)
            .collect()
    }

    /// Declares a mask of the lanes that go on towards the call, from among the `voters`, and gives its name.
    fn add_ballot(
        &self,
        writer: &mut Writer<'t>,
        changes: &mut Changes<'t>,
        branch: Node<'t>,
        call: Node,
        voters: &str,
    ) -> Result<String, String> {
        let test = condition(branch)
            .filter(|test| !declares(*test))
            .ok_or(IN_MACRO)?;
        let is_votable =
            branch.kind() == "if_statement" || (is_loop(branch) && branch.kind() != "do_statement");
        if !is_votable || (is_loop(branch) && !self.is_harmless(test)) {
            return Err(
                "no ballot can be put ahead of this loop or `switch`: work out the mask by hand"
                    .into(),
            );
        }
        let (lanes, mut text) = (writer.fresh("lanes"), writer.text(test));
        let mut declare = |line: String| changes.push((branch, Change::Before(line)));
        // A ballot takes an `int`, which would drop a fraction, or the high half of a long number.
        let mut vote = if is_boolean(test) {
            text.clone()
        } else {
            format!("bool({text})")
        };
        if !self.is_harmless(test) {
            let flag = writer.fresh("takes_branch");
            declare(format!("const bool {flag} = {text};"));
            writer.substitute(test, flag.clone());
            (text, vote) = (flag.clone(), flag);
        }
        if is_loop(branch) {
            // Each round's lanes are those of the last round that go on.
            declare(format!("unsigned {lanes} = {voters};"));
            writer.substitute(
                test,
                format!("{lanes} = __ballot_sync({lanes}, {vote}), {text}"),
            );
        } else if contains(bodies(branch)[0], call) {
            declare(format!(
                "const unsigned {lanes} = __ballot_sync({voters}, {vote});"
            ));
        } else {
            declare(format!(
                "const unsigned {lanes} = __ballot_sync({voters}, !({text}));"
            ));
        }
        Ok(lanes)
    }

    /// A mask that names only a group of lanes still does.
    fn narrow(&self, writer: &mut Writer<'t>, call: Node<'t>, lanes: &str) {
        let Some(&mask) = arguments(call).first() else {
            return writer.append_argument(call, lanes);
        };
        let is_full = self
            .constant_value(mask)
            .is_some_and(|value| value as u32 == u32::MAX);
        let is_operand = matches!(
            mask.kind(),
            "identifier" | "number_literal" | "call_expression"
        );
        let text = match (is_full, is_operand && !self.has_loose_macro(mask)) {
            (true, _) => lanes.into(),
            (false, true) => format!("{} & {lanes}", writer.text(mask)),
            (false, false) => format!("({}) & {lanes}", writer.text(mask)),
        };
        writer.substitute(mask, text);
    }
}
