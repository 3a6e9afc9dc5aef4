//! Puts a run of statements under a guard, and keeps alive and in sight what later code needs from it.

use super::plan::Style;
use super::{Guard, Item, Result, Rewriter, Sequence};
use crate::file::{declared_name, descendants};
use crate::rewrite::Mark;
use crate::rewrite::syntax::*;
use crate::rewrite::types::Type;
use crate::rewrite::writer::Piece;
use tree_sitter::Node;

/// A guarded stretch of statements, and the declarations that go ahead of it.
#[derive(Default)]
struct Stretch<'t> {
    /// It comes from an arm of an `if`.
    is_arm: bool,
    open: String,
    space: String,
    guarded: String,
    statements: Vec<Node<'t>>,
}

impl<'t> Rewriter<'t, '_> {
    /// Writes out the pending statements. `later` are those that follow in the same scope.
    pub(super) fn flush(&mut self, sequence: &mut Sequence<'t>, later: &[Piece<'t>]) -> Result<()> {
        let run = std::mem::take(&mut sequence.pending);
        let items = self.under_guard(&run, &sequence.guard, later, sequence.is_spilled)?;
        sequence.items.extend(items);
        Ok(())
    }

    pub(super) fn under_guard(
        &self,
        run: &[Piece<'t>],
        guard: &Guard,
        later: &[Piece<'t>],
        is_spilled: bool,
    ) -> Result<Vec<Item>> {
        let mut stretch = Stretch {
            is_arm: is_spilled,
            ..Stretch::default()
        };
        if guard.is_empty() {
            for piece in run {
                stretch.open += &piece.space;
                self.writer.append(
                    &mut stretch.open,
                    piece,
                    &piece.around(&self.without_exits(piece.node)?),
                );
            }
            return Ok(vec![Item::Open(stretch.open)]);
        }
        let needed = self.needed_later(run, later)?;
        for (place, piece) in run.iter().enumerate() {
            let (node, is_leading) = (piece.node, stretch.statements.is_empty());
            let may_stay_open = needed[place] || (is_leading && !is_spilled && !later.is_empty());
            let open_form = if may_stay_open && self.plan.is_free(node) {
                Some(self.writer.text(node))
            } else if needed[place] && self.prefers_default(node, is_leading) {
                self.with_defaults(node, guard)
            } else {
                None
            };
            let may_go_ahead = !self.would_capture(node, &stretch)
                && (open_form.is_none() || self.plan.is_free(node));
            if needed[place] && !is_leading && !may_go_ahead {
                // The declaration ends this stretch, and starts the next.
                let (first, second) = run.split_at(place);
                let mut items =
                    self.under_guard(first, guard, &[second, later].concat(), is_spilled)?;
                items.extend(self.under_guard(second, guard, later, is_spilled)?);
                return Ok(items);
            }
            match open_form {
                Some(text) => self.add_open(&mut stretch, piece, &text),
                None => self.add_guarded(&mut stretch, piece, needed[place])?,
            }
        }
        let mut items = vec![Item::Open(stretch.open)];
        if !stretch.guarded.is_empty() {
            items.push(Item::Guarded {
                space: stretch.space,
                guard: guard.clone(),
                lines: stretch.guarded,
            });
        }
        Ok(items)
    }

    fn add_open(&self, stretch: &mut Stretch<'t>, piece: &Piece<'t>, text: &str) {
        if stretch.statements.is_empty() || !piece.lead.is_empty() {
            stretch.open += &piece.space;
        }
        self.writer
            .append(&mut stretch.open, piece, &piece.around(text));
    }

    fn add_guarded(
        &self,
        stretch: &mut Stretch<'t>,
        piece: &Piece<'t>,
        is_needed: bool,
    ) -> Result<()> {
        let text = if is_needed {
            let (declarations, assignments) = self.declared_apart(piece.node)?;
            stretch.open += &declarations;
            assignments
        } else {
            self.without_exits(piece.node)?
        };
        if text.is_empty() {
            stretch.open += piece.around("").trim_ascii_start();
            return Ok(());
        }
        // A comment on the brace of an arm describes what the guard now holds.
        if stretch.statements.is_empty() && !(stretch.is_arm && piece.follows_brace_comment()) {
            stretch.space += &piece.space;
        } else {
            stretch.guarded += &piece.space;
        }
        self.writer
            .append(&mut stretch.guarded, piece, &piece.around(&text));
        stretch.statements.push(piece.node);
        Ok(())
    }

    /// For each statement, whether it declares something that must outlast the guarded stretch.
    fn needed_later(&self, run: &[Piece<'t>], later: &[Piece<'t>]) -> Result<Vec<bool>> {
        let mut users: Vec<Node> = later.iter().map(|piece| piece.node).collect();
        let mut needed = vec![false; run.len()];
        for (place, piece) in run.iter().enumerate().rev().filter(|_| !later.is_empty()) {
            let variables = declarators(piece.node);
            if let Some(&object) = variables
                .iter()
                .find(|&&variable| self.code.may_destruct(variable))
            {
                let name = self.code.text(declared_name(object));
                return Err(format!(
                    "`{name}` may have a destructor, which must run after the barrier and only in some threads: move the barrier out by hand"
                ));
            }
            let is_named = |name: &String| users.iter().any(|user| self.code.mentions(*user, name));
            let is_conditional = piece.node.kind().starts_with("preproc");
            let mut inner = descendants(piece.node)
                .filter(|_| is_conditional)
                .flat_map(|part| self.code.file.declared_names(part));
            if let Some(name) = inner.find(is_named) {
                return Err(format!(
                    "`{name}` is declared inside an `#if`, and needed after the barrier: declare it ahead of the `#if`"
                ));
            }
            needed[place] = self
                .code
                .file
                .declared_names(piece.node)
                .iter()
                .any(is_named)
                || variables
                    .iter()
                    .any(|&variable| self.code.is_aliased(variable));
            if needed[place] && (self.plan.is_free(piece.node) || self.is_deduced(piece.node)) {
                users.push(piece.node);
            }
        }
        Ok(needed)
    }

    /// Whether declaring a statement's names ahead of a stretch would hide others that the stretch uses.
    fn would_capture(&self, declaration: Node<'t>, stretch: &Stretch<'t>) -> bool {
        let names = self.code.file.declared_names(declaration);
        names.iter().any(|name| {
            stretch
                .statements
                .iter()
                .any(|earlier| self.code.mentions(*earlier, name))
        })
    }

    fn is_deduced(&self, declaration: Node) -> bool {
        self.code.file.has_specifier(declaration, &["auto"])
    }

    fn prefers_default(&self, declaration: Node, is_leading: bool) -> bool {
        (is_leading && self.plan.style == Style::Neat) || self.is_deduced(declaration)
    }

    /// A declaration in which only the threads under the guard work out the values.
    fn with_defaults(&self, declaration: Node<'t>, guard: &Guard) -> Option<String> {
        let (mut text, mut at) = (String::new(), declaration.start_byte());
        for declarator in declarators(declaration)
            .into_iter()
            .filter(|&part| !self.plan.is_free_declarator(part))
        {
            let value =
                field(declarator, "value").filter(|value| !value.kind().ends_with("_list"))?;
            let zero = match self.code.type_of(declarator) {
                Type::Other if self.is_deduced(declaration) => {
                    self.code.zero_like(value, &self.writer.text(value))
                }
                ty => ty.zero()?.into(),
            };
            text += &self.writer.span(at..value.start_byte(), declaration);
            text += &format!("{} ? {} : {zero}", guard.text(), self.term(value));
            at = value.end_byte();
        }
        (declaration.kind() == "declaration")
            .then(|| text + &self.writer.span(at..declaration.end_byte(), declaration))
    }

    /// A declaration as lines for all threads, and the assignments for those under the guard.
    fn declared_apart(&self, declaration: Node<'t>) -> Result<(String, String)> {
        let copied_part = |part: Node<'t>| field(part, "value").unwrap_or(part);
        let kept: Vec<Node> = declarators(declaration)
            .into_iter()
            .map(copied_part)
            .collect();
        let (mut declared, mut assigned) = (self.comments_in(declaration, &kept), String::new());
        let specifiers = self.code.file.specifiers(declaration);
        let mut mutable = specifiers.clone();
        mutable.retain(|word| word != "const");
        let (specifiers, mutable) = (specifiers.join(" "), mutable.join(" "));
        for declarator in declarators(declaration) {
            let (name, ty) = (
                self.writer.text(declared_name(declarator)),
                self.code.type_of(declarator),
            );
            let cannot = |why: &str| {
                Err(format!(
                    "`{name}` is needed after the barrier, and {why}: declare it earlier"
                ))
            };
            if self.code.may_construct(declarator)
                && self.code.is_marked(declarator, Mark::Constructor)
            {
                return cannot("its constructor has effects that spare threads must not have");
            }
            let (Some(shape), Some(value)) =
                (field(declarator, "declarator"), field(declarator, "value"))
            else {
                declared += &format!("{specifiers} {};\n", self.writer.text(declarator));
                continue;
            };
            let head = match (ty, shape.kind()) {
                (Type::Pointer, _) => {
                    let first = declarators(declaration)[0].start_byte();
                    let gap = if self.code.file.bytes[first - 1].is_ascii_whitespace() {
                        " "
                    } else {
                        ""
                    };
                    let stars = self
                        .writer
                        .text(shape)
                        .replace(&format!("const {name}"), &name);
                    format!("{specifiers}{gap}{stars}")
                }
                (_, "identifier") if !self.is_deduced(declaration) => format!("{mutable} {name}"),
                _ => return cannot("cannot be declared apart from its value"),
            };
            declared += &match ty.zero() {
                Some(zero) => format!("{head} = {zero};\n"),
                None => format!("{head}{{}};\n"),
            };
            let text = self.writer.text(value);
            assigned += &match (ty, value.kind()) {
                (Type::Other, "argument_list" | "initializer_list") => {
                    format!("{name} = {mutable}{text};\n")
                }
                _ => format!("{name} = {text};\n"),
            };
        }
        Ok((declared, assigned))
    }
}
