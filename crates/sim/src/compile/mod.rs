//! Turns a kernel into a flat list of steps over 32-bit vector registers. A 64-bit value takes two.

mod allocate;
mod arithmetic;
mod bounds;
mod facts;
mod fuse;
pub(crate) mod loops;
mod plan;
mod quiet;
mod specialise;

pub(crate) use bounds::Bounds;
pub(crate) use facts::{Facts, Strength};
use loops::LoopFacts;
use plan::Plan;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use syncwise_ir::*;

pub(crate) type Reg = u32;
/// The low and high words of a value.
pub(crate) type Pair = [Reg; 2];
/// Always holds zero.
pub(crate) const ZERO: Reg = 0;
/// Takes the results that nothing reads.
pub(crate) const SINK: Reg = 1;
/// For the accesses that a matrix instruction is made of.
pub(crate) const SCRATCH_ADDRESS: Pair = [2, 3];
pub(crate) const SCRATCH_VALUE: Pair = [4, 5];
const FIXED_REGISTERS: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(crate) enum Code {
    Move,
    Add,
    Sub,
    /// `a + b + (c < d)`: the high word of a sum.
    AddCarry,
    SubBorrow,
    Mul,
    MulHigh,
    /// The high word of the product of the two pairs of sources.
    MulPairs,
    And,
    Or,
    Xor,
    Shl,
    /// `(a << b) + c`: an element's address.
    ShlAdd,
    /// The high word of the same, for the two pairs of sources. `aux` is the distance.
    ShlAddHigh,
    Shr,
    ShrSigned,
    Min,
    MinSigned,
    Max,
    MaxSigned,
    Equal,
    NotEqual,
    Less,
    LessSigned,
    AtMost,
    AtMostSigned,
    Select,
    Dot,
    Permute,
    FloatAdd,
    FloatSub,
    FloatMul,
    FloatDiv,
    FloatFma,
    FloatMin,
    FloatMax,
    /// `aux` is the relation.
    FloatCompare,
    FloatOfSigned,
    FloatOfHalf,
    // From here on `aux` indexes the details.
    /// Quotient or remainder of 32-bit words.
    Divide,
    /// Any other pure computation, lane by lane.
    Evaluate,
    Load,
    Store,
    /// Plain accesses to one word on the chip. The sources are the address and [`Step::bounds`]; `dst` holds the value.
    LoadShared,
    /// The same, where [`Detail::is_quiet`].
    LoadQuiet,
    StoreShared,
    LoadLocal,
    StoreLocal,
    /// A plain `__syncthreads()`.
    Barrier,
    /// Everything else that the scheduler handles.
    Other,
    /// Shows an instruction's operands and result to the observer.
    ShowInstruction,
    /// Tells the observer of block `aux`.
    ShowBlock,
    /// `dst` is the target.
    Jump,
    /// `dst` and `aux` are the targets if the first source is true and false. The fourth source is the block.
    Branch,
    /// The end of a trip of loop `aux`, where that may be a spin.
    Repeat,
    Exit,
    /// `aux` is the block.
    Trap,
}

#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
pub(crate) struct Step {
    pub code: Code,
    pub dst: Reg,
    pub src: [Reg; 4],
    pub aux: u32,
    /// What the IR block costs that this step ends.
    pub cost: u32,
}

#[derive(Debug, Clone)]
pub(crate) struct Detail {
    pub inst: Value,
    pub op: Op,
    pub args: SmallVec<[Pair; 3]>,
    /// By number.
    pub results: SmallVec<[Pair; 2]>,
    /// The trip counters of the loops around a barrier or collective, innermost first.
    pub trips: SmallVec<[Reg; 2]>,
    /// What the first address points into, if that is known.
    pub object: Option<ObjectId>,
    /// Where that address must stay, if it is on the chip.
    pub bounds: Bounds,
    /// It is an access to shared memory that has no rival between the same two barriers, as long as those are met in step.
    pub is_quiet: bool,
    /// `None` for a weak access, and for what is no access.
    pub strength: Option<Strength>,
}

/// A loop that can go round without getting anywhere.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spin {
    /// The old and new registers of what steers it.
    pub state: Vec<[Reg; 2]>,
    pub has_hidden_state: bool,
    /// The read that its exit depends on, and whether that waits for another thread.
    pub poll: Option<Value>,
    pub waits: bool,
}

/// The registers that say how far a loop has got.
#[derive(Debug, Clone)]
pub(crate) struct LoopState {
    pub steps: std::ops::Range<u32>,
    /// The words of each phi of its header.
    pub phis: Vec<(Value, Reg)>,
    /// Those of them that its exit depends on.
    pub exit_registers: Vec<Reg>,
    /// Where it goes round.
    pub pos: Pos,
}

