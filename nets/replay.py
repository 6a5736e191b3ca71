"""The replay memory."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

type Batch = dict[str, Any]
"""Transitions by column: `observation`, `action`, `reward`, `terminated`, `next` and any other.

Where not every action is allowed, `allowed` and `next_allowed` say which are. A transition of
several steps has `further`, the number after its first. Each is a NumPy array, except that a
replay on a device gives its observations as tensors there."""
_OBSERVATIONS = ("observation", "next", "frames")


def transitions(
    observation: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    following: np.ndarray,
    masks: tuple[np.ndarray, np.ndarray] | None = None,
) -> Batch:
    """`masks` are the actions allowed before the step and after it."""
    batch = {"observation": observation, "action": action, "reward": reward}
    batch |= {"terminated": terminated, "next": following}
    return batch | {"allowed": masks[0], "next_allowed": masks[1]} if masks else batch


def join(*batches: Batch) -> Batch:
    """One batch of them all. An empty dict stands for no transitions."""
    first, *rest = [batch for batch in batches if batch]
    if not rest:
        return first
    return {key: _concatenate(first[key], [_column(x, key) for x in rest]) for key in first}


def _column(batch: Batch, key: str) -> Any:
    is_left_out = key == "further" and key not in batch
    return np.zeros(len(batch["action"]), np.int8) if is_left_out else batch[key]


def _concatenate(first: Any, rest: list[Any]) -> Any:
    if isinstance(first, Tensor):
        return torch.cat([first, *(torch.as_tensor(x, device=first.device) for x in rest)])
    return np.concatenate([first, *rest])


class Replay:
    """Keeps the latest transitions: `capacity` of them, or as many as fit `most_bytes`.

    The first batch sets its columns. Given a `device` with room for them, observations go there
    once, and no minibatch has to carry them over again.
    """

    def __init__(self, capacity: int, most_bytes: int = 2**62, device: str | None = None) -> None:
        self._capacity, self._most_bytes, self._device = capacity, most_bytes, device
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
        for key in batch | dict.fromkeys(self._columns.keys() & {"further"}):
            values = _column(batch, key)
            if key not in self._columns:
                self._columns[key] = self._new_column(key, values)
            column, latest = self._columns[key], values[-self._capacity :]
            is_array = type(column) is np.ndarray
            column[rows] = latest if is_array else torch.as_tensor(latest, device=self._device)
        self._added += count

    @property
    def is_full(self) -> bool:
        return self._added >= self._capacity

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        rows = rng.integers(len(self), size=size)
        return {
            key: column.take(rows, axis=0) if type(column) is np.ndarray else column[rows]
            for key, column in self._columns.items()
        }

    def state_dict(self) -> dict[str, Any]:
        filled = {key: column[: len(self)] for key, column in self._columns.items()}
        filled |= {k: x.cpu().numpy() for k, x in filled.items() if isinstance(x, Tensor)}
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
        if self._device and self._device.startswith("cuda"):
            free, _ = torch.cuda.mem_get_info(self._device)
            if self._capacity * row_bytes > free // 4:  # Other learners may share the device.
                self._device = None

    def _new_column(self, key: str, values: np.ndarray) -> Any:
        shape = (self._capacity, *values.shape[1:])
        if self._device and key in _OBSERVATIONS:
            return torch.zeros(shape, dtype=torch.as_tensor(values).dtype, device=self._device)
        return np.zeros(shape, values.dtype)
