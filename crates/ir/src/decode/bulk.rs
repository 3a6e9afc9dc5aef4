//! Bulk and tensor copies, tensor maps, stores to other blocks, and cluster launch control.

use super::Decoder;
use super::memory::ATOMIC_OPS;
use super::opcode::Opcode;
use super::operands::elements;
use crate::{Access, Async, Op, Space, TensorCopy, TensorMode, Ty, Value, tensor_map};
use syncwise_ptx::Operand;

const COMPLETES_BYTES: &str = "mbarrier::complete_tx::bytes";
const SHARED: Option<Space> = Some(Space::Shared);

/// Each field's offset and type, and how many of it a map has.
const MAP_FIELDS: [(&str, (usize, Ty, i64)); 11] = [
    ("global_address", (tensor_map::ADDRESS, Ty::U64, 1)),
    ("global_stride", (tensor_map::STRIDES, Ty::U64, 4)),
    ("global_dim", (tensor_map::SIZES, Ty::U32, 5)),
    ("box_dim", (tensor_map::BOX, Ty::U32, 5)),
    ("element_stride", (tensor_map::STEPS, Ty::U32, 5)),
    ("rank", (tensor_map::RANK, Ty::U32, 1)),
    ("elemtype", (tensor_map::ELEMENT, Ty::U32, 1)),
    ("interleave_layout", (tensor_map::INTERLEAVE, Ty::U32, 1)),
    ("swizzle_mode", (tensor_map::SWIZZLE, Ty::U32, 1)),
    ("swizzle_atomicity", (tensor_map::SWIZZLE_ATOM, Ty::U32, 1)),
    ("fill_mode", (tensor_map::FILL, Ty::U32, 1)),
];

