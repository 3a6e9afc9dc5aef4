//! Fills shared memory with zeros where a kernel reads slots that nobody wrote.

use super::syntax::*;
use super::writer::{Change, Writer};
use super::{Code, IN_MACRO, Proposal, Proposals};
use crate::file::{declared_name, descendants};
use tree_sitter::Node;

impl<'t> Code<'t> {
    /// One proposal for each shared variable that the line names.
    pub fn padding_repairs(&'t self, line: u32) -> Proposals {
        let statement = self.file.statement_at(line).ok_or(IN_MACRO)?;
        let mut variables: Vec<Node> = identifiers(statement)
            .filter_map(|name| self.declarator_of(name))
            .collect();
        variables.retain(|&variable| {
            self.file.is_declared(variable, &["__shared__"])
                && !self.file.is_declared(variable, &["extern"])
        });
        variables.dedup();
        if variables.is_empty() {
            return Err("the array is dynamic or declared elsewhere: write each slot before it is read, or read fewer".into());
        }
        variables
            .into_iter()
            .map(|variable| self.zero_fill(variable))
            .collect()
    }

    fn zero_fill(&'t self, declarator: Node<'t>) -> Result<Proposal, String> {
        let declaration = declarator.parent().ok_or(IN_MACRO)?;
        let function = function_of(declaration).ok_or(IN_MACRO)?;
        let mut writer = Writer::new(self, function)?;
        let name = self.text(declared_name(declarator));
        let ty = writer.text(field(declaration, "type").ok_or(IN_MACRO)?);
        let index = writer.fresh("slot");

        let (thread, threads) = if self.mentions(function, "y") || self.mentions(function, "z") {
            (
                "threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)",
                "blockDim.x * blockDim.y * blockDim.z",
            )
        } else {
            ("threadIdx.x", "blockDim.x")
        };
        let extents = descendants(declarator).filter(|part| part.kind() == "array_declarator");
        let element = match extents.count() {
            1 => format!("{name}[{index}]"),
            _ => format!("reinterpret_cast<{ty}*>(&{name})[{index}]"),
        };
        let header = format!(
            "for (unsigned {index} = {thread}; {index} < sizeof({name}) / sizeof({ty}); {index} += {threads})"
        );
        let lines = writer.braced(&header, &format!("{element} = {{}};\n")) + "__syncthreads();";
        let mut proposal = writer.propose(
            &[(declaration, Change::After(lines))],
            format!("fill `{name}` with zeros first"),
        );
        proposal.liberties.fills_with_zeros = true;
        Ok(proposal)
    }
}
