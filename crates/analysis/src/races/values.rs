//! The polynomial of each kind of instruction.

use super::polynomial::{Polynomial, Scope, Symbol, SymbolData, Table};
use super::walk::{State, Walker};
use crate::form::reading;
use crate::shape::thread_index;
use crate::threads::Agreement;
use smallvec::SmallVec;
use syncwise_ir::eval::eval;
use syncwise_ir::{Alu, Block, Collective, IntOp, Interval, Op, Space, Special, Value, mask};

/// How closely a polynomial gives a value, which is read as signed if it is a word.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Accuracy {
    Exact,
    /// Unless arithmetic on arguments overflowed.
    UnlessOverflow,
    /// In all of the value's bits.
    Wrapped,
    /// In its low 32 bits.
    LowWord,
    /// Not at all: the walk has not come to it.
    #[default]
    Unset,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Number {
    pub polynomial: Polynomial,
    pub accuracy: Accuracy,
}

impl Number {
    pub fn exact(polynomial: impl Into<Polynomial>) -> Number {
        Number {
            polynomial: polynomial.into(),
            accuracy: Accuracy::Exact,
        }
    }

    pub fn known(&self) -> Option<Table> {
        self.polynomial
            .concrete()
            .filter(|_| self.accuracy == Accuracy::Exact)
    }
}

impl Walker<'_, '_> {
    pub(super) fn new_symbol(&mut self, range: Interval, scope: Scope) -> Symbol {
        self.symbols.push(SymbolData {
            range,
            scope,
            parameter: None,
        })
    }

    /// Who agrees on this instance of a value, by the barrier proof's facts.
    fn scope_of(&mut self, value: Value, user: Block) -> Scope {
        let agreement = self.facts.agreement(value, user);
        let changing = self
            .facts
            .changing_loop(&self.facts.form(value).terms, user);
        // Agreement holds only within one iteration. Loops are numbered from the outside in.
        let is_unaligned = self
            .unaligned_loops
            .first()
            .is_some_and(|&outermost| changing >= Some(outermost));
        match agreement {
            _ if is_unaligned || agreement > Agreement::BLOCK => Scope::Thread,
            Agreement::GRID if changing.is_none() => Scope::Grid,
            _ => Scope::Block,
        }
    }

    /// A new symbol for a value as a block sees it.
    pub(super) fn unknown(&mut self, value: Value, user: Block) -> Number {
        let (range, scope) = (self.facts.ranges.of(value), self.scope_of(value, user));
        range.single().map_or_else(
            || Number::exact(self.new_symbol(range, scope)),
            Number::exact,
        )
    }

    /// A symbol for a pure instruction, the same whenever its operands are.
    pub(super) fn opaque(&mut self, value: Value, range: Interval) -> Symbol {
        let inst = &self.kernel.function[value];
        let operands: Vec<Number> = inst
            .args
            .iter()
            .map(|&arg| self.values[arg].clone())
            .collect();
        let of_operands = operands
            .iter()
            .map(|operand| operand.polynomial.scope(&self.symbols))
            .max();
        let are_known = inst.args.iter().all(|&arg| self.plan.needed.contains(arg))
            && operands
                .iter()
                .all(|operand| operand.accuracy < Accuracy::LowWord);
        let (range, scope) = (
            self.facts.ranges.of(value).within(range),
            self.scope_of(value, inst.block),
        );
        if !are_known {
            return self.new_symbol(range, scope);
        }
        let scope = scope.min(of_operands.unwrap_or(Scope::Thread));
        let data = SymbolData {
            range,
            scope,
            parameter: None,
        };
        *self
            .computed
            .entry((value, operands))
            .or_insert_with(|| self.symbols.push(data))
    }

    pub(super) fn evaluate(&mut self, value: Value) -> Number {
        let inst = &self.kernel.function[value];
        let found = match inst.op {
            Op::Const(bits) => Some(Number::exact(reading(bits, inst.bits))),
            Op::Special(special) => self.register(special).map(Number::exact),
            Op::Param { .. } => Some(self.parameter(value)),
            Op::Address(object) => {
                let object = &self.kernel.objects[object.index()];
                (object.space == Space::Shared).then(|| Number::exact(object.address as i64))
            }
            Op::Alu(alu) => {
                return self
                    .tabulate(value, alu)
                    .unwrap_or_else(|| self.arithmetic(value, alu));
            }
            Op::Result(0) => self.exchanged(inst.args[0]),
            _ => None,
        };
        found.unwrap_or_else(|| self.unknown(value, inst.block))
    }

