//! Linear-scan register allocation (Poletto and Sarkar 1999), so that a warp's registers stay in cache.
//!
//! Writes touch only the active lanes and each lane moves forwards except at a latch, so intervals hold lane by lane.

use super::{Code, Executable, Reg};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

fn for_each_register(executable: &mut Executable, mut visit: impl FnMut(u32, &mut Reg)) {
    for (at, step) in (0..).zip(&mut executable.steps) {
        match step.code {
            Code::Jump | Code::Exit | Code::Trap | Code::ShowBlock => {}
            Code::Branch => visit(at, &mut step.src[0]),
            Code::Repeat => executable.spins[step.aux as usize]
                .state
                .iter_mut()
                .flatten()
                .for_each(|reg| visit(at, reg)),
            Code::Divide
            | Code::Evaluate
            | Code::Load
            | Code::Store
            | Code::Other
            | Code::ShowInstruction => {
                let detail = &mut executable.details[step.aux as usize];
                detail
                    .args
                    .iter_mut()
                    .chain(&mut detail.results)
                    .flatten()
                    .chain(&mut detail.trips)
                    .for_each(|reg| visit(at, reg));
            }
            _ => step
                .src
                .iter_mut()
                .chain([&mut step.dst])
                .for_each(|reg| visit(at, reg)),
        }
    }
}

pub(super) fn assign(executable: &mut Executable, pinned: &[bool]) {
    // Each loop's first step, the step after its last, and its parent. Outer loops come first.
    let loops: Vec<(u32, u32, Option<usize>)> =
        std::iter::zip(&executable.loops, &executable.kernel.cfg.loops)
            .map(|(state, this)| (state.steps.start, state.steps.end, this.parent))
            .collect();
    let mut innermost = vec![None; executable.steps.len()];
    for (id, &(start, end, _)) in loops.iter().enumerate() {
        innermost[start as usize..end as usize].fill(Some(id));
    }
    let mut spans = vec![(u32::MAX, 0); pinned.len()];
    for_each_register(executable, |at, reg| {
        let span = &mut spans[*reg as usize];
        span.0 = span.0.min(at);
        // What comes from outside a loop is needed again on the next trip.
        let entered = std::iter::successors(innermost[at as usize], |&id| loops[id].2)
            .take_while(|&id| loops[id].0 > span.0)
            .last();
        span.1 = span.1.max(entered.map_or(at, |id| loops[id].1));
    });

    let mut renamed = vec![0; pinned.len()];
    let mut count = 0;
    let mut fresh = || {
        count += 1;
        count - 1
    };
    (0..pinned.len())
        .filter(|&reg| pinned[reg])
        .for_each(|reg| renamed[reg] = fresh());
    let mut order: Vec<usize> = (0..pinned.len())
        .filter(|&reg| !pinned[reg] && spans[reg].0 != u32::MAX)
        .collect();
    order.sort_unstable_by_key(|&reg| spans[reg].0);
    let mut busy = BinaryHeap::new();
    for reg in order {
        let has_ended = busy
            .peek()
            .is_some_and(|&Reverse((end, _))| end < spans[reg].0);
        renamed[reg] = has_ended
            .then(|| busy.pop())
            .flatten()
            .map_or_else(&mut fresh, |Reverse((_, free))| free);
        busy.push(Reverse((spans[reg].1, renamed[reg])));
    }

    for_each_register(executable, |_, reg| *reg = renamed[*reg as usize]);
    let rename = |reg: &mut Reg| *reg = renamed[*reg as usize];
    executable
        .literals
        .iter_mut()
        .for_each(|(_, reg)| rename(reg));
    executable
        .specials
        .iter_mut()
        .for_each(|(_, reg)| rename(reg));
    for (_, pair) in &mut executable.invariants {
        pair.iter_mut().for_each(rename);
    }
    for state in &mut executable.loops {
        state.phis.iter_mut().for_each(|(_, reg)| rename(reg));
        state.exit_registers.iter_mut().for_each(rename);
    }
    executable.registers = count as usize;
}
