//! Barriers with a thread count. They are proved where the block is known and each id has one fixed team.
//!
//! A team that always moves together meets its barriers in program order, so teams cannot wait for each other in a ring.

use super::Doubt;
use crate::shape::{Layout, thread_index};
use crate::threads::{Agreement, ThreadSet};
use crate::uniformity::Uniformity;
use std::collections::BTreeMap;
use syncwise_ir::{BarrierKind, Block, Op, Rule, Value};

/// The threads that bring one id to one site.
struct Party {
    site: Value,
    threads: ThreadSet,
    count: u64,
}

fn mismatch(site: Value, reason: impl Into<String>) -> Doubt {
    Doubt::new(site, Rule::BarrierMismatch, reason)
}

fn arrivals(threads: &ThreadSet) -> u64 {
    32 * threads.0.iter().filter(|&&lanes| lanes != 0).count() as u64
}

impl Uniformity<'_> {
    pub(super) fn counted_barriers(&mut self, sites: &[Value]) -> Vec<Doubt> {
        let function = &self.kernel.function;
        let barriers: Vec<Value> = sites
            .iter()
            .copied()
            .filter(|&site| matches!(function[site].op, Op::Barrier(_)))
            .collect();
        let is_counted = |site: &Value| function.constant(function[*site].args[1]) != Some(0);
        if !barriers.iter().any(is_counted) {
            return Vec::new();
        }
        let (mut doubts, mut by_id) = (Vec::new(), BTreeMap::<u64, Vec<Party>>::new());
        for &site in &barriers {
            match self.parties(site) {
                Ok(parties) => parties
                    .into_iter()
                    .for_each(|(id, party)| by_id.entry(id).or_default().push(party)),
                Err(doubt) => doubts.push(doubt),
            }
        }
        if doubts.is_empty() {
            let counted = by_id
                .values()
                .filter(|parties| parties.iter().any(|party| is_counted(&party.site)));
            doubts.extend(counted.filter_map(|parties| {
                self.one_team(parties)
                    .err()
                    .filter(|_| !self.one_rendezvous(parties, &barriers))
            }));
        }
        doubts
    }

    fn parties(&mut self, site: Value) -> Result<Vec<(u64, Party)>, Doubt> {
        let inst = &self.kernel.function[site];
        self.valid_id(site)?;
        if let Some(count) = self
            .form(inst.args[1])
            .as_constant()
            .filter(|count| count % 32 != 0)
        {
            return Err(mismatch(
                site,
                format!("the barrier's count, {count}, is not a multiple of 32"),
            )
            .suspect());
        }
        let (Layout::Exact(shape), Some(id), Some(count)) = (
            self.family.layout,
            self.concrete(inst.args[0]),
            self.concrete(inst.args[1]),
        ) else {
            return Err(mismatch(
                site,
                "a named barrier is proved only where the block's shape, its id and its count are known",
            ));
        };
        let (reach, everyone) = (
            &self.reach[inst.block.index()],
            arrivals(&self.threads.set(|_| true)),
        );
        let mut parties: Vec<(u64, Party)> = Vec::new();
        for thread in reach.iter() {
            let leader = thread / 32 * 32 + reach.0[thread / 32].trailing_zeros() as usize;
            if id(thread) != id(leader) {
                return Err(mismatch(site, split_warp(shape, [leader, thread], &id)).suspect());
            }
            let given = if count(thread) == 0 {
                everyone
            } else {
                count(thread)
            };
            match parties.iter().find(|(known, _)| *known == id(thread)) {
                _ if given % 32 != 0 || given > everyone => {
                    return Err(mismatch(
                        site,
                        format!("the barrier waits for {given} threads, which whole warps of this block cannot supply"),
                    )
                    .suspect());
                }
                Some((_, party)) if party.count != given => {
                    return Err(
                        mismatch(site, "warps give different counts for one barrier").suspect(),
                    );
                }
                Some(_) => {}
                None => parties.push((
                    id(thread),
                    Party {
                        site,
                        threads: self
                            .threads
                            .set(|other| reach.contains(other) && id(other) == id(thread)),
                        count: given,
                    },
                )),
            }
        }
        Ok(parties)
    }

    /// Whether a party is whole warps that wait, and that come to the site together.
    fn is_sound(&self, party: &Party) -> bool {
        let inst = &self.kernel.function[party.site];
        let first = party.threads.iter().next().unwrap_or(0);
        let is_member = |thread: usize| party.threads.0[thread / 32] != 0;
        let is_along = |thread| {
            party.threads.contains(thread)
                && self
                    .threads
                    .same_class(self.together[inst.block.index()], first, thread)
        };
        !matches!(inst.op, Op::Barrier(barrier) if barrier.kind == BarrierKind::Arrive)
            && (0..self.threads.count)
                .filter(|&thread| is_member(thread))
                .all(is_along)
    }

    fn one_team(&self, parties: &[Party]) -> Result<(), Doubt> {
        let first = &parties[0];
        if let [only] = parties
            && arrivals(&only.threads) < only.count
        {
            return Err(mismatch(
                only.site,
                format!(
                    "the barrier waits for {} threads, but at most {} arrive",
                    only.count,
                    arrivals(&only.threads)
                ),
            )
            .suspect());
        }
        match parties.iter().find(|party| {
            party.threads != first.threads
                || party.count != arrivals(&first.threads)
                || !self.is_sound(party)
        }) {
            Some(party) => Err(mismatch(
                party.site,
                "this named barrier's protocol is searched, not proved",
            )),
            None => Ok(()),
        }
    }

    /// Several roles that each surely come once to a site of their own, with no other barrier among those sites.
    fn one_rendezvous(&self, parties: &[Party], barriers: &[Value]) -> bool {
        let function = &self.kernel.function;
        let is_ours = |site: &Value| parties.iter().any(|party| party.site == *site);
        let all = parties
            .iter()
            .fold(self.threads.set(|_| false), |all, party| {
                all.union(&party.threads)
            });
        let is_role = |party: &Party| {
            let is_plain_sync = matches!(function[party.site].op, Op::Barrier(barrier) if barrier.kind == BarrierKind::Sync && !barrier.is_group_sync);
            is_plain_sync
                && party.count == arrivals(&all)
                && self.is_sound(party)
                && self.is_certain(function[party.site].block, 8)
        };
        let mut between = barriers
            .iter()
            .skip_while(|site| !is_ours(site))
            .take(parties.len());
        parties.iter().all(|party| {
            is_role(party) && function.constant(function[party.site].args[1]) != Some(0)
        }) && parties
            .iter()
            .map(|party| arrivals(&party.threads))
            .sum::<u64>()
            == arrivals(&all)
            && between.all(is_ours)
            && barriers.iter().all(|site| {
                is_ours(site) || self.together[function[*site].block.index()] <= Agreement::BLOCK
            })
    }

    /// Whether each thread that may run a block does so exactly once.
    fn is_certain(&self, block: Block, depth: u32) -> bool {
        let is_known = |decider: &Block| {
            let condition = self.kernel.function[*decider].end.condition();
            condition.is_some_and(|condition| self.form(condition).is_concrete())
                && self.is_certain(*decider, depth - 1)
        };
        depth > 0
            && self.kernel.cfg.loop_of(block).is_none()
            && self.analysis.control.deciders[block.index()]
                .iter()
                .all(is_known)
    }
}

