"""Live runs: where their sockets are, and how to find one."""

import os
import shlex
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...broker.errors import BadInput
from ..display.text import gist
from .files import write_json
from .folder import PathLike, RunFolder
from .listing import Listed, describe, last_run

_PREFIX = "agentctl-run-"
_VERBS = {"finished": "has finished", "failed": "failed", "killed": "ended suddenly"}
_RESTORE_SECONDS = 0.6  # Within this, a launcher restores its deleted link and sockets.


class RunFailed(RuntimeError):
    """A run, or a command on it, failed. The text says why."""


class NoneLive(BadInput):
    pass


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


def restore_private_folder(private: Path) -> None:
    """Makes it again if a cleaner of `TMPDIR` has removed it."""
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = private.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise BadInput(f"{private} was removed, and someone else has taken its name")


@contextmanager
def private_sockets(folder: RunFolder) -> Iterator[Path]:
    """Makes the run live. Yields the private folder of its sockets."""
    with private_folder() as private, folder.follow().lock():
        _remove_stale_sockets(folder)
        write_json(folder.sockets, endpoints_in(private))
        keep_findable(folder, private)
        yield private


def keep_findable(folder: RunFolder, private: Path) -> None:
    """Puts back what a cleaner has removed, and points commands to a renamed folder."""
    if not folder.format.exists():
        raise BadInput(
            "the run's folder was deleted, or moved to another disk, so the run has ended. "
            "If it was moved, go on there with: agentctl resume FOLDER"
        )
    with suppress(OSError):  # The disk may be full, or the cleaner still at work. Try again later.
        restore_private_folder(private)
        if not (link := private / "run").is_symlink() or link.readlink() != folder.path:
            link.unlink(missing_ok=True)
            link.symlink_to(folder.path)
        if not folder.sockets.exists():
            write_json(folder.sockets, endpoints_in(private))
        folder.make_subfolders()


def endpoints_in(private: Path) -> dict[str, str]:
    return {name: f"ipc://{private}/{name}" for name in ("requests", "publications", "control")}


def _remove_stale_sockets(folder: RunFolder) -> None:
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
        if not folder.is_live():
            raise BadInput(f"{run} is not running. {how_it_ended(describe(folder), 'It')}")
        if not _soon(folder.sockets.exists):
            raise RunFailed(f"the launcher of {run} is starting, or is suspended. Try again")
        return folder.follow()
    runs = _soon(lambda: [folder for folder in live_runs() if folder.sockets.exists()])
    if not runs:
        if last := last_run():
            raise NoneLive(f"no run is live. {how_it_ended(last, f'The last, {last.folder},')}")
        raise NoneLive("no run is live. Start one with: agentctl up --detach")
    if len(runs) > 1:
        choices = "".join(f"\n  --run {folder}" for folder in runs)
        raise BadInput(f"{len(runs)} runs are live. Choose one:{choices}")
    return runs[0].follow()


def how_it_ended(run: Listed, subject: str) -> str:
    folder, verb = shlex.quote(str(run.folder)), _VERBS.get(run.status, f"is {run.status}")
    go_on = f"Go on with: agentctl resume {folder}"
    if not run.cause:
        return f"{subject} {verb}. {go_on}"
    more = f"See more with: agentctl logs --run {folder}"
    return f"{subject} {verb}:\n  {gist(run.cause)}\n{more}\n{go_on}"


def _soon[Found](look: Callable[[], Found]) -> Found:
    deadline = time.monotonic() + _RESTORE_SECONDS
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found
