//! Instances of kernel templates that the source does not make itself.

use super::Module;
use crate::Result;
use crate::names::{bare, demangle};
use std::collections::HashSet;
use syncwise_toolchain::templates_with_defaults;

impl Module<'_> {
    /// Those of `--instantiate` and the configuration.
    pub(super) fn add_named_instances(&mut self) -> Result<()> {
        let (session, job) = (self.session, self.job);
        let defines = |instance: &&String| {
            self.sources()
                .kernels
                .iter()
                .any(|(_, kernel)| kernel.name == bare(instance))
        };
        let named = session
            .options
            .instantiate
            .iter()
            .chain(&job.config.instantiate);
        let instances: Vec<String> = named.filter(defines).cloned().collect();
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
