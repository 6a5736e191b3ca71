"""How long a run that is stopping waits for its agents."""

import time
from math import inf

from .fleet.fleet import Fleet

HOOK_SECONDS = 30  # For an unattended stop, unless the fleet has had longer hooks.
ON_STOP_SECONDS = 300
SLURM_SECONDS = 20  # Slurm kills a job half a minute after it has warned it.
_STATE_SECONDS = 5


class Stop:
    """An attended stop waits until the user gives up. Any other, such as SIGTERM, has limits."""

    def __init__(self) -> None:
        self.is_asked = False
        self._is_attended = False
        self._limit = self._give_up_at = inf

    def ask(self, is_attended: bool = False, seconds: float = inf) -> None:
        """After `seconds` it gives up in any case."""
        self._is_attended |= is_attended
        self._give_up_at = min(self._give_up_at, time.monotonic() + seconds) if seconds else -inf
        self.is_asked = True

    def wait_for_hooks(self, fleet: Fleet) -> None:
        longest = max((member.longest_hook for member in fleet.members.values()), default=0)
        self._limit = min(self._limit, time.monotonic() + max(HOOK_SECONDS, 2 * longest))

    def wait_for_on_stop(self) -> None:
        self._limit = time.monotonic() + ON_STOP_SECONDS if self.is_asked else inf
        if self._give_up_at > -inf:  # `on_stop` gets 2 s, however long the checkpoint took.
            self._give_up_at = max(self._give_up_at, time.monotonic() + 2)

    @property
    def is_given_up(self) -> bool:
        return time.monotonic() > self._give_up_at

    def deadline(self, fleet: Fleet) -> float:
        """It does not give up on a large state while that keeps arriving."""
        if self._give_up_at == -inf or not fleet.is_open:  # Then there is nothing to save yet.
            return -inf
        deadline = min(self._give_up_at, inf if self._is_attended else self._limit)
        return max(deadline, fleet.state_came_at + _STATE_SECONDS)
