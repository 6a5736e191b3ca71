"""The client of a launcher's control socket."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any

from ...broker.errors import BadInput
from ...broker.protocol.frames.control import Answer, Command, Done, Down, Failed, Refused, Status
from ...broker.transport.sockets import Link
from ..storage.files import read_json
from ..storage.folder import RunFolder
from ..storage.live import RunFailed

type Meanwhile = Callable[[], None]


class RunEnded(RunFailed):
    """The run ended before it answered."""


class Control(Link):
    """Gives commands to a launcher, which answers even while the broker is down."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.endpoint("control"), b"\x01" + os.urandom(5))
        self.folder = folder

    def ask(
        self, command: Command, timeout: float = inf, meanwhile: Meanwhile = lambda: None
    ) -> Any:
        self.send(command)
        deadline = time.monotonic() + timeout
        is_live = True
        while not (answer := self.receive(0.1)):
            meanwhile()
            if not is_live:  # One more receive has failed since the run was found dead.
                raise RunEnded(f"{self.folder} has ended")
            if (is_live := self.folder.is_live()) and time.monotonic() > deadline:
                raise RunFailed(f"the launcher of {self.folder} does not answer. Is it suspended?")
        match Answer.read(answer):
            case Done(result):
                return result
            case Refused(reason):
                raise BadInput(reason)
            case Failed(reason):
                raise RunFailed(reason)

    def status(self, since: int | None = None) -> dict[str, Any]:
        """With `since`, it includes the latest messages from that number on."""
        return self.ask(Status(since), timeout=20)

    def down(self, seconds: float = inf, meanwhile: Meanwhile = lambda: None) -> dict[str, Any]:
        """Stops the run, waits until it is gone, and returns the summary.

        After `seconds` the run gives up on the hooks that it is waiting for.
        """
        import psutil

        with suppress(RunEnded, psutil.NoSuchProcess):
            pid = self.ask(Down(seconds), timeout=20)
            launcher = pid and psutil.Process(pid)
            while self.folder.is_live() or (launcher and launcher.status() != psutil.STATUS_ZOMBIE):
                meanwhile()
                time.sleep(0.01)
        return read_json(self.folder.summary)
