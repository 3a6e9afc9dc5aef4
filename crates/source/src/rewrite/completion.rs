//! Puts a proxy fence or a wait after an access, ahead of whatever hands its memory over.

use super::syntax::*;
use super::writer::{Change, Writer};
use super::{Code, IN_MACRO, Mark, Proposals};
use tree_sitter::Node;

/// What must follow an access before others may touch its memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    /// For an ordinary access that the async proxy follows.
    ProxyFence {
        is_shared: bool,
    },
    /// For a bulk store, whose source may be reused before its writes have landed.
    BulkStore {
        reads_only: bool,
    },
    GroupMultiply,
    TensorLoad,
    TensorStore,
}

impl Completion {
    /// The instruction, and the one that must have put the access in a group.
    fn instructions(self) -> (&'static str, Option<&'static str>) {
        const BULK_COMMIT: Option<&str> = Some("cp.async.bulk.commit_group");
        match self {
            Completion::ProxyFence { is_shared: true } => ("fence.proxy.async.shared::cta", None),
            Completion::ProxyFence { is_shared: false } => ("fence.proxy.async", None),
            Completion::BulkStore { reads_only: true } => {
                ("cp.async.bulk.wait_group.read 0", BULK_COMMIT)
            }
            Completion::BulkStore { reads_only: false } => {
                ("cp.async.bulk.wait_group 0", BULK_COMMIT)
            }
            Completion::GroupMultiply => (
                "wgmma.wait_group.sync.aligned 0",
                Some("wgmma.commit_group.sync.aligned"),
            ),
            Completion::TensorLoad => ("tcgen05.wait::ld.sync.aligned", None),
            Completion::TensorStore => ("tcgen05.wait::st.sync.aligned", None),
        }
    }
}

fn assembly(instruction: &str) -> String {
    format!("asm volatile(\"{instruction};\" ::: \"memory\");")
}

impl<'t> Code<'t> {
    /// `lines` are those of the access to complete, and of the other access, in one function.
    pub fn completion_repairs(&'t self, lines: [u32; 2], completion: Completion) -> Proposals {
        let [Some(access), Some(other)] = lines.map(|line| self.file.statement_at(line)) else {
            return Err(IN_MACRO.into());
        };
        let function = function_of(access).ok_or(IN_MACRO)?;
        self.require_device_only(function)?;
        let writer = Writer::new(self, function)?;
        let (instruction, commit) = completion.instructions();
        let is_committed = self
            .facts
            .has(Mark::Commit, lines[0]..=*lines_of(function).end());
        let commit = commit.filter(|_| !is_committed).map(assembly);
        let text = Vec::from_iter(commit.into_iter().chain([assembly(instruction)])).join("\n");

        let mut places = Vec::new();
        if let Some(signal) = self.next_hand_over(access, other) {
            places.push((
                (signal, Change::Before(text.clone())),
                "before the memory is handed over",
            ));
        }
        let last = self.commit_after(access).unwrap_or(access);
        places.push(((last, Change::After(text)), "after the access"));
        // A `tcgen05.fence` may stand ahead of the signal, and must follow the wait.
        if matches!(completion, Completion::TensorLoad | Completion::TensorStore) {
            places.reverse();
        }
        let mut proposals = Vec::new();
        for (change, place) in &places {
            proposals.push(writer.propose(
                std::slice::from_ref(change),
                format!("add `{instruction}` {place}"),
            ));
        }
        // Only the thread that started a store can wait for it, and it must then tell the others.
        if let (Completion::BulkStore { .. }, Some((wait, _)), true) =
            (completion, places.pop(), access != other)
        {
            let outside =
                outwards(other).filter(|&outer| is_statement(outer) && !contains(outer, access));
            for holder in Vec::from_iter(outside).into_iter().rev().take(2) {
                let changes = vec![
                    wait.clone(),
                    (holder, Change::Before("__syncthreads();".into())),
                ];
                let action = format!(
                    "add `{instruction}` after the store, and `__syncthreads()` before the other access"
                );
                proposals.push(writer.propose(&changes, action));
            }
        }
        Ok(proposals)
    }

    /// The statements that a thread comes to after one, without going round a loop.
    fn following(&self, statement: Node<'t>) -> impl Iterator<Item = Node<'t>> {
        let levels = enclosing(statement)
            .filter(|&outer| is_block(outer))
            .flat_map(statements);
        levels.filter(move |next| next.start_byte() >= statement.end_byte())
    }

    /// The first statement after an access that signals other threads, or makes the other access itself.
    fn next_hand_over(&self, access: Node<'t>, other: Node<'t>) -> Option<Node<'t>> {
        self.following(access)
            .find(|&next| self.is_marked(next, Mark::Signal) || contains(next, other))
    }

    /// The statement of an access's own block that commits it.
    fn commit_after(&self, access: Node<'t>) -> Option<Node<'t>> {
        let mut siblings = self
            .following(access)
            .take_while(|next| next.parent() == access.parent());
        siblings
            .find(|&next| self.is_marked(next, Mark::Commit))
            .filter(|_| !self.is_marked(access, Mark::Commit))
    }
}
