"""What every contestant is asked to do. Each is a script that prints its figure for each work.

Every agent is a process of its own. A timing runs from the first send until the last receiver has
said that it has them all, and follows a short untimed round that opens the connections.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

CARTPOLE_STEPS = 100_000
SECONDS = 0.6  # About how long a timing lasts.


@dataclass
class Bid:
    item: str
    price: float
    count: int
    route: list[int]


class Work(NamedTuple):
    size: int
    """In bytes. Above 200 the content is an array."""
    receivers: int = 1
    in_flight: int = 0
    """With 0 the messages are informs. Otherwise they are requests, with a short answer."""
    record: str = ""
    """`dict` or `dataclass`: each message is a new one with its own conversation id, and goes to
    the receivers by turns. Otherwise all messages are alike, and every receiver gets each."""

    def content(self, number: int = 0) -> Any:
        if self.record == "dict":
            return {"item": "oak planks", "price": number / 8, "count": number, "route": [3, 1, 4]}
        if self.record:
            return Bid("oak planks", number / 8, number, [3, 1, 4])
        return "x" * self.size if self.size <= 200 else np.ones(self.size // 4, np.float32)

    def share(self, count: int) -> int:
        """How many of so many messages each receiver gets."""
        return count // self.receivers if self.record else count


WORKS = {
    "dicts": Work(200, receivers=2, record="dict"),
    "dataclasses": Work(200, receivers=2, record="dataclass"),
    "informs": Work(200),
    "arrays": Work(4096),
    "fan-out": Work(200, receivers=8),
    "requests": Work(200, in_flight=64),
    "round trips": Work(200, in_flight=1),
    "large": Work(16 << 20),
}


def rate(seconds_for: Callable[[int], float], work: Work) -> float:
    """Messages a second, from a function that sends so many and says how long that took."""
    count = 4 if work.size > 1 << 20 else 128
    seconds_for(count)
    while (seconds := seconds_for(count)) < SECONDS / 2:
        count = int(count * min(SECONDS / seconds, 16)) // 2 * 2
    return count / seconds


def timed(act: Callable[[], Any]) -> float:
    began = time.perf_counter()
    act()
    return time.perf_counter() - began


def answer(measure: Callable[[str], float]) -> None:
    print("\n" + json.dumps({name: measure(name) for name in sys.argv[1:]}), flush=True)
