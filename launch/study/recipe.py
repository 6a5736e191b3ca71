"""What the seeds of one combination share. It is read once, so edits cannot affect it."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...broker.errors import BadInput
from ..config import rules
from ..config.changes import PLACEMENT, Flat, comparable, differences, flatten
from ..config.options import build_topology, preset_of, read_file
from ..config.plan import Plan
from ..config.systems import communicating_policy, system_of
from ..config.topology import Topology
from ..storage import sources
from ..storage.checkpoints import Checkpoint
from ..storage.files import read_toml
from ..storage.folder import RunFolder
from .grid import Trial

type Files = dict[str, bytes]
type Digests = dict[str, dict[str, str]]
"""For each bundle, the digest of each of its files."""


class Inputs(NamedTuple):
    """All that the user gave besides options. It holds nothing that a release could change."""

    settings: Flat
    """The topology file's own."""
    bundles: Digests

    def changes_to(self, now: Inputs) -> list[str]:
        old, new = ({*(f for b in x.bundles.values() for f in b.items())} for x in (self, now))
        lines = differences(self.settings, now.settings)
        had, has = ({name for name, _ in files} for files in (old, new))
        for name in sorted({name for name, _ in old ^ new}):
            news = "is new" if name not in had else "has changed" if name in has else "is gone"
            lines.append(f"{name} {news}")
        return lines


@dataclass
class Recipe:
    topology: Topology
    checkpoint: Checkpoint
    bundles: dict[str, Files]
    inputs: Inputs
    ignored: rules.Reasons
    has_preset: bool

    @classmethod
    def read(cls, trial: Trial, known: dict[str, Files]) -> Recipe:
        """Checks it too. Recipes share the bundles in `known`, which may be large."""
        options, source = trial.options, trial.options["source"]
        file, (topology, home) = read_file(source), build_topology(**options)
        ignored = rules.ignored(topology.tables(), preset_of(source, options.get("preset")))
        with tempfile.TemporaryDirectory() as out:
            plan = Plan.create(topology, home, source, out)
            bundles = {n: known.setdefault(n, f) for n, f in _bundles(plan.folder).items()}
            plan.check()
        if trial.links and not communicating_policy(topology.tables()):
            raise BadInput("--eval-loss and --eval-delay are for agents that talk as they play")
        if topology.machines.remote:
            raise BadInput("a sweep cannot wait for machines to join each run: use --on slurm")
        overridden = flatten(options["set"])
        own = {key: value for key, value in _settings(file).items() if key not in overridden}
        has_preset = not file or (bool(system_of(file)) and file.get("preset") != "none")
        inputs = Inputs(own, _digests(bundles))
        return cls(plan.topology, plan.checkpoint, bundles, inputs, ignored, has_preset)

    @property
    def learners(self) -> int:
        return sum(bool(spec.device) for spec in self.checkpoint.specs.values())

    @property
    def cores(self) -> int:
        """How many a run can keep busy."""
        busy = sum(spec.threads for spec in self.checkpoint.specs.values() if spec.device)
        return 1 if self.topology.run.on == "inline" else max(busy, 1)

    def create(self, out: Path, seed: int) -> None:
        folder = RunFolder.create(out, self.topology.system)
        for files in self.bundles.values():
            sources.store(files, folder.code)
        Plan(folder, self.topology.model_copy(update={"seed": seed}), self.checkpoint, None).save()

    def move(self, folder: RunFolder) -> None:
        """Gives a run that was begun earlier the current `--on`, machines and devices."""
        plan = Plan.resume(folder.path, reread=False)
        tables, today = plan.topology.tables(), self.topology.tables()
        tables |= {"machines": today["machines"], "slurm": today["slurm"]}
        tables["run"]["on"] = today["run"]["on"]
        for role in tables["agents"].keys() & today["agents"].keys():
            tables["agents"][role]["device"] = today["agents"][role].get("device")
        plan.topology = Topology.from_tables(tables)
        plan.write_config()

    def changes_since(self, run: RunFolder) -> list[str]:
        """For a sweep of format 1, which recorded no inputs.

        A run's config.toml does not tell the user's values from a preset's. So where there is a
        preset, only the keys that the file has today are compared.
        """
        old, new = _settings(read_toml(run.config)), _settings(self.topology.tables())
        keys = set(self.inputs.settings) if self.has_preset else {*self.inputs.settings, *old}
        old, new = ({k: v for k, v in x.items() if k in keys} for x in (old, new))
        return Inputs(old, _digests(_bundles(run))).changes_to(self.inputs._replace(settings=new))


def _settings(tables: dict[str, Any]) -> Flat:
    """Without paths, as a project may move. Its files are compared separately."""
    flat = comparable(tables, without=(*PLACEMENT, "seed", "code"))
    classes = [key for key in flat if key.split(".")[::2] == ["agents", "class"]]
    return flat | {key: str(flat[key]).rpartition("/")[2] for key in classes}


def _bundles(run: RunFolder) -> dict[str, Files]:
    names = (path.name for path in run.code.glob("[!.]*/"))
    return {name: sources.stored_files(run.code, name) for name in sorted(names)}


def _digests(bundles: dict[str, Files]) -> Digests:
    return {
        bundle: {name: hashlib.sha256(data).hexdigest()[:16] for name, data in files.items()}
        for bundle, files in bundles.items()
    }
