//! Places at which a barrier may order two accesses.

use super::syntax::*;
use super::writer::{Change, Writer};
use super::{IN_MACRO, LineFacts, Proposals};
use crate::SourceFile;
use crate::file::{ancestors, declared_name, descendants, line_of};
use tree_sitter::Node;

const BLOCK: &str = "__syncthreads();";
const WARP: &str = "__syncwarp();";

/// Two accesses in one function, as lines that make them or call what does.
#[derive(Debug, Clone, Copy)]
pub struct RaceHints {
    /// The write, then the other access.
    pub lines: [u32; 2],
    pub within_warp: bool,
    /// The write is an asynchronous copy.
    pub is_asynchronous: bool,
}

type Changes<'t> = Vec<(Node<'t>, Change)>;

struct Site<'t> {
    file: &'t SourceFile,
    facts: &'t LineFacts,
    writer: Writer<'t>,
    sync: &'static str,
}

impl SourceFile {
    /// The fewest and cheapest barriers come first.
    pub fn race_repairs(&self, race: RaceHints, facts: &LineFacts) -> Proposals {
        let [Some(write), Some(other)] = race.lines.map(|line| self.statement_at(line)) else {
            return Err(IN_MACRO.into());
        };
        let function = function_of(write)
            .filter(|&function| function_of(other) == Some(function))
            .ok_or(IN_MACRO)?;
        let mut proposals = Vec::new();
        for sync in [WARP, BLOCK]
            .into_iter()
            .filter(|&sync| sync == BLOCK || race.within_warp)
        {
            let mut site = Site {
                file: self,
                facts,
                writer: Writer::new(self, function)?,
                sync,
            };
            let plans = match () {
                _ if race.is_asynchronous => site
                    .waits(write, other)
                    .into_iter()
                    .chain(site.between(write, other))
                    .collect(),
                _ if write == other => site.within(write),
                _ => site.between(write, other),
            };
            let name = sync.trim_end_matches(';');
            proposals.extend(plans.into_iter().map(|(action, changes)| {
                self.propose(
                    site.writer.apply(function, &changes),
                    action.replace("SYNC", &format!("`{name}`")),
                )
            }));
        }
        Ok(proposals)
    }
}

/// The statements that hold each of two, in the innermost node that holds both.
fn branches<'t>(a: Node<'t>, b: Node<'t>) -> Option<(Node<'t>, [Node<'t>; 2])> {
    let common = [a]
        .into_iter()
        .chain(ancestors(a))
        .find(|&outer| contains(outer, b))?;
    let below = |node: Node<'t>| {
        [node]
            .into_iter()
            .chain(ancestors(node))
            .take_while(|&outer| outer != common)
            .filter(|&outer| is_statement(outer))
            .last()
    };
    Some((common, [a, b].map(|node| below(node).unwrap_or(common))))
}

impl<'t> Site<'t> {
    fn is_barrier(&self, statement: Node) -> bool {
        statement.kind() == "expression_statement"
            && (self.facts.barriers.contains_key(&line_of(statement))
                || self.file.text(statement) == self.sync)
    }

    fn before(&self, statement: Node<'t>) -> (Node<'t>, Change) {
        (statement, Change::Before(self.sync.into()))
    }

    /// At the end of each loop around a place, innermost first.
    fn loop_ends(&self, place: Node<'t>) -> Vec<Node<'t>> {
        let loops = [place]
            .into_iter()
            .chain(enclosing(place))
            .filter(|&outer| is_loop(outer));
        loops
            .filter_map(|outer| statements(field(outer, "body")?).pop())
            .filter(|&last| !self.is_barrier(last))
            .take(2)
            .collect()
    }

    /// One barrier in an iteration, one between iterations, or both.
    fn combined(
        &self,
        place: Node<'t>,
        action: &str,
        first: impl Fn() -> Changes<'t>,
        prefers_end: bool,
    ) -> Vec<(String, Changes<'t>)> {
        let (ends, after) = (self.loop_ends(place), |last: Node<'t>| {
            (last, Change::After(self.sync.into()))
        });
        let mut plans: Vec<_> = ends
            .iter()
            .map(|&last| {
                (
                    "add SYNC at the end of the loop".to_string(),
                    vec![after(last)],
                )
            })
            .collect();
        if !first().is_empty() {
            plans.insert(
                if prefers_end { plans.len().min(1) } else { 0 },
                (action.into(), first()),
            );
            plans.extend(ends.first().map(|&last| {
                (
                    format!("{action}, and another at the end of the loop"),
                    first().into_iter().chain([after(last)]).collect(),
                )
            }));
        }
        plans
    }

