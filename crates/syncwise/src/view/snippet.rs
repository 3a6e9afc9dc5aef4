//! A finding in the style of rustc.

use crate::findings::{Finding, Location, Role, Severity};
use crate::source_text::SourceText;
use crate::terminal::printable;
use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use std::ops::Range;
use syncwise_ir::Rule;

/// Positions mark where a statement starts. The span runs to the end of its code on that line.
fn span(source: &SourceText, at: &Location) -> Option<Range<usize>> {
    let start = source.line_range(at.line)?.start;
    let without_comment = source.line(at.line)?.split("//").next()?;
    let code = without_comment.trim_end_matches([' ', '\t', '{', ';', '\\']);
    let indent = code.len() - code.trim_start().len();
    let column = Some(at.column.saturating_sub(1) as usize)
        .filter(|&offset| offset < code.len())
        .map_or(indent, |offset| {
            code.floor_char_boundary(offset).max(indent)
        });
    Some(start + column..start + code.len())
}

/// How long a place's line is up to the start and to the end of its span.
pub fn columns(at: &Location, length: impl Fn(&str) -> usize) -> Option<[usize; 2]> {
    columns_in(&*SourceText::of(&at.file)?, at, length)
}

/// The same in a text that may not be the disk's.
pub fn columns_in(
    source: &SourceText,
    at: &Location,
    length: impl Fn(&str) -> usize,
) -> Option<[usize; 2]> {
    let (line, span) = (source.line_range(at.line)?, span(source, at)?);
    Some([span.start, span.end].map(|offset| length(&source.text[line.start..offset])))
}

fn shell_word(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_=+.,:/".contains(letter);
    if word.contains(char::is_control) {
        let escape = |byte: u8| match is_plain(byte.into()) && byte.is_ascii() {
            true => char::from(byte).to_string(),
            false => format!("\\x{byte:02x}"),
        };
        format!("$'{}'", word.bytes().map(escape).collect::<String>())
    } else if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        shlex::try_quote(word).unwrap_or_default().into()
    }
}

pub fn shell_command(words: &[String]) -> String {
    let quoted: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
    format!("syncwise {}", quoted.join(" "))
}

/// The first few names, and how many more there are.
pub fn listed(names: &[String]) -> String {
    let short = |name: &String| {
        format!(
            "`{}`",
            if name.len() > 80 {
                format!("{}<...>", name.split('<').next().unwrap_or(name))
            } else {
                name.clone()
            }
        )
    };
    let shown = names
        .iter()
        .take(3)
        .map(short)
        .collect::<Vec<_>>()
        .join(", ");
    if names.len() > 3 {
        format!("{shown} and {} more", names.len() - 3)
    } else {
        shown
    }
}

pub fn finding(finding: &Finding) -> String {
    let level = match finding.severity {
        _ if finding.set_aside.is_some() => Level::NOTE,
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    render(
        Group::with_title(
            level
                .primary_title(&finding.message)
                .id(finding.rule.name()),
        ),
        &finding.locations,
        &remarks(finding),
    )
}

pub fn replay_remark(finding: &Finding) -> Option<String> {
    Some(format!(
        "replay: {}",
        shell_command(&finding.witness.as_ref()?.replay)
    ))
}

/// All that a finding says besides its message and its places.
pub fn remarks(finding: &Finding) -> Vec<String> {
    let kernels = listed(&finding.kernels);
    let mut notes = vec![match &finding.witness {
        Some(witness) => format!("in {kernels}, with {}", witness.launch),
        None => format!("in {kernels}"),
    }];
    // Two copies can race with no kernel at all.
    notes.retain(|_| !finding.kernels.is_empty());
    notes.extend(finding.notes.iter().cloned());
    if let Some(why) = &finding.set_aside {
        notes.push(format!("set aside as {}: {}", why.filter, why.reason));
    }
    if let Some(condition) = &finding.safe_if {
        notes.push(format!("safe if: {condition}"));
    }
    notes.extend(replay_remark(finding));
    let flag = if finding.rule == Rule::UninitShared {
        " --unsafe"
    } else {
        ""
    };
    match (&finding.repair, &finding.help) {
        (Some(action), _) => notes.push(format!("help: `syncwise fix{flag}` will try to {action}")),
        (None, Some(help)) if finding.set_aside.is_none() => notes.push(format!("help: {help}")),
        _ => {}
    }
    notes
}

pub fn titled(title: &str) -> Group<'_> {
    Group::with_title(Level::NOTE.primary_title(title))
}

pub fn note(title: &str, locations: &[Location]) -> String {
    render(titled(title), locations, &[])
}

/// The lines of one file that hold some places. Handing the renderer the whole file would cost its length each time.
fn excerpt<'a>(
    source: &SourceText,
    places: &[(&Location, Range<usize>)],
    site: &Location,
) -> Option<Snippet<'a, Annotation<'a>>> {
    let lines = || places.iter().map(|(at, _)| at.line);
    let (first, last) = (lines().min()?, lines().max()?);
    let (start, end) = (
        source.line_range(first)?.start,
        source.line_range(last)?.end,
    );
    let annotate = |(at, span): &(&Location, Range<usize>)| {
        let is_primary = at.role == Role::Site || *at == site;
        let kind = if is_primary {
            AnnotationKind::Primary
        } else {
            AnnotationKind::Context
        };
        kind.span(span.start - start..span.end - start)
            .label(printable(&at.label))
    };
    let snippet = Snippet::source(source.text[start..end].to_string()).line_start(first as usize);
    Some(
        snippet
            .path(printable(&places[0].0.file))
            .annotations(places.iter().map(annotate)),
    )
}

pub fn render(mut group: Group<'_>, locations: &[Location], notes: &[String]) -> String {
    let mut files: Vec<&str> = Vec::new();
    for at in locations {
        if !files.contains(&at.file.as_str()) {
            files.push(&at.file);
        }
    }
    for file in files {
        let source = SourceText::of(file);
        let (mut shown, mut unseen) = (Vec::new(), Vec::new());
        for at in locations.iter().filter(|at| at.file == file) {
            match source.as_ref().and_then(|source| span(source, at)) {
                Some(span) => shown.push((at, span)),
                None => unseen.push(at),
            }
        }
        group = group.elements(source.and_then(|source| excerpt(&source, &shown, &locations[0])));
        for at in unseen {
            group = group
                .element(Origin::path(printable(file)).line(at.line as usize))
                .element(Level::NOTE.no_name().message(printable(&at.label)));
        }
    }
    let notes = notes
        .iter()
        .map(|note| Level::NOTE.no_name().message(printable(note)));
    Renderer::styled().render(&[group.elements(notes)]) + "\n\n"
}
