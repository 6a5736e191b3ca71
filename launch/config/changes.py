"""Comparing two sets of settings, to tell a user what has changed."""

import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

type Flat = dict[str, Any]
"""Values by their dotted keys."""

PLACEMENT = ("run.on", "machines.*", "slurm.*", "agents.*.device")
"""These say where a run takes place, so they do not count as changes to the experiment."""
_MOST_SHOWN = 8


def flatten(table: dict[str, Any]) -> Flat:
    flat = {}
    for key, value in table.items():
        inner = flatten(value) if isinstance(value, dict) else None
        flat |= {key: value} if inner is None else {f"{key}.{k}": v for k, v in inner.items()}
    return flat


def comparable(tables: dict[str, Any], without: Iterable[str] = ()) -> Flat:
    """The settings as JSON would give them back, but for those that match a glob."""
    flat, globs = json.loads(json.dumps(flatten(tables), default=str)), list(without)
    return {key: value for key, value in flat.items() if not any(_is(key, g) for g in globs)}


def differences(before: Flat, now: Flat) -> list[str]:
    texts = ((key, _show(before, key), _show(now, key)) for key in before | now)
    return [
        f"{key} was {old}, and is now {new}"
        for key, old, new in texts
        if old != new and before.get(key) != now.get(key)  # NaN is unlike itself, and 1 is 1.0.
    ]


def as_list(changes: Iterable[str]) -> str:
    """An indented line for each of the first few."""
    lines = list(dict.fromkeys(changes))
    more = [f"and {len(lines) - _MOST_SHOWN} more"] if len(lines) > _MOST_SHOWN else []
    return "".join(f"\n  {line}" for line in lines[:_MOST_SHOWN] + more)


def _is(key: str, glob: str) -> bool:
    """Only a last `*` spans dots, so `agents.*.device` leaves `agents.a.settings.device`."""
    return fnmatchcase(key, glob) and (glob.endswith("*") or key.count(".") == glob.count("."))


def _show(flat: Flat, key: str) -> str:
    return json.dumps(flat[key], ensure_ascii=False) if key in flat else "unset"
