//! A run that only records how a kernel uses its blank tensor maps, so that their boxes can be inferred.

use super::copy::TensorAccess;
use crate::execution::{Execution, Flow};
use crate::memory::{Actor, Place};
use crate::monitors::global::Watch;
use crate::monitors::order::View;
use crate::sync::CHUNK;
use crate::{Device, Executable, Launch, Options, Run};
use std::collections::{BTreeMap, BTreeSet};
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{Pos, Space, TensorMode, mask};

/// The instructions that wrote this many bytes of a store's source are taken to have written the rest.
const FIRST_ROW: u32 = 128;

/// A copy through a blank map.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlankCopy {
    /// In shared memory.
    pub offset: u32,
    /// The map's address, or for one that has a name, that offset in the parameter window.
    pub map: u64,
    /// How many boxes it moves.
    pub boxes: u32,
}

/// Offsets are in shared memory.
#[derive(Debug, Clone, Default)]
pub struct MapSurvey {
    pub loads: BTreeSet<BlankCopy>,
    /// With the fewest bytes that the same code had written from each one's start on.
    pub stores: BTreeMap<BlankCopy, u32>,
    /// The copies of a phase and the bytes that they were to bring, with how often that was seen.
    pub phases: BTreeMap<(Vec<BlankCopy>, i64), u32>,
    /// The chunks that matrix instructions read, with the bits of an element where it is padded to a byte, and else 8.
    pub operands: BTreeMap<u32, u32>,
    pub mbarriers: BTreeSet<u32>,
    /// Where each run of memory starts that something other than these copies wrote.
    pub written: BTreeSet<u32>,
}

fn own_offset(address: u64) -> u32 {
    (address & mask(RANK_SHIFT as u8)) as u32
}

impl TensorAccess<'_> {
    pub(super) fn blank_copy(&self, name: Option<u32>) -> BlankCopy {
        BlankCopy {
            offset: own_offset(self.shared),
            map: name.map_or(self.map, |offset| Space::Param.window() + u64::from(offset)),
            boxes: if self.copy.mode == TensorMode::FourRows {
                4
            } else {
                1
            },
        }
    }
}

impl Executable<'_> {
    /// Runs a launch in which each copy through a blank map brings just the bytes that its mbarrier waits for.
    pub fn survey_maps(&self, launch: &Launch, options: Options) -> (MapSurvey, Run) {
        let mut execution = Execution::new(self, Device::default(), launch, options, Watch::All);
        execution.pipelines.survey = Some(MapSurvey::default());
        let _ = execution.run_clusters(0..launch.clusters());
        let mut survey = execution.pipelines.survey.take().unwrap_or_default();
        for shared in execution.blocks.iter().map(|block| &block.shared) {
            survey.mbarriers.extend(shared.mbarriers.keys());
            let mut was_written = true;
            for offset in (0..shared.extent.saturating_sub(3)).step_by(CHUNK as usize) {
                let is_written = shared.is_written(offset);
                survey
                    .written
                    .extend((is_written && !was_written).then_some(offset));
                was_written = is_written;
            }
        }
        (survey, execution.finish())
    }
}

impl Execution<'_> {
    /// Says whether this is a survey, in which matrices are not multiplied.
    pub(super) fn survey_operand(&mut self, chunks: &[u64], element_bits: u32) -> bool {
        if let Some(survey) = &mut self.pipelines.survey {
            survey.operands.extend(
                chunks
                    .iter()
                    .map(|&chunk| (own_offset(chunk), element_bits)),
            );
        }
        self.pipelines.survey.is_some()
    }

    pub(super) fn survey_store(&mut self, actor: Actor, copy: BlankCopy) -> Flow {
        if self
            .pipelines
            .survey
            .as_ref()
            .is_none_or(|survey| survey.stores.contains_key(&copy))
        {
            return Ok(());
        }
        let (mut writers, mut length) = (Vec::<Pos>::new(), 0);
        while copy.offset + length + CHUNK as u32 <= self.blocks[actor.at.block].shared.extent {
            let place = Place::Shared {
                block: actor.at.block,
                offset: copy.offset + length,
                bytes: 4,
            };
            // One that comes after nothing conflicts with the last write.
            let writes = self.conflicts(actor, place, false, Some(&View::default()));
            let Some(writer) = writes.first().map(|write| self.pos(write.site)) else {
                break;
            };
            if length < FIRST_ROW {
                writers.push(writer);
            } else if !writers.contains(&writer) {
                break;
            }
            length += CHUNK as u32;
        }
        if let Some(survey) = &mut self.pipelines.survey {
            survey.stores.insert(copy, length);
        }
        Ok(())
    }
}
