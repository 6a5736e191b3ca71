"""Runs from Python: `up` starts one, and `connect` joins one."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..broker.client import Client, Undelivered
from ..broker.errors import BadInput
from ..broker.protocol.frames.control import Swap
from .running.control import Control
from .storage.files import read_json
from .storage.folder import PathLike, RunFolder
from .storage.live import RunFailed, find_live


class Run(Client):
    """A live run. Besides `inform`, `publish` and `request`, it takes the commands' orders."""

    def __init__(self, folder: RunFolder) -> None:
        self.find_agent: Callable[[str], Any] = lambda _: None
        self._folder = folder.follow()
        super().__init__(folder.endpoint("requests"), folder.is_live)

    @property
    def path(self) -> Path:
        return self._folder.path

    def status(self) -> dict[str, Any]:
        """What `agentctl ps --json` prints."""
        with Control(self._folder) as control:
            return control.status()

    def swap(
        self, agent: str, target: str, set: list[str] | None = None, fresh: bool = False
    ) -> dict[str, Any]:
        with Control(self._folder) as control:
            return control.ask(Swap(agent, target, str(Path.cwd()), set or [], bool(fresh)))

    def agent(self, name: str) -> Any:
        """The agent object itself, in a run started with `on="inline"`."""
        if (found := self.find_agent(name)) is None:
            raise BadInput(f'{name} is not in this process: check the name, and use on="inline"')
        return found

    def wait(self, timeout: float = float("inf")) -> dict[str, Any]:
        """Waits for the run to end, and returns its summary. Raises `RunFailed` if it failed."""
        self.flush()
        with suppress(Undelivered):  # The run has ended.
            if not self._wait(lambda: bool(self._failures), time.monotonic() + timeout):
                raise TimeoutError(f"{self._folder} is still running after {timeout:g} seconds")
        self.flush()  # An agent may have failed on a message since.
        return _outcome(self._folder)


@contextmanager
def connect(run: PathLike | None = None) -> Iterator[Run]:
    """Joins a live run: with no folder, the only one. Leaving waits until all is acknowledged."""
    with _client(find_live(run)) as client:
        yield client


@contextmanager
def up(
    source: PathLike | None = None, out: PathLike | None = None, **options: Any
) -> Iterator[Run]:
    """Starts a system or a topology file, with the options of `agentctl up`. Leaving stops it."""
    from .config.systems import default_name
    from .running import background

    options |= {"source": source or default_name(), "out": out}
    launch = background.in_thread if options.get("on") == "inline" else background.in_process
    with launch(options) as (folder, find_agent):
        try:
            with _client(folder) as client:
                client.find_agent = find_agent
                yield client
        except Undelivered:
            if not folder.is_live():
                _outcome(folder)  # An agent's traceback says more than that the run has ended.
            raise
    _outcome(folder)


@contextmanager
def _client(folder: RunFolder) -> Iterator[Run]:
    client = Run(folder)
    try:
        yield client
        client.flush()
    finally:
        client.close()


def _outcome(folder: RunFolder) -> dict[str, Any]:
    summary = read_json(folder.summary)
    if summary["status"] in ("failed", "running") or "error" in summary:
        raise RunFailed(summary.get("error", "the launcher was killed"))
    return summary
