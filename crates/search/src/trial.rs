//! One guess at a launch, and what became of it.

use crate::Request;
use crate::inputs::{Inputs, Role, Slot};
use syncwise_ir::eval::from_f64;
use syncwise_ir::{Block, Rounding, Rule, Terminator, Ty};
use syncwise_sim::{
    Buffer, Executable, Fault, Fill, Launch, Note, Options, Outcome, buffer_address,
};

/// Buffers grow on demand, up to this.
const ROOMY: u64 = 1 << 36;
const ROOMY_SHARED: u32 = 227 << 10;

/// For a buffer, the value of its slot picks one of these.
pub(crate) mod contents {
    pub const ZEROS: i64 = 0;
    pub const ONES: i64 = 1;
    pub const COUNTING: i64 = 2;
    pub const SMALL: i64 = 3;
    pub const VARIED: i64 = 4;
    pub const NULL: i64 = 5;
    /// Counts down from the last thread's number.
    pub const REVERSED: i64 = 6;
    /// This and the following pick one of the slot's ramps.
    pub const RAMP: i64 = 7;
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Guess {
    pub block: [u32; 3],
    pub grid: [u32; 3],
    /// One for each slot.
    pub values: Vec<i64>,
}

impl Guess {
    pub fn with(&self, slot: usize, value: i64) -> Guess {
        let mut guess = self.clone();
        guess.values[slot] = value;
        guess
    }
}

pub(crate) struct Trial {
    pub guess: Guess,
    /// With buffers and shared memory cut to what was used.
    pub launch: Launch,
    pub outcome: Outcome,
    pub faults: Vec<Fault>,
    pub waiting: Vec<Note>,
    pub limit: u64,
    pub steps: u64,
    /// The host would never make this launch: it fails an assertion, divides by zero, leaves an array, or
    /// hangs on a schedule that we made up.
    pub is_void: bool,
    /// It left global memory, which speaks against our arguments and not against the block's shape.
    pub has_unfit_sizes: bool,
    pub reached: Vec<bool>,
}

pub(crate) struct Bench<'a> {
    pub request: &'a Request<'a>,
    pub inputs: Inputs,
    pub executable: Executable<'a>,
    pub cluster: [u32; 3],
}

fn fill(kind: i64, slot: &Slot, seed: u64, threads: u32) -> Fill {
    let ty = if let Role::Buffer(ty) = slot.role {
        ty
    } else {
        Ty::U32
    };
    if let Some(&[start, step]) = usize::try_from(kind - contents::RAMP)
        .ok()
        .and_then(|ramp| slot.ramps.get(ramp))
    {
        return Fill::Steps { ty, start, step };
    }
    match kind {
        contents::REVERSED => Fill::Steps {
            ty,
            start: f64::from(threads) - 1.0,
            step: -1.0,
        },
        contents::ONES => Fill::Steps {
            ty,
            start: 1.0,
            step: 0.0,
        },
        contents::COUNTING => Fill::Steps {
            ty,
            start: 0.0,
            step: 1.0,
        },
        contents::SMALL => Fill::Random {
            ty,
            low: 0.0,
            high: 4.0,
            seed,
        },
        contents::VARIED if ty.is_float() => Fill::Random {
            ty,
            low: -1.0,
            high: 1.0,
            seed,
        },
        contents::VARIED => Fill::Random {
            ty,
            low: 0.0,
            high: 100.0,
            seed,
        },
        _ => Fill::Zeros,
    }
}

