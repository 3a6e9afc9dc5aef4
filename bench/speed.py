#!/usr/bin/env python3
"""Time syncwise beside its peers, in one run.

Usage: speed.py check CORPUS   beside nvcc, on one thread, on the core set that tools/corpus.py lays out
       speed.py run            beside `oclgrind-kernel --data-races`
       speed.py native         beside native Rust, on one thread
       speed.py cores          on two threads beside one, and beside two separate runs
       speed.py types          each number type beside f32
       speed.py memory         saxpy's memory beside its buffers, at two sizes
       speed.py lsp            from save to diagnostics, beside nvcc

nvcc must be on PATH.
"""

import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
RELEASE = BENCH.parent / "target/release"
SYNCWISE, SPEED, KERNELS = RELEASE / "syncwise", RELEASE / "examples/speed", RELEASE / "examples/kernels"
WORKLOADS = ("matmul", "bitonic", "matvec", "softmax", "attention")
Word = str | Path


def timed(*words: Word, cwd: Path = BENCH) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    start = time.perf_counter()
    child = subprocess.Popen(words, cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in ((0, 1) if words[0] == SYNCWISE else (0,)):
        sys.exit(f"failed: {words}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def best(runs: int, *words: Word) -> float:
    return min(timed(*words)[0] for _ in range(runs))


def inside(*words: Word) -> float:
    return float(subprocess.check_output([SPEED, *words]))


def nvcc(source: Word, ptx: Path, *flags: str) -> float:
    return timed("nvcc", "-w", "-ptx", "-lineinfo", "-Xcicc", "-O0", "-arch=sm_90", *flags, source, "-o", ptx)[0]


def growth(scratch: Path, stages: int) -> float:
    stage = "for (int i = 0; i < n + @; ++i) { if (t < @) cell[t] += i; __syncthreads(); v += cell[(t + @) % 64]; }\n"
    body = "".join(stage.replace("@", str(number)) for number in range(stages))
    head = "__global__ void k(int* out, int n) { __shared__ int cell[64]; int t = threadIdx.x, v = 0;\n"
    (scratch / "long.cu").write_text(f"{head}{body} out[t] = v; }}")
    nvcc(scratch / "long.cu", scratch / "long.ptx")
    return best(3, SYNCWISE, "check", scratch / "long.ptx", "--no-search", "--no-cache", "-j1")


def check(scratch: Path, corpus: Path) -> None:
    database, compiling = corpus / "compile_commands.json", 0.0
    steps = {"PTX to verdicts": ["--no-search"], "with the search": []}
    seconds, memory = dict.fromkeys(steps, 0.0), dict.fromkeys(steps, 0.0)
    # Each module is checked right after it is compiled, as a shared machine's speed changes within a minute.
    for entry in json.loads(database.read_text()):
        flags = [word for word in entry["arguments"] if re.match(r"-[ID]|-std|--expt|--?extended|-use_fast", word)]
        compiling += nvcc(entry["file"], ptx := scratch / f"{Path(entry['file']).stem}.ptx", *flags)
        for name, more in steps.items():
            took, used = timed(SYNCWISE, "check", ptx, "--no-cache", "-j1", *more)
            seconds[name], memory[name] = seconds[name] + took, max(memory[name], used)
    modules = list(scratch.glob("*.ptx"))
    size = sum(module.stat().st_size for module in modules) / 1e6
    print(f"nvcc: {compiling:.1f} s for {size:.0f} MB of PTX; parsing: {size / inside('parse', *modules):.0f} MB/s")
    for name in steps:
        print(f"{name}: {seconds[name]:.2f} s, {seconds[name] / compiling:.1%} of nvcc; at most {memory[name]:.0f} MB")
    first, second = (timed(SYNCWISE, "check", database, "-j1")[0] for _ in range(2))
    print(f"from source: {first:.1f} s; again: {second:.3f} s, {second / first:.2%}")
    print(f"a kernel ten times larger: {growth(scratch, 1000) / growth(scratch, 100):.1f} times the time")


def compiled(scratch: Path, name: str) -> Path:
    nvcc(f"{name}.cu", ptx := scratch / f"{name}.ptx")
    return ptx


def beside_native(name: str, ptx: Path, threads: int) -> list[float]:
    """The simulator's seconds, and those of native Rust."""
    return [float(word) for word in subprocess.check_output([KERNELS, name, ptx, str(threads)]).split()]


def run(scratch: Path) -> None:
    ratios = []
    for name in ("matmul", "bitonic"):
        grid, block, args = re.findall(r"grid=(\S+) block=(\S+) args=(\S+)", (BENCH / f"{name}.cu").read_text())[0]
        words = [f"--arg={arg.replace('buf', 'zeros:1048576')}" for arg in args.split(",")]
        launch: list[Word] = [SYNCWISE, "run", compiled(scratch, name), "--grid", grid, "--block", block, *words]
        # They take turns, as a shared machine's speed changes within a minute.
        turns = [(best(25, *launch), best(1, "oclgrind-kernel", "--data-races", f"{name}.sim")) for _ in range(3)]
        ours, peer = (min(times) for times in zip(*turns, strict=True))
        ratios.append(peer / ours)
        print(f"{name}: {ours * 1e3:.1f} ms, oclgrind {peer:.1f} s, {peer / ours:.0f} times faster")
    print(f"geometric mean: {math.prod(ratios) ** (1 / len(ratios)):.0f} times faster")


def native(scratch: Path) -> None:
    for name in (*WORKLOADS, "histogram"):
        ours, theirs = beside_native(name, compiled(scratch, name), 1)
        print(f"{name}: {ours * 1e3:.1f} ms on one thread, {ours / theirs:.1f} times native Rust")
    print(f"a small launch: {inside('launch', compiled(scratch, 'small')) * 1e6:.1f} µs")


def cores(scratch: Path) -> None:
    """Cores that a machine shares do not give twice one. Two separate runs at once show what they do give."""
    gains, limits = [], []
    for name in WORKLOADS:
        ptx, turns = compiled(scratch, name), []
        for _ in range(7):
            one, two = (beside_native(name, ptx, threads)[0] for threads in (1, 2))
            with ThreadPoolExecutor(2) as pool:
                separate = list(pool.map(beside_native, [name] * 2, [ptx] * 2, [1] * 2))
            turns.append((one / two, sum(one / seconds for seconds, _ in separate)))
        gain, limit = (statistics.median(ratios) for ratios in zip(*turns, strict=True))
        gains.append(gain)
        limits.append(limit)
        print(f"{name}: two threads are {gain:.2f} times as fast as one; two separate runs, {limit:.2f}")
    gain, limit = (statistics.geometric_mean(ratios) for ratios in (gains, limits))
    print(f"geometric mean: {gain:.2f} times faster; two separate runs, {limit:.2f}")


def types(scratch: Path) -> None:
    launch: list[Word] = [SYNCWISE, "run", compiled(scratch, "types"), "--grid=64", "--block=256", "-j1"]
    costs = {}
    for name in ("f32", "f64", "f16x2", "bf16x2", "exponent"):
        words = [*launch, f"--kernel={name}", "--arg=zeros:262144"]
        # The difference leaves out the time to start.
        costs[name] = best(5, *words, "--arg=4000") - best(5, *words, "--arg=0")
        print(f"{name}: {costs[name] * 1e3:.0f} ms, {costs[name] / costs['f32']:.1f} times f32")


def memory(scratch: Path) -> None:
    ptx = compiled(scratch, "saxpy")
    for megabytes in (64, 640):
        buffers = [f"--arg=zeros:{megabytes << 20}"] * 2
        seconds, used = timed(SYNCWISE, "run", ptx, f"--grid={megabytes << 10}", "--block=256", *buffers)
        print(
            f"saxpy on {2 * megabytes} MB: {seconds:.2f} s, {used:.0f} MB, {used / 2 / megabytes:.2f} times its buffers"
        )


def lsp(scratch: Path) -> None:
    server = subprocess.Popen([SYNCWISE, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=scratch)

    def exchange(*messages: dict[str, object]) -> Any:
        assert server.stdin and server.stdout
        for text in (json.dumps({"jsonrpc": "2.0", **message}) for message in messages):
            server.stdin.write(f"Content-Length: {len(text)}\r\n\r\n{text}".encode())
        server.stdin.flush()
        return json.loads(server.stdout.read(int(server.stdout.readline().split()[1]) + 2))

    exchange({"id": 1, "method": "initialize", "params": {"capabilities": {}}}, {"method": "initialized"})
    for example in sorted((BENCH.parent / "examples").glob("*.cu")):
        source, extras = Path(shutil.copy(example, scratch)), []
        for number in range(11):
            source.write_text(f"{example.read_text()}// {number}\n")
            compiling, start = nvcc(source, scratch / "out.ptx"), time.perf_counter()
            saved = {"textDocument": {"uri": source.as_uri()}}
            diagnostics = exchange({"method": "textDocument/didSave", "params": saved})["params"]["diagnostics"]
            extras.append(time.perf_counter() - start - compiling)
            if any("code" not in diagnostic for diagnostic in diagnostics):
                sys.exit(f"not checked: {diagnostics}")
            time.sleep(2)  # The server verifies repairs meanwhile.
        print(f"{example.name}: nvcc's {compiling * 1e3:.0f} ms {statistics.median(extras) * 1e3:+.0f} ms")
    server.terminate()


def main() -> None:
    targets = ["--bins", "--example=speed", "--example=kernels"]
    subprocess.run(["cargo", "build", "-q", "--release", *targets], cwd=BENCH.parent, check=True)
    modes = {mode.__name__: mode for mode in (run, native, cores, types, memory, lsp)}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["SYNCWISE_CACHE"] = cache
        match sys.argv[1:]:
            case ["check", corpus]:
                check(Path(folder), Path(corpus).resolve())
            case [mode] if mode in modes:
                modes[mode](Path(folder))
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main()
