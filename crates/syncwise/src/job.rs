//! From the paths that the user names to the modules to work on.

use crate::config::Config;
use crate::paths::shown;
use crate::session::Session;
use crate::{Error, Result};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use syncwise_toolchain::{Embedded, Flags, Unit, embedded_ptx, project_root};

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
    /// The path that the user named, which may be a folder or a database.
    pub given: PathBuf,
    /// Or why it cannot be had.
    pub input: Result<Input>,
    pub config: Arc<Config>,
    database: Option<PathBuf>,
    /// Which of the file's entries in the database it is, from 1.
    entry: usize,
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
    /// The paths that were given, or else those of the configuration, or else its database.
    fn paths_to_check(&self, given: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let listed = self
            .project
            .paths
            .iter()
            .map(|path| self.project.folder.join(path));
        let database = self
            .options
            .database
            .iter()
            .map(|path| match path.is_dir() {
                true => path.join("compile_commands.json"),
                false => path.clone(),
            });
        let choices = [given.to_vec(), listed.collect(), database.collect()];
        let chosen = choices.into_iter().find(|paths| !paths.is_empty());
        chosen.ok_or_else(|| Error("name a PATH, or give `paths` in syncwise.toml".into()))
    }

    /// `known` holds the configurations that were read, by their paths.
    fn config_of(
        &self,
        file: &Path,
        known: &mut HashMap<PathBuf, Arc<Config>>,
    ) -> Result<Arc<Config>> {
        let Some(path) = Config::find(file).filter(|_| self.options.config.is_none()) else {
            return Ok(self.project.clone());
        };
        if !known.contains_key(&path) {
            known.insert(path.clone(), Arc::new(Config::read(&path)?));
        }
        Ok(known[&path].clone())
    }

    fn units_of(&self, given: &Path) -> Result<Vec<Unit>> {
        let mut units = self.inputs.expand(given);
        if let Some(entry) = self.options.entry {
            units.retain(|unit| unit.entry == entry.get() || unit.flags.is_err());
            if units.is_empty() {
                let path = given.display();
                return Err(Error(format!(
                    "{path}: the database has no entry {entry} for it"
                )));
            }
        }
        Ok(units)
    }

    /// With no paths, those of the configuration.
    pub fn jobs(&self, paths: &[PathBuf]) -> Result<Vec<Job>> {
        let (mut jobs, mut configs) = (Vec::new(), HashMap::new());
        let mut inputs_by_file = HashMap::<PathBuf, Vec<Option<Input>>>::new();
        for given in &self.paths_to_check(paths)? {
            let is_database = given
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
            let database = if is_database {
                Some(given)
            } else {
                self.options.database.as_ref()
            };
            for unit in self.units_of(given)? {
                let config = self.config_of(&unit.path, &mut configs)?;
                // A file that is named outright is wanted, whatever the configuration says.
                if (is_database || given.is_dir()) && config.excludes(&unit.path) {
                    continue;
                }
                let named = if self.options.arch.is_empty() {
                    &config.arch
                } else {
                    &self.options.arch
                };
                let inputs = match self.inputs_of(&unit, &config, named) {
                    Ok(all) => all.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(error)],
                };
                let seen = inputs_by_file.entry(unit.path.clone()).or_default();
                for input in inputs {
                    if seen.contains(&input.clone().ok()) {
                        continue;
                    }
                    seen.push(input.clone().ok());
                    jobs.push(Job {
                        path: unit.path.clone(),
                        given: given.clone(),
                        input,
                        config: config.clone(),
                        database: database.cloned(),
                        entry: unit.entry,
                        names_architecture: !named.is_empty(),
                    });
                }
            }
        }
        Ok(jobs)
    }

    /// The folders that were given, and those of the jobs' projects.
    pub fn own_folders(&self, jobs: &[Job]) -> BTreeSet<PathBuf> {
        let mut folders = BTreeSet::from([self.project.folder.clone()]);
        for job in jobs {
            folders.extend([job.given.clone(), project_root(&job.path).into()]);
        }
        // A binary or PTX may lie outside the repository that it was built from.
        let here = std::env::current_dir().unwrap_or_default();
        folders.extend(
            here.ancestors()
                .find(|folder| folder.join(".git").exists())
                .map(PathBuf::from),
        );
        folders
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
            .collect()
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
        let first = jobs[0].entry;
        jobs.retain(|job| job.entry == first);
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
        let options = &self.options;
        let mut named: Vec<(&str, String)> = Vec::new();
        let mut rest: Vec<String> = Vec::new();
        match &job.input {
            Ok(Input::Source { architecture, .. }) => {
                named.extend(
                    job.names_architecture
                        .then(|| ("--arch", architecture.clone())),
                );
                named.extend(job.database.iter().map(|path| ("-p", as_argument(path))));
                named.extend((job.entry > 1).then(|| ("--entry", job.entry.to_string())));
                named.extend(
                    options
                        .config
                        .iter()
                        .map(|path| ("--config", as_argument(path))),
                );
                named.extend(
                    options
                        .nvcc
                        .iter()
                        .map(|path| ("--nvcc", path.to_string_lossy().into())),
                );
                named.extend(
                    options
                        .instantiate
                        .iter()
                        .map(|instance| ("--instantiate", instance.clone())),
                );
                if options.optimised {
                    rest.push("--optimised".into());
                }
                if !options.flags.is_empty() {
                    rest.push("--".into());
                    rest.extend(options.flags.iter().cloned());
                }
            }
            Ok(Input::Embedded(module)) if job.names_architecture => {
                named.push(("--arch", format!("sm_{}", module.architecture)))
            }
            _ => {}
        }
        let words = named
            .into_iter()
            .flat_map(|(name, value)| [name.into(), value]);
        [vec![as_argument(&job.path)], words.chain(rest).collect()]
    }
}
