"""The broker's process: it moves frames between the sockets and the exchange."""

import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from . import outside
from .codec import encode
from .curve import Gate, Keys
from .exchange import Exchange, Overflow
from .journal import Journal
from .link import Door, Loudspeaker, wait_for_any
from .message import Message
from .open_files import allow_open_files
from .tap import Tap
from .wire import (
    AGENT_PREFIX,
    BROKER,
    LAUNCHER,
    REMOTE_PREFIX,
    Frame,
    check,
    check_train,
    client_name,
    envelopes,
    from_parts,
    pack,
    singly,
    unpack,
)

DIGEST_SECONDS = 0.2
BURST = 64  # Frames read before any is sent on, so that a busy receiver gets them as one.


class Server:
    """Serves agents, guests and plain `REQ` sockets, and relays the launcher's orders."""

    def __init__(self, job: dict[str, Any]) -> None:
        allow_open_files(len(job["roles"]))  # Its fork server may be older than the plan.
        self.door, self.speaker = Door(job["requests"]), Loudspeaker(job["publications"])
        self.gate = Gate(job["listen"], Keys(*job["keys"])) if "listen" in job else None
        self.serving = True
        self.exchange = Exchange(job["roles"], job["mailbox_bytes"], Tap(job["record"]))
        self.journal = Journal(Path(job["journal"]), job["segment"])
        self._must_finish = job["must_finish"]
        self._set_aside: dict[outside.Key, str] = {}
        self._inquirers: set[str] = set()  # Guests that ask whether their mail has been handled.
        self._addresses: dict[str, bytes] = {}
        self._seated: dict[bytes, str] = {}
        self._plain: dict[str, tuple[list[bytes], Message]] = {}  # Each `REQ`'s route and message.
        # Agents wait until the launcher is there to hear them, and guests until all are seated.
        self._restored = self._open = self._takes_guests = False
        self._early: list[tuple[bytes, list[memoryview]]] = []
        self._digest_due: float | None = None
        self._ending: Frame | None = None
        self._is_stirred = True

    def step(self, patience: float | None) -> None:
        """Waits that long for a frame, takes in a burst of them, and sends all that is due."""
        if self.gate and self._restored:
            wait_for_any([self.door, self.gate], patience)
            self._read(self.gate, self._from_afar, patience := 0)
        self._read(self.door, self._admit, patience)
        if self._open:
            self._send_due_frames()

    def close(self) -> None:
        self.speaker.close()
        self.journal.close()
        for socket in filter(None, (self.gate, self.door)):
            socket.close(linger=0.2)  # The last orders and answers are still on their way.

    def patience(self) -> float | None:
        dues = [d for d in (self._digest_due, self.exchange.requests.next_deadline()) if d]
        return min(dues) - time.time() if dues and self._open else None

    def _read(self, door: Door, admit: Callable[..., None], patience: float | None) -> None:
        arrival, room = door.receive(patience), BURST
        self.exchange.now = time.time()
        while arrival:
            admit(*arrival)
            room -= 1
            arrival = door.receive(0) if room else None

    def _admit(self, address: bytes, parts: list[memoryview]) -> None:
        if address == LAUNCHER:
            self._obey(unpack(parts[0]))
        elif self._restored and address.startswith(AGENT_PREFIX):
            self._from_agent(address, from_parts(parts[0], iter(parts[1:])))
        elif self._takes_guests:
            self._from_outside(address, parts)
        else:
            self._early.append((address, parts))

    def _admit_early(self) -> None:
        early, self._early = self._early, []
        for arrival in early:
            self._admit(*arrival)

    def _obey(self, frame: Frame) -> None:
        match frame:
            case ("tell", address, order):
                self._way_to(address).send(address, order)
            case ("restore", snapshot, set_aside):
                self._set_aside = {(sender, number): why for sender, number, why in set_aside}
                self.exchange.requests.pause(self.exchange.now, True)
                if snapshot:
                    self._restore(unpack(snapshot))
                self._restored = True
                self._admit_early()
            case ("seat", name, address, topics, fresh):
                self._seated.pop(self._addresses.get(name, b""), None)
                self._addresses[name], self._seated[address] = address, name
                self.exchange.seat(name, topics, fresh)
            case ("open", takes_guests):
                for number, envelope in self.journal.replay(self.exchange.now):
                    refusal = self._set_aside.get((envelope.sender, number))
                    self.exchange.submit(number, envelope, refusal)
                for story in self.journal.damage:
                    self.door.send(LAUNCHER, ("damage", story))
                self._open, self._takes_guests = True, takes_guests
                self._admit_early()
            case ("pause", is_paused):
                self.exchange.requests.pause(self.exchange.now, is_paused)
            case ("withdraw", name, sender, checksum, refusal):
                self._withdraw(name, sender, checksum, refusal)
            case ("withdraw if plain", name, sender, checksum, refusal) if sender in self._plain:
                self._withdraw(name, sender, checksum, refusal)  # No later broker can answer it.
            case ("snapshot",):
                self._is_stirred = not self.exchange.quiet
                self._send_digest()
                self._report_ending()
                snapshot = pack(self.exchange.state_dict())
                self.door.send(LAUNCHER, ("snapshot", snapshot, self.journal.start_segment()))
            case ("rebind",):
                self.door.rebind()
                self.speaker.rebind()
            case ("exit",):
                self.serving = False

    def _restore(self, state: dict[str, Any]) -> None:
        self.exchange.load_state_dict(state)
        for key, name, envelope in outside.in_mailboxes(state) if self._set_aside else ():
            if key in self._set_aside:
                self._withdraw(name, key[0], outside.checksum(envelope), self._set_aside[key])

    def _withdraw(self, name: str, sender: str, checksum: int, refusal: str) -> None:
        for place, envelope in enumerate(self.exchange.seats[name].mailbox):
            if envelope.sender == sender and outside.checksum(envelope) == checksum:
                self.exchange.withdraw(name, place, refusal)
                return

    def _from_agent(self, address: bytes, frame: Frame) -> None:
        if frame[0] != "post":
            self.door.send(LAUNCHER, ("report", address, frame))
        elif name := self._seated.get(address):
            self._is_stirred = True
            self.exchange.post(name, envelopes(frame[1]), *frame[2:])

    def _from_afar(self, address: bytes, parts: list[memoryview]) -> None:
        """An invitation reaches only the seats that the launcher gave to remote addresses."""
        if not address.startswith(REMOTE_PREFIX):
            self.exchange.tap.dropped += 1
            return
        try:
            frame = from_parts(parts[0], iter(parts[1:]))
            for row in frame[1] if frame[0] == "post" else ():
                check_train(Message._make(row))
            self._from_agent(address, frame)
        except (ValueError, TypeError, LookupError) as error:
            self._seated.pop(address, None)
            self._from_agent(
                address, ("failed", f"the broker refused its frame: {error}", False, None)
            )

    def _way_to(self, address: bytes) -> Door:
        return self.gate if self.gate and address.startswith(REMOTE_PREFIX) else self.door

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
                self._from_guest(name, unpack(parts[0]))
        except (ValueError, TypeError) as error:
            self.exchange.tap.dropped += 1
            reason = encode(str(error))
            answer = Message("not-understood", BROKER, name, reason, in_reply_to="")
            if route:
                self.door.answer_req(route, _fields(answer))
            else:
                self.door.send(address, ("mail", [answer]))
            if name not in self.exchange.guests:
                del self._addresses[name]

    def _from_guest(self, name: str, frame: Frame) -> None:
        match frame:
            case ("hello",):
                self._welcome(name)
            case ("submit", int(number), row):
                envelope = check(Message._make(row)._replace(sender=name))
                self._welcome(name)  # After a recovery, this may come before any hello.
                self._submit(number, envelope)
            case ("inquire",):
                self._welcome(name)
                self._inquirers.add(name)
            case ("goodbye",):
                self._dismiss(name)
            case _:
                raise ValueError("unknown frame")

    def _welcome(self, name: str) -> None:
        if not ((guest := self.exchange.guests.get(name)) and guest.connected):
            self.door.send(self._addresses[name], ("welcome", self.exchange.greet(name)))

    def _from_req(self, name: str, route: list[bytes], body: list[memoryview]) -> None:
        if len(body) > 1 or not isinstance(fields := unpack(body[0]), dict):
            raise ValueError("a message must be a msgpack map, in one frame")
        if unknown := fields.keys() - set(Message._fields):
            raise ValueError(f"unknown field {unknown.pop()!r}: use {', '.join(Message._fields)}")
        # The name keeps the journal's numbering apart from this socket's earlier messages.
        guest = f"{name}-{time.time_ns():x}"
        defaults = {"performative": "request", "receiver": None, "content": encode(None)}
        defaults |= {"reply_with": guest, "conversation_id": guest}
        envelope = check(Message(**defaults | fields | {"sender": guest, "reply_to": None}))
        del self._addresses[name]
        self._plain[guest] = route, envelope
        self.exchange.greet(guest)
        self._submit(1, envelope)

    def _submit(self, number: int, envelope: Message) -> None:
        if self.exchange.submit(number, envelope):
            self._is_stirred = True
            self.journal.append(number, envelope, self.exchange.now)

    def _dismiss(self, name: str) -> None:
        self.exchange.dismiss(name)
        self._addresses.pop(name, None)
        self._plain.pop(name, None)

    def _send_due_frames(self) -> None:
        exchange = self.exchange
        self.journal.flush()
        try:
            for name, frame in exchange.frames():
                if name in self._plain:
                    self._answer_req(name, frame)
                elif address := self._addresses.get(name):
                    self._way_to(address).send(address, frame)
        except Overflow as overflow:
            self.door.send(LAUNCHER, ("overflow", str(overflow)))
        while self._inquirers:  # After the mail, which may say that it has failed.
            if address := self._addresses.get(name := self._inquirers.pop()):
                self.door.send(address, ("unhandled", exchange.has_unhandled_from(name)))
        if exchange.publications:
            self._repeat_publications()
        self._digest_due = self._digest_due or exchange.now + DIGEST_SECONDS
        if self._digest_due <= exchange.now:
            self._send_digest()
        self._report_ending()

    def _answer_req(self, name: str, frame: Frame) -> None:
        """A `REQ` socket takes one reply: the final answer to a request, else a confirmation."""
        route, asked = self._plain[name]
        if frame[0] == "mail":
            answer = next((a for a in frame[1] if a.is_final_answer), None)
        elif asked.performative != "request":
            answer = asked.answer(BROKER, "confirm", encode(None))
        else:
            answer = None
        if answer:
            self.door.answer_req(route, _fields(answer))
            self._dismiss(name)

    def _repeat_publications(self) -> None:
        if self.speaker.has_listeners():
            for envelope in chain.from_iterable(map(singly, self.exchange.publications)):
                self.speaker.send(envelope.topic or "", _fields(envelope))
        self.exchange.publications.clear()

    def _send_digest(self) -> None:
        news = self.exchange.tap.digest(), self.exchange.directory(), self._is_stirred
        self.door.send(LAUNCHER, ("digest", *news))
        self._digest_due = None

    def _report_ending(self) -> None:
        exchange, ending = self.exchange, None
        if exchange.quiet and (exchange.finished or self._must_finish):
            ending = (bool(exchange.finished), exchange.waits())
        if ending != self._ending:
            self._ending = ending
            self.door.send(LAUNCHER, ("ending", ending))


def _fields(envelope: Message) -> dict[str, Any]:
    return {field: value for field, value in envelope._asdict().items() if value is not None}


def main(job: dict[str, Any]) -> None:
    server = Server(job)
    while server.serving:
        server.step(server.patience())
    server.close()
