"""Every agent's state and every message in flight at one moment, and the file that holds one."""

import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...agents.runtime.spec import Spec
from ...agents.settings import parse
from ...broker import CodecError, decode, encode
from ...broker.errors import BadInput
from ...broker.routing.journal import segments
from .files import replacing
from .folder import RunFolder

_HEADER = "cut"  # The entry has this name in every format.


@dataclass(frozen=True)
class Checkpoint:
    """Everything needed to go on. With no `states`, it is the start of the run."""

    specs: dict[str, Spec]
    states: dict[str, bytes] = field(default_factory=dict)
    fresh: frozenset[str] = frozenset()
    """Agents that were swapped here with `--fresh`."""
    swapped: frozenset[str] = frozenset()
    """Agents whose state here is that of the class before."""
    set_aside: list[tuple[str, int, str]] = field(default_factory=list)
    """Messages from outside that are not delivered again: the sender, the number and the reason."""
    given_up_on: list[tuple[str, int]] = field(default_factory=list)
    """Messages from outside on which an agent was stuck when a stop gave up."""
    broker: bytes = b""
    segment: int = 0
    """The first part of the journal that the checkpoint does not include."""
    quiet: bool = False
    budget: dict[str, float] = field(default_factory=dict)
    recorded: dict[str, Any] = field(default_factory=dict)

    @property
    def run_seconds(self) -> float:
        return self.recorded.get("run_seconds", 0.0)


def save(checkpoint: Checkpoint, folder: Path, oldest_segment: int) -> None:
    """Writes a zip file, then prunes what it supersedes."""
    earlier = _files(folder)
    path = folder / f"{int(earlier[-1].stem) + 1 if earlier else 0:06}.zip"
    specs = {name: spec.model_dump(mode="json") for name, spec in checkpoint.specs.items()}
    fields = vars(checkpoint) | {"specs": specs, "states": list(checkpoint.states)}
    with replacing(path, durable=True, mode=0o600) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_HEADER, encode(fields))
            for name, state in checkpoint.states.items():
                archive.writestr(f"agents/{name}", state)
        file.flush()
        os.fsync(file.fileno())
        RunFolder(folder.parent).raise_format()  # Only now, so a failure leaves the old one whole.
    old_journal = [file for number, file in segments(folder).items() if number < oldest_segment]
    for superseded in [*earlier, *old_journal, *folder.glob(".*.draft")]:
        superseded.unlink()


def load_latest(folder: Path) -> Checkpoint:
    if not (files := _files(folder)):
        raise BadInput(f"{folder} holds no checkpoint")
    try:
        with zipfile.ZipFile(files[-1]) as archive:
            fields = decode(archive.read(_HEADER))
            states = {name: archive.read(f"agents/{name}") for name in fields["states"]}
        of_format_1 = {}
        if "ledger" in fields:
            fields["recorded"], of_format_1 = fields.pop("ledger"), {"is_checked": False}
        specs = {name: parse(Spec, spec | of_format_1) for name, spec in fields["specs"].items()}
    except (zipfile.BadZipFile, KeyError, OSError, CodecError, BadInput) as error:
        raise BadInput(f"the checkpoint {files[-1]} is damaged: {error}") from None
    return Checkpoint(**fields | {"specs": specs, "states": states})


def written_at(folder: Path) -> float:
    """The Unix time of the latest."""
    return _files(folder)[-1].stat().st_mtime


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.zip"), key=lambda path: int(path.stem))
