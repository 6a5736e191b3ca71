"""Comparing the `setup` of the class that saved a state with that of the class that loads it."""

from typing import Any

from . import graph
from .graph import LEAVES, is_torch
from .made import Made

_SAMPLE = 1 << 14  # How many items of a large value its checksum covers.


def outline(attributes: dict[str, Any], made: Made) -> dict[str, Any]:
    """What `setup` has just made, in a form that is small enough to go with every state."""

    def enters(value: Any) -> bool:
        is_long = isinstance(value, graph.NESTS) and len(value) > _SAMPLE
        return made.is_data(value) and not is_long

    def mark(value: Any) -> int | None:
        if is_torch(value, "nn.Module") or is_torch(value, "optim.Optimizer"):
            return None
        state = value.state_dict() if graph.has_state_dict(value) else value
        return graph.fingerprint(state, enters, _SAMPLE)

    return {
        "marks": {name: mark(value) for name, value in attributes.items()},
        "with_state_dict": [name for name, v in attributes.items() if graph.has_state_dict(v)],
        "options": {path: _options(made.at[path]) for path in made.groups},
    }


def overridden(old: dict[str, Any], new: dict[str, Any], kept: list[str]) -> list[str]:
    """The kept attributes that the new `setup` would have given another value."""
    old, new = old["marks"], new["marks"]
    return [name for name in kept if new.get(name) is not None and old.get(name) != new[name]]


def take_new_options(old: dict[str, Any], new: dict[str, Any], made: Made) -> list[str]:
    """Gives optimisers the rates and such that `setup` now asks for. Returns notes for the user."""
    notes = []
    for path in sorted(old["options"].keys() & new["options"].keys()):
        groups = made.at[path].param_groups, old["options"][path], new["options"][path]
        for group, before, wanted in zip(*groups, strict=False):
            for key in [k for k in wanted if k in before and before[k] != wanted[k] != group[k]]:
                if key == "initial_lr":
                    continue
                if group[key] == before[key] and not (key == "lr" and "initial_lr" in group):
                    group[key] = wanted[key]
                    notes.append(f"{path} now has {key} = {wanted[key]}")
                else:
                    notes.append(
                        f"{key} = {wanted[key]} has not taken effect: {path} keeps {group[key]}, "
                        "as a scheduler or a hook sets it"
                    )
    return list(dict.fromkeys(notes))


def unchanged_optimisers(objects: list[Any]) -> list[str]:
    """Notes on the optimisers that a hook made, which new settings do not affect."""
    return [
        f"the {type(value).__name__} that was made after setup keeps lr = "
        f"{value.param_groups[0].get('lr')}, whatever the new settings say"
        for value in objects
        if is_torch(value, "optim.Optimizer") and value.param_groups
    ]


def _options(optimiser: Any) -> list[dict[str, Any]]:
    def is_plain(value: Any) -> bool:
        return all(map(is_plain, value)) if type(value) is tuple else type(value) in LEAVES

    return [{k: v for k, v in group.items() if is_plain(v)} for group in optimiser.param_groups]
