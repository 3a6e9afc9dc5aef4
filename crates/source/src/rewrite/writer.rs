//! Writes statements in the file's own style, with the comments and blank lines that belong to them.
//!
//! Text here holds one `char` for each byte of the file, so that any encoding passes through unchanged.

use super::syntax::{bodies, contains, enclosing, field, identifiers, statements};
use super::{IN_MACRO, Proposal};
use crate::SourceFile;
use crate::file::{children, descendants};
use std::collections::HashSet;
use std::ops::Range;
use tree_sitter::Node;

pub(super) type Edit = (Range<usize>, String);

/// A statement with what surrounds it.
#[derive(Clone)]
pub(super) struct Piece<'t> {
    pub node: Node<'t>,
    /// The blank lines before it.
    pub space: String,
    /// The comments and pragmas after those, without the statement's indentation.
    pub lead: String,
    /// The rest of its last line.
    pub trail: String,
    /// What parts it from the statement before, if they share a line.
    pub joint: Option<String>,
}

pub(super) enum Change {
    Before(String),
    After(String),
    Replace(String),
    /// The rest of the block runs only under this condition.
    GuardRest(String),
}

pub(super) struct Writer<'t> {
    pub file: &'t SourceFile,
    unit: String,
    opens_on_own_line: bool,
    taken: HashSet<String>,
    /// Replacements that apply wherever the text is copied.
    pub substitutions: Vec<Edit>,
}

impl SourceFile {
    pub(super) fn raw(&self, range: Range<usize>) -> String {
        self.bytes[range]
            .iter()
            .map(|&byte| char::from(byte))
            .collect::<String>()
            .replace("\r\n", "\n")
            .trim_end_matches('\r')
            .into()
    }

    fn line_start(&self, node: Node) -> usize {
        node.start_byte() - node.start_position().column
    }

    /// The indentation of the line on which a node starts.
    pub(super) fn indent(&self, node: Node) -> String {
        self.raw(self.line_start(node)..node.start_byte())
            .chars()
            .take_while(|letter| " \t".contains(*letter))
            .collect()
    }

    fn starts_line(&self, node: Node) -> bool {
        self.indent(node).len() == node.start_position().column
    }

    /// The edits must not overlap.
    pub(super) fn propose(&self, mut edits: Vec<Edit>, action: impl Into<String>) -> Proposal {
        edits.sort_by_key(|(range, _)| std::cmp::Reverse((range.start, range.end)));
        let ending = if self.bytes.windows(2).any(|pair| pair == b"\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let mut edited = self.bytes.clone();
        for (range, text) in edits {
            edited.splice(
                range,
                text.replace('\n', ending)
                    .chars()
                    .map(|letter| letter as u8),
            );
        }
        // A line that only passed through keeps its own ending.
        let [old, mut new] = [&self.bytes, &edited].map(|bytes| {
            bytes
                .split_inclusive(|&byte| byte == b'\n')
                .collect::<Vec<_>>()
        });
        let [before, after] = [&old, &new].map(|lines| {
            lines
                .iter()
                .map(|line| line.trim_ascii_end())
                .collect::<Vec<_>>()
        });
        for step in similar::capture_diff_slices(similar::Algorithm::Myers, &before, &after) {
            if step.tag() == similar::DiffTag::Equal {
                new[step.new_range()].copy_from_slice(&old[step.old_range()]);
            }
        }
        Proposal {
            bytes: new.concat(),
            action: action.into(),
            chooses_value: false,
            flagged: Vec::new(),
        }
    }
}

/// Directives at the margin stay there.
pub(super) fn indented(text: &str, indent: &str) -> String {
    let line = |line: &str| {
        if line.is_empty() || line.starts_with('#') {
            format!("{line}\n")
        } else {
            format!("{indent}{line}\n")
        }
    };
    text.lines().map(line).collect()
}

/// A directive that was indented keeps a mark of that, which `finish` removes.
fn dedented(text: &str, indent: &str) -> String {
    let line = |line: &str| match line.strip_prefix(indent) {
        Some(rest) if rest.starts_with('#') && !indent.is_empty() => format!("{MARK}{rest}"),
        rest => rest.unwrap_or(line.trim_ascii_start()).into(),
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

const MARK: char = '\u{100}';

impl Piece<'_> {
    /// The lines of a statement's new text, with its comments.
    pub fn around(&self, text: &str) -> String {
        let text = text.trim_end_matches('\n');
        let had_braces = descendants(self.node)
            .last()
            .is_some_and(|token| token.kind() == "}");
        // A comment after a lone body stays with it when that gets braces.
        match text.strip_suffix("\n}").filter(|_| !had_braces) {
            Some(inside) => format!("{}{inside}{}\n}}\n", self.lead, self.trail),
            None => format!("{}{text}{}\n", self.lead, self.trail),
        }
    }
}

/// All text that it takes and gives is unindented. `finish` puts it in its place.
impl<'t> Writer<'t> {
    pub fn new(file: &'t SourceFile, function: Node<'t>) -> Result<Writer<'t>, String> {
        let body = field(function, "body").ok_or(IN_MACRO)?;
        let blocks = || {
            descendants(file.tree.root_node()).filter(|node| node.kind() == "compound_statement")
        };
        let step = |block: Node| {
            let first = *statements(block)
                .first()
                .filter(|first| file.starts_line(**first))?;
            file.indent(first)
                .strip_prefix(&file.indent(block.child(block.child_count() - 1)?))
                .filter(|unit| !unit.is_empty())
                .map(String::from)
        };
        let controlled = || {
            blocks().filter(|block| {
                block.parent().is_some_and(|parent| {
                    parent.kind().ends_with("_statement") && parent.kind() != "compound_statement"
                })
            })
        };
        let has_own = controlled().any(|block| contains(body, block));
        let (own, shared): (Vec<_>, Vec<_>) = controlled()
            .filter(|block| !has_own || contains(body, *block))
            .partition(|block| file.starts_line(*block));
        Ok(Writer {
            file,
            unit: [body]
                .into_iter()
                .chain(blocks())
                .find_map(step)
                .unwrap_or("    ".into()),
            opens_on_own_line: own.len() > shared.len(),
            taken: identifiers(function).map(|name| file.text(name)).collect(),
            substitutions: Vec::new(),
        })
    }

    /// A name that the function does not use yet.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let mut names = [wanted.to_string()]
            .into_iter()
            .chain((2..).map(|number| format!("{wanted}_{number}")));
        names
            .find(|name| self.taken.insert(name.clone()))
            .unwrap_or_default()
    }

