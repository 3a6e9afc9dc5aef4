//! The places at which a barrier may order two accesses, the cheapest first.

use super::syntax::*;
use super::writer::{Change, Changes, Writer};
use super::{Code, IN_MACRO, Mark, Proposal, Proposals};
use crate::file::{ancestors, descendants, line_of};
use tree_sitter::Node;

const BLOCK: &str = "__syncthreads()";
const WARP: &str = "__syncwarp()";

/// Two accesses in one function, as lines that make them or call what does.
#[derive(Debug, Clone, Copy)]
pub struct RaceHints {
    /// The write, then the other access.
    pub lines: [u32; 2],
    pub within_warp: bool,
    /// The write is a `cp.async`, which its own thread can wait for.
    pub awaits_copy: bool,
}

/// Statements to add, and the words for that.
#[derive(Clone)]
struct Placement<'t> {
    action: String,
    changes: Changes<'t>,
}

/// Finds the placements of one kind of barrier.
struct Placer<'t> {
    code: &'t Code<'t>,
    writer: Writer<'t>,
    barrier: &'static str,
}

impl<'t> Code<'t> {
    /// A warp's barrier comes before a block's, one barrier before two, and an outer loop before an inner one.
    pub fn race_repairs(&'t self, race: RaceHints) -> Proposals {
        let [Some(write), Some(other)] = race.lines.map(|line| self.file.statement_at(line)) else {
            return Err(IN_MACRO.into());
        };
        let function = function_of(write).filter(|&function| function_of(other) == Some(function));
        let function = function.ok_or(IN_MACRO)?;
        self.require_device_only(function)?;
        let barriers = if race.within_warp {
            &[WARP, BLOCK][..]
        } else {
            &[BLOCK]
        };
        let (mut proposals, mut fallbacks) = (Vec::new(), Vec::new());
        for &barrier in barriers {
            let writer = Writer::new(self, function)?;
            let mut placer = Placer {
                code: self,
                writer,
                barrier,
            };
            let mut likely = Vec::new();
            if race.awaits_copy {
                likely.extend(placer.waits(write, other));
            }
            let (usual, other_places) = if write == other {
                (placer.within(write), Vec::new())
            } else {
                placer.between(write, other)
            };
            likely.extend(usual);
            proposals.extend(likely.iter().map(|placement| placer.propose(placement)));
            fallbacks.extend(
                other_places
                    .iter()
                    .map(|placement| placer.propose(placement)),
            );
        }
        let mut distinct: Vec<Proposal> = Vec::new();
        for proposal in proposals.into_iter().chain(fallbacks) {
            if distinct.iter().all(|known| known.edits != proposal.edits) {
                distinct.push(proposal);
            }
        }
        Ok(distinct)
    }

    /// Only the device's code is compiled to verify a patch, and the host's has no barriers.
    pub(super) fn require_device_only(&self, function: Node<'t>) -> Result<(), String> {
        let body = field(function, "body");
        let mut header = function.children(&mut function.walk()).collect::<Vec<_>>();
        header.retain(|&part| Some(part) != body);
        match header.into_iter().any(|part| self.mentions(part, "__host__")) {
            true => Err("the function is also compiled for the host: add the barrier by hand, under `#ifdef __CUDA_ARCH__`".into()),
            false => Ok(()),
        }
    }
}

/// The innermost node that holds two statements, and its parts that hold each. A part is the node itself if it is the statement.
fn parting<'t>(a: Node<'t>, b: Node<'t>) -> Option<(Node<'t>, [Node<'t>; 2])> {
    let common = outwards(a).find(|&outer| contains(outer, b))?;
    let part = |node: Node<'t>| {
        let below = outwards(node).take_while(|&outer| outer != common);
        below
            .filter(|&outer| is_statement(outer))
            .last()
            .unwrap_or(common)
    };
    Some((common, [part(a), part(b)]))
}

