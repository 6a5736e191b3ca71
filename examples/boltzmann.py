"""Another way to explore, to swap in while pairs are learning:

agentctl swap 'explorer-*' examples/boltzmann.py:Boltzmann --set temperature=2
"""

import numpy as np
from pydantic import PositiveFloat

from agentctl.agents.pairs import Explorer


class Boltzmann(Explorer):
    """Picks each action with a probability that grows with its value."""

    class Settings(Explorer.Settings):
        temperature: PositiveFloat = 1.0

    def explore(self, q: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        # The best of the values plus Gumbel noise is a draw from their softmax.
        noisy = q / self.settings.temperature + self.rng.gumbel(size=q.shape)
        return np.where(allowed, noisy, -np.inf).argmax(axis=1)
