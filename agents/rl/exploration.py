"""ε-greedy exploration."""

from typing import Literal

import numpy as np
from pydantic import Field

from ..settings import Section


class Epsilon(Section):
    """It starts at `start`, and each episode or step multiplies it by `decay`, down to `floor`."""

    each: Literal["episode", "step"] = "episode"
    start: float = Field(default=1.0, ge=0, le=1)
    decay: float = Field(default=1.0, gt=0, le=1)
    floor: float = Field(default=0.0, ge=0, le=1)

    def after(self, episodes: int, steps: int = 0) -> float:
        count = episodes if self.each == "episode" else steps
        return max(self.start * self.decay**count, self.floor)


def best(q: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The allowed action of highest value: [B, A] and [B, A] give [B]."""
    return np.where(allowed, q, -np.inf).argmax(axis=-1)
