//! Finds the launches in a dump, and the kernel that each one starts.

use crate::bounds::Knowledge;
use crate::expression::{Condition, Expr, Graph, Loop, Node};
use crate::flow::Flow;
use crate::gimple::{self, Call, Function, is_name_letter};
use crate::launch::{Launch, Part};
use crate::slice::{FIRST_KERNEL, Slice, Symbols};
use rustc_hash::FxHashSet;
use std::sync::Arc;

const CONFIGURE: &str = "#syncwise configure";
const START: &str = "#syncwise start";
/// Calls that start a kernel and leave no marker.
const UNREAD_LAUNCHERS: [&str; 3] = ["KernelNode", "cudaGraphAddNode", "cuLaunch"];
/// How many cases one site is split into, to make its kernel and its block constants.
const MAX_CASES: usize = 32;

/// What one file's host code does with one kernel.
#[derive(Debug, Clone, Default)]
pub struct Launches {
    pub read: Vec<Launch>,
    /// The kernel's address goes where it could not be followed, so there may be more.
    pub is_incomplete: bool,
}

struct Reader<'t> {
    symbols: Symbols<'t>,
    launches: Vec<Launches>,
    /// Some launch starts a kernel that could not be told.
    has_unknown_kernel: bool,
}

fn statements(dump: &str) -> impl Iterator<Item = &str> {
    dump.lines()
        .filter(|line| line.starts_with([' ', '\t']))
        .map(str::trim)
}

/// The names in a text, outside its strings.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_separator = move |letter: char| {
        is_quoted = (is_quoted != (letter == '"' && !is_escaped)) && letter != '\n';
        is_escaped = letter == '\\' && !is_escaped;
        is_quoted || !is_name_letter(letter)
    };
    text.split(is_separator).filter(|word| !word.is_empty())
}

/// The launches of each of `count` kernels. `kernel_of` gives the number of the kernel that a host symbol stands for.
pub fn read(dump: &str, count: usize, kernel_of: &dyn Fn(&str) -> Option<usize>) -> Vec<Launches> {
    let dump = &crate::uids::keep_for_structs(dump)[..];
    let mentioned: FxHashSet<&str> = statements(dump).flat_map(words).collect();
    let numbered = |symbol| Some((symbol, kernel_of(symbol)?));
    let mut reader = Reader {
        symbols: Symbols {
            kernels: mentioned.iter().copied().filter_map(numbered).collect(),
            defined: gimple::functions(dump).filter_map(gimple::symbol).collect(),
            mentioned,
        },
        launches: vec![Launches::default(); count],
        has_unknown_kernel: UNREAD_LAUNCHERS.iter().any(|name| dump.contains(name)),
    };
    for text in gimple::functions(dump).filter(|text| text.contains(CONFIGURE)) {
        match Function::parse(text) {
            Some(function) => reader.read_function(&function),
            None => reader.has_unknown_kernel = true,
        }
    }
    reader.find_escapes(dump);
    reader.launches
}

/// The marker that gives a launch its shape, and the block that holds it.
type Configuration<'a, 't> = (usize, &'a Call<'t>);

/// The markers that come last on the paths to a call.
fn configurations<'a, 't>(
    function: &'a Function<'t>,
    flow: &Flow,
    (block, place): (usize, usize),
    is_launch: &dyn Fn(&Call) -> bool,
) -> Vec<Configuration<'a, 't>> {
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    let mut work = vec![(block, place)];
    while let Some((block, end)) = work.pop() {
        let mut earlier = function.blocks[block].calls[..end].iter().rev();
        match earlier.find(|call| call.callee == CONFIGURE || is_launch(call)) {
            Some(call) if call.callee == CONFIGURE => found.push((block, call)),
            Some(_) => {}
            None => {
                let unseen = flow.predecessors[block]
                    .iter()
                    .filter(|&&before| seen.insert(before));
                work.extend(unseen.map(|&before| (before, function.blocks[before].calls.len())));
            }
        }
    }
    found
}

