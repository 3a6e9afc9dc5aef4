"""Compiles a `@cuda.jit` function for the arguments that it is given, with no GPU."""

import dataclasses
import inspect
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arguments import Buffer, as_buffer
from ._launch import Launchable, capability


def from_dispatcher(target: Any, args: Sequence[Any], arch: str | None) -> Launchable:
    from numba import cuda

    if hasattr(target, "griddim"):  # `kernel[grid, block]`
        plain = from_dispatcher(target.dispatcher, args, arch)
        return dataclasses.replace(plain, grid=target.griddim, block=target.blockdim, shared=target.sharedmem)
    values = [as_buffer(value) or value for value in args]
    # The kernel sees each array in C order.
    likes = [np.empty((2,) * v.array.ndim, v.native_type) if isinstance(v, Buffer) else v for v in values]
    types = tuple(map(target.typeof_pyval, likes))
    settings = {
        name: target.targetoptions[name] for name in ("fastmath", "launch_bounds") if target.targetoptions.get(name)
    }
    ptx, _ = cuda.compile_ptx(target.py_func, types, lineinfo=True, cc=divmod(capability(arch), 10), **settings)
    # The symbol spells out every type and option.
    symbol = re.findall(r"\.entry (\S+?)\(", ptx)[0]
    name = re.sub(r"\W", "_", target.py_func.__name__, flags=re.ASCII)
    return Launchable(
        with_array_names(ptx.replace(symbol, name), target.py_func),
        [part for value in values for part in parameters(value)],
    )


def parameters(value: Any) -> list[Any]:
    """Numba passes an array, a tuple or a complex number as several parameters."""
    if isinstance(value, Buffer):
        shape, size = value.array.shape, value.array.itemsize
        strides = [size * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        return [None, None, value.array.size, size, value, *shape, *strides]
    if isinstance(value, tuple):
        return [part for item in value for part in parameters(as_buffer(item) or item)]
    if isinstance(value, complex | np.complexfloating):
        return [value.real, value.imag]
    return [value]


def with_array_names(ptx: str, function: Any) -> str:
    """Numba numbers shared arrays in the order of their definitions."""
    try:
        source = inspect.getsource(function)
    except OSError:
        return ptx
    names = re.findall(r"^\s*([A-Za-z]\w*) = [\w.]*shared\.array\(", source, re.MULTILINE | re.ASCII)
    numbers = sorted(set(re.findall(r"\b_cudapy_smem_(\d+)\b", ptx)), key=int)
    if len(set(names)) == len(names) == len(numbers):
        for name, number in zip(names, numbers, strict=True):
            # As a C++ compiler would name a local variable, so that it meets no other name in the PTX.
            ptx = re.sub(rf"\b_cudapy_smem_{number}\b", f"_ZZ1kvE{len(name)}{name}", ptx)
    return ptx
