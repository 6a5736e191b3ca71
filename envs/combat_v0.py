"""The PettingZoo parallel interface to the combat game."""

from functools import partial
from typing import Any

from .combat.env import CombatBatch
from .combat.game import Rules
from .parallel import OneGame


class CombatEnv(OneGame):
    """Takes any field of `Rules` as a keyword. The dead stay, idle, and get the team's reward."""

    metadata = {"name": "combat_v0", "render_modes": []}  # noqa: RUF012
    has_mask, last_info = True, ("won",)

    def __init__(self, **rules: Any) -> None:
        self.rules = Rules(**rules)
        super().__init__(partial(CombatBatch, rules=self.rules))


parallel_env = CombatEnv
