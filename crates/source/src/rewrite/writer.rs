//! Writes statements in the file's own style, with the comments and blank lines that belong to them.
//!
//! Text here holds one `char` for each byte of the file, so that any encoding passes through unchanged.

use super::survey::{indent_unit, opens_on_own_line};
use super::syntax::*;
use super::{Code, IN_MACRO, Proposal};
use crate::SourceFile;
use crate::file::descendants;
use crate::macros::{is_word_letter, words};
use std::collections::HashSet;
use std::ops::Range;
use tree_sitter::Node;

pub(super) type Edit = (Range<usize>, String);

/// Stands before a directive that was indented, so that it is not taken for one at the margin. No byte has this value.
const INDENTED_DIRECTIVE: char = '\u{100}';
/// Starts a comment that followed an opening brace, and goes back there if it can.
const AFTER_BRACE: char = '\u{101}';
const MAX_ONE_LINER: usize = 100;

/// A statement with what surrounds it.
#[derive(Clone)]
pub(super) struct Piece<'t> {
    pub node: Node<'t>,
    /// The blank lines before it, and a comment on the line of its block's brace.
    pub space: String,
    /// The comments and pragmas after those, without the statement's indentation.
    pub lead: String,
    /// The rest of its last line.
    pub trail: String,
    /// What parts it from the statement before, if they share a line.
    pub joint: Option<String>,
}

#[derive(Clone)]
pub(super) enum Change {
    Before(String),
    After(String),
    Replace(String),
    /// The rest of the block runs only under this condition.
    GuardRest(String),
}

pub(super) type Changes<'t> = Vec<(Node<'t>, Change)>;

/// All text that it takes and gives is unindented. `finish` puts it in its place.
pub(super) struct Writer<'t> {
    code: &'t Code<'t>,
    file: &'t SourceFile,
    function: Node<'t>,
    /// One level of indentation.
    unit: String,
    opens_on_own_line: bool,
    new_names: HashSet<String>,
    /// Replacements that apply wherever the text is copied.
    pub substitutions: Vec<Edit>,
    /// Lines between two statements that are left out.
    pub omitted: Option<Range<usize>>,
}

/// Directives at the margin stay there.
fn indented(text: &str, indent: &str) -> String {
    let mut result = String::new();
    for line in text.lines() {
        if !line.is_empty() && !line.starts_with('#') {
            result += indent;
        }
        result += line;
        result.push('\n');
    }
    result
}

