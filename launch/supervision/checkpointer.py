"""When a run takes its checkpoints, and the keeping of them."""

import time
from collections.abc import Callable

from ..config.plan import Plan
from ..storage import checkpoints
from ..storage.checkpoints import Checkpoint
from ..storage.recorder import Recorder
from .fleet import Fleet
from .swap import Probation

SHARE = 0.02  # Checkpoints are spaced out so that they take no more of the time.


class Checkpointer:
    def __init__(
        self, plan: Plan, recorder: Recorder, probation: Probation, note: Callable[..., None]
    ) -> None:
        self.taken = 0
        self._plan, self._recorder, self._probation, self._note = plan, recorder, probation, note
        self._written_at = checkpoints.written_at(plan.folder.checkpoints)
        self._due, self._is_unsaved = 0.0, False

    @property
    def age(self) -> float:
        return max(time.time() - self._written_at, 0)

    def begin(self) -> None:
        self._due = time.monotonic() + self._plan.topology.run.checkpoint_seconds

    def step(self, fleet: Fleet) -> None:
        """Takes one if it is due and every agent has come to rest. It waits for no hook."""
        # Under a budget of time, even an idle fleet has moved on since the last.
        has_moved_on = fleet.is_stirred or self._plan.topology.budget.seconds or self._is_unsaved
        is_due = fleet.holding.is_under_way or (time.monotonic() >= self._due and has_moved_on)
        if not (is_due and fleet.try_hold()):
            return
        began, cost = time.monotonic(), fleet.holding.cost
        checkpoint = fleet.checkpoint()
        fleet.go()
        cost += time.monotonic() - began - time.thread_time()
        self.keep(checkpoint, is_new=True)
        cost += time.thread_time()  # The fleet runs on while the disk takes its time.
        self._due = began + max(self._plan.topology.run.checkpoint_seconds, cost / SHARE)

    def keep(self, checkpoint: Checkpoint, is_new: bool = False) -> bool:
        """Makes `checkpoint` the one to go back to. False if it could not be written."""
        self._plan.checkpoint, self._is_unsaved = checkpoint, True
        oldest = min(
            [checkpoint.segment, *(trial.before.segment for trial in self._probation.trials())]
        )
        try:
            self._recorder.flush(durable=True)
            checkpoints.save(checkpoint, self._plan.folder.checkpoints, oldest)
        except OSError as error:
            self._note("disk", f"a checkpoint failed ({error.strerror}); the previous one stands")
            return False
        self._is_unsaved = False
        if is_new:
            self.taken, self._written_at = self.taken + 1, time.time()
        return True
