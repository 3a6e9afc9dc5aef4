//! Splits GCC's printed SSA form into functions, blocks and statements. What is not recognised stays text.

use crate::expression::Type;
use rustc_hash::{FxHashMap, FxHashSet};

/// A block, and a statement's place in it.
pub(crate) type Position = (usize, usize);

#[derive(Debug, Default)]
pub(crate) struct Block<'t> {
    /// Calls whose result is unused, and `asm` statements.
    pub calls: Vec<Call<'t>>,
    /// Those, and the assignments.
    pub statements: Vec<&'t str>,
    /// The test, and the block that follows when it holds.
    pub branch: Option<(&'t str, usize)>,
    pub successors: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Call<'t> {
    /// A symbol, a variable, or the text of an `asm` statement.
    pub callee: &'t str,
    pub arguments: Vec<&'t str>,
}

#[derive(Debug)]
pub(crate) enum Definition<'t> {
    Assigned(&'t str),
    /// A value for each block that leads to this one.
    Phi {
        block: usize,
        values: Vec<(usize, &'t str)>,
    },
    /// Assigned more than once, so it lives in memory.
    InMemory,
}

#[derive(Debug, Default)]
pub(crate) struct Function<'t> {
    pub symbol: &'t str,
    /// By GCC's numbers, which may have gaps.
    pub blocks: Vec<Block<'t>>,
    pub entry: usize,
    definitions: FxHashMap<&'t str, Definition<'t>>,
    types: FxHashMap<&'t str, Type>,
    pointers: FxHashSet<&'t str>,
    /// The type of each local struct.
    structs: FxHashMap<&'t str, &'t str>,
    positions: FxHashMap<&'t str, Position>,
}

/// The text of each function in a dump.
pub(crate) fn functions(dump: &str) -> impl Iterator<Item = &str> {
    dump.split(";; Function ").skip(1)
}

/// The mangled name in a function's heading: `run (_Z3runv, funcdef_no=3, ...)`.
pub(crate) fn symbol(function: &str) -> Option<&str> {
    let heading = function.lines().next()?;
    heading.split(", funcdef_no=").next()?.rsplit('(').next()
}

pub(crate) fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || "_.$".contains(letter)
}

/// Splits at the commas that are outside brackets and strings.
pub(crate) fn split_list(list: &str) -> Vec<&str> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    let (mut is_quoted, mut is_escaped) = (false, false);
    for (place, letter) in list.char_indices() {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            ',' if depth == 0 => {
                items.push(list[start..place].trim());
                start = place + 1;
            }
            _ => {}
        }
    }
    items.extend(Some(list[start..].trim()).filter(|last| !last.is_empty()));
    items
}

