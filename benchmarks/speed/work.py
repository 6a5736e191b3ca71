"""What every contestant is asked to do. Each is a script that prints its figure for each work.

Every agent is a process of its own. A timing runs from the first send until the last receiver has
said that it has them all, and follows a short untimed round that opens the connections.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

CARTPOLE_STEPS = 100_000
SECONDS = 0.6  # About how long a timing lasts.


class Work(NamedTuple):
    size: int
    """In bytes. Above 200 the content is an array."""
    receivers: int = 1
    in_flight: int = 0
    """With 0 the messages are informs. Otherwise they are requests, with a short answer."""

    def content(self) -> Any:
        return "x" * self.size if self.size <= 200 else np.ones(self.size // 4, np.float32)


WORKS = {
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
        count = int(count * min(SECONDS / seconds, 16))
    return count / seconds


def timed(act: Callable[[], Any]) -> float:
    began = time.perf_counter()
    act()
    return time.perf_counter() - began


def answer(measure: Callable[[str], float]) -> None:
    print("\n" + json.dumps({name: measure(name) for name in sys.argv[1:]}), flush=True)
