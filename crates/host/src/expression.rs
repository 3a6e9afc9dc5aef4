//! Expressions over the values that the host code does not fix.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Integer {
        bits: u8,
        is_signed: bool,
    },
    Real,
    /// A project's own `typedef`. It is evaluated as a wide integer, and yields no bounds.
    Unnamed,
}

impl Type {
    pub const BOOL: Type = Type::Integer {
        bits: 1,
        is_signed: false,
    };

    pub fn named(text: &str) -> Type {
        let name = text.replace("const ", "").replace("volatile ", "");
        let (bits, is_signed) = match name.trim() {
            pointer if pointer.contains(['*', '&']) => (64, false),
            "float" | "double" => return Type::Real,
            "bool" => (1, false),
            "signed char" | "int8_t" => (8, true),
            "unsigned char" | "uint8_t" => (8, false),
            "short int" | "int16_t" => (16, true),
            "short unsigned int" | "unsigned short" | "uint16_t" => (16, false),
            "int" | "int32_t" => (32, true),
            "unsigned int" | "uint" | "uint32_t" => (32, false),
            "long int" | "long long int" | "signed long" | "int64_t" => (64, true),
            "ssize_t" | "ssizetype" | "ptrdiff_t" => (64, true),
            "long unsigned int" | "long long unsigned int" | "unsigned long" => (64, false),
            "uint64_t" | "size_t" | "sizetype" | "uintptr_t" => (64, false),
            _ => return Type::Unnamed,
        };
        Type::Integer { bits, is_signed }
    }

