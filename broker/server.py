"""The broker's process: it moves frames between the sockets and the router."""

import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from .message import AWAITED, QUESTIONS, Message
from .protocol.codec import encode
from .protocol.envelopes import (
    AGENT_PREFIX,
    BROKER,
    LAUNCHER,
    REMOTE_PREFIX,
    check,
    check_batch,
    client_name,
    envelopes,
    singly,
)
from .protocol.frames import Frame, Row, broker, pack, unpack
from .protocol.frames.agent import Failed, Fingerprint, Roster
from .protocol.frames.mail import (
    FromClient,
    Goodbye,
    Hello,
    Inquire,
    Mail,
    Post,
    Submit,
    Unhandled,
    Welcome,
    from_parts,
)
from .routing import outside
from .routing.journal import Journal
from .routing.membership import OpenRouter
from .routing.router import Overflow
from .routing.traffic import TrafficCounter
from .transport.curve import CurveServer, Keys
from .transport.open_files import allow_open_files
from .transport.sockets import Publisher, RouterSocket, wait_for_any

DIGEST_SECONDS = 0.2
_OTHER_QUESTIONS = tuple(QUESTIONS - {"request"})
BURST = 64  # Frames read before any is sent on, so that a busy receiver gets them as one.


class Server:
    """Serves agents, clients and plain `REQ` sockets, and relays the launcher's orders."""

    def __init__(self, job: broker.BrokerJob) -> None:
        allow_open_files(len(job.roles))  # Its fork server may have started with a lower limit.
        self.local, self.publisher = RouterSocket(job.requests), Publisher(job.publications)
        self.remote = CurveServer(job.listen, Keys(*job.keys)) if job.listen and job.keys else None
        self.serving = True
        self.router = OpenRouter(job.roles, job.mailbox_bytes, TrafficCounter(job.record))
        self.journal = Journal(Path(job.journal), job.segment)
        self._must_finish = job.must_finish
        self._set_aside: dict[outside.Key, str] = {}
        self._inquirers: set[str] = set()  # Clients that ask whether their mail has been handled.
        self._addresses: dict[str, bytes] = {}
        self._registered: dict[bytes, str] = {}
        self._plain: dict[str, tuple[list[bytes], Message]] = {}  # Each `REQ`'s route and message.
        # Agents' frames wait for `Restore`, and clients' frames for `Open`.
        self._restored = self._is_new = self._open = self._takes_clients = False
        self._early: list[tuple[bytes, list[memoryview]]] = []
        self._digest_due: float | None = None
        self._quiet: broker.Quiet | None = None
        self._is_dirty = True

    def step(self, timeout: float | None) -> None:
        """Waits that long for a frame, takes in a burst of them, and sends all that is due."""
        if self.remote and self._restored:
            wait_for_any([self.local, self.remote], timeout)
            self._read(self.remote, self._from_remote, timeout := 0)
        self._read(self.local, self._admit, timeout)
        if self._open:
            self._send_due_frames()

    def close(self) -> None:
        self.publisher.close()
        self.journal.close()
        for socket in filter(None, (self.remote, self.local)):
            socket.close(linger=0.2)  # The last orders and answers are still on their way.

    def timeout(self) -> float | None:
        dues = [d for d in (self._digest_due, self.router.next_due()) if d]
        return min(dues) - time.time() if dues and self._open else None

    def _read(
        self, socket: RouterSocket, admit: Callable[..., None], timeout: float | None
    ) -> None:
        arrival, room = socket.receive(timeout), BURST
        self.router.now = time.time()
        while arrival:
            admit(*arrival)
            room -= 1
            arrival = socket.receive(0) if room else None

    def _admit(self, address: bytes, parts: list[memoryview]) -> None:
        if address == LAUNCHER:
            self._obey(broker.ToBroker.read(unpack(parts[0])))
        elif self._restored and address.startswith(AGENT_PREFIX):
            self._from_agent(address, from_parts(parts[0], iter(parts[1:])))
        elif self._takes_clients:
            self._from_outside(address, parts)
        else:
            self._early.append((address, parts))

    def _admit_early(self) -> None:
        early, self._early = self._early, []
        for arrival in early:
            self._admit(*arrival)

    def _obey(self, frame: broker.ToBroker) -> None:
        match frame:
            case broker.Tell(address, order):
                self._way_to(address).send(address, order)
            case broker.Restore(snapshot, set_aside):
                self._set_aside = {(sender, number): why for sender, number, why in set_aside}
                self.router.requests.pause(self.router.now, True)
                if snapshot:
                    self._restore(unpack(snapshot))
                self._restored, self._is_new = True, not snapshot
                self._send_news()
                self._admit_early()
            case broker.Register(name, address, topics, fresh):
                self._unregister(name)
                self._addresses[name], self._registered[address] = address, name
                self.router.register(name, topics, fresh)
            case broker.Add(roles):
                for name, role in roles.items():
                    self.router.add(name, role)
            case broker.Announce(names):
                self._send_rosters(new := self.router.announce(names), new)
            case broker.Remove(name, reason):
                self._unregister(name)
                self.router.remove(name, reason)
            case broker.Suspend(name, reason, snapshot) if name in self.router.agents:
                self._unregister(name)
                self.router.suspend(name, reason, unpack(snapshot) if snapshot else None)
            case broker.Open(takes_clients, links):
                self.router.links.loss, self.router.links.delay, self.router.links.seed = links
                new = self.router.announce(names := list(self._addresses), silently=self._is_new)
                new = [] if self._is_new else new
                self._send_rosters(names if any(self.router.listed.values()) else new, new)
                for number, envelope in self.journal.replay(self.router.now):
                    refusal = self._set_aside.get((envelope.sender, number))
                    self.router.submit(number, envelope, refusal)
                for reason in self.journal.damage:
                    self.local.send(LAUNCHER, broker.JournalDamaged(reason))
                self._open, self._takes_clients = True, takes_clients
                self._admit_early()
            case broker.Pause(is_paused):
                self.router.requests.pause(self.router.now, is_paused)
            case broker.Withdraw(name, message, reason, only_from_req):
                if message[0] in self._plain or not only_from_req:
                    self._withdraw(name, message, reason)
            case broker.TakeSnapshot():
                self._is_dirty = not self.router.quiet
                self._send_digest()
                self._report_quiet()
                snapshot = pack(self.router.state_dict())
                self.local.send(LAUNCHER, broker.Snapshot(snapshot, self.journal.start_segment()))
            case broker.Rebind():
                self.local.rebind()
                self.publisher.rebind()
            case broker.Exit():
                self.serving = False

    def _unregister(self, name: str) -> None:
        self._registered.pop(self._addresses.pop(name, b""), None)
        self._is_dirty = True

    def _send_rosters(self, names: list[str], newcomers: list[str]) -> None:
        for name in names:
            roster = Roster(self.router.listed, name in newcomers)
            self._way_to(address := self._addresses[name]).send(address, roster)

    def _send_news(self) -> None:
        """At once, as the launcher must have it before that agent's next report."""
        for frame in self.router.news:
            if isinstance(frame, broker.Left):
                self._unregister(frame.name)
            self.local.send(LAUNCHER, frame)
        self.router.news.clear()

    def _restore(self, state: dict[str, Any]) -> None:
        self.router.load_state_dict(state)
        for key, name, envelope in outside.in_mailboxes(state) if self._set_aside else ():
            if key in self._set_aside:
                self._withdraw(name, (key[0], outside.checksum(envelope)), self._set_aside[key])

    def _withdraw(self, name: str, message: Fingerprint, refusal: str) -> None:
        sender, checksum = message
        for place, envelope in enumerate(self.router.agents[name].mailbox):
            if envelope.sender == sender and outside.checksum(envelope) == checksum:
                self.router.withdraw(name, place, refusal)
                return

    def _from_agent(self, address: bytes, row: Row) -> None:
        if not Post.is_kind_of(row):
            self.local.send(LAUNCHER, broker.Report(address, row))
        elif name := self._registered.get(address):
            self._is_dirty = True
            _, mail, handled, busy, finished, topics = row  # Unpacking is cheaper than `read`.
            self.router.post(name, envelopes(mail), handled, busy, finished, topics)
            if self.router.news:
                self._send_news()

    def _from_remote(self, address: bytes, parts: list[memoryview]) -> None:
        """A remote peer can post only under a name that the launcher registered for it."""
        if not address.startswith(REMOTE_PREFIX):
            self.router.traffic.dropped += 1
            return
        try:
            row = from_parts(parts[0], iter(parts[1:]))
            if Post.is_kind_of(row):
                for envelope in Post.read(row).mail:
                    check_batch(Message._make(envelope))
            self._from_agent(address, row)
        except (ValueError, TypeError, LookupError) as error:
            self._registered.pop(address, None)
            reason = f"the broker refused its frame: {error}"
            self._from_agent(address, Failed(reason, False, None, False))

    def _way_to(self, address: bytes) -> RouterSocket:
        return self.remote if self.remote and address.startswith(REMOTE_PREFIX) else self.local

    def _from_outside(self, address: bytes, parts: list[memoryview]) -> None:
        # A `REQ` socket puts an empty part before its message, and `REQ_CORRELATE` an id before it.
        gap = next((place for place, part in enumerate(parts[:-1]) if not part), None)
        route = [] if gap is None else [address, *map(bytes, parts[:gap])]
        name = client_name(address)
        self._addresses[name] = address
        try:
            if route:
                self._from_req(name, route, parts[len(route) :])
            else:
                self._from_client(name, FromClient.read(unpack(parts[0])))
        except (ValueError, TypeError) as error:
            self.router.traffic.dropped += 1
            reason = encode(str(error))
            answer = Message("not-understood", BROKER, name, reason, in_reply_to="")
            if route:
                self.local.answer_req(route, _fields(answer))
            else:
                self.local.send(address, Mail([answer]))
            if name not in self.router.clients:
                del self._addresses[name]

    def _from_client(self, name: str, frame: FromClient) -> None:
        match frame:
            case Hello():
                self._welcome(name)
            case Submit(number, row):
                envelope = check(Message._make(row)._replace(sender=name))
                self._welcome(name)  # After a recovery, this may come before any hello.
                self._submit(number, envelope)
            case Inquire():
                self._welcome(name)
                self._inquirers.add(name)
            case Goodbye():
                self._dismiss(name)

    def _welcome(self, name: str) -> None:
        if not ((client := self.router.clients.get(name)) and client.connected):
            self.local.send(self._addresses[name], Welcome(self.router.greet(name)))

    def _from_req(self, name: str, route: list[bytes], body: list[memoryview]) -> None:
        if len(body) > 1 or not isinstance(fields := unpack(body[0]), dict):
            raise ValueError("a message must be a msgpack map, in one frame")
        if unknown := fields.keys() - set(Message._fields):
            raise ValueError(f"unknown field {unknown.pop()!r}: use {', '.join(Message._fields)}")
        # The name keeps the journal's numbering apart from this socket's earlier messages.
        client = f"{name}-{time.time_ns():x}"
        defaults = {"performative": "request", "receiver": None, "content": encode(None)}
        is_question = fields.get("performative") in _OTHER_QUESTIONS
        defaults |= {"reply_with": AWAITED * is_question + client, "conversation_id": client}
        envelope = check(Message(**defaults | fields | {"sender": client, "reply_to": None}))
        del self._addresses[name]
        self._plain[client] = route, envelope
        self.router.greet(client)
        self._submit(1, envelope)

    def _submit(self, number: int, envelope: Message) -> None:
        if self.router.submit(number, envelope):
            self._is_dirty = True
            self.journal.append(number, envelope, self.router.now)

    def _dismiss(self, name: str) -> None:
        self.router.dismiss(name)
        self._addresses.pop(name, None)
        self._plain.pop(name, None)

    def _send_due_frames(self) -> None:
        router = self.router
        self.journal.flush()
        try:
            for name, frame in router.frames():
                if name in self._plain:
                    self._answer_req(name, frame)
                elif address := self._addresses.get(name):
                    self._way_to(address).send(address, frame)
        except Overflow as overflow:
            self.local.send(LAUNCHER, broker.Overflowed(str(overflow)))
        while self._inquirers:  # After the mail, which may say that it has failed.
            if address := self._addresses.get(name := self._inquirers.pop()):
                has_any = router.has_unhandled_from(name)
                self.local.send(address, Unhandled(has_any, router.settled, router.quiet))
        for name, (_, asked) in list(self._plain.items()) if self._plain else ():
            if asked.performative not in QUESTIONS:
                if not router.has_unhandled_from(name):
                    self._confirm(name)
            elif router.quiet and asked.performative != "request":  # No answer can come now.
                self._confirm(name)
        if router.publications:
            self._repeat_publications()
        self._digest_due = self._digest_due or router.now + DIGEST_SECONDS
        if self._digest_due <= router.now:
            self._send_digest()
        self._report_quiet()

    def _answer_req(self, name: str, frame: Frame) -> None:
        """A `REQ` socket takes one reply. Only an inform is confirmed without waiting for one."""
        act = self._plain[name][1].performative
        if not isinstance(frame, Mail):
            if act == "inform":
                self._confirm(name)
            return
        if answer := next((own for own in envelopes(frame.mail) if own.settles(act)), None):
            self._reply_to_req(name, answer)

    def _confirm(self, name: str) -> None:
        self._reply_to_req(name, self._plain[name][1].answer(BROKER, "confirm", encode(None)))

    def _reply_to_req(self, name: str, answer: Message) -> None:
        self.local.answer_req(self._plain[name][0], _fields(answer))
        self._dismiss(name)

    def _repeat_publications(self) -> None:
        if self.publisher.has_listeners():
            for envelope in chain.from_iterable(map(singly, self.router.publications)):
                self.publisher.send(envelope.topic or "", _fields(envelope))
        self.router.publications.clear()

    def _send_digest(self) -> None:
        self.local.send(LAUNCHER, self.router.traffic.digest())
        self.local.send(LAUNCHER, broker.Directory(self.router.directory(), self._is_dirty))
        self._digest_due = None

    def _report_quiet(self) -> None:
        router, quiet = self.router, None
        if router.quiet and (router.finished or self._must_finish):
            quiet = broker.Quiet(bool(router.finished), router.waits())
        if quiet != self._quiet:
            self._quiet = quiet
            self.local.send(LAUNCHER, quiet or broker.Active())


def _fields(envelope: Message) -> dict[str, Any]:
    return {field: value for field, value in envelope._asdict().items() if value is not None}


def main(job: Row) -> None:
    server = Server(broker.BrokerJob.read(job))
    while server.serving:
        server.step(server.timeout())
    server.close()
