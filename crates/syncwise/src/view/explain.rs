//! The text of `explain`: the source with a gutter, one line's causes, and each witness step by step.

use super::snippet;
use super::summary::{Detail, closing};
use crate::explain::{Explained, rules};
use crate::findings::insight::{Barrier, Insight, Line, Loop};
use crate::findings::{Finding, Location, Role, Verdict};
use crate::source_text::SourceText;
use crate::terminal::printable;
use crate::words::counted;
use crate::{Error, Result};
use anstyle::{AnsiColor, Style};
use syncwise_analysis::Level;

/// Lines shown around those that kernels run.
const CONTEXT: u32 = 5;

const LEGEND: &str = "\
The gutter names the widest group of threads that agrees: grid, cluster, block, warp, or thread if none does.
  runs:  who reaches the line together. `__syncthreads()` needs block or wider.
  value: who agrees on what the line works out. A branch on a warp or thread value splits the block.

";

fn painted(level: Option<Level>) -> String {
    let colour = match level {
        Some(Level::Thread) => AnsiColor::Magenta,
        Some(Level::Warp) => AnsiColor::Yellow,
        _ => AnsiColor::Blue,
    };
    let style = Style::new().fg_color(Some(colour.into()));
    format!("{style}{:<7}{style:#}", level.map_or("", Level::name))
}

fn group(level: Level) -> &'static str {
    [
        "the whole grid",
        "each cluster",
        "each block",
        "each warp",
        "",
    ][level as usize]
}

fn about_line(line: &Line) -> Vec<String> {
    let reach = match line.reached_by {
        Level::Thread => "threads of one warp may not reach this line together".into(),
        Level::Warp => "each warp reaches this line together, but the block may not".into(),
        level => format!("{} reaches this line together", group(level)),
    };
    let value = line.value.map(|level| match level {
        Level::Thread => "its value may differ from thread to thread".into(),
        level => format!("{} agrees on its value", group(level)),
    });
    [reach].into_iter().chain(value).collect()
}

fn about_loop(this: &Loop) -> [String; 2] {
    let trips = match this.trip_count {
        Level::Thread => "its trip count may differ from thread to thread".into(),
        level => format!("{} agrees on its trip count", group(level)),
    };
    [
        format!("loop: {trips}"),
        format!(
            "it {} be unrolled: {}",
            if this.is_safe() { "may" } else { "must not" },
            this.reason
        ),
    ]
}

fn about_barrier(barrier: &Barrier) -> String {
    let verdict = match barrier.verdict {
        Verdict::Proved => "proved",
        Verdict::Fault => "FAULT",
        Verdict::Unproven => "unproven",
    };
    let reason = barrier
        .reason
        .as_ref()
        .map(|reason| format!(": {reason}"))
        .unwrap_or_default();
    let copies = match barrier.optimised_copies {
        None => String::new(),
        Some(0) => "; the optimised build drops it, or merges it with another".into(),
        Some(1) => "; the optimised build has 1 copy".into(),
        Some(count) => format!("; the optimised build has {count} copies"),
    };
    let need = barrier
        .need
        .as_ref()
        .map_or(String::new(), |need| format!("; {need}"));
    format!("{}: {verdict}{reason}{need}{copies}", barrier.kind)
}

/// An insight's lists are sorted, and have one entry for each line.
fn on_line<'a, T>(
    entries: &'a [T],
    place: (&str, u32),
    key: fn(&T) -> (&str, u32),
) -> Option<&'a T> {
    let found = entries.binary_search_by(|entry| key(entry).cmp(&place));
    Some(&entries[found.ok()?])
}

/// What there is to say of the loop and the barrier on a line.
fn remarks(insight: &Insight, file: &str, line: u32) -> Vec<String> {
    let this = on_line(&insight.loops, (file, line), |at| (&at.file, at.line));
    let barrier = on_line(&insight.barriers, (file, line), |at| (&at.file, at.line));
    this.into_iter()
        .flat_map(about_loop)
        .chain(barrier.map(about_barrier))
        .collect()
}

/// Each fact about a line, and the places that cause them.
pub fn facts<'a>(
    insight: &'a Insight,
    file: &str,
    line: u32,
) -> Option<(Vec<String>, &'a [Location])> {
    let known = on_line(&insight.lines, (file, line), |at| (&at.file, at.line))?;
    Some((
        [about_line(known), remarks(insight, file, line)].concat(),
        &known.causes,
    ))
}

