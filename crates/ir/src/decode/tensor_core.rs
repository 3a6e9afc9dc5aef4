//! `tcgen05`

use super::Decoder;
use super::opcode::Opcode;
use super::operands::elements;
use crate::{
    Alu, Async, FloatOp, IntOp, LanePattern, LaneShape, Mode, MultiplyKind, Op, TensorCore,
    TensorFill, TensorMemory, TensorMultiply, Ty, Value,
};
use syncwise_ptx::Operand;

/// Each kind, and how many scales a row has if the instruction does not say.
const KINDS: [(&str, (MultiplyKind, u8)); 7] = [
    ("kind::f16", (MultiplyKind::F16, 0)),
    ("kind::tf32", (MultiplyKind::Tf32, 0)),
    ("kind::f8f6f4", (MultiplyKind::Narrow, 0)),
    ("kind::i8", (MultiplyKind::Integer, 0)),
    ("kind::mxf8f6f4", (MultiplyKind::Narrow, 1)),
    ("kind::mxf4", (MultiplyKind::Packed, 2)),
    ("kind::mxf4nvf4", (MultiplyKind::Packed, 2)),
];

/// The kind of a multiplication, and how many scales a row of A has.
pub(super) fn kind_and_scales(opcode: &mut Opcode) -> Option<(MultiplyKind, u8)> {
    let (kind, usual) = opcode.take_one(&KINDS)?;
    let stated = opcode.take_one(&[
        ("scale_vec::1X", 1),
        ("scale_vec::2X", 2),
        ("scale_vec::4X", 4),
        ("block16", 4),
        ("block32", usual),
    ]);
    (opcode.take("block_scale") == (usual > 0)).then_some((kind, stated.unwrap_or(usual)))
}

/// The bits of an element that `ldmatrix` or `tcgen05.cp` widens to a byte.
pub(super) fn element_bits(opcode: &mut Opcode) -> Option<u8> {
    opcode.take("b8x16").then_some(())?;
    opcode.take_one(&[("b4x16_p64", 4), ("b6x16_p32", 6)])
}

/// `split` is the immediate operand that `16x32bx2` has.
fn lane_shape(opcode: &mut Opcode, split: Option<&Operand>) -> Option<LaneShape> {
    let split = match split {
        Some(&Operand::Int(columns)) => u16::try_from(columns).ok()?,
        _ => 0,
    };
    let (pattern, registers) = opcode.take_one(&[
        ("32x32b", (LanePattern::Lanes32Bits32, 1)),
        ("16x64b", (LanePattern::Lanes16Bits64, 1)),
        ("16x128b", (LanePattern::Lanes16Bits128, 2)),
        ("16x256b", (LanePattern::Lanes16Bits256, 4)),
        ("16x32bx2", (LanePattern::Halves(split), 1)),
    ])?;
    let repeats: u8 = opcode.take_with(|word| word.strip_prefix('x')?.parse().ok())?;
    Some(LaneShape {
        pattern,
        registers: repeats.checked_mul(registers).filter(|&all| all > 0)?,
        is_packed: opcode.take("pack::16b") || opcode.take("unpack::16b"),
    })
}

