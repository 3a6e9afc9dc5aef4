#!/usr/bin/env python3
"""Print how much of a code base a check settled.

Usage: syncwise check DATABASE --format json | coverage.py
"""

import collections
import json
import statistics
import sys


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
    for name, verdicts in (("proved", {"proved"}), ("proved or with a witnessed finding", {"proved", "fault"})):
        by_file = collections.defaultdict(list)
        for kernel in filter(lambda kernel: kernel["sync_sites"], kernels):
            is_found = "fault" in verdicts and (kernel["reason"] or "").startswith(sites)
            by_file[kernel["file"]].append(kernel["verdict"] in verdicts or is_found)
        share = statistics.mean(settled for file in by_file.values() for settled in file)
        print(
            f"{name}: {share:.1%} of those, and {statistics.mean(map(statistics.mean, by_file.values())):.1%} over files"
        )
    print(f"simulated to the end: {sum(bool(k['search'] and k['search']['finished']) for k in kernels)}")
    print(dict(collections.Counter(finding["severity"] for finding in report["findings"])))
    reasons = collections.Counter(kernel["reason"] for kernel in kernels if kernel["reason"])
    for reason, count in reasons.most_common(15):
        print(f"{count:6} unproven: {reason}")


if __name__ == "__main__":
    main()
