"""What a sweep is to run: from the command line or a study file to a list of trials."""

import hashlib
import itertools
import json
import math
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from ...agents import Budget
from ...agents.settings import Section, merge, parse
from ...broker.errors import BadInput, suggest
from ..config.changes import comparable, flatten
from ..config.options import given_options, read_assignments, read_value
from ..config.systems import default_name
from ..storage.files import read_toml

MAX_RUNS = 10_000
_PLACES = ("on", "device", "slurm.*")


class Part(Section):
    """One grid. Any other key is an option of `up`."""

    model_config = ConfigDict(extra="allow")

    source: str = Field(default_factory=default_name)
    seeds: PositiveInt = 5
    seed: NonNegativeInt = 1
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    set: dict[str, Any] = Field(default_factory=dict)
    eval_loss: list[Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=list)
    eval_delay: list[Annotated[int, Field(ge=0, le=100)]] = Field(default_factory=list)
    reach: float | None = None


class Trial(NamedTuple):
    """One run."""

    part: str
    varied: dict[str, Any]
    options: dict[str, Any]
    """For `Plan.new`."""
    folder: str
    links: list[dict[str, float]]
    """The links to score its policy over."""
    reach: float | None

    @property
    def cell(self) -> str:
        """The folder of its combination, which the other seeds share."""
        return self.folder.rpartition("/")[0]


class Study(NamedTuple):
    trials: list[Trial]
    labels: dict[str, str]
    """The words to show for a varied `key=value`, or for a logged key."""


def read_study(source: str, typed: dict[str, Any]) -> Study:
    """What was `typed` as options overrides a study file."""
    typed = given_options(typed)
    typed["set"] = read_assignments(typed.get("set", ()))
    typed["vary"] = dict(map(_read_choices, typed.get("vary", ())))
    typed |= {key: _split(typed[key]) for key in ("eval_loss", "eval_delay") if key in typed}
    tables = read_toml(Path(source)) if Path(source).is_file() else {}
    try:
        labels = _labels(tables.pop("labels", {})) if "sweep" in tables else {}
        parts = _parts(tables, Path(source)) if "sweep" in tables else {"": {"source": source}}
        trials = []
        for name, table in parts.items():
            if typed.keys() & Budget._fields:
                table = {key: value for key, value in table.items() if key not in Budget._fields}
            trials += _trials(name, parse(Part, merge(table, typed)), MAX_RUNS - len(trials))
        _check_labels(labels, trials)
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    folders: dict[str, str] = {}  # Parts that ask for the same run share it.
    ends = [trial.cell[-8:] + str(trial.options["seed"]) for trial in trials]
    ending = zip(trials, ends, strict=True)
    shared = [trial._replace(folder=folders.setdefault(end, trial.folder)) for trial, end in ending]
    return Study(shared, labels)


def label(varied: dict[str, Any], labels: dict[str, str] | None = None) -> str:
    words = [f"{key}={spell(value)}" for key, value in varied.items()]
    named = [(labels or {}).get(word, word) for word in words]
    return (" " if named == words else ", ").join(named)


def spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _parts(tables: dict[str, Any], file: Path) -> dict[str, dict[str, Any]]:
    common = tables.pop("sweep")
    parts = tables.pop("part", {"": {}})
    is_tables = isinstance(parts, dict) and all(
        isinstance(t, dict) for t in [common, *parts.values()]
    )
    if tables or not is_tables:
        found = f", not {next(iter(tables))}" if tables else ""
        raise BadInput(f"a study has the tables [sweep], [part.NAME] and [labels]{found}")
    parts = {name: merge(common, table) for name, table in parts.items()}
    for table in parts.values():
        if str(table.get("source")).endswith(".toml"):
            table["source"] = str(file.parent / table["source"])
        for key in ("set", "vary"):
            if isinstance(table.get(key), dict):
                table[key] = flatten(table[key])  # TOML nests `env.size = 10`.
    return parts


def _labels(table: Any) -> dict[str, str]:
    if not isinstance(table, dict) or not all(isinstance(x, str) for x in flatten(table).values()):
        raise BadInput('[labels] holds text, as in "comm=none" = "No talk"')
    return flatten(table)


def _check_labels(labels: dict[str, str], trials: list[Trial]) -> None:
    known = {label({key: value}): None for trial in trials for key, value in trial.varied.items()}
    for word in labels:
        if "=" in word and word not in known:
            raise BadInput(f"the label for {word} names nothing varied. {suggest(word, known)}")


def _trials(name: str, part: Part, room: int) -> list[Trial]:
    if part.seeds * math.prod(map(len, part.vary.values())) > room:
        raise BadInput(f"a sweep has at most {MAX_RUNS:,} runs")
    if "seed" in part.vary:
        raise BadInput("choose the seeds with --seeds and --seed, not with --vary")
    for key in comparable(part.vary).keys() - comparable(part.vary, _PLACES).keys():
        raise BadInput(f"--vary {key} would give the same run: where it is run is no part of it")
    axes = {key: values for key in ("loss", "delay") if (values := getattr(part, f"eval_{key}"))}
    links, trials = _combinations(axes) if axes else [], []
    for varied in _combinations(part.vary):
        options = (part.model_extra or {}) | {k: v for k, v in varied.items() if "." not in k}
        options |= {"set": part.set | {k: v for k, v in varied.items() if "." in k}}
        options = json.loads(json.dumps(options | {"source": part.source}, default=str))
        folder = _folder_name(varied, options)
        for seed in range(part.seed, part.seed + part.seeds):
            own = options | {"seed": seed}
            trials.append(Trial(name, varied, own, f"{folder}/seed-{seed}", links, part.reach))
    return trials


def _combinations(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    distinct = [{spell(value): value for value in values}.values() for values in axes.values()]
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*distinct)]


def _folder_name(varied: dict[str, Any], options: dict[str, Any]) -> str:
    """It ignores where the run takes place, so that a sweep can go on elsewhere."""
    what = {key: value for key, value in options.items() if key not in ("on", "device")}
    what["set"] = {k: v for k, v in options["set"].items() if not k.startswith("slurm.")}
    digest = hashlib.sha256(json.dumps(what, sort_keys=True).encode()).hexdigest()[:8]
    words = re.sub(r"[^\w.=]+", "-", label(varied), flags=re.ASCII).strip("-.=")
    return f"{words[:80] or 'run'}-{digest}"


def _read_choices(text: str) -> tuple[str, list[Any]]:
    key, equals, values = text.partition("=")
    if not (equals and key.strip() and values.strip()):
        raise BadInput(f"--vary needs key=a,b, not {text!r}")
    return key.strip(), _split(values)


def _split(text: str) -> list[Any]:
    """As a TOML array, so that a value may be a list, or else at each comma."""
    values = read_value(f"[{text}]")
    return values if isinstance(values, list) else list(map(read_value, text.split(",")))
