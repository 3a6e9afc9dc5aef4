//! A kernel's parameters.

use super::Module;
use syncwise_ir::Kernel;

/// A kernel parameter, as the source declares it if that is known.
#[derive(Debug, Clone)]
pub struct Parameter {
    pub name: String,
    pub declaration: String,
    pub is_pointer: Option<bool>,
}

impl Module<'_> {
    pub fn parameters(&self, kernel: &Kernel) -> Vec<Parameter> {
        let declared = self
            .definition(kernel)
            .map(|found| &found.parameters)
            .filter(|declared| declared.len() == kernel.params.len());
        let describe = |(index, param): (usize, &syncwise_ir::Param)| match declared
            .map(|declared| &declared[index])
            .filter(|declared| !declared.name.is_empty())
        {
            Some(declared) => {
                let is_number = ["int", "long", "size_t", "double"].iter().any(|word| {
                    declared
                        .text
                        .split(' ')
                        .rev()
                        .skip(1)
                        .any(|part| part.trim_start_matches('u').starts_with(word))
                });
                let is_pointer =
                    if declared.text.contains(['*', '[']) && !declared.text.contains('<') {
                        Some(true)
                    } else {
                        is_number.then_some(false)
                    };
                Parameter {
                    name: declared.name.clone(),
                    declaration: declared.text.clone(),
                    is_pointer,
                }
            }
            None => {
                let ty = param
                    .ty
                    .map_or(format!("struct of {} bytes", param.bytes), |ty| {
                        format!("{ty:?}").to_lowercase()
                    });
                Parameter {
                    name: format!("arg{index}"),
                    declaration: format!("{ty} arg{index}"),
                    is_pointer: param.is_pointer.then_some(true),
                }
            }
        };
        kernel.params.iter().enumerate().map(describe).collect()
    }
}