/// Describes two threads of a warp that name different ids, and an order of the axes that would keep warps whole.
fn split_warp(shape: [u32; 3], threads: [usize; 2], id: impl Fn(usize) -> u64) -> String {
    let [a, b] = threads.map(|thread| thread_index(thread as u32, shape));
    let mut text = format!(
        "one warp names two barriers: x varies fastest, so warp {} holds thread {a:?} with id {} and thread {b:?} with id {}",
        threads[0] / 32,
        id(threads[0]),
        id(threads[1])
    );
    let keeps_warps_whole = |order: &[usize; 3]| {
        let original = |thread: u32| {
            let (moved, mut index) = (thread_index(thread, order.map(|axis| shape[axis])), [0; 3]);
            order
                .iter()
                .zip(moved)
                .for_each(|(&axis, at)| index[axis] = at);
            (index[0] + shape[0] * (index[1] + shape[1] * index[2])) as usize
        };
        (0..shape.iter().product())
            .all(|thread: u32| id(original(thread)) == id(original(thread / 32 * 32)))
    };
    if let Some(order) = [[2, 1, 0], [1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1]]
        .into_iter()
        .find(keeps_warps_whole)
    {
        let ([x, y, z], [p, q, r]) = (
            order.map(|axis| shape[axis]),
            order.map(|axis| ["x", "y", "z"][axis]),
        );
        text += &format!(
            "; with the axes in the order ({p}, {q}, {r}), a block of {x},{y},{z}, each warp would name one"
        );
    }
    text
}
