//! What every rewrite needs to know of the whole file. It is worked out once.

use super::syntax::*;
use crate::SourceFile;
use crate::file::descendants;
use rustc_hash::FxHashSet;
use tree_sitter::Node;

pub(crate) struct Survey {
    /// Why the compiler's line numbers may not be the file's.
    pub(super) obstacle: Option<&'static str>,
    /// Its template parameters, enumerators and `constexpr` variables.
    pub(super) constants: FxHashSet<String>,
    pub(super) indent_unit: Option<String>,
    pub(super) opens_on_own_line: Option<bool>,
}

impl SourceFile {
    pub(super) fn survey(&self) -> &Survey {
        let root = self.tree.root_node();
        self.survey.get_or_init(|| Survey {
            obstacle: obstacle(&self.bytes),
            constants: descendants(root)
                .flat_map(|node| self.constants_declared_by(node))
                .collect(),
            indent_unit: descendants(root)
                .filter(|node| is_block(*node))
                .find_map(|block| indent_unit(self, block)),
            opens_on_own_line: opens_on_own_line(self, root),
        })
    }
}

fn obstacle(bytes: &[u8]) -> Option<&'static str> {
    if bytes
        .windows(2)
        .any(|pair| pair[0] == b'\r' && pair[1] != b'\n')
    {
        Some("its lines end in a bare CR: save the file with LF or CRLF line ends")
    } else if bytes.split(|&byte| byte == b'\n').any(renumbers_lines) {
        Some(
            "a `#line` directive renumbers its lines: make the change by hand, or in what the file is generated from",
        )
    } else {
        None
    }
}

/// `#line 7`, or `# 7` as a preprocessor writes it.
fn renumbers_lines(line: &[u8]) -> bool {
    let directive = line.trim_ascii().strip_prefix(b"#").map(<[u8]>::trim_ascii);
    matches!(
        directive,
        Some([b'l', b'i', b'n', b'e', b' ' | b'\t', ..] | [b'0'..=b'9', ..])
    )
}

/// How much a block's statements are indented, if its layout shows that.
pub(super) fn indent_unit(file: &SourceFile, block: Node) -> Option<String> {
    let first = *statements(block)
        .first()
        .filter(|first| file.starts_line(**first))?;
    let closing = block.child(block.child_count() - 1)?;
    let indent = file.indent(first);
    let unit = indent.strip_prefix(&file.indent(closing))?;
    (!unit.is_empty()).then(|| unit.into())
}

/// Whether most `if`s and loops in a node have their opening brace on its own line. `None` if there are none.
pub(super) fn opens_on_own_line(file: &SourceFile, scope: Node) -> Option<bool> {
    let controls = |node: &Node| node.kind().ends_with("_statement") && !is_block(*node);
    let blocks = descendants(scope)
        .filter(controls)
        .flat_map(bodies)
        .filter(|body| is_block(*body));
    let (own, shared): (Vec<_>, Vec<_>) = blocks.partition(|block| file.starts_line(*block));
    (!own.is_empty() || !shared.is_empty()).then_some(own.len() > shared.len())
}
