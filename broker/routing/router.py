"""The broker's rules for routing, credit and ending. It has no socket and reads no clock."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..message import Message
from ..protocol.codec import encode
from ..protocol.envelopes import (
    BROKER,
    CLIENT_PREFIX,
    DIRECTORY,
    WINDOW,
    envelopes,
    singly,
    weight,
    with_content,
)
from ..protocol.frames import Frame
from ..protocol.frames.mail import Accepted, Credit, Mail
from .links import BadLinks
from .mailbox import Mailbox
from .requests import OpenRequests
from .traffic import TrafficCounter

HARD_LIMIT = 64  # In a cycle of pauses a mailbox may grow to this many times its capacity.


class Overflow(Exception):
    """Agents that fill each other's mailboxes have reached the hard limit."""


@dataclass(eq=False)
class Registration:
    """An agent's name and mailbox. They outlive the processes that run the agent."""

    name: str
    role: str
    mailbox: Mailbox
    topics: set[str] = field(default_factory=set)
    busy: bool = True
    has_posted: bool = False  # Whether its process has, and so is past `on_start`.
    owed: int = 0  # Bytes that it has posted and not yet been given credit for.
    filled: set[Registration] = field(default_factory=set)  # Mailboxes that its posts have filled.


@dataclass(eq=False)
class ClientSession:
    """An outside client. It has no mailbox, as it only gets answers."""

    accepted: int = 0
    connected: bool = False
    answers: deque[Message] = field(default_factory=lambda: deque(maxlen=1000))
    filled: set[Registration] = field(default_factory=set)


