//! The form of each kind of instruction, given those of its operands.

use crate::form::{Form, Multiple, Term, Unknown, gcd, reading};
use crate::memory::Sources;
use crate::shape::{Layout, thread_index};
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::eval::eval;
use syncwise_ir::*;

impl Uniformity<'_> {
    pub fn transfer(&mut self, value: Value) -> Form {
        let inst = &self.kernel.function[value];
        match inst.op {
            Op::Const(bits) => Form::constant(reading(bits, inst.bits)),
            Op::Special(special) => self.special(value, special),
            Op::Address(_) | Op::Param { .. } => {
                let factor = self
                    .analysis
                    .fact(inst.op)
                    .map_or(1, |fact| fact.multiple_of);
                self.fresh(value, Agreement::GRID, Multiple::of(factor))
            }
            Op::Alu(alu) => self.alu(value, alu),
            Op::MapShared => self.of_operands(value, Multiple::ONE),
            // `reload` lowers its agreement, once the stores that follow it are known too.
            Op::Load(_) => {
                let known = self.unknowns[value.index()].agreement;
                let address = self.agreement(inst.args[0], inst.block);
                let agreement = self.threads.meet(known, address);
                self.fresh(value, agreement, Multiple::ONE)
            }
            Op::Barrier(_) if self.kernel.function.constant(inst.args[1]) == Some(0) => {
                self.fresh(value, Agreement::BLOCK, Multiple::ONE)
            }
            Op::Barrier(_) | Op::Result(_) => {
                let agreement = if matches!(inst.op, Op::Barrier(_)) {
                    self.threads.warp
                } else {
                    self.collective(value)
                };
                self.fresh(value, agreement, Multiple::ONE)
            }
            _ => self.fresh(value, self.threads.nobody, Multiple::ONE),
        }
    }

    fn fresh(&mut self, value: Value, agreement: Agreement, multiple: Multiple) -> Form {
        let (inst, cfg) = (&self.kernel.function[value], &self.kernel.cfg);
        let home = match inst.op.is_pure() {
            false => cfg.loop_of(inst.block),
            true => self.changing_loop(value),
        };
        self.unknowns[value.index()] = Unknown {
            agreement,
            multiple,
            range: self.ranges.of(value),
            home,
        };
        Form::unknown(value)
    }

    /// The innermost loop around a pure instruction in which one of its operands changes.
    fn changing_loop(&self, value: Value) -> Option<LoopId> {
        let (inst, loops) = (&self.kernel.function[value], &self.kernel.cfg.loops);
        let homes = inst
            .args
            .iter()
            .flat_map(|&arg| &self.form(arg).terms)
            .map(|term| self.unknowns[term.0.index()].home);
        homes
            .filter_map(|home| {
                std::iter::successors(home, |&id| loops[id].parent)
                    .find(|&id| loops[id].contains(inst.block))
            })
            .max()
    }

    fn operands_agreement(&mut self, value: Value) -> Agreement {
        let inst = &self.kernel.function[value];
        inst.args.iter().fold(Agreement::GRID, |all, &arg| {
            let agreement = self.agreement(arg, inst.block);
            self.threads.meet(all, agreement)
        })
    }

    fn of_operands(&mut self, value: Value, multiple: Multiple) -> Form {
        let agreement = self.operands_agreement(value);
        self.fresh(value, agreement, multiple)
    }

    /// Where an unknown stands for only a part of its instruction's value, that value's range is not its own.
    fn partial(&mut self, value: Value, agreement: Agreement, factor: u64, rest: &Form) -> Form {
        let unknown = self.fresh(value, agreement, Multiple::of(factor));
        let range = &mut self.unknowns[value.index()].range;
        *range = range.plus(rest.concrete_range(&self.threads).negated());
        if let Some(step) = i64::try_from(factor)
            .ok()
            .filter(|&step| step > 1 && range.low > i64::MIN / 2)
        {
            *range = Interval::new(
                (range.low + step - 1).div_euclid(step) * step,
                range.high.div_euclid(step) * step,
            );
        }
        Form {
            terms: unknown.terms,
            ..rest.concrete_part()
        }
    }

    fn special(&mut self, value: Value, special: Special) -> Form {
        use Special::*;
        let first = *self.specials.entry(special).or_insert(value);
        let (warp, nobody) = (self.threads.warp, self.threads.nobody);
        let mut lanes = |entry: &dyn Fn(u32) -> u32| {
            Form::tabulate(&mut self.threads, |_, thread| entry(thread as u32).into())
        };
        let (agreement, multiple) = match (special, self.family.layout) {
            (Lane, _) => return lanes(&|thread| thread % 32),
            (Clock, _) => return self.fresh(value, nobody, Multiple::ONE),
            (ThreadIdx(axis), Layout::Exact(block)) => {
                return lanes(&|thread| thread_index(thread, block)[usize::from(axis)]);
            }
            (ThreadIdx(0), Layout::Narrow(width)) => return lanes(&|lane| lane % width),
            (ThreadIdx(0), Layout::Line | Layout::Rows) => {
                let lane = lanes(&|lane| lane);
                return self.partial(first, warp, 32, &lane);
            }
            (ThreadIdx(1), Layout::Narrow(width)) => {
                let row = lanes(&|lane| lane / width);
                return self.partial(first, warp, (32 / width).into(), &row);
            }
            (ThreadIdx(_), Layout::Any) => (nobody, Multiple::ONE),
            (ThreadIdx(_) | Warp, _) => (warp, Multiple::ONE),
            (BlockDim(0), layout) => (
                Agreement::GRID,
                Multiple {
                    factor: if layout == Layout::Rows { 32 } else { 1 },
                    of_block_width: true,
                },
            ),
            (BlockDim(1), Layout::Narrow(width)) => {
                (Agreement::GRID, Multiple::of((32 / width).into()))
            }
            (BlockIdx(_) | BlockInCluster(_) | ClusterRank, _) => (Agreement::BLOCK, Multiple::ONE),
            (ClusterIdx(_), _) => (Agreement::CLUSTER, Multiple::ONE),
            _ => (Agreement::GRID, Multiple::ONE),
        };
        self.fresh(first, agreement, multiple)
    }

    fn alu(&mut self, value: Value, alu: Alu) -> Form {
        let inst = &self.kernel.function[value];
        let args: Vec<Form> = inst
            .args
            .iter()
            .map(|&arg| self.form(arg).clone())
            .collect();
        if args.iter().all(Form::is_concrete) {
            return self.evaluate(value, alu, &args);
        }
        let (a, b, bits) = (&args[0], &args[args.len() - 1], inst.bits);
        let is_word = self.kernel.function[inst.args[0]].bits >= 32 && bits >= 32;
        let zero = Form::default();
        let refined = match alu {
            Alu::Select => Some(match a.as_constant() {
                Some(chosen) => args[2 - chosen as usize].clone(),
                None => {
                    let chooser = self.agreement(inst.args[0], inst.block);
                    self.choice(value, &args[1..], chooser, self.changing_loop(value))
                }
            }),
            Alu::Int(IntOp::And | IntOp::Or, Ty::Pred) => {
                [(a, b), (b, a)].into_iter().find_map(|(known, other)| {
                    let decides =
                        (known.as_constant()? == 0) == (alu == Alu::Int(IntOp::And, Ty::Pred));
                    Some(if decides { known } else { other }.clone())
                })
            }
            Alu::Compare(relation, ty, _) if !ty.is_float() && ty.bits() >= 32 => {
                self.comparison(value, relation, ty, a, b)
            }
            _ if !is_word => None,
            Alu::SignExtend { .. } => Some(a.clone()),
            Alu::ZeroExtend => self.is_natural(value, 0).then(|| a.clone()),
            Alu::Extract {
                offset: 0,
                bits: 32,
            } => Some(zero.plus(1, a, bits, &mut self.threads)),
            Alu::Int(IntOp::Add, _) => Some(a.plus(1, b, bits, &mut self.threads)),
            Alu::Int(IntOp::Sub, _) => Some(a.plus(-1, b, bits, &mut self.threads)),
            Alu::Int(IntOp::Mul, _) => Some(match (a.as_constant(), b.as_constant()) {
                (Some(scale), _) => zero.plus(scale, b, bits, &mut self.threads),
                (_, Some(scale)) => zero.plus(scale, a, bits, &mut self.threads),
                _ => self.of_operands(value, self.multiple(a).times(self.multiple(b))),
            }),
            Alu::Int(IntOp::Shl, _) => Some(match b.as_constant() {
                Some(distance @ 0..63) => zero.plus(1 << distance, a, bits, &mut self.threads),
                _ => self.of_operands(
                    value,
                    Multiple::of(1 << self.multiple(a).factor.trailing_zeros().min(30)),
                ),
            }),
            Alu::Int(IntOp::Shr, ty) => match b.as_constant() {
                Some(distance @ 0..31) if ty.is_signed() || self.is_natural(value, 0) => {
                    Some(self.quotient(value, a, &Form::constant(1 << distance)))
                }
                _ => None,
            },
            Alu::Int(IntOp::Div, _) if self.is_natural(value, 0) => {
                Some(self.quotient(value, a, b))
            }
            Alu::Int(IntOp::Rem, _) if self.is_natural(value, 0) => {
                let divisor = b.as_constant().filter(|&divisor| {
                    divisor > 0
                        && self
                            .terms_multiple(&a.terms)
                            .factor
                            .is_multiple_of(divisor as u64)
                });
                divisor.map(|divisor| {
                    Form::tabulate(&mut self.threads, |threads, thread| {
                        a.at(threads, thread).rem_euclid(divisor)
                    })
                })
            }
            Alu::Int(op @ (IntOp::And | IntOp::Or | IntOp::Xor), _) => self
                .bitwise(value, op, a, b)
                .or_else(|| self.bitwise(value, op, b, a)),
            Alu::Int(IntOp::Min | IntOp::Max, _) => {
                Some(self.of_operands(value, self.multiple(a).common(self.multiple(b))))
            }
            _ => None,
        };
        refined.unwrap_or_else(|| self.of_operands(value, Multiple::ONE))
    }

    fn evaluate(&mut self, value: Value, alu: Alu, args: &[Form]) -> Form {
        let (function, inst) = (&self.kernel.function, &self.kernel.function[value]);
        let entry = |threads: &_, thread| {
            let mut operands = [0; 4];
            for ((operand, form), &arg) in operands.iter_mut().zip(args).zip(&inst.args) {
                *operand = form.at(threads, thread) as u64 & mask(function[arg].bits);
            }
            reading(eval(alu, operands), inst.bits)
        };
        if args.iter().all(|form| form.table.is_none()) {
            return Form::constant(entry(&self.threads, 0));
        }
        let key = (
            value,
            args.iter()
                .map(|form| (form.constant, form.table))
                .collect(),
        );
        self.evaluated
            .entry(key)
            .or_insert_with(|| Form::tabulate(&mut self.threads, entry))
            .clone()
    }

    /// Whether an operand is an index that is not negative.
    fn is_natural(&self, value: Value, place: usize) -> bool {
        let inst = &self.kernel.function[value];
        self.form(inst.args[place]).only_adds(&self.threads)
            || self
                .ranges
                .at(&self.kernel.cfg, inst.args[place], inst.block)
                .low
                >= 0
    }

    /// Who agrees on `form / step`, rounded down, for some `step` that divides `limit`.
    ///
    /// Terms that are multiples of the step pass through the division. The rest must fall in one step, or be known.
    fn coarse(&mut self, form: &Form, limit: u64, at: Block) -> Agreement {
        let mut best = self.form_agreement(form, at);
        let factors: Vec<u64> = form
            .terms
            .iter()
            .map(|term| self.terms_multiple(std::slice::from_ref(term)).factor)
            .collect();
        let mut steps: Vec<u64> = factors
            .iter()
            .map(|&least| {
                factors
                    .iter()
                    .filter(|&&other| other >= least || other == 0)
                    .fold(limit, |all, &other| gcd(all, other))
            })
            .collect();
        steps.push(limit);
        steps.sort_unstable();
        steps.dedup();
        for step in steps
            .into_iter()
            .map(|step| if step == 0 { 1 << 30 } else { step })
            .filter(|step| (2..1 << 31).contains(step))
        {
            if best <= Agreement::BLOCK {
                break;
            }
            let (whole, rest): (Vec<Term>, Vec<Term>) = form
                .terms
                .iter()
                .partition(|term| self.terms_multiple(&[**term]).factor.is_multiple_of(step));
            let scaled = |&(unknown, coefficient): &Term| {
                self.unknowns[unknown.index()]
                    .range
                    .times(Interval::exactly(coefficient))
            };
            let range = rest
                .iter()
                .map(scaled)
                .fold(form.concrete_range(&self.threads), Interval::plus);
            let of_rest = if range.low.div_euclid(step as i64) == range.high.div_euclid(step as i64)
            {
                Agreement::GRID
            } else if rest.is_empty() {
                let steps = Form::tabulate(&mut self.threads, |threads, thread| {
                    form.at(threads, thread).div_euclid(step as i64)
                });
                self.form_agreement(&steps, at)
            } else {
                continue;
            };
            let of_whole = self.terms_agreement(&whole, at);
            let found = self.threads.meet(of_whole, of_rest);
            best = self.threads.better(best, found);
        }
        self.across_block_width(form, limit == 0, at)
            .map_or(best, |found| self.threads.better(best, found))
    }

    /// `threadIdx.x` plus multiples of `blockDim.x` has the sign of those multiples.
    fn across_block_width(
        &mut self,
        form: &Form,
        wants_sign: bool,
        at: Block,
    ) -> Option<Agreement> {
        let index = self
            .form(
                *self
                    .specials
                    .get(&Special::ThreadIdx(0))
                    .filter(|_| wants_sign)?,
            )
            .clone();
        let rest = form.plus(-1, &index, 64, &mut self.threads);
        self.multiple(&rest)
            .of_block_width
            .then(|| self.form_agreement(&rest, at))
    }

    fn comparison(
        &mut self,
        value: Value,
        relation: Relation,
        ty: Ty,
        a: &Form,
        b: &Form,
    ) -> Option<Form> {
        let block = self.kernel.function[value].block;
        let is_equality = relation == Relation::EQ || relation == Relation::NE;
        if !(ty.is_signed()
            || is_equality
            || (self.is_natural(value, 0) && self.is_natural(value, 1)))
        {
            return None;
        }
        // `a <= b` is the opposite of `b < a`, so one test for a negative number serves all four.
        let (a, b, relation) = if matches!(relation, Relation::LE | Relation::GT) {
            (b, a, relation.swapped())
        } else {
            (a, b, relation)
        };
        let difference = a.plus(-1, b, 64, &mut self.threads);
        if !Interval::new(-1 << 30, 1 << 30).covers(difference.concrete_range(&self.threads)) {
            return None;
        }
        // `x + i < x` asks about the very overflow that is otherwise assumed away.
        let function = &self.kernel.function;
        let adds_constant = |sum: Value, base: Value| matches!(function.alu(sum), Some((Alu::Int(IntOp::Add, _), &[term, by])) if term == base && function.constant(by).is_some());
        let [left, right] = [0, 1].map(|place| function[value].args[place]);
        let tests_wrapping = adds_constant(left, right)
            || adds_constant(right, left)
            || (difference.is_concrete() && difference.constant == 0 && difference.table.is_some());
        if !ty.is_signed() && !is_equality && tests_wrapping {
            return None;
        }
        if difference.is_concrete() {
            return Some(Form::tabulate(&mut self.threads, |threads, thread| {
                relation
                    .holds(Some(difference.at(threads, thread).cmp(&0)))
                    .into()
            }));
        }
        let agreement = if is_equality {
            let step = self.terms_multiple(&difference.terms).factor.max(1) as i64;
            let can_be_zero = |threads: &_, thread| {
                Some(difference.at(threads, thread))
                    .filter(|part| part % step == 0)
                    .unwrap_or(1)
            };
            let telling = Form {
                terms: difference.terms.clone(),
                ..Form::tabulate(&mut self.threads, can_be_zero)
            };
            self.form_agreement(&telling, block)
        } else {
            // The sign is the same whether zero counts as below or above, so try the mirrored test too.
            let mirrored = Form::constant(-1).plus(-1, &difference, 64, &mut self.threads);
            let (direct, mirrored) = (
                self.coarse(&difference, 0, block),
                self.across_block_width(&mirrored, true, block),
            );
            mirrored.map_or(direct, |mirrored| self.threads.better(direct, mirrored))
        };
        Some(self.fresh(value, agreement, Multiple::ONE))
    }

    fn quotient(&mut self, value: Value, dividend: &Form, divisor: &Form) -> Form {
        let block = self.kernel.function[value].block;
        let factor = self.terms_multiple(&dividend.terms).factor;
        if let Some(divisor) = divisor
            .as_constant()
            .filter(|&divisor| divisor > 0 && factor.is_multiple_of(divisor as u64))
        {
            let rest = Form::tabulate(&mut self.threads, |threads, thread| {
                dividend.at(threads, thread).div_euclid(divisor)
            });
            let agreement = self.terms_agreement(&dividend.terms, block);
            return self.partial(value, agreement, factor / divisor as u64, &rest);
        }
        let (of_steps, of_divisor) = (
            self.coarse(dividend, self.multiple(divisor).factor.max(1), block),
            self.form_agreement(divisor, block),
        );
        let agreement = self.threads.meet(of_steps, of_divisor);
        self.fresh(value, agreement, Multiple::ONE)
    }

    /// Unknowns that are multiples of a power of two do not touch the bits below it.
    fn bitwise(&mut self, value: Value, op: IntOp, form: &Form, other: &Form) -> Option<Form> {
        let inst = &self.kernel.function[value];
        let low_bits = |multiple: Multiple| {
            Interval::new(0, (1 << multiple.factor.trailing_zeros().min(30)) - 1)
        };
        if !other.is_concrete() {
            let other_range = inst
                .args
                .iter()
                .find(|&&arg| self.form(arg) == other)
                .map(|&arg| self.ranges.of(arg))?;
            let is_sum = op != IntOp::And && low_bits(self.multiple(form)).covers(other_range);
            return is_sum.then(|| form.plus(1, other, inst.bits, &mut self.threads));
        }
        let (untouched, range) = (
            low_bits(self.terms_multiple(&form.terms)),
            other.concrete_range(&self.threads),
        );
        let keeps_high_bits =
            op == IntOp::And && untouched.covers(Interval::new(!range.high, !range.low));
        if untouched.covers(range) || keeps_high_bits {
            let entry = |threads: &_, thread| {
                eval(
                    Alu::Int(op, Ty::U64),
                    [
                        form.at(threads, thread) as u64,
                        other.at(threads, thread) as u64,
                        0,
                        0,
                    ],
                ) as i64
            };
            let low = Form::tabulate(&mut self.threads, entry);
            return Some(if op == IntOp::And && !keeps_high_bits {
                low
            } else {
                Form {
                    terms: form.terms.clone(),
                    ..low
                }
            });
        }
        let step = 1
            << other
                .as_constant()
                .filter(|_| op == IntOp::And)?
                .trailing_zeros()
                .min(30);
        let agreement = self.coarse(form, step, inst.block);
        Some(self.fresh(value, agreement, Multiple::of(step)))
    }

    /// Who agrees on one result of an instruction that has several.
    fn collective(&mut self, result: Value) -> Agreement {
        let function = &self.kernel.function;
        let inst = &function[function.producer(result)];
        let Op::Warp(collective) = inst.op else {
            return self.threads.nobody;
        };
        let of_mask = self.agreement(inst.args[0], inst.block);
        let members = self.threads.meet(self.threads.warp, of_mask);
        let of_data = inst
            .args
            .get(1)
            .map_or(members, |&data| self.agreement(data, inst.block));
        match (collective, function[result].op) {
            (Collective::Shuffle(kind), Op::Result(0)) => {
                // Whichever lane it reads, a thread gets what its whole warp holds.
                if self.threads.satisfies(of_data, self.threads.warp) {
                    return of_data;
                }
                let control = self
                    .form(inst.args[3])
                    .as_constant()
                    .filter(|control| kind == Shuffle::Index && control & 31 == 31);
                let of_source = self.agreement(inst.args[2], inst.block);
                let of_operands = self.operands_agreement(function.producer(result));
                let is_repeated = self.is_repeated_in_each_warp(inst, of_mask, of_operands);
                let warp_of = |thread: usize| if is_repeated { 0 } else { thread / 32 };
                let Some(control) = control else {
                    return self
                        .threads
                        .partition(|thread| (warp_of(thread), thread % 32));
                };
                let segment = self
                    .threads
                    .partition(|thread| (warp_of(thread), thread as i64 & control >> 8 & 31));
                self.threads.meet(segment, of_source)
            }
            (Collective::Shuffle(_), _) | (Collective::Elect, Op::Result(1)) => self.threads.nobody,
            (Collective::MatchAny, _) => self.threads.meet(members, of_data),
            (Collective::All | Collective::Any, _) if of_data <= Agreement::BLOCK => of_data,
            _ if self.is_repeated_in_each_warp(inst, of_mask, of_data) => Agreement::BLOCK,
            _ => members,
        }
    }

    /// Whether every warp is whole, and holds the same operands lane for lane.
    fn is_repeated_in_each_warp(
        &mut self,
        inst: &Inst,
        of_mask: Agreement,
        of_data: Agreement,
    ) -> bool {
        let is_whole = self.threads.is_whole_block
            && self.threads.count.is_multiple_of(32)
            && self.together[inst.block.index()].max(of_mask) <= Agreement::BLOCK;
        is_whole && {
            let by_lane = self.threads.partition(|thread| thread % 32);
            self.threads.satisfies(of_data, by_lane)
        }
    }

    /// Lowers a load's agreement by what others may write there. Says whether it changed.
    pub fn reload(&mut self, load: Value) -> bool {
        let (function, before) = (&self.kernel.function, self.unknowns[load.index()].agreement);
        let mut agreement = before;
        match self.analysis.sources(load) {
            Sources::Fixed => {}
            Sources::Settled => agreement = self.threads.meet(agreement, Agreement::BLOCK),
            Sources::Changing(_) => agreement = self.threads.nobody,
            Sources::Private(stores) => {
                for &store in stores {
                    let stored = if matches!(function[store].op, Op::Store(_)) {
                        self.operands_agreement(store)
                    } else {
                        self.threads.nobody
                    };
                    let written = self
                        .threads
                        .meet(stored, self.together[function[store].block.index()]);
                    agreement = self.threads.meet(agreement, written);
                }
            }
        }
        self.unknowns[load.index()].agreement = agreement;
        agreement != before
    }
}
