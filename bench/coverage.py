#!/usr/bin/env python3
"""Print how much of a code base a check settled.

Usage: syncwise check DATABASE --format json | coverage.py
"""

import collections
import json
import statistics
import sys


def print_share(name: str, outcomes: list[tuple[str, bool]]) -> None:
    """Each outcome is a kernel's file, and whether that kernel counts."""
    by_file = collections.defaultdict(list)
    for file, counts in outcomes:
        by_file[file].append(counts)
    if by_file:
        share = statistics.mean(counts for _, counts in outcomes)
        over_files = statistics.mean(map(statistics.mean, by_file.values()))
        print(f"{name}: {share:.1%} of {len(outcomes)}, and {over_files:.1%} over files")


def main() -> None:
    report = json.load(sys.stdin)
    kernels = report["kernels"]
    # A finding stands for every instance that is unproven at its site.
    sites = tuple(
        f"{at['file']}:{at['line']}:" for at in (f["locations"][0] for f in report["findings"] if f["witness"])
    )
    print(
        f"{len(kernels)} kernels, {len(report['skipped'])} skipped, {sum(k['sync_sites'] > 0 for k in kernels)} synchronise"
    )
    synchronising = [k for k in kernels if k["sync_sites"]]
    print_share("proved", [(k["file"], k["verdict"] == "proved") for k in synchronising])
    print_share(
        "proved or with a witnessed finding",
        [(k["file"], k["verdict"] != "unproven" or (k["reason"] or "").startswith(sites)) for k in synchronising],
    )
    sharing = [k for k in kernels if k["search"] and k["search"]["shared_accesses"]]
    for space, users in (("shared", sharing), ("global", kernels)):
        for verdict in ("proved", "conditional"):
            print_share(f"{space} races {verdict}", [(k["file"], k["races"][space] == verdict) for k in users])
    print(f"simulated to the end: {sum(bool(k['search'] and k['search']['finished']) for k in kernels)}")
    print(dict(collections.Counter(finding["severity"] for finding in report["findings"])))
    reasons = collections.Counter(kernel["reason"] for kernel in kernels if kernel["reason"])
    for reason, count in reasons.most_common(15):
        print(f"{count:6} unproven: {reason}")


if __name__ == "__main__":
    main()
