"""What the runs in a folder came to, grouped by their settings, with intervals over the seeds."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...broker.mistakes import BadInput
from ..files import read_json, read_toml
from ..folder import RunFolder
from ..metrics import FACTS, Columns, columns_for
from .grid import Trial, label
from .scoring import Links, scored

MANIFEST = "sweep.json"
CONFIDENCE = 0.95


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
    settings: dict[str, Any] = {"method": "percentile", "n_resamples": 2000, "batch": 200, "rng": 0}
    result = stats.bootstrap((values,), np.mean, axis=0, confidence_level=CONFIDENCE, **settings)
    return Estimate(mean, *result.confidence_interval, len(values))


@dataclass
class Result:
    """One run, whatever became of it."""

    folder: RunFolder
    name: str
    seed: int | None = None
    reach: float | None = None
    links: Links = field(default_factory=list)

    @cached_property
    def summary(self) -> dict[str, Any]:
        nothing = {"status": "not started", "agents": {}, "events": [], "messages": {}}
        if not self.folder.summary.exists():
            return nothing | {"seed": self.seed}
        try:
            RunFolder.open(self.folder.path)
            summary = nothing | read_json(self.folder.summary)
        except BadInput as error:
            return nothing | {"status": "damaged", "seed": self.seed, "error": str(error)}
        is_abandoned = summary["status"] == "running" and not self.folder.is_live()
        return summary | {"status": "killed"} if is_abandoned else summary

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_toml(self.folder.config) if self.folder.config.exists() else {}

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

    @cached_property
    def curve(self) -> np.ndarray:
        """[steps, score] by evaluation. Each is the mean over the agents that log both."""
        points = defaultdict(list)
        with suppress(FileNotFoundError), self.folder.metrics.open("rb") as lines:
            for line in lines:
                if b'"score"' in line and line.endswith(b"\n"):  # A live run's last may be cut.
                    row = _read_row(line, self.folder.metrics)
                    if all(type(row.get(key)) in (int, float) for key in ("steps", "score")):
                        points[row["agent"]].append((row["steps"], row["score"]))
        if not points:
            return np.zeros((2, 0))
        steps, scores = on_one_grid([np.array(own, float).T for own in points.values()])
        return np.stack([steps, scores.mean(axis=0)])

    @cached_property
    def over_links(self) -> list[dict[str, Any]]:
        return [row for row in scored(self.folder) if row["links"] in self.links]

    def count(self, kind: str) -> int:
        return sum(event["kind"] == kind for event in self.summary["events"])


@dataclass
class Cell:
    """The runs that differ only in their seed."""

    varied: dict[str, Any]
    results: list[Result] = field(default_factory=list)

    @property
    def label(self) -> str:
        return label(self.varied) or self.results[0].config.get("system", "run")

    @property
    def counted(self) -> list[Result]:
        """Those that enter the means. A lone run does, even if it has not finished."""
        lone = len(self.results) == 1 and self.results[0].seed is None
        return [r for r in self.results if lone or r.summary["status"] == "finished"]

    def estimate(self, key: str) -> Estimate | None:
        values = [x for result in self.counted if (x := result.numbers.get(key)) is not None]
        return estimate(values) if values else None


@dataclass
class Part:
    name: str
    cells: list[Cell]

    @property
    def results(self) -> list[Result]:
        return [result for cell in self.cells for result in cell.results]

    @cached_property
    def columns(self) -> Columns:
        """The numbers to show, each with its title and format: the score first."""
        numbers = [result.numbers for result in self.results]
        chosen = {k: v for r in self.results for k, v in r.config.get("columns", {}).items()}
        columns = {"score": ("score", "")} | columns_for(chain(*numbers), chosen)
        if (reach := self.results[0].reach) is not None:
            columns["steps_to_reach"] = (f"steps to {reach:g}", ",")

        def is_shown(key: str) -> bool:
            return any(key in own if key == "score" else own.get(key) for own in numbers)

        return {key: column for key, column in columns.items() if is_shown(key)}


def on_one_grid(curves: list[np.ndarray], most: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """The steps that every curve covers, and each curve's scores there, [curves, steps]."""
    curves = [curve[:, curve[0].argsort(kind="stable")] for curve in curves]
    steps = np.unique(np.concatenate([curve[0] for curve in curves]))
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    steps = steps[(steps >= min(first, last)) & (steps <= last)]
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, most).round().astype(int))]
    return steps, np.stack([np.interp(steps, *curve) for curve in curves])


def read_trials(folder: Path) -> list[Trial]:
    match read_json(folder / MANIFEST):
        case {"format": 1, "trials": list(rows)}:
            with suppress(TypeError):
                return [Trial(**row) for row in rows]
    raise BadInput(f"{folder / MANIFEST} is damaged, or from a newer agentctl")


def collect(folder: Path) -> list[Part]:
    if not (folder / MANIFEST).exists():
        if not (folder / "format").exists():
            raise BadInput(f"{folder} is not the folder of a run or of a sweep")
        return [Part("", [Cell({}, [Result(RunFolder.open(folder), ".")])])]
    parts: defaultdict[str, dict[str, Cell]] = defaultdict(dict)
    for trial in read_trials(folder):
        cell = parts[trial.part].setdefault(label(trial.varied), Cell(trial.varied))
        run = RunFolder(folder / trial.folder)
        cell.results.append(
            Result(run, trial.folder, trial.options["seed"], trial.reach, trial.links)
        )
    return [Part(name, list(cells.values())) for name, cells in parts.items()]


def _read_row(line: bytes, path: Path) -> dict[str, Any]:
    try:
        return json.loads(line)
    except ValueError as error:
        raise BadInput(f"{path} is damaged: {error}") from None
