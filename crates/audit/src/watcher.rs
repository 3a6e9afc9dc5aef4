//! Checks each step of one run against the claims.

use crate::assumptions::{Assumption, overflows};
use crate::instances::{Instances, Place};
use crate::iterations::{Iteration, Iterations};
use crate::{Auditor, Contradiction, Judgement, OperandClaim};
use syncwise_analysis::{Sharing, ValueClaim};
use syncwise_ir::memory::BUFFER_BITS;
use syncwise_ir::{Async, Block, Interval, Op, Pos, Target, Value, mask, signed};
use syncwise_sim::{ActiveLanes, Executed, LaneValues, Launch, Observer};

pub(crate) struct Watcher<'a> {
    auditor: &'a Auditor<'a>,
    launch: &'a Launch,
    iterations: Iterations,
    /// The iteration of each lane, by block and warp.
    positions: rustc_hash::FxHashMap<(u32, usize), [Iteration; 32]>,
    instances: Instances,
    /// Arithmetic on sizes has overflowed, which only a conditional race proof assumes that it does not.
    pub has_wrapped_size: bool,
    /// Once there is one, nothing more is checked.
    judgement: Option<Judgement>,
}

/// Words as signed, narrower values as unsigned.
fn reading(value: u64, bits: u8) -> i64 {
    if bits >= 32 {
        signed(value, bits)
    } else {
        value as i64
    }
}

/// The lanes whose value is defined, and their values.
fn defined(threads: ActiveLanes, values: LaneValues) -> (ActiveLanes, [u64; 32]) {
    let lanes = threads.lanes & !values.undefined_lanes();
    (
        ActiveLanes { lanes, ..threads },
        std::array::from_fn(|lane| values.bits(lane)),
    )
}

impl<'a> Watcher<'a> {
    pub fn new(auditor: &'a Auditor<'a>, launch: &'a Launch) -> Self {
        Watcher {
            auditor,
            launch,
            iterations: Iterations::default(),
            positions: Default::default(),
            instances: Instances::new(launch),
            has_wrapped_size: false,
            judgement: None,
        }
    }

    pub fn finish(mut self, has_ended: bool) -> Judgement {
        if has_ended
            && self.judgement.is_none()
            && let Some(block) = self
                .instances
                .split_block(|block| &self.auditor.block(block).together)
        {
            let together = &self.auditor.block(block).together;
            self.contradict(
                self.auditor.kernel.function[block].end_pos,
                format!("{block} was not run together by {together:?}"),
            );
        }
        self.judgement.unwrap_or(Judgement::Upheld)
    }

    fn contradict(&mut self, pos: Pos, message: String) {
        self.judgement = Some(Judgement::Contradicted(Contradiction { pos, message }));
    }

    fn check(&mut self, executed: &Executed) -> Result<(), String> {
        let (auditor, value) = (self.auditor, executed.value);
        for claim in &auditor.operands[value] {
            self.check_operand(executed, claim)?;
        }
        let (read, written) = auditor.kernel.function[value].op.addresses();
        for place in read.into_iter().chain(written) {
            self.check_address(executed, place)?;
        }
        match (&auditor.values[value], executed.result()) {
            (Some(claim), Some(result)) => {
                self.check_result(value, claim, defined(executed.threads, result))
            }
            _ => Ok(()),
        }
    }

    fn overflows(&self, executed: &Executed) -> bool {
        let function = &self.auditor.kernel.function;
        let inst = &function[executed.value];
        let Some(result) = executed.result() else {
            return false;
        };
        let operand = |place: usize, lane: usize| {
            executed.argument(place).map_or(0, |values| {
                reading(values.bits(lane), function[inst.args[place]].bits)
            })
        };
        let mut lanes = executed.threads.each_lane();
        lanes.any(|lane| {
            overflows(
                inst.op,
                [operand(0, lane), operand(1, lane)],
                reading(result.bits(lane), inst.bits),
            )
        })
    }

    fn check_result(
        &mut self,
        value: Value,
        claim: &ValueClaim,
        (threads, values): (ActiveLanes, [u64; 32]),
    ) -> Result<(), String> {
        let bits = self.auditor.kernel.function[value].bits;
        let mut rests = [0; 32];
        let mut last_checked = None;
        for lane in threads.each_lane() {
            let thread = threads.warp * 32 + lane;
            let (actual, known) = (reading(values[lane], bits), claim.known_part(thread));
            let rest = i128::from(actual) - i128::from(known);
            let is_new = last_checked.replace(rest) != Some(rest);
            if !claim.range.covers(Interval::exactly(actual))
                || (is_new && !self.is_allowed_rest(claim, rest, bits))
            {
                return Err(format!(
                    "{value} is {actual} in thread {thread}, against {claim:?}"
                ));
            }
            rests[lane] = rest as u64 & mask(bits);
        }
        self.check_agreement((value, None), &claim.rest_sharing, threads, &rests)
    }

    fn is_allowed_rest(&self, claim: &ValueClaim, rest: i128, bits: u8) -> bool {
        let twos = claim.rest_factor.trailing_zeros().min(bits.into());
        if rest.trailing_zeros() < twos {
            return false;
        }
        if !claim.is_exact {
            return true;
        }
        let is_multiple = |factor: u64| {
            factor.is_power_of_two() && rest.trailing_zeros() >= factor.trailing_zeros()
                || rest.unsigned_abs().is_multiple_of(factor.into())
        };
        let clamped = rest.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        claim.rest_range.covers(Interval::exactly(clamped))
            && is_multiple(claim.rest_factor)
            && (!claim.rest_is_multiple_of_block_width || is_multiple(self.launch.block[0].into()))
    }

