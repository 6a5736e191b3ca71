"""A topology's entries from classes that a program hands over."""

import sys
from collections.abc import Mapping
from typing import Any

from ...agents.source import given
from ...broker.errors import BadInput


def entries_of(agents: Mapping[str, Any], is_inline: bool) -> dict[str, dict[str, Any]]:
    """Each value is a class, its name, or a whole entry whose `class` is one of those."""
    if not agents:
        raise BadInput('name at least one agent, as in {"counter": Counter}')
    entries = {n: dict(x) if isinstance(x, Mapping) else {"class": x} for n, x in agents.items()}
    for entry in entries.values():
        if not isinstance(kind := entry.get("class", ""), str):
            entry["class"] = target_of(kind, is_inline)
    return entries


def target_of(kind: Any, is_inline: bool) -> str:
    """Another process needs a file to load it from."""
    if not isinstance(kind, type):
        raise BadInput(f"an agent is given as a class, not as {kind!r}: the run makes the object")
    if is_inline:
        return given.target_of(kind)
    module: Any = sys.modules.get(kind.__module__)
    if kind.__module__ == "__main__" or getattr(module, kind.__name__, None) is not kind:
        raise BadInput(
            f"other processes cannot import {kind.__qualname__}. "
            'Move it to the top level of a module, or give on="inline"'
        )
    is_in_package = "." in kind.__module__ and sys.modules.get(kind.__module__.partition(".")[0])
    is_in_package = is_in_package and getattr(is_in_package, "__path__", None)
    return f"{kind.__module__ if is_in_package else module.__file__}:{kind.__name__}"
