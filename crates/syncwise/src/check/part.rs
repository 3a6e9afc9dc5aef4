//! One job's share of a check, through the cache.

use super::{CheckOptions, check_kernels};
use crate::Result;
use crate::adopt::{allowances, mark};
use crate::findings::insight::Insight;
use crate::findings::{Location, Partial, Report, Role, Skipped};
use crate::job::Job;
use crate::module::{Module, parse};
use crate::names::{bare, demangle};
use crate::paths::shown;
use crate::propose::{Facts, absorb, advise};
use crate::session::{Session, guarded};
use std::path::PathBuf;
use syncwise_toolchain::{Cache, has_kernel_in_string};

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Part {
    pub report: Report,
    pub insight: Insight,
    /// The bare names of the kernels in its PTX.
    pub instantiated: Vec<String>,
    /// The user's files that the compiler read.
    pub files: Vec<PathBuf>,
}

impl Part {
    pub fn of(session: &Session, job: &Job, options: &CheckOptions) -> Part {
        guarded(|| cached(session, job, options)).unwrap_or_else(|error| {
            let mut part = Part::default();
            part.report.skipped.push(Skipped {
                file: shown(&job.path),
                reason: error.0,
            });
            part
        })
    }
}

fn cached(session: &Session, job: &Job, options: &CheckOptions) -> Result<Part> {
    let mut module = Module::open_with_host(session, job)?;
    let circumstances = (
        env!("SYNCWISE_BUILD"),
        std::env::current_dir().map(|here| here.join("")).ok(),
        options,
        &job.config,
        session.replay_words(job),
        &module.locator.unit,
    );
    let roots = module.roots()?;
    let key = Cache::key(&[
        module.key.as_bytes(),
        roots.portable(&format!("{circumstances:?}")).as_bytes(),
    ]);
    if let Some(part) = session
        .cache
        .get(&key)
        .and_then(|bytes| serde_json::from_str(&roots.local(&bytes)).ok())
    {
        return Ok(part);
    }
    let part = check_module(session, &mut module, options)?;
    session.cache.put(
        &key,
        roots
            .portable(&serde_json::to_string(&part).unwrap_or_default())
            .as_bytes(),
    );
    Ok(part)
}

fn check_module(session: &Session, module: &mut Module, options: &CheckOptions) -> Result<Part> {
    let ptx = module.take_ptx()?;
    let (module, program) = (&*module, parse(&ptx)?);
    let (mut report, mut facts, mut insights) = (Report::default(), Facts::new(), Vec::new());
    report.uninstantiated = module.templates()?;
    report
        .uninstantiated
        .retain(|template| options.selects(&template.name, &template.name));
    report.allow_comments = module
        .user_files()
        .flat_map(|(path, bytes)| allowances(&shown(&path), &bytes))
        .collect();
    if options.kernel.is_none() {
        let quoting = module
            .user_files()
            .filter(|(_, text)| has_kernel_in_string(text));
        report.unincluded = quoting.map(|(path, _)| shown(&path)).collect();
    }
    for result in check_kernels(session, module, &program, options) {
        match result {
            Ok(mut checked) => {
                for finding in &mut checked.findings {
                    finding.owners = vec![checked.report.owner()];
                    mark(finding);
                }
                report.kernels.push(checked.report);
                report.findings.extend(checked.findings);
                report.set_aside.extend(checked.set_aside);
                absorb(&mut facts, &checked.facts);
                insights.push(checked.insight);
            }
            Err(error) => report.skipped.push(Skipped {
                file: shown(&module.job.path),
                reason: error.0,
            }),
        }
    }
    report
        .unread_hosts
        .extend(module.host_failure().map(|error| Skipped {
            file: shown(&module.job.path),
            reason: error.0.clone(),
        }));
    note_left_out(module, &mut report);
    report.settle();
    advise(module, &mut report.findings, &facts);
    let instantiated = program
        .kernels()
        .into_iter()
        .map(|symbol| bare(&demangle(symbol)).into())
        .collect();
    Ok(Part {
        report,
        insight: Insight::merged(insights),
        instantiated,
        files: module.user_files().map(|(path, _)| path).collect(),
    })
}

fn note_left_out(module: &Module, report: &mut Report) {
    let Some(left_out) = module.left_out() else {
        return;
    };
    let file = shown(&module.job.path);
    if let Some(reason) = left_out.doubt() {
        report.skipped.push(Skipped {
            file: file.clone(),
            reason,
        });
    }
    let host_code = left_out
        .host_code
        .iter()
        .map(|(path, line, what)| Location {
            file: shown(path),
            line: *line,
            column: 1,
            label: what.clone(),
            role: Role::Site,
        });
    report.partial.push(Partial {
        file,
        missing_headers: left_out.headers.clone(),
        host_code: host_code.collect(),
        first_error: left_out.first_error.clone(),
    });
}
