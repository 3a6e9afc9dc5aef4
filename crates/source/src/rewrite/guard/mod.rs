//! Makes barriers unconditional. Tests and exits become flags, and the code between barriers runs under them.
//!
//! A *spare* thread is one that the original would not have brought to a place, and that now comes along for the barriers.

mod branches;
mod calls;
mod conditions;
mod declarations;
mod exits;
mod loops;
mod plan;
mod steady;

use super::syntax::*;
use super::writer::{Edit, Piece, Writer};
use super::{Callee, Code, IN_MACRO, Proposal, Proposals};
use crate::file::descendants;
use conditions::Guard;
use exits::Flag;
use plan::{Entry, Plan, Style};
use tree_sitter::Node;

type Result<T> = std::result::Result<T, String>;

/// One stretch of the rewritten code.
enum Item {
    /// Lines for all threads.
    Open(String),
    /// Lines that run under a guard, and the blank lines before them.
    Guarded {
        space: String,
        guard: Guard,
        lines: String,
    },
    /// A plain barrier, which one in another arm may be merged with, and its comments.
    Barrier { call: String, lines: String },
    /// Anything else that synchronises.
    Sync(String),
}

/// What rewriting one function does to the file.
#[derive(Default)]
struct Outcome<'t> {
    edits: Vec<Edit>,
    /// The functions that were given a flag by their callers.
    callees: Vec<Node<'t>>,
    flagged: Vec<Callee>,
    pads_library_call: bool,
}

struct Rewriter<'t, 'o> {
    code: &'t Code<'t>,
    plan: Plan<'t>,
    writer: Writer<'t>,
    outcome: &'o mut Outcome<'t>,
    flags: Vec<Flag<'t>>,
    /// Where a value waits to be returned.
    result: Option<String>,
}

/// The statements of one body, part of the way through their rewrite.
struct Sequence<'t> {
    body: Node<'t>,
    guard: Guard,
    /// They end up in the scope around the body.
    is_spilled: bool,
    items: Vec<Item>,
    /// Statements that are still to be put under the guard.
    pending: Vec<Piece<'t>>,
}

impl<'t> Code<'t> {
    /// Rewrites the function around a line so that all its threads reach all its barriers. The neatest proposal is first.
    pub fn guard_repairs(&'t self, line: u32) -> Proposals {
        let function = self
            .file
            .statement_at(line)
            .and_then(function_of)
            .ok_or(IN_MACRO)?;
        let mut proposals: Vec<Proposal> = Vec::new();
        for style in [Style::Neat, Style::Cautious] {
            let plan = Plan::new(self, function, Entry::AllThreads, style)?;
            if !plan.changes(function) {
                break;
            }
            let (action, mut outcome) = (plan.describe(), Outcome::default());
            match Rewriter::run(plan, &mut outcome) {
                Ok(()) => proposals.push(self.conclude(outcome, action)),
                Err(reason) if proposals.is_empty() => return Err(reason),
                Err(_) => {}
            }
        }
        proposals.dedup_by(|later, earlier| later.edits == earlier.edits);
        Ok(proposals)
    }

    /// Lets spare threads go through a function, under a new last parameter.
    pub fn with_flag_parameter(&'t self, (name, count): &Callee) -> Result<Proposal> {
        let function = self.file.definition_of(name, *count).ok_or_else(|| {
            format!("`{name}` has several definitions, or default arguments: make all threads call it by hand")
        })?;
        let mut outcome = Outcome {
            callees: vec![function],
            ..Outcome::default()
        };
        Rewriter::run(
            Plan::new(self, function, Entry::UnderFlag, Style::Neat)?,
            &mut outcome,
        )?;
        Ok(self.conclude(outcome, String::new()))
    }

    fn conclude(&self, outcome: Outcome, action: String) -> Proposal {
        let mut proposal = Proposal::new(outcome.edits, action);
        proposal.liberties.pads_library_call = outcome.pads_library_call;
        proposal.flagged = outcome.flagged;
        proposal
    }
}

impl<'t, 'o> Rewriter<'t, 'o> {
    fn run(plan: Plan<'t>, outcome: &'o mut Outcome<'t>) -> Result<()> {
        let (code, function) = (plan.code, plan.function);
        let body = field(function, "body").ok_or(IN_MACRO)?;
        if code.mentions(body, "goto") {
            return Err("the function uses `goto`: write its jumps as loops and branches, or make all threads reach the barrier by hand".into());
        }
        let mut this = Rewriter {
            code,
            writer: Writer::new(code, function)?,
            plan,
            outcome,
            flags: Vec::new(),
            result: None,
        };
        let guard = match this.plan.entry {
            Entry::UnderFlag => this.add_flag_parameter()?,
            Entry::AllThreads => Guard::default(),
        };
        let lines = this.lines(body, guard)?;
        let edit = this.writer.finish(body, &this.writer.braced("", &lines));
        this.outcome.edits.push(edit);
        Ok(())
    }

    /// The new text of a body's statements.
    fn lines(&mut self, body: Node<'t>, guard: Guard) -> Result<String> {
        let items = self.rewrite_body(body, guard, false)?;
        Ok(self.render(items))
    }

