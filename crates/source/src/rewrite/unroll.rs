//! Unrolls a loop, by a factor or fully.

use super::syntax::*;
use super::types::Type;
use super::writer::{Change, Writer};
use super::{Code, IN_MACRO, Proposal};
use crate::file::{children, declared_name, descendants, line_of};
use crate::{Expression, SourceFile};
use std::ops::RangeInclusive;
use tree_sitter::Node;

const MAX_TRIPS: usize = 1024;
const UNKNOWN_TRIPS: &str =
    "its trip count is not a constant that the source states: give --factor";

struct Unroller<'t> {
    code: &'t Code<'t>,
    writer: Writer<'t>,
    this: Node<'t>,
    body: Node<'t>,
}

/// The header of a `for` loop whose one counter only its step changes.
struct Header<'t> {
    declaration: Node<'t>,
    counter: Node<'t>,
    name: String,
    test: Node<'t>,
    update: Node<'t>,
}

impl SourceFile {
    fn loop_at(&self, line: u32) -> Option<Node<'_>> {
        let starts_here = |this: &Node| {
            line_of(*this) == line
                || self
                    .unroll_pragma(*this)
                    .is_some_and(|pragma| line_of(pragma) == line)
        };
        descendants(self.tree.root_node())
            .filter(|node| is_loop(*node))
            .find(starts_here)
    }

    fn unroll_pragma<'t>(&self, this: Node<'t>) -> Option<Node<'t>> {
        let before = std::iter::successors(this.prev_sibling(), Node::prev_sibling)
            .find(|node| node.kind() != "comment")?;
        let argument = field(before, "argument").filter(|_| before.kind() == "preproc_call")?;
        self.text(argument)
            .trim_start()
            .starts_with("unroll")
            .then_some(before)
    }

    /// The lines of the loop that starts at a line, and those of the loops in it.
    pub fn loop_lines(&self, line: u32) -> Option<(RangeInclusive<u32>, Vec<RangeInclusive<u32>>)> {
        let this = self.loop_at(line)?;
        let inner = descendants(this).skip(1).filter(|node| is_loop(*node));
        Some((lines_of(this), inner.map(lines_of).collect()))
    }

    /// The line of a `#pragma unroll` on a loop around a line.
    pub fn pragma_around(&self, line: u32) -> Option<u32> {
        let statement = self.statement_at(line)?;
        let around = std::iter::once(statement).chain(enclosing(statement));
        let unrolls = |pragma: &Node| self.text(*pragma).split_whitespace().nth(2) != Some("1");
        around
            .filter_map(|outer| self.unroll_pragma(outer))
            .find(unrolls)
            .map(line_of)
    }
}

impl<'t> Code<'t> {
    /// With no factor, fully.
    pub fn unrolled(&'t self, line: u32, factor: Option<u32>) -> Result<Proposal, String> {
        let this = self
            .file
            .loop_at(line)
            .filter(|this| this.kind() != "for_range_loop");
        let this = this.ok_or("no `for`, `while` or `do` loop starts on this line")?;
        let (function, body) = function_of(this).zip(field(this, "body")).ok_or(IN_MACRO)?;
        let has_label = descendants(body).any(|node| node.kind() == "labeled_statement");
        if has_label || self.mentions(body, "static") || self.mentions(body, "__shared__") {
            return Err("its body has a label, or a static or shared variable, which must exist only once: move that out first".into());
        }
        if condition(this).is_some_and(declares) {
            return Err("its condition declares a variable: declare that before the loop".into());
        }
        let mut writer = Writer::new(self, function)?;
        // The pragma would now stand before something else.
        let own_line =
            |pragma: Node| pragma.start_byte() - pragma.start_position().column..pragma.end_byte();
        writer.omitted = self.file.unroll_pragma(this).map(own_line);
        let unroller = Unroller {
            code: self,
            writer,
            this,
            body,
        };
        let (text, action) = match factor {
            Some(factor) => (
                unroller
                    .with_remainder(factor)
                    .unwrap_or_else(|| unroller.with_tests(factor)),
                format!("unroll the loop by {factor}"),
            ),
            None => (unroller.fully()?, "unroll the loop fully".into()),
        };
        Ok(unroller
            .writer
            .propose(&[(this, Change::Replace(text))], action))
    }
}

