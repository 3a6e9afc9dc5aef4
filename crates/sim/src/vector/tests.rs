use super::compute;
use super::evaluate::divide;
use crate::compile::Detail;
use crate::lanes::Lanes;
use crate::launch::scramble;
use crate::simd::widest;
use syncwise_ir::eval::{eval, from_f64};
use syncwise_ir::{Alu, Clamp, FloatOp, IntOp, Mode, Op, Relation, Rounding, Ty, Value, mask};

const FLOATS: [Ty; 4] = [Ty::F16, Ty::Bf16, Ty::F32, Ty::F64];
const INTEGERS: [Ty; 8] = [
    Ty::U8,
    Ty::S8,
    Ty::U16,
    Ty::S16,
    Ty::U32,
    Ty::S32,
    Ty::U64,
    Ty::S64,
];

/// Any bits, everyday numbers, and the neighbours of the numbers at which something changes.
fn operand(ty: Ty, seed: u64) -> u64 {
    let (kind, random) = (scramble(seed, 0) % 8, scramble(seed, 1));
    let everyday = (random >> 11) as f64 / (1u64 << 53) as f64 * 2.0 - 1.0;
    let edges = [
        0.0,
        0.5,
        1.0,
        1.5,
        2.5,
        126.0,
        128.0,
        149.0,
        150.0,
        65504.0,
        65520.0,
        f64::INFINITY,
        f64::NAN,
    ];
    let value = match kind {
        0 => return random & mask(ty.bits()),
        _ if !ty.is_float() => return (random as i64 >> (random % 64)) as u64 & mask(ty.bits()),
        1 => edges[random as usize % edges.len()],
        2 => 2f64
            .powi([-149, -127, -126, -25, -24, -14, 7, 8, 31, 32, 126, 127][random as usize % 12]),
        3 => std::f64::consts::FRAC_PI_2 * (random % 4000) as f64,
        _ => everyday * [0.01, 1.0, 8.0, 200.0][kind as usize - 4],
    };
    let nudge = if kind <= 3 {
        [0, 0, 1, u64::MAX][(random >> 20) as usize % 4]
    } else {
        0
    };
    let bits = from_f64(value.copysign(everyday), ty, Rounding::Nearest, false);
    bits.wrapping_add(nudge) & mask(ty.bits())
}

/// Each form, with the type of its operands.
fn forms() -> Vec<(Alu, Ty)> {
    use {FloatOp::*, IntOp as I, Rounding::*};
    let mut modes = Vec::new();
    for rounding in [Nearest, Zero, Down, Up] {
        for (flush, clamp) in [
            (false, Clamp::None),
            (true, Clamp::None),
            (true, Clamp::Saturate),
            (false, Clamp::Saturate),
            (false, Clamp::Relu),
        ] {
            modes.push(Mode {
                rounding,
                flush,
                clamp,
                integral: false,
            });
        }
    }
    let mut forms = Vec::new();
    for ty in FLOATS {
        for &mode in &modes {
            let ops = [
                Add, Sub, Mul, Fma, Div, DivApprox, Rcp, Sqrt, Rsqrt, Abs, Neg, Min, Max, CopySign,
                Sin, Cos, Log2, Exp2, Tanh,
            ];
            forms.extend(ops.map(|op| (Alu::Float(op, ty, mode), ty)));
            for other in FLOATS.into_iter().chain(INTEGERS) {
                forms.push((
                    Alu::Convert {
                        to: ty,
                        from: other,
                        mode,
                    },
                    other,
                ));
                forms.push((
                    Alu::Convert {
                        to: other,
                        from: ty,
                        mode: Mode {
                            integral: true,
                            ..mode
                        },
                    },
                    ty,
                ));
            }
        }
        forms.extend((0..32).map(|bits| (Alu::Compare(Relation(bits % 16), ty, bits >= 16), ty)));
    }
    for (small, large) in [Ty::E4m3, Ty::E5m2]
        .into_iter()
        .flat_map(|ty| [(ty, Ty::F16), (ty, Ty::F32)])
    {
        let (plain, clamp) = (Mode::default(), Clamp::Finite);
        forms.push((
            Alu::Convert {
                to: small,
                from: large,
                mode: Mode { clamp, ..plain },
            },
            large,
        ));
        forms.push((
            Alu::Convert {
                to: large,
                from: small,
                mode: plain,
            },
            Ty::U8,
        ));
    }
    for ty in INTEGERS {
        let ops = [
            I::Shl,
            I::Shr,
            I::Min,
            I::Max,
            I::MulHigh,
            I::Div,
            I::Rem,
            I::CountOnes,
            I::Reverse,
            I::LeadingZeros,
            I::FieldExtract,
        ];
        forms.extend(ops.map(|op| (Alu::Int(op, ty), ty)));
    }
    for [first, second] in [[false, false], [false, true], [true, false], [true, true]] {
        forms.push((
            Alu::Funnel {
                left: first,
                clamp: second,
            },
            Ty::U32,
        ));
        forms.push((
            Alu::Dot {
                pairs: false,
                signed: [first, second],
            },
            Ty::U32,
        ));
    }
    forms.push((Alu::Int(IntOp::FindNth, Ty::U32), Ty::U32));
    forms.extend([0x96, 0xca, 0x1e, 0xea, 0x71].map(|table| (Alu::Logic3(table), Ty::U32)));
    forms
}

