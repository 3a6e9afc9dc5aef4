//! A witness as the `syncwise run` command that shows it again.

use super::Subject;
use crate::names::{demangle, has_internal_name};
use crate::shape::shape_text;
use crate::{argument, findings};
use syncwise_ir::Op;
use syncwise_search::Witness;
use syncwise_sim::Launch;

impl Subject<'_> {
    /// `NAME=SPEC` for each variable that a launch sets.
    fn settings(&self, launch: &Launch) -> impl Iterator<Item = String> {
        launch.variables.iter().filter_map(|(symbol, fill)| {
            let variable = self
                .kernel
                .objects
                .iter()
                .find(|object| object.name == *symbol)?;
            let spec = argument::variable_spec(launch, variable.bytes, fill);
            let name = if has_internal_name(symbol) {
                demangle(symbol)
            } else {
                symbol.clone()
            };
            Some(format!("{name}={spec}"))
        })
    }

    /// Leaves out buffers, and numbers that the kernel never reads.
    fn launch_in_words(&self, launch: &Launch, specs: &[String]) -> String {
        let function = &self.kernel.function;
        let mut is_read = vec![false; specs.len()];
        for value in function.values() {
            if let Op::Param { index, .. } = function[value].op {
                is_read[index as usize] = true;
            }
        }
        let mut text = format!(
            "grid {}, block {}",
            shape_text(launch.grid),
            shape_text(launch.block)
        );
        for ((parameter, spec), is_read) in self.parameters.iter().zip(specs).zip(is_read) {
            if is_read && !spec.contains(':') {
                text += &format!(", {} = {spec}", parameter.name);
            }
        }
        text
    }

    pub fn replay(&self, witness: &Witness) -> findings::Witness {
        let (launch, [start, end]) = (&witness.launch, self.session.replay_words(self.module.job));
        let lasting_name =
            if has_internal_name(&self.kernel.symbol) || !self.module.is_overloaded(&self.name) {
                &self.name
            } else {
                &self.kernel.symbol
            };
        let specs = argument::specs(launch, &self.kernel.params);

        let options = [
            ("--kernel", (!self.is_alone).then(|| lasting_name.clone())),
            ("--grid", Some(shape_text(launch.grid))),
            ("--block", Some(shape_text(launch.block))),
            (
                "--cluster",
                (launch.cluster != [1; 3]).then(|| shape_text(launch.cluster)),
            ),
            (
                "--shared",
                (launch.dynamic_shared > 0).then(|| launch.dynamic_shared.to_string()),
            ),
            (
                "--seed",
                (witness.seed != 0).then(|| witness.seed.to_string()),
            ),
            (
                "--max-steps",
                witness.step_limit.map(|limit| limit.to_string()),
            ),
        ];
        let options = options
            .into_iter()
            .chain(specs.iter().map(|spec| ("--arg", Some(spec.clone()))))
            .chain(
                self.settings(launch)
                    .map(|setting| ("--set", Some(setting))),
            )
            .filter_map(|(name, value)| Some([name.into(), value?]));
        findings::Witness {
            replay: ["run".to_string()]
                .into_iter()
                .chain(start)
                .chain(options.flatten())
                .chain(end)
                .collect(),
            launch: self.launch_in_words(launch, &specs),
            outcome: witness.outcome.name().into(),
            story: self.explains.then(|| self.story(witness)),
        }
    }
}