    /// The least and the greatest value.
    pub fn limits(self) -> (i128, i128) {
        match self {
            Type::Integer { bits, is_signed } if is_signed => {
                (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
            }
            Type::Integer { bits, .. } => (0, (1 << bits) - 1),
            Type::Real | Type::Unnamed => (i64::MIN.into(), u64::MAX.into()),
        }
    }

    pub fn wrap(self, value: i128) -> i128 {
        let (low, high) = self.limits();
        match self {
            Type::Integer { .. } if (low..=high).contains(&value) => value,
            Type::Integer { .. } => value.wrapping_sub(low).rem_euclid(high - low + 1) + low,
            Type::Real | Type::Unnamed => (value as i64).into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Convert,
    Ceiling,
    Floor,
    CountOnes,
    /// Of a word with this many bits.
    LeadingZeros(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Min,
    Max,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

impl Binary {
    pub fn is_comparison(self) -> bool {
        use Binary::{Equal, Less, LessOrEqual, NotEqual};
        matches!(self, Equal | NotEqual | Less | LessOrEqual)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Expr(u32);

impl Expr {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Integer(i128),
    /// The bits of an `f64`.
    Real(u64),
    /// Two reads of one place share a `variable`, so that a chosen launch has them agree. Something may write between
    /// them, so they differ in `read`, and what is known of one is not claimed for the other.
    Unknown {
        variable: usize,
        read: usize,
    },
    Unary(Unary, Expr),
    Binary(Binary, Expr, Expr),
    Select(Expr, Expr, Expr),
    /// A variable of the loop with this header.
    Carried {
        header: usize,
        number: usize,
    },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Loop {
    /// Each variable, its first value, and its value on the next trip.
    pub variables: Vec<[Expr; 3]>,
    /// It goes round again while all of these hold.
    pub repeats: Vec<Condition>,
    /// The trip on which the launch happens, if it is inside the loop.
    pub trip: Option<Expr>,
    /// `trip == 1`, `trip == 2` and so on.
    pub trip_tests: Vec<Expr>,
}

/// A test, and the outcome that it has.
pub(crate) type Condition = (Expr, bool);

#[derive(Debug, Default)]
pub(crate) struct Graph {
    nodes: Vec<(Node, Type)>,
    known: FxHashMap<(Node, Type), Expr>,
    pub loops: FxHashMap<usize, Loop>,
    pub variable_count: usize,
    /// The unknowns that come from outside the file. The others may be fixed in ways that were not followed.
    pub open: FxHashSet<usize>,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, expr: Expr) -> Node {
        self.nodes[expr.index()].0
    }

    pub fn type_of(&self, expr: Expr) -> Type {
        self.nodes[expr.index()].1
    }

    pub fn add(&mut self, node: Node, ty: Type) -> Expr {
        *self.known.entry((node, ty)).or_insert_with(|| {
            self.nodes.push((node, ty));
            Expr(self.nodes.len() as u32 - 1)
        })
    }

    pub fn integer(&mut self, value: i128) -> Expr {
        self.add(Node::Integer(value), Type::Unnamed)
    }

    pub fn literal(&self, expr: Expr) -> Option<i128> {
        match self.node(expr) {
            Node::Integer(value) => Some(value),
            _ => None,
        }
    }

    /// The operands of an instruction have one type, which any of them may tell.
    pub fn common_type(&self, declared: Type, operands: &[Expr]) -> Type {
        let mut types = operands.iter().map(|&operand| self.type_of(operand));
        match declared {
            Type::Unnamed => types.find(|ty| *ty != Type::Unnamed).unwrap_or(declared),
            _ => declared,
        }
    }

    pub fn select(&mut self, test: Expr, yes: Expr, no: Expr) -> Expr {
        let ty = self.common_type(Type::Unnamed, &[yes, no]);
        self.add(Node::Select(test, yes, no), ty)
    }

    fn operands(&self, expr: Expr) -> Vec<Expr> {
        match self.node(expr) {
            Node::Integer(_) | Node::Real(_) | Node::Unknown { .. } => Vec::new(),
            Node::Unary(_, operand) => vec![operand],
            Node::Binary(_, left, right) => vec![left, right],
            Node::Select(test, yes, no) => vec![test, yes, no],
            Node::Carried { header, .. } => {
                let around = &self.loops[&header];
                let own = around.variables.iter().filter(|[name, ..]| *name == expr);
                let values = own.flat_map(|&[_, first, next]| [first, next]);
                let tests = around.repeats.iter().map(|&(test, _)| test);
                values.chain(tests).chain(around.trip).collect()
            }
        }
    }

    /// The expression and all that it is made of.
    pub fn parts(&self, expr: Expr) -> Vec<Expr> {
        let (mut parts, mut seen) = (vec![expr], FxHashSet::from_iter([expr]));
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            let operands = self.operands(part).into_iter();
            parts.extend(operands.filter(|&operand| seen.insert(operand)));
            next += 1;
        }
        parts
    }

    /// The unknowns that an expression depends on, the nearest first.
    pub fn variables(&self, expr: Expr) -> Vec<usize> {
        let mut variables = Vec::new();
        for part in self.parts(expr) {
            if let Node::Unknown { variable, .. } = self.node(part)
                && !variables.contains(&variable)
            {
                variables.push(variable);
            }
        }
        variables
    }

    /// Adds a condition as the simplest tests that it implies.
    pub fn add_conjuncts(&self, (test, holds): Condition, into: &mut Vec<Condition>) {
        let is_bool = |expr| self.type_of(expr) == Type::BOOL;
        let fails = |expr| self.literal(expr) == Some((!holds).into());
        let pair = match self.node(test) {
            Node::Select(first, yes, no) if fails(no) => [(first, true), (yes, holds)],
            Node::Select(first, yes, no) if fails(yes) => [(first, false), (no, holds)],
            Node::Binary(Binary::And, left, right) if holds && is_bool(test) => {
                [(left, true), (right, true)]
            }
            Node::Binary(Binary::Or, left, right) if !holds => [(left, false), (right, false)],
            Node::Binary(op @ (Binary::Equal | Binary::NotEqual), inner, zero)
                if is_bool(inner) && self.literal(zero) == Some(0) =>
            {
                return self.add_conjuncts((inner, holds == (op == Binary::NotEqual)), into);
            }
            Node::Integer(value) if (value != 0) == holds => return,
            _ if into.contains(&(test, holds)) => return,
            _ => return into.push((test, holds)),
        };
        for condition in pair {
            self.add_conjuncts(condition, into);
        }
    }
}
