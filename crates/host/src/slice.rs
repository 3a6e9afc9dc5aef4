//! Follows the operands of one launch back through its function, and turns them into expressions.

use crate::expression::{Binary, Condition, Expr, Graph, Loop, Node, Type, Unary};
use crate::fields::stored_operand;
use crate::flow::Flow;
use crate::gimple::{Call, Definition, Function, is_name_letter, split_list};
use crate::unseen;
use rustc_hash::{FxHashMap, FxHashSet};

/// Past these limits a value is simply unknown.
const MAX_DEPTH: u32 = 120;
const MAX_NODES: usize = 1500;
/// How many loads in a row are compared to tell that two reads are of one place.
const MAX_PATH: u32 = 4;
/// A loop with a longer count is not read as one launch for each trip.
const MAX_SEPARATE_TRIPS: i128 = 16;
/// A kernel's address is this plus its number.
pub(crate) const FIRST_KERNEL: i128 = 0x5a5a << 40;

pub(crate) struct Symbols<'t> {
    /// Each kernel's number, by the host's symbol for it.
    pub kernels: FxHashMap<&'t str, usize>,
    /// The functions whose code is in the dump.
    pub defined: FxHashSet<&'t str>,
    /// Every name in a statement.
    pub mentioned: FxHashSet<&'t str>,
}

pub(crate) struct Slice<'a, 't> {
    function: &'a Function<'t>,
    flow: &'a Flow,
    file: &'a Symbols<'t>,
    /// The block of the launch.
    site: usize,
    graph: Graph,
    values: FxHashMap<&'t str, Expr>,
    variables: FxHashMap<String, usize>,
    /// The unknowns that come from outside the file, by their SSA names.
    outside: Vec<(&'t str, Expr)>,
    /// The calls whose results matter and were not understood.
    unread: Vec<&'t str>,
    depth: u32,
}

/// What a path that does not arrive counts as.
#[derive(Clone, Copy)]
enum Miss {
    Impossible,
    False,
}

impl<'a, 't> Slice<'a, 't> {
    pub fn new(
        function: &'a Function<'t>,
        flow: &'a Flow,
        file: &'a Symbols<'t>,
        site: usize,
    ) -> Self {
        Slice {
            function,
            flow,
            file,
            site,
            graph: Graph::default(),
            values: FxHashMap::default(),
            variables: FxHashMap::default(),
            outside: Vec::new(),
            unread: Vec::new(),
            depth: 0,
        }
    }

    pub fn operand(&mut self, word: &'t str) -> Expr {
        if let Some(&known) = self.values.get(word) {
            return known;
        }
        let ty = self.function.type_of(word);
        self.depth += 1;
        let understood = match self.function.definition(word) {
            None => self.literal(word),
            _ if self.depth > MAX_DEPTH || self.graph.len() > MAX_NODES => None,
            Some(Definition::Assigned(text)) => self
                .computation(text, ty)
                .or_else(|| self.field(word, text)),
            Some(Definition::Phi { block, values }) => self.phi(word, *block, values),
            Some(Definition::InMemory) => None,
        };
        self.depth -= 1;
        let expr = understood.unwrap_or_else(|| {
            let unknown = self.unknown(self.place(word, 0), ty);
            if self.is_from_outside(word) {
                self.outside.push((unseen::bare(word), unknown));
            }
            if let Some(Definition::Assigned(text)) = self.function.definition(word)
                && Call::parse(text).is_some_and(|call| !unseen::is_library(call.callee))
            {
                self.unread.push(text);
            }
            unknown
        });
        self.values.insert(word, expr);
        expr
    }

    /// The graph, in which an unknown from outside is open unless a check that was not seen could rule values out.
    /// `place` is that of the launch among its block's calls.
    pub fn finish(mut self, place: usize) -> Graph {
        let mut examined =
            unseen::examined(self.function, self.flow, self.file, (self.site, place));
        examined.extend(unseen::sources(self.function, &self.unread));
        for (name, unknown) in self.outside {
            if !examined.contains(name) {
                self.graph.open.extend(self.graph.variables(unknown));
            }
        }
        self.graph
    }

