"""What an agent's calls leave for the run loop: mail, timers, subscriptions and reports."""

import heapq
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import Any, NamedTuple

from ...broker import Message, encode
from ...broker.protocol.envelopes import (
    MAX_FIELD,
    PER_MESSAGE,
    SERVICE,
    WINDOW,
    as_batch,
    check,
    encode_content,
    name_order,
    seal,
    weight,
    with_content,
)
from ...broker.protocol.frames.agent import MetricsRow, Notice, PolicyFile
from .waiting import Waiting

_MOST_UNPOSTED = WINDOW // 4  # This many bytes of mail are posted, even in mid-hook.
_MANY_REPORTS = 1000
_NO_FIELDS = (None,) * 9
_NO_LABELS = (None,) * 3
_BATCHED_FIELDS = {"reply_to", "language", "encoding", "ontology", "protocol"}
_SHORT = 128  # A longer conversation id would make a batch much heavier than it is counted.


class _Batch(NamedTuple):
    way: tuple[Any, ...]
    """What its messages have in common."""
    place: int
    """In the outbox."""
    contents: list[bytes]
    conversations: list[Any] | None


class Context:
    def __init__(self, name: str, names: Iterable[str]) -> None:
        self.name, self.names = name, sorted(names, key=name_order)
        self.services: dict[str, Sequence[str]] = {}
        """Of the other agents that advertise any."""
        self.is_newcomer = False
        self.waiting: Waiting = None  # pyright: ignore[reportAttributeAccessIssue]
        self.when_leaving: Callable[[], None] = lambda: None
        self.outbox: list[Message] = []
        self.outbox_size = 0
        self.when_full: Callable[[], None] = lambda: None
        self.reports: list[MetricsRow | Notice | PolicyFile] = []
        self.topics: set[str] = set()
        self.topic_changes: dict[str, bool] = {}  # What the broker has yet to hear.
        self.timers: dict[int, tuple[float, bytes]] = {}
        self.has_started = self.finished = False
        self.adopt: Callable[[dict[str, Any]], dict[str, Any]] = dict
        """Takes the attributes given to the default `load_state_dict`, and returns those to set."""
        self.closed_in: str | None = "setup"  # The hook that is running, if it may not send.
        self.started = time.monotonic()
        self._thread = get_ident()
        self._from_setup: set[str] = set()
        self._serial = 0
        self._batches: dict[str | None, _Batch] = {}  # By receiver.
        self._by_due: list[tuple[float, int]] = []

    def number(self) -> int:
        self._serial += 1
        return self._serial

    def label(self) -> str:
        self._serial += 1
        return f"{self.name}-{self._serial}"

    def skip_labels(self) -> None:
        """An agent that goes back alone must not use again the labels that it has used since."""
        self._serial = max(self._serial, time.time_ns() // 1000)

    def offering(self, service: str) -> list[str]:
        own = {self.name: [service]} if SERVICE + service in self.topics else {}
        services = self.services | own
        return [name for name in self.names if service in services.get(name, ())]

    def take_changes(
        self, changes: Mapping[str, Sequence[str] | None], is_whole: bool
    ) -> tuple[list[str], list[str]]:
        """From the directory. Returns who has joined, and who has left."""
        before = set(self.names)
        changes = (dict.fromkeys(before) if is_whole else {}) | dict(changes)
        changes.pop(self.name, None)
        gone = {name for name, own in changes.items() if own is None}
        self.services = {name: own for name, own in (self.services | changes).items() if own}
        joined, left = changes.keys() - gone - before, gone & before
        if joined or left:
            self.names = sorted(before - left | joined, key=name_order)
        return sorted(joined, key=name_order), sorted(left, key=name_order)

    def post(self, message: Message) -> Message:
        self._add(seal(message))
        self._batches.clear()
        if self.outbox_size > _MOST_UNPOSTED:
            self.when_full()
        return message

    def post_request(self, sender: str, to: str, content: Any) -> Message:
        """The fast path for a request with no optional fields."""
        label = self.label()
        fields = ("request", sender, to, content, *_NO_FIELDS[:6], label, label, None, None)
        return self.post(tuple.__new__(Message, fields))

    def post_inform(
        self,
        sender: str,
        to: str | None,
        content: Any,
        topic: str | None,
        conversation: str | None,
        more: dict[str, Any],
    ) -> Message:
        """An inform that awaits no answer joins the open batch to its receiver or topic.

        It may so overtake informs to other receivers. None of them can tell, as the broker routes
        a whole post at once.
        """
        if more:
            message = Message(
                "inform", sender, to, content, topic, conversation_id=conversation, **more
            )
        else:
            head = (
                "inform",
                sender,
                to,
                content,
                topic,
                None,
                None,
                None,
                None,
                None,
                conversation,
            )
            message = tuple.__new__(Message, head + _NO_LABELS)
        if (
            (more and not more.keys() <= _BATCHED_FIELDS)
            or not (to is None or type(to) is str)
            or not (
                conversation is None or (type(conversation) is str and len(conversation) < _SHORT)
            )
        ):
            return self.post(message)
        data, way = encode_content(content), (topic, more, conversation is None)
        batch = self._batches.get(to) if get_ident() == self._thread else None
        if batch and batch.way == way and len(data) < _MOST_UNPOSTED:
            _, place, contents, conversations = batch
            if len(contents) == 1:
                self.outbox[place] = as_batch(self.outbox[place], contents, conversations)
            contents.append(data)
            if conversations:
                conversations.append(conversation)
            self.outbox_size += len(data) + PER_MESSAGE
        else:
            self._add(check(with_content(message, data)))
            # A publication may reach anyone, so it keeps its place among all the rest.
            self._batches.clear() if to is None else self._batches.pop(None, None)
            conversations = None if conversation is None else [conversation]
            self._batches[to] = _Batch(way, len(self.outbox) - 1, [data], conversations)
        if self.outbox_size > _MOST_UNPOSTED:
            self.when_full()
        return message

    def take_mail(self) -> list[Message]:
        mail, self.outbox, self.outbox_size = self.outbox, [], 0
        self._batches.clear()
        return mail

    def subscribe(self, topic: str, wanted: bool) -> None:
        if type(topic) is not str or len(topic) > MAX_FIELD:
            raise ValueError(f"a topic must be text of at most {MAX_FIELD} characters")
        (self.topics.add if wanted else self.topics.discard)(topic)
        self.topic_changes[topic] = wanted

    def report(self, report: MetricsRow | Notice | PolicyFile) -> None:
        self.reports.append(report)
        is_in_hook = self.closed_in != "setup" and get_ident() == self._thread
        if len(self.reports) >= _MANY_REPORTS and is_in_hook:
            self.when_full()

    def take_reports(self) -> list[MetricsRow | Notice | PolicyFile]:
        reports = self.reports.copy()
        del self.reports[: len(reports)]  # Another thread may have added one since.
        return reports

    def end_setup(self) -> None:
        self.closed_in, self._from_setup = None, self.topics.copy()

    @contextmanager
    def restoring(self, adopt: Callable[[dict[str, Any]], dict[str, Any]]) -> Generator[None]:
        self.adopt = adopt
        try:
            yield
        finally:
            self.adopt = dict

    def set_timer(self, seconds: float, content: Any) -> int:
        self.check_open()
        if not 0 <= seconds < float("inf"):
            raise ValueError(f"a timer needs 0 or more seconds, not {seconds}")
        self._serial += 1
        self._schedule(self._serial, float(seconds), encode(content))
        return self._serial

    def next_due(self) -> float | None:
        while self._by_due and self._by_due[0][1] not in self.timers:
            heapq.heappop(self._by_due)
        return self._by_due[0][0] if self._by_due else None

    def take_due(self, now: float) -> list[int]:
        """The timers that are due. Each stays in `timers`, and can be cancelled, until it runs."""
        due = []
        while self._by_due and self._by_due[0][0] <= now:
            due.append(heapq.heappop(self._by_due)[1])
        return due

    def state_dict(self) -> dict[str, Any]:
        now, timers = time.monotonic(), self.timers.copy()
        return {
            "timers": [[timer, due - now, data] for timer, (due, data) in timers.items()],
            "topics": sorted(self.topics),
            "given_up": sorted(self._from_setup - self.topics),
            "has_started": self.has_started,
            "finished": self.finished,
            "serial": self._serial,
            "directory": [" ".join(self.names), self.services, self.is_newcomer],
            "waiting": self.waiting.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any], fresh: bool = False) -> None:
        if "directory" in state:
            names, self.services, self.is_newcomer = state["directory"]
            self.names = names.split()
            self.waiting.load_state_dict(state["waiting"], may_drop=fresh)
        for timer in state["timers"]:
            self._schedule(*timer)
        self.topics = self.topics.union(state["topics"]).difference(state["given_up"])
        self.has_started, self.finished = state["has_started"], state["finished"]
        self._serial = state["serial"]
        self.reports.clear()  # What `setup` logged is already in the metrics.

    def _add(self, envelope: Message) -> None:
        self.check_open()
        self.outbox.append(envelope)
        self.outbox_size += weight(envelope)

    def _schedule(self, timer: int, seconds: float, data: bytes) -> None:
        due = time.monotonic() + seconds
        self.timers[timer] = (due, data)
        if len(self._by_due) > 2 * len(self.timers) + 64:  # Mostly cancelled timers.
            self._by_due = sorted(entry for entry in self._by_due if entry[1] in self.timers)
        heapq.heappush(self._by_due, (due, timer))

    def check_open(self) -> None:
        if self.closed_in:
            advice = ": do that in on_start" if self.closed_in == "setup" else ""
            raise RuntimeError(f"{self.closed_in} cannot send a message or set a timer{advice}")
        if get_ident() != self._thread:
            raise RuntimeError(
                "only a hook's own thread can send a message or set a timer: leave the result "
                "where a hook will find it, and look for it with self.after"
            )
