"""The PettingZoo parallel interface to the combat game."""

from typing import Any, override

import numpy as np
from gymnasium import spaces

from .combat.game import CombatGames, Rules
from .parallel import TeamEnv


class CombatEnv(TeamEnv):
    """Takes any field of `Rules` as a keyword. The dead stay, idle, and get the team's reward."""

    metadata = {"name": "combat_v0", "render_modes": []}  # noqa: RUF012

    def __init__(self, **keywords: Any) -> None:
        rules = self.rules = Rules(**keywords)
        observations = spaces.Dict(
            observation=spaces.Box(
                -rules.sight, rules.highest, (rules.observation_size,), rules.dtype
            ),
            action_mask=spaces.Box(0, 1, (rules.actions,), np.int8),
        )
        super().__init__(rules.names, observations, rules.actions)

    @override
    def _begin(self, rng: np.random.Generator) -> None:
        self.games = CombatGames(self.rules, 1, rng)

    @override
    def _observe(self) -> list[dict[str, np.ndarray]]:
        size = self.rules.observation_size
        return [
            {"observation": view[:size], "action_mask": view[size:].astype(np.int8)}
            for view in self.games.observe()[:, 0]
        ]

    @override
    def _play(self, actions: np.ndarray) -> tuple[Any, bool, bool, dict[str, Any]]:
        step = self.games.step(actions[:, None])
        info = {"won": bool(step.won[0])} if step.ended[0] else {}
        return step.reward[0], step.ended[0], False, info


parallel_env = CombatEnv
