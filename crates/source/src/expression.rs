//! C integer expressions, as launch sites, macros and assumptions write them.

const MAX_DEPTH: u32 = 64;

/// Binary operators from the weakest binding to the strongest.
const LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const SYMBOLS: [&str; 8] = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>"];
const INTEGER_TYPES: [&str; 9] = [
    "int", "unsigned", "long", "size_t", "uint32_t", "int32_t", "int64_t", "uint64_t", "uint",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Expression {
    Number(i64),
    /// May hold `.` and `::`.
    Name(String),
    Binary(&'static str, Box<[Expression; 2]>),
    /// Condition, value if true, value if false.
    Choice(Box<[Expression; 3]>),
    /// A call, or a braced list, whose name may then be empty.
    Call(String, Vec<Expression>),
}

struct Parser<'t> {
    rest: &'t str,
    depth: u32,
}

impl<'t> Parser<'t> {
    fn peek(&self) -> &'t str {
        let rest = self.rest.trim_start();
        let word = rest
            .find(|letter: char| !letter.is_alphanumeric() && !"_.'".contains(letter))
            .unwrap_or(rest.len());
        let symbol = if SYMBOLS.iter().any(|symbol| rest.starts_with(symbol)) {
            2
        } else {
            rest.chars().next().map_or(0, char::len_utf8)
        };
        &rest[..if word > 0 { word } else { symbol }]
    }

    fn next(&mut self) -> &'t str {
        let token = self.peek();
        self.rest = &self.rest.trim_start()[token.len()..];
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.next() == token
    }

    fn expression(&mut self) -> Option<Expression> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Some(condition);
        }
        let yes = self.nested(Self::expression).filter(|_| self.eat(":"))?;
        Some(Expression::Choice(Box::new([
            condition,
            yes,
            self.nested(Self::expression)?,
        ])))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Expression>) -> Option<Expression> {
        self.depth += 1;
        (self.depth < MAX_DEPTH).then(|| parse(self))?
    }

    fn binary(&mut self, level: usize) -> Option<Expression> {
        let Some(operators) = LEVELS.get(level) else {
            return self.nested(Self::unary);
        };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = Expression::Binary(operator, Box::new([left, self.binary(level + 1)?]));
        }
        Some(left)
    }

    fn list(&mut self, name: String, close: &str) -> Option<Expression> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.expression()?);
            self.eat(",");
        }
        Some(if INTEGER_TYPES.contains(&name.as_str()) {
            items.pop()?
        } else {
            Expression::Call(name, items)
        })
    }

    fn unary(&mut self) -> Option<Expression> {
        let with = |operator, left, right| {
            Some(Expression::Binary(
                operator,
                Box::new([Expression::Number(left), right]),
            ))
        };
        match self.next() {
            "-" => with("-", 0, self.nested(Self::unary)?),
            "!" => with("==", 0, self.nested(Self::unary)?),
            "~" => with("^", -1, self.nested(Self::unary)?),
            "{" => self.list(String::new(), "}"),
            cast @ ("(" | "static_cast") if cast != "(" || INTEGER_TYPES.contains(&self.peek()) => {
                self.eat("<");
                while INTEGER_TYPES.iter().any(|ty| self.eat(ty)) {}
                (self.eat(")") || self.eat(">")).then(|| self.nested(Self::unary))?
            }
            "(" => self.expression().filter(|_| self.eat(")")),
            truth @ ("true" | "false") => Some(Expression::Number((truth == "true").into())),
            digits if digits.starts_with(|first: char| first.is_ascii_digit()) => {
                let digits = digits
                    .trim_end_matches(['u', 'U', 'l', 'L'])
                    .replace('\'', "");
                let (digits, radix) = digits.strip_prefix("0x").map_or(
                    (&*digits, if digits.starts_with('0') { 8 } else { 10 }),
                    |hex| (hex, 16),
                );
                i64::from_str_radix(digits, radix)
                    .ok()
                    .map(Expression::Number)
            }
            name if name.starts_with(|first: char| first.is_alphabetic() || first == '_') => {
                let mut name = name.to_string();
                while let Some(rest) = self.rest.strip_prefix("::") {
                    self.rest = rest;
                    name = format!("{name}::{}", self.next());
                }
                match [("(", ")"), ("{", "}")]
                    .into_iter()
                    .find(|(open, _)| self.eat(open))
                {
                    Some((_, close)) => self.list(name, close),
                    None => Some(Expression::Name(name)),
                }
            }
            _ => None,
        }
    }
}

impl Expression {
    pub fn parse(text: &str) -> Option<Expression> {
        let mut parser = Parser {
            rest: text,
            depth: 0,
        };
        parser
            .expression()
            .filter(|_| parser.rest.trim().is_empty())
    }

    /// `None` if a name is unknown, or the arithmetic fails.
    pub fn evaluate(&self, lookup: &dyn Fn(&str) -> Option<i64>) -> Option<i64> {
        match self {
            Expression::Number(number) => Some(*number),
            Expression::Name(name) => lookup(name),
            Expression::Choice(parts) => parts[if parts[0].evaluate(lookup)? != 0 {
                1
            } else {
                2
            }]
            .evaluate(lookup),
            Expression::Call(name, args) => match (name.trim_start_matches("std::"), &args[..]) {
                ("min" | "MIN", [a, b]) => Some(a.evaluate(lookup)?.min(b.evaluate(lookup)?)),
                ("max" | "MAX", [a, b]) => Some(a.evaluate(lookup)?.max(b.evaluate(lookup)?)),
                ("", [only]) => only.evaluate(lookup),
                _ => None,
            },
            Expression::Binary(operator, sides) => {
                let (a, b) = (sides[0].evaluate(lookup)?, || sides[1].evaluate(lookup));
                match *operator {
                    "||" => Some((a != 0 || b()? != 0).into()),
                    "&&" => Some((a != 0 && b()? != 0).into()),
                    "|" => Some(a | b()?),
                    "^" => Some(a ^ b()?),
                    "&" => Some(a & b()?),
                    "<<" => a.checked_shl(b()?.try_into().ok()?),
                    ">>" => a.checked_shr(b()?.try_into().ok()?),
                    "+" => a.checked_add(b()?),
                    "-" => a.checked_sub(b()?),
                    "*" => a.checked_mul(b()?),
                    "/" => a.checked_div(b()?),
                    "%" => a.checked_rem(b()?),
                    "!=" => Some((a != b()?).into()),
                    relation => Some(
                        relation
                            .contains(['<', '=', '>'][(a.cmp(&b()?) as i8 + 1) as usize])
                            .into(),
                    ),
                }
            }
        }
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Expression::Number(_) => Vec::new(),
            Expression::Name(name) => vec![name],
            Expression::Binary(_, parts) => parts.iter().flat_map(Expression::names).collect(),
            Expression::Choice(parts) => parts.iter().flat_map(Expression::names).collect(),
            Expression::Call(_, parts) => parts.iter().flat_map(Expression::names).collect(),
        }
    }
}
