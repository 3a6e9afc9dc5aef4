//! Puts a run of statements under a guard, and keeps visible what later code needs from it.

use super::{Guard, Item, Result, Rewriter};
use crate::file::{declared_name, descendants};
use crate::rewrite::syntax::*;
use crate::rewrite::writer::Piece;
use tree_sitter::Node;

const NUMBER_TYPES: [&str; 10] = [
    "int", "unsigned", "long", "short", "char", "float", "double", "bool", "size_t", "auto",
];

impl<'t> Rewriter<'t, '_> {
    /// Empties the run. `later` are the statements that follow it.
    pub(super) fn flush(
        &mut self,
        run: &mut Vec<Piece<'t>>,
        guard: &Guard,
        later: &[Piece<'t>],
        is_spilled: bool,
    ) -> Result<Vec<Item>> {
        let (run, file) = (std::mem::take(run), self.plan.file);
        let (mut open, mut inside, mut space) = (String::new(), String::new(), String::new());
        let mut users: Vec<Node> = later.iter().map(|piece| piece.node).collect();
        let mut is_needed = vec![false; run.len()];
        for (piece, is_needed) in run.iter().zip(&mut is_needed).rev() {
            *is_needed = file
                .declared_names(piece.node)
                .iter()
                .any(|name| users.iter().any(|user| file.mentions(*user, name)));
            users.extend(
                (*is_needed && (self.plan.is_free(piece.node) || self.is_auto(piece.node)))
                    .then_some(piece.node),
            );
        }
        for (piece, is_needed) in run.iter().zip(is_needed) {
            let (node, is_leading) = (piece.node, inside.is_empty());
            let may_stay = is_needed || (is_leading && !is_spilled && !later.is_empty());
            let in_place = || {
                self.with_defaults(node, guard).filter(|_| {
                    is_needed && (self.plan.trusts_uniformity && is_leading || self.is_auto(node))
                })
            };
            let text = if guard.0.is_empty() || (may_stay && self.plan.is_free(node)) {
                Some(self.without_exits(node)?)
            } else {
                in_place()
            };
            if let Some(text) = text {
                if !is_leading && !self.plan.is_free(node) {
                    return self.flush_in_two(&run, piece, guard, later, is_spilled);
                }
                open += if is_leading || !piece.lead.is_empty() {
                    &piece.space
                } else {
                    ""
                };
                self.writer.append(&mut open, piece, &piece.around(&text));
                continue;
            }
            let (declarations, text) = if is_needed {
                self.hoisted(node)?
            } else {
                (String::new(), self.without_exits(node)?)
            };
            open += &declarations;
            *(if is_leading { &mut space } else { &mut inside }) += &piece.space;
            self.writer.append(&mut inside, piece, &piece.around(&text));
        }
        Ok([Item::Open(open)]
            .into_iter()
            .chain((!inside.is_empty()).then(|| Item::Guarded(space, guard.clone(), inside)))
            .collect())
    }

    /// A declaration that can be neither moved nor split ends one guarded stretch, and starts the next.
    fn flush_in_two(
        &mut self,
        run: &[Piece<'t>],
        at: &Piece<'t>,
        guard: &Guard,
        later: &[Piece<'t>],
        is_spilled: bool,
    ) -> Result<Vec<Item>> {
        let (first, second) =
            run.split_at(run.iter().take_while(|piece| piece.node != at.node).count());
        let mut items = self.flush(
            &mut first.into(),
            guard,
            &[second, later].concat(),
            is_spilled,
        )?;
        items.extend(self.flush(&mut second.into(), guard, later, is_spilled)?);
        Ok(items)
    }

    fn is_auto(&self, declaration: Node) -> bool {
        self.plan.file.has_specifier(declaration, &["auto"])
    }

    /// What a spare thread holds in a variable that it never uses. `None` for a type with no plain zero.
    fn zero(&self, declaration: Node, declarator: Node) -> Option<&'static str> {
        let is_number = |word: &str| {
            NUMBER_TYPES.contains(&word)
                || (word.trim_start_matches('u').starts_with("int") && word.ends_with("_t"))
        };
        match field(declarator, "declarator")?.kind() {
            "pointer_declarator" => Some("nullptr"),
            "identifier" if self.plan.file.has_specifier(declaration, &["bool"]) => Some("false"),
            "identifier"
                if self
                    .plan
                    .file
                    .specifiers(declaration)
                    .split_ascii_whitespace()
                    .any(is_number) =>
            {
                Some("0")
            }
            _ => None,
        }
    }

    /// A declaration in which only the threads under the guard work out the values.
    pub(super) fn with_defaults(&self, declaration: Node<'t>, guard: &Guard) -> Option<String> {
        let (mut text, mut at) = (String::new(), declaration.start_byte());
        for declarator in declarators(declaration) {
            let Some(value) = field(declarator, "value")
                .filter(|value| !self.plan.is_steady(*value, 0) || self.plan.holds_sync(*value))
            else {
                continue;
            };
            let zero = self
                .zero(declaration, declarator)
                .filter(|_| !value.kind().ends_with("_list"))?;
            text += &format!(
                "{}{} ? {} : {zero}",
                self.writer.span(at..value.start_byte(), declaration),
                guard.text(),
                self.term(value)
            );
            at = value.end_byte();
        }
        (declaration.kind() == "declaration")
            .then(|| text + &self.writer.span(at..declaration.end_byte(), declaration))
    }

    /// A declaration as lines for all threads, and the assignments for those under the guard.
    fn hoisted(&self, declaration: Node<'t>) -> Result<(String, String)> {
        let (file, mut declared, mut assigned) = (self.plan.file, String::new(), String::new());
        let without_const = |text: &str| {
            text.split(' ')
                .filter(|word| *word != "const")
                .collect::<Vec<_>>()
                .join(" ")
        };
        for declarator in declarators(declaration) {
            let (specifiers, name) = (
                file.specifiers(declaration),
                self.writer.text(declared_name(declarator)),
            );
            let (Some(shape), Some(value)) =
                (field(declarator, "declarator"), field(declarator, "value"))
            else {
                declared += &format!("{specifiers} {};\n", self.writer.text(declarator));
                continue;
            };
            let gap =
                if file.bytes[declarators(declaration)[0].start_byte() - 1].is_ascii_whitespace() {
                    " "
                } else {
                    ""
                };
            let head = match shape.kind() {
                "identifier" => format!("{} {name}", without_const(&specifiers)),
                "pointer_declarator" => {
                    format!(
                        "{specifiers}{gap}{}",
                        without_const(&self.writer.text(shape).replace("*const ", "*"))
                    )
                }
                _ => {
                    return Err(format!(
                        "`{name}` is needed after the barrier and cannot be declared apart from its value: declare it earlier"
                    ));
                }
            };
            declared += &format!(
                "{head}{};\n",
                self.zero(declaration, declarator)
                    .map_or("{}".into(), |zero| format!(" = {zero}"))
            );
            let made = if value.kind() == "argument_list" {
                without_const(&specifiers)
            } else {
                String::new()
            };
            assigned += &format!("{name} = {made}{};\n", self.writer.text(value));
        }
        Ok((declared, assigned))
    }

    /// The variables of an `if`'s arms may move to the scope around it, where their names may be in use.
    pub(super) fn rename_clashes(&mut self, statement: Node<'t>) {
        let (file, function) = (self.plan.file, self.plan.function);
        for arm in bodies(statement) {
            for declaration in statements(arm) {
                for declarator in declarators(declaration) {
                    let name = file.text(declared_name(declarator));
                    let (own, others): (Vec<Node>, Vec<Node>) = identifiers(function)
                        .filter(|part| file.text(*part) == name)
                        .partition(|part| file.declarator_of(*part) == Some(declarator));
                    let is_apart = |sync: &Node| {
                        declaration.start_byte() < sync.end_byte()
                            && own.iter().any(|user| user.end_byte() > sync.start_byte())
                    };
                    let crosses = self.plan.syncs.iter().chain(&self.plan.exits).any(is_apart)
                        || descendants(declaration).any(|part| self.plan.syncs.contains(&part));
                    // A use in an earlier scope of its own, such as a loop's counter, does not clash.
                    let clashes = |other: &Node| {
                        other.start_byte() > statement.start_byte()
                            || file
                                .declarator_of(*other)
                                .and_then(|part| part.parent()?.parent())
                                .is_none_or(|scope| contains(scope, statement))
                    };
                    let is_renamed = |other: &Node| {
                        self.writer
                            .substitutions
                            .iter()
                            .any(|(range, _)| *range == other.byte_range())
                    };
                    if (crosses || self.plan.is_free(declaration))
                        && others
                            .iter()
                            .any(|other| clashes(other) && !is_renamed(other))
                    {
                        let new = self.writer.fresh(&name);
                        self.writer
                            .substitutions
                            .extend(own.iter().map(|part| (part.byte_range(), new.clone())));
                    }
                }
            }
        }
    }
}
