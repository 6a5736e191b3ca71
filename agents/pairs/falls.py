"""Lists of transitions without repeats: an accumulator's FOL, and an explorer's KOL."""

import hashlib
from typing import Any

import numpy as np

TOPIC = "falls"

type Transition = dict[str, Any]
"""`observation`, `action`, `reward`, `terminated`, `next`, and the paper's flag `fell`.

In an external task it has the masks `allowed` and `next_allowed` too."""


class Known:
    """Transitions in the order that they became known, at most one for a state and an action."""

    def __init__(self) -> None:
        self.transitions: list[Transition] = []
        self._rewards: dict[bytes, dict[int, float]] = {}

    def __len__(self) -> int:
        return len(self.transitions)

    def rewards(self, observation: np.ndarray) -> dict[int, float]:
        """What each action that is known in this state paid."""
        return self._rewards.get(key_of(observation), {})

    def extend(self, transitions: list[Transition]) -> list[Transition]:
        """Returns those that were new."""
        before = len(self)
        for transition in transitions:
            rewards = self._rewards.setdefault(key_of(transition["observation"]), {})
            if transition["action"] not in rewards:
                rewards[transition["action"]] = transition["reward"]
                self.transitions.append(transition)
        return self.transitions[before:]

    def state_dict(self) -> list[Transition]:
        return self.transitions

    def load_state_dict(self, state: list[Transition]) -> None:
        self.transitions, self._rewards = [], {}
        self.extend(state)


def to_rows(batch: dict[str, np.ndarray], wanted: np.ndarray) -> list[Transition]:
    return [
        {
            key: column[i].copy() if column.ndim > 1 else column[i].item()
            for key, column in batch.items()
        }
        for i in np.flatnonzero(wanted)
    ]


def to_batch(rows: list[Transition]) -> dict[str, np.ndarray]:
    return {key: np.array([row[key] for row in rows]) for key in rows[0]} if rows else {}


def key_of(observation: np.ndarray) -> bytes:
    return hashlib.sha1(observation.tobytes(), usedforsecurity=False).digest()
