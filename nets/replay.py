"""The replay memory."""

from typing import Any

import numpy as np

Batch = dict[str, np.ndarray]
"""Transitions by column: `observation`, `action`, `reward`, `terminated`, `next` and any other.

Where not every action is allowed, `allowed` and `next_allowed` say which are."""


def join(*batches: Batch) -> Batch:
    """One batch of them all. An empty dict stands for no transitions."""
    first, *rest = [batch for batch in batches if batch]
    if not rest:
        return first
    return {key: np.concatenate([first[key], *(b[key] for b in rest)]) for key in first}


class Replay:
    """Keeps the latest transitions: `capacity` of them, or as many as fit `most_bytes`.

    The first batch sets its columns.
    """

    def __init__(self, capacity: int, most_bytes: int = 2**62) -> None:
        self._capacity, self._most_bytes = capacity, most_bytes
        self._columns: Batch = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, batch: Batch) -> None:
        if not (count := len(batch["action"])):
            return
        if not self._columns:
            self._fit(batch)
        first = self._added % self._capacity
        rows: Any = slice(first, first + count)
        if rows.stop > self._capacity:
            rows = (first + np.arange(count)[-self._capacity :]) % self._capacity
        for key, values in batch.items():
            if key not in self._columns:
                self._columns[key] = np.zeros((self._capacity, *values.shape[1:]), values.dtype)
            self._columns[key][rows] = values[-self._capacity :]
        self._added += count

    @property
    def is_full(self) -> bool:
        return self._added >= self._capacity

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        rows = rng.integers(len(self), size=size)
        return {key: column.take(rows, axis=0) for key, column in self._columns.items()}

    def state_dict(self) -> dict[str, Any]:
        filled = {key: column[: len(self)] for key, column in self._columns.items()}
        return {"columns": filled, "added": self._added, "capacity": self._capacity}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._columns, self._added = {}, 0
        if not state["added"]:
            return
        self._fit(state["columns"])
        if state["capacity"] == self._capacity:
            self.add(state["columns"])
            self._added = state["added"]
        else:  # A swap changed the capacity, so refill from the oldest transition on.
            oldest = state["added"] % len(state["columns"]["action"])
            self.add({key: np.roll(c, -oldest, axis=0) for key, c in state["columns"].items()})

    def _fit(self, batch: Batch) -> None:
        row_bytes = sum(column[:1].nbytes for column in batch.values())
        self._capacity = max(min(self._capacity, self._most_bytes // row_bytes), 1)
