"""What the launcher knows of one agent's process."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ...agents.runtime.spec import Spec
from ..backends.processes import Process


@dataclass(eq=False)
class LongHook:
    """A hook that has run for a second or more. One that holds Python's lock gives no details."""

    began: float
    doing: str | None = None
    place: str | None = None
    outside: tuple[str, int] | None = None
    """The sender and checksum of its message, if that is from outside the run."""
    fresh_state: bytes = b""
    announced: set[str] = field(default_factory=set)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def describe(self) -> str:
        doing = self.doing or "a hook"
        what = (
            f"in {doing}"
            if doing.startswith(("on_", "a hook", "state_dict"))
            else f"handling {doing}"
        )
        return f"{what} for {self.seconds:.0f} s" + (f" ({self.place})" if self.place else "")


@dataclass(eq=False)
class Refusal:
    """An agent's state cannot be saved for now. It has said so at `first` and at `last`."""

    story: str
    first: float
    last: float
    is_announced: bool = False


@dataclass(eq=False)
class Member:
    """`stage` is the last thing that it has reported, or been asked to do."""

    spec: Spec
    process: Process
    stage: str = "starting"
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)
    declared: Collection[str] = ()
    topics: Collection[str] = ()
    account: dict[str, list[str]] = field(default_factory=dict)
    """What became of each attribute when its state was restored."""
    state: list[bytes] = field(default_factory=list)
    unacknowledged: int = 0
    """Bytes of its reports that are recorded, and for which it has had no receipt."""
    hook: LongHook | None = None
    longest_hook: float = 0.0
    refusal: Refusal | None = None

    def end_hook(self) -> None:
        if self.hook:
            self.longest_hook, self.hook = max(self.longest_hook, self.hook.seconds), None
