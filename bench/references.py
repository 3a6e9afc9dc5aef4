#!/usr/bin/env python3
"""Run kernels of candle and ggml on random data in the simulator, and compare each with NumPy.

Usage: references.py CORPUS   (with the syncwise package installed)
"""

import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import syncwise
from numpy.typing import NDArray

Array = NDArray[Any]
Trial = tuple[str, Array, Array]
ROWS, COLUMNS = 6, 320
RANDOM = np.random.default_rng(1)
X, WEIGHTS, BIASES = (RANDOM.normal(size=shape).astype(np.float32) for shape in ((ROWS, COLUMNS), COLUMNS, COLUMNS))
STANDARD = (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5)


def trial(file: Path, flags: list[str], kernel: str, expected: Array, *args: Any, **launch: Any) -> Trial:
    """`...` stands for the output."""
    out = np.zeros(expected.shape, np.float32 if expected.dtype.kind == "f" else np.int32)
    given = [out if arg is ... else arg for arg in args]
    syncwise.run(file, *given, kernel=kernel, flags=["--expt-relaxed-constexpr", *flags], **{"grid": ROWS, **launch})
    return kernel, out, expected


def candle(root: Path) -> Iterator[Trial]:
    reduce, sort, quantized = (functools.partial(trial, root / f"{n}.cu", []) for n in ("reduce", "sort", "quantized"))
    layout = np.array([ROWS, COLUMNS, COLUMNS, 1], np.uint64)
    for kernel, expected in (("fast_sum_f32", X.sum(1)), ("fast_max_f32", X.max(1)), ("fast_argmin_f32", X.argmin(1))):
        yield reduce(kernel, expected, X.size, COLUMNS, 2, layout, X, ..., block=256)
    yield reduce("softmax_f32", np.exp(X) / np.exp(X).sum(1, keepdims=True), X, ..., COLUMNS, block=(1, 32))
    scaled = X / np.sqrt((X * X).mean(1, keepdims=True) + 1e-5) * WEIGHTS
    yield reduce("rmsnorm_f32", scaled, X, ..., WEIGHTS, COLUMNS, 1024, 1e-5, block=1024)
    yield reduce("layernorm_f32", STANDARD * WEIGHTS + BIASES, X, ..., WEIGHTS, BIASES, COLUMNS, 32, 1e-5, block=32)
    yield sort("asort_desc_f32", np.argsort(-X), X, ..., COLUMNS, 512, block=512, shared=2048)

    matrix = np.zeros((ROWS, COLUMNS // 32), [("scale", "f2"), ("values", "i1", 32)])
    vector = np.zeros(COLUMNS // 32, [("scale", "f2"), ("sum", "f2"), ("values", "i1", 32)])
    for blocks in (matrix, vector):
        blocks["scale"] = RANDOM.random(blocks.shape) / 64
        blocks["values"] = RANDOM.integers(-127, 128, (*blocks.shape, 32))
    left, right = ((b["values"] * b["scale"][..., None].astype(float)).reshape(-1, COLUMNS) for b in (matrix, vector))
    product = "mul_mat_vec_q8_0_q8_1_cuda1"
    yield quantized(product, left @ right[0], matrix, vector, ..., COLUMNS, ROWS, COLUMNS, ROWS, block=(32, 4))


def ggml(root: Path) -> Iterator[Trial]:
    flags = ["--extended-lambda", f"-I{root}/include", f"-I{root}/src"]

    def run(name: str, kernel: str, expected: Array, *args: Any, **launch: Any) -> Trial:
        return trial(root / f"src/ggml-cuda/{name}.cu", flags, kernel, expected, *args, **launch)

    yield run("argmax", "argmax_f32", X.argmax(1), X, ..., COLUMNS, block=128)
    yield run("sumrows", "reduce_rows_f32<false>", X.sum(1), X, ..., COLUMNS, block=128)
    yield run("norm", "norm_f32<32>", STANDARD, X, ..., COLUMNS, COLUMNS, 0, 0, 1e-5, block=32)
    yield run("argsort", "k_argsort_f32_i32<*0>", np.argsort(X), X, ..., COLUMNS, 512, block=512, shared=2048)
    shape, strides = (COLUMNS, ROWS, 1, 1), (COLUMNS, 0, 0)
    yield run("cumsum", "cumsum_cub_kernel<float, 256>", X.cumsum(1), X, ..., *shape, *strides, *strides, block=256)
    yield run(
        "cumsum", "cumsum_kernel<float>", X.cumsum(1), X, ..., *shape, 1, *strides, 1, *strides, block=64, shared=512
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    corpus = Path(sys.argv[1]).resolve()
    for kernel, out, expected in (*candle(corpus / "candle"), *ggml(corpus / "ggml")):
        np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-4, err_msg=kernel)
        print(f"{kernel} matches")


if __name__ == "__main__":
    main()
