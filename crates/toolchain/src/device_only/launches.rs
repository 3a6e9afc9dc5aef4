//! Keeps the template instances of the launches in host code that is cut out.

use crate::cpp::tokens::{Token, closing_angle};
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

pub(super) fn spelled(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        if at > 0 && tokens[at - 1].bytes.end < token.bytes.start {
            text.push(' ');
        }
        text += &String::from_utf8_lossy(token.text);
    }
    text
}

/// The qualified names in a range that are launched, or that are one of `launchers` with template arguments.
pub(super) fn launched(
    tokens: &[Token],
    range: Range<usize>,
    launchers: &HashSet<&[u8]>,
) -> Vec<Range<usize>> {
    let mut names = Vec::new();
    for at in range.clone().filter(|&at| tokens[at].is_name()) {
        let has_arguments = tokens.get(at + 1).is_some_and(|next| next.is("<"));
        let last = if has_arguments {
            closing_angle(tokens, at + 1)
        } else {
            Some(at)
        };
        let Some(end) = last.map(|last| last + 1).filter(|&end| end < range.end) else {
            continue;
        };
        if tokens[end].is("<<<") || (has_arguments && launchers.contains(tokens[at].text)) {
            let mut start = at;
            while start >= 2 && tokens[start - 1].is("::") && tokens[start - 2].is_name() {
                start -= 2;
            }
            names.push(start..end);
        }
    }
    names
}

/// A block that instantiates `name`, with the constants and types from `scope` that its arguments need.
pub(super) fn instantiation(tokens: &[Token], name: Range<usize>, scope: Range<usize>) -> String {
    let (mut needed, mut work) = (BTreeSet::new(), vec![name.clone()]);
    while let Some(user) = work.pop() {
        for word in tokens[user.clone()].iter().filter(|word| word.is_name()) {
            if let Some(found) = declaration(tokens, word, scope.start..user.start)
                && needed.insert((found.start, found.end))
            {
                work.push(found);
            }
        }
    }
    let declarations: String = needed
        .iter()
        .map(|&(start, end)| spelled(&tokens[start..end]) + " ")
        .collect();
    let mut instance = spelled(&tokens[name]);
    // PyTorch's dispatch macros declare `scalar_t`, and each list of theirs that kernels use has `float`.
    let dispatches = tokens[scope]
        .iter()
        .any(|word| word.text.starts_with(b"AT_DISPATCH_"));
    if dispatches && !instance.contains('<') {
        instance += "<scalar_t>";
    }
    let dispatched = if dispatches {
        "using scalar_t = float; "
    } else {
        ""
    };
    format!("{{ {dispatched}{{ {declarations}(void)&{instance}; }} }}")
}

/// The last statement in the range that declares the word as a constant or a type.
fn declaration(tokens: &[Token], word: &Token, range: Range<usize>) -> Option<Range<usize>> {
    let declares = |&at: &usize| tokens[at].text == word.text && tokens[at + 1].is_any(&["=", ";"]);
    range.clone().rev().filter(declares).find_map(|at| {
        let before = (range.start..at).rfind(|&at| tokens[at].is_any(&[";", "{", "}"]));
        let start = before.map_or(range.start, |before| before + 1);
        let end = (at..range.end).find(|&at| tokens[at].is(";"))? + 1;
        let is_constant = |word: &Token| word.is_any(&["const", "constexpr", "using", "typedef"]);
        let is_type = tokens[start].is("typedef");
        (tokens[start..at].iter().any(is_constant) && tokens[at + 1].is(";") == is_type)
            .then_some(start..end)
    })
}
