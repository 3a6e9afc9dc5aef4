//! The little C++ that must be understood to get a file's kernels compiled.

pub(crate) mod items;
mod templates;
pub(crate) mod tokens;

pub(crate) use templates::templates_in;
pub use templates::{Template, macros_may_hide_templates};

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

/// `__global__`, and the macros that spell it.
fn kernel_qualifiers<'a>(macros: &[Vec<Token<'a>>]) -> HashSet<&'a [u8]> {
    let mut qualifiers = HashSet::from([&b"__global__"[..]]);
    loop {
        let known = qualifiers.len();
        for words in macros {
            if words[1..].iter().any(|word| qualifiers.contains(word.text)) {
                qualifiers.insert(words[0].text);
            }
        }
        if qualifiers.len() == known {
            return qualifiers;
        }
    }
}

fn mentions_any(text: &[u8], names: &HashSet<&[u8]>) -> bool {
    names
        .iter()
        .any(|name| memchr::memmem::find(text, name).is_some())
}

fn mentions_kernel(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"__global__").is_some()
}

fn is_kernel_string(word: &Token) -> bool {
    matches!(word.text.last(), Some(b'"' | b'\'')) && mentions_kernel(word.text)
}

/// Whether a string holds a kernel, as for NVRTC.
pub fn has_kernel_in_string(text: &[u8]) -> bool {
    mentions_kernel(text) && tokens::tokens(text).iter().any(is_kernel_string)
}

/// For each file, whether it defines a kernel or has code for one. The macros of all of them count.
pub(crate) fn have_device_code(files: &[Vec<u8>]) -> Vec<bool> {
    let macros: Vec<_> = files.iter().flat_map(|text| tokens::macros(text)).collect();
    let qualifiers = kernel_qualifiers(&macros);
    let signs = HashSet::from([&b"__shared__"[..], b"__syncthreads", b"threadIdx"]);
    let defines_kernel = |tokens: &[Token]| {
        items::items(tokens).iter().any(|item| {
            let header = &tokens[item.tokens.start..item.body.unwrap_or(item.tokens.start)];
            header.iter().any(|word| qualifiers.contains(word.text))
        })
    };
    let has_device_code = |text: &Vec<u8>| {
        if !mentions_any(text, &qualifiers) && !mentions_any(text, &signs) {
            return false;
        }
        let tokens = tokens::tokens(text);
        let is_sign = |word: &Token| signs.contains(word.text) || is_kernel_string(word);
        tokens.iter().any(is_sign) || defines_kernel(&tokens)
    };
    files.iter().map(has_device_code).collect()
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
