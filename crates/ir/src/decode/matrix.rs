//! Matrix instructions. Every form keeps its need for a whole warp, even where its arithmetic stays opaque.

use super::Decoder;
use super::opcode::Opcode;
use super::operands::elements;
use super::tensor_core::{element_bits, kind_and_scales};
use crate::{
    Async, Fragment, GroupMultiply, Matrix, Multiply, MultiplyKind, NarrowMultiply, Op, Queue,
    Role, Shape, Ty, Value,
};
use syncwise_ptx::Operand;

fn extents(word: &str) -> Option<[u16; 3]> {
    let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k').unwrap_or((rest, "0"));
    Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
}

fn shape(opcode: &mut Opcode) -> Option<Shape> {
    let [m, n, k] = opcode
        .take_with(extents)?
        .map(|extent| extent.min(255) as u8);
    (m % 8 == 0 && n % 8 == 0 && k % 4 == 0 && m.max(n).max(k) <= 32 && m.min(n).min(k) > 0)
        .then_some(Shape { m, n, k })
}

fn register_type(element: Ty) -> Ty {
    if element.bits() < 32 {
        Ty::U32
    } else {
        element
    }
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn matrix(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        opcode.take("sync");
        opcode.take("aligned");
        let stores = opcode.mnemonic == "stmatrix" || opcode.take("store");
        let mnemonic = opcode.mnemonic;
        let modelled = match mnemonic {
            "wgmma" => return self.warpgroup(opcode, operands),
            "setmaxnreg" => return self.set_registers(opcode, operands),
            "tensormap" => return self.copy_tensor_map(opcode, operands),
            "mma" => match kind_and_scales(opcode) {
                Some(kind) => self.narrow_multiply(opcode, operands, kind),
                None => self.multiply(opcode, operands),
            },
            "wmma" if opcode.take("mma") => self.multiply(opcode, operands),
            "wmma" => self.fragment(opcode, operands, stores),
            _ => self.tiles(opcode, operands, stores),
        };
        let (op, args) = match modelled.filter(|_| opcode.is_spent()) {
            Some(modelled) => modelled,
            None if stores => return None,
            None => (Matrix::Opaque, Vec::new()),
        };
        opcode.discard_rest();
        let inst = self.emit(Op::Matrix(op), &args, 0);
        if !stores {
            self.write_results(inst, operands.first()?);
        }
        Some(())
    }

    /// The first `count` registers of a vector: `wmma` repeats those of an `f16` operand.
    fn registers(
        &mut self,
        operand: &Operand<'a>,
        count: usize,
        element: Ty,
        into: &mut Vec<Value>,
    ) -> Option<()> {
        for item in elements(operand).get(..count).filter(|_| count > 0)? {
            into.push(self.read(item, register_type(element))?);
        }
        Some(())
    }

    fn tiles(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
        stores: bool,
    ) -> Option<(Matrix, Vec<Value>)> {
        let [first, second] = operands else {
            return None;
        };
        let transposed = opcode.take("trans");
        if !opcode.take("m8n8") {
            return self.byte_tiles(opcode, [first, second], transposed);
        }
        opcode.take("b16").then_some(())?;
        if opcode.mnemonic == "movmatrix" {
            return Some((Matrix::Transpose, vec![self.read(second, Ty::U32)?]));
        }
        let count = opcode.take_one(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
        let mut args = vec![self.address(if stores { first } else { second }, opcode.space())?];
        if !stores {
            return Some((Matrix::Load { count, transposed }, args));
        }
        self.registers(second, count.into(), Ty::U32, &mut args)?;
        Some((Matrix::Store { count, transposed }, args))
    }

    fn byte_tiles(
        &mut self,
        opcode: &mut Opcode<'a>,
        [first, second]: [&Operand<'a>; 2],
        transposed: bool,
    ) -> Option<(Matrix, Vec<Value>)> {
        let count = opcode.take_one(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
        let bits = element_bits(opcode).or(opcode.take("b8").then_some(8))?;
        match (
            opcode.mnemonic,
            opcode.take_with(extents)?,
            transposed,
            count,
        ) {
            ("ldmatrix", [16, 16, 0], true, 1 | 2) | ("ldmatrix", [8, 16, 0], false, _) => {
                let address = self.address(second, opcode.space())?;
                Some((
                    Matrix::LoadBytes {
                        count,
                        transposed,
                        bits,
                    },
                    vec![address],
                ))
            }
            ("stmatrix", [16, 8, 0], true, _) => {
                let mut args = vec![self.address(first, opcode.space())?];
                self.registers(second, count.into(), Ty::U32, &mut args)?;
                Some((Matrix::StoreBytes { count }, args))
            }
            _ => None,
        }
    }

    fn narrow_multiply(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
        (kind, scales): (MultiplyKind, u8),
    ) -> Option<(Matrix, Vec<Value>)> {
        let is_packed = kind == MultiplyKind::Packed;
        let is_known = opcode.take_with(extents)? == [16, 8, if is_packed { 64 } else { 32 }];
        (is_known && opcode.take("row") && opcode.take("col")).then_some(())?;
        let types = [opcode.ty()?, opcode.ty()?, opcode.ty()?];
        (matches!(types[0], Ty::F16 | Ty::F32) && opcode.ty()? == types[0]).then_some(())?;
        let mut args = Vec::new();
        for (place, count) in [(1, 4), (2, 2), (3, usize::from(types[0].bits() / 8))] {
            self.registers(operands.get(place)?, count, Ty::U32, &mut args)?;
        }
        let scales = match scales {
            0 => None,
            count => {
                for (place, count) in [(4, 1), (5, 2), (6, 1), (7, 2)] {
                    self.registers(operands.get(place)?, count, Ty::U32, &mut args)?;
                }
                Some((
                    count,
                    opcode.take_one(&[("ue8m0", Ty::Ue8m0), ("ue4m3", Ty::E4m3)])?,
                ))
            }
        };
        Some((
            Matrix::NarrowMultiply(NarrowMultiply {
                types,
                is_packed,
                scales,
            }),
            args,
        ))
    }

    fn fragment(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
        stores: bool,
    ) -> Option<(Matrix, Vec<Value>)> {
        opcode.take("load");
        let role = opcode.take_one(&[
            ("a", Role::A),
            ("b", Role::B),
            ("c", Role::Accumulator),
            ("d", Role::Accumulator),
        ])?;
        let column_major = opcode.take_one(&[("row", false), ("col", true)])?;
        let fragment = Fragment {
            shape: shape(opcode)?,
            role,
            ty: opcode.ty()?,
            column_major,
        };
        let (rows, columns) = fragment.shape.extent(role);
        let count = Some(fragment.shape.registers(role, fragment.ty)).filter(|&count| count > 0)?;
        let address = self.address(operands.get(usize::from(!stores))?, opcode.space())?;
        let mut args = vec![
            address,
            self.read_or(
                operands.get(2),
                if column_major { rows } else { columns }.into(),
            )?,
        ];
        if !stores {
            return Some((Matrix::FragmentLoad(fragment), args));
        }
        self.registers(operands.get(1)?, count, fragment.ty, &mut args)?;
        Some((Matrix::FragmentStore(fragment), args))
    }

    fn multiply(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<(Matrix, Vec<Value>)> {
        let shape = shape(opcode)?;
        // A fragment's layout does not depend on how it lay in memory.
        while opcode.take("row") || opcode.take("col") || opcode.take("rn") {}
        let types = match *std::iter::from_fn(|| opcode.ty()).collect::<Vec<Ty>>() {
            [d, a, b, c] => [d, a, b, c],
            [d, c] if opcode.mnemonic == "wmma" => [d, Ty::F16, Ty::F16, c],
            _ => return None,
        };
        let mut args = Vec::new();
        for (place, role) in [(1, Role::A), (2, Role::B), (3, Role::Accumulator)] {
            self.registers(
                operands.get(place)?,
                shape.registers(role, types[place]),
                types[place],
                &mut args,
            )?;
        }
        let is_whole = operands.len() == 4
            && shape.registers(Role::Accumulator, types[0]) == elements(&operands[0]).len();
        is_whole.then_some((
            Matrix::Multiply(Multiply {
                shape,
                types,
                saturates: opcode.take("satfinite"),
            }),
            args,
        ))
    }

    fn set_registers(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        let [Operand::Int(count)] = operands else {
            return None;
        };
        let raises = opcode.take_one(&[("inc", true), ("dec", false)])?;
        let count = u16::try_from(*count).ok()?;
        opcode.ty();
        self.emit(Op::Matrix(Matrix::SetRegisters { count, raises }), &[], 0);
        Some(())
    }

    fn copy_tensor_map(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        opcode.take("cp_fenceproxy").then_some(())?;
        let to = self.address(operands.first()?, opcode.space())?;
        let from = self.address(operands.get(1)?, opcode.space())?;
        self.emit(
            Op::Matrix(Matrix::CopyTensorMap(opcode.scope()?)),
            &[to, from],
            0,
        );
        opcode.discard_rest();
        Some(())
    }

    fn warpgroup(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        if opcode.take("mma_async") {
            self.group_multiply(opcode, operands)?;
        } else {
            self.emit(Op::Matrix(Matrix::GroupControl), &[], 0);
            if opcode.take("commit_group") {
                self.emit(Op::Async(Async::Commit(Queue::Matrix)), &[], 0);
            } else if opcode.take("wait_group") {
                self.wait(Queue::Matrix, false, operands)?;
            } else {
                opcode.take("fence");
            }
        }
        Some(())
    }

    fn group_multiply(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        let [64, columns @ 8..=256, _] = opcode.take_with(extents)? else {
            return None;
        };
        let is_sparse = opcode.take("sp");
        let [d, a, b, rest @ ..] = operands else {
            return None;
        };
        let (adds_d, flags) = rest.get(2 * usize::from(is_sparse)..)?.split_first()?;
        let flag = |place: usize| match flags.get(place) {
            Some(&Operand::Int(flag)) => flag,
            _ => 0,
        };
        let is_a_in_registers = matches!(a, Operand::Vector(_));
        let mut element = || {
            opcode
                .ty()
                .or_else(|| opcode.take("b1").then_some(Ty::Pred))
        };
        let multiply = GroupMultiply {
            columns,
            types: [element()?, element()?, element()?],
            is_a_in_registers,
            transposed: if is_a_in_registers {
                [false, flag(2) != 0]
            } else {
                [flag(2) != 0, flag(3) != 0]
            },
            is_negated: (flag(0) < 0) != (flag(1) < 0),
            saturates: opcode.take("satfinite"),
            is_sparse,
        };
        opcode.take("and");
        opcode.take("popc");
        let [sum, left, right] = multiply.types;
        let is_valid = matches!(sum, Ty::F16 | Ty::F32 | Ty::S32)
            && left.bits() == right.bits()
            && left.bits() <= 32;
        (is_valid && columns % 8 == 0).then_some(())?;
        let mut args = vec![
            self.read(
                if is_a_in_registers {
                    &Operand::Int(0)
                } else {
                    a
                },
                Ty::U64,
            )?,
            self.read(b, Ty::U64)?,
            self.read(adds_d, Ty::Pred)?,
        ];
        self.registers(d, multiply.accumulators(), Ty::U32, &mut args)?;
        if is_a_in_registers {
            self.registers(a, 4, Ty::U32, &mut args)?;
        }
        let inst = self.emit(Op::Matrix(Matrix::GroupMultiply(multiply)), &args, 0);
        self.write_results(inst, d);
        Some(())
    }
}
