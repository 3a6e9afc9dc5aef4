//! Gives a routine's graph its regular shape. It runs before SSA, so there are no phis to mend.

use super::layout::{arrange, reverse_postorder};
use crate::{Block, Function, Op, Terminator, Transient, Value};
use rustc_hash::FxHashSet;

/// Loops inside one another. Each level scans its blocks again.
const MAX_LOOP_DEPTH: usize = 200;

/// Afterwards each loop has one way in and one latch, and a branch's targets have no other predecessor.
/// `variables` holds the width of each variable; irreducible loops add some.
pub(crate) fn regularise(function: &mut Function, variables: &mut Vec<u8>) -> Result<(), String> {
    let reachable = link(function);
    let mut regions = Vec::from_iter(has_cycle(function, &reachable).then_some((reachable, 0)));
    while let Some((region, depth)) = regions.pop() {
        if depth > MAX_LOOP_DEPTH {
            return Err(format!("loops are nested more than {MAX_LOOP_DEPTH} deep"));
        }
        for cycle in cycles(function, &region) {
            close_loop(function, &cycle, variables);
            regions.push((cycle, depth + 1));
        }
    }
    for block in link(function) {
        if let Terminator::Branch(_, targets) = function[block].end {
            for side in (0..2).filter(|&side| targets[side] != block) {
                if function[targets[side]].preds.len() > 1 {
                    function[block].end.successors_mut()[side] =
                        jump_block(function, targets[side], block);
                }
            }
        }
    }
    link(function);
    arrange(function);
    Ok(())
}

/// `order` is the reverse postorder.
fn has_cycle(function: &Function, order: &[Block]) -> bool {
    let mut is_passed = vec![false; function.blocks.len()];
    order.iter().any(|&block| {
        is_passed[block.index()] = true;
        let mut successors = function[block].end.successors().iter();
        successors.any(|next| is_passed[next.index()])
    })
}

/// Recomputes predecessors, and returns the reachable blocks.
fn link(function: &mut Function) -> Vec<Block> {
    let order = reverse_postorder(function);
    function
        .blocks
        .values_mut()
        .for_each(|block| block.preds.clear());
    for &block in &order {
        let end = function[block].end;
        end.successors()
            .iter()
            .for_each(|&target| function[target].preds.push(block));
    }
    order
}

fn jump_block(function: &mut Function, target: Block, position_of: Block) -> Block {
    let block = function.add_block();
    function[block].end = Terminator::Jump(target);
    function[block].end_pos = function[position_of].end_pos;
    block
}

/// A region's blocks in reverse postorder of the edges among them.
fn region_order(function: &Function, region: &[Block]) -> Vec<Block> {
    let mut unvisited: FxHashSet<Block> = region.iter().copied().collect();
    let mut order = Vec::with_capacity(region.len());
    for &root in region {
        let mut stack = Vec::from_iter(unvisited.remove(&root).then_some((root, 0)));
        while let Some((block, visited)) = stack.pop() {
            let Some(&next) = function[block].end.successors().get(visited) else {
                order.push(block);
                continue;
            };
            stack.push((block, visited + 1));
            if unvisited.remove(&next) {
                stack.push((next, 0));
            }
        }
    }
    order.reverse();
    order
}

/// The strongly connected components of a region that hold a cycle (Kosaraju).
fn cycles(function: &Function, region: &[Block]) -> Vec<Vec<Block>> {
    let mut unclaimed: FxHashSet<Block> = region.iter().copied().collect();
    let mut found = Vec::new();
    for root in region_order(function, region) {
        let (mut members, mut work) = (Vec::new(), vec![root]);
        while let Some(block) = work.pop() {
            if unclaimed.remove(&block) {
                members.push(block);
                work.extend(&function[block].preds);
            }
        }
        if members.len() > 1 || (members.len() == 1 && function[root].preds.contains(&root)) {
            found.push(members);
        }
    }
    found
}

/// Routes every edge to one of a cycle's entries through a new header, so that no smaller cycle holds an entry.
/// Where there are several entries, the header picks one by a flag that each way sets.
fn close_loop(function: &mut Function, cycle: &[Block], variables: &mut Vec<u8>) {
    let inside: FxHashSet<Block> = cycle.iter().copied().collect();
    let is_entry = |block: &Block| {
        function[*block]
            .preds
            .iter()
            .any(|pred| !inside.contains(pred))
    };
    let entries: Vec<Block> = cycle.iter().copied().filter(is_entry).collect();
    let header = jump_block(function, entries[0], entries[0]);
    let [way_in, latch] = [(); 2].map(|()| jump_block(function, header, entries[0]));
    let pos = function[header].end_pos;

    let mut chooser = header;
    for (number, &entry) in entries.iter().enumerate() {
        let flag = (number > 0).then(|| {
            variables.push(1);
            variables.len() as u32 - 1
        });
        for pred in std::mem::take(&mut function[entry].preds) {
            let way = jump_block(
                function,
                if inside.contains(&pred) {
                    latch
                } else {
                    way_in
                },
                pred,
            );
            if let Some(flag) = flag {
                set_flag(function, way, flag, true);
            }
            for target in function[pred].end.successors_mut() {
                if *target == entry {
                    *target = way;
                }
            }
        }
        if let Some(flag) = flag {
            let chosen: Value =
                function.append(chooser, Op::Transient(Transient::Get(flag)), &[], 1, pos);
            set_flag(function, chooser, flag, false);
            let next = jump_block(function, entries[0], header);
            function[chooser].end = Terminator::Branch(chosen, [entry, next]);
            chooser = next;
        }
    }
}

fn set_flag(function: &mut Function, block: Block, flag: u32, to: bool) {
    let pos = function[block].end_pos;
    let value = function.append(block, Op::Const(to.into()), &[], 1, pos);
    function.append(block, Op::Transient(Transient::Set(flag)), &[value], 0, pos);
}
