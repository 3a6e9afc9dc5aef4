//! Sorts the kernels of a file into groups, so that no edit for one group can touch a kernel outside it.

use super::examine::{Build, Examination, Unit};
use super::ledger::Ledger;
use crate::Result;
use crate::check::Checked;
use crate::propose::{Changes, Files, PartId, real_path};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use syncwise_ir::Kernel;

/// Kernels, and the parts of the files that their repairs may edit.
struct Group {
    numbers: Vec<usize>,
    parts: BTreeSet<PartId>,
}

/// The functions on the way to a kernel's findings and barriers.
fn editable_parts(files: &Files, checked: &Checked) -> BTreeSet<PartId> {
    let mut parts = BTreeSet::new();
    for (path, line) in checked
        .findings
        .iter()
        .flat_map(|finding| &finding.lead.chains)
        .flatten()
    {
        parts.extend(files.editable_parts_at(path, *line));
    }
    for (path, facts) in &checked.facts {
        parts.extend(
            facts
                .barriers
                .keys()
                .flat_map(|&line| files.editable_parts_at(path, line)),
        );
    }
    parts
}

/// Those of some parts that hold code of a kernel.
fn used_parts(files: &Files, kernel: &Kernel, among: &BTreeSet<PartId>) -> BTreeSet<PartId> {
    let function = &kernel.function;
    let ends = function.block_ids().map(|block| function[block].end_pos);
    let positions: BTreeSet<_> = function
        .values()
        .map(|value| function[value].pos)
        .chain(ends)
        .collect();
    let mut lines: HashMap<&str, BTreeSet<u32>> = HashMap::new();
    for frame in positions.into_iter().flat_map(|pos| kernel.frames(pos)) {
        lines
            .entry(frame.file.unwrap_or_default())
            .or_default()
            .insert(frame.line);
    }
    let mut used = BTreeSet::new();
    for (file, lines) in lines {
        let path = real_path(Path::new(file));
        if among.iter().any(|(other, _)| *other == path) {
            used.extend(
                lines
                    .into_iter()
                    .flat_map(|line| files.editable_parts_at(&path, line)),
            );
        }
    }
    &used & among
}

/// The kernels that have code in some parts.
pub fn users_of(build: &Build, parts: &BTreeSet<PartId>) -> Vec<usize> {
    let uses = |&number: &usize| {
        build
            .kernel(number)
            .is_some_and(|kernel| !used_parts(&build.files, &kernel, parts).is_empty())
    };
    (0..build.kernel_names().len())
        .into_par_iter()
        .filter(uses)
        .collect()
}

/// Adds a kernel, and joins the groups that it shares a part with.
fn join(groups: &mut Vec<Group>, number: usize, parts: BTreeSet<PartId>) {
    let mut joined = Group {
        numbers: vec![number],
        parts,
    };
    for group in groups
        .extract_if(.., |group| !group.parts.is_disjoint(&joined.parts))
        .collect::<Vec<_>>()
    {
        joined.numbers.extend(group.numbers);
        joined.parts.extend(group.parts);
    }
    joined.numbers.sort_unstable();
    groups.push(joined);
}

fn examine_build(build: &Build, ledger: &Ledger) -> Result<Vec<Arc<Examination>>> {
    let names = build.kernel_names();
    let faulty = (0..names.len())
        .into_par_iter()
        .filter(|&number| ledger.has_kernel(&names[number]));
    let mut checked: BTreeMap<usize, Checked> = faulty
        .filter_map(|number| Some((number, build.check(number).ok()?)))
        .collect();
    let editable: BTreeSet<PartId> = checked
        .values()
        .flat_map(|kernel| editable_parts(&build.files, kernel))
        .collect();

    let parts_of = |number: usize| {
        let own = checked.get(&number).and_then(|known| known.kernel.as_ref());
        let built = own.is_none().then(|| build.kernel(number)).flatten();
        own.or(built.as_ref())
            .map(|kernel| used_parts(&build.files, kernel, &editable))
            .unwrap_or_default()
    };
    let used: Vec<BTreeSet<PartId>> = (0..names.len()).into_par_iter().map(parts_of).collect();
    let mut groups = Vec::new();
    for (number, parts) in used.into_iter().enumerate() {
        if checked.contains_key(&number) || !parts.is_empty() {
            join(&mut groups, number, parts);
        }
    }
    groups.sort_by_key(|group| group.numbers[0]);

    let bystanders: Vec<usize> = groups
        .iter()
        .flat_map(|group| group.numbers.clone())
        .filter(|number| !checked.contains_key(number))
        .collect();
    let more = bystanders
        .into_par_iter()
        .map(|number| Ok((number, build.check(number)?)));
    checked.extend(more.collect::<Result<Vec<_>>>()?);
    let examination = |group: Group| {
        let kernels = group
            .numbers
            .iter()
            .filter_map(|number| checked.remove(number))
            .collect();
        Arc::new(Examination::new(
            build.files.clone(),
            group.numbers,
            kernels,
        ))
    };
    Ok(groups.into_iter().map(examination).collect())
}

/// One examination for each group that has a reported finding.
pub fn examine_groups(
    unit: &Unit,
    changes: &Changes,
    ledger: &Ledger,
) -> Result<Vec<Arc<Examination>>> {
    unit.build(changes, |build| examine_build(build, ledger))?
}
