"""From a network's outputs [..., A] to actions [...]. `allowed` is a mask of the outputs' shape."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from ...envs.actions import Heads, random_actions
from .losses import FORBIDDEN

SAMPLED_EPSILON = 0.05  # What "sampled" means for Q-values, as in DQN's own evaluation.


class Epsilon(BaseModel, frozen=True, allow_inf_nan=False):
    """It starts at `start`, and each episode or step multiplies it by `decay`, down to `floor`."""

    each: Literal["episode", "step"] = "episode"
    """When ε, the chance of a random action, decays."""
    start: float = Field(default=1.0, ge=0, le=1)
    """Its first value."""
    decay: float = Field(default=1.0, gt=0, le=1)
    """What it is multiplied by each time."""
    floor: float = Field(default=0.0, ge=0, le=1)
    """Its least value."""

    def after(self, episodes: int, steps: int = 0) -> float:
        count = episodes if self.each == "episode" else steps
        return max(self.start * self.decay**count, self.floor)


class Repeats:
    """Temporally extended ε-greedy (Dabney et al., 2021), for a batch of games in progress.

    A random action is repeated n times, with a chance that falls as n ** -1.5. That reaches places
    that independent random steps all but never do.
    """

    def __init__(self, longest: int) -> None:
        odds = np.arange(1, longest + 1) ** -1.5
        self._shares = odds.cumsum()[:-1] / odds.sum()
        self.begin(0)

    def begin(self, games: int) -> None:
        self._action, self._left = np.zeros((2, games), int)

    def keep(self, games: np.ndarray) -> None:
        self._action, self._left = self._action[games], self._left[games]

    def choose(
        self, q: np.ndarray, allowed: np.ndarray, epsilon: float, rng: np.random.Generator
    ) -> np.ndarray:
        """A repetition ends early where its action is no longer allowed."""
        if not len(self._shares) or len(q) != len(self._left):
            return choose(q, allowed, epsilon, rng)
        left = self._left * allowed[np.arange(len(q)), self._action]
        if (begins := (rng.random(len(q)) < epsilon) & (left == 0)).any():
            self._action[begins] = random_actions(allowed[begins], rng)
            left[begins] = 1 + self._shares.searchsorted(rng.random(begins.sum()))
        self._left = np.maximum(left - 1, 0)
        return np.where(left, self._action, best(q, allowed))


def best(outputs: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    return np.where(allowed, outputs, -np.inf).argmax(axis=-1)


def epsilon_greedy(
    greedy: np.ndarray,
    allowed: np.ndarray | int,
    epsilon: float,
    rng: np.random.Generator,
    together: bool = False,
) -> np.ndarray:
    """Each action is replaced by a random one with that chance or, `together`, each game's.

    Where every action is allowed, `allowed` may be their number.
    """
    if not epsilon:
        return greedy
    explores = rng.random((len(greedy), 1) if together else greedy.shape) < epsilon
    if isinstance(allowed, int):
        return np.where(explores, rng.integers(allowed, size=greedy.shape), greedy)
    return np.where(explores, random_actions(allowed, rng), greedy)


def choose(
    outputs: np.ndarray, allowed: np.ndarray, epsilon: float | None, rng: np.random.Generator
) -> np.ndarray:
    """ε-greedy on values or, with no `epsilon`, a draw from the softmax of logits."""
    if epsilon is None:  # The best of the logits plus Gumbel noise is such a draw.
        return best(outputs + rng.gumbel(size=outputs.shape).astype(np.float32), allowed)
    return epsilon_greedy(best(outputs, allowed), allowed, epsilon, rng)


def choose_all(
    heads: Heads, outputs: np.ndarray, epsilon: float | None, rng: np.random.Generator
) -> np.ndarray:
    """`choose` for each head. With no `epsilon`, continuous numbers are drawn as well."""
    logits, mean, log_std = heads.split(outputs)
    choices = choose(logits, logits > FORBIDDEN, epsilon, rng)
    if heads.numbers and epsilon is None:
        mean = mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32)
    return heads.join(choices, mean)