class Router:
    """Takes what agents and clients post, and works out the frames that are due to each.

    The caller sets `now`, calls any of the other methods, then sends what `frames` yields.
    """

    def __init__(
        self, roles: dict[str, str], capacity: int, traffic: TrafficCounter, window: int = WINDOW
    ) -> None:
        self.now = 0.0
        self.traffic = traffic
        self.agents: dict[str, Registration] = {}
        self.clients: dict[str, ClientSession] = {}
        self.requests = OpenRequests()
        self.links = BadLinks()
        self.finished: set[str] = set()
        self.publications: list[Message] = []
        self._capacity, self._window = capacity, window
        self._subscribers: dict[str, list[Registration]] = {}
        self._active: set[Registration] = set()
        self._touched: set[Registration] = set()
        self._owed_credit: set[Registration] = set()
        self._answered: set[str] = set()
        self._unacknowledged: set[str] = set()
        for name, role in roles.items():
            self.enrol(name, role)

    def enrol(self, name: str, role: str) -> None:
        self.agents[name] = agent = Registration(name, role, Mailbox(self._window))
        self._active.add(agent)

    def strike_off(self, name: str) -> None:
        """Its mailbox is emptied, so that nobody stays paused for it."""
        agent = self.agents.pop(name)
        self._subscribe(agent, dict.fromkeys(agent.topics, False))
        self.refill(agent, [])
        self.finished.discard(name)
        for agents in (self._active, self._touched, self._owed_credit):
            agents.discard(agent)

    def register(self, name: str, topics: Iterable[str], fresh: bool = False) -> None:
        """A new process takes the name, and gets all that the last one had not handled.

        A `fresh` one has no memory of the unanswered requests, so it gets them again.
        """
        agent = self.agents[name]
        mail = list(agent.mailbox)
        if fresh:
            unread = set(map(_hashable, mail))
            asked = [request for request in self.requests if request.receiver == name]
            mail[:0] = [request for request in asked if _hashable(request) not in unread]
        self.refill(agent, mail)
        agent.owed, agent.busy, agent.has_posted = 0, True, False
        self._subscribe(agent, dict.fromkeys(agent.topics, False) | dict.fromkeys(topics, True))
        self.touch(agent)

    def post(
        self,
        name: str,
        mail: list[Message],
        handled: int,
        busy: bool,
        finished: bool,
        topics: Mapping[str, bool] | None,
    ) -> None:
        """An agent's outgoing mail, and its status after the hooks that sent it.

        `topics` says of each that has changed whether the agent now wants it.
        """
        agent = self.agents[name]
        agent.mailbox.forget(handled)
        agent.busy, agent.has_posted = busy, True
        (self.finished.add if finished else self.finished.discard)(name)
        if topics is not None:
            self._subscribe(agent, dict(topics))
            self.on_subscriptions(name)
        route = self._send_over_links if self.links.loss or self.links.delay else self._route
        for envelope in mail:
            if envelope.sender != name:
                raise ValueError(f"{name} cannot send as {envelope.sender}")
            agent.owed += (size := weight(envelope))
            route(envelope, size, agent.filled)
        if agent.owed >= self._window // 2:
            self._owed_credit.add(agent)
        self.touch(agent)

    def on_subscriptions(self, name: str) -> None:
        """They have changed. The mail that came with that news has yet to be routed."""

    def greet(self, name: str) -> int:
        """A client has connected, perhaps again. Returns the number of its last message here."""
        client = self.clients.setdefault(name, ClientSession())
        client.connected = True
        self._answered.add(name)
        self._unacknowledged.add(name)
        return client.accepted

    def submit(self, number: int, envelope: Message, refusal: str | None = None) -> bool:
        """Accepts a client's message only if it is the next, so a client may safely resend.

        With a `refusal` it is not delivered, and the client is told that.
        """
        client = self.clients.setdefault(envelope.sender, ClientSession())
        if number != client.accepted + 1:
            return False
        client.accepted = number
        if refusal is None:
            self._route(envelope, weight(envelope), client.filled)
        else:
            self.fail(envelope, refusal)
        self._unacknowledged.add(envelope.sender)
        return True

    def withdraw(self, name: str, place: int, refusal: str) -> None:
        """Takes a message out of a mailbox before a new process takes that name."""
        mail = list(self.agents[name].mailbox)
        envelope = mail.pop(place)
        self.refill(self.agents[name], mail)
        self.requests.close(envelope.answer(name, "failure", None), self.now)
        self.fail(envelope, refusal)

    def has_unhandled_from(self, sender: str) -> bool:
        return any(agent.mailbox.has_any_from(sender) for agent in self._active)

    def dismiss(self, name: str) -> None:
        self.clients.pop(name, None)
        self.requests.abandon(name)

    def frames(self) -> Iterator[tuple[str, Frame]]:
        if self.links.under_way:
            self._take_arrivals()
        for request in self.requests.expire(self.now) if self.requests.deadlines else ():
            self.fail(request, f"{request.receiver} did not answer by the reply-by time")
        if self.requests.has_surplus:
            self.requests.forget_surplus(sum(len(agent.mailbox) for agent in self.agents.values()))
        while self._touched:
            agent = self._touched.pop()
            if mail := agent.mailbox.deliver():
                yield agent.name, Mail(mail)
        for agent in self._owed_credit and [s for s in self._owed_credit if self._may_go_on(s)]:
            yield agent.name, Credit(agent.owed)
            agent.owed = 0
            self._owed_credit.remove(agent)
        if self._answered or self._unacknowledged:
            yield from self._client_frames()

    @property
    def quiet(self) -> bool:
        """No hook, message, timer or deadline is pending."""
        return not (self._active or self.requests.has_deadline or self.links.under_way)

    @property
    def settled(self) -> bool:
        """No message is pending, though a timer may be."""
        is_working = any(agent.mailbox.size or not agent.has_posted for agent in self._active)
        return not is_working and not self.links.under_way

    def next_due(self) -> float | None:
        """The Unix time at which `frames` may have more, if nothing comes."""
        arrival = self.links.under_way[0][0] if self.links.under_way else None
        dues = (self.requests.next_deadline(), self.requests.unix_time(arrival))
        return min(filter(None, dues), default=None)

    def waits(self) -> list[tuple[str, str | None]]:
        """Which agents wait for whom. An outside client's request is no reason to fail a run."""
        return sorted({(r.sender, r.receiver) for r in self.requests if r.sender in self.agents})

    def directory(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"role": agent.role, "state": self._state(agent), "mailbox": len(agent.mailbox)}
            for name, agent in self.agents.items()
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "mail": {name: list(agent.mailbox) for name, agent in self.agents.items()},
            "requests": self.requests.state_dict(self.now),
            "links": self.links.state_dict(self.requests.clock(self.now)),
            # The key is that of format 1.
            "guests": {name: (c.accepted, list(c.answers)) for name, c in self.clients.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, mail in state["mail"].items():
            for envelope in envelopes(mail):
                self.agents[name].mailbox.put(envelope, weight(envelope))
        self.requests.load_state_dict(state["requests"], self.now)
        if "links" in state:
            self.links.load_state_dict(state["links"], self.requests.clock(self.now))
        for name, (accepted, answers) in state["guests"].items():
            self.clients[name] = ClientSession(accepted)
            self.clients[name].answers += envelopes(answers)

    def _route(self, envelope: Message, size: int, filled: set[Registration]) -> None:
        if envelope.in_reply_to is None or self._is_in_time(envelope):
            self._forward(envelope, size, filled)

    def _is_in_time(self, answer: Message) -> bool:
        """Ends the request that it answers. FIPA's contract net rejects a proposal that is late."""
        if not answer.is_final_answer:
            return True
        if (latency := self.requests.close(answer, self.now)) is not None:
            self.traffic.latencies.append(latency)
        elif self.requests.is_late(answer):
            self.traffic.dropped += 1
            if answer.performative == "propose":
                self.say(answer.answer(str(answer.receiver), "reject-proposal", encode("too late")))
            return False
        if self.requests.cancels:
            self.requests.settle_cancel(answer)
        return True

    def _send_over_links(self, envelope: Message, size: int, filled: set[Registration]) -> None:
        """Only what goes from one agent to another can be lost or delayed."""
        sender, to, now = envelope.sender, envelope.receiver, self.requests.clock(self.now)
        if envelope.topic is not None:
            self.publications.append(envelope)
            agents = self._subscribers.get(envelope.topic, [])
        elif to in self.agents and to != sender:
            agents = [self.agents[to]]
            self._note_request(envelope)
        else:
            self._route(envelope, size, filled)
            return
        self.traffic.see(envelope, self.now)
        for agent in agents:
            for single in singly(envelope):
                if agent.name == sender:
                    self.put(agent, single)
                elif not self.links.carry(single, agent.name, now):
                    self._lose(single)
            filled.add(agent)  # It counts only while that mailbox is too full.

    def _lose(self, envelope: Message) -> None:
        """A request with no deadline would stay open for ever, so its sender is told."""
        self.traffic.lost += 1
        ended = [envelope] if envelope.is_awaited else []
        if envelope.is_final_answer and not self.requests.is_late(envelope):
            ended += filter(None, [self.requests.answered_by(envelope)])
        for request in ended:
            if request.reply_by is None:
                self.requests.close(
                    request.answer(str(request.receiver), "failure", None), self.now
                )
                self.fail(
                    request, f"a message from {envelope.sender} to {envelope.receiver} was lost"
                )

    def _take_arrivals(self) -> None:
        for name, envelope in self.links.arrivals(self.requests.clock(self.now)):
            if envelope.in_reply_to is not None and not self._is_in_time(envelope):
                continue
            if agent := self.agents.get(name):
                self.put(agent, envelope)
            elif (
                envelope.topic is None and not envelope.is_awaited
            ):  # A request has had its failure.
                self._to_no_agent(envelope)

    def _note_request(self, envelope: Message) -> None:
        if envelope.is_awaited:
            self.requests.open(envelope, self.now)
        if envelope.performative == "cancel":
            self.requests.cancel(envelope)

    def _forward(self, envelope: Message, size: int, filled: set[Registration]) -> None:
        self.traffic.see(envelope, self.now)
        if envelope.topic is not None:
            self.publications.append(envelope)
            agents = self._subscribers.get(envelope.topic, ())
        elif agent := self.agents.get(envelope.receiver or ""):
            if envelope.reply_with or envelope.performative != "inform":
                self._note_request(envelope)
            agents = (agent,)
        else:
            for single in singly(envelope):
                self._to_no_agent(single)
            return
        for agent in agents:
            agent.mailbox.put(envelope, size)
            self._touched.add(agent)
            self._active.add(agent)
            if agent.mailbox.exceeds(self._capacity):
                filled.add(agent)

    def _to_no_agent(self, envelope: Message) -> None:
        receiver = str(envelope.receiver)
        if envelope.in_reply_to is not None and receiver.startswith(CLIENT_PREFIX):
            self._answer_client(receiver, envelope)
        elif receiver == DIRECTORY and envelope.performative == "request":
            self.ask_directory(envelope)
        elif envelope.sender in (BROKER, DIRECTORY) or receiver == BROKER:
            self.traffic.dropped += 1  # Answering would start an endless exchange of failures.
        else:
            self.fail(envelope, f"there is no agent named {receiver!r}")

    def ask_directory(self, request: Message) -> None:
        self.say(request.answer(DIRECTORY, "inform", encode(self.directory())))

    def put(self, agent: Registration, envelope: Message) -> None:
        agent.mailbox.put(envelope, weight(envelope))
        self.touch(agent)

    def _answer_client(self, name: str, envelope: Message) -> None:
        if client := self.clients.get(name):
            client.answers.append(envelope)
            self._answered.add(name)
        else:
            self.traffic.dropped += 1

    def fail(self, envelope: Message, reason: str) -> None:
        self.say(envelope.answer(BROKER, "failure", encode(reason)))

    def say(self, envelope: Message) -> None:
        self._forward(envelope, weight(envelope), set())

    def _client_frames(self) -> Iterator[tuple[str, Frame]]:
        """Answers go first, so a client that has its acknowledgement has heard of any failure."""
        for name in self._answered | self._unacknowledged:
            client = self.clients.get(name)
            if client and client.connected:
                if client.answers:
                    answers = list(client.answers)
                    client.answers.clear()
                    yield name, Mail(answers)
                if name not in self._unacknowledged or self._still_full(client):
                    continue
                yield name, Accepted(client.accepted)
            self._unacknowledged.discard(name)
        self._answered.clear()

    def touch(self, agent: Registration) -> None:
        self._touched.add(agent)
        if agent.busy or agent.mailbox.size:
            self._active.add(agent)
        else:
            self._active.discard(agent)

    def refill(self, agent: Registration, mail: list[Message]) -> None:
        agent.mailbox = Mailbox(self._window)
        for envelope in mail:
            agent.mailbox.put(envelope, weight(envelope))

    def _subscribe(self, agent: Registration, changes: dict[str, bool]) -> None:
        for topic, wanted in changes.items():
            if wanted and topic not in agent.topics:
                agent.topics.add(topic)
                self._subscribers.setdefault(topic, []).append(agent)
            elif topic in agent.topics and not wanted:
                agent.topics.remove(topic)
                self._subscribers[topic].remove(agent)
                if not self._subscribers[topic]:
                    del self._subscribers[topic]

    def _still_full(self, sender: Registration | ClientSession) -> set[Registration]:
        if sender.filled:
            sender.filled = {s for s in sender.filled if s.mailbox.exceeds(self._capacity)}
        return sender.filled

    def _may_go_on(self, sender: Registration) -> bool:
        """True unless the sender has filled a mailbox that can drain without its help."""
        full = self._still_full(sender)
        if not all(sender in self._waits_for(agent) for agent in full):
            return False
        if any(agent.mailbox.size > HARD_LIMIT * self._capacity for agent in full):
            cycle = full.union(*map(self._waits_for, full))
            names = ", ".join(sorted(agent.name for agent in cycle))
            raise Overflow(
                f"a cycle of agents ({names}) sends faster than it handles, and a mailbox has "
                f"passed the limit of {HARD_LIMIT * self._capacity:,} bytes"
            )
        return True

    def _waits_for(self, start: Registration) -> set[Registration]:
        """Every agent that must drain before `start` runs again."""
        found, frontier = set(), [start]
        while frontier:
            agent = frontier.pop()
            if agent.owed >= self._window:
                new = self._still_full(agent) - found
                found |= new
                frontier += new
        return found

    def _state(self, agent: Registration) -> str:
        if agent.owed >= self._window:
            return "paused"
        return "finished" if agent.name in self.finished else "running"


def _hashable(envelope: Message) -> Message:
    return with_content(envelope, bytes(envelope.content))
