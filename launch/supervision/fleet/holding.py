"""Getting all of a fleet's agents between two hooks at the same time."""

import itertools
import time
from collections.abc import Collection
from dataclasses import dataclass
from math import inf

from ....broker.protocol.frames.agent import Held, Unsavable
from .member import LongHook, Member, Refusal

LEAST_SECONDS = 0.5
_SILENT_SECONDS = 3  # By then a hook that has not reported itself must be holding the GIL.


@dataclass
class _Order:
    number: int
    given_at: float
    release_at: float = inf


class Hold:
    """An agent holds when its hook ends. It then waits for the others only so long.

    That is twice as long as its own hook took, or half a second. So the agent with the longest
    hooks always gets the others to join it, and one that is stuck never keeps them from working.
    """

    def __init__(self) -> None:
        self.cost = 0.0
        """The longest that an agent took to put its state together."""
        self._orders: dict[Member, _Order] = {}
        self._numbers = itertools.count()
        self._first_refusals: dict[Member, Refusal] = {}

    @property
    def is_under_way(self) -> bool:
        return bool(self._orders)

    def begin(self, members: Collection[Member], for_good: bool) -> list[tuple[Member, int]]:
        """Those that are to be told to hold now, each with the number of its order."""
        if not for_good and any(member.stage == "holding" for member in members):
            return []
        running = [member for member in members if member.stage == "running"]
        self._orders |= {m: _Order(next(self._numbers), time.monotonic()) for m in running}
        return [(member, self._orders[member].number) for member in running]

    def mark_silent(self) -> None:
        """Notes a long hook for each agent that has neither held nor reported one."""
        for member, order in self._orders.items():
            is_silent = member.stage == "holding" and not (member.hook or member.refusal)
            if is_silent and time.monotonic() - order.given_at > _SILENT_SECONDS:
                member.hook = LongHook(order.given_at)

    def overdue(self) -> list[Member]:
        """Those that have waited long enough for the others."""
        return [m for m, order in self._orders.items() if order.release_at < time.monotonic()]

    def forget(self, members: Collection[Member]) -> None:
        for member in members:
            self._orders.pop(member, None)
            member.refusal = None
        if not self._orders:
            self.cost, self._first_refusals = 0.0, {}

    def take_held(self, member: Member, held: Held) -> None:
        if (order := self._orders.get(member)) and order.number == held.number:
            member.stage, member.refusal = "held", None
            self.cost = max(self.cost, held.save_seconds)
            member.end_hook()
            seconds = max(LEAST_SECONDS, 2 * held.hook_seconds, 2 * self.cost)
            order.release_at = time.monotonic() + seconds

    def take_refusal(self, member: Member, refusal: Unsavable) -> None:
        if (order := self._orders.get(member)) and order.number == refusal.number:
            reason, now = refusal.reason, time.monotonic()
            member.end_hook()
            # The first refusal counts even if the agent has held since, as the others did not.
            member.refusal = self._first_refusals.setdefault(member, Refusal(reason, now, now))
            member.refusal.reason, member.refusal.last = reason, now
