"""The launcher's side of the fork servers: starting, watching and ending processes."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgpack
import psutil

from ..broker.link import Socket, wait_for_any
from .forkserver import kill_group

HOST = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
# macOS's system libraries do not survive a fork.
START_METHOD = os.environ.get("AGENTCTL_START", "spawn" if sys.platform == "darwin" else "fork")
_PLAIN = ("agentctl.broker.server", "agentctl.agents.process", "numpy.random")
_PRELOAD = {"plain": _PLAIN, "torch": (*_PLAIN, "agentctl.nets", "agentctl.envs")}
# A fixed hash seed gives sets of text the same order in every process and run.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# glibc would hand each freed batch back to the system, and fault its pages in again a step later.
_ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


@dataclass(eq=False)
class Process:
    name: str
    address: bytes
    server: str
    host: str = HOST
    born: float = field(default_factory=time.monotonic)
    pid: int | None = None
    frozen_since: float | None = None
    exit_code: int | None = None
    """Negative for a signal."""
    doomed: bool = False
    cut_off: str | None = None
    """For one on another machine, how it was lost."""

    def kill(self) -> None:
        """Kills it now or, if it has yet to be forked, as soon as it is."""
        self.doomed = True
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
    def __init__(self, sockets: Path, log: Path, deaf_to: Sequence[int] = ()) -> None:
        """Every process will ignore the signals `deaf_to`."""
        self._sockets, self._log = sockets, log
        self._ignore = partial(ignore, deaf_to) if deaf_to else None
        self._servers: dict[str, tuple[subprocess.Popen[bytes], msgpack.Unpacker]] = {}
        self._living: dict[bytes, Process] = {}
        # The broker has a socket for every agent.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < 4096:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (4096 if hard < 0 else min(4096, hard), hard)
            )

    def warm_up(self, kind: str) -> None:
        """Starts the "plain" or the "torch" server, unless it is running."""
        if kind not in self._servers:
            module = f"{__package__}.forkserver"
            with self._log.open("ab") as log:
                server = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-m",
                        module,
                        START_METHOD,
                        self._sockets,
                        *_PRELOAD[kind],
                    ],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=os.environ | _ENVIRONMENT,
                    start_new_session=True,  # Ctrl-C must reach only the launcher.
                    preexec_fn=self._ignore,
                )
            self._servers[kind] = server, msgpack.Unpacker()
            os.set_blocking(_events(server), False)

    def start(self, kind: str, name: str, job: dict[str, Any]) -> Process:
        process = self._living[job["address"]] = Process(name, job["address"], kind)
        self.warm_up(kind)
        jobs = self._servers[kind][0].stdin
        assert jobs
        with contextlib.suppress(BrokenPipeError):  # `update` will find the server dead.
            jobs.write(msgpack.packb(job))
            jobs.flush()
        return process

    def wait(self, sockets: Sequence[Socket], timeout: float) -> None:
        """Returns when a process has news, or one of the sockets can be read."""
        wait_for_any([*sockets, *(_events(s) for s, _ in self._servers.values())], timeout)

    def agent(self, name: str) -> Any:
        """The agent object, if it lives in this process."""
        return None

    def update(self) -> None:
        for kind, (server, events) in list(self._servers.items()):
            try:
                data = os.read(_events(server), 1 << 16)
            except BlockingIOError:
                continue
            if not data:
                self._bury(kind)
            events.feed(data)
            for address, event, value in events:
                process = self._living[address]
                if event == "started":
                    process.pid = value
                    if process.doomed:
                        process.kill()
                elif event == "frozen":
                    process.frozen_since = time.monotonic() if value else None
                else:
                    self._living.pop(address).exit_code = value

    def end_all(self, patience: float) -> None:
        """Waits, terminates, then kills, with `patience` seconds between."""
        self._wait_for_all(patience)
        for process in self._living.values():
            process.signal(signal.SIGTERM)
        self._wait_for_all(patience)
        for process in self._living.values():
            process.kill()
        self._wait_for_all(2.0)
        for kind in {process.server for process in self._living.values()}:
            self._bury(kind)

    def close(self) -> None:
        for server, _ in self._servers.values():
            _close_pipes(server)
        for kind, (server, _) in list(self._servers.items()):
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(1)
            self._bury(kind)

    def cpu_seconds(self) -> float:
        """Of this process and all that it has started, living or not."""
        total = sum(os.times()[:4]) + sum(process.usage()[0] for process in self._living.values())
        for server, _ in self._servers.values():
            with contextlib.suppress(psutil.Error):
                total += sum(psutil.Process(server.pid).cpu_times()[:4])
        return total

    def _wait_for_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._living and time.monotonic() < deadline:
            self.wait([], deadline - time.monotonic())
            self.update()

    def _bury(self, kind: str) -> None:
        """Ends a server, and the children that nobody would report on any more."""
        server, _ = self._servers.pop(kind)
        server.kill()
        server.wait()
        _close_pipes(server)
        for process in [p for p in self._living.values() if p.server == kind]:
            process.signal(signal.SIGKILL)
            self._living.pop(process.address).exit_code = server.returncode or -signal.SIGKILL


def ignore(signals: Sequence[int]) -> None:
    for number in signals:
        signal.signal(number, signal.SIG_IGN)


def _events(server: subprocess.Popen[bytes]) -> int:
    assert server.stdout
    return server.stdout.fileno()


def _close_pipes(server: subprocess.Popen[bytes]) -> None:
    for pipe in filter(None, (server.stdin, server.stdout)):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()
