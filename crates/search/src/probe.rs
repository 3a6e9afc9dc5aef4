//! Evaluates one value for one thread without running the kernel, to solve for sizes and to read strides off addresses.

use crate::inputs::Inputs;
use rustc_hash::FxHashMap;
use syncwise_ir::{Kernel, Op, Special, Value, eval::eval, mask};

const MAX_DEPTH: u32 = 48;

pub(crate) struct Probe<'a> {
    pub kernel: &'a Kernel,
    pub inputs: &'a Inputs,
    pub scalars: &'a [i64],
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub thread: [u32; 3],
    pub block_index: [u32; 3],
}

impl Probe<'_> {
    /// The value on the first trip of each loop or, with `is_later`, the second. Memory reads as zero.
    pub fn value(&self, value: Value, is_later: bool) -> Option<u64> {
        self.visit(value, is_later, &mut FxHashMap::default(), 0)
    }

    fn visit(
        &self,
        value: Value,
        is_later: bool,
        known: &mut FxHashMap<(Value, bool), Option<u64>>,
        depth: u32,
    ) -> Option<u64> {
        let inst = &self.kernel.function[value];
        if let Some(&result) = known.get(&(value, is_later)) {
            return result;
        }
        let result = match inst.op {
            _ if depth > MAX_DEPTH => None,
            _ if let Some(slot) = self.inputs.slot(value) => {
                Some(self.scalars[slot] as u64 & mask(inst.bits))
            }
            Op::Const(bits) => Some(bits),
            Op::Address(object) => Some(self.kernel.objects[object.index()].address),
            Op::Special(special) => Some(u64::from(match special {
                Special::ThreadIdx(axis) => self.thread[usize::from(axis)],
                Special::BlockDim(axis) => self.block[usize::from(axis)],
                Special::BlockIdx(axis) => self.block_index[usize::from(axis)],
                Special::GridDim(axis) => self.grid[usize::from(axis)],
                Special::Lane => self.thread[0] % 32,
                _ => 0,
            })),
            Op::Phi => {
                let goes_round = is_later && self.kernel.cfg.loop_headed_by(inst.block).is_some();
                self.visit(
                    inst.args[usize::from(goes_round)],
                    is_later && !goes_round,
                    known,
                    depth + 1,
                )
            }
            Op::Alu(alu) => {
                let mut operands = [0; 4];
                let all = operands
                    .iter_mut()
                    .zip(&inst.args)
                    .try_for_each(|(operand, &arg)| {
                        self.visit(arg, is_later, known, depth + 1)
                            .map(|bits| *operand = bits)
                    });
                all.map(|()| eval(alu, operands))
            }
            Op::Result(0)
                if matches!(
                    self.kernel.function[inst.args[0]].op,
                    Op::Warp(syncwise_ir::Collective::Shuffle(_))
                ) =>
            {
                self.visit(
                    self.kernel.function[inst.args[0]].args[1],
                    is_later,
                    known,
                    depth + 1,
                )
            }
            _ => Some(0),
        };
        *known.entry((value, is_later)).or_insert(result)
    }
}
