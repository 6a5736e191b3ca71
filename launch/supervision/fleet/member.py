"""What the launcher knows of one agent's process."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ....agents.runtime.spec import Spec
from ....broker.protocol.frames import agent
from ....broker.protocol.frames.mail import FromAgent
from ...backends.processes import Process

type Stage = Literal[
    "waiting", "starting", "loaded", "ready", "running",
    "holding", "held", "saving", "saved", "stopping", "stopped", "exiting",
]  # fmt: skip


@dataclass(eq=False)
class LongHook:
    """A hook that has run for a second or more. One that holds the GIL gives no details."""

    began: float
    doing: str | None = None
    place: str | None = None
    outside: agent.Fingerprint | None = None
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

    reason: str
    first: float
    last: float
    is_announced: bool = False


@dataclass(eq=False)
class Member:
    """`stage` is the last thing that it has reported, or been asked to do."""

    spec: Spec
    process: Process
    stage: Stage = "starting"
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)
    declared: Sequence[str] = ()
    topics: Sequence[str] = ()
    account: dict[str, list[str]] = field(default_factory=dict)
    """What became of each attribute when its state was restored."""
    state: list[bytes] = field(default_factory=list)
    unacknowledged: int = 0
    """Bytes of its outputs that are recorded, and for which it has had no credit."""
    hook: LongHook | None = None
    longest_hook: float = 0.0
    refusal: Refusal | None = None
    has_failed_on_message: bool = False

    def take(self, report: FromAgent) -> None:
        match report:
            case agent.Loaded(device, settings, declared):
                self.stage = "loaded"
                self.device, self.settings, self.declared = device, settings, declared
            case agent.Ready(topics, account):
                self.stage, self.topics = "ready", topics
                self.account = {key: list(map(str, names)) for key, names in account.items()}
            case agent.Saved():
                self.stage = "saved"
            case agent.Stopped():
                self.stage = "stopped"
            case agent.HookRunning():
                hook = self.hook = self.hook or LongHook(time.monotonic() - report.seconds)
                hook.doing, hook.place, hook.outside = report.doing, report.place, report.outside
                hook.fresh_state = report.fresh_state or hook.fresh_state
            case agent.HookEnded():
                self.end_hook()

    def end_hook(self) -> None:
        if self.hook:
            self.longest_hook, self.hook = max(self.longest_hook, self.hook.seconds), None


def not_at(stage: Stage, members: Iterable[Member]) -> list[Member]:
    return [member for member in members if member.stage != stage]
