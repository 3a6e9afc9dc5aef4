//! Cuts a kernel into the phases between its block-wide barriers.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use syncwise_ir::{BarrierKind, Block, Kernel, Op, Value};

/// The barriers that may have come last, sorted. `None` is the kernel's start.
type Openers = SmallVec<[Option<Value>; 2]>;

/// Past this many, an access counts as coinciding with everything.
const MAX_OPENERS: usize = 32;

pub(crate) struct Phases(FxHashMap<Value, Openers>);

pub(crate) fn is_block_barrier(kernel: &Kernel, value: Value) -> bool {
    let inst = &kernel.function[value];
    matches!(inst.op, Op::Barrier(barrier) if barrier.kind != BarrierKind::Arrive)
        && kernel.function.constant(inst.args[1]) == Some(0)
}

impl Phases {
    /// Only the barriers that `is_kept` accepts count.
    pub fn new(kernel: &Kernel, is_kept: &dyn Fn(Value) -> bool) -> Phases {
        let function = &kernel.function;
        let opens = |value: Value| is_block_barrier(kernel, value) && is_kept(value);
        let mut at_start = openers_at_start(kernel, &opens);
        let mut phases = FxHashMap::default();
        for block in function.block_ids() {
            let mut openers = std::mem::take(&mut at_start[block]);
            for &value in &function[block].insts {
                let effects = function[value].op.effects();
                if opens(value) {
                    openers = smallvec![Some(value)];
                } else if effects.reads.or(effects.writes).is_some() {
                    phases.insert(value, openers.clone());
                }
            }
        }
        Phases(phases)
    }

    /// Whether two accesses may fall in one phase.
    pub fn may_coincide(&self, a: Value, b: Value) -> bool {
        let (a, b) = (&self.0[&a], &self.0[&b]);
        a.len().max(b.len()) > MAX_OPENERS || a.iter().any(|opener| b.contains(opener))
    }
}

fn openers_at_start(
    kernel: &Kernel,
    opens: &dyn Fn(Value) -> bool,
) -> SecondaryMap<Block, Openers> {
    let function = &kernel.function;
    let last_barrier = |block: Block| {
        function[block]
            .insts
            .iter()
            .copied()
            .rfind(|&value| opens(value))
    };
    let last_barriers: SecondaryMap<Block, _> = function
        .block_ids()
        .map(|block| (block, last_barrier(block)))
        .collect();
    let mut at_start = SecondaryMap::<Block, Openers>::new();
    at_start[Block::ENTRY].push(None);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in function.block_ids() {
            let at_end = match last_barriers[block] {
                Some(barrier) => smallvec![Some(barrier)],
                None => at_start[block].clone(),
            };
            for &next in function[block].end.successors() {
                let known = &mut at_start[next];
                for &opener in &at_end {
                    if let Err(place) = known.binary_search(&opener)
                        && known.len() <= MAX_OPENERS
                    {
                        known.insert(place, opener);
                        changed |= next <= block;
                    }
                }
            }
        }
    }
    at_start
}
