#!/usr/bin/env python3
"""Break each barrier and collective of the core corpus in turn, and count how often `check` notices.

Usage: mutants.py CORPUS [REGEX]   (with syncwise on PATH; REGEX picks sites by FILE:LINE)

split    only even lanes make the call. No kernel that runs it may be proved, and a barrier should get a witness.
removed  the barrier is gone. It should get a witnessed race, unless nothing needed it.
"""

import collections
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BARRIER = "__syncthreads()"
CALL = re.compile(r"__(?:syncthreads|syncwarp|\w+_sync)\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
Site = tuple[str, int]


def report(root: Path, *words: str) -> dict[str, Any]:
    command = ["syncwise", *words, "-p", "compile_commands.json", "--format", "json"]
    return dict(json.loads(subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=False).stdout))


def witnessed(found: dict[str, Any], rules: str) -> set[Site]:
    findings = [finding for finding in found["findings"] if finding["witness"] and re.search(rules, finding["rule"])]
    return {(at["file"], at["line"]) for finding in findings for at in finding["locations"][:1]}


def sites_of(root: Path) -> dict[Site, tuple[str, set[str]]]:
    """Each site that some thread can reach, with the first file that has it and that file's kernels that do."""
    sites: dict[Site, tuple[str, set[str]]] = {}
    for kernel in report(root, "check", "--no-search")["kernels"]:
        if kernel["sync_sites"] and not kernel["toolkit"]:
            own = report(root, "explain", kernel["file"], "--kernel", kernel["name"], "--no-search", "--no-copies")
            live = {(line["file"], line["line"]) for line in own["lines"]}
            for site in live & {(barrier["file"], barrier["line"]) for barrier in own["barriers"]}:
                unit, names = sites.setdefault(site, (kernel["file"], set()))
                names.update([kernel["name"]] if unit == kernel["file"] else [])
    return sites


def judge(root: Path, site: Site, unit: str, kernels: set[str]) -> dict[str, bool]:
    path = root / site[0]
    lines = path.read_text().split("\n")
    call = CALL.search(lines[site[1] - 1])
    if not call:
        return {}

    def mutant(text: str, *words: str) -> dict[str, Any]:
        changed = lines[site[1] - 1].replace(call[0], text, 1)
        path.write_text("\n".join([*lines[: site[1] - 1], changed, *lines[site[1] :]]))
        found = report(root, "check", unit, *words)
        path.write_text("\n".join(lines))
        if found["skipped"]:
            sys.exit(f"{site}: {found['skipped']}")
        return found

    is_barrier = call[0] == BARRIER
    split = mutant(f"(threadIdx.x % 2 ? decltype({call[0]})() : {call[0]})", *([] if is_barrier else ["--no-search"]))
    verdicts = {kernel["verdict"] for kernel in split["kernels"] if kernel["name"] in kernels}
    results = {"split, not proved": bool(verdicts) and "proved" not in verdicts}
    if is_barrier:
        named = [f for f in split["findings"] if f["witness"]]
        results["split, witnessed"] = any((at["file"], at["line"]) == site for f in named for at in f["locations"])
        known = witnessed(report(root, "check", unit), "race")
        results["removed, race witnessed"] = bool(witnessed(mutant("void()"), "race") - known)
    return results


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    corpus, totals = Path(sys.argv[1]).resolve(), collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(shutil.copytree(corpus, Path(folder, "corpus")))
        database = root / "compile_commands.json"
        database.write_text(database.read_text().replace(str(corpus), str(root)))
        for site, (unit, kernels) in sorted(sites_of(root).items()):
            if re.search("".join(sys.argv[2:]), place := f"{site[0]}:{site[1]}"):
                for name, holds in judge(root, site, unit, kernels).items():
                    totals[name].append(holds)
                    if not holds:
                        print(f"{place}: misses `{name}`", flush=True)
    for name, results in totals.items():
        print(f"{name}: {sum(results)} of {len(results)}, {sum(results) / len(results):.0%}")


if __name__ == "__main__":
    main()
