//! Copies a function into a builder. On the way it folds, drops what cannot be reached, joins straight runs of
//! blocks, and turns small pure diamonds into selects. The same walk inlines calls.

use crate::builder::Builder;
use crate::decode::{Call, Routine, Symbol, byte_size};
use crate::fold::Piece;
use crate::function::Args;
use crate::kernel::Objects;
use crate::passes::{layout::arrange, prune::prune, unroll};
use crate::position::Calls;
use crate::program::{Error, Program, function_address};
use crate::*;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// The largest kernel of CUTLASS needs a tenth of this.
const MAX_INSTRUCTIONS: usize = 8_000_000;
const MAX_CALL_DEPTH: usize = 256;
/// Recursion is unrolled until the kernel has this many copies of recursive calls.
const MAX_RECURSIVE_CALLS: u32 = 2048;
const MAX_RECURSION_DEPTH: u32 = 64;
const MAX_SELECT_ARM: usize = 6;

/// Functions that the driver supplies. They touch memory but never synchronise.
pub(crate) fn is_runtime_function(name: &str) -> bool {
    matches!(name, "vprintf" | "malloc" | "free")
}

pub(crate) fn simplify(mut function: Function) -> Function {
    prune(&mut function);
    let mut builder = Builder::like(&function);
    Copier::new(&function, &mut builder, None)
        .run()
        .expect("only inlining can fail");
    arrange(&mut builder.function);
    builder.function
}

pub(crate) struct Inlined {
    pub function: Function,
    pub objects: Vec<Object>,
    pub unmodelled: Vec<String>,
    pub calls: Calls,
}

pub(crate) fn flatten(
    program: &Program,
    kernel: usize,
    params: &[Param],
) -> Result<Inlined, Error> {
    let mut inliner = Inliner {
        program,
        params,
        objects: Objects::default(),
        unmodelled: Vec::new(),
        calls: Calls::default(),
        stack: Vec::new(),
        fanout: 1,
        recursive_calls: 0,
    };
    let routine = program
        .routine(kernel)?
        .ok_or_else(|| Error("it has no body".into()))?;
    let mut builder = Builder::like(&routine.function);
    inliner.expand(&mut builder, kernel, routine, None)?;
    arrange(&mut builder.function);
    Ok(Inlined {
        function: builder.function,
        objects: inliner.objects.finish(program),
        unmodelled: inliner.unmodelled,
        calls: inliner.calls,
    })
}

struct Inliner<'p> {
    program: &'p Program<'p>,
    params: &'p [Param],
    objects: Objects,
    unmodelled: Vec<String>,
    calls: Calls,
    stack: Vec<usize>,
    /// How many copies the recursion would make at the present depth.
    fanout: u32,
    recursive_calls: u32,
}

/// What a call gave back.
enum Returned {
    Pieces(Vec<Piece>),
    Never,
}

/// One call being inlined.
struct Instance<'i, 'p> {
    inliner: &'i mut Inliner<'p>,
    routine: &'p Routine,
    call: u32,
    /// `None` for the kernel itself.
    args: Option<&'i [Vec<Piece>]>,
    symbols: Vec<ObjectId>,
    received: FxHashMap<Value, Vec<Piece>>,
}

impl<'p> Inliner<'p> {
    fn expand(
        &mut self,
        builder: &mut Builder,
        index: usize,
        routine: &'p Routine,
        args: Option<&[Vec<Piece>]>,
    ) -> Result<Returned, Error> {
        if builder.function.insts.len() + self.calls.0.len() > MAX_INSTRUCTIONS
            || self.stack.len() > MAX_CALL_DEPTH
        {
            return Err(Error(format!(
                "inlining it needs over {MAX_INSTRUCTIONS} instructions or {MAX_CALL_DEPTH} nested calls"
            )));
        }
        let (call, call_pos) = (self.calls.0.len() as u32, builder.pos);
        self.calls
            .0
            .push((routine.locs.clone(), args.map(|_| call_pos)));
        let symbols = routine
            .symbols
            .iter()
            .map(|&symbol| self.object(builder, index, symbol, args))
            .collect();
        self.stack.push(index);
        let instance = Instance {
            inliner: self,
            routine,
            call,
            args,
            symbols,
            received: FxHashMap::default(),
        };
        let returned = Copier::new(&routine.function, builder, Some(instance)).run()?;
        self.stack.pop();
        builder.pos = call_pos;
        let Some((block, values)) = returned else {
            return Ok(Returned::Never);
        };
        builder.block = block;
        Ok(Returned::Pieces(
            routine.returned.iter().copied().zip(values).collect(),
        ))
    }

