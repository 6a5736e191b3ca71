"""The PettingZoo parallel interface to Traffic Junction."""

from functools import partial
from typing import Any

from .junction.game import Junction, Rules
from .parallel import OneGame


class JunctionEnv(OneGame):
    """Takes any field of `Rules` as a keyword. An empty slot stays, and its action is ignored."""

    metadata = {"name": "junction_v0", "render_modes": []}  # noqa: RUF012
    last_info = ("success", "arrived")

    def __init__(self, level: Any = "easy", **rules: Any) -> None:
        self.rules = Rules(level=level, **rules)
        super().__init__(partial(Junction, rules=self.rules))


parallel_env = JunctionEnv
