"""The names under which an agent's methods and functions are kept while it waits for something.

A name may come back from a checkpoint, so it can lead only to the agent's own code, or to what
that code itself hands to `background`.
"""

import ast
import builtins
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, reduce
from typing import Any

from ...broker.protocol.records import name_of
from ..source.own_code import OwnCode


class Callbacks:
    def __init__(self, agent: Any, own: OwnCode) -> None:
        self._agent, self._own = agent, own

    def name_of_method(self, method: Any) -> str:
        names = [getattr(method, "__name__", ""), *self._members()]
        if name := next((name for name in names if self.method(name) == method), None):
            if inspect.iscoroutinefunction(method):
                raise TypeError(f"then={name} is async, so it would never run. Make it a plain def")
            return name
        raise TypeError(
            f"`then` must be a method of this agent, as in then=self.decide, not {method!r}. "
            "Only its name is saved, so keep what it needs in attributes"
        )

    def method(self, name: str) -> Callable[[Any], Any] | None:
        is_method = callable(inspect.getattr_static(type(self._agent), name, None))
        is_own = is_method and name in self._members() and not name.startswith("__")
        return getattr(self._agent, name) if is_own else None

    def name_of_function(self, function: Any) -> str:
        names = [f"self.{getattr(function, '__name__', '')}"]
        names += [name_of(function)] if inspect.isfunction(function) else []
        if name := next((name for name in names if self.function(name) == function), None):
            return name
        if name := next((name for name in self._handed if self.function(name) == function), None):
            return name
        raise TypeError(
            f"background cannot find {function!r} again by its name, as it must after a recovery. "
            "Give it a function from the top level of your file, with the arguments after it"
        )

    def function(self, name: str) -> Callable[..., Any] | None:
        if ":" in name:
            return self._own.find(name, may_import=True)
        first, *rest = name.split(".")
        if first == "self" and len(rest) == 1 and (method := self.method(rest[0])):
            return method
        if module := self._handed.get(name):
            places = sys.modules | vars(builtins) | vars(module) | {"self": self._agent}
            with suppress(AttributeError, KeyError):
                return reduce(getattr, rest, places[first])
        return None

    def _members(self) -> list[str]:
        """Not those of `Agent` itself."""
        kinds = (kind for kind in type(self._agent).__mro__ if kind.__module__ != _BASE)
        return [name for kind in kinds for name in vars(kind)]

    @cached_property
    def _handed(self) -> dict[str, Any]:
        """Each dotted name that the own code gives to `background`, and the module that does."""
        return {name: module for source, module in self._sources() for name in _handed_in(source)}

    def _sources(self) -> Iterator[tuple[str, Any]]:
        """A notebook has the source of its functions, but not of its module."""
        methods = (inspect.getattr_static(type(self._agent), name) for name in self._members())
        for code in (*self._own.modules(), *filter(inspect.isfunction, methods)):
            with suppress(OSError, TypeError):
                yield (
                    inspect.getsource(code),
                    sys.modules.get(getattr(code, "__module__", ""), code),
                )


_BASE = "agentctl.agents.agent"


def _handed_in(source: str) -> Iterator[str]:
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(f"if 1:\n{source}" if source[:1].isspace() else source)):
            match node:
                case ast.Call(
                    ast.Attribute(attr="background"), [ast.Name() | ast.Attribute() as first, *_]
                ):
                    yield ast.unparse(first)