    fn object(
        &mut self,
        builder: &mut Builder,
        function: usize,
        symbol: Symbol,
        args: Option<&[Vec<Piece>]>,
    ) -> ObjectId {
        match (symbol, args) {
            (Symbol::Variable { function, index }, _) => {
                self.objects.variable(self.program, function, index)
            }
            (Symbol::Stack { bytes, align }, _) => self.objects.add("", Space::Local, bytes, align),
            (Symbol::Param(index), None) => {
                let param = &self.params[usize::from(index)];
                let id = self
                    .objects
                    .add(&param.name, Space::Param, param.bytes.into(), 1);
                self.objects.list[id.index()].address =
                    Space::Param.window() + u64::from(param.offset);
                id
            }
            (Symbol::Param(index), Some(args)) => {
                let param = &self.program.module.functions[function].params[usize::from(index)];
                let id = self
                    .objects
                    .add("", Space::Local, byte_size(param), param.align);
                let base = builder.pure(Op::Address(id), &[], 64);
                for &(offset, value) in args.get(usize::from(index)).into_iter().flatten() {
                    let address = builder.with_constant(IntOp::Add, base, offset.into());
                    let access =
                        Access::plain(Some(Space::Local), builder.function[value].bits.div_ceil(8));
                    builder.append(Op::Store(access), &[address, value], 0);
                }
                id
            }
        }
    }

    fn call(
        &mut self,
        builder: &mut Builder,
        callee: usize,
        args: &[Vec<Piece>],
    ) -> Result<Returned, Error> {
        let name = self.program.module.functions[callee].name;
        let Some(routine) = self.program.routine(callee)? else {
            if let ("vprintf", [format, values]) = (name, args) {
                let args = [format, values].map(|pieces| builder.assemble(pieces, 0, 64));
                return Ok(Returned::Pieces(vec![(
                    0,
                    builder.append(Op::Printf, &args, 32),
                )]));
            }
            return Ok(self.opaque_call(
                builder,
                format!("a call to `{name}`, which is defined elsewhere"),
                Some(callee),
                args,
            ));
        };
        let depth = self
            .stack
            .iter()
            .filter(|&&caller| caller == callee)
            .count() as u32;
        if depth == 0 {
            return self.expand(builder, callee, routine, Some(args));
        }
        let branching = routine
            .calls
            .iter()
            .filter(|call| {
                call.callee
                    .is_none_or(|target| self.stack.contains(&target))
            })
            .count()
            .max(1);
        let outer = self.fanout;
        let fanout = outer.saturating_mul(branching as u32);
        let is_spent =
            fanout > MAX_RECURSIVE_CALLS / 2 || self.recursive_calls >= MAX_RECURSIVE_CALLS;
        if is_spent || depth >= MAX_RECURSION_DEPTH || self.stack.len() >= MAX_CALL_DEPTH / 2 {
            return Ok(self.opaque_call(
                builder,
                format!("recursion in `{name}` more than {depth} deep"),
                Some(callee),
                args,
            ));
        }
        (self.fanout, self.recursive_calls) = (fanout, self.recursive_calls + 1);
        let returned = self.expand(builder, callee, routine, Some(args));
        self.fanout = outer;
        returned
    }

    fn opaque_call(
        &mut self,
        builder: &mut Builder,
        what: String,
        callee: Option<usize>,
        args: &[Vec<Piece>],
    ) -> Returned {
        let may_sync = callee.is_none_or(|callee| self.program.may_sync(callee));
        let result_bytes = callee.map_or(64, |callee| {
            self.program.module.functions[callee]
                .returns
                .iter()
                .map(byte_size)
                .max()
                .unwrap_or(0)
        });
        let args: Vec<Value> = args.iter().flatten().map(|&(_, value)| value).collect();
        let op = self.unmodelled(
            what,
            if may_sync {
                Effect::Anything
            } else {
                Effect::Memory
            },
        );
        let inst = builder.append(op, &args, 0);
        let words = result_bytes.div_ceil(8).min(1 << 13) as u16;
        Returned::Pieces(
            (0..words)
                .map(|word| {
                    (
                        8 * u32::from(word),
                        builder.append(Op::Result(word), &[inst], 64),
                    )
                })
                .collect(),
        )
    }

