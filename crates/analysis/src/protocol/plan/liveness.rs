//! The roots that a thread still needs in each block. It forgets the others, so that its states come round again.

use super::{Expr, Expressions, Passage, Root};
use std::collections::{BTreeMap, BTreeSet};
use syncwise_ir::Block;

pub fn mark(passages: &mut BTreeMap<Block, Passage>, expressions: &Expressions) {
    let blocks: Vec<Block> = passages.keys().rev().copied().collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for block in &blocks {
            let live = at_start(&passages[block], passages, expressions);
            if let Some(passage) = passages.get_mut(block) {
                has_changed |= passage.live != live;
                passage.live = live;
            }
        }
    }
}

fn at_start(
    passage: &Passage,
    passages: &BTreeMap<Block, Passage>,
    expressions: &Expressions,
) -> Vec<Root> {
    let roots = |expr: Expr| expressions.facts(expr).roots.iter().copied();
    let mut live: BTreeSet<Root> = passage.end.test().into_iter().flat_map(roots).collect();
    for edge in passage.end.edges() {
        for &root in edge.target.iter().flat_map(|target| &passages[target].live) {
            match edge.assignments.iter().find(|given| given.0 == root) {
                Some(&(_, expr)) => live.extend(roots(expr)),
                None => live.extend([root]),
            }
        }
    }
    for step in passage.steps.iter().rev() {
        live.retain(|&root| Some(root) != step.result);
        live.extend(step.operands.iter().copied().flat_map(roots));
    }
    live.into_iter().collect()
}
