import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._arguments import Argument
from ._command import Error, Shape, Target, as_file, call, options
from ._report import Report, report_of
from ._targets import launchables


def check(
    target: Target,
    *args: Argument,
    grid: Shape | None = None,
    block: Shape | None = None,
    kernel: str | None = None,
    arch: str | None = None,
    instantiate: Sequence[str] = (),
    flags: Sequence[str] = (),
    search: bool = True,
    **constants: Any,
) -> Report:
    """Prove the kernels right, or find launches that go wrong.

    The target is a path, CUDA source, PTX text, or a kernel of Triton, Numba or CuPy. A Triton or Numba function is
    compiled for the types of `args`, and checked for all of their values. `Error` is raised if none of it can be checked.
    """
    reports = []
    for each in launchables(target, args, constants, arch):
        words = options(grid=grid or each.grid, block=block or each.block, kernel=kernel or each.kernel, arch=arch)
        words += [f"--instantiate={name}" for name in [*instantiate, *each.instantiate]]
        words += [] if search else ["--no-search"]
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder).resolve()
            reports.append(call(["check", as_file(each.code, scratch), *words], [*each.flags, *flags], scratch))
    report = report_of(reports)
    if report.skipped and not report.kernels:
        raise Error(f"{report.skipped[0].file}: {report.skipped[0].reason}")
    return report
