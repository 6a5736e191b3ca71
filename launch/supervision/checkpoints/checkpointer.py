"""When to take a checkpoint, and writing it to the run folder."""

import time

from ...storage import checkpoints
from ...storage.checkpoints import Checkpoint
from ..loop import Loop
from . import transfer
from .probation import Probation

SHARE = 0.02  # Checkpoints are spaced out so that they take no more of the time.


class Checkpointer:
    def __init__(self, loop: Loop) -> None:
        self.taken, self.probation = 0, Probation()
        self._loop, self._plan, self._reporter = loop, loop.plan, loop.reporter
        self._due, self._is_unsaved = 0.0, False

    def begin(self) -> None:
        self._due = time.monotonic() + self._plan.topology.run.checkpoint_seconds

    def step(self) -> None:
        """Takes one if it is due and every agent is between two hooks. It waits for no hook."""
        fleet = self._loop.fleet
        # Under a budget of time, even an idle fleet has moved on since the last.
        has_moved_on = fleet.is_dirty or self._plan.topology.budget.seconds or self._is_unsaved
        is_due = fleet.holding.is_under_way or (time.monotonic() >= self._due and has_moved_on)
        if not (is_due and fleet.try_hold()):
            return
        began, cost = time.monotonic(), fleet.holding.cost
        checkpoint = transfer.take(self._loop)
        fleet.go()
        cost += time.monotonic() - began - time.thread_time()
        self.keep(checkpoint, is_new=True)
        cost += time.thread_time()  # Only CPU time counts, as the fleet runs on meanwhile.
        self._due = began + max(self._plan.topology.run.checkpoint_seconds, cost / SHARE)

    def keep(self, checkpoint: Checkpoint, is_new: bool = False) -> bool:
        """Makes `checkpoint` the one to go back to. False if it could not be written."""
        self._plan.checkpoint, self._is_unsaved = checkpoint, True
        oldest = min(
            [checkpoint.segment, *(swap.before.segment for swap in self.probation.swaps())]
        )
        try:
            self._reporter.recorder.flush(durable=True)
            checkpoints.save(checkpoint, self._plan.folder.checkpoints, oldest)
        except OSError as error:
            text = f"a checkpoint failed ({error.strerror}); the previous one stands"
            self._reporter.note("disk", text)
            return False
        self._is_unsaved = False
        if is_new:
            self.taken, self._reporter.checkpoint_time = self.taken + 1, time.time()
        return True