impl<'t> Call<'t> {
    pub fn parse(text: &'t str) -> Option<Call<'t>> {
        if let Some(asm) = text.strip_prefix("__asm__ __volatile__(\"") {
            let (callee, inputs) = asm.split_once("\" :  : ")?;
            let operands = split_list(inputs.strip_suffix(')')?);
            let without_constraint = |operand: &'t str| Some(operand.split_once(' ')?.1);
            let arguments = operands.into_iter().map(without_constraint);
            return Some(Call {
                callee,
                arguments: arguments.collect::<Option<_>>()?,
            });
        }
        let (callee, list) = text.split_once(" (")?;
        (!callee.contains(' ')).then_some(Call {
            callee,
            arguments: split_list(list.strip_suffix(')')?),
        })
    }
}

/// The number that follows a prefix.
fn number_after(text: &str, prefix: &str) -> Option<usize> {
    let rest = text.strip_prefix(prefix)?.trim_start();
    let digits = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
    digits.parse().ok()
}

/// Without the marks for a default value and for an abnormal edge.
fn unmarked(name: &str) -> &str {
    name.trim_end_matches("(ab)").trim_end_matches("(D)")
}

/// The variable of which an SSA name is a version: `n` for `n_12`.
fn base(name: &str) -> Option<&str> {
    let (variable, version) = unmarked(name).rsplit_once('_')?;
    version.parse::<u32>().ok().map(|_| variable)
}

impl<'t> Function<'t> {
    pub fn parse(text: &'t str) -> Option<Function<'t>> {
        let (heading, body) = text.split_once("\n{\n")?;
        let mut function = Function {
            symbol: symbol(text)?,
            ..Function::default()
        };
        let (_, parameters) = heading.lines().last()?.split_once(" (")?;
        for parameter in split_list(parameters.strip_suffix(')').unwrap_or(parameters)) {
            function.declare(parameter);
        }
        let (mut current, mut test, mut lists_successors) = (None, None, false);
        for line in body.lines().map(str::trim) {
            if let Some(number) = number_after(line, ";;   basic block") {
                if current.is_none() {
                    function.entry = number;
                }
                function.make_room(number);
                (current, lists_successors) = (Some(number), false);
                continue;
            }
            let Some(block) = current else {
                function.declare(line.trim_end_matches(';'));
                continue;
            };
            lists_successors |= line.starts_with(";;    succ:");
            if lists_successors {
                let next = number_after(line, ";;    succ:").or(number_after(line, ";;"));
                function.make_room(next.unwrap_or(0));
                function.blocks[block].successors.extend(next);
            } else if let Some(condition) = line.strip_prefix("if (") {
                test = condition.strip_suffix(')');
            } else if let Some(target) = number_after(line, "goto <bb")
                && let Some(test) = test.take()
            {
                function.blocks[block].branch = Some((test, target));
            } else {
                function.read_statement(block, line);
            }
        }
        current.map(|_| function)
    }

    fn make_room(&mut self, block: usize) {
        let length = self.blocks.len().max(block + 1);
        self.blocks.resize_with(length, Block::default);
    }

    fn declare(&mut self, declaration: &'t str) {
        let declaration = declaration.split(" [value-expr").next().unwrap_or_default();
        if let Some((type_name, name)) = declaration.rsplit_once(' ') {
            let ty = Type::named(type_name);
            self.pointers
                .extend(type_name.contains(['*', '&']).then_some(name));
            let plain = type_name.trim_start_matches("const ");
            if plain.starts_with("struct ") && !plain.contains(['*', '&']) {
                self.structs.insert(name, plain);
            }
            let known = self.types.entry(name).or_insert(ty);
            // Inlined functions may use one name for different things.
            if *known != ty {
                *known = Type::Unnamed;
            }
        }
    }

    fn read_statement(&mut self, block: usize, line: &'t str) {
        if let Some((name, list)) = line
            .strip_prefix("# ")
            .and_then(|phi| phi.split_once(" = PHI <"))
        {
            let with_block = |value: &'t str| {
                let (value, from) = value.rsplit_once('(')?;
                Some((number_after(from, "")?, value))
            };
            let values = split_list(list.strip_suffix('>').unwrap_or(list));
            let values = values.into_iter().filter_map(with_block).collect();
            self.definitions
                .insert(unmarked(name), Definition::Phi { block, values });
            return;
        }
        let Some((statement, _)) = line.rsplit_once(';') else {
            return;
        };
        let position = (block, self.blocks[block].statements.len());
        self.blocks[block].statements.push(statement);
        match statement.split_once(" = ") {
            Some((name, value)) if unmarked(name).chars().all(is_name_letter) => {
                self.positions.insert(unmarked(name), position);
                self.definitions
                    .entry(unmarked(name))
                    .and_modify(|known| *known = Definition::InMemory)
                    .or_insert(Definition::Assigned(value));
            }
            _ => self.blocks[block].calls.extend(Call::parse(statement)),
        }
    }

    /// Whether a word is an SSA name, as opposed to a constant, a symbol or a variable in memory.
    pub fn is_register(&self, name: &str) -> bool {
        base(name).is_some_and(|variable| {
            let is_temporary = variable.is_empty() || variable.contains(['.', '$']);
            let is_version =
                self.types.contains_key(variable) && !self.types.contains_key(unmarked(name));
            is_temporary || is_version
        })
    }

    pub fn definition(&self, name: &str) -> Option<&Definition<'t>> {
        self.definitions
            .get(unmarked(name))
            .filter(|_| self.is_register(name))
    }

    pub fn position(&self, name: &str) -> Option<Position> {
        self.positions.get(unmarked(name)).copied()
    }

    pub fn struct_type(&self, variable: &str) -> Option<&'t str> {
        self.structs.get(variable).copied()
    }

    pub fn is_pointer(&self, name: &str) -> bool {
        self.pointers.contains(unmarked(name))
            || base(name).is_some_and(|variable| self.pointers.contains(variable))
    }

    pub fn type_of(&self, name: &str) -> Type {
        let declared = self.types.get(unmarked(name));
        *declared
            .or_else(|| self.types.get(base(name)?))
            .unwrap_or(&Type::Unnamed)
    }
}
