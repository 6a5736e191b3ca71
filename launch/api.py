"""Runs from Python: `up` starts one, and `connect` joins one."""

import atexit
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, override

from ..broker.client import Client, Undelivered
from ..broker.errors import BadInput
from ..broker.protocol.frames import control
from .running.control import Control
from .storage.files import read_json
from .storage.folder import PathLike, RunFolder
from .storage.live import RunFailed, find_live

type Settings = list[str] | dict[str, Any] | None


class Run(Client):
    """A live run. Besides a client's messages, it takes the commands' orders.

    Use it in a `with`, or call `close`.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.find_agent: Callable[[str], Any] = lambda _: None
        self.is_inline = False
        self._folder = folder.follow()
        self._session: AbstractContextManager[Run] | None = None
        super().__init__(folder.endpoint("requests"), folder.is_live)

    @classmethod
    def of(cls, session: AbstractContextManager[Self]) -> Self:
        """Enters `session`, and leaves it when the run is closed or the program ends."""
        run = session.__enter__()
        run._session = session
        atexit.register(run.close)
        return run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        session, self._session = self._session, None
        atexit.unregister(self.close)
        if session:
            session.__exit__(*error)

    @override
    def close(self) -> None:
        """Waits until all that was sent is acknowledged. A run that `up` started is stopped."""
        self.__exit__(None, None, None)

    @property
    def path(self) -> Path:
        return self._folder.path

    def status(self) -> dict[str, Any]:
        """What `agentctl ps --json` prints."""
        with Control(self._folder) as launcher:
            return launcher.status()

    def swap(
        self, agent: str, target: str | type, set: Settings = None, fresh: bool = False
    ) -> dict[str, Any]:
        named = self._named(target)
        return self._order(control.Swap(agent, named, str(Path.cwd()), set or [], bool(fresh)))

    def add(
        self,
        name: str,
        target: str | type,
        set: Settings = None,
        device: str | None = None,
        on_failure: str | None = None,
        host: str | None = None,
    ) -> dict[str, Any]:
        options = {"device": device, "on_failure": on_failure, "host": host}
        named = self._named(target)
        return self._order(control.Add(name, named, str(Path.cwd()), set or [], options))

    def remove(self, agent: str) -> dict[str, Any]:
        return self._order(control.Remove(agent))

    def scale(self, **counts: int) -> dict[str, Any]:
        return self._order(control.Scale(counts))

    def agent(self, name: str) -> Any:
        """The agent object itself, in a run started with `on="inline"`."""
        if (found := self.find_agent(name)) is None:
            raise BadInput(f'{name} is not in this process: check the name, and use on="inline"')
        return found

    @override
    def settle(self, timeout: float | None = None) -> None:
        """Waits until no message is pending, or the run has ended. Timers and jobs may be."""
        try:
            super().settle(timeout)
        except Undelivered:
            if self._folder.is_live():
                raise
            _outcome(self._folder)

    def wait(self, timeout: float = float("inf")) -> dict[str, Any]:
        """Waits for the run to end, and returns its summary. Raises `RunFailed` if it failed."""
        self.flush()
        with suppress(Undelivered):  # The run has ended.
            if not self._wait(lambda: bool(self._failures), time.monotonic() + timeout):
                raise TimeoutError(f"{self._folder} is still running after {timeout:g} seconds")
        self.flush()  # An agent may have failed on a message since.
        return _outcome(self._folder)

    def _named(self, target: str | type) -> str:
        if isinstance(target, str):
            return target
        from .config.classes import target_of

        return target_of(target, self.is_inline)

    def _order(self, command: control.Command) -> dict[str, Any]:
        with Control(self._folder) as launcher:
            return launcher.ask(command)


def connect(run: PathLike | None = None) -> Run:
    """Joins a live run: with no folder, the only one. Closing leaves it going."""
    return Run.of(_client(find_live(run)))


def up(
    source: PathLike | Mapping[str, Any] | None = None, out: PathLike | None = None, **options: Any
) -> Run:
    """Starts a system, a topology file or a dict of classes, with the options of `agentctl up`."""
    from .config.classes import entries_of
    from .config.systems import default_name

    if isinstance(source, Mapping):
        source = entries_of(source, options.get("on") == "inline")
    return Run.of(_launched(options | {"source": source or default_name(), "out": out}))


@contextmanager
def _launched(options: dict[str, Any]) -> Iterator[Run]:
    from .running import background

    is_inline = options.get("on") == "inline"
    with (background.in_thread if is_inline else background.in_process)(options) as (folder, find):
        try:
            with _client(folder) as client:
                client.find_agent, client.is_inline = find, is_inline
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
        Client.close(client)


def _outcome(folder: RunFolder) -> dict[str, Any]:
    summary = read_json(folder.summary)
    if summary["status"] in ("failed", "running") or "error" in summary:
        raise RunFailed(summary.get("error", "the launcher was killed"))
    return summary
