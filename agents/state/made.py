"""What `setup` made. Each process has its own, so saved state names these objects by their paths.

They are filled in place. So fixtures still point at them, and a new class keeps its own networks.
"""

import enum
import itertools
import random
from collections import defaultdict, deque
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ...broker.protocol.records import attributes_of
from ..agent import context_of, own_attributes
from ..source.own_code import OwnCode
from . import graph, listed
from .graph import LEAVES, NESTS, has_state_dict, is_torch

PLAIN_NESTS = (list, dict, set, bytearray)  # Pickle does not call `reducer_override` for these.
_MUTABLE = (*PLAIN_NESTS, deque, np.ndarray, np.random.Generator, random.Random, itertools.count)
_LONGEST = 10_000  # The items of a longer container are saved by value, which is exact too.
_MOST_HELD = 200_000  # Objects to look at inside fixtures, which may lead into a whole library.


class TensorStatus(NamedTuple):
    """What a `state_dict` leaves out of a tensor."""

    trains: bool
    has_gradient: bool
    shape: tuple[int, ...] | None
    device: str
    place: tuple[Any, ...] | None
    hooks: int


class Baseline:
    """Some named values as `setup` left them. Only what changes after that is saved."""

    def __init__(self, values: Callable[[], dict[Any, Any]], made: Made) -> None:
        self._values, self._made = values, made
        self._before = {key: (value, self._mark(key, value)) for key, value in values().items()}
        named = [("", value) for key, value in values().items() if type(key) is str]
        found = (value for _, value in graph.walk(named, made.is_data))
        self.with_state_dict = [v for v in found if has_state_dict(v) and id(v) in made.paths]
        """Such as networks in a plain list. `changes` cannot see into them, so each is saved."""

    def changes(self) -> tuple[dict[Any, Any], list[Any]]:
        """The new and changed values, and the names that are gone."""
        now = self._values()
        changed = {key: value for key, value in now.items() if not self._is_same(key, value)}
        return changed, [key for key in self._before if key not in now]

    def was(self, key: Any, value: Any) -> bool:
        return key in self._before and self._before[key][0] is value

    def _is_same(self, key: Any, value: Any) -> bool:
        if key not in self._before or self._before[key][1] != self._mark(key, value):
            return False
        before = self._before[key][0]
        if is_torch(before, "Tensor") and before.grad_fn:
            return True
        return before is value or (type(value) in LEAVES and type(value) is type(before))

    def _mark(self, key: Any, value: Any) -> Any:
        if type(value) in LEAVES:
            return value
        if isinstance(value, NESTS) and not value:
            return ()
        # A module's weights are in its `state_dict`, so only a replaced one is a change.
        is_weight = type(key) is tuple and key[2]
        return () if is_weight else graph.fingerprint(value, self._made.is_data)


