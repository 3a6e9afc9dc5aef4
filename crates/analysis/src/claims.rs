//! Every fact that the analysis derives, stated so that a run can be checked against it.

use crate::form::Fidelity;
use crate::proof::{Analysis, Proof};
use crate::protocol::is_part_of_protocol;
use crate::shape::{Family, Layout};
use crate::threads::{Agreement, ThreadSet};
use crate::uniformity::Uniformity;
use std::rc::Rc;
use syncwise_ir::{Block, Interval, Matrix, Op, Rule, Value};

/// Which threads share something, when they are in the same iteration of each loop around it.
#[derive(Debug, Clone)]
pub enum Sharing {
    Grid,
    Cluster,
    Block,
    /// For each thread of a block, the first of its class.
    Classes(Rc<[u16]>),
    /// For each lane of any warp, the first lane of its class.
    Lanes(Rc<[u16]>),
    Nobody,
}

/// A value is a known part, which depends on the thread, plus a rest.
#[derive(Debug, Clone)]
pub struct ValueClaim {
    /// Words are read as signed, and narrower values as unsigned.
    pub range: Interval,
    constant: i64,
    table: Option<Rc<[i64]>>,
    /// Whether the sum holds as integers, and not only in the value's bits.
    pub is_exact: bool,
    /// It is not derived: the host guarantees it, or the kernel tests it before any site.
    pub is_given: bool,
    pub rest_sharing: Sharing,
    pub rest_range: Interval,
    /// The rest is a multiple of this. With 0, there is none.
    pub rest_factor: u64,
    pub rest_is_multiple_of_block_width: bool,
}

impl ValueClaim {
    pub fn known_part(&self, thread: usize) -> i64 {
        let entry = self
            .table
            .as_ref()
            .map_or(0, |table| table[index_in(table.len(), thread)]);
        self.constant.wrapping_add(entry)
    }
}

#[derive(Debug, Clone)]
pub struct BlockClaim {
    reach: ThreadSet,
    /// Threads that run the block together or not at all, unless the launch traps.
    pub together: Sharing,
}

impl BlockClaim {
    /// The lanes of a warp that may run the block.
    pub fn reach(&self, warp: usize) -> u32 {
        self.reach.0.get(warp).copied().unwrap_or(self.reach.0[0])
    }
}

/// A table over 32 lanes serves every warp.
fn index_in(length: usize, thread: usize) -> usize {
    if length == 32 { thread % 32 } else { thread }
}

/// The kinds of site that are proved together.
#[derive(PartialEq, Eq)]
enum Protocol {
    Barriers,
    ClusterBarrier,
    Registers,
}

fn protocol_of(op: Op) -> Option<Protocol> {
    match op {
        Op::Barrier(_) => Some(Protocol::Barriers),
        Op::ClusterArrive { .. } | Op::ClusterWait { .. } => Some(Protocol::ClusterBarrier),
        Op::Matrix(Matrix::SetRegisters { .. }) => Some(Protocol::Registers),
        _ => None,
    }
}

pub struct Claims<'a>(Uniformity<'a>);

impl Analysis<'_> {
    /// The facts for one block shape, under the family that a proof used for it, or else for that shape alone.
    pub fn claims(&self, proof: &Proof, block: [u32; 3]) -> Claims<'_> {
        let used = proof
            .requires
            .0
            .iter()
            .copied()
            .find(|family| family.admits(block));
        let values: Vec<Value> = self.kernel.function.values().collect();
        Claims(Uniformity::solve(
            self,
            used.unwrap_or(Family::of(Layout::Exact(block))),
            &values,
        ))
    }
}

impl Claims<'_> {
    pub fn value(&mut self, value: Value) -> ValueClaim {
        let form = self.0.form(value).clone();
        let rest = crate::form::Form {
            terms: form.terms,
            ..Default::default()
        };
        let agreement = self
            .0
            .terms_agreement(&rest.terms, self.0.kernel.function[value].block);
        let multiple = self.0.terms_multiple(&rest.terms);
        ValueClaim {
            range: self.0.ranges.of(value),
            constant: form.constant,
            table: form.table.map(|table| self.0.threads.table(table).clone()),
            is_exact: self.0.fidelity[value] == Fidelity::Exact,
            is_given: self.0.analysis.fact(value).is_some()
                || self
                    .0
                    .analysis
                    .premises
                    .iter()
                    .any(|premise| premise.parameter == value),
            rest_sharing: self.sharing(agreement),
            rest_range: self.0.range(&rest),
            rest_factor: multiple.factor,
            rest_is_multiple_of_block_width: multiple.of_block_width,
        }
    }

    /// Who agrees on a value where a block uses it, and its range there.
    pub fn operand(&mut self, value: Value, user: Block) -> (Sharing, Interval) {
        let agreement = self.0.agreement(value, user);
        (
            self.sharing(agreement),
            self.0.ranges.at(&self.0.kernel.cfg, value, user),
        )
    }

    pub fn block(&self, block: Block) -> BlockClaim {
        BlockClaim {
            reach: self.0.reach[block].clone(),
            together: self.sharing(self.0.together[block]),
        }
    }

    /// The instructions that are not proved. A doubt about a protocol or a wait extends to all of its parts.
    pub fn doubted(&mut self) -> Vec<Value> {
        let (analysis, function) = (self.0.analysis, &self.0.kernel.function);
        let mut doubted = Vec::new();
        for doubt in self.0.doubts() {
            let protocol = protocol_of(function[doubt.site].op);
            doubted.push(doubt.site);
            if doubt.is_of_protocol {
                let parts = function.values();
                doubted.extend(parts.filter(|&site| is_part_of_protocol(function[site].op)));
            }
            if protocol.is_some() && matches!(doubt.rule, Rule::BarrierMismatch | Rule::Deadlock) {
                doubted.extend(
                    analysis
                        .meetings
                        .iter()
                        .filter(|&&site| protocol_of(function[site].op) == protocol),
                );
            }
            for wait in analysis.waits.iter().filter(|wait| wait.site == doubt.site) {
                let blocks = self.0.kernel.cfg.loops[wait.waiting_loop].blocks();
                doubted.extend(blocks.flat_map(|block| &function[block].insts));
            }
        }
        doubted
    }

    /// The instructions that a proof of the kernel's protocol takes not to overflow.
    pub fn protocol_arithmetic(&self) -> &[Value] {
        match self.0.family.layout {
            Layout::Exact(shape) => self.0.analysis.protocol_arithmetic(shape),
            _ => &[],
        }
    }

    fn sharing(&self, agreement: Agreement) -> Sharing {
        let threads = &self.0.threads;
        match threads.classes(agreement) {
            None if agreement == Agreement::GRID => Sharing::Grid,
            None if agreement == Agreement::CLUSTER => Sharing::Cluster,
            None => Sharing::Block,
            Some(_) if agreement == threads.nobody => Sharing::Nobody,
            Some(classes) if threads.is_whole_block => Sharing::Classes(classes.clone()),
            Some(classes) => Sharing::Lanes(classes.clone()),
        }
    }
}