    /// A parameter that only other files pass, or what another file's function returns.
    /// A function that is given a number may be rounding it.
    fn is_from_outside(&self, word: &str) -> bool {
        let is_number = |argument: &&str| {
            self.function.is_register(argument) && !self.function.is_pointer(argument)
        };
        match self.function.definition(word) {
            Some(Definition::Assigned(text)) => Call::parse(text).is_some_and(|call| {
                !self.file.defined.contains(call.callee)
                    && !self.function.is_register(call.callee)
                    && !call.callee.starts_with("syncwise")
                    && !call.arguments.iter().any(is_number)
            }),
            None => word.ends_with("(D)") && !self.file.mentioned.contains(self.function.symbol),
            _ => false,
        }
    }

    fn literal(&mut self, word: &str) -> Option<Expr> {
        if let Some(&number) = self.file.kernels.get(word.trim_start_matches('&')) {
            return Some(self.graph.integer(FIRST_KERNEL + number as i128));
        }
        if let Ok(value) = word.trim_end_matches('B').parse() {
            return Some(self.graph.integer(value));
        }
        let real: f64 = word.parse().ok().filter(|_| word.contains('.'))?;
        Some(self.graph.add(Node::Real(real.to_bits()), Type::Real))
    }

    fn unknown(&mut self, place: String, ty: Type) -> Expr {
        let next = self.variables.len();
        let variable = *self.variables.entry(place).or_insert(next);
        self.graph.variable_count = self.variables.len();
        let read = self.graph.len();
        self.graph.add(Node::Unknown { variable, read }, ty)
    }

    /// Where a value comes from, spelled so that two reads of `a->b->n` are alike.
    fn place(&self, word: &str, depth: u32) -> String {
        let Some(Definition::Assigned(text)) = self.function.definition(word) else {
            return word.into();
        };
        if depth == MAX_PATH {
            return word.into();
        }
        let mut place = String::new();
        for piece in text.split_inclusive(|letter| !is_name_letter(letter)) {
            let name = piece.trim_end_matches(|letter| !is_name_letter(letter));
            place += &self.place(name, depth + 1);
            place += &piece[name.len()..];
        }
        place
    }

    fn is_operand(&self, word: &str) -> bool {
        self.function.is_register(word)
            || self.file.kernels.contains_key(word)
            || word.trim_end_matches('B').parse::<f64>().is_ok() && word.contains(char::is_numeric)
    }

    /// The right side of an assignment, or a branch's test. `None` for loads, calls and what is not modelled.
    fn computation(&mut self, text: &'t str, ty: Type) -> Option<Expr> {
        if let Some((type_name, word)) = text
            .strip_prefix('(')
            .and_then(|rest| rest.rsplit_once(") "))
        {
            let (to, from) = (Type::named(type_name), self.checked_operand(word)?);
            let is_ambiguous = to == Type::Unnamed && self.graph.type_of(from) == Type::Real;
            return (!is_ambiguous).then(|| self.graph.add(Node::Unary(Unary::Convert, from), to));
        }
        if let Some((name, list)) = text
            .strip_suffix('>')
            .and_then(|rest| rest.split_once("_EXPR <"))
        {
            return self.named_operation(name, &split_list(list), ty);
        }
        if let Some(call) = Call::parse(text) {
            return self.library_call(&call, ty);
        }
        match text.split(' ').collect::<Vec<_>>()[..] {
            [word] if self.is_operand(word) => Some(self.operand(word)),
            [word] => {
                let (op, constant) = match word.chars().next()? {
                    '-' => (Binary::Multiply, self.graph.integer(-1)),
                    '~' => (Binary::Xor, self.graph.integer(-1)),
                    _ => return None,
                };
                let operand = self.checked_operand(&word[1..])?;
                Some(self.binary(op, operand, constant, ty))
            }
            [left, operator, right] => {
                let (op, is_swapped) = binary_operator(operator)?;
                let (left, right) = (self.checked_operand(left)?, self.checked_operand(right)?);
                Some(match is_swapped {
                    true => self.binary(op, right, left, ty),
                    false => self.binary(op, left, right, ty),
                })
            }
            [test, "?", yes, ":", no] => {
                let [test, yes, no] = [test, yes, no].map(|word| self.checked_operand(word));
                Some(self.graph.select(test?, yes?, no?))
            }
            _ => None,
        }
    }

