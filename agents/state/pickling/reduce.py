"""The pickler, which takes each object apart into a call of `Rebuild`, or refuses it."""

import array
import enum
import functools
import io
import itertools
import logging
import pickle
import random
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Set
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, override

import numpy as np

from ....broker import CodecError, encode
from ....broker.protocol.frozen import FROZENDICT
from ....broker.protocol.records import Record, attributes_of, is_users, unparametrised
from .. import listed
from ..graph import LEAVES, captured, has_state_dict, is_torch
from ..made import Made, status_of
from .memory import Spans, extent
from .rebuild import EMPTY, FIXED, GROWING, Rebuild

type Reduced = tuple[Any, ...]
_SMALL = 4096  # Bytes of an array that is cheaper to write in line than to give a span.
_MAKE_IN_SETUP = "If it holds no state, make it in setup with self.fixtures(name=value)"
_ENCODED = {"datetime", "decimal", "pathlib", "uuid"}
_SIMPLE: dict[type, Any] = {
    array.array: lambda x: (x.typecode, x.tobytes()),
    complex: lambda x: (x.real, x.imag),
    re.Pattern: lambda x: (x.pattern, int(x.flags)),
    range: lambda x: (x.start, x.stop, x.step),
    slice: lambda x: (x.start, x.stop, x.step),
    type(...): lambda _: (),
} | ({FROZENDICT: lambda x: (dict(x),)} if FROZENDICT else {})


class Unsavable(Exception):
    """`value` cannot be saved exactly. The text says what it is, and what to do instead."""

    def __init__(self, value: Any, reason: str) -> None:
        super().__init__(reason)
        self.value = value


