//! Appends to a new function, sharing constants and repeated pure computations.

use crate::cfg::Tree;
use crate::function::Args;
use crate::{Block, Function, Op, Pos, Terminator, Value, mask};
use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

pub(crate) struct Builder {
    pub function: Function,
    pub block: Block,
    pub pos: Pos,
    dominators: Tree,
    computed: FxHashMap<(Op, u8, Args), Value>,
}

impl Builder {
    /// With room for a copy of a function.
    pub fn like(model: &Function) -> Builder {
        let count = model.blocks.values().map(|block| block.insts.len()).sum();
        let mut builder = Builder {
            function: Function {
                insts: PrimaryMap::with_capacity(count),
                blocks: PrimaryMap::with_capacity(model.blocks.len()),
            },
            block: Block::ENTRY,
            pos: Pos::default(),
            dominators: Tree::default(),
            computed: FxHashMap::with_capacity_and_hasher(count / 2, Default::default()),
        };
        builder.add_block(&[]);
        builder
    }

    fn add_block(&mut self, preds: &[Block]) -> Block {
        let block = self.function.add_block();
        self.function[block].preds.extend_from_slice(preds);
        self.dominators.push(preds.iter().copied());
        block
    }

    pub fn end(&mut self, block: Block, end: Terminator) {
        self.function[block].end = end;
    }

    /// Ends the current block with a branch to two new ones.
    pub fn branch(&mut self, condition: Value) -> [Block; 2] {
        let here = self.block;
        let targets = [(); 2].map(|()| self.add_block(&[here]));
        self.end(here, Terminator::Branch(condition, targets));
        [here, targets[0], targets[1]]
            .into_iter()
            .for_each(|block| self.function[block].end_pos = self.pos);
        targets
    }

    /// Goes on in a new block that these open blocks jump to.
    pub fn join(&mut self, open: &[Block]) {
        self.block = self.add_block(open);
        open.iter()
            .for_each(|&block| self.end(block, Terminator::Jump(self.block)));
    }

    pub fn constant(&mut self, value: u64, bits: u8) -> Value {
        self.pure(Op::Const(value & mask(bits)), &[], bits)
    }

    pub fn append(&mut self, op: Op, args: &[Value], bits: u8) -> Value {
        self.function.append(self.block, op, args, bits, self.pos)
    }

    /// Reuses an equal instruction that dominates this point.
    pub fn pure(&mut self, op: Op, args: &[Value], bits: u8) -> Value {
        // Thread indices stay where the source reads them, so that reports can point there.
        let block = if matches!(op, Op::Const(_) | Op::Address(_) | Op::Param { .. }) {
            Block::ENTRY
        } else {
            self.block
        };
        let fresh = Value(self.function.insts.len() as u32);
        let known = self
            .computed
            .entry((op, bits, Args::from_slice(args)))
            .or_insert(fresh);
        if *known != fresh
            && self
                .dominators
                .is_ancestor(self.function[*known].block, block)
        {
            return *known;
        }
        *known = fresh;
        self.function.append(block, op, args, bits, self.pos)
    }
}
