import signal
import threading

import numpy as np
import pytest
import syncwise
import triton
import triton_kernels
from triton.backends.compiler import GPUTarget

SCALE = """
struct Line { float slope; int offset; };
__global__ void scale(const float* x, float* y, Line line) {
  y[threadIdx.x] = x[threadIdx.x] * line.slope + line.offset;
}
"""
LINE = np.array((2.5, 3), [("slope", "f4"), ("offset", "i4")])[()]
PTX = """.version 8.0
.target sm_90
.address_size 64
.entry k() { .reg .b64 %n; .reg .pred %p; mov.b64 %n, 0;
  again: add.u64 %n, %n, 1; bar.sync 0; setp.lt.u64 %p, %n, COUNT; @%p bra again; }
"""


def test_check_takes_a_path_source_or_ptx(examples):
    for target in (examples / "scan.cu", str(examples / "scan.cu"), (examples / "scan.cu").read_text()):
        report = syncwise.check(target)
        assert not report.ok
        assert (report.findings[0].rule, report.findings[0].locations[0].line) == ("divergent-barrier", 8)
    assert "kernel.cu:8" in str(report)
    assert syncwise.check(PTX.replace("COUNT", "9"), block=(32, 2)).kernels[0].verdict == "proved"


def test_what_cannot_be_checked_is_raised():
    with pytest.raises(syncwise.Error, match="nonsense"):
        syncwise.check("__global__ void k() { nonsense; }")
    with pytest.raises(syncwise.Error, match="absent.cu"):
        syncwise.check("absent.cu")
    with pytest.raises(TypeError, match="not int"):
        syncwise.check(3)


def test_run_writes_arrays_in_place(examples):
    rows, sums = np.random.default_rng(0).random((3, 200), np.float32), np.zeros(3, np.float32)
    assert syncwise.run(examples / "reduce.cu", rows, sums, np.int32(200), grid=3, block=64).ok
    np.testing.assert_allclose(sums, rows.sum(1), rtol=1e-5)


def test_run_takes_structs_views_and_either_byte_order():
    x, y = np.arange(8, dtype=">f4"), np.zeros(16, np.float32)
    syncwise.run(SCALE, x[::-1], y[::2], LINE, grid=1, block=8)
    assert list(y[::2]) == list(x[::-1] * 2.5 + 3) and not y[1::2].any()
    with pytest.raises(syncwise.Error, match="overlaps"):
        syncwise.run(SCALE, y[::2], y, LINE, grid=1, block=8)
    with pytest.raises(syncwise.Error, match="takes 3 arguments"):
        syncwise.run(SCALE, y, grid=1, block=8)


def test_a_faulty_launch_fails_the_test_that_made_it(examples):
    launch = (examples / "scan.cu", np.ones(128, np.int32), 16)
    with pytest.raises(syncwise.LaunchError, match="divergent-barrier") as raised:
        syncwise.run(*launch, grid=1, block=128)
    assert raised.value.report.outcome == "hang"
    assert syncwise.run(*launch, grid=1, block=128, model="pascal", strict=False).outcome == "ok"


def test_a_triton_kernel_is_checked_and_run():
    signature = {"out": "*fp32", "x": "*fp32", "stride": "i32", "n": "i32", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(triton_kernels.softmax, signature, {"BLOCK": 256})
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    assert [kernel.verdict for kernel in syncwise.check(compiled, search=False).kernels] == ["proved"]
    x, out = np.random.default_rng(0).random((2, 200), np.float32), np.zeros((2, 200), np.float32)
    syncwise.run(compiled, out, x, 200, 200, grid=2)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_other_threads_run_and_can_interrupt():
    # A shell starts a background job with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            syncwise.run(PTX.replace("COUNT", "1000000000000"), grid=1, block=64, max_steps=2 * 10**9)
    finally:
        signal.signal(signal.SIGINT, before)


class Tensor:
    """All that another library's tensor shows of itself."""

    def __init__(self, array, device=1):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: (device, 0)


def test_a_tensor_is_passed_as_it_lies_in_memory():
    x, y = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros(6, np.float32)
    syncwise.run(SCALE, Tensor(x.T), Tensor(y), LINE, grid=1, block=6)
    assert list(y) == list(x.ravel() * 2.5 + 3)
    with pytest.raises(TypeError, match="on the CPU"):
        syncwise.run(SCALE, Tensor(x, device=2), y, LINE, grid=1, block=6)


def test_arguments_may_share_memory_and_then_race():
    y = np.arange(9, dtype=np.float32)
    syncwise.run(SCALE, y, y, LINE, grid=1, block=9)
    assert list(y) == list(np.arange(9) * 2.5 + 3)
    for pair in ((y[1:], y[:-1]), (y[:-1], y[1:])):
        with pytest.raises(syncwise.LaunchError, match="global-race"):
            syncwise.run(SCALE, *pair, LINE, grid=1, block=8)


def test_an_array_of_the_wrong_type_is_refused():
    sources = ['extern "C" __global__ void k(float* x) {}', "using real = float; __global__ void k(const real* x) {}"]
    for source in sources:
        for wrong in (np.float64, np.int32):
            with pytest.raises(syncwise.Error, match=f"holds {wrong.__name__}.*float32"):
                syncwise.run(source, np.zeros(4, wrong), grid=1, block=1)
        for right in (np.float32, np.uint8, np.complex64):
            assert syncwise.run(source, np.zeros(4, right), grid=1, block=1).ok


def test_one_cause_is_printed_once(examples):
    report = syncwise.check(examples / "matmul.cu")
    assert len(report.findings) == 2 and str(report).count("error[") == 1
