"""Values to bytes and back: msgpack with extension types, and never pickle.

NumPy and torch are imported only when a value needs them, so that commands start quickly.
"""

import math
import os
import random
import struct
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from ..message import Message
from . import arrays, dates, records
from .frozen import FROZENDICT, holds_frozendict, replace_frozendicts

# Each extension inside another starts a new unpacker, which takes tens of kilobytes of C stack.
MAX_DEPTH = 32
_LARGE = 1 << 20
_MOST_KEPT = 32 << 20  # A packer never shrinks, so one that has grown beyond this is dropped.


class CodecError(ValueError):
    """A value cannot be encoded, or bytes are not a value."""


class _HoldsLargeArray(Exception):
    """Makes `encode` start again with `encode_in_pieces`, which saves four copies."""


class Extension(NamedTuple):
    """A type that travels as simpler values: `split` takes it apart and `join` rebuilds it."""

    module: str
    name: str
    split: Callable[[Any], Any]
    join: Callable[[Any], Any]


def _join_random(state: tuple[Any, ...]) -> random.Random:
    generator = random.Random()
    generator.setstate(state)
    return generator


def _join_imported_record(parts: list[Any]) -> Any:
    return records.join_record(records.find_imported, parts)


def _split_int(value: int) -> bytes:
    return value.to_bytes(value.bit_length() // 8 + 1, signed=True)


# The codes are part of the wire and checkpoint formats. Add new ones; never reuse one.
EXTENSIONS = {
    1: Extension("numpy", "ndarray", arrays.split_array, arrays.join_array),
    2: Extension("numpy", "generic", arrays.split_array, lambda x: arrays.join_array(x)[()]),
    3: Extension("torch", "Tensor", arrays.split_tensor, arrays.join_tensor),
    4: Extension("builtins", "tuple", list, tuple),
    5: Extension("builtins", "set", list, set),
    6: Extension("builtins", "frozenset", list, frozenset),
    7: Extension("builtins", "int", _split_int, partial(int.from_bytes, signed=True)),
    8: Extension(Message.__module__, "Message", list, Message._make),
    9: Extension("numpy.random", "Generator", arrays.split_rng, arrays.join_rng),
    10: Extension("torch", "Generator", arrays.split_torch_rng, arrays.join_torch_rng),
    11: Extension("random", "Random", random.Random.getstate, _join_random),
    12: Extension("collections", "deque", lambda x: [list(x), x.maxlen], lambda x: deque(*x)),
    13: Extension("collections", "Counter", dict, Counter),
    14: Extension("collections", "OrderedDict", dict, OrderedDict),
    15: Extension("pathlib", "Path", str, Path),
    16: Extension("builtins", "frozendict", dict, FROZENDICT or dict),
    17: Extension(records.__name__, "Record", records.split_record, _join_imported_record),
    18: Extension("datetime", "datetime", dates.split_moment, partial(dates.join_moment, datetime)),
    19: Extension("datetime", "date", date.isoformat, date.fromisoformat),
    20: Extension("datetime", "time", dates.split_moment, partial(dates.join_moment, time)),
    21: Extension("datetime", "timedelta", dates.split_span, lambda parts: timedelta(*parts)),
    22: Extension("decimal", "Decimal", str, lambda text: import_module("decimal").Decimal(text)),
    23: Extension("uuid", "UUID", str, lambda text: import_module("uuid").UUID(text)),
}
TORCH_RNG, RECORD = 10, 17
# For these a subclass loses nothing that matters. Any other is refused rather than changed.
_WITH_SUBCLASSES = {"generic", "Tensor", "Path"}
_ARRAYS = (1, 3)


def encoding(most_bytes: float) -> Callable[[Any], bytes]:
    """A value to bytes. Large arrays of more than `most_bytes` are refused before any copy."""

    def limit(what: str, size: int) -> None:
        if size > most_bytes:
            raise CodecError(f"{what} takes {size:,} bytes, and the limit is {most_bytes:,}")

    def split(item: Any) -> Any:
        limit("an array", size := getattr(item, "nbytes", 0))
        if size > _LARGE:
            raise _HoldsLargeArray
        return _split(0, item)

    def encode(value: Any) -> bytes:
        """A message's content as msgpack. Raises `CodecError` for what cannot be sent."""
        try:
            return pack(value)
        except _HoldsLargeArray:
            pieces = encode_in_pieces(value)
            limit("the content", sum(map(len, pieces)))
            return b"".join(pieces)
        except (ValueError, TypeError, RecursionError) as error:
            raise _refusal(error) from None

    pack = _exactly(split)
    return encode


def encode_in_pieces(value: Any) -> list[bytes | memoryview]:
    """The bytes of `encode`, with large arrays and tensors as views, not copies."""
    gap, views = msgpack.ExtType(0, os.urandom(16)), []

    def split(item: Any) -> Any:
        if (code := _code_of(type(item))) not in _ARRAYS:
            return _split(0, item)
        *layout, data = EXTENSIONS[code].split(item)
        if type(data) is not memoryview:
            return msgpack.ExtType(code, encode([*layout, data]))
        # msgpack's headers of a long `bin`, in place of an empty one, and of a long `ext`.
        head = encode([*layout, b""])[:-2] + struct.pack(">BI", 0xC6, len(data))
        views.append([struct.pack(">BIB", 0xC9, len(head) + len(data), code) + head, data])
        return gap

    try:
        skeleton = _exactly(split)(value)
    except (ValueError, TypeError, RecursionError, struct.error) as error:
        raise _refusal(error) from None
    first, *rest = skeleton.split(msgpack.packb(gap))
    del views[: len(views) - len(rest)]  # A value with a frozendict in it is packed twice.
    pieces = ((*array, after) for array, after in zip(views, rest, strict=True))
    return [first, *chain.from_iterable(pieces)]


def decoding(joins: dict[int, Callable[[Any], Any]]) -> Callable[[bytes], Any]:
    """Bytes to a value. `joins` replaces the way that some extension types are rebuilt."""
    joins = {code: extension.join for code, extension in EXTENSIONS.items()} | joins

    def join(depth: int, code: int, data: bytes) -> Any:
        if code not in joins:
            raise ValueError(f"unknown extension type {code}")
        hook = hooks[_deeper(depth)]
        return joins[code](msgpack.unpackb(data, ext_hook=hook, strict_map_key=False))

    def decode(data: bytes) -> Any:
        """The content that `encode` made those bytes from."""
        try:
            return msgpack.unpackb(data, ext_hook=hooks[0], strict_map_key=False)
        except Exception as error:  # Each `join` fails in its own way on parts of the wrong shape.
            cause = str(error) or type(error).__name__
            raise CodecError(f"the bytes are not an encoded value: {cause}") from None

    hooks = [partial(join, depth) for depth in range(MAX_DEPTH + 1)]
    return decode


def packing(**options: Any) -> Callable[[Any], bytes]:
    """`msgpack.packb`, without its cost of making a new packer for each value."""
    idle: list[msgpack.Packer] = []

    def pack(value: Any) -> bytes:
        try:
            packer = idle.pop()  # Another thread may be packing too.
        except IndexError:
            packer = msgpack.Packer(**options)
        if len(data := packer.pack(value)) <= _MOST_KEPT:
            idle.append(packer)
        return data

    return pack


def _exactly(split: Callable[[Any], Any]) -> Callable[[Any], bytes]:
    """A packer that hands every type but JSON's and bytes to `split`."""
    pack = packing(default=split, strict_types=True)

    def pack_frozendicts_too(value: Any) -> bytes:
        data = pack(value)  # First, as it refuses a value that holds itself.
        return pack(replace_frozendicts(value, split)) if holds_frozendict(value) else data

    return pack_frozendicts_too if FROZENDICT else pack


def _split(depth: int, value: Any) -> Any:
    if (code := _code_of(type(value))) is None:
        return dict(value)
    data = _PACKERS[_deeper(depth)](EXTENSIONS[code].split(value))
    return tuple.__new__(msgpack.ExtType, (code, data))  # Its own constructor is slow.


def _refusal(error: Exception) -> CodecError:
    is_deep = "recursion" in str(error)
    return CodecError("it holds itself, or is nested hundreds deep" if is_deep else str(error))


def _deeper(depth: int) -> int:
    if depth == MAX_DEPTH:
        raise ValueError(f"tuples, sets and arrays are nested more than {MAX_DEPTH} deep")
    return depth + 1


@cache
def _code_of(kind: type) -> int | None:
    """None for a `defaultdict`, which travels as a plain one."""
    if kind is defaultdict:
        return None
    for code, (module, name, _, _) in EXTENSIONS.items():
        base = getattr(sys.modules.get(module), name, None)
        if base and (kind is base or (name in _WITH_SUBCLASSES and issubclass(kind, base))):
            return code
    if records.is_record(kind):
        return RECORD
    raise TypeError(f"cannot encode a value of type {kind.__module__}.{kind.__qualname__}")


_PACKERS = [_exactly(partial(_split, n)) for n in range(MAX_DEPTH + 1)]
encode, decode = encoding(math.inf), decoding({})
