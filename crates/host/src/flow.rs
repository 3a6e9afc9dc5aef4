//! The order, dominators and loops of a function's blocks.
//!
//! Dominators follow Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".

use crate::gimple::Function;

const UNREACHED: usize = usize::MAX;

pub(crate) struct Flow {
    /// Reverse postorder.
    pub order: Vec<usize>,
    pub rank: Vec<usize>,
    pub predecessors: Vec<Vec<usize>>,
    dominators: Vec<usize>,
    /// Each loop has one entry. Otherwise nothing is concluded from the flow of control.
    pub is_reducible: bool,
}

fn reverse_postorder(function: &Function) -> Vec<usize> {
    let mut is_seen = vec![false; function.blocks.len()];
    is_seen[function.entry] = true;
    let (mut order, mut path) = (Vec::new(), vec![(function.entry, 0)]);
    while let Some((block, turn)) = path.pop() {
        let Some(&next) = function.blocks[block].successors.get(turn) else {
            order.push(block);
            continue;
        };
        path.push((block, turn + 1));
        if !std::mem::replace(&mut is_seen[next], true) {
            path.push((next, 0));
        }
    }
    order.reverse();
    order
}

impl Flow {
    pub fn new(function: &Function) -> Flow {
        let count = function.blocks.len();
        let mut flow = Flow {
            order: reverse_postorder(function),
            rank: vec![UNREACHED; count],
            predecessors: vec![Vec::new(); count],
            dominators: vec![UNREACHED; count],
            is_reducible: true,
        };
        for (rank, &block) in flow.order.iter().enumerate() {
            flow.rank[block] = rank;
            for &next in &function.blocks[block].successors {
                flow.predecessors[next].push(block);
            }
        }
        flow.dominators[function.entry] = function.entry;
        while flow.refine_dominators() {}
        flow.is_reducible = flow.order.iter().all(|&block| {
            flow.latches(block)
                .all(|latch| flow.common_dominator(block, latch) == block)
        });
        flow
    }

    fn refine_dominators(&mut self) -> bool {
        let mut changed = false;
        for rank in 1..self.order.len() {
            let block = self.order[rank];
            let dominator = self.predecessors[block]
                .iter()
                .copied()
                .filter(|&before| self.dominators[before] != UNREACHED)
                .reduce(|one, other| self.common_dominator(one, other))
                .unwrap_or(UNREACHED);
            changed |= std::mem::replace(&mut self.dominators[block], dominator) != dominator;
        }
        changed
    }

    fn common_dominator(&self, mut one: usize, mut other: usize) -> usize {
        while one != other {
            if self.rank[one] > self.rank[other] {
                one = self.dominators[one];
            } else {
                other = self.dominators[other];
            }
        }
        one
    }

    /// `None` for the entry.
    pub fn dominator(&self, block: usize) -> Option<usize> {
        Some(self.dominators[block]).filter(|&above| above != block && above != UNREACHED)
    }

    /// The blocks that jump back to this one.
    pub fn latches(&self, header: usize) -> impl Iterator<Item = usize> {
        let before = self.predecessors[header].iter().copied();
        before.filter(move |&block| self.rank[block] >= self.rank[header])
    }

    pub fn loop_contains(&self, header: usize, wanted: usize) -> bool {
        let mut is_inside = vec![false; self.rank.len()];
        is_inside[header] = true;
        let mut work: Vec<usize> = self.latches(header).collect();
        while let Some(block) = work.pop() {
            if !std::mem::replace(&mut is_inside[block], true) {
                work.extend(&self.predecessors[block]);
            }
        }
        is_inside[wanted]
    }
}
