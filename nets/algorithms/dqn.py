"""Deep Q-learning (Mnih et al., 2015), with a few options that are off unless set."""

import math
from typing import Any, Self, override

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from ..replay import Batch, Replay
from .base import Algorithm, AlgorithmSettings
from .losses import FORBIDDEN, action_gap, chosen, conservative_penalty, td_target
from .memo import Memo


class DQNSettings(AlgorithmSettings, frozen=True):
    """The `[learner]` table of an explorer or of Agent-0."""

    batch: PositiveInt = 64
    """Transitions in a minibatch."""
    replay: PositiveInt = 10_000
    """Transitions that the replay holds."""
    replay_bytes: PositiveInt = 512 << 20
    """With large observations the replay holds fewer, to stay within this."""
    double: bool = False
    """The network picks the next action, and the target network values it."""
    updates_per_step: PositiveInt = 1
    """For each step of all the games together."""
    copy_every_updates: int = Field(default=0, ge=0)
    """How often the target network gets the weights. 0 is never."""
    copy_every_episodes: int = Field(default=0, ge=0)
    """The same, in episodes."""
    soft_copy: float = Field(default=0.0, ge=0, le=1)
    """The share of the way that the target network moves at each update."""
    remember_targets: bool = False
    """On the CPU, the target network sees an observation once between copies, if they recur."""
    reward_scale: PositiveFloat = 1.0
    """What rewards are multiplied by."""
    reward_floor: float | None = None
    """Rewards are raised to this, after scaling, so that one disaster cannot swamp a batch."""
    centre_rewards: bool = False
    """Keeps values small by taking off the mean reward. An end then counts as endless mean pay."""
    advantage: float = Field(default=0.0, ge=0, lt=1)
    """The share of an action's gap to the best that is taken off its target."""
    conservatism: float = Field(default=0.0, ge=0)
    """The weight of the penalty of conservative Q-learning."""

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if self.replay < self.batch:
            raise ValueError(f"a replay of {self.replay} cannot fill a batch of {self.batch}")
        if not (self.copy_every_updates or self.copy_every_episodes or self.soft_copy):
            raise ValueError("set copy_every_updates, copy_every_episodes or soft_copy")
        return self


