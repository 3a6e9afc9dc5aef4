//! Fills shared memory with zeros where a kernel reads slots that nobody wrote.

use super::syntax::*;
use super::writer::{Change, Writer};
use super::{IN_MACRO, Proposal, Proposals};
use crate::SourceFile;
use crate::file::{declared_name, descendants};

impl SourceFile {
    /// One proposal for each shared variable that the line names.
    pub fn padding_repairs(&self, line: u32) -> Proposals {
        let statement = self.statement_at(line).ok_or(IN_MACRO)?;
        let function = function_of(statement).ok_or(IN_MACRO)?;
        let is_flat = !self.mentions(function, "y") && !self.mentions(function, "z");
        let (thread, threads) = match is_flat {
            true => ("threadIdx.x", "blockDim.x"),
            false => (
                "threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)",
                "blockDim.x * blockDim.y * blockDim.z",
            ),
        };
        let mut declarators: Vec<_> = identifiers(statement)
            .filter_map(|name| self.declarator_of(name))
            .collect();
        declarators.dedup();
        let mut proposals = Vec::new();
        for declarator in declarators {
            let is_static = |whole: &_| {
                self.has_specifier(*whole, &["__shared__"])
                    && !self.has_specifier(*whole, &["extern"])
            };
            let Some((declaration, ty)) = declarator
                .parent()
                .filter(is_static)
                .and_then(|whole| Some((whole, field(whole, "type")?)))
            else {
                continue;
            };
            let mut writer = Writer::new(self, function)?;
            let (name, ty, index) = (
                self.text(declared_name(declarator)),
                writer.text(ty),
                writer.fresh("slot"),
            );
            let element = match descendants(declarator)
                .filter(|part| part.kind() == "array_declarator")
                .count()
            {
                1 => format!("{name}[{index}]"),
                _ => format!("reinterpret_cast<{ty}*>(&{name})[{index}]"),
            };
            let header = format!(
                "for (unsigned {index} = {thread}; {index} < sizeof({name}) / sizeof({ty}); {index} += {threads})"
            );
            let lines =
                writer.braced(&header, &format!("{element} = {{}};\n")) + "__syncthreads();";
            let edits = writer.apply(function, &[(declaration, Change::After(lines))]);
            proposals.push(Proposal {
                chooses_value: true,
                ..self.propose(edits, format!("fill `{name}` with zeros first"))
            });
        }
        Some(proposals).filter(|all| !all.is_empty()).ok_or(
            "the array is dynamic or declared elsewhere: write each slot before it is read, or read fewer".into(),
        )
    }
}
