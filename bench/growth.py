#!/usr/bin/env python3
"""Check that ten times the input costs at most fifteen times as much.

Usage: growth.py [--program PATH] [SHAPE]...

Each shape is compiled beforehand, so nvcc's own growth does not count. nvcc must be on PATH.
The cost is processor time. The exit status is 1 if a shape grows faster.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

LIMIT = 15
ROOT = Path(__file__).resolve().parent.parent
Words = list[str | Path]


def repeated(text: str, count: int) -> str:
    return "".join(text.replace("@", str(number)) + "\n" for number in range(count))


def kernel(body: str) -> str:
    return f"__global__ void k(int* out, int n) {{\nint t = threadIdx.x, v = out[t];\n{body}out[t] = v;\n}}\n"


def racy_kernels(count: int) -> str:
    body = "__shared__ int s[64];\nint t = threadIdx.x;\ns[t] = t + @;\nout[t] = s[63 - t];"
    return repeated(f"__global__ void k@(int* out) {{\n{body}\n}}", count)


def divergent_kernels(count: int) -> str:
    body = "if (threadIdx.x < 16) {\n__syncthreads();\nout[threadIdx.x] = @;\n}\n__syncthreads();"
    return repeated(f"__global__ void k@(int* out) {{\n{body}\n}}", count)


def findings(count: int) -> str:
    return kernel("__shared__ int s[64];\n" + repeated("s[t] = v + t;\nv += s[63 - t] + @;\n__syncthreads();", count))


def else_ifs(count: int) -> str:
    return kernel(repeated("if (n == @) {\nv = v * 3 + @;\n__syncthreads();\n} else", count) + "v = 0;\n")


def shuffles(count: int) -> str:
    return kernel(repeated("v += __shfl_xor_sync(~0u, v, @ % 32);", count))


def exits(count: int) -> str:
    return kernel(repeated("if (n == @) return;\n__syncthreads();\nv += @;", count))


def nesting(count: int) -> str:
    return kernel(repeated("if (n > @) {\nv += @;\n__syncthreads();", count) + "}\n" * count)


def nested_loops(count: int) -> str:
    return kernel(repeated("for (int i@ = 0; i@ < n; ++i@) {\nv += i@;\n__syncthreads();", count) + "}\n" * count)


def compiled(folder: Path, source: str) -> Path:
    (folder / "k.cu").write_text(source)
    subprocess.run(["nvcc", "-w", "-ptx", "-lineinfo", "-Xcicc", "-O0", "-arch=sm_90", "k.cu"], cwd=folder, check=True)
    return folder / "k.ptx"


def from_ptx(source: Callable[[int], str], *options: str) -> Callable[[Path, int], Words]:
    return lambda folder, count: [compiled(folder, source(count)), "--no-cache", *options]


def files(folder: Path, count: int) -> Words:
    text = compiled(folder, kernel("__syncthreads();\n")).read_text()
    for number in range(count - 1):
        (folder / f"{number}.ptx").write_text(text)
    (folder / "k.cu").unlink()
    return [folder, "--no-cache", "--no-search"]


def from_source(*options: str) -> Callable[[Path, int], Words]:
    def prepare(folder: Path, count: int) -> Words:
        (folder / "k.cu").write_text(racy_kernels(count))
        return [folder / "k.cu", *options]

    return prepare


# Each with its smaller size.
SHAPES: dict[str, tuple[Callable[[Path, int], Words], int]] = {
    "racy-kernels": (from_ptx(racy_kernels), 30),
    "divergent-kernels": (from_ptx(divergent_kernels), 30),
    "findings": (from_ptx(findings), 30),
    "else-ifs": (from_ptx(else_ifs), 30),
    "shuffles": (from_ptx(shuffles), 60),
    "exits": (from_ptx(exits), 100),
    "nesting": (from_ptx(nesting), 18),
    # The kernel's own work grows exponentially, so a search would only measure its budget.
    "nested-loops": (from_ptx(nested_loops, "--no-search"), 10),
    "files": (files, 1000),
    # These two include nvcc.
    "racy-source": (from_source("--no-cache"), 30),
    "sarif": (from_source("--no-cache", "--format=sarif"), 4),
    "sarif-again": (from_source("--format=sarif"), 4),
}


def seconds(words: Words) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode not in (0, 1):
        sys.exit(f"failed: {words}\n{done.stdout[-500:]}{done.stderr}")
    return spent() - before


def cost(program: Path, prepare: Callable[[Path, int], Words], count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words: Words = [program, "check", *prepare(Path(folder), count), "--block=64", "-j1"]
        return min(seconds(words) for _ in range(2))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--program", type=Path)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    options = parser.parse_args()
    if not options.program:
        subprocess.run(["cargo", "build", "-q", "--release"], cwd=ROOT, check=True)
    program, ratios = options.program or ROOT / "target/release/syncwise", []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SYNCWISE_CACHE"] = cache
        for name in options.shapes:
            prepare, count = SHAPES[name]
            small, large = (cost(program, prepare, size) for size in (count, 10 * count))
            ratios.append(large / small)
            print(
                f"{name:18} {count:5}: {small:6.3f} s {10 * count:6}: {large:6.3f} s {ratios[-1]:6.1f} times",
                flush=True,
            )
    sys.exit(max(ratios) > LIMIT)


if __name__ == "__main__":
    main()
