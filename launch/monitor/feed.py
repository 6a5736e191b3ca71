"""The monitor's source of data: a live run, or a recording."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, override

from ...broker import Message
from ..running.control import Control, RunEnded
from ..storage.folder import RunFolder
from ..storage.traffic import TAIL


class Seen(NamedTuple):
    seconds: float
    """Since the run began."""
    envelope: Message


@dataclass
class Picture:
    """A run at one moment."""

    status: dict[str, Any]
    """As `ps --json` prints it, with `traffic`."""
    tail: list[Seen]
    state: str


class Feed(AbstractContextManager[Any]):
    folder: RunFolder
    keys = ""
    """Help on the keys that only this feed takes."""
    starts_paused = False

    def picture(self, paused: bool) -> Picture:
        raise NotImplementedError

    def press(self, key: str, wanted: Callable[[Message], bool]) -> None:
        """`wanted` is the user's filter."""


class LiveFeed(Feed):
    """Asks the launcher, so a monitor that stops asking holds up nobody."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._control = Control(folder)
        self._tail: deque[Seen] = deque(maxlen=10 * TAIL)
        self._since = 0
        self._picture = self._fetch()

    @override
    def __exit__(self, *_: object) -> None:
        self._control.close()

    @override
    def picture(self, paused: bool) -> Picture:
        if not paused and self._picture.state == "live":
            try:
                self._picture = self._fetch()
            except RunEnded:
                self._picture.state = "ended"
        return self._picture

    def _fetch(self) -> Picture:
        status = self._control.status(self._since)
        traffic = status["traffic"]
        self._since = traffic.pop("next")
        self._tail += (Seen(seconds, Message._make(row)) for seconds, row in traffic.pop("tail"))
        return Picture(status, list(self._tail), "live")
