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
    /// `wgmma.mma_async`. The descriptors of A (0 when it is in registers) and B. Its arithmetic is not modelled.
    GroupMultiply { columns: u16, transposed: [bool; 2] },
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
