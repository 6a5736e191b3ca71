"""Users' dataclasses, enums, named tuples and pydantic models, as a type's name and its fields.

They are rebuilt from their fields alone, so a message never chooses code to run.
"""

import dataclasses
import enum
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, override

type Finder = Callable[[str], Any]
"""From `module:Class` to the receiver's own class of that name, or None."""

_STANDARD = sysconfig.get_path("stdlib")
_PYDANTIC = "__pydantic_fields_set__"
_trusted: set[str] = set()


class Record(SimpleNamespace):
    """The fields of an object whose class the receiver does not have. It can be sent on."""

    __slots__ = ("_kind", "_rest")

    @override
    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in vars(self).items())
        return f"{self._kind.rpartition(':')[2]}({fields})"

    @override
    def __hash__(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return hash(tuple(vars(self).values()))


def trust_package(package: str) -> None:
    """Its classes count as the user's own, though it is installed among the libraries."""
    _trusted.add(package)


def is_record(kind: type) -> bool:
    return kind is Record or (_has_fields(kind) and is_users(kind.__module__))


def split_record(value: Any) -> list[Any]:
    kind, name, is_plain = _layout(type(value))
    if is_plain:
        return [name, vars(value)]
    if kind is Record:
        return [value._kind, vars(value), *value._rest]
    if isinstance(value, enum.Enum):
        return [name, {"name": value.name, "value": value.value}]
    if isinstance(value, tuple):
        return [name, dict(zip(kind._fields, value, strict=True))]
    if not hasattr(kind, "__pydantic_fields__"):
        return [name, attributes_of(value)]
    unseen = {"set": sorted(value.model_fields_set), "private": value.__pydantic_private__}
    return [name, vars(value) | (value.model_extra or {}), unseen]


def join_record(find: Finder, parts: list[Any]) -> Any:
    name, fields, *rest = parts
    if type(name) is not str or type(fields) is not dict:
        raise ValueError("a record must have the name of a type, and a map of fields")
    kind = find(name)
    if isinstance(kind, type) and fields.keys() == _plain_fields(kind):
        vars(value := object.__new__(kind)).update(fields)
        return value
    if not all(type(key) is str for key in fields):
        raise ValueError("a record's fields must be named by text")
    if not (isinstance(kind, type) and _has_fields(kind)):
        record = Record(fields)
        record._kind, record._rest = name, rest
        return record
    if issubclass(kind, enum.Enum):
        return member_of(kind, fields["name"], fields["value"])
    if issubclass(kind, tuple):
        return named_tuple(kind, fields)
    value = object.__new__(kind)
    if hasattr(kind, "__pydantic_fields__"):
        fields = _as_pydantic_keeps_them(kind, fields, *rest)
    set_attributes(value, fields)
    add_defaults(value)
    return value


def member_of(kind: type[enum.Enum], name: str | None, value: Any) -> enum.Enum:
    if name and name in kind.__members__:
        return kind.__members__[name]
    if issubclass(kind, enum.Flag):
        return kind(value)
    raise ValueError(f"{kind.__name__} has no member {name}")


def named_tuple(kind: Any, fields: dict[str, Any]) -> tuple[Any, ...]:
    if (fields := kind._field_defaults | fields).keys() != set(kind._fields):
        raise ValueError(f"{kind.__name__} has the fields {kind._fields}, not {tuple(fields)}")
    return tuple.__new__(kind, map(fields.get, kind._fields))


def add_defaults(value: Any) -> None:
    """For the fields that this version of a dataclass or a model has, and the sender's had not."""
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        if not hasattr(value, field.name) and field.default_factory is not dataclasses.MISSING:
            set_attributes(value, {field.name: field.default_factory()})
    for name, field in getattr(type(value), "__pydantic_fields__", {}).items():
        if name not in vars(value) and not field.is_required():
            vars(value)[name] = field.get_default(call_default_factory=True)


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and those in its slots."""
    state: Any = object.__getstate__(value)
    found = {**(state[0] or {}), **state[1]} if type(state) is tuple else dict(state or {})
    found.pop("__orig_class__", None)  # `Box[int]()` leaves it, for type checkers alone.
    return found


def unparametrised(kind: Any) -> Any:
    """`Model` for pydantic's `Model[int]`, a class that only the process which made it has."""
    return vars(kind).get("__pydantic_generic_metadata__", {}).get("origin") or kind


def set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    """Without calling any `__setattr__` or property."""
    for key, item in attributes.items():
        if type(slot := getattr(type(value), key, None)) is MemberDescriptorType:
            slot.__set__(value, item)
        else:
            vars(value)[key] = item


def name_of(value: Any) -> str:
    """Of a class or a function."""
    return f"{module_name(value.__module__)}:{value.__qualname__}"


def module_name(name: str) -> str:
    """A file has one name, whether it is imported, run as a script or run as an agent's."""
    if name != "__main__" and not name.endswith("_agents"):
        return name
    stem = Path(getattr(sys.modules.get(name), "__file__", None) or name).stem
    return stem if name in ("__main__", f"{stem}_agents") else name


def in_module(module: Any, qualified: str) -> Any:
    """What a module, or a class inside it, defines under that name."""
    found = module
    for part in qualified.split("."):
        found = vars(found).get(part) if found is module or isinstance(found, type) else None
    if found is None:  # As in `Step = namedtuple("Transition", ...)`.
        kinds = (value for value in list(vars(module).values()) if isinstance(value, type))
        return next((kind for kind in kinds if kind.__qualname__ == qualified), None)
    return getattr(found, "__func__", found) if type(found) is staticmethod else found


def find_imported(name: str) -> Any:
    """The `Finder` of a program outside the run: it knows the classes that it has imported."""
    module, _, qualified = name.partition(":")
    for known in (module, "__main__"):
        if known in sys.modules and module_name(known) == module:
            found = in_module(sys.modules[known], qualified)
            if isinstance(found, type) and is_users(found.__module__):
                return found
    return None


@cache
def _layout(kind: type) -> tuple[Any, str, bool]:
    origin = unparametrised(kind)
    return origin, name_of(origin), _plain_fields(kind) is not None


@cache
def _plain_fields(kind: type) -> set[str] | None:
    """Those of a dataclass whose whole state is its `__dict__`, as is usual."""
    is_special = any(
        vars(base).keys() & {"__slots__", "__orig_bases__", "__pydantic_fields__"}
        for base in kind.__mro__
    )
    if (
        is_special
        or issubclass(kind, enum.Enum)
        or not _has_fields(kind)
        or not dataclasses.is_dataclass(kind)
    ):
        return None
    return {field.name for field in dataclasses.fields(kind)}


def _has_fields(kind: type) -> bool:
    if issubclass(kind, enum.Enum) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return True
    is_model = dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields__")
    return is_model and not issubclass(kind, (dict, list, set, tuple, BaseException))


def is_users(module: str) -> bool:
    package = module.partition(".")[0]
    if package in _trusted or module == "__main__":
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    is_library = str(file).startswith(_STANDARD) or "-packages/" in str(file)
    return bool(file) and package != "agentctl" and not is_library


def _as_pydantic_keeps_them(
    kind: Any, fields: dict[str, Any], unseen: dict[str, Any] | None = None
) -> dict[str, Any]:
    unseen = unseen or {"set": fields, "private": None}
    if kind.__pydantic_root_model__:
        return fields | {_PYDANTIC: set(unseen["set"])}
    extra = None
    if kind.model_config.get("extra") == "allow":
        extra = {key: fields.pop(key) for key in list(fields) if key not in kind.model_fields}
    return fields | {
        _PYDANTIC: set(unseen["set"]),
        "__pydantic_extra__": extra,
        "__pydantic_private__": unseen["private"],
    }
