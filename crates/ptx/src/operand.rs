//! Operands, initialisers and constant expressions.

use crate::cursor::Cursor;
use crate::{Operand, Result};

/// C's binary operators, longest spelling first, with their binding strength.
const OPERATORS: [(&str, u8); 18] = [
    ("<<", 8),
    (">>", 8),
    ("<=", 7),
    (">=", 7),
    ("==", 6),
    ("!=", 6),
    ("&&", 2),
    ("||", 1),
    ("*", 10),
    ("/", 10),
    ("%", 10),
    ("+", 9),
    ("-", 9),
    ("<", 7),
    (">", 7),
    ("&", 5),
    ("^", 4),
    ("|", 3),
];

fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'%' | b'_' | b'$')
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn operand(&mut self) -> Result<Operand<'a>> {
        let first = match self.peek() {
            byte if starts_name(byte) => self.named()?,
            b'[' => return self.address(),
            b'{' => Operand::Vector(self.sequence(b'}')?),
            b'(' => match self.sequence(b')')? {
                list if matches!(*list, [Operand::Int(_)])
                    && !matches!(self.peek(), b',' | b';') =>
                {
                    return self.continued(list[0].clone());
                }
                list => Operand::List(list),
            },
            b'!' | b'-' if starts_name(self.byte(1)) => {
                self.at += 1;
                Operand::Negated(self.word()?)
            }
            _ => {
                let literal = self.unary()?;
                return self.continued(literal);
            }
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
            _ if name == "WARP_SZ" => Operand::Int(32),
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
        let (name, offset) = if starts_name(self.peek()) {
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

    fn continued(&mut self, first: Operand<'a>) -> Result<Operand<'a>> {
        match (first, self.peek()) {
            (first, b',' | b';' | b'}') => Ok(first),
            (Operand::Int(mask), b'(') => match self.sequence(b')')?.first() {
                Some(address) => Ok(Operand::Masked(mask as u64, Box::new(address.clone()))),
                None => Err(self.expected("an address")),
            },
            (Operand::Int(left), _) => self.binary(left, 0).map(Operand::Int),
            (first, _) => Ok(first),
        }
    }

    pub fn integer(&mut self) -> Result<i64> {
        let left = self.unary_integer()?;
        if self.peek() == b']' {
            Ok(left)
        } else {
            self.binary(left, 0)
        }
    }

    fn unary_integer(&mut self) -> Result<i64> {
        match self.unary()? {
            Operand::Int(value) => Ok(value),
            _ => Err(self.error("expected an integer".into())),
        }
    }

    fn binary(&mut self, mut left: i64, weakest: u8) -> Result<i64> {
        loop {
            let next = [self.peek(), self.byte(1)];
            let found = OPERATORS
                .iter()
                .find(|(spelling, _)| next.starts_with(spelling.as_bytes()));
            let Some(&(spelling, strength)) = found.filter(|(_, strength)| *strength > weakest)
            else {
                return Ok(left);
            };
            self.at += spelling.len();
            let right = self.unary_integer()?;
            let right = self.binary(right, strength)?;
            left = apply(spelling, left, right)
                .ok_or_else(|| self.error("division by zero".into()))?;
        }
    }

    fn unary(&mut self) -> Result<Operand<'a>> {
        let sign = self.peek();
        if !matches!(sign, b'-' | b'+' | b'~' | b'!' | b'(') {
            return self.number();
        }
        self.at += 1;
        self.descend()?;
        let value = match sign {
            b'(' => {
                let inner = self.integer()?;
                self.expect(b')')?;
                Operand::Int(inner)
            }
            b'~' => Operand::Int(!self.unary_integer()?),
            b'!' => Operand::Int(i64::from(self.unary_integer()? == 0)),
            _ => match (sign, self.unary()?) {
                (b'-', Operand::Int(value)) => Operand::Int(value.wrapping_neg()),
                (b'-', Operand::F32(bits)) => Operand::F32(bits ^ 1 << 31),
                (b'-', Operand::F64(bits)) => Operand::F64(bits ^ 1 << 63),
                (_, value) => value,
            },
        };
        self.ascend();
        Ok(value)
    }

    fn number(&mut self) -> Result<Operand<'a>> {
        let start = self.at;
        let word = self.word().map_err(|_| self.expected("an operand"))?;
        let radix = |digits: &str, radix| {
            u64::from_str_radix(digits.trim_end_matches(['U', 'u']), radix).ok()
        };
        let integer = |digits, base| radix(digits, base).map(|value| Operand::Int(value as i64));
        let value = match word.as_bytes() {
            [b'0', b'x' | b'X', ..] => integer(&word[2..], 16),
            [b'0', b'b' | b'B', ..] => integer(&word[2..], 2),
            [b'0', b'f' | b'F', ..] => radix(&word[2..], 16).map(|bits| Operand::F32(bits as u32)),
            [b'0', b'd' | b'D', ..] => radix(&word[2..], 16).map(Operand::F64),
            b"WARP_SZ" => Some(Operand::Int(32)),
            digits => integer(word, if digits[0] == b'0' { 8 } else { 10 }).or_else(|| {
                if word.ends_with(['e', 'E']) && matches!(self.byte(0), b'+' | b'-') {
                    self.at += 1;
                    self.decimal().ok()?;
                }
                self.since(start)
                    .parse()
                    .ok()
                    .map(|value: f64| Operand::F64(value.to_bits()))
            }),
        };
        value.ok_or_else(|| self.error(format!("`{word:.40}` is not a number")))
    }
}

fn apply(operator: &str, left: i64, right: i64) -> Option<i64> {
    Some(match operator {
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "<<" => left.wrapping_shl(right as u32),
        ">>" => left.wrapping_shr(right as u32),
        "&" => left & right,
        "^" => left ^ right,
        "|" => left | right,
        "<" => i64::from(left < right),
        ">" => i64::from(left > right),
        "<=" => i64::from(left <= right),
        ">=" => i64::from(left >= right),
        "==" => i64::from(left == right),
        "!=" => i64::from(left != right),
        "&&" => i64::from(left != 0 && right != 0),
        _ => i64::from(left != 0 || right != 0),
    })
}
