"""Finding the edits to a run's config.toml that `resume` could not honour.

Agents come back with the state that their old settings made, so a new value might be used by one
part of an agent and not by another.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ...agents.runtime.spec import Spec
from ...broker.errors import BadInput
from ..storage.files import read_json, write_json
from ..storage.folder import RunFolder
from .changes import PLACEMENT, Flat, as_list, comparable, differences
from .topology import Topology

_EDITABLE = (*PLACEMENT, "system", "budget.*", "run.*", "columns.*", "agents.*.threads")
_EDITABLE += ("agents.*.on_failure",)
_RECORD = "settings.json"


def record(folder: RunFolder, topology: Topology) -> None:
    write_json(folder.checkpoints / _RECORD, _fixed(topology.tables()))


def check(folder: RunFolder, topology: Topology, specs: dict[str, Spec]) -> None:
    now, before = _fixed(topology.tables()), _read(folder.checkpoints / _RECORD)
    if before:
        changes = differences(before, now)
    else:
        changes = differences(now | _deduce(folder, now, specs), now)
        if (roles := topology.roles()) != (had := {name: s.role for name, s in specs.items()}):
            changes += differences({"the list of agents": [*had]}, {"the list of agents": [*roles]})
    if changes:
        raise BadInput(
            f"{folder}/config.toml has edits that a run cannot take up once it has begun:"
            f"{as_list(changes)}\nUndo them, or start a new run: agentctl up {folder}/config.toml"
        )


def _fixed(tables: dict[str, Any]) -> Flat:
    return comparable(tables, without=_EDITABLE)


def _deduce(folder: RunFolder, now: Flat, specs: dict[str, Spec]) -> Flat:
    """What a folder with no record, such as one of format 1, shows of the settings in use."""
    if not (summary := _read(folder.summary)):
        return {}
    swaps = (event for event in summary.get("events", ()) if event["kind"] == "swap")
    swapped = {name for event in swaps for name in event["agents"]}
    known, shared = {"seed": summary.get("seed", now["seed"])}, {}
    for spec in {spec.role: spec for spec in specs.values() if spec.name not in swapped}.values():
        entry = f"agents.{spec.role}"
        if str(now.get(f"{entry}.class")).rpartition("/")[2] != spec.class_name:
            known[f"{entry}.class"] = spec.class_name
        if spec.bundle and spec.bundle not in str(now):
            continue  # Its code was read again, and may have other defaults than were written.
        with suppress(BadInput):  # Its libraries may be on another machine only.
            _, settings = spec.inspect(folder.code)
            sections = spec.offered.keys() - spec.settings.keys()
            own = {key: value for key, value in settings.items() if key not in spec.offered}
            known |= _fixed({entry: {"settings": own}})
            for key, value in _fixed({k: v for k, v in settings.items() if k in sections}).items():
                shared.setdefault(key, []).append(value)
    # Classes may have different defaults for one section, and config.toml holds one of them.
    known |= {key: values[0] for key, values in shared.items() if now.get(key) not in values}
    return {key: value for key, value in known.items() if key in now}


def _read(path: Path) -> dict[str, Any]:
    with suppress(BadInput):
        if isinstance(found := read_json(path), dict):
            return found
    return {}
