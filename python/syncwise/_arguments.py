"""Turns Python values into `--arg` words and files, and brings the kernel's writes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ._command import Error
from ._tensor_map import TensorMap


class Tensor(Protocol):
    """An array of another library, such as PyTorch."""

    def __dlpack__(self) -> Any: ...


Argument = NDArray[Any] | Tensor | TensorMap | np.generic | int | float | str | None


@dataclass(frozen=True)
class Buffer:
    """What a pointer parameter points at."""

    array: NDArray[Any]
    element: str
    """NumPy's name of the type, or that of a type which NumPy lacks."""

    def as_laid_out(self) -> "Buffer":
        """The memory from the first element to the last, for a kernel that is told the strides."""
        if any(stride < 0 or stride % self.array.itemsize for stride in self.array.strides):
            raise Error("an array's strides must be positive multiples of its element's size: pass a copy")
        reach = sum((extent - 1) * stride for extent, stride in zip(self.array.shape, self.array.strides, strict=True))
        count = reach // self.array.itemsize + 1 if self.array.size else 0
        return Buffer(as_strided(self.array, (count,), (self.array.itemsize,)), self.element)

    @property
    def native_type(self) -> np.dtype[Any]:
        return self.array.dtype.newbyteorder("<")

    @property
    def address(self) -> int:
        return int(self.array.ctypes.data)

    @property
    def is_plain(self) -> bool:
        """The kernel sees the very bytes that it holds."""
        return self.array.flags.c_contiguous and self.array.dtype == self.native_type

    def contents(self) -> bytes:
        return self.array.astype(self.native_type).tobytes()


def as_buffer(value: Any) -> Buffer | None:
    if isinstance(value, Buffer):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise TypeError("an array of objects cannot be given to a kernel")
        return Buffer(value, value.dtype.name)
    if not hasattr(value, "__dlpack__"):
        return None
    if value.__dlpack_device__()[0] not in (1, 3):  # DLPack's numbers for plain and for pinned host memory.
        raise TypeError("a tensor must be on the CPU")
    element = str(getattr(value, "dtype", ""))
    if element.startswith("torch."):
        import torch

        # PyTorch exports no tensor that records gradients, and NumPy has no narrow floats but float16.
        value = value.detach()
        if element.startswith(("torch.bfloat16", "torch.float8")):
            bits = value.view(torch.uint8 if value.element_size() == 1 else torch.int16)
            return Buffer(np.from_dlpack(bits), element.removeprefix("torch."))
    array = np.from_dlpack(value)
    return Buffer(array, array.dtype.name)


def mapped_buffer(tensor_map: TensorMap) -> Buffer:
    buffer = as_buffer(tensor_map.array)
    if buffer is None:
        raise TypeError(f"a tensor map needs an array or a tensor, not {type(tensor_map.array).__name__}")
    return buffer


def map_prefix(value: Any) -> str:
    """What stands ahead of an argument's buffer."""
    if not isinstance(value, TensorMap):
        return ""
    buffer = mapped_buffer(value)
    return value.prefix(buffer.array, buffer.element)


def as_pointer_argument(value: Any) -> Any:
    """A tensor is passed as its own library would pass it, by its first element's address."""
    if isinstance(value, TensorMap):
        return mapped_buffer(value).as_laid_out()
    buffer = as_buffer(value)
    if buffer is None:
        return value
    return buffer if isinstance(value, np.ndarray | Buffer) else buffer.as_laid_out()


def scalar_spec(value: Any) -> str:
    if isinstance(value, np.void):
        return "struct:" + ",".join(f"u8:{byte}" for byte in value.tobytes())
    if isinstance(value, np.generic):
        return scalar_spec(value.item())
    if value is None or isinstance(value, int):
        return str(int(value or 0))
    if isinstance(value, float | str):
        return str(value)
    raise TypeError(f"an argument must be an array, a tensor, a number, a string or None, not {type(value).__name__}")


def saved(contents: bytes, path: Path) -> str:
    np.save(path, np.frombuffer(contents, np.uint8))
    return str(path)


def variable_words(variables: Mapping[str, Any], scratch: Path) -> list[str]:
    words = []
    for number, (name, value) in enumerate(variables.items()):
        if isinstance(value, np.generic):
            value = np.asarray(value)
        buffer = as_buffer(value)
        if buffer is None and not isinstance(value, str):
            raise TypeError(f"the variable `{name}` needs an array, or a scalar with a type such as np.float32(1)")
        spec = saved(buffer.contents(), scratch / f"variable{number}.npy") if buffer else value
        words.append(f"--set={name}={spec}")
    return words


class Arguments:
    """The arguments of one launch. Arrays that overlap become parts of one buffer."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = [as_pointer_argument(value) for value in values]
        self.buffers = {index: value for index, value in enumerate(self.values) if isinstance(value, Buffer)}
        self.prefixes = [map_prefix(value) for value in values]
        self.homes = self.find_homes()

    def find_homes(self) -> dict[int, tuple[int, int]]:
        """For each array, the argument whose buffer holds it, and its offset there."""
        homes = {index: (index, 0) for index in self.buffers}
        plain = sorted((buffer.address, index) for index, buffer in self.buffers.items() if buffer.is_plain)
        owner = start = end = 0
        for address, index in plain:
            if address >= end:
                owner, start = index, address
            homes[index] = (owner, address - start)
            end = max(end, address + self.buffers[index].array.nbytes)
        first_views: dict[object, int] = {}
        for index, buffer in self.buffers.items():
            if not buffer.is_plain:
                view = (buffer.address, buffer.array.shape, buffer.array.strides, buffer.array.dtype)
                homes[index] = (first_views.setdefault(view, index), 0)
        return homes

    def contents(self, owner: int) -> bytes:
        whole = bytearray()
        for offset, index in sorted((offset, index) for index, (home, offset) in self.homes.items() if home == owner):
            part = self.buffers[index].contents()
            whole[offset : offset + len(part)] = part
        return bytes(whole)

    def words(self, scratch: Path) -> list[str]:
        specs = []
        for index, value in enumerate(self.values):
            match self.homes.get(index):
                case None:
                    specs.append(scalar_spec(value))
                case (owner, offset) if owner != index:
                    specs.append(f"alias:{owner}:{offset}")
                case _:
                    specs.append(saved(self.contents(index), scratch / f"given{index}.npy"))
        pointers = {index: buffer for index, buffer in self.buffers.items() if not self.prefixes[index]}
        elements = [f"--element={index}={buffer.element}" for index, buffer in pointers.items()]
        return [f"--arg={prefix}{spec}" for prefix, spec in zip(self.prefixes, specs, strict=True)] + elements

    def write_back(self, dumps: Path) -> None:
        changed = {}
        for index, (owner, offset) in self.homes.items():
            buffer = self.buffers[index]
            result = (dumps / f"arg{owner}.bin").read_bytes()[offset : offset + buffer.array.nbytes]
            if result != buffer.contents():
                self.refuse_unwritable(index)
                changed[index] = np.frombuffer(result, buffer.native_type).reshape(buffer.array.shape)
        for index, values in changed.items():
            self.buffers[index].array[...] = values

    def refuse_unwritable(self, index: int) -> None:
        array, owner = self.buffers[index].array, self.homes[index][0]
        if not array.flags.writeable:
            raise Error(f"the kernel writes argument {index}, which is read-only")
        for other, buffer in self.buffers.items():
            if self.homes[other][0] != owner and np.shares_memory(array, buffer.array):
                raise Error(
                    f"the kernel writes argument {index}, which overlaps argument {other} in another layout: "
                    "pass contiguous arrays, or a copy"
                )
