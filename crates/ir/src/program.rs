//! A parsed module, from which kernels are built. Each function is decoded once, when first called.

use crate::decode::{self, Routine, byte_size};
use crate::kernel::{Objects, space_of};
use crate::memory::FUNCTION_BASE;
use crate::{Kernel, Object, Op, Space, Transient};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, OnceLock};
use syncwise_ptx::{self as ptx, Operand, Statement};

/// Why one kernel could not be built.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub struct Program<'a> {
    pub(crate) module: ptx::Module<'a>,
    pub(crate) variables: FxHashMap<&'a str, u32>,
    pub(crate) files: FxHashMap<u32, Arc<str>>,
    pub(crate) strings: FxHashMap<&'a str, Arc<str>>,
    /// Where the caller has put the module's variables, by their numbers.
    pub(crate) places: FxHashMap<u32, u64>,
    functions: FxHashMap<&'a str, usize>,
    routines: Vec<OnceLock<Option<Result<Routine, Error>>>>,
    address_taken: OnceLock<Vec<usize>>,
}

pub(crate) fn function_address(index: usize) -> u64 {
    FUNCTION_BASE + 16 * index as u64
}

impl<'a> Program<'a> {
    pub fn new(module: ptx::Module<'a>) -> Self {
        let mut functions = FxHashMap::default();
        for (index, function) in module.functions.iter().enumerate() {
            if function.body.is_some() || !functions.contains_key(function.name) {
                functions.insert(function.name, index);
            }
        }
        for (alias, name) in &module.aliases {
            functions.extend(functions.get(name).map(|&index| (*alias, index)));
        }
        Program {
            variables: module
                .variables
                .iter()
                .map(|variable| variable.name)
                .zip(0..)
                .collect(),
            files: module
                .files
                .iter()
                .map(|(index, path)| (*index, path.as_str().into()))
                .collect(),
            strings: module
                .strings
                .iter()
                .map(|(label, text)| (*label, text.as_str().into()))
                .collect(),
            routines: module.functions.iter().map(|_| OnceLock::new()).collect(),
            address_taken: OnceLock::new(),
            places: FxHashMap::default(),
            functions,
            module,
        }
    }

    pub fn target(&self) -> &'a str {
        self.module.target
    }

    /// The symbols of the kernels, in the module's order.
    pub fn kernels(&self) -> Vec<&'a str> {
        self.module
            .functions
            .iter()
            .filter(|function| function.is_kernel && function.body.is_some())
            .map(|function| function.name)
            .collect()
    }

    pub fn build(&self, symbol: &str) -> Result<Kernel, Error> {
        let index = self
            .function_index(symbol)
            .filter(|&index| self.module.functions[index].is_kernel);
        crate::kernel::build(
            self,
            index.ok_or_else(|| Error(format!("there is no kernel `{symbol}`")))?,
        )
    }

    /// Asks for the address of each `__device__` and `__constant__` variable, by its name and size, and gives their
    /// initial values. Kernels that are built later find the `__device__` ones there.
    pub fn place_variables(
        &mut self,
        mut place: impl FnMut(&str, u64) -> Option<u64>,
    ) -> Option<Vec<Object>> {
        let mut objects = Objects::default();
        for (index, variable) in (0..).zip(&self.module.variables) {
            if matches!(space_of(variable), Space::Global | Space::Const) {
                let address = place(variable.name, byte_size(variable))?;
                self.places.insert(index, address);
                objects.variable(self, None, index);
            }
        }
        Some(objects.finish(self))
    }

    pub(crate) fn function_index(&self, name: &str) -> Option<usize> {
        self.functions.get(name).copied()
    }

    pub(crate) fn variable(&self, function: Option<u32>, index: u32) -> &ptx::Variable<'a> {
        let body =
            function.and_then(|function| self.module.functions[function as usize].body.as_ref());
        &body.map_or(&self.module.variables, |body| &body.variables)[index as usize]
    }

    /// `None` for a function that the module only declares.
    pub(crate) fn routine(&self, index: usize) -> Result<Option<&Routine>, Error> {
        let decoded = self.routines[index].get_or_init(|| {
            Some(
                decode::decode(self, index, self.module.functions[index].body.as_ref()?)
                    .map_err(Error),
            )
        });
        decoded
            .as_ref()
            .map(|routine| routine.as_ref().map_err(Error::clone))
            .transpose()
    }

    /// The functions that a pointer may name, given the sizes of the call's arguments.
    pub(crate) fn indirect_targets(&self, param_bytes: &[u64]) -> Vec<usize> {
        let fits = |index: &usize| {
            self.module.functions[*index]
                .params
                .iter()
                .map(byte_size)
                .eq(param_bytes.iter().copied())
        };
        self.address_taken
            .get_or_init(|| self.find_address_taken())
            .iter()
            .copied()
            .filter(fits)
            .collect()
    }

    /// Whether pointers to functions of other modules can reach this one.
    pub(crate) fn is_relocatable(&self) -> bool {
        self.module
            .functions
            .iter()
            .any(|function| function.is_visible && !function.is_kernel)
    }

    fn find_address_taken(&self) -> Vec<usize> {
        let bodies = self
            .module
            .functions
            .iter()
            .filter_map(|function| function.body.as_ref());
        let moved = bodies.flat_map(|body| {
            body.statements
                .iter()
                .flat_map(|statement| match statement {
                    Statement::Instruction(instruction)
                        if !instruction.opcode.starts_with("call") =>
                    {
                        body.operands(instruction)
                    }
                    _ => &[],
                })
        });
        let named = moved
            .chain(
                self.module
                    .variables
                    .iter()
                    .flat_map(|variable| &variable.init),
            )
            .filter_map(|operand| match operand {
                Operand::Masked(_, inner) => crate::kernel::named_address(inner),
                other => crate::kernel::named_address(other),
            });
        let mut found: Vec<usize> = named
            .filter_map(|(name, _)| self.function_index(name))
            .collect();
        found.sort_unstable();
        found.dedup();
        found.retain(|&index| !self.module.functions[index].is_kernel);
        found
    }

    /// Whether a function, or anything that it calls, may synchronise or end the thread.
    pub(crate) fn may_sync(&self, index: usize) -> bool {
        let (mut work, mut seen) = (vec![index], FxHashSet::from_iter([index]));
        while let Some(index) = work.pop() {
            let Ok(Some(routine)) = self.routine(index) else {
                if crate::inline::is_runtime_function(self.module.functions[index].name) {
                    continue;
                }
                return true;
            };
            let code = &routine.function;
            let is_suspect = |op: Op| {
                op.is_sync()
                    || matches!(
                        op,
                        Op::Unmodelled {
                            effect: crate::Effect::Anything,
                            ..
                        }
                    )
                    || op
                        .access()
                        .is_some_and(|access| access.order != crate::Order::Plain)
            };
            let ends_thread = |block: &crate::BlockData| {
                block.end == crate::Terminator::Exit
                    && block
                        .insts
                        .last()
                        .is_none_or(|&last| code[last].op != Op::Transient(Transient::Return))
            };
            if code.values().any(|value| is_suspect(code[value].op))
                || code.blocks.values().any(ends_thread)
            {
                return true;
            }
            for call in &routine.calls {
                let Some(callee) = call.callee else {
                    return true;
                };
                work.extend(seen.insert(callee).then_some(callee));
            }
        }
        false
    }
}
