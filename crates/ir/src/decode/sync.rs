//! Barriers, mbarriers and warp collectives.

use super::Decoder;
use super::memory::ATOMIC_OPS;
use super::opcode::Opcode;
use super::operands::elements;
use crate::{
    Barrier, BarrierKind, Collective, Mbarrier, Op, Order, Relation, Scope, Shuffle, Ty, Value,
};
use syncwise_ptx::Operand;

impl<'a> Decoder<'_, 'a> {
    pub(super) fn barrier(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let aligned = opcode.take("aligned") || opcode.mnemonic == "bar";
        if opcode.take("warp") {
            return self.collective(opcode, operands);
        }
        if opcode.scope() == Some(Scope::Cluster) {
            let releases = opcode.order() != Some(Order::Relaxed);
            let op = opcode.take_one(&[
                ("arrive", Op::ClusterArrive { aligned, releases }),
                ("wait", Op::ClusterWait { aligned }),
            ])?;
            self.emit(op, &[], 0);
            return Some(());
        }
        use BarrierKind::*;
        let kind = opcode.take_one(&[
            ("sync", Sync),
            ("arrive", Arrive),
            ("popc", Count),
            ("and", And),
            ("or", Or),
        ])?;
        let (result, numbers, vote) = match operands {
            [result, numbers @ .., vote] if opcode.take("red") => {
                (Some((result, opcode.ty()?)), numbers, Some(vote))
            }
            _ if matches!(kind, Sync | Arrive) => (None, operands, None),
            _ => return None,
        };
        let mut args = vec![
            self.read(numbers.first()?, Ty::U32)?,
            self.read_or(numbers.get(1), 0)?,
        ];
        if let Some(vote) = vote {
            args.push(self.read(vote, Ty::Pred)?);
        }
        let barrier = self.emit(
            Op::Barrier(Barrier {
                kind,
                aligned,
                is_group_sync: false,
                scope: Scope::Block,
            }),
            &args,
            result.map_or(0, |(_, ty)| ty.bits()),
        );
        result.map_or(Some(()), |(to, _)| self.write(to, barrier, false))
    }

    pub(super) fn collective(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        use Collective::*;
        let ty = opcode.ty().unwrap_or(Ty::U32);
        if opcode.mnemonic == "activemask" {
            let active = self.emit(Op::ActiveMask, &[], 32);
            return self.write(operands.first()?, active, false);
        }
        let shuffles = [
            ("up", self::Shuffle::Up),
            ("down", self::Shuffle::Down),
            ("bfly", self::Shuffle::Xor),
            ("idx", self::Shuffle::Index),
        ];
        let (collective, types): (_, &[Ty]) = match opcode.mnemonic {
            "shfl" => (Shuffle(opcode.take_one(&shuffles)?), &[Ty::U32; 3]),
            "vote" => (
                opcode.take_one(&[
                    ("all", All),
                    ("any", Any),
                    ("uni", Uniform),
                    ("ballot", Ballot),
                ])?,
                &[Ty::Pred],
            ),
            "match" => (
                opcode.take_one(&[("any", MatchAny), ("all", MatchAll)])?,
                &[ty],
            ),
            "redux" if ty.bits() == 32 => (Reduce(opcode.take_one(&ATOMIC_OPS[..6])?, ty), &[ty]),
            "redux" => return None,
            "elect" => (Elect, &[]),
            _ => (Sync, &[]),
        };
        let (result, operands) = operands.split_at_checked(usize::from(collective != Sync))?;
        // The forms from before sm_70 have no mask, and take the lanes that happen to be there.
        let mask = if opcode.take("sync") {
            self.read(operands.get(types.len())?, Ty::U32)?
        } else {
            self.emit(Op::ActiveMask, &[], 32)
        };
        let mut args = vec![mask];
        for (place, &ty) in types.iter().enumerate() {
            args.push(self.read(operands.get(place)?, ty)?);
        }
        if matches!(collective, Reduce(_, Ty::F32)) && opcode.take("abs") {
            args[1] = self.magnitude(args[1], ty);
        }
        if matches!(collective, Reduce(_, Ty::F32)) && opcode.take("NaN") {
            return self.reduce_keeping_nan(collective, [mask, args[1]], result.first()?);
        }
        let inst = self.emit(Op::Warp(collective), &args, 0);
        if let [to] = result {
            (elements(to).len() <= 2).then(|| self.write_results(inst, to))?;
        }
        Some(())
    }

    /// `redux.NaN` is the plain reduction, unless a vote finds a NaN.
    fn reduce_keeping_nan(
        &mut self,
        reduce: Collective,
        [mask, value]: [Value; 2],
        to: &Operand<'a>,
    ) -> Option<()> {
        let is_nan = self.compare(Relation::UNORDERED, Ty::F32, value, value);
        let [has_nan, extreme] = [(Collective::Any, is_nan, 1), (reduce, value, 32)].map(
            |(collective, operand, bits)| {
                let inst = self.emit(Op::Warp(collective), &[mask, operand], 0);
                self.emit(Op::Result(0), &[inst], bits)
            },
        );
        let nan = self.constant(0x7fff_ffff, 32);
        let result = self.select(has_nan, nan, extreme);
        self.write(to, result, false)
    }

    pub(super) fn mbarrier(
        &mut self,
        opcode: &mut Opcode<'a>,
        operands: &[Operand<'a>],
    ) -> Option<()> {
        let (space, orders) = (opcode.space(), opcode.order() != Some(Order::Relaxed));
        opcode.scope();
        opcode.ty();
        let place = operands
            .iter()
            .position(|operand| matches!(operand, Operand::Address(..)))?;
        let (address, given) = (
            self.address(&operands[place], space)?,
            operands.get(place + 1),
        );
        let (op, args, bits) =
            if let Some(drops) = opcode.take_one(&[("arrive", false), ("arrive_drop", true)]) {
                let (count, bytes) = if opcode.take("expect_tx") {
                    (None, given)
                } else {
                    (given, None)
                };
                let op = Mbarrier::Arrive {
                    drops,
                    releases: orders,
                    may_complete: !opcode.take("noComplete"),
                };
                (
                    op,
                    vec![address, self.read_or(count, 1)?, self.read_or(bytes, 0)?],
                    64,
                )
            } else if opcode.take("test_wait") || opcode.take("try_wait") {
                let parity = opcode.take("parity");
                (
                    Mbarrier::Test {
                        parity,
                        acquires: orders,
                    },
                    vec![
                        address,
                        self.read(given?, if parity { Ty::U32 } else { Ty::U64 })?,
                    ],
                    1,
                )
            } else {
                use Mbarrier::*;
                let op = opcode.take_one(&[
                    ("init", Init),
                    ("inval", Invalidate),
                    ("expect_tx", Expect),
                    ("complete_tx", Complete),
                ])?;
                (op, vec![address, self.read_or(given, 0)?], 0)
            };
        let inst = self.emit(Op::Mbarrier(op), &args, bits);
        if place == 1 && bits > 0 {
            self.write(&operands[0], inst, false)
        } else {
            Some(())
        }
    }
}
