//! Makes all threads go round a loop together: by a bound that the block shares where one is plain, else by a vote.

use super::plan::target;
use super::{Guard, Result, Rewriter};
use crate::file::{children, declared_name, descendants};
use crate::rewrite::syntax::*;
use crate::rewrite::writer::Piece;
use tree_sitter::Node;

/// `for (T counter = start; counter < bound; counter += step)`, where only the step changes the test's result.
struct Counted<'t> {
    declaration: Node<'t>,
    counter: Node<'t>,
    start: Node<'t>,
    test: Node<'t>,
    update: Node<'t>,
}

impl<'t> Rewriter<'t, '_> {
    pub(super) fn uniform_loop(&mut self, piece: &Piece<'t>, guard: &Guard) -> Result<String> {
        let node = piece.node;
        let body = field(node, "body")
            .filter(|_| node.kind() != "for_range_loop")
            .ok_or("write the range `for` with an index")?;
        let Some(counted) = self.counted(node) else {
            return self.voted_loop(piece, body, guard);
        };
        let flag = self
            .writer
            .fresh(&format!("{}_in_range", self.writer.text(counted.counter)));
        let inside = self.joined(guard, counted.test);
        let (header, index) = self.shared_bound(&counted).unwrap_or_else(|| {
            let [start, update] =
                [counted.declaration, counted.update].map(|part| self.writer.text(part));
            (
                format!("for ({start} __syncthreads_or({inside}); {update})"),
                String::new(),
            )
        });
        let lines = format!("{index}const bool {flag} = {inside};\n")
            + &self.lines(body, Guard(vec![flag]))?;
        Ok(piece.space.clone()
            + &self.comments_in(node, &[body])
            + &piece.around(&self.writer.braced(&header, &lines)))
    }

    /// A thread that has left stays out, whatever its test would say later.
    fn voted_loop(&mut self, piece: &Piece<'t>, body: Node<'t>, guard: &Guard) -> Result<String> {
        let (node, flag) = (piece.node, self.writer.fresh("looping"));
        self.flags.push((node, "break_statement", flag.clone()));
        let staying = self
            .plan
            .exits_from(node)
            .into_iter()
            .fold(Guard(vec![flag.clone()]), |all, exit| {
                all.and(self.flag(exit))
            });
        let test =
            condition(node).filter(|test| !matches!(&*self.writer.text(*test), "true" | "1"));
        if test.is_some_and(|test| self.plan.holds_sync(test)) {
            return Err("the loop's test is a barrier already: fold the other conditions into that vote by hand".into());
        }
        let goes_on = test.map_or(staying.text(), |test| self.joined(&staying, test));
        let vote = if goes_on == flag {
            format!("__syncthreads_or({flag})")
        } else {
            format!("__syncthreads_or({flag} = {goes_on})")
        };
        let mut prelude = format!(
            "bool {flag} = {};\n",
            if guard.0.is_empty() {
                "true".into()
            } else {
                guard.text()
            }
        );
        let mut lines = self.lines(body, Guard(vec![flag]))?;
        let text = match node.kind() {
            "while_statement" => self.writer.braced(&format!("while ({vote})"), &lines),
            "do_statement" => format!(
                "{} while ({vote});",
                self.writer.braced("do", &lines).trim_end()
            ),
            _ => {
                let start = match field(node, "initializer") {
                    Some(start) if start.kind() != "declaration" => {
                        let line = format!("{};\n", self.writer.text(start));
                        prelude += &if guard.0.is_empty() {
                            line
                        } else {
                            self.writer.conditional(&guard.text(), &line)
                        };
                        ";".into()
                    }
                    Some(start) if guard.0.is_empty() || self.plan.is_free(start) => {
                        self.writer.text(start)
                    }
                    Some(start) => self
                        .with_defaults(start, guard)
                        .ok_or("declare the loop's counter before the condition around it")?,
                    None => ";".into(),
                };
                let continues = descendants(body).any(|exit| {
                    exit.kind() == "continue_statement"
                        && target(exit) == Some(node)
                        && !self.plan.exits.contains(&exit)
                });
                let update = match field(node, "update").map(|update| self.writer.text(update)) {
                    Some(update) if self.plan.has_free_update(node, 0) => format!(" {update}"),
                    Some(update) if continues => {
                        format!(" {} ? void({update}) : void()", staying.text())
                    }
                    Some(update) => {
                        lines += &self
                            .writer
                            .conditional(&staying.text(), &format!("{update};\n"));
                        String::new()
                    }
                    None => String::new(),
                };
                self.writer
                    .braced(&format!("for ({start} {vote};{update})"), &lines)
            }
        };
        Ok(
            piece.space.clone()
                + &prelude
                + &self.comments_in(node, &[body])
                + &piece.around(&text),
        )
    }

    fn counted(&self, node: Node<'t>) -> Option<Counted<'t>> {
        let (file, declaration, test, update) = (
            self.plan.file,
            field(node, "initializer")?,
            condition(node)?,
            field(node, "update")?,
        );
        let &[declarator] = &declarators(declaration)[..] else {
            return None;
        };
        let (counter, start) = (declared_name(declarator), field(declarator, "value")?);
        let is_counter = |part: Node| file.text(part) == file.text(counter);
        let rises = matches!(operator(update), "++" | "+=")
            && is_counter(children(update)[0])
            && !file.text(update).contains('-');
        let is_bounded = matches!(operator(test), "<" | "<=")
            && is_counter(field(test, "left")?)
            && !file.mentions(field(test, "right")?, &file.text(counter));
        let is_settled = |name: Node<'t>| {
            file.declarator_of(name).is_none_or(|variable| {
                file.writes(variable, node)
                    .iter()
                    .all(|write| contains(update, *write))
            })
        };
        let is_left = self.plan.exits.iter().any(|&exit| {
            contains(node, exit)
                && (target(exit) != Some(node) || exit.kind() == "break_statement")
                && target(exit).is_some_and(|owner| contains(owner, node))
        });
        let is_open = self.plan.has_free_update(node, 0)
            && (!self.plan.is_guarded(node) || self.plan.is_free(declaration));
        (self.plan.trusts_uniformity
            && rises
            && is_bounded
            && is_open
            && !is_left
            && file.is_harmless(test)
            && identifiers(test).all(is_settled))
        .then_some(Counted {
            declaration,
            counter,
            start,
            test,
            update,
        })
    }

    /// For a loop that starts at the thread's index: a header that counts for the whole block, and the thread's own index.
    fn shared_bound(&mut self, this: &Counted<'t>) -> Option<(String, String)> {
        let (bound, step) = (field(this.test, "right")?, field(this.update, "right")?);
        let (own, shared): (Vec<Node>, Vec<Node>) = self
            .summands(this.start)
            .into_iter()
            .partition(|part| self.depends_on(*part, "threadIdx"));
        let is_shared =
            |part: &Node<'t>| !self.depends_on(*part, "threadIdx") && self.plan.is_steady(*part, 0);
        (!own.is_empty()
            && [bound, step].iter().chain(&shared).all(is_shared)
            && own.iter().all(|part| !self.depends_on(*part, "-")))
        .then_some(())?;
        let [own, shared] = [own, shared].map(|parts| {
            parts
                .into_iter()
                .map(|part| self.writer.text(part))
                .collect::<Vec<_>>()
                .join(" + ")
        });
        let (ty, name) = (
            self.plan.file.specifiers(this.declaration),
            self.writer.text(this.counter),
        );
        let (base, first) = (
            self.writer.fresh(&format!("{name}_base")),
            if shared.is_empty() { "0" } else { &shared },
        );
        let header = format!(
            "for ({ty} {base} = {first}; {base} {} {}; {base} += {})",
            operator(this.test),
            self.writer.text(bound),
            self.writer.text(step)
        );
        Some((header, format!("const {ty} {name} = {base} + {own};\n")))
    }

    /// The value of a variable that nothing changes.
    fn definition(&self, name: Node<'t>) -> Option<Node<'t>> {
        let declarator = self
            .plan
            .file
            .declarator_of(name)
            .filter(|_| name.kind() == "identifier")?;
        field(declarator, "value").filter(|value| {
            !contains(*value, name)
                && self
                    .plan
                    .file
                    .writes(declarator, self.plan.function)
                    .is_empty()
        })
    }

    fn depends_on(&self, node: Node<'t>, token: &str) -> bool {
        self.plan.file.mentions(node, token)
            || identifiers(node)
                .filter_map(|name| self.definition(name))
                .any(|value| self.depends_on(value, token))
    }

    /// The parts of a sum. A variable that mixes the block's and the thread's index is taken apart.
    fn summands(&self, node: Node<'t>) -> Vec<Node<'t>> {
        let is_mixed = self.depends_on(node, "threadIdx") && self.depends_on(node, "blockIdx");
        match self.definition(node).filter(|_| is_mixed) {
            Some(value) => self.summands(value),
            None if operator(node) == "+" => children(node)
                .into_iter()
                .flat_map(|part| self.summands(part))
                .collect(),
            None => vec![node],
        }
    }
}
