"""What an explorer needs of its task: the border's, or that of a user's Gymnasium environment."""

import math
import re
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from ...broker.errors import BadInput, suggest
from ...envs.adapters.episodes import Episodes, FallRule
from ...envs.border.game import Border
from ...nets import NetworkSettings, build_network
from ...nets.algorithms.losses import reward_unit
from ..rl import q_networks
from ..rl.external import External
from ..source.loading import find, trying
from .judge import USUAL_EFFORT, BorderPolicy, EpisodePolicy
from .settings import Goal, Round, Rules, Sharing
from .shield import Shield

_HOW_TO_FALL = "Give --fall terminated, --fall 'reward<=X' or --fall file.py:function"


class BorderTask:
    has_masks = False

    def __init__(self, rules: Rules) -> None:
        self.games, self._zone = Border(rules.zone), rules.zone

    def network(self, settings: NetworkSettings) -> nn.Module:
        space, actions = self.games.observation_space, int(self.games.action_space.n)
        if settings.net:
            return q_networks.users(
                settings.net, space, actions, self.games.draw(self.games.starts)
            )
        return build_network(space.shape, actions, settings)

    def reward_unit(self, gamma: float) -> float:
        return 1.0

    def shield(self, falls: Sharing) -> Shield:
        return Shield(falls.certain is not False, least_safe_reward=0.0)

    def judge(self, net: nn.Module) -> BorderPolicy:
        return BorderPolicy(net, self._zone)

    def examine(self, judge: Any, steps: int) -> dict[str, Any]:
        return judge.evaluate()

    def is_reached(self, result: dict[str, Any], goal: Goal) -> bool:
        return not result["falls"] and result["of_optimum"] >= goal.share


class ExternalTask:
    has_masks = True

    def __init__(self, env: External, falls: Sharing, play: Round) -> None:
        self._env, self._horizon = env, play.horizon
        self._has_marked = False
        self._rule = self._read_rule(falls.rule)
        self.games = self._open()
        with trying(f"play {env.id}"):
            self._survey = self.games.survey()
        if falls.rule == "info" and not self._has_marked and falls.share != "none":
            raise BadInput(f'{env.id} does not mark its falls in info["fall"]. {_HOW_TO_FALL}')
        steps = self._survey.steps
        self._safe_rewards = steps.reward[~steps.fell]

    def network(self, settings: NetworkSettings) -> nn.Module:
        space, actions = self.games.observations.space, self.games.actions.count
        return q_networks.fitting(space, actions, self._survey.steps.observation, settings)

    def reward_unit(self, gamma: float) -> float:
        rewards = self._safe_rewards if self._safe_rewards.any() else self._survey.steps.reward
        return reward_unit(rewards, gamma)

    def shield(self, falls: Sharing) -> Shield:
        certain = not self._survey.has_chance if falls.certain is None else falls.certain
        least = float(np.min(self._safe_rewards)) if len(self._safe_rewards) else -math.inf
        return Shield(certain, least, checks=falls.certain is None)

    def judge(self, net: nn.Module) -> EpisodePolicy:
        return EpisodePolicy(net, self.games, partial(self._open, render_mode="rgb_array"))

    def examine(self, judge: Any, steps: int) -> dict[str, Any]:
        """It takes no longer than training has, and each time on new games."""
        judge.effort = min(max(steps, 1), USUAL_EFFORT)
        return judge.evaluate(seed=2**32 + steps)

    def is_reached(self, result: dict[str, Any], goal: Goal) -> bool:
        registered = self.games.spec and self.games.spec.reward_threshold
        target = registered if goal.score is None else goal.score
        return target is not None and result["score"] >= target

    def _open(self, **more: Any) -> Episodes:
        with trying(f"use {self._env.id}"):
            return Episodes(partial(self._env.single, **more), self._rule, self._horizon)

    def _read_rule(self, rule: str) -> FallRule:
        if ":" in rule:
            return find(rule)
        if limit := re.fullmatch(r"\s*reward\s*<=\s*([-+]?\d*\.?\d+(e-?\d+)?)\s*", rule):
            return lambda _, reward, *__: reward <= float(limit[1])
        rules = {"terminated": lambda *step: step[2], "info": self._is_marked}
        if rule not in rules:
            raise BadInput(f"{rule} is not a rule for falls. {suggest(rule, rules)} {_HOW_TO_FALL}")
        return rules[rule]

    def _is_marked(self, *step: Any) -> bool:
        self._has_marked |= "fall" in step[4]
        return step[4].get("fall", False)