class DQN[Own: DQNSettings = DQNSettings](Algorithm[Own]):
    """The caller acts on `values`, fills `replay`, and passes minibatches to `update`.

    The network returns [B, A] or, with heads, [B, H, A]. `losses` says what those mean.
    """

    Settings = DQNSettings
    gives_values = True
    PARTS = (*Algorithm.PARTS, "target", "replay", "memo")
    COUNTERS = (*Algorithm.COUNTERS, "episodes", "mean_reward", "reward_unit")

    def __init__(
        self, net: nn.Module, settings: Own, device: str, also_train: nn.Module | None = None
    ) -> None:
        super().__init__(net, settings, device, also_train)
        self.target = self.frozen_copy()
        on_cpu = device == "cpu"
        self.replay = Replay(settings.replay, settings.replay_bytes, None if on_cpu else device)
        self.memo, self._remembers = Memo(), settings.remember_targets and on_cpu
        self.episodes, self.rows_per_batch = 0, settings.batch
        self.gamma, self.mean_reward = settings.gamma, 0.0
        self.reward_unit = 1.0
        """Rewards are divided by it, before `reward_scale`."""

    @property
    def updates_due(self) -> int:
        """How many to make for one step of the games: none until there is a batch to draw."""
        is_ready = len(self.replay) >= self.rows_per_batch or self.replay.is_full
        return self.settings.updates_per_step if is_ready else 0

    def values(self, observation: np.ndarray) -> np.ndarray:
        """The value of each action, [B, A]."""
        with torch.inference_mode():
            q = self.net(self.tensor(observation))
            return (q if q.ndim == 2 else q.sum(dim=1)).cpu().numpy()

    def sample(self, rng: np.random.Generator) -> Batch:
        batch = self.replay.sample(self.rows_per_batch, rng)
        if self.settings.centre_rewards:
            error = float(self._scaled(batch["reward"]).mean()) - self.mean_reward
            self.mean_reward += error / min(self.updates + 1, 100)
        return batch

    def practise(self, rng: np.random.Generator) -> dict[str, float]:
        """Makes the updates that are due, and returns their mean loss."""
        losses = [self.update(self.sample(rng)) for _ in range(self.updates_due)]
        return {"loss": sum(losses) / len(losses)} if losses else {}

    def remember(self, batch: Batch, valid: np.ndarray, ended: np.ndarray) -> None:
        """Keeps the `valid` transitions of one step of many games."""
        self.replay.add(batch if valid.all() else {key: x[valid] for key, x in batch.items()})
        self.count_episodes(int(ended.sum()))

    def update(self, batch: Batch) -> float:
        """One step of gradient descent. Returns the loss."""
        # The first copy comes after a forward pass, which may fit the network's input.
        with self.training():
            predicted = self.predict(batch)
        if self.updates % (self.settings.copy_every_updates or math.inf) == 0:
            self.copy_to_target(1)
        value = self.descend(self.loss(predicted, batch))
        if self.settings.soft_copy:
            self.copy_to_target(self.settings.soft_copy)
        return value

    def predict(self, batch: Batch) -> Any:
        return self._q(self.net, batch["observation"], batch.get("allowed"))

    def loss(self, q_tm1: Any, batch: Batch, /) -> Tensor:
        a_tm1 = self.tensor(batch["action"]).long()
        loss = (chosen(q_tm1, a_tm1) - self.targets(batch)).square()
        if weight := self.settings.conservatism:
            goes_on = self.tensor(~batch["terminated"][:, None])
            loss = loss + weight * goes_on * conservative_penalty(q_tm1, a_tm1)
        return loss.mean()

    def rewards(self, batch: Batch) -> Tensor:
        return self.tensor((self._scaled(batch["reward"]) - self.mean_reward).astype(np.float32))

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        """What each head's value of each transition's action should be, [B, H]."""
        settings, goes_on = self.settings, self.tensor(~batch["terminated"][:, None])
        r_t, a_tm1 = self.rewards(batch).view(len(goes_on), -1), self.tensor(batch["action"]).long()
        following = batch["next"], batch.get("next_allowed")
        q_t = self._q(self.target, *following)
        chooser_t = self._q(self.net, *following) if settings.double else q_t
        discount_t = self.gamma * goes_on
        if "further" in batch:
            discount_t *= self.gamma ** self.tensor(batch["further"][:, None])
        target = td_target(r_t, discount_t, q_t, a_tm1.ndim == 1, chooser_t)
        if settings.advantage:
            q_tm1 = self._q(self.target, batch["observation"], batch.get("allowed"))
            target -= settings.advantage * goes_on * action_gap(q_tm1, a_tm1)
        return target

    def count_episodes(self, ended: int) -> None:
        every = self.settings.copy_every_episodes
        if every and (self.episodes + ended) // every > self.episodes // every:
            self.copy_to_target(1)
        self.episodes += ended

    @override
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A state of format 1 has no unit of reward, and may have no memo."""
        defaults = {"memo": Memo().state_dict(), "reward_unit": self.reward_unit}
        super().load_state_dict(defaults | state)

    def copy_to_target(self, share: float) -> None:
        self.pull(self.target, share)
        self.memo.clear()

    def _scaled(self, reward: np.ndarray) -> np.ndarray:
        scaled = reward * (self.settings.reward_scale / self.reward_unit)
        floor = self.settings.reward_floor
        return scaled if floor is None else np.maximum(scaled, floor)

    def _q(self, net: nn.Module, observation: Any, allowed: Any = None) -> Tensor:
        if net is self.target and self._remembers:
            q = self.memo.recall(observation, lambda new: net(self.tensor(new)))
        else:
            q = net(self.tensor(observation))
        q = q.unsqueeze(1) if q.ndim == 2 else q
        if allowed is None or allowed.all():
            return q
        return q.masked_fill(self.tensor(~allowed[:, None]), FORBIDDEN)
