//! Carries out the command line.

mod options;

pub(crate) use options::extents;

use crate::adopt::{baseline, shard};
use crate::check::{self, CheckOptions};
use crate::explain::{self, Explained};
use crate::fix::{self, patch};
use crate::report::{Report, Severity};
use crate::session::{BuildOptions, Session};
use crate::{Error, Result, lsp, run, view};
use clap::{CommandFactory, Parser};
use options::{Command, Format, ReportFormat, ReportOptions};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

const CLEAN: u8 = 0;
const FOUND_ERRORS: u8 = 1;
const NOT_DONE: u8 = 2;

/// Runs the command line, whose first word is the program's name, and gives the exit status.
///
/// It takes over the process's handling of Ctrl-C.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args: Vec<OsString> = args.into_iter().collect();
    syncwise_toolchain::clean_up_on_interrupt();
    match Command::try_parse_from(&args).map(|command| execute(command, &args)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            anstream::eprintln!("error: {error}");
            NOT_DONE
        }
        Err(usage) => usage.print().map_or(NOT_DONE, |()| usage.exit_code() as u8),
    }
}

fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error(format!("the report cannot be written: {error}")))
        }
        _ => Ok(()),
    }
}

fn print(text: &str) -> Result<()> {
    written(anstream::stdout().write_all(text.as_bytes()))
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let text =
        serde_json::to_string_pretty(value).map_err(|error| Error(error.to_string()))? + "\n";
    written(io::stdout().write_all(text.as_bytes()))
}

fn show<T: serde::Serialize>(
    report: &T,
    format: Format,
    text: impl FnOnce(&T) -> String,
) -> Result<()> {
    if format == Format::Json {
        print_json(report)
    } else {
        print(&text(report))
    }
}

fn status(is_done: bool, fails: bool) -> u8 {
    match (is_done, fails) {
        (false, _) => NOT_DONE,
        (_, true) => FOUND_ERRORS,
        _ => CLEAN,
    }
}

fn execute(command: Command, args: &[OsString]) -> Result<u8> {
    match command {
        Command::Check(command) => check(command),
        Command::Fix(command) => fix(command),
        Command::Unroll(command) => unroll(command),
        Command::Explain(command) => explain(command),
        Command::Run {
            options,
            format,
            build,
        } => {
            let report = run::run(&Session::new(build)?, &options)?;
            show(&report, format, view::text::run)?;
            let has_error = report
                .findings
                .iter()
                .any(|finding| finding.severity == Severity::Error);
            Ok(status(
                has_error || !matches!(report.outcome, "limit" | "unsupported"),
                has_error || report.outcome != "ok",
            ))
        }
        Command::Warps { block, format } => {
            syncwise_sim::check_block(None, block).map_err(Error)?;
            show(
                &view::warps::Warps::of(block),
                format,
                view::warps::Warps::map,
            )
            .map(|()| CLEAN)
        }
        Command::Lsp { build, .. } => {
            let words = args[2..]
                .iter()
                .filter(|word| *word != "--stdio")
                .cloned()
                .collect();
            lsp::serve(lsp::Settings { build, words }).map(|()| CLEAN)
        }
        Command::Merge {
            reports,
            report: options,
        } => {
            let mut report = shard::merge(&reports)?;
            apply_baseline(
                &Session::new(BuildOptions::default())?,
                &mut report,
                &options,
            )?;
            conclude(&report, &options)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "syncwise", &mut script);
            written(io::stdout().write_all(&script)).map(|()| CLEAN)
        }
    }
}

fn check(command: options::Check) -> Result<u8> {
    let mut session = Session::new(command.build)?;
    session.is_shard = command.shard.is_some();
    let jobs = session.jobs(&command.paths)?;
    let jobs = if let Some(part) = command.shard {
        shard::select(jobs, part)
    } else {
        jobs
    };
    let options = CheckOptions {
        explains: command.html.is_some(),
        ..command.options
    };
    let (mut report, insight) = check::check(&session, &jobs, &options)?;
    report.shard = command.shard;
    apply_baseline(&session, &mut report, &command.report)?;
    if command.html.is_some() || command.report.format == ReportFormat::Sarif || session.is_shard {
        fix::suggest(&session, &jobs, &mut report, &options)?;
    }
    let status = conclude(&report, &command.report)?;
    command.html.map_or(Ok(()), |path| {
        write_page(&path, &Explained { report, insight })
    })?;
    Ok(status)
}

