//! Makes all threads go round a loop together: by a bound that the block shares where one is plain, else by a vote.

use super::plan::Style;
use super::{Flag, Guard, Result, Rewriter};
use crate::file::{children, declared_name};
use crate::rewrite::names::Binding;
use crate::rewrite::syntax::*;
use crate::rewrite::types::Type;
use crate::rewrite::writer::Piece;
use tree_sitter::Node;

/// `for (T counter = shared + own; counter < bound; counter += step)`, where only `own` differs between threads.
struct Strided<'t> {
    declaration: Node<'t>,
    counter: Node<'t>,
    shared: Vec<Node<'t>>,
    own: Vec<Node<'t>>,
    test: Node<'t>,
    bound: Node<'t>,
    step: Node<'t>,
}

impl<'t> Rewriter<'t, '_> {
    pub(super) fn uniform_loop(&mut self, piece: &Piece<'t>, guard: &Guard) -> Result<String> {
        let node = piece.node;
        let body = field(node, "body").filter(|_| node.kind() != "for_range_loop");
        let body = body.ok_or("write the range `for` with an index")?;
        if self.code.hides_jump(body) {
            return Err("a macro in the loop holds a `break` or a `continue`: make all threads go round together by hand".into());
        }
        let lines = match self
            .strided(node)
            .filter(|_| self.plan.style == Style::Neat)
        {
            Some(strided) => self.block_wide_loop(piece, body, &strided, guard)?,
            None => self.voted_loop(piece, body, guard)?,
        };
        Ok(piece.space.clone() + &self.comments_in(node, &[body]) + &lines)
    }

    /// A loop that counts for the whole block, in which each thread works out its own index.
    fn block_wide_loop(
        &mut self,
        piece: &Piece<'t>,
        body: Node<'t>,
        this: &Strided<'t>,
        guard: &Guard,
    ) -> Result<String> {
        let sum = |parts: &[Node]| {
            parts
                .iter()
                .map(|&part| self.writer.text(part))
                .collect::<Vec<_>>()
                .join(" + ")
        };
        let first = if this.shared.is_empty() {
            "0".into()
        } else {
            sum(&this.shared)
        };
        let own = sum(&this.own);
        let [name, bound, step] =
            [this.counter, this.bound, this.step].map(|part| self.writer.text(part));
        let (ty, relation) = (
            self.code.file.specifiers(this.declaration).join(" "),
            operator(this.test),
        );
        let base = self.writer.fresh(&format!("{name}_base"));
        let flag = self.writer.fresh(&format!("{name}_in_range"));

        let header =
            format!("for ({ty} {base} = {first}; {base} {relation} {bound}; {base} += {step})");
        let mut lines = format!("const {ty} {name} = {base} + {own};\n");
        lines += &format!("const bool {flag} = {};\n", self.joined(guard, this.test));
        lines += &self.lines(body, Guard::of(flag))?;
        Ok(piece.around(&self.writer.braced(&header, &lines)))
    }

    /// A `while` that goes on as long as any thread does. One that has left stays out, whatever its test would say later.
    fn voted_loop(&mut self, piece: &Piece<'t>, body: Node<'t>, guard: &Guard) -> Result<String> {
        let node = piece.node;
        let test = condition(node).filter(|test| !matches!(&*self.code.text(*test), "true" | "1"));
        if test.is_some_and(|test| self.plan.holds_sync(test)) {
            return Err("the loop's test is a barrier already: fold the other conditions into that vote by hand".into());
        } else if test.is_some_and(declares) {
            return Err(
                "the loop's condition declares a variable: declare that before the loop".into(),
            );
        }
        let flag = self.writer.fresh("looping");
        self.flags.push(Flag::new(node, "break_statement", &flag));

        let mut lines = self.initialiser(node, guard)?;
        let enters = match test.filter(|_| node.kind() != "do_statement") {
            Some(test) => self.joined(guard, test),
            None if guard.is_empty() => "true".into(),
            None => guard.text(),
        };
        lines += &format!("bool {flag} = {enters};\n");

        let mut trip = self.lines(body, Guard::of(&flag))?;
        if self.hides_header_names(node, body) {
            trip = self.writer.braced("", &trip);
        }
        trip += &self.end_of_trip(node, &flag, test);
        let vote = format!("while (__syncthreads_or({flag}))");
        lines += &piece.around(&match node.kind() {
            "do_statement" => format!("{} {vote};", self.writer.braced("do", &trip).trim_end()),
            _ => self.writer.braced(&vote, &trip),
        });
        Ok(if self.needs_own_scope(node) {
            self.writer.braced("", &lines)
        } else {
            lines
        })
    }

    /// What a `for` loop does first, as statements ahead of it.
    fn initialiser(&self, this: Node<'t>, guard: &Guard) -> Result<String> {
        let Some(start) = field(this, "initializer") else {
            return Ok(String::new());
        };
        if start.kind() == "declaration" {
            let items =
                self.under_guard(&[Piece::bare(start)], guard, &[Piece::bare(this)], false)?;
            return Ok(self.render(items));
        }
        let line = format!("{};\n", self.writer.text(start));
        Ok(if guard.is_empty() {
            line
        } else {
            self.writer.conditional(&guard.text(), &line)
        })
    }

    /// The step and the test, for the threads that are still in the loop.
    fn end_of_trip(&self, this: Node<'t>, flag: &str, test: Option<Node<'t>>) -> String {
        let staying = self.with_flags(&Guard::of(flag), &self.plan.exits_from(this));
        let mut lines = match field(this, "update") {
            Some(update) => self
                .writer
                .conditional(&staying.text(), &format!("{};\n", self.writer.text(update))),
            None => String::new(),
        };
        let goes_on = test.map_or(staying.text(), |test| self.joined(&staying, test));
        if goes_on != flag {
            lines += &format!("{flag} = {goes_on};\n");
        }
        lines
    }

    /// Whether the body declares a name that the step or the test uses, which now follow it in the same braces.
    fn hides_header_names(&self, this: Node<'t>, body: Node<'t>) -> bool {
        let header: Vec<Node> = [condition(this), field(this, "update")]
            .into_iter()
            .flatten()
            .collect();
        let mut declared = statements(body)
            .into_iter()
            .flat_map(|statement| self.code.file.declared_names(statement));
        declared.any(|name| header.iter().any(|part| self.code.mentions(*part, &name)))
    }

    /// Whether the variables of a `for` loop would be in the way, or outlive their time, in the scope around it.
    fn needs_own_scope(&self, this: Node<'t>) -> bool {
        let counters = field(this, "initializer")
            .map(declarators)
            .unwrap_or_default();
        counters.into_iter().any(|counter| {
            let (name, function) = (self.code.text(declared_name(counter)), self.plan.function);
            let mut uses = self
                .code
                .uses_of(&name, function)
                .chain(self.code.macros_hiding(&name, function));
            self.code.may_destruct(counter) || uses.any(|user| !contains(this, user))
        })
    }

    fn strided(&self, this: Node<'t>) -> Option<Strided<'t>> {
        let (declaration, test, update) = (
            field(this, "initializer")?,
            condition(this)?,
            field(this, "update")?,
        );
        let &[declarator] = &declarators(declaration)[..] else {
            return None;
        };
        let (counter, start) = (declared_name(declarator), field(declarator, "value")?);
        let (bound, step) = (field(test, "right")?, field(update, "right")?);
        let name = self.code.text(counter);
        let is_counter = |side: Option<Node>| side.is_some_and(|side| self.code.text(side) == name);
        let counts_up = matches!(operator(test), "<" | "<=")
            && operator(update) == "+="
            && is_counter(field(test, "left"))
            && is_counter(field(update, "left"));
        let is_undisturbed = !self.plan.is_left_early(this)
            && self.code.is_harmless(test)
            && !self.code.has_loose_macro(test)
            && [test, step]
                .iter()
                .all(|&part| self.code.is_settled(part, this, Some(update)));
        if !counts_up || !is_undisturbed {
            return None;
        }

        let (own, shared): (Vec<Node>, Vec<Node>) = self
            .summands(start)
            .into_iter()
            .partition(|part| self.depends_on(*part, "threadIdx"));
        let is_shared = |part: &Node<'t>| {
            !self.depends_on(*part, "threadIdx")
                && !self.code.mentions(*part, &name)
                && self.plan.is_steady(*part)
        };
        let is_offset = |part: &Node<'t>| self.is_index(*part) && self.plan.is_steady(*part);
        // The block's counter must be the lowest of all, so no thread's offset may be negative, and no sum may wrap round.
        let ty = self.code.type_of(declarator);
        let is_int = |part: &Node<'t>| self.code.has_integer_operands(*part, &|ty| ty == Type::INT);
        let cannot_wrap = shared.iter().all(|&part| self.is_index(part))
            || (ty == Type::INT
                && is_int(&bound)
                && shared
                    .iter()
                    .all(|part| is_int(part) || self.is_index(*part)));
        let fits = matches!(ty, Type::Integer { bits: 32.., .. })
            && cannot_wrap
            && !own.is_empty()
            && own.iter().all(is_offset)
            && [bound, step].iter().chain(&shared).all(is_shared);
        fits.then_some(Strided {
            declaration,
            counter,
            shared,
            own,
            test,
            bound,
            step,
        })
    }

    /// The value of a wide integer variable that nothing changes.
    fn fixed_value(&self, name: Node<'t>) -> Option<Node<'t>> {
        let Binding::Local(declarator) = self.code.binding(name) else {
            return None;
        };
        let is_wide = matches!(
            self.code.type_of(declarator),
            Type::Integer { bits: 32.., .. }
        ) || self.code.is_auto(declarator);
        let is_fixed = name.kind() == "identifier"
            && is_wide
            && self.code.writes(declarator, self.plan.function).is_empty();
        field(declarator, "value").filter(|value| is_fixed && !contains(*value, name))
    }

    fn depends_on(&self, node: Node<'t>, register: &str) -> bool {
        let mut values = identifiers(node).filter_map(|name| self.fixed_value(name));
        self.code.mentions(node, register) || values.any(|value| self.depends_on(value, register))
    }

    /// Whether an expression is made of the launch's registers in a way that cannot be negative.
    fn is_index(&self, node: Node<'t>) -> bool {
        let node = unbracketed(node);
        match operator(node) {
            _ if self.code.is_register(node) => true,
            "+" | "*" | "/" | "%" | "&" | ">>" if node.kind() == "binary_expression" => {
                children(node).into_iter().all(|part| self.is_index(part))
            }
            _ => match self.fixed_value(node) {
                Some(value) => self.is_index(value),
                None => self
                    .code
                    .constant_value(node)
                    .is_some_and(|value| (0..1 << 20).contains(&value)),
            },
        }
    }

    /// The parts of a sum. A variable that mixes the block's and the thread's index is taken apart.
    fn summands(&self, node: Node<'t>) -> Vec<Node<'t>> {
        let is_mixed = self.depends_on(node, "threadIdx") && self.depends_on(node, "blockIdx");
        // Its parts are named again at the loop, where only the registers surely mean the same.
        let has_only_registers = |value: &Node<'t>| {
            identifiers(*value).all(|name| self.code.binding(name) == Binding::Constant)
        };
        match self
            .fixed_value(node)
            .filter(|value| is_mixed && has_only_registers(value))
        {
            Some(value) => self.summands(value),
            None if node.kind() == "binary_expression" && operator(node) == "+" => children(node)
                .into_iter()
                .flat_map(|part| self.summands(part))
                .collect(),
            None => vec![node],
        }
    }
}
