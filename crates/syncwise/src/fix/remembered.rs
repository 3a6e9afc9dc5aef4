//! Suggested patches, through the cache. Verifying them takes several compilations.

use crate::Result;
use crate::check::CheckOptions;
use crate::findings::{Report, Suggestion};
use crate::job::Job;
use crate::module::Module;
use crate::session::Session;
use syncwise_toolchain::Cache;

/// A patch to a header must suit every file that reads it, so the key names them all.
fn key(session: &Session, jobs: &[Job], report: &Report, options: &CheckOptions) -> String {
    let mut hasher = blake3::Hasher::new();
    for job in jobs {
        let module = Module::open(session, job, &[]).map(|module| module.key);
        hasher.update(format!("{:?}", (&job.path, &job.config, module.ok())).as_bytes());
    }
    let findings: Vec<_> = report
        .findings
        .iter()
        .map(|finding| (finding.rule, &finding.locations))
        .collect();
    let circumstances = (
        env!("SYNCWISE_BUILD"),
        std::env::current_dir().ok(),
        options,
        findings,
    );
    Cache::key(&[
        hasher.finalize().as_bytes(),
        format!("{circumstances:?}").as_bytes(),
    ])
}

/// As [`super::suggest`].
pub fn suggest_through_cache(
    session: &Session,
    jobs: &[Job],
    report: &mut Report,
    options: &CheckOptions,
) -> Result<()> {
    if session.options.no_cache
        || report
            .findings
            .iter()
            .all(|finding| finding.repair.is_none())
    {
        return super::suggest(session, jobs, report, options);
    }
    let key = key(session, jobs, report, options);
    let stored = session
        .cache
        .get(&key)
        .and_then(|bytes| serde_json::from_slice::<Vec<Option<Suggestion>>>(&bytes).ok());
    if let Some(suggestions) = stored {
        for (finding, suggestion) in report.findings.iter_mut().zip(suggestions) {
            finding.suggestion = suggestion;
        }
        return Ok(());
    }
    super::suggest(session, jobs, report, options)?;
    let suggestions: Vec<_> = report
        .findings
        .iter()
        .map(|finding| &finding.suggestion)
        .collect();
    session
        .cache
        .put(&key, &serde_json::to_vec(&suggestions).unwrap_or_default());
    Ok(())
}
