"""Proximal policy optimisation (Schulman et al., 2017), as MAPPO and IPPO both use it.

It departs from the usual recipe in two ways. A minibatch is a few whole games, and its advantages
come from the same forward pass as its loss. Rewards have a fixed scale, so values are neither
normalised nor clipped.
"""

import math
from typing import NamedTuple, override

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ...envs.episodes import Trajectory
from ..models.team import TeamNet
from .base import Algorithm, AlgorithmSettings
from .distribution import Distribution
from .losses import clipped_surrogate, lambda_returns, weighted_mean


class PPOSettings(AlgorithmSettings, frozen=True):
    """A team's `[ppo]` table."""

    lam: float = Field(default=0.85, ge=0, le=1)
    """The λ of the returns."""
    clip: PositiveFloat = 0.2
    """How far a probability may move, as a share of itself, and still gain."""
    games_per_batch: PositiveInt = 64
    """A minibatch is the rollouts of this many games."""
    least_batches: PositiveInt = 1
    """In each pass. With few games, the minibatches are made smaller to keep to it."""
    entropy: float = Field(default=0.02, ge=0)
    """The weight of the bonus for entropy. It falls with the rate."""
    passes: PositiveInt = 1
    """Over each rollout. More suit an environment whose steps cost more than learning does."""
    normalise_over: PositiveInt = 1
    """Advantages are divided by their spread over about this many minibatches. Where rewards are
    rare, one minibatch's own spread would blow its noise up to the size of a reward."""
    value_weight: PositiveFloat = 0.5
    """Of the critic's loss."""
    share_trunk: bool = True
    """The critic reads the policy's last hidden layer, in place of the observations."""
    bfloat16: bool = True
    """Train in it, where the processor has it. The weights and the controllers stay float32."""


class Terms(NamedTuple):
    value_loss: Tensor
    policy_loss: Tensor
    entropy: Tensor
    advantage_spread: Tensor


def ppo_terms(
    pi_tm1: Distribution,
    v: Tensor,
    acting: Tensor,
    steps: Trajectory[Tensor],
    settings: PPOSettings,
    earlier_spread: float = 0.0,
    weight: float = 1.0,
    gates_tm1: Tensor | None = None,
) -> Terms:
    """`steps` holds tensors. `v` is [G, T + 1, N or 1], and `acting` [G, T, N] says who acted.

    `steps.terminated` may be each member's. The advantages' variance is a running mean, in which
    this minibatch has that `weight`. A drawn gate is an action too, whose log-probability is in
    `gates_tm1`. It acts on the listeners, so it has the whole team's advantage.
    """
    valid, v_tm1, v_t = steps.valid[..., None], v[:, :-1], v[:, 1:].detach()
    # The return of a step that is not valid is its own value.
    r_t = torch.where(valid, steps.reward, v_tm1.detach())
    discount_t = settings.gamma * (valid & ~steps.terminated.view(*valid.shape[:2], -1))
    error = lambda_returns(r_t, discount_t, v_t, settings.lam) - v_tm1
    spread = error.detach().std(correction=0) * math.sqrt(weight)
    spread = spread.hypot(spread.new_tensor(earlier_spread * math.sqrt(1 - weight)))
    advantage = (error - error.mean()).detach() / (spread + 1e-6)
    ratio = (pi_tm1.log_probability(steps.action) - steps.log_probability).exp()
    gain = weighted_mean(clipped_surrogate(ratio, advantage, settings.clip), acting & valid)
    if gates_tm1 is not None:
        is_own = steps.reward.shape[2] > 1
        team = (advantage * acting).sum(2, True) if is_own else advantage.mean(2, True)
        gain = gain + weighted_mean(team * (gates_tm1 - gates_tm1.detach()), acting & valid)
    entropy = weighted_mean(pi_tm1.entropy(), acting & valid)
    return Terms(error.square().mean(), -gain, entropy, spread)


class PPO(Algorithm[PPOSettings]):
    """A subclass gives the critic, which maps a `Decision` and the state to [G, T, N or 1]."""

    Settings = PPOSettings
    PARTS = (*Algorithm.PARTS, "critic")
    COUNTERS = (*Algorithm.COUNTERS, "spread")

    def __init__(self, net: TeamNet, settings: PPOSettings, device: str) -> None:
        self._bfloat16 = settings.bfloat16 and _has_bfloat16(device)
        self.spread = 0.0
        self.critic = self.make_critic(net, settings).to(device)
        super().__init__(net, settings, device, also_train=self.critic)

    @property
    @override
    def loss_per_reward(self) -> float:
        """Advantages are divided by their spread. Before any reward, there is nothing to weigh."""
        return 1 / max(self.spread, 1e-3) if self.spread else 0.0

    def make_critic(self, net: TeamNet, settings: PPOSettings) -> nn.Module:
        raise NotImplementedError

    @override
    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> dict[str, float]:
        settings, count, log = self.settings, len(trajectory.action), []
        games = np.concatenate([rng.permutation(count) for _ in range(settings.passes)])
        size = settings.games_per_batch
        size = (
            min(size, -(-count // settings.least_batches)) if settings.least_batches > 1 else size
        )
        for start in range(0, len(games), size):
            rows = games[start : start + size]
            terms = self.terms(trajectory.apply(lambda x, rows=rows: self.tensor(x[rows])))
            bonus = settings.entropy * self.cooling * terms.entropy
            self.descend(settings.value_weight * terms.value_loss + terms.policy_loss - bonus)
            self.spread = terms.advantage_spread.item()
            log.append(torch.stack(terms).detach())
        return dict(zip(Terms._fields, torch.stack(log).mean(dim=0).tolist(), strict=True))

    def terms(self, steps: Trajectory[Tensor]) -> Terms:
        precision = torch.autocast(torch.device(self.device).type, torch.bfloat16, self._bfloat16)
        with self.training(), precision:
            decision = self.net.unroll(steps.frames, steps.memory)
            v = self.critic(decision, steps.state)
        # The last frame is there for its value alone.
        pi_tm1 = Distribution(self.net.heads, decision.outputs[:, :-1])
        steps = steps._replace(
            terminated=decision.steps(1, None).ends(steps.terminated, steps.reward)
        )
        acting, weight = (
            decision.alive[:, :-1],
            1 / min(self.updates + 1, self.settings.normalise_over),
        )
        gates = decision.gates[:, :-1] if self.net.gate else None
        return ppo_terms(pi_tm1, v, acting, steps, self.settings, self.spread, weight, gates)


def _has_bfloat16(device: str) -> bool:
    if device != "cpu":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)
