//! Kernel templates that only the preprocessor's output shows.

use super::items::items;
use super::tokens::{Token, macros, tokens};
use super::{kernel_qualifiers, mentions_any};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The definition of a kernel template, or of an explicit specialisation.
#[derive(Debug, PartialEq, Eq)]
pub struct Template {
    pub file: PathBuf,
    pub line: u32,
    pub name: String,
}

fn opens_template(words: &[Token]) -> bool {
    words
        .windows(2)
        .any(|pair| pair[0].is("template") && pair[1].is("<"))
}

/// Whether a macro writes a template's header, or a kernel template's `__global__` or name.
pub fn macros_may_hide_templates(files: &[Vec<u8>]) -> bool {
    let macros: Vec<_> = files.iter().flat_map(|text| macros(text)).collect();
    let names: HashSet<&[u8]> = macros.iter().map(|words| words[0].text).collect();
    let qualifiers = kernel_qualifiers(&macros);
    let writes_template = |words: &Vec<Token>| {
        let is_header_alone = !words.iter().any(|word| word.is_any(&["(", "{", ";"]));
        opens_template(words) && (is_header_alone || qualifiers.contains(words[0].text))
    };
    let has_macro_in_header = |text: &Vec<u8>| {
        let tokens = tokens(text);
        items(&tokens).iter().any(|item| {
            let Some(name) = item.name.filter(|_| item.body.is_some()) else {
                return false;
            };
            let header = &tokens[item.tokens.start..=name];
            let mut used = header.iter().filter(|word| qualifiers.contains(word.text));
            let is_hidden =
                |word: &Token| !word.is("__global__") || names.contains(tokens[name].text);
            opens_template(header) && used.any(is_hidden)
        })
    };
    let mut with_kernels = files.iter().filter(|text| mentions_any(text, &qualifiers));
    macros.iter().any(writes_template) || with_kernels.any(has_macro_in_header)
}

/// The line and the file that a line such as `# 12 "k.cu" 2` gives to the next one.
fn marker(line: &str) -> Option<(u32, PathBuf)> {
    let words = shlex::split(line.strip_prefix("# ")?)?;
    Some((words.first()?.parse().ok()?, words.get(1)?.into()))
}

/// Those in the preprocessor's output, from the files that are wanted.
pub(crate) fn templates_in(preprocessed: &str, is_wanted: impl Fn(&Path) -> bool) -> Vec<Template> {
    let (mut text, mut origins) = (String::new(), Vec::new());
    let (mut number, mut file) = (1, None);
    for line in preprocessed.lines() {
        if let Some((next, path)) = marker(line) {
            (number, file) = (next, is_wanted(&path).then_some(path));
            continue;
        }
        if let Some(file) = &file {
            text.extend([line, "\n"]);
            origins.push((file.clone(), number));
        }
        number += 1;
    }
    let tokens = tokens(text.as_bytes());
    let mut templates = Vec::new();
    for item in items(&tokens) {
        let Some(end) = item.name.filter(|_| item.body.is_some()) else {
            continue;
        };
        let header = &tokens[item.tokens.start..=end];
        let is_kernel = header
            .windows(2)
            .any(|pair| pair[0].is("(") && pair[1].is("global"));
        let parameters = &tokens[end..item.body.unwrap_or(end)];
        let is_template = opens_template(header) || parameters.iter().any(|word| word.is("auto"));
        if let Some(name) = name_in(header).filter(|_| is_kernel && is_template) {
            let (file, line) = origins[name.line as usize - 1].clone();
            let name = String::from_utf8_lossy(name.text).into();
            templates.push(Template { file, line, name });
        }
    }
    templates
}

/// The last word ahead of any template arguments.
fn name_in<'a>(header: &'a [Token<'a>]) -> Option<&'a Token<'a>> {
    let mut depth = 0;
    header.iter().rfind(|word| {
        depth += i32::from(word.is(">")) - i32::from(word.is("<"));
        depth == 0 && word.is_name()
    })
}