class Made:
    """An index of the objects that `setup` made, by path and identity. Empty with no agent."""

    def __init__(self, own: OwnCode, agent: Any = None, on_class: graph.Named = ()) -> None:
        self.own = own
        self.at: dict[str, Any] = {}
        self.paths: dict[int, str] = {}
        self.fixtures: set[int] = set()
        self.names_in: dict[int, list[str]] = {}
        """The attributes that each of the user's own objects began with."""
        self.nests: list[str] = []
        """The paths of plain containers that a fixture or another such holder also has."""
        self.tensors: dict[str, TensorStatus] = {}
        self.memory: dict[str, tuple[Any, str]] = {}
        """The bytes that each array and tensor began with, and its layout in them."""
        self.captured: list[Any] = []
        """What `default_factory` closures hold, such as a random generator."""
        self.modules: dict[str, Baseline] = {}
        """The attributes of each module and optimiser, as `setup` left them."""
        self.groups: dict[str, list[list[int]]] = {}
        """The identities of each optimiser's parameters."""
        self._factories: dict[CodeType, tuple[str, int]] = {}
        self._captured: dict[str, Baseline] = {}
        self._inside: dict[str, list[str]] = {}
        if agent is not None:
            self._index(agent, list(on_class))

    @classmethod
    def with_classes_of(cls, other: Made) -> Made:
        """For a trial of loading, which must change nothing that the agent holds."""
        made = cls(other.own)
        made.at = {path: value for path, value in other.at.items() if isinstance(value, type)}
        return made

    def is_data(self, value: Any) -> bool:
        """Whether it is saved by value: no fixture, callable or object with a `state_dict`."""
        if id(value) in self.fixtures or has_state_dict(value):
            return False
        if isinstance(value, graph.CALLABLES):
            return False
        is_native = listed.native_base(type(value)) is not object
        return is_native or listed.may_rebuild(type(value), self.own)

    def inside(self, path: str) -> list[str]:
        """The paths of the modules and tensors that the object at `path` is or holds."""
        if path not in self._inside:
            starts, found = (f"{path}.", f"{path}["), [*self.modules, *self.tensors]
            self._inside[path] = [other for other in found if f"{other}.".startswith(starts)]
        return self._inside[path]

    def factory(self, function: Any) -> tuple[str, int] | None:
        """For a `default_factory`: the one that `setup` made, and how deep inside that it is."""
        place = self._factories.get(function.__code__) if type(function) is FunctionType else None
        if self.paths.get(id(function)) in self._captured:
            place = self.paths[id(function)], 0
        changed = place and self._captured[place[0]].changes()[0]
        return None if changed and any(id(v) not in self.paths for v in changed.values()) else place

    def _index(self, agent: Any, on_class: list[tuple[str, Any]]) -> None:
        fixtures = [(f"self.{name}", value) for name, value in agent._fixtures.items()]
        for path, value in [("self", agent), *fixtures]:
            if type(value) not in LEAVES:
                self.fixtures.add(id(value))
                self._add(path, value)
        roots = [(f"self.{name}", value) for name, value in own_attributes(agent).items()]
        outer = list(graph.walk(roots, lambda v: self._is_short(v) and self.is_data(v)))
        holders = [(p, v) for p, v in outer if has_state_dict(v) or callable(v)]
        holders += [(p, v) for p, v in graph.walk(on_class, self.is_data) if has_state_dict(v)]
        closed = {id(agent), id(context_of(agent))}
        inner = graph.walk(holders + fixtures, lambda v: self._is_short(v) and id(v) not in closed)
        inner = list(itertools.islice(inner, _MOST_HELD))
        held = {id(value) for _, value in [*inner, *on_class]}
        for path, value in outer:
            is_shared = id(value) in held and (
                isinstance(value, _MUTABLE) or is_torch(value, "Generator")
            )
            if is_shared or self._is_own_object(value) or self._is_kept_in_place(value):
                self._add(path, value)
        for path, value in inner:
            if self._is_kept_in_place(value):
                self._add(path, value)
        for path, value in [*outer, *inner]:
            if isinstance(value, defaultdict) and value.default_factory is not None:
                self._add_factory(f"{path}.default_factory", value.default_factory)
        for path, value in on_class:
            if id(value) in self.paths or (isinstance(value, _MUTABLE[:5]) and not value):
                self._add(path, value)
        for module in self.own.modules():  # So that `self.mood is HAPPY` still holds.
            for name, value in list(vars(module).items()):
                if self._is_own_object(value):
                    self._add(name, value)
        self._take_baselines()

    def _add(self, path: str, value: Any) -> None:
        self.at[path] = value
        if id(value) in self.paths:
            return
        self.paths[id(value)] = path
        if type(value) in PLAIN_NESTS:
            self.nests.append(path)
        elif self._is_own_object(value):
            self.names_in[id(value)] = list(attributes_of(value))
            self._add(f"{path}.__class__", type(value))

    def _add_factory(self, path: str, function: Any) -> None:
        self.at[path] = function
        if listed.name_for(function, self.own) or self.paths.setdefault(id(function), path) != path:
            return
        for name, value in graph.captured(function).items():
            if isinstance(value, _MUTABLE) and id(value) not in self.paths:
                self._add(f"{path}.{name}", value)
                self.captured.append(value)
        self._captured[path] = Baseline(lambda: graph.captured(function), self)
        level, depth = [function.__code__] if type(function) is FunctionType else [], 0
        while level:
            self._factories |= dict.fromkeys(level, (path, depth))
            level = [c for code in level for c in code.co_consts if type(c) is CodeType]
            depth += 1

    def _take_baselines(self) -> None:
        for path in self.paths.values():
            if id(value := self.at[path]) in self.fixtures:
                continue
            if (raw := bytes_of(value)) is not None:
                self.memory[path] = raw, f"{value.dtype} {list(value.shape)} {len(raw)}"
            if is_torch(value, "Tensor"):
                self.tensors[path] = status_of(value)
            elif is_torch(value, "nn.Module"):
                self.modules[path] = Baseline(lambda module=value: _module_parts(module), self)
            elif is_torch(value, "optim.Optimizer"):
                self.groups[path] = [list(map(id, group["params"])) for group in value.param_groups]
                self.modules[path] = Baseline(lambda own=value: _optimiser_parts(own), self)

    def _is_short(self, value: Any) -> bool:
        return not isinstance(value, NESTS) or len(value) <= _LONGEST

    def _is_own_object(self, value: Any) -> bool:
        if not self.own.owns(kind := type(value)) or isinstance(value, enum.Enum):
            return False
        return listed.native_base(kind) is object and id(value) not in self.fixtures

    def _is_kept_in_place(self, value: Any) -> bool:
        is_own_class = isinstance(value, type) and self.own.owns(value)
        return is_own_class or has_state_dict(value) or is_torch(value, "Tensor")


