//! Removes copies, phis that merge one value, and instructions that nothing needs.

use crate::{Function, Op, Terminator, Transient, Value};

pub(crate) fn prune(function: &mut Function) {
    bypass_copies(function);
    remove_dead(function);
}

fn resolve(alias: &mut [Value], value: Value) -> Value {
    let mut root = value;
    while alias[root.index()] != root {
        root = alias[root.index()];
    }
    alias[value.index()] = root;
    root
}

fn bypass_copies(function: &mut Function) {
    let mut alias: Vec<Value> = (0..function.insts.len() as u32).map(Value).collect();
    let merges = |value: &Value| {
        matches!(
            function[*value].op,
            Op::Phi | Op::Transient(Transient::Copy)
        )
    };
    let mut open: Vec<Value> = function.values().filter(merges).collect();
    loop {
        let before = open.len();
        open.retain(|&value| {
            let mut sources = function[value]
                .args
                .iter()
                .map(|&arg| resolve(&mut alias, arg))
                .filter(|&arg| arg != value);
            let Some(only) = sources
                .next()
                .filter(|&first| sources.all(|other| other == first))
            else {
                return true;
            };
            alias[value.index()] = only;
            false
        });
        if open.len() == before {
            break;
        }
    }
    for block in function.blocks.values_mut() {
        for &value in &block.insts {
            function.insts[value]
                .args
                .iter_mut()
                .for_each(|arg| *arg = resolve(&mut alias, *arg));
        }
        if let Terminator::Branch(condition, _) = &mut block.end {
            *condition = resolve(&mut alias, *condition);
        }
    }
}

fn remove_dead(function: &mut Function) {
    let mut live = vec![false; function.insts.len()];
    let conditions = function
        .blocks
        .values()
        .filter_map(|block| block.end.condition());
    let mut work: Vec<Value> = function
        .values()
        .filter(|&value| function[value].op.has_effect())
        .chain(conditions)
        .collect();
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            work.extend(function[value].args.iter().filter(|arg| !live[arg.index()]));
        }
    }
    function
        .blocks
        .values_mut()
        .for_each(|block| block.insts.retain(|value| live[value.index()]));
}
