"""A `CUtensorMap` over an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ._command import Error

ELEMENTS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "int32": "i32", "int64": "i64"}


@dataclass(frozen=True)
class TensorMap:
    """An argument for a parameter that is a tensor map or points to one. The kernel's stores come back in the array.

    Axes are in the array's own order, with the innermost last.
    """

    array: Any
    """An array or a CPU tensor. Its last axis has no gaps."""
    box: Sequence[int]
    """Elements along each axis. For im2col, pixels and channels."""
    swizzle: int | str = 0
    """In bytes: 0, 32, 64 or 128."""
    steps: Sequence[int] | None = None
    fills_nan: bool = False
    """What lies out of bounds reads as NaN, and not as zero."""
    corners: tuple[Sequence[int], Sequence[int]] | None = None
    """The lower and the upper corners, which make it an im2col map."""
    element: str | None = None
    """A type as `--arg` names it, such as `tf32`, where it is not the array's own."""

    def prefix(self, array: NDArray[Any], type_name: str) -> str:
        """What `--arg` takes ahead of the buffer."""
        if array.ndim == 0 or (array.shape[-1] > 1 and array.strides[-1] != array.itemsize):
            raise Error("a tensor map needs an array whose last axis has no gaps")
        element = self.element or ELEMENTS.get(type_name, f"u{8 * array.itemsize}")
        # A byte of the array holds two elements of four bits.
        sizes = [*array.shape[:-1], array.shape[-1] * (2 if element.startswith("b4") else 1)]
        words = ["tensormap", element, listed(sizes), listed(self.box), f"swizzle={self.swizzle}"]
        words += [f"strides={listed(array.strides[:-1])}"] if array.ndim > 1 else []
        words += [f"steps={listed(self.steps)}"] if self.steps else []
        words += ["fill=nan"] if self.fills_nan else []
        words += ["im2col=" + "/".join(map(listed, self.corners))] if self.corners else []
        return ":".join(words) + ":"


def listed(numbers: Sequence[int]) -> str:
    return "x".join(str(number) for number in reversed(numbers))
