//! Runs one thread of the original alone. Whatever it asks of memory or of other threads, the record answers.

use crate::Step;
use crate::coverage::Visits;
use crate::matching::{Cursor, Unmatched, Versions, Wanted, describe, whole_block_barrier};
use crate::record::{ThreadRecord, is_private, normalise};
use crate::stack::{self, Stack};
use smallvec::SmallVec;
use syncwise_ir::eval::eval;
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{
    Alu, BarrierKind, Block, Collective, Inst, IntOp, Op, Space, Special, Terminator, Value, mask,
};
use syncwise_sim::Launch;

/// What all the threads of one launch share.
pub(crate) struct Setting<'a> {
    pub versions: &'a Versions<'a>,
    pub launch: &'a Launch,
    /// Of each object of the original.
    pub addresses: &'a [u64],
    pub specials: &'a [(Special, u64)],
}

/// What the threads of one launch add to.
pub(crate) struct Progress {
    pub visits: Visits,
    /// Instructions that may still run.
    pub fuel: u64,
    pub divided_by_zero: bool,
}

/// An instruction in one trip of each loop around it. Occasions sort as a thread would meet them.
pub(crate) type Occasion = SmallVec<[(u32, u32); 4]>;

/// Why a thread does not go on by itself.
pub(crate) enum Pause {
    Exited,
    /// It needs the result of a vote, which is worked out from the original's own threads.
    Votes {
        inst: Value,
        lanes: u32,
        is_aye: bool,
    },
    /// It made a collective call with this mask, where the patched thread's may be narrower.
    Called {
        inst: Value,
        lanes: u32,
        patched_lanes: u32,
    },
    /// The patched thread does something else here. `None` stands for a thread's end.
    Differs {
        original: Option<Step>,
        patched: Option<Step>,
    },
}

pub(crate) struct Thread<'a> {
    setting: &'a Setting<'a>,
    block_index: [u32; 3],
    number: u32,
    cursor: Cursor<'a>,
    values: Vec<u64>,
    stack: Stack,
    trips: Vec<u32>,
    block: Block,
    /// The place of the next instruction in its block.
    next: usize,
    /// Those of the latest step.
    results: &'a [u64],
}

fn unflatten(number: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [number % x, number / x % y, number / x / y]
}

