//! The shape of the cluster, for a kernel that works across blocks and does not state one.

use crate::roles::Role;
use crate::trial::Searcher;
use syncwise_host::Part;
use syncwise_ir::{Group, Op};

const SHAPES: [[u32; 3]; 8] = [
    [2, 1, 1],
    [1, 1, 1],
    [1, 2, 1],
    [2, 2, 1],
    [4, 1, 1],
    [4, 2, 1],
    [2, 4, 1],
    [8, 1, 1],
];

fn crosses_blocks(op: Op) -> bool {
    op == Op::MapShared || op.effects().meets == Some(Group::Cluster)
}

impl Searcher<'_> {
    /// Takes the cluster that the kernel or the host states. Otherwise it is a guess, if the kernel has use for one.
    pub fn settle_cluster(&mut self, block: [u32; 3]) {
        let launched = self
            .host
            .and_then(|host| match host.extents(Part::Cluster) {
                [Some(x), Some(y), Some(z)] => Some([x, y, z]),
                _ => None,
            });
        match self.request.kernel.required_cluster.or(launched) {
            Some(cluster) => self.cluster = cluster,
            None if self.request.kernel.ops().any(crosses_blocks) => self.guess_cluster(block),
            None => {}
        }
    }

    /// Settles on the first cluster with the fewest faults in a round launch, or else on the usual pair of blocks.
    fn guess_cluster(&mut self, block: [u32; 3]) {
        self.is_cluster_guessed = true;
        let candidate = self.without_optional(&self.plain_round_candidate(block, [1; 3]));
        let may_be_alone = self
            .request
            .kernel
            .ops()
            .any(|op| matches!(op, Op::Async(_)));
        let mut best = (usize::MAX, SHAPES[0]);
        for cluster in SHAPES
            .into_iter()
            .filter(|&cluster| may_be_alone || cluster != [1; 3])
        {
            self.cluster = cluster;
            let trial = self.run(&candidate, 16 * self.request.budget);
            self.trials.get_mut().clear();
            if trial.is_valid && trial.faults.len() < best.0 {
                best = (trial.faults.len(), cluster);
            }
            if trial.is_valid && trial.has_finished() && !self.uses_cluster(&trial.reached) {
                best = (0, [1; 3]);
            }
            if best.0 == 0 {
                break;
            }
        }
        self.cluster = best.1;
    }

    /// Generic code for groups holds a cluster's barrier that most kernels never get to.
    pub fn uses_cluster(&self, reached: &[bool]) -> bool {
        let mut insts = self
            .function()
            .values()
            .map(|value| &self.function()[value]);
        insts.any(|inst| crosses_blocks(inst.op) && reached[inst.block.index()])
    }

    /// Whether the blocks of a cluster take their work from a struct, whose fields the host fits to each other.
    pub fn guesses_cluster_schedule(&self) -> bool {
        let kernel = self.request.kernel;
        let is_field = |&slot: &usize| self.inputs.parameter(kernel, slot).is_none();
        self.inputs
            .with_roles(&[Role::Size])
            .filter(is_field)
            .count()
            > 1
            && kernel.required_cluster.is_none()
            && kernel.ops().any(crosses_blocks)
    }
}
