"""The commands on a launcher's control socket, and its answers."""

from collections.abc import Sequence
from typing import Any

from .base import Frame


class Command(Frame):
    """To the launcher."""


class Status(Command, kind="status"):
    since: int | None
    """If given, the answer includes the latest messages from that number on."""


class Down(Command, kind="down"):
    seconds: float
    """After this long, give up on running hooks."""


class Swap(Command, kind="swap"):
    pattern: str
    target: str
    home: str
    """The folder that the user typed it in."""
    assignments: Sequence[str] | dict[str, Any]
    fresh: bool


class Change(Command):
    """Of who is in the run."""


class Add(Change, Command, kind="add"):
    name: str
    target: str
    home: str
    assignments: Sequence[str] | dict[str, Any]
    options: dict[str, Any]
    """`device`, `on_failure` and `host`."""


class Remove(Change, Command, kind="remove"):
    pattern: str


class Scale(Change, Command, kind="scale"):
    counts: dict[str, int]


class Answer(Frame):
    """From the launcher."""


class Done(Answer, kind="done"):
    result: Any


class Refused(Answer, kind="bad input"):
    reason: str


class Failed(Answer, kind="failed"):
    reason: str