impl<'t> Reader<'t> {
    fn read_function(&mut self, function: &Function<'t>) {
        let flow = Flow::new(function);
        for &block in &flow.order {
            for (place, call) in function.blocks[block].calls.iter().enumerate() {
                let is_launch = |call: &Call| {
                    call.callee == START
                        || self.symbols.kernels.contains_key(call.callee)
                        || function.is_register(call.callee)
                };
                if !is_launch(call) {
                    continue;
                }
                let found = configurations(function, &flow, (block, place), &is_launch);
                if let (Some(&kernel), []) = (self.symbols.kernels.get(call.callee), &found[..]) {
                    self.launches[kernel].is_incomplete = true;
                }
                for configuration in found {
                    if self
                        .read_site(function, &flow, (block, place), configuration)
                        .is_none()
                    {
                        self.has_unknown_kernel = true;
                    }
                }
            }
        }
    }

    /// `None` if it may start a kernel that could not be told.
    fn read_site(
        &mut self,
        function: &Function<'t>,
        flow: &Flow,
        (block, place): (usize, usize),
        (configured_in, configuration): Configuration<'_, 't>,
    ) -> Option<()> {
        let call = &function.blocks[block].calls[place];
        let [file, line, shape @ ..] = &configuration.arguments[..] else {
            return None;
        };
        let (callee, arguments) = match call.callee {
            START => call.arguments.split_first()?,
            _ => (&call.callee, &call.arguments[..]),
        };
        let mut slice = Slice::new(function, flow, &self.symbols, block);
        let callee = slice.operand(callee);
        let operands = shape.iter().chain(arguments);
        let parts: Vec<Expr> = operands.map(|word| slice.operand(word)).collect();
        let mut conditions = Vec::new();
        slice.add_conditions(block, &mut conditions);
        slice.add_conditions(configured_in, &mut conditions);
        let graph = Arc::new(slice.finish(place));

        let extents = parts.get(Part::Block(0).index()..=Part::Block(2).index())?;
        let mut is_told = true;
        let trips = each_trip(&graph, conditions);
        for case in trips
            .into_iter()
            .flat_map(|trip| cases(&graph, &[callee], trip))
        {
            let equalities = Knowledge::new(&graph, &case).equalities();
            let address = graph.evaluate(callee, &[], &equalities);
            let number = address.and_then(|address| usize::try_from(address - FIRST_KERNEL).ok());
            let Some(launches) = number.and_then(|number| self.launches.get_mut(number)) else {
                is_told &= address == Some(0);
                continue;
            };
            for case in cases(&graph, extents, case) {
                let mut launch = Launch::new(graph.clone(), &parts, &case);
                (launch.file, launch.line) = (unquoted(file), line.parse().unwrap_or(0));
                launch.argument_count = (call.callee != START).then_some(arguments.len());
                launches.read.push(launch);
            }
        }
        is_told.then_some(())
    }

    /// A kernel may have further launches if its address is returned or given to another file's function, or is taken at
    /// all while some launch's kernel is unknown.
    fn find_escapes(&mut self, dump: &str) {
        for statement in statements(dump) {
            let value = statement
                .split_once(" = ")
                .map_or(statement, |(_, value)| value);
            let callee = Call::parse(value.trim_end_matches(';')).map(|call| call.callee);
            let is_foreign = callee.is_some_and(|callee| {
                !self.symbols.defined.contains(callee)
                    && !callee.starts_with("cuda")
                    && callee != START
            });
            if self.has_unknown_kernel || is_foreign || value.starts_with("return") {
                let taken = words(value).filter(|&word| Some(word) != callee);
                for &kernel in taken.filter_map(|word| self.symbols.kernels.get(word)) {
                    self.launches[kernel].is_incomplete = true;
                }
            }
        }
    }
}

