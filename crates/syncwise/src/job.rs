//! From the paths that the user names to the modules to work on.

use crate::config::Config;
use crate::paths::shown;
use crate::session::Session;
use crate::{Error, Result};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use syncwise_toolchain::{Embedded, Flags, Unit, embedded_ptx};

const DEFAULT_ARCHITECTURE: &str = "sm_90";

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Source {
        flags: Flags,
        architecture: String,
        optimised: bool,
    },
    Ptx,
    Embedded(Embedded),
}

/// One module: a PTX file, one inside a binary, or a source file compiled for one architecture.
#[derive(Debug, Clone)]
pub struct Job {
    pub path: PathBuf,
    /// Or why it cannot be had.
    pub input: Result<Input>,
    pub config: Arc<Config>,
    database: Option<PathBuf>,
    /// Its architecture is one of several, or was asked for, so a replay must name it.
    names_architecture: bool,
}

/// A path that cannot be taken for an option.
fn as_argument(path: &Path) -> String {
    let text = shown(&std::path::absolute(path).unwrap_or(path.into()));
    if text.starts_with('-') || text.is_empty() {
        format!("./{text}")
    } else {
        text
    }
}

/// Each unit's PTX for the wanted architectures, or else for its highest.
fn modules_in(path: &Path, wanted: &[String]) -> Result<Vec<Input>> {
    let all = embedded_ptx(&std::fs::read(path).map_err(|error| Error(error.to_string()))?)?;
    let is_wanted = |module: &&Embedded| match wanted {
        [] => all
            .iter()
            .all(|other| other.unit != module.unit || other.architecture <= module.architecture),
        _ => wanted.iter().any(|name| {
            name.trim_end_matches(char::is_alphabetic) == format!("sm_{}", module.architecture)
        }),
    };
    let chosen: Vec<Input> = all
        .iter()
        .filter(is_wanted)
        .cloned()
        .map(Input::Embedded)
        .collect();
    match chosen.is_empty() {
        true => Err(Error(format!(
            "it has no PTX for {}, but some for sm_{}",
            wanted.join(" or "),
            all[0].architecture
        ))),
        false => Ok(chosen),
    }
}

impl Job {
    pub fn is_source(&self) -> bool {
        matches!(self.input, Ok(Input::Source { .. }))
    }
}

impl Session {
    /// With no paths, those of the configuration.
    pub fn jobs(&self, paths: &[PathBuf]) -> Result<Vec<Job>> {
        let listed: Vec<PathBuf> = self
            .project
            .paths
            .iter()
            .map(|path| self.project.folder.join(path))
            .collect();
        let database = self.options.database.iter().map(|path| {
            if path.is_dir() {
                path.join("compile_commands.json")
            } else {
                path.clone()
            }
        });
        let choices = [paths.to_vec(), listed, database.collect()];
        let paths = choices
            .iter()
            .find(|paths| !paths.is_empty())
            .ok_or_else(|| Error("name a PATH, or give `paths` in syncwise.toml".into()))?;
        let (mut jobs, mut configs) = (Vec::<Job>::new(), HashMap::new());
        for given in paths {
            let is_database = given
                .extension()
                .is_some_and(|extension| extension == "json");
            let database = if is_database {
                Some(given)
            } else {
                self.options.database.as_ref()
            };
            for unit in self.inputs.expand(given) {
                let config =
                    match Config::find(&unit.path).filter(|_| self.options.config.is_none()) {
                        None => self.project.clone(),
                        Some(path) if configs.contains_key(&path) => Arc::clone(&configs[&path]),
                        Some(path) => configs
                            .entry(path.clone())
                            .or_insert(Arc::new(Config::read(&path)?))
                            .clone(),
                    };
                // A file that is named outright is wanted, whatever the configuration says.
                if (is_database || given.is_dir()) && config.excludes(&unit.path) {
                    continue;
                }
                let named = if self.options.arch.is_empty() {
                    &config.arch
                } else {
                    &self.options.arch
                };
                let inputs = self.inputs_of(&unit, &config, named).map_or_else(
                    |error| vec![Err(error)],
                    |all| all.into_iter().map(Ok).collect(),
                );
                for input in inputs {
                    if !jobs.iter().any(|job| {
                        job.path == unit.path && job.input.as_ref().ok() == input.as_ref().ok()
                    }) {
                        let (path, config, database) =
                            (unit.path.clone(), config.clone(), database.cloned());
                        jobs.push(Job {
                            path,
                            input,
                            config,
                            database,
                            names_architecture: !named.is_empty(),
                        });
                    }
                }
            }
        }
        Ok(jobs)
    }

