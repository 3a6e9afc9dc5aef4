//! Instructions that a whole warp, or warpgroup, must run together.

use crate::{Group, Op, Scope, Ty};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Matrix {
    /// `ldmatrix`. Address.
    Load { count: u8, transposed: bool },
    /// `stmatrix`. Address, registers.
    Store { count: u8, transposed: bool },
    /// `movmatrix`.
    Transpose,
    /// `wmma.load`. Address, stride.
    FragmentLoad(Fragment),
    /// `wmma.store`. Address, stride, registers.
    FragmentStore(Fragment),
    /// `mma` and `wmma.mma`. The registers of A, B and C.
    Multiply(Multiply),
    /// A form whose arithmetic is not modelled.
    Opaque,
    /// `ldmatrix` of elements that have this many bits in memory, and become bytes. Address.
    /// Each matrix is 16 by 16 if it is transposed, and else 8 by 16.
    LoadBytes {
        count: u8,
        transposed: bool,
        bits: u8,
    },
    /// `stmatrix.m16n8.trans.b8`. Address, registers.
    StoreBytes { count: u8 },
    /// `mma` with a `.kind`. The registers of A, B and C, and then for A and for B the scales, byte and thread.
    NarrowMultiply(NarrowMultiply),
    /// `wgmma.mma_async`. The descriptors of A (0 when it is in registers) and B, whether D is added, the registers of
    /// D, and those of A if it has any.
    GroupMultiply(GroupMultiply),
    /// `wgmma.fence`, and the convergence that `wgmma.commit_group` and `wait_group` need.
    GroupControl,
    /// `setmaxnreg`: each thread is to have this many registers.
    SetRegisters { count: u16, raises: bool },
    /// `tensormap.cp_fenceproxy`. Destination, source.
    CopyTensorMap(Scope),
}

impl Matrix {
    pub fn needs_warpgroup(self) -> bool {
        Op::Matrix(self).effects().meets == Some(Group::Warpgroup)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub m: u8,
    pub n: u8,
    pub k: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    A,
    B,
    Accumulator,
}

impl Shape {
    /// Rows and columns of one operand.
    pub fn extent(self, role: Role) -> (u32, u32) {
        let (rows, columns) = match role {
            Role::A => (self.m, self.k),
            Role::B => (self.k, self.n),
            Role::Accumulator => (self.m, self.n),
        };
        (rows.into(), columns.into())
    }

    /// How many registers of each lane hold one copy of an operand.
    pub fn registers(self, role: Role, ty: Ty) -> usize {
        let (rows, columns) = self.extent(role);
        (rows * columns * u32::from(ty.bits().min(32)) / 1024) as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fragment {
    pub shape: Shape,
    pub role: Role,
    pub ty: Ty,
    pub column_major: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Multiply {
    pub shape: Shape,
    /// Element types of D, A, B and C.
    pub types: [Ty; 4],
    pub saturates: bool,
}

/// Its shape is `m16n8`, and as deep as 32 bytes hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct NarrowMultiply {
    /// Element types of D and C, A, and B.
    pub types: [Ty; 3],
    /// Two elements share a byte.
    pub is_packed: bool,
    /// How many scales a row of A has, and their type.
    pub scales: Option<(u8, Ty)>,
}

/// It has 64 rows, and is as deep as 32 bytes of A hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupMultiply {
    pub columns: u16,
    /// Element types of D, A and B. `Ty::Pred` stands for single bits.
    pub types: [Ty; 3],
    pub is_a_in_registers: bool,
    pub transposed: [bool; 2],
    /// One of A and B is negated.
    pub is_negated: bool,
    pub saturates: bool,
    /// B is twice as deep. The arithmetic of this form is not modelled.
    pub is_sparse: bool,
}

impl GroupMultiply {
    /// How many registers of each lane hold D.
    pub fn accumulators(self) -> usize {
        usize::from(self.columns) * usize::from(self.types[0].bits()) / 64
    }
}
