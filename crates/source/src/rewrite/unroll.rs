//! Unrolls a loop, by a factor or fully.

use super::syntax::*;
use super::writer::{Change, Writer};
use super::{IN_MACRO, Proposal};
use crate::file::{ancestors, children, declared_name, descendants, line_of};
use crate::{Expression, SourceFile, Sources};
use std::ops::RangeInclusive;
use tree_sitter::Node;

const MAX_TRIPS: usize = 1024;

struct Unroller<'t> {
    file: &'t SourceFile,
    writer: Writer<'t>,
    this: Node<'t>,
    body: Node<'t>,
}

impl SourceFile {
    fn loop_at(&self, line: u32) -> Option<Node<'_>> {
        let starts_here = |node: &Node| {
            is_loop(*node)
                && (line_of(*node) == line
                    || self
                        .unroll_pragma(*node)
                        .is_some_and(|pragma| line_of(pragma) == line))
        };
        descendants(self.tree.root_node()).find(starts_here)
    }

    fn unroll_pragma<'t>(&self, this: Node<'t>) -> Option<Node<'t>> {
        let before = std::iter::successors(this.prev_sibling(), Node::prev_sibling)
            .find(|node| node.kind() != "comment");
        before.filter(|node| {
            node.kind() == "preproc_call"
                && self
                    .text(*node)
                    .split_whitespace()
                    .nth(1)
                    .is_some_and(|word| word.starts_with("unroll"))
        })
    }

    /// The lines of the loop that starts at a line, and those of the loops in it.
    pub fn loop_lines(&self, line: u32) -> Option<(RangeInclusive<u32>, Vec<RangeInclusive<u32>>)> {
        let lines = |node: Node| line_of(node)..=node.end_position().row as u32 + 1;
        let this = self.loop_at(line)?;
        Some((
            lines(this),
            descendants(this)
                .skip(1)
                .filter(|node| is_loop(*node))
                .map(lines)
                .collect(),
        ))
    }

    /// The line of a `#pragma unroll` on a loop around a line.
    pub fn pragma_around(&self, line: u32) -> Option<u32> {
        let statement = self.statement_at(line)?;
        let mut pragmas = [statement]
            .into_iter()
            .chain(enclosing(statement))
            .filter_map(|outer| self.unroll_pragma(outer));
        pragmas
            .find(|pragma| !matches!(self.text(*pragma).split_whitespace().nth(2), Some("1")))
            .map(line_of)
    }

    /// With no factor, fully.
    pub fn unrolled(
        &self,
        line: u32,
        factor: Option<u32>,
        sources: &Sources,
    ) -> Result<Proposal, String> {
        let this = self
            .loop_at(line)
            .filter(|this| this.kind() != "for_range_loop")
            .ok_or("no `for`, `while` or `do` loop starts on this line")?;
        let (function, body) = function_of(this).zip(field(this, "body")).ok_or(IN_MACRO)?;
        let is_single = |node: Node| {
            node.kind() == "labeled_statement"
                || (node.kind() == "declaration"
                    && self.has_specifier(node, &["static", "__shared__"]))
        };
        if descendants(body).any(is_single) {
            return Err(
                "its body has a label, or a static or shared variable, which must exist only once: move that out first"
                    .into(),
            );
        }
        let unroller = Unroller {
            file: self,
            writer: Writer::new(self, function)?,
            this,
            body,
        };
        let text = match factor {
            Some(factor) => unroller
                .with_remainder(factor)
                .unwrap_or_else(|| unroller.with_tests(factor)),
            None => unroller.fully(sources)?,
        };
        let edits = unroller
            .writer
            .apply(function, &[(this, Change::Replace(text))]);
        let mut proposal = self.propose(
            edits,
            factor.map_or("unroll the loop fully".into(), |factor| {
                format!("unroll the loop by {factor}")
            }),
        );
        // The pragma would now stand before something else.
        if let Some(pragma) = self.unroll_pragma(this) {
            let lines = proposal
                .bytes
                .split_inclusive(|&byte| byte == b'\n')
                .enumerate();
            proposal.bytes = lines
                .filter(|(row, _)| *row != pragma.start_position().row)
                .flat_map(|(_, line)| line.to_vec())
                .collect();
        }
        Ok(proposal)
    }
}