class Reducer(pickle.Pickler):
    """One graph, written in several calls of `dump`."""

    def __init__(self, made: Made, viewed: Set[int] = frozenset()) -> None:
        """`viewed` is the identities of small arrays whose memory another one is known to read."""
        self.file, self.spans = io.BytesIO(), Spans(made)
        super().__init__(self.file, protocol=5)
        self.memo = {id(made.at[path]): (n, made.at[path]) for n, path in enumerate(made.nests)}  # pyright: ignore[reportAttributeAccessIssue]
        self.keeps_views = True
        """False for what a `state_dict` gives, as its reader expects arrays of its own."""
        self.with_state_dict: deque[Any] = deque()
        """The objects of `setup` that were met, and whose state is yet to be written."""
        self.in_line: list[np.ndarray] = []
        """Small arrays written by value. If one has a view, the state is written again."""
        self.may_not_load = False
        self._made, self._own, self._paths, self._viewed = made, made.own, made.paths, viewed
        self._ways: dict[type, Callable[[Any, str | None], Any]] = {}

    @override
    def reducer_override(self, obj: Any) -> Any:
        if path := self._paths.get(id(obj)):
            if id(obj) in self._made.fixtures:
                return Rebuild.made, (path,)
            if has_state_dict(obj):
                self.with_state_dict.append(obj)
                return Rebuild.made, (path,)
        if not (way := self._ways.get(type(obj))):
            way = self._ways[type(obj)] = self._way_for(obj)
        return way(obj, path)

    def _way_for(self, sample: Any) -> Callable[[Any, str | None], Any]:
        """How to take apart every object of its type."""
        kind = type(sample)
        if isinstance(sample, type | FunctionType | BuiltinFunctionType | type(np.mean)):
            return self._named
        if kind is np.ndarray:
            return self._array
        if is_torch(sample, "Tensor"):
            return self._tensor
        if kind is MethodType:
            return self._method
        if kind is itertools.count:
            return lambda x, path: (Rebuild.count, (path, *listed.start_and_step(x)))
        if kind.__module__ == "torch.return_types":
            return lambda x, _: (Rebuild.returned, (kind.__name__, tuple(x)))
        if isinstance(sample, logging.Logger):
            return lambda x, _: (Rebuild.simple, ("Logger", x.name))
        if kind in _SIMPLE:
            return lambda x, _: (Rebuild.simple, (kind.__name__, *_SIMPLE[kind](x)))
        if isinstance(sample, np.number | np.bool) and not isinstance(sample, np.timedelta64):
            return lambda x, _: (Rebuild.number, (x.tobytes(), x.dtype))
        if isinstance(sample, np.void) and not sample.dtype.hasobject:
            return _row
        if isinstance(sample, np.dtype):
            return lambda x, _: (Rebuild.dtype, (np.lib.format.dtype_to_descr(x),))
        if kind.__module__ == "torch" and kind.__name__ in ("device", "dtype", "Size"):
            return lambda x, _: (Rebuild.torch_value, (kind.__name__, _plainly(x)))
        is_generator = kind in (np.random.Generator, random.Random) or is_torch(sample, "Generator")
        is_everyday = kind is Record or kind.__module__.partition(".")[0] in _ENCODED
        if is_generator or is_everyday or isinstance(sample, np.generic):
            return self._encoded
        return _OTHERS.get(kind) or self._way_for_class(sample)

    def _way_for_class(self, sample: Any) -> Callable[[Any, str | None], Any]:
        kind, own = type(sample), self._own
        base, is_enum = listed.native_base(kind), isinstance(sample, enum.Enum)
        if not listed.may_rebuild(kind, own) or not (is_enum or base in (*GROWING, *FIXED, *EMPTY)):
            raise Unsavable(sample, _refusal(sample))
        if is_enum:
            is_flag = isinstance(sample, enum.Flag)
            return lambda x, _: (Rebuild.member, (kind, x.name, x.value if is_flag else None))
        if base is tuple and hasattr(kind, "_fields") and not hasattr(sample, "__dict__"):
            return lambda x, _: (Rebuild.named_tuple, (kind, kind._fields, tuple(x)))
        gets, sets = (listed.defines(kind, f"__{verb}state__", own) for verb in ("get", "set"))
        state_of = kind.__getstate__ if gets else attributes_of
        if is_torch(sample, "optim.Optimizer") and not own.owns(state_of):
            state_of = _without_wrapped_step  # Torch's own would leave out a subclass's attributes.
        return functools.partial(self._object, base, state_of, gets or sets)

    def _named(self, value: Any, path: str | None) -> Reduced:
        if type(value) is FunctionType and vars(Rebuild).get(value.__name__) is value:
            return NotImplemented
        if name := listed.name_for(value, self._own):
            return Rebuild.named, (name, None)
        if path and isinstance(value, type):
            return Rebuild.named, (None, path)
        name, is_class = getattr(value, "__qualname__", ""), isinstance(value, type)
        if self._own.owns(value):
            what = "a lambda" if value.__name__ == "<lambda>" else f"the local {name}"
            what = f"of the local class {name}" if is_class else what
            raise Unsavable(value, f"it is {what}. Define that at the top of your file, by name")
        raise Unsavable(value, f"it is {name}, which is not in your code. {_MAKE_IN_SETUP}")

    def _method(self, value: MethodType, _: str | None) -> Reduced:
        name, function = value.__name__, value.__func__
        if self._own.owns(function) and getattr(type(value.__self__), name, None) is function:
            return Rebuild.method, (value.__self__, name)
        raise Unsavable(
            value, f"it is {value.__qualname__}, not a method of yours. {_MAKE_IN_SETUP}"
        )

    def _encoded(self, value: Any, path: str | None) -> Reduced:
        try:
            return Rebuild.value, (encode(value), path)
        except CodecError as error:
            raise Unsavable(value, str(error)) from None

    def _object(
        self, base: Any, state_of: Any, is_custom: bool, value: Any, path: str | None
    ) -> Reduced:
        kind, attributes = unparametrised(type(value)), state_of(value)
        content, items, extra = (None, (), None) if base is object else _native_parts(value, base)
        if base is defaultdict:
            extra = self._factory(extra)
        elif base is dict and getattr(value, "__dict__", None) is value:
            extra, attributes = True, {}
        early = None
        if kind.__hash__ not in (None, object.__hash__) and not is_custom:
            early = {key: item for key, item in attributes.items() if _is_constant(item)}
            self.may_not_load |= len(early) < len(attributes)
        began_with = self._made.names_in.get(id(value)) if path and not is_custom else None
        removed = began_with and [name for name in began_with if name not in attributes]
        state = items, extra, attributes, removed, is_custom
        return Rebuild.new, (kind, content, path, early), state, None, None, Rebuild.fill

    def _factory(self, function: Any) -> Any:
        """A `default_factory` may be a lambda, as it so often is one and holds no state."""
        if place := self._made.factory(function):
            return _Call(Rebuild.factory, place)
        if type(function) is FunctionType and (place := listed.place_of(function, self._own)):
            variables = list(captured(function).values())
            return _Call(Rebuild.local, (*place, variables, function.__defaults__))
        return function

    def _array(self, value: np.ndarray, path: str | None) -> Reduced:
        dtype, shape = value.dtype, value.shape
        if dtype.hasobject:
            if dtype != np.dtype(object):
                raise Unsavable(value, f"it is an array of {dtype}. Use a list")
            return Rebuild.object_array, (shape, list(value.flat))
        if (size := value.nbytes) < _SMALL:
            if not (size and self.keeps_views):
                return Rebuild.small_array, (value.tobytes(), dtype, shape)
            if (
                value.base is None
                and value.flags.carray
                and not path
                and id(value) not in self._viewed
            ):
                self.in_line.append(value)
                return Rebuild.small_array, (value.tobytes(), dtype, shape)
        if not (self.keeps_views or value.flags.forc):
            value = value.copy()
        is_locked = self.keeps_views and not value.flags.writeable
        more = (not is_locked, path) if path or is_locked else None
        place = self.spans.add_array(value, self.keeps_views)
        return Rebuild.array, (*place, dtype, shape, value.strides, more)

    def _tensor(self, value: Any, path: str | None) -> Reduced:
        torch = sys.modules["torch"]
        if path and torch.nn.parameter.is_lazy(value):
            return Rebuild.made, (path,)
        now, before = status_of(value), self._made.tensors.get(path or "")
        if now.hooks != (before.hooks if before else 0):
            raise Unsavable(value, "it has a hook that setup did not register. Register it there")
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
        is_plain &= value.layout in (torch.strided, torch.sparse_coo)
        if not (is_plain or path) or value.is_quantized or value.is_nested or value.is_meta:
            raise Unsavable(value, f"it is a tensor of a rare kind. {_MAKE_IN_SETUP}")
        if value.grad_fn and not _is_freed(value.grad_fn):
            raise Unsavable(
                value,
                "it is part of an autograd graph. Keep tensor.detach() instead, or keep the "
                "inputs and compute the loss in the hook that calls backward",
            )
        data = self._data(value.detach().resolve_conj().resolve_neg())
        is_parameter = isinstance(value, torch.nn.Parameter)
        trains, grad = (value.requires_grad, value.grad) if value.is_leaf else (False, None)
        if not (path or is_parameter or trains or grad is not None or vars(value)):
            return data.reduced
        own = before and (path, before.shape, before.trains == trains, before.device == now.device)
        return Rebuild.leaf, (data, own, is_parameter, trains, grad, vars(value))

    def _data(self, tensor: Any) -> _Call:
        if tensor.is_sparse:
            parts = tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced()
            return _Call(Rebuild.sparse, parts)
        if tensor.numel() and not self.keeps_views and extent(tensor) != tensor.nbytes:
            tensor = tensor.clone()
        span = self.spans.add_tensor(tensor, self.keeps_views) if tensor.numel() else None
        layout = tensor.dtype, tuple(tensor.shape), tensor.stride()
        return _Call(Rebuild.tensor, (span, *layout, tensor.device if span is None else None))