def status_of(tensor: Any) -> TensorStatus:
    is_lazy = is_torch(tensor, "nn.parameter.UninitializedTensorMixin")
    is_dense = not is_lazy and not tensor.is_sparse
    hooks = (tensor._backward_hooks or ()), (tensor._post_accumulate_grad_hooks or ())
    return TensorStatus(
        trains=tensor.requires_grad,
        has_gradient=tensor.is_leaf and tensor.grad is not None,
        shape=None if is_lazy else tuple(tensor.shape),
        device=str(tensor.device),
        place=(tensor.data_ptr(), tensor.stride(), tensor.dtype) if is_dense else None,
        hooks=sum(map(len, hooks)),
    )


def bytes_of(value: Any) -> Any:
    """All the memory of a tensor or a contiguous array. None for anything else."""
    if type(value) is np.ndarray:
        is_plain = value.flags.c_contiguous and value.flags.writeable and not value.dtype.hasobject
        return value.reshape(-1).view(np.uint8) if is_plain else None
    if not is_torch(value, "Tensor"):
        return None
    import torch

    if torch.nn.parameter.is_lazy(value) or value.layout != torch.strided or value.is_meta:
        return None
    return torch.empty(0, dtype=torch.uint8, device=value.device).set_(value.untyped_storage())


def _optimiser_parts(optimiser: Any) -> dict[str, Any]:
    """The attributes of a subclass, which torch's `state_dict` leaves out."""
    torchs = ("state", "param_groups", "defaults", "step", "_opt_called", "_zero_grad_profile_name")
    return {k: v for k, v in attributes_of(optimiser).items() if k not in torchs}


def _module_parts(module: Any) -> dict[Any, Any]:
    """Its attributes by name, and the rest by table, name, and whether `state_dict` has it."""
    parts: dict[Any, Any] = attributes_of(module) | {"__class__": type(module)}
    unsaved = getattr(module, "_non_persistent_buffers_set", ())
    for table in graph.MODULE_TABLES:
        parts |= {(table, k, k not in unsaved): v for k, v in parts.pop(table, {}).items()}
    return parts
