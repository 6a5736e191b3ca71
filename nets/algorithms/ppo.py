"""Proximal policy optimisation (Schulman et al., 2017) for a team with one advantage.

It departs from the usual recipe in making one pass over the data unless told otherwise, a few whole
games at a time. The values, and so the advantages, come from the same forward pass as the loss.
"""

from typing import override

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ...envs.episodes import Trajectory
from ..models.team import Decision, TeamNet, mlp
from .base import Algorithm, AlgorithmSettings
from .losses import clipped_surrogate, lambda_returns


class PPOSettings(AlgorithmSettings, frozen=True):
    lam: float = Field(default=0.85, ge=0, le=1)
    clip: PositiveFloat = 0.2
    games_per_batch: PositiveInt = 64
    entropy: float = Field(default=0.02, ge=0)
    """It falls with the rate."""
    passes: PositiveInt = 1
    """Over each rollout. More suit an environment whose steps cost more than learning does."""
    value_weight: PositiveFloat = 0.5
    bfloat16: bool = True
    """Train in it, where the processor has it. The weights and the controllers stay float32."""


class Critic(nn.Module):
    """The team's value, from its members' hidden layers and the state of the whole game."""

    def __init__(self, hidden: int, state: int) -> None:
        super().__init__()
        self.layers, self.value = mlp(hidden + state, 128, 64), nn.Linear(64, 1)

    @override
    def forward(self, decision: Decision, state: Tensor) -> Tensor:
        shares = decision.alive.unsqueeze(3) / decision.alive.shape[2]
        pooled = (decision.hidden * shares.to(decision.hidden.dtype)).sum(dim=2)
        hidden = self.layers(torch.cat([pooled, state.to(pooled.dtype)], dim=2))
        with torch.autocast(hidden.device.type, enabled=False):  # Advantages are small differences.
            return self.value(hidden.float()).squeeze(2)


class PPO(Algorithm[PPOSettings]):
    PARTS = (*Algorithm.PARTS, "critic")

    def __init__(self, net: TeamNet, settings: PPOSettings, device: str) -> None:
        self.team = net
        self._bfloat16 = settings.bfloat16 and _has_bfloat16(device)
        self.critic = Critic(net.head.in_features, net.senses.state_size).to(device)
        super().__init__(net, settings, device, also_train=self.critic)

    @override
    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> dict[str, float]:
        settings, count, terms = self.settings, len(trajectory.action), []
        games = np.concatenate([rng.permutation(count) for _ in range(settings.passes)])
        for start in range(0, len(games), settings.games_per_batch):
            rows = games[start : start + settings.games_per_batch]
            batch = [self.tensor(x[rows]) for x in trajectory if isinstance(x, np.ndarray)]
            error, gain, entropy = self._terms(*batch)
            bonus = settings.entropy * self.cooling * entropy
            self.descend(settings.value_weight * error - gain - bonus)
            terms.append(torch.stack([error, -gain, entropy]).detach())
        means = torch.stack(terms).mean(dim=0).tolist()
        return dict(zip(("value_loss", "policy_loss", "entropy"), means, strict=True))

    def _terms(self, *batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The critic's squared error, the clipped objective, and the policy's entropy."""
        frames, state, action, log_probability, reward, terminated, _, valid = batch
        precision = torch.autocast(torch.device(self.device).type, torch.bfloat16, self._bfloat16)
        with self.training(), precision:
            decision = self.team.unroll(frames)
            v = self.critic(decision, state)
        # The return of a step that is not valid is its own value.
        r_t = reward.mean(dim=2).where(valid, v[:, :-1].detach())
        discount_t = self.settings.gamma * (valid & ~terminated)
        error = lambda_returns(r_t, discount_t, v[:, 1:].detach(), self.settings.lam) - v[:, :-1]
        advantage = (error - error.mean()).detach() / (error.detach().std(correction=0) + 1e-6)

        # The last frame is there for its value alone.
        log_pi = decision.outputs[:, :-1].log_softmax(dim=3)
        taken = log_pi.gather(3, action.long().unsqueeze(3)).squeeze(3)
        ratio = (taken - log_probability).exp()
        acting = decision.alive[:, :-1] & valid.unsqueeze(2)
        shares = acting / acting.sum().clamp(min=1)
        gain = (shares * clipped_surrogate(ratio, advantage.unsqueeze(2), self.settings.clip)).sum()
        entropy = -(shares * (log_pi.exp() * log_pi).sum(dim=3)).sum()
        return error.square().mean(), gain, entropy


def _has_bfloat16(device: str) -> bool:
    if device != "cpu":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)
