"""What a run does when its fleet fails: it goes back to a checkpoint, if that can help."""

import signal
import time
from dataclasses import replace
from functools import partial
from math import inf

from ....broker.protocol.envelopes import BROKER
from ...backends.failures import Failure, Lost, Overdue, Raised, Refused, Stuck, Unsavable
from ...storage.checkpoints import Checkpoint
from ..checkpoints import transfer
from ..checkpoints.checkpointer import Checkpointer
from ..fleet.health import check_quiet
from ..loop import Loop
from .outside import OutsideMessages

RESET_AFTER = 6  # A run that has gone on for so many checkpoint intervals gets its recoveries back.
TRIAL_SECONDS = 120  # The longest that a trial fleet runs.
_CRASHES = {-signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGSEGV}


class Recovery:
    def __init__(self, loop: Loop, checkpointer: Checkpointer) -> None:
        self.spent = 0
        self._loop, self._plan, self._note = loop, loop.plan, loop.reporter.note
        self._checkpointer, self._probation = checkpointer, checkpointer.probation
        self._last = (-inf, 0)  # When the last was spent, and how many checkpoints there had been.

    def is_on_probation(self, failure: Failure) -> bool:
        return any(failure.process.name in swap.specs for swap in self._probation.swaps())

    def recover(self, failure: Exception, unsaved_seconds: float) -> bool:
        """Whether a new fleet can go on from the plan's checkpoint."""
        is_crash = isinstance(failure, Lost) and failure.process.exit_code in _CRASHES
        trial_seconds = min(1.5 * unsaved_seconds + 2, TRIAL_SECONDS)
        try:
            return (
                self._reject_machine(failure)
                or (not is_crash and self._retry(failure))
                or self._undo_swap(failure)
                or (self._loop.fleet.is_open and self._set_aside(failure, trial_seconds))
                or self._retry(failure)
            )
        except Overdue:  # The run was stopped during a trial.
            return False

    def give_up_on_hooks(self) -> None:
        """A message from outside that is given up on twice would block every `resume`."""
        for name, hook in self._loop.fleet.long_hooks().items():
            messages = OutsideMessages(checkpoint := self._plan.checkpoint, self._plan.folder)
            for key in messages.matching(hook.outside)[:1] if hook.outside else ():
                if key in checkpoint.given_up_on:
                    self.set_aside(key, f"{name} was stuck on it twice, at {hook.place}")
                else:
                    self._checkpointer.keep(
                        replace(checkpoint, given_up_on=[*checkpoint.given_up_on, key])
                    )

    def set_aside(self, key: tuple[str, int], reason: str) -> None:
        checkpoint, text = OutsideMessages(self._plan.checkpoint, self._plan.folder).set_aside(
            key, reason
        )
        self._checkpointer.keep(checkpoint)
        self._note("set-aside", text)

    def _reject_machine(self, failure: Exception) -> bool:
        if not isinstance(failure, Refused) or self._loop.fleet.is_open:
            return False
        return self._loop.site.reject(failure.process, str(failure))

    def _retry(self, failure: Exception) -> bool:
        settings, (then, taken) = self._plan.topology.run, self._last
        has_gone_on = time.monotonic() - then > RESET_AFTER * settings.checkpoint_seconds
        if has_gone_on and self._checkpointer.taken > taken:
            self.spent = 0
        if not isinstance(failure, Lost) or self.spent >= settings.recoveries:
            return False
        self.spent, self._last = self.spent + 1, (time.monotonic(), self._checkpointer.taken)
        place = "the last checkpoint" if self._plan.checkpoint.states else "the start"
        text = f"{failure}, so the fleet goes back to {place}"
        count = f"({self.spent} of {settings.recoveries})"
        self._note("recovery", f"{text} {count}", agents=[failure.process.name])
        return True

    def _undo_swap(self, failure: Exception) -> bool:
        name = failure.process.name if isinstance(failure, Failure) else None
        if not (undone := self._probation.undo(name)):
            return False
        checkpoint, swap = undone
        text = f"the swap of {swap.names} to {swap.class_name} is undone, as it failed:"
        self._note("rollback", f"{text}\n{failure}", agents=list(swap.specs))
        self._checkpointer.keep(checkpoint)
        return True

    def _set_aside(self, failure: Exception, trial_seconds: float) -> bool:
        messages, keys = OutsideMessages(self._plan.checkpoint, self._plan.folder), []
        reason = f"the run failed after it: {failure}"
        if isinstance(failure, Failure):
            process = failure.process
            if isinstance(failure, Unsavable) or process.name == BROKER or process.disconnection:
                return False
            keys = messages.matching(failure.outside) if failure.outside else []
            reason = failure_of(failure) if isinstance(failure, Raised) else str(failure)

        def announce() -> None:
            self._note(
                "search", "the fleet has failed. Trying whether a message from outside is why"
            )

        fails = partial(self._fails, trial_seconds)
        if not (key := keys[0] if len(keys) == 1 else messages.find(fails, announce)):
            return False
        self.set_aside(key, reason)
        if isinstance(failure, Lost) and failure.process.exit_code not in _CRASHES:
            self.spent = 0  # This message caused them all.
        return True

    def _fails(self, seconds: float, checkpoint: Checkpoint) -> bool:
        """Whether a trial fleet that starts from `checkpoint` fails within that time."""
        with self._loop.trial_fleet() as fleet:
            try:
                transfer.load(self._loop, checkpoint)
                fleet.open(checkpoint, self._plan.occasion())
                until = time.monotonic() + seconds
                while not fleet.quiet and time.monotonic() < until:
                    if self._loop.stop.is_asked:
                        raise Overdue
                    self._loop.step()
                must_finish = self._plan.topology.run.must_finish
                if fleet.quiet and (fleet.quiet.has_finished or must_finish):
                    check_quiet(fleet.quiet)
            except Lost, Raised, Stuck:
                return True
        return False


def failure_of(failure: Raised) -> str:
    name = failure.process.name
    return f"{'the broker' if name == BROKER else name} failed:\n{failure}"
