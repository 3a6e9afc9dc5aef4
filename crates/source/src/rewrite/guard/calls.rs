//! Takes spare threads through the calls that are barriers or hold one.

use super::plan::Plan;
use super::{Guard, Item, Result, Rewriter};
use crate::SourceFile;
use crate::file::{children, declared_name, descendants};
use crate::rewrite::IN_MACRO;
use crate::rewrite::syntax::*;
use crate::rewrite::writer::Piece;
use tree_sitter::Node;

impl<'t> Rewriter<'t, '_> {
    /// The calls become statements for all threads. What uses their results is handed back, to run under the guard.
    pub(super) fn call_statement(
        &mut self,
        piece: &Piece<'t>,
        guard: &Guard,
    ) -> Result<(Vec<Item>, Option<Piece<'t>>)> {
        let node = piece.node;
        let mut calls: Vec<Node> = self
            .plan
            .syncs
            .iter()
            .copied()
            .filter(|&call| contains(node, call))
            .collect();
        calls.sort_by_key(|call| (call.end_byte(), std::cmp::Reverse(call.start_byte())));
        let is_whole = |call: Node| {
            call.parent().is_some_and(|user| {
                user == node && node.kind() == "expression_statement" || declarators(node) == [user]
            })
        };
        let mut lines = piece.space.clone();
        for &call in &calls {
            let tests = self.plan.inner_tests(call).into_iter().rev();
            let guard = tests.fold(guard.clone(), |all, (test, holds)| {
                all.and(if holds {
                    self.term(test)
                } else {
                    self.opposite(test)
                })
            });
            let is_plain = self.rewrite_call(call, &guard)?;
            if is_whole(call) {
                lines += &piece.around(&self.writer.text(node));
                let item = if is_plain {
                    Item::Barrier {
                        call: self.writer.text(node),
                        lines,
                    }
                } else {
                    Item::Sync(lines)
                };
                return Ok((vec![item], None));
            }
            let callee = self.plan.file.callee(call);
            let name = self.writer.fresh(&if callee.starts_with("__") {
                "vote".into()
            } else {
                format!("{}_result", callee.to_lowercase())
            });
            lines += &format!("const auto {name} = {};\n", self.writer.text(call));
            self.writer.substitutions.push((call.byte_range(), name));
        }
        Ok((
            vec![Item::Sync(lines)],
            Some(Piece {
                space: String::new(),
                ..piece.clone()
            }),
        ))
    }

    pub(super) fn rewrite_header_calls(&mut self, node: Node<'t>, guard: &Guard) -> Result<()> {
        let is_in_header = |call: &Node| condition(node).is_some_and(|test| contains(test, *call));
        let calls: Vec<Node> = self
            .plan
            .syncs
            .iter()
            .copied()
            .filter(is_in_header)
            .collect();
        calls
            .into_iter()
            .try_for_each(|call| self.rewrite_call(call, guard).map(drop))
    }

    /// Makes a call fit for all threads, and says whether it is a plain barrier.
    fn rewrite_call(&mut self, call: Node<'t>, guard: &Guard) -> Result<bool> {
        let (file, name, args) = (self.plan.file, self.plan.file.callee(call), arguments(call));
        let definition = file
            .definition_of(&name, args.len())
            .filter(|function| *function != self.plan.function);
        let is_ours = definition.is_some() || self.plan.facts.defined_elsewhere.contains(&name);
        if guard.0.is_empty() || (!is_ours && (args.is_empty() || name == "sync")) {
            return Ok(args.is_empty() || name == "sync");
        }
        if let (Some(kind), &[vote]) = (name.strip_prefix("__syncthreads_"), &args[..]) {
            let absent = if guard.0.len() == 1 && !guard.0[0].contains(' ') {
                format!("!{}", guard.text())
            } else {
                format!("!({})", guard.text())
            };
            let text = if kind == "and" {
                format!("{absent} || {}", self.term(vote))
            } else {
                self.joined(guard, vote)
            };
            self.writer.substitutions.push((vote.byte_range(), text));
            return Ok(false);
        }
        for (place, &arg) in args.iter().enumerate() {
            // A library's reduction counts its first argument from every thread.
            let is_counted = !is_ours && place == 0 && arg.kind() != "identifier";
            let is_object = arg.kind() == "call_expression" && arguments(arg).is_empty();
            if is_counted || !(file.is_harmless(arg) || is_object || self.is_on_chip(arg)) {
                self.writer.substitutions.push((
                    arg.byte_range(),
                    format!("{} ? {} : 0", guard.text(), self.term(arg)),
                ));
            }
        }
        if !is_ours {
            self.outcome.chooses_value = true;
            return Ok(false);
        }
        let end = call.end_byte() - 1;
        self.writer.substitutions.push((
            end..end + 1,
            format!(
                "{}{})",
                if args.is_empty() { "" } else { ", " },
                guard.text()
            ),
        ));
        let Some(definition) = definition else {
            self.outcome.flagged.push((name, args.len()));
            return Ok(false);
        };
        if !self.outcome.callees.contains(&definition) {
            self.outcome.callees.push(definition);
            Rewriter::run(
                Plan::new(
                    file,
                    self.plan.facts,
                    definition,
                    true,
                    self.plan.trusts_uniformity,
                )?,
                self.outcome,
            )?;
        }
        Ok(false)
    }

    /// Whether an argument is a row of a shared array, which is an address and no load.
    fn is_on_chip(&self, arg: Node<'t>) -> bool {
        let depth = |node: Node, kind| descendants(node).filter(|part| part.kind() == kind).count();
        let declarator = identifiers(arg)
            .next()
            .and_then(|name| self.plan.file.declarator_of(name));
        declarator.is_some_and(|declarator| {
            depth(declarator, "array_declarator") > depth(arg, "subscript_expression")
                || arg.kind() == "identifier"
        })
    }

    /// Other callers stay as they are, since the flag has a default.
    pub(super) fn add_flag_parameter(&mut self) -> Result<Guard> {
        let list = parameters(self.plan.function).ok_or(IN_MACRO)?;
        let flag = self.writer.fresh("active");
        let (end, comma) = children(list)
            .last()
            .map_or((list.end_byte() - 1, ""), |last| (last.end_byte(), ", "));
        self.outcome
            .edits
            .push((end..end, format!("{comma}bool {flag} = true")));
        self.flags
            .push((self.plan.function, "return_statement", flag.clone()));
        Ok(Guard(vec![flag]))
    }
}

impl SourceFile {
    /// The one function of this file that a call can mean.
    pub(super) fn definition_of(&self, name: &str, arguments: usize) -> Option<Node<'_>> {
        let fits = |node: &Node| {
            node.kind() == "function_definition"
                && self.text(declared_name(*node)) == name
                && parameters(*node).is_some_and(|list| children(list).len() == arguments)
        };
        let found: Vec<Node> = descendants(self.tree.root_node()).filter(fits).collect();
        found.first().copied().filter(|_| found.len() == 1)
    }
}

fn parameters(function: Node<'_>) -> Option<Node<'_>> {
    descendants(field(function, "declarator")?).find(|part| part.kind() == "parameter_list")
}
