#!/usr/bin/env python3
"""Write the repaired form of each faulty case that `fix --unsafe` leaves clean, for record_gpu.py to run.

Usage: record_repairs.py DIR   (with syncwise on PATH)
"""

import re
import subprocess
import sys
from pathlib import Path

CASES = Path(__file__).resolve().parent.parent / "crates/syncwise/tests/cases"


def syncwise(*words: str | Path) -> str:
    return subprocess.run(["syncwise", *words], capture_output=True, text=True, check=False).stdout


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for case in sorted(CASES.glob("*/*.bad.cu")):
        copy, text = Path(sys.argv[1], case.relative_to(CASES)), case.read_text()
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)
        grid, block, args = re.findall(r"grid=(\S+) block=(\S+) args=(\S+)", text)[0]
        words = [f"--arg={arg.replace('buf', 'zeros:1048576')}" for arg in args.split(",")]
        syncwise("fix", copy, "--block", block, "--write", "--unsafe")
        if "(0 errors, 0 warnings)" not in syncwise("run", copy, "--grid", grid, "--block", block, *words):
            copy.unlink()


if __name__ == "__main__":
    main()