    pub(super) fn register(&mut self, special: Special) -> Option<Polynomial> {
        if let Some(known) = self.registers.get(&special) {
            return Some(known.clone());
        }
        let (count, shape, grid) = (self.thread_count(), self.shape, self.question.grid);
        let mut ranging = |range: Interval, scope| {
            range
                .single()
                .map_or_else(|| self.new_symbol(range, scope).into(), Polynomial::from)
        };
        let polynomial = match special {
            Special::ThreadIdx(axis) => Table::from_fn(count, |thread| {
                thread_index(thread as u32, shape)[usize::from(axis)].into()
            })
            .into(),
            Special::Lane => Table::from_fn(count, |thread| thread as i64 % 32).into(),
            Special::BlockDim(axis) => i64::from(shape[usize::from(axis)]).into(),
            Special::BlockIdx(axis) => ranging(
                Interval::new(0, grid[usize::from(axis)].high - 1),
                Scope::Block,
            ),
            Special::GridDim(axis) => ranging(grid[usize::from(axis)], Scope::Grid),
            _ => return None,
        };
        // The grid's registers add constraints.
        self.bounds = None;
        self.registers.insert(special, polynomial.clone());
        Some(polynomial)
    }

    fn parameter(&mut self, value: Value) -> Number {
        let mut range = self.facts.ranges.of(value);
        let parameter = super::whole_parameter(self.kernel, value);
        if self.effort.assumes_sizes
            && parameter.is_some_and(|index| self.plan.sizes.contains(&index))
        {
            range = range.within(Interval::new(0, i64::MAX));
        }
        match range.single() {
            Some(known) => Number::exact(known),
            None => Number::exact(self.symbols.push(SymbolData {
                range,
                scope: Scope::Grid,
                parameter,
            })),
        }
    }

    /// Where every operand is known for each thread.
    fn tabulate(&mut self, value: Value, alu: Alu) -> Option<Number> {
        let (function, inst) = (&self.kernel.function, &self.kernel.function[value]);
        let known = |&arg: &Value| {
            self.values[arg]
                .known()
                .filter(|_| self.plan.needed.contains(arg))
        };
        let tables: SmallVec<[Table; 4]> = inst.args.iter().map(known).collect::<Option<_>>()?;
        let masks = [0, 1, 2, 3].map(|place| {
            inst.args
                .get(place)
                .map_or(0, |&arg| mask(function[arg].bits))
        });
        let result = |operands: [i64; 4]| {
            let bits = std::array::from_fn(|place| operands[place] as u64 & masks[place]);
            reading(eval(alu, bits), inst.bits)
        };
        let wrapped = |exact: i64| reading(exact as u64 & mask(inst.bits), inst.bits);
        Some(Number::exact(match (alu, &tables[..]) {
            // The commonest, spelled out so that they compile to vector loops.
            (Alu::Int(IntOp::Add, _), [a, b]) => a.zip(b, |a, b| wrapped(a.wrapping_add(b))),
            (Alu::Int(IntOp::Mul, _), [a, b]) if masks[0] == mask(inst.bits) => {
                a.zip(b, |a, b| wrapped(a.wrapping_mul(b)))
            }
            (Alu::ZeroExtend, [a]) if a.range().low >= 0 => a.clone(),
            (Alu::SignExtend { from: 32, .. }, [a]) if a.range().fits(32) => a.clone(),
            (Alu::Int(IntOp::Shl, _), [a, Table::Same(by @ 0..32)])
                if masks[0] == mask(inst.bits) =>
            {
                a.map(|a| wrapped(a << by))
            }
            (_, [a]) => a.map(|a| result([a, 0, 0, 0])),
            (_, [a, b]) => a.zip(b, |a, b| result([a, b, 0, 0])),
            _ => {
                let count = tables.iter().map(|table| table.entries().len()).max()?;
                Table::from_fn(count, |thread| {
                    result(
                        [0, 1, 2, 3]
                            .map(|place| tables.get(place).map_or(0, |table| table.at(thread))),
                    )
                })
            }
        }))
    }

