import cupy
import numpy as np
import pytest
import syncwise
import triton
import triton.language as tl
from numba import cuda


@triton.autotune([triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 128})], key=["n"])
@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
@triton.jit
def copy_column(x, out, bias, stride, n, factor, BLOCK: tl.constexpr, HAS_BIAS: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + rows * stride, mask=rows < n) * factor
    if HAS_BIAS:
        values += tl.load(bias)
    tl.store(out + rows, values, mask=rows < n)


def test_triton_takes_views_none_keywords_and_tuning():
    x, out = np.arange(120, dtype=np.float16).reshape(40, 3), np.zeros(40, np.float32)
    args = (x[:, 1], out, None, 3)
    syncwise.run(copy_column, *args, n=40, factor=0.5, grid=lambda meta: (triton.cdiv(40, meta["BLOCK"]),))
    assert list(out) == list(x[:, 1] / 2)
    assert len(syncwise.check(copy_column, *args, 40, 0.5, search=False).kernels) == 2
    with pytest.raises(TypeError, match="copy_column.*'n'"):
        syncwise.run(copy_column, *args, grid=1)


@cuda.jit
def transpose(matrix, out):
    tile = cuda.shared.array((8, 8), np.int32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    tile[y, x] = matrix[y, x]
    out[y, x] = tile[x, y]


def test_a_numba_race_is_placed_in_the_python_source():
    matrix = np.zeros((8, 8), np.int32)
    finding = syncwise.check(transpose, matrix, matrix.copy(), block=(8, 8)).findings[0]
    assert (finding.rule, finding.kernels) == ("shared-race", ["transpose"])
    assert "`tile + " in finding.message
    assert finding.locations[0].file.endswith("test_libraries.py")
    with pytest.raises(syncwise.LaunchError, match="shared-race"):
        syncwise.run(transpose[1, (8, 8)], matrix, matrix.copy())


def test_a_cupy_module_brings_its_headers_and_instances():
    code = "#include <cupy/complex.cuh>\ntemplate <class T> __global__ void square(T* z) { *z = *z * *z; }"
    module, z = cupy.RawModule(code=code, name_expressions=["square<complex<float>>"]), np.array([1j], np.complex64)
    syncwise.run(module, z, grid=1, block=1)
    assert z[0] == -1


def test_a_mistyped_keyword_is_no_constant():
    with pytest.raises(TypeError, match="`blocks`"):
        syncwise.check("k.cu", blocks=4)
