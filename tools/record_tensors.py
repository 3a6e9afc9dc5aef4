#!/usr/bin/env python3
"""Run each case of tensor_cases.py on an sm_90 GPU, and record what it leaves in its buffers.

Usage: record_tensors.py DIR   (needs only the CUDA driver)

The tests read DIR/tensors.json from python/tests/h100. DIR/tensors.pickle has the whole buffers, for finding a difference.
"""

import base64
import ctypes
import hashlib
import json
import multiprocessing
import pickle
import sys
from pathlib import Path
from typing import Any

from tensor_cases import Case, Map, all_cases

DRIVER_TYPES = {"u8": 0, "u16": 1, "u32": 2, "i32": 3, "u64": 4, "f16": 6, "f32": 7, "bf16": 9, "tf32": 11}


class Gpu:
    def __init__(self) -> None:
        self.driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *args: Any) -> None:
        if status := getattr(self.driver, name)(*args):
            raise RuntimeError(f"{name} gave {status}")

    def upload(self, data: bytes) -> ctypes.c_uint64:
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(len(data) + 1))
        self.call("cuMemcpyHtoD_v2", address, data, ctypes.c_size_t(len(data)))
        return address

    def download(self, address: ctypes.c_uint64, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", data, address, ctypes.c_size_t(size))
        return data.raw

    def encode(self, into: int, map: Map, address: ctypes.c_uint64) -> None:
        def array(ty: Any, values: Any) -> Any:
            return (ty * len(values))(*values)

        tensor = [ctypes.c_void_p(into), DRIVER_TYPES[map.element], len(map.sizes), address]
        tensor += [array(ctypes.c_uint64, map.sizes), array(ctypes.c_uint64, map.strides)]
        options = [array(ctypes.c_uint32, map.all_steps), 0, [0, 32, 64, 128].index(map.swizzle), 0, int(map.fills_nan)]
        if map.corners:
            corners = [array(ctypes.c_int, corner) for corner in map.corners]
            self.call("cuTensorMapEncodeIm2col", *tensor, *corners, *map.box, *options)
        else:
            self.call("cuTensorMapEncodeTiled", *tensor, array(ctypes.c_uint32, map.box), *options)

    def run(self, case: Case) -> bytes:
        """The output, and then the tensor."""
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), case.ptx.encode())
        self.call("cuModuleGetFunction", ctypes.byref(function), module, b"k")
        output, data, tensor = (self.upload(part) for part in (bytes(case.output_bytes), case.data, case.tensor))
        room = ctypes.create_string_buffer(256)
        map = -(-ctypes.addressof(room) // 128) * 128
        if case.map:
            self.encode(map, case.map, tensor)
        params = (ctypes.c_void_p * 3)(ctypes.addressof(output), ctypes.addressof(data), map)
        self.call("cuLaunchKernel", function, 1, 1, 1, 128, 1, 1, 0, None, params, None)
        self.call("cuCtxSynchronize")
        return self.download(output, case.output_bytes) + self.download(tensor, len(case.tensor))


def run_until_fault(cases: list[Case]) -> list[bytes | str]:
    """A fault spoils its process's context."""
    gpu, results = Gpu(), list[bytes | str]()
    for case in cases:
        try:
            results.append(gpu.run(case))
        except RuntimeError as error:
            return [*results, str(error)]
    return results


def entry(case: Case, result: bytes | str) -> dict[str, str]:
    if isinstance(result, str):
        return {"fault": result}
    if case.is_rounded:
        return {"output": base64.b64encode(result).decode()}
    return {"digest": hashlib.sha256(result).hexdigest()[:16]}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder, cases, results = Path(sys.argv[1]), all_cases(), list[bytes | str]()
    while len(results) < len(cases):
        with multiprocessing.Pool(1) as pool:
            results += pool.apply(run_until_fault, [cases[len(results) :]])
    table = {case.name: entry(case, result) for case, result in zip(cases, results, strict=True)}
    (folder / "tensors.json").write_text(json.dumps(table, indent=1) + "\n")
    (folder / "tensors.pickle").write_bytes(pickle.dumps(dict(zip(table, results, strict=True))))


if __name__ == "__main__":
    main()