    fn between(&self, write: Node<'t>, other: Node<'t>) -> Vec<(String, Changes<'t>)> {
        let (early, late) = if write.start_byte() < other.start_byte() {
            (write, other)
        } else {
            (other, write)
        };
        let Some((common, [first, second])) = branches(early, late) else {
            return Vec::new();
        };
        if first == common {
            // One access is in the test of a statement that holds the other.
            let inner = statements(second)
                .into_iter()
                .find(|&part| contains(part, late))
                .unwrap_or(late);
            return self.combined(
                common,
                "add SYNC after the test",
                || vec![self.before(inner)],
                false,
            );
        }
        if common.kind() == "if_statement" {
            // Roles that loop follow a protocol, and one barrier would run all of one's rounds before the other's.
            let loops = |access: Node| {
                [access]
                    .into_iter()
                    .chain(enclosing(access))
                    .any(|outer| is_loop(outer) && contains(common, outer))
            };
            if loops(write) || loops(other) {
                return self.combined(common, "", Vec::new, true);
            }
            let [writer, reader] = if contains(first, write) {
                [first, second]
            } else {
                [second, first]
            };
            let ends = statements(writer)
                .pop()
                .zip(statements(reader).first().copied());
            let arms = || {
                ends.into_iter()
                    .flat_map(|(last, start)| {
                        [
                            (last, Change::After(BLOCK.into())),
                            (start, Change::Before(BLOCK.into())),
                        ]
                    })
                    .collect()
            };
            return self.combined(
                common,
                "add `__syncthreads()` between the arm that writes and the arm that reads",
                arms,
                true,
            );
        }
        let gap: Vec<Node> = statements(common)
            .into_iter()
            .filter(|part| {
                first.end_byte() <= part.start_byte() && part.end_byte() <= second.start_byte()
            })
            .collect();
        let is_parted = gap.iter().any(|&part| self.is_barrier(part));
        let weak = gap.iter().find(|&&part| {
            ["__syncwarp(", "__threadfence_block("]
                .iter()
                .any(|start| self.file.text(part).starts_with(start))
        });
        let (action, change) = match weak {
            Some(&weak) => (
                format!(
                    "use SYNC in place of `{}`",
                    self.file.text(weak).trim_end_matches(';')
                ),
                Some(weak),
            ),
            None => ("add SYNC between the two accesses".into(), None),
        };
        let direct = || {
            Some(change.map_or(self.before(second), |weak| {
                (weak, Change::Replace(self.sync.into()))
            }))
            .filter(|_| !is_parted)
            .into_iter()
            .collect()
        };
        let mut plans = self.combined(common, &action, direct, false);
        // A barrier that lies between them may be one that a call only sometimes makes, or makes too early.
        plans.extend(is_parted.then(|| {
            (
                "add SYNC between the two accesses".into(),
                vec![self.before(second)],
            )
        }));
        plans
    }

    /// A statement that races with itself: across iterations, or because it reads what it writes.
    fn within(&mut self, statement: Node<'t>) -> Vec<(String, Changes<'t>)> {
        let is_update = |node: &Node| {
            let array = field(*node, "left").and_then(|left| identifiers(left).next());
            node.kind() == "assignment_expression"
                && node.parent().is_some_and(is_statement)
                && array
                    .zip(field(*node, "right"))
                    .is_some_and(|(array, right)| self.file.mentions(right, &self.file.text(array)))
        };
        let Some((update, left, right)) = descendants(statement)
            .find(is_update)
            .and_then(|node| Some((node, field(node, "left")?, field(node, "right")?)))
        else {
            let innermost = descendants(statement)
                .filter(|&node| is_loop(node))
                .last()
                .unwrap_or(statement);
            return self.combined(innermost, "", Vec::new, true);
        };
        let declaration = identifiers(left)
            .next()
            .and_then(|name| self.file.declarator_of(name))
            .filter(|&part| declared_name(part) != part)
            .and_then(|part| part.parent());
        let ty = declaration
            .and_then(|whole| field(whole, "type"))
            .filter(|_| operator(update) == "=" || right.kind() == "subscript_expression");
        let (name, ty) = (
            self.writer.fresh("incoming"),
            ty.map_or("auto".into(), |ty| self.writer.text(ty)),
        );
        let text = format!(
            "const {ty} {name} = {};\n{}\n{} {} {name};",
            self.writer.text(right),
            self.sync,
            self.writer.text(left),
            operator(update)
        );
        let split = || vec![(statement_of(update), Change::Replace(text.clone()))];
        self.combined(
            statement_of(update),
            "add SYNC between the statement's read and its write",
            split,
            true,
        )
    }

    /// A barrier does not wait for a copy, so the thread that started it must.
    fn waits(&self, copy: Node<'t>, other: Node<'t>) -> Vec<(String, Changes<'t>)> {
        let Some((common, [_, second])) = branches(copy, other) else {
            return Vec::new();
        };
        let wait = match self
            .file
            .mentions(self.file.tree.root_node(), "__pipeline_memcpy_async")
        {
            true if self.file.mentions(common, "__pipeline_commit") => "__pipeline_wait_prior(0);",
            true => "__pipeline_commit();\n__pipeline_wait_prior(0);",
            false => "asm volatile(\"cp.async.wait_all;\" ::: \"memory\");",
        };
        let mut earlier = statements(common)
            .into_iter()
            .filter(|part| part.end_byte() <= second.start_byte());
        let barrier = earlier.rfind(|&part| {
            self.is_barrier(part)
                && (part.start_byte() > copy.start_byte() || copy.start_byte() > other.start_byte())
        });
        let alone = (
            "wait for the copy".to_string(),
            vec![(barrier.unwrap_or(second), Change::Before(wait.into()))],
        );
        vec![
            alone,
            (
                "wait for the copy, and add SYNC".into(),
                vec![(second, Change::Before(wait.into())), self.before(second)],
            ),
        ]
    }
}
