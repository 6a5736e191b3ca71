"""Independent Q-learning (Tampuu et al., 2017): DQN for each member, through the team's talk.

VDN and QMIX differ from it only in `mix`. With memory, the replay holds whole rollouts and the
state that each began with, as in R2D2 (Kapturowski et al., 2019), and not whole episodes.
"""

from typing import Any, override

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from ...envs.episodes import Trajectory
from ..models.team import Decision, TeamNet
from ..replay import Batch, Replay
from .dqn import DQN, DQNSettings
from .losses import lambda_returns, weighted_mean


class IQLSettings(DQNSettings, frozen=True):
    """A team's `[dqn]` table."""

    lam: float = Field(default=0.0, ge=0, le=1)
    """Above 0, the targets are Peng's Q(λ) over whole rollouts."""


def q_loss(
    q_tm1: Tensor, v_t: Tensor, r_t: Tensor, discount_t: Tensor, valid: Tensor, lam: float
) -> Tensor:
    """The squared error of Q(λ), which is one-step Q-learning's at λ = 0. All are [B, T, ...].

    `v_t` is the best value after each step. A step that is not valid follows a truncation, so it
    passes on the value of the game's last observation.
    """
    r_t = torch.where(valid, r_t, v_t.roll(1, dims=1))
    error = lambda_returns(r_t, discount_t * valid, v_t, lam) - q_tm1
    return weighted_mean(error.square(), valid.expand_as(error))


class IQL(DQN[IQLSettings]):
    """Q-learning for each member, from a replay of rollouts."""

    Settings = IQLSettings

    def __init__(
        self, net: TeamNet, settings: IQLSettings, device: str, also_train: nn.Module | None = None
    ) -> None:
        super().__init__(net, settings, device, also_train)
        self._length = 0  # The steps in a row of the replay, once the first has come.

    def mix(self, q: Tensor, decision: Decision, state: Tensor, is_target: bool) -> Tensor:
        """From each member's value [B, T, N] to those that learn from the rewards."""
        return q

    @override
    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> dict[str, float]:
        steps, losses = trajectory.action.shape[1], []
        self._fit_replay(length := steps if self.net.memory_size or self.settings.lam else 1)
        for t in range(steps):
            if t % length == 0:
                rows = _stretch(trajectory, t, t + length)
                self.remember(rows, rows["valid"].any(axis=1), trajectory.ended[:, t : t + length])
            losses += self.practise(rng).values()
        return {"loss": sum(losses) / len(losses)} if losses else {}

    @override
    def predict(self, batch: Batch) -> Decision:
        return self._unroll(self.net, batch, skip_last=not self.settings.double)

    @override
    def loss(self, online: Decision, batch: Batch, /) -> Tensor:
        settings, steps = self.settings, self._length
        a_tm1, state = self.tensor(batch["action"]).long().unsqueeze(3), self.tensor(batch["state"])
        valid = self.tensor(batch["valid"])[..., None]
        with torch.no_grad():
            target = self._unroll(self.target, batch, skip_first=not settings.advantage)
            after, r_t = target.steps(-steps, None), self.rewards(batch)
            goes_on = ~after.ends(self.tensor(batch["terminated"]), r_t)
            a_t = (online.outputs[:, 1:] if settings.double else after.outputs).argmax(3, True)
            v_t = self.mix(_values(after, a_t), after, state[:, 1:], True)
            if settings.advantage:
                before = target.steps(0, steps)
                best, taken = (_values(before, a) for a in (before.outputs.argmax(3, True), a_tm1))
                best, taken = (self.mix(q, before, state[:, :-1], True) for q in (best, taken))
                r_t = r_t - settings.advantage * goes_on * (best - taken)
        before = online.steps(0, steps)
        q_tm1 = self.mix(taken := _values(before, a_tm1), before, state[:, :-1], False)
        loss = q_loss(q_tm1, v_t, r_t, settings.gamma * goes_on, valid, settings.lam)
        if settings.conservatism:
            penalty = before.outputs.logsumexp(dim=3) - taken
            loss += settings.conservatism * weighted_mean(penalty, before.alive & valid & goes_on)
        return loss

    @override
    def load_state_dict(self, state: dict[str, Any]) -> None:
        if columns := state["replay"]["columns"]:
            self._fit_replay(columns["valid"].shape[1])
        super().load_state_dict(state)

    def _unroll(
        self, net: TeamNet, batch: Batch, skip_first: bool = False, skip_last: bool = False
    ) -> Decision:
        """The first step can be skipped only if there is no memory to carry through it."""
        frames = self.tensor(batch["frames"])
        frames = frames[:, int(skip_first and not net.memory_size) : frames.shape[1] - skip_last]
        return net.unroll(frames, self.tensor(batch["memory"]))

    def _fit_replay(self, length: int) -> None:
        """The settings count steps. A swap that changes the rows' length empties the replay."""
        if length != self._length:
            settings, device = self.settings, None if self.device == "cpu" else self.device
            self.replay = Replay(max(settings.replay // length, 1), settings.replay_bytes, device)
            self._length, self.rows_per_batch = length, max(settings.batch // length, 1)


def _stretch(trajectory: Trajectory, start: int, end: int) -> Batch:
    extra = trajectory.frames.shape[1] - trajectory.action.shape[1]
    rows = {"frames": trajectory.frames[:, start : end + extra], "memory": trajectory.memory}
    rows["state"] = trajectory.state[:, start : end + 1]
    names = "action", "reward", "terminated", "valid"
    return rows | {name: getattr(trajectory, name)[:, start:end] for name in names}


def _values(decision: Decision, action: Tensor) -> Tensor:
    """[B, T, N]. One who is not in the game has 0."""
    return decision.outputs.gather(3, action).squeeze(3) * decision.alive
