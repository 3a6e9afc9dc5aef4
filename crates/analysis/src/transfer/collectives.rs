//! Who agrees on what a warp collective returns.

use crate::form::{Fidelity, Form};
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::{Collective, Inst, Op, Shuffle, Value};

impl Uniformity<'_> {
    /// A shuffle of a known number that each warp shares, such as its own index, gives that number.
    pub(super) fn broadcast(&mut self, result: Value) -> Option<Form> {
        let function = &self.kernel.function;
        let inst = &function[function.producer(result)];
        let (Op::Warp(Collective::Shuffle(_)), Op::Result(0)) = (inst.op, function[result].op)
        else {
            return None;
        };
        let form = self.form(inst.args[1]).clone();
        let agreement = self.form_agreement(&form, inst.block);
        let is_known = form.is_concrete() && self.fidelity[inst.args[1]] == Fidelity::Exact;
        (is_known && self.threads.satisfies(agreement, self.threads.warp)).then_some(form)
    }

    /// For one result of an instruction that has several.
    pub(super) fn collective(&mut self, result: Value) -> Agreement {
        let function = &self.kernel.function;
        let site = function.producer(result);
        let inst = &function[site];
        let Op::Warp(collective) = inst.op else {
            return self.threads.nobody;
        };
        let of_mask = self.agreement(inst.args[0], inst.block);
        let members = self.threads.meet(self.threads.warp, of_mask);
        let of_data = inst
            .args
            .get(1)
            .map_or(members, |&data| self.agreement(data, inst.block));
        match (collective, function[result].op) {
            (Collective::Shuffle(kind), Op::Result(0)) => {
                self.shuffled(site, kind, of_mask, of_data)
            }
            (Collective::Shuffle(_), _) | (Collective::Elect, Op::Result(1)) => self.threads.nobody,
            (Collective::MatchAny, _) => self.threads.meet(members, of_data),
            (Collective::All | Collective::Any, _) if of_data <= Agreement::BLOCK => of_data,
            _ if self.is_repeated_in_each_warp(inst, of_mask, of_data) => Agreement::BLOCK,
            _ => members,
        }
    }

    fn shuffled(
        &mut self,
        site: Value,
        kind: Shuffle,
        of_mask: Agreement,
        of_data: Agreement,
    ) -> Agreement {
        let inst = &self.kernel.function[site];
        // Whichever lane it reads, a thread gets what its whole warp holds.
        if self.threads.satisfies(of_data, self.threads.warp) {
            return of_data;
        }
        let of_operands = self.operands_agreement(site);
        let is_repeated = self.is_repeated_in_each_warp(inst, of_mask, of_operands);
        let warp_of = |thread: usize| if is_repeated { 0 } else { thread / 32 };
        match self.form(inst.args[3]).as_constant() {
            // Lanes of one segment that name the same lane read the same value.
            Some(control) if kind == Shuffle::Index && control & 31 == 31 => {
                let segment = self
                    .threads
                    .partition(|thread| (warp_of(thread), thread as i64 & control >> 8 & 31));
                let of_source = self.agreement(inst.args[2], inst.block);
                self.threads.meet(segment, of_source)
            }
            _ => self
                .threads
                .partition(|thread| (warp_of(thread), thread % 32)),
        }
    }

    /// Whether every warp is whole, and holds the same operands lane for lane.
    fn is_repeated_in_each_warp(
        &mut self,
        inst: &Inst,
        of_mask: Agreement,
        of_data: Agreement,
    ) -> bool {
        let has_whole_warps = self.threads.is_whole_block && self.threads.count.is_multiple_of(32);
        if !has_whole_warps || self.together[inst.block].max(of_mask) > Agreement::BLOCK {
            return false;
        }
        let by_lane = self.threads.partition(|thread| thread % 32);
        self.threads.satisfies(of_data, by_lane)
    }
}
