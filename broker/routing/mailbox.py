"""One agent's messages, kept until the agent says that it has handled them."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ..message import Message
from ..protocol.envelopes import SINGLE, as_batch, singly, weight


class Mailbox:
    def __init__(self, window: int) -> None:
        self.size = 0
        self._window = window
        # Each envelope, with its weight.
        self._waiting: deque[tuple[Message, int]] = deque()
        self._delivered: deque[tuple[Message, int]] = deque()
        self._delivered_size = 0

    def __len__(self) -> int:
        contents = (envelope[3] for envelope, _ in chain(self._delivered, self._waiting))
        return sum(1 if type(content) in SINGLE else len(content) for content in contents)

    def __iter__(self) -> Iterator[Message]:
        for envelope, _ in chain(self._delivered, self._waiting):
            yield from singly(envelope)

    def has_any_from(self, sender: str) -> bool:
        return any(entry[0].sender == sender for entry in chain(self._delivered, self._waiting))

    def exceeds(self, capacity: int) -> bool:
        """There is always room for two, or large messages could never overlap on their way."""
        return self.size > capacity and len(self._waiting) + len(self._delivered) > 2

    def put(self, envelope: Message, size: int) -> None:
        self._waiting.append((envelope, size))
        self.size += size

    def deliver(self) -> list[Message]:
        """The next envelopes that fit the window."""
        batch, waiting = [], self._waiting
        while waiting and self._delivered_size < self._window:
            self._delivered.append(entry := waiting.popleft())
            batch.append(entry[0])
            self._delivered_size += entry[1]
        return batch

    def forget(self, handled: int) -> None:
        freed = 0
        while handled > 0:
            envelope, size = self._delivered.popleft()
            freed += size
            handled -= 1 if type(envelope[3]) in SINGLE else len(envelope[3])
            if handled < 0:  # The agent is partway through this batch.
                conversations: Any = envelope[10]
                rest = as_batch(
                    envelope, envelope[3][handled:], conversations and conversations[handled:]
                )
                self._delivered.appendleft((rest, size := weight(rest)))
                freed -= size
        self.size -= freed
        self._delivered_size -= freed
