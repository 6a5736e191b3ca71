"""Settings of the built-in systems that other settings leave with no effect.

Only a new run is refused for them. A stored one goes on, as it was trained without them.
"""

from collections.abc import Iterator
from typing import Any

from ...broker.errors import BadInput
from .changes import as_list
from .systems import SYSTEMS, has_built_in_learner, preset_names, read_preset
from .topology import look_up

DEFAULTS: dict[str, Any] = {
    "network.channels": [],
    "network.dropout": 0.0,
    "network.strips": False,
    "network.standardise": True,
    "network.divide_by": 1.0,
    "network.he_uniform": False,
    "network.hidden": [64, 64],
    "inputs.form": "one-hot",
    "inputs.symmetry": True,
    "model.senses": "grid",
    "model.heads": 1,
    "model.keys": 16,
    "training.hits_fade_over": 0,
    "goal.share": 0.99,
}
"""Those of the classes, which cannot be imported without torch. Any other key is unset."""
_NETWORK = [key for key in DEFAULTS if key.startswith("network.")]
_ONLY_BUILT_IN = {
    "pairs": ["goal.share"],
    "resource": ["inputs.form", "inputs.symmetry"],
    "combat": ["model.senses", "training.hits_fade_over"],
}
_ONLY_FOREIGN = ["play.horizon", "play.members", "goal.score"]

type Reasons = dict[str, str]


def without_effect(tables: dict[str, Any]) -> Reasons:
    """The keys that would change nothing. A learner of the user's own may read any of them."""
    rules = (rule for system in _systems(tables) for rule in _rules(system, tables))
    return dict(reversed([(key, reason) for keys, reason in rules for key in keys]))


def ignored(tables: dict[str, Any], preset: str | None) -> Reasons:
    """Those of them that the user has changed, from the default and from the `preset`.

    A run's config.toml names the preset `none`, and has the values of one written into it.
    """
    is_external = bool(look_up(tables, "env.id"))
    if preset == "none" and is_external:
        preset = None
    presets = [
        read_preset(system, name, is_external)
        for system in _systems(tables)
        for name in (preset_names(system) if preset == "none" else [preset])
    ]
    return {
        key: reason
        for key, reason in sorted(without_effect(tables).items())
        if look_up(tables, key)
        not in [None, DEFAULTS.get(key), *(look_up(p, key) for p in presets)]
    }


def refuse(reasons: Reasons) -> None:
    if reasons:
        lines = as_list(f"{key} has no effect {reason}" for key, reason in reasons.items())
        raise BadInput(f"remove the settings that this run would ignore:{lines}")


def _systems(tables: dict[str, Any]) -> list[str]:
    return [system for system in SYSTEMS if has_built_in_learner(tables, system)]


def _rules(system: str, tables: dict[str, Any]) -> Iterator[tuple[list[str], str]]:
    """The first reason that is given for a key is the one to show."""

    def value(key: str) -> Any:
        return DEFAULTS.get(key) if (found := look_up(tables, key)) is None else found

    if value("env.id"):
        yield _ONLY_BUILT_IN[system], "with --env: it is for the built-in task"
    else:
        yield _ONLY_FOREIGN, "without --env"
    if system == "combat":
        if (comm := value("model.comm")) not in (None, "attention"):
            hint = ": pass it to Attention.__init__ in your class" if ":" in str(comm) else ""
            yield ["model.heads", "model.keys"], f"with --comm {comm}{hint}"
    elif value("network.net"):
        yield _NETWORK, "with --net: your class chooses its layers"
    elif value("env.id"):
        fitted = [key for key in _NETWORK if key != "network.hidden"]
        yield fitted, "with --env, whose network fits its space: give your own with --net"
    else:
        if system == "resource":
            yield ["network.channels", "network.dropout", "network.strips"], "with no picture"
            if value("inputs.form") == "one-hot":
                yield ["network.standardise", "network.divide_by"], "on one-hot inputs"
        if value("network.channels"):
            yield ["network.strips"], "with network.channels"
        else:
            yield ["network.dropout"], "without network.channels, as it follows each convolution"
        if value("network.standardise"):
            yield ["network.divide_by"], "while network.standardise is true"
