"""Proximal policy optimisation (Schulman et al., 2017) for a team with one advantage.

It departs from the usual recipe in making one pass over the data unless told otherwise, a few whole
games at a time. The values, and so the advantages, come from the same forward pass as the loss.
"""

from typing import override

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ..models.team import Decision, TeamNet, mlp
from ..replay import Batch
from .base import Learner, LearnerSettings
from .losses import clipped_surrogate, lambda_returns


class PPOSettings(LearnerSettings, frozen=True):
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
    """The team's value, from its members' hidden layers and a summary of the whole game."""

    def __init__(self, hidden: int, summary: int) -> None:
        super().__init__()
        self.layers, self.value = mlp(hidden + summary, 128, 64), nn.Linear(64, 1)

    @override
    def forward(self, decision: Decision, summary: Tensor) -> Tensor:
        shares = decision.alive.unsqueeze(3) / decision.alive.shape[2]
        pooled = (decision.hidden * shares.to(decision.hidden.dtype)).sum(dim=2)
        hidden = self.layers(torch.cat([pooled, summary.to(pooled.dtype)], dim=2))
        with torch.autocast(hidden.device.type, enabled=False):  # Advantages are small differences.
            return self.value(hidden.float()).squeeze(2)


class PPO(Learner[PPOSettings]):
    PARTS = (*Learner.PARTS, "critic")

    def __init__(self, net: TeamNet, summary: int, settings: PPOSettings, device: str) -> None:
        self.team = net
        self._bfloat16 = settings.bfloat16 and _has_bfloat16(device)
        self.critic = Critic(net.head.in_features, summary).to(device)
        super().__init__(net, settings, device, also_train=self.critic)

    @override
    def learn(self, rollout: Batch, rng: np.random.Generator) -> None:
        games = np.concatenate(
            [rng.permutation(len(rollout["action"])) for _ in range(self.settings.passes)]
        )
        for start in range(0, len(games), self.settings.games_per_batch):
            rows = games[start : start + self.settings.games_per_batch]
            self.descend(
                self._loss({key: self.tensor(value[rows]) for key, value in rollout.items()})
            )

    def _loss(self, batch: dict[str, Tensor]) -> Tensor:
        settings = self.settings
        precision = torch.autocast(torch.device(self.device).type, torch.bfloat16, self._bfloat16)
        with self.training(), precision:
            decision = self.team.unroll(batch["frames"])
            v = self.critic(decision, batch["summary"])
        discount_t = settings.gamma * ~batch["terminated"]
        r_t, alive = batch["reward"], decision.alive[:, :-1]
        if (valid := batch.get("valid")) is not None:  # Such a step's return is its own value.
            r_t, discount_t = r_t.where(valid, v[:, :-1].detach()), discount_t * valid
            alive = alive & valid.unsqueeze(2)
        returns = lambda_returns(r_t, discount_t, v[:, 1:].detach(), settings.lam)
        error = returns - v[:, :-1]
        advantage = (error - error.mean()).detach() / (error.detach().std(correction=0) + 1e-6)

        # The last frame is there for its value alone.
        log_pi = decision.outputs[:, :-1].log_softmax(dim=3)
        taken = log_pi.gather(3, batch["action"].long().unsqueeze(3)).squeeze(3)
        ratio = (taken - batch["log_probability"]).exp()
        shares = alive / alive.sum().clamp(min=1)
        gain = (shares * clipped_surrogate(ratio, advantage.unsqueeze(2), settings.clip)).sum()
        entropy = -(shares * (log_pi.exp() * log_pi).sum(dim=3)).sum()
        bonus = settings.entropy * self.cooling * entropy
        return settings.value_weight * error.square().mean() - gain - bonus


def _has_bfloat16(device: str) -> bool:
    if device != "cpu":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)
