"""What a run does when its fleet fails: it goes back to a checkpoint, if that can help."""

import signal
import time
from collections.abc import Callable
from dataclasses import replace
from math import inf

from ...broker.protocol.frames import BROKER
from ..backends.failures import Failure, Lost, Raised, Refused, Unsavable
from ..backends.site import Site
from ..config.plan import Plan
from ..storage.checkpoints import Checkpoint
from .checkpointer import Checkpointer
from .fleet import Fleet
from .suspects import Suspects
from .swap import Probation

WELL_AFTER = 6  # A run that has gone on for so many checkpoint intervals gets its recoveries back.
_CRASHES = {-signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGSEGV}


class Recovery:
    """`fails` runs a trial fleet from a checkpoint, and says whether that fails too."""

    def __init__(
        self,
        plan: Plan,
        site: Site,
        checkpointer: Checkpointer,
        probation: Probation,
        note: Callable[..., None],
    ) -> None:
        self.spent = 0
        self._plan, self._site, self._note = plan, site, note
        self._checkpointer, self._probation = checkpointer, probation
        self._last = (-inf, 0)  # When the last was spent, and how many checkpoints there had been.

    def is_on_probation(self, failure: Failure) -> bool:
        return any(failure.process.name in trial.specs for trial in self._probation.trials())

    def mend(self, failure: Exception, fleet: Fleet, fails: Callable[[Checkpoint], bool]) -> bool:
        """Whether a new fleet can go on from the plan's checkpoint."""
        is_crash = isinstance(failure, Lost) and failure.process.exit_code in _CRASHES
        return (
            self._turn_away(failure, fleet)
            or (not is_crash and self._recover(failure))
            or self._undo_swap(failure)
            or (fleet.is_open and self._set_aside(failure, fails))
            or self._recover(failure)
        )

    def give_up_on_hooks(self, fleet: Fleet) -> None:
        """A message from outside that is given up on twice would block every `resume`."""
        for name, hook in fleet.long_hooks().items():
            suspects = Suspects(checkpoint := self._plan.checkpoint, self._plan.folder)
            for key in suspects.matching(hook.outside)[:1] if hook.outside else ():
                if key in checkpoint.given_up_on:
                    self.set_aside(key, f"{name} was stuck on it twice, at {hook.place}")
                else:
                    self._checkpointer.keep(
                        replace(checkpoint, given_up_on=[*checkpoint.given_up_on, key])
                    )

    def set_aside(self, key: tuple[str, int], reason: str) -> None:
        checkpoint, text = Suspects(self._plan.checkpoint, self._plan.folder).set_aside(key, reason)
        self._checkpointer.keep(checkpoint)
        self._note("set-aside", text)

    def _turn_away(self, failure: Exception, fleet: Fleet) -> bool:
        if not isinstance(failure, Refused) or fleet.is_open:
            return False
        return self._site.turn_away(failure.process, str(failure))

    def _recover(self, failure: Exception) -> bool:
        settings, (then, taken) = self._plan.topology.run, self._last
        has_gone_on = time.monotonic() - then > WELL_AFTER * settings.checkpoint_seconds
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
        suspect = failure.process.name if isinstance(failure, Failure) else None
        if not (undone := self._probation.undo(suspect)):
            return False
        checkpoint, trial = undone
        text = f"the swap of {trial.names} to {trial.class_name} is undone, as it failed:"
        self._note("rollback", f"{text}\n{failure}", agents=list(trial.specs))
        self._checkpointer.keep(checkpoint)
        return True

    def _set_aside(self, failure: Exception, fails: Callable[[Checkpoint], bool]) -> bool:
        suspects, keys = Suspects(self._plan.checkpoint, self._plan.folder), []
        reason = f"the run failed after it: {failure}"
        if isinstance(failure, Failure):
            process = failure.process
            if isinstance(failure, Unsavable) or process.name == BROKER or process.cut_off:
                return False
            keys = suspects.matching(failure.outside) if failure.outside else []
            reason = failure_of(failure) if isinstance(failure, Raised) else str(failure)

        def announce() -> None:
            self._note(
                "search", "the fleet has failed. Trying whether a message from outside is why"
            )

        if not (key := keys[0] if len(keys) == 1 else suspects.find(fails, announce)):
            return False
        self.set_aside(key, reason)
        if isinstance(failure, Lost) and failure.process.exit_code not in _CRASHES:
            self.spent = 0  # They all went on this message.
        return True


def failure_of(failure: Raised) -> str:
    name = failure.process.name
    return f"{'the broker' if name == BROKER else name} failed:\n{failure}"