    pub fn span(&self, range: Range<usize>, first: Node) -> String {
        let mut inside: Vec<&Edit> = self
            .substitutions
            .iter()
            .filter(|(part, _)| range.start <= part.start && part.end <= range.end)
            .collect();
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
        // The code in an `#if` is indented like its neighbours, and not like the directive.
        match enclosing(node)
            .find(|outer| outer.kind() == "compound_statement")
            .filter(|_| text.starts_with('#'))
        {
            Some(block) => {
                let neighbour = statements(block)
                    .into_iter()
                    .find(|other| !other.kind().starts_with("preproc"))
                    .unwrap_or(node);
                dedented(
                    &(self.file.indent(node) + &self.file.raw(node.byte_range())),
                    &self.file.indent(neighbour),
                )
            }
            None => text,
        }
    }

    /// The statements of a body, and the lines after the last one.
    pub fn pieces(&self, body: Node<'t>) -> (Vec<Piece<'t>>, String) {
        let is_block = body.kind() == "compound_statement";
        let (mut pieces, mut at) = (
            Vec::<Piece>::new(),
            body.start_byte() + usize::from(is_block),
        );
        let mut indent = self.file.indent(body) + &self.unit;
        for node in statements(body).into_iter().map(Some).chain([None]) {
            let end = node.map_or(body.end_byte() - usize::from(is_block), |node| {
                node.start_byte()
            });
            // A directive's node takes its line's end with it.
            let gap = self.file.raw(
                at - usize::from(self.file.bytes[at - 1] == b'\n' && !pieces.is_empty())
                    ..end.max(at),
            );
            indent = node
                .filter(|node| self.file.starts_line(*node) && !node.kind().starts_with("preproc"))
                .map_or(indent, |node| self.file.indent(node));
            let (first, rest) = gap.split_once('\n').unwrap_or(("", &gap));
            let (middle, last) = rest.rsplit_once('\n').map_or(("", rest), |(middle, last)| {
                (&rest[..middle.len() + 1], last)
            });
            let own_line = |text: &str| {
                Some(text.trim_ascii())
                    .filter(|text| !text.is_empty())
                    .map_or(String::new(), |text| format!("{text}\n"))
            };
            let opening = pieces.last_mut().map_or_else(
                || own_line(first),
                |previous| std::mem::replace(&mut previous.trail, first.into()),
            );
            let between = opening + &dedented(middle, &indent) + &own_line(last);
            let Some(node) = node else {
                return (pieces, between);
            };
            let (space, lead) =
                between.split_at(between.len() - between.trim_start_matches('\n').len());
            let joint =
                (!gap.contains('\n') && !pieces.is_empty() && lead.is_empty()).then(|| gap.clone());
            pieces.push(Piece {
                node,
                space: space.into(),
                lead: lead.into(),
                trail: String::new(),
                joint,
            });
            at = node.end_byte();
        }
        (pieces, String::new())
    }

    pub fn braced(&self, header: &str, lines: &str) -> String {
        let gap = if header.is_empty() {
            ""
        } else if self.opens_on_own_line {
            "\n"
        } else {
            " "
        };
        format!("{header}{gap}{{\n{}}}\n", indented(lines, &self.unit))
    }

