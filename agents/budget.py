"""How long the user asked the run to go on."""

from typing import NamedTuple


class Budget(NamedTuple):
    """At most one is set. With none, the budget is false and a system follows its own rule."""

    episodes: int | None = None
    steps: int | None = None
    seconds: float | None = None

    def __bool__(self) -> bool:
        return any(limit is not None for limit in self)

    def is_spent(self, episodes: int = 0, steps: int = 0, seconds: float = 0.0) -> bool:
        used = (episodes, steps, seconds)
        return any(limit is not None and u >= limit for limit, u in zip(self, used, strict=True))
