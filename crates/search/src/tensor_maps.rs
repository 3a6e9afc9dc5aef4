//! Gives a launch's tensor maps the boxes that the kernel's use of them implies. They are guesses like any other.

use crate::box_sizes::infer;
use crate::candidate::ROOMY_SHARED;
use crate::trial::{Searcher, Trial};
use std::collections::BTreeMap;
use syncwise_ir::memory::BUFFER_BITS;
use syncwise_ir::tensor_map::BYTES;
use syncwise_ir::{Kernel, ObjectId, Op, Rule, Space, Target};
use syncwise_sim::{
    Buffer, Fault, Fill, Launch, MapSurvey, OpaqueBox, Options, Run, blank_map, buffer_address,
};

/// A table of maps is taken to end within this many bytes.
const MAX_TABLE_BYTES: u64 = 1 << 16;
const MAP_ALIGN: u32 = 64;
/// A kernel that builds maps has its workspace at least this large.
const WORKSPACE_BYTES: u64 = 1 << 30;

/// What holds a map, in terms that last from one launch to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Param(usize),
    /// The buffer that a parameter points to, with the pointer's offset in the parameter.
    Pointee(usize, usize),
    Variable(ObjectId),
}

#[derive(Default)]
pub(crate) struct TensorMaps {
    /// By holder, and offset there.
    boxes: BTreeMap<(Holder, usize), OpaqueBox>,
    pub is_ambiguous: bool,
}

fn pointer_at(launch: &Launch, index: usize, offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(
        *launch.params[index].get(offset..)?.first_chunk()?,
    ))
}

fn buffer_at(launch: &Launch, address: u64) -> Option<usize> {
    let number = (address >> BUFFER_BITS).checked_sub(1)? as usize;
    (number < launch.buffers.len()).then_some(number)
}

/// The parameters, and fields of them, that the maps of the kernel's copies are reached through.
fn map_pointers(kernel: &Kernel) -> Vec<(usize, usize)> {
    let mut pointers = Vec::new();
    for inst in kernel
        .function
        .values()
        .map(|value| &kernel.function[value])
    {
        for target in inst
            .op
            .tensor_map()
            .into_iter()
            .flat_map(|place| kernel.pointers.targets(inst.args[place]))
        {
            if let Target::Argument { index, offset } = *target {
                pointers.push((index.into(), offset as usize));
            }
        }
    }
    pointers.sort_unstable();
    pointers.dedup();
    pointers
}

/// The parameters that have the size and the alignment of a map.
fn map_params(kernel: &Kernel) -> impl Iterator<Item = usize> {
    let is_map = |&index: &usize| {
        let param = &kernel.params[index];
        param.bytes as usize == BYTES && param.offset.is_multiple_of(MAP_ALIGN)
    };
    (0..kernel.params.len()).filter(is_map)
}

fn write_map(bytes: &mut Vec<u8>, offset: usize, map: [u8; BYTES]) {
    bytes.resize(bytes.len().max(offset + BYTES), 0);
    bytes[offset..offset + BYTES].copy_from_slice(&map);
}

fn write_map_in(fill: &mut Fill, offset: usize, map: [u8; BYTES]) {
    let mut bytes = match fill {
        Fill::Bytes(given) => given.to_vec(),
        _ => Vec::new(),
    };
    write_map(&mut bytes, offset, map);
    *fill = Fill::Bytes(bytes.into());
}

