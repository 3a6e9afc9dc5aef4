//! `syncwise.toml`: what to check, how to compile it, how grave each rule is, and what the host guarantees.

mod guarantees;

pub use guarantees::Guarantees;

use crate::paths::shown;
use crate::words::nearest;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use syncwise_ir::Rule;

#[derive(Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// Relative paths start here.
    #[serde(skip)]
    pub folder: PathBuf,
    pub paths: Vec<PathBuf>,
    exclude: Vec<String>,
    pub database: Option<PathBuf>,
    baseline: Option<PathBuf>,
    pub flags: Vec<String>,
    pub arch: Vec<String>,
    pub instantiate: Vec<String>,
    pub rules: BTreeMap<Rule, RuleLevel>,
    /// By name pattern.
    kernels: BTreeMap<String, Guarantees>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleLevel {
    Off,
    Warning,
    Error,
}

impl Config {
    /// The nearest `syncwise.toml` at or above a path.
    pub fn find(start: &Path) -> Option<PathBuf> {
        start
            .ancestors()
            .map(|folder| folder.join("syncwise.toml"))
            .find(|path| path.is_file())
    }

    pub fn read(path: &Path) -> Result<Config> {
        let unreadable = |error| Error(format!("{}: {error}", shown(path)));
        let text = syncwise_toolchain::read_text(path).map_err(unreadable)?;
        let config: Config = toml::from_str(&text).map_err(|error| {
            let before = text
                .get(..error.span().map_or(0, |span| span.start))
                .unwrap_or_default();
            let line = before.split('\n').count();
            let column = before
                .rsplit('\n')
                .next()
                .map_or(0, |last| last.chars().count())
                + 1;
            let mut quoted = error.message().split('`').skip(1).step_by(2);
            let message = match quoted
                .next()
                .filter(|_| error.message().starts_with("unknown "))
            {
                Some(word) => format!("`{word}` is not known here{}", nearest(word, quoted)),
                None => error.message().into(),
            };
            Error(format!("{}:{line}:{column}: {message}", shown(path)))
        })?;
        Ok(Config {
            folder: path.canonicalize().map_err(unreadable)?.with_file_name(""),
            ..config
        })
    }

    pub fn baseline(&self) -> Option<PathBuf> {
        self.baseline.as_ref().map(|path| self.folder.join(path))
    }

    /// A pattern excludes what it matches, and everything below that.
    pub fn excludes(&self, file: &Path) -> bool {
        let matches = |pattern: &String| {
            let whole = crate::paths::tidy(&self.folder.join(pattern.replace("**/", "*")));
            let pattern = wildmatch::WildMatch::new(&whole.to_string_lossy());
            file.ancestors()
                .any(|path| pattern.matches(&path.to_string_lossy()))
        };
        self.exclude.iter().any(matches)
    }

    pub fn guarantees(&self, symbol: &str, name: &str) -> Guarantees {
        let matching = || {
            self.kernels
                .iter()
                .filter(|(pattern, _)| crate::names::matches(pattern, symbol, name))
                .map(|(_, entry)| entry.clone())
        };
        Guarantees {
            blocks: matching().flat_map(|entry| entry.blocks).collect(),
            assume: matching().flat_map(|entry| entry.assume).collect(),
        }
    }
}