impl<'t> Unroller<'t> {
    fn has(&self, exit: &str) -> bool {
        let owner = |node: Node<'t>| {
            ancestors(node).find(|&outer| {
                is_loop(outer) || (outer.kind() == "switch_statement" && exit == "break_statement")
            })
        };
        descendants(self.body).any(|node| node.kind() == exit && owner(node) == Some(self.this))
    }

    fn body_lines(&self) -> String {
        let (pieces, closing) = self.writer.pieces(self.body);
        pieces
            .iter()
            .map(|piece| piece.space.clone() + &piece.around(&self.writer.text(piece.node)))
            .collect::<String>()
            + &closing
    }

    /// The body `factor` times, with these lines between the copies.
    fn copies(&self, factor: u32, between: &str) -> String {
        let declares = statements(self.body)
            .into_iter()
            .any(|statement| !self.file.declared_names(statement).is_empty());
        vec![
            if declares {
                self.writer.braced("", &self.body_lines())
            } else {
                self.body_lines()
            };
            factor as usize
        ]
        .join(between)
    }

    /// Right for any loop: each copy but the last is followed by the step and the test.
    fn with_tests(&self, factor: u32) -> String {
        let step =
            field(self.this, "update").map(|update| format!("{};\n", self.writer.text(update)));
        let test =
            condition(self.this).map(|test| format!("if (!({})) break;\n", self.writer.text(test)));
        self.writer.with_bodies(
            self.this,
            &[Some(self.copies(
                factor,
                &(step.unwrap_or_default() + &test.unwrap_or_default()),
            ))],
        )
    }

    /// The counter of a `for` loop that only its step changes.
    fn counter(&self) -> Option<(Node<'t>, Node<'t>)> {
        let (declaration, update) = (
            field(self.this, "initializer")?,
            field(self.this, "update")?,
        );
        let &[declarator] = &declarators(declaration)[..] else {
            return None;
        };
        let is_settled = |name: Node<'t>| {
            self.file
                .declarator_of(name)
                .is_none_or(|variable| self.file.writes(variable, self.body).is_empty())
        };
        let test = condition(self.this).filter(|test| self.file.is_harmless(*test))?;
        let steps_counter =
            self.file.text(*children(update).first()?) == self.file.text(declared_name(declarator));
        (steps_counter && identifiers(test).chain(identifiers(update)).all(is_settled))
            .then_some((declaration, declarator))
    }

    /// For a counter that moves by a fixed step towards a fixed bound: whole rounds, then the rest one by one.
    fn with_remainder(&self, factor: u32) -> Option<String> {
        let ((declaration, declarator), test, update) = (
            self.counter()?,
            condition(self.this)?,
            field(self.this, "update")?,
        );
        let (name, bound) = (
            self.file.text(declared_name(declarator)),
            field(test, "right")?,
        );
        let is_fixed = |part: Node| {
            !self.file.mentions(part, &name)
                && self.file.is_harmless(part)
                && self.file.is_integral(part)
        };
        let bracketed = |part: Node| {
            if matches!(part.kind(), "binary_expression" | "conditional_expression") {
                format!("({})", self.writer.text(part))
            } else {
                self.writer.text(part)
            }
        };
        let step = field(update, "right");
        (self.file.text(field(test, "left")?) == name
            && self.file.is_integral(test)
            && is_fixed(bound)
            && step.is_none_or(is_fixed))
        .then_some(())?;
        let (distance, relation) = match (operator(update), operator(test)) {
            _ if self.has("break_statement") => return None,
            ("++" | "+=", relation @ ("<" | "<=")) => (
                format!("{} - {name}", bracketed(bound)),
                relation.replace('<', ">"),
            ),
            ("--" | "-=", relation @ (">" | ">=")) => {
                (format!("{name} - {}", bracketed(bound)), relation.into())
            }
            _ => return None,
        };
        let ahead = step.map_or((factor - 1).to_string(), |step| {
            format!("{} * {}", factor - 1, bracketed(step))
        });
        let [start, test, update] = [declaration, test, update].map(|part| self.writer.text(part));
        // The distance is compared, since the counter plus the steps could overflow.
        let rounds = self.writer.braced(
            &format!("for (; {test} && {distance} {relation} {ahead}; {update})"),
            &self.copies(factor, &format!("{update};\n")),
        );
        let rest = self
            .writer
            .braced(&format!("for (; {test}; {update})"), &self.body_lines());
        Some(self.writer.braced("", &format!("{start}\n{rounds}{rest}")))
    }

    fn fully(&self, sources: &Sources) -> Result<String, String> {
        let unknown =
            || "its trip count is not a constant that the source states: give --factor".to_string();
        let (declaration, declarator) = self
            .counter()
            .filter(|(_, declarator)| self.file.is_integral(declared_name(*declarator)))
            .ok_or_else(unknown)?;
        let (name, ty) = (
            self.file.text(declared_name(declarator)),
            self.file.specifiers(declaration),
        );
        let (test, update) = condition(self.this)
            .zip(field(self.this, "update"))
            .ok_or_else(unknown)?;
        let next = match (
            operator(update),
            field(update, "right").map(|by| self.file.text(by)),
        ) {
            ("=", Some(value)) => value,
            (symbol, Some(by)) => format!("{name} {} ({by})", symbol.trim_end_matches('=')),
            (symbol, None) => format!("{name} {} 1", symbol.get(..1).unwrap_or_default()),
        };
        let resolved =
            |text: &str| sources.resolved(self.file, Expression::parse(text)?, self.this);
        let [start, test, next] = [
            field(declarator, "value").map(|value| self.file.text(value)),
            Some(self.file.text(test)),
            Some(next),
        ]
        .map(|text| resolved(&text?));
        let at = |expression: &Option<Expression>, value: i64| {
            expression
                .as_ref()
                .and_then(|known| known.evaluate(&|other| (other == name).then_some(value)))
                .ok_or_else(unknown)
        };
        let (mut value, mut text, mut trips) = (at(&start, 0)?, String::new(), 0);
        let (breaks, continues) = (self.has("break_statement"), self.has("continue_statement"));
        while at(&test, value)? != 0 {
            trips += 1;
            if trips > MAX_TRIPS || (breaks && continues) {
                return Err(format!(
                    "it has over {MAX_TRIPS} trips, or both `break` and `continue`: give --factor"
                ));
            }
            let index = if self.file.mentions(self.body, &name) {
                format!("const {ty} {name} = {value};\n")
            } else {
                String::new()
            };
            text += &self.scope(&(index + &self.body_lines()), continues);
            value = at(&next, value)?;
        }
        Ok(if breaks || text.is_empty() {
            self.scope(&text, breaks)
        } else {
            text
        })
    }

    /// A scope, which `break` or `continue` may leave if it is a loop of one trip.
    fn scope(&self, lines: &str, is_left: bool) -> String {
        if is_left {
            format!(
                "{} while (false);\n",
                self.writer.braced("do", lines).trim_end()
            )
        } else {
            self.writer.braced("", lines)
        }
    }
}
