"""`Frame`, and its reading and writing as msgpack."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from types import UnionType
from typing import Any, ClassVar, Self, TypeAliasType, dataclass_transform, get_args, get_origin

import msgpack

from ..codec import packing

type Row = Sequence[Any]
"""A frame as it is received, before `Frame.read` has given it its type."""

_ARRAY = (tuple, list)
_ON_THE_WIRE = {Any: object, float: (float, int), Sequence: _ARRAY, Mapping: dict, tuple: _ARRAY}

pack = packing()


def unpack(data: bytes | memoryview) -> Any:
    try:
        return msgpack.unpackb(data, use_list=False)
    except Exception as error:  # msgpack does not promise any narrower kind.
        raise ValueError(f"the frame is not valid msgpack: {error!r}") from None


@dataclass_transform(frozen_default=True)
class Frame(tuple[Any, ...]):
    """A record whose annotations are its fields.

    It is the tuple `(kind, *fields)`, which msgpack packs with no conversion. A subclass with no
    `kind` is a family: all that one receiver accepts. `Family.read(row)` gives the typed frame.
    """

    _kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type[Any]]]
    _names: ClassVar[tuple[str, ...]]
    _types: ClassVar[tuple[Any, ...]]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls._kinds = {}
        if kind is None:
            return
        fields = cls.__annotations__
        cls._kind, cls._names = kind, tuple(fields)
        cls._types = (str, *map(_classes_of, fields.values()))
        type.__setattr__(cls, "__match_args__", cls._names)
        for place, name in enumerate(fields, 1):
            setattr(cls, name, property(itemgetter(place)))
        for family in (cls, *cls.__bases__):
            vars(family)["_kinds"][kind] = cls

    def __new__(cls, *values: Any, **named: Any) -> Self:
        if named or len(values) != len(cls._names):
            rest = cls._names[len(values) :]
            if not rest or named.keys() != set(rest):
                raise TypeError(f"{cls.__name__} has the fields {cls._names}")
            values += tuple(map(named.get, rest))
        return tuple.__new__(cls, (cls._kind, *values))

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(zip(self._names, self[1:], strict=True)) | changes)

    @classmethod
    def is_kind_of(cls, row: Row) -> bool:
        return row[0] == cls._kind

    @classmethod
    def read(cls, row: Row) -> Self:
        """Checks the kind and the outermost type of each field, or raises `ValueError`."""
        try:
            kind = cls._kinds[row[0]]
        except LookupError, TypeError:
            raise ValueError("unknown frame") from None
        if len(row) != len(kind._types) or not all(map(isinstance, row, kind._types, strict=True)):
            raise ValueError(f"a {row[0]} frame has the fields ({', '.join(kind._names)})")
        return tuple.__new__(kind, row)


def _classes_of(annotation: Any) -> Any:
    """What `isinstance` must accept for a field, once msgpack has carried it."""
    if isinstance(annotation, TypeAliasType):
        return _classes_of(annotation.__value__)
    if isinstance(annotation, UnionType):
        return tuple(map(_classes_of, get_args(annotation)))
    kind = get_origin(annotation) or annotation
    return _ARRAY if issubclass(kind, tuple) else _ON_THE_WIRE.get(kind, kind)