pub struct Executable<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) steps: Vec<Step>,
    pub(crate) details: Vec<Detail>,
    pub(crate) spins: Vec<Spin>,
    pub(crate) loops: Vec<LoopState>,
    pub(crate) registers: usize,
    /// Words known before the launch, and their registers.
    pub(crate) literals: Vec<(u32, Reg)>,
    /// Values that the whole launch shares, in order, with the registers of those that steps read.
    pub(crate) invariants: Vec<(Value, Pair)>,
    /// Special registers that differ between threads or blocks.
    pub(crate) specials: Vec<(Special, Reg)>,
    pub(crate) facts: Facts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Fast,
    /// Each instruction stays whole and in its place, and is followed by a step that shows it.
    Observed,
}

struct Compiler<'k> {
    form: Form,
    kernel: &'k Kernel,
    plan: Plan,
    quiet_accesses: FxHashSet<Value>,
    out: Executable<'k>,
    pairs: Vec<Option<Pair>>,
    literals: FxHashMap<u32, Reg>,
    counters: Vec<Option<Reg>>,
    /// Registers that are set before the warp starts, and never shared.
    pinned: Vec<bool>,
}

impl<'k> Executable<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        Self::compile(kernel, Form::Fast)
    }

    pub(crate) fn compile(kernel: &'k Kernel, form: Form) -> Self {
        let loop_facts: Vec<LoopFacts> = kernel
            .cfg
            .loops
            .iter()
            .map(|this| LoopFacts::new(kernel, this))
            .collect();
        let out = Executable {
            kernel,
            steps: Vec::new(),
            details: Vec::new(),
            spins: Vec::new(),
            loops: Vec::new(),
            registers: 0,
            literals: Vec::new(),
            invariants: Vec::new(),
            specials: Vec::new(),
            facts: Facts::new(kernel, &loop_facts),
        };
        let mut compiler = Compiler {
            form,
            kernel,
            plan: Plan::new(kernel, form),
            quiet_accesses: quiet::accesses(kernel, &out.facts),
            out,
            pairs: vec![None; kernel.function.insts.len()],
            literals: FxHashMap::from_iter([(0, ZERO)]),
            counters: vec![None; kernel.cfg.loops.len()],
            pinned: vec![true; FIXED_REGISTERS],
        };
        let starts = compiler.blocks(&loop_facts);
        let shared = kernel
            .function
            .values()
            .filter(|value| compiler.plan.is_invariant[value.index()]);
        compiler.out.invariants = shared
            .map(|value| (value, compiler.pairs[value.index()].unwrap_or([SINK; 2])))
            .collect();
        for (this, facts) in kernel.cfg.loops.iter().zip(&loop_facts) {
            let steps = starts[this.header.index()]..starts[this.latch.index() + 1];
            let (mut phis, mut exit_registers) = (Vec::new(), Vec::new());
            for phi in kernel.function.phis(this.header) {
                for [word, _] in compiler.phi_moves(phi, 0) {
                    phis.push((phi, word));
                    exit_registers.extend(facts.exit.carried.contains(&phi).then_some(word));
                }
            }
            let pos = kernel.function[this.latch].end_pos;
            compiler.out.loops.push(LoopState {
                steps,
                phis,
                exit_registers,
                pos,
            });
        }
        allocate::assign(&mut compiler.out, &compiler.pinned);
        link(&mut compiler.out.steps, &starts);
        specialise::word_accesses(&mut compiler.out);
        specialise::plain_barriers(&mut compiler.out);
        compiler.out
    }

    pub fn kernel(&self) -> &'k Kernel {
        self.kernel
    }
}

/// Turns block numbers into step numbers, and skips blocks that only jump on.
fn link(steps: &mut [Step], starts: &[u32]) {
    let mut entries = starts.to_vec();
    for block in (0..starts.len() - 1).rev() {
        let first = steps[starts[block] as usize];
        if first.code == Code::Jump && first.cost == 0 && first.dst as usize > block {
            entries[block] = entries[first.dst as usize];
        }
    }
    for step in steps
        .iter_mut()
        .filter(|step| matches!(step.code, Code::Jump | Code::Branch))
    {
        step.dst = entries[step.dst as usize];
        step.aux = entries[step.aux as usize];
    }
}

