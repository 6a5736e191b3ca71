"""The broker's rules for routing, credit and ending. It has no socket and reads no clock."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .codec import encode
from .mailbox import Mailbox
from .message import Message
from .requests import OpenRequests
from .tap import Tap
from .wire import (
    BROKER,
    CLIENT_PREFIX,
    DIRECTORY,
    WINDOW,
    Frame,
    envelopes,
    singly,
    weight,
    with_content,
)

HARD_LIMIT = 64  # In a cycle of pauses a mailbox may grow to this many times its capacity.


class Overflow(Exception):
    """Agents that fill each other's mailboxes have reached the hard limit."""


@dataclass(eq=False)
class Seat:
    """An agent's place in the run. It outlives the processes that take it."""

    name: str
    role: str
    mailbox: Mailbox
    topics: set[str] = field(default_factory=set)
    busy: bool = True
    owed: int = 0  # Bytes that it has posted and not yet been given credit for.
    filled: set[Seat] = field(default_factory=set)


@dataclass(eq=False)
class Guest:
    """An outside client. It has no mailbox, as it only gets answers."""

    accepted: int = 0
    connected: bool = False
    answers: deque[Message] = field(default_factory=lambda: deque(maxlen=1000))
    filled: set[Seat] = field(default_factory=set)


class Exchange:
    """Takes what agents and guests post, and works out the frames that are due to each.

    The caller sets `now`, calls any of the other methods, then sends what `frames` yields.
    """

    def __init__(
        self, roles: dict[str, str], capacity: int, tap: Tap, window: int = WINDOW
    ) -> None:
        self.now = 0.0
        self.tap = tap
        self.seats = {name: Seat(name, role, Mailbox(window)) for name, role in roles.items()}
        self.guests: dict[str, Guest] = {}
        self.requests = OpenRequests()
        self.finished: set[str] = set()
        self.publications: list[Message] = []
        self._capacity, self._window = capacity, window
        self._subscribers: dict[str, list[Seat]] = {}
        self._active = set(self.seats.values())
        self._touched: set[Seat] = set()
        self._creditors: set[Seat] = set()
        self._answered: set[str] = set()
        self._unacknowledged: set[str] = set()

    def seat(self, name: str, topics: Iterable[str], fresh: bool = False) -> None:
        """A new process takes the seat, and gets all that the last one had not handled.

        A `fresh` one has no memory of the unanswered requests, so it gets them again.
        """
        seat = self.seats[name]
        mail = list(seat.mailbox)
        if fresh:
            unread = set(map(_hashable, mail))
            asked = [request for request in self.requests if request.receiver == name]
            mail[:0] = [request for request in asked if _hashable(request) not in unread]
        self._refill(seat, mail)
        seat.owed, seat.busy = 0, True
        self._subscribe(seat, dict.fromkeys(seat.topics, False) | dict.fromkeys(topics, True))
        self._touch(seat)

    def post(
        self,
        name: str,
        mail: list[Message],
        handled: int,
        busy: bool,
        finished: bool,
        topics: Mapping[str, bool] | None,
    ) -> None:
        """An agent's outgoing mail, and how it stands after the hooks that sent it.

        `topics` says of each that has changed whether the agent now wants it.
        """
        seat = self.seats[name]
        seat.mailbox.forget(handled)
        seat.busy = busy
        (self.finished.add if finished else self.finished.discard)(name)
        if topics is not None:
            self._subscribe(seat, dict(topics))
        for envelope in mail:
            if envelope.sender != name:
                raise ValueError(f"{name} cannot send as {envelope.sender}")
            seat.owed += (size := weight(envelope))
            self._route(envelope, size, seat.filled)
        if seat.owed >= self._window // 2:
            self._creditors.add(seat)
        self._touch(seat)

    def greet(self, name: str) -> int:
        """A guest has connected, perhaps again. Returns the number of its last message here."""
        guest = self.guests.setdefault(name, Guest())
        guest.connected = True
        self._answered.add(name)
        self._unacknowledged.add(name)
        return guest.accepted

    def submit(self, number: int, envelope: Message, refusal: str | None = None) -> bool:
        """Accepts a guest's message only if it is the next, so a guest may safely resend.

        With a `refusal` it is not delivered, and the guest is told that.
        """
        guest = self.guests.setdefault(envelope.sender, Guest())
        if number != guest.accepted + 1:
            return False
        guest.accepted = number
        if refusal is None:
            self._route(envelope, weight(envelope), guest.filled)
        else:
            self._fail(envelope, refusal)
        self._unacknowledged.add(envelope.sender)
        return True

    def withdraw(self, name: str, place: int, refusal: str) -> None:
        """Takes a message out of a mailbox before a new process takes that seat."""
        mail = list(self.seats[name].mailbox)
        envelope = mail.pop(place)
        self._refill(self.seats[name], mail)
        self.requests.close(envelope.answer(name, "failure", None), self.now)
        self._fail(envelope, refusal)

    def has_unhandled_from(self, sender: str) -> bool:
        return any(seat.mailbox.has_any_from(sender) for seat in self._active)

    def dismiss(self, name: str) -> None:
        self.guests.pop(name, None)
        self.requests.abandon(name)

    def frames(self) -> Iterator[tuple[str, Frame]]:
        for request in self.requests.expire(self.now) if self.requests.deadlines else ():
            self._fail(request, f"{request.receiver} did not answer by the reply-by time")
        if self.requests.has_surplus:
            self.requests.forget_surplus(sum(len(seat.mailbox) for seat in self.seats.values()))
        while self._touched:
            seat = self._touched.pop()
            if mail := seat.mailbox.deliver():
                yield seat.name, ("mail", mail)
        for seat in self._creditors and [s for s in self._creditors if self._may_go_on(s)]:
            yield seat.name, ("credit", seat.owed)
            seat.owed = 0
            self._creditors.remove(seat)
        if self._answered or self._unacknowledged:
            yield from self._guest_frames()

    @property
    def quiet(self) -> bool:
        """No hook, message, timer or deadline is pending."""
        return not self._active and not self.requests.has_deadline

    def waits(self) -> list[tuple[str, str | None]]:
        """Which agents wait for whom. An outside client's request is no reason to fail a run."""
        return sorted({(r.sender, r.receiver) for r in self.requests if r.sender in self.seats})

    def directory(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"role": seat.role, "state": self._state(seat), "mailbox": len(seat.mailbox)}
            for name, seat in self.seats.items()
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "mail": {name: list(seat.mailbox) for name, seat in self.seats.items()},
            "requests": self.requests.state_dict(self.now),
            "guests": {name: (g.accepted, list(g.answers)) for name, g in self.guests.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, mail in state["mail"].items():
            for envelope in envelopes(mail):
                self.seats[name].mailbox.put(envelope, weight(envelope))
        self.requests.load_state_dict(state["requests"], self.now)
        for name, (accepted, answers) in state["guests"].items():
            self.guests[name] = Guest(accepted)
            self.guests[name].answers += envelopes(answers)

    def _route(self, envelope: Message, size: int, filled: set[Seat]) -> None:
        if envelope.in_reply_to is not None and envelope.is_final_answer:
            if (latency := self.requests.close(envelope, self.now)) is not None:
                self.tap.latencies.append(latency)
            elif self.requests.is_late(envelope):
                self.tap.dropped += 1
                return
            if self.requests.cancels:
                self.requests.settle_cancel(envelope)
        self._forward(envelope, size, filled)

    def _forward(self, envelope: Message, size: int, filled: set[Seat]) -> None:
        self.tap.see(envelope, self.now)
        if envelope.topic is not None:
            self.publications.append(envelope)
            seats = self._subscribers.get(envelope.topic, ())
        elif seat := self.seats.get(envelope.receiver or ""):
            if envelope.performative == "request":
                self.requests.open(envelope, self.now)
            elif envelope.performative == "cancel":
                self.requests.cancel(envelope)
            seats = (seat,)
        else:
            for single in singly(envelope):
                self._to_no_agent(single)
            return
        for seat in seats:
            seat.mailbox.put(envelope, size)
            self._touched.add(seat)
            self._active.add(seat)
            if seat.mailbox.exceeds(self._capacity):
                filled.add(seat)

    def _to_no_agent(self, envelope: Message) -> None:
        receiver = str(envelope.receiver)
        if envelope.in_reply_to is not None and receiver.startswith(CLIENT_PREFIX):
            self._answer_guest(receiver, envelope)
        elif receiver == DIRECTORY and envelope.performative == "request":
            self._say(envelope.answer(DIRECTORY, "inform", encode(self.directory())))
        elif envelope.sender in (BROKER, DIRECTORY) or receiver == BROKER:
            self.tap.dropped += 1  # Answering would start an endless exchange of failures.
        else:
            self._fail(envelope, f"there is no agent named {receiver!r}")

    def _answer_guest(self, name: str, envelope: Message) -> None:
        if guest := self.guests.get(name):
            guest.answers.append(envelope)
            self._answered.add(name)
        else:
            self.tap.dropped += 1

    def _fail(self, envelope: Message, reason: str) -> None:
        self._say(envelope.answer(BROKER, "failure", encode(reason)))

    def _say(self, envelope: Message) -> None:
        self._forward(envelope, weight(envelope), set())

    def _guest_frames(self) -> Iterator[tuple[str, Frame]]:
        """Answers go first, so a guest that has its acknowledgement has heard of any failure."""
        for name in self._answered | self._unacknowledged:
            guest = self.guests.get(name)
            if guest and guest.connected:
                if guest.answers:
                    answers = list(guest.answers)
                    guest.answers.clear()
                    yield name, ("mail", answers)
                if name not in self._unacknowledged or self._still_full(guest):
                    continue
                yield name, ("accepted", guest.accepted)
            self._unacknowledged.discard(name)
        self._answered.clear()

    def _touch(self, seat: Seat) -> None:
        self._touched.add(seat)
        if seat.busy or seat.mailbox.size:
            self._active.add(seat)
        else:
            self._active.discard(seat)

    def _refill(self, seat: Seat, mail: list[Message]) -> None:
        seat.mailbox = Mailbox(self._window)
        for envelope in mail:
            seat.mailbox.put(envelope, weight(envelope))

    def _subscribe(self, seat: Seat, changes: dict[str, bool]) -> None:
        for topic, wanted in changes.items():
            if wanted and topic not in seat.topics:
                seat.topics.add(topic)
                self._subscribers.setdefault(topic, []).append(seat)
            elif topic in seat.topics and not wanted:
                seat.topics.remove(topic)
                self._subscribers[topic].remove(seat)
                if not self._subscribers[topic]:
                    del self._subscribers[topic]

    def _still_full(self, sender: Seat | Guest) -> set[Seat]:
        if sender.filled:
            sender.filled = {s for s in sender.filled if s.mailbox.exceeds(self._capacity)}
        return sender.filled

    def _may_go_on(self, sender: Seat) -> bool:
        """True unless the sender has filled a mailbox that can drain without its help."""
        full = self._still_full(sender)
        if not all(sender in self._waits_for(seat) for seat in full):
            return False
        if any(seat.mailbox.size > HARD_LIMIT * self._capacity for seat in full):
            cycle = full.union(*map(self._waits_for, full))
            names = ", ".join(sorted(seat.name for seat in cycle))
            raise Overflow(
                f"a cycle of agents ({names}) sends faster than it handles, and a mailbox has "
                f"passed the limit of {HARD_LIMIT * self._capacity:,} bytes"
            )
        return True

    def _waits_for(self, start: Seat) -> set[Seat]:
        """Every seat that must drain before `start` runs again."""
        found, frontier = set(), [start]
        while frontier:
            seat = frontier.pop()
            if seat.owed >= self._window:
                new = self._still_full(seat) - found
                found |= new
                frontier += new
        return found

    def _state(self, seat: Seat) -> str:
        if seat.owed >= self._window:
            return "paused"
        return "finished" if seat.name in self.finished else "running"


def _hashable(envelope: Message) -> Message:
    return with_content(envelope, bytes(envelope.content))