impl Searcher<'_> {
    pub fn has_tensor_copies(&self) -> bool {
        self.request
            .kernel
            .ops()
            .any(|op| Op::tensor_map(op).is_some())
    }

    /// Puts zeros where maps lie, in the place of whatever was guessed for them.
    fn clear_maps(&self, launch: &mut Launch) {
        for index in map_params(self.request.kernel) {
            launch.params[index].fill(0);
        }
        for (index, offset) in map_pointers(self.request.kernel) {
            let Some(pointer) = pointer_at(launch, index, offset) else {
                continue;
            };
            if let Some(buffer) = buffer_at(launch, pointer) {
                launch.buffers[buffer].fill = Fill::Zeros;
                continue;
            }
            let address = buffer_address(launch.buffers.len()).to_le_bytes();
            launch.params[index][offset..offset + address.len()].copy_from_slice(&address);
            launch.buffers.push(Buffer {
                bytes: WORKSPACE_BYTES,
                fill: Fill::Zeros,
            });
        }
    }

    /// Puts in the maps that have been inferred so far. The others are blank.
    pub fn add_tensor_maps(&self, launch: &mut Launch) {
        if !self.has_tensor_copies() {
            return;
        }
        self.clear_maps(launch);
        for (&(holder, offset), found) in &self.maps.borrow().boxes {
            match holder {
                Holder::Param(index) => {
                    write_map(&mut launch.params[index], offset, found.encode())
                }
                Holder::Pointee(index, field) => {
                    if let Some(buffer) = pointer_at(launch, index, field)
                        .and_then(|pointer| buffer_at(launch, pointer))
                    {
                        write_map_in(&mut launch.buffers[buffer].fill, offset, found.encode());
                    }
                }
                Holder::Variable(id) => {
                    let name = &self.request.kernel.objects[id.index()].name;
                    let known = launch.variables.iter().position(|(other, _)| other == name);
                    let mut fill =
                        known.map_or(Fill::Zeros, |place| launch.variables.remove(place).1);
                    write_map_in(&mut fill, offset, found.encode());
                    launch.variables.push((name.clone(), fill));
                }
            }
        }
    }

    /// What holds the map at an address, and its offset there.
    fn holder_of(&self, launch: &Launch, address: u64) -> Option<(Holder, usize)> {
        let kernel = self.request.kernel;
        let within = |start: u64, bytes: u64| {
            let offset = address.checked_sub(start)?;
            (offset + BYTES as u64 <= bytes).then_some(offset as usize)
        };
        for (index, param) in kernel.params.iter().enumerate() {
            if let Some(offset) = within(
                Space::Param.window() + u64::from(param.offset),
                param.bytes.into(),
            ) {
                return Some((Holder::Param(index), offset));
            }
        }
        for (index, field) in map_pointers(kernel) {
            if let Some(offset) = within(pointer_at(launch, index, field)?, MAX_TABLE_BYTES) {
                return Some((Holder::Pointee(index, field), offset));
            }
        }
        let mut variables = (0..).map(ObjectId).zip(&kernel.objects);
        variables.find_map(|(id, object)| {
            Some((Holder::Variable(id), within(object.address, object.bytes)?))
        })
    }

    /// Runs a launch with all its maps blank, so that each copy brings just what its mbarrier expects.
    pub fn survey_maps(&self, launch: &Launch, options: Options) -> (MapSurvey, Run) {
        let (kernel, mut blank) = (self.request.kernel, launch.clone());
        for &(holder, offset) in self.maps.borrow().boxes.keys() {
            match holder {
                Holder::Param(index) => write_map(&mut blank.params[index], offset, [0; BYTES]),
                Holder::Variable(id) => blank
                    .variables
                    .retain(|(name, _)| *name != kernel.objects[id.index()].name),
                Holder::Pointee(..) => {}
            }
        }
        self.clear_maps(&mut blank);
        // The kernel may copy these elsewhere, to change them.
        for index in map_params(kernel) {
            write_map(
                &mut blank.params[index],
                0,
                blank_map(kernel.params[index].offset),
            );
        }
        self.executable.survey_maps(&blank, options)
    }

    /// Infers the maps that a launch uses and that are still blank. Says whether there were any.
    pub fn infer_maps(&self, launch: &Launch, options: Options) -> bool {
        let (survey, _) = self.survey_maps(launch, options);
        let arrays = self
            .request
            .kernel
            .objects
            .iter()
            .filter(|object| object.space == Space::Shared && object.address != 0);
        let ends = arrays.flat_map(|array| {
            let dynamic = if array.is_dynamic {
                launch.dynamic_shared.min(ROOMY_SHARED)
            } else {
                0
            };
            [
                array.address as u32,
                array.address as u32 + array.bytes as u32 + dynamic,
            ]
        });
        let inferred = infer(&survey, ends);
        let mut maps = self.maps.borrow_mut();
        let before = maps.boxes.len();
        for (address, found) in inferred.boxes {
            if let Some(place) = self.holder_of(launch, address) {
                maps.boxes.entry(place).or_insert(found);
            }
        }
        maps.is_ambiguous |= inferred.is_ambiguous;
        maps.boxes.len() > before
    }

    /// Whether a fault goes away once nothing is assumed of the boxes but their first bytes.
    pub fn needs_inferred_maps(&self, trial: &Trial, fault: &Fault) -> bool {
        if self.maps.borrow().boxes.is_empty() {
            return false;
        }
        let (_, run) = self.survey_maps(&trial.launch, trial.options());
        let is_same = |other: &Fault| self.source_key(other) == self.source_key(fault);
        fault.rule == Rule::UninitShared || !run.faults.iter().any(is_same)
    }
}
