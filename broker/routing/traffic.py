"""What the broker tells the launcher about the traffic, a few times a second."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice

from ..message import Message
from ..protocol.envelopes import SINGLE, singly, with_content
from ..protocol.frames.broker import Digest

type Link = tuple[str, str, str | None, str | None]
"""Performative, sender, receiver and topic."""

TAIL = 200
TAIL_BYTES = 256 << 10


class TrafficCounter:
    """Counts every message, and keeps the latest ones: all of them if `record` is set."""

    def __init__(self, record: bool = False) -> None:
        self.record = record
        self.dropped = self.lost = 0
        self.latencies: deque[float] = deque(maxlen=TAIL)
        self._links: defaultdict[Link, list[int]] = defaultdict(lambda: [0, 0])
        self._latest: deque[tuple[float, Message]] = deque(maxlen=None if record else TAIL)

    def see(self, envelope: Message, now: float) -> None:
        link = self._links[
            envelope.performative, envelope.sender, envelope.receiver, envelope.topic
        ]
        if type(content := envelope[3]) in SINGLE:
            link[0] += 1
            link[1] += len(content)
            if len(content) > TAIL_BYTES and not self.record:  # Else it would be kept alive.
                envelope = with_content(envelope, len(content))
        else:
            link[0] += len(content)
            link[1] += sum(map(len, content))
        self._latest.append((now, envelope))

    def digest(self) -> Digest:
        """What has happened since the last digest."""
        digest = Digest(
            links=[(*key, messages, size) for key, (messages, size) in self._links.items()],
            latencies=list(self.latencies),
            dropped=self.dropped,
            lost=self.lost,
            tail=self._tail(),
            recording=list(self._newest_first())[::-1] if self.record else [],
        )
        self.__init__(self.record)
        return digest

    def _newest_first(self) -> Iterator[tuple[float, Message]]:
        for time, batch in reversed(self._latest):
            singles = [batch] if type(batch.content) is int else list(singly(batch))
            yield from ((time, envelope) for envelope in reversed(singles))

    def _tail(self) -> list[tuple[float, Message]]:
        """The latest messages. A content that does not fit is replaced by its size."""
        tail, room = [], TAIL_BYTES
        for time, envelope in islice(self._newest_first(), TAIL):
            size = content if type(content := envelope.content) is int else len(content)
            tail.append((time, envelope if size <= room else with_content(envelope, size)))
            room -= size if size <= room else 0
        return tail[::-1]
