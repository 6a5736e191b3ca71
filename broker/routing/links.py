"""Simulated loss and delay between agents. It has no socket and reads no clock."""

import hashlib
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from ..message import Message


class BadLinks:
    """The fate of a link's nth message follows from the seed, however the agents are scheduled."""

    def __init__(self) -> None:
        self.loss, self.delay, self.seed = 0.0, 0.0, 0
        self.under_way: deque[tuple[float, str, Message]] = deque()
        """When each is due, and its receiver."""
        self._counts: Counter[str] = Counter()

    def carry(self, envelope: Message, receiver: str, now: float) -> bool:
        """False if it is lost."""
        self._counts[link := f"{envelope.sender} {receiver}"] += 1
        luck = hashlib.blake2b(f"{self.seed} {link} {self._counts[link]}".encode(), digest_size=6)
        if int.from_bytes(luck.digest()) < self.loss * 2**48:
            return False
        self.under_way.append((now + self.delay, receiver, envelope))
        return True

    def arrivals(self, now: float) -> Iterator[tuple[str, Message]]:
        while self.under_way and self.under_way[0][0] <= now:
            yield self.under_way.popleft()[1:]

    def state_dict(self, now: float) -> dict[str, Any]:
        under_way = [(due - now, *rest) for due, *rest in self.under_way]
        return {"counts": dict(self._counts), "under_way": under_way}

    def load_state_dict(self, state: dict[str, Any], now: float) -> None:
        self._counts = Counter(state["counts"])
        self.under_way += (
            (now + left, to, Message._make(row)) for left, to, row in state["under_way"]
        )
