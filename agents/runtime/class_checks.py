"""Mistakes in an agent's class that Python accepts, and that would otherwise show late or never."""

import difflib
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from types import CodeType
from typing import Any

from ...broker import PERFORMATIVES
from ...broker.errors import BadInput
from ..agent import Agent

is_new_class = ContextVar("is_new_class", default=False)
"""For checks that `setup` makes. A stored run of format 1 goes on as it was, unchecked."""

_HOOKS = (
    *("setup", "on_start", "on_resume", "on_inform", "on_request", "on_reply", "on_message"),
    *("on_timer", "on_membership", "on_stop", "state_dict", "load_state_dict", "as_policy"),
)
# Never add to these. A name that `Agent` gains later must stay free for the classes that use it.
_GIVEN = ("name", "settings", "device", "budget", "rng")
_ACTIONS = (
    *("inform", "request", "publish", "send", "reply", "subscribe", "unsubscribe", "after"),
    *("cancel", "log", "save_policy", "finish", "peers", "run_seconds", "fixtures"),
)


def check_class(kind: type[Agent]) -> None:
    for hook in _HOOKS:
        _check_hook(kind, hook)
    theirs = [base for base in kind.__mro__[:-1] if not base.__module__.startswith("agentctl.")]
    for base in theirs:
        _check_hidden(base, getattr(base, "__static_attributes__", ()))
        for name, value in vars(base).items():
            if name in _GIVEN or not (callable(value) or hasattr(type(value), "__get__")):
                _check_hidden(base, [name])
            elif name not in _HOOKS and not name.startswith("__"):
                _check_near_miss(kind, theirs, name)


def check_attributes(kind: type[Agent], names: Iterable[str]) -> None:
    """Those that `setup` has set, in whatever way."""
    _check_hidden(kind, names)


def _check_hook(kind: type[Agent], hook: str) -> None:
    function = getattr(kind, hook)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise BadInput(
            f"{kind.__name__}.{hook} is async, so it would never run. Make it a plain def. To wait "
            "for an answer or for a time, return, and go on in on_reply or on_timer"
        )
    if inspect.isgeneratorfunction(function):
        raise BadInput(f"{kind.__name__}.{hook} has a yield, so it would never run. Take that out")


def _check_hidden(kind: type, names: Iterable[str]) -> None:
    for name in names:
        if name in _GIVEN or name in _ACTIONS:
            advice = {
                "device": ", or set the device in the topology",
                "rng": ", or use the one that is there, which the run's seed decides",
            }
            raise BadInput(
                f"{kind.__name__} sets {name}, which hides Agent's own {name}. "
                f"Give yours another name, such as my_{name}{advice.get(name, '')}"
            )


def _check_near_miss(kind: type[Agent], theirs: list[type], name: str) -> None:
    if hasattr(Agent, name):
        return
    near = difflib.get_close_matches(name.lower(), _HOOKS, n=1, cutoff=0.8)
    if near and not any(near[0] in vars(base) for base in theirs):
        advice = f"Did you mean {near[0]}?"
    elif name.startswith("on_") and name[3:].replace("_", "-") in PERFORMATIVES:
        advice = "Call it from on_message or on_reply, by the message's performative"
    else:
        return
    used = set(_words(theirs))
    if name not in used and not {"getattr", "on_"} <= used:
        raise BadInput(f"{kind.__name__}.{name} is not a hook, and nothing calls it. {advice}")


def _words(classes: list[type]) -> Iterator[str]:
    """The names and texts in the code of these classes and of all else in their modules."""
    waiting: list[Any] = list(classes)
    modules = {kind.__module__ for kind in classes}
    for module in modules & sys.modules.keys():
        waiting += vars(sys.modules[module]).values()
    seen: dict[int, Any] = {}
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, CodeType):
            yield from value.co_names
            waiting += value.co_consts
        elif type(value) is str:
            yield from (value, value.partition("{")[0].partition("%")[0])
        elif type(value) in (tuple, list, frozenset, dict):
            waiting += value.values() if type(value) is dict else value
        elif isinstance(value, type) and value.__module__ in modules:
            members = {k: v for k, v in vars(value).items() if not k.startswith("__static")}
            waiting += members.values()
            yield from _aliases(members)
        elif inspect.isfunction(value) and value.__module__ in modules:
            waiting += [value.__code__, getattr(value, "__wrapped__", None)]
        elif isinstance(value, property | staticmethod | classmethod):
            waiting.append(value.fget if isinstance(value, property) else value.__func__)


def _aliases(members: dict[str, Any]) -> Iterator[str]:
    """Methods that a class's body uses, as in `on_resume = on_restart` or a table of handlers."""
    for name, value in members.items():
        inside = value.values() if type(value) is dict else [value]
        yield from (f.__name__ for f in inside if inspect.isfunction(f) and f.__name__ != name)
