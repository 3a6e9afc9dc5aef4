"""Runs the command, on a path or on text that it is given as a file."""

import functools
import importlib.metadata
import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

Shape = int | Sequence[int]


class CompiledKernel(Protocol):
    """What `triton.compile` and a kernel's `warmup` return."""

    @property
    def asm(self) -> Mapping[str, Any]: ...


class KernelFunction(Protocol):
    """A `@triton.jit` or `@cuda.jit` function, or a CuPy `RawKernel`."""

    def __call__(self, *args: Any, **keywords: Any) -> Any: ...


class RawModule(Protocol):
    """CuPy's."""

    @property
    def code(self) -> str: ...


Target = str | os.PathLike[str] | CompiledKernel | KernelFunction | RawModule


class Error(Exception):
    """Something asked for could not be done."""


@functools.cache
def program() -> str:
    installed = importlib.metadata.files("syncwise") or []
    return next(str(file.locate()) for file in installed if file.name == "syncwise")


def as_file(text: str | os.PathLike[str], scratch: Path) -> Path:
    if isinstance(text, os.PathLike):
        return Path(text).absolute()
    if "\n" not in text and "__global__" not in text:
        return Path(text).absolute()
    text = text.removeprefix("\ufeff")
    path = scratch / ("kernel.ptx" if re.search(r"^\s*\.version\s", text, re.MULTILINE) else "kernel.cu")
    path.write_text(text, encoding="utf-8")
    return path


def options(**given: Shape | str | None) -> list[str]:
    """Each value is joined to its option, so that none can be taken for one."""
    values = {name: value for name, value in given.items() if value is not None}
    spelled = {name: ",".join(map(str, v)) if isinstance(v, list | tuple) else v for name, v in values.items()}
    return [f"--{name.replace('_', '-')}={value}" for name, value in spelled.items()]


def call(words: Sequence[str | Path], flags: Sequence[str], scratch: Path) -> dict[str, Any]:
    command = [program(), *words, "--format=json", "--", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            streams = child.communicate()
        finally:
            # Unlike a kill, this lets it end its compilers.
            child.terminate()
    report, complaint = (stream.decode(errors="replace").replace(f"{scratch}/", "") for stream in streams)
    if not report:
        raise Error(complaint.strip().removeprefix("error: "))
    return dict(json.loads(report))
