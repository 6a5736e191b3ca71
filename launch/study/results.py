"""The results of a folder's runs, grouped by their settings, with intervals over the seeds."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...agents.source.paths import inside
from ...broker.errors import BadInput
from ..config.changes import PLACEMENT, comparable, differences
from ..config.systems import System, nearest_first, title_of
from ..storage.files import read_toml
from ..storage.folder import RunFolder
from ..storage.listing import read_summary
from ..storage.metrics import FACTS, Columns, columns_for
from .grid import label
from .logged import Curve, Logged
from .manifest import MANIFEST, Manifest
from .scoring import Links, scored

CONFIDENCE = 0.95
BOOTSTRAP: dict[str, Any] = {"method": "percentile", "confidence_level": CONFIDENCE}
BOOTSTRAP |= {"n_resamples": 2000, "batch": 200, "rng": 0}


class Estimate(NamedTuple):
    """A mean over seeds, and its bootstrap interval. With one seed that is NaN."""

    mean: Any
    low: Any
    high: Any
    seeds: int


def estimate(values: Any) -> Estimate:
    """`values` has the seeds on its first axis."""
    from scipy import stats

    values = np.asarray(values, float)
    mean = values.mean(axis=0)
    if len(values) < 2:
        return Estimate(mean, mean * np.nan, mean * np.nan, len(values))
    result = stats.bootstrap((values,), np.mean, axis=0, **BOOTSTRAP)
    return Estimate(mean, *result.confidence_interval, len(values))


@dataclass
class Result:
    """One run, even if it failed, is damaged or has not started."""

    folder: RunFolder
    name: str
    seed: int | None = None
    reach: float | None = None
    links: Links = field(default_factory=list)
    summary: dict[str, Any] = field(init=False)
    config: dict[str, Any] = field(init=False, default_factory=dict)
    logged: Logged = field(init=False, default_factory=Logged)
    over_links: list[dict[str, Any]] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        self.summary = {"status": "not started", "seed": self.seed}
        self.summary |= {"agents": {}, "events": [], "messages": {}}
        try:
            self._read(self.folder)
        except BadInput as error:  # The other runs are still worth their report.
            self.summary |= {"status": "damaged", "error": str(error)}

    @cached_property
    def curve(self) -> Curve:
        """The score against the steps, as the mean over the agents that log both."""
        return self.logged.mean_curve("steps", "score")

    @cached_property
    def by_agent(self) -> dict[str, Any]:
        """The last value of all that each agent logged, as `agent.key`."""
        agents = self.summary["agents"].items()
        return {f"{n}.{k}": v for n, row in agents for k, v in row.items() if k not in FACTS}

    @cached_property
    def numbers(self) -> dict[str, float | None]:
        """Each number's mean over the agents that logged it: None if one of them logged None."""
        found = defaultdict(list)
        for key, value in self.by_agent.items():
            if value is None or type(value) in (int, float):
                found[key.partition(".")[2]].append(value)
        means = {key: None if None in xs else sum(xs) / len(xs) for key, xs in found.items()}
        if self.reach is not None:
            reached = self.curve[0, self.curve[1] >= self.reach]
            means["steps_to_reach"] = float(reached[0]) if len(reached) else None
        return means

    def count(self, kind: str) -> int:
        return sum(event["kind"] == kind for event in self.summary["events"])

    def _read(self, folder: RunFolder) -> None:
        for path in (folder.format, folder.config, folder.summary, folder.metrics):
            inside(folder.path, path)
        if folder.config.exists():
            self.config = read_toml(folder.config)
        if folder.summary.exists():
            RunFolder.open(folder.path)
            self.summary |= read_summary(folder)
            if self.summary["status"] == "running" and not folder.is_live():
                self.summary["status"] = "killed"
            self.logged = Logged(folder.metrics)
            self.over_links = [row for row in scored(folder) if row["links"] in self.links]


@dataclass
class Cell:
    """The runs that differ only in their seed."""

    varied: dict[str, Any]
    results: list[Result] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return label(self.varied, self.labels) or title_of(self.results[0].config)

    @property
    def counted(self) -> list[Result]:
        """Those that enter the means. A lone run does, even if it has not finished."""
        lone = len(self.results) == 1 and self.results[0].seed is None
        return [r for r in self.results if lone or r.summary["status"] == "finished"]

    def disagreements(self) -> list[str]:
        """The settings in which its finished runs differ. A key that only some have is left out."""
        configs = [comparable(r.config, (*PLACEMENT, "seed")) for r in self.counted]
        return [
            key
            for key, value in (configs[0].items() if configs else ())
            if any(differences({key: value}, {key: c.get(key, value)}) for c in configs[1:])
        ]

    def values(self, key: str) -> list[float]:
        return [x for result in self.counted if (x := result.numbers.get(key)) is not None]

    def estimate(self, key: str) -> Estimate | None:
        return estimate(values) if (values := self.values(key)) else None


@dataclass
class Part:
    name: str
    cells: list[Cell]
    labels: dict[str, str] = field(default_factory=dict)
    """The study file's words for a `key=value`, or for a logged key."""

    @property
    def is_one_run(self) -> bool:
        return len(self.results) == 1

    @cached_property
    def logged_keys(self) -> list[str]:
        return list(dict.fromkeys(key for result in self.results for key in result.logged.keys))

    @property
    def results(self) -> list[Result]:
        return [result for cell in self.cells for result in cell.results]

    @cached_property
    def systems(self) -> list[System]:
        """Where to look for units and figures, beginning with the runs' own system."""
        return nearest_first(next((result.config for result in self.results if result.config), {}))

    @cached_property
    def columns(self) -> Columns:
        """The numbers to show, each with its title and format: the score first."""
        numbers = [result.numbers for result in self.results]
        columns = {"score": ("score", "")} | columns_for(chain(*numbers), self._chosen)
        if (reach := self.results[0].reach) is not None:
            columns["steps_to_reach"] = (f"steps to {reach:g}", ",")

        def is_shown(key: str) -> bool:
            return any(key in own if key == "score" else own.get(key) for own in numbers)

        return {key: column for key, column in columns.items() if is_shown(key)}

    def column(self, key: str) -> tuple[str, str]:
        """The title and format of any logged key."""
        return self.columns.get(key) or self._chosen.get(key) or (key, "")

    @cached_property
    def _chosen(self) -> Columns:
        return {k: v for r in self.results for k, v in r.config.get("columns", {}).items()}


def collect(folder: Path) -> list[Part]:
    if not (folder / MANIFEST).exists():
        if not (folder / "format").exists():
            raise BadInput(f"{folder} is not the folder of a run or of a sweep")
        return [Part("", [Cell({}, [Result(RunFolder.open(folder), ".")])])]
    parts: defaultdict[str, dict[str, Cell]] = defaultdict(dict)
    manifest = Manifest.read(folder)
    for trial in manifest.trials:
        new = Cell(trial.varied, labels=manifest.labels)
        cell = parts[trial.part].setdefault(label(trial.varied), new)
        run = RunFolder(folder / trial.folder)
        cell.results.append(
            Result(run, trial.folder, trial.options["seed"], trial.reach, trial.links)
        )
    return [Part(name, list(cells.values()), manifest.labels) for name, cells in parts.items()]
