"""A policy's actions: independent choices, and independent normal numbers."""

import math

from torch import Tensor

from ...envs.actions import Heads
from .losses import FORBIDDEN

_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class Distribution:
    """From a network's outputs [..., width]. Both methods return [...]."""

    def __init__(self, heads: Heads, outputs: Tensor) -> None:
        logits, mean, log_std = heads.split(outputs)
        self._heads, self._log_pi = heads, logits.log_softmax(dim=-1)
        if heads.numbers:
            self._exists = exists = mean > FORBIDDEN
            self._mean, self._log_std = mean * exists, log_std * exists

    def log_probability(self, action: Tensor) -> Tensor:
        choices, numbers = self._heads.apart(action)
        total = self._log_pi.gather(-1, choices.long().unsqueeze(-1)).sum(dim=(-2, -1))
        if not self._heads.numbers:
            return total
        z = (numbers - self._mean) / self._log_std.exp()
        return total - ((z.square() / 2 + self._log_std + _LOG_ROOT_2_PI) * self._exists).sum(
            dim=-1
        )

    def entropy(self) -> Tensor:
        total = -(self._log_pi.exp() * self._log_pi).sum(dim=(-2, -1))
        if not self._heads.numbers:
            return total
        return total + ((self._log_std + _LOG_ROOT_2_PI + 0.5) * self._exists).sum(dim=-1)