pub fn line(explained: &Explained, file: &str, line: u32) -> Result<String> {
    let (facts, causes) = facts(&explained.insight, file, line).ok_or_else(|| {
        Error(format!(
            "{file}:{line}: no kernel runs any code from this line"
        ))
    })?;
    let here = Location {
        file: file.into(),
        line,
        column: 1,
        label: "this line".into(),
        role: Role::Site,
    };
    let mut text = snippet::render(
        snippet::titled(&facts[0]),
        &[&[here], causes].concat(),
        &facts[1..],
    );
    text.extend(causes.iter().enumerate().map(|(step, at)| {
        format!(
            "{} {}\n",
            if step == 0 { "because" } else { "     and" },
            printable(&format!("{at}: {}", at.label))
        )
    }));
    let findings = explained
        .report
        .shown(false)
        .filter(|finding| finding.locations[0].line_key() == (file, line));
    Ok(text + "\n" + &findings.map(told).collect::<String>())
}

fn gutter(insight: &Insight, lines: &[Line]) -> String {
    let file = &lines[0].file;
    let source = SourceText::of(file);
    let mut text = format!("runs    value   {}\n", printable(file));
    let numbered: Vec<(u32, &str)> = match &source {
        Some(source) => (1..).zip(source.text.lines()).collect(),
        None => lines.iter().map(|known| (known.line, "")).collect(),
    };
    let mut last_shown = 0;
    for (number, code) in numbered {
        let next = &lines[lines.partition_point(|known| known.line + CONTEXT < number)..];
        if next
            .first()
            .is_none_or(|known| known.line > number + CONTEXT)
        {
            continue;
        }
        text.extend((last_shown + 1 < number).then_some("                 ...\n"));
        last_shown = number;
        let known = next
            .iter()
            .take_while(|known| known.line <= number)
            .last()
            .filter(|known| known.line == number);
        let [runs, value] = [
            known.map(|known| known.reached_by),
            known.and_then(|known| known.value),
        ]
        .map(painted);
        let code = code
            .replace('\t', "    ")
            .replace(char::is_control, "\u{fffd}");
        text += format!("{runs} {value} {number:>4} | {code}").trim_end();
        let (indent, bold) = (
            code.len() - code.trim_start_matches(' ').len(),
            Style::new().bold(),
        );
        text.extend(
            remarks(insight, file, number)
                .iter()
                .map(|remark| printable(remark))
                .map(|remark| format!("\n{:20} | {:indent$}{bold}^ {remark}{bold:#}", "", "")),
        );
        text += "\n";
    }
    text + "\n"
}

/// A finding, then its witness step by step and on each generation of hardware.
fn told(finding: &Finding) -> String {
    let mut text = snippet::finding(finding);
    let Some(story) = finding
        .witness
        .as_ref()
        .and_then(|witness| witness.story.as_ref())
    else {
        return text;
    };
    text += &format!(
        "Why it is wrong:\n  {}\n\n",
        rules::reasoning(finding.rule)
            .replace("\n\n", "\n")
            .replace('\n', "\n  ")
    );
    if !story.steps.is_empty() {
        text += &format!("{}, in block {}:\n", story.title, story.block);
        let has_intended = story.steps.iter().any(|step| step.is_intended);
        for (number, step) in (1..).zip(&story.steps) {
            let is_contrast = has_intended && !step.is_intended;
            let status = if is_contrast {
                "what really happens: "
            } else {
                ""
            };
            text += &format!("  {number:>2}. {status}{}\n", printable(&step.caption));
        }
        text.extend((story.steps_left_out > 0).then(|| {
            format!(
                "      and {} left out\n",
                counted(story.steps_left_out, "barrier")
            )
        }));
        text.extend(story.pairing.iter().map(|pairing| format!("  {pairing}\n")));
        text += "\n";
    }
    text += "On each generation of GPU, this launch:\n";
    text.extend(story.models.iter().map(|ending| {
        format!(
            "  {:<24} {}\n",
            format!("{} ({})", ending.hardware, ending.model),
            ending.meaning
        )
    }));
    text + "  These are simulated. The first model was checked against an H100, and the others follow published descriptions.\n\n"
}

pub fn listing(explained: &Explained) -> String {
    let Explained { report, insight } = explained;
    let mut text = String::from(if insight.lines.is_empty() { "" } else { LEGEND });
    for lines in insight.lines.chunk_by(|a, b| a.file == b.file) {
        text += &gutter(insight, lines);
    }
    for cause in report.causes(false) {
        text += &told(&cause.as_one());
    }
    text + &closing(
        report,
        Detail {
            shows_toolkit: false,
            is_verbose: true,
        },
    )
}
