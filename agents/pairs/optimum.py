"""The best score in the border game, for reports. It must not import torch."""

from typing import Any

from ...envs.border import Rules
from ...envs.border.solver import optimal_return
from ..settings import parse


def optimum(config: dict[str, Any]) -> float:
    return optimal_return(parse(Rules, config["env"]).zone)
