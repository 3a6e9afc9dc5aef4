#!/usr/bin/env python3
"""Compare the CPU time of one repair, from an empty cache, with that of compiling the file.

Usage: bench/repair.py SYNCWISE NVCC FILE...
"""

import os
import resource
import subprocess
import sys
import tempfile


def cpu_seconds(*words: str) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run(words, env=os.environ | {"SYNCWISE_CACHE": cache}, capture_output=True, check=True)
    return spent() - before


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    syncwise, nvcc, *files = sys.argv[1:]
    for file in files:
        compiling = cpu_seconds(nvcc, "-c", "-arch=sm_90", file, "-o", os.devnull)
        repairing = cpu_seconds(syncwise, "fix", file, "--nvcc", nvcc)
        print(f"{file}: nvcc {compiling:.2f} s, fix {repairing:.2f} s, ratio {repairing / compiling:.1f}")


if __name__ == "__main__":
    main()