    fn inputs_of(
        &self,
        unit: &Unit,
        config: &Config,
        architectures: &[String],
    ) -> Result<Vec<Input>> {
        let spelled = |name: &String| {
            format!(
                "sm_{}",
                name.trim_start_matches("sm_")
                    .trim_start_matches("compute_")
            )
        };
        let (mut flags, mut named): (_, Vec<String>) = (
            unit.flags.clone()?,
            architectures.iter().map(spelled).collect(),
        );
        if unit.is_ptx() {
            return Ok(vec![Input::Ptx]);
        } else if unit.is_binary() {
            return modules_in(&unit.path, &named);
        }
        flags.extend(&config.flags, &config.folder, false)?;
        flags.extend(
            &self.options.flags,
            &std::env::current_dir().unwrap_or_default(),
            true,
        )?;
        named.extend(
            named
                .is_empty()
                .then(|| flags.architecture().unwrap_or(DEFAULT_ARCHITECTURE.into())),
        );
        let source = |architecture| Input::Source {
            flags: flags.clone(),
            architecture,
            optimised: self.options.optimised,
        };
        Ok(named.into_iter().map(source).collect())
    }

    /// The jobs of a command that takes a single file, for one architecture. Only a binary gives several.
    pub fn jobs_of_file(&self, path: &Path) -> Result<Vec<Job>> {
        let mut jobs = self.jobs(&[path.into()])?;
        if path.is_dir()
            || self.options.arch.len() > 1
            || jobs.is_empty()
            || jobs.iter().any(|job| job.path != jobs[0].path)
        {
            return Err(Error(format!(
                "{}: this command takes one file and one architecture",
                path.display()
            )));
        }
        jobs.drain(
            ..if jobs[0].is_source() {
                jobs.len() - 1
            } else {
                0
            },
        );
        Ok(jobs)
    }

    /// The words that make another command read the job the same way: those that start it, and those that end it.
    pub fn replay_words(&self, job: &Job) -> [Vec<String>; 2] {
        let (options, mut end) = (&self.options, Vec::<String>::new());
        let mut option = |name: &str, value: Option<String>| {
            end.extend(
                value
                    .into_iter()
                    .flat_map(|value| [name.to_string(), value]),
            )
        };
        match &job.input {
            Ok(Input::Source { architecture, .. }) => {
                option(
                    "--arch",
                    job.names_architecture.then(|| architecture.clone()),
                );
                option("-p", job.database.as_deref().map(as_argument));
                option("--config", options.config.as_deref().map(as_argument));
                option(
                    "--nvcc",
                    options
                        .nvcc
                        .as_ref()
                        .map(|path| path.to_string_lossy().into_owned()),
                );
                options
                    .instantiate
                    .iter()
                    .for_each(|instance| option("--instantiate", Some(instance.clone())));
                end.extend(options.optimised.then(|| "--optimised".to_string()));
                end.extend(
                    (!options.flags.is_empty())
                        .then(|| "--".to_string())
                        .into_iter()
                        .chain(options.flags.clone()),
                );
            }
            Ok(Input::Embedded(module)) => option(
                "--arch",
                job.names_architecture
                    .then(|| format!("sm_{}", module.architecture)),
            ),
            _ => {}
        }
        [vec![as_argument(&job.path)], end]
    }
}
