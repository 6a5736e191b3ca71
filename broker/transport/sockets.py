"""Sockets that carry frames."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import zmq

from ..protocol.frames import Frame, Row, pack
from ..protocol.frames.mail import from_parts, to_parts

# pyzmq's flags are enums, and each use of one costs more than a small send.
NOBLOCK, MORE, POLLIN = int(zmq.NOBLOCK), int(zmq.SNDMORE), int(zmq.POLLIN)
SPIN = 200e-6  # Seconds.
_SHORT_WAITS = (
    8  # In a row, before it polls. Where short and long ones alternate, polling is waste.
)


class Socket:
    """A socket with a context of its own, so it is safe to make after a fork.

    A context has two threads and several open files, so many sockets may be given one `context`.
    """

    def __init__(
        self, kind: zmq.SocketType, context: zmq.Context[Any] | None = None, **options: Any
    ) -> None:
        self._context: zmq.Context[Any] = context or zmq.Context()
        self._owns_context = context is None
        self.raw = self._context.socket(kind)
        # ZeroMQ drops or blocks at its high-water marks, so credit bounds the queues instead.
        defaults = {"sndhwm": 0, "rcvhwm": 0, "reconnect_ivl": 5, "reconnect_ivl_max": 100}
        defaults["linger"] = 0  # Else a failed connection keeps its frames, and `close` waiting.
        for option, value in (defaults | options).items():
            setattr(self.raw, option, value)
        self._timeout = -1
        self._short_waits = 0
        self._itself = [(self.raw, POLLIN)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, linger: float = 0.0) -> None:
        close = self._context.destroy if self._owns_context else self.raw.close
        close(linger=int(linger * 1000))

    def rebind(self) -> None:
        """Listens anew if its `ipc` file has been removed. The connections that it has stay."""
        endpoint = os.fsdecode(self.raw.last_endpoint)
        if not Path(endpoint.removeprefix("ipc://")).exists():
            with suppress(zmq.ZMQError):  # Its folder has gone again.
                self.raw.bind(endpoint)

    def first_part(self, timeout: float | None) -> bytes | None:
        """If the last waits were short it first polls, as a sleeping core is slow to wake."""
        if timeout is not None and timeout <= 0:
            return self.raw.recv() if zmq.zmq_poll(self._itself, 0) else None
        began = time.perf_counter()
        while self._short_waits >= _SHORT_WAITS and time.perf_counter() - began < SPIN:
            os.sched_yield()
            if zmq.zmq_poll(self._itself, 0):
                return self.raw.recv()
        part = self._sleep_for_part(_milliseconds(timeout))
        was_short = part is not None and time.perf_counter() - began < 4 * SPIN
        self._short_waits = (self._short_waits + 1) * was_short
        return part

    def _sleep_for_part(self, millis: int) -> bytes | None:
        """One blocking call, which costs far less than a poll followed by a receive."""
        if millis != self._timeout:
            self.raw.rcvtimeo = self._timeout = millis
        try:
            return self.raw.recv()
        except zmq.Again:
            return None

    def _other_parts(self) -> list[memoryview]:
        parts = [self.raw.recv(copy=False)]
        while parts[-1].more:
            parts.append(self.raw.recv(copy=False))
        return [part.buffer for part in parts]

    def _send_parts(self, parts: list[Any], flags: int = 0) -> None:
        for part in parts[:-1]:
            self.raw.send(part, flags | MORE, copy=False)
        self.raw.send(parts[-1], flags, copy=len(parts) == 1)


class Link(Socket):
    """A DEALER socket, for an agent, a client or a command."""

    def __init__(self, endpoint: str, address: bytes, **options: Any) -> None:
        super().__init__(zmq.DEALER, routing_id=address, **options)
        self._open(endpoint)

    def send(self, frame: Frame) -> None:
        try:
            self._send_parts(to_parts(frame), NOBLOCK)
        except zmq.Again:  # The link has broken, and is one that never reconnects.
            return

    def receive(self, timeout: float | None) -> Row | None:
        data = self.first_part(timeout)
        return None if data is None else from_parts(data, self._further_parts())

    def _further_parts(self) -> Iterator[memoryview]:
        while True:
            yield self.raw.recv(copy=False).buffer

    def _open(self, endpoint: str) -> None:
        self.raw.connect(endpoint)


class RouterSocket(Socket):
    """A ROUTER socket. A peer's address is its routing id."""

    def __init__(self, endpoint: str, **options: Any) -> None:
        super().__init__(zmq.ROUTER, router_handover=1, backlog=1024, **options)
        self._open(endpoint)

    def send(self, address: bytes, frame: Row) -> None:
        self.raw.send(address, MORE)
        self._send_parts(to_parts(frame))

    def answer_req(self, route: list[bytes], fields: dict[str, Any]) -> None:
        """The `route` is the caller's address, and all that it sent before the empty part."""
        self._send_parts([*route, b"", pack(fields)])

    def receive(self, timeout: float | None) -> tuple[bytes, list[memoryview]] | None:
        address = self.first_part(timeout)
        return None if address is None else (address, self._other_parts())

    def _open(self, endpoint: str) -> None:
        self.raw.bind(endpoint)


class Publisher(Socket):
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
