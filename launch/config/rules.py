"""Applying the systems' rules: which settings have no effect, and which are refused together.

Only a new run is refused for an unused setting. A stored one goes on, as it was trained that way.
"""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from ...broker.errors import BadInput
from .changes import as_list
from .presets import built_in_entries, preset_names, read_preset
from .systems import Rule, System, system_of, with_built_in_learner
from .topology import look_up

type Reasons = dict[str, str]


def check_combinations(tables: dict[str, Any]) -> None:
    if system := system_of(tables):
        for rule in _that_apply(system.refused, system, tables):
            raise BadInput(rule.reason)
    check_failing_alone(tables)


def check_failing_alone(tables: dict[str, Any]) -> None:
    for entry in built_in_entries(system) if (system := system_of(tables)) else ():
        if look_up(tables, f"agents.{entry}.on_failure") not in (None, "rewind"):
            raise BadInput(f"the other agents wait for each {entry}, so that cannot fail alone")


def without_effect(tables: dict[str, Any]) -> Reasons:
    """The keys that would change nothing. A learner of the user's own may read any of them."""
    systems = with_built_in_learner(tables)
    rules = [rule for system in systems for rule in _that_apply(system.unused, system, tables)]
    return {key: rule.reason for rule in reversed(rules) for key in rule.keys}


def ignored(tables: dict[str, Any], preset: str | None) -> Reasons:
    """The keys without effect that the user has changed, from the default and from the `preset`.

    A run's config.toml names the preset `none`, and has the values of one written into it.
    """
    is_external, systems = bool(look_up(tables, "env.id")), with_built_in_learner(tables)
    if preset == "none" and is_external:
        preset = None
    presets = [
        read_preset(system, name, is_external)
        for system in systems
        for name in (preset_names(system) if preset == "none" else [preset])
    ]
    return {
        key: reason
        for key, reason in sorted(without_effect(tables).items())
        if look_up(tables, key)
        not in [None, *(s.defaults.get(key) for s in systems), *(look_up(p, key) for p in presets)]
    }


def refuse_ignored(reasons: Reasons) -> None:
    if reasons:
        lines = as_list(f"{key} has no effect {reason}" for key, reason in reasons.items())
        raise BadInput(f"remove the settings that this run would ignore:{lines}")


def _that_apply(rules: Iterable[Rule], system: System, tables: dict[str, Any]) -> Iterator[Rule]:
    """Each with the settings' values written into its reason."""

    def value(key: str) -> Any:
        return system.defaults.get(key) if (found := look_up(tables, key)) is None else found

    def matches(key: str, wanted: bool | str) -> bool:
        if isinstance(wanted, bool):
            return bool(value(key)) == wanted
        return fnmatchcase(str(value(key)), wanted)

    for rule in rules:
        is_excepted = any(matches(*condition) for condition in rule.unless.items())
        if all(matches(*condition) for condition in rule.when.items()) and not is_excepted:
            yield rule._replace(reason=re.sub("{(.+?)}", lambda m: str(value(m[1])), rule.reason))
