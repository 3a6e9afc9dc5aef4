//! Matrix products on the CPU. They are summed in double precision, and rounded once.

use super::{Operation, Region};
use crate::call::Call;
use crate::error::{Failure, ILLEGAL_ADDRESS, Result};
use crate::listener::Hazard;
use crate::memory::Memory;
use crate::order::{Access, Use};
use syncwise_ir::eval::{from_f64, to_f64};
use syncwise_ir::{Rounding, Ty, signed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element(pub Ty);

impl Element {
    pub fn bytes(self) -> u64 {
        u64::from(self.0.bits() / 8)
    }

    pub fn decode(self, bytes: &[u8]) -> f64 {
        let bits = bytes
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte));
        match self.0 {
            Ty::F32 => f32::from_bits(bits as u32).into(),
            ty if ty.is_float() => to_f64(bits, ty),
            ty => signed(bits, ty.bits()) as f64,
        }
    }

    fn encode(self, value: f64, into: &mut [u8]) {
        let bits = match self.0 {
            Ty::F32 => (value as f32).to_bits().into(),
            ty if ty.is_float() => from_f64(value, ty, Rounding::Nearest, false),
            _ => value as i64 as u64,
        };
        into.copy_from_slice(&bits.to_le_bytes()[..into.len()]);
    }
}

/// Where each matrix of a batch lies.
#[derive(Debug, Clone, Copy)]
pub enum Stack {
    /// The first one's address, and the elements from one to the next.
    Strided(u64, u64),
    /// The address of an array of addresses.
    Listed(u64),
}

/// Stored column by column.
#[derive(Debug, Clone, Copy)]
pub struct Matrix {
    pub stack: Stack,
    pub element: Element,
    /// The elements from one column to the next.
    pub leading: u64,
    /// As it is stored.
    pub rows: u64,
    pub columns: u64,
    pub is_transposed: bool,
}

impl Matrix {
    fn region(&self, memory: &Memory, index: u64, uses: &mut Vec<Use>) -> Step<Region> {
        let size = self.element.bytes();
        let address = match self.stack {
            Stack::Strided(first, stride) => {
                first.wrapping_add(index.wrapping_mul(stride).wrapping_mul(size))
            }
            Stack::Listed(list) => {
                let bytes = fetch(memory, Region::line(list.wrapping_add(8 * index), 8), uses)?;
                u64::from_le_bytes(bytes.try_into().unwrap_or_default())
            }
        };
        Ok(Region::plane(
            address,
            self.leading * size,
            [self.rows * size, self.columns],
        ))
    }

    /// With no gaps between the columns.
    fn read(&self, memory: &Memory, region: Region, uses: &mut Vec<Use>) -> Step<Vec<f64>> {
        let bytes = fetch(memory, region, uses)?;
        let elements = bytes.chunks(self.element.bytes() as usize);
        Ok(elements.map(|bytes| self.element.decode(bytes)).collect())
    }

    /// From row to row and from column to column, as it is multiplied.
    fn strides(&self) -> [isize; 2] {
        match self.is_transposed {
            true => [self.rows as isize, 1],
            false => [1, self.rows as isize],
        }
    }
}

/// Why a product stops.
enum Stop {
    /// The matrix or scalar that starts here does not lie in one allocation.
    Outside(u64),
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        Stop::Failed(failure)
    }
}

type Step<T = ()> = std::result::Result<T, Stop>;

fn require_on_device(memory: &Memory, region: Region) -> Step {
    match region.is_empty() || memory.holds(region.address, region.span()?) {
        true => Ok(()),
        false => Err(Stop::Outside(region.address)),
    }
}

fn fetch(memory: &Memory, region: Region, uses: &mut Vec<Use>) -> Step<Vec<u8>> {
    require_on_device(memory, region)?;
    let [width, height, _] = region.extent;
    let mut bytes = vec![0; (width * height) as usize];
    for (row, into) in (0..).zip(bytes.chunks_mut(width.max(1) as usize)) {
        memory.read(region.address + row * region.pitch, into)?;
    }
    region.add_uses(memory, false, uses);
    Ok(bytes)
}