    fn unmodelled(&mut self, what: String, effect: Effect) -> Op {
        self.unmodelled.push(what);
        Op::Unmodelled {
            name: self.unmodelled.len() as u32 - 1,
            effect,
        }
    }

    /// Tests the pointer against each function that it could name, and inlines each.
    fn call_through(
        &mut self,
        builder: &mut Builder,
        pointer: Value,
        call: &Call,
        args: &[Vec<Piece>],
    ) -> Result<Returned, Error> {
        let targets = self.program.indirect_targets(&call.param_bytes);
        if let Some(&known) = targets
            .iter()
            .find(|&&target| builder.function.constant(pointer) == Some(function_address(target)))
        {
            return self.call(builder, known, args);
        }
        let mut arms = Vec::new();
        let mut finish = |builder: &Builder, returned| {
            if let Returned::Pieces(pieces) = returned {
                arms.push((builder.block, pieces));
            }
        };
        for &target in &targets {
            let address = builder.constant(function_address(target), 64);
            let matches = builder.alu(
                Alu::Compare(Relation::EQ, Ty::U64, false),
                &[pointer, address],
                1,
            );
            let [this, others] = builder.branch(matches);
            builder.block = this;
            let returned = self.call(builder, target, args)?;
            finish(builder, returned);
            builder.block = others;
        }
        if targets.is_empty() || self.program.is_relocatable() {
            let returned = self.opaque_call(
                builder,
                "a call through a pointer to an unknown function".into(),
                None,
                args,
            );
            finish(builder, returned);
        } else {
            builder.end(builder.block, Terminator::Trap);
        }
        let Some((_, layout)) = arms
            .iter()
            .find(|(_, pieces)| !pieces.is_empty())
            .or(arms.first())
        else {
            return Ok(Returned::Never);
        };
        let mut merged = Vec::new();
        for &(offset, model) in layout {
            let bits = builder.function[model].bits;
            let values = arms.iter().map(|(block, pieces)| {
                builder.block = *block;
                builder.assemble(pieces, offset, bits)
            });
            merged.push((offset, bits, values.collect::<Args>()));
        }
        builder.join(&arms.iter().map(|&(block, _)| block).collect::<Vec<_>>());
        Ok(Returned::Pieces(
            merged
                .into_iter()
                .map(|(offset, bits, values)| (offset, builder.append(Op::Phi, &values, bits)))
                .collect(),
        ))
    }
}

/// A way into a block: the source block that it comes from, and the copy's block that is still open there.
type Edge = (Block, Block);

struct Copier<'c, 'i, 'p> {
    source: &'c Function,
    builder: &'c mut Builder,
    instance: Option<Instance<'i, 'p>>,
    values: Vec<Value>,
    edges: Vec<SmallVec<[Edge; 2]>>,
    headers: FxHashMap<Block, Block>,
    returned: Option<(Block, Args)>,
}

impl<'c, 'i, 'p> Copier<'c, 'i, 'p> {
    fn new(
        source: &'c Function,
        builder: &'c mut Builder,
        instance: Option<Instance<'i, 'p>>,
    ) -> Self {
        let (values, edges) = (
            vec![Value(u32::MAX); source.insts.len()],
            vec![SmallVec::new(); source.blocks.len()],
        );
        Copier {
            source,
            builder,
            instance,
            values,
            edges,
            headers: FxHashMap::default(),
            returned: None,
        }
    }

