//! Loads, stores, atomics, fences and asynchronous copies.

use super::Decoder;
use super::opcode::Opcode;
use super::operands::elements;
use crate::{
    Access, Async, AtomicOp, Covered, Fence, Mbarrier, Op, Order, Proxy, Queue, Scope, Space, Ty,
    Value,
};
use smallvec::SmallVec;
use syncwise_ptx::Operand;

pub(super) const ATOMIC_OPS: [(&str, AtomicOp); 10] = [
    ("add", AtomicOp::Add),
    ("min", AtomicOp::Min),
    ("max", AtomicOp::Max),
    ("and", AtomicOp::And),
    ("or", AtomicOp::Or),
    ("xor", AtomicOp::Xor),
    ("inc", AtomicOp::Inc),
    ("dec", AtomicOp::Dec),
    ("exch", AtomicOp::Exchange),
    ("cas", AtomicOp::CompareSwap),
];

fn access(opcode: &mut Opcode, ty: Ty, default: Order) -> Access {
    let plain = Access::plain(opcode.space(), ty.bits().div_ceil(8));
    if opcode.is_spent() {
        return Access {
            order: default,
            ..plain
        };
    }
    opcode.discard_cache_hints();
    Access {
        order: opcode.order().unwrap_or(default),
        includes_host: opcode.take("sys"),
        scope: opcode.scope().unwrap_or(Scope::Grid),
        ..plain
    }
}

/// The element type and count of a load or store, and whether it moves one 128-bit register.
fn shape(opcode: &mut Opcode) -> Option<(Ty, u8, bool)> {
    match opcode.ty() {
        Some(ty) => Some((ty, opcode.vector(), false)).filter(|_| ty != Ty::Pred),
        None => opcode.take("b128").then_some((Ty::U64, 2, true)),
    }
}

fn memory_fence(opcode: &mut Opcode) -> Option<Fence> {
    let covers = opcode.take_one(&[
        ("sync_restrict::shared::cta", Covered::SharedMemory),
        ("sync_restrict::shared::cluster", Covered::SharedMemory),
        ("mbarrier_init", Covered::MbarrierInit),
    ]);
    Some(Fence {
        is_sequential: opcode.take("sc") || opcode.mnemonic == "membar",
        order: opcode.order().unwrap_or(Order::AcquireRelease),
        scope: opcode.scope()?,
        covers: covers.unwrap_or(Covered::Everything),
    })
}

fn proxy_fence(opcode: &mut Opcode) -> Option<Op> {
    let proxy = opcode.take_one(&[
        ("async", Proxy::Async),
        ("async::generic", Proxy::Async),
        ("tensormap::generic", Proxy::TensorMap),
        ("alias", Proxy::Alias),
    ])?;
    let restricted = opcode.take_with(|word| {
        word.starts_with("sync_restrict::shared")
            .then_some(Space::Shared)
    });
    let space = opcode.space().or(restricted);
    opcode.order();
    opcode.scope();
    Some(Op::ProxyFence { proxy, space })
}

