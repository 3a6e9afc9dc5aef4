//! Cuts the host code that has errors out of one file, as little as will do. Every line keeps its number.

use super::launches::{instantiation, launched};
use crate::cpp::items::{Item, items};
use crate::cpp::tokens::{Token, tokens};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

/// Each function that was cut calls this, so the PTX shows if one of them was device code after all.
pub(super) const MARKER: &str = "syncwise_left_out";
/// After that many, a function is broken enough to cut its whole body.
const MAX_STATEMENT_ROUNDS: u32 = 3;

const DEVICE_QUALIFIERS: [&str; 3] = ["__device__", "__constant__", "__managed__"];
const DEVICE_WORDS: [&str; 6] = [
    "__global__",
    "__shared__",
    "__syncthreads",
    "__syncwarp",
    "threadIdx",
    "blockIdx",
];

/// How much of an item is cut.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Extent {
    /// The statements on the failed lines.
    #[default]
    Statements,
    /// All of the body, but for the template instances that it launches on other lines.
    Body,
    /// The signature too.
    BodyAndSignature,
    Whole,
}

#[derive(Debug, Default)]
struct Cut {
    extent: Extent,
    failed_lines: BTreeSet<u32>,
    rounds: u32,
}

pub(super) struct Cuts {
    text: Vec<u8>,
    /// By the first token of each item.
    cuts: BTreeMap<usize, Cut>,
}

/// The macros whose text is device code, such as `#define KERNEL __global__`.
pub(super) fn device_macros(files: &[Vec<u8>]) -> HashSet<Vec<u8>> {
    let macros: Vec<_> = files
        .iter()
        .flat_map(|text| crate::cpp::tokens::macros(text))
        .collect();
    let mut names = HashSet::new();
    loop {
        let known = names.len();
        for words in &macros {
            let is_device = |word: &Token| {
                word.is_any(&DEVICE_QUALIFIERS)
                    || word.is_any(&DEVICE_WORDS)
                    || names.contains(word.text)
            };
            if words[1..].iter().any(is_device) {
                names.insert(words[0].text.to_vec());
            }
        }
        if names.len() == known {
            return names;
        }
    }
}

fn is_device(tokens: &[Token], item: &Item, macros: &HashSet<Vec<u8>>) -> bool {
    // Inside a host function, `__device__` marks a lambda.
    let header = &tokens[item.tokens.start..item.body.unwrap_or(item.tokens.end)];
    header
        .iter()
        .any(|word| word.is_any(&DEVICE_QUALIFIERS) || macros.contains(word.text))
        || tokens[item.tokens.clone()]
            .iter()
            .any(|word| word.is_any(&DEVICE_WORDS))
}

/// The names of the function templates that are kernels, or launch one.
fn launchers<'a>(tokens: &[Token<'a>], items: &[Item]) -> HashSet<&'a [u8]> {
    let is_launcher = |item: &&Item| {
        let words = &tokens[item.tokens.clone()];
        words[0].is("template") && words.iter().any(|word| word.is_any(&["<<<", "__global__"]))
    };
    items
        .iter()
        .filter(is_launcher)
        .filter_map(|item| Some(tokens[item.name?].text))
        .collect()
}

fn holds(tokens: &[Token], range: &Range<usize>, line: u32) -> bool {
    (tokens[range.start].line..=tokens[range.end - 1].line).contains(&line)
}

/// The whole statements on a line of a function's body, unless they open or close a block.
fn statements(tokens: &[Token], body: Range<usize>, line: u32) -> Option<Range<usize>> {
    let ends_statement = |&at: &usize| tokens[at].is_any(&[";", "{", "}"]);
    let first = body.clone().find(|&at| tokens[at].line == line)?;
    let last = body.clone().rfind(|&at| tokens[at].line == line)?;
    let start = (body.start..first)
        .rfind(ends_statement)
        .map_or(body.start, |at| at + 1);
    let end = (last..body.end).find(ends_statement)? + 1;
    let count = |texts: &[&str]| {
        tokens[start..end]
            .iter()
            .filter(|word| word.is_any(texts))
            .count()
    };
    (count(&["{", "}"]) == 0 && count(&["("]) == count(&[")"])).then_some(start..end)
}