/// The test of a choice on which an expression still depends.
fn open_choice(graph: &Graph, expr: Expr, equalities: &[(Expr, i128)]) -> Option<Expr> {
    if graph.evaluate(expr, &[], equalities).is_some() {
        return None;
    }
    match graph.node(expr) {
        Node::Select(test, yes, no) => match graph.evaluate(test, &[], equalities) {
            Some(holds) => open_choice(graph, if holds != 0 { yes } else { no }, equalities),
            None => Some(test),
        },
        Node::Unary(_, operand) => open_choice(graph, operand, equalities),
        Node::Binary(_, left, right) => match graph.evaluate(left, &[], equalities) {
            Some(_) => open_choice(graph, right, equalities),
            None => open_choice(graph, left, equalities),
        },
        _ => None,
    }
}

/// Splits a launch by the choices in some expressions, as in `n < 512 ? 64 : 256`, and drops cases that cannot happen.
fn cases(graph: &Graph, wanted: &[Expr], conditions: Vec<Condition>) -> Vec<Vec<Condition>> {
    let (mut open, mut done, mut splits) = (vec![conditions], Vec::new(), 0);
    while let Some(case) = open.pop() {
        let mut knowledge = Knowledge::new(graph, &case);
        if knowledge.is_contradictory() {
            continue;
        }
        let equalities = knowledge.equalities();
        let test = wanted
            .iter()
            .find_map(|&expr| open_choice(graph, expr, &equalities));
        let Some(test) = test.filter(|_| splits < MAX_CASES) else {
            done.push(case);
            continue;
        };
        splits += 1;
        for holds in [false, true] {
            let mut narrower = case.clone();
            narrower.push((test, holds));
            graph.add_conjuncts((test, holds), &mut narrower);
            open.push(narrower);
        }
    }
    done
}

/// The cases of a loop's trips, if it is sure to end soon.
fn trips_of(graph: &Graph, around: &Loop, conditions: &[Condition]) -> Option<Vec<Vec<Condition>>> {
    let mut trips = Vec::new();
    for &test in &around.trip_tests {
        let case = [conditions, &[(test, true)]].concat();
        let on_trip = [(around.trip?, trips.len() as i128 + 1)];
        let earlier = Knowledge::new(graph, conditions).equalities();
        let is_input = |(expr, _): &(Expr, i128)| matches!(graph.node(*expr), Node::Unknown { .. });
        let inputs: Vec<_> = earlier
            .into_iter()
            .filter(is_input)
            .chain(on_trip)
            .collect();
        let fails = |&(test, holds): &Condition| {
            graph
                .evaluate(test, &[], &inputs)
                .is_some_and(|value| (value != 0) != holds)
        };
        trips.push(Some(case).filter(|_| !conditions.iter().any(fails)));
        if around.repeats.iter().any(fails) {
            return Some(trips.into_iter().flatten().collect());
        }
    }
    None
}

/// Splits a launch in a counted loop, as in `for (int b = 32; b <= 256; b *= 2)`, into one for each trip.
fn each_trip(graph: &Graph, conditions: Vec<Condition>) -> Vec<Vec<Condition>> {
    let mut loops: Vec<_> = graph.loops.iter().collect();
    loops.sort_by_key(|(header, _)| **header);
    let mut all = vec![conditions];
    for (_, around) in loops {
        let split =
            |case: &Vec<Condition>| trips_of(graph, around, case).unwrap_or(vec![case.clone()]);
        let finer: Vec<_> = all.iter().flat_map(split).collect();
        if finer.len() <= MAX_CASES {
            all = finer;
        }
    }
    all
}

/// GCC prints a byte that is not ASCII as `\xNN`.
fn unquoted(literal: &str) -> String {
    let text = literal
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    let (mut bytes, mut rest) = (Vec::new(), text.unwrap_or_default());
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let digits = escape.strip_prefix('x').and_then(|digits| digits.get(..2));
        let code = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.extend(code.or(escape.bytes().next()));
        rest = escape
            .get(if code.is_some() { 3 } else { 1 }..)
            .unwrap_or_default();
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into()
}
