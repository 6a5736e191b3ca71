"""The messages from outside that a fleet gets again when it goes back to a checkpoint.

One that makes an agent fail is set aside by its key, so that it is not delivered again.
"""

import itertools
import zlib
from collections.abc import Iterator
from typing import Any

from ..message import Message
from ..protocol.envelopes import envelopes, is_client, with_content
from ..protocol.frames import pack

type Key = tuple[str, int]
"""The sender, and its number in the journal. One that waits in a mailbox counts down from -1."""


def in_mailboxes(state: dict[str, Any]) -> Iterator[tuple[Key, str, Message]]:
    """The outside messages in a saved router's mailboxes, each with its key and receiver."""
    numbers = itertools.count(-1, -1)
    for name, rows in state["mail"].items():
        for envelope in envelopes(rows):
            if is_client(envelope.sender):
                yield (envelope.sender, next(numbers)), name, envelope


def checksum(envelope: Message) -> int:
    """With the sender, it identifies the journal's entry for a message that an agent has."""
    fields = with_content(envelope, None)[:-1]  # A replay moves `reply_by`.
    return zlib.crc32(envelope.content, zlib.crc32(pack(fields)))
