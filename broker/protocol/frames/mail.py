"""The frames that carry messages: between the broker and its agents and clients."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

from ..envelopes import ATTACHMENT_BYTES, SINGLE, with_content
from .base import Frame, Row, pack, unpack

_content = itemgetter(3)


class ToAgent(Frame):
    """From the broker, or an order of the launcher."""


class FromAgent(Frame):
    """To the broker, which passes all but `Post` on to the launcher."""


class ToClient(Frame):
    """From the broker."""


class FromClient(Frame):
    """To the broker."""


class Post(FromAgent, kind="post"):
    """What an agent's hooks have sent, and its state after them."""

    mail: Sequence[Row]
    handled: int
    busy: bool
    finished: bool
    topics: Mapping[str, bool] | None
    """For each subscription that has changed, whether the agent now wants it."""


class Mail(ToAgent, ToClient, kind="mail"):
    mail: Sequence[Row]


class Credit(ToAgent, kind="credit"):
    size: int


class Hello(FromClient, kind="hello"):
    """Repeated while a client waits, in case the broker is a new one."""


class Welcome(ToClient, kind="welcome"):
    accepted: int
    """The client resends what follows its message of this number."""


class Submit(FromClient, kind="submit"):
    number: int
    envelope: Row


class Accepted(ToClient, kind="accepted"):
    number: int


class Inquire(FromClient, kind="inquire"):
    """Asks for `Unhandled`."""


class Unhandled(ToClient, kind="unhandled"):
    has_any: bool
    """Of this client's messages."""
    is_settled: bool
    """No message at all is pending."""
    is_quiet: bool
    """Nor is a timer, a job or a deadline."""


class Goodbye(FromClient, kind="goodbye"):
    """The broker may forget this client."""


def to_parts(frame: Row) -> list[Any]:
    """A frame with attachments is wrapped, so that its reader knows how many parts follow."""
    mail = frame[1] if type(frame) in (Post, Mail) else ()
    if not mail or max(map(len, map(_content, mail))) < ATTACHMENT_BYTES:
        return [pack(frame)]
    places = [
        n for n, e in enumerate(mail) if type(e[3]) in SINGLE and len(e[3]) >= ATTACHMENT_BYTES
    ]
    light = _with_contents(frame, places, repeat(b""))
    return [pack(("attachments", places, light)), *(mail[place][3] for place in places)]


def from_parts(first: bytes | memoryview, rest: Iterator[memoryview]) -> Row:
    """It takes from `rest` only what belongs to this frame."""
    row = unpack(first)
    return _with_contents(row[2], row[1], rest) if row[0] == "attachments" else row


def _with_contents(frame: Row, places: Iterable[int], contents: Iterator[Any]) -> Row:
    mail = list(frame[1])
    for place, content in zip(places, contents, strict=False):
        mail[place] = with_content(mail[place], content)
    return (frame[0], mail, *frame[2:])
