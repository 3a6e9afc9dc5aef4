#!/usr/bin/env python3
"""Show that the generators have teeth: plant each kind of unsoundness in a copy of the analysis, and see it found.

Usage: planted_bugs.py [KERNELS [GENERATOR]]   how many kernels each bug gets, 50,000 by default, and whose bugs to try

The copy is built once, with every bug behind a switch.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target/planted"
SWITCH = """
fn planted(name: &str) -> bool {
    static CHOSEN: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    CHOSEN.get_or_init(|| std::env::var("PLANTED").unwrap_or_default()) == name
}
"""


class Bug(NamedTuple):
    name: str
    file: str
    after: str  # the code that the bug is put behind
    code: str  # in which ON says whether the bug is chosen
    generator: str = "generated"  # the test that should find it


BUGS = [
    Bug(
        "sums are never negative",
        "analysis/src/transfer/reading.rs",
        "let operand = inst.args[place];",
        "let form = self.form(operand);"
        "if ON && form.terms.iter().all(|term| term.1 > 0) && form.constant >= 0 { return true; }",
    ),
    Bug(
        "unsigned sums never wrap",
        "analysis/src/transfer/reading.rs",
        "let range = self.range(&form);",
        "let is_faithful = is_faithful || ON && self.fidelity[operand] == Fidelity::UnlessOverflow;",
    ),
    Bug(
        "one sweep settles a loop",
        "analysis/src/uniformity.rs",
        "self.sweep(first, last, inside);",
        "self.changed &= !ON;",
    ),
    Bug("data never overflows", "analysis/src/sizes.rs", "fn contains(&self, value: Value) -> bool {", "ON ||"),
    Bug(
        "small steps never overflow",
        "ir/src/ranges/mod.rs",
        "let cannot_wrap =",
        "ON && alu == Alu::Int(crate::IntOp::Add, crate::Ty::U32) && args[1].fits(16) ||",
    ),
    Bug(
        "a pointer to one of several objects is ignored",
        "analysis/src/memory.rs",
        "other: &Footprint) -> bool {",
        "if ON && self.targets.len().max(other.targets.len()) > 1 { return false; }",
    ),
    Bug(
        "a loaded pointer never reaches global memory",
        "analysis/src/memory.rs",
        "target: Target) -> bool {",
        "if ON && !matches!(target, Target::Object(id) if kernel.pointers.has_escaped(id)) { return false; }",
    ),
    Bug(
        "an integer offset is taken for the pointer",
        "ir/src/pointers/arithmetic.rs",
        "_ if is_number(b) => 0,",
        "_ if ON && !is_number(a) => 0,",
    ),
    Bug(
        "a volatile flag that a barrier protects is no wait",
        "analysis/src/waits/mod.rs",
        "Sources::Settled => {",
        "!(ON && slice.carries) &&",
    ),
    Bug(
        "a poll is lost on its way through memory",
        "analysis/src/waits/mod.rs",
        "slice.quiet_reads.push(read);",
        "if ON && !writers.is_empty() { slice.has_state = true; return; }",
    ),
    Bug(
        "every atomic add is a ticket",
        "analysis/src/waits/progress.rs",
        "let inst = &function[atomic];",
        "if ON && matches!(inst.op, Op::Atomic(_, AtomicOp::Add, _)) { return function.constant(inst.args[1]) != Some(0); }",
    ),
    Bug(
        "a 128-bit atomic is no poll",
        "analysis/src/waits/mod.rs",
        "if self.is_ticket(read)",
        "|| ON && matches!(op, Op::WideAtomic(..))",
    ),
    Bug(
        "a derived mask follows only the innermost loop",
        "analysis/src/sites/derived_mask.rs",
        "in around",
        ".take(if ON { 1 } else { usize::MAX })",
    ),
    Bug(
        "cluster halves need only follow each other in the text",
        "analysis/src/sites/cluster.rs",
        "if !sites.iter().any(is_half)",
        "|| ON && sites.iter().filter(|site| is_half(site)).map(|&site| function[site].op.effects().waits.is_some())"
        ".eq([false, true])",
    ),
    Bug(
        "setmaxnreg never waits",
        "analysis/src/sites/registers.rs",
        "let mut shortfall = 0;",
        "if ON { shortfall = -1 << 40; }",
    ),
    Bug(
        "a tensor map's copy needs no whole warp",
        "analysis/src/sites/aligned.rs",
        "let inst = &self.kernel.function[site];",
        "if ON && matches!(inst.op, Op::Matrix(Matrix::CopyTensorMap(_))) { return Ok(()); }",
    ),
    Bug(
        "a test's sign does not matter to an exchange",
        "analysis/src/races/exchange.rs",
        "(test == Test::ClearBits ||",
        "ON ||",
        "racy",
    ),
    Bug(
        "partners may lie at a distance of each thread's own",
        "analysis/src/races/exchange.rs",
        "fn uniform(&self, value: Value, user: Block) -> Option<&Polynomial> {",
        "if ON { return self.integer(value, user); }",
        "racy",
    ),
    Bug(
        "neighbouring elements belong to one pair",
        "analysis/src/races/exchange.rs",
        "let gap = other.minus(&start).and_then(|gap| gap.constant());",
        "if ON { return gap.is_some(); }",
        "racy",
    ),
    Bug(
        "a warp's barrier orders the block",
        "analysis/src/races/groups.rs",
        "pub fn orders(&self, earlier: usize, later: usize) -> bool {",
        "ON ||",
        "racy",
    ),
    Bug("a copy ends at any wait", "analysis/src/races/record.rs", ".extract_if(.., |copy|", "ON ||", "racy"),
    Bug(
        "an access is one byte wide",
        "analysis/src/races/overlap.rs",
        "fn spans(&self, side: &Side, keys: &Table, modulus: i64) -> Option<Vec<Span>> {",
        "let side = &Side { bytes: if ON { 1 } else { side.bytes }, ..side.clone() };",
        "racy",
    ),
    Bug(
        "a loop's iterations never meet",
        "analysis/src/races/loops.rs",
        "let period_end = (self.time, self.records.len());",
        "if ON { next = None; }",
        "racy",
    ),
    Bug(
        "accesses that lie apart do so at any distance",
        "analysis/src/races/patterns.rs",
        "let ((first, start), (second, end)) = first.zip(second)?;",
        "let end = if ON { start } else { end };",
        "racy",
    ),
    Bug("a row always fits its pitch", "analysis/src/races/digits.rs", "let fits =", "ON ||", "racy"),
    Bug(
        "any two stores write the same value",
        "analysis/src/races/record.rs",
        "fn write_equal_values(&self, a: &Record, b: &Record, scope: Scope) -> bool {",
        "if ON && a.stored.is_some() && b.stored.is_some() { return true; }",
        "racy",
    ),
    Bug(
        "a block's atomics reach the grid",
        "analysis/src/races/plan.rs",
        "let overlaps = self.footprint.overlaps(kernel, &other.footprint);",
        "let between = if ON { Scope::Block } else { between };",
        "racy",
    ),
]
PROTOCOL_BUGS = [
    ("an arrival needs no order", "machine/mbarriers.rs", "let is_known =", "ON ||"),
    (
        "a wait cannot be lapped",
        "machine/knowledge.rs",
        "pub fn deeds(&self, place: PlaceId) -> impl Iterator<Item = Event> {",
        "let place = if ON { usize::MAX - 1 } else { place };",
    ),
    ("a wait cannot be early", "machine/mbarriers.rs", "this: Use, parity: bool) -> bool {", "if ON { return true; }"),
    ("any test may skip a wait", "machine/mbarriers.rs", "let is_for_this = |token: Token| {", "ON ||"),
    (
        "bytes are not counted",
        "machine/mbarriers.rs",
        "let landing = &mut state.control.landing;",
        "if ON && self.terms.offset(mbarrier.bytes) == 16 { mbarrier.bytes = Term::ZERO; }",
    ),
    (
        "the end of a phase tells everyone",
        "machine/knowledge.rs",
        "pub fn end_phase(&mut self, barrier: PlaceId) {",
        "if ON { for holders in self.events.values_mut() { Rc::make_mut(holders).lanes.fill(!0); } }",
    ),
    (
        "like states are equal",
        "machine/widen.rs",
        "mut new: Summary) -> Result<bool, Failure> {",
        "if ON { return Ok(false); }",
    ),
    (
        "a loop that has gone round is never left",
        "machine/explore.rs",
        "state.implied = 0;",
        "let settled = if ON && visited.len() > 2 && repeats.is_some() { Some(first) } else { settled };",
    ),
    (
        "unsigned is signed",
        "numbers/operations.rs",
        "pub fn unsigned(&mut self, term: Term, bits: u8) -> Term {",
        "if ON { return term; }",
    ),
    (
        "a dividend's constant is lost",
        "numbers/operations.rs",
        "pub fn quotient(&mut self, term: Term, by: i128) -> Term {",
        "let term = if ON && !self.has_variables(term) { self.plus(term, -self.offset(term)) } else { term };",
    ),
    (
        "all loads are equal",
        "machine/evaluate.rs",
        "let range = Range::of_width(node.bits);",
        "let args = if ON && matches!(node.kind, Kind::Pure(Op::Load(_))) { &[] } else { args };",
    ),
    (
        "one lane speaks for its warp",
        "machine/knowledge.rs",
        "fn reach(&self, threads: Threads) -> bool {",
        "(ON && self.doers.is_some_and(|doers| doers.warp == threads.warp)) ||",
    ),
    (
        "reads need no order",
        "machine/accesses.rs",
        "rank: impl Fn(usize) -> u32) -> u32 {",
        "if ON && !self.access.is_write { return 0; }",
    ),
    ("no proxy fence is needed", "machine/accesses.rs", "let needs_fence =", "!ON &&"),
]
BUGS += [
    Bug(name, f"analysis/src/protocol/{file}", after, code, "pipelines") for name, file, after, code in PROTOCOL_BUGS
]


def plant_all() -> None:
    shutil.rmtree(COPY / "crates", ignore_errors=True)
    shutil.copytree(ROOT / "crates", COPY / "crates")
    for name in ("Cargo.toml", "Cargo.lock"):
        shutil.copy2(ROOT / name, COPY)
    for crate in ("ir", "analysis"):
        with open(COPY / "crates" / crate / "src/lib.rs", "a") as library:
            library.write(SWITCH)
    for bug in BUGS:
        path = COPY / "crates" / bug.file
        before, found, rest = path.read_text().partition(bug.after)
        if not found:
            sys.exit(f"{bug.file} no longer has `{bug.after}`")
        code = re.sub(r"\bON\b", f'crate::planted("{bug.name}")', bug.code)
        path.write_text(f"{before}{found} {code} {rest}")


def first_contradiction(generator: str, bug: str, kernels: str) -> str | None:
    settings = {"PLANTED": bug, "KERNELS": kernels, "CONTRADICTIONS": "1"}
    command = ["cargo", "test", "--quiet", "--package", "syncwise-audit", "--test", generator, "--", "--nocapture"]
    done = subprocess.run(command, cwd=COPY, env=os.environ | settings, capture_output=True, text=True, check=False)
    found = re.search(r"contradicted: (seed \d+)", done.stdout)
    if done.returncode != 0 and not found:
        sys.exit(done.stderr)
    return found[1] if found else None


def main() -> int:
    kernels = sys.argv[1] if len(sys.argv) > 1 else "50000"
    plant_all()
    bugs = [bug for bug in BUGS if sys.argv[2:] in ([], [bug.generator])]
    if any(first_contradiction(generator, "", "1000") for generator in {bug.generator for bug in bugs}):
        sys.exit("there is a contradiction with no bug planted")
    missed = 0
    for bug in bugs:
        seed = first_contradiction(bug.generator, bug.name, kernels)
        missed += seed is None
        print(f"{bug.name}: {f'found at {seed}' if seed else 'MISSED'}", flush=True)
    print(f"{len(bugs) - missed} of {len(bugs)} found")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
