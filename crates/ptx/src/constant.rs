//! Constant expressions, by the PTX ISA's rules for their types. Where ptxas departs from those, this follows ptxas.

use crate::cursor::Cursor;
use crate::{Operand, Result};
use std::cmp::Ordering;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Constant {
    Integer(Integer),
    Double(f64),
    /// The bits of a `0f` literal, which takes no part in arithmetic.
    Single(u32),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Integer {
    bits: u64,
    is_unsigned: bool,
}

impl Constant {
    fn integer(bits: u64, is_unsigned: bool) -> Constant {
        Constant::Integer(Integer { bits, is_unsigned })
    }

    fn truth(holds: bool) -> Constant {
        Constant::integer(holds.into(), false)
    }
}

impl From<Constant> for Operand<'_> {
    fn from(constant: Constant) -> Self {
        match constant {
            Constant::Integer(integer) => Operand::Int(integer.bits as i64),
            Constant::Double(value) => Operand::F64(value.to_bits()),
            Constant::Single(bits) => Operand::F32(bits),
        }
    }
}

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

impl Cursor<'_> {
    #[inline]
    pub fn integer(&mut self) -> Result<i64> {
        let constant = self.constant()?;
        Ok(self.as_integer(constant)?.bits as i64)
    }

    #[inline]
    pub fn constant(&mut self) -> Result<Constant> {
        let first = self.unary()?;
        if matches!(self.peek(), b',' | b';' | b'}' | b']') {
            return Ok(first);
        }
        let condition = self.binary(first, 0)?;
        if self.eat(b'?') {
            self.conditional(condition)
        } else {
            Ok(condition)
        }
    }

    fn as_integer(&self, constant: Constant) -> Result<Integer> {
        match constant {
            Constant::Integer(integer) => Ok(integer),
            _ => Err(self.error("expected an integer".into())),
        }
    }

    /// The chosen arm keeps its own type.
    fn conditional(&mut self, condition: Constant) -> Result<Constant> {
        self.descend()?;
        let holds = self.as_integer(condition)?.bits != 0;
        let yes = self.constant()?;
        self.expect(b':')?;
        let no = self.constant()?;
        self.ascend();
        Ok(if holds { yes } else { no })
    }

    fn binary(&mut self, mut left: Constant, weakest: u8) -> Result<Constant> {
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
            let right = self.unary()?;
            let right = self.binary(right, strength)?;
            left = apply(spelling, left, right).map_err(|problem| self.error(problem.into()))?;
        }
    }

    fn unary(&mut self) -> Result<Constant> {
        let sign = self.peek();
        if !matches!(sign, b'-' | b'+' | b'~' | b'!' | b'(') {
            return self.number();
        }
        self.at += 1;
        self.descend()?;
        let value = if sign == b'(' {
            self.bracketed()?
        } else {
            self.unary()?
        };
        self.ascend();
        Ok(match (sign, value) {
            (b'~', _) => Constant::integer(!self.as_integer(value)?.bits, true),
            (b'!', _) => Constant::truth(self.as_integer(value)?.bits == 0),
            (b'-', Constant::Integer(Integer { bits, is_unsigned })) => {
                Constant::integer(bits.wrapping_neg(), is_unsigned)
            }
            (b'-', Constant::Double(value)) => Constant::Double(-value),
            (b'-', Constant::Single(bits)) => Constant::Single(bits ^ 1 << 31),
            _ => value,
        })
    }

    /// What follows an opening bracket: an expression, or a cast and its operand.
    fn bracketed(&mut self) -> Result<Constant> {
        let is_cast = self.peek() == b'.' && self.byte(1).is_ascii_alphabetic();
        if !is_cast {
            let inner = self.constant()?;
            self.expect(b')')?;
            return Ok(inner);
        }
        let is_unsigned = match self.directive()? {
            "u64" => true,
            "s64" => false,
            _ => return Err(self.error("a constant can be cast only to `.u64` or `.s64`".into())),
        };
        self.expect(b')')?;
        let operand = self.unary()?;
        Ok(Constant::integer(
            self.as_integer(operand)?.bits,
            is_unsigned,
        ))
    }

    fn number(&mut self) -> Result<Constant> {
        let start = self.at;
        let word = self.word().map_err(|_| self.expected("an operand"))?;
        let hexadecimal = || u64::from_str_radix(&word[2..], 16).ok();
        let value = match word.as_bytes() {
            [b'0', b'x' | b'X', ..] => integer_literal(&word[2..], 16),
            [b'0', b'b' | b'B', ..] => integer_literal(&word[2..], 2),
            [b'0', b'f' | b'F', ..] => hexadecimal().map(|bits| Constant::Single(bits as u32)),
            [b'0', b'd' | b'D', ..] => {
                hexadecimal().map(|bits| Constant::Double(f64::from_bits(bits)))
            }
            b"WARP_SZ" => Some(Constant::integer(32, false)),
            [b'0', ..] => integer_literal(word, 8).or_else(|| self.float_literal(start)),
            _ => integer_literal(word, 10).or_else(|| self.float_literal(start)),
        };
        value.ok_or_else(|| self.error(format!("`{word:.40}` is not a number")))
    }

    fn float_literal(&mut self, start: usize) -> Option<Constant> {
        // The sign of an exponent has ended the word.
        if self.since(start).ends_with(['e', 'E']) && matches!(self.byte(0), b'+' | b'-') {
            self.at += 1;
            self.decimal().ok()?;
        }
        self.since(start).parse().ok().map(Constant::Double)
    }
}

