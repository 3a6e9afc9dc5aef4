#!/usr/bin/env python3
"""Write the repaired form of each faulty case that `fix --unsafe` leaves clean, for record_gpu.py to run.

Usage: record_repairs.py DIR   (with syncwise on PATH)
"""

import re
import subprocess
import sys
from pathlib import Path

CASES = Path(__file__).resolve().parent.parent / "crates/syncwise/tests/cases"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for case in sorted(CASES.glob("*/*.bad.cu")):
        copy, text = Path(sys.argv[1], case.relative_to(CASES)), case.read_text()
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)
        block = re.findall(r"block=(\S+)", text)[0]
        done = subprocess.run(["syncwise", "fix", copy, "--block", block, "--write", "--unsafe"], capture_output=True)
        if copy.read_text() == text or b"no repair" in done.stderr:
            copy.unlink()


if __name__ == "__main__":
    main()
