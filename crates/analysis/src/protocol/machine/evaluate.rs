//! The term of an expression in each lane of a warp.

use super::lanes::Lanes;
use super::state::{Actor, Bindings};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::numbers::{Operand, Origin, Range, Term};
use crate::protocol::plan::{Expr, Kind, Root};
use crate::shape::thread_index;
use smallvec::SmallVec;
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{Alu, Collective, Op, Special, Value};

impl Machine<'_> {
    pub fn bindings(&self, actor: &Actor, expr: Expr) -> Result<Bindings, Failure> {
        let facts = self.plan.expressions.facts(expr);
        let bindings: Option<Bindings> = facts.roots.iter().map(|&root| actor.root(root)).collect();
        bindings.ok_or_else(|| Failure::too_large(facts.origin))
    }

    /// It may hold a token.
    pub fn raw_value(&mut self, actor: &Actor, expr: Expr) -> Result<Lanes, Stop> {
        let bindings = self.bindings(actor, expr)?;
        let value = self.evaluate(actor.threads.warp, expr, &bindings)?;
        Ok(self.lanes.within(value, actor.threads.lanes))
    }

    pub fn value(&mut self, actor: &Actor, expr: Expr) -> Result<Lanes, Stop> {
        let value = self.raw_value(actor, expr)?;
        let groups = self.lanes.groups(value, actor.threads);
        if groups.iter().any(|group| self.terms.has_token(group.1)) {
            let reason = "a test of an mbarrier steers the protocol, other than by being repeated";
            return Err(Failure::deadlock(self.site_of(actor), reason).into());
        }
        Ok(value)
    }

    pub fn evaluate(
        &mut self,
        warp: usize,
        expr: Expr,
        given: &Bindings,
    ) -> Result<Lanes, Failure> {
        let roots = &self.plan.expressions.facts(expr).roots;
        self.evaluate_in(warp, expr, roots, given)
    }

    fn evaluate_in(
        &mut self,
        warp: usize,
        expr: Expr,
        roots: &[Root],
        given: &[Lanes],
    ) -> Result<Lanes, Failure> {
        let expressions = &self.plan.expressions;
        let (node, facts) = (expressions.node(expr), expressions.facts(expr));
        let used = roots.iter().zip(given);
        let used = used.filter(|(root, _)| facts.roots.contains(root));
        let bindings: Bindings = used.map(|(_, &value)| value).collect();
        if let Kind::Root(_) = node.kind {
            return Ok(bindings[0]);
        }
        let key = (expr, if facts.is_placed { warp } else { 0 }, bindings);
        if let Some(&known) = self.values.get(&key) {
            return Ok(known);
        }
        self.work += 1;
        let mut args = SmallVec::<[Lanes; 4]>::new();
        for &arg in &node.args {
            args.push(self.evaluate_in(warp, arg, roots, given)?);
        }
        let value = match node.kind {
            Kind::Pure(Op::Special(special)) => self.special(warp, special, facts.origin)?,
            Kind::Collective(op, number) => self.collective(expr, op, number, &args),
            _ => self.lane_by_lane(&args, |this, _, terms| this.compute(expr, terms)),
        };
        self.values.insert(key, value);
        Ok(value)
    }

    /// `work` must not look at the lane's number if all operands are the same in each.
    pub fn lane_by_lane(
        &mut self,
        args: &[Lanes],
        mut work: impl FnMut(&mut Self, usize, &[Term]) -> Term,
    ) -> Lanes {
        let mut in_lane = |this: &mut Self, lane: usize| {
            let terms = args.iter().map(|&arg| this.lanes.get(arg, lane));
            let terms: SmallVec<[Term; 4]> = terms.collect();
            work(this, lane, &terms)
        };
        if args.iter().all(|arg| matches!(arg, Lanes::Same(_))) {
            return Lanes::Same(in_lane(self, 0));
        }
        self.work += 8;
        let row = std::array::from_fn(|lane| in_lane(self, lane));
        self.lanes.add(row)
    }

    fn compute(&mut self, expr: Expr, args: &[Term]) -> Term {
        let expressions = &self.plan.expressions;
        let node = expressions.node(expr);
        let range = Range::of_width(node.bits);
        let constants = [0, 1].map(|place| self.terms.constant(*args.get(place)?));
        match (node.kind, constants) {
            (Kind::Pure(Op::Const(bits)), _) => self.terms.reading(bits, node.bits),
            (Kind::Pure(Op::Address(object)), _) => {
                let address = self.analysis.kernel.objects[object.index()].address;
                self.terms.reading(address, node.bits)
            }
            (Kind::Pure(op @ Op::Param { .. }), _) => self.parameter(op, expr),
            (Kind::Pure(Op::Alu(alu)), _) => self.alu(alu, expr, args),
            (Kind::Pure(Op::MapShared), [Some(address), Some(rank @ 0..255)]) => {
                let own = address & !(0xff << RANK_SHIFT);
                self.terms.number(own | (rank + 1) << RANK_SHIFT)
            }
            (Kind::Pure(op), _) => self.terms.opaque(Origin::Instruction(op), args, range),
            (Kind::Carried(number), _) => self.terms.opaque(Origin::Carried(number), &[], range),
            _ => self.terms.opaque(Origin::Summary, args, range),
        }
    }

    fn alu(&mut self, alu: Alu, expr: Expr, args: &[Term]) -> Term {
        let expressions = &self.plan.expressions;
        let node = expressions.node(expr);
        let operand = |(place, &term): (usize, &Term)| Operand {
            term,
            bits: expressions.node(node.args[place]).bits,
            is_natural: node.are_natural.get(place) == Some(&true),
        };
        let operands: SmallVec<[Operand; 4]> = args.iter().enumerate().map(operand).collect();
        self.terms.compute(alu, node.bits, &operands)
    }

    fn parameter(&mut self, op: Op, expr: Expr) -> Term {
        let expressions = &self.plan.expressions;
        let mut range = Range::of_width(expressions.node(expr).bits);
        let mut factor = 1;
        if let Some(fact) = self.analysis.fact(expressions.facts(expr).origin)
            && expressions.node(expr).bits >= 32
        {
            factor = i128::from(fact.multiple_of.max(1));
            let low = range.low.max(fact.range.low.into());
            let high = range.high.min(fact.range.high.into());
            range = Range::new(-(-low).div_euclid(factor), high.div_euclid(factor));
        }
        let multiple = self.terms.opaque(Origin::Instruction(op), &[], range);
        self.terms.times(multiple, factor)
    }

    fn special(&mut self, warp: usize, special: Special, site: Value) -> Result<Lanes, Failure> {
        let (shape, warp_in_block) = (self.shape, (warp % self.warps_per_block) as u32);
        let mut by_lane = |number: &dyn Fn(u32) -> u32| {
            let row = std::array::from_fn(|lane| self.terms.number(number(lane as u32).into()));
            self.lanes.add(row)
        };
        Ok(match special {
            Special::ThreadIdx(axis) => {
                by_lane(&|lane| thread_index(32 * warp_in_block + lane, shape)[usize::from(axis)])
            }
            Special::Lane => by_lane(&|lane| lane),
            Special::BlockDim(axis) => by_lane(&|_| shape[usize::from(axis)]),
            Special::Warp | Special::Clock => {
                let reason = "a register that may change at any time steers the protocol";
                return Err(Failure::deadlock(site, reason));
            }
            _ => Lanes::Same(self.of_launch(self.rank(warp), special, site)?),
        })
    }

    /// A register that all threads of a block share.
    fn of_launch(&mut self, rank: u32, special: Special, site: Value) -> Result<Term, Failure> {
        let origin = Origin::Instruction(Op::Special(special));
        let from = |low| Range::new(low, i32::MAX.into());
        let Some(cluster) = self.analysis.kernel.required_cluster else {
            return match special {
                Special::BlockInCluster(_) | Special::ClusterRank => {
                    Err(Failure::unknown_cluster(site))
                }
                Special::GridDim(_) => Ok(self.terms.opaque(origin, &[], from(1))),
                Special::BlockIdx(_) => Ok(self.terms.opaque(origin, &[], from(0))),
                _ => Ok(self.terms.opaque(origin, &[], Range::of_width(32))),
            };
        };
        let within = thread_index(rank, cluster);
        let (whole, axis, offset) = match special {
            Special::BlockIdx(axis) => (Special::ClusterIdx(axis), axis, within[usize::from(axis)]),
            Special::GridDim(axis) => (Special::ClusterCount(axis), axis, 0),
            _ => {
                return Ok(match special {
                    Special::BlockInCluster(axis) => {
                        self.terms.number(within[usize::from(axis)].into())
                    }
                    Special::ClusterDim(axis) => {
                        self.terms.number(cluster[usize::from(axis)].into())
                    }
                    Special::ClusterRank => self.terms.number(rank.into()),
                    Special::ClusterSize => self.terms.number(self.blocks.into()),
                    Special::ClusterIdx(_) => self.terms.opaque(origin, &[], from(0)),
                    Special::ClusterCount(_) => self.terms.opaque(origin, &[], from(1)),
                    _ => self.terms.opaque(origin, &[], Range::of_width(32)),
                });
            }
        };
        let clusters = self.of_launch(rank, whole, site)?;
        let blocks = self
            .terms
            .times(clusters, cluster[usize::from(axis)].into());
        Ok(self.terms.plus(blocks, offset.into()))
    }

    /// All lanes of the mask that exist take part.
    fn collective(&mut self, expr: Expr, op: Op, number: u16, args: &[Lanes]) -> Lanes {
        let range = Range::of_width(self.plan.expressions.node(expr).bits);
        let row = std::array::from_fn(|lane| {
            let known = self.collected(op, number, args, lane);
            known.unwrap_or_else(|| self.opaque_collective(op, number, args, lane, range))
        });
        self.work += 8;
        self.lanes.add(row)
    }

    fn collected(&mut self, op: Op, number: u16, args: &[Lanes], lane: usize) -> Option<Term> {
        let word = |place: usize| {
            let constant = self.terms.constant(self.lanes.get(args[place], lane))?;
            Some(constant as u32)
        };
        let leader = word(0)?.trailing_zeros();
        match (op, number, args.get(1)) {
            (Op::Warp(Collective::Elect), 0, _) => Some(self.terms.number(leader.into())),
            (Op::Warp(Collective::Elect), ..) => {
                Some(self.terms.number((lane as u32 == leader).into()))
            }
            (
                Op::Warp(Collective::Shuffle(_) | Collective::All | Collective::Any),
                0,
                Some(&Lanes::Same(term)),
            ) => Some(term),
            (Op::Warp(Collective::Shuffle(kind)), _, Some(&data)) => {
                let source = kind.source(lane as u32, word(2)?, word(3)?);
                Some(match number {
                    0 => self
                        .lanes
                        .get(data, source.map_or(lane, |from| from as usize)),
                    _ => self.terms.number(source.is_some().into()),
                })
            }
            _ => None,
        }
    }

    /// Warps that give the same operands get the same result.
    fn opaque_collective(
        &mut self,
        op: Op,
        number: u16,
        args: &[Lanes],
        lane: usize,
        range: Range,
    ) -> Term {
        let is_shared = match op {
            Op::Warp(Collective::Shuffle(kind)) => {
                let control = self.terms.constant(self.lanes.get(args[3], lane));
                kind == syncwise_ir::Shuffle::Index && control == Some(31)
            }
            _ => op != Op::Warp(Collective::MatchAny),
        };
        let own = if is_shared { 32 } else { lane as i128 };
        let mut operands = vec![self.terms.number(number.into()), self.terms.number(own)];
        operands.extend(args.iter().skip(2).map(|&arg| self.lanes.get(arg, lane)));
        for &arg in args.iter().take(2) {
            operands.extend((0..32).map(|other| self.lanes.get(arg, other)));
        }
        self.terms.opaque(Origin::Instruction(op), &operands, range)
    }
}
