"""Carrying out the swaps that users ask for, and the moves between machines."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ...agents.runtime.spec import Spec
from ...broker.errors import BadInput
from ..backends.failures import Refused
from ..backends.site import Site
from ..config.plan import Plan
from .checkpointer import Checkpointer
from .fleet import Fleet
from .recovery import Recovery
from .suspects import Suspects
from .swap import Probation, Swap, SwapRefused, describe, hand_over


class Swapper:
    def __init__(
        self,
        plan: Plan,
        site: Site,
        checkpointer: Checkpointer,
        probation: Probation,
        note: Callable[..., None],
        recovery: Recovery,
        is_ending: Callable[[], bool],
    ) -> None:
        self.queue: deque[tuple[bytes, Swap]] = deque()
        """Who asked for what. It stays until it has an answer, so a recovery tries it again."""
        self._plan, self._site, self._note, self._is_ending = plan, site, note, is_ending
        self._checkpointer, self._probation, self._recovery = checkpointer, probation, recovery

    def swap(self, fleet: Fleet) -> tuple[bytes, tuple[str, Any]]:
        """Does the first in the queue. Returns who asked for it, and the answer."""
        try:
            answer = "done", self._carry_out(fleet, self.queue[0][1])
        except BadInput as error:
            answer = "bad input", str(error)
        except SwapRefused as refusal:
            answer = "bad input" if isinstance(refusal.failure, Refused) else "failed", str(refusal)
            self._note("refusal", str(refusal))
        except OSError as error:
            answer = "failed", f"the swap cannot be saved: {error.strerror}"
        return self.queue.popleft()[0], answer

    def move(self, fleet: Fleet, specs: dict[str, Spec]) -> None:
        """A move to another machine is a swap for the same class."""
        try:
            hand_over(fleet, self._plan, specs, False, partial(self._give_way, fleet, 0))
        except SwapRefused as refusal:
            failure = refusal.failure
            is_new = failure and all(
                m.process is not failure.process for m in fleet.members.values()
            )
            if not (failure and is_new and self._site.turn_away(failure.process, str(failure))):
                self._note("refusal", str(refusal))
            return
        hosts = (f"{name} to {fleet.members[name].process.host}" for name in specs)
        self._note("machine", f"moved {', '.join(hosts)}", agents=list(specs))

    def _carry_out(self, fleet: Fleet, swap: Swap) -> dict[str, Any]:
        specs = swap.specs(fleet, self._plan)
        done = hand_over(fleet, self._plan, specs, swap.fresh, partial(self._give_way, fleet, 1))
        self._probation.add(trial := done.trial)
        self._note("swap", f"swapped {trial.names} to {trial.class_name}", agents=list(specs))
        if not self._checkpointer.keep(trial.applied_to(trial.before), done.is_new_checkpoint):
            raise SwapRefused("the swap took effect, but could not be written to disk")
        for handled, reason in done.withdrawn:
            for key in Suspects(self._plan.checkpoint, self._plan.folder).matching(handled)[-1:]:
                self._recovery.set_aside(key, reason)
        return {
            "agents": list(specs),
            "class": trial.class_name,
            "pause_seconds": round(done.pause, 4),
            "state": done.accounts,
            "notes": describe(done.accounts),
        }

    def _give_way(self, fleet: Fleet, own: int) -> None:
        """A hook may never end, so a wait for one must not keep a stop or another swap waiting."""
        if self._is_ending() or any(swap.fresh for _, swap in list(self.queue)[own:]):
            for name, hook in fleet.long_hooks().items():
                raise SwapRefused(f"swap given up, as {name} has been {hook.describe()}")