    /// Gives the block and values of an inlined routine's return, if that can be reached.
    fn run(mut self) -> Result<Option<(Block, Args)>, Error> {
        self.edges[0] = smallvec![(Block::ENTRY, self.builder.block)];
        for block in self.source.block_ids() {
            let edges = std::mem::take(&mut self.edges[block.index()]);
            if let (&[edge], Some((latch, trips))) = (&edges[..], unroll::trips(self.source, block))
            {
                self.unroll(edge, block, latch, trips)?;
            } else if !edges.is_empty() {
                self.enter(block, &edges);
                if self.instructions(block)? {
                    self.leave(block)?;
                }
            }
        }
        Ok(self.returned)
    }

    fn unroll(
        &mut self,
        (mut from, open): Edge,
        header: Block,
        latch: Block,
        trips: usize,
    ) -> Result<(), Error> {
        self.builder.block = open;
        for trip in 0..=trips {
            let carried: Vec<(Value, Value)> = self
                .source
                .phis(header)
                .map(|phi| (phi, self.incoming(phi, from)))
                .collect();
            carried
                .into_iter()
                .for_each(|(phi, value)| self.values[phi.index()] = value);
            self.instructions(header)?;
            if trip < trips {
                self.instructions(latch)?;
            }
            from = latch;
        }
        let exits = self.source[header]
            .end
            .successors()
            .iter()
            .filter(|&&exit| exit != latch);
        exits.for_each(|exit| self.edges[exit.index()].push((header, self.builder.block)));
        Ok(())
    }

    fn locate(&mut self, pos: Pos) {
        self.builder.pos = self.instance.as_ref().map_or(pos, |instance| Pos {
            call: instance.call,
            ..pos
        });
    }

    fn incoming(&self, phi: Value, from: Block) -> Value {
        let inst = &self.source[phi];
        let slot = self.source[inst.block]
            .preds
            .iter()
            .position(|&pred| pred == from)
            .expect("edges are linked");
        self.values[inst.args[slot].index()]
    }

    fn enter(&mut self, block: Block, edges: &[Edge]) {
        let is_header = self.source[block].preds.iter().any(|&pred| pred >= block);
        if edges.len() == 1 && !is_header {
            self.builder.block = edges[0].1;
            // The selects of a flattened diamond have taken the phis' place already.
            for phi in self.source.phis(block).filter(|_| edges[0].0 != block) {
                self.values[phi.index()] = self.incoming(phi, edges[0].0);
            }
            return;
        }
        self.builder.join(
            &edges
                .iter()
                .map(|edge| edge.1)
                .collect::<SmallVec<[Block; 4]>>(),
        );
        if is_header {
            self.headers.insert(block, self.builder.block);
        }
        for phi in self.source.phis(block) {
            let args: Args = edges
                .iter()
                .map(|edge| self.incoming(phi, edge.0))
                .collect();
            self.locate(self.source[phi].pos);
            let is_trivial = !is_header && args.iter().all(|&arg| arg == args[0]);
            self.values[phi.index()] = if is_trivial {
                args[0]
            } else {
                self.builder.append(Op::Phi, &args, self.source[phi].bits)
            };
        }
    }

    /// Whether control goes on to the block's terminator.
    fn instructions(&mut self, block: Block) -> Result<bool, Error> {
        for &value in &self.source[block].insts {
            let inst = &self.source[value];
            if inst.op == Op::Phi {
                continue;
            }
            self.locate(inst.pos);
            let mut args = Args::from_slice(&inst.args);
            for arg in &mut args {
                *arg = self.values[arg.index()];
            }
            let builder = &mut *self.builder;
            self.values[value.index()] = match (inst.op, &mut self.instance) {
                (Op::Alu(alu), _) => builder.alu(alu, &args, inst.bits),
                (Op::Address(symbol), Some(instance)) => {
                    builder.pure(Op::Address(instance.symbols[symbol.index()]), &[], 64)
                }
                (
                    Op::Param { index, offset },
                    Some(Instance {
                        args: Some(given), ..
                    }),
                ) => builder.assemble(
                    given.get(usize::from(index)).map_or(&[], Vec::as_slice),
                    offset,
                    inst.bits,
                ),
                (Op::Unmodelled { name, effect }, Some(instance)) => builder.append(
                    instance
                        .inliner
                        .unmodelled(instance.routine.unmodelled[name as usize].clone(), effect),
                    &args,
                    0,
                ),
                (Op::Transient(Transient::Call(index)), Some(instance)) => {
                    let call = &instance.routine.calls[index as usize];
                    let mut given = vec![Vec::new(); call.param_bytes.len()];
                    call.pieces
                        .iter()
                        .zip(&args)
                        .for_each(|(&(param, offset), &arg)| {
                            given[usize::from(param)].push((offset, arg))
                        });
                    let returned = match call.callee {
                        Some(callee) => instance.inliner.call(builder, callee, &given)?,
                        None => instance.inliner.call_through(
                            builder,
                            args[args.len() - 1],
                            call,
                            &given,
                        )?,
                    };
                    let Returned::Pieces(pieces) = returned else {
                        return Ok(false);
                    };
                    instance.received.insert(value, pieces);
                    continue;
                }
                (Op::Transient(Transient::Received(offset)), Some(instance)) => {
                    builder.assemble(&instance.received[&inst.args[0]], offset, inst.bits)
                }
                (Op::Transient(Transient::Return), Some(_)) => {
                    self.returned = Some((builder.block, args));
                    return Ok(false);
                }
                (op, _) if op.is_pure() => builder.pure(op, &args, inst.bits),
                (op, _) => builder.append(op, &args, inst.bits),
            };
        }
        Ok(true)
    }

