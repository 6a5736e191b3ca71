"""Envelopes, addresses and their limits. `docs/wire.md` describes the format.

An agent's informs to one receiver or topic travel as a batch: one envelope whose content is a
sequence of contents, as its conversation id is of ids. The broker does its work once for them all.

A large content travels as an attachment: a part of its own after the frame, which nobody copies.
In a process that has received it, it is a `memoryview` of that part.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from ..errors import BadInput
from ..message import PERFORMATIVES, Message
from .codec import encoding

# Socket addresses. Only a remote one may use the TCP port, and any other is a client's.
LAUNCHER, AGENT_PREFIX, REMOTE_PREFIX = b"launcher", b"agent/", b"remote/"
BROKER, DIRECTORY, CLIENT_PREFIX = "broker", "directory", "client-"
SPAWN, LEAVE = "agentctl-spawn", "agentctl-leave"  # The protocols of an agent's own requests.
SERVICE = "\0"  # An agent advertises a service by subscribing to it with this before it.

MAX_CONTENT = 256 << 20
MAX_FIELD = 1024
CHUNK = 4 << 20
WINDOW = 1 << 20  # Bytes under way on one link before its sender waits.
REPORT_WINDOW = 256 << 10  # The same for metrics and policies on their way to the run folder.
_OVERHEAD = 400  # What an envelope takes in memory beyond its content.
PER_MESSAGE = 48  # The same for each further message of a batch.
ATTACHMENT_BYTES = 64 << 10  # From this size on, a part of its own is cheaper than the copies.
SINGLE = (bytes, memoryview)  # The types of one message's content. A batch's is a sequence.
_TEXT_FIELDS = tuple(f for f in Message._fields if f not in ("content", "reply_by"))


encode_content = encoding(MAX_CONTENT)


def envelopes(rows: Iterable[Sequence[Any]]) -> list[Message]:
    return list(map(tuple.__new__, repeat(Message), rows))


def chunks[Data: (bytes, memoryview)](data: Data) -> Iterator[Data]:
    """An agent's state has no limit on its size, so it travels in pieces."""
    return (data[start : start + CHUNK] for start in range(0, len(data), CHUNK))


def weight(envelope: Message) -> int:
    """What an envelope counts against windows and mailboxes, in bytes."""
    if type(content := envelope[3]) in SINGLE:
        return len(content) + _OVERHEAD
    return sum(map(len, content)) + _OVERHEAD + PER_MESSAGE * (len(content) - 1)


def singly(envelope: Message) -> Iterable[Message]:
    """An envelope for each message of a batch."""
    if type(envelope[3]) in SINGLE:
        return (envelope,)
    columns: list[Any] = list(map(repeat, envelope))
    columns[3] = envelope[3]
    if envelope[10] is not None:
        columns[10] = envelope[10]
    return map(tuple.__new__, repeat(Message), zip(*columns, strict=False))


def as_batch(envelope: Message, contents: Any, conversations: Any) -> Message:
    fields = list(envelope)
    fields[3], fields[10] = contents, conversations
    return tuple.__new__(Message, fields)


def client_name(address: bytes) -> str:
    return CLIENT_PREFIX + address.hex()


def is_client(name: str) -> bool:
    """Whether it names a program outside the run. No agent may have such a name."""
    return bool(re.match(CLIENT_PREFIX + "[0-9a-f]{10}", name))


def check_name(name: str) -> str:
    if type(name) is not str or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        raise BadInput(f"{name!r} cannot name an agent: use up to 64 letters, digits, - and _")
    if name in (BROKER, DIRECTORY, "launcher") or is_client(name):
        raise BadInput(f"the name {name} is reserved")
    return name


def name_order(name: str) -> list[int | str]:
    """A key that puts `x-2` before `x-10`."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def seal(message: Message) -> Message:
    """The envelope of a message, or a `ValueError` that says why it cannot be sent."""
    return check(with_content(message, encode_content(message.content)))


def with_content(message: Message, content: Any) -> Message:
    """`message._replace(content=content)`, at a third of the cost."""
    fields = list(message)
    fields[3] = content
    return tuple.__new__(Message, fields)


def check_batch(envelope: Message) -> None:
    """Like `check`, for what may also be a batch."""
    if type(envelope.content) is not tuple:
        check(envelope)
    elif envelope[11:] != (None,) * 3 or envelope.performative != "inform" or not envelope.content:
        raise ValueError("only informs that await no answer can travel together")
    elif (ids := envelope[10]) is not None and (type(ids), len(ids)) != (tuple, len(envelope[3])):
        raise ValueError("a batch needs a conversation id for each content, or none")
    else:
        for single in singly(envelope):
            check(single)


def check(envelope: Message) -> Message:
    for value in envelope[:3] + envelope[4:-1]:
        if value is not None and (type(value) is not str or len(value) > MAX_FIELD):
            field = next(f for f in _TEXT_FIELDS if getattr(envelope, f) is value)
            raise ValueError(f"{field} must be text of at most {MAX_FIELD} characters")
    if envelope.performative not in PERFORMATIVES:
        known = ", ".join(sorted(PERFORMATIVES))
        raise ValueError(f"{envelope.performative!r} is not a FIPA performative: use {known}")
    if (envelope.receiver is None) == (envelope.topic is None):
        raise ValueError("a message needs either a receiver or a topic")
    if envelope.topic is not None and envelope.performative != "inform":
        raise ValueError("only an inform can be published")
    if type(envelope.content) not in SINGLE:
        raise ValueError("content must be bytes: a value encoded with msgpack")
    if (size := len(envelope.content)) > MAX_CONTENT:
        raise ValueError(f"the content takes {size:,} bytes, and the limit is {MAX_CONTENT:,}")
    if (due := envelope.reply_by) is not None and not (
        type(due) in (int, float) and 1e9 < due < 1e11
    ):
        raise ValueError(f"reply_by must be a Unix time, such as time.time() + 5, not {due!r}")
    return envelope
