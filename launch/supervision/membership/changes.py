"""Adding and removing agents. A user's change is a checkpoint from which other agents go on."""

import time
from collections.abc import Collection
from typing import Any

from ....agents.runtime.spec import Spec
from ....broker.errors import BadInput
from ....broker.protocol.frames import control
from ....broker.protocol.frames.broker import Wanted
from ...backends.failures import Failure, Refused, Unsavable
from ...storage.checkpoints import Checkpoint
from ..checkpoints import transfer
from ..checkpoints.checkpointer import Checkpointer
from ..fleet.member import Member
from ..loop import Loop
from ..reporting.waits import STUCK_SECONDS
from .requests import Change, asked_by, spawned


class NotStarted(Exception):
    """A new process has failed, and nothing else is affected."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"{failure.process.name} did not start: {failure}")
        self.failure = failure


def start(loop: Loop, specs: Collection[Spec], checkpoint: Checkpoint) -> list[Member]:
    """They are ready, with any state that the `checkpoint` has, but not yet in the fleet."""
    fleet = loop.fleet
    if fleet.holding.is_under_way:
        fleet.go()  # Those that a checkpoint holds must not wait for the new processes.
    for spec in specs:
        fleet.placement.place(spec)
    new = [fleet.start_agent(spec, [own.name for own in specs]) for spec in specs]
    try:
        loop.wait_for("loaded", new, transfer.LOAD_SECONDS)
        fleet.restore(new, checkpoint)
        loop.wait_for("ready", new, transfer.LOAD_SECONDS)
    except Failure as failure:
        if all(member.process is not failure.process for member in new):
            raise
        fleet.dismiss(new)
        raise NotStarted(failure) from None
    return new


class Changes:
    def __init__(self, loop: Loop, checkpointer: Checkpointer) -> None:
        self._loop, self._plan, self._note = loop, loop.plan, loop.reporter.note
        self._checkpointer = checkpointer

    def step(self) -> bool:
        """Makes one change. False if none is due."""
        commands, fleet = self._loop.commands, self._loop.fleet
        if fleet.wanted:
            self._spawn(*fleet.wanted.pop(next(iter(fleet.wanted))))
        elif commands.changes:
            commands.answer_change(self._answer(commands.changes[0][1]))
        else:
            return False
        return True

    def _spawn(self, wanted: Wanted, parent: Spec | None) -> None:
        """The broker keeps the request until now, so it needs no checkpoint of its own."""
        fleet, name = self._loop.fleet, wanted.name
        try:
            if not parent:
                raise BadInput(f"{wanted.parent} has gone")
            spec = spawned(wanted, parent, fleet.specs, self._plan)
            fleet.admit(new := start(self._loop, [spec], Checkpoint({})), Checkpoint({}))
        except (BadInput, NotStarted) as error:
            fleet.remove(name, reason := f"{wanted.parent} could not spawn {name}: {error}")
            self._note("refusal", reason)
        else:
            fleet.release(new)
            self._note("join", f"{wanted.parent} has spawned {name}", agents=[name])

    def _answer(self, command: control.Change) -> control.Answer:
        try:
            return control.Done(
                self._carry_out(asked_by(command, self._loop.fleet.specs, self._plan))
            )
        except BadInput as error:
            return control.Refused(str(error))
        except NotStarted as error:
            return (control.Refused if isinstance(error.failure, Refused) else control.Failed)(
                str(error)
            )
        except Unsavable as failure:
            return control.Failed(f"nothing has changed, as {failure.process.name} says: {failure}")
        except OSError as error:
            return control.Failed(f"the change cannot be saved: {error.strerror}")

    def _carry_out(self, change: Change) -> dict[str, Any]:
        loop, fleet = self._loop, self._loop.fleet
        new = start(loop, change.added.values(), Checkpoint({}))
        began = time.monotonic()
        try:
            self._hold(change.removed)
            if taken := change.added.keys() & fleet.wanted.keys():
                raise BadInput(f"an agent has just spawned {taken.pop()}")
        except BadInput, Unsavable:
            fleet.dismiss(new)
            fleet.go()
            raise
        for name in change.removed:
            fleet.remove(name, f"{name} was removed")
        fleet.admit(new, Checkpoint({}))
        transfer.hold(loop)
        checkpoint = transfer.take(loop)
        fleet.go()
        pause = time.monotonic() - began
        self._checkpointer.probation.follow(*change)
        for kind, names in (("join", list(change.added)), ("leave", change.removed)):
            if names:
                verb = "added" if kind == "join" else "removed"
                self._note(kind, f"{verb} {', '.join(names)}", agents=names)
        if not self._checkpointer.keep(checkpoint, is_new=True):
            raise OSError(0, "it took effect, but could not be written to disk")
        loop.wait(
            lambda: [] if loop.is_ending else [n for n in change.removed if fleet.is_leaving(n)]
        )
        return {
            "added": [*change.added],
            "removed": change.removed,
            "pause_seconds": round(pause, 4),
        }

    def _hold(self, removed: list[str]) -> None:
        """One that is to go is killed if it is stuck."""
        fleet = self._loop.fleet

        def check() -> None:
            for name, hook in fleet.long_hooks().items():
                if name in removed and hook.seconds > STUCK_SECONDS:
                    fleet.remove(name, f"{name} was removed", is_dead=True)
                elif self._loop.is_ending or any(s.fresh for _, s in self._loop.commands.swaps):
                    raise BadInput(f"nothing has changed, as {name} has been {hook.describe()}")

        transfer.hold(self._loop, check=check)
