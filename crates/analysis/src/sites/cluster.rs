//! The two halves of the cluster barrier. On every path, arrivals and waits must alternate.

use super::Doubt;
use crate::uniformity::Uniformity;
use cranelift_entity::SecondaryMap;
use syncwise_ir::{Block, Op, Terminator, Value};

#[derive(Clone, Copy)]
enum State {
    Idle,
    /// A thread has arrived here, and not waited yet.
    Arrived(Value),
}

fn unpaired(site: Value) -> Doubt {
    Doubt::mismatch(site, "cluster arrivals and waits may not alternate")
}

impl Uniformity<'_> {
    pub(super) fn cluster_pairing(&self, sites: &[Value]) -> Result<(), Doubt> {
        let function = &self.kernel.function;
        let is_half = |site: &Value| {
            matches!(
                function[*site].op,
                Op::ClusterArrive { .. } | Op::ClusterWait { .. }
            )
        };
        if !sites.iter().any(is_half) {
            return Ok(());
        }
        let mut at_start: SecondaryMap<Block, Option<State>> = SecondaryMap::new();
        at_start[Block::ENTRY] = Some(State::Idle);
        for block in function.block_ids() {
            let is_live = !self.reach[block].is_empty() && !self.analysis.control.doomed[block];
            let Some(mut state) = at_start[block].filter(|_| is_live) else {
                continue;
            };
            for site in function[block].insts.iter().copied().filter(is_half) {
                state = match (state, function[site].op) {
                    (State::Idle, Op::ClusterArrive { .. }) => State::Arrived(site),
                    (State::Arrived(_), Op::ClusterWait { .. }) => State::Idle,
                    _ => return Err(unpaired(site)),
                };
            }
            if let (State::Arrived(arrival), Terminator::Exit) = (state, function[block].end) {
                return Err(unpaired(arrival));
            }
            for &next in function[block].end.successors() {
                match (*at_start[next].get_or_insert(state), state) {
                    (State::Idle, State::Arrived(arrival))
                    | (State::Arrived(arrival), State::Idle) => return Err(unpaired(arrival)),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
