#!/usr/bin/env python3
"""Run each form of instruction_forms.py on an sm_90 GPU, over edge and random operands, and record the results.

Usage: record_instructions.py DIR   (needs only the CUDA driver; the tests read crates/sim/tests/h100)
"""

import ctypes
import random
import struct
import sys
from pathlib import Path

from instruction_forms import Form, all_forms, width

EDGES = 16
THREADS = EDGES * EDGES + 128
TABLE_BYTES = 8 * THREADS
HEADER = ".version 8.7\n.target sm_90\n.address_size 64\n"
# Exponent and fraction bits.
FORMATS = {"e4m3": (4, 3), "e5m2": (5, 2), "f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
CLASSES = ["u16", "u32", "u64", "count", "noise", "u64noise", "f16", "bf16", "f16x2", "bf16x2", "f32", "f64"]
SMALL_TYPES = ["s8", "s32", *FORMATS]


def float_values(ty: str, rng: random.Random) -> tuple[list[int], list[int]]:
    exponent, fraction = FORMATS[ty]
    unit, sign = 1 << fraction, 1 << (exponent + fraction)
    one, infinity = (sign // 2) - unit, sign - unit
    edges = [0, sign, 1, sign + unit - 1, unit, one, sign + one, one + 1, one - 1, one - unit, one + unit // 2]
    edges += [sign + one + unit + unit // 4, infinity - 1, infinity, sign + infinity, infinity + unit // 2 + 1]
    reach = min(one // unit - 1, 66)
    spreads = [rng.choice([2, 9, reach]) for _ in range(THREADS)]
    return edges, [rng.choice([0, sign]) + one + rng.randrange(-spread * unit, spread * unit) for spread in spreads]


def values(kind: str, rng: random.Random) -> tuple[list[int], list[int]]:
    bits = width(kind)
    top = 1 << (bits - 1)
    noise = [rng.getrandbits(bits) for _ in range(THREADS)]
    if kind in FORMATS:
        return float_values(kind, rng)
    if kind.endswith("x2"):
        low, high = float_values(kind[:-2], rng), float_values(kind[:-2], rng)
        return [a | b << 16 for a, b in zip(low[0], high[0][::-1], strict=True)], [
            a | b << 16 for a, b in zip(low[1], high[1], strict=True)
        ]
    if kind == "count":
        return [0, 1, 2, 5, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255], [word % 70 for word in noise]
    edges = [
        0,
        1,
        2,
        7,
        127,
        128,
        255,
        256,
        top - 1,
        top,
        top + 1,
        2 * top - 1,
        2 * top - 2,
        top // 64 + 1,
        0x7F80 * (top >> 15 | 1) % (2 * top),
        2 * top - 129,
    ]
    return ([], noise) if kind.endswith("noise") else (edges, [word >> rng.choice([0, 0, bits // 2]) for word in noise])


def operand_table(kind: str, place: int, rng: random.Random) -> bytes:
    """The first two operands take every pair of edge values."""
    edges, column = values(kind, rng)
    for thread in range(EDGES * EDGES if edges else 0):
        row, step = divmod(thread, EDGES)
        column[thread] = edges[[row, step, row + 7 * step, 3 * row + step][place] % EDGES]
    return struct.pack(f"<{THREADS}Q", *column)


def small_table(ty: str, rng: random.Random) -> bytes:
    def encode(number: int) -> bytes:
        if ty not in FORMATS:
            return number.to_bytes(int(ty[1:]) // 8, "little", signed=True)
        exponent, fraction = FORMATS[ty]
        one = ((1 << (exponent - 1)) - 1) << fraction
        magnitude = [0, one, one + (1 << fraction), one + 3 * (1 << fraction) // 2][abs(number)]
        return (magnitude | (number < 0) << (exponent + fraction)).to_bytes((1 + exponent + fraction) // 8, "little")

    return b"".join(encode(rng.randint(-3, 3)) for _ in range(3 * TABLE_BYTES))[: 3 * TABLE_BYTES]


def tables() -> tuple[bytes, dict[str, int]]:
    rng = random.Random(1)
    parts = {f"{kind}_{place}": operand_table(kind, place, rng) for kind in CLASSES for place in range(4)}
    parts |= {f"small_{ty}": small_table(ty, rng) for ty in SMALL_TYPES}
    offsets, data = {}, b""
    for name, part in parts.items():
        offsets[name], data = len(data), data + part
    return data, offsets


def body(form: Form, offsets: dict[str, int]) -> str:
    loads = [
        f".reg .b{width(kind)} {name}; ld.global.b{width(kind)} {name}, [in+{offsets[kind.replace('s', 'u') + f'_{place}' if kind[0] == 's' else f'{kind}_{place}']}];"
        for place, (name, kind) in enumerate(zip("abcd", form.operands, strict=False))
    ]
    code = form.code
    for name, offset in offsets.items():
        code = code.replace(f"{{{name}}}", str(offset))
    return f".reg .b{width(form.result)} r; {' '.join(loads)} {code} st.global.b{width(form.result)} [out], r;"


TEMPLATE = f"""{HEADER}.visible .entry k(.param .u64 table_param, .param .u64 results_param) {{
  .shared .align 16 .b8 scratch[{TABLE_BYTES}];
  .reg .b64 table, results, in, out, w; .reg .b32 t, u, cell; .reg .pred p, q;
  ld.param.u64 table, [table_param]; ld.param.u64 results, [results_param];
  mov.u32 t, %tid.x; shl.b32 t, t, 3; cvt.u64.u32 w, t; add.u64 in, table, w; add.u64 out, results, w;
  mov.u32 cell, scratch; add.u32 cell, cell, t;
  BODY
  ret;
}}
"""


class Gpu:
    def __init__(self, table: bytes) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context, self.table, self.results = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_uint64()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuMemAlloc_v2", ctypes.byref(self.table), ctypes.c_size_t(len(table)))
        self.call("cuMemAlloc_v2", ctypes.byref(self.results), ctypes.c_size_t(TABLE_BYTES))
        self.call("cuMemcpyHtoD_v2", self.table, table, ctypes.c_size_t(len(table)))

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.driver, name)(*args):
            raise RuntimeError(f"{name} gave error {status}")

    def run(self, ptx: str) -> bytes:
        module, kernel, results = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.create_string_buffer(TABLE_BYTES)
        self.call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        self.call("cuModuleGetFunction", ctypes.byref(kernel), module, b"k")
        self.call("cuMemsetD8_v2", self.results, 0, ctypes.c_size_t(TABLE_BYTES))
        params = (ctypes.c_void_p * 2)(ctypes.addressof(self.table), ctypes.addressof(self.results))
        self.call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, params, None)
        self.call("cuMemcpyDtoH_v2", results, self.results, ctypes.c_size_t(TABLE_BYTES))
        return results.raw


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder, (table, offsets) = Path(sys.argv[1]), tables()
    gpu = Gpu(table)
    rows, results = [], b""
    for form in all_forms():
        code = body(form, offsets)
        results += gpu.run(TEMPLATE.replace("BODY", code))
        first = offsets.get(f"{form.operands[0]}_0", 0) if form.operands else 0
        rows.append(f"{form.result}\t{form.error}\t{first}\t{code}\n")
    (folder / "kernel.ptx").write_text(TEMPLATE)
    (folder / "forms.tsv").write_text("".join(rows))
    (folder / "operands.bin").write_bytes(table)
    (folder / "results.bin").write_bytes(results)


if __name__ == "__main__":
    main()