    /// A ballot or shuffle of known values. Libraries shuffle a warp's index to tell the compiler that it is uniform.
    fn exchanged(&mut self, collective: Value) -> Option<Number> {
        let inst = &self.kernel.function[collective];
        let Op::Warp(kind @ (Collective::Shuffle(_) | Collective::Ballot)) = inst.op else {
            return None;
        };
        let is_whole = self.facts.together[inst.block] <= Agreement::BLOCK
            && self.facts.form(inst.args[0]).as_constant() == Some(-1);
        (is_whole && self.thread_count().is_multiple_of(32)).then_some(())?;
        let Collective::Shuffle(kind) = kind else {
            let votes = self.values[inst.args[1]].known()?;
            let ballot = |thread: usize| {
                (0..32)
                    .fold(0, |all, lane| {
                        all | (votes.at(thread / 32 * 32 + lane) as i32) << lane
                    })
                    .into()
            };
            return Some(Number::exact(Table::from_fn(self.thread_count(), ballot)));
        };
        let [data, operand, control] = [1, 2, 3].map(|place| self.values[inst.args[place]].known());
        let (data, operand, control) = (data?, operand?, control?);
        Some(Number::exact(Table::from_fn(
            self.thread_count(),
            |thread| {
                let source = kind.source(
                    thread as u32 % 32,
                    operand.at(thread) as u32,
                    control.at(thread) as u32,
                );
                data.at(source.map_or(thread, |lane| thread / 32 * 32 + lane as usize))
            },
        )))
    }

    pub(super) fn merge_phis(&mut self, block: Block, ways: &[(Block, State)]) {
        let function = &self.kernel.function;
        let phis: Vec<Value> = function
            .phis(block)
            .filter(|&phi| self.plan.needed.contains(phi))
            .collect();
        if phis.is_empty() {
            return;
        }
        let choosers = self.choosers(block, ways);
        for phi in phis {
            let brought = |from: Block| {
                let slot = function[block].preds.iter().position(|&pred| pred == from);
                self.values[function[phi].args[slot.unwrap_or(0)]].clone()
            };
            let options: Vec<Number> = ways.iter().map(|&(from, _)| brought(from)).collect();
            let chosen = options[1..]
                .iter()
                .zip(&choosers)
                .try_fold(options[0].clone(), |earlier, (option, chooser)| {
                    self.either(chooser, option, &earlier)
                });
            self.values[phi] = chosen.unwrap_or_else(|| self.unknown(phi, block));
        }
    }

    /// For each way after the first, 1 if a thread came by it rather than by an earlier one.
    fn choosers(&mut self, block: Block, ways: &[(Block, State)]) -> Vec<Polynomial> {
        let joins = &self.facts.analysis.control.joins[block];
        let is_uniform = self.unaligned_loops.is_empty()
            && self.facts.joint_decision(Agreement::GRID, joins) <= Agreement::BLOCK;
        let mut earlier = ways[0].1.active.clone();
        let mut choosers = Vec::new();
        for (_, state) in &ways[1..] {
            let table = |by_both: bool| {
                Table::from_fn(self.thread_count(), |thread| {
                    (state.active.contains(thread) && earlier.contains(thread) == by_both).into()
                })
            };
            let (surely, perhaps) = (table(false), table(true));
            let choice = self.new_symbol(
                Interval::new(0, 1),
                if is_uniform {
                    Scope::Block
                } else {
                    Scope::Thread
                },
            );
            choosers
                .push(Polynomial::term([choice].into_iter().collect(), perhaps).with_base(surely));
            earlier = earlier.union(&state.active);
        }
        choosers
    }

    /// `yes` where `chooser` is 1, and `no` where it is 0.
    pub(super) fn either(&self, chooser: &Polynomial, yes: &Number, no: &Number) -> Option<Number> {
        let polynomial = yes
            .polynomial
            .minus(&no.polynomial)?
            .times(chooser, &self.symbols)?
            .plus(&no.polynomial)?;
        Some(Number {
            polynomial,
            accuracy: yes.accuracy.max(no.accuracy),
        })
    }
}
