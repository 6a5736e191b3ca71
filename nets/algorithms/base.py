"""What every algorithm does: descend a loss, keep a policy, and save itself."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import BaseModel, Field, PositiveFloat
from torch import Tensor, nn

from ...envs.episodes import Trajectory
from ..models.encoders import SpaceEncoder, Squash
from ..models.networks import OneHot
from ..models.team import TeamNet
from ..optimiser import Method, Optimiser


class AlgorithmSettings(BaseModel, frozen=True, allow_inf_nan=False):
    """What every learner's settings begin with."""

    gamma: float = Field(default=0.99, ge=0, le=1)
    """The discount."""
    optimiser: Method = "adam"
    """With `muon`, Adam still trains all but the hidden layers."""
    rate: PositiveFloat = 1e-3
    """The learning rate."""
    clip_gradients: PositiveFloat | None = None
    """The greatest norm of all the gradients together."""
    rate_halves_after: int = Field(default=0, ge=0)
    """The rate falls as 1 / (1 + updates / this). With 0 it stays."""
    average_over: int = Field(default=0, ge=0)
    """If set, the policy is a running mean of the weights over about this many updates."""


_MODELESS = {nn.Sequential, nn.ModuleList, nn.Identity, nn.Linear, nn.ReLU, nn.Flatten}
_MODELESS |= {OneHot, SpaceEncoder, Squash}


class Algorithm[Own: AlgorithmSettings]:
    """`net` is the network being trained, and `policy` is the one to evaluate and save.

    A subclass is built as `Class(net, settings, device)`, and writes `learn`. `PARTS` names its
    attributes that have a `state_dict`, and `COUNTERS` the others that it needs saved.
    """

    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    needs_shared_reward = False
    """It has one value for the whole team."""
    gives_values: ClassVar[bool] = False
    """The outputs are Q-values, to act ε-greedily on. Otherwise they are logits, to sample from."""
    PARTS: ClassVar[tuple[str, ...]] = ("policy", "net", "optimiser")
    COUNTERS: ClassVar[tuple[str, ...]] = ("updates",)

    def __init__(
        self, net: Any, settings: Own, device: str, also_train: nn.Module | None = None
    ) -> None:
        self.settings, self.device = settings, device
        self.net: Any = net.to(device).eval()
        self.policy = self.frozen_copy() if settings.average_over else self.net
        trained = [*net.parameters(), *(also_train.parameters() if also_train else ())]
        self.optimiser = Optimiser(trained, settings.optimiser, settings.clip_gradients)
        self.updates = 0
        self.talk_cost = 0.0
        """Of one message, in the units of the rewards that `learn` gets."""
        self._talk: list[Tensor] = []
        self._has_modes = not all(type(part) in _MODELESS for part in net.modules())

    @property
    def cooling(self) -> float:
        return 1 / (1 + self.updates / (self.settings.rate_halves_after or math.inf))

    @property
    def loss_per_reward(self) -> float:
        """How much its loss falls if each step earns 1 more."""
        return 1.0

    def learn_with_talk(self, trajectory: Trajectory, rng: np.random.Generator) -> dict[str, float]:
        """`learn`, in which each `descend` adds the cost of talking and the `Comm`'s own loss."""
        self.net.own_losses, self._talk = [], []
        try:
            metrics = self.learn(trajectory, rng) or {}
        finally:
            self.net.own_losses = None
        own = torch.stack(self._talk)[:, 0].mean().item() if self._talk else 0
        return metrics | {"comm_loss": own} if own else metrics

    def learn(self, trajectory: Trajectory, rng: np.random.Generator) -> dict[str, float]:
        """Updates a `TeamNet` on a team's play, and returns metrics such as its losses."""
        raise NotImplementedError

    @contextmanager
    def training(self) -> Iterator[None]:
        """For a small network, changing mode costs as much as a forward pass."""
        if self._has_modes:
            self.net.train()
        yield
        if self._has_modes:
            self.net.eval()

    def descend(self, loss: Tensor) -> float:
        """One step of the optimiser. Returns the loss as a number."""
        if isinstance(self.net, TeamNet) and (losses := self.net.own_losses):
            own, messages = both = torch.stack(losses).mean(dim=0)
            loss = loss + own + self.talk_cost * self.loss_per_reward * messages
            self._talk.append(both.detach())
            losses.clear()
        if not math.isfinite(value := loss.item()):
            raise FloatingPointError(f"the learner diverged at update {self.updates}: loss {value}")
        self.optimiser.descend(loss, self.settings.rate * self.cooling)
        self.updates += 1
        if self.policy is not self.net:
            self.pull(self.policy, 1 / min(1 + self.updates / 10, self.settings.average_over))
        return value

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Gives a saved policy's weights to the network, and to each copy of it."""
        for name in self.PARTS:
            if type(part := getattr(self, name)) is type(self.net):
                part.load_state_dict(weights)

    def frozen_copy(self) -> Any:
        return copy.deepcopy(self.net).requires_grad_(False)

    @torch.no_grad()
    def pull(self, follower: nn.Module, share: float, leader: nn.Module | None = None) -> None:
        """Moves a copy of the network, or of another `leader`, that share of the way to it."""
        ahead: nn.Module = leader or self.net
        for own, theirs in zip(follower.parameters(), ahead.parameters(), strict=True):
            own.lerp_(theirs, share)
        for own, theirs in zip(follower.buffers(), ahead.buffers(), strict=True):
            own.copy_(theirs)

    def tensor(self, array: np.ndarray | Tensor) -> Tensor:
        tensor = array if isinstance(array, Tensor) else torch.from_numpy(array)
        return tensor if self.device == "cpu" else tensor.to(self.device)

    def state_dict(self) -> dict[str, Any]:
        # A finite loss can still have an infinite gradient, which the next loss would show.
        if not all(parameter.isfinite().all() for parameter in self.net.parameters()):
            raise FloatingPointError(f"the learner diverged at update {self.updates}: NaN weights")
        parts = {name: getattr(self, name).state_dict() for name in self.PARTS}
        return parts | {name: getattr(self, name) for name in self.COUNTERS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.PARTS:
            getattr(self, name).load_state_dict(state[name])
        for name in self.COUNTERS:
            setattr(self, name, state[name])
