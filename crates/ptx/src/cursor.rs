//! Scanning. The parser asks for the token that it expects, so no token stream is built.

use crate::{Error, MAX_NESTING, Result};

const fn word_bytes() -> [bool; 256] {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte] =
            (byte as u8).is_ascii_alphanumeric() || matches!(byte as u8, b'_' | b'$' | b'%' | b'.');
        byte += 1;
    }
    table
}

static IN_WORD: [bool; 256] = word_bytes();

pub(crate) struct Cursor<'a> {
    text: &'a str,
    pub at: usize,
    pub line: u32,
    depth: usize,
    /// Empty lists with room for the longest body so far.
    pub room: crate::Body<'a>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Cursor {
            text,
            at: 0,
            line: 1,
            depth: 0,
            room: Default::default(),
        }
    }

    /// The byte `ahead` places on, or 0 past the end.
    #[inline]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text
            .as_bytes()
            .get(self.at + ahead)
            .copied()
            .unwrap_or(0)
    }

    pub fn has_word_at(&self, ahead: usize, word: &str) -> bool {
        let rest = self.text.as_bytes().get(self.at + ahead..);
        rest.is_some_and(|rest| rest.starts_with(word.as_bytes()))
            && !IN_WORD[self.byte(ahead + word.len()) as usize]
    }

    pub fn at_end(&mut self) -> bool {
        self.peek();
        self.at >= self.text.len()
    }

    /// Skips blanks and comments, and returns the next byte without taking it.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        let starts_token = |byte: u8| byte > b' ' && byte != b'/';
        match [self.byte(0), self.byte(1)] {
            [byte, _] if starts_token(byte) => byte,
            [b' ', byte] if starts_token(byte) => {
                self.at += 1;
                byte
            }
            _ => self.skip_blanks(),
        }
    }

    fn skip_blanks(&mut self) -> u8 {
        loop {
            match self.byte(0) {
                b' ' | b'\t' | b'\r' => self.at += 1,
                b'\n' => {
                    self.at += 1;
                    self.line += 1;
                }
                b'/' if self.byte(1) == b'/' => self.skip_line(),
                b'/' if self.byte(1) == b'*' => self.skip_comment(),
                byte => return byte,
            }
        }
    }

    pub fn skip_line(&mut self) {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
    }

    #[cold]
    fn skip_comment(&mut self) {
        let rest = &self.text.as_bytes()[self.at..];
        self.advance(memchr::memmem::find(&rest[2..], b"*/").map_or(rest.len(), |end| end + 4));
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.at..self.at + length])
            .count() as u32;
        self.at += length;
    }

    /// Skips past the next `end`, whatever lies between.
    pub fn skip_past(&mut self, end: u8) -> Result<()> {
        let found = memchr::memchr(end, &self.text.as_bytes()[self.at..]);
        self.advance(found.map_or(self.text.len() - self.at, |length| length + 1));
        found
            .map(drop)
            .ok_or_else(|| self.expected(&format!("`{}`", end as char)))
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        // Adding `found` as a number is miscompiled by Rust 1.95 in release builds: rust-lang/rust#158206.
        if found {
            self.at += 1;
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{}`", byte as char)))
        }
    }

    /// A name, opcode, directive or number.
    #[inline]
    pub fn word(&mut self) -> Result<&'a str> {
        self.peek();
        let (start, bytes) = (self.at, self.text.as_bytes());
        loop {
            self.at += bytes[self.at..]
                .iter()
                .take_while(|&&byte| IN_WORD[byte as usize])
                .count();
            if self.byte(0) != b':' || self.byte(1) != b':' {
                break;
            }
            self.at += 2;
        }
        if self.at == start {
            Err(self.expected("a name"))
        } else {
            Ok(&self.text[start..self.at])
        }
    }

    /// One dotted word without its dot. Inline assembly may write `.reg.b32` with no blank between.
    pub fn directive(&mut self) -> Result<&'a str> {
        self.expect(b'.')?;
        let start = self.at;
        while IN_WORD[self.byte(0) as usize] && !matches!(self.byte(0), b'.' | b'%')
            || self.byte(0) == b':'
        {
            self.at += 1;
        }
        Ok(&self.text[start..self.at])
    }

    #[inline]
    pub fn decimal(&mut self) -> Result<u32> {
        if !self.peek().is_ascii_digit() {
            return Err(self.expected("a number"));
        }
        let mut value = 0u32;
        while self.byte(0).is_ascii_digit() {
            value = value
                .saturating_mul(10)
                .saturating_add(u32::from(self.byte(0) - b'0'));
            self.at += 1;
        }
        Ok(value)
    }

    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    /// A quoted string. nvcc spells non-ASCII bytes as octal escapes.
    pub fn string(&mut self) -> Result<String> {
        self.expect(b'"')?;
        let mut bytes = Vec::new();
        loop {
            let (byte, length) = match [0, 1, 2, 3].map(|ahead| self.byte(ahead)) {
                [0 | b'\n', ..] | [b'\\', 0, ..] => return Err(self.expected("`\"`")),
                [b'"', ..] => break,
                [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7'] => {
                    ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
                }
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', escaped, ..] => (escaped, 2),
                [plain, ..] => (plain, 1),
            };
            bytes.push(byte);
            self.at += length;
        }
        self.at += 1;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            Err(self.error(format!("nested more than {MAX_NESTING} deep")))
        } else {
            Ok(())
        }
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    #[cold]
    pub fn error(&self, message: String) -> Box<Error> {
        Box::new(Error {
            line: self.line,
            message,
        })
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Box<Error> {
        self.error(
            match self
                .text
                .get(self.at..)
                .and_then(|rest| rest.chars().next())
            {
                None => format!("the text is cut off: expected {what}"),
                Some(found) => format!("expected {what}, found `{}`", found.escape_debug()),
            },
        )
    }
}
