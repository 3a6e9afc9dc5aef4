//! Operands and initialisers.

use crate::cursor::Cursor;
use crate::{Operand, Result};

fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'%' | b'_' | b'$')
}

impl<'a> Cursor<'a> {
    /// Whether a name lies this far ahead. `WARP_SZ` is a number.
    #[inline]
    fn has_name_at(&self, ahead: usize) -> bool {
        let is_warp_size = self.byte(ahead) == b'W' && self.has_word_at(ahead, "WARP_SZ");
        starts_name(self.byte(ahead)) && !is_warp_size
    }

    /// Brackets in a call hold its results or arguments. Elsewhere they may be part of an expression.
    #[inline]
    pub fn call_operand(&mut self) -> Result<Operand<'a>> {
        if self.peek() == b'(' {
            Ok(Operand::List(self.sequence(b')')?))
        } else {
            self.operand()
        }
    }

    #[inline]
    pub fn operand(&mut self) -> Result<Operand<'a>> {
        let first = match self.peek() {
            _ if self.has_name_at(0) => self.named()?,
            b'[' => return self.address(),
            b'{' => Operand::Vector(self.sequence(b'}')?),
            b'(' if self.has_name_at(1) => Operand::List(self.sequence(b')')?),
            b'!' | b'-' if self.has_name_at(1) => {
                self.at += 1;
                Operand::Negated(self.word()?)
            }
            _ => return self.literal(),
        };
        if self.eat(b'|') {
            Ok(Operand::Pair(Box::new([first, self.named()?])))
        } else {
            Ok(first)
        }
    }

    #[inline]
    fn named(&mut self) -> Result<Operand<'a>> {
        let name = self.word()?;
        Ok(match self.peek() {
            b'+' | b'-' => Operand::Offset(name, self.integer()?),
            b'(' if name == "generic" => {
                self.at += 1;
                let name = self.word()?;
                let inside = self.offset()?;
                self.expect(b')')?;
                Operand::Generic(name, inside.wrapping_add(self.offset()?))
            }
            _ => Operand::Name(name),
        })
    }

    fn offset(&mut self) -> Result<i64> {
        if matches!(self.peek(), b'+' | b'-') {
            self.integer()
        } else {
            Ok(0)
        }
    }

    fn address(&mut self) -> Result<Operand<'a>> {
        self.at += 1;
        self.peek();
        let (name, offset) = if self.has_name_at(0) {
            (self.word()?, self.offset()?)
        } else {
            ("", self.integer()?)
        };
        if self.peek() == b',' {
            let rest = self.sequence(b']')?;
            return Ok(Operand::Indexed(
                [Operand::Address(name, offset)]
                    .into_iter()
                    .chain(rest)
                    .collect(),
            ));
        }
        self.expect(b']')?;
        Ok(Operand::Address(name, offset))
    }

    /// Takes the opening byte, then operands up to `close`.
    fn sequence(&mut self, close: u8) -> Result<Box<[Operand<'a>]>> {
        self.at += 1;
        self.descend()?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.operand()?);
            if self.peek() != close {
                self.expect(b',')?;
            }
        }
        self.ascend();
        Ok(items.into())
    }

    fn literal(&mut self) -> Result<Operand<'a>> {
        let value = Operand::from(self.constant()?);
        let (Operand::Int(mask), b'(') = (&value, self.peek()) else {
            return Ok(value);
        };
        match self.sequence(b')')?.first() {
            Some(address) => Ok(Operand::Masked(*mask as u64, Box::new(address.clone()))),
            None => Err(self.expected("an address")),
        }
    }
}