fn apply_baseline(session: &Session, report: &mut Report, options: &ReportOptions) -> Result<()> {
    options
        .write_baseline
        .iter()
        .try_for_each(|path| baseline::write(report, path))?;
    let path = options
        .write_baseline
        .clone()
        .or(options.baseline.clone())
        .or(session.project.baseline());
    path.map_or(Ok(()), |path| baseline::apply(report, &path))
}

fn conclude(report: &Report, options: &ReportOptions) -> Result<u8> {
    match options.format {
        ReportFormat::Text => print(&view::text::check(report, options.show_toolkit))?,
        ReportFormat::Json => print_json(report)?,
        ReportFormat::Sarif => print_json(&view::sarif::log(report, options.show_toolkit))?,
        ReportFormat::Github => print(&view::github::annotations(report, options.show_toolkit))?,
    }
    let [errors, warnings] = report.tally(options.show_toolkit);
    Ok(status(
        report.skipped.is_empty(),
        errors > 0 || (options.deny.is_some() && warnings > 0),
    ))
}

fn write_page(path: &Path, explained: &Explained) -> Result<()> {
    let page = view::html::page(explained);
    syncwise_toolchain::write_whole(path, &[page.as_bytes()])
        .map_err(|error| Error(format!("{}: {error}", path.display())))?;
    eprintln!("wrote {}", path.display());
    Ok(())
}

fn deliver(patches: &[patch::Patch], writes: bool) -> Result<()> {
    if writes {
        patch::write(patches)?;
        patches
            .iter()
            .for_each(|patch| eprintln!("wrote {}", crate::locate::shown(&patch.path)));
        return Ok(());
    }
    patches
        .iter()
        .try_for_each(|patch| written(io::stdout().write_all(&patch.diff())))
}

fn fix(command: options::Fix) -> Result<u8> {
    let report = fix::fix(
        &Session::new(command.build)?,
        &command.paths,
        &command.options,
        command.may_choose_values,
    )?;
    if command.write || command.format == Format::Text {
        deliver(&report.patches, command.write)?;
    }
    match command.format {
        Format::Text => anstream::eprint!("{}", view::text::fix(&report, command.write)),
        Format::Json => print_json(&report)?,
    }
    Ok(status(
        report.skipped.is_empty(),
        report
            .refusals
            .iter()
            .any(|refusal| refusal.severity == Severity::Error),
    ))
}

fn unroll(command: options::Unroll) -> Result<u8> {
    let session = Session::new(command.build)?;
    let (patch, verified) = fix::unroll::unroll(
        &session,
        &command.file,
        command.line,
        command.factor,
        &command.options,
    )?;
    deliver(&[patch], command.write)?;
    verified
        .iter()
        .for_each(|fact| eprintln!("verified: {fact}"));
    Ok(CLEAN)
}

fn explain(command: options::Explain) -> Result<u8> {
    if !command.subject.exists() && command.subject.extension().is_none() {
        return print(&format!(
            "{}\n",
            explain::rules::page(explain::rules::named(&command.subject.to_string_lossy())?)
        ))
        .map(|()| CLEAN);
    }
    let session = Session::new(command.build)?;
    let jobs = session.jobs_of_file(&command.subject)?;
    let mut explained = explain::explain(&session, &jobs, &command.options)?;
    explained.failure().map_or(Ok(()), Err)?;
    if !command.no_copies {
        explained.count_copies(&session, &jobs[0], &command.options)?;
    }
    if command.repairs || command.html.is_some() {
        fix::suggest(&session, &jobs, &mut explained.report, &command.options)?;
    }
    command
        .html
        .iter()
        .try_for_each(|path| write_page(path, &explained))?;
    match (command.format, command.line) {
        (Format::Json, _) => print_json(&explained)?,
        (_, Some(line)) => print(&view::explain::line(
            &explained,
            &crate::locate::shown(&jobs[0].path),
            line,
        )?)?,
        _ if command.html.is_none() => print(&view::explain::listing(&explained))?,
        _ => {}
    }
    Ok(status(
        explained.report.skipped.is_empty(),
        explained.report.tally(false)[0] > 0,
    ))
}