class _Call:
    """Is pickled as a call of a method of `Rebuild`."""

    def __init__(self, function: Any, arguments: tuple[Any, ...]) -> None:
        self.reduced = function, arguments


_OTHERS: dict[type, Callable[[Any, Any], Reduced]] = {
    _Call: lambda x, _: x.reduced,
    functools.partial: lambda x, _: (Rebuild.partial, (x.func, x.args, x.keywords)),
    np.recarray: lambda x, _: (Rebuild.records, (x.view(np.ndarray), True, False)),
    np.random.RandomState: lambda x, _: (Rebuild.random_state, (x.get_state(),)),
}


def _native_parts(value: Any, base: Any) -> tuple[Any, Any, Any]:
    """What its base in C holds: the part that it is made with, its items, and any other."""
    if base in FIXED:
        native: Any = base
        return list(value) if base is frozenset else native.__getnewargs__(value)[0], (), None
    if issubclass(base, BaseException):
        return None, (), value.args
    if base not in GROWING:
        return None, (), None
    items = list(base.items(value) if issubclass(base, dict) else base.__iter__(value))
    factory = value.default_factory if base is defaultdict else None
    return value.maxlen if base is deque else None, items, factory


def _is_freed(node: Any) -> bool:
    """Whether `backward` would fail, so that the graph can have no effect any more."""
    waiting, seen = [node], {node}
    while waiting:
        node = waiting.pop()
        try:
            for name in _saved_names(type(node)):
                getattr(node, name)
        except RuntimeError:
            return True
        waiting += (new := {n for n, _ in node.next_functions if n is not None} - seen)
        seen |= new
    return False


@functools.cache
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_saved_") or name == "saved_tensors"]


def _is_constant(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_constant, value))
    return type(value) in LEAVES or isinstance(value, enum.Enum | np.generic)


def _row(row: Any, _: Any) -> Reduced:
    """A row of a structured array, which may be a view of that array."""
    array, base = np.frombuffer(row, row.dtype), row.base
    if isinstance(base, np.ndarray) and base.flags.c_contiguous:
        array = np.ndarray(1, row.dtype, base, array.ctypes.data - base.ctypes.data)
    else:
        array = array.copy()
    return Rebuild.records, (array, isinstance(row, np.record), True)


def _without_wrapped_step(optimiser: Any) -> dict[str, Any]:
    return {key: value for key, value in attributes_of(optimiser).items() if key != "step"}


def _plainly(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else str(value).removeprefix("torch.")


def _refusal(value: Any) -> str:
    kind = type(value)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    if has_state_dict(value):
        return f"it is a {name} that was made after setup. Make it in setup"
    if is_users(kind.__module__) and listed.native_base(kind) is object:
        return f"it is a {name}, which is not stored with the run. Name its package with --code"
    return (
        f"it is a {name}, whose state is out of sight. {_MAKE_IN_SETUP}. Otherwise put it "
        "inside a class with state_dict and load_state_dict, and make that in setup"
    )