    fn field(&mut self, name: &str, load: &'t str) -> Option<Expr> {
        let position = self.function.position(name)?;
        self.checked_operand(stored_operand(self.function, self.flow, load, position)?)
    }

    fn checked_operand(&mut self, word: &'t str) -> Option<Expr> {
        self.is_operand(word).then(|| self.operand(word))
    }

    fn binary(&mut self, op: Binary, left: Expr, right: Expr, declared: Type) -> Expr {
        let ty = match op {
            _ if op.is_comparison() => Type::BOOL,
            Binary::ShiftLeft | Binary::ShiftRight => self.graph.common_type(declared, &[left]),
            _ => self.graph.common_type(declared, &[left, right]),
        };
        self.graph.add(Node::Binary(op, left, right), ty)
    }

    fn named_operation(&mut self, name: &str, words: &[&'t str], ty: Type) -> Option<Expr> {
        let (op, left, right) = match (name, words) {
            ("MIN", &[left, right]) => (Binary::Min, left, right),
            ("MAX", &[left, right]) => (Binary::Max, left, right),
            _ => return None,
        };
        let (left, right) = (self.checked_operand(left)?, self.checked_operand(right)?);
        Some(self.binary(op, left, right, ty))
    }

    fn library_call(&mut self, call: &Call<'t>, ty: Type) -> Option<Expr> {
        let op = match call.callee.trim_start_matches("__builtin_") {
            "ceil" | "ceilf" => Unary::Ceiling,
            "floor" | "floorf" => Unary::Floor,
            "popcount" | "popcountl" | "popcountll" => Unary::CountOnes,
            "clz" => Unary::LeadingZeros(32),
            "clzl" | "clzll" => Unary::LeadingZeros(64),
            _ => return None,
        };
        let operand = self.checked_operand(call.arguments.first()?)?;
        Some(self.graph.add(Node::Unary(op, operand), ty))
    }

    fn phi(&mut self, name: &'t str, block: usize, values: &[(usize, &'t str)]) -> Option<Expr> {
        let flow = self.flow;
        let above = flow.dominator(block).filter(|_| flow.is_reducible)?;
        let mut arriving = |slice: &mut Self, from: usize| {
            let (_, word) = values.iter().find(|(other, _)| *other == from)?;
            Some(slice.operand(word))
        };
        let first = self.along_paths(above, block, Miss::Impossible, &mut arriving)?;
        if flow.latches(block).next().is_none() {
            return Some(first);
        }

        // The variable is named before its next value is read, as that refers to it.
        let ty = self
            .graph
            .common_type(self.function.type_of(name), &[first]);
        let is_new_loop = !self.graph.loops.contains_key(&block);
        let number = self.graph.loops.entry(block).or_default().variables.len();
        let carried = self.graph.add(
            Node::Carried {
                header: block,
                number,
            },
            ty,
        );
        self.values.insert(name, carried);
        self.loop_at(block)
            .variables
            .push([carried, first, carried]);
        if let Some(next) = self.along_paths(block, block, Miss::Impossible, &mut arriving) {
            self.loop_at(block).variables[number][2] = next;
        }
        if is_new_loop {
            self.read_loop(block);
        }
        Some(carried)
    }

    fn read_loop(&mut self, header: usize) {
        let test = self.arrives(header, header);
        let test = test.unwrap_or_else(|| self.unknown(format!("exit of {header}"), Type::BOOL));
        let mut repeats = Vec::new();
        self.graph.add_conjuncts((test, true), &mut repeats);
        if self.flow.loop_contains(header, self.site) {
            // The launch may be on any trip, which covers the exits that do not count trips, such as error checks.
            let is_own = |part| matches!(self.graph.node(part), Node::Carried { header: other, .. } if other == header);
            repeats.retain(|&(test, _)| self.graph.parts(test).into_iter().any(is_own));
            let trip = self.unknown(format!("trip of {header}"), Type::Unnamed);
            self.graph.open.extend(self.graph.variables(trip));
            self.loop_at(header).trip = Some(trip);
            for number in 1..=MAX_SEPARATE_TRIPS {
                let number = self.graph.integer(number);
                let test = self.binary(Binary::Equal, trip, number, Type::BOOL);
                self.loop_at(header).trip_tests.push(test);
            }
        }
        self.loop_at(header).repeats = repeats;
    }

