"""One agent's messages, kept until the agent says that it has handled them."""

from collections import deque
from collections.abc import Iterator

from .message import Message
from .wire import weight


class Mailbox:
    def __init__(self, window: int) -> None:
        self.size = 0
        self._window = window
        self._waiting: deque[Message] = deque()
        self._delivered: deque[Message] = deque()
        self._delivered_size = 0

    def __len__(self) -> int:
        return len(self._delivered) + len(self._waiting)

    def __iter__(self) -> Iterator[Message]:
        yield from self._delivered
        yield from self._waiting

    def put(self, envelope: Message) -> None:
        self._waiting.append(envelope)
        self.size += weight(envelope)

    def deliver(self) -> list[Message]:
        """The next envelopes that fit the window."""
        batch = []
        while self._waiting and self._delivered_size < self._window:
            batch.append(envelope := self._waiting.popleft())
            self._delivered_size += weight(envelope)
        self._delivered += batch
        return batch

    def forget(self, handled: int) -> None:
        freed = sum(weight(self._delivered.popleft()) for _ in range(handled))
        self.size -= freed
        self._delivered_size -= freed
