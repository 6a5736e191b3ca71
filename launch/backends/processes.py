"""Starting, watching and ending a run's processes on this machine."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from ...broker.protocol.frames.broker import Job
from ...broker.transport.sockets import Socket, wait_for_any
from .forkserver import Exited, Fork, Frozen, Started, kill_group
from .forkserver_client import ForkServerClient

HOST = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
EXIT_SECONDS = 5  # For exit handlers and environments, after an orderly stop.


@dataclass(eq=False)
class Process:
    name: str
    address: bytes
    server: str
    """Which fork server starts it: "plain" or "torch"."""
    host: str = HOST
    born: float = field(default_factory=time.monotonic)
    pid: int | None = None
    frozen_since: float | None = None
    exit_code: int | None = None
    """Negative for a signal."""
    is_killed: bool = False
    disconnection: str | None = None
    """For one on another machine, how it was lost."""

    def kill(self) -> None:
        """Kills it now or, if it has yet to be forked, as soon as it is."""
        self.is_killed = True
        self.signal(signal.SIGKILL)

    def signal(self, how: signal.Signals) -> None:
        if self.pid and self.exit_code is None:
            kill_group(self.pid, how)

    def usage(self) -> tuple[float, int]:
        """CPU seconds and resident bytes."""
        with contextlib.suppress(psutil.Error):
            if self.pid and self.exit_code is None:
                process = psutil.Process(self.pid)
                return sum(process.cpu_times()[:2]), process.memory_info().rss
        return 0.0, 0


class Processes:
    FILES_PER_AGENT = 1
    """Open files in the broker's process, which has the most."""

    def __init__(
        self, sockets: Path, log: Callable[[], Path], ignored_signals: Sequence[int] = ()
    ) -> None:
        """`log` says where the fork servers write. Every process ignores `ignored_signals`."""
        self._sockets, self._log, self._ignored_signals = sockets, log, ignored_signals
        self._servers: dict[str, ForkServerClient] = {}
        self._living: dict[bytes, Process] = {}

    def warm_up(self, kind: str) -> None:
        """Starts the "plain" or the "torch" server, unless it is running."""
        if kind not in self._servers:
            self.adopt(kind, ForkServerClient(kind, self._ignored_signals))

    def adopt(self, kind: str, fork_server: ForkServerClient) -> None:
        self._servers[kind] = fork_server
        fork_server.configure(self._sockets, self._log())

    def start(self, process: Process, job: Job, log: Path) -> Process:
        self._living[process.address] = process
        self.warm_up(process.server)
        self._servers[process.server].send(Fork(process.address, os.fsencode(log), job))
        return process

    def wait(self, sockets: Sequence[Socket], timeout: float) -> None:
        """Returns when a fork server has an event, or one of the sockets can be read."""
        wait_for_any([*sockets, *(h.events for h in self._servers.values())], timeout)

    def agent(self, name: str) -> Any:
        """The agent object, if it lives in this process."""
        return None

    def interrupt_hook(self) -> None:
        """For a signal's handler: raises `Interrupted` if an inline hook is running."""

    def update(self) -> None:
        for kind, fork_server in list(self._servers.items()):
            for event in fork_server.read_events():
                match event:
                    case Started(address, pid):
                        self._living[address].pid = pid
                        if self._living[address].is_killed:
                            self._living[address].kill()
                    case Frozen(address, is_frozen):
                        self._living[address].frozen_since = time.monotonic() if is_frozen else None
                    case Exited(address, code):
                        self._living.pop(address).exit_code = code
            if fork_server.has_ended:
                self._end_server(kind)

    def end_all(self, seconds: float) -> None:
        """Waits that long for them to exit, then sends SIGTERM, and within a second SIGKILL."""
        self._wait_for_all(seconds)
        for process in self._living.values():
            process.signal(signal.SIGTERM)
        self._wait_for_all(min(seconds, 1.0))
        for process in self._living.values():
            process.kill()
        self._wait_for_all(2.0)
        for kind in {process.server for process in self._living.values()}:
            self._end_server(kind)

    def close(self) -> None:
        for fork_server in self._servers.values():
            fork_server.close_pipes()
        for kind, fork_server in list(self._servers.items()):
            with contextlib.suppress(subprocess.TimeoutExpired):
                fork_server.server.wait(1)
            self._end_server(kind)

    def cpu_seconds(self) -> float:
        """Of this process and all that it has started, living or not."""
        total = sum(os.times()[:4]) + sum(process.usage()[0] for process in self._living.values())
        for fork_server in self._servers.values():
            with contextlib.suppress(psutil.Error):
                total += sum(psutil.Process(fork_server.server.pid).cpu_times()[:4])
        return total

    def _wait_for_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._living and time.monotonic() < deadline:
            self.wait([], deadline - time.monotonic())
            self.update()

    def _end_server(self, kind: str) -> None:
        """Ends a server, and the children that nobody would report on any more."""
        code = self._servers.pop(kind).kill()
        for process in [p for p in self._living.values() if p.server == kind]:
            process.signal(signal.SIGKILL)
            self._living.pop(process.address).exit_code = code or -signal.SIGKILL
