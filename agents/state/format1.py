"""Reading a state of format 1, which is msgpack. The next checkpoint saves it in today's format."""

from collections import defaultdict
from collections.abc import Callable
from compression import zstd
from functools import partial
from importlib import import_module
from itertools import chain, repeat
from typing import Any

import numpy as np

from ...broker import decode
from ...broker.protocol.arrays import copy_rng
from ..agent import Agent, context_of
from .graph import LEAVES, is_torch
from .restoring import naming

_OBJECT = "__state_dict__"
_ROLES = (
    "agentctl.agents.rl.format1"  # A higher layer, so it is imported only for one of its roles.
)
_HAS_OLD_MAIL = "_has_mail_of_format_1"


def read(saved: bytes) -> dict[str, Any]:
    state = decode(zstd.decompress(saved))
    state["context"] = state.pop("desk")
    topics = state["context"]["topics"]
    state["context"] |= {
        "topics": [topic for topic, wanted in topics.items() if wanted],
        "given_up": [topic for topic, wanted in topics.items() if not wanted],
        "has_started": True,
    }
    return state


def load(agent: Agent, state: Any) -> None:
    def adopt(saved: dict[str, Any]) -> dict[str, Any]:
        adopted = {}
        for key, value in saved.items():
            with naming(f"self.{key}"):
                adopted[key] = _restore(vars(agent).get(key), value)
        return adopted

    if (role := _built_in_role(agent)) and type(state) is dict:
        with naming("its state"):
            state = import_module(_ROLES).upgrade_state(role, agent, state) | {_HAS_OLD_MAIL: True}
    with context_of(agent).restoring(adopt):
        agent.load_state_dict(state)


def for_old_mail(agent: Agent, decode: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`decode`, or for a built-in role that was migrated, one that also reads its old messages."""
    if not vars(agent).get(_HAS_OLD_MAIL):
        return decode
    upgrade = partial(import_module(_ROLES).upgrade_content, _built_in_role(agent), agent)
    return lambda data: upgrade(decode(data))


def _built_in_role(agent: Agent) -> str | None:
    ours = (kind for kind in type(agent).__mro__ if kind.__module__.startswith("agentctl.agents."))
    return next((kind.__name__ for kind in ours if kind is not Agent), None)


def _restore(current: Any, saved: Any) -> Any:
    """`current`, made by `setup`, lends what that format could not hold."""
    if type(saved) is dict and _OBJECT in saved:
        if not hasattr(current, "load_state_dict"):
            raise TypeError("it had a state_dict, so setup must make the object that loads it")
        current.load_state_dict(saved[_OBJECT])
        return current
    if hasattr(current, "load_state_dict") and saved is not None:
        raise TypeError(f"it was a {type(saved).__name__}, and is now a {type(current).__name__}")
    if (
        is_torch(current, "Tensor")
        and current.requires_grad
        and getattr(saved, "shape", None) == current.shape
    ):
        current.detach().copy_(saved)  # In place, as an optimiser may hold it.
        return current
    if isinstance(current, np.random.Generator) and isinstance(saved, np.random.Generator):
        copy_rng(current, saved)
        return current
    if is_torch(current, "Tensor") and is_torch(saved, "Tensor"):
        return saved.to(current.device)
    if type(current) is bytearray and type(saved) is bytes:
        return bytearray(saved)
    return _restore_nest(current, saved)


def _restore_nest(current: Any, saved: Any) -> Any:
    if isinstance(current, defaultdict) and isinstance(saved, dict):
        return defaultdict(
            current.default_factory, {key: _restore(current[key], v) for key, v in saved.items()}
        )
    if type(saved) is dict and _holds_objects(saved):
        old = current if isinstance(current, dict) else {}
        return {key: _restore(old.get(key), value) for key, value in saved.items()}
    if type(saved) in (list, tuple) and _holds_objects(saved):
        old = current if type(current) in (list, tuple) else ()
        items = [_restore(*pair) for pair in zip(chain(old, repeat(None)), saved, strict=False)]
        return items if type(saved) is list else tuple(items)
    return saved


def _holds_objects(nest: Any) -> bool:
    """A quick way past the long lists of numbers that agents tend to keep."""
    return not LEAVES.issuperset(map(type, nest.values() if type(nest) is dict else nest))