fn detail_of(alu: Alu) -> Detail {
    Detail {
        inst: Value(0),
        op: Op::Alu(alu),
        args: [[2, 3], [4, 5], [6, 7]].into(),
        results: [[2, 3]].into_iter().collect(),
        trips: Default::default(),
        object: None,
        bounds: Default::default(),
        is_quiet: false,
        strength: None,
    }
}

/// `ROUNDS=20000 cargo test --release -p syncwise-sim --lib vector` looks harder.
#[test]
fn a_vector_form_gives_what_the_scalar_one_does_or_declines() {
    let rounds: u64 = std::env::var("ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let mut covered = 0;
    for (alu, ty) in forms() {
        let detail = detail_of(alu);
        let mut computed = 0;
        for round in 0..rounds {
            let operands = |lane: usize| {
                [0, 1, 2].map(|place| operand(ty, (round * 32 + lane as u64) * 3 + place))
            };
            let mut regs = [Lanes::default(); 8];
            for word in 0..6 {
                regs[2 + word] =
                    Lanes::new(|lane| (operands(lane)[word / 2] >> (word % 2 * 32)) as u32);
            }
            // The result takes the place of an operand, which a lane that is declined still needs.
            let active = scramble(round, 0) as u32 | scramble(round, 1) as u32;
            let done = active & !compute(&detail, &mut regs, &Lanes::of_mask(active));
            for lane in 0..32 {
                let [a, b, c] = operands(lane);
                let result = u64::from(regs[3].0[lane]) << 32 | u64::from(regs[2].0[lane]);
                if done >> lane & 1 == 0 {
                    assert_eq!(result, a, "{alu:?} changed a lane that it left");
                    continue;
                }
                assert_eq!(
                    result,
                    eval(alu, [a, b, c, 0]),
                    "{alu:?} of {a:#x}, {b:#x}, {c:#x}"
                );
                computed += 1;
            }
            if computed == 0 {
                break;
            }
        }
        covered += u32::from(computed > rounds * 6);
    }
    assert!(covered > 250, "only {covered} forms have a vector form");
}

#[test]
fn words_divide_as_in_the_scalar_form() {
    for ty in [Ty::U32, Ty::S32] {
        for alu in [IntOp::Div, IntOp::Rem].map(|op| Alu::Int(op, ty)) {
            let detail = detail_of(alu);
            for round in 0..2000 {
                let word = |place: u64| match scramble(round, place) % 8 {
                    0 => [1 << 31, u32::MAX, 8][scramble(place, round) as usize % 3],
                    _ => operand(ty, round * 64 + place) as u32,
                };
                let mut regs = [Lanes::default(); 8];
                regs[2] = Lanes::new(|lane| word(lane as u64));
                // In every other round all lanes have one divisor.
                regs[4] = Lanes::new(|lane| word(32 + round % 2 * lane as u64).max(1));
                let words = widest(|simd| divide(simd, &detail, &regs, u32::MAX)).unwrap();
                let expected = |lane: usize| {
                    eval(alu, [regs[2].0[lane].into(), regs[4].0[lane].into(), 0, 0]) as u32
                };
                assert_eq!(words, Lanes::new(expected), "{alu:?} in round {round}");
            }
        }
    }
}
