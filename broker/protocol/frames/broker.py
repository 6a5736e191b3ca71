"""The launcher's orders to the broker, and the broker's reports."""

from collections.abc import Mapping, Sequence
from typing import Any

from .agent import Fingerprint
from .base import Frame, Row


class Job(Frame):
    """What a new process is started with. Its kind is the module whose `main` takes it."""


class BrokerJob(Job, kind="agentctl.broker.server"):
    roles: dict[str, str]
    """By the agent's name."""
    requests: str
    publications: str
    listen: str | None
    keys: Sequence[str] | None
    """With `listen`, the `Keys` for other machines."""
    journal: str
    segment: int
    mailbox_bytes: int
    record: bool
    must_finish: bool
    """Report `Quiet` even if no agent has finished."""


class ToBroker(Frame):
    """From the launcher."""


class FromBroker(Frame):
    """To the launcher."""


class Tell(ToBroker, kind="tell"):
    """Pass an order on to an agent's process or to a joined machine."""

    address: bytes
    order: Row


class Report(FromBroker, kind="report"):
    """From an agent's process or a joined machine."""

    address: bytes
    report: Row


class Restore(ToBroker, kind="restore"):
    snapshot: bytes
    """Empty at the start of a run."""
    set_aside: Sequence[tuple[str, int, str]]
    """The sender, number and reason of each message from outside that is not to be delivered."""


class Register(ToBroker, kind="register"):
    """From now on, mail for `name` goes to `address`."""

    name: str
    address: bytes
    topics: Sequence[str]
    fresh: bool


class Open(ToBroker, kind="open"):
    """Replay the journal, and begin to deliver."""

    takes_clients: bool
    links: tuple[float, float, int]
    """The loss and the delay between any two agents, and the seed."""


class Add(ToBroker, kind="add"):
    """Keep mail for these agents. `Register` and `Announce` follow."""

    roles: dict[str, str]


class Announce(ToBroker, kind="announce"):
    """Tell everyone that these agents are there, and what they advertise."""

    names: Sequence[str]


class Remove(ToBroker, kind="remove"):
    name: str
    reason: str


class Suspend(ToBroker, kind="suspend"):
    """This agent alone will go on from the checkpoint that has this snapshot."""

    name: str
    reason: str
    snapshot: bytes


class Wanted(FromBroker, kind="wanted"):
    """An agent has called `spawn`. The answer is `Announce` or `Remove`."""

    name: str
    parent: str
    content: bytes


class Left(FromBroker, kind="left"):
    """An agent has called `leave`, and is no longer part of the run."""

    name: str


class Pause(ToBroker, kind="pause"):
    """Stop or restart the clock of `reply_by`."""

    is_paused: bool


class Withdraw(ToBroker, kind="withdraw"):
    """Take a message from outside out of a mailbox, and answer it with a failure."""

    name: str
    message: Fingerprint
    reason: str
    only_from_req: bool
    """Only if a plain `REQ` socket sent it, as no later broker could answer that."""


class TakeSnapshot(ToBroker, kind="snapshot"):
    """The answer is `Snapshot`."""


class Snapshot(FromBroker, kind="snapshot"):
    state: bytes
    segment: int
    """The journal's first segment that `state` does not include."""


class Rebind(ToBroker, kind="rebind"):
    """Listen anew on sockets whose files were removed."""


class Exit(ToBroker, kind="exit"):
    """End the process."""


class Digest(FromBroker, kind="digest"):
    """The traffic since the last digest."""

    links: Sequence[tuple[str, str, str | None, str | None, int, int]]
    """Performative, sender, receiver, topic, messages and bytes."""
    latencies: Sequence[float]
    dropped: int
    lost: int
    """On simulated links."""
    tail: Sequence[tuple[float, Row]]
    """The latest envelopes, each with its Unix time."""
    recording: Sequence[tuple[float, Row]]
    """All of them, if the run records."""


class Directory(FromBroker, kind="directory"):
    agents: Mapping[str, dict[str, Any]]
    is_dirty: bool
    """Whether anything may have happened since the last snapshot."""


class Quiet(FromBroker, kind="quiet"):
    """No hook, message, timer or deadline is pending, so the run can end."""

    has_finished: bool
    """Whether any agent has."""
    waits: Sequence[tuple[str, str | None]]
    """The sender and receiver of the unanswered requests."""


class Active(FromBroker, kind="active"):
    """The last `Quiet` no longer holds."""


class JournalDamaged(FromBroker, kind="damage"):
    text: str


class Overflowed(FromBroker, kind="overflow"):
    reason: str
