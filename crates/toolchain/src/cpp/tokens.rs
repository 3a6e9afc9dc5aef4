//! C++ as tokens, without comments and directives. Code that does not compile has no better structure to go by.

use std::ops::Range;

#[derive(Debug, Clone)]
pub(crate) struct Token<'a> {
    pub text: &'a [u8],
    pub bytes: Range<usize>,
    pub line: u32,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_name(&self) -> bool {
        is_word(self.text[0]) && !self.text[0].is_ascii_digit()
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of `text` up to and including `end`, or all of it.
fn through(text: &[u8], from: usize, end: &[u8]) -> usize {
    memchr::memmem::find(&text[from..], end).map_or(text.len(), |at| from + at + end.len())
}

/// Up to the first line break that no backslash hides. Comments may span lines.
fn logical_line(text: &[u8], has_comments: bool) -> usize {
    let mut at = 0;
    while at < text.len() && text[at] != b'\n' {
        at += match &text[at..] {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', b'\n', ..] => 2,
            rest @ [b'/', b'*', ..] if has_comments => through(rest, 2, b"*/"),
            rest @ [b'/', b'/', ..] if has_comments => logical_line(rest, false),
            rest @ [b'"', ..] if has_comments => quoted(rest),
            _ => 1,
        };
    }
    at
}

/// A quote that is not closed ends with its line.
fn quoted(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != b'\n' {
        if text[at] == text[0] {
            return at + 1;
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    at.min(text.len())
}

/// The length of what starts the text, and whether it is a token.
fn next(text: &[u8]) -> (usize, bool) {
    let run = |is_part: fn(u8) -> bool| text.iter().take_while(|&&byte| is_part(byte)).count();
    match text {
        [b'/', b'/', ..] => (logical_line(text, false), false),
        [b'/', b'*', ..] => (through(text, 2, b"*/"), false),
        [b'#', ..] => (logical_line(text, true), false),
        [b'R', b'"', ..] => {
            let open = through(text, 2, b"(");
            let end = [b")", &text[2..open.max(3) - 1], b"\""].concat();
            (through(text, open, &end), true)
        }
        [b'"' | b'\'', ..] => (quoted(text), true),
        [b'<', b'<', b'<', ..] => (3, true),
        [b':', b':', ..] => (2, true),
        [b'0'..=b'9', ..] => (run(|byte| is_word(byte) || b".'".contains(&byte)), true),
        [first, ..] if is_word(*first) => (run(is_word), true),
        _ => (1, text[0].is_ascii_graphic()),
    }
}

pub(crate) fn tokens(text: &[u8]) -> Vec<Token<'_>> {
    let (mut tokens, mut at, mut line) = (Vec::new(), 0, 1);
    while at < text.len() {
        let (length, is_token) = next(&text[at..]);
        let bytes = at..at + length;
        if is_token {
            tokens.push(Token {
                text: &text[bytes.clone()],
                bytes: bytes.clone(),
                line,
            });
        }
        line += memchr::memchr_iter(b'\n', &text[bytes]).count() as u32;
        at += length;
    }
    tokens
}

/// Each `#define`, as its name and the tokens after that.
pub(crate) fn macros(text: &[u8]) -> impl Iterator<Item = Vec<Token<'_>>> {
    memchr::memchr_iter(b'#', text).filter_map(|at| {
        let directive = text[at + 1..].trim_ascii_start().strip_prefix(b"define")?;
        Some(tokens(&directive[..logical_line(directive, true)])).filter(|words| !words.is_empty())
    })
}

/// The place of the bracket that closes the one at `open`, or else the last place.
pub(crate) fn closing(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate().skip(open) {
        depth +=
            i32::from(token.is_any(&["(", "[", "{"])) - i32::from(token.is_any(&[")", "]", "}"]));
        if depth <= 0 {
            return at;
        }
    }
    tokens.len() - 1
}

/// The place of the `>` that closes the template arguments at `open`.
pub(crate) fn closing_angle(tokens: &[Token], open: usize) -> Option<usize> {
    let (mut depth, mut at) = (0, open);
    loop {
        match tokens.get(at)?.text {
            b"(" | b"[" => at = closing(tokens, at),
            b";" | b"{" | b"}" | b"<<<" => return None,
            b"<" => depth += 1,
            b">" if depth == 1 => return Some(at),
            b">" => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}
