//! Constant folding and the algebra that undoes unoptimised code.

use crate::builder::Builder;
use crate::eval::eval;
use crate::function::Args;
use crate::{Alu, Function, IntOp, Op, Relation, Space, Ty, Value, mask};

/// A run of bytes at an offset, as calls pass parameters and results.
pub(crate) type Piece = (u32, Value);

impl Builder {
    pub fn alu(&mut self, alu: Alu, args: &[Value], bits: u8) -> Value {
        let mut known = [0; 4];
        let mut unknown =
            args.iter()
                .zip(&mut known)
                .enumerate()
                .filter_map(|(place, (&arg, slot))| {
                    *slot = self.function.constant(arg).unwrap_or(0);
                    self.function.constant(arg).is_none().then_some(place)
                });
        let (first, others) = (unknown.next(), unknown.count());
        // A division by zero stays, so that the simulator meets it.
        let by_zero = matches!(alu, Alu::Int(IntOp::Div | IntOp::Rem, _)) && known[1] == 0;
        match first {
            None if !by_zero => return self.constant(eval(alu, known), bits),
            Some(place) if others == 0 && !by_zero && alu != Alu::Select => {
                if let Some((condition, choices)) = choice_of_constants(&self.function, args[place])
                {
                    let [yes, no] = choices.map(|choice| {
                        known[place] = choice;
                        self.constant(eval(alu, known), bits)
                    });
                    return self.alu(Alu::Select, &[condition, yes, no], bits);
                }
            }
            _ => {}
        }
        self.simplified(alu, args, bits)
            .unwrap_or_else(|| self.pure(Op::Alu(alu), args, bits))
    }

    pub fn int(&mut self, op: IntOp, left: Value, right: Value) -> Value {
        let bits = self.function[left].bits;
        self.alu(Alu::Int(op, Ty::integer(bits, false)), &[left, right], bits)
    }

    pub fn with_constant(&mut self, op: IntOp, left: Value, right: u64) -> Value {
        let bits = if matches!(op, IntOp::Shl | IntOp::Shr) {
            32
        } else {
            self.function[left].bits
        };
        let right = self.constant(right, bits);
        self.int(op, left, right)
    }

    fn not(&mut self, predicate: Value) -> Value {
        self.with_constant(IntOp::Xor, predicate, 1)
    }

    pub fn extract(&mut self, value: Value, offset: u8, bits: u8) -> Value {
        self.alu(Alu::Extract { offset, bits }, &[value], bits)
    }

    /// Reads `bits` at a byte offset from pieces. Bytes that no piece covers are zero.
    pub fn assemble(&mut self, pieces: &[Piece], offset: u32, bits: u8) -> Value {
        let width = |function: &Function, value: Value| u32::from(function[value].bits).div_ceil(8);
        let covering = pieces.iter().find(|&&(start, value)| {
            (start..start + width(&self.function, value)).contains(&offset)
        });
        let low = match covering {
            Some(&(start, value)) => {
                let skipped = (offset - start) as u8 * 8;
                self.extract(
                    value,
                    skipped,
                    bits.min(self.function[value].bits - skipped),
                )
            }
            None => self.constant(0, bits.min(8)),
        };
        let low_bits = self.function[low].bits;
        if low_bits == bits {
            return low;
        }
        let high = self.assemble(
            pieces,
            offset + u32::from(low_bits).div_ceil(8),
            bits - low_bits,
        );
        self.alu(Alu::Concat { low_bits }, &[low, high], bits)
    }

    fn definition(&self, value: Value) -> Option<(Alu, Args)> {
        self.function
            .alu(value)
            .map(|(alu, args)| (alu, Args::from_slice(args)))
    }