impl Bench<'_> {
    fn launch(&self, guess: &Guess) -> Launch {
        let kernel = self.request.kernel;
        let mut params: Vec<Vec<u8>> = kernel
            .params
            .iter()
            .map(|param| vec![0; param.bytes as usize])
            .collect();
        let mut buffers = Vec::new();
        let mut slots: Vec<_> = self.inputs.slots.iter().zip(&guess.values).collect();
        // Where fields overlap, the wider one is the real one, and is written last.
        slots.sort_by_key(|(slot, _)| (slot.bits, slot.index, slot.offset));
        for (slot, &value) in slots {
            let bits = match slot.role {
                Role::Buffer(_) | Role::Counter if value == contents::NULL => 0,
                Role::Buffer(_) | Role::Counter => {
                    let fill = fill(
                        value,
                        slot,
                        buffers.len() as u64,
                        guess.block.iter().product(),
                    );
                    buffers.push(Buffer { bytes: ROOMY, fill });
                    buffer_address(buffers.len() - 1)
                }
                Role::Float(ty) => from_f64(value as f64, ty, Rounding::Nearest, false),
                _ => value as u64,
            };
            let bytes = params[usize::from(slot.index)]
                .iter_mut()
                .skip(slot.offset as usize)
                .take(slot.bits.div_ceil(8).into());
            bytes
                .zip(bits.to_le_bytes())
                .for_each(|(to, byte)| *to = byte);
        }
        let cluster = self.cluster;
        let has_dynamic = kernel.objects.iter().any(|object| object.is_dynamic);
        let grid = [0, 1, 2].map(|axis| guess.grid[axis].next_multiple_of(cluster[axis].max(1)));
        Launch {
            grid,
            block: guess.block,
            variables: Vec::new(),
            cluster,
            dynamic_shared: if has_dynamic { ROOMY_SHARED } else { 0 },
            params,
            buffers,
        }
    }

    /// Whether the kernel works across a cluster whose shape only the host knows.
    pub fn guesses_cluster(&self) -> bool {
        let crosses_blocks = |op| {
            matches!(
                op,
                syncwise_ir::Op::MapShared | syncwise_ir::Op::ClusterWait { .. }
            )
        };
        self.request.kernel.required_cluster.is_none()
            && self.request.kernel.ops().any(crosses_blocks)
    }

    /// Whether the blocks of such a cluster also take their work from a struct, whose fields the host fits to each other.
    fn guesses_schedule(&self) -> bool {
        let is_field = |slot: &usize| {
            self.request.kernel.params[usize::from(self.inputs.slots[*slot].index)]
                .ty
                .is_none()
        };
        self.guesses_cluster() && self.slots_with(&[Role::Size]).filter(is_field).count() > 1
    }

    /// Settles on the first cluster with the fewest faults in a round launch, or else on the usual pair of blocks.
    pub fn choose_cluster(&mut self, block: [u32; 3]) {
        let guess = self.without_optional(&self.round_guess(block, [1; 3]));
        let may_be_alone = self
            .request
            .kernel
            .ops()
            .any(|op| matches!(op, syncwise_ir::Op::Async(_)));
        let mut best = (usize::MAX, [2, 1, 1]);
        for cluster in [
            [2, 1, 1],
            [1, 1, 1],
            [1, 2, 1],
            [2, 2, 1],
            [4, 1, 1],
            [4, 2, 1],
            [2, 4, 1],
            [8, 1, 1],
        ] {
            if best.0 > 0 && (may_be_alone || cluster != [1; 3]) {
                self.cluster = cluster;
                let trial = self.run(&guess, 16 * self.request.budget);
                if !trial.is_void && trial.faults.len() < best.0 {
                    best = (trial.faults.len(), cluster);
                }
            }
        }
        self.cluster = best.1;
    }

    pub fn is_admitted(&self, guess: &Guess) -> bool {
        let whole = |index: usize| {
            self.inputs
                .slot_of
                .get(&(index as u16, 0))
                .map(|&slot| guess.values[slot])
        };
        (self.request.admits)(
            &(0..self.request.kernel.params.len())
                .map(whole)
                .collect::<Vec<_>>(),
            guess.block,
        )
    }

    pub fn run(&self, guess: &Guess, limit: u64) -> Trial {
        let (mut launch, function) = (self.launch(guess), &self.request.kernel.function);
        let mut reached = vec![false; function.blocks.len()];
        if launch.check(self.request.kernel).is_err() || !self.is_admitted(guess) {
            return Trial {
                guess: guess.clone(),
                launch,
                outcome: Outcome::Trap,
                faults: Vec::new(),
                waiting: Vec::new(),
                limit,
                steps: 0,
                is_void: true,
                has_unfit_sizes: false,
                reached,
            };
        }
        let run = self.executable.run(
            &launch,
            Options {
                max_steps: limit,
                max_bytes: 1 << 28,
                ..Options::default()
            },
        );
        for (index, buffer) in launch.buffers.iter_mut().enumerate() {
            buffer.bytes = run.extent(index).max(1024);
        }
        if !self
            .request
            .kernel
            .ops()
            .any(|op| op == syncwise_ir::Op::Special(syncwise_ir::Special::DynamicSharedBytes))
        {
            launch.dynamic_shared = run.dynamic_shared.next_multiple_of(16);
        }
        for block in function.block_ids() {
            let follows = |pred: &Block| {
                reached[pred.index()] && matches!(function[*pred].end, Terminator::Jump(_))
            };
            reached[block.index()] = block == Block::ENTRY
                || run.taken[block.index()]
                || function[block].preds.iter().any(follows);
        }
        let touched = run.bytes_used();

        let is_void = matches!(run.outcome, Outcome::Trap | Outcome::MemoryFault)
            || run.divided_by_zero
            || (run.outcome == Outcome::Hang && self.guesses_schedule())
            || run
                .faults
                .iter()
                .any(|fault| fault.rule == Rule::OutOfBounds);

        let leaves_buffer = |fault: &Fault| {
            let (inst, kernel) = (&function[fault.site], self.request.kernel);
            fault.rule == Rule::OutOfBounds
                && inst.op.access().is_some()
                && kernel.pointers.object(inst.args[0]).is_none()
        };
        let has_unfit_sizes = run.faults.iter().any(leaves_buffer);
        let faults = run
            .faults
            .into_iter()
            .filter(|fault| !is_void && !self.is_our_doing(fault, guess))
            .collect();
        // Making pages and starting warps cost time too.
        let steps =
            run.steps + touched / 12 + u64::from(guess.block.iter().product::<u32>()) * 8 + 500;
        Trial {
            guess: guess.clone(),
            launch,
            outcome: run.outcome,
            faults,
            waiting: run.waiting,
            limit,
            steps,
            is_void,
            has_unfit_sizes,
            reached,
        }
    }
}
