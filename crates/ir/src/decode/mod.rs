//! One PTX function to a routine: SSA form with its calls still in place.

mod arithmetic;
mod bulk;
mod calls;
mod convert;
mod matrix;
mod memory;
mod opcode;
mod operands;
mod scope;
mod sync;
mod tensor_core;
mod video;

use crate::passes::{ssa, structure};
use crate::position::{Loc, LocTable};
use crate::program::Program;
use crate::{
    Alu, Block, Effect, Function, IntOp, Op, Pos, Terminator, Transient, Ty, Value, inline, mask,
};
use opcode::Opcode;
use rustc_hash::FxHashMap;
use scope::Scopes;
use std::sync::Arc;
use syncwise_ptx::{self as ptx, Operand, Statement};

pub(crate) use operands::literal;
pub(crate) use scope::{byte_size, type_bits};

/// `Op::Address` indexes `symbols`, `Transient::Call` indexes `calls`, and `Op::Unmodelled` indexes `unmodelled`.
pub(crate) struct Routine {
    pub function: Function,
    pub locs: Arc<LocTable>,
    pub symbols: Vec<Symbol>,
    pub calls: Vec<Call>,
    pub unmodelled: Vec<String>,
    /// The byte offset of each argument of `Transient::Return`.
    pub returned: Vec<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Symbol {
    /// A variable of the module, or of the function with that index.
    Variable {
        function: Option<u32>,
        index: u32,
    },
    Stack {
        bytes: u64,
        align: u32,
    },
    Param(u16),
}

pub(crate) struct Call {
    /// Index of the function. An indirect call has its pointer as last argument.
    pub callee: Option<usize>,
    /// For each argument, the parameter that it belongs to and its byte offset there.
    pub pieces: Vec<(u16, u32)>,
    pub param_bytes: Vec<u64>,
}

/// Mnemonics that are known to synchronise nothing, for their forms that we do not model.
const PURE: &str = "abs add addc bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy cvt cvta div dp2a dp4a ex2 fma \
    fns getctarank isspacep istypep lg2 lop3 mad mad24 madc max min mov mul mul24 neg not prmt rcp rem rsqrt sad selp \
    set setp shf sin slct sqrt sub suq szext tanh testp tex tld4 txq vmad vshl vshr";
const READING: &str = "ld ldu suld";
const WRITING: &str = "alloca atom multimem red st stackrestore stacksave sured sust tensormap";
const HINTS: &str = "applypriority brkpt discard nanosleep pmevent prefetch prefetchu";

fn listed(list: &str, mnemonic: &str) -> bool {
    list.split_ascii_whitespace().any(|word| word == mnemonic)
}

pub(crate) struct Decoder<'p, 'a> {
    program: &'p Program<'a>,
    source: &'p ptx::Function<'a>,
    function: Function,
    block: Block,
    pos: Pos,
    scopes: Scopes<'a>,
    /// Width of each variable.
    widths: Vec<u8>,
    /// The value that each was last given or found to have, which holds within the block.
    latest: Vec<Option<(Block, Value)>>,
    carry: Option<u32>,
    frame_align: i64,
    exit: Block,
    locs: Vec<Loc>,
    latest_loc: FxHashMap<ptx::Place, u32>,
    symbols: Vec<Symbol>,
    calls: Vec<Call>,
    unmodelled: Vec<String>,
}

pub(crate) fn decode<'a>(
    program: &Program<'a>,
    index: usize,
    body: &ptx::Body<'a>,
) -> Result<Routine, String> {
    let source = &program.module.functions[index];
    let mut function = Function::default();
    // A statement takes about two instructions.
    function.insts.reserve(2 * body.statements.len());
    let [block, exit] = [(); 2].map(|()| function.add_block());
    let mut decoder = Decoder {
        program,
        source,
        scopes: Scopes::new(body, &mut function)?,
        function,
        block,
        pos: Pos::default(),
        widths: Vec::new(),
        latest: Vec::new(),
        carry: None,
        frame_align: 1,
        exit,
        locs: vec![Loc::default()],
        latest_loc: FxHashMap::default(),
        symbols: Vec::new(),
        calls: Vec::new(),
        unmodelled: Vec::new(),
    };
    decoder.declare_parameters(body);
    for statement in &body.statements {
        decoder.statement(statement, body, index as u32)?;
    }
    decoder.jump(exit);
    let returned = decoder.emit_return();

    let Decoder {
        mut function,
        mut widths,
        locs,
        symbols,
        calls,
        unmodelled,
        ..
    } = decoder;
    structure::regularise(&mut function, &mut widths)?;
    ssa::construct(&mut function, &widths);
    let locs = Arc::new(LocTable {
        function: source.name.into(),
        locs,
    });
    Ok(Routine {
        function: inline::simplify(function),
        locs,
        symbols,
        calls,
        unmodelled,
        returned,
    })
}

