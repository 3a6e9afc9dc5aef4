#!/usr/bin/env python3
"""Compile typical Triton kernels to PTX for sm_80 and sm_90. No GPU is needed.

Usage: triton_kernels.py DIR   (needs the `triton` wheel)
"""

import sys
from pathlib import Path
from typing import TypeAlias

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

Pointer: TypeAlias = tl.tensor


@triton.jit
def softmax(out: Pointer, x: Pointer, stride: int, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * stride + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < n
    row = tl.load(x + at, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), mask=inside)


@triton.jit
def layer_norm(out: Pointer, x: Pointer, stride: int, n: int, BLOCK: tl.constexpr) -> None:
    start = tl.program_id(0) * stride
    total, squares = 0.0, 0.0
    for base in range(0, n, BLOCK):
        part = tl.load(x + start + base + tl.arange(0, BLOCK), mask=base + tl.arange(0, BLOCK) < n, other=0.0)
        total, squares = total + tl.sum(part, 0), squares + tl.sum(part * part, 0)
    scale = tl.rsqrt(squares / n - total * total / n / n + 1e-5)
    for base in range(0, n, BLOCK):
        at = base + tl.arange(0, BLOCK)
        tl.store(out + start + at, (tl.load(x + start + at, mask=at < n) - total / n) * scale, mask=at < n)


@triton.jit
def scan_and_sort(out: Pointer, x: Pointer, stride: int, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * stride + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < n
    tl.store(out + at, tl.cumsum(tl.sort(tl.load(x + at, mask=inside, other=0.0)), 0), mask=inside)


@triton.jit
def transpose(out: Pointer, x: Pointer, stride: int, n: int, BLOCK: tl.constexpr) -> None:
    rows, columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tile = tl.load(x + rows[:, None] * stride + columns[None, :], mask=rows[:, None] < n)
    tl.store(out + columns[:, None] * stride + rows[None, :], tl.trans(tile), mask=columns[:, None] < n)


@triton.jit
def total(out: Pointer, x: Pointer, stride: int, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + at * stride, mask=at < n, other=0.0), 0))


@triton.jit
def matmul(out: Pointer, x: Pointer, stride: int, n: int, BLOCK: tl.constexpr) -> None:
    rows, columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for base in range(0, n, 32):
        inner = base + tl.arange(0, 32)
        left = tl.load(x + rows[:, None] * stride + inner[None, :])
        sums = tl.dot(left, tl.load(x + inner[:, None] * stride + columns[None, :]), sums)
    tl.store(out + rows[:, None] * stride + columns[None, :], sums.to(tl.float16))


@triton.jit
def attention(out: Pointer, x: Pointer, stride: int, n: int, BLOCK: tl.constexpr) -> None:
    tile = tl.arange(0, BLOCK)[:, None] * stride + tl.arange(0, BLOCK)[None, :]
    queries = tl.load(x + tl.program_id(0) * BLOCK * stride + tile)
    peak, mass = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for base in range(0, n, BLOCK):
        keys = tl.load(x + base * stride + tile)
        scores = tl.dot(queries, tl.trans(keys))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        sums = tl.dot(weights.to(tl.float16), keys, sums * decay[:, None])
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
    tl.store(out + tl.program_id(0) * BLOCK * stride + tile, (sums / mass[:, None]).to(tl.float16))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    vectors = [(kernel, "*fp32", 1024) for kernel in (softmax, layer_norm, scan_and_sort, total)]
    for kernel, pointer, block in [*vectors, *((kernel, "*fp16", 64) for kernel in (transpose, matmul, attention))]:
        signature = {"out": pointer, "x": pointer, "stride": "i32", "n": "i32", "BLOCK": "constexpr"}
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
        for arch in (80, 90):
            source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": block}, aligned)
            compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32))
            (folder / f"{kernel.__name__}_sm{arch}.ptx").write_text(compiled.asm["ptx"])


if __name__ == "__main__":
    main()