/// The name that a statement seems to declare: the one after a type, as in `const Type* name = ...`.
fn declared<'a>(statement: &[Token<'a>]) -> Option<&'a [u8]> {
    let end = statement
        .iter()
        .position(|word| word.is_any(&["=", ";", "(", "[", "<<<", "."]))?;
    let [.., before, name] = &statement[..end] else {
        return None;
    };
    let follows_type = (before.is_name() || before.is_any(&["*", "&", ">"]))
        && !before.is_any(&["return", "else"]);
    (follows_type && name.is_name() && !statement[end].is_any(&["<<<", "."])).then_some(name.text)
}

/// The failed lines, and those that use what they declare. `None` if one of them is more than statements.
fn with_users(
    tokens: &[Token],
    body: Range<usize>,
    failed: &BTreeSet<u32>,
) -> Option<BTreeSet<u32>> {
    let (mut lines, mut lost_names) = (BTreeSet::new(), HashSet::new());
    for at in body.clone() {
        let Token { text, line, .. } = tokens[at];
        let is_user = lost_names.contains(text) && !tokens[at - 1].is_any(&[".", "::"]);
        if (is_user || failed.contains(&line)) && lines.insert(line) {
            lost_names.extend(declared(&tokens[statements(tokens, body.clone(), line)?]));
        }
    }
    failed.is_subset(&lines).then_some(lines)
}

impl Item {
    /// Between a function's braces.
    fn inside(&self) -> Range<usize> {
        self.body.map_or(0..0, |open| open + 1..self.tokens.end - 1)
    }
}

impl Cut {
    fn widen(&mut self, tokens: &[Token], item: &Item, lines: &BTreeSet<u32>) {
        let inside = item.inside();
        let first_line = tokens[inside.start.min(tokens.len() - 1)].line;
        let are_new = self.failed_lines.is_disjoint(lines);
        let statement_lines = with_users(tokens, inside, lines);
        let is_in_signature = lines.iter().any(|&line| line < first_line);
        let wider = match self.extent {
            _ if item.body.is_none() => Extent::Whole,
            Extent::Statements | Extent::Body if is_in_signature => Extent::BodyAndSignature,
            Extent::Statements
                if are_new && statement_lines.is_some() && self.rounds < MAX_STATEMENT_ROUNDS =>
            {
                Extent::Statements
            }
            Extent::Statements => Extent::Body,
            same if are_new => same,
            Extent::Body => Extent::BodyAndSignature,
            _ => Extent::Whole,
        };
        if wider == Extent::Statements {
            self.failed_lines
                .extend(statement_lines.unwrap_or_default());
        } else if wider == self.extent {
            self.failed_lines.extend(lines);
        } else {
            self.failed_lines.clear();
        }
        (self.extent, self.rounds) = (wider, self.rounds + 1);
    }
}

impl Cuts {
    pub fn new(text: Vec<u8>) -> Cuts {
        Cuts {
            text,
            cuts: BTreeMap::new(),
        }
    }

    /// Cuts more around the lines that have errors. Gives the number of host items that they lie in.
    pub fn widen(&mut self, lines: &BTreeSet<u32>, device_macros: &HashSet<Vec<u8>>) -> usize {
        let (tokens, mut widened) = (tokens(&self.text), 0);
        for item in items(&tokens) {
            let mut failed = lines.clone();
            failed.retain(|&line| holds(&tokens, &item.tokens, line));
            for method in &item.methods {
                let own: BTreeSet<u32> = failed
                    .extract_if(.., |&line| holds(&tokens, &method.tokens, line))
                    .collect();
                if own.is_empty() || is_device(&tokens, method, device_macros) {
                    continue;
                }
                let cut = self.cuts.entry(method.tokens.start).or_default();
                cut.widen(&tokens, method, &own);
                // A class keeps all of its members or none.
                if cut.extent > Extent::Body {
                    failed.extend(own);
                } else {
                    widened += 1;
                }
            }
            if !failed.is_empty() && !is_device(&tokens, &item, device_macros) {
                self.cuts
                    .entry(item.tokens.start)
                    .or_default()
                    .widen(&tokens, &item, &failed);
                widened += 1;
            }
        }
        widened
    }

