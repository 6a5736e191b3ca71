"""Bringing a fleet's agents to rest between two hooks, all at once."""

import itertools
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import inf

from .member import LongHook, Member, Refusal

LEAST_SECONDS = 0.5
_SILENT_SECONDS = 3  # By then a hook that has not reported itself must be holding Python's lock.


@dataclass
class _Order:
    number: int
    given_at: float
    let_go_at: float = inf


class Hold:
    """An agent holds when its hook ends. It then waits for the others only so long.

    That is twice as long as its own hook took, or half a second. So the agent with the longest
    hooks always gets the others to join it, and one that is stuck never keeps them from working.
    """

    def __init__(self, tell: Callable[..., None], let_go: Callable[[list[Member]], None]) -> None:
        self.cost = 0.0
        """The longest that an agent took to put its state together."""
        self._tell, self._let_go = tell, let_go
        self._orders: dict[Member, _Order] = {}
        self._numbers = itertools.count()
        self._first_refusals: dict[Member, Refusal] = {}

    @property
    def is_under_way(self) -> bool:
        return bool(self._orders)

    def advance(self, members: Collection[Member], is_for_good: bool = False) -> bool:
        """Call it until it is true. `is_for_good` lets none go, unless another needs them."""
        now = time.monotonic()
        is_for_good = is_for_good and not any(member.refusal for member in members)
        if is_for_good or not any(member.stage == "holding" for member in members):
            for member in members:
                if member.stage == "running":
                    order = self._orders[member] = _Order(next(self._numbers), now)
                    member.stage = "holding"
                    self._tell(member.process.address, "hold", order.number)
        if all(member.stage == "held" for member in members):
            return True
        for member, order in self._orders.items():
            is_silent = member.stage == "holding" and not (member.hook or member.refusal)
            if is_silent and now - order.given_at > _SILENT_SECONDS:
                member.hook = LongHook(order.given_at)
        overdue = [member for member, order in self._orders.items() if order.let_go_at < now]
        if overdue and not is_for_good:
            self._let_go(overdue)
        return False

    def forget(self, members: Collection[Member]) -> None:
        for member in members:
            self._orders.pop(member, None)
            member.refusal = None
        if not self._orders:
            self.cost, self._first_refusals = 0.0, {}

    def take_held(self, member: Member, number: int, hook_seconds: float, cost: float) -> None:
        if (order := self._orders.get(member)) and order.number == number:
            member.stage, member.refusal, self.cost = "held", None, max(self.cost, cost)
            member.end_hook()
            order.let_go_at = time.monotonic() + max(LEAST_SECONDS, 2 * hook_seconds, 2 * self.cost)

    def take_refusal(self, member: Member, number: int, story: str) -> None:
        if (order := self._orders.get(member)) and order.number == number:
            now = time.monotonic()
            member.end_hook()
            # It may have held since, but to no end if the others could not join it then.
            member.refusal = self._first_refusals.setdefault(member, Refusal(story, now, now))
            member.refusal.story, member.refusal.last = story, now
