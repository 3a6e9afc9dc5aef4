//! The little C++ that must be understood to get a file's kernels compiled.

pub(crate) mod items;
pub(crate) mod tokens;

use std::collections::HashSet;
use tokens::{Token, closing, closing_angle};

/// The qualified names of the kernel templates that have a default for each parameter.
pub fn templates_with_defaults(source: &[u8]) -> Vec<String> {
    let tokens = tokens::tokens(source);
    let mut names = Vec::new();
    for item in items::items(&tokens) {
        let header = &tokens[item.tokens.start..item.body.unwrap_or(item.tokens.start)];
        let is_kernel = header.iter().any(|word| word.is("__global__"));
        if let Some(name) = item.name.filter(|_| is_kernel && has_only_defaults(header)) {
            names.push(item.namespace + &String::from_utf8_lossy(tokens[name].text));
        }
    }
    names
}

/// The kernel templates whose `__global__` comes from a macro: the index of the file, the line and the name.
pub fn templates_behind_macros(files: &[Vec<u8>]) -> Vec<(usize, u32, String)> {
    let mut macros: Vec<_> = files.iter().flat_map(|text| tokens::macros(text)).collect();
    let mut qualifiers = HashSet::from([&b"__global__"[..]]);
    loop {
        let qualifies =
            |words: &mut Vec<Token>| words[1..].iter().any(|word| qualifiers.contains(word.text));
        let found: Vec<_> = macros.extract_if(.., qualifies).collect();
        if found.is_empty() {
            break;
        }
        qualifiers.extend(found.iter().map(|words| words[0].text));
    }
    qualifiers.remove(&b"__global__"[..]);

    let mut templates = Vec::new();
    for (index, text) in files.iter().enumerate() {
        if qualifiers
            .iter()
            .all(|name| memchr::memmem::find(text, name).is_none())
        {
            continue;
        }
        let tokens = tokens::tokens(text);
        for item in items::items(&tokens) {
            let Some(name) = item.name.filter(|_| item.body.is_some()) else {
                continue;
            };
            let header = &tokens[item.tokens.start..name];
            let is_template =
                matches!(header, [first, _, third, ..] if first.is("template") && !third.is(">"));
            if is_template && header.iter().any(|word| qualifiers.contains(word.text)) {
                templates.push((
                    index,
                    tokens[name].line,
                    String::from_utf8_lossy(tokens[name].text).into(),
                ));
            }
        }
    }
    templates
}

fn has_only_defaults(header: &[Token]) -> bool {
    let Some(open) = header
        .iter()
        .position(|word| word.is("template"))
        .map(|at| at + 1)
    else {
        return false;
    };
    let close = closing_angle(header, open).unwrap_or(open);
    let (mut at, mut has_default) = (open + 1, false);
    while at < close {
        match header[at].text {
            b"(" => at = closing(header, at),
            b"<" => at = closing_angle(header, at).unwrap_or(at),
            b"=" => has_default = true,
            b"," if !has_default => return false,
            b"," => has_default = false,
            _ => {}
        }
        at += 1;
    }
    has_default
}
