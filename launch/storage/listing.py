"""Finding the runs under a folder, and saying how each stands."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from ...broker.errors import BadInput
from .files import read_json
from .folder import RunFolder

_NEAR = 2  # So deep lies `runs/NAME`.
_KILLED = "its launcher was killed, or the machine stopped"


class Listed(NamedTuple):
    folder: RunFolder
    system: str | None
    status: str
    cause: str | None
    """Why it ended early."""
    changed: float
    """When it last wrote its summary."""


def runs_under(root: Path, depth: float = inf) -> list[Listed]:
    """The oldest first. Hidden folders, virtual environments and links are not entered."""
    return sorted(map(describe, _find(root, depth)), key=lambda run: run.changed)


def last_run() -> Listed | None:
    """Near the current folder."""
    return next(reversed(runs_under(Path(), _NEAR)), None)


def describe(folder: RunFolder) -> Listed:
    summary: dict[str, Any] = {"status": "not started"}
    try:
        RunFolder.open(folder.path)
        summary = read_summary(folder) if folder.summary.exists() else summary
    except BadInput as error:
        summary = {"status": "damaged", "error": str(error)}
    if folder.is_live():
        summary |= {"status": "running", "error": None}
    elif summary["status"] == "running":
        summary |= {"status": "killed", "error": _KILLED}
    changed = (folder.summary if folder.summary.exists() else folder.format).stat().st_mtime
    system = summary.get("title", summary.get("system"))
    return Listed(folder, system, summary["status"], summary.get("error"), changed)


def read_summary(folder: RunFolder) -> dict[str, Any]:
    match read_json(folder.summary):
        case {"status": str()} as summary:
            return summary
    raise BadInput(f"{folder.summary} is damaged: it holds no status")


def bytes_in(folder: RunFolder) -> int:
    total = 0
    for inner, _, files in folder.path.walk():
        for name in files:
            with suppress(OSError):  # A live run replaces its files.
                total += (inner / name).lstat().st_size
    return total


def _find(root: Path, depth: float) -> Iterator[RunFolder]:
    folder, names = RunFolder(root), {}
    with suppress(OSError), os.scandir(root) as entries:
        names = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    if names.get(folder.format.name) is False and folder.config.name in names:
        yield folder
    elif depth and "pyvenv.cfg" not in names:
        for name, is_folder in names.items():
            if is_folder and not name.startswith("."):
                yield from _find(root / name, depth - 1)
