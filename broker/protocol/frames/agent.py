"""The launcher's orders to an agent's process, and that process's reports."""

from collections.abc import Mapping, Sequence
from typing import Any

from .base import Frame, Row
from .mail import FromAgent, ToAgent

type Fingerprint = tuple[str, int]
"""The sender and checksum of a message from outside the run."""


class Loaded(FromAgent, kind="loaded"):
    """The agent is built, and its `setup` has run."""

    device: str
    settings: dict[str, Any]
    declared: Sequence[str]
    """The keys of its `Settings`."""


class State(ToAgent, FromAgent, kind="state"):
    chunk: bytes


class Restore(ToAgent, kind="restore"):
    """Load the `State` chunks that came before, if any did. The answer is `Ready`."""

    fresh: bool
    may_drop: bool
    """Whether the state is another class's, so that attributes may be dropped."""


class Ready(FromAgent, kind="ready"):
    topics: Sequence[str]
    account: Mapping[str, Sequence[str]]
    """The attributes that were kept, new and dropped."""


class Roster(ToAgent, kind="roster"):
    """Every agent and its services, for one that has yet to start."""

    listed: Mapping[str, Sequence[str]]
    is_newcomer: bool


class Go(ToAgent, kind="go"):
    """Run hooks."""

    occasion: str | None
    """"resume" calls `on_resume`, and "resume-finished" does so if the agent has finished."""
    run_seconds: float


class Hold(ToAgent, kind="hold"):
    """Stop between two hooks. The answer, `Held` or `Unsavable`, has the same number."""

    number: int


class Held(FromAgent, kind="held"):
    number: int
    hook_seconds: float
    save_seconds: float


class Unsavable(FromAgent, kind="unsavable"):
    """The agent runs on, and tries again after each hook."""

    number: int
    reason: str


class Save(ToAgent, kind="save"):
    """Send the held state as `State` chunks, then `Saved`."""


class Saved(FromAgent, kind="saved"):
    """The last chunk has been sent."""


class Stop(ToAgent, kind="stop"):
    """Run `on_stop`. The answer is `Stopped`."""


class Stopped(FromAgent, kind="stopped"):
    """`on_stop` has returned."""


class Exit(ToAgent, kind="exit"):
    """End the process."""


class Failed(FromAgent, kind="failed"):
    reason: str
    is_bad_input: bool
    outside: Fingerprint | None
    was_on_message: bool


class HookRunning(FromAgent, kind="long hook"):
    """Repeated while a hook has run for more than a second."""

    seconds: float
    doing: str | None
    place: str
    outside: Fingerprint | None
    fresh_state: bytes
    """Its timers and subscriptions, for `swap --fresh`. It is sent once, and is otherwise empty."""


class HookEnded(FromAgent, kind="hook ended"):
    """The hook of `HookRunning` has returned."""


class Output(Frame):
    """What an agent writes to the run folder, through the launcher."""


class MetricsRow(Output, kind="metrics"):
    data: bytes
    """JSON."""


class Notice(Output, kind="notice"):
    data: bytes
    """One line for the user, in UTF-8. The run shows it once, however many agents send it."""


class PolicyFile(Output, kind="policy"):
    data: bytes
    sha256: str
    card: dict[str, Any]


class Outputs(FromAgent, kind="reports"):
    outputs: Sequence[Row]
    size: int


class Recorded(ToAgent, kind="recorded"):
    """Credit for `Outputs`."""

    size: int
