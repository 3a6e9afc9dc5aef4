//! Instructions in blocks. See [`crate::verify`] for the invariants.

use crate::{Alu, Op, Pos};
use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

/// An instruction, and the value that it defines.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(pub u32);
entity_impl!(Block, "b");

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Block {
    pub const ENTRY: Block = Block(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type Args = SmallVec<[Value; 4]>;

#[derive(Debug, Clone)]
pub struct Inst {
    pub op: Op,
    pub args: Args,
    /// Width of the result: 1 for a predicate, 0 for no result or several.
    pub bits: u8,
    pub block: Block,
    pub pos: Pos,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Terminator {
    Jump(Block),
    /// The first target is taken when the condition holds.
    Branch(Value, [Block; 2]),
    #[default]
    Exit,
    Trap,
}

impl Terminator {
    #[inline]
    pub fn successors(&self) -> &[Block] {
        match self {
            Terminator::Jump(target) => std::slice::from_ref(target),
            Terminator::Branch(_, targets) => targets,
            Terminator::Exit | Terminator::Trap => &[],
        }
    }

    pub(crate) fn successors_mut(&mut self) -> &mut [Block] {
        match self {
            Terminator::Jump(target) => std::slice::from_mut(target),
            Terminator::Branch(_, targets) => targets,
            Terminator::Exit | Terminator::Trap => &mut [],
        }
    }

    #[inline]
    pub fn condition(&self) -> Option<Value> {
        match self {
            Terminator::Branch(condition, _) => Some(*condition),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct BlockData {
    pub insts: Vec<Value>,
    pub preds: SmallVec<[Block; 2]>,
    pub end: Terminator,
    pub end_pos: Pos,
}

#[derive(Debug, Clone, Default)]
pub struct Function {
    pub insts: PrimaryMap<Value, Inst>,
    pub blocks: PrimaryMap<Block, BlockData>,
}

impl Function {
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        self.blocks.keys()
    }

    /// Every instruction in layout order, so a definition precedes its uses except in a loop's phis.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> {
        self.blocks
            .values()
            .flat_map(|block| block.insts.iter().copied())
    }

    pub fn phis(&self, block: Block) -> impl Iterator<Item = Value> {
        self[block]
            .insts
            .iter()
            .copied()
            .take_while(|&value| self[value].op == Op::Phi)
    }

    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    #[inline]
    pub fn alu(&self, value: Value) -> Option<(Alu, &[Value])> {
        match self[value].op {
            Op::Alu(alu) => Some((alu, &self[value].args)),
            _ => None,
        }
    }

    /// The used results of an instruction that has several, with their numbers.
    pub fn results(&self, value: Value) -> impl Iterator<Item = (usize, Value)> {
        let following = (value.0 + 1..self.insts.len() as u32).map(Value);
        following.map_while(move |next| match self[next].op {
            Op::Result(number) if self[next].args[0] == value => Some((number.into(), next)),
            _ => None,
        })
    }

    /// The instruction that computes a value: itself, unless it is one of several results.
    #[inline]
    pub fn producer(&self, value: Value) -> Value {
        if matches!(self[value].op, Op::Result(_)) {
            self[value].args[0]
        } else {
            value
        }
    }

    pub(crate) fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    /// Adds an instruction that no block lists yet.
    pub(crate) fn create(
        &mut self,
        block: Block,
        op: Op,
        args: &[Value],
        bits: u8,
        pos: Pos,
    ) -> Value {
        self.insts.push(Inst {
            op,
            args: Args::from_slice(args),
            bits,
            block,
            pos,
        })
    }

    pub(crate) fn append(
        &mut self,
        block: Block,
        op: Op,
        args: &[Value],
        bits: u8,
        pos: Pos,
    ) -> Value {
        let value = self.create(block, op, args, bits, pos);
        self[block].insts.push(value);
        value
    }
}

impl Index<Value> for Function {
    type Output = Inst;
    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

impl IndexMut<Value> for Function {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.insts[value]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;
    #[inline]
    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Function {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block]
    }
}
