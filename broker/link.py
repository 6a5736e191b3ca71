"""Sockets that carry frames."""

import math
from collections.abc import Sequence
from typing import Any, Self

import zmq

from .wire import Frame, pack, unpack

# pyzmq's flags are enums, and each use of one costs more than a small send.
NOBLOCK, MORE, POLLIN = int(zmq.NOBLOCK), int(zmq.SNDMORE), int(zmq.POLLIN)


class Socket:
    """A socket with a context of its own, so it is safe to make after a fork.

    One that is made `beside` another shares its context, and closes with it.
    """

    def __init__(
        self, kind: zmq.SocketType, beside: "Socket | None" = None, **options: Any
    ) -> None:
        self._context: zmq.Context[Any] = beside._context if beside else zmq.Context()
        self.raw = self._context.socket(kind)
        # ZeroMQ drops or blocks at its own marks, so credit bounds the queues instead.
        defaults = {"sndhwm": 0, "rcvhwm": 0, "reconnect_ivl": 5, "reconnect_ivl_max": 100}
        defaults["linger"] = 0  # Else a failed connection keeps its frames, and `close` waiting.
        for option, value in (defaults | options).items():
            setattr(self.raw, option, value)
        self._timeout = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, linger: float = 0.0) -> None:
        self._context.destroy(linger=int(linger * 1000))

    def first_part(self, timeout: float | None) -> bytes | None:
        """One blocking call, which costs far less than a poll followed by a receive."""
        millis = _milliseconds(timeout)
        if millis and millis != self._timeout:
            self.raw.rcvtimeo = self._timeout = millis
        try:
            return self.raw.recv(0 if millis else NOBLOCK)
        except zmq.Again:
            return None


class Link(Socket):
    """The dialling end: an agent, a client or a command."""

    def __init__(self, endpoint: str, address: bytes, **options: Any) -> None:
        super().__init__(zmq.DEALER, routing_id=address, **options)
        self._open(endpoint)

    def send(self, *frame: Any) -> bool:
        """False only for a link made with `immediate`, while it is not connected."""
        try:
            self.raw.send(pack(frame), NOBLOCK)
        except zmq.Again:
            return False
        return True

    def receive(self, timeout: float | None) -> Frame | None:
        data = self.first_part(timeout)
        return None if data is None else unpack(data)

    def _open(self, endpoint: str) -> None:
        self.raw.connect(endpoint)


class Door(Socket):
    """The listening end, which knows each caller by its address."""

    def __init__(self, endpoint: str, **options: Any) -> None:
        super().__init__(zmq.ROUTER, router_handover=1, backlog=1024, **options)
        self._open(endpoint)

    def send(self, address: bytes, frame: Any, to_req: bool = False) -> None:
        self.raw.send(address, MORE)
        if to_req:
            self.raw.send(b"", MORE)
        self.raw.send(pack(frame))

    def receive(self, timeout: float | None) -> tuple[bytes, list[memoryview]] | None:
        if (address := self.first_part(timeout)) is None:
            return None
        parts = [self.raw.recv(copy=False)]
        while parts[-1].more:
            parts.append(self.raw.recv(copy=False))
        return address, [part.buffer for part in parts]

    def _open(self, endpoint: str) -> None:
        self.raw.bind(endpoint)


class Loudspeaker(Socket):
    """Repeats publications to outside `SUB` sockets. A slow listener loses some."""

    def __init__(self, endpoint: str) -> None:
        super().__init__(zmq.XPUB, sndhwm=1000)
        self.raw.bind(endpoint)
        self._prefixes: set[bytes] = set()

    def has_listeners(self) -> bool:
        while change := self.first_part(0):
            (self._prefixes.add if change[0] else self._prefixes.discard)(change[1:])
        return bool(self._prefixes)

    def send(self, topic: str, fields: dict[str, Any]) -> None:
        self.raw.send(topic.encode(), MORE)
        self.raw.send(pack(fields))


def wait_for_any(sources: Sequence[Socket | int], timeout: float | None) -> list[Socket | int]:
    """The sockets and file descriptors that can be read, as soon as there is one."""
    handles = {s if isinstance(s, int) else s.raw: s for s in sources}
    ready = zmq.zmq_poll([(handle, POLLIN) for handle in handles], _milliseconds(timeout))
    return [handles[handle] for handle, _ in ready]


def _milliseconds(timeout: float | None) -> int:
    return -1 if timeout is None else math.ceil(min(max(timeout, 0), 3600) * 1000)
