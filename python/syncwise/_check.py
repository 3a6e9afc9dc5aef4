import tempfile
from collections.abc import Sequence
from pathlib import Path

from ._command import Error, Shape, Target, as_file, call, options
from ._report import Kernel, Report, Skipped, Uninstantiated, build, findings_of


def check(
    target: Target,
    *,
    block: Shape | None = None,
    kernel: str | None = None,
    arch: str | None = None,
    instantiate: Sequence[str] = (),
    flags: Sequence[str] = (),
    search: bool = True,
) -> Report:
    """Prove the kernels right, or find launches that go wrong.

    The target is a path, CUDA source, PTX text or a compiled Triton kernel. `Error` is raised if none of it
    can be checked.
    """
    words = options(block=block, kernel=kernel, arch=arch) + [f"--instantiate={name}" for name in instantiate]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        data = call(["check", as_file(target, scratch), *words, *([] if search else ["--no-search"])], flags, scratch)
    skipped = [build(Skipped, entry) for entry in data["skipped"]]
    if skipped and not data["kernels"]:
        raise Error(f"{skipped[0].file}: {skipped[0].reason}")
    templates = [build(Uninstantiated, entry) for entry in data["uninstantiated"]]
    return Report([build(Kernel, entry) for entry in data["kernels"]], findings_of(data), skipped, templates)