#[derive(Debug, Clone, Copy)]
pub enum Scalar {
    Known(f64),
    OnDevice(u64, Element),
}

impl Scalar {
    fn value(self, memory: &Memory, uses: &mut Vec<Use>) -> Step<f64> {
        Ok(match self {
            Scalar::Known(value) => value,
            Scalar::OnDevice(address, element) => element.decode(&fetch(
                memory,
                Region::line(address, element.bytes()),
                uses,
            )?),
        })
    }
}

/// `c = alpha * a * b + beta * c`, for each matrix of a batch. The shapes must agree.
#[derive(Debug)]
pub struct Gemm {
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub alpha: Scalar,
    pub beta: Scalar,
    pub batch: u64,
}

impl Call<'_> {
    /// A bad address gives the sticky error of a kernel that uses one.
    pub(super) fn run_gemm(&mut self, gemm: &Gemm, operation: &Operation) -> Result<Vec<Use>> {
        match gemm.run(&self.process.memory) {
            Ok(uses) => Ok(uses),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(Stop::Outside(address)) => {
                let side = (operation, Access::default());
                self.report(Hazard::OutsideMemory, side, side, address);
                self.process.failure = Some(ILLEGAL_ADDRESS);
                Ok(Vec::new())
            }
        }
    }
}

impl Gemm {
    fn run(&self, memory: &Memory) -> Step<Vec<Use>> {
        let mut uses = Vec::new();
        let (alpha, beta) = (
            self.alpha.value(memory, &mut uses)?,
            self.beta.value(memory, &mut uses)?,
        );
        for index in 0..self.batch {
            let target = self.c.region(memory, index, &mut uses)?;
            require_on_device(memory, target)?;
            // cuBLAS reads nothing that it would multiply by zero.
            let mut c = match beta == 0.0 {
                true => vec![0.0; (self.c.rows * self.c.columns) as usize],
                // The write stands for this read.
                false => self.c.read(memory, target, &mut Vec::new())?,
            };
            c.iter_mut().for_each(|value| *value *= beta);
            if alpha != 0.0 {
                let mut read = |matrix: &Matrix| {
                    let region = matrix.region(memory, index, &mut uses)?;
                    matrix.read(memory, region, &mut uses)
                };
                self.add_product(alpha, &read(&self.a)?, &read(&self.b)?, &mut c);
            }
            self.store(memory, target, &c)?;
            target.add_uses(memory, true, &mut uses);
        }
        Ok(uses)
    }

    fn add_product(&self, alpha: f64, a: &[f64], b: &[f64], c: &mut [f64]) {
        let (m, n) = (self.c.rows as usize, self.c.columns as usize);
        let k = a.len() / m;
        assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
        let ([a_row, a_column], [b_row, b_column]) = (self.a.strides(), self.b.strides());
        // SAFETY: each slice holds its whole matrix without gaps, which is what the strides describe.
        unsafe {
            matrixmultiply::dgemm(
                m,
                k,
                n,
                alpha,
                a.as_ptr(),
                a_row,
                a_column,
                b.as_ptr(),
                b_row,
                b_column,
                1.0,
                c.as_mut_ptr(),
                1,
                m as isize,
            );
        }
    }

    fn store(&self, memory: &Memory, target: Region, values: &[f64]) -> Result {
        let mut bytes = vec![0; target.extent[0] as usize];
        for (index, column) in (0..).zip(values.chunks(self.c.rows as usize)) {
            for (into, &value) in bytes
                .chunks_mut(self.c.element.bytes() as usize)
                .zip(column)
            {
                self.c.element.encode(value, into);
            }
            memory.write(target.address + index * target.pitch, &bytes)?;
        }
        Ok(())
    }
}
