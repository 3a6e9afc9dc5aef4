"""Triton's matrix kernels for Hopper and Blackwell, against NumPy. Triton lays out the operands, and not we."""

import numpy as np
import pytest
import syncwise

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

ARCHS = ["sm_90", "sm_100"]


@triton.jit
def matmul(out, a, b, K: tl.constexpr, N: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * 64 + tl.arange(0, 64)
    sums = tl.zeros((BLOCK, 64), tl.float32)
    for base in range(0, K, 32):
        inner = base + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * K + inner[None, :])
        sums = tl.dot(left, tl.load(b + inner[:, None] * N + columns[None, :]), sums)
    tl.store(out + rows[:, None] * N + columns[None, :], sums)


@triton.jit
def described_matmul(out, a, b, depth, SPECIALISES: tl.constexpr):
    row, sums = tl.program_id(0) * 128, tl.zeros((128, 128), tl.float32)
    for base in tl.range(0, depth, 64, warp_specialize=SPECIALISES):
        sums = tl.dot(a.load([row, base]), b.load([0, base]).T, sums)
    out.store([row, 0], sums.to(tl.float16))


@triton.jit
def doubled(out, x, rows):
    source = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [32, 64])
    target = tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [32, 64])
    target.store([32 * tl.program_id(0), 0], 2 * source.load([32 * tl.program_id(0), 0]))


@triton.jit
def attention(out, q, k, v, length, BLOCK: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    own = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None] * 64 + tl.arange(0, 64)[None, :]
    queries, sums = tl.load(q + own), tl.zeros((BLOCK, 64), tl.float32)
    peak, mass = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for base in range(0, length, 64):
        scores = tl.dot(queries, tl.trans(tl.load(k + base * 64 + tile))) / 8
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        sums = tl.dot(weights.to(tl.float16), tl.load(v + base * 64 + tile), sums * decay[:, None])
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
    tl.store(out + own, sums / mass[:, None])


@triton.jit
def scaled_matmul(out, a, a_scales, b, b_scales, TYPE: tl.constexpr, BYTES: tl.constexpr):
    lines = tl.arange(0, 128)[:, None]
    tile, scales = lines * BYTES + tl.arange(0, BYTES)[None, :], lines * 4 + tl.arange(0, 4)[None, :]
    left, right = tl.load(a + tile), tl.load(b + tile).T
    product = tl.dot_scaled(left, tl.load(a_scales + scales), TYPE, right, tl.load(b_scales + scales), TYPE)
    tl.store(out + lines * 128 + tl.arange(0, 128)[None, :], product)


def whole_numbers(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def run(kernel, *args, **keywords):
    """It raises on an error. Triton itself has a read without a proxy fence, and equal writes, which are warnings."""
    assert syncwise.run(kernel, *args, **keywords).outcome == "ok"


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize(("block", "dtype"), [(64, np.float16), (128, np.float16), (128, np.float32)])
def test_matmul(arch, block, dtype):
    a, b = whole_numbers(256, 192, dtype=dtype), whole_numbers(192, 128, dtype=dtype)
    out = np.zeros((256, 128), np.float32)
    run(matmul, out, a, b, K=192, N=128, BLOCK=block, grid=(256 // block, 2), arch=arch)
    np.testing.assert_array_equal(out, a.astype(float) @ b)


@pytest.mark.parametrize(("arch", "specialises"), [("sm_90", False), ("sm_100", False), ("sm_100", True)])
def test_matmul_through_tensor_maps(arch, specialises):
    a, b, out = whole_numbers(200, 456), whole_numbers(120, 456), np.zeros((200, 120), np.float16)
    maps = [syncwise.TensorMap(out, (128, 128)), syncwise.TensorMap(a, (128, 64)), syncwise.TensorMap(b, (128, 64))]
    run(described_matmul, *maps, 456, SPECIALISES=specialises, grid=2, arch=arch)
    np.testing.assert_array_equal(out, a.astype(float) @ b.T)


@pytest.mark.parametrize("arch", ARCHS)
def test_tensor_maps_made_on_the_device(arch):
    x, out = whole_numbers(64, 64), np.zeros((64, 64), np.float16)
    run(doubled, out, x, 50, grid=2, arch=arch)
    np.testing.assert_array_equal(out, 2 * x * (np.arange(64) < 50)[:, None])


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("block", [64, 128])
def test_attention(arch, block):
    q, k, v = np.random.default_rng(1).normal(size=(3, 256, 64)).astype(np.float16)
    out = np.zeros((256, 64), np.float32)
    run(attention, out, q, k, v, 256, BLOCK=block, grid=256 // block, arch=arch)
    weights = np.exp(q.astype(float) @ k.T / 8)
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize("arch", ["sm_100", "sm_120"])
@pytest.mark.parametrize("element", ["e2m1", "e5m2"])
def test_block_scaling(arch, element):
    rng = np.random.default_rng(2)
    scales = rng.integers(125, 130, (2, 128, 4), np.uint8)
    if element == "e2m1":
        codes = rng.integers(0, 16, (2, 128, 128), np.uint8)
        values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * np.where(codes < 8, 1, -1)
        packed = codes[..., ::2] | codes[..., 1::2] << 4
    else:
        values = whole_numbers(2, 128, 128)
        packed = (values.view(np.uint16) >> 8).astype(np.uint8)
    out = np.zeros((128, 128), np.float32)
    args = (out, packed[0], scales[0], packed[1], scales[1])
    run(scaled_matmul, *args, TYPE=element, BYTES=packed.shape[-1], grid=1, arch=arch)
    a, b = values * np.repeat(2.0 ** (scales.astype(int) - 127), 32, axis=-1)
    np.testing.assert_array_equal(out, a @ b.T)