fn integer_literal(text: &str, radix: u32) -> Option<Constant> {
    let digits = text.trim_end_matches(['U', 'u']);
    let bits = u64::from_str_radix(digits, radix).ok()?;
    let is_unsigned = digits.len() < text.len() || i64::try_from(bits).is_err();
    Some(Constant::integer(bits, is_unsigned))
}

type Outcome = std::result::Result<Constant, &'static str>;

fn apply(operator: &str, left: Constant, right: Constant) -> Outcome {
    match (left, right) {
        (Constant::Integer(left), Constant::Integer(right)) => on_integers(operator, left, right),
        (Constant::Double(left), Constant::Double(right)) => on_doubles(operator, left, right),
        _ => Err("the operands of a constant expression must both be integers, or both be doubles"),
    }
}

fn on_integers(operator: &str, left: Integer, right: Integer) -> Outcome {
    let (a, b) = (left.bits, right.bits);
    let is_unsigned = left.is_unsigned || right.is_unsigned;
    let bits = match operator {
        "/" | "%" if b == 0 => return Err("division by zero"),
        "/" if is_unsigned => a / b,
        "/" => (a as i64).wrapping_div(b as i64) as u64,
        "*" => a.wrapping_mul(b),
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "&" => a & b,
        "^" => a ^ b,
        "|" => a | b,
        "%" => return Ok(Constant::integer(a % b, true)),
        "<<" => {
            return Ok(Constant::integer(
                a.wrapping_shl(b as u32),
                left.is_unsigned,
            ));
        }
        ">>" if left.is_unsigned => return Ok(Constant::integer(a.wrapping_shr(b as u32), true)),
        ">>" => {
            return Ok(Constant::integer(
                (a as i64).wrapping_shr(b as u32) as u64,
                false,
            ));
        }
        "&&" => return Ok(Constant::truth(a != 0 && b != 0)),
        "||" => return Ok(Constant::truth(a != 0 || b != 0)),
        _ if is_unsigned => return compare(operator, Some(a.cmp(&b))),
        _ => return compare(operator, Some((a as i64).cmp(&(b as i64)))),
    };
    Ok(Constant::integer(bits, is_unsigned))
}

fn on_doubles(operator: &str, a: f64, b: f64) -> Outcome {
    Ok(Constant::Double(match operator {
        "/" if b == 0.0 => return Err("division by zero"),
        "/" => a / b,
        "*" => a * b,
        "+" => a + b,
        "-" => a - b,
        _ => return compare(operator, a.partial_cmp(&b)),
    }))
}

fn compare(operator: &str, ordering: Option<Ordering>) -> Outcome {
    Ok(Constant::truth(match operator {
        "<" => ordering.is_some_and(Ordering::is_lt),
        ">" => ordering.is_some_and(Ordering::is_gt),
        "<=" => ordering.is_some_and(Ordering::is_le),
        ">=" => ordering.is_some_and(Ordering::is_ge),
        "==" => ordering.is_some_and(Ordering::is_eq),
        "!=" => !ordering.is_some_and(Ordering::is_eq),
        _ => return Err("this operator needs integers"),
    }))
}