impl<'a> Decoder<'_, 'a> {
    fn statement(
        &mut self,
        statement: &Statement<'a>,
        body: &ptx::Body<'a>,
        function: u32,
    ) -> Result<(), String> {
        match statement {
            Statement::Open => self.scopes.open(),
            Statement::Close => self.scopes.close(),
            Statement::Declare(index) => self.declare(body, function, *index),
            Statement::BranchTargets(_) => {}
            Statement::Loc(loc) => self.locate(loc),
            Statement::Label(name) => {
                let target = self.scopes.label(name).expect("labels are collected first");
                self.jump(target);
                self.block = target;
            }
            Statement::Instruction(instruction) => {
                if self.program.files.is_empty() {
                    self.push_loc(Loc {
                        line: instruction.line,
                        column: 1,
                        ..Loc::default()
                    });
                }
                self.guarded(instruction, body.operands(instruction))
                    .ok_or_else(|| {
                        format!(
                            "line {}: `{}` names an unknown label or predicate",
                            instruction.line, instruction.opcode
                        )
                    })?;
            }
        }
        Ok(())
    }

    fn locate(&mut self, loc: &ptx::Loc<'a>) {
        // Line 0 marks code that the compiler made up; it stays with the code before it.
        if loc.place.line == 0 {
            return;
        }
        let inlined = loc.inlined.map(|(name, caller)| {
            (
                self.program.strings.get(name).cloned().unwrap_or_default(),
                self.latest_loc.get(&caller).copied().unwrap_or(0),
            )
        });
        let file = self.program.files.get(&loc.place.file).cloned();
        self.push_loc(Loc {
            file,
            line: loc.place.line,
            column: loc.place.column,
            inlined,
        });
        self.latest_loc.insert(loc.place, self.pos.loc);
    }

    fn push_loc(&mut self, loc: Loc) {
        self.pos.loc = self.locs.len() as u32;
        self.locs.push(loc);
    }

    /// Ends the block, and goes on in a new one that nothing reaches yet.
    fn end(&mut self, end: Terminator) {
        self.function[self.block].end = end;
        self.function[self.block].end_pos = self.pos;
        self.block = self.function.add_block();
    }

    fn jump(&mut self, target: Block) {
        self.end(Terminator::Jump(target));
    }

    /// Goes to `target` if the condition holds, and on otherwise.
    fn branch(&mut self, condition: Value, target: Block) {
        let next = Block(self.function.blocks.len() as u32);
        self.end(Terminator::Branch(condition, [target, next]));
    }

    fn guarded(
        &mut self,
        instruction: &ptx::Instruction<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let Some(guard) = instruction.guard else {
            return self.instruction(instruction.opcode, operands);
        };
        let guard = self.read(
            &if instruction.guard_negated {
                Operand::Negated(guard)
            } else {
                Operand::Name(guard)
            },
            Ty::Pred,
        )?;
        if let ("bra" | "bra.uni", [Operand::Name(label)]) = (instruction.opcode, operands) {
            self.branch(guard, self.scopes.label(label)?);
            return Some(());
        }
        let (skips, after) = (
            self.with_constant(IntOp::Xor, Ty::Pred, guard, 1),
            self.function.add_block(),
        );
        self.branch(skips, after);
        self.instruction(instruction.opcode, operands)?;
        self.jump(after);
        self.block = after;
        Some(())
    }

    fn instruction(&mut self, spelling: &'a str, operands: &[Operand<'a>]) -> Option<()> {
        let mut opcode = Opcode::new(spelling);
        match (opcode.mnemonic, operands) {
            ("bra", [Operand::Name(label)]) => self.jump(self.scopes.label(label)?),
            ("brx", [index, Operand::Name(list)]) => {
                let index = self.read(index, Ty::U32)?;
                for (number, target) in (0..).zip(self.scopes.branch_targets(list)?) {
                    let number = self.constant(number, 32);
                    let chosen = self.compare(crate::Relation::EQ, Ty::U32, index, number);
                    self.branch(chosen, target);
                }
                self.end(Terminator::Trap);
            }
            ("bra" | "brx", _) => return None,
            ("ret", _) => self.jump(self.exit),
            ("exit", _) => self.end(Terminator::Exit),
            ("trap", _) => self.end(Terminator::Trap),
            _ => {
                let (block, length) = (self.block, self.function[self.block].insts.len());
                let decoded = self.operation(&mut opcode, operands).is_some() && opcode.is_spent();
                if !decoded && !listed(HINTS, opcode.mnemonic) {
                    self.take_back(block, length);
                    let effect = match opcode.mnemonic {
                        _ if [".sync", ".aligned", ".async"]
                            .iter()
                            .any(|word| spelling.contains(word)) =>
                        {
                            Effect::Anything
                        }
                        known if listed(PURE, known) => Effect::None,
                        known if listed(READING, known) => Effect::Reads,
                        known if listed(WRITING, known) => Effect::Memory,
                        _ => Effect::Anything,
                    };
                    self.leave_unmodelled(format!("`{spelling}`"), effect, operands);
                }
            }
        }
        Some(())
    }

    /// Removes all but the first so many instructions of a block.
    fn take_back(&mut self, block: Block, length: usize) {
        for value in self.function[block].insts.split_off(length) {
            if let Op::Transient(Transient::Get(variable) | Transient::Set(variable)) =
                self.function[value].op
            {
                self.latest[variable as usize] = None;
            }
        }
    }

    fn operation(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        let mnemonic = opcode.mnemonic;
        match mnemonic {
            "mov" => self.mov(opcode, operands),
            "ld" | "ldu" => self.load(opcode, operands),
            "st" | "red" if opcode.take("async") => self.peer_store(opcode, operands),
            "st" if opcode.take("bulk") => self.zero_bytes(opcode, operands),
            "tensormap" if opcode.take("replace") => self.replace_map_field(opcode, operands),
            "clusterlaunchcontrol" => self.launch_control(opcode, operands),
            "tcgen05" => self.tensor_core(opcode, operands),
            "griddepcontrol" => {
                let waits = opcode.take_one(&[("wait", true), ("launch_dependents", false)])?;
                self.emit(Op::GridDependency { waits }, &[], 0);
                Some(())
            }
            "st" => self.store(opcode, operands),
            "cvt" => self.convert(opcode, operands),
            "cvta" | "isspacep" | "mapa" | "getctarank" => self.address_space(opcode, operands),
            "call" => self.call(opcode, operands),
            "set" | "setp" => self.comparison(opcode, operands),
            "atom" | "red" => self.atomic(opcode, operands),
            "fence" | "membar" => self.fence(opcode),
            "cp" => self.copy(opcode, operands),
            "bar" | "barrier" => self.barrier(opcode, operands),
            "mbarrier" => self.mbarrier(opcode, operands),
            "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
                self.collective(opcode, operands)
            }
            "mma" | "wmma" | "wgmma" | "ldmatrix" | "stmatrix" | "movmatrix" | "setmaxnreg"
            | "tensormap" => self.matrix(opcode, operands),
            video if video.starts_with('v') => self.video(opcode, operands),
            _ => self.arithmetic(opcode, operands),
        }
    }

    /// Takes every register as an input, and those of the first operand as outputs too.
    fn leave_unmodelled(&mut self, what: String, effect: Effect, operands: &[Operand<'a>]) {
        let read = &operands[usize::from(effect <= Effect::Reads && !operands.is_empty())..];
        let mut args = Vec::new();
        read.iter()
            .for_each(|operand| self.read_all(operand, &mut args));
        self.unmodelled.push(what);
        let inst = self.emit(
            Op::Unmodelled {
                name: self.unmodelled.len() as u32 - 1,
                effect,
            },
            &args,
            0,
        );
        if let Some(first) = operands.first() {
            self.write_results(inst, first);
        }
    }

    fn emit(&mut self, op: Op, args: &[Value], bits: u8) -> Value {
        self.function.append(self.block, op, args, bits, self.pos)
    }

    fn bits(&self, value: Value) -> u8 {
        self.function[value].bits
    }

    fn constant(&mut self, value: u64, bits: u8) -> Value {
        self.emit(Op::Const(value & mask(bits)), &[], bits)
    }

    fn alu(&mut self, alu: Alu, args: &[Value], bits: u8) -> Value {
        self.emit(Op::Alu(alu), args, bits)
    }

    fn int(&mut self, op: IntOp, ty: Ty, left: Value, right: Value) -> Value {
        self.alu(Alu::Int(op, ty), &[left, right], ty.bits())
    }

    fn with_constant(&mut self, op: IntOp, ty: Ty, left: Value, right: u64) -> Value {
        let right = self.constant(
            right,
            if matches!(op, IntOp::Shl | IntOp::Shr) {
                32
            } else {
                ty.bits()
            },
        );
        self.int(op, ty, left, right)
    }

    fn compare(&mut self, relation: crate::Relation, ty: Ty, left: Value, right: Value) -> Value {
        self.alu(Alu::Compare(relation, ty, false), &[left, right], 1)
    }

    fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        self.alu(Alu::Select, &[condition, yes, no], self.bits(yes))
    }

    fn extract(&mut self, value: Value, offset: u8, bits: u8) -> Value {
        self.alu(Alu::Extract { offset, bits }, &[value], bits)
    }

    /// Joins values, the first lowest.
    fn concat(&mut self, parts: &[Value]) -> Option<Value> {
        let total: usize = parts.iter().map(|&part| usize::from(self.bits(part))).sum();
        parts
            .iter()
            .copied()
            .filter(|_| total <= 64)
            .reduce(|low, high| {
                let low_bits = self.bits(low);
                self.alu(
                    Alu::Concat { low_bits },
                    &[low, high],
                    low_bits + self.bits(high),
                )
            })
    }

    fn resize(&mut self, value: Value, bits: u8, signed: bool) -> Value {
        match self.bits(value) {
            from if from == bits => value,
            from if from > bits => self.extract(value, 0, bits),
            from if signed => self.alu(Alu::SignExtend { from, to: bits }, &[value], bits),
            _ => self.alu(Alu::ZeroExtend, &[value], bits),
        }
    }

    fn variable(&mut self, bits: u8) -> u32 {
        self.widths.push(bits);
        self.latest.push(None);
        self.widths.len() as u32 - 1
    }

    fn get(&mut self, variable: u32) -> Value {
        let (place, block) = (variable as usize, self.block);
        if let Some((_, known)) = self.latest[place].filter(|latest| latest.0 == block) {
            return known;
        }
        let value = self.emit(
            Op::Transient(Transient::Get(variable)),
            &[],
            self.widths[place],
        );
        self.latest[place] = Some((block, value));
        value
    }

    fn set(&mut self, variable: u32, value: Value) {
        self.emit(Op::Transient(Transient::Set(variable)), &[value], 0);
        let fits = self.bits(value) == self.widths[variable as usize];
        self.latest[variable as usize] = fits.then_some((self.block, value));
    }
}
