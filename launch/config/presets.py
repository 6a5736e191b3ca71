"""A system's presets, and topology files that build on them."""

from pathlib import Path
from typing import Any

from ...agents.settings import merge
from ...broker.errors import BadInput, suggest
from ..storage.files import read_toml
from .systems import DECLARATION, System, named
from .topology import look_up

_EXTERNAL = "external"


def read_preset(system: System, preset: str | None, is_external: bool) -> dict[str, Any]:
    """Each table of another preset takes the place of the default's."""
    presets, preset = preset_names(system), str(preset or "default")
    if preset not in presets:
        raise BadInput(f"{system.name} has no preset {preset}. {suggest(preset, presets)}")
    if is_external and preset != "default":
        raise BadInput(f"--preset {preset} is for the built-in task, so drop it or --env")
    default, chosen = system.folder / "default.toml", system.folder / f"{preset}.toml"
    if is_external and (external := system.folder / f"{_EXTERNAL}.toml").exists():
        chosen = external
    return {"system": system.name} | read_toml(default) | read_toml(chosen)


def built_in_entries(system: System) -> list[str]:
    return list(read_preset(system, None, False)["agents"])


def preset_names(system: System) -> list[str]:
    stems = {path.stem for path in system.folder.glob("*.toml")}
    return sorted(stems - {_EXTERNAL, Path(DECLARATION).stem})


def over_preset(file: dict[str, Any], preset: dict[str, Any]) -> dict[str, Any]:
    """A file that names the system gets its agents too. Any other lists its own."""
    if not named(file.get("system")):
        del preset["agents"]
    for settings in preset.get("when", {}).values():
        for key in [key for key in settings if look_up(file, key) is not None]:
            del settings[key]
    return merge(preset, file) | {"system": preset["system"]}
