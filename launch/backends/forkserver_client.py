"""The launcher's handle on one fork server."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgpack

from .forkserver import Configure, Event, Order

# macOS's system libraries do not survive a fork.
START_METHOD = os.environ.get("AGENTCTL_START", "spawn" if sys.platform == "darwin" else "fork")
_PLAIN = ("agentctl.broker.server", "agentctl.agents.runtime.process", "numpy.random")
_PRELOAD = {"plain": _PLAIN, "torch": (*_PLAIN, "agentctl.nets", "agentctl.envs")}
# A fixed hash seed gives sets of text the same order in every process and run.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# glibc would hand each freed batch back to the system, and fault its pages in again a step later.
_ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class ForkServerClient:
    """It starts to import at once, before it is told with `configure` which run it serves."""

    def __init__(self, kind: str, ignored_signals: Sequence[int] = ()) -> None:
        """`kind` is "plain" or "torch". Its processes inherit `ignored_signals`."""
        module = f"{__package__}.forkserver"
        self.server = subprocess.Popen(
            [sys.executable, "-P", "-m", module, START_METHOD, *_PRELOAD[kind]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,  # Ctrl-C must reach only the launcher.
            preexec_fn=partial(ignore, ignored_signals) if ignored_signals else None,
        )
        assert self.server.stdin and self.server.stdout
        self._pipes = self.server.stdin, self.server.stdout
        self.events = self.server.stdout.fileno()
        """A file descriptor that can be read when `read_events` has any."""
        self.has_ended = False
        self._unpacker = msgpack.Unpacker()
        os.set_blocking(self.events, False)

    def configure(self, sockets: Path, log: Path) -> None:
        self.send(Configure(os.fsencode(sockets), os.fsencode(log)))

    def send(self, order: Order) -> None:
        with contextlib.suppress(BrokenPipeError):  # `read_events` will find the server dead.
            self._pipes[0].write(msgpack.packb(order))
            self._pipes[0].flush()

    def read_events(self) -> Iterator[Event]:
        """What has happened to its children since the last call."""
        with contextlib.suppress(BlockingIOError):
            self._unpacker.feed(data := os.read(self.events, 1 << 16))
            self.has_ended = not data
        return map(Event.read, self._unpacker)

    def close_pipes(self) -> None:
        """The server then kills its children, and ends."""
        for pipe in self._pipes:
            with contextlib.suppress(BrokenPipeError):
                pipe.close()

    def kill(self) -> int:
        """Returns its exit code."""
        self.server.kill()
        self.close_pipes()
        return self.server.wait()


def ignore(signals: Sequence[int]) -> None:
    for number in signals:
        signal.signal(number, signal.SIG_IGN)
