"""Walking the objects that an agent's attributes lead to, and naming each by its path."""

import enum
import functools
import itertools
import marshal
import random
import sys
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, TypeGuard

import numpy as np

from ...broker import CodecError, encode
from ...broker.protocol.frozen import FROZENDICT
from ...broker.protocol.records import attributes_of

LEAVES = frozenset({int, float, complex, str, bytes, bool, type(None)})
MAPS = (dict, FROZENDICT or dict)
NESTS = (*MAPS, list, tuple, deque, set, frozenset)
CALLABLES: Any = (FunctionType, MethodType, BuiltinMethodType, MethodWrapperType, functools.partial)
MODULE_TABLES = ("_modules", "_parameters", "_buffers")

type Named = Iterable[tuple[str, Any]]


def is_torch(value: Any, kind: str) -> TypeGuard[Any]:
    """`isinstance` for a class such as "nn.Module", without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, _torch_class(kind))


@functools.cache
def _torch_class(kind: str) -> type:
    return functools.reduce(getattr, kind.split("."), sys.modules["torch"])  # pyright: ignore[reportReturnType]


def has_state_dict(value: Any) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def walk(roots: Named, enters: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    """All but numbers and text, nearest first. An object is entered once, at its first path."""
    entered: dict[int, Any] = {}
    waiting = deque(root for root in roots if type(root[1]) not in LEAVES)
    while waiting:
        path, value = waiting.popleft()
        yield path, value
        if id(value) not in entered and enters(value):
            entered[id(value)] = value
            waiting += ((path + step, child) for step, child in children(value))


def children(value: Any) -> Iterator[tuple[str, Any]]:
    """What it holds besides numbers and text, each with the step that leads there."""
    return ((step, child) for step, child in _parts(value, False) if type(child) not in LEAVES)


def fingerprint(value: Any, enters: Callable[[Any], bool], most_bytes: int = sys.maxsize) -> int:
    """A checksum, to tell whether it changes. Of an object not entered, only the type counts."""
    total = 0
    for _, item in walk([("", [value])], enters):
        named = item if isinstance(item, type | FunctionType | BuiltinMethodType) else type(item)
        size = item.maxlen if isinstance(item, deque) else None
        total = zlib.crc32(f"{named.__qualname__} {size}".encode(), total)
        if enters(item):
            total = zlib.crc32(_content(item, most_bytes), total)
    return total


def _content(value: Any, most_bytes: int) -> bytes:
    if is_torch(value, "Tensor") or isinstance(value, np.ndarray):
        if getattr(value, "grad_fn", None):
            return b""  # A module computes it anew in each pass, as `weight_norm` does.
        with suppress(CodecError, RuntimeError, ValueError):
            return encode([list(value.shape), value.reshape(-1)[:most_bytes]])
    if isinstance(value, bytearray | itertools.count | enum.Enum | range):
        return repr(value).encode()
    if type(value) is random.Random:
        return encode(value)
    if isinstance(value, list | tuple) and LEAVES.issuperset(map(type, value)):
        return marshal.dumps(list(value[:most_bytes]), 2)
    if leaves := [part for part in _parts(value, True) if type(part[1]) in LEAVES]:
        return marshal.dumps(leaves, 2)
    with suppress(CodecError):  # Such as a date, or a random generator.
        return b"" if isinstance(value, NESTS) or attributes_of(value) else encode(value)
    return b""


def _parts(value: Any, with_leaves: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(value, type | ModuleType | enum.Enum):
        return
    if isinstance(value, MAPS):
        if with_leaves or not LEAVES.issuperset(map(type, itertools.chain(value, value.values()))):
            for place, (key, item) in enumerate(value.items()):
                is_plain = type(key) in (str, int, bool, float) or isinstance(key, enum.Enum)
                yield f"[{key!r}]" if is_plain else f"[<item {place}>]", item
                yield f"[<key {place}>]", key
    elif isinstance(value, NESTS) and (with_leaves or not LEAVES.issuperset(map(type, value))):
        yield from ((f"[{place}]", item) for place, item in enumerate(value))
    yield from ((f".{name}", item) for name, item in _attributes(value).items())


def _attributes(value: Any) -> dict[str, Any]:
    if type(value) in NESTS:
        return {}
    if isinstance(value, CALLABLES):
        return captured(value)
    if isinstance(value, defaultdict):
        return {"default_factory": value.default_factory} | attributes_of(value)
    if is_torch(value, "Tensor"):
        return {"grad": value.grad} if value.is_leaf else {}
    attributes = attributes_of(value)
    for table in MODULE_TABLES if is_torch(value, "nn.Module") else ():
        attributes |= dict(attributes.pop(table, {}).items())
    return attributes


def captured(function: Any) -> dict[str, Any]:
    """What a callable holds: its bound object or arguments, or its closure's variables."""
    if isinstance(function, functools.partial):
        return {"func": function.func, "args": function.args, "keywords": function.keywords}
    if not isinstance(function, FunctionType):
        return {"__self__": function.__self__ if isinstance(function, CALLABLES) else function}
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been given a value yet.
            variables[name] = cell.cell_contents
    return variables