    fn simplified(&mut self, alu: Alu, args: &[Value], bits: u8) -> Option<Value> {
        let first = args[0];
        let first_bits = self.function[first].bits;
        match alu {
            Alu::Int(op, ty) if args.len() == 2 => self.binary(op, ty, first, args[1]),
            Alu::Compare(relation, ty, _) if !ty.is_float() => {
                self.comparison(relation, ty, first, args[1])
            }
            Alu::Select => self.selection(first, args[1], args[2], bits),
            Alu::ZeroExtend | Alu::Extract { offset: 0, .. } if bits == first_bits => Some(first),
            Alu::ZeroExtend | Alu::SignExtend { .. } => match self.definition(first)? {
                (Alu::ZeroExtend, inner) => Some(self.alu(Alu::ZeroExtend, &inner, bits)),
                _ => None,
            },
            // Struct copies cut fields at any width. These two bring each field back as a parameter of its own.
            Alu::Extract {
                offset: skipped, ..
            } if let Op::Param { index, offset } = self.function[first].op
                && skipped % 8 == 0
                && bits.is_multiple_of(8) =>
            {
                Some(self.pure(
                    Op::Param {
                        index,
                        offset: offset + u32::from(skipped / 8),
                    },
                    &[],
                    bits,
                ))
            }
            Alu::Concat { low_bits }
                if let Op::Param { index, offset } = self.function[first].op
                    && self.function[args[1]].op
                        == (Op::Param {
                            index,
                            offset: offset + u32::from(low_bits / 8),
                        }) =>
            {
                Some(self.pure(Op::Param { index, offset }, &[], bits))
            }
            Alu::Extract { offset, .. } => self.extraction(first, offset, bits),
            Alu::Concat { .. } if self.function.constant(args[1]) == Some(0) => {
                Some(self.alu(Alu::ZeroExtend, &[first], bits))
            }
            Alu::Concat { low_bits } => {
                match (self.definition(first)?, self.definition(args[1])?) {
                    (
                        (Alu::Extract { offset, .. }, low),
                        (Alu::Extract { offset: next, .. }, high),
                    ) => (low == high && next == offset + low_bits)
                        .then(|| self.extract(low[0], offset, bits)),
                    _ => None,
                }
            }
            Alu::Window(_) if matches!(self.function[first].op, Op::Address(_)) => Some(first),
            Alu::Window(_) => match self.definition(first)? {
                (
                    Alu::ZeroExtend
                    | Alu::Extract {
                        offset: 0,
                        bits: 32,
                    }
                    | Alu::Window(Space::Shared),
                    inner,
                ) => (self.function[inner[0]].bits >= 32).then(|| self.alu(alu, &inner, bits)),
                _ => None,
            },
            _ => None,
        }
    }

    fn binary(&mut self, op: IntOp, ty: Ty, left: Value, right: Value) -> Option<Value> {
        use IntOp::*;
        let bits = ty.bits();
        if ty.is_signed() && matches!(op, Add | Sub | Mul | Shl) {
            return Some(self.int(op, left, right));
        }
        let Some(constant) = self.function.constant(right) else {
            return match op {
                _ if op.commutes() && self.function.constant(left).is_some() => {
                    Some(self.alu(Alu::Int(op, ty), &[right, left], bits))
                }
                Sub | Xor if left == right => Some(self.constant(0, bits)),
                And | Or | Min | Max if left == right => Some(left),
                _ => None,
            };
        };
        let inner = self.definition(left);
        match (op, constant) {
            (Add | Sub | Or | Xor | Shl | Shr, 0) | (Mul | Div, 1) => return Some(left),
            (Mul | And, 0) | (Rem, 1) => return Some(self.constant(0, bits)),
            (Or, _) if constant == mask(bits) => return Some(right),
            (Sub, _) => return Some(self.with_constant(Add, left, constant.wrapping_neg())),
            (Mul, _) if constant.is_power_of_two() => {
                return Some(self.with_constant(Shl, left, constant.ilog2().into()));
            }
            (Div, _) if constant.is_power_of_two() && !ty.is_signed() => {
                return Some(self.with_constant(Shr, left, constant.ilog2().into()));
            }
            (Rem, _) if constant.is_power_of_two() && !ty.is_signed() => {
                return Some(self.with_constant(And, left, constant - 1));
            }
            (And, _) => {
                let (ones, possible) = known_bits(&self.function, left, 6);
                if possible & !constant == 0 {
                    return Some(left);
                }
                if (possible & !ones) & constant == 0 {
                    return Some(self.constant(ones & constant, bits));
                }
            }
            _ => {}
        }
        match inner? {
            (Alu::Compare(relation, of, flush), operands) if op == Xor => {
                Some(self.alu(Alu::Compare(relation.negated(of), of, flush), &operands, 1))
            }
            (Alu::Int(same, _), operands)
                if same == op && matches!(op, Add | Mul | And | Or | Xor) =>
            {
                let merged = eval(
                    Alu::Int(op, ty),
                    [self.function.constant(operands[1])?, constant, 0, 0],
                );
                Some(self.with_constant(op, operands[0], merged))
            }
            _ => None,
        }
    }

