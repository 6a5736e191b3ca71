"""What agents have logged, for the progress table and the monitor."""

from collections import defaultdict, deque
from collections.abc import Iterable, Set
from typing import Any

HISTORY = 32
FACTS = frozenset({"pid", "host", "device", "class", "restarts", "messages_sent"})
"""What a summary says of each agent besides its metrics."""

type Columns = dict[str, tuple[str, str]]


def apart_from_facts(row: dict[str, Any], facts: Set[str] = FACTS) -> dict[str, Any]:
    """A metric that is named like one of the `facts` beside it becomes `logged_NAME`."""
    if facts.isdisjoint(row):
        return row
    return {f"logged_{key}" if key in facts else key: value for key, value in row.items()}


def columns_for(logged: Iterable[str], chosen: Columns) -> Columns:
    """The title and format of each logged key that a table shows."""
    logged = list(dict.fromkeys(logged))
    chosen = chosen or {key: (key, "") for key in logged[:6]}
    return {key: column for key, column in chosen.items() if key in logged}


class Metrics:
    """Each agent's last value of every key, and the recent numbers for sparklines."""

    def __init__(self) -> None:
        self.values: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._history: dict[tuple[str, str], deque[float]] = {}

    def add(self, name: str, row: dict[str, Any]) -> None:
        self.values[name] |= row
        for key, value in row.items():
            if type(value) in (int, float):
                self._history.setdefault((name, key), deque(maxlen=HISTORY)).append(value)

    def trend(self, name: str) -> tuple[str, list[float]] | None:
        """The agent's `score` or, failing that, its first number."""
        keys = (key for key in ("score", *self.values[name]) if (name, key) in self._history)
        return next(((key, list(map(float, self._history[name, key]))) for key in keys), None)