impl<'t> Unroller<'t> {
    /// Whether the body may leave the loop, or its trip, with this keyword.
    fn has(&self, keyword: &str) -> bool {
        let leaves = |node: Node| {
            node.kind().strip_suffix("_statement") == Some(keyword)
                && target(node) == Some(self.this)
        };
        descendants(self.body).any(leaves) || self.code.hides(self.body, keyword)
    }

    fn body_lines(&self) -> String {
        let (pieces, closing) = self.writer.pieces(self.body);
        let lines = pieces
            .iter()
            .map(|piece| piece.spaced(&self.writer.text(piece.node)));
        lines.collect::<String>() + &closing
    }

    /// Whether each copy of the body needs a scope of its own.
    fn may_declare(&self) -> bool {
        statements(self.body).into_iter().any(|statement| {
            let starts_with_macro = identifiers(statement)
                .next()
                .is_some_and(|name| self.code.is_opaque_macro(name));
            starts_with_macro
                || statement.kind().starts_with("preproc")
                || !self.code.file.declared_names(statement).is_empty()
        })
    }

    /// The body `factor` times, with these lines between the copies.
    fn copies(&self, factor: u32, between: &str) -> String {
        let mut copy = self.body_lines();
        if self.may_declare() {
            copy = self.writer.braced("", &copy);
        }
        vec![copy; factor as usize].join(between)
    }

    /// Right for any loop: each copy but the last is followed by the step and the test.
    fn with_tests(&self, factor: u32) -> String {
        let mut between = String::new();
        if let Some(update) = field(self.this, "update") {
            between += &format!("{};\n", self.writer.text(update));
        }
        if let Some(test) = condition(self.this) {
            between += &format!("if (!({})) break;\n", self.writer.text(test));
        }
        self.writer
            .with_bodies(self.this, &[Some(self.copies(factor, &between))])
    }

