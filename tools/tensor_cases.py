"""Kernels and inputs that try `wgmma` and tensor copies in each type, layout and mode.

record_tensors.py runs them on an H100, and python/tests/test_tensors.py in the simulator. Each kernel takes an output
buffer, an input buffer, and for a copy a tensor map over a third buffer.
"""

import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

SHARED_BYTES = 16384
# Exponent and fraction bits.
FLOATS = {"e4m3": (4, 3), "e5m2": (5, 2), "f16": (5, 10), "bf16": (8, 7), "tf32": (8, 23), "f32": (8, 23)}
BITS = {"b1": 8, "s8": 8, "u8": 8, "u16": 16, "u32": 32, "s32": 32, "i32": 32, "u64": 64}
BITS |= {name: 1 + exponent + fraction for name, (exponent, fraction) in FLOATS.items()}


@dataclass(frozen=True)
class Map:
    """Axes are listed innermost first."""

    element: str
    sizes: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int = 0
    steps: tuple[int, ...] = ()
    fills_nan: bool = False
    corners: tuple[tuple[int, ...], ...] = ()
    """The lower and the upper ones of an im2col map."""

    @property
    def all_steps(self) -> tuple[int, ...]:
        return self.steps or (1,) * len(self.sizes)

    @property
    def strides(self) -> list[int]:
        """Rows are padded to 16 bytes."""
        row = -(-self.sizes[0] * BITS[self.element] // 128) * 16
        return [row * math.prod(self.sizes[1:axis]) for axis in range(1, len(self.sizes) + 1)]

    @property
    def box_bytes(self) -> int:
        steps = (1, 1) if self.corners else self.all_steps
        rows = math.prod(-(-extent // step) for extent, step in zip(self.box[1:], steps[1:], strict=True))
        return self.box[0] * BITS[self.element] // 8 * rows


@dataclass(frozen=True)
class Case:
    name: str
    ptx: str
    data: bytes = field(repr=False)
    output_bytes: int
    map: Map | None = None
    tensor: bytes = field(default=b"", repr=False)
    is_rounded: bool = False
    """Its sums are not exact, so its output is recorded whole."""


def numbers(ty: str, size: int, rng: random.Random, is_exact: bool = True) -> bytes:
    """Small whole numbers, or fractions from 1/16 to 2 with all their bits."""
    if ty not in FLOATS:
        return rng.randbytes(size)
    exponent, fraction = FLOATS[ty]
    one, unit = ((1 << (exponent - 1)) - 1) << fraction, 1 << fraction

    def number() -> int:
        exact = rng.choice([0, one, one + unit, one + 3 * unit // 2])
        return (exact if is_exact else one + rng.randrange(-4 * unit, unit)) | rng.getrandbits(1) << exponent + fraction

    return b"".join(number().to_bytes(BITS[ty] // 8, "little") for _ in range(8 * size // BITS[ty]))


def kernel(body: str, has_map: bool) -> str:
    """It starts with shared memory filled from the input."""
    return f""".version 8.7
.target sm_90a
.address_size 64
.visible .entry k(.param .u64 output, .param .u64 input{", .param .align 64 .b8 map[128]" * has_map}) {{
  .shared .align 1024 .b8 tile[{SHARED_BYTES}]; .shared .align 8 .b64 full;
  .reg .b64 out, in, w, x, a, b; .reg .b32 t, s, u, i, d<128>, r<4>; .reg .pred p, q;
  ld.param.u64 out, [output]; ld.param.u64 in, [input]; mov.u32 t, %tid.x; mov.u32 s, tile;
  mul.wide.u32 w, t, 4; add.u64 in, in, w; add.u64 out, out, w; mad.lo.u32 u, t, 4, s;
  {" ".join(f"ld.global.b32 i, [in+{at}]; st.shared.b32 [u+{at}], i;" for at in range(0, SHARED_BYTES, 512))}
  setp.eq.u32 p, t, 0; @p mbarrier.init.shared.b64 [full], 1;
  fence.proxy.async; bar.sync 0;
  {body}
  ret;
}}
"""


def descriptor(start: int, swizzle: int, leading: int, stride: int, base: int = 0) -> int:
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base << 49 | [0, 128, 64, 32].index(swizzle) << 62


def product(
    name: str, types: str, layouts: tuple[int | None, int], flags: str, columns: int = 16, is_exact: bool = True
) -> Case:
    """A is in registers if it has no descriptor. `flags` are the instruction's operands after B."""
    total, left = types.removeprefix("satfinite.").split(".")[:2]
    count, depth = columns * BITS[total] // 64, 256 if left == "b1" else 256 // BITS[left]
    a, b = layouts
    sums = ", ".join(f"d{number}" for number in range(count))
    registers = [f"r{number}" for number in range(4)] + [f"d{number}" for number in range(count)]
    loads = [f"ld.global.b32 {to}, [in+{SHARED_BYTES + 512 * place}];" for place, to in enumerate(registers)]
    body = f"""{" ".join(loads)}
  shr.u32 i, s, 4; cvt.u64.u32 x, i; add.u64 a, x, {a or 0:#x}; add.u64 b, x, {b:#x}; wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n{columns}k{depth}.{types} {{{sums}}}, {"{r0, r1, r2, r3}" if a is None else "a"}, b, {flags};
  wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
  {" ".join(f"st.global.b32 [out+{512 * number}], d{number};" for number in range(count))}"""
    rng = random.Random(name)
    # Where A and B differ in type, each byte must be exact as either.
    mixed = bytes(rng.choices([0, 0x38, 0x40, 0xB8, 0xC0], k=SHARED_BYTES + 2048))
    operands = mixed if "e4m3" in types and "e5m2" in types else numbers(left, len(mixed), rng, is_exact)
    old = (
        struct.pack("<i", 2**31 - 5000) * 128 * count if "sat" in types else numbers(total, 512 * count, rng, is_exact)
    )
    return Case(name, kernel(body, False), operands + old, 512 * count, is_rounded=not is_exact)


def products() -> Iterator[Case]:
    plain = (descriptor(0, 0, 128, 256), descriptor(4096, 0, 256, 128))
    for swizzle in (0, 32, 64, 128):
        group = 8 * max(swizzle, 32)
        for transposed in (0, 1):
            leading = 2048 if transposed and swizzle else 128
            layouts = (descriptor(0, swizzle, leading, group), descriptor(8192, swizzle, leading, group))
            flags = f"1, 1, 1, {transposed}, {transposed}"
            yield product(f"wgmma swizzle {swizzle} transposed {transposed}", "f32.f16.f16", layouts, flags, 64)
    wide = descriptor(8192, 128, 2048, 1024)
    yield product("wgmma wide transposed", "f32.bf16.bf16", (None, wide), "1, 1, 1, 1", 256)
    later = (descriptor(96, 128, 16, 1024), descriptor(8192 + 32, 64, 16, 512))
    yield product("wgmma later in a row", "f32.f16.f16", later, "1, 1, 1, 0, 0")
    for base in (0, 3):
        shifted = (descriptor(384, 128, 16, 1024, base), descriptor(10240 + 384, 64, 16, 512, base))
        yield product(f"wgmma base offset {base}", "f32.f16.f16", shifted, "1, 1, 1, 0, 0")
    yield product("wgmma negated", "f32.f16.f16", plain, "1, -1, 1, 0, 0")
    yield product("wgmma without d", "f32.f16.f16", plain, "0, -1, -1, 0, 1")
    halves = ["f16.f16.f16", "f32.f16.f16", "f32.bf16.bf16"]
    others = ["f32.tf32.tf32", "f32.e4m3.e4m3", "f32.e5m2.e5m2", "f16.e4m3.e4m3"]
    integers = ["s32.s8.s8", "s32.u8.s8", "satfinite.s32.u8.u8", "s32.b1.b1.and.popc"]
    for types in [*halves, *others, "f32.e4m3.e5m2", *integers]:
        flags = "1" if types in integers else "1, 1, 1"
        shared_flags = flags + ", 0, 0" * (types in halves)
        yield product(f"wgmma {types}", types, plain, shared_flags)
        yield product(f"wgmma {types} from registers", types, (None, plain[1]), flags + ", 0" * (types in halves))
        if types in halves + others:
            yield product(f"wgmma {types} rounded", types, plain, shared_flags, 8, is_exact=False)


def copy(name: str, map: Map, at: tuple[int, ...], store: str = "", offsets: tuple[int, ...] = (), to: int = 0) -> Case:
    """`store` is "store" or a reduction. A load gives up in the end, and leaves its last word of output zero."""
    tensor, rank = f"[x, {{{', '.join(str(index) for index in at)}}}]", len(map.sizes)
    if store:
        mode = "im2col_no_offs" if map.corners else "tile"
        start, op = ("cp", "") if store == "store" else ("cp.reduce", f".{store}")
        body = f"""@p {start}.async.bulk.tensor.{rank}d.global.shared::cta{op}.{mode}.bulk_group {tensor}, [s+{to}];
  cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    else:
        mode, extra = ("im2col", f", {{{', '.join(str(step) for step in offsets)}}}") if map.corners else ("tile", "")
        body = f"""@p mbarrier.arrive.expect_tx.shared.b64 _, [full], {map.box_bytes};
  @p cp.async.bulk.tensor.{rank}d.shared::cluster.global.{mode}.mbarrier::complete_tx::bytes [s+{to}], {tensor}, [full]{extra};
  mov.u32 i, 0;
again:
  mbarrier.test_wait.parity.shared.b64 q, [full], 0; add.u32 i, i, 1; setp.lt.and.u32 p, i, 100000, !q; @p bra again;
  {" ".join(f"ld.shared.b32 i, [u+{at}]; st.global.b32 [out+{at}], i;" for at in range(0, SHARED_BYTES, 512))}
  selp.u32 i, 1, 0, q; st.global.b32 [out+{SHARED_BYTES}], i;"""
    rng = random.Random(name)
    data, contents = (numbers(map.element, size, rng, is_exact=False) for size in (SHARED_BYTES, map.strides[-1]))
    ptx = kernel("mov.u64 x, map; cvta.param.u64 x, x;\n  " + body, True)
    return Case(name, ptx, data, SHARED_BYTES + 512, map, contents)


def copies() -> Iterator[Case]:
    for swizzle in (0, 32, 64, 128):
        map = Map("f16", (100, 40), (max(swizzle, 32) // 2, 24), swizzle)
        yield copy(f"load swizzle {swizzle}", map, (8, 3))
        yield copy(f"load swizzle {swizzle} off its pattern", map, (88, 30), to=384)
        yield copy(f"store swizzle {swizzle}", map, (80, 30), "store")
    yield copy("load rows shorter than the swizzle", Map("u32", (64, 16), (8, 12), 128), (4, 1))
    yield copy("load one axis", Map("u8", (1000,), (256,)), (800,))
    yield copy("load five axes", Map("u64", (6, 3, 4, 3, 2), (4, 2, 3, 2, 2)), (2, -1, 2, 1, 1))
    yield copy("load before the start", Map("u16", (40, 9), (32, 8)), (-8, -2))
    yield copy("load in steps", Map("u32", (32, 20, 9), (8, 11, 4), steps=(1, 3, 2)), (4, 2, 6))
    yield copy("load in steps along a row", Map("u32", (32, 20), (16, 4), steps=(2, 1)), (4, 2))
    for element in ("f16", "bf16", "f32", "tf32"):
        yield copy(f"load {element} filled with NaN", Map(element, (21, 90), (32, 100), fills_nan=True), (0, -1))
    yield copy("store ragged rows", Map("u8", (37, 5), (32, 8)), (16, 2), "store")
    yield copy("store in steps", Map("u32", (32, 20), (8, 11), steps=(1, 3)), (4, 2), "store")
    reductions = ["add f32", "add f16", "add bf16", "add u64", "min i32", "max u32", "max f16", "inc u32", "dec u32"]
    for op, element in (line.split() for line in [*reductions, "and u32", "or u64", "xor u32"]):
        yield copy(f"reduce {op} {element}", Map(element, (24, 9), (16, 8)), (8, 3), op)
    padded = Map("f16", (32, 9, 7, 3), (32, 70), 64, corners=((-1, -2), (-1, 0)))
    yield copy("im2col padded", padded, (0, 3, 4, 0), offsets=(1, 2))
    yield copy("im2col past the last image", padded, (16, -1, 2, 2), offsets=(2, 0))
    strided = Map("u32", (8, 9, 8, 4), (4, 50), steps=(1, 2, 3, 1), corners=((0, -1), (-2, -1)))
    yield copy("im2col in steps", strided, (4, 2, 2, 0), offsets=(1, 1))
    yield copy("im2col three axes", Map("u32", (4, 20, 3), (4, 40), corners=((-2,), (1,))), (0, 5, 0), offsets=(1,))
    volume = Map("u32", (4, 4, 3, 3, 2), (4, 60), corners=((-1, 0, 0), (0, -1, 0)))
    yield copy("im2col five axes", volume, (0, 1, 1, 1, 0), offsets=(0, 1, 1))
    yield copy("im2col store", Map("u32", (8, 5, 4, 3), (8, 30), corners=((0, 0), (0, 0))), (0, 2, 1, 1), "store")
    square = Map("u32", (32, 32), (8, 8))
    yield copy("refused: load off 16 bytes", square, (1, 0))
    yield copy("refused: load to a misaligned place", square, (0, 0), to=64)
    yield copy("refused: store before the start", square, (0, -2), "store")


def all_cases() -> list[Case]:
    return [*products(), *copies()]
