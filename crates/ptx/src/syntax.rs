//! The syntax tree. Names borrow from the text.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Module<'a> {
    pub target: &'a str,
    pub functions: Vec<Function<'a>>,
    pub variables: Vec<Variable<'a>>,
    pub files: Vec<(u32, String)>,
    /// Labelled strings of `.debug_str`, which `.loc` uses to name inlined functions.
    pub strings: Vec<(&'a str, String)>,
    /// `.alias` pairs: the alias, then the function that it stands for.
    pub aliases: Vec<(&'a str, &'a str)>,
}

#[derive(Debug, Default)]
pub struct Function<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    /// Whether other modules can call it.
    pub is_visible: bool,
    pub line: u32,
    pub returns: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    /// `.maxnreg`
    pub max_registers: Option<u32>,
    /// `.minnctapersm`
    pub min_blocks: Option<u32>,
    /// `None` for a declaration.
    pub body: Option<Body<'a>>,
}

#[derive(Debug, Default)]
pub struct Body<'a> {
    pub statements: Vec<Statement<'a>>,
    pub variables: Vec<Variable<'a>>,
    pub(crate) operands: Vec<Operand<'a>>,
}

impl<'a> Body<'a> {
    /// Moves all into lists of just the right size. Lists that each grew by doubling would touch far more memory.
    pub(crate) fn take_fitted(&mut self) -> Body<'a> {
        Body {
            statements: self.statements.drain(..).collect(),
            variables: self.variables.drain(..).collect(),
            operands: self.operands.drain(..).collect(),
        }
    }

    pub fn operands(&self, instruction: &Instruction<'a>) -> &[Operand<'a>] {
        &self.operands[instruction.operands.start as usize..instruction.operands.end as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
}

#[derive(Debug, Clone)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub space: Space,
    /// The element type without its dot, such as `b32`.
    pub ty: &'a str,
    pub align: u32,
    /// Width of a `.v2` or `.v4` variable, else 1.
    pub vector: u32,
    /// Array length over all dimensions: `None` for a scalar, 0 when left open.
    pub length: Option<u64>,
    /// The N of `%r<N>`.
    pub family: Option<u32>,
    pub is_extern: bool,
    /// A parameter marked `.ptr`.
    pub is_pointer: bool,
    pub init: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    /// Index into [`Body::variables`].
    Declare(u32),
    /// The labels of a `.branchtargets` list, which the preceding label names.
    BranchTargets(Vec<&'a str>),
    Loc(Loc<'a>),
    Instruction(Instruction<'a>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug)]
pub struct Loc<'a> {
    pub place: Place,
    /// Label of the inlined function's name, and where it was inlined.
    pub inlined: Option<(&'a str, Place)>,
}

#[derive(Debug)]
pub struct Instruction<'a> {
    /// With all its qualifiers, such as `ld.global.u32`.
    pub opcode: &'a str,
    pub guard: Option<&'a str>,
    pub guard_negated: bool,
    pub line: u32,
    pub(crate) operands: Range<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand<'a> {
    Name(&'a str),
    /// `!p`, or `-r` in video instructions.
    Negated(&'a str),
    /// `name+8`
    Offset(&'a str, i64),
    /// `generic(name)+8`, in an initialiser.
    Generic(&'a str, i64),
    /// `0xFF00(generic(name))`: the masked byte of an address, in an initialiser.
    Masked(u64, Box<Operand<'a>>),
    Int(i64),
    F32(u32),
    F64(u64),
    /// `[name+8]`, or `[8]` with an empty name.
    Address(&'a str, i64),
    /// `[a, b]`, as textures and tensor copies take.
    Indexed(Box<[Operand<'a>]>),
    /// `{a, b}`
    Vector(Box<[Operand<'a>]>),
    /// `(a, b)`
    List(Box<[Operand<'a>]>),
    /// `a|b`
    Pair(Box<[Operand<'a>; 2]>),
}
