"""`sweep.json`: a sweep's trials, and what each combination was run with."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ...agents.settings import Section, parse
from ...agents.source.paths import inside
from ...broker.errors import BadInput
from ..storage.files import read_json, write_json
from .grid import Trial

MANIFEST = "sweep.json"
FORMAT = 2


class Record(Section):
    settings: dict[str, Any]
    bundles: list[str]


class Manifest(Section):
    format: Literal[1, 2] = FORMAT
    trials: list[Trial] = Field(default_factory=list)
    labels: dict[str, str] = Field(default_factory=dict)
    inputs: dict[str, Record] = Field(default_factory=dict)
    """By combination. Format 1 has none, and gets them when its sweep next goes on."""
    bundles: dict[str, dict[str, str]] = Field(default_factory=dict)
    """The digest of each file in each bundle."""

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        found = read_json(path := inside(folder, MANIFEST))
        try:
            if not isinstance(found, dict) or not found.keys() >= {"format", "trials"}:
                raise BadInput("it lists no trials")
            manifest = parse(cls, found)
        except BadInput as error:
            raise BadInput(f"{path} is damaged, or from a newer agentctl: {error}") from None
        for trial in manifest.trials:
            inside(folder, trial.folder)
        return manifest

    def write(self, folder: Path) -> None:
        trials = [trial._asdict() for trial in self.trials]
        write_json(folder / MANIFEST, self.model_dump(exclude={"trials"}) | {"trials": trials})
