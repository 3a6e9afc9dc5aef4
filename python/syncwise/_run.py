import itertools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._command import Error, Shape, Target, as_file, call, options
from ._report import Location, RunReport, build, findings_of

Argument = NDArray[Any] | np.generic | int | float | str | None


class LaunchError(Error):
    """The launch went wrong."""

    def __init__(self, report: RunReport) -> None:
        super().__init__(report)
        self.report = report


def spec(argument: Argument, path: Path) -> str:
    if isinstance(argument, np.ndarray):
        if argument.dtype.hasobject:
            raise TypeError("an array of objects cannot be given to a kernel")
        np.save(path, np.frombuffer(argument.astype(native(argument)).tobytes(), np.uint8))
        return str(path)
    if isinstance(argument, np.void):
        return "struct:" + ",".join(f"u8:{byte}" for byte in argument.tobytes())
    if isinstance(argument, np.generic):
        return spec(argument.item(), path)
    if argument is None or isinstance(argument, int):
        return str(int(argument or 0))
    if isinstance(argument, float | str):
        return str(argument)
    raise TypeError(f"an argument must be a NumPy array, a number, a string or None, not {type(argument).__name__}")


def native(array: NDArray[Any]) -> np.dtype[Any]:
    return array.dtype.newbyteorder("<")


def with_triton_defaults(target: Any, args: Sequence[Argument]) -> tuple[Shape, int, list[Argument]]:
    """Triton fixes the block and the shared memory, and adds pointers to scratch space."""
    count = len(
        re.findall(r"^\s*\.param .*_param_\d+,?$", target.asm["ptx"].split(".entry")[1].split("{")[0], re.MULTILINE)
    )
    declared = sum(kind != "constexpr" for kind in target.src.signature.values())
    return 32 * target.metadata.num_warps, target.metadata.shared, [*args, *["zeros:1048576"] * (count - declared)]


def run(
    target: Target,
    *args: Argument,
    grid: Shape,
    block: Shape | None = None,
    kernel: str | None = None,
    shared: int = 0,
    cluster: Shape | None = None,
    model: Literal["volta", "pascal", "gt200"] = "volta",
    seed: int = 0,
    max_steps: int | None = None,
    arch: str | None = None,
    instantiate: Sequence[str] = (),
    flags: Sequence[str] = (),
    strict: bool = True,
) -> RunReport:
    """Run one launch on the CPU. The kernel sees each array in C order, and its writes come back in place.

    An argument is an array, a number, a structured scalar for a struct, `None` for a null pointer, or a string
    as `--arg` takes it. Unless `strict` is off, `LaunchError` is raised if the launch does not end or has an error.
    """
    given = list(args)
    if hasattr(target, "metadata"):
        fixed_block, fixed_shared, given = with_triton_defaults(target, args)
        block, shared = block or fixed_block, shared or fixed_shared
    if block is None:
        raise TypeError("run() needs `block`, except for a Triton kernel")
    arrays = {index: array for index, array in enumerate(given) if isinstance(array, np.ndarray)}
    words = options(grid=grid, block=block, kernel=kernel, shared=shared, cluster=cluster, model=model, seed=seed)
    words += options(max_steps=max_steps, arch=arch) + [f"--instantiate={name}" for name in instantiate]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        words += [f"--arg={spec(argument, scratch / f'given{index}.npy')}" for index, argument in enumerate(given)]
        data = call(["run", as_file(target, scratch), *words, f"--dump={scratch}"], flags, scratch)
        if data["outcome"] == "ok":
            write_back(arrays, {index: (scratch / f"arg{index}.bin").read_bytes() for index in arrays})
    report = build(RunReport, data, findings=findings_of(data), cause=data["cause"] and build(Location, data["cause"]))
    if strict and not report.ok:
        raise LaunchError(report)
    return report


def write_back(arrays: dict[int, NDArray[Any]], results: dict[int, bytes]) -> None:
    changed = [index for index, array in arrays.items() if array.astype(native(array)).tobytes() != results[index]]
    for index, other in itertools.product(changed, arrays):
        if not arrays[index].flags.writeable:
            raise Error(f"the kernel writes argument {index}, which is read-only")
        if index != other and np.shares_memory(arrays[index], arrays[other]):
            raise Error(f"the kernel writes argument {index}, which overlaps argument {other}: pass a copy")
    for index in changed:
        arrays[index][...] = np.frombuffer(results[index], native(arrays[index])).reshape(arrays[index].shape)
