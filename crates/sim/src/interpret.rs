//! The inner loop: runs one strand until it splits, catches up with another, or needs the scheduler.

use crate::compile::{Code, Detail, Step};
use crate::execution::{At, Execution, Flow};
use crate::lanes::{Lanes, each, first};
use crate::vector;
use crate::vector::float::{canonical, holds, maximum, minimum};
use crate::vector::narrow::{Half, Narrow};
use syncwise_ir::eval::{eval, permute};
use syncwise_ir::{Alu, Block, IntOp, Op, Ty};

pub(crate) enum Pause {
    /// The strand is ready to go on from this step.
    At(u32),
    /// The lanes in the mask go to the first step, and the others to the second.
    Split(u32, [u32; 2]),
    /// This step found that the strand only waits, so the others should run.
    Spins(u32),
    /// This step is the scheduler's to run.
    Before(u32),
}

/// Steps that a strand may run before other warps get a turn.
const TIME_SLICE: u64 = 1 << 16;

/// The hot code, as compiled for one instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    /// Takes `At` by reference, as copying it just after its fields were written stalls the processor.
    pub run_strand: fn(&mut Execution, &At, u32, u32) -> Flow<Pause>,
    pub access: fn(&mut Execution, &At, &Lanes, &Detail) -> Flow,
    pub compute: fn(&Detail, &mut [Lanes], &Lanes) -> bool,
}

