//! Names the iteration that a thread is in, of all the loops around it.

use rustc_hash::FxHashMap;
use syncwise_ir::{Block, Cfg, LoopId};

/// Two threads have the same one when they are in the same iteration of each loop. The default is outside all loops.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Iteration(u32);

#[derive(Default)]
pub(crate) struct Iterations {
    /// For each iteration but the default, its innermost loop and the iteration around that loop.
    nests: Vec<(LoopId, Iteration)>,
    /// The iteration that starts when a thread in some iteration comes to a loop's header.
    following: FxHashMap<(Iteration, LoopId), Iteration>,
}

impl Iterations {
    fn nest(&self, iteration: Iteration) -> Option<(LoopId, Iteration)> {
        iteration
            .0
            .checked_sub(1)
            .map(|index| self.nests[index as usize])
    }

    pub fn on_entering(&mut self, cfg: &Cfg, mut current: Iteration, block: Block) -> Iteration {
        while let Some((_, outer)) = self
            .nest(current)
            .filter(|&(id, _)| !cfg.loops[id].contains(block))
        {
            current = outer;
        }
        let Some(entered) = cfg.loop_headed_by(block) else {
            return current;
        };
        let outer = match self.nest(current) {
            Some((id, outer)) if id == entered => outer,
            _ => current,
        };
        *self.following.entry((current, entered)).or_insert_with(|| {
            self.nests.push((entered, outer));
            Iteration(self.nests.len() as u32)
        })
    }
}
