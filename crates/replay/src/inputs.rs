//! The numbers that a launch gives a kernel, and other values to try for them.

use crate::objects::may_be_renamed;
use crate::stack::read;
use fastrand::Rng;
use syncwise_ir::eval::{from_f64, to_f64};
use syncwise_ir::{Alu, Kernel, Op, Rounding, Space, Special, Ty, Value, mask, signed};
use syncwise_sim::{Fill, Launch, buffer_address};

/// Only the pages that a kernel touches are made, so a derived launch need not fail for want of room.
const ROOMY: u64 = 1 << 36;
/// How much of a buffer gets values that are drawn one by one.
const DRAWN_BYTES: usize = 1 << 14;
const MAX_CONSTANTS: usize = 64;
const MAX_OWN_VALUES: usize = 12;
const MAX_GRID_EXTENT: u32 = 40;

const AWKWARD_INTEGERS: [i64; 10] = [0, 1, -1, 2, 3, 7, 37, -65, 100, 250];
const AWKWARD_FLOATS: [f64; 12] = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1.0,
    1.5,
    -2.75,
    1e-40,
    3e9,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// A kind of content for buffers.
#[derive(Clone, Copy)]
pub(crate) enum Data {
    Negative,
    Fractional,
    NotANumber,
    Extreme,
    /// Small numbers, which are also sound indices.
    Small,
    /// Awkward values, and those next to the kernel's own constants.
    Mixed,
    /// One such value throughout, so that all threads go the same way.
    Uniform,
}

impl Data {
    pub const ALL: [Data; 7] = [
        Data::Mixed,
        Data::Negative,
        Data::Fractional,
        Data::NotANumber,
        Data::Extreme,
        Data::Small,
        Data::Uniform,
    ];
}

/// A parameter, or a field of one, that is no pointer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Scalar {
    index: usize,
    offset: usize,
    pub ty: Ty,
}

pub(crate) struct Inputs {
    pub scalars: Vec<Scalar>,
    /// Where the parameters hold pointers that the kernel compares with something.
    nullable: Vec<Scalar>,
    /// The symbols of the variables that the host may set.
    variables: Vec<String>,
    /// The axes of `blockIdx` that the kernel reads.
    pub block_axes: [bool; 3],
    /// The types that the kernel compares, and the constants that it compares them with.
    types: Vec<Ty>,
    integers: Vec<i64>,
    floats: Vec<f64>,
}

fn is_pointer(launch: &Launch, index: usize, offset: usize) -> bool {
    let word = launch
        .params
        .get(index)
        .map_or(0, |bytes| read(bytes, offset & !7, 8));
    (buffer_address(0)..buffer_address(launch.buffers.len())).contains(&word)
}

fn extremes(ty: Ty) -> [u64; 3] {
    let all = mask(ty.bits());
    match ty.is_float() {
        true => [f64::MAX, f64::MIN, 1e30].map(|value| from_f64(value, ty, Rounding::Zero, false)),
        false => [all >> 1, all ^ all >> 1, all],
    }
}

fn bits_of(value: f64, ty: Ty) -> u64 {
    if ty.is_float() {
        from_f64(value, ty, Rounding::Nearest, false)
    } else {
        value as i64 as u64 & mask(ty.bits())
    }
}

pub(crate) fn roomy(launch: &Launch) -> Launch {
    let mut launch = launch.clone();
    for buffer in &mut launch.buffers {
        buffer.bytes = ROOMY;
    }
    launch
}

impl Scalar {
    pub fn get(self, launch: &Launch) -> i64 {
        signed(
            read(&launch.params[self.index], self.offset, self.ty.bits() / 8),
            self.ty.bits(),
        )
    }

    /// Does nothing where this launch has a pointer.
    pub fn set(self, launch: &mut Launch, bits: u64) {
        if !is_pointer(launch, self.index, self.offset) {
            self.overwrite(launch, bits);
        }
    }

    fn overwrite(self, launch: &mut Launch, bits: u64) {
        let bytes = launch.params[self.index]
            .iter_mut()
            .skip(self.offset)
            .take(usize::from(self.ty.bits() / 8));
        bytes
            .zip(bits.to_le_bytes())
            .for_each(|(byte, new)| *byte = new);
    }
}

impl Inputs {
    pub fn new(kernels: [&Kernel; 2], seeds: &[Launch]) -> Inputs {
        let mut inputs = Inputs {
            scalars: Vec::new(),
            nullable: Vec::new(),
            variables: Vec::new(),
            block_axes: [false; 3],
            types: Vec::new(),
            integers: AWKWARD_INTEGERS.into(),
            floats: AWKWARD_FLOATS.into(),
        };
        for kernel in kernels {
            for value in kernel.function.values() {
                inputs.note(kernel, value, seeds);
            }
        }
        inputs
    }