impl Kernels {
    /// For the widest vectors that this processor has. NEON is part of the AArch64 baseline.
    pub fn best() -> Kernels {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! variant {
                ($($feature:tt),*) => {
                    if true $(&& is_x86_feature_detected!($feature))* {
                        $(#[target_feature(enable = $feature)])*
                        fn run(execution: &mut Execution, at: &At, pc: u32, until: u32) -> Flow<Pause> {
                            execution.run_strand(*at, pc, until)
                        }
                        $(#[target_feature(enable = $feature)])*
                        fn compute(detail: &Detail, regs: &mut [Lanes], active: &Lanes) -> bool {
                            vector::compute(detail, regs, active)
                        }
                        $(#[target_feature(enable = $feature)])*
                        fn access(execution: &mut Execution, at: &At, active: &Lanes, detail: &Detail) -> Flow {
                            execution.load_or_store(*at, active, detail)
                        }
                        // SAFETY: the processor has just been found to have these features.
                        return Kernels {
                            run_strand: |execution, at, pc, until| unsafe { run(execution, at, pc, until) },
                            access: |execution, at, active, detail| unsafe { access(execution, at, active, detail) },
                            compute: |detail, regs, active| unsafe { compute(detail, regs, active) },
                        };
                    }
                };
            }
            variant!(
                "avx512f", "avx512bw", "avx512dq", "avx512vl", "bmi1", "bmi2"
            );
            variant!("avx2", "fma", "bmi1", "bmi2");
        }
        Kernels {
            run_strand: |execution, at, pc, until| execution.run_strand(*at, pc, until),
            access: |execution, at, active, detail| execution.load_or_store(*at, active, detail),
            compute: vector::compute,
        }
    }
}

/// Runs vector steps from `pc`, and gives the first step that is not one. With `is_single` it runs at most one.
///
/// Where all lanes are active, `active` may be left out, which saves reading each register that is written.
#[inline(always)]
fn run_vectors(
    steps: &[Step],
    regs: &mut [Lanes],
    active: Option<&Lanes>,
    mut pc: usize,
    is_single: bool,
) -> usize {
    loop {
        let step = &steps[pc];
        macro_rules! map {
            (|$($name:ident),*| $body:expr) => {{
                let mut sources = step.src.iter();
                $(let $name = &regs[*sources.next().unwrap_or(&0) as usize].0;)*
                let result = Lanes::new(#[inline(always)] |lane| { $(let $name = $name[lane];)* $body });
                match active {
                    Some(active) => regs[step.dst as usize].blend(&result, active),
                    None => regs[step.dst as usize] = result,
                }
            }};
        }
        let real = f32::from_bits;
        match step.code {
            Code::Move => map!(|a| a),
            Code::Add => map!(|a, b| a.wrapping_add(b)),
            Code::Sub => map!(|a, b| a.wrapping_sub(b)),
            Code::AddCarry => map!(|a, b, c, d| a.wrapping_add(b).wrapping_add((c < d).into())),
            Code::SubBorrow => map!(|a, b, c, d| a.wrapping_sub(b).wrapping_sub((c < d).into())),
            Code::Mul => map!(|a, b| a.wrapping_mul(b)),
            Code::MulHigh => map!(|a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
            Code::And => map!(|a, b| a & b),
            Code::Or => map!(|a, b| a | b),
            Code::Xor => map!(|a, b| a ^ b),
            Code::Shl => map!(|a, b| a.unbounded_shl(b)),
            Code::ShlAdd => map!(|a, b, c| a.unbounded_shl(b).wrapping_add(c)),
            Code::Shr => map!(|a, b| a.unbounded_shr(b)),
            Code::ShrSigned => map!(|a, b| (a as i32 >> b.min(31)) as u32),
            Code::Min => map!(|a, b| a.min(b)),
            Code::MinSigned => map!(|a, b| (a as i32).min(b as i32) as u32),
            Code::Max => map!(|a, b| a.max(b)),
            Code::MaxSigned => map!(|a, b| (a as i32).max(b as i32) as u32),
            Code::Equal => map!(|a, b| (a == b).into()),
            Code::NotEqual => map!(|a, b| (a != b).into()),
            Code::Less => map!(|a, b| (a < b).into()),
            Code::LessSigned => map!(|a, b| ((a as i32) < b as i32).into()),
            Code::AtMost => map!(|a, b| (a <= b).into()),
            Code::AtMostSigned => map!(|a, b| (a as i32 <= b as i32).into()),
            Code::Select => map!(|a, b, c| if a != 0 { b } else { c }),
            Code::Dot => map!(|a, b, c| {
                let product =
                    |shift: u32| ((a << shift) as i32 >> 24) * ((b << shift) as i32 >> 24);
                c.wrapping_add_signed(product(0) + product(8) + product(16) + product(24))
            }),
            Code::Permute => map!(|a, b, c| permute(a, b, c)),
            Code::FloatAdd => map!(|a, b| canonical(real(a) + real(b))),
            Code::FloatSub => map!(|a, b| canonical(real(a) - real(b))),
            Code::FloatMul => map!(|a, b| canonical(real(a) * real(b))),
            Code::FloatDiv => map!(|a, b| canonical(real(a) / real(b))),
            Code::FloatFma => map!(|a, b, c| canonical(real(a).mul_add(real(b), real(c)))),
            Code::FloatMin => map!(|a, b| canonical(minimum(real(a), real(b)))),
            Code::FloatMax => map!(|a, b| canonical(maximum(real(a), real(b)))),
            Code::FloatCompare => map!(|a, b| holds(step.aux, real(a), real(b))),
            Code::FloatOfSigned => map!(|a| (a as i32 as f32).to_bits()),
            Code::FloatOfHalf => map!(|a| canonical(Half::widen(a))),
            _ => return pc,
        }
        pc += 1;
        if is_single {
            return pc;
        }
    }
}

impl Execution<'_> {
    /// Pauses on reaching `until` or beyond, where other lanes of the warp are ready.
    #[inline(always)]
    fn run_strand(&mut self, at: At, start: u32, until: u32) -> Flow<Pause> {
        let (exe, active) = (self.exe, Lanes::of_mask(at.lanes));
        let (mut pc, mut steps) = (start as usize, 0);
        let pause = loop {
            let (warp, from) = (self.warp_mut(at), pc);
            let is_tracking = warp.undefined.is_tracking();
            if is_tracking && exe.steps[pc].code < Code::Divide {
                warp.undefined.flow(&exe.steps[pc], &warp.regs, at.lanes);
            }
            pc = match at.lanes == u32::MAX && !is_tracking {
                true => run_vectors(&exe.steps, &mut warp.regs, None, pc, false),
                false => run_vectors(&exe.steps, &mut warp.regs, Some(&active), pc, is_tracking),
            };
            if is_tracking && pc != from {
                continue;
            }
            let step = &exe.steps[pc];
            steps += u64::from(step.cost);
            match step.code {
                Code::Load => self.load(at, &active, &exe.details[step.aux as usize])?,
                Code::Store => self.store(at, &active, &exe.details[step.aux as usize])?,
                Code::Divide => self.divide(at, &active, &exe.details[step.aux as usize]),
                Code::Evaluate => self.evaluate(at, &active, &exe.details[step.aux as usize]),
                Code::ShowInstruction => {
                    self.show_instruction(at, &exe.details[step.aux as usize]);
                }
                Code::ShowBlock => {
                    self.show_block(at, Block(step.aux));
                }
                Code::Jump | Code::Branch => {
                    pc = step.dst as usize;
                    if step.code == Code::Branch {
                        let taken =
                            warp.regs[step.src[0] as usize].mask_where(|word| word != 0) & at.lanes;
                        if is_tracking {
                            self.use_condition(at, step)?;
                        }
                        let sides = &mut self.monitors.coverage.taken[step.src[3] as usize];
                        (sides[0], sides[1]) =
                            (sides[0] | (taken != 0), sides[1] | (taken != at.lanes));
                        if taken == 0 {
                            pc = step.aux as usize;
                        } else if taken != at.lanes {
                            break Pause::Split(taken, [step.dst, step.aux]);
                        }
                    }
                    if pc as u32 >= until || steps > TIME_SLICE.min(self.options.max_steps) {
                        break Pause::At(pc as u32);
                    }
                    continue;
                }
                Code::Repeat => {
                    let spin = &exe.spins[step.aux as usize];
                    let moves = |&[old, new]: &[u32; 2]| {
                        each(at.lanes).any(|lane| {
                            warp.regs[old as usize].0[lane] != warp.regs[new as usize].0[lane]
                        })
                    };
                    let is_idle = !spin.has_hidden_state && !spin.state.iter().any(moves);
                    self.progress += u64::from(!is_idle);
                    if is_idle || spin.waits {
                        break Pause::Spins(pc as u32);
                    }
                }
                _ => break Pause::Before(pc as u32),
            }
            pc += 1;
        };
        self.steps += steps;
        self.blocks[at.block].clock += if self.is_clock_stopped { 0 } else { steps };
        Ok(pause)
    }

    #[inline(always)]
    fn divide(&mut self, at: At, active: &Lanes, detail: &Detail) {
        let warp = self.warp_mut(at);
        let (a, b) = (warp.word(detail.args[0]), warp.word(detail.args[1]));
        let Op::Alu(Alu::Int(op, ty)) = detail.op else {
            return;
        };
        let is_unusual = Lanes::new(|lane| a.0[lane] | b.0[lane].wrapping_sub(1) | b.0[lane])
            .mask_where(|word| word >> 31 == 1)
            & at.lanes
            != 0;
        if is_unusual || warp.undefined.is_tracking() || !matches!(ty, Ty::U32 | Ty::S32) {
            self.evaluate(at, active, detail);
            return;
        }
        // Both are below 2^31, so the quotient in `f64` has the right whole part, which adding 2^52 moves to the low bits.
        let quotient = Lanes::new(|lane| {
            ((f64::from(a.0[lane] as i32) / f64::from(b.0[lane] as i32)).floor() + 2f64.powi(52))
                .to_bits() as u32
        });
        let result = if op == IntOp::Div {
            quotient
        } else {
            Lanes::new(|lane| a.0[lane].wrapping_sub(quotient.0[lane].wrapping_mul(b.0[lane])))
        };
        warp.regs[detail.results[0][0] as usize].blend(&result, active);
    }

    #[inline(always)]
    fn evaluate(&mut self, at: At, active: &Lanes, detail: &Detail) {
        let warp = &mut self.blocks[at.block].warps[at.warp];
        if warp.undefined.is_tracking() {
            warp.undefined.spread(detail, &warp.regs, at.lanes);
        }
        if !(self.kernels.compute)(detail, &mut warp.regs, active) {
            self.evaluate_each(at, detail);
        }
    }

    /// Operands that the lanes share are computed once.
    #[inline(never)]
    fn evaluate_each(&mut self, at: At, detail: &Detail) {
        let Op::Alu(alu) = detail.op else { return };
        let warp = &mut self.blocks[at.block].warps[at.warp];
        let divides = matches!(alu, Alu::Int(IntOp::Div | IntOp::Rem, _));
        let (mut last, mut result) = ([0; 4], 0);
        for lane in each(at.lanes) {
            let mut operands = [0; 4];
            operands
                .iter_mut()
                .zip(&detail.args)
                .for_each(|(operand, &pair)| *operand = warp.get(pair, lane));
            if operands != last || lane == first(at.lanes) {
                (last, result) = (operands, eval(alu, operands));
                self.monitors.coverage.divided_by_zero |= divides
                    && operands[1] == 0
                    && warp.undefined.origin(detail.args[1], lane).is_none();
            }
            warp.put(detail.results[0], lane, result);
        }
    }
}
