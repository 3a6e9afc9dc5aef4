//! Turns instructions into expressions. A value that the skeleton steps over becomes a choice or a loop's summary.

use super::actions::{RESPONSE_BYTES, Source};
use super::countdown::Countdown;
use super::expressions::{Expr, Expressions, Kind, Node, Root};
use super::skeleton::Skeleton;
use crate::memory::Sources;
use crate::proof::Analysis;
use crate::protocol::Failure;
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use syncwise_ir::{
    Alu, Async, Block, Collective, IntOp, LoopId, Op, Space, Special, Terminator, Ty, Value,
};

/// Keeps the recursion well inside a thread's stack.
const MAX_DEPTH: u32 = 300;

/// How a root gets its value.
#[derive(Clone, Copy)]
pub enum Definition {
    Phi,
    /// A phi that moves in fixed steps. The root counts from 0, so it does not depend on where the phi starts.
    Counter {
        step: Expr,
    },
    /// An arrival's or a test's result.
    Token,
    Collect {
        value: Expr,
        lanes: u32,
    },
    Read(Source, Option<Expr>),
}

/// The loop whose summary is being made.
struct Summarising {
    id: LoopId,
    known: FxHashMap<Value, Expr>,
    carried: Vec<Value>,
}

/// What a choice among paths is to yield.
#[derive(Clone, Copy)]
enum Goal {
    Phi(Value),
    /// Whether the loop goes on.
    Latch(LoopId),
}

pub struct Translator<'a> {
    analysis: &'a Analysis<'a>,
    skeleton: &'a Skeleton<'a>,
    naturals: &'a EntitySet<Value>,
    countdown: Option<&'a Countdown>,
    pub expressions: Expressions,
    pub roots: Vec<(Value, Definition)>,
    /// Blocks that the skeleton must also keep. If there are any, the expressions are void.
    pub wanted: Vec<Block>,
    /// The stores to words that are read as a [`Source::Mailbox`].
    pub posts: Vec<Value>,
    pub known: FxHashMap<Value, Expr>,
    summarising: Option<Summarising>,
    depth: u32,
}

type Translated = Result<Expr, Failure>;

impl<'a> Translator<'a> {
    pub fn new(
        analysis: &'a Analysis,
        skeleton: &'a Skeleton,
        naturals: &'a EntitySet<Value>,
        countdown: Option<&'a Countdown>,
    ) -> Self {
        Translator {
            analysis,
            skeleton,
            naturals,
            countdown,
            expressions: Expressions::default(),
            roots: Vec::new(),
            wanted: Vec::new(),
            posts: Vec::new(),
            known: FxHashMap::default(),
            summarising: None,
            depth: 0,
        }
    }

    pub fn translate(&mut self, value: Value) -> Translated {
        let kernel = self.analysis.kernel;
        let block = kernel.function[value].block;
        let Some(scope) = &self.summarising else {
            if let Some(&known) = self.known.get(&value) {
                return Ok(known);
            }
            let is_in_spin = self.skeleton.spin_at(block).is_some();
            let expr = match self.skeleton.skipped_loop(block).filter(|_| !is_in_spin) {
                Some(id) => self.summary(id, value)?,
                None => self.instruction(value)?,
            };
            return Ok(*self.known.entry(value).or_insert(expr));
        };
        if let Some(&known) = scope.known.get(&value) {
            return Ok(known);
        }
        if !kernel.cfg.loops[scope.id].contains(block) {
            let scope = self.summarising.take();
            let outer = self.translate(value);
            self.summarising = scope;
            return outer;
        }
        let expr = self.instruction(value)?;
        if let Some(scope) = &mut self.summarising {
            scope.known.insert(value, expr);
        }
        Ok(expr)
    }

