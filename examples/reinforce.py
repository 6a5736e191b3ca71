"""A learner of your own:

agentctl up team --env examples/rendezvous.py:Rendezvous --learner examples/reinforce.py:Reinforce
"""

from typing import override

import numpy as np
import torch

from agentctl.envs import Trajectory
from agentctl.nets import Algorithm, AlgorithmSettings, Distribution, lambda_returns


class Reinforce(Algorithm):
    """Williams's policy gradient, on the returns within each rollout."""

    class Settings(AlgorithmSettings, frozen=True):
        entropy: float = 0.01

    @override
    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> dict[str, float]:
        steps = trajectory.apply(self.tensor)
        with self.training():
            decision = self.net.unroll(steps.frames, steps.memory)
        pi = Distribution(self.net.heads, decision.outputs[:, :-1])  # The last frame has no action.
        discount = self.settings.gamma * ~steps.ended[..., None]
        returns = lambda_returns(steps.reward, discount, torch.zeros_like(steps.reward), 1.0)
        gain = pi.log_probability(steps.action) * (returns - returns.mean(dim=0))
        acting = decision.alive[:, :-1] & steps.valid[..., None]
        loss = -(gain + self.settings.entropy * pi.entropy())[acting].mean()
        return {"loss": self.descend(loss)}
