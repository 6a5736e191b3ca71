"""The default way to take an agent's attributes out and put them back."""

import sys
from collections import defaultdict
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from ..broker import CodecError, encode

if TYPE_CHECKING:
    from torch import Tensor

_OBJECT = "__state_dict__"
_LEAVES = frozenset({int, float, str, bytes, bool, type(None)})


def capture(value: Any) -> Any:
    """`value`, with everything that has a `state_dict` replaced by that."""
    if hasattr(value, "state_dict"):
        return {_OBJECT: value.state_dict()}
    if type(value) is dict and _holds_objects(value):
        return {key: capture(item) for key, item in value.items()}
    if type(value) in (list, tuple) and _holds_objects(value):
        return type(value)(map(capture, value))
    return value


def restore(current: Any, saved: Any) -> Any:
    """What `saved` was captured from. `current`, made by `setup`, lends what cannot travel."""
    if type(saved) is dict and _OBJECT in saved:
        if not hasattr(current, "load_state_dict"):
            raise TypeError("it had a state_dict, so setup must make the object that loads it")
        current.load_state_dict(saved[_OBJECT])
        return current
    if hasattr(current, "load_state_dict") and saved is not None:
        raise TypeError(f"it was a {type(saved).__name__}, and is now a {type(current).__name__}")
    if _is_parameter(current) and getattr(saved, "shape", None) == current.shape:
        current.detach().copy_(saved)  # In place, as an optimiser may hold it.
        return current
    if isinstance(current, np.random.Generator) and isinstance(saved, np.random.Generator):
        return _restore_rng(current, saved)
    if _is_tensor(current) and _is_tensor(saved):
        return saved.to(current.device)
    if type(current) is bytearray and type(saved) is bytes:
        return bytearray(saved)
    return _restore_nest(current, saved)


def _restore_rng(current: Any, saved: Any) -> Any:
    """In place, as `setup` may have handed the generator to other objects."""
    saved = saved.bit_generator
    current.bit_generator.state = saved.state
    seeds = current.bit_generator.seed_seq
    seeds.spawn(max(saved.seed_seq.n_children_spawned - seeds.n_children_spawned, 0))
    return current


def _restore_nest(current: Any, saved: Any) -> Any:
    if isinstance(current, defaultdict) and isinstance(saved, dict):
        return defaultdict(
            current.default_factory, {key: restore(current[key], v) for key, v in saved.items()}
        )
    if type(saved) is dict and _holds_objects(saved):
        old = current if isinstance(current, dict) else {}
        return {key: restore(old.get(key), value) for key, value in saved.items()}
    if type(saved) in (list, tuple) and _holds_objects(saved):
        old = current if type(current) in (list, tuple) else ()
        items = [restore(*pair) for pair in zip(chain(old, repeat(None)), saved, strict=False)]
        return items if type(saved) is list else tuple(items)
    return saved


def find_unsavable(state: Any) -> str | None:
    """The first attribute in `state` that the codec refuses."""
    for key, value in state.items() if isinstance(state, dict) else ():
        try:
            encode(value)
        except CodecError:
            return key
    return None


def _holds_objects(nest: Any) -> bool:
    """A quick way past the long lists of numbers that agents tend to keep."""
    return not _LEAVES.issuperset(map(type, nest.values() if type(nest) is dict else nest))


def _is_tensor(value: Any) -> TypeGuard[Tensor]:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_parameter(value: Any) -> bool:
    return _is_tensor(value) and value.requires_grad
