//! A finding in the style of rustc.

use crate::findings::{Finding, Location, Role, Severity};
use crate::paths::source_text;
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use std::ops::Range;
use syncwise_ir::Rule;

/// Positions mark where a statement starts. The span runs to the end of its code on that line.
fn span(text: &str, at: &Location) -> Option<Range<usize>> {
    let start: usize = text
        .split_inclusive('\n')
        .take(at.line.checked_sub(1)? as usize)
        .map(str::len)
        .sum();
    let code = text
        .get(start..)?
        .lines()
        .next()?
        .split("//")
        .next()?
        .trim_end_matches([' ', '\t', '{', ';', '\\']);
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
    let text = source_text(&at.file)?;
    let span = span(&text, at)?;
    Some(
        [span.start, span.end]
            .map(|offset| length(text[..offset].rsplit('\n').next().unwrap_or_default())),
    )
}

pub fn shell_command(words: &[String]) -> String {
    let is_plain = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|letter| letter.is_alphanumeric() || "-_=+.,:/".contains(letter))
    };
    let quoted = words.iter().map(|word| {
        if is_plain(word) {
            word.into()
        } else {
            shlex::try_quote(word).unwrap_or_default()
        }
    });
    format!("syncwise {}", quoted.collect::<Vec<_>>().join(" "))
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

/// All that a finding says besides its message and its places.
pub fn remarks(finding: &Finding) -> Vec<String> {
    let mut notes = vec![format!(
        "in {}{}",
        listed(&finding.kernels),
        finding
            .witness
            .as_ref()
            .map(|witness| format!(", with {}", witness.launch))
            .unwrap_or_default()
    )];
    notes.extend(finding.notes.iter().cloned());
    let set_aside = finding.set_aside.iter();
    notes.extend(set_aside.map(|why| format!("set aside as {}: {}", why.filter, why.reason)));
    notes.extend(
        finding
            .safe_if
            .iter()
            .map(|condition| format!("safe if: {condition}")),
    );
    notes.extend(
        finding
            .witness
            .iter()
            .map(|witness| format!("replay: {}", shell_command(&witness.replay))),
    );
    let flag = if finding.rule == Rule::UninitShared {
        " --unsafe"
    } else {
        ""
    };
    notes.extend(
        finding
            .repair
            .iter()
            .map(|action| format!("help: `syncwise fix{flag}` will try to {action}")),
    );
    notes
}

pub fn titled(title: &str) -> Group<'_> {
    Group::with_title(Level::NOTE.primary_title(title))
}

pub fn note(title: &str, locations: &[Location]) -> String {
    render(titled(title), locations, &[])
}

pub fn render(group: Group<'_>, locations: &[Location], notes: &[String]) -> String {
    let mut files: Vec<(&str, Option<String>)> = Vec::new();
    for at in locations {
        if files.iter().all(|(file, _)| *file != at.file) {
            files.push((&at.file, source_text(&at.file)));
        }
    }
    let mut group: Group<'_> = group;
    for (file, text) in &files {
        let here = locations.iter().filter(|at| at.file == *file);
        let (shown, unseen): (Vec<_>, Vec<_>) = here
            .map(|at| (at, text.as_ref().and_then(|text| span(text, at))))
            .partition(|(_, span)| span.is_some());
        let annotations = shown.iter().filter_map(|(at, span)| {
            let kind = if at.role == Role::Site || *at == &locations[0] {
                AnnotationKind::Primary
            } else {
                AnnotationKind::Context
            };
            Some(kind.span(span.clone()?).label(&at.label))
        });
        if let Some(text) = text.as_ref().filter(|_| !shown.is_empty()) {
            group = group.element(Snippet::source(text).path(*file).annotations(annotations));
        }
        for (at, _) in unseen {
            group = group
                .element(Origin::path(*file).line(at.line as usize))
                .element(Level::NOTE.no_name().message(&at.label));
        }
    }
    let group = group.elements(notes.iter().map(|note| Level::NOTE.no_name().message(note)));
    Renderer::styled().render(&[group]) + "\n\n"
}
