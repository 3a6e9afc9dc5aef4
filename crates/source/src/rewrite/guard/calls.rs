//! Takes spare threads through the calls that are barriers or hold one.

use super::plan::{Entry, Plan};
use super::{Flag, Guard, Item, Result, Rewriter, Sequence};
use crate::file::children;
use crate::rewrite::IN_MACRO;
use crate::rewrite::names::Binding;
use crate::rewrite::syntax::*;
use crate::rewrite::types::Type;
use crate::rewrite::writer::Piece;
use tree_sitter::Node;

impl<'t> Rewriter<'t, '_> {
    /// The calls become statements for all threads. What uses their results is left to run under the guard.
    pub(super) fn rewrite_calls(
        &mut self,
        sequence: &mut Sequence<'t>,
        piece: &Piece<'t>,
    ) -> Result<()> {
        let node = piece.node;
        let mut calls = self.plan.syncs_in(node);
        calls.sort_by_key(|call| (call.end_byte(), std::cmp::Reverse(call.start_byte())));
        let mut lines = piece.space.clone();
        for call in calls {
            let guard = self.guard_of_call(call, &sequence.guard)?;
            self.rewrite_call(call, &guard)?;
            if self.is_whole_statement(call, node) {
                let text = self.writer.text(node);
                lines += &piece.around(&text);
                let is_plain = self.is_plain_barrier(call) && node.kind() == "expression_statement";
                sequence.items.push(if is_plain {
                    Item::Barrier { call: text, lines }
                } else {
                    Item::Sync(lines)
                });
                return Ok(());
            }
            let callee = self.code.file.callee(call).to_lowercase();
            let wanted = if callee.starts_with("__") {
                "vote".into()
            } else {
                format!("{callee}_result")
            };
            let name = self.writer.fresh(&wanted);
            lines += &format!("const auto {name} = {};\n", self.writer.text(call));
            self.writer.substitute(call, name);
        }
        sequence.items.push(Item::Sync(lines));
        sequence.pending.push(Piece {
            space: String::new(),
            ..piece.clone()
        });
        Ok(())
    }

    /// Whether the statement does nothing but make the call, and perhaps keep its result.
    fn is_whole_statement(&self, call: Node<'t>, statement: Node<'t>) -> bool {
        call.parent().is_some_and(|user| match statement.kind() {
            "expression_statement" => user == statement,
            _ => declarators(statement) == [user] && !self.code.may_destruct(user),
        })
    }

    /// With the tests of the `?:`, `&&` and `||` that decide whether the call is made. These are then made twice.
    fn guard_of_call(&self, call: Node<'t>, outer: &Guard) -> Result<Guard> {
        let mut guard = outer.clone();
        for (test, holds) in self.plan.inner_tests(call).into_iter().rev() {
            if !self.code.is_harmless(test) {
                return Err("the barrier is inside an expression whose test reads memory or has an effect: keep that test in a variable first".into());
            }
            guard = guard.and(if holds {
                self.term(test)
            } else {
                self.opposite(test)
            });
        }
        Ok(guard)
    }

    pub(super) fn rewrite_header_calls(&mut self, node: Node<'t>, guard: &Guard) -> Result<()> {
        let calls = condition(node)
            .map(|test| self.plan.syncs_in(test))
            .unwrap_or_default();
        calls
            .into_iter()
            .try_for_each(|call| self.rewrite_call(call, guard))
    }

    fn is_users_function(&self, call: Node<'t>) -> bool {
        let name = self.code.file.callee(call);
        self.definition(call).is_some() || self.code.facts.defined_elsewhere.contains(&name)
    }

    fn definition(&self, call: Node<'t>) -> Option<Node<'t>> {
        let found = self
            .code
            .file
            .definition_of(&self.code.file.callee(call), arguments(call).len());
        found.filter(|function| *function != self.plan.function)
    }

    /// A call that only waits: `__syncthreads()`, a group's `sync`, or a macro for one.
    fn is_plain_barrier(&self, call: Node<'t>) -> bool {
        !self.is_users_function(call)
            && (arguments(call).is_empty() || self.code.file.callee(call) == "sync")
    }

    /// Makes a call fit for all threads.
    fn rewrite_call(&mut self, call: Node<'t>, guard: &Guard) -> Result<()> {
        let name = self.code.file.callee(call);
        if guard.is_empty() {
            return Ok(());
        }
        let is_users = self.is_users_function(call);
        let callee = field(call, "function").unwrap_or(call);
        let is_closure =
            callee.kind() == "identifier" && matches!(self.code.binding(callee), Binding::Local(_));
        if is_closure || (!is_users && self.code.facts.functions.contains(&name)) {
            return Err(format!(
                "spare threads must also go through `{name}`, which is a lambda, is overloaded or has default arguments: pass it a flag by hand"
            ));
        }
        if self.is_plain_barrier(call) {
            return Ok(());
        }
        if let (Some(kind), &[vote]) = (name.strip_prefix("__syncthreads_"), &arguments(call)[..]) {
            self.abstain(vote, kind == "and", guard);
            return Ok(());
        }
        for (place, argument) in arguments(call).into_iter().enumerate() {
            // A library's reduction counts its first argument from every thread.
            let is_counted = !is_users && place == 0 && argument.kind() != "identifier";
            if is_counted || !self.is_open_to_all(argument) {
                self.guard_argument(call, argument, guard)?;
            }
        }
        if is_users {
            self.pass_flag(call, guard)
        } else {
            self.outcome.pads_library_call = true;
            Ok(())
        }
    }

    /// Spare threads give the vote that leaves the result as it was.
    fn abstain(&mut self, vote: Node<'t>, is_unanimous: bool, guard: &Guard) {
        let text = match (is_boolean(vote), is_unanimous) {
            (true, true) => format!("{} || {}", guard.negation(), self.term(vote)),
            (true, false) => self.joined(guard, vote),
            // The barrier takes an `int`, and a truth value would convert in another way.
            (false, _) => format!(
                "{} ? {} : {}",
                guard.text(),
                self.term(vote),
                u8::from(is_unanimous)
            ),
        };
        self.writer.substitute(vote, text);
    }

    /// A variable of the thread's own is passed as it is, and so is a row of an array.
    fn is_open_to_all(&self, argument: Node<'t>) -> bool {
        let is_own = argument.kind() == "identifier"
            && match self.code.binding(argument) {
                Binding::Local(declarator) => match self.code.type_of(declarator) {
                    Type::Other => true,
                    _ => self.code.is_plain(argument),
                },
                _ => false,
            };
        let is_group = argument.kind() == "call_expression"
            && self.code.file.callee(argument) == "this_thread_block";
        let is_row = self.code.is_array_row(argument) && self.code.is_harmless_place(argument);
        is_own
            || is_group
            || is_row
            || (self.code.is_harmless(argument) && !self.code.may_divide_by_zero(argument))
    }

    /// Only the threads under the guard work the argument out.
    fn guard_argument(&mut self, call: Node<'t>, argument: Node<'t>, guard: &Guard) -> Result<()> {
        let parameter = self
            .code
            .parameter_for(call, argument)
            .map(|parameter| self.code.type_of(parameter));
        let is_template = self
            .definition(call)
            .and_then(|function| function.parent())
            .is_some_and(|outer| outer.kind() == "template_declaration");
        let zero = match parameter {
            Some(Type::Reference) if self.code.is_harmless_place(argument) => return Ok(()),
            Some(Type::Reference) => {
                return Err(format!(
                    "spare threads cannot work out `{}`, which is passed by reference: keep it in a variable first",
                    self.code.text(argument)
                ));
            }
            Some(ty) if ty.is_number() || (ty == Type::Pointer && !is_template) => {
                ty.zero().unwrap_or("0").into()
            }
            _ => self.code.zero_like(argument, &self.writer.text(argument)),
        };
        let text = format!("{} ? {} : {zero}", guard.text(), self.term(argument));
        self.writer.substitute(argument, text);
        Ok(())
    }

    fn pass_flag(&mut self, call: Node<'t>, guard: &Guard) -> Result<()> {
        self.writer.append_argument(call, &guard.text());
        match self.definition(call) {
            None => self
                .outcome
                .flagged
                .push((self.code.file.callee(call), arguments(call).len())),
            Some(definition) if self.outcome.callees.contains(&definition) => {}
            Some(definition) => {
                self.outcome.callees.push(definition);
                let plan = Plan::new(self.code, definition, Entry::UnderFlag, self.plan.style)?;
                Rewriter::run(plan, self.outcome)?;
            }
        }
        Ok(())
    }

    /// Other callers stay as they are, since the flag has a default.
    pub(super) fn add_flag_parameter(&mut self) -> Result<Guard> {
        let list = parameter_list(self.plan.function).ok_or(IN_MACRO)?;
        let name = self.writer.fresh("active");
        let (end, comma) = match children(list).last() {
            Some(last) => (last.end_byte(), ", "),
            None => (list.end_byte() - 1, ""),
        };
        self.outcome
            .edits
            .push((end..end, format!("{comma}bool {name} = true")));
        self.flags
            .push(Flag::new(self.plan.function, "return_statement", &name));
        Ok(Guard::of(name))
    }
}