    fn note(&mut self, kernel: &Kernel, value: Value, seeds: &[Launch]) {
        let inst = &kernel.function[value];
        match inst.op {
            Op::Special(Special::BlockIdx(axis) | Special::ClusterIdx(axis)) => {
                self.block_axes[usize::from(axis)] = true
            }
            Op::Address(id) => {
                let object = &kernel.objects[id.index()];
                let is_settable =
                    matches!(object.space, Space::Global | Space::Const) && !may_be_renamed(object);
                if is_settable && !self.variables.contains(&object.name) {
                    self.variables.push(object.name.clone());
                }
            }
            Op::Param { index, offset } => {
                self.note_parameter(kernel, value, (index.into(), offset as usize), seeds)
            }
            Op::Alu(
                Alu::Compare(_, ty, _) | Alu::Float(_, ty, _) | Alu::Convert { from: ty, .. },
            ) if ty.bits() >= 8 => {
                if !self.types.contains(&ty) {
                    self.types.push(ty);
                }
                let is_test = matches!(inst.op, Op::Alu(Alu::Compare(..)));
                let constants = inst
                    .args
                    .iter()
                    .filter_map(|&arg| kernel.function.constant(arg));
                constants
                    .filter(|_| is_test)
                    .for_each(|bits| self.note_constant(bits, ty));
            }
            _ => {}
        }
    }

    fn note_constant(&mut self, bits: u64, ty: Ty) {
        if ty.is_float() {
            let value = to_f64(bits, ty);
            if !self.floats.contains(&value) && self.floats.len() < 3 * MAX_CONSTANTS {
                self.floats.extend([value, value - 0.5, value + 0.5]);
            }
        } else {
            let value = signed(bits, ty.bits());
            let near = [value, value.wrapping_sub(1), value.wrapping_add(1)];
            let new: Vec<i64> = near
                .into_iter()
                .filter(|near| !self.integers.contains(near))
                .collect();
            self.integers.extend(
                new.into_iter()
                    .take(3 * MAX_CONSTANTS - self.integers.len()),
            );
        }
    }

    fn note_parameter(
        &mut self,
        kernel: &Kernel,
        value: Value,
        (index, offset): (usize, usize),
        seeds: &[Launch],
    ) {
        let function = &kernel.function;
        let users = || {
            function
                .values()
                .map(|user| &function[user])
                .filter(|user| user.args.contains(&value))
        };
        let float_type = users().find_map(|user| match user.op {
            Op::Alu(
                Alu::Compare(_, ty, _) | Alu::Float(_, ty, _) | Alu::Convert { from: ty, .. },
            ) => ty.is_float().then_some(ty),
            _ => None,
        });
        let declared = kernel.params[index].ty.filter(|ty| ty.is_float());
        let ty = declared
            .or(float_type)
            .unwrap_or(Ty::integer(function[value].bits.max(8), true));
        let scalar = Scalar { index, offset, ty };
        let list = if !seeds.iter().any(|seed| is_pointer(seed, index, offset)) {
            &mut self.scalars
        } else if users().any(|user| matches!(user.op, Op::Alu(Alu::Compare(..)))) {
            &mut self.nullable
        } else {
            return;
        };
        if !list.contains(&scalar) {
            list.push(scalar);
        }
    }

    /// The values that a scalar is given once each: awkward ones, and then those next to the constants that the kernel compares with.
    pub fn awkward_values(&self, Scalar { ty, .. }: Scalar) -> Vec<u64> {
        let usual: &[f64] = if ty.is_float() {
            &[f64::NAN, -1.5, 0.25, 0.0]
        } else {
            &[-65.0, 37.0, 0.0, -1.0]
        };
        let mut values: Vec<u64> = usual.iter().map(|&value| bits_of(value, ty)).collect();
        values.extend(&extremes(ty)[..2]);
        let own = self.integers[AWKWARD_INTEGERS.len()..]
            .iter()
            .filter(|_| !ty.is_float());
        values.extend(own.take(MAX_OWN_VALUES).map(|&value| value as u64));
        values
    }

    fn draw(&self, ty: Ty, rng: &mut Rng) -> u64 {
        if ty.is_float() {
            bits_of(self.floats[rng.usize(..self.floats.len())], ty)
        } else {
            self.integers[rng.usize(..self.integers.len())] as u64 & mask(ty.bits())
        }
    }

