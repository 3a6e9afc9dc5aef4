//! Integer and float arithmetic. Compound and packed forms become several simple operations.

use super::Decoder;
use super::opcode::{Opcode, Packed};
use super::scope::Binding;
use crate::{Alu, Clamp, FloatOp, IntOp, Mode, Relation, Ty, Value, mask};
use smallvec::SmallVec;
use syncwise_ptx::Operand;

fn simple(mnemonic: &str) -> Option<IntOp> {
    use IntOp::*;
    Some(match mnemonic {
        "add" => Add,
        "sub" => Sub,
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "div" => Div,
        "rem" => Rem,
        "min" => Min,
        "max" => Max,
        _ => return None,
    })
}

/// The selector of each `prmt` mode, for the four values of its operand.
const PERMUTATIONS: [(&str, u64); 6] = [
    ("f4e", 0x6543_5432_4321_3210),
    ("b4e", 0x0123_7012_6701_5670),
    ("rc8", 0x3333_2222_1111_0000),
    ("ecl", 0x3333_3222_3211_3210),
    ("ecr", 0x3210_2210_1110_0000),
    ("rc16", 0x3232_1010_3232_1010),
];

impl<'a> Decoder<'_, 'a> {
    pub(super) fn arithmetic(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (to, from) = operands.split_first()?;
        let packed = opcode.packed()?;
        let value = match (opcode.mnemonic, from) {
            ("add", [Operand::Name(frame), Operand::Int(offset)])
                if matches!(self.scopes.lookup(frame), Some(Binding::Frame)) =>
            {
                self.frame_address(*offset)
            }
            ("selp" | "slct", [yes, no, condition]) => {
                let [yes, no] = [
                    self.read(yes, packed.register())?,
                    self.read(no, packed.register())?,
                ];
                let condition = match opcode.ty() {
                    None => self.read(condition, Ty::Pred)?,
                    Some(ty) => {
                        let args = [self.read(condition, ty)?, self.constant(0, ty.bits())];
                        self.alu(Alu::Compare(Relation::GE, ty, opcode.take("ftz")), &args, 1)
                    }
                };
                self.select(condition, yes, no)
            }
            ("testp", [operand]) => self.float_class(opcode, packed.ty, operand)?,
            _ if packed.ty.is_float() => self.float(opcode, packed, from)?,
            (mnemonic, _) if packed.count > 1 || matches!(mnemonic, "min" | "max") => {
                let (op, relu) = (simple(mnemonic)?, opcode.take("relu"));
                self.elementwise(packed, from, |this, args| {
                    let &[left, right] = args else { return None };
                    let value = this.int(op, packed.ty, left, right);
                    Some(if relu {
                        this.with_constant(IntOp::Max, packed.ty, value, 0)
                    } else {
                        value
                    })
                })?
            }
            _ => self.integer(opcode, packed.ty, from)?,
        };
        self.write(to, value, false)
    }

    /// Applies a computation to each element of packed operands, and packs the results.
    pub(super) fn elementwise(
        &mut self,
        packed: Packed,
        operands: &[Operand<'a>],
        mut compute: impl FnMut(&mut Self, &[Value]) -> Option<Value>,
    ) -> Option<Value> {
        let whole: SmallVec<[Value; 4]> = operands
            .iter()
            .map(|operand| self.read(operand, packed.register()))
            .collect::<Option<_>>()?;
        if packed.count == 1 {
            return compute(self, &whole);
        }
        let bits = packed.ty.bits();
        let mut parts = Vec::new();
        for place in 0..packed.count {
            let args: Vec<Value> = whole
                .iter()
                .map(|&value| self.extract(value, place * bits, bits))
                .collect();
            parts.push(compute(self, &args)?);
        }
        self.concat(&parts)
    }

    fn float(
        &mut self,
        opcode: &mut Opcode<'a>,
        packed: Packed,
        from: &[Operand<'a>],
    ) -> Option<Value> {
        use FloatOp::*;
        let (mode, approximate, keeps_nan) =
            (opcode.mode(), opcode.take("approx"), opcode.take("NaN"));
        opcode.take("full");
        let op = match (opcode.mnemonic, from.len()) {
            ("add", 2) => Add,
            ("sub", 2) => Sub,
            ("mul", 2) => Mul,
            ("fma" | "mad", 3) => Fma,
            ("div", 2) => [Div, DivApprox][usize::from(approximate)],
            ("min", 2 | 3) => [Min, MinNan][usize::from(keeps_nan)],
            ("max", 2 | 3) => [Max, MaxNan][usize::from(keeps_nan)],
            ("copysign", 2) => CopySign,
            ("rcp", 1) => Rcp,
            ("sqrt", 1) => Sqrt,
            ("rsqrt", 1) => Rsqrt,
            ("abs", 1) => Abs,
            ("neg", 1) => Neg,
            ("sin", 1) => Sin,
            ("cos", 1) => Cos,
            ("lg2", 1) => Log2,
            ("ex2", 1) => Exp2,
            ("tanh", 1) => Tanh,
            _ => return None,
        };
        let (alu, bits) = (Alu::Float(op, packed.ty, mode), packed.ty.bits());
        if op != Fma && from.len() == 3 {
            let mut values = self.read_each::<3>(from, packed.ty)?;
            if opcode.take("abs") {
                values = values.map(|value| self.magnitude(value, packed.ty));
            }
            return values
                .into_iter()
                .reduce(|best, value| self.alu(alu, &[best, value], bits));
        }
        if packed.ty == Ty::F32
            && packed.count == 1
            && let Some(narrow) = opcode.ty()
        {
            let args = self.widened_operands(narrow, from)?;
            return Some(self.alu(alu, &args, bits));
        }
        self.elementwise(packed, from, |this, args| Some(this.alu(alu, args, bits)))
    }

    /// Of a form such as `fma.f32.bf16`, whose last operand alone is an `f32`.
    fn widened_operands(&mut self, narrow: Ty, from: &[Operand<'a>]) -> Option<Vec<Value>> {
        let (last, others) = from.split_last()?;
        let widen = Alu::Convert {
            to: Ty::F32,
            from: narrow,
            mode: Mode::default(),
        };
        let mut args = Vec::new();
        for operand in others {
            let value = self.read(operand, narrow)?;
            args.push(self.alu(widen, &[value], 32));
        }
        args.push(self.read(last, Ty::F32)?);
        Some(args)
    }

    pub(super) fn magnitude(&mut self, value: Value, ty: Ty) -> Value {
        self.alu(
            Alu::Float(FloatOp::Abs, ty, Mode::default()),
            &[value],
            ty.bits(),
        )
    }

    fn float_class(
        &mut self,
        opcode: &mut Opcode<'a>,
        ty: Ty,
        operand: &Operand<'a>,
    ) -> Option<Value> {
        let (whole, fraction_bits) = (
            Ty::integer(ty.bits(), false),
            if ty == Ty::F64 { 52 } else { 23 },
        );
        let (normal, largest) = (1u64 << fraction_bits, mask(ty.bits().max(2) - 1));
        let infinity = largest & !(normal - 1);
        let classes = [
            ("finite", (0, infinity.wrapping_sub(1))),
            ("infinite", (infinity, infinity)),
            ("number", (0, infinity)),
            ("notanumber", (infinity + 1, largest)),
            ("normal", (normal, infinity.wrapping_sub(1))),
            ("subnormal", (1, normal - 1)),
        ];
        let (low, high) = opcode.take_one(&classes)?;
        let value = self.read(operand, ty)?;
        let magnitude = self.with_constant(IntOp::And, whole, value, largest);
        let (above, span) = (
            self.with_constant(IntOp::Sub, whole, magnitude, low),
            self.constant(high.wrapping_sub(low), ty.bits()),
        );
        let (inside, zero) = (
            self.compare(Relation::LE, whole, above, span),
            self.constant(0, ty.bits()),
        );
        // Zero counts as normal.
        let is_zero = self.compare(Relation::EQ, whole, magnitude, zero);
        Some(if low == normal {
            self.int(IntOp::Or, Ty::Pred, inside, is_zero)
        } else {
            inside
        })
    }

    fn integer(&mut self, opcode: &mut Opcode<'a>, ty: Ty, from: &[Operand<'a>]) -> Option<Value> {
        use IntOp::*;
        let bits = ty.bits();
        Some(match (opcode.mnemonic, from) {
            ("add" | "sub" | "addc" | "subc", _) => {
                let [left, right] = self.read_each(from, ty)?;
                self.sum(opcode, ty, left, right)
            }
            ("mul" | "mul24", _) => self.product(opcode, ty, from)?,
            ("mad" | "mad24" | "madc", [factors @ .., addend]) => {
                let product = self.product(opcode, ty, factors)?;
                let ty = Ty::integer(self.bits(product), ty.is_signed());
                let addend = self.read(addend, ty)?;
                self.sum(opcode, ty, product, addend)
            }
            ("shl" | "shr", [value, distance]) => {
                let (value, distance) = (self.read(value, ty)?, self.read(distance, Ty::U32)?);
                self.int(
                    if opcode.mnemonic == "shl" { Shl } else { Shr },
                    ty,
                    value,
                    distance,
                )
            }
            ("not" | "neg" | "cnot", [value]) => {
                let (value, zero) = (self.read(value, ty)?, self.constant(0, bits));
                match opcode.mnemonic {
                    "not" => self.with_constant(Xor, ty, value, u64::MAX),
                    "neg" => self.int(Sub, ty, zero, value),
                    _ => self.compare(Relation::EQ, ty, value, zero),
                }
            }
            (mnemonic @ ("abs" | "brev" | "popc" | "clz" | "bfind"), [value]) => {
                let (op, bits) = match mnemonic {
                    "abs" => (Abs, bits),
                    "brev" => (Reverse, bits),
                    "popc" => (CountOnes, 32),
                    "clz" => (LeadingZeros, 32),
                    _ => (
                        if opcode.take("shiftamt") {
                            FindShift
                        } else {
                            FindHighest
                        },
                        32,
                    ),
                };
                let value = self.read(value, ty)?;
                self.alu(Alu::Int(op, ty), &[value], bits)
            }
            ("bfe" | "bfi" | "fns", [values @ .., start, length])
                if values.len() == 1 + usize::from(opcode.mnemonic == "bfi") =>
            {
                let mut args: Vec<Value> = values
                    .iter()
                    .map(|value| self.read(value, ty))
                    .collect::<Option<_>>()?;
                args.extend([self.read(start, Ty::U32)?, self.read(length, Ty::U32)?]);
                let op = if opcode.mnemonic == "fns" {
                    FindNth
                } else {
                    [FieldExtract, FieldInsert][values.len() - 1]
                };
                self.alu(Alu::Int(op, ty), &args, bits)
            }
            ("sad", _) => {
                let [left, right, addend] = self.read_each(from, ty)?;
                let [larger, smaller] = [Max, Min].map(|op| self.int(op, ty, left, right));
                let distance = self.int(Sub, ty, larger, smaller);
                self.int(Add, ty, distance, addend)
            }
            (mnemonic, _) => match simple(mnemonic) {
                Some(op) => self
                    .read_each(from, ty)
                    .map(|[left, right]| self.int(op, ty, left, right))?,
                None if bits == 32 => self.word_operation(opcode, ty, from)?,
                None => return None,
            },
        })
    }

    fn word_operation(
        &mut self,
        opcode: &mut Opcode<'a>,
        ty: Ty,
        from: &[Operand<'a>],
    ) -> Option<Value> {
        use IntOp::*;
        let clamp = opcode
            .take_one(&[("clamp", true), ("wrap", false)])
            .unwrap_or(false);
        let limited = |this: &mut Self, count| {
            this.with_constant(
                if clamp { Min } else { And },
                Ty::U32,
                count,
                if clamp { 32 } else { 31 },
            )
        };
        if let ("szext" | "bmsk", Some([first, second])) =
            (opcode.mnemonic, self.read_each(from, Ty::U32))
        {
            let (length, zero) = (limited(self, second), self.constant(0, 32));
            if opcode.mnemonic == "szext" {
                return Some(self.alu(Alu::Int(FieldExtract, ty), &[first, zero, length], 32));
            }
            let (start, ones) = (limited(self, first), self.constant(u64::MAX, 32));
            return Some(self.alu(Alu::Int(FieldInsert, ty), &[ones, zero, start, length], 32));
        }
        let [a, mut b, mut c] = self.read_each(from.get(..3)?, Ty::U32)?;
        let alu = match (opcode.mnemonic, &from[3..]) {
            ("lop3", [Operand::Int(table)]) => Alu::Logic3(*table as u8),
            ("shf", []) => Alu::Funnel {
                left: opcode.take_one(&[("l", true), ("r", false)])?,
                clamp,
            },
            ("prmt", []) => {
                if let Some(selectors) = opcode.take_one(&PERMUTATIONS) {
                    let (selectors, choice) = (
                        self.constant(selectors, 64),
                        self.with_constant(And, Ty::U32, c, 3),
                    );
                    let distance = self.with_constant(Shl, Ty::U32, choice, 4);
                    let shifted = self.int(Shr, Ty::U64, selectors, distance);
                    c = self.extract(shifted, 0, 32);
                }
                Alu::Permute
            }
            ("dp4a" | "dp2a", []) => {
                if opcode.take_one(&[("hi", true), ("lo", false)]) == Some(true) {
                    b = self.with_constant(Shr, Ty::U32, b, 16);
                }
                Alu::Dot {
                    pairs: opcode.mnemonic == "dp2a",
                    signed: [ty.is_signed(), opcode.ty()?.is_signed()],
                }
            }
            _ => return None,
        };
        Some(self.alu(alu, &[a, b, c], 32))
    }

    fn product(
        &mut self,
        opcode: &mut Opcode<'a>,
        ty: Ty,
        factors: &[Operand<'a>],
    ) -> Option<Value> {
        let [left, right] = self.read_each(factors, ty)?;
        let half = opcode.take_one(&[("lo", "lo"), ("hi", "hi"), ("wide", "wide")])?;
        let is_short = opcode.mnemonic.ends_with("24");
        if half != "wide" && !is_short {
            return Some(self.int(
                if half == "lo" {
                    IntOp::Mul
                } else {
                    IntOp::MulHigh
                },
                ty,
                left,
                right,
            ));
        }
        let wide = Ty::integer(ty.bits() * 2, ty.is_signed());
        let [left, right] = [left, right].map(|factor| {
            let factor = if is_short {
                self.resize(factor, 24, false)
            } else {
                factor
            };
            self.resize(factor, wide.bits(), ty.is_signed())
        });
        let product = self.int(IntOp::Mul, wide, left, right);
        Some(if is_short && wide.bits() == 64 {
            self.extract(product, if half == "hi" { 16 } else { 0 }, 32)
        } else {
            product
        })
    }

    /// Addition or subtraction, with the carry and saturation that the opcode asks for.
    fn sum(&mut self, opcode: &mut Opcode<'a>, ty: Ty, left: Value, right: Value) -> Value {
        let subtracts = opcode.mnemonic.starts_with("sub");
        let op = if subtracts { IntOp::Sub } else { IntOp::Add };
        let (takes_carry, gives_carry) = (opcode.mnemonic.ends_with('c'), opcode.take("cc"));
        if ty == Ty::S32 && opcode.take("sat") {
            let [left, right] = [left, right].map(|value| self.resize(value, 64, true));
            let exact = self.int(op, Ty::S64, left, right);
            return self.saturate(exact, Ty::S64, ty);
        }
        let partial = self.int(op, ty, left, right);
        if !takes_carry && !gives_carry {
            return partial;
        }
        let carry = self.carry.unwrap_or_else(|| self.variable(1));
        self.carry = Some(carry);
        // The hardware subtracts by adding the complement, so its flag is set where there is no borrow.
        let inversion = self.constant(subtracts.into(), 1);
        let incoming = if takes_carry {
            let flag = self.get(carry);
            self.int(IntOp::Xor, Ty::Pred, flag, inversion)
        } else {
            self.constant(0, 1)
        };
        let incoming = self.resize(incoming, ty.bits(), false);
        let total = self.int(op, ty, partial, incoming);
        if gives_carry {
            let (wrapped, unsigned) = (
                if subtracts {
                    Relation::GT
                } else {
                    Relation::LT
                },
                Ty::integer(ty.bits(), false),
            );
            let (first, second) = (
                self.compare(wrapped, unsigned, partial, left),
                self.compare(wrapped, unsigned, total, partial),
            );
            let outgoing = self.int(IntOp::Or, Ty::Pred, first, second);
            let flag = self.int(IntOp::Xor, Ty::Pred, outgoing, inversion);
            self.set(carry, flag);
        }
        total
    }

    pub(super) fn saturate(&mut self, value: Value, from: Ty, to: Ty) -> Value {
        self.alu(
            Alu::Convert {
                to,
                from,
                mode: Mode {
                    clamp: Clamp::Saturate,
                    ..Mode::default()
                },
            },
            &[value],
            to.bits(),
        )
    }
}