impl Compiler<'_> {
    fn register(&mut self, is_pinned: bool) -> Reg {
        self.pinned.push(is_pinned);
        self.pinned.len() as Reg - 1
    }

    fn literal(&mut self, word: u32) -> Reg {
        self.literals.get(&word).copied().unwrap_or_else(|| {
            let reg = self.register(true);
            self.literals.insert(word, reg);
            self.out.literals.push((word, reg));
            reg
        })
    }

    fn push(&mut self, code: Code, dst: Reg, given: &[Reg], aux: u32) -> Reg {
        let mut src = [ZERO; 4];
        src[..given.len()].copy_from_slice(given);
        self.out.steps.push(Step {
            code,
            dst,
            src,
            aux,
            cost: 0,
        });
        dst
    }

    fn emit(&mut self, code: Code, src: &[Reg]) -> Reg {
        let dst = self.register(false);
        self.push(code, dst, src, 0)
    }

    fn new_pair(&mut self, value: Value, is_pinned: bool) -> Pair {
        let is_wide = self.kernel.function[value].bits > 32;
        let pair = [
            self.register(is_pinned),
            if is_wide {
                self.register(is_pinned)
            } else {
                ZERO
            },
        ];
        *self.pairs[value.index()].insert(pair)
    }

    /// Registers are made on first use for phis and for what is set before the warp starts.
    fn pair(&mut self, value: Value) -> Pair {
        if let Some(pair) = self.pairs[value.index()] {
            return pair;
        }
        match self.kernel.function[value].op {
            Op::Const(bits) => [self.literal(bits as u32), self.literal((bits >> 32) as u32)],
            Op::Special(special) if !self.plan.is_invariant[value.index()] => {
                let known = self
                    .out
                    .specials
                    .iter()
                    .find(|(other, _)| *other == special)
                    .map(|&(_, reg)| reg);
                let reg = known.unwrap_or_else(|| self.register(true));
                self.out
                    .specials
                    .extend(known.is_none().then_some((special, reg)));
                [reg, ZERO]
            }
            op => self.new_pair(value, op != Op::Phi),
        }
    }

    /// Gives the first step of each block, and the number of steps.
    fn blocks(&mut self, loops: &[LoopFacts]) -> Vec<u32> {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        for value in function.values().filter(|&value| {
            function[value].op.is_sync() && !matches!(function[value].op, Op::Mbarrier(_))
        }) {
            for id in cfg.loops_around(function[value].block) {
                self.counters[id] = self.counters[id].or_else(|| Some(self.register(false)));
            }
        }
        let mut starts = Vec::new();
        for block in function.block_ids() {
            starts.push(self.out.steps.len() as u32);
            let scheduled = std::mem::take(&mut self.plan.schedule[block.index()]);
            match self.form {
                Form::Fast => scheduled.iter().for_each(|&value| self.instruction(value)),
                Form::Observed => self.observed_block(block, &scheduled),
            }
            match function[block].end {
                Terminator::Jump(target) => self.jump(block, target, loops),
                Terminator::Branch(condition, [yes, no]) => {
                    let [condition, _] = self.pair(condition);
                    self.push(Code::Branch, yes.0, &[condition, ZERO, ZERO, block.0], no.0);
                }
                Terminator::Exit => _ = self.push(Code::Exit, SINK, &[], 0),
                Terminator::Trap => _ = self.push(Code::Trap, SINK, &[], block.0),
            }
            if let Some(end) = self.out.steps.last_mut() {
                end.cost = crate::cost::of_block(function, block);
            }
        }
        starts.push(self.out.steps.len() as u32);
        starts
    }

    /// `scheduled` lists the block's instructions that need steps of their own, in order.
    fn observed_block(&mut self, block: Block, scheduled: &[Value]) {
        let function = &self.kernel.function;
        self.push(Code::ShowBlock, SINK, &[], block.0);
        let mut scheduled = scheduled.iter().peekable();
        for &value in &function[block].insts {
            if scheduled.next_if_eq(&&value).is_some() {
                self.instruction(value);
            }
            let inst = &function[value];
            let shown_args = match inst.op {
                Op::Const(_) => continue,
                Op::Phi | Op::Result(_) => &[],
                _ => &inst.args[..],
            };
            let detail = Detail {
                inst: value,
                op: inst.op,
                args: shown_args.iter().map(|&arg| self.pair(arg)).collect(),
                results: SmallVec::from_iter((inst.bits > 0).then(|| self.pair(value))),
                trips: SmallVec::new(),
                object: None,
                bounds: Bounds::default(),
                is_quiet: false,
                strength: None,
            };
            self.push_detail(Code::ShowInstruction, detail);
        }
    }

    fn push_detail(&mut self, code: Code, detail: Detail) {
        self.out.details.push(detail);
        self.push(code, SINK, &[], self.out.details.len() as u32 - 1);
    }

    fn phi_moves(&mut self, phi: Value, slot: usize) -> impl Iterator<Item = [Reg; 2]> + use<> {
        let (to, from) = (
            self.pair(phi),
            self.pair(self.kernel.function[phi].args[slot]),
        );
        (0..1 + usize::from(self.plan.needs_high[phi.index()]))
            .map(move |word| [to[word], from[word]])
    }

    fn repeat(&mut self, latch: Block, slot: usize, facts: &LoopFacts) {
        let mut state = Vec::new();
        for &phi in &facts.behaviour.carried {
            state.extend(self.phi_moves(phi, slot));
        }
        self.out.spins.push(Spin {
            state,
            has_hidden_state: facts.behaviour.has_hidden_state,
            waits: !facts.polls.is_empty(),
            poll: facts.polls.first().or(facts.exit.reads.first()).copied(),
        });
        let spin = self.out.spins.len() as u32 - 1;
        self.push(Code::Repeat, SINK, &[ZERO, ZERO, ZERO, latch.0], spin);
    }

    fn jump(&mut self, block: Block, target: Block, loops: &[LoopFacts]) {
        let function = &self.kernel.function;
        let slot = function[target]
            .preds
            .iter()
            .position(|&pred| pred == block)
            .unwrap_or(0);
        if let Some(id) = self.kernel.cfg.loop_headed_by(target) {
            if target <= block && (self.counters[id].is_some() || loops[id].may_spin(function)) {
                self.repeat(block, slot, &loops[id]);
            }
            if let Some(counter) = self.counters[id] {
                let src = if target <= block {
                    [counter, self.literal(1)]
                } else {
                    [ZERO; 2]
                };
                self.push(Code::Add, counter, &src, 0);
            }
        }
        let mut moves: Vec<[Reg; 2]> = function
            .phis(target)
            .flat_map(|phi| self.phi_moves(phi, slot))
            .filter(|[to, from]| to != from)
            .collect();
        if target <= block
            || (function[target].preds.len() > 1
                && self.kernel.cfg.loop_headed_by(target).is_none())
        {
            self.coalesce(&mut moves);
        }
        // The moves happen at once, so a source that is also a target is saved first.
        let targets: FxHashSet<Reg> = moves.iter().map(|[to, _]| *to).collect();
        moves
            .iter_mut()
            .filter(|[_, from]| targets.contains(from))
            .for_each(|[_, from]| *from = self.emit(Code::Move, &[*from]));
        for [to, from] in moves {
            self.push(Code::Move, to, &[from], 0);
        }
        self.push(Code::Jump, target.0, &[], 0);
    }

    fn instruction(&mut self, value: Value) {
        if let Some(&place) = self.plan.scaled_sums.get(&value) {
            self.pairs[value.index()] = Some(self.scaled_sum(value, place));
            return;
        }
        let inst = &self.kernel.function[value];
        let args: SmallVec<[Pair; 3]> = inst.args.iter().map(|&arg| self.pair(arg)).collect();
        let code = match inst.op {
            Op::Alu(alu) => match self.vector_form(value, alu, &args) {
                Some(pair) => return self.pairs[value.index()] = Some(pair),
                None if matches!(alu, Alu::Int(IntOp::Div | IntOp::Rem, Ty::U32 | Ty::S32)) => {
                    Code::Divide
                }
                None => Code::Evaluate,
            },
            Op::Load(_) => Code::Load,
            Op::Store(_) => Code::Store,
            _ => Code::Other,
        };
        let mut results = SmallVec::new();
        for (number, result) in self
            .kernel
            .function
            .results(value)
            .chain((inst.bits > 0).then_some((0, value)))
        {
            results.resize(results.len().max(number + 1), [SINK; 2]);
            results[number] = self
                .new_pair(result, false)
                .map(|reg| if reg == ZERO { SINK } else { reg });
        }
        let trips = self
            .kernel
            .cfg
            .loops_around(inst.block)
            .filter(|_| inst.op.is_sync())
            .filter_map(|id| self.counters[id])
            .collect();
        let (read, written) = inst.op.addresses();
        let object = written
            .or(read)
            .and_then(|place| self.kernel.pointers.object(inst.args[place]));
        let is_local = inst
            .op
            .access()
            .is_some_and(|access| access.space == Some(Space::Local));
        let on_chip = if is_local {
            Space::Local
        } else {
            Space::Shared
        };
        let detail = Detail {
            bounds: Bounds::new(self.kernel, &self.out.facts, on_chip, object),
            is_quiet: self.quiet_accesses.contains(&value),
            inst: value,
            op: inst.op,
            args,
            results,
            trips,
            object,
            strength: self
                .out
                .facts
                .strength(inst.op, value, self.plan.uses[value.index()] > 0),
        };
        self.push_detail(code, detail);
    }
}
