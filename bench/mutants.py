#!/usr/bin/env python3
"""Break each barrier and collective of the core corpus in turn, and count how often `check` notices.

Usage: mutants.py CORPUS [REGEX]   (with syncwise on PATH; REGEX picks mutants by `KIND FILE:LINE`)

split    only even lanes make the call. No kernel that runs it may be proved, and a barrier should get a witness.
removed  the barrier is gone. It should get a witnessed race, unless the proof shows that nothing needs it.
         No kernel with such a race may be proved free of it.
"""

import collections
import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BARRIER = "__syncthreads()"
CALL = re.compile(r"__(?:syncthreads|syncwarp|\w+_sync)\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
Site = tuple[str, int]


@dataclass
class Use:
    """The first file that reaches a site, and those of its kernels that do."""

    unit: str
    kernels: set[str] = field(default_factory=set)
    is_needless: bool = True


def report(root: Path, *words: str) -> dict[str, Any]:
    command = ["syncwise", *words, "-p", "compile_commands.json", "--format", "json"]
    return dict(json.loads(subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=False).stdout))


def witnessed_races(found: dict[str, Any]) -> dict[tuple[Site, ...], dict[str, Any]]:
    races = [finding for finding in found["findings"] if finding["witness"] and finding["rule"].endswith("race")]
    return {tuple((at["file"], at["line"]) for at in race["locations"]): race for race in races}


def sites_of(root: Path) -> dict[Site, Use]:
    """Each site that some thread can reach."""
    sites: dict[Site, Use] = {}
    for kernel in report(root, "check", "--no-search")["kernels"]:
        if kernel["sync_sites"] and not kernel["toolkit"]:
            own = report(root, "explain", kernel["file"], "--kernel", kernel["name"], "--no-search", "--no-copies")
            live = {(line["file"], line["line"]) for line in own["lines"]}
            for barrier in own["barriers"]:
                site = (barrier["file"], barrier["line"])
                if site in live and (use := sites.setdefault(site, Use(kernel["file"]))).unit == kernel["file"]:
                    use.kernels.add(kernel["name"])
                    use.is_needless &= (barrier["need"] or "").startswith("no pair")
    return sites


@contextlib.contextmanager
def mutated(root: Path, site: Site, call: str, replacement: str) -> Iterator[None]:
    path = root / site[0]
    lines = path.read_text().split("\n")
    changed = lines[site[1] - 1].replace(call, replacement, 1)
    path.write_text("\n".join([*lines[: site[1] - 1], changed, *lines[site[1] :]]))
    yield
    path.write_text("\n".join(lines))


def check(root: Path, use: Use, *words: str) -> dict[str, Any]:
    found = report(root, "check", use.unit, *words)
    if found["skipped"]:
        sys.exit(str(found["skipped"]))
    return found


def judge_split(root: Path, site: Site, use: Use, call: str) -> dict[str, bool]:
    with mutated(root, site, call, f"(threadIdx.x % 2 ? decltype({call})() : {call})"):
        split = check(root, use, *([] if call == BARRIER else ["--no-search"]))
    verdicts = {kernel["verdict"] for kernel in split["kernels"] if kernel["name"] in use.kernels}
    results = {"not proved": bool(verdicts) and "proved" not in verdicts}
    if call == BARRIER:
        places = [at for finding in split["findings"] if finding["witness"] for at in finding["locations"]]
        results["witnessed"] = any((at["file"], at["line"]) == site for at in places)
    return results


def judge_removed(root: Path, site: Site, use: Use, call: str) -> dict[str, bool]:
    if call != BARRIER:
        return {}
    known = witnessed_races(check(root, use))
    with mutated(root, site, call, "void()"):
        races = [race for places, race in witnessed_races(check(root, use)).items() if places not in known]
        # The search would turn a wrong `proved` into `fault`.
        proofs = {kernel["name"]: kernel["races"] for kernel in check(root, use, "--no-search")["kernels"]}
    results = {"witnessed or needless": bool(races) or use.is_needless}
    if races:
        verdicts = [proofs[name][race["rule"].removesuffix("-race")] for race in races for name in race["kernels"]]
        results["witnessed, and not proved"] = "proved" not in verdicts
    return results


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    corpus, totals = Path(sys.argv[1]).resolve(), collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        others = shutil.ignore_patterns("pipelines", "lightgbm")
        root = Path(shutil.copytree(corpus, Path(folder, "corpus"), ignore=others))
        database = root / "compile_commands.json"
        database.write_text(database.read_text().replace(str(corpus), str(root)))
        for site, use in sorted(sites_of(root).items()):
            call = CALL.search((root / site[0]).read_text().split("\n")[site[1] - 1])
            for kind, judge in (("split", judge_split), ("removed", judge_removed)):
                mutant = f"{kind} {site[0]}:{site[1]}"
                if call and re.search("".join(sys.argv[2:]), mutant):
                    for name, holds in judge(root, site, use, call[0]).items():
                        totals[f"{kind}, {name}"].append(holds)
                        if not holds:
                            print(f"{mutant}: misses `{name}`", flush=True)
    for name, results in totals.items():
        print(f"{name}: {sum(results)} of {len(results)}, {sum(results) / len(results):.0%}")


if __name__ == "__main__":
    main()