    fn header(&self) -> Option<Header<'t>> {
        let (declaration, update) = (
            field(self.this, "initializer")?,
            field(self.this, "update")?,
        );
        let &[counter] = &declarators(declaration)[..] else {
            return None;
        };
        let name = self.code.text(declared_name(counter));
        let test = condition(self.this).filter(|test| self.code.is_harmless(*test))?;
        let steps_counter = self.code.text(*children(update).first()?) == name;
        let is_settled = |part| self.code.is_settled(part, self.this, Some(update));
        let is_harmless_step =
            field(update, "right").is_none_or(|step| self.code.is_harmless(step));
        let is_counted =
            steps_counter && is_harmless_step && is_settled(test) && is_settled(update);
        is_counted.then_some(Header {
            declaration,
            counter,
            name,
            test,
            update,
        })
    }

    fn operand(&self, part: Node) -> String {
        let text = self.writer.text(part);
        if matches!(part.kind(), "binary_expression" | "conditional_expression")
            || self.code.has_loose_macro(part)
        {
            format!("({text})")
        } else {
            text
        }
    }

    /// For a counter that moves by a fixed step towards a fixed bound: whole rounds, then the rest one by one.
    fn with_remainder(&self, factor: u32) -> Option<String> {
        let Header {
            declaration,
            counter,
            name,
            test,
            update,
        } = self.header()?;
        let (bound, step) = (field(test, "right")?, field(update, "right"));
        let is_fixed = |part: Node<'t>| !self.code.mentions(part, &name);
        let is_linear = self.code.text(field(test, "left")?) == name
            && is_fixed(bound)
            && step.is_none_or(is_fixed);
        let is_wide = matches!(self.code.type_of(counter), Type::Integer { bits: 32.., .. });
        if !is_linear || !is_wide || !self.code.compares_integers(test) || self.has("break") {
            return None;
        }
        let (distance, relation) = match (operator(update), operator(test)) {
            ("++" | "+=", relation @ ("<" | "<=")) => (
                format!("{} - {name}", self.operand(bound)),
                relation.replace('<', ">"),
            ),
            ("--" | "-=", relation @ (">" | ">=")) if self.code.text(bound) == "0" => {
                (name, relation.into())
            }
            ("--" | "-=", relation @ (">" | ">=")) => {
                (format!("{name} - {}", self.operand(bound)), relation.into())
            }
            _ => return None,
        };
        let ahead = match step {
            Some(step) => format!("{} * {}", factor - 1, self.operand(step)),
            None => (factor - 1).to_string(),
        };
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

    /// The counter's value after a step, in terms of its value before.
    fn successor(&self, header: &Header<'t>) -> Option<Expression> {
        let symbol = operator(header.update);
        let by = match field(header.update, "right") {
            Some(by) => self.code.resolved(by, &header.name)?,
            None => Expression::Number(1),
        };
        let binary = match symbol {
            "=" => return Some(by),
            "++" | "--" => &symbol[1..],
            _ => symbol.trim_end_matches('='),
        };
        let Expression::Binary(binary, _) = Expression::parse(&format!("0 {binary} 0"))? else {
            return None;
        };
        Some(Expression::Binary(
            binary,
            Box::new([Expression::Name(header.name.clone()), by]),
        ))
    }

    /// The counter's value in each trip, up to one more than are ever unrolled.
    fn trips(&self, header: &Header<'t>) -> Option<Vec<i64>> {
        let (test, next) = (
            self.code.resolved(header.test, &header.name)?,
            self.successor(header)?,
        );
        let at = |expression: &Expression, value| {
            expression.evaluate(&|name| (name == header.name).then_some(value))
        };
        let stored = |value: i64| match self.code.type_of(header.counter) {
            Type::Integer {
                bits: bits @ ..64,
                signed: false,
            } => Some(value.rem_euclid(1 << bits)),
            Type::Integer { bits: 64, signed } => (signed || value >= 0).then_some(value),
            Type::Integer { bits, signed: true } => (-(1 << (bits - 1))..1 << (bits - 1))
                .contains(&value)
                .then_some(value),
            // Whichever integer type an alias names, it holds these values.
            Type::Other if self.code.compares_integers(header.test) => {
                (0..128).contains(&value).then_some(value)
            }
            _ => None,
        };
        let mut value = stored(self.code.constant_value(field(header.counter, "value")?)?)?;
        let mut values = Vec::new();
        while values.len() <= MAX_TRIPS && at(&test, value)? != 0 {
            values.push(value);
            value = stored(at(&next, value)?)?;
        }
        Some(values)
    }

    fn fully(&self) -> Result<String, String> {
        let header = self.header().ok_or(UNKNOWN_TRIPS)?;
        let values = self.trips(&header).ok_or(UNKNOWN_TRIPS)?;
        let (breaks, continues) = (self.has("break"), self.has("continue"));
        if values.len() > MAX_TRIPS || (breaks && continues) {
            return Err(format!(
                "it has over {MAX_TRIPS} trips, or both `break` and `continue`: give --factor"
            ));
        }
        let (name, start) = (
            &header.name,
            field(header.counter, "value").ok_or(UNKNOWN_TRIPS)?,
        );
        let ty = if self.code.is_auto(header.counter) {
            format!("std::decay_t<decltype({})>", self.writer.text(start))
        } else {
            self.code.file.specifiers(header.declaration).join(" ")
        };
        let mut text = String::new();
        for value in values {
            let mut lines = self.body_lines();
            if self.code.mentions(self.body, name) {
                lines.insert_str(0, &format!("const {ty} {name} = {value};\n"));
            }
            let needs_scope =
                continues || self.code.mentions(self.body, name) || self.may_declare();
            text += &if needs_scope {
                self.scope(&lines, continues)
            } else {
                lines
            };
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
