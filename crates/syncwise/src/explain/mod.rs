//! `syncwise explain`: a check of one file, with who agrees on each of its lines.

pub mod rules;

use crate::check::{self, CheckOptions};
use crate::findings::Report;
use crate::findings::insight::Insight;
use crate::job::{Input, Job};
use crate::session::Session;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Explained {
    pub report: Report,
    pub insight: Insight,
}

pub fn explain(session: &Session, jobs: &[Job], options: &CheckOptions) -> Result<Explained> {
    let (report, insight) = check::check(
        session,
        jobs,
        &CheckOptions {
            explains: true,
            ..options.clone()
        },
    )?;
    Ok(Explained { report, insight })
}

impl Explained {
    /// The file could not be explained at all.
    pub fn failure(&self) -> Option<Error> {
        let skipped = self
            .report
            .skipped
            .first()
            .filter(|_| self.report.kernels.is_empty());
        skipped.map(|skipped| Error(format!("{}: {}", skipped.file, skipped.reason)))
    }

    /// Compiles again with optimisation, to count the copies of each barrier.
    pub fn count_copies(
        &mut self,
        session: &Session,
        job: &Job,
        options: &CheckOptions,
    ) -> Result<()> {
        let mut job = job.clone();
        let Ok(Input::Source { optimised, .. }) = &mut job.input else {
            return Ok(());
        };
        *optimised = true;
        let built = explain(
            session,
            &[job],
            &CheckOptions {
                no_search: true,
                ..options.clone()
            },
        )?;
        for barrier in self
            .insight
            .barriers
            .iter_mut()
            .filter(|_| built.report.skipped.is_empty())
        {
            let same = built
                .insight
                .barriers
                .iter()
                .find(|other| (&other.file, other.line) == (&barrier.file, barrier.line));
            barrier.optimised_copies = Some(same.map_or(0, |other| other.copies));
        }
        Ok(())
    }
}
