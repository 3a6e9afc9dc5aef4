//! Follows a field of a local struct back to the value that was stored in it. GCC loses one that is copied after a branch.

use crate::flow::Flow;
use crate::gimple::{Call, Function, Position, is_name_letter};
use rustc_hash::FxHashSet;

/// How many copies from one struct to another are followed.
const MAX_COPIES: u32 = 4;

/// Such as `config.blockDim.x`.
struct Field<'t> {
    variable: &'t str,
    path: Vec<&'t str>,
}

impl<'t> Field<'t> {
    fn parse(function: &Function<'t>, text: &'t str) -> Option<Field<'t>> {
        let (variable, rest) = match text.strip_prefix("MEM[(") {
            // A `const` struct is filled through a cast to its own type.
            Some(cast) => {
                let (type_name, place) = cast.split_once(" *)&")?;
                let (variable, rest) = place.split_once(']')?;
                (function.struct_type(variable)? == type_name).then_some((variable, rest))?
            }
            None => {
                let ends = text.match_indices('.').map(|(end, _)| end);
                let mut splits = ends.chain([text.len()]).map(|end| text.split_at(end));
                splits.find(|(variable, _)| function.struct_type(variable).is_some())?
            }
        };
        let path = rest.split('.').skip(1).collect();
        rest.chars()
            .all(is_name_letter)
            .then_some(Field { variable, path })
    }

    fn overlaps(&self, other: &Field) -> bool {
        let mut names = self.path.iter().zip(&other.path);
        self.variable == other.variable && names.all(|(own, other)| own == other)
    }
}

fn mentions(text: &str, variable: &str) -> bool {
    let is_variable = |word: &str| {
        word.strip_prefix(variable)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    text.split(|letter| !is_name_letter(letter))
        .any(is_variable)
}

/// Whether the variable's address is taken for more than an access in place.
fn escapes(function: &Function, variable: &str) -> bool {
    let mut statements = function.blocks.iter().flat_map(|block| &block.statements);
    statements.any(|statement| {
        let mut taken = statement.match_indices('&');
        taken.any(|(at, _)| {
            let name = statement[at + 1..]
                .split(|letter| !is_name_letter(letter))
                .next();
            !statement[..at].ends_with("*)") && name.is_some_and(|name| mentions(name, variable))
        })
    })
}

fn may_write(function: &Function, statement: &str, field: &Field, has_escaped: bool) -> bool {
    let (target, value) = statement.split_once(" =").unwrap_or(("", statement));
    let is_call = Call::parse(value.trim_start()).is_some();
    let is_in_place = match Field::parse(function, target) {
        Some(written) if written.overlaps(field) => return true,
        Some(_) => true,
        None if mentions(target, field.variable) => return true,
        None => function.is_register(target),
    };
    has_escaped && (is_call || !is_in_place)
}

/// The statement that may write a field last ahead of a position, if it is the same on every path.
fn last_write(function: &Function, flow: &Flow, field: &Field, from: Position) -> Option<Position> {
    let has_escaped = escapes(function, field.variable);
    let (mut work, mut seen, mut found) = (vec![from], FxHashSet::default(), None);
    while let Some((block, end)) = work.pop() {
        let writes = |statement: &&str| may_write(function, statement, field, has_escaped);
        match function.blocks[block].statements[..end]
            .iter()
            .rposition(writes)
        {
            Some(place) if *found.get_or_insert((block, place)) == (block, place) => {}
            None if block != function.entry => {
                let unseen = flow.predecessors[block]
                    .iter()
                    .filter(|&&before| seen.insert(before));
                work.extend(
                    unseen.map(|&before| (before, function.blocks[before].statements.len())),
                );
            }
            _ => return None,
        }
    }
    found
}

/// The operand that a load gives, if it reads a field of a local struct.
pub(crate) fn stored_operand<'t>(
    function: &Function<'t>,
    flow: &Flow,
    load: &'t str,
    mut position: Position,
) -> Option<&'t str> {
    let mut field = Field::parse(function, load)?;
    for _ in 0..=MAX_COPIES {
        position = last_write(function, flow, &field, position)?;
        let (target, value) =
            function.blocks[position.0].statements[position.1].split_once(" = ")?;
        let written = Field::parse(function, target).filter(|written| written.overlaps(&field))?;
        let inner = field.path.get(written.path.len()..)?;
        let Some(mut source) = Field::parse(function, value) else {
            return inner.is_empty().then_some(value);
        };
        source.path.extend(inner);
        field = source;
    }
    None
}
