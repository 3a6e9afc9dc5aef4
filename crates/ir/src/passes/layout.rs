//! Orders blocks so that only a latch jumps backwards and each loop is one run of blocks.

use crate::{Block, Function};

/// The blocks that the entry reaches, in reverse postorder.
pub(crate) fn reverse_postorder(function: &Function) -> Vec<Block> {
    let mut seen = vec![false; function.blocks.len()];
    let mut order = Vec::new();
    let mut stack = vec![(Block::ENTRY, 0)];
    seen[0] = true;
    while let Some((block, visited)) = stack.pop() {
        // Last successor first, so that the taken side comes first in the result.
        let Some(&next) = function[block].end.successors().iter().rev().nth(visited) else {
            order.push(block);
            continue;
        };
        stack.push((block, visited + 1));
        if !std::mem::replace(&mut seen[next.index()], true) {
            stack.push((next, 0));
        }
    }
    order.reverse();
    order
}

/// Needs a reducible graph whose predecessor lists name only reachable blocks.
pub(crate) fn arrange(function: &mut Function) {
    let order = reverse_postorder(function);
    let mut rank = vec![usize::MAX; function.blocks.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(place, block)| rank[block.index()] = place);

    // Inner loops come first, and each is then stepped over through its header.
    let mut owner: Vec<Option<Block>> = vec![None; function.blocks.len()];
    for &header in order.iter().rev() {
        let backwards = |pred: &&Block| rank[pred.index()] >= rank[header.index()];
        let mut work: Vec<Block> = function[header]
            .preds
            .iter()
            .filter(backwards)
            .copied()
            .collect();
        while let Some(mut block) = work.pop() {
            while let Some(outer) = owner[block.index()] {
                block = outer;
            }
            if block != header {
                owner[block.index()] = Some(header);
                work.extend(&function[block].preds);
            }
        }
    }

    let mut members = vec![Vec::new(); function.blocks.len()];
    let mut stack = Vec::new();
    for &block in order.iter().rev() {
        owner[block.index()]
            .map_or(&mut stack, |header| &mut members[header.index()])
            .push(block);
    }
    let mut renamed = vec![Block::ENTRY; function.blocks.len()];
    let mut blocks = Vec::with_capacity(order.len());
    while let Some(block) = stack.pop() {
        renamed[block.index()] = Block(blocks.len() as u32);
        blocks.push(std::mem::take(&mut function[block]));
        stack.append(&mut members[block.index()]);
    }
    for block in &mut blocks {
        block
            .preds
            .iter_mut()
            .chain(block.end.successors_mut())
            .for_each(|id| *id = renamed[id.index()]);
    }
    function.blocks = blocks.into();
    function
        .insts
        .values_mut()
        .for_each(|inst| inst.block = renamed[inst.block.index()]);
}
