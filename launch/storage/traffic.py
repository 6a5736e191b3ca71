"""Totals of a run's messages, and the latest of them."""

import statistics
from collections import Counter, deque
from typing import Any

from ...broker.protocol.envelopes import is_client
from ...broker.protocol.frames.broker import Digest

TAIL = 400


class Traffic:
    def __init__(self) -> None:
        self.performatives: Counter[str] = Counter()
        self.messages: Counter[tuple[str, str]] = Counter()
        self.bytes: Counter[tuple[str, str]] = Counter()
        self.dropped = self.lost = 0
        self.latencies: deque[float] = deque(maxlen=1000)
        self._tail: deque[Any] = deque(maxlen=TAIL)
        self._shown = 0

    def count(
        self,
        performative: str,
        sender: str,
        receiver: str | None,
        topic: str | None,
        messages: int,
        size: int,
    ) -> None:
        link = (party(sender), f"#{topic}" if receiver is None else party(receiver))
        self.performatives[performative] += messages
        self.messages[link] += messages
        self.bytes[link] += size

    def add(self, digest: Digest, epoch: float) -> None:
        """`epoch` is the Unix time at which the run's clock read 0."""
        for link in digest.links:
            self.count(*link)
        self.dropped += digest.dropped
        self.lost += digest.lost
        self.latencies += digest.latencies
        self._tail += ((sent - epoch, envelope) for sent, envelope in digest.tail)
        self._shown += len(digest.tail)

    def sent_by(self) -> Counter[str]:
        sent: Counter[str] = Counter()
        for (sender, _), messages in self.messages.items():
            sent[sender] += messages
        return sent

    def links(self) -> list[tuple[str, str, int, int]]:
        """Sender, receiver or `#topic`, messages and bytes, the busiest first."""
        return [(*link, n, self.bytes[link]) for link, n in self.messages.most_common() if n]

    def report(self, since: int = 0) -> dict[str, Any]:
        """What the monitor shows. `next` is the `since` that continues the tail."""
        times = sorted(self.latencies)
        new = min(self._shown - since, len(self._tail))
        return {
            "performatives": dict((+self.performatives).most_common()),
            "links": self.links(),
            "dropped": self.dropped,
            "lost": self.lost,
            "latency": [statistics.median(times), times[len(times) * 95 // 100]] if times else None,
            "tail": list(self._tail)[-new:] if new > 0 else [],
            "next": self._shown,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "performatives": +self.performatives,
            "links": self.links(),
            "dropped": self.dropped,
            "lost": self.lost,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.performatives = Counter(state.get("performatives", {}))
        self.messages = Counter({(a, b): n for a, b, n, _ in state.get("links", ())})
        self.bytes = Counter({(a, b): size for a, b, _, size in state.get("links", ())})
        self.dropped, self.lost = state.get("dropped", 0), state.get("lost", 0)


def party(name: str) -> str:
    """Outside clients come and go, so they count as one."""
    return "(outside)" if is_client(name) else name
