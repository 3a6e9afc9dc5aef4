//! Barriers with a thread count. They are proved where the block is known and each id has one fixed team.
//!
//! A team that always moves together meets its barriers in program order, so teams cannot wait for each other in a ring.

use super::Doubt;
use crate::shape::{Layout, thread_index};
use crate::threads::{Agreement, ThreadSet};
use crate::uniformity::Uniformity;
use std::collections::BTreeMap;
use syncwise_ir::{BarrierKind, Op, Value};

/// The threads that bring one id to one site.
struct Participants {
    id: u64,
    site: Value,
    threads: ThreadSet,
    count: u64,
}

/// A warp arrives once, and counts for 32.
fn arrivals(threads: &ThreadSet) -> u64 {
    32 * threads.0.iter().filter(|&&lanes| lanes != 0).count() as u64
}

impl Uniformity<'_> {
    pub(super) fn is_counted(&self, barrier: Value) -> bool {
        let function = &self.kernel.function;
        function.constant(function[barrier].args[1]) != Some(0)
    }

    pub(super) fn counted_barriers(&mut self, sites: &[Value]) -> Vec<Doubt> {
        let mut barriers = sites.to_vec();
        barriers.retain(|&site| matches!(self.kernel.function[site].op, Op::Barrier(_)));
        if !barriers.iter().any(|&site| self.is_counted(site)) {
            return Vec::new();
        }
        let mut doubts = Vec::new();
        let mut by_id = BTreeMap::<u64, Vec<Participants>>::new();
        for &site in &barriers {
            match self.participants(site) {
                Ok(groups) => groups
                    .into_iter()
                    .for_each(|group| by_id.entry(group.id).or_default().push(group)),
                Err(doubt) => doubts.push(doubt),
            }
        }
        if !doubts.is_empty() {
            return doubts;
        }
        for groups in by_id.values() {
            if groups.iter().any(|group| self.is_counted(group.site))
                && !self.is_one_rendezvous(groups, &barriers)
            {
                doubts.extend(self.one_team(groups).err());
            }
        }
        doubts
    }

    /// One entry for each id that threads bring to a site.
    fn participants(&mut self, site: Value) -> Result<Vec<Participants>, Doubt> {
        let inst = &self.kernel.function[site];
        let suspect = |reason: String| Err(Doubt::mismatch(site, reason).suspect());
        self.valid_id(site)?;
        if let Some(count) = self
            .form(inst.args[1])
            .as_constant()
            .filter(|count| count % 32 != 0)
        {
            return suspect(format!(
                "the barrier's count, {count}, is not a multiple of 32"
            ));
        }
        let known = (
            self.family.layout,
            self.concrete(inst.args[0]),
            self.concrete(inst.args[1]),
        );
        let (Layout::Exact(shape), Some(id), Some(count)) = known else {
            let reason = "a named barrier is proved only where the block's shape, its id and its count are known";
            return Err(Doubt::mismatch(site, reason));
        };
        let (reach, everyone) = (
            &self.reach[inst.block],
            self.threads.count.next_multiple_of(32) as u64,
        );
        let mut groups: Vec<Participants> = Vec::new();
        for thread in reach.iter() {
            let leader = thread / 32 * 32 + reach.0[thread / 32].trailing_zeros() as usize;
            if id(thread) != id(leader) {
                return suspect(describe_split_warp(shape, [leader, thread], &id));
            }
            let given = if count(thread) == 0 {
                everyone
            } else {
                count(thread)
            };
            if given % 32 != 0 || given > everyone {
                return suspect(format!(
                    "the barrier waits for {given} threads, which whole warps of this block cannot supply"
                ));
            }
            match groups.iter().find(|group| group.id == id(thread)) {
                Some(group) if group.count != given => {
                    return suspect("warps give different counts for one barrier".into());
                }
                Some(_) => {}
                None => {
                    let threads = self
                        .threads
                        .set(|other| reach.contains(other) && id(other) == id(thread));
                    groups.push(Participants {
                        id: id(thread),
                        site,
                        threads,
                        count: given,
                    });
                }
            }
        }
        Ok(groups)
    }

    /// Whether they are whole warps that wait, and that come to the site together.
    fn wait_together(&self, group: &Participants) -> bool {
        let inst = &self.kernel.function[group.site];
        let first = group.threads.iter().next().unwrap_or(0);
        let mut in_their_warps =
            (0..self.threads.count).filter(|thread| group.threads.0[thread / 32] != 0);
        let comes_along = |thread| {
            group.threads.contains(thread)
                && self
                    .threads
                    .same_class(self.together[inst.block], first, thread)
        };
        inst.op.effects().waits.is_some() && in_their_warps.all(comes_along)
    }

    fn one_team(&self, groups: &[Participants]) -> Result<(), Doubt> {
        let team = &groups[0].threads;
        if let [only] = groups
            && arrivals(team) < only.count
        {
            let reason = format!(
                "the barrier waits for {} threads, but at most {} arrive",
                only.count,
                arrivals(team)
            );
            return Err(Doubt::mismatch(only.site, reason).suspect());
        }
        let is_the_team = |group: &Participants| {
            group.threads == *team && group.count == arrivals(team) && self.wait_together(group)
        };
        match groups.iter().find(|group| !is_the_team(group)) {
            Some(group) => Err(Doubt::mismatch(
                group.site,
                "this named barrier has no fixed team",
            )),
            None => Ok(()),
        }
    }

    /// Several roles that each surely come once to a site of their own, with no other barrier among those sites.
    fn is_one_rendezvous(&self, groups: &[Participants], barriers: &[Value]) -> bool {
        let function = &self.kernel.function;
        let all = groups
            .iter()
            .fold(self.threads.set(|_| false), |all, group| {
                all.union(&group.threads)
            });
        let is_role = |group: &Participants| {
            let inst = &function[group.site];
            let is_plain_sync = matches!(inst.op, Op::Barrier(barrier) if barrier.kind == BarrierKind::Sync && !barrier.is_group_sync);
            let counts_all = self.is_counted(group.site) && group.count == arrivals(&all);
            is_plain_sync && counts_all && self.wait_together(group) && self.is_certain(inst.block)
        };
        let are_apart = groups
            .iter()
            .map(|group| arrivals(&group.threads))
            .sum::<u64>()
            == arrivals(&all);
        let is_ours = |site: &Value| groups.iter().any(|group| group.site == *site);
        let are_adjacent = barriers
            .iter()
            .skip_while(|site| !is_ours(site))
            .take(groups.len())
            .all(is_ours);
        let is_for_whole_block =
            |site: &Value| self.together[function[*site].block] <= Agreement::BLOCK;
        are_apart
            && are_adjacent
            && groups.iter().all(is_role)
            && barriers
                .iter()
                .all(|site| is_ours(site) || is_for_whole_block(site))
    }
}

