"""Deep Q-learning (Mnih et al., 2015), with a few options that are off unless set."""

import copy
import math
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from .losses import action_gap, chosen, conservative_penalty, td_target
from .optimiser import Method, Optimiser
from .replay import Batch, Replay


class DQNSettings(BaseModel, frozen=True, allow_inf_nan=False):
    gamma: float = Field(default=0.99, ge=0, le=1)
    optimiser: Method = "adam"
    rate: PositiveFloat = 1e-3
    rate_halves_after: int = Field(default=0, ge=0)
    """The rate falls as 1 / (1 + updates / this). With 0 it stays."""
    batch: PositiveInt = 64
    replay: PositiveInt = 10_000
    updates_per_step: PositiveInt = 1
    copy_every_updates: int = Field(default=0, ge=0)
    copy_every_episodes: int = Field(default=0, ge=0)
    soft_copy: float = Field(default=0.0, ge=0, le=1)
    """The share of the way that the target network moves at each update."""
    average_over: int = Field(default=0, ge=0)
    """If set, the policy is a running mean of the weights over about this many updates."""
    reward_scale: PositiveFloat = 1.0
    reward_floor: float | None = None
    """Rewards are raised to this, after scaling, so that one disaster cannot swamp a batch."""
    centre_rewards: bool = False
    """Keeps values small by taking off the mean reward. An end then counts as endless mean pay."""
    advantage: float = Field(default=0.0, ge=0, lt=1)
    conservatism: float = Field(default=0.0, ge=0)

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if self.replay < self.batch:
            raise ValueError(f"a replay of {self.replay} cannot fill a batch of {self.batch}")
        if not (self.copy_every_updates or self.copy_every_episodes or self.soft_copy):
            raise ValueError("set copy_every_updates, copy_every_episodes or soft_copy")
        return self


class DQN:
    """The caller acts on `values`, fills `replay`, and passes minibatches to `update`.

    The network returns [B, A] or, to learn a value for each of H rewards, [B, H, A].
    """

    def __init__(self, net: nn.Module, settings: DQNSettings, device: str) -> None:
        self.settings, self.device = settings, device
        self.net = net.to(device).eval()
        self.target = copy.deepcopy(self.net).requires_grad_(False)
        self.policy = copy.deepcopy(self.target) if settings.average_over else self.net
        self.optimiser = Optimiser(self.net.parameters(), settings.optimiser)
        self.replay = Replay(settings.replay)
        self.updates = self.episodes = 0
        self.mean_reward = 0.0

    @property
    def is_ready(self) -> bool:
        return len(self.replay) >= self.settings.batch

    def values(self, observation: np.ndarray) -> np.ndarray:
        """The value of each action, [B, A]."""
        with torch.inference_mode():
            return self._q(self.net, observation).sum(dim=1).cpu().numpy()

    def sample(self, rng: np.random.Generator) -> Batch:
        batch = self.replay.sample(self.settings.batch, rng)
        if self.settings.centre_rewards:
            error = float(self._scaled(batch["reward"]).mean()) - self.mean_reward
            self.mean_reward += error / min(self.updates + 1, 100)
        return batch

    def update(self, batch: Batch) -> float:
        """One step of gradient descent. Returns the loss."""
        settings, a_tm1 = self.settings, self._tensor(batch["action"])
        q_tm1 = self._q(self.net.train(), batch["observation"])
        self.net.eval()
        # The first copy comes after a forward pass, which may fit the network's input.
        if self.updates % (settings.copy_every_updates or math.inf) == 0:
            self.target.load_state_dict(self.net.state_dict())
        loss = (chosen(q_tm1, a_tm1) - self.targets(batch)).square()
        if settings.conservatism:
            goes_on = self._tensor(~batch["terminated"][:, None])
            loss = loss + settings.conservatism * goes_on * conservative_penalty(q_tm1, a_tm1)
        loss = loss.mean()
        if not math.isfinite(value := loss.item()):
            raise FloatingPointError(f"the learner diverged at update {self.updates}: loss {value}")
        slowing = 1 + self.updates / (settings.rate_halves_after or math.inf)
        self.optimiser.descend(loss, settings.rate / slowing)
        self.updates += 1
        if settings.soft_copy:
            _move(self.target, self.net, settings.soft_copy)
        if self.policy is not self.net:
            _move(self.policy, self.net, 1 / min(1 + self.updates / 10, settings.average_over))
        return value

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        """What each head's value of each transition's action should be, [B, H]."""
        settings, goes_on = self.settings, self._tensor(~batch["terminated"][:, None])
        r_t = (self._scaled(batch["reward"]) - self.mean_reward).astype(np.float32)
        r_t = self._tensor(r_t.reshape(len(r_t), -1))
        target = td_target(r_t, settings.gamma * goes_on, self._q(self.target, batch["next"]))
        if settings.advantage:
            q_tm1, a_tm1 = self._q(self.target, batch["observation"]), self._tensor(batch["action"])
            target -= settings.advantage * goes_on * action_gap(q_tm1, a_tm1)
        return target

    def count_episodes(self, ended: int) -> None:
        every = self.settings.copy_every_episodes
        if every and (self.episodes + ended) // every > self.episodes // every:
            self.target.load_state_dict(self.net.state_dict())
        self.episodes += ended

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in _PARTS}
        return parts | {name: getattr(self, name) for name in _COUNTERS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in _PARTS:
            getattr(self, name).load_state_dict(state[name])
        for name in _COUNTERS:
            setattr(self, name, state[name])

    def _scaled(self, reward: np.ndarray) -> np.ndarray:
        scaled, floor = reward * self.settings.reward_scale, self.settings.reward_floor
        return scaled if floor is None else np.maximum(scaled, floor)

    def _q(self, net: nn.Module, observation: np.ndarray) -> Tensor:
        q = net(self._tensor(observation))
        return q.unsqueeze(1) if q.ndim == 2 else q

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


@torch.no_grad()
def _move(follower: nn.Module, leader: nn.Module, share: float) -> None:
    for behind, ahead in zip(follower.parameters(), leader.parameters(), strict=True):
        behind.lerp_(ahead, share)
    for behind, ahead in zip(follower.buffers(), leader.buffers(), strict=True):
        behind.copy_(ahead)


_PARTS = ("policy", "net", "target", "optimiser", "replay")
_COUNTERS = ("updates", "episodes", "mean_reward")
