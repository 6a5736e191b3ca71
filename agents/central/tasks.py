"""What an Agent-0 needs of its task: the resource game's, or a user's PettingZoo environment's."""

from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

from ...broker.errors import BadInput
from ...envs.resource.game import Rules
from ...nets import NetworkSettings, build_network
from ...nets.algorithms.losses import reward_unit
from ..rl import arena, q_networks
from ..rl.external import External
from ..rl.world import Play
from .inputs import Encoder, InputSettings
from .joint import Joiner
from .judge import ArenaPolicy, TeamPolicy


class ResourceTask:
    def __init__(self, rules: Rules, size: int, inputs: InputSettings) -> None:
        self.encode = Encoder(rules, size, inputs)
        self.heads = size if rules.reward == "contribution" else 1
        self._rules, self._is_one_hot = rules, inputs.form == "one-hot"

    def network(self, outputs: int, settings: NetworkSettings) -> nn.Module:
        sizes = self.encode.sizes
        if settings.net:
            space = spaces.Box(0, np.array(sizes, np.float32) - 1)
            return q_networks.users(settings.net, space, outputs, np.stack([space.low, space.high]))
        return build_network((len(sizes),), outputs, settings, sizes if self._is_one_hot else None)

    def reward_unit(self, gamma: float) -> float:
        return 1.0

    def judge(self, nets: list[Any]) -> TeamPolicy:
        return TeamPolicy(nets, self._rules, self.encode)


class ExternalTask:
    heads = 1

    def __init__(self, env: External, play: Play, size: int) -> None:
        self._arena = arena.open_arena(env, play)
        roster = self._arena.roster
        if roster.spaces != roster.spaces[:size] * (len(roster.spaces) // size):
            raise BadInput(f"the groups of {env.id} would have different spaces: use `up team`")
        self.encode = Joiner(roster, size)
        self._views, self._rewards = arena.survey(self._arena)

    def network(self, outputs: int, settings: NetworkSettings) -> nn.Module:
        sample = self.encode(self._views[: len(self.encode.moves)])[0]
        return q_networks.fitting(self.encode.space, outputs, sample, settings)

    def reward_unit(self, gamma: float) -> float:
        return reward_unit(self._rewards, gamma)

    def judge(self, nets: list[Any]) -> ArenaPolicy:
        return ArenaPolicy(nets, self.encode, self._arena)
