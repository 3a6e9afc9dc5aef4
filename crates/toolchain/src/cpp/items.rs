//! The declarations that a file is made of.

use super::tokens::{Token, closing, closing_angle};
use std::ops::Range;

/// A declaration outside any function. All places count tokens.
#[derive(Debug)]
pub(crate) struct Item {
    pub tokens: Range<usize>,
    /// A function's opening brace.
    pub body: Option<usize>,
    /// The function's name.
    pub name: Option<usize>,
    /// Such as `a::b::`.
    pub namespace: String,
    /// A class's member functions.
    pub methods: Vec<Item>,
}

/// Looks inside namespaces and `extern "C"` blocks.
pub(crate) fn items(tokens: &[Token]) -> Vec<Item> {
    within(tokens, 0..tokens.len(), true)
}

fn within(tokens: &[Token], range: Range<usize>, wants_methods: bool) -> Vec<Item> {
    let (mut items, mut at) = (Vec::new(), range.start);
    let mut scopes: Vec<String> = Vec::new();
    while at < range.end {
        let (item, end) = item_at(&tokens[..range.end], at, wants_methods);
        match item {
            Some(item) => items.push(Item {
                namespace: scopes.concat(),
                ..item
            }),
            None if tokens[end - 1].is("{") => scopes.push(namespace_name(&tokens[at..end - 1])),
            None => _ = scopes.pop(),
        }
        at = end;
    }
    items
}

/// The item that starts here, unless this only opens or closes a namespace, and where the next starts.
fn item_at(tokens: &[Token], start: usize, wants_methods: bool) -> (Option<Item>, usize) {
    let mut item = Item {
        tokens: start..tokens.len(),
        body: None,
        name: None,
        namespace: String::new(),
        methods: Vec::new(),
    };
    let (mut at, mut is_initialised, mut is_class) = (start, false, false);
    while let Some(token) = tokens.get(at) {
        let header = &tokens[start..at];
        match token.text {
            b"}" => return (None, at + 1),
            b";" => break,
            b"template" => at = closing_angle(tokens, at + 1).unwrap_or(at),
            b"struct" | b"class" | b"union" => (is_class, item.name) = (true, None),
            b"=" => {
                is_initialised |=
                    item.name.is_none() && !header.iter().any(|word| word.is("operator"))
            }
            b"(" => {
                let is_attribute = header
                    .last()
                    .is_none_or(|word| word.text.starts_with(b"__") || word.is("alignas"));
                if !is_attribute && item.name.is_none() {
                    item.name = Some(at - 1);
                }
                at = closing(tokens, at);
            }
            b"{" if opens_namespace(header) => return (None, at + 1),
            b"{" => {
                let open = at;
                at = closing(tokens, open);
                // `: size{0}, data{nullptr} {` has braces ahead of the body.
                let goes_on = tokens
                    .get(at + 1)
                    .is_some_and(|next| next.is_any(&[",", "{"]));
                if item.name.is_some() && !is_initialised && !goes_on {
                    item.body = Some(open);
                    break;
                } else if is_class && !is_initialised && wants_methods {
                    item.methods = within(tokens, open + 1..at, false);
                    item.methods.retain(|member| member.body.is_some());
                }
            }
            _ => {}
        }
        at += 1;
    }
    let end = tokens.len().min(at + 1);
    item.tokens.end = end;
    (Some(item), end)
}

fn opens_namespace(header: &[Token]) -> bool {
    matches!(header, [.., word, language] if word.is("extern") && language.text.starts_with(b"\""))
        || header.iter().any(|word| word.is("namespace"))
}

/// With a closing `::`, or empty if it has none.
fn namespace_name(header: &[Token]) -> String {
    let after = header
        .iter()
        .skip_while(|word| !word.is("namespace"))
        .skip(1);
    let names = after.filter(|word| word.is_name());
    names
        .map(|word| String::from_utf8_lossy(word.text).into_owned() + "::")
        .collect()
}
