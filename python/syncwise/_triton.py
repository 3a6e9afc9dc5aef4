"""Compiles a `@triton.jit` function for the arguments that it is given, with no GPU."""

import dataclasses
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ._arguments import Buffer, as_buffer, mapped_buffer
from ._launch import Launchable, capability
from ._tensor_map import TensorMap

ELEMENTS = {
    "bool": "u1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}
COMPILER_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg", "enable_fp_fusion", "debug")
SWIZZLES = (0, 32, 64, 128)
SCRATCH = "zeros:1048576"


def from_compiled(kernel: Any, args: Sequence[Any]) -> Launchable:
    """Triton fixes the block and the shared memory, and adds pointers to scratch space."""
    ptx = kernel.asm["ptx"]
    if not hasattr(kernel, "metadata"):
        return Launchable(ptx, args)
    count = len(
        re.findall(r"^\s*\.param .*_param_\d+(?:\[\d+\])?,?$", ptx.split(".entry")[1].split("{")[0], re.MULTILINE)
    )
    layouts = iter(getattr(kernel.metadata, "tensordesc_meta", None) or [])
    lowered = [descriptor_arguments(arg, next(layouts, None)) if is_descriptor(arg) else [arg] for arg in args]
    declared = sum(kind != "constexpr" for kind in kernel.src.signature.values())
    declared += sum(len(parts) - 1 for parts in lowered)
    given = [*(part for parts in lowered for part in parts), *[SCRATCH] * (count - declared)]
    return Launchable(ptx, given, block=32 * kernel.metadata.num_warps, shared=kernel.metadata.shared)


def is_descriptor(value: Any) -> bool:
    return isinstance(value, TensorMap) or hasattr(value, "block_shape")


def as_tensor_map(descriptor: Any) -> TensorMap:
    """Takes Triton's own `TensorDescriptor` too."""
    if isinstance(descriptor, TensorMap):
        return descriptor
    base = mapped_buffer(TensorMap(descriptor.base, ()))
    strides = [stride * base.array.itemsize for stride in descriptor.strides]
    view = Buffer(as_strided(base.array, descriptor.shape, strides), base.element)
    return TensorMap(view, descriptor.block_shape, fills_nan=getattr(descriptor, "padding", None) == "nan")


def descriptor_arguments(descriptor: Any, layout: Mapping[str, Any] | None) -> list[Any]:
    """A map with the box and the swizzle that the compiler chose, and then the tensor's sizes and strides."""
    if layout is None:
        raise TypeError("a tensor descriptor needs sm_90 or later")
    given = as_tensor_map(descriptor)
    array, element = mapped_buffer(given).array, "b4p" if layout["fp4_padded"] else given.element
    chosen = dataclasses.replace(given, box=layout["block_size"], swizzle=SWIZZLES[layout["swizzle"]], element=element)
    return [chosen, *array.shape, *(stride // array.itemsize for stride in array.strides)]


def from_function(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any], arch: str | None
) -> list[Launchable]:
    """One for each configuration of `@triton.autotune`."""
    if hasattr(function, "configs"):
        choices = [{**keywords, **config.all_kwargs()} for config in function.configs]
        return [each for choice in choices for each in from_function(function.fn, args, choice, arch)]
    if hasattr(function, "values"):
        known = dict(keywords)
        for name, heuristic in function.values.items():
            known[name] = heuristic({**dict(zip(function.arg_names, args, strict=False)), **known})
        return from_function(function.fn, args, known, arch)
    return [compiled(function, args, keywords, arch)]


def compiled(function: Any, args: Sequence[Any], keywords: Mapping[str, Any], arch: str | None) -> Launchable:
    import triton
    from triton.backends.compiler import GPUTarget

    is_option = {name: name in COMPILER_OPTIONS and name not in function.arg_names for name in keywords}
    try:
        bound = inspect.signature(function.fn).bind(*args, **{n: v for n, v in keywords.items() if not is_option[n]})
    except TypeError as error:
        hint = "an argument that is named like one of syncwise's keywords must be given by position"
        raise TypeError(f"{function.__name__}(): {error} ({hint})") from None
    bound.apply_defaults()

    signature, constants, attributes = {}, {}, {}
    values: list[Any] = []
    for index, parameter in enumerate(function.params):
        value = bound.arguments[parameter.name]
        if parameter.is_constexpr or value is None:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        elif is_descriptor(value):
            given = as_tensor_map(value)
            signature[parameter.name] = f"tensordesc<{element_type(mapped_buffer(given))}{list(given.box)}>"
            values.append(given)
        elif buffer := as_buffer(value):
            signature[parameter.name] = "*" + element_type(buffer)
            if buffer.address % 16 == 0:
                attributes[(index,)] = [["tt.divisibility", 16]]
            values.append(buffer.as_laid_out())
        else:
            signature[parameter.name] = parameter.annotation_type or scalar_type(value)
            values.append(value)
    source = triton.compiler.ASTSource(function, signature, constants, attributes)
    options = {name: value for name, value in keywords.items() if name in COMPILER_OPTIONS}
    kernel = triton.compile(source, target=GPUTarget("cuda", capability(arch), 32), options=options)
    return dataclasses.replace(from_compiled(kernel, values), named_args=dict(bound.arguments))


def element_type(buffer: Buffer) -> str:
    if buffer.element not in ELEMENTS:
        raise TypeError(f"Triton takes no array of {buffer.element}")
    return ELEMENTS[buffer.element]


def scalar_type(value: Any) -> str:
    match value.item() if isinstance(value, np.generic) else value:
        case bool():
            return "u1"
        case int(number):
            return "i32" if -(2**31) <= number < 2**31 else "i64" if number < 2**63 else "u64"
        case float():
            return "fp32"
    raise TypeError(f"a {type(value).__name__} can be given to a Triton kernel only as a tl.constexpr")
