//! `syncwise exec`: a whole program on the simulator, with each launch checked.

mod collector;
mod conflicts;
mod host_lines;
mod launches;
mod save;

use crate::findings::{ExecReport, Report};
use crate::job::Input;
use crate::session::Session;
use crate::{Error, Result, adopt};
use collector::Collector;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use syncwise_runtime::{Gpu, Library, Server, Settings};
use syncwise_toolchain::Request;

const DEFAULT_ARCHITECTURE: &str = "sm_90";

#[derive(Debug, Clone, clap::Args)]
pub struct ExecOptions {
    /// Check only the kernels whose name matches; may repeat. The others still run
    #[arg(long, value_name = "GLOB")]
    kernel: Vec<String>,
    /// Only compute, which is faster. A hang or a bad address is still reported
    #[arg(long, conflicts_with = "kernel")]
    no_check: bool,
    /// Save the launch of each finding below this folder, for `run` and `explain`
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Give up on a launch after about this many warp instructions
    #[arg(long, value_name = "N", default_value_t = 100_000_000_000)]
    max_steps: u64,
    /// An executable, or a .cu file to build first. Then its own arguments
    #[arg(value_name = "PROGRAM [ARG]", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// What is to be run.
struct Program {
    path: PathBuf,
    architecture: Option<String>,
    is_runtime_12: bool,
}

fn build(session: &Session, source: &Path, library: &Library) -> Result<Program> {
    let job = session.jobs_of_file(source)?.swap_remove(0);
    let Input::Source {
        flags,
        architecture,
        optimised,
    } = job.input?
    else {
        return Err(Error("it is not source code".into()));
    };
    std::fs::metadata(&job.path).map_err(|error| Error(error.to_string()))?;
    Gpu::new(&architecture).map_err(Error)?;
    let request = Request {
        path: &job.path,
        flags: &flags,
        architecture: &architecture,
        appendix: "",
        replaced: &[],
        optimised,
    };
    let nvcc = session.nvcc()?;
    let bytes = nvcc.program(&request, library.folder(), &session.cache)?;
    let path = library.folder().join("program");
    std::fs::write(&path, bytes)
        .and_then(|()| std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)))
        .map_err(|error| Error(format!("{}: {error}", path.display())))?;
    Ok(Program {
        path,
        architecture: Some(architecture),
        is_runtime_12: nvcc.is_version_12(),
    })
}

fn find_program(session: &Session, given: &Path, library: &Library) -> Result<Program> {
    if given.extension().is_some_and(|extension| extension == "cu") {
        return build(session, given, library);
    } else if !session.options.flags.is_empty() {
        return Err(Error("it is built already, so --flag has no effect".into()));
    }
    // A bare name may be a file here, as it is for the other commands.
    let is_here = given.components().count() == 1 && given.is_file();
    Ok(Program {
        path: if is_here {
            Path::new(".").join(given)
        } else {
            given.into()
        },
        architecture: session
            .options
            .arch
            .first()
            .or(session.project.arch.first())
            .cloned(),
        is_runtime_12: false,
    })
}

/// Rule levels and allow comments are applied. A baseline is not.
pub fn exec(session: &Session, options: &ExecOptions) -> Result<ExecReport> {
    let given = Path::new(&options.command[0]);
    let about = |cause: &dyn std::fmt::Display| Error(format!("{}: {cause}", given.display()));
    let in_scratch =
        |error: std::io::Error| Error(format!("{}: {error}", std::env::temp_dir().display()));
    let scratch = tempfile::Builder::new()
        .prefix("syncwise")
        .tempdir()
        .map_err(in_scratch)?;
    let library = Library::install(scratch.path()).map_err(in_scratch)?;
    let program = find_program(session, given, &library).map_err(|error| about(&error))?;
    let settings = Settings {
        gpu: Gpu::new(
            program
                .architecture
                .as_deref()
                .unwrap_or(DEFAULT_ARCHITECTURE),
        )
        .map_err(Error)?,
        checks_order: !options.no_check,
        threads: session.threads(),
        max_steps: options.max_steps,
        is_runtime_12: program.is_runtime_12,
    };
    let collector = Arc::new(Collector::new(session, options.clone(), scratch.path())?);
    Server::start(&library, settings, collector.clone()).map_err(in_scratch)?;

    let mut command = Command::new(&program.path);
    library.impose_on(command.arg0(given).args(&options.command[1..]));
    let status = collector
        .with_progress(|| command.status())
        .map_err(|error| about(&error))?;
    let (report, launches) = collector.finish();
    if let (Some(pattern), true) = (collector.unmatched_pattern(), report.skipped.is_empty()) {
        return Err(Error(format!(
            "no kernel that was launched matches `{pattern}`"
        )));
    }
    Ok(ExecReport {
        exit_status: status.code().unwrap_or(128 + status.signal().unwrap_or(0)),
        signal: status.signal(),
        launches,
        report: settled(session, report),
    })
}

fn settled(session: &Session, mut report: Report) -> Report {
    // A run shows only the faults that it meets, so no baseline entry or allow comment is stale for being unused.
    report.narrowed = true;
    let config = &session.project;
    let is_excluded =
        |file: &str| std::path::absolute(file).is_ok_and(|path| config.excludes(&path));
    for mut finding in report
        .findings
        .extract_if(.., |finding| is_excluded(&finding.locations[0].file))
    {
        finding.set_aside = Some(crate::findings::SetAside {
            filter: "excluded".into(),
            reason: "syncwise.toml excludes its file".into(),
        });
        report.set_aside.push(finding);
    }
    adopt::apply_levels(&mut report, config);
    report.settle();
    adopt::apply_allowances(&mut report);
    adopt::number_fingerprints(&mut report);
    report
}