/// Describes two threads of a warp that name different ids, and an order of the axes that would keep warps whole.
fn describe_split_warp(shape: [u32; 3], threads: [usize; 2], id: impl Fn(usize) -> u64) -> String {
    let [a, b] = threads.map(|thread| thread_index(thread as u32, shape));
    let [id_a, id_b] = threads.map(&id);
    let mut text = format!(
        "one warp names two barriers: x varies fastest, so warp {} holds thread {a:?} with id {id_a} and thread {b:?} with id {id_b}",
        threads[0] / 32,
    );
    let orders = [[2, 1, 0], [1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1]];
    if let Some(order) = orders
        .into_iter()
        .find(|&order| keeps_warps_whole(shape, order, &id))
    {
        let [x, y, z] = order.map(|axis| shape[axis]);
        let [p, q, r] = order.map(|axis| ["x", "y", "z"][axis]);
        text += &format!(
            "; with the axes in the order ({p}, {q}, {r}), a block of {x},{y},{z}, each warp would name one"
        );
    }
    text
}

fn keeps_warps_whole(shape: [u32; 3], order: [usize; 3], id: impl Fn(usize) -> u64) -> bool {
    let original = |thread: u32| {
        let mut index = [0; 3];
        for (axis, at) in order
            .into_iter()
            .zip(thread_index(thread, order.map(|axis| shape[axis])))
        {
            index[axis] = at;
        }
        (index[0] + shape[0] * (index[1] + shape[1] * index[2])) as usize
    };
    (0..shape.iter().product())
        .all(|thread: u32| id(original(thread)) == id(original(thread / 32 * 32)))
}
