"""Live runs: where their sockets are, how to find one, and how to give its launcher a command."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..broker.link import Link
from ..broker.mistakes import BadInput
from .folder import PathLike, RunFolder, read_json, write_json

_PREFIX = "agentctl-run-"


class RunFailed(RuntimeError):
    """A run, or a command on it, failed. The text says why."""


class RunEnded(RunFailed):
    """The run ended before it answered."""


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


class Control(Link):
    """Gives commands to a launcher, which answers even while the broker is down."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.endpoint("control"), b"\x01" + os.urandom(5))
        self.folder = folder

    def ask(self, *command: Any, timeout: float = float("inf")) -> Any:
        self.send(*command)
        deadline = time.monotonic() + timeout
        while not (answer := self.receive(0.1)):
            if not self.folder.is_live():
                raise RunEnded(f"{self.folder} has ended")
            if time.monotonic() > deadline:
                raise RunFailed(f"the launcher of {self.folder} does not answer. Is it suspended?")
        outcome, body = answer
        if outcome != "done":
            raise (BadInput if outcome == "bad input" else RunFailed)(body)
        return body

    def status(self, since: int | None = None) -> dict[str, Any]:
        """With `since`, it includes the latest messages from that number on."""
        return self.ask("status", since, timeout=20)

    def down(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Stops the run and waits until it is gone. Returns the summary, and its new events."""
        import psutil

        known = None
        with suppress(RunEnded, psutil.NoSuchProcess):
            pid, known = self.ask("down", timeout=20)
            launcher = psutil.Process(pid)
            while launcher.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
        summary = read_json(self.folder.summary)
        return summary, [] if known is None else summary["events"][known:]
