//! The branches and loops that decide what a thread does to the protocol. All others are stepped over.

use super::actions::is_part_of_protocol;
use super::spin::Spin;
use crate::control::Control;
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use syncwise_ir::{Block, Kernel, LoopId, Mbarrier, Op, Value};

pub struct Skeleton<'a> {
    kernel: &'a Kernel,
    control: &'a Control,
    /// The blocks that a thread is followed into whenever it runs them.
    kept: EntitySet<Block>,
    branches: EntitySet<Block>,
    loops: Vec<bool>,
    spins: FxHashMap<LoopId, Spin>,
}

impl<'a> Skeleton<'a> {
    /// `more` are instructions to keep besides those of the protocol.
    pub fn new(kernel: &'a Kernel, control: &'a Control, more: &dyn Fn(Value) -> bool) -> Self {
        let (function, cfg) = (&kernel.function, &kernel.cfg);
        let mut skeleton = Skeleton {
            kernel,
            control,
            kept: EntitySet::new(),
            branches: EntitySet::new(),
            loops: vec![false; cfg.loops.len()],
            spins: FxHashMap::default(),
        };
        let sites: Vec<Value> = function
            .values()
            .filter(|&value| is_part_of_protocol(function[value].op) || more(value))
            .collect();
        for &site in &sites {
            match skeleton.spin_around(site, &sites) {
                Some((id, spin)) => {
                    skeleton.spins.insert(id, spin);
                    skeleton.keep(function[cfg.loops[id].header].preds[0]);
                }
                None => skeleton.keep(function[site].block),
            }
        }
        skeleton
    }

    fn spin_around(&self, site: Value, sites: &[Value]) -> Option<(LoopId, Spin)> {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        matches!(function[site].op, Op::Mbarrier(Mbarrier::Test { .. })).then_some(())?;
        let id = cfg.loop_of(function[site].block)?;
        let is_inside = |&&other: &&Value| cfg.loops[id].contains(function[other].block);
        (sites.iter().filter(is_inside).count() == 1).then_some(())?;
        Some((
            id,
            Spin::of(self.kernel, self.control, &cfg.loops[id], site)?,
        ))
    }

    pub fn keep(&mut self, block: Block) {
        let mut work = vec![block];
        while let Some(block) = work.pop() {
            if self.control.doomed[block] || !self.kept.insert(block) {
                continue;
            }
            self.branches
                .extend(self.control.deciders[block].iter().copied());
            work.extend(&self.control.deciders[block]);
            if let Some(id) = self.kernel.cfg.loop_of(block) {
                let this = &self.kernel.cfg.loops[id];
                self.loops[id] = true;
                work.extend([this.latch, self.kernel.function[this.header].preds[0]]);
            }
        }
    }

    pub fn follows_branch(&self, block: Block) -> bool {
        self.branches.contains(block)
    }

    pub fn follows_loop(&self, id: LoopId) -> bool {
        self.loops[id]
    }

    pub fn spin(&self, id: LoopId) -> Option<Spin> {
        self.spins.get(&id).copied()
    }

    pub fn spin_at(&self, block: Block) -> Option<Spin> {
        let mut around = self.kernel.cfg.loops_around(block);
        around.find_map(|id| self.spin(id))
    }

    /// Whether a thread is followed into a block whenever it runs it.
    pub fn visits(&self, block: Block) -> bool {
        let mut deciders = self.control.deciders[block].iter();
        let around = self.kernel.cfg.loop_of(block);
        deciders.all(|&decider| self.follows_branch(decider))
            && around.is_none_or(|id| self.follows_loop(id))
    }

    /// The outermost loop around a block that is stepped over.
    pub fn skipped_loop(&self, block: Block) -> Option<LoopId> {
        let around = self.kernel.cfg.loops_around(block);
        around.filter(|&id| !self.follows_loop(id)).last()
    }
}