    fn comparison(
        &mut self,
        relation: Relation,
        ty: Ty,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        if left == right {
            return Some(self.constant(relation.holds(Some(std::cmp::Ordering::Equal)).into(), 1));
        }
        if self.function.constant(left).is_some() {
            return Some(self.alu(
                Alu::Compare(relation.swapped(), ty, false),
                &[right, left],
                1,
            ));
        }
        if relation != Relation::EQ && relation != Relation::NE {
            return None;
        }
        if ty.is_signed() {
            return Some(self.alu(
                Alu::Compare(relation, Ty::integer(ty.bits(), false), false),
                &[left, right],
                1,
            ));
        }
        let is_null_test = matches!(self.function[left].op, Op::Address(_))
            && self.function.constant(right) == Some(0);
        is_null_test.then(|| self.constant((relation == Relation::NE).into(), 1))
    }

    fn selection(&mut self, condition: Value, yes: Value, no: Value, bits: u8) -> Option<Value> {
        let [chosen, if_yes, if_no] =
            [condition, yes, no].map(|value| self.function.constant(value));
        Some(match (chosen, if_yes, if_no) {
            (Some(chosen), ..) => [no, yes][chosen as usize],
            _ if yes == no => yes,
            _ if bits > 1 => return None,
            (_, Some(1), _) => self.int(IntOp::Or, condition, no),
            (_, _, Some(0)) => self.int(IntOp::And, condition, yes),
            (_, None, None) => return None,
            _ => {
                let opposite = self.not(condition);
                self.alu(Alu::Select, &[opposite, no, yes], bits)
            }
        })
    }

    fn extraction(&mut self, value: Value, offset: u8, bits: u8) -> Option<Value> {
        let (alu, args) = self.definition(value)?;
        let source_bits = self.function[args[0]].bits;
        Some(match alu {
            Alu::ZeroExtend | Alu::SignExtend { .. } | Alu::Concat { .. }
                if offset + bits <= source_bits =>
            {
                self.extract(args[0], offset, bits)
            }
            Alu::ZeroExtend if offset == 0 => self.alu(Alu::ZeroExtend, &args, bits),
            Alu::ZeroExtend if offset >= source_bits => self.constant(0, bits),
            Alu::Concat { low_bits } if offset >= low_bits => {
                self.extract(args[1], offset - low_bits, bits)
            }
            Alu::Concat { low_bits } => {
                let low = self.extract(args[0], offset, low_bits - offset);
                let high = self.extract(args[1], 0, offset + bits - low_bits);
                self.alu(
                    Alu::Concat {
                        low_bits: low_bits - offset,
                    },
                    &[low, high],
                    bits,
                )
            }
            Alu::Extract {
                offset: earlier, ..
            } => self.extract(args[0], earlier + offset, bits),
            Alu::Window(_) if offset + bits <= 32 => self.extract(args[0], offset, bits),
            _ => return None,
        })
    }
}

fn choice_of_constants(function: &Function, value: Value) -> Option<(Value, [u64; 2])> {
    let (Alu::Select, &[condition, yes, no]) = function.alu(value)? else {
        return None;
    };
    Some((condition, [function.constant(yes)?, function.constant(no)?]))
}

/// The bits that are surely set, and those that may be. Bit-fields need this to fold.
fn known_bits(function: &Function, value: Value, depth: u32) -> (u64, u64) {
    let all = mask(function[value].bits);
    if let Some(constant) = function.constant(value) {
        return (constant, constant);
    }
    let Some((alu, args)) = function.alu(value).filter(|_| depth > 0) else {
        return (0, all);
    };
    let of = |place: usize| known_bits(function, args[place], depth - 1);
    let (left, right) = match alu {
        Alu::ZeroExtend => return of(0),
        Alu::Int(IntOp::And | IntOp::Or, _) => (of(0), of(1)),
        Alu::Int(IntOp::Shl | IntOp::Shr, ty)
            if !ty.is_signed() && function.constant(args[1]).is_some() =>
        {
            (of(0), of(1))
        }
        _ => return (0, all),
    };
    (
        eval(alu, [left.0, right.0, 0, 0]),
        eval(alu, [left.1, right.1, 0, 0]),
    )
}
