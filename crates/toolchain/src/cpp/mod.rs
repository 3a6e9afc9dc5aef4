//! The little C++ that must be understood to get a file's kernels compiled.

pub(crate) mod items;
mod templates;
pub(crate) mod tokens;

pub(crate) use templates::templates_in;
pub use templates::{Template, macros_may_hide_templates};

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

pub(crate) fn defines_kernel(source: &[u8]) -> bool {
    if memchr::memmem::find(source, b"__global__").is_none() {
        return false;
    }
    let tokens = tokens::tokens(source);
    items::items(&tokens).iter().any(|item| {
        let header = &tokens[item.tokens.start..item.body.unwrap_or(item.tokens.start)];
        header.iter().any(|word| word.is("__global__"))
    })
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
