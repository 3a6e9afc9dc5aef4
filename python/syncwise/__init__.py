"""Finds synchronisation bugs in CUDA code, and runs kernels on NumPy arrays, with no GPU.

Each call runs the `syncwise` command of this package, so other threads go on meanwhile and Ctrl-C stops it.
"""

from ._check import check
from ._command import Error
from ._report import Finding, Kernel, Location, Partial, Report, RunReport, Skipped, Uninstantiated
from ._run import LaunchError, run
from ._tensor_map import TensorMap

__all__ = [
    "Error",
    "Finding",
    "Kernel",
    "LaunchError",
    "Location",
    "Partial",
    "Report",
    "RunReport",
    "Skipped",
    "TensorMap",
    "Uninstantiated",
    "check",
    "run",
]