fn tensor_fill(opcode: &mut Opcode, is_paired: bool) -> Option<TensorFill> {
    let (rows, row_bytes) = opcode.take_one(&[
        ("128x256b", (128, 32)),
        ("4x256b", (4, 32)),
        ("128x128b", (128, 16)),
        ("64x128b", (64, 16)),
        ("32x128b", (32, 16)),
    ])?;
    opcode.take("warpx4");
    opcode.take("warpx2::02_13");
    Some(TensorFill {
        rows,
        row_bytes,
        repeats_in_pairs: opcode.take("warpx2::01_23"),
        element_bits: element_bits(opcode).unwrap_or(8),
        is_paired,
    })
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn tensor_core(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let is_paired = opcode.is_paired();
        if opcode.take("sync") && opcode.take("aligned") {
            return self.tensor_memory(opcode, operands, is_paired);
        }
        let (op, args) = match (opcode.take_first()?, operands) {
            ("mma", _) => self.tensor_multiply(opcode, operands, is_paired)?,
            ("cp", [to, descriptor]) => (
                TensorCore::Copy(tensor_fill(opcode, is_paired)?),
                vec![self.tensor_address(to)?, self.read(descriptor, Ty::U64)?],
            ),
            ("shift", [rows]) if opcode.take("down") => (
                TensorCore::Shift { is_paired },
                vec![self.tensor_address(rows)?],
            ),
            ("commit", [barrier, rest @ ..]) if opcode.take("mbarrier::arrive::one") => {
                opcode.ty();
                // Code in use gives a shared address here without naming the space.
                opcode.space();
                let barrier = self.address(barrier, Some(crate::Space::Shared))?;
                let blocks = self.block_mask(opcode, rest.first())?;
                (TensorCore::Commit { is_paired }, vec![barrier, blocks])
            }
            ("fence::before_thread_sync", []) => (TensorCore::Fence { is_before: true }, vec![]),
            ("fence::after_thread_sync", []) => (TensorCore::Fence { is_before: false }, vec![]),
            _ => return None,
        };
        self.emit(Op::Async(Async::TensorCore(op)), &args, 0);
        Some(())
    }

    /// `[address]`, which is in no state space.
    fn tensor_address(&mut self, operand: &Operand<'a>) -> Option<Value> {
        let word = match *operand {
            Operand::Address("", offset) => Operand::Int(offset),
            Operand::Address(name, offset) => Operand::Offset(name, offset),
            _ => return None,
        };
        self.read(&word, Ty::U32)
    }

    fn tensor_memory(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
        is_paired: bool,
    ) -> Option<()> {
        let (name, ty) = (opcode.take_first()?, opcode.ty());
        let (op, args) = match (name, operands) {
            ("ld", _) => return self.tensor_load(opcode, operands, ty?),
            ("st", [to, .., registers]) => {
                let shape = lane_shape(opcode, operands.get(1))?;
                let mut args = vec![self.tensor_address(to)?];
                for register in elements(registers) {
                    args.push(self.read(register, Ty::U32)?);
                }
                (args.len() == 1 + usize::from(shape.registers)).then_some(())?;
                (TensorMemory::Store(shape), args)
            }
            ("alloc", [to, columns]) => (
                TensorMemory::Allocate { is_paired },
                vec![
                    self.address(to, opcode.space())?,
                    self.read(columns, Ty::U32)?,
                ],
            ),
            ("dealloc", _) => (
                TensorMemory::Deallocate { is_paired },
                self.read_each::<2>(operands, Ty::U32)?.into(),
            ),
            ("relinquish_alloc_permit", []) => (TensorMemory::Relinquish, vec![]),
            ("wait::ld", []) => (TensorMemory::Wait { stores: false }, vec![]),
            ("wait::st", []) => (TensorMemory::Wait { stores: true }, vec![]),
            _ => return None,
        };
        self.emit(Op::TensorMemory(op), &args, 0);
        Some(())
    }

    /// `ld.red` is the load, and then a minimum or maximum of its registers.
    fn tensor_load(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
        ty: Ty,
    ) -> Option<()> {
        let (results, rest) = operands.split_at_checked(1 + usize::from(opcode.take("red")))?;
        let (shape, registers) = (lane_shape(opcode, rest.get(1))?, elements(&results[0]));
        (registers.len() == usize::from(shape.registers)).then_some(())?;
        let address = self.tensor_address(rest.first()?)?;
        let load = self.emit(Op::TensorMemory(TensorMemory::Load(shape)), &[address], 0);
        self.write_results(load, &results[0]);
        let Some(extreme) = results.get(1) else {
            return Some(());
        };
        let is_max = opcode.take_one(&[("min", false), ("max", true)])?;
        let combine = match (ty.is_float(), is_max, opcode.take("NaN")) {
            (false, false, _) => Alu::Int(IntOp::Min, ty),
            (false, true, _) => Alu::Int(IntOp::Max, ty),
            (true, false, false) => Alu::Float(FloatOp::Min, ty, Mode::default()),
            (true, false, true) => Alu::Float(FloatOp::MinNan, ty, Mode::default()),
            (true, true, false) => Alu::Float(FloatOp::Max, ty, Mode::default()),
            (true, true, true) => Alu::Float(FloatOp::MaxNan, ty, Mode::default()),
        };
        let (is_absolute, mut so_far) = (opcode.take("abs"), None);
        for register in registers {
            let mut value = self.read(register, ty)?;
            if is_absolute {
                value = self.magnitude(value, ty);
            }
            so_far = Some(so_far.map_or(value, |best| self.alu(combine, &[best, value], 32)));
        }
        self.write(extreme, so_far?, false)
    }

    fn tensor_multiply(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
        is_paired: bool,
    ) -> Option<(TensorCore, Vec<Value>)> {
        let (kind, scales) = kind_and_scales(opcode)?;
        let (is_sparse, is_weight_stationary) = (opcode.take("sp"), opcode.take("ws"));
        // A collector only caches an operand.
        while opcode
            .take_with(|word| word.strip_prefix("collector::"))
            .is_some()
        {}
        let [d, a, b, rest @ ..] = operands else {
            return None;
        };
        let (instruction, rest) = rest.get(usize::from(is_sparse)..)?.split_first()?;
        let is_extra =
            |operand: &&Operand| matches!(operand, Operand::Address(..) | Operand::Vector(_));
        let (extras, rest) = rest.split_at(rest.iter().take_while(is_extra).count());
        let (adds_d, last) = rest.split_first()?;
        let is_a_in_tensor_memory = matches!(a, Operand::Address(..));
        let mut args = vec![
            self.tensor_address(d)?,
            match is_a_in_tensor_memory {
                true => self.tensor_address(a)?,
                false => self.read(a, Ty::U64)?,
            },
            self.read(b, Ty::U64)?,
            self.read(instruction, Ty::U32)?,
            self.read(adds_d, Ty::Pred)?,
        ];
        for extra in extras.iter().flat_map(elements) {
            args.push(match scales {
                0 => self.read(extra, Ty::U32)?,
                _ => self.tensor_address(extra)?,
            });
        }
        let (halvings, masks_columns) = match *last {
            [] | [Operand::Int(0)] => (0, false),
            [_] if is_weight_stationary => (0, true),
            [Operand::Int(halvings @ 0..16)] => (halvings as u8, false),
            _ => return None,
        };
        let multiply = TensorMultiply {
            kind,
            is_paired,
            is_weight_stationary,
            is_a_in_tensor_memory,
            scales,
            halvings,
            is_opaque: opcode.take("ashift") | is_sparse | masks_columns,
        };
        (scales == 0 || args.len() == 7).then_some((TensorCore::Multiply(multiply), args))
    }
}
