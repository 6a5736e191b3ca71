"""ε-greedy exploration."""

import numpy as np
from pydantic import Field

from .settings import Section


class Epsilon(Section):
    """It starts at `start`, and each episode multiplies it by `decay`, down to `floor`."""

    start: float = Field(default=1.0, ge=0, le=1)
    decay: float = Field(default=1.0, gt=0, le=1)
    floor: float = Field(default=0.0, ge=0, le=1)

    def after(self, episodes: int) -> float:
        return max(self.start * self.decay**episodes, self.floor)


def best(q: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The allowed action of highest value: [B, A] and [B, A] give [B]."""
    return np.where(allowed, q, -np.inf).argmax(axis=-1)
