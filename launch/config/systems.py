"""The built-in systems: their options, their presets, and files that build on them."""

from pathlib import Path
from typing import Any

from ... import agents
from ...agents.settings import merge
from ...broker.errors import BadInput, suggest
from ..storage.files import read_toml
from .topology import look_up

# For each built-in system: its package, and the setting that each of its own options stands for.
_LINKS = {name: f"links.{name}" for name in ("loss", "delay", "burst")}
_OWN = {"env": "env.id", "net": "network.net"}
_PAIRS = {"pairs": "agents.explorer.count", "share": "falls.share", "fall": "falls.rule"}
_RESOURCE = {"experiment": "env.experiment", "groups": "agents.agent-0.count"}
_COMBAT = {"comm": "model.comm", "spawn": "env.spawn", "net": "model.net"}
SYSTEMS = {
    "pairs": ("pairs", _OWN | _PAIRS | _LINKS),
    "resource": ("central", _OWN | _RESOURCE),
    "combat": ("team", _OWN | _COMBAT | _LINKS),
}
_LEARNERS = {"pairs": "Explorer", "resource": "AgentZero", "combat": "Trainer"}
ALIASES = {"central": "resource", "team": "combat"}


def read_preset(system: str, preset: str | None, is_external: bool) -> dict[str, Any]:
    """Each table of another preset takes the place of the default's."""
    presets, preset = preset_names(system), str(preset or "default")
    if preset not in presets:
        raise BadInput(f"{system} has no preset {preset}. {suggest(preset, presets)}")
    if is_external and preset != "default":
        raise BadInput(f"--preset {preset} is for the built-in task, so drop it or --env")
    default, chosen = (f"{name}.toml" for name in ("default", "foreign" if is_external else preset))
    return read_toml(_package(system) / default) | read_toml(_package(system) / chosen)


def preset_names(system: str) -> list[str]:
    return sorted({path.stem for path in _package(system).glob("*.toml")} - {"foreign"})


def system_of(file: dict[str, Any]) -> str | None:
    """The built-in system that a topology file names, or takes a role from."""
    if (named := ALIASES.get(str(file.get("system")), str(file.get("system")))) in SYSTEMS:
        return named
    modules = {target.partition(":")[0] for target in _classes(file)}
    found = (name for name, row in SYSTEMS.items() if f"agentctl.agents.{row[0]}" in modules)
    return next(found, None)


def has_built_in_learner(tables: dict[str, Any], system: str) -> bool:
    return f"agentctl.agents.{SYSTEMS[system][0]}:{_LEARNERS[system]}" in _classes(tables)


def over_preset(file: dict[str, Any], preset: dict[str, Any]) -> dict[str, Any]:
    """A file that names the system gets its agents too. Any other lists its own."""
    if file.get("system") not in [*SYSTEMS, *ALIASES]:
        del preset["agents"]
    for settings in preset.get("when", {}).values():
        for key in [key for key in settings if look_up(file, key) is not None]:
            del settings[key]
    return merge(preset, file) | {"system": preset["system"]}


def _package(system: str) -> Path:
    return Path(agents.__file__).parent / SYSTEMS[system][0]


def _classes(tables: dict[str, Any]) -> list[str]:
    entries = tables.get("agents")
    return [str(look_up(e, "class")) for e in entries.values()] if isinstance(entries, dict) else []