    fn loop_at(&mut self, header: usize) -> &mut Loop {
        self.graph.loops.entry(header).or_default()
    }

    /// Whether control gets from a block to one that it dominates, or round its loop to itself.
    fn arrives(&mut self, from: usize, to: usize) -> Option<Expr> {
        self.along_paths(from, to, Miss::False, &mut |slice, _| {
            Some(slice.graph.integer(1))
        })
    }

    /// A choice, by the branches between two blocks, among the values that `arriving` gives for the edges into `to`.
    /// A loop on the way counts by its last trip.
    fn along_paths(
        &mut self,
        from: usize,
        to: usize,
        miss: Miss,
        arriving: &mut dyn FnMut(&mut Self, usize) -> Option<Expr>,
    ) -> Option<Expr> {
        let (function, flow) = (self.function, self.flow);
        let missed = match miss {
            Miss::Impossible => None,
            Miss::False => Some(self.graph.integer(0)),
        };
        let end = match from == to {
            true => flow.latches(to).map(|latch| flow.rank[latch] + 1).max()?,
            false => flow.rank[to],
        };
        let mut outcomes: FxHashMap<usize, Option<Expr>> = FxHashMap::default();
        for &block in flow.order[flow.rank[from]..end].iter().rev() {
            let mut choices = Vec::new();
            for &next in &function.blocks[block].successors {
                let is_inner_latch =
                    (flow.rank[from] + 1..=flow.rank[block]).contains(&flow.rank[next]);
                let outcome = match outcomes.get(&next) {
                    _ if next == to => arriving(self, block),
                    _ if is_inner_latch => None,
                    Some(&outcome) => outcome,
                    None => missed,
                };
                choices.extend(outcome.map(|outcome| (next, outcome)));
            }
            let outcome = match choices[..] {
                [] if function.blocks[block].successors.is_empty() => missed,
                _ => self.choose(block, &choices, missed),
            };
            outcomes.insert(block, outcome);
        }
        *outcomes.get(&from)?
    }

    fn choose(
        &mut self,
        block: usize,
        choices: &[(usize, Expr)],
        missed: Option<Expr>,
    ) -> Option<Expr> {
        if let (&[(first, one), (_, other)], Some((test, target))) =
            (choices, self.function.blocks[block].branch)
            && one != other
            && let Some(test) = self.computation(test, Type::BOOL)
        {
            let (yes, no) = if first == target {
                (one, other)
            } else {
                (other, one)
            };
            return Some(self.graph.select(test, yes, no));
        }
        // An exception, or a jump that is not understood, may go any way. So it goes one that arrives.
        let mut outcome = None;
        for &(next, choice) in choices.iter().filter(|(_, choice)| Some(*choice) != missed) {
            outcome = Some(match outcome {
                Some(earlier) if earlier != choice => {
                    let test = self.unknown(format!("edge from {block} to {next}"), Type::BOOL);
                    self.graph.select(test, earlier, choice)
                }
                _ => choice,
            });
        }
        outcome.or(choices.first().map(|&(_, choice)| choice))
    }

    /// What holds whenever a block runs: asserts, early returns, and the branches around it.
    pub fn add_conditions(&mut self, mut block: usize, into: &mut Vec<Condition>) {
        while let Some(above) = self.flow.dominator(block)
            && self.flow.is_reducible
            && self.graph.len() < MAX_NODES
        {
            if let Some(test) = self.arrives(above, block) {
                self.graph.add_conjuncts((test, true), into);
            }
            block = above;
        }
    }
}

/// With whether the operands change places.
fn binary_operator(text: &str) -> Option<(Binary, bool)> {
    let op = match text {
        "+" => Binary::Add,
        "-" => Binary::Subtract,
        "*" => Binary::Multiply,
        "/" | "/[ex]" => Binary::Divide,
        "%" => Binary::Remainder,
        "&" => Binary::And,
        "|" => Binary::Or,
        "^" => Binary::Xor,
        "<<" => Binary::ShiftLeft,
        ">>" => Binary::ShiftRight,
        "==" => Binary::Equal,
        "!=" => Binary::NotEqual,
        "<" | ">" => Binary::Less,
        "<=" | ">=" => Binary::LessOrEqual,
        _ => return None,
    };
    Some((op, matches!(text, ">" | ">=")))
}