    /// The type that a buffer's seed was filled with, or else one that the kernel computes with.
    fn element_type(&self, fill: &Fill, data: Data, rng: &mut Rng) -> Ty {
        let floats: Vec<Ty> = self
            .types
            .iter()
            .copied()
            .filter(|ty| ty.is_float())
            .collect();
        match (fill, data) {
            (Fill::Steps { ty, .. } | Fill::Random { ty, .. }, _) => *ty,
            (_, Data::Fractional | Data::NotANumber) => rng.choice(floats).unwrap_or(Ty::S32),
            _ => rng.choice(&self.types).copied().unwrap_or(Ty::S32),
        }
    }

    /// New contents for a buffer that the seed filled in this way.
    pub fn fill(&self, seeded: &Fill, data: Data, rng: &mut Rng) -> Fill {
        let ty = self.element_type(seeded, data, rng);
        let random = |low: f64, high: f64, seed| Fill::Random {
            ty,
            low,
            high,
            seed,
        };
        let drawn = |draw: &mut dyn FnMut() -> u64| {
            let size = usize::from(ty.bits().div_ceil(8));
            let elements = std::iter::repeat_with(|| draw().to_le_bytes().into_iter().take(size));
            Fill::Bytes(elements.flatten().take(DRAWN_BYTES).collect())
        };
        match data {
            Data::Negative => random(-300.0, 0.0, rng.u64(..)),
            Data::Fractional if ty.is_float() => random(-1.5, 2.5, rng.u64(..)),
            Data::NotANumber if ty.is_float() => drawn(&mut || {
                if rng.u8(..3) == 0 {
                    self.draw(ty, rng)
                } else {
                    bits_of(f64::NAN, ty)
                }
            }),
            Data::Small | Data::Fractional | Data::NotANumber => {
                random(0.0, [2.0, 5.0, 32.0][rng.usize(..3)], rng.u64(..))
            }
            Data::Extreme => drawn(&mut || extremes(ty)[rng.usize(..3)].wrapping_sub(rng.u64(..3))),
            Data::Mixed => drawn(&mut || self.draw(ty, rng)),
            Data::Uniform => {
                let value = self.draw(ty, rng);
                drawn(&mut || value)
            }
        }
    }

    /// Changes one thing at random. `seed` is the launch that this one descends from.
    pub fn mutate(&self, launch: &mut Launch, seed: &Launch, rng: &mut Rng) {
        match rng.u8(..10) {
            0..5 if !self.scalars.is_empty() => {
                let scalar = self.scalars[rng.usize(..self.scalars.len())];
                let bits = self.other_value(scalar, launch, rng);
                scalar.set(launch, bits);
            }
            5 if self.block_axes.contains(&true) => {
                let axis = rng
                    .choice(
                        (0..3)
                            .filter(|&axis| self.block_axes[axis])
                            .collect::<Vec<_>>(),
                    )
                    .unwrap_or(0);
                let extent = (self.draw(Ty::U32, rng) as u32).clamp(1, MAX_GRID_EXTENT);
                launch.grid[axis] = extent.next_multiple_of(launch.cluster[axis]);
            }
            6 if !self.nullable.is_empty() => {
                self.nullable[rng.usize(..self.nullable.len())].overwrite(launch, 0)
            }
            7 if !self.variables.is_empty() => {
                let name = &self.variables[rng.usize(..self.variables.len())];
                let data = Data::ALL[rng.usize(..Data::ALL.len())];
                launch.variables.retain(|(other, _)| other != name);
                launch
                    .variables
                    .push((name.clone(), self.fill(&Fill::Zeros, data, rng)));
            }
            _ if !launch.buffers.is_empty() => {
                let (place, data) = (
                    rng.usize(..launch.buffers.len()),
                    Data::ALL[rng.usize(..Data::ALL.len())],
                );
                launch.buffers[place].fill = self.fill(&seed.buffers[place].fill, data, rng);
            }
            _ => {}
        }
    }

    fn other_value(&self, scalar: Scalar, launch: &Launch, rng: &mut Rng) -> u64 {
        let threads = i64::from(launch.block.iter().product::<u32>());
        let neighbour = self.scalars[rng.usize(..self.scalars.len())];
        match rng.u8(..6) {
            _ if scalar.ty.is_float() => self.draw(scalar.ty, rng),
            0 | 1 => self.draw(scalar.ty, rng),
            2 | 3 => rng.i64(0..3 * threads) as u64,
            4 => neighbour.get(launch).wrapping_add(rng.i64(-1..2)) as u64,
            _ => {
                [scalar.get(launch).wrapping_mul(2), scalar.get(launch) / 2][rng.usize(..2)] as u64
            }
        }
    }
}
