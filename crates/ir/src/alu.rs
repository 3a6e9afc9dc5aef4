//! Pure computations. A value holds its bits zero-extended; the operation says how to read them.

use crate::Space;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ty {
    Pred,
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    U64,
    S64,
    E4m3,
    E5m2,
    /// These two take the low six bits of a byte.
    E2m3,
    E3m2,
    E2m1,
    /// A power of two.
    Ue8m0,
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
}

impl Ty {
    pub const fn bits(self) -> u8 {
        match self {
            Ty::Pred => 1,
            Ty::E2m1 => 4,
            Ty::U8 | Ty::S8 | Ty::E4m3 | Ty::E5m2 | Ty::E2m3 | Ty::E3m2 | Ty::Ue8m0 => 8,
            Ty::U16 | Ty::S16 | Ty::F16 | Ty::Bf16 => 16,
            Ty::U32 | Ty::S32 | Ty::Tf32 | Ty::F32 => 32,
            Ty::U64 | Ty::S64 | Ty::F64 => 64,
        }
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Ty::S8 | Ty::S16 | Ty::S32 | Ty::S64)
    }

    pub const fn is_float(self) -> bool {
        self as u8 >= Ty::E4m3 as u8
    }

    pub const fn integer(bits: u8, signed: bool) -> Ty {
        match (bits, signed) {
            (1, _) => Ty::Pred,
            (..=8, false) => Ty::U8,
            (..=8, true) => Ty::S8,
            (..=16, false) => Ty::U16,
            (..=16, true) => Ty::S16,
            (..=32, false) => Ty::U32,
            (..=32, true) => Ty::S32,
            (_, false) => Ty::U64,
            (_, true) => Ty::S64,
        }
    }
}

/// The low `bits` bits set.
#[inline]
pub const fn mask(bits: u8) -> u64 {
    u64::MAX >> (64 - bits)
}

/// Reads the low `bits` bits as a signed number.
#[inline]
pub const fn signed(value: u64, bits: u8) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Alu {
    Int(IntOp, Ty),
    Float(FloatOp, Ty, Mode),
    /// The flag flushes subnormal operands.
    Compare(Relation, Ty, bool),
    /// Condition, value if true, value if false.
    Select,
    /// A conversion that involves a float or saturates.
    Convert {
        to: Ty,
        from: Ty,
        mode: Mode,
    },
    ZeroExtend,
    SignExtend {
        from: u8,
        to: u8,
    },
    Extract {
        offset: u8,
        bits: u8,
    },
    /// The second argument set above the first.
    Concat {
        low_bits: u8,
    },
    Permute,
    Logic3(u8),
    Funnel {
        left: bool,
        clamp: bool,
    },
    /// `dp4a`, or `dp2a` on the low half of the second argument.
    Dot {
        pairs: bool,
        signed: [bool; 2],
    },
    /// The generic address of an offset in a state space.
    Window(Space),
    /// Address. To ask for one block's shared memory alone, one more than that block's rank follows.
    InSpace(Space),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    MulHigh,
    Div,
    Rem,
    Min,
    Max,
    Abs,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    CountOnes,
    LeadingZeros,
    Reverse,
    /// Position of the highest bit that is not a sign bit.
    FindHighest,
    /// The left shift that brings that bit to the top.
    FindShift,
    FindNth,
    FieldExtract,
    FieldInsert,
}

impl IntOp {
    pub fn commutes(self) -> bool {
        use IntOp::*;
        matches!(self, Add | Mul | MulHigh | Min | Max | And | Or | Xor)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Fma,
    Div,
    DivApprox,
    Rcp,
    Sqrt,
    Rsqrt,
    Abs,
    Neg,
    Min,
    Max,
    /// As `Min` and `Max`, but a NaN operand gives NaN.
    MinNan,
    MaxNan,
    CopySign,
    Sin,
    Cos,
    Log2,
    Exp2,
    Tanh,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    #[default]
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Clamp {
    #[default]
    None,
    /// `.sat`: to [0, 1] for floats, to the type's range for integers.
    Saturate,
    Finite,
    Relu,
    FiniteRelu,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    pub rounding: Rounding,
    /// Round to a whole number.
    pub integral: bool,
    pub flush: bool,
    pub clamp: Clamp,
}

/// A comparison, as the set of orderings that make it true.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Relation(pub u8);

impl Relation {
    pub const LT: Relation = Relation(1);
    pub const EQ: Relation = Relation(2);
    pub const LE: Relation = Relation(3);
    pub const GT: Relation = Relation(4);
    pub const NE: Relation = Relation(5);
    pub const GE: Relation = Relation(6);
    pub const UNORDERED: Relation = Relation(8);

    pub fn negated(self, ty: Ty) -> Relation {
        Relation(self.0 ^ if ty.is_float() { 15 } else { 7 })
    }

    /// The same test with its operands exchanged.
    pub fn swapped(self) -> Relation {
        Relation(self.0 & 10 | (self.0 & 1) << 2 | (self.0 & 4) >> 2)
    }

    #[inline]
    pub fn holds(self, ordering: Option<std::cmp::Ordering>) -> bool {
        self.0 & ordering.map_or(8, |ordering| 1 << (ordering as i8 + 1)) != 0
    }
}
