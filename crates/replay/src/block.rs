//! Replays the threads of one block.
//!
//! A patch may add votes and bring spare threads to the old ones, so their recorded results prove nothing. Each is worked
//! out afresh, from the original's threads that come to it on the same occasion.

use crate::Difference;
use crate::record::BlockRecord;
use crate::thread::{Occasion, Pause, Progress, Setting, Thread};
use rustc_hash::FxHashMap;
use syncwise_ir::{BarrierKind, Op, Value};

struct Voter<'a> {
    number: usize,
    thread: Thread<'a>,
    occasion: Occasion,
    inst: Value,
    lanes: u32,
    is_aye: bool,
}

/// The lanes of a warp that made one call with one mask, and those that all their patched masks name.
struct Call {
    inst: Value,
    callers: u32,
    named: u32,
}

struct BlockReplay<'a, 'p> {
    setting: &'a Setting<'a>,
    progress: &'p mut Progress,
    index: [u32; 3],
    /// The record goes on to the end of every thread.
    is_complete: bool,
    /// Some thread has outrun an incomplete record, so later votes would lack its voice.
    has_lost_thread: bool,
    voters: Vec<Voter<'a>>,
    /// By warp, occasion and mask.
    calls: FxHashMap<(usize, Occasion, u32), Call>,
}

pub(crate) fn replay<'a>(
    setting: &'a Setting<'a>,
    record: &'a BlockRecord,
    is_complete: bool,
    progress: &mut Progress,
) -> Result<(), Difference> {
    let mut replay = BlockReplay {
        setting,
        progress,
        index: record.index,
        is_complete,
        has_lost_thread: false,
        voters: Vec::new(),
        calls: FxHashMap::default(),
    };
    for (number, thread) in record.threads.iter().enumerate() {
        replay.resume(
            number,
            Thread::new(setting, record.index, number as u32, thread),
        )?;
    }
    while !replay.voters.is_empty() && !replay.has_lost_thread {
        replay.hold_earliest_vote()?;
    }
    match replay
        .calls
        .values()
        .find(|call| call.callers & !call.named != 0)
    {
        Some(call) => Err(Difference::Mask(
            setting.versions.original.function[call.inst].pos,
        )),
        None => Ok(()),
    }
}

fn tally(kind: BarrierKind, voters: &[Voter]) -> u64 {
    let ayes = voters.iter().filter(|voter| voter.is_aye).count();
    match kind {
        BarrierKind::And => (ayes == voters.len()).into(),
        BarrierKind::Or => (ayes > 0).into(),
        _ => ayes as u64,
    }
}

impl<'a> BlockReplay<'a, '_> {
    /// Runs a thread until it ends or votes.
    fn resume(&mut self, number: usize, mut thread: Thread<'a>) -> Result<(), Difference> {
        loop {
            match thread.run(self.progress) {
                Pause::Exited => return Ok(()),
                Pause::Called {
                    inst,
                    lanes,
                    patched_lanes,
                } => {
                    let fresh = Call {
                        inst,
                        callers: 0,
                        named: u32::MAX,
                    };
                    let call = self
                        .calls
                        .entry((number / 32, thread.occasion(), lanes))
                        .or_insert(fresh);
                    call.callers |= lanes & 1 << (number % 32);
                    call.named &= patched_lanes;
                }
                Pause::Votes {
                    inst,
                    lanes,
                    is_aye,
                } => {
                    let occasion = thread.occasion();
                    self.voters.push(Voter {
                        number,
                        thread,
                        occasion,
                        inst,
                        lanes,
                        is_aye,
                    });
                    return Ok(());
                }
                Pause::Differs { patched: None, .. } if !self.is_complete => {
                    self.has_lost_thread = true;
                    return Ok(());
                }
                Pause::Differs { original, patched } => {
                    return Err(Difference::Thread {
                        thread: number as u32,
                        block: self.index,
                        original,
                        patched,
                    });
                }
            }
        }
    }

    /// No other thread can still come to the earliest occasion, since all are waiting or gone.
    fn hold_earliest_vote(&mut self) -> Result<(), Difference> {
        let earliest = self
            .voters
            .iter()
            .map(|voter| &voter.occasion)
            .min()
            .cloned();
        let voters: Vec<Voter> = self
            .voters
            .extract_if(.., |voter| Some(&voter.occasion) == earliest.as_ref())
            .collect();
        let mut ayes_by_warp = [0u32; 32];
        for voter in &voters {
            ayes_by_warp[voter.number / 32] |= u32::from(voter.is_aye) << (voter.number % 32);
        }
        let block_result = match self.setting.versions.original.function[voters[0].inst].op {
            Op::Barrier(barrier) => Some(tally(barrier.kind, &voters)),
            _ => None,
        };
        for mut voter in voters {
            let ballot = ayes_by_warp[voter.number / 32] & voter.lanes;
            voter
                .thread
                .answer(voter.inst, block_result.unwrap_or(ballot.into()));
            self.resume(voter.number, voter.thread)?;
        }
        Ok(())
    }
}