    fn render(&self, items: Vec<Item>) -> String {
        let render = |item| match item {
            Item::Open(lines) | Item::Sync(lines) | Item::Barrier { lines, .. } => lines,
            Item::Guarded {
                space,
                guard,
                lines,
            } => space + &self.writer.conditional(&guard.text(), &lines),
        };
        items.into_iter().map(render).collect()
    }

    fn rewrite_body(
        &mut self,
        body: Node<'t>,
        guard: Guard,
        is_spilled: bool,
    ) -> Result<Vec<Item>> {
        let (pieces, closing) = self.writer.pieces(body);
        let mut sequence = Sequence {
            body,
            guard,
            is_spilled,
            items: Vec::new(),
            pending: Vec::new(),
        };
        let is_whole_function = field(self.plan.function, "body") == Some(body);
        for place in 0..pieces.len() {
            let rest = &pieces[place..];
            let is_past_barriers = !rest.iter().any(|later| self.plan.holds_sync(later.node));
            if is_whole_function && is_past_barriers && !sequence.guard.is_empty() {
                self.flush(&mut sequence, rest)?;
                let guard = std::mem::take(&mut sequence.guard);
                sequence
                    .items
                    .push(Item::Open(self.dismiss_spare_threads(&guard)));
            }
            self.rewrite_statement(&mut sequence, rest)?;
        }
        self.flush(&mut sequence, &[])?;
        if is_whole_function && !sequence.guard.is_empty() && self.returns_value() {
            sequence
                .items
                .push(Item::Open(format!("{}\n", self.final_return())));
        }
        sequence.items.push(Item::Open(closing));
        Ok(sequence.items)
    }

    /// Adds the first of the statements that are left.
    fn rewrite_statement(&mut self, sequence: &mut Sequence<'t>, rest: &[Piece<'t>]) -> Result<()> {
        let (piece, node) = (&rest[0], rest[0].node);
        let exits = self.plan.exits_from(node);
        let exit_test = self.exit_test(node, &sequence.guard);
        if self.plan.holds_sync(node)
            || exit_test.is_some()
            || self.lacks_flag(sequence.body, &exits)
        {
            self.flush(sequence, rest)?;
        }
        if let Some(line) = exit_test.and_then(|test| self.flag_from_test(sequence, exits[0], test))
        {
            let comments = self.comments_in(node, &[]);
            sequence.items.push(Item::Open(
                piece.space.clone() + &comments + &piece.around(&line),
            ));
            // The flag was worked out from the guard, so it stands for that.
            sequence.guard = Guard::default();
        } else {
            sequence
                .items
                .push(Item::Open(self.declare_flags(sequence.body, &exits)?));
            if self.plan.holds_sync(node) {
                self.rewrite_synchronising(sequence, piece)?;
            } else {
                sequence.pending.push(piece.clone());
            }
            if !exits.is_empty() {
                self.flush(sequence, &rest[1..])?;
            }
        }
        sequence.guard = self.with_flags(&sequence.guard, &exits);
        Ok(())
    }

    /// Adds a statement that holds a barrier.
    fn rewrite_synchronising(
        &mut self,
        sequence: &mut Sequence<'t>,
        piece: &Piece<'t>,
    ) -> Result<()> {
        let (node, guard) = (piece.node, &sequence.guard);
        let is_flattened = self.plan.flattened.contains(&node);
        let items = match node.kind() {
            _ if guard.is_empty() && !self.plan.changes(node) => vec![Item::Sync(piece.spaced(&self.writer.text(node)))],
            "expression_statement" | "declaration" | "return_statement" => return self.rewrite_calls(sequence, piece),
            "if_statement" if is_flattened => self.split_branch(piece, guard)?,
            _ if is_loop(node) && is_flattened => vec![Item::Sync(self.uniform_loop(piece, guard)?)],
            _ if node.kind() == "if_statement" || is_block(node) || is_loop(node) => {
                vec![Item::Sync(piece.spaced(&self.rewrite_inside(node, guard)?))]
            }
            _ => return Err("the barrier is in a `switch`, a label or an `#if`: write that as a plain `if`, or move the barrier out by hand".into()),
        };
        sequence.items.extend(items);
        Ok(())
    }

    /// A statement whose own header all threads can run as it is.
    fn rewrite_inside(&mut self, node: Node<'t>, guard: &Guard) -> Result<String> {
        self.rewrite_header_calls(node, guard)?;
        let mut contents = Vec::new();
        for body in scopes(node) {
            let is_changed = !guard.is_empty() || self.plan.changes(body);
            contents.push(if is_changed {
                Some(self.lines(body, guard.clone())?)
            } else {
                None
            });
        }
        Ok(self.writer.with_bodies(node, &contents))
    }

    /// The comments of a statement that lie outside its test and the given parts of it.
    fn comments_in(&self, node: Node, kept: &[Node]) -> String {
        let kept: Vec<Node> = kept.iter().copied().chain(condition(node)).collect();
        let is_lost = |part: &Node| {
            part.kind() == "comment" && !kept.iter().any(|kept| contains(*kept, *part))
        };
        descendants(node)
            .filter(is_lost)
            .map(|comment| self.writer.text(comment) + "\n")
            .collect()
    }
}
