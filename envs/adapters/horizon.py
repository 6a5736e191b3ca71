"""Where a game is truncated if it does not end by itself."""

from typing import Any

import numpy as np

LONGEST = 10_000
_LIMITS = ("max_cycles", "max_steps", "max_episode_steps", "_max_episode_steps")


class Horizon:
    """The user's `setting`, or else far beyond any limit that the environment declares.

    A declared limit is never enforced from outside, as the game may count its steps otherwise.
    """

    def __init__(self, name: str, env: Any, setting: int | None) -> None:
        self.steps = setting or max(LONGEST, 2 * _declared(env))
        self.notices: list[str] = []
        """For the user, if a game has reached a horizon that they did not choose."""
        self._is_chosen = bool(setting)
        self._notice = (
            f"A game of {name} had not ended after {self.steps:,} steps, so it was truncated. "
            "Choose another horizon with --set play.horizon=N"
        )

    def truncates(self, clock: np.ndarray, ended: np.ndarray) -> np.ndarray:
        reached = (clock >= self.steps) & ~ended
        if not self._is_chosen and reached.any() and self._notice not in self.notices:
            self.notices.append(self._notice)
        return reached


def _declared(env: Any, depth: int = 20) -> int:
    """The greatest limit on any of its wrappers or on the simulation inside them."""
    own = getattr(env, "__dict__", {}) if depth else {}
    found = [own.get(name, getattr(type(env), name, None)) for name in _LIMITS]
    found += [_declared(own[name], depth - 1) for name in ("env", "aec_env") if name in own]
    return max((int(limit) for limit in found if isinstance(limit, int | np.integer)), default=0)
