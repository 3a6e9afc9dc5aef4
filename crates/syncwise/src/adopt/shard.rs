//! Splits a check between machines, and joins their reports.

use crate::findings::Report;
use crate::job::Job;
use crate::names::bare;
use crate::{Error, Result};
use std::collections::HashSet;
use std::path::Path;

pub fn parse(text: &str) -> std::result::Result<[usize; 2], String> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some([index.parse().ok()?, count.parse().ok()?]));
    numbers
        .filter(|[index, count]| (1..=*count).contains(index))
        .ok_or("give I/N with I from 1 to N, such as 2/8".into())
}

/// Deals the jobs out in the order of their paths, so that a run of heavy neighbours is spread over all shards.
pub fn select(mut jobs: Vec<Job>, [index, count]: [usize; 2]) -> Vec<Job> {
    jobs.sort_by(|a, b| a.path.cmp(&b.path));
    jobs.into_iter().skip(index - 1).step_by(count).collect()
}

pub fn merge(reports: Vec<Report>) -> Result<Report> {
    let (mut merged, mut shards) = (Report::default(), Vec::new());
    for report in reports {
        shards.extend(report.shard);
        merged.absorb(report);
    }
    shards.sort();
    let count = shards.first().map_or(0, |[_, count]| *count);
    if !shards
        .iter()
        .copied()
        .eq((1..=count).map(|index| [index, count]))
    {
        let given: Vec<String> = shards
            .iter()
            .map(|[index, count]| format!("{index}/{count}"))
            .collect();
        return Err(Error(format!(
            "each of the {count} shards is needed once, but these were given: {}",
            given.join(", ")
        )));
    }
    // A shard has dropped the templates that it has instances of, so only one at a kernel's very line is that kernel's.
    let definitions = merged
        .kernels
        .iter()
        .map(|kernel| (bare(&kernel.name), kernel.definition.line_key()));
    let instantiated: HashSet<_> = definitions.collect();
    merged.uninstantiated.retain(|template| {
        !instantiated.contains(&(&template.name, (&template.file, template.line)))
    });
    merged
        .kernels
        .sort_by(|a, b| Path::new(&a.file).cmp(Path::new(&b.file)));
    // A shard sees only some of the sites that read the same, so the baseline is applied afresh.
    merged.findings.append(&mut merged.baselined);
    merged.list_unincluded();
    merged.settle();
    super::number_fingerprints(&mut merged);
    Ok(merged)
}
