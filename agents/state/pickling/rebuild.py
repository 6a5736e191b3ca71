"""The only functions that saved state can call, and the unpickler that keeps it to them."""

import array
import enum
import functools
import io
import itertools
import logging
import pickle
import random
import re
import struct
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any, override

import numpy as np

from ....broker.protocol import records
from ....broker.protocol.arrays import copy_rng, copy_torch_rng
from ....broker.protocol.frozen import FROZENDICT
from .. import listed
from ..graph import has_state_dict, is_torch
from ..made import Made
from .memory import Memory

GROWING = (list, deque, set, dict, defaultdict, OrderedDict)
FIXED = (tuple, frozenset, int, float, str, bytes)
EMPTY = (object, SimpleNamespace, BaseException, Exception)
_SIMPLE: dict[str, Callable[..., Any]] = {
    "array": array.array,
    "complex": complex,
    "ellipsis": lambda: ...,
    "frozendict": FROZENDICT or dict,
    "Logger": logging.getLogger,
    "Pattern": re.compile,
    "range": range,
    "slice": slice,
}


class Missing:
    """In place of something that the saving class's `setup` made, and this one's does not."""

    def __init__(self, path: str) -> None:
        self.path = path


class Rebuild:
    """Saved state names these methods, so their names and arguments are part of its format."""

    def __init__(
        self, made: Made, memory: Memory, decode: Callable[[bytes], Any], devices: dict[str, str]
    ) -> None:
        self.has_missing = False
        self.made_after_setup: list[Any] = []
        self._made, self._memory, self._decode, self._devices = made, memory, decode, devices
        self._unfilled: set[int] = set()
        self._allowed: set[type] = set()

    def made(self, path: str) -> Any:
        if path in self._made.at:
            return self._made.at[path]
        self.has_missing = True
        return Missing(path)

    def named(self, name: str | None, path: str | None) -> Any:
        """A class or a function. One that has no name is found by its path."""
        found = listed.find(name, self._made.own) if name else self._made.at.get(path or "")
        if found is None:
            raise ValueError(f"it holds a {name or path}, which this agent's code does not have")
        return found

    def factory(self, path: str, depth: int) -> Any:
        if not path.endswith(".default_factory") or path not in self._made.at:
            return None  # The new class has a plain dict there, so it expects no default.
        function = self._made.at[path]
        for _ in range(depth):
            function = function().default_factory
        return function

    def local(self, outer: str, number: int, variables: list[Any], defaults: Any) -> FunctionType:
        """A function that is defined inside one of the run's own."""
        if type(owner := self._made.own.find(outer, may_import=True)) is not FunctionType:
            raise ValueError(f"it holds a lambda from {outer}, which this agent's code has lost")
        code = listed.functions_in(owner.__code__)[number]
        return FunctionType(
            code, owner.__globals__, None, defaults, tuple(map(CellType, variables))
        )

    def count(self, path: str | None, start: Any, step: Any = 1) -> Any:
        """An `itertools.count`. One from `setup` cannot be set, so it is advanced instead."""
        own = self._made.at.get(path or "")
        if type(own) is not itertools.count:
            return itertools.count(start, step)
        steps = (start - listed.start_and_step(own)[0]) // (step or 1)
        deque(itertools.islice(own, max(int(steps), 0)), maxlen=0)
        return own

    def returned(self, name: str, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """One of `torch.return_types`, such as the result of `tensor.max(0)`."""
        import torch

        kinds = {kind.__name__: kind for kind in torch.return_types.all_return_types}
        return kinds[name](values)

    def records(self, array: np.ndarray, has_attributes: bool, is_row: bool) -> Any:
        array = array.view(np.recarray) if has_attributes else array
        return array[0] if is_row else array

    def method(self, owner: Any, name: str) -> MethodType:
        function = next((vars(c)[name] for c in type(owner).__mro__ if name in vars(c)), None)
        if type(function) is not FunctionType or not self._made.own.owns(function):
            raise ValueError(f"it holds the method {name}, which {type(owner).__name__} has lost")
        return MethodType(function, owner)

    def partial(self, function: Any, arguments: Any, keywords: Any) -> functools.partial[Any]:
        return functools.partial(function, *arguments, **keywords)

    def simple(self, kind: str, *arguments: Any) -> Any:
        return _SIMPLE[kind](*arguments)

    def value(self, data: bytes, path: str | None) -> Any:
        """A value in the messages' encoding. A generator from `setup` is filled in place."""
        value, own = self._decode(data), self._made.at.get(path or "")
        if type(own) is not type(value):
            return value
        if isinstance(own, np.random.Generator):
            copy_rng(own, value)
        elif isinstance(own, random.Random):
            own.setstate(value.getstate())
        elif is_torch(own, "Generator"):
            copy_torch_rng(own, value)
        return own

    def random_state(self, state: Any) -> np.random.RandomState:
        generator = np.random.RandomState()
        generator.set_state(state)
        return generator

    def member(self, kind: Any, name: str | None, value: Any) -> enum.Enum:
        return records.member_of(self._checked(kind), name, value)

    def named_tuple(self, kind: Any, names: Any, values: Any) -> tuple[Any, ...]:
        if names == self._checked(kind)._fields:
            return tuple.__new__(kind, values)
        return records.named_tuple(kind, dict(zip(names, values, strict=True)))

    def new(self, kind: Any, content: Any, path: str | None, early: Any) -> Any:
        """An object for `fill`. It gets the `early` attributes now, as its hash may need them."""
        base: Any = listed.native_base(self._checked(kind))
        value = self._made.at.get(path or "")
        if type(value) is not kind or id(value) in self._made.fixtures:
            if base not in (*GROWING, *FIXED, *EMPTY):
                raise ValueError(f"a {kind.__name__} cannot be rebuilt")
            value = base.__new__(kind, content) if base in FIXED else base.__new__(kind)
            if base is deque:
                deque.__init__(value, (), content)
        if early:
            records.set_attributes(value, early)
        self._unfilled.add(id(value))
        return value

    def fill(self, value: Any, state: tuple[Any, ...]) -> None:
        self._unfilled.remove(id(value))  # So nothing that `new` did not give can be changed.
        items, extra, attributes, removed, is_custom = state
        base: Any = listed.native_base(type(value))
        if base in GROWING:
            refill(value, items)
        if base is defaultdict:
            value.default_factory = extra
        elif base is dict and extra:  # It is its own `__dict__`.
            object.__setattr__(value, "__dict__", value)
        elif isinstance(value, BaseException):
            value.args = extra
        if is_custom and listed.defines(type(value), "__setstate__", self._made.own):
            value.__setstate__(attributes)
        else:
            for part in attributes if type(attributes) is tuple else [attributes]:
                records.set_attributes(value, part or {})
            for name in removed or ():
                if name in records.attributes_of(value):
                    object.__delattr__(value, name)
            records.add_defaults(value)
        if has_state_dict(value):
            self.made_after_setup.append(value)

    def dtype(self, description: Any) -> np.dtype:
        dtype = np.lib.format.descr_to_dtype(description)
        if dtype.hasobject and dtype != np.dtype(object):
            raise ValueError("records of Python objects cannot be rebuilt")
        return dtype

    def number(self, data: bytes, dtype: np.dtype) -> Any:
        return np.frombuffer(data, dtype)[0]

    def small_array(self, data: bytes, dtype: np.dtype, shape: Any) -> np.ndarray:
        return np.ndarray(shape, _without_objects(dtype), data).copy()

    def array(
        self, span: int, offset: int, dtype: np.dtype, shape: Any, strides: Any, more: Any
    ) -> Any:
        result = self._memory.array(span, offset, _without_objects(dtype), shape, strides)
        if not more:
            return result
        result.flags.writeable, path = more
        own = self._made.at.get(path)
        is_own = type(own) is np.ndarray and own.__array_interface__ == result.__array_interface__
        return own if is_own else result

    def object_array(self, shape: Any, items: list[Any]) -> np.ndarray:
        return np.fromiter(items, object, len(items)).reshape(shape)

    def torch_value(self, kind: str, value: Any) -> Any:
        import torch

        if kind == "device":
            return torch.device(str(self._devices.get(value, value)))
        if kind == "Size":
            return torch.Size(value)
        if not isinstance(dtype := vars(torch).get(value), torch.dtype):
            raise ValueError(f"unknown tensor type {value!r}")
        return dtype

    def tensor(self, span: int | None, dtype: Any, shape: Any, strides: Any, device: Any) -> Any:
        import torch

        if span is None:
            return torch.zeros(shape, dtype=dtype, device=device)
        return self._memory.tensor(span, dtype, shape, strides)

    def sparse(self, indices: Any, values: Any, shape: Any, is_coalesced: bool) -> Any:
        import torch

        options: dict[str, Any] = {"is_coalesced": is_coalesced, "check_invariants": True}
        return torch.sparse_coo_tensor(indices, values, shape, **options)

    def leaf(
        self, data: Any, made: Any, is_parameter: bool, trains: bool, grad: Any, more: Any
    ) -> Any:
        """A parameter, a tensor with a gradient, or one that `setup` made.

        For the last, `made` is its path, its first shape, and whether its `requires_grad` and
        its device are unchanged.
        """
        import torch

        path, shape, trains_as_made, is_where_made = made or ("", None, False, False)
        own: Any = self._made.at.get(path)
        if path in self._made.tensors and self._made.tensors[path].shape == shape and own.is_leaf:
            if shape is None:
                own.materialize(tuple(data.shape))
            own.data = data.to(own.device) if is_where_made else data
        else:
            own, trains_as_made = torch.nn.Parameter(data, False) if is_parameter else data, False
        if not trains_as_made:
            own.requires_grad_(trains)
        own.grad = None if grad is None else grad.to(own.device)
        vars(own).update(more)
        return own

    def _checked(self, kind: Any) -> Any:
        if kind not in self._allowed:
            if not (isinstance(kind, type) and listed.may_rebuild(kind, self._made.own)):
                raise ValueError(f"{kind!r} is not a class that can be rebuilt")
            self._allowed.add(kind)
        return kind


def _without_objects(dtype: Any) -> np.dtype:
    """Bytes must never be read as pointers."""
    if not isinstance(dtype, np.dtype) or dtype.hasobject:
        raise ValueError("an array of Python objects has no bytes")
    return dtype


def refill(nest: Any, items: Any) -> None:
    """Without calling any method of a subclass."""
    base: Any = listed.native_base(type(nest))
    base.clear(nest)
    if base is OrderedDict:
        for key, item in items:
            base.__setitem__(nest, key, item)
    else:
        (base.update if isinstance(nest, dict | set) else base.extend)(nest, items)


def unpickle(data: bytes, count: int, rebuild: Rebuild, nests: list[Any]) -> list[Any]:
    """The `count` values in `data`, which refers to `nests` as if it had already made them.

    A pickle can call whatever it has built, such as a user's function that it holds. So it is
    first read with inert stand-ins. It has no branches, so the real reading makes the same calls.
    """
    _Reader(data, lambda _: _InertFunction(), [_INERT] * len(nests)).values(count)
    return _Reader(data, functools.partial(getattr, rebuild), nests).values(count)


class _Reader(pickle.Unpickler):
    def __init__(self, data: bytes, function: Callable[[str], Any], nests: list[Any]) -> None:
        enter = pickle.BINPERSID + pickle.MEMOIZE + pickle.POP
        numbers = (pickle.BININT + struct.pack("<i", n) + enter for n in range(len(nests)))
        super().__init__(io.BytesIO(b"".join([*numbers, pickle.NONE + pickle.STOP, data])))
        self._function, self._nests = function, nests

    def values(self, count: int) -> list[Any]:
        return [self.load() for _ in range(count + 1)][1:]

    @override
    def persistent_load(self, pid: Any) -> Any:
        return self._nests[pid]

    @override
    def find_class(self, module_name: str, global_name: str, /) -> Any:
        owner, _, name = global_name.partition(".")
        if owner != Rebuild.__name__ or name.startswith("_") or name not in vars(Rebuild):
            raise pickle.UnpicklingError(f"it names {module_name}.{global_name}")
        return self._function(name)


_INERT = object()  # It cannot be called, changed or added to.


class _InertFunction:
    __slots__ = ()

    def __call__(self, *_: Any) -> object:
        return _INERT
