//! Matrix instructions. Every form keeps its need for a whole warp, even where its arithmetic stays opaque.

use super::Decoder;
use super::opcode::Opcode;
use super::operands::elements;
use crate::{Async, Fragment, Matrix, Multiply, Op, Queue, Role, Shape, Ty, Value};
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
            "mma" => self.multiply(opcode, operands),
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
        (opcode.take("m8n8") && opcode.take("b16")).then_some(())?;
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
            let [_, columns, _] = opcode.take_with(extents)?;
            let [results, a, b, flags @ ..] = operands else {
                return None;
            };
            let in_registers = matches!(a, Operand::Vector(_));
            let args = [
                self.read(if in_registers { &Operand::Int(0) } else { a }, Ty::U64)?,
                self.read(b, Ty::U64)?,
            ];
            let is_sparse = opcode.take("sp");
            let flag = |place: usize| {
                is_sparse
                    || flags
                        .get(place)
                        .is_some_and(|flag| *flag != Operand::Int(0))
            };
            let transposed = [flag(3), flag(if in_registers { 3 } else { 4 })];
            let inst = self.emit(
                Op::Matrix(Matrix::GroupMultiply {
                    columns,
                    transposed,
                }),
                &args,
                0,
            );
            self.write_results(inst, results);
        } else {
            self.emit(Op::Matrix(Matrix::GroupControl), &[], 0);
            if opcode.take("commit_group") {
                self.emit(Op::Async(Async::Commit(Queue::Matrix)), &[], 0);
            } else if opcode.take("wait_group") {
                self.wait(Queue::Matrix, false, operands)?;
            }
        }
        opcode.discard_rest();
        Some(())
    }
}