    /// Each item that is cut. A class that is cut stands for its methods.
    fn each<'a>(&'a self, items: &'a [Item]) -> Vec<(&'a Item, &'a Cut)> {
        let with_cut = |item: &'a Item| Some((item, self.cuts.get(&item.tokens.start)?));
        let mut all = Vec::new();
        for item in items {
            match with_cut(item) {
                Some(whole) => all.push(whole),
                None => all.extend(item.methods.iter().filter_map(with_cut)),
            }
        }
        all
    }

    /// The first line of each cut, and what is cut there.
    pub fn described(&self) -> Vec<(u32, String)> {
        let tokens = tokens(&self.text);
        let describe = |(item, cut): (&Item, &Cut)| {
            let line = tokens[item.tokens.start].line;
            let Some(name) = item.name.filter(|_| item.body.is_some()) else {
                return (line, "a declaration".into());
            };
            let name = String::from_utf8_lossy(tokens[name].text);
            match cut
                .failed_lines
                .first()
                .filter(|_| cut.extent == Extent::Statements)
            {
                Some(&line) => (line, format!("part of `{name}`")),
                None => (line, format!("`{name}`")),
            }
        };
        self.each(&items(&tokens))
            .into_iter()
            .map(describe)
            .collect()
    }

    /// Whether a function that is cut launches a kernel, or a template that may.
    pub fn has_launches(&self) -> bool {
        let tokens = tokens(&self.text);
        let items = items(&tokens);
        let launchers = launchers(&tokens, &items);
        let launches = |(item, _): &(&Item, &Cut)| {
            !launched(&tokens, item.tokens.clone(), &launchers).is_empty()
        };
        self.each(&items).iter().any(launches)
    }

    /// The file without what is cut.
    pub fn applied(&self) -> Vec<u8> {
        let tokens = tokens(&self.text);
        let items = items(&tokens);
        let mut editor = Editor {
            tokens: &tokens,
            launchers: launchers(&tokens, &items),
            texts: BTreeMap::new(),
        };
        for (item, cut) in self.each(&items) {
            editor.cut(item, cut);
        }
        editor.finish(&self.text)
    }
}

struct Editor<'a> {
    tokens: &'a [Token<'a>],
    launchers: HashSet<&'a [u8]>,
    /// What takes the place of a token.
    texts: BTreeMap<usize, String>,
}

impl Editor<'_> {
    fn erase(&mut self, range: Range<usize>) {
        self.texts.extend(range.map(|at| (at, String::new())));
    }

    fn cut(&mut self, item: &Item, cut: &Cut) {
        let Some(open) = item.body.filter(|_| cut.extent != Extent::Whole) else {
            return self.erase(item.tokens.clone());
        };
        self.texts.insert(open, format!("{{ {MARKER}();"));
        if cut.extent == Extent::Statements {
            for &line in &cut.failed_lines {
                let range = statements(self.tokens, item.inside(), line).unwrap_or_default();
                self.erase_but_for_launches(range.clone(), &BTreeSet::new());
                self.texts.insert(range.end - 1, ";".into());
            }
            return;
        }
        self.erase_but_for_launches(item.inside(), &cut.failed_lines);
        if cut.extent == Extent::BodyAndSignature {
            self.erase(item.tokens.start..open);
            self.texts.insert(
                item.tokens.start,
                format!("static void {MARKER}_{open}(char (&)[__COUNTER__ + 1])"),
            );
        }
    }

    fn erase_but_for_launches(&mut self, range: Range<usize>, failed_lines: &BTreeSet<u32>) {
        self.erase(range.clone());
        for name in launched(self.tokens, range.clone(), &self.launchers) {
            if !failed_lines.contains(&self.tokens[name.start].line) {
                self.texts
                    .insert(name.start, instantiation(self.tokens, name, range.clone()));
            }
        }
    }

    fn finish(self, original: &[u8]) -> Vec<u8> {
        let (mut text, mut done) = (Vec::new(), 0);
        for (at, replacement) in self.texts {
            let token = &self.tokens[at];
            text.extend(&original[done..token.bytes.start]);
            text.extend(replacement.as_bytes());
            text.extend(token.text.iter().filter(|&&byte| byte == b'\n'));
            done = token.bytes.end;
        }
        [&text, &original[done..]].concat()
    }
}