    /// Runs one level of the recursion.
    fn nested<T>(
        &mut self,
        at: Value,
        work: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if self.depth >= MAX_DEPTH {
            return Err(Failure::too_large(at));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn add(&mut self, node: Node, origin: Value) -> Translated {
        let expr = self.expressions.add(node, origin);
        match self.expressions.facts(expr).depth {
            ..MAX_DEPTH => Ok(expr),
            _ => Err(Failure::too_large(origin)),
        }
    }

    pub fn constant(&mut self, number: u64, bits: u8, origin: Value) -> Expr {
        let node = Node::new(Kind::Pure(Op::Const(number)), bits, &[]);
        self.expressions.add(node, origin)
    }

    pub fn sum(&mut self, a: Expr, b: Expr, origin: Value) -> Translated {
        let bits = self.expressions.node(a).bits;
        let add = Op::Alu(Alu::Int(IntOp::Add, Ty::integer(bits, false)));
        self.add(Node::new(Kind::Pure(add), bits, &[a, b]), origin)
    }

    fn arguments(&mut self, value: Value) -> Result<Vec<Expr>, Failure> {
        let args = &self.analysis.kernel.function[value].args;
        self.nested(value, |this| {
            args.iter().map(|&arg| this.translate(arg)).collect()
        })
    }

    fn instruction(&mut self, value: Value) -> Translated {
        let kernel = self.analysis.kernel;
        let inst = &kernel.function[value];
        if let Some(spin) = self.skeleton.spin_at(inst.block) {
            if value == spin.test {
                return Ok(self.constant(1, 1, value));
            }
            if !inst.op.is_pure() {
                let reason = "a value from inside this wait steers the protocol";
                return Err(Failure::deadlock(spin.test, reason));
            }
        }
        if let Some(countdown) = self.countdown {
            if value == countdown.atomic {
                self.follow_store(countdown.store);
                let address = self.translate(inst.args[0])?;
                return self.root(value, Definition::Read(Source::Countdown, Some(address)));
            }
            if Some(value) == countdown.group {
                return self.own_lane_alone(value);
            }
        }
        match inst.op {
            Op::Phi => self.nested(value, |this| this.phi(value)),
            Op::Result(number) => self.result(value, number),
            Op::Mbarrier(_) => self.root(value, Definition::Token),
            Op::Load(_) => self.load(value),
            Op::Barrier(_) if kernel.function.constant(inst.args[1]) == Some(0) => {
                self.part_of(value, Definition::Read(Source::Settled, None), &[])
            }
            op if op.is_pure() => self.pure(value),
            _ => self.root(value, Definition::Read(Source::Unknown, None)),
        }
    }

    fn own_lane_alone(&mut self, origin: Value) -> Translated {
        let lane = self.add(
            Node::new(Kind::Pure(Op::Special(Special::Lane)), 32, &[]),
            origin,
        )?;
        let (one, shift) = (
            self.constant(1, 32, origin),
            Op::Alu(Alu::Int(IntOp::Shl, Ty::U32)),
        );
        self.add(Node::new(Kind::Pure(shift), 32, &[one, lane]), origin)
    }

    fn pure(&mut self, value: Value) -> Translated {
        let inst = &self.analysis.kernel.function[value];
        let mut node = Node::new(Kind::Pure(inst.op), inst.bits, &self.arguments(value)?);
        let reads_a_sign = match inst.op {
            Op::Alu(Alu::Int(op, _)) => {
                matches!(
                    op,
                    IntOp::Div | IntOp::Rem | IntOp::Shr | IntOp::Min | IntOp::Max
                )
            }
            Op::Alu(Alu::Compare(_, ty, _)) => !ty.is_signed(),
            op => op == Op::Alu(Alu::ZeroExtend),
        };
        for (is_natural, &arg) in node.are_natural.iter_mut().zip(&inst.args) {
            *is_natural = reads_a_sign && self.naturals.contains(arg);
        }
        self.add(node, value)
    }

    fn root(&mut self, value: Value, definition: Definition) -> Translated {
        self.wide_root(value, definition, self.analysis.kernel.function[value].bits)
    }

    fn wide_root(&mut self, value: Value, definition: Definition, bits: u8) -> Translated {
        let inst = &self.analysis.kernel.function[value];
        if !self.skeleton.visits(inst.block) {
            self.wanted.push(inst.block);
        }
        self.roots.push((value, definition));
        let kind = Kind::Root(Root(self.roots.len() as u32 - 1));
        self.add(Node::new(kind, bits, &[]), value)
    }

    fn result(&mut self, value: Value, number: u16) -> Translated {
        let function = &self.analysis.kernel.function;
        let site = function.producer(value);
        let (Op::Warp(collective), Some(mask)) = (
            function[site].op,
            function[site]
                .args
                .first()
                .and_then(|&mask| function.constant(mask)),
        ) else {
            return self.root(value, Definition::Read(Source::Unknown, None));
        };
        let kind = Kind::Collective(Op::Warp(collective), number);
        let node = Node::new(kind, function[value].bits, &self.arguments(site)?);
        let expr = self.add(node, value)?;
        // What other lanes remember may have changed by the time that the result is used. A vote also counts who is there.
        let is_timeless = matches!(collective, Collective::Shuffle(_))
            && self.expressions.facts(expr).roots.is_empty()
            && self.summarising.is_none();
        if is_timeless {
            return Ok(expr);
        }
        let lanes = mask as u32;
        self.root(value, Definition::Collect { value: expr, lanes })
    }

    fn load(&mut self, load: Value) -> Translated {
        let source = match self.analysis.sources(load) {
            Sources::Fixed => return self.pure(load),
            Sources::Settled => Source::Settled,
            Sources::Changing(_) => self.changing_source(load),
            Sources::Private(_) => Source::Unknown,
        };
        if source == Source::Unknown {
            return self.root(load, Definition::Read(source, None));
        }
        let address = self.arguments(load)?[0];
        match source {
            Source::Settled => self.part_of(load, Definition::Read(source, None), &[address]),
            Source::Response => {
                let args = [address, self.constant(RESPONSE_BYTES as u64 - 1, 64, load)];
                let and = Op::Alu(Alu::Int(IntOp::And, Ty::U64));
                let offset = self.add(Node::new(Kind::Pure(and), 64, &args), load)?;
                self.part_of(load, Definition::Read(source, Some(address)), &[offset])
            }
            _ => self.root(load, Definition::Read(source, Some(address))),
        }
    }

    /// A read whose root stands for all that there is to read. Threads that read at different times still agree.
    fn part_of(&mut self, read: Value, whole: Definition, place: &[Expr]) -> Translated {
        let inst = &self.analysis.kernel.function[read];
        let whole = self.wide_root(read, whole, 64)?;
        let args = [&[whole], place].concat();
        self.add(Node::new(Kind::Pure(inst.op), inst.bits, &args), read)
    }

    /// Shared memory is followed where `try_cancel` writes it, or only stores of the load's own size do.
    fn changing_source(&mut self, load: Value) -> Source {
        let (kernel, function) = (self.analysis.kernel, &self.analysis.kernel.function);
        let space = kernel
            .pointers
            .space(function[load].args[0], &kernel.objects);
        let read = function[load].op.access();
        let Some(read) = read.filter(|read| read.space.or(space) == Some(Space::Shared)) else {
            return Source::Unknown;
        };
        let writers = self.analysis.memory.writers(load);
        let mut ops = writers.iter().map(|&writer| function[writer].op);
        if (ops.clone()).any(|op| matches!(op, Op::Async(Async::CancelCluster { .. }))) {
            return Source::Response;
        }
        if !ops.all(|op| matches!(op, Op::Store(write) if write.bytes == read.bytes)) {
            return Source::Unknown;
        }
        writers
            .into_iter()
            .for_each(|store| self.follow_store(store));
        Source::Mailbox
    }

    fn follow_store(&mut self, store: Value) {
        let block = self.analysis.kernel.function[store].block;
        if !self.skeleton.visits(block) {
            self.wanted.push(block);
        }
        if !self.posts.contains(&store) {
            self.posts.push(store);
        }
    }

    fn phi(&mut self, phi: Value) -> Translated {
        let (kernel, inst) = (self.analysis.kernel, &self.analysis.kernel.function[phi]);
        if let Some(id) = kernel.cfg.loop_headed_by(inst.block) {
            return match &mut self.summarising {
                Some(scope) if scope.id == id => {
                    scope.carried.push(phi);
                    let kind = Kind::Carried(scope.carried.len() as u32);
                    self.add(Node::new(kind, inst.bits, &[]), phi)
                }
                _ => self.carried(phi),
            };
        }
        let mut joined = self.analysis.control.joins[inst.block].iter();
        if joined.any(|&branch| self.skeleton.follows_branch(branch)) {
            return self.root(phi, Definition::Phi);
        }
        self.arriving(kernel.cfg.immediate_dominator(inst.block), phi)
    }

    fn carried(&mut self, phi: Value) -> Translated {
        let function = &self.analysis.kernel.function;
        let (start, next) = (function[phi].args[0], function[phi].args[1]);
        let step = match function.alu(next) {
            Some((Alu::Int(IntOp::Add, _), &[own, step])) if own == phi => function.constant(step),
            _ => None,
        };
        let is_computed = !matches!(function[start].op, Op::Const(_) | Op::Phi);
        let Some(step) = step.filter(|_| is_computed && function[phi].bits >= 32) else {
            return self.root(phi, Definition::Phi);
        };
        let step = self.constant(step, function[phi].bits, phi);
        let start = self.translate(start)?;
        let distance = self.root(phi, Definition::Counter { step })?;
        self.sum(start, distance, phi)
    }

    fn summary(&mut self, id: LoopId, value: Value) -> Translated {
        let kernel = self.analysis.kernel;
        self.summarising = Some(Summarising {
            id,
            known: FxHashMap::default(),
            carried: Vec::new(),
        });
        let carried = |this: &Self, place: usize| {
            let scope = this.summarising.as_ref();
            scope.and_then(|scope| scope.carried.get(place).copied())
        };
        let mut args = vec![self.translate(value)?];
        if carried(self, 0).is_some() {
            let header = kernel.cfg.loops[id].header;
            let goes_on = self.flow(header, Goal::Latch(id), value, &mut FxHashMap::default())?;
            args.push(goes_on.unwrap_or(args[0]));
            while let Some(phi) = carried(self, (args.len() - 2) / 2) {
                args.extend(self.arguments(phi)?);
            }
        }
        self.summarising = None;
        match args[..] {
            [invariant] => Ok(invariant),
            _ => self.add(
                Node::new(Kind::Summary, kernel.function[value].bits, &args),
                value,
            ),
        }
    }

    /// What a phi gets from a thread that is in a block before it.
    pub fn arriving(&mut self, from: Block, phi: Value) -> Translated {
        let flow = self.flow(from, Goal::Phi(phi), phi, &mut FxHashMap::default())?;
        flow.ok_or_else(|| Failure::too_large(phi))
    }

    /// `None` if no path from the block counts.
    fn flow(
        &mut self,
        block: Block,
        goal: Goal,
        origin: Value,
        known: &mut FxHashMap<Block, Option<Expr>>,
    ) -> Result<Option<Expr>, Failure> {
        if let Some(&flow) = known.get(&block) {
            return Ok(flow);
        }
        let flow = self.nested(origin, |this| this.flow_anew(block, goal, origin, known))?;
        known.insert(block, flow);
        Ok(flow)
    }

    fn flow_anew(
        &mut self,
        mut block: Block,
        goal: Goal,
        origin: Value,
        known: &mut FxHashMap<Block, Option<Expr>>,
    ) -> Result<Option<Expr>, Failure> {
        let (kernel, control) = (self.analysis.kernel, &self.analysis.control);
        let (function, cfg) = (&kernel.function, &kernel.cfg);
        let end = match goal {
            Goal::Phi(phi) => function[phi].block,
            Goal::Latch(id) => cfg.loops[id].latch,
        };
        while block < end && control.post_dominator[block] < end {
            block = control.post_dominator[block];
        }
        match goal {
            _ if control.doomed[block] => return Ok(None),
            _ if block < end => {}
            Goal::Phi(_) => return Ok(None),
            Goal::Latch(_) => return Ok(Some(self.constant((block == end).into(), 1, origin))),
        }
        let left = cfg.loops_around(block).map(|id| &cfg.loops[id]);
        let left = left.filter(|this| !this.contains(end)).last();
        let next = left.map_or(function[block].end.successors(), |this| &this.exits);
        if let Goal::Phi(phi) = goal
            && let Some(way) = function[end].preds.iter().position(|&pred| pred == block)
        {
            return self.translate(function[phi].args[way]).map(Some);
        }
        let mut flows = Vec::new();
        for &target in next {
            flows.extend(self.flow(target, goal, origin, known)?);
        }
        flows.dedup();
        match (&flows[..], left, function[block].end) {
            (&[then, otherwise], None, Terminator::Branch(test, _)) => {
                let args = [self.translate(test)?, then, otherwise];
                let bits = self.expressions.node(then).bits;
                let node = Node::new(Kind::Pure(Op::Alu(Alu::Select)), bits, &args);
                self.add(node, origin).map(Some)
            }
            ([_, _, ..], Some(this), _) => {
                self.wanted.extend(&this.exits);
                self.wanted.push(this.latch);
                Ok(Some(flows[0]))
            }
            _ => Ok(flows.first().copied()),
        }
    }

    /// Whether a value is the same for a whole launch, as far as can be seen in a few steps.
    pub fn is_of_arguments(&self, value: Value, depth: u32) -> bool {
        let inst = &self.analysis.kernel.function[value];
        let is_placed = matches!(
            inst.op,
            Op::Special(Special::ThreadIdx(_) | Special::Lane | Special::Warp)
        );
        let mut args = inst.args.iter();
        inst.op.is_pure()
            && !is_placed
            && args.all(|&arg| depth > 0 && self.is_of_arguments(arg, depth - 1))
    }
}