impl<'a> Decoder<'_, 'a> {
    /// The address and access of each element of a vector.
    fn spread(
        &mut self,
        operand: &Operand<'a>,
        access: Access,
        count: u8,
    ) -> Option<SmallVec<[(Value, Access); 4]>> {
        let base = self.address(operand, access.space)?;
        // A function's own parameter lives on the stack once its address is taken.
        let space = access.space.filter(|&space| space != Space::Param);
        let element = |place: u8| {
            let align = access.bytes * if place == 0 { count } else { 1 };
            (
                self.offset_by(base, (place * access.bytes).into()),
                Access {
                    space,
                    align,
                    ..access
                },
            )
        };
        Some((0..count).map(element).collect())
    }

    pub(super) fn load(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        let (to, from) = (operands.first()?, operands.get(1)?);
        let (ty, count, is_wide) = shape(opcode)?;
        let access = access(opcode, ty, Order::Plain);
        let values = match self.receive(from, ty, count) {
            Some(values) => values,
            None => self
                .spread(from, access, count)?
                .into_iter()
                .map(|(address, access)| self.emit(Op::Load(access), &[address], ty.bits()))
                .collect(),
        };
        if is_wide {
            return self.write_wide(to, [values[0], values[1]]);
        }
        let to = Some(elements(to)).filter(|to| to.len() == values.len())?;
        to.iter()
            .zip(values)
            .try_for_each(|(to, value)| self.write(to, value, ty.is_signed()))
    }

    pub(super) fn store(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (to, from) = (operands.first()?, operands.get(1)?);
        let (ty, count, is_wide) = shape(opcode)?;
        let access = access(opcode, ty, Order::Plain);
        let values: SmallVec<[Value; 4]> = match is_wide {
            true => self.read_wide(from)?.into_iter().collect(),
            false => elements(from)
                .iter()
                .map(|item| self.read(item, ty))
                .collect::<Option<_>>()?,
        };
        if values.len() != usize::from(count) {
            return None;
        }
        if self.send(to, &values).is_none() {
            for ((address, access), value) in
                self.spread(to, access, count)?.into_iter().zip(values)
            {
                self.emit(Op::Store(access), &[address, value], 0);
            }
        }
        Some(())
    }

    pub(super) fn atomic(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (results, operands) =
            operands.split_at_checked(usize::from(opcode.mnemonic == "atom"))?;
        if opcode.take("b128") {
            return self.wide_atomic(opcode, results.first()?, operands);
        }
        let (op, packed, count) = (
            opcode.take_one(&ATOMIC_OPS)?,
            opcode.packed()?,
            opcode.vector(),
        );
        opcode.take("noftz");
        let access = Access {
            is_reduction: results.is_empty(),
            ..access(opcode, packed.ty, Order::Relaxed)
        };
        let bits = packed.ty.bits();
        let replacement = if op == AtomicOp::CompareSwap {
            Some(self.read(operands.get(2)?, packed.ty)?)
        } else {
            None
        };
        let given = Some(elements(operands.get(1)?))
            .filter(|given| given.len() == usize::from(count) && bits >= 16)?;
        let mut places = self
            .spread(&operands[0], access, count * packed.count)?
            .into_iter();
        for (number, operand) in given.iter().enumerate() {
            let old = self.elementwise(packed, std::slice::from_ref(operand), |this, args| {
                let (address, access) = places.next()?;
                let args: Vec<Value> = [address, args[0]].into_iter().chain(replacement).collect();
                Some(this.emit(Op::Atomic(access, op, packed.ty), &args, bits))
            })?;
            if let [to] = results {
                self.write(elements(to).get(number)?, old, false)?;
            }
        }
        Some(())
    }

    fn wide_atomic(
        &mut self,
        opcode: &mut Opcode<'a>,
        to: &Operand<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (op, count) = opcode.take_one(&[
            ("exch", (AtomicOp::Exchange, 1)),
            ("cas", (AtomicOp::CompareSwap, 2)),
        ])?;
        let access = Access {
            bytes: 16,
            align: 16,
            ..access(opcode, Ty::U64, Order::Relaxed)
        };
        let mut args = vec![self.address(operands.first()?, access.space)?];
        for operand in operands.get(1..=count)? {
            args.extend(self.read_wide(operand)?);
        }
        let inst = self.emit(Op::WideAtomic(access, op), &args, 0);
        let halves = [0, 1].map(|number| self.emit(Op::Result(number), &[inst], 64));
        if *to == Operand::Name("_") {
            Some(())
        } else {
            self.write_wide(to, halves)
        }
    }

    pub(super) fn fence(&mut self, opcode: &mut Opcode<'a>) -> Option<()> {
        let op = if opcode.take("proxy") {
            proxy_fence(opcode)?
        } else {
            Op::Fence(memory_fence(opcode)?)
        };
        self.emit(op, &[], 0);
        Some(())
    }

    pub(super) fn copy(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        opcode.take("async").then_some(())?;
        let queue = if opcode.take("bulk") {
            Queue::Bulk
        } else {
            Queue::Copy
        };
        let has_policy = opcode.take("L2::cache_hint");
        opcode.discard_cache_hints();
        if opcode.take("prefetch") {
            opcode.discard_rest();
        } else if opcode.take("commit_group") {
            self.emit(Op::Async(Async::Commit(queue)), &[], 0);
        } else if opcode.take("wait_all") {
            self.emit(Op::Async(Async::Commit(queue)), &[], 0);
            self.wait(queue, false, &[Operand::Int(0)])?;
        } else if opcode.take("wait_group") {
            self.wait(queue, opcode.take("read"), operands)?;
        } else if opcode.take("mbarrier") && opcode.take("arrive") && opcode.take("b64") {
            let address = self.address(operands.first()?, opcode.space())?;
            self.emit(
                Op::Mbarrier(Mbarrier::ArriveAfterCopies {
                    counted: opcode.take("noinc"),
                }),
                &[address],
                0,
            );
        } else if queue == Queue::Bulk {
            self.bulk_copy(opcode, operands)?;
        } else {
            // The cache policy comes last, and changes nothing.
            let count = operands.len() - usize::from(has_policy && operands.len() > 3);
            self.element_copy(opcode, &operands[..count])?;
        }
        Some(())
    }

    fn element_copy(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Option<()> {
        let [to, from, Operand::Int(bytes @ (4 | 8 | 16)), rest @ ..] = operands else {
            return None;
        };
        let to = self.address(to, opcode.space())?;
        let from = self.address(from, opcode.space())?;
        let all = self.constant(*bytes as u64, 32);
        let read = match rest {
            [] => all,
            [ignores_source] if self.is_predicate(ignores_source) => {
                let ignores_source = self.read(ignores_source, Ty::Pred)?;
                let none = self.constant(0, 32);
                self.select(ignores_source, none, all)
            }
            [size] => self.read(size, Ty::U32)?,
            _ => return None,
        };
        let bytes = *bytes as u8;
        self.emit(Op::Async(Async::Copy { bytes }), &[to, from, read], 0);
        Some(())
    }

    fn is_predicate(&mut self, operand: &Operand<'a>) -> bool {
        match operand {
            Operand::Negated(_) => true,
            Operand::Name(name) => self
                .register(name)
                .is_some_and(|variable| self.widths[variable as usize] == 1),
            _ => false,
        }
    }

    pub(super) fn wait(
        &mut self,
        queue: Queue,
        reads_only: bool,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let [Operand::Int(pending)] = operands else {
            return None;
        };
        self.emit(
            Op::Async(Async::Wait {
                queue,
                pending: u8::try_from(*pending).ok()?,
                reads_only,
            }),
            &[],
            0,
        );
        Some(())
    }
}
