"""The best score in a built-in game, from a run's settings alone, so that no stored code runs."""

from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from ....broker.errors import BadInput
from ...config.systems import with_built_in_learner


def optimum(config: dict[str, Any]) -> float | None:
    """None where it is not known. A class of the user's own may keep score in another way."""
    if isinstance(env := config.get("env"), dict) and "id" not in env:
        for system in with_built_in_learner(config):
            with suppress(BadInput):
                return resolve_name(system.optimum)(config) if system.optimum else None
    return None
