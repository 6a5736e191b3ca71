"""Live runs: where their sockets are, and how to find one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..broker.mistakes import BadInput
from .files import write_json
from .folder import PathLike, RunFolder

_PREFIX = "agentctl-run-"


class RunFailed(RuntimeError):
    """A run, or a command on it, failed. The text says why."""


def _home() -> Path:
    """A socket's whole path must fit in about 100 bytes."""
    temporary = tempfile.gettempdir()
    return Path(temporary if len(os.fsencode(temporary)) <= 64 else "/tmp")


@contextmanager
def private_folder() -> Iterator[Path]:
    """One that only this user can enter."""
    private = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_home()))
    try:
        yield private
    finally:
        shutil.rmtree(private, ignore_errors=True)


@contextmanager
def private_sockets(folder: RunFolder) -> Iterator[tuple[Path, dict[str, str]]]:
    """Makes the run live. Yields a private folder, and endpoints in it."""
    with private_folder() as private, folder.lock():
        _clear_away(folder)
        names = ("requests", "publications", "control")
        write_json(folder.sockets, endpoints := {name: f"ipc://{private}/{name}" for name in names})
        (private / "run").symlink_to(folder.path)
        yield private, endpoints


def _clear_away(folder: RunFolder) -> None:
    """The sockets of an earlier launcher, if it was killed together with all its processes."""
    for private in _home().glob(f"{_PREFIX}*"):
        if os.path.realpath(private / "run") == os.path.realpath(folder.path):
            shutil.rmtree(private, ignore_errors=True)


def live_runs() -> list[RunFolder]:
    links = (private / "run" for private in _home().glob(f"{_PREFIX}*"))
    paths = {
        os.path.realpath(link)
        for link in links
        if os.path.islink(link) and link.lstat().st_uid == os.getuid()  # noqa: PTH114
    }
    return [folder for folder in map(RunFolder, sorted(paths)) if folder.is_live()]


def find_live(run: PathLike | None) -> RunFolder:
    """The live run in the folder `run` or, given none, this user's only live run."""
    if run is not None:
        folder = RunFolder.open(run)
        if not (folder.is_live() and folder.sockets.exists()):
            raise BadInput(f"{run} is not running. Go on with: agentctl resume {run}")
        return folder
    runs = live_runs()
    if not runs:
        raise BadInput("no run is live. Start one with: agentctl up --pairs 3 --detach")
    if len(runs) > 1:
        choices = "".join(f"\n  --run {folder}" for folder in runs)
        raise BadInput(f"{len(runs)} runs are live. Choose one:{choices}")
    return runs[0]
