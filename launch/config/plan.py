"""What a launcher starts from: a new run folder, or one that it resumes."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w

from ...agents.runtime.spec import Spec
from ...broker.errors import BadInput, suggest
from ..storage import checkpoints, sources
from ..storage.checkpoints import Checkpoint
from ..storage.files import read_toml, replacing
from ..storage.folder import PathLike, RunFolder
from . import edits, rules
from .options import (
    PLACES,
    Source,
    assign,
    build_topology,
    given_options,
    name_of,
    on_device,
    preset_of,
)
from .topology import Topology


@dataclass
class Plan:
    folder: RunFolder
    topology: Topology
    checkpoint: Checkpoint
    source: str | None
    """The system or file of a new run."""
    notes: list[str] = field(default_factory=list)
    first_slot: int = 0
    """Where its learners begin among the GPUs, as runs that share a machine must not overlap."""

    @classmethod
    def new(cls, source: Source, out: PathLike | None = None, **options: Any) -> Plan:
        topology, home = build_topology(source, **options)
        rules.refuse_ignored(
            rules.ignored(topology.tables(), preset_of(source, options.get("preset")))
        )
        return cls.create(topology, home, source, out)

    @classmethod
    def create(cls, topology: Topology, home: Path, source: Source, out: PathLike | None) -> Plan:
        folder = RunFolder.create(out, topology.title)
        try:
            plan = cls(
                folder, topology, Checkpoint(_specs(topology, home, folder)), name_of(source)
            )
            plan._point_at_stored_code()
            plan.save()
        except BaseException:
            folder.discard()
            raise
        return plan

    @classmethod
    def resume(
        cls,
        run: PathLike,
        device: str | None = None,
        reread: bool = True,
        first_slot: int = 0,
        **options: Any,
    ) -> Plan:
        """The `options` are a budget, and where to run. `on="local"` runs every agent here."""
        folder, options = RunFolder.open(run), given_options(options)
        with folder.lock():
            tables = read_toml(folder.config)
            if "on" in options:
                tables.pop("machines", None)
            for name in PLACES.keys() & options.keys():
                assign(tables, PLACES[name], options.pop(name))
            if budget := options:
                _check_not_lower(budget, tables.get("budget", {}))
                tables["budget"] = budget
            topology = Topology.from_tables(tables)
            checkpoint = checkpoints.load_latest(folder.checkpoints)
            rules.check_failing_alone(tables)
            edits.check(folder, topology, checkpoint.specs)
            topology = on_device(topology, device) if device else topology
            specs, changed, founders = {}, {}, topology.roles()
            for name, spec in checkpoint.specs.items():
                spec, files = sources.reread(spec, folder.code) if reread else (spec, [])
                specs[name] = spec.model_copy(update=_placing(spec, founders, topology, device))
                changed |= dict.fromkeys(files)
        notes = [f"{file} has changed, and its new version is used" for file in changed]
        return cls(folder, topology, replace(checkpoint, specs=specs), None, notes, first_slot)

    def check(self) -> None:
        """Loads each class here, so that bad input shows before a job is queued, and saves."""
        checked, declared = {}, set()
        for spec in {spec.role: spec for spec in self.checkpoint.specs.values()}.values():
            try:
                keys, checked[spec.role] = spec.inspect(self.folder.code)
            except BadInput as error:
                raise BadInput(f"{spec.name}: {error}") from None
            declared |= keys
        if not self.checkpoint.states:
            self.complete(checked, declared)
        self.save()

    def save(self) -> None:
        self.write_config()
        checkpoints.save(self.checkpoint, self.folder.checkpoints, 0)

    def complete(self, checked: dict[str, dict[str, Any]], declared: set[str]) -> None:
        """Adds the defaults, which only the agents' classes know, to the settings."""
        for section in (
            {key for key, table in self.topology.shared.items() if table} - declared - {"links"}
        ):
            choices = sorted(declared | Topology.model_fields.keys())
            raise BadInput(f"no agent has the settings [{section}]. {suggest(section, choices)}")
        self.topology.links(declared)
        tables = self.topology.tables()
        for role, settings in checked.items():
            own = tables["agents"][role]["settings"]
            for key, value in settings.items():
                if key not in self.topology.shared:
                    own[key] = value
                elif key not in own:
                    tables[key] = tables[key] | value
        self.topology = Topology.from_tables(tables)

    def occasion(self) -> str | None:
        """Which agents get `on_resume` when they start from `checkpoint`, if any do."""
        if not self.checkpoint.states or self.checkpoint.budget == self.topology.budget.model_dump(
            exclude_none=True
        ):
            return None
        return "resume" if self.checkpoint.quiet else "resume-finished"

    def write_config(self) -> None:
        edits.record(self.folder, self.topology)
        with replacing(self.folder.config, durable=True) as file:
            tomli_w.dump(self.topology.tables(), file)

    def _point_at_stored_code(self) -> None:
        """So that `agentctl up config.toml` repeats the run after the originals have changed."""
        tables, packages = self.topology.tables(), {}
        listed = {Path(path).name for path in self.topology.code}
        for spec in self.checkpoint.specs.values():
            stored = f"{self.folder.code.name}/{spec.bundle}"
            in_file = spec.target.startswith("/")
            packages |= {n: f"{stored}/{n}" for n in spec.origins if n in listed or not in_file}
            if in_file:
                tables["agents"][spec.role]["class"] = f"{stored}/{spec.class_name}"
        self.topology = Topology.from_tables(tables | {"code": list(packages.values())})


def _specs(topology: Topology, home: Path, folder: RunFolder) -> dict[str, Spec]:
    packages = [home / path for path in topology.code]
    fields = {
        role: entry.for_spec() | sources.gather(entry.target, home, packages, folder.code)
        for role, entry in topology.agents.items()
    }
    shared = topology.model_dump(mode="json", include=set(topology.shared))
    return {
        name: Spec(name=name, role=role, offered=shared, **fields[role])
        for name, role in topology.roles().items()
    }


def _placing(
    spec: Spec, founders: dict[str, str], topology: Topology, device: str | None
) -> dict[str, Any]:
    """What a resumed agent takes from the config. One that was added may have its own."""
    if founders.get(spec.name) != spec.role:
        return {"device": spec.device and (device or spec.device)}
    entry = topology.agents[spec.role]
    on_failure = entry.on_failure or "rewind"
    return {"device": entry.device, "threads": entry.threads, "on_failure": on_failure}


def _check_not_lower(budget: dict[str, float], before: dict[str, float]) -> None:
    for name in budget.keys() & before.keys():
        if budget[name] < before[name]:
            raise BadInput(f"--{name} is the new total, and this run's is already {before[name]}")
