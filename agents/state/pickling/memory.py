"""The memory behind arrays and tensors. Views that overlap are saved once, and overlap again.

A span is the range of addresses that one array reads. Spans that overlap make one block.
"""

import bisect
import ctypes
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..made import Made, bytes_of

_ALIGNMENT = 64  # The last bits of some kernels' sums depend on where their input begins.
_SMALL = 1 << 16
_PIECE = 1 << 20


class Span(NamedTuple):
    device: str
    group: int
    """Only spans of group 0 are merged."""
    start: int
    stop: int
    number: int
    holder: Any
    """The array or the tensor, which keeps the memory alive."""


class Block(NamedTuple):
    device: str
    size: int
    padding: int | None
    """Its distance from an aligned address, if a tensor reads it."""
    home: tuple[str, int, str] | None
    """If it lies in what `setup` made: that object's path, the offset, and its layout."""


class Spans:
    """The saving side."""

    def __init__(self, made: Made) -> None:
        self._made = made
        self._spans: list[Span] = []

    def add_array(self, array: np.ndarray, may_share: bool) -> tuple[int, int]:
        """The span's number, and the offset of the first element in it."""
        first = array.__array_interface__["data"][0]
        start, stop = (first, first + array.nbytes) if array.flags.forc else byte_bounds(array)
        return self._add("cpu", start, stop, array, may_share), first - start

    def add_tensor(self, tensor: Any, may_share: bool) -> int:
        start = tensor.data_ptr()
        return self._add(str(tensor.device), start, start + extent(tensor), tensor, may_share)

    def read_by_others(self, arrays: list[np.ndarray]) -> set[int]:
        """The identities of the `arrays` whose memory another array or tensor is a view of."""
        borrowers = [s for s in self._spans if not s.group and _is_borrowed(s.holder)]
        starts = sorted(span.start for span in borrowers if span.device == "cpu")
        found = set()
        for array in arrays if starts else ():
            start = array.ctypes.data
            if bisect.bisect_left(starts, start) < bisect.bisect_left(starts, start + array.nbytes):
                found.add(id(array))
        return found

    def merge(self) -> tuple[dict[str, Any], Iterator[Any]]:
        """The table that `Memory` takes, and the bytes that it reads. Large blocks are views."""
        runs: list[list[Any]] = []  # The first span, the end, and whether a tensor reads it.
        places = [(0, 0)] * len(self._spans)
        for span in sorted(self._spans):
            if not (runs and span.start < runs[-1][1] and span[:2] == runs[-1][0][:2]):
                runs.append([span, span.stop, False])
            run = runs[-1]
            run[1], run[2] = max(run[1], span.stop), run[2] or type(span.holder) is not np.ndarray
            places[span.number] = len(runs) - 1, span.start - run[0].start
        homes = sorted(self._homes()) if any(not span.group for span, _, _ in runs) else []
        blocks = [
            Block(
                span.device,
                stop - span.start,
                span.start % _ALIGNMENT if has_tensor else None,
                _home(homes, span, stop) if homes and not span.group else None,
            )
            for span, stop, has_tensor in runs
        ]
        table = {"blocks": list(map(list, blocks)), "places": list(map(list, places))}
        return table, (_bytes_of(span, stop) for span, stop, _ in runs)

    def _add(self, device: str, start: int, stop: int, holder: Any, may_share: bool) -> int:
        number = len(self._spans)
        self._spans.append(
            Span(device, 0 if may_share else number + 1, start, stop, number, holder)
        )
        return number

    def _homes(self) -> Iterator[tuple[str, int, int, str, str]]:
        for path, (raw, layout) in self._made.memory.items():
            start = raw.ctypes.data if type(raw) is np.ndarray else raw.data_ptr()
            yield str(raw.device), start, start + len(raw), path, layout


class Memory:
    """The loading side. `devices` says where the blocks of each saved device go."""

    def __init__(self, table: Any, file: BinaryIO, made: Made, devices: dict[str, str]) -> None:
        self._made, self._devices, self._places = made, devices, table["places"]
        self._blocks = [self._read(Block(*block), file) for block in table["blocks"]]
        if file.read(1):  # At its end, the file also checks that it is whole.
            raise ValueError("it is longer than it should be")

    def array(self, span: int, offset: int, dtype: np.dtype, shape: Any, strides: Any) -> Any:
        block, start = self._find(span)
        block = block if isinstance(block, np.ndarray) else block.numpy()
        return np.ndarray(shape, dtype, block, start + offset, strides)

    def tensor(self, span: int, dtype: Any, shape: Any, strides: Any) -> Any:
        import torch

        block, start = self._find(span)
        block = torch.from_numpy(block[start:]) if type(block) is np.ndarray else block[start:]
        tensor = torch.empty(0, dtype=dtype, device=block.device)
        if extent(torch.empty_strided(shape, strides, dtype=dtype, device="meta")) > len(block):
            raise ValueError("a tensor reaches beyond its memory")
        first = block.storage_offset() // dtype.itemsize
        return tensor.set_(block.untyped_storage(), first, shape, strides)

    def _find(self, span: int) -> tuple[Any, int]:
        block, start = self._places[span]
        return self._blocks[block], start

    def _read(self, block: Block, file: BinaryIO) -> Any:
        target = self._allocate(block)
        if str(target.device) == "cpu":
            _read_into(target if isinstance(target, np.ndarray) else target.numpy(), file)
            return target
        import torch

        _read_into(staged := np.empty(block.size, np.uint8), file)
        return target.copy_(torch.from_numpy(staged))

    def _allocate(self, block: Block) -> Any:
        if block.home:
            path, offset, layout = block.home
            raw, own_layout = self._made.memory.get(path, ((), None))
            if own_layout == layout:
                return raw[offset : offset + block.size]
        if block.padding is None:
            return np.empty(block.size, np.uint8)
        import torch

        device = self._devices.get(block.device, block.device)
        whole = torch.empty(block.padding + block.size, dtype=torch.uint8, device=device)
        return whole[block.padding :]


def extent(tensor: Any) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def _is_borrowed(holder: Any) -> bool:
    if type(holder) is np.ndarray:
        return holder.base is not None
    return not holder.untyped_storage().resizable()


def _home(homes: list[Any], span: Span, stop: int) -> tuple[str, int, str] | None:
    place = bisect.bisect(homes, (span.device, span.start + 1))
    device, start, end, path, layout = homes[place - 1]
    is_inside = device == span.device and start <= span.start and stop <= end
    return (path, span.start - start, layout) if is_inside else None


def _bytes_of(span: Span, stop: int) -> Any:
    size = stop - span.start
    if span.device != "cpu":
        first = span.start - (raw := bytes_of(span.holder)).data_ptr()
        return raw[first : first + size].cpu().numpy().data
    if size < _SMALL:
        return ctypes.string_at(span.start, size)
    return memoryview((ctypes.c_ubyte * size).from_address(span.start)).cast("B")


def _read_into(array: np.ndarray, file: Any) -> None:
    view = array.data
    for start in range(0, len(view), _PIECE):
        if file.readinto(piece := view[start : start + _PIECE]) != len(piece):
            raise ValueError("it ends too soon")