fn tensor_copy(opcode: &mut Opcode) -> Option<TensorCopy> {
    let mode = opcode.take_one(&[
        ("tile", TensorMode::Tiled),
        ("tile::gather4", TensorMode::FourRows),
        ("tile::scatter4", TensorMode::FourRows),
        ("im2col", TensorMode::Im2col),
        ("im2col_no_offs", TensorMode::Im2col),
    ]);
    Some(TensorCopy {
        rank: opcode.take_one(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)])?,
        mode: mode.unwrap_or(TensorMode::Tiled),
        is_paired: opcode.is_paired(),
    })
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn bulk_copy(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let spaces = [opcode.space(), opcode.space()];
        opcode.take(COMPLETES_BYTES);
        let (op, args) = if opcode.take("tensor") {
            self.tensor_copy(opcode, operands)?
        } else {
            self.linear_copy(opcode, spaces, operands)?
        };
        self.emit(Op::Async(op), &args, 0);
        Some(())
    }

    fn linear_copy(
        &mut self,
        opcode: &mut Opcode<'a>,
        spaces: [Option<Space>; 2],
        operands: &[Operand<'a>],
    ) -> Option<(Async, Vec<Value>)> {
        let [to, from, bytes, rest @ ..] = operands else {
            return None;
        };
        let mut args = vec![
            self.address(to, spaces[0])?,
            self.address(from, spaces[1])?,
            self.read(bytes, Ty::U32)?,
        ];
        let is_store = opcode.take("bulk_group");
        if !is_store {
            args.push(self.address(rest.first()?, spaces[0])?);
        }
        if opcode.take("reduce") {
            opcode.take("noftz");
            let (op, ty) = (opcode.take_one(&ATOMIC_OPS)?, opcode.ty()?);
            let reduce = if is_store {
                Async::BulkReduce
            } else {
                Async::PeerReduce
            };
            return (ty.bits() >= 16).then_some((reduce(op, ty), args));
        }
        if is_store {
            let byte_mask = rest.last().filter(|_| opcode.take("cp_mask"));
            args.push(self.read_or(byte_mask, 0xffff)?);
            return Some((Async::BulkStore, args));
        }
        args.push(self.block_mask(opcode, rest.get(1))?);
        Some((Async::BulkLoad, args))
    }

    /// The blocks that a multicast goes to, or 0.
    pub(super) fn block_mask(
        &mut self,
        opcode: &mut Opcode<'a>,
        operand: Option<&Operand<'a>>,
    ) -> Option<Value> {
        if opcode.take("multicast::cluster") {
            self.read(operand?, Ty::U32)
        } else {
            Some(self.constant(0, 32))
        }
    }

    fn tensor_copy(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<(Async, Vec<Value>)> {
        let copy = tensor_copy(opcode)?;
        if opcode.take("bulk_group") {
            let reduces = match opcode.take("reduce") {
                true => Some(opcode.take_one(&ATOMIC_OPS)?),
                false => None,
            };
            let mut args = vec![self.address(operands.get(1)?, SHARED)?];
            args.extend(self.map_and_coordinates(copy, &operands[0])?);
            return Some((Async::TensorStore(copy, reduces), args));
        }
        let [to, tensor, barrier, rest @ ..] = operands else {
            return None;
        };
        let (offsets, rest) = match rest {
            [offsets, rest @ ..] if copy.mode == TensorMode::Im2col => (elements(offsets), rest),
            _ => (&[][..], rest),
        };
        let mut args = vec![
            self.address(to, SHARED)?,
            self.address(barrier, SHARED)?,
            self.block_mask(opcode, rest.first())?,
        ];
        args.extend(self.map_and_coordinates(copy, tensor)?);
        for offset in offsets {
            args.push(self.read(offset, Ty::U16)?);
        }
        Some((Async::TensorLoad(copy), args))
    }

    /// `[map, {x, y}]`
    fn map_and_coordinates(
        &mut self,
        copy: TensorCopy,
        operand: &Operand<'a>,
    ) -> Option<Vec<Value>> {
        let (map, coordinates) = elements(operand).split_first()?;
        let mut values = vec![self.address(map, None)?];
        for coordinate in coordinates.iter().flat_map(elements) {
            values.push(self.read(coordinate, Ty::S32)?);
        }
        let count = match copy.mode {
            TensorMode::FourRows => 5,
            TensorMode::Tiled | TensorMode::Im2col => usize::from(copy.rank),
        };
        (values.len() == 1 + count).then_some(values)
    }

    /// `st.async` and `red.async`, in the forms that complete on an mbarrier.
    pub(super) fn peer_store(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let [to, values, barrier] = operands else {
            return None;
        };
        opcode.take("weak");
        opcode.take("relaxed");
        opcode.take("cluster");
        opcode.take(COMPLETES_BYTES);
        let (space, ty) = (opcode.space(), opcode.ty()?);
        let reduces = match opcode.mnemonic {
            "red" => Some(opcode.take_one(&ATOMIC_OPS)?),
            _ => None,
        };
        let mut args = vec![self.address(to, space)?, self.address(barrier, space)?];
        for value in elements(values) {
            args.push(self.read(value, ty)?);
        }
        let is_whole = args.len() == 2 + usize::from(opcode.vector()) && ty.bits() >= 32;
        is_whole.then(|| _ = self.emit(Op::Async(Async::PeerStore(reduces, ty)), &args, 0))
    }

    /// `st.bulk`
    pub(super) fn zero_bytes(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let [to, bytes, Operand::Int(0)] = operands else {
            return None;
        };
        opcode.take("weak");
        let args = [
            self.address(to, opcode.space())?,
            self.read(bytes, Ty::U32)?,
        ];
        self.emit(Op::Async(Async::Zero), &args, 0);
        Some(())
    }

    /// `tensormap.replace`
    pub(super) fn replace_map_field(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (map, axis, value) = match operands {
            [map, value] => (map, 0, value),
            [map, Operand::Int(axis), value] => (map, *axis, value),
            _ => return None,
        };
        let (offset, ty, count) = opcode.take_one(&MAP_FIELDS)?;
        (opcode.take("tile") && opcode.take("b1024") && opcode.ty().is_some()).then_some(())?;
        let (space, bytes) = (opcode.space(), ty.bits() / 8);
        let (map, value) = (self.address(map, space)?, self.read(value, ty)?);
        // The last axis has no stride, and code that sets all five is common.
        if (0..count).contains(&axis) {
            let field = self.offset_by(map, offset as i64 + axis * i64::from(bytes));
            self.emit(Op::Store(Access::plain(space, bytes)), &[field, value], 0);
        }
        Some(())
    }

    pub(super) fn launch_control(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let [first, second] = operands else {
            return None;
        };
        opcode.take("b128");
        if opcode.take("query_cancel") {
            return self.query_cancel(opcode, first, second);
        }
        (opcode.take("try_cancel") && opcode.take("async")).then_some(())?;
        opcode.take(COMPLETES_BYTES);
        let (space, is_multicast) = (opcode.space(), opcode.take("multicast::cluster::all"));
        let args = [self.address(first, space)?, self.address(second, space)?];
        self.emit(Op::Async(Async::CancelCluster { is_multicast }), &args, 0);
        Some(())
    }

    fn query_cancel(
        &mut self,
        opcode: &mut Opcode<'a>,
        to: &Operand<'a>,
        response: &Operand<'a>,
    ) -> Option<()> {
        let halves = self.read_wide(response)?;
        let words =
            [0, 1, 2, 3].map(|word| self.extract(halves[word / 2], word as u8 % 2 * 32, 32));
        opcode.ty();
        if opcode.take("is_canceled") {
            let is_cancelled = self.is_set(words[3]);
            return self.write(to, is_cancelled, false);
        }
        let first_axis = opcode.take_one(&[
            ("get_first_ctaid", 0),
            ("get_first_ctaid::x", 0),
            ("get_first_ctaid::y", 1),
            ("get_first_ctaid::z", 2),
        ])?;
        opcode.vector();
        let mut registers = elements(to).iter().zip(&words[first_axis..]);
        registers.try_for_each(|(register, &word)| self.write(register, word, false))
    }
}
