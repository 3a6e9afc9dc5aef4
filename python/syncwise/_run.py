import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ._arguments import Argument, Arguments, variable_words
from ._command import Error, Shape, Target, as_file, call, options
from ._report import Location, RunReport, build, findings_of
from ._targets import launchables


class LaunchError(Error):
    """The launch went wrong."""

    def __init__(self, report: RunReport) -> None:
        super().__init__(report)
        self.report = report


def run(
    target: Target,
    *args: Argument,
    grid: Shape | Callable[[dict[str, Any]], Shape] | None = None,
    block: Shape | None = None,
    kernel: str | None = None,
    shared: int = 0,
    cluster: Shape | None = None,
    variables: Mapping[str, Argument] | None = None,
    model: Literal["volta", "pascal", "gt200"] = "volta",
    seed: int = 0,
    max_steps: int | None = None,
    arch: str | None = None,
    instantiate: Sequence[str] = (),
    flags: Sequence[str] = (),
    strict: bool = True,
    **constants: Any,
) -> RunReport:
    """Run one launch on the CPU. The kernel's writes to arrays and tensors come back in place.

    An argument is an array, a CPU tensor, a number, a structured scalar for a struct, `None` for a null pointer, or a
    string as `--arg` takes it. `variables` fills `__constant__` and `__device__` variables. Other keywords go to a
    Triton function. Unless `strict` is off, `LaunchError` is raised if the launch does not end or has an error.
    """
    launch = launchables(target, args, constants, arch)[0]
    extents = grid(launch.named_args) if callable(grid) else launch.grid if grid is None else grid
    block = block or launch.block
    if extents is None or block is None:
        raise TypeError(f"run() needs `{'grid' if extents is None else 'block'}`")
    words = options(grid=extents, block=block, cluster=cluster, shared=shared or launch.shared)
    words += options(kernel=kernel or launch.kernel, model=model, seed=seed, max_steps=max_steps, arch=arch)
    words += [f"--instantiate={name}" for name in [*instantiate, *launch.instantiate]]
    arguments = Arguments(launch.args)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        words += [*arguments.words(scratch), *variable_words(variables or {}, scratch), f"--dump={scratch}"]
        data = call(["run", as_file(launch.code, scratch), *words], [*launch.flags, *flags], scratch)
        if data["outcome"] == "ok":
            arguments.write_back(scratch)
    report = build(RunReport, data, findings=findings_of(data), cause=data["cause"] and build(Location, data["cause"]))
    if strict and not report.ok:
        raise LaunchError(report)
    return report
