#!/usr/bin/env python3
"""Measure what `syncwise exec` costs: its start-up, a small launch, and its memory over a million launches."""

import argparse
import os
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).with_name("launches.cu")


def measure(program: Path, launches: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds of both processes, and the peak MiB of the larger one."""
    started = time.perf_counter()
    child = subprocess.Popen([program, "exec", SOURCE, str(launches)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{program} exec {SOURCE} {launches} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("target/release/syncwise"))
    program = parser.parse_args().program
    measure(program, 1)
    start_up = min(measure(program, 1)[0] for _ in range(5))
    print(f"start-up with a warm cache: {start_up * 1e3:.0f} ms")
    for launches in (10_000, 1_000_000):
        wall, cpu, peak = measure(program, launches)
        each = f"{(wall - start_up) / launches * 1e6:.0f} µs each, {cpu / launches * 1e6:.0f} µs of CPU"
        print(f"{launches} launches: {each}, {peak:.0f} MiB at most")


if __name__ == "__main__":
    main()
