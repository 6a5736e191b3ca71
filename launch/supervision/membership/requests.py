"""The agents that an `add`, a `remove`, a `scale` or an agent's `spawn` asks for."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from ....agents.runtime.spec import Spec
from ....agents.settings import merge, parse
from ....agents.source import given
from ....broker import CodecError, decode
from ....broker.errors import BadInput, suggest
from ....broker.protocol.envelopes import check_name, name_order
from ....broker.protocol.frames import control
from ....broker.protocol.frames.broker import Wanted
from ...config.options import read_settings
from ...config.plan import Plan
from ...config.presets import built_in_entries
from ...config.systems import named
from ...config.topology import MAX_AGENTS, check_device, check_target, look_up
from ...storage import sources

type Specs = dict[str, Spec]


class Change(NamedTuple):
    added: Specs
    removed: list[str]


def asked_by(command: control.Change, specs: Specs, plan: Plan) -> Change:
    """`specs` are those of the run's agents now. It stores a new class's source too."""
    match command:
        case control.Add():
            change = Change({command.name: _added(command, specs, plan)}, [])
        case control.Remove(pattern):
            change = Change({}, _removed(pattern, specs, plan))
        case control.Scale(counts):
            change = _scaled(counts, specs, plan)
        case _:
            raise BadInput("unknown command")
    if len(specs) + len(change.added) - len(change.removed) > MAX_AGENTS:
        raise BadInput(f"a run has at most {MAX_AGENTS:,} agents")
    return change


def spawned(wanted: Wanted, parent: Spec, specs: Specs, plan: Plan) -> Spec:
    """The request may come from another machine, so it can name only the parent's own code."""
    try:
        target, settings = decode(wanted.content)
    except (CodecError, TypeError, ValueError) as error:
        raise BadInput(f"its request is damaged: {error}") from None
    source, own = (check_target(x).rpartition(":")[0] for x in (str(target), parent.target))
    packages = {own.partition(".")[0], "agentctl", *(Path(name).stem for name in parent.origins)}
    is_own = source == own or (not source.endswith(".py") and source.partition(".")[0] in packages)
    if not is_own and target not in given.classes:
        raise BadInput(f"{target} is not part of the code of {parent.name}")
    if len(specs) >= MAX_AGENTS:
        raise BadInput(f"a run has at most {MAX_AGENTS:,} agents")
    inherited = parent.model_dump(include={"bundle", "origins", "device", "threads", "on_failure"})
    fields = inherited | _of_its_entry(wanted.name, specs, plan)
    return parse(Spec, fields | {"target": target, "settings": settings})


def _added(command: control.Add, specs: Specs, plan: Plan) -> Spec:
    fields, home = _of_its_entry(command.name, specs, plan), Path(command.home)
    listed = {Path(path).name for path in plan.topology.code}
    packages = {Path(p) for own in specs.values() for n, p in own.origins.items() if n in listed}
    fields |= sources.gather(check_target(command.target), home, sorted(packages), plan.folder.code)
    fields |= {key: value for key, value in command.options.items() if value is not None}
    if device := fields.get("device"):
        check_device(device)
    return parse(Spec, fields | {"settings": read_settings(command.assignments)})


def _of_its_entry(name: str, specs: Specs, plan: Plan) -> dict[str, Any]:
    """`worker-9` takes after the entry `worker`, if there is one."""
    if check_name(name) in specs:
        raise BadInput(f"there is already an agent named {name}. To replace it, use swap")
    topology, role = plan.topology, re.sub(r"-\d+$", "", name)
    _check_free(name, role, plan)
    shared = topology.model_dump(mode="json", include=set(topology.shared))
    if not (entry := topology.agents.get(role)):
        return {"name": name, "role": name, "offered": shared}
    own = entry.for_spec()
    return own | {"name": name, "role": role, "offered": merge(shared, own.pop("settings"))}


def _removed(pattern: str, specs: Specs, plan: Plan) -> list[str]:
    if not (names := [name for name in specs if fnmatchcase(name, pattern)]):
        raise BadInput(f"no agent matches {pattern}. {suggest(pattern, specs)}")
    if len(names) == len(specs):
        raise BadInput("that would leave no agent. To stop the run, use down")
    for name in names:
        _check_free(name, specs[name].role, plan)
    return names


def _check_free(name: str, role: str, plan: Plan) -> None:
    if (system := named(plan.topology.system)) and role in built_in_entries(system):
        ways = "".join(f". Use: agentctl scale --{option} N" for option in system.scales)
        raise BadInput(f"{system.name} waits for each {role}, so {name} cannot come or go{ways}")


def _scaled(counts: dict[str, int], specs: Specs, plan: Plan) -> Change:
    """Those with the highest numbers go, and a new one is like the first of its entry."""
    system, change = named(plan.topology.system), Change({}, [])
    scales = system.scales if system else {}
    for key, count in counts.items():
        if scale := scales.get(key):
            tables = plan.topology.tables()
            if fixed := next((key for key in scale.unless if look_up(tables, key)), None):
                raise BadInput(f"{fixed} names agents by their numbers, so this run cannot scale")
        elif key not in plan.topology.agents:
            choices = [*scales, *plan.topology.agents]
            raise BadInput(f"this run has no {key} to scale. {suggest(key, choices)}")
        else:
            _check_free(key, key, plan)
        for role in scale.entries if scale else [key]:
            own = [spec for spec in specs.values() if spec.role == role]
            if not own or not 0 < count <= MAX_AGENTS:
                raise BadInput(
                    f"{role} must have from 1 to {MAX_AGENTS:,} agents, before and after"
                )
            free = (n for k in range(1, 2 * MAX_AGENTS) if (n := f"{role}-{k}") not in specs)
            for _, name in zip(range(count - len(own)), free, strict=False):
                change.added[name] = own[0].model_copy(update={"name": name, "host": None})
            change.removed.extend(sorted((spec.name for spec in own), key=name_order)[count:])
    return change
