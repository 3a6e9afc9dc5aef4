"""What any kind of target comes down to."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ._command import Shape


@dataclass(frozen=True)
class Launchable:
    code: str | os.PathLike[str]
    """A path, CUDA source or PTX."""
    args: Sequence[Any]
    """One for each parameter of the compiled kernel."""
    grid: Shape | None = None
    block: Shape | None = None
    shared: int = 0
    kernel: str | None = None
    flags: Sequence[str] = ()
    instantiate: Sequence[str] = ()
    named_args: dict[str, Any] = field(default_factory=dict)
    """What Triton gives a grid that is a function."""


def capability(arch: str | None) -> int:
    """90 for sm_90a."""
    return int((arch or "90").removeprefix("sm_").removeprefix("compute_").rstrip("af"))
