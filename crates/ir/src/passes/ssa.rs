//! Replaces `Get` and `Set` of variables by values and phis (Cytron et al. 1991, semi-pruned).
//! Registers and promoted stack cells both go through here. A variable starts at zero.

use crate::{Block, Cfg, Function, Op, Pos, Terminator, Transient, Value};
use smallvec::{SmallVec, smallvec};

/// `widths` gives the bits of each variable.
pub(crate) fn construct(function: &mut Function, widths: &[u8]) {
    let cfg = Cfg::new(function);
    let phis = place_phis(function, &cfg, widths);
    rename(function, &cfg, widths, &phis);
}

type BlockPhis = Vec<Vec<(u32, Value)>>;

fn place_phis(function: &mut Function, cfg: &Cfg, widths: &[u8]) -> BlockPhis {
    let mut set_in: Vec<SmallVec<[Block; 2]>> = vec![SmallVec::new(); widths.len()];
    let mut crosses_blocks = vec![false; widths.len()];
    let mut frontiers: Vec<SmallVec<[Block; 2]>> = vec![SmallVec::new(); function.blocks.len()];
    for block in function.block_ids() {
        for &value in &function[block].insts {
            match function[value].op {
                Op::Transient(Transient::Set(variable))
                    if set_in[variable as usize].last() != Some(&block) =>
                {
                    set_in[variable as usize].push(block);
                }
                Op::Transient(Transient::Get(variable))
                    if set_in[variable as usize].last() != Some(&block) =>
                {
                    crosses_blocks[variable as usize] = true;
                }
                _ => {}
            }
        }
        // With many early returns, the exit would get a wide and dead phi for each variable.
        if function[block].end == Terminator::Exit && function[block].insts.is_empty() {
            continue;
        }
        for &pred in &function[block].preds {
            let mut runner = pred;
            while runner != cfg.immediate_dominator(block)
                && frontiers[runner.index()].last() != Some(&block)
            {
                frontiers[runner.index()].push(block);
                runner = cfg.immediate_dominator(runner);
            }
        }
    }

    let mut phis: BlockPhis = vec![Vec::new(); function.blocks.len()];
    for (variable, mut work) in (0u32..)
        .zip(set_in)
        .filter(|(variable, _)| crosses_blocks[*variable as usize])
    {
        while let Some(block) = work.pop() {
            for &join in &frontiers[block.index()] {
                if phis[join.index()]
                    .last()
                    .is_none_or(|&(last, _)| last != variable)
                {
                    let pos = function[cfg.immediate_dominator(join)].end_pos;
                    let phi = function.create(join, Op::Phi, &[], widths[variable as usize], pos);
                    function[phi].args = smallvec![phi; function[join].preds.len()];
                    phis[join.index()].push((variable, phi));
                    work.push(join);
                }
            }
        }
    }
    phis
}

enum Visit {
    Enter(Block),
    /// Forget the definitions made since the undo log had this length.
    Leave(usize),
}

fn rename(function: &mut Function, cfg: &Cfg, widths: &[u8], phis: &BlockPhis) {
    let mut children: Vec<SmallVec<[Block; 2]>> = vec![SmallVec::new(); function.blocks.len()];
    function
        .block_ids()
        .skip(1)
        .for_each(|block| children[cfg.immediate_dominator(block).index()].push(block));

    let mut zeros = [None; 65];
    let mut zero = |bits: u8| {
        *zeros[bits as usize].get_or_insert_with(|| {
            function.create(Block::ENTRY, Op::Const(0), &[], bits, Pos::default())
        })
    };
    let mut current: Vec<Value> = widths.iter().map(|&bits| zero(bits)).collect();
    function[Block::ENTRY]
        .insts
        .splice(0..0, zeros.into_iter().flatten());

    let mut undo: Vec<(u32, Value)> = Vec::new();
    let mut stack = vec![Visit::Enter(Block::ENTRY)];
    while let Some(visit) = stack.pop() {
        let block = match visit {
            Visit::Enter(block) => block,
            Visit::Leave(length) => {
                undo.drain(length..)
                    .rev()
                    .for_each(|(variable, old)| current[variable as usize] = old);
                continue;
            }
        };
        stack.push(Visit::Leave(undo.len()));
        stack.extend(children[block.index()].iter().copied().map(Visit::Enter));
        let mut insts = Vec::with_capacity(phis[block.index()].len() + function[block].insts.len());
        for &(variable, phi) in &phis[block.index()] {
            undo.push((
                variable,
                std::mem::replace(&mut current[variable as usize], phi),
            ));
            insts.push(phi);
        }
        for value in std::mem::take(&mut function[block].insts) {
            let inst = &mut function[value];
            match inst.op {
                Op::Transient(Transient::Set(variable)) => {
                    undo.push((
                        variable,
                        std::mem::replace(&mut current[variable as usize], inst.args[0]),
                    ));
                    continue;
                }
                Op::Transient(Transient::Get(variable)) => {
                    inst.op = Op::Transient(Transient::Copy);
                    inst.args = smallvec![current[variable as usize]];
                }
                _ => {}
            }
            insts.push(value);
        }
        function[block].insts = insts;
        let end = function[block].end;
        for &target in end
            .successors()
            .iter()
            .filter(|target| !phis[target.index()].is_empty())
        {
            let slot = function[target]
                .preds
                .iter()
                .position(|&pred| pred == block)
                .expect("edges are linked");
            for &(variable, phi) in &phis[target.index()] {
                function[phi].args[slot] = current[variable as usize];
            }
        }
    }
}
