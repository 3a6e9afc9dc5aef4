"""Tells the kinds of target apart, without importing their libraries."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _numba, _triton
from ._launch import Launchable

NVRTC_ONLY = ("-default-device", "--device-as-default-execution-space")


def launchables(target: Any, args: Sequence[Any], keywords: Mapping[str, Any], arch: str | None) -> list[Launchable]:
    """Only an autotuned Triton function gives several."""
    library = type(target).__module__.partition(".")[0]
    if library == "triton" and hasattr(target, "arg_names"):
        return _triton.from_function(target, args, keywords, arch)
    if keywords:
        raise TypeError(f"unexpected keyword argument `{next(iter(keywords))}`: only a Triton function takes constants")
    if isinstance(target, str | os.PathLike):
        return [Launchable(target, args)]
    if library.startswith("numba") and (hasattr(target, "py_func") or hasattr(target, "griddim")):
        return [_numba.from_dispatcher(target, args, arch)]
    if library == "cupy" and getattr(target, "code", None):
        return [from_cupy(target, args)]
    if "ptx" in getattr(target, "asm", {}):
        return [_triton.from_compiled(target, args)]
    raise TypeError(
        f"expected a path, CUDA source, PTX, or a kernel of Triton, Numba or CuPy, not {type(target).__name__}"
    )


def from_cupy(target: Any, args: Sequence[Any]) -> Launchable:
    """A `RawKernel` or a `RawModule`."""
    headers = Path(sys.modules["cupy"].__path__[0]) / "_core" / "include"
    flags = [word for option in target.options if option not in NVRTC_ONLY for word in option.split(maxsplit=1)]
    instances = [name for name in getattr(target, "name_expressions", None) or () if "<" in name]
    name = getattr(target, "name", None)
    return Launchable(target.code + "\n", args, kernel=name, flags=[*flags, f"-I{headers}"], instantiate=instances)