    /// Lines that run under a condition. One short statement needs no braces.
    pub fn conditional(&self, condition: &str, lines: &str) -> String {
        let line = format!("if ({condition}) {lines}");
        let is_simple = lines.matches(['\n', ';']).count() == 2
            && !["if", "for", "while", "/", "#"]
                .iter()
                .any(|start| lines.starts_with(start));
        if is_simple && line.len() <= 100 {
            line
        } else {
            self.braced(&format!("if ({condition})"), lines)
        }
    }

    pub fn either(&self, condition: &str, yes: &str, no: &str) -> String {
        let gap = if self.opens_on_own_line { "\n" } else { " " };
        format!(
            "{}{gap}{}",
            self.braced(&format!("if ({condition})"), yes).trim_end(),
            self.braced("else", no)
        )
    }

    /// A statement with new lines in some of its bodies. `contents` has an entry for each body.
    pub fn with_bodies(&self, node: Node<'t>, contents: &[Option<String>]) -> String {
        let (mut text, mut at) = (String::new(), node.start_byte());
        let parts = if node.kind() == "compound_statement" {
            vec![node]
        } else {
            bodies(node)
        };
        for (body, lines) in parts
            .into_iter()
            .zip(contents)
            .filter_map(|(body, lines)| Some((body, lines.as_ref()?)))
        {
            let header = self.span(at..body.start_byte(), node);
            let ends_in_comment = body
                .prev_sibling()
                .is_some_and(|before| before.kind() == "comment");
            text += &match body.kind() == "compound_statement" || ends_in_comment {
                true => header + &self.braced("", lines),
                false => self.braced(header.trim_ascii_end(), lines),
            };
            text.pop();
            at = body.end_byte();
        }
        text + &self.span(at..node.end_byte(), node)
    }

    /// A statement with changes to the statements in it. Bodies get braces where they need them.
    pub fn changed(&self, node: Node<'t>, changes: &[(Node<'t>, Change)]) -> String {
        if let Some((_, Change::Replace(text))) = changes
            .iter()
            .find(|(at, change)| *at == node && matches!(change, Change::Replace(_)))
        {
            return text.clone();
        }
        let parts = if node.kind() == "compound_statement" {
            vec![node]
        } else {
            bodies(node)
        };
        let is_touched = |body: &Node| {
            changes.iter().any(|(at, _)| {
                contains(*body, *at) && (*at != *body || at.kind() != "compound_statement")
            })
        };
        let lines = |body| {
            let (pieces, closing) = self.pieces(body);
            self.changed_list(&pieces, changes) + &closing
        };
        self.with_bodies(
            node,
            &parts
                .into_iter()
                .map(|body| Some(body).filter(is_touched).map(lines))
                .collect::<Vec<_>>(),
        )
    }

    fn changed_list(&self, pieces: &[Piece<'t>], changes: &[(Node<'t>, Change)]) -> String {
        let mut text = String::new();
        for (place, piece) in pieces.iter().enumerate() {
            let (mut before, mut after, mut guard) = (String::new(), String::new(), None);
            for (_, change) in changes.iter().filter(|(at, _)| *at == piece.node) {
                match change {
                    Change::Before(line) => before += &format!("{line}\n"),
                    Change::After(line) => after += &format!("{line}\n"),
                    Change::GuardRest(condition) => {
                        guard = Some(condition).filter(|_| place + 1 < pieces.len())
                    }
                    Change::Replace(_) => {}
                }
            }
            text += &piece.space;
            self.append(
                &mut text,
                piece,
                &(before + &piece.around(&self.changed(piece.node, changes)) + &after),
            );
            if let Some(condition) = guard {
                return text
                    + &self.conditional(
                        condition,
                        self.changed_list(&pieces[place + 1..], changes)
                            .trim_start_matches('\n'),
                    );
            }
        }
        text
    }

    /// Statements that shared a line still do, if both are as they were.
    pub fn append(&self, text: &mut String, piece: &Piece, lines: &str) {
        let follows = |previous: Node| {
            text.strip_suffix('\n')
                .is_some_and(|text| text.ends_with(&self.text(previous)))
        };
        if let Some(joint) = piece.joint.as_ref().filter(|_| {
            lines == piece.around(&self.text(piece.node))
                && piece.node.prev_sibling().is_some_and(follows)
        }) {
            text.pop();
            *text += joint;
        }
        *text += lines;
    }

    /// The edit that puts new text in place of a statement or a function's body.
    pub fn finish(&self, node: Node, text: &str) -> Edit {
        let closing = children(node)
            .first()
            .and(node.child(node.child_count().saturating_sub(1)));
        let anchor = closing
            .filter(|brace| node.kind() == "compound_statement" && self.file.starts_line(*brace))
            .unwrap_or(node);
        (
            node.byte_range(),
            indented(text, &self.file.indent(anchor))
                .trim_ascii()
                .replace(MARK, ""),
        )
    }

    /// The edit that makes changes in a function.
    pub fn apply(&self, function: Node<'t>, changes: &[(Node<'t>, Change)]) -> Vec<Edit> {
        field(function, "body")
            .map(|body| self.finish(body, &self.changed(body, changes)))
            .into_iter()
            .collect()
    }
}