/// The loops around a place, or that it is, outermost first. Only the nearest two are likely to carry the race.
fn loops_around(place: Node<'_>) -> Vec<Node<'_>> {
    let around = std::iter::once(place).chain(enclosing(place));
    let mut loops: Vec<Node> = around.filter(|&outer| is_loop(outer)).take(2).collect();
    loops.reverse();
    loops
}

/// The statements on a statement's line that follow another one there.
fn later_on_line(statement: Node<'_>) -> Vec<Node<'_>> {
    let inner = descendants(statement).chain(std::iter::successors(
        statement.next_sibling(),
        Node::next_sibling,
    ));
    let follows = |node: &Node| {
        node.prev_named_sibling()
            .is_some_and(|before| is_statement(before) && line_of(before) == line_of(*node))
    };
    let is_in_block = |node: &Node| is_statement(*node) && node.parent().is_some_and(is_block);
    inner
        .filter(|node| line_of(*node) == line_of(statement))
        .filter(is_in_block)
        .filter(follows)
        .collect()
}

impl<'t> Placer<'t> {
    fn propose(&self, placement: &Placement<'t>) -> Proposal {
        self.writer.propose(&placement.changes, &placement.action)
    }

    fn statement(&self) -> String {
        format!("{};", self.barrier)
    }

    fn add(&self, place: &str, changes: Changes<'t>) -> Placement<'t> {
        let action = format!("add `{}` {place}", self.barrier);
        Placement { action, changes }
    }

    fn add_before(&self, statement: Node<'t>, place: &str) -> Placement<'t> {
        self.add(place, vec![(statement, Change::Before(self.statement()))])
    }

    fn add_before_line(&self, statement: Node<'t>) -> Placement<'t> {
        let words = self.code.text(statement);
        let start = words
            .lines()
            .next()
            .unwrap_or_default()
            .trim_end_matches([' ', '{', ';']);
        self.add_before(statement, &format!("before `{start}`"))
    }

    fn is_barrier(&self, statement: Node) -> bool {
        statement.kind() == "expression_statement"
            && (self.code.facts.barriers.contains_key(&line_of(statement))
                || self.code.text(statement) == self.statement())
    }

    /// A barrier between the trips of a loop. It goes at the start if a `continue` would skip one at the end.
    fn between_trips(&self, this: Node<'t>) -> Option<Placement<'t>> {
        let body = field(this, "body")?;
        let inner = statements(body);
        let continues =
            |exit: Node| exit.kind() == "continue_statement" && target(exit) == Some(this);
        if descendants(body).any(continues) {
            return Some(self.add_before(*inner.first()?, "at the start of the loop"));
        }
        let last = *inner.last().filter(|&&last| !self.is_barrier(last))?;
        Some(self.add(
            "at the end of the loop",
            vec![(last, Change::After(self.statement()))],
        ))
    }

    /// The barrier within a trip, one between trips, or both.
    fn with_loop_ends(
        &self,
        place: Node<'t>,
        direct: Option<Placement<'t>>,
        ends_first: bool,
    ) -> Vec<Placement<'t>> {
        let mut placements: Vec<_> = loops_around(place)
            .into_iter()
            .filter_map(|this| self.between_trips(this))
            .collect();
        let Some(direct) = direct else {
            return placements;
        };
        let both = placements.last().map(|innermost| Placement {
            action: format!("{}, and another between the loop's trips", direct.action),
            changes: [&direct.changes[..], &innermost.changes].concat(),
        });
        placements.insert(if ends_first { placements.len() } else { 0 }, direct);
        placements.extend(both);
        placements
    }

    /// The usual placements for two statements, and then all the others.
    fn between(
        &self,
        write: Node<'t>,
        other: Node<'t>,
    ) -> (Vec<Placement<'t>>, Vec<Placement<'t>>) {
        let (early, late) = if write.start_byte() < other.start_byte() {
            (write, other)
        } else {
            (other, write)
        };
        let Some((common, [first, second])) = parting(early, late) else {
            return Default::default();
        };
        let usual = if first == common {
            // One access is in the test of a statement that holds the other.
            let holder = statements(second)
                .into_iter()
                .find(|&part| contains(part, late));
            let direct = self.add_before(holder.unwrap_or(late), "after the test");
            self.with_loop_ends(common, Some(direct), false)
        } else if common.kind() == "if_statement" {
            let arms = if contains(first, write) {
                [first, second]
            } else {
                [second, first]
            };
            let direct = self.between_arms(common, arms, [write, other]);
            return (self.with_loop_ends(common, direct, true), Vec::new());
        } else {
            self.with_loop_ends(common, self.in_sequence(common, first, second), false)
        };
        (usual, self.other_places(common, early, late))
    }

    fn between_arms(
        &self,
        branch: Node<'t>,
        [writing, reading]: [Node<'t>; 2],
        accesses: [Node<'t>; 2],
    ) -> Option<Placement<'t>> {
        // Roles that loop follow a protocol, and one barrier would run all of one's rounds before the other's.
        let loops = |access| {
            loops_around(access)
                .into_iter()
                .any(|this| contains(branch, this))
        };
        if accesses.into_iter().any(loops) {
            return None;
        }
        let barrier = format!("{BLOCK};");
        Some(Placement {
            action: format!("add `{BLOCK}` between the arm that writes and the arm that reads"),
            changes: vec![
                (statements(writing).pop()?, Change::After(barrier.clone())),
                (*statements(reading).first()?, Change::Before(barrier)),
            ],
        })
    }

    /// `None` if a barrier lies between them already.
    fn in_sequence(
        &self,
        block: Node<'t>,
        first: Node<'t>,
        second: Node<'t>,
    ) -> Option<Placement<'t>> {
        let mut gap = statements(block);
        gap.retain(|part| {
            first.end_byte() <= part.start_byte() && part.end_byte() <= second.start_byte()
        });
        if gap.iter().any(|&part| self.is_barrier(part)) {
            return None;
        }
        let is_weaker = |part: &Node| {
            matches!(
                self.code.text(*part).as_str(),
                "__syncwarp();" | "__threadfence_block();"
            )
        };
        let weaker = gap
            .into_iter()
            .find(is_weaker)
            .filter(|_| self.barrier == BLOCK);
        Some(match weaker {
            Some(weaker) => Placement {
                action: format!(
                    "use `{BLOCK}` in place of `{}`",
                    self.code.text(weaker).trim_end_matches(';')
                ),
                changes: vec![(weaker, Change::Replace(self.statement()))],
            },
            None => self.add_before(second, "between the two accesses"),
        })
    }

    /// Before each statement that a thread passes on its way from one access to the other, in the same trip or the next.
    /// Those that follow a statement with no effect are left out, as the place before that one is as good.
    fn other_places(
        &self,
        common: Node<'t>,
        early: Node<'t>,
        late: Node<'t>,
    ) -> Vec<Placement<'t>> {
        let repeating = loops_around(common).pop();
        let is_on_the_way = |place: Node| {
            let is_between =
                early.start_byte() < place.start_byte() && place.start_byte() <= late.start_byte();
            is_between || repeating.is_some_and(|this| this != place && contains(this, place))
        };
        let mut places = Vec::new();
        let mut blocks: Vec<Node> = enclosing(early)
            .chain(enclosing(late))
            .filter(|&outer| is_block(outer))
            .collect();
        blocks.sort_by_key(Node::start_byte);
        blocks.dedup();
        for block in blocks {
            for pair in statements(block).windows(2) {
                let (previous, next) = (pair[0], pair[1]);
                let is_beside_barrier = [previous, next]
                    .iter()
                    .any(|part| self.code.text(*part) == self.statement());
                if is_on_the_way(next)
                    && self.code.is_marked(previous, Mark::Effect)
                    && !is_beside_barrier
                {
                    places.push(next);
                }
            }
        }
        let is_next_to_access = |place: Node| contains(place, early) || contains(place, late);
        places.sort_by_key(|&place| {
            (
                enclosing(place).filter(|&outer| is_loop(outer)).count(),
                !is_next_to_access(place),
            )
        });
        places
            .into_iter()
            .map(|place| self.add_before_line(place))
            .collect()
    }

    /// A line that races with itself: between its statements, because one reads what it writes, or across trips.
    fn within(&mut self, statement: Node<'t>) -> Vec<Placement<'t>> {
        let mut placements = Vec::new();
        for later in later_on_line(statement) {
            placements.extend(self.with_loop_ends(later, Some(self.add_before_line(later)), false));
        }
        let update = descendants(statement).find_map(|node| self.self_update(node));
        match update.and_then(|(update, left, right)| {
            Some((
                statement_of(update),
                self.split_update(update, left, right)?,
            ))
        }) {
            Some((whole, lines)) => {
                let split = self.add(
                    "between the statement's read and its write",
                    vec![(whole, Change::Replace(lines))],
                );
                placements.extend(self.with_loop_ends(whole, Some(split), false));
            }
            None => {
                let innermost = descendants(statement).filter(|&node| is_loop(node)).last();
                placements.extend(self.with_loop_ends(innermost.unwrap_or(statement), None, true));
            }
        }
        placements
    }

    /// The statement with its reads ahead of a barrier. Each value keeps its own type, and a product stays with the sum
    /// that it may be fused into.
    fn split_update(
        &mut self,
        update: Node<'t>,
        left: Node<'t>,
        right: Node<'t>,
    ) -> Option<String> {
        let may_fuse = matches!(operator(update), "+=" | "-=") && self.code.mentions(right, "*");
        let reads = match self.foreign_reads(left, right) {
            Some(reads) if may_fuse => reads,
            None if may_fuse => return None,
            _ => vec![right],
        };
        let (mut lines, known) = (String::new(), self.writer.substitutions.len());
        for read in reads {
            let name = self.writer.fresh("incoming");
            lines += &format!("const auto {name} = {};\n", self.writer.text(read));
            self.writer.substitute(read, name);
        }
        lines += &format!(
            "{}\n{}",
            self.statement(),
            self.writer.text(statement_of(update))
        );
        self.writer.substitutions.truncate(known);
        Some(lines)
    }

    /// The elements of the written array that the right side reads, other than the one that is written.
    /// `None` unless they are in plain sight, and always read.
    fn foreign_reads(&self, left: Node<'t>, right: Node<'t>) -> Option<Vec<Node<'t>>> {
        let array = self.code.text(identifiers(left).next()?);
        let mut reads: Vec<Node> = Vec::new();
        for name in self.code.uses_of(&array, right) {
            let selects = |outer: &Node| {
                outer.kind() == "subscript_expression" && outer.start_byte() == name.start_byte()
            };
            let read = ancestors(name).take_while(selects).last()?;
            let mut around = ancestors(read).take_while(|&outer| contains(right, outer));
            let may_skip = |outer: Node| {
                let is_macro = outer.kind() == "call_expression"
                    && self.code.macros.is_macro(&self.code.file.callee(outer));
                is_macro
                    || outer.kind() == "conditional_expression"
                    || matches!(operator(outer), "&&" | "||")
            };
            if around.any(may_skip) {
                return None;
            }
            if self.code.text(read) != self.code.text(left)
                && !reads.iter().any(|&outer| contains(outer, read))
            {
                reads.push(read);
            }
        }
        (!reads.is_empty() && !self.code.hides(right, &array)).then_some(reads)
    }

    /// An assignment whose right side names what the left side writes, and its two sides.
    fn self_update(&self, node: Node<'t>) -> Option<(Node<'t>, Node<'t>, Node<'t>)> {
        let is_whole = node.kind() == "assignment_expression"
            && node.parent()?.kind() == "expression_statement";
        let (left, right) = (
            field(node, "left").filter(|_| is_whole)?,
            field(node, "right")?,
        );
        let array = self.code.text(identifiers(left).next()?);
        self.code
            .mentions(right, &array)
            .then_some((node, left, right))
    }

    /// A barrier does not wait for a copy, so the thread that started it must.
    fn waits(&self, copy: Node<'t>, other: Node<'t>) -> Vec<Placement<'t>> {
        let Some((common, [_, second])) = parting(copy, other) else {
            return Vec::new();
        };
        let wait = if !self
            .code
            .mentions(self.code.file.tree.root_node(), "__pipeline_memcpy_async")
        {
            "asm volatile(\"cp.async.wait_all;\" ::: \"memory\");"
        } else if self.code.mentions(common, "__pipeline_commit") {
            "__pipeline_wait_prior(0);"
        } else {
            "__pipeline_commit();\n__pipeline_wait_prior(0);"
        };
        let publishes = |part: &Node| {
            let follows_copy =
                part.start_byte() > copy.start_byte() || copy.start_byte() > other.start_byte();
            part.end_byte() <= second.start_byte() && follows_copy && self.is_barrier(*part)
        };
        let barrier = statements(common).into_iter().rfind(publishes);
        vec![
            Placement {
                action: "wait for the copy".into(),
                changes: vec![(barrier.unwrap_or(second), Change::Before(wait.into()))],
            },
            Placement {
                action: format!("wait for the copy, and add `{}`", self.barrier),
                changes: vec![(
                    second,
                    Change::Before(format!("{wait}\n{}", self.statement())),
                )],
            },
        ]
    }
}
