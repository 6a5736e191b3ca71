"""The PettingZoo parallel interface to the resource game."""

from functools import partial
from typing import Any

from .parallel import OneGame
from .resource.env import ResourceBatch
from .resource.game import Rules


class ResourceEnv(OneGame):
    """Takes any field of `Rules` as a keyword."""

    metadata = {"name": "resource_v0", "render_modes": []}  # noqa: RUF012

    def __init__(self, **rules: Any) -> None:
        self.rules = Rules(**rules)
        super().__init__(partial(ResourceBatch, rules=self.rules))


parallel_env = ResourceEnv
