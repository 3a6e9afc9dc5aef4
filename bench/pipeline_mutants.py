#!/usr/bin/env python3
"""Break the protocols of pipelined kernels, and count how often `check` notices. No witnessed mutant may be proved.

It edits PTX, as `nvcc -ptx -lineinfo -Xcicc -O0` writes it. syncwise must be on PATH.
A mutant is witnessed if it has a finding with a witness that the original lacks. It counts as proved if the proof alone,
with no search, covers the rule of such a finding. The proof assumes that tensor maps fit their barriers, so a
witness that rests on guessed maps is counted apart.
"""

import argparse
import collections
import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Report = dict[str, Any]
WAIT = r"mbarrier\.(?:try|test)_wait\.parity\S*\s+(%?\w+),\s*(\[[^\]]*\]),\s*([^,;]+)([^;]*);"
ARRIVAL = r"mbarrier\.arrive(?![.\w]*expect_tx)\S*\s+_,\s*(\[[^\]]*\]);"
CONVERGENCE = {"divergent-barrier", "skipped-barrier", "barrier-mismatch", "warp-mask", "deadlock"}


def rewrite(pattern: str, replacement: str) -> Callable[[str], Iterator[str]]:
    def mutants(text: str) -> Iterator[str]:
        for found in re.finditer(pattern, text):
            yield text[: found.start()] + found.expand(replacement) + text[found.end() :]

    return mutants


def change_operand(before: str, operation: str) -> Callable[[str], Iterator[str]]:
    """Passes the operand that follows `before` through an operation."""
    pattern = rf"(?m)^(\s*(?:@!?%?\w+\s+)?)({before}\s*)([^,;]+)([^;]*;)"
    return rewrite(pattern, "{ .reg .b32 mutated; " + operation.replace("X", r"\3") + r"; \1\2mutated\4 }")


def release_early(text: str) -> Iterator[str]:
    """Moves an arrival up to the end of the last wait before it, with the arithmetic that gives its address."""
    for arrival in re.finditer(ARRIVAL, text):
        waits = list(re.finditer(WAIT, text[: arrival.start()]))
        place = text.find("// end inline asm", waits[-1].end()) if waits else -1
        if not 0 <= place < arrival.start() or ".entry" in text[place : arrival.start()]:
            continue
        between, moved = text[place : arrival.start()], [arrival[0]]
        for line in reversed(between.split("\n")):
            defined = re.match(r"\s*(?:add|shl|mul|mad|mov|cvt|and)\S*\s+(%\w+),", line)
            if defined and re.search(re.escape(defined[1]) + r"\b", " ".join(moved)):
                moved.insert(0, line)
        if re.search(r"^\s*(?:ld|st|wgmma|ldmatrix|tcgen05\.ld)\b", between, re.MULTILINE):
            # An arrival that ends a branch after `elect.sync` is made by one lane.
            if "elect.sync" in "\n".join(between.split("\n")[-40:]):
                moved[-1] = f"{{ .reg .pred leads; elect.sync _|leads, -1; @leads {arrival[0]} }}"
            yield "\n".join([text[:place], *moved, between + text[arrival.end() :]])


KINDS = {
    "wait removed": rewrite(WAIT, r"setp.eq.u32 \1, 0, 0;"),
    "parity flipped": change_operand(
        r"mbarrier\.(?:try|test)_wait\.parity\S*\s+%?\w+,\s*\[[^\]]*\],", "xor.b32 mutated, X, 1"
    ),
    "count changed": change_operand(r"mbarrier\.init\S*\s+\[[^\]]*\],", "add.u32 mutated, X, 1"),
    "byte count changed": change_operand(
        r"mbarrier\.arrive\.expect_tx\S*\s+_,\s*\[[^\]]*\],", "add.u32 mutated, X, 16"
    ),
    "slot released early": release_early,
    "fence removed": rewrite(r"fence\.proxy\.async[^;]*;", ""),
}


def check(path: Path, *words: str) -> Report:
    command = ["syncwise", "check", str(path), "--format", "json", *words]
    report = dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout))
    if report["skipped"]:
        sys.exit(f"{path}: {report['skipped']}")
    return report


def witnessed(report: Report) -> set[tuple[str, int, bool]]:
    """The rule and line of each finding with a witness, and whether it needs guessed tensor maps."""
    findings = [finding for finding in report["findings"] if finding["witness"]]
    return {(one["rule"], one["locations"][0]["line"], "the tensor maps" in one["guesses"]) for one in findings}


def proved_rules(report: Report) -> set[str]:
    rules = CONVERGENCE if all(kernel["verdict"] == "proved" for kernel in report["kernels"]) else set()
    for space in ("shared", "global"):
        if all(kernel["races"][space] == "proved" for kernel in report["kernels"]):
            rules = rules | {f"{space}-race"}
    return rules


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.ptx")
    parser.add_argument("--each", type=int, default=1, help="mutants of each kind for each file")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--only-proved", action="store_true", help="search only the mutants that are proved")
    options = parser.parse_args()
    totals: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mutant.ptx")
        for file in options.files:
            text, known = file.read_text(), witnessed(check(file))
            for kind, mutate in KINDS.items():
                mutants = list(enumerate(mutate(text)))
                random.Random(f"{options.seed} {file.name} {kind}").shuffle(mutants)
                for number, mutant in mutants[: options.each]:
                    path.write_text(mutant)
                    proved = proved_rules(check(path, "--no-search"))
                    is_searched = proved >= CONVERGENCE or not options.only_proved
                    news = witnessed(check(path)) - known if is_searched else set()
                    found = {rule for rule, _, _ in news}
                    certain = {rule for rule, _, needs_maps in news if not needs_maps}
                    outcomes = {
                        "mutants": True,
                        "protocol proved": proved >= CONVERGENCE,
                        "searched": is_searched,
                        "witnessed": bool(found),
                        "witnessed and proved": bool(certain & proved),
                        "proved for other tensor maps": bool((found - certain) & proved),
                    }
                    for total in (totals[kind], totals["all"]):
                        total.update({name: int(holds) for name, holds in outcomes.items()})
                    print(
                        f"{file.name}: {kind} #{number}: witnessed {sorted(found)}, proved {bool(proved >= CONVERGENCE)}",
                        flush=True,
                    )
    for kind in [*KINDS, "all"]:
        print(f"{kind}: " + ", ".join(f"{count} {name}" for name, count in totals[kind].items()))
    return int(totals["all"]["witnessed and proved"] > 0)


if __name__ == "__main__":
    sys.exit(main())
