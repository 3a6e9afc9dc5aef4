//! Compiles the next edits of all tasks at once, so that many findings in one file cost about as much as one.

use super::examine::Unit;
use super::task::Task;
use crate::propose::Changes;
use rayon::prelude::*;
use std::collections::HashSet;

/// Runs the tasks to their ends. `earlier` are the changes that all of them start from.
pub fn run<'a>(unit: &Unit, earlier: &Changes, mut tasks: Vec<Task<'a>>) -> Vec<Task<'a>> {
    loop {
        tasks.par_iter_mut().for_each(Task::prepare);
        // Tasks of one group edit the same functions, so they take turns.
        let mut busy_groups = HashSet::new();
        let mut round: Vec<&mut Task> = tasks
            .iter_mut()
            .filter(|task| task.next_changes().is_some())
            .collect();
        round.retain(|task| busy_groups.insert(task.kernel_numbers()[0]));
        if round.is_empty() {
            return tasks;
        }
        compile_together(unit, earlier, &mut round);
    }
}

/// If they do not compile, each half is tried apart, until the culprit is alone.
fn compile_together(unit: &Unit, earlier: &Changes, round: &mut [&mut Task]) {
    let mut changes = earlier.clone();
    changes.extend(
        round
            .iter()
            .filter_map(|task| task.next_changes())
            .flat_map(Changes::clone),
    );
    let built = unit.build(&changes, |build| {
        round
            .par_iter_mut()
            .for_each(|task| task.judge(build.examine(task.kernel_numbers())));
    });
    match (built, round) {
        (Ok(()), _) => {}
        (Err(error), [culprit]) => culprit.judge(Err(error)),
        (Err(_), round) => {
            let (first, second) = round.split_at_mut(round.len() / 2);
            compile_together(unit, earlier, first);
            compile_together(unit, earlier, second);
        }
    }
}