impl<'a> Thread<'a> {
    pub fn new(
        setting: &'a Setting<'a>,
        block_index: [u32; 3],
        number: u32,
        record: &'a ThreadRecord,
    ) -> Thread<'a> {
        let kernel = setting.versions.original;
        Thread {
            setting,
            block_index,
            number,
            cursor: Cursor::new(setting.versions, record),
            values: vec![0; kernel.function.insts.len()],
            stack: Stack::default(),
            trips: vec![0; kernel.cfg.loops.len()],
            block: Block::ENTRY,
            next: 0,
            results: &[],
        }
    }

    /// The occasion of the instruction that it paused at.
    pub fn occasion(&self) -> Occasion {
        let cfg = &self.setting.versions.original.cfg;
        let trips = cfg
            .loops_around(self.block)
            .map(|id| (cfg.loops[id].header.0, self.trips[id]));
        let mut occasion: Occasion = std::iter::once((self.block.0, self.next as u32))
            .chain(trips)
            .collect();
        occasion.reverse();
        occasion
    }

    /// Gives a vote its result.
    pub fn answer(&mut self, vote: Value, result: u64) {
        let function = &self.setting.versions.original.function;
        self.values[vote.index()] = result;
        for (_, part) in function.results(vote) {
            self.values[part.index()] = result;
            self.next += 1;
        }
    }

    pub fn run(&mut self, progress: &mut Progress) -> Pause {
        let function = &self.setting.versions.original.function;
        loop {
            let data = &function[self.block];
            while let Some(&value) = data.insts.get(self.next) {
                self.next += 1;
                if let Some(pause) = self.execute(value, &function[value], progress) {
                    return pause;
                }
            }
            let stop = |action: &str| {
                Some(Step {
                    pos: data.end_pos,
                    action: action.into(),
                })
            };
            progress.fuel = progress.fuel.saturating_sub(data.insts.len() as u64 + 1);
            let target = match data.end {
                _ if progress.fuel == 0 => {
                    return Pause::Differs {
                        original: stop("never stops"),
                        patched: None,
                    };
                }
                Terminator::Jump(target) => target,
                Terminator::Branch(condition, [yes, no]) => {
                    if self.values[condition.index()] & 1 == 1 {
                        yes
                    } else {
                        no
                    }
                }
                Terminator::Trap => {
                    return Pause::Differs {
                        original: stop("traps"),
                        patched: self.cursor.leftover(),
                    };
                }
                Terminator::Exit => {
                    return self
                        .cursor
                        .leftover()
                        .map_or(Pause::Exited, |step| Pause::Differs {
                            original: None,
                            patched: Some(step),
                        });
                }
            };
            progress.visits.enter(target);
            self.enter(target);
        }
    }

    fn enter(&mut self, target: Block) {
        let kernel = self.setting.versions.original;
        let function = &kernel.function;
        if let Some(id) = kernel.cfg.loop_headed_by(target) {
            self.trips[id] = if target <= self.block {
                self.trips[id] + 1
            } else {
                0
            };
        }
        let slot = function[target]
            .preds
            .iter()
            .position(|&pred| pred == self.block)
            .unwrap_or(0);
        // The phis take their values all at once.
        let incoming: SmallVec<[u64; 16]> = function
            .phis(target)
            .map(|phi| self.values[function[phi].args[slot].index()])
            .collect();
        for (phi, &bits) in function.phis(target).zip(&incoming) {
            self.values[phi.index()] = bits;
        }
        (self.block, self.next) = (target, incoming.len());
    }

    fn execute(&mut self, value: Value, inst: &Inst, progress: &mut Progress) -> Option<Pause> {
        let operand = |place: usize| {
            inst.args
                .get(place)
                .map_or(0, |arg| self.values[arg.index()])
        };
        self.values[value.index()] = match inst.op {
            Op::Const(bits) => bits,
            Op::Alu(alu) => {
                progress.divided_by_zero |=
                    matches!(alu, Alu::Int(IntOp::Div | IntOp::Rem, _)) && operand(1) == 0;
                eval(alu, [0, 1, 2, 3].map(operand))
            }
            Op::Address(object) => self.setting.addresses[object.index()],
            Op::Param { index, offset } => {
                self.parameter(index.into(), offset, 8) & mask(inst.bits)
            }
            Op::Special(special) if inst.op.is_pure() => self.special(special),
            Op::MapShared => {
                operand(0) & !(0xff << RANK_SHIFT) | (operand(1) + 1).min(0xff) << RANK_SHIFT
            }
            Op::Result(number) => self.results.get(usize::from(number)).copied().unwrap_or(0),
            Op::Load(access) if is_private(operand(0)) => {
                self.load_private(operand(0), access.bytes)
            }
            Op::Store(access) if is_private(operand(0)) => {
                let [address, bits] = [0, 1].map(operand);
                self.stack.store(address, access.bytes, bits);
                0
            }
            _ => return self.take_step(value, inst),
        };
        None
    }

    fn take_step(&mut self, value: Value, inst: &Inst) -> Option<Pause> {
        let Versions {
            original,
            patched,
            allowances,
            ..
        } = self.setting.versions;
        let mut operands: Vec<u64> = inst
            .args
            .iter()
            .map(|arg| self.values[arg.index()])
            .collect();
        if inst.op == Op::Printf {
            operands = self
                .stack
                .printed(patched, operands[0], operands[1])
                .unwrap_or(operands);
        }
        normalise(inst.op, &mut operands);
        let event = match self.cursor.take(&Wanted {
            inst: value,
            operands: &operands,
        }) {
            Ok(event) => event?,
            Err(Unmatched(patched)) => {
                return Some(Pause::Differs {
                    original: Some(describe(original, value, &operands)),
                    patched,
                });
            }
        };
        self.results = event.results;
        self.values[value.index()] = event.results.first().copied().unwrap_or(0);

        let is_block_vote =
            whole_block_barrier(inst.op, &operands).is_some_and(|kind| kind != BarrierKind::Sync);
        match (inst.op, patched.function[event.inst].op) {
            _ if is_block_vote => Some(Pause::Votes {
                inst: value,
                lanes: u32::MAX,
                is_aye: operands[2] != 0,
            }),
            (Op::Warp(Collective::Ballot), _) => Some(Pause::Votes {
                inst: value,
                lanes: operands[0] as u32,
                is_aye: operands[1] != 0,
            }),
            (Op::Warp(_), Op::Warp(_)) if allowances.narrower_masks => Some(Pause::Called {
                inst: value,
                lanes: operands[0] as u32,
                patched_lanes: event.operands[0] as u32,
            }),
            _ => None,
        }
    }

    fn parameter(&self, index: usize, offset: u32, bytes: u8) -> u64 {
        let given = self.setting.launch.params.get(index);
        given.map_or(0, |given| stack::read(given, offset as usize, bytes))
    }

    fn load_private(&self, address: u64, bytes: u8) -> u64 {
        if Space::of(address) == Space::Local {
            return self.stack.load(address, bytes);
        }
        let (params, offset) = (&self.setting.versions.original.params, address as u32);
        let index = params.iter().rposition(|param| param.offset <= offset);
        index.map_or(0, |index| {
            self.parameter(index, offset - params[index].offset, bytes)
        })
    }

    fn special(&self, special: Special) -> u64 {
        let launch = self.setting.launch;
        let in_cluster = [0, 1, 2].map(|axis| self.block_index[axis] % launch.cluster[axis]);
        let along = |axis: u8, extents: [u32; 3]| extents[usize::from(axis)];
        u64::from(match special {
            Special::ThreadIdx(axis) => along(axis, unflatten(self.number, launch.block)),
            Special::BlockDim(axis) => along(axis, launch.block),
            Special::BlockIdx(axis) => along(axis, self.block_index),
            Special::GridDim(axis) => along(axis, launch.grid),
            Special::ClusterIdx(axis) => {
                along(axis, self.block_index) / along(axis, launch.cluster)
            }
            Special::BlockInCluster(axis) => along(axis, in_cluster),
            Special::ClusterRank => {
                in_cluster[0]
                    + launch.cluster[0] * (in_cluster[1] + launch.cluster[1] * in_cluster[2])
            }
            Special::Lane => self.number % 32,
            Special::Warp => self.number / 32,
            // The others are the same for the whole launch.
            _ => {
                let recorded = self
                    .setting
                    .specials
                    .iter()
                    .find(|(known, _)| *known == special);
                return recorded.map_or(0, |(_, bits)| *bits);
            }
        })
    }
}
