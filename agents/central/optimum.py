"""The best score in the resource game, for reports. It must not import torch."""

from typing import Any

from ...envs.resource.game import Rules
from ...envs.resource.solver import known_optimum
from ..settings import parse


def optimum(config: dict[str, Any]) -> float | None:
    return known_optimum(parse(Rules, config["env"]))
