"""The best score in a built-in game, from a run's settings alone, so that no stored code runs."""

from contextlib import suppress
from typing import Any

from ...agents.central.judge import known_optimum
from ...agents.pairs.settings import Rules as BorderRules
from ...agents.settings import parse
from ...broker.errors import BadInput
from ...envs.border.solver import optimal_return
from ...envs.resource.game import Rules as ResourceRules
from ..config.systems import has_built_in_learner


def optimum(config: dict[str, Any]) -> float | None:
    """None where it is not known. A class of the user's own may keep score in another way."""
    if isinstance(env := config.get("env"), dict) and "id" not in env:
        with suppress(BadInput):
            if has_built_in_learner(config, "pairs"):
                return optimal_return(parse(BorderRules, env).zone)
            if has_built_in_learner(config, "resource"):
                return known_optimum(parse(ResourceRules, env))
    return None
