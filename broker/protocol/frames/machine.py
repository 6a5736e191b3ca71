"""The frames between the launcher and a joined machine."""

from collections.abc import Sequence
from typing import Any

from .base import Frame, Row

PROTOCOL = 4  # Raise it with any change to a frame that passes between machines.


class ToMachine(Frame):
    """From the launcher."""


class FromMachine(Frame):
    """To the launcher. An invitation allows no other commands than these."""


class Hello(FromMachine, kind="hello"):
    """It and `Bye` must never change, so that any two versions can say that they differ."""

    details: dict[str, Any]
    """`protocol`, `host`, and the globs of the `agents` that it asks for."""


class Bye(ToMachine, kind="bye"):
    refusal: str | None
    """None if the run has ended."""


class Gone(FromMachine, kind="gone"):
    """The answer to `Bye`, after the last logs."""


class Leaving(FromMachine, kind="leaving"):
    """It has been told to stop. The answer is `Bye`, once its agents have moved."""


class Code(ToMachine, kind="code"):
    files: dict[str, bytes]


class Start(ToMachine, kind="start"):
    server: str
    name: str
    job: Row


class Kill(ToMachine, kind="kill"):
    address: bytes


class Reading(Frame):
    """A part of a `Heartbeat`."""


class ProcessState(Reading, kind="process"):
    address: bytes
    pid: int
    is_frozen: bool
    exit_code: int | None
    cpu_seconds: float
    memory: int


class Heartbeat(FromMachine, kind="heartbeat"):
    """Sent every second, and whenever a process starts, freezes or ends."""

    cpu_seconds: float
    processes: Sequence[Row]


class Log(FromMachine, kind="log"):
    name: str
    data: bytes


class Signal(FromMachine, kind="signal"):
    number: int