    fn leave(&mut self, block: Block) -> Result<(), Error> {
        self.locate(self.source[block].end_pos);
        let here = self.builder.block;
        self.builder.function[here].end_pos = self.builder.pos;
        match self.source[block].end {
            Terminator::Jump(header) if header <= block => {
                let copy = self.headers[&header];
                self.builder.end(here, Terminator::Jump(copy));
                self.builder.function[copy].preds.push(here);
                for phi in self.source.phis(header) {
                    let next = self.incoming(phi, block);
                    self.builder.function[self.values[phi.index()]]
                        .args
                        .push(next);
                }
            }
            Terminator::Jump(target) => self.edges[target.index()].push((block, here)),
            Terminator::Branch(condition, targets) => {
                self.branch(block, self.values[condition.index()], targets)?
            }
            end => self.builder.end(here, end),
        }
        Ok(())
    }

    fn branch(
        &mut self,
        block: Block,
        condition: Value,
        [yes, no]: [Block; 2],
    ) -> Result<(), Error> {
        if let Some(known) = self.builder.function.constant(condition) {
            self.edges[[no, yes][known as usize].index()].push((block, self.builder.block));
        } else if let Some((Alu::Int(IntOp::Xor, _), &[inner, flip])) =
            self.builder.function.alu(condition)
            && self.builder.function.constant(flip) == Some(1)
        {
            self.branch(block, inner, [no, yes])?;
        } else if let Some(join) = self.diamond(yes, no) {
            self.instructions(yes)?;
            self.instructions(no)?;
            self.locate(self.source[block].end_pos);
            for phi in self.source.phis(join) {
                let args = [condition, self.incoming(phi, yes), self.incoming(phi, no)];
                self.values[phi.index()] =
                    self.builder.alu(Alu::Select, &args, self.source[phi].bits);
            }
            self.edges[join.index()].push((join, self.builder.block));
        } else {
            let copies = self.builder.branch(condition);
            self.edges[yes.index()].push((block, copies[0]));
            self.edges[no.index()].push((block, copies[1]));
        }
        Ok(())
    }

    /// Where two short arms meet, if both may run whatever the condition.
    fn diamond(&self, yes: Block, no: Block) -> Option<Block> {
        let Terminator::Jump(join) = self.source[yes].end else {
            return None;
        };
        let is_harmless = |&value: &Value| match self.source[value].op {
            Op::Alu(Alu::Int(IntOp::Div | IntOp::Rem, _)) => self
                .source
                .constant(self.source[value].args[1])
                .is_some_and(|divisor| divisor != 0),
            op => op.is_pure(),
        };
        let is_short = |arm: Block| {
            self.source[arm].insts.len() <= MAX_SELECT_ARM
                && self.source[arm].insts.iter().all(is_harmless)
        };
        let meets = self.source[no].end == Terminator::Jump(join)
            && self.source[join].preds.len() == 2
            && join > yes.max(no);
        (meets && is_short(yes) && is_short(no)).then_some(join)
    }
}
