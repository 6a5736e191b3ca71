"""Python 3.15's `frozendict`, which msgpack would pack as a plain map without asking."""

import builtins
import gc
from collections.abc import Callable
from typing import Any

FROZENDICT: Any = getattr(builtins, "frozendict", None)
_NESTS = frozenset({list, dict})


def holds_frozendict(value: Any) -> bool:
    """Looks through lists and dicts a level at a time, which keeps the loop out of Python."""
    level = [value]
    while FROZENDICT not in (kinds := set(map(type, level))):
        if kinds.isdisjoint(_NESTS):
            return False
        level = gc.get_referents(*(level if kinds <= _NESTS else filter(_is_nest, level)))
    return True


def replace_frozendicts(value: Any, replace: Callable[[Any], Any]) -> Any:
    if type(value) is list:
        return [replace_frozendicts(item, replace) for item in value]
    if type(value) is dict:
        return dict(replace_frozendicts(list(pair), replace) for pair in value.items())
    return replace(value) if type(value) is FROZENDICT else value


def _is_nest(value: Any) -> bool:
    return type(value) in _NESTS