fn dedented(text: &str, indent: &str) -> String {
    let line = |line: &str| match line.strip_prefix(indent) {
        Some(rest) if rest.starts_with('#') && !indent.is_empty() => {
            format!("{INDENTED_DIRECTIVE}{rest}")
        }
        Some(rest) => rest.into(),
        None => line.trim_ascii_start().into(),
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

fn own_line(text: &str) -> String {
    match text.trim_ascii() {
        "" => String::new(),
        text => format!("{text}\n"),
    }
}

fn ends_in_brace(text: &str) -> bool {
    text.lines()
        .next_back()
        .is_some_and(|line| line.ends_with('{') && !line.contains("//"))
}

fn without_marks(text: &str) -> String {
    let mut result = String::new();
    for line in text.split_inclusive('\n') {
        match line.split_once(AFTER_BRACE) {
            Some((_, comment)) if ends_in_brace(&result) => {
                result.pop();
                result += comment;
            }
            Some((indent, comment)) => result += &format!("{indent}{}", comment.trim_ascii_start()),
            None => result += line,
        }
    }
    result.replace(INDENTED_DIRECTIVE, "")
}

/// Two words in a row, as in `int x`.
fn looks_like_declaration(line: &str) -> bool {
    let rest = line.trim_start_matches(is_word_letter);
    !line.starts_with("return")
        && rest.starts_with([' ', '&', '*'])
        && rest
            .trim_start_matches([' ', '&', '*'])
            .starts_with(is_word_letter)
}

fn is_directive(node: Node) -> bool {
    node.kind().starts_with("preproc")
}

impl<'t> Piece<'t> {
    pub fn bare(node: Node<'t>) -> Piece<'t> {
        Piece {
            node,
            space: String::new(),
            lead: String::new(),
            trail: String::new(),
            joint: None,
        }
    }

    /// The lines of a statement's new text, with its comments.
    pub fn around(&self, text: &str) -> String {
        let text = text.trim_end_matches('\n');
        let last_token = descendants(self.node).last();
        let had_braces = last_token.is_some_and(|token| token.kind() == "}");
        // A comment after a lone body stays with it when that gets braces.
        match text.strip_suffix("\n}").filter(|_| !had_braces) {
            Some(inside) => format!("{}{inside}{}\n}}\n", self.lead, self.trail),
            None => format!("{}{text}{}\n", self.lead, self.trail),
        }
    }

    pub fn follows_brace_comment(&self) -> bool {
        self.space.starts_with(AFTER_BRACE)
    }

    /// The same with the space before it.
    pub fn spaced(&self, text: &str) -> String {
        self.space.clone() + &self.around(text)
    }
}

impl<'t> Writer<'t> {
    pub fn new(code: &'t Code<'t>, function: Node<'t>) -> Result<Writer<'t>, String> {
        let (file, body) = (code.file, field(function, "body").ok_or(IN_MACRO)?);
        let unit = indent_unit(file, body).or_else(|| file.survey().indent_unit.clone());
        let style = opens_on_own_line(file, body).or(file.survey().opens_on_own_line);
        Ok(Writer {
            code,
            file,
            function,
            unit: unit.unwrap_or("    ".into()),
            opens_on_own_line: style.unwrap_or(false),
            new_names: HashSet::new(),
            substitutions: Vec::new(),
            omitted: None,
        })
    }

    /// A name that the function does not use yet.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let (mut name, mut number) = (wanted.to_string(), 1);
        while self.code.macros.is_macro(&name)
            || self.code.mentions(self.function, &name)
            || !self.new_names.insert(name.clone())
        {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }

    pub fn substitute(&mut self, node: Node, text: impl Into<String>) {
        self.substitutions.push((node.byte_range(), text.into()));
    }

    /// Adds a last argument to a call.
    pub fn append_argument(&mut self, call: Node, text: &str) {
        let comma = if arguments(call).is_empty() { "" } else { ", " };
        let bracket = call.end_byte() - 1..call.end_byte();
        self.substitutions
            .push((bracket, format!("{comma}{text})")));
    }

    /// The text of a range, without the indentation of the node that it starts in.
    pub fn span(&self, range: Range<usize>, first: Node) -> String {
        let is_inside = |(part, _): &&Edit| range.start <= part.start && part.end <= range.end;
        let mut inside: Vec<&Edit> = self.substitutions.iter().rev().filter(is_inside).collect();
        // The outermost wins, and then the latest: it was made from the others.
        inside.sort_by_key(|(part, _)| (part.start, std::cmp::Reverse(part.end)));
        let (mut text, mut at) = (String::new(), range.start);
        for (part, new) in inside {
            if part.start >= at {
                text += &(self.file.raw(at..part.start) + new);
                at = part.end;
            }
        }
        text += &self.file.raw(at..range.end);
        match text.split_once('\n') {
            Some((head, rest)) => format!("{head}\n{}", dedented(rest, &self.file.indent(first))),
            None => text,
        }
    }

    pub fn text(&self, node: Node) -> String {
        let text = self.span(node.byte_range(), node);
        let Some(block) = node.parent().filter(|_| is_directive(node)) else {
            return text;
        };
        // The code in an `#if` is indented like its neighbours, and not like the directive.
        let neighbour = statements(block)
            .into_iter()
            .find(|other| !is_directive(*other));
        let whole = self.file.indent(node) + &self.file.raw(node.byte_range());
        dedented(&whole, &self.file.indent(neighbour.unwrap_or(node)))
    }

    /// The statements of a body, and the lines after the last one.
    pub fn pieces(&self, body: Node<'t>) -> (Vec<Piece<'t>>, String) {
        let brace = usize::from(is_block(body));
        let mut pieces = Vec::new();
        let mut at = body.start_byte() + brace;
        let mut indent = self.file.indent(body) + &self.unit;
        for node in statements(body) {
            if self.file.starts_line(node) && !is_directive(node) {
                indent = self.file.indent(node);
            }
            let gap = self.gap(at..node.start_byte(), &pieces);
            let (space, lead) = Writer::part_gap(&gap, &indent, pieces.last_mut());
            let shares_line = !gap.contains('\n') && !pieces.is_empty() && lead.is_empty();
            pieces.push(Piece {
                space,
                lead,
                joint: shares_line.then_some(gap),
                ..Piece::bare(node)
            });
            at = node.end_byte();
        }
        let gap = self.gap(at..body.end_byte() - brace, &pieces);
        let (space, lead) = Writer::part_gap(&gap, &indent, pieces.last_mut());
        (pieces, space + &lead)
    }

    fn gap(&self, range: Range<usize>, earlier: &[Piece]) -> String {
        // A directive's node takes its line's end with it.
        let lost_end = !earlier.is_empty() && self.file.bytes[range.start - 1] == b'\n';
        let range = range.start - usize::from(lost_end)..range.end.max(range.start);
        match self
            .omitted
            .as_ref()
            .filter(|omitted| range.contains(&omitted.start))
        {
            Some(omitted) => {
                self.file.raw(range.start..omitted.start) + &self.file.raw(omitted.end..range.end)
            }
            None => self.file.raw(range),
        }
    }

    /// Gives the first line of a gap to the statement before it, and parts the rest into a [`Piece`]'s space and lead.
    fn part_gap(gap: &str, indent: &str, previous: Option<&mut Piece>) -> (String, String) {
        let (first, rest) = Writer::first_line(gap).unwrap_or(("", gap));
        let (middle, last) = rest.split_at(rest.rfind('\n').map_or(0, |end| end + 1));
        let mut space = String::new();
        match previous {
            Some(previous) => previous.trail = first.into(),
            None if first.trim_ascii().is_empty() => {}
            None => space = format!("{AFTER_BRACE}{first}\n"),
        }
        let between = dedented(middle, indent) + &own_line(last);
        let lead = between.trim_start_matches('\n');
        (space + &between[..between.len() - lead.len()], lead.into())
    }

    /// A block comment that starts on the first line of a gap counts as part of that line.
    fn first_line(gap: &str) -> Option<(&str, &str)> {
        let mut at = 0;
        loop {
            let end = at + gap[at..].find('\n')?;
            let comment = gap[at..end].trim_start();
            if !comment.starts_with("/*") {
                return Some((&gap[..end], &gap[end + 1..]));
            }
            let inside = end - comment.len() + 2;
            at = inside + gap[inside..].find("*/")? + 2;
        }
    }

    pub fn braced(&self, header: &str, lines: &str) -> String {
        let gap = if header.is_empty() {
            ""
        } else {
            self.before_brace()
        };
        format!("{header}{gap}{{\n{}}}\n", indented(lines, &self.unit))
    }

    fn before_brace(&self) -> &'static str {
        if self.opens_on_own_line { "\n" } else { " " }
    }

    /// Lines that run under a condition. One short statement needs no braces.
    pub fn conditional(&self, condition: &str, lines: &str) -> String {
        let one_liner = format!("if ({condition}) {lines}");
        let is_one_statement = lines.matches('\n').count() == 1 && lines.matches(';').count() == 1;
        let is_compound = |word: &str| {
            matches!(word, "if" | "for" | "while") || self.code.macros.may_be_statements(word)
        };
        let needs_braces = lines.starts_with(['/', '#'])
            || looks_like_declaration(lines)
            || words(lines).any(is_compound);
        if is_one_statement && !needs_braces && one_liner.len() <= MAX_ONE_LINER {
            one_liner
        } else {
            self.braced(&format!("if ({condition})"), lines)
        }
    }

    pub fn either(&self, condition: &str, yes: &str, no: &str) -> String {
        let first = self.braced(&format!("if ({condition})"), yes);
        format!(
            "{}{}{}",
            first.trim_end(),
            self.before_brace(),
            self.braced("else", no)
        )
    }

    /// A statement with new lines in some of its bodies. `contents` has an entry for each body.
    pub fn with_bodies(&self, node: Node<'t>, contents: &[Option<String>]) -> String {
        self.with_some_bare(node, contents, |_| false)
    }

    /// The same, where some bodies are still one statement and get no braces.
    fn with_some_bare(
        &self,
        node: Node<'t>,
        contents: &[Option<String>],
        is_bare: impl Fn(Node) -> bool,
    ) -> String {
        let (mut text, mut at) = (String::new(), node.start_byte());
        for (body, lines) in scopes(node).into_iter().zip(contents) {
            let Some(lines) = lines else { continue };
            let header = self.span(at..body.start_byte(), node);
            let ends_in_comment = body
                .prev_sibling()
                .is_some_and(|before| before.kind() == "comment");
            text += &if is_bare(body) {
                header + lines
            } else if is_block(body) || ends_in_comment {
                header + &self.braced("", lines)
            } else {
                self.braced(header.trim_ascii_end(), lines)
            };
            text.pop();
            at = body.end_byte();
        }
        text + &self.span(at..node.end_byte(), node)
    }

    /// A statement with changes to the statements in it. Bodies get braces where they need them.
    pub fn changed(&self, node: Node<'t>, changes: &[(Node<'t>, Change)]) -> String {
        for (at, change) in changes {
            if let (true, Change::Replace(text)) = (*at == node, change) {
                return text.clone();
            }
        }
        let new_lines = |body: Node<'t>| {
            let is_inside = |at: Node| contains(body, at) && (at != body || !is_block(at));
            changes.iter().any(|(at, _)| is_inside(*at)).then(|| {
                let (pieces, closing) = self.pieces(body);
                self.changed_list(&pieces, changes) + &closing
            })
        };
        let contents: Vec<_> = scopes(node).into_iter().map(new_lines).collect();
        if contents.iter().all(Option::is_none) {
            self.text(node)
        } else {
            let stays_else_if = |body: Node| {
                body.kind() == "if_statement"
                    && body
                        .prev_sibling()
                        .is_some_and(|before| before.kind() == "else")
                    && !self.file.starts_line(body)
                    && changes.iter().all(|(at, _)| at.id() != body.id())
            };
            self.with_some_bare(node, &contents, stays_else_if)
        }
    }

    fn changed_list(&self, pieces: &[Piece<'t>], changes: &[(Node<'t>, Change)]) -> String {
        let mut text = String::new();
        for (place, piece) in pieces.iter().enumerate() {
            let (mut before, mut after, mut guard) = (String::new(), String::new(), None);
            for (_, change) in changes.iter().filter(|(at, _)| *at == piece.node) {
                match change {
                    Change::Before(line) => before += &format!("{line}\n"),
                    Change::After(line) => after += &format!("{line}\n"),
                    Change::GuardRest(condition) => guard = Some(condition),
                    Change::Replace(_) => {}
                }
            }
            text += &piece.space;
            let own = piece.around(&self.changed(piece.node, changes));
            self.append(&mut text, piece, &(before + &own + &after));
            if let Some(condition) = guard.filter(|_| place + 1 < pieces.len()) {
                let rest = self.changed_list(&pieces[place + 1..], changes);
                return text + &self.conditional(condition, rest.trim_start_matches('\n'));
            }
        }
        text
    }

    /// Statements that shared a line still do, if both are as they were.
    pub fn append(&self, text: &mut String, piece: &Piece, lines: &str) {
        if let (Some(joint), Some(previous)) = (&piece.joint, piece.node.prev_sibling())
            && lines == piece.around(&self.text(piece.node))
            && text.ends_with(&(self.text(previous) + "\n"))
        {
            text.pop();
            *text += joint;
        }
        *text += lines;
    }

    /// The edit that puts new text in place of the function's body.
    pub fn finish(&self, body: Node, text: &str) -> Edit {
        let closing = body.child(body.child_count().saturating_sub(1));
        let anchor = closing
            .filter(|brace| self.file.starts_line(*brace))
            .unwrap_or(body);
        let text = without_marks(&indented(text, &self.file.indent(anchor)));
        (body.byte_range(), text.trim_ascii().into())
    }

    /// Proposes changes in the function.
    pub fn propose(&self, changes: &[(Node<'t>, Change)], action: impl Into<String>) -> Proposal {
        let body = field(self.function, "body").unwrap_or(self.function);
        Proposal::new(
            vec![self.finish(body, &self.changed(body, changes))],
            action,
        )
    }
}
