//! Instances of kernel templates that the source does not make itself.

use super::Module;
use crate::Result;
use crate::findings::{Report, Uninstantiated};
use crate::names::{bare, demangle};
use crate::paths::shown;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use syncwise_toolchain::{macros_may_hide_templates, templates_with_defaults};

impl Report {
    /// Keeps the templates that have no instance. `names` are the bare names of all kernels, checked or not.
    pub fn drop_instantiated_templates(&mut self, names: &HashSet<String>) {
        self.uninstantiated.sort();
        self.uninstantiated.dedup();
        let mut namesakes = HashMap::<&str, Vec<usize>>::new();
        for (index, template) in self.uninstantiated.iter().enumerate() {
            namesakes.entry(&template.name).or_default().push(index);
        }
        // A kernel is an instance of the template of its name that is nearest to its definition.
        let mut used = HashSet::new();
        for kernel in &self.kernels {
            let candidates = namesakes
                .get(bare(&kernel.name))
                .into_iter()
                .flatten()
                .copied();
            let distance = |&index: &usize| {
                let Uninstantiated { file, line, .. } = &self.uninstantiated[index];
                (
                    *file != kernel.definition.file,
                    line.abs_diff(kernel.definition.line),
                )
            };
            used.extend(
                candidates
                    .min_by_key(distance)
                    .filter(|_| kernel.name.contains('<')),
            );
        }
        let checked: HashSet<&str> = self
            .kernels
            .iter()
            .map(|kernel| bare(&kernel.name))
            .collect();
        let mut indices = 0..;
        self.uninstantiated.retain(|template| {
            let is_used = indices.next().is_some_and(|index| used.contains(&index));
            !is_used
                && (checked.contains(template.name.as_str()) || !names.contains(&template.name))
        });
    }
}

impl Module<'_> {
    /// Every kernel template in the user's files, whether or not it has an instance.
    /// Explicit specialisations are among them, so that their kernels do not pass for instances of the primary.
    pub fn templates(&self) -> Result<Vec<Uninstantiated>> {
        let entry = |file: &Path, line, name: &str| Uninstantiated {
            file: shown(file),
            line,
            name: bare(name).into(),
        };
        let texts: Vec<_> = self.user_files().map(|(_, text)| text).collect();
        if let Some(compiled) = &self.compiled
            && macros_may_hide_templates(&texts)
        {
            let found = self.session.nvcc()?.templates(&self.request()?, compiled)?;
            return Ok(found
                .iter()
                .map(|one| entry(&one.file, one.line, &one.name))
                .collect());
        }
        let kernels = self.sources().kernels.iter();
        Ok(kernels
            .filter(|(_, kernel)| kernel.is_template)
            .map(|(path, kernel)| entry(path, kernel.name_line, &kernel.name))
            .collect())
    }

    /// Those of `--instantiate` and the configuration.
    pub(super) fn add_named_instances(&mut self) -> Result<()> {
        let (session, job) = (self.session, self.job);
        let named = session.options.instantiate.iter();
        let mut instances: Vec<String> = named.chain(&job.config.instantiate).cloned().collect();
        if instances.is_empty() {
            return Ok(());
        }
        let templates = self.templates()?;
        instances.retain(|instance| {
            let (name, kernels) = (bare(instance), &self.sources().kernels);
            kernels.iter().any(|(_, kernel)| kernel.name == name)
                || templates.iter().any(|template| template.name == name)
        });
        if instances.is_empty() {
            Ok(())
        } else {
            self.add_instances(&instances)
        }
    }

    /// Tries the default arguments of the file's own templates that have no instance. Says whether that added any.
    pub(super) fn add_default_instances(&mut self, ptx: &str) -> bool {
        let mut templates = templates_with_defaults(&self.read(&self.job.path).unwrap_or_default());
        if templates.is_empty() {
            return false;
        }
        let symbols = ptx
            .split(".entry ")
            .skip(1)
            .filter_map(|rest| rest.split('(').next());
        let present: HashSet<String> = symbols
            .map(|symbol| bare(&demangle(symbol.trim())).into())
            .collect();
        templates.retain(|name| !present.contains(bare(name)));
        let instances: Vec<String> = templates.iter().map(|name| format!("{name}<>")).collect();
        match &instances[..] {
            [] => false,
            _ if self.add_instances(&instances).is_ok() => true,
            [_] => false,
            _ => {
                instances
                    .chunks(1)
                    .filter(|one| self.add_instances(one).is_ok())
                    .count()
                    > 0
            }
        }
    }

    /// Changes nothing if they do not compile.
    fn add_instances(&mut self, instances: &[String]) -> Result<()> {
        let (length, known) = (self.appendix.len(), self.appendix.lines().count());
        for (number, instance) in (known..).zip(instances) {
            self.appendix +=
                &format!("void* syncwise_instance_{number}() {{ return (void*)&{instance}; }}\n");
        }
        self.compile()
            .inspect_err(|_| self.appendix.truncate(length))
    }
}
