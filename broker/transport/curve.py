"""The two ends of a link between machines: TCP, encrypted with CURVE, for invited keys only.

libzmq takes a peer for dead when no whole part has come from it since a heartbeat. So a long part
crosses in pieces, and both ends send heartbeats: the answer to one may wait behind a long upload.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self, override

import zmq

from ..protocol.frames import Row
from ..protocol.frames.mail import from_parts
from .sockets import Link, RouterSocket, Socket

MAX_FRAME = 1 << 30
PIECE = 64 << 10
LINK_BROKE = os.EX_TEMPFAIL  # The exit code of a remote agent that is disconnected.
_HANDSHAKE_MILLIS = 15_000
_HEARTBEAT_MILLIS = 1000


class Keys(NamedTuple):
    """A run's own pair, and the one pair that it lets in. All are Z85 text."""

    run_public: str
    run_secret: str
    client_public: str
    client_secret: str

    @classmethod
    def generate(cls) -> Self:
        return cls(*(key.decode() for _ in range(2) for key in zmq.curve_keypair()))


class Invitation(NamedTuple):
    """All that a machine needs to reach a run."""

    address: str
    run_key: str
    public_key: str
    secret_key: str
    wait_seconds: float
    """How long either end waits for a silent peer."""


class _InPieces(Socket):
    """Sends each part in pieces. A piece shorter than `PIECE`, even empty, ends the part."""

    @override
    def _send_parts(self, parts: list[Any], flags: int = 0) -> None:
        pieces = [
            memoryview(part)[start : start + PIECE]
            for part in parts
            for start in range(0, len(part) + 1, PIECE)
        ]
        super()._send_parts(pieces, flags)


def _joined(pieces: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    part = []
    for piece in pieces:
        part.append(piece)
        if len(piece) != PIECE:
            yield memoryview(b"".join(part))
            part.clear()


class CurveServer(_InPieces, RouterSocket):
    def __init__(self, address: str, keys: Keys) -> None:
        self._invited = keys.client_public.encode()
        super().__init__(
            f"tcp://{address}",
            curve_server=1,
            curve_secretkey=keys.run_secret.encode(),
            maxmsgsize=MAX_FRAME,
            heartbeat_timeout=0,  # None. It is for the launcher to give up on a machine.
            **_tcp_options(address),
        )

    def callback(self, domain: str, key: bytes) -> bool:
        """Called by pyzmq's authenticator: whether the holder of `key` may connect."""
        return key == self._invited

    @override
    def close(self, linger: float = 0.0) -> None:
        if not self.raw.closed:
            self.raw.close(linger=int(linger * 1000))
            self._authenticator.stop()
        super().close(linger)

    @override
    def _other_parts(self) -> list[memoryview]:
        return list(_joined(super()._other_parts()))

    @override
    def _open(self, endpoint: str) -> None:
        from zmq.auth.thread import ThreadAuthenticator  # It brings asyncio.

        # It must be there before the bind: with none, libzmq lets in every key.
        self._authenticator = ThreadAuthenticator(self._context)
        self._authenticator.start()
        self._authenticator.configure_curve_callback("*", self)
        super()._open(endpoint)


class CurveClient(_InPieces, Link):
    """One connection to a `CurveServer`. It never reconnects, as a break may have lost frames."""

    events: Socket
    """It can be read when `failure` has news."""

    def __init__(self, invitation: Invitation, address: bytes) -> None:
        self.answered = False
        super().__init__(
            f"tcp://{invitation.address}",
            address,
            curve_serverkey=invitation.run_key.encode(),
            curve_publickey=invitation.public_key.encode(),
            curve_secretkey=invitation.secret_key.encode(),
            reconnect_ivl=-1,
            connect_timeout=_HANDSHAKE_MILLIS,
            heartbeat_timeout=int(invitation.wait_seconds * 1000),
            **_tcp_options(invitation.address),
        )

    @override
    def receive(self, timeout: float | None) -> Row | None:
        if (first := self.first_part(timeout)) is None:
            return None
        parts = _joined([first, *(self._other_parts() if self.raw.rcvmore else ())])
        return from_parts(next(parts), parts)

    def failure(self, timeout: float | None) -> str | None:
        """Why the connection is over, if it is."""
        while (event := self.events.first_part(timeout)) is not None:
            self.events.raw.recv()  # The endpoint.
            number = int.from_bytes(event[:2], sys.byteorder)
            if number == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.answered = True
            elif number in _FAILURES:
                return "the connection broke" if self.answered else _FAILURES[number]
        return None

    @override
    def close(self, linger: float = 0.0) -> None:
        if not self.raw.closed:
            self.raw.monitor(None)  # libzmq would block for ever on sending to a closed `events`.
        super().close(linger)

    @override
    def _open(self, endpoint: str) -> None:
        self.raw.monitor("inproc://events")
        self.events = Socket(zmq.PAIR, self._context)
        self.events.raw.connect("inproc://events")
        super()._open(endpoint)


KEY_REFUSED = "it does not accept this invitation's key"
_CLOSED_BY_PEER = "it hung up: another run listens there, or a tunnel that leads to none"
_FAILURES: dict[int, str] = {
    zmq.EVENT_CLOSED: "nothing answers there",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: KEY_REFUSED,
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: _CLOSED_BY_PEER,
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: _CLOSED_BY_PEER,
    zmq.EVENT_DISCONNECTED: _CLOSED_BY_PEER,
}


def _tcp_options(address: str) -> dict[str, Any]:
    timing = {"handshake_ivl": _HANDSHAKE_MILLIS, "heartbeat_ivl": _HEARTBEAT_MILLIS}
    return timing | {"ipv6": address.startswith("[")}