    fn check_operand(&mut self, executed: &Executed, claim: &OperandClaim) -> Result<(), String> {
        let function = &self.auditor.kernel.function;
        let Some(values) = executed.argument(claim.place) else {
            return Ok(());
        };
        let (user, (threads, values)) = (executed.value, defined(executed.threads, values));
        let operand = function[user].args[claim.place];
        for lane in threads.each_lane() {
            let actual = reading(values[lane], function[operand].bits);
            if !claim.range.covers(Interval::exactly(actual)) {
                return Err(format!(
                    "{operand} is {actual} where {user} uses it, outside {:?}",
                    claim.range
                ));
            }
        }
        self.check_agreement(
            (user, Some(claim.place as u8)),
            &claim.sharing,
            threads,
            &values,
        )
    }

    fn check_agreement(
        &mut self,
        place: Place,
        sharing: &Sharing,
        threads: ActiveLanes,
        values: &[u64; 32],
    ) -> Result<(), String> {
        let iterations = self
            .positions
            .entry((threads.block_number, threads.warp))
            .or_default();
        let Some((lane, first)) = self
            .instances
            .disagreement(place, sharing, threads, iterations, values)
        else {
            return Ok(());
        };
        let (thread, own) = (threads.warp * 32 + lane, values[lane]);
        Err(format!(
            "{place:?} is claimed to be shared by {sharing:?}, but thread {thread} has {own} and another {first}"
        ))
    }

    fn check_address(&self, executed: &Executed, place: usize) -> Result<(), String> {
        let kernel = self.auditor.kernel;
        let address = kernel.function[executed.value].args[place];
        let (targets, Some(values)) = (kernel.pointers.targets(address), executed.argument(place))
        else {
            return Ok(());
        };
        let (threads, addresses) = defined(executed.threads, values);
        let leads_elsewhere = |address: &u64| {
            !targets.is_empty() && !targets.iter().any(|&target| self.holds(target, *address))
        };
        // A `cp.async` that reads no bytes may be given any source.
        let is_source = place == 1
            && matches!(
                kernel.function[executed.value].op,
                Op::Async(Async::Copy { .. })
            );
        let sizes = is_source
            .then(|| executed.argument(2))
            .flatten()
            .map(|sizes| defined(executed.threads, sizes).1);
        match threads
            .each_lane()
            .filter(|&lane| sizes.is_none_or(|sizes| sizes[lane] != 0))
            .map(|lane| addresses[lane])
            .find(leads_elsewhere)
        {
            Some(stray) => Err(format!("{address} is {stray:#x}, in none of {targets:?}")),
            None => Ok(()),
        }
    }

    /// Each global allocation is told apart from the others, and from on-chip memory.
    fn holds(&self, target: Target, address: u64) -> bool {
        let base = match target {
            Target::Object(object) => self.auditor.kernel.objects[object.index()].address,
            Target::Argument { index, offset } => {
                let bytes = self.launch.params[usize::from(index)][offset as usize..].first_chunk();
                bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
            }
            _ => return true,
        };
        base >> BUFFER_BITS == address >> BUFFER_BITS
    }

    /// Threads may legally meet at different barriers of this kind. The analysis then loses count of their phases.
    fn is_doubted_loose_barrier(&self, value: Value) -> bool {
        let function = &self.auditor.kernel.function;
        let Op::Barrier(barrier) = function[value].op else {
            return false;
        };
        let is_loose =
            !barrier.is_strict() || function.constant(function[value].args[1]) != Some(0);
        is_loose && !self.auditor.doubted.is_empty()
    }
}

impl Observer for Watcher<'_> {
    fn enter_block(&mut self, threads: ActiveLanes, block: Block) {
        if self.judgement.is_some() {
            return;
        }
        let kernel = self.auditor.kernel;
        let positions = self
            .positions
            .entry((threads.block_number, threads.warp))
            .or_default();
        let mut waiting = threads;
        while let Some(first) = waiting.each_lane().next() {
            let before = positions[first];
            let after = self.iterations.on_entering(&kernel.cfg, before, block);
            let mut lanes = 0;
            for lane in waiting.each_lane() {
                if positions[lane] == before {
                    positions[lane] = after;
                    lanes |= 1 << lane;
                }
            }
            self.instances
                .visit(block, after, ActiveLanes { lanes, ..threads });
            waiting.lanes &= !lanes;
        }
        let strays = threads.lanes & !self.auditor.block(block).reach(threads.warp);
        if strays != 0 {
            let message = format!(
                "lanes {strays:#x} of warp {} ran {block}, which they were claimed not to reach",
                threads.warp
            );
            self.contradict(kernel.function[block].end_pos, message);
        }
    }

    fn instruction(&mut self, executed: &Executed) {
        if self.judgement.is_some() {
            return;
        }
        let (sizes, value) = (&self.auditor.overflows, executed.value);
        let has_wrapped = sizes.is_size(value) && self.overflows(executed);
        self.has_wrapped_size |= has_wrapped;
        if has_wrapped && sizes.is_assumed_away(value) {
            self.judgement = Some(Judgement::Outside(Assumption::NoOverflow));
        } else if self.is_doubted_loose_barrier(executed.value) {
            self.judgement = Some(Judgement::FailedWhereDoubted);
        } else if let Err(message) = self.check(executed) {
            match &self.auditor.values[executed.value] {
                Some(claim) if claim.is_given => {
                    self.judgement = Some(Judgement::Outside(Assumption::Given))
                }
                _ => self.contradict(self.auditor.kernel.function[executed.value].pos, message),
            }
        }
    }
}
