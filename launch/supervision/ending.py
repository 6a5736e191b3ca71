"""The ways in which a run ends. Each returns the run's status, and sets its error."""

from collections.abc import Collection
from contextlib import suppress
from math import inf

from ...broker.errors import BadInput
from ...broker.protocol.frames.broker import Withdraw
from ..backends.failures import Lost, Overdue, Raised, Refused, Stuck, Unsavable
from ..storage.checkpoints import Checkpoint
from .checkpoints import transfer
from .checkpoints.checkpointer import Checkpointer
from .fleet.member import Member
from .loop import Loop
from .recovery.recovery import Recovery, failure_of
from .reporting import waits


class Ending:
    def __init__(self, loop: Loop, checkpointer: Checkpointer, recovery: Recovery) -> None:
        self._loop, self._plan, self._reporter = loop, loop.plan, loop.reporter
        self._checkpointer, self._recovery = checkpointer, recovery

    def stop(self) -> str:
        """For a run that was asked to stop, or whose time is up."""
        stop = self._loop.stop
        status = "stopped" if stop.is_asked else "finished"
        stop.ask()
        stop.wait_for_hooks(self._loop.fleet)
        transfer.hold(self._loop, for_good=True)
        return self.finish(transfer.take(self._loop), status)

    def finish(self, checkpoint: Checkpoint, status: str = "finished") -> str:
        """Writes the last checkpoint, then runs `on_stop`."""
        fleet, is_kept = self._loop.fleet, self._checkpointer.keep(checkpoint, is_new=True)
        try:
            self._run_on_stop(fleet.members.values())
        except Overdue as overdue:
            advice = "The checkpoint is whole, and `resume` will run on_stop again"
            self._reporter.error = f"{waits.explain(fleet, str(overdue))}. {advice}"
        if not is_kept:
            return self.fail(f"the last checkpoint could not be written. {self._lost_work()}")
        return status

    def give_up(self, why: str) -> str:
        """For a stop that cannot take its last checkpoint."""
        if self._loop.fleet.is_open:
            self._reporter.error = f"{why}. {self._lost_work()}"
            self._recovery.give_up_on_hooks()
            if not self._loop.stop.is_given_up:
                self._save_policies()
        return "stopped"

    def fail(self, error: str) -> str:
        self._reporter.error = error
        return "failed"

    def after(self, failure: Lost | Raised | Stuck) -> str | None:
        """Ends the run or, if a new fleet can go on, returns None."""
        stop, seconds = self._loop.stop, self._unsaved_seconds
        if isinstance(failure, Lost) and stop.is_asked:
            return self.give_up(str(failure))
        if isinstance(failure, Raised) and not self._recovery.is_on_probation(failure):
            self._before_fleet_is_killed(failure)
        if not self._recovery.recover(failure, seconds):
            return self.fail(self._explain(failure))
        return self.give_up("the fleet had to go back") if stop.is_asked else None

    def _before_fleet_is_killed(self, failure: Raised) -> None:
        if failure.outside:
            fleet, name = self._loop.fleet, failure.process.name
            fleet.link.send(Withdraw(name, failure.outside, failure_of(failure), True))
            fleet.end_broker()
        elif isinstance(failure, Unsavable):
            self._save_policies()

    def _explain(self, failure: Exception) -> str:
        if isinstance(failure, Lost):
            return f"{failure}, and the run has used its {self._recovery.spent} recoveries"
        if not isinstance(failure, Raised):
            return str(failure)
        name = failure.process.name
        if isinstance(failure, Refused) and not self._reporter.is_announced:
            raise BadInput(f"{name} in {self._plan.source or self._plan.folder}: {failure}")
        self._reporter.recorder.write_log(name, f"{failure}\n".encode(errors="replace"))
        lost = f".\n{self._lost_work()}" if isinstance(failure, Unsavable) else ""
        return failure_of(failure) + lost

    def _save_policies(self) -> None:
        """There is no last checkpoint, but those that are not stuck can still run `on_stop`."""
        with suppress(Overdue, Lost, Raised, Stuck):
            self._run_on_stop([m for m in self._loop.fleet.members.values() if not m.hook])

    def _run_on_stop(self, members: Collection[Member]) -> None:
        self._loop.stop.wait_for_on_stop()
        self._loop.deadline = inf
        self._loop.fleet.stop(members)
        self._loop.wait_for("stopped", members)
        self._loop.wait(lambda: ["an agent that has left"] * self._loop.fleet.is_leaving())

    @property
    def _unsaved_seconds(self) -> float:
        return max(self._reporter.recorder.run_seconds - self._plan.checkpoint.run_seconds, 0)

    def _lost_work(self) -> str:
        place = "the last checkpoint" if self._plan.checkpoint.states else "the start"
        seconds = self._unsaved_seconds
        return f"The last {seconds:.1f} seconds of work are lost: `resume` goes on from {place}"
