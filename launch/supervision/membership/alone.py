"""Agents that fail alone. The others keep their state, so the run is no longer repeatable."""

import time
from collections import Counter
from dataclasses import replace

from ...backends.failures import Failure, Lost, Unsavable
from ..checkpoints.checkpointer import Checkpointer
from ..fleet.member import Member
from ..loop import Loop
from .changes import NotStarted, start

_EARLY_SECONDS = 1  # A kill this soon after a start may be the start's own fault.


class FailingAlone:
    def __init__(self, loop: Loop, checkpointer: Checkpointer) -> None:
        self._loop, self._plan, self._note = loop, loop.plan, loop.reporter.note
        self._probation = checkpointer.probation
        self._futile: Counter[str] = Counter()  # Restarts in a row that may be in vain.

    def take(self, failure: Failure) -> bool:
        """Whether the failure is that agent's alone. It waits for nothing."""
        fleet, name = self._loop.fleet, failure.process.name
        member = fleet.members.get(name)
        if not (member and member.process is failure.process and fleet.is_open):
            return False
        if member.spec.on_failure == "rewind" or member.stage in ("stopping", "stopped"):
            return False
        if isinstance(failure, Unsavable):
            return False
        if fleet.is_trial:
            fleet.remove(name, str(failure), is_dead=True)
            return True
        cause = str(failure) if isinstance(failure, Lost) else f"{name} failed:\n{failure}"
        self._loop.reporter.recorder.write_log(name, f"{failure}\n".encode(errors="replace"))
        self._futile[name] = (self._futile[name] + 1) * _would_repeat(failure, member)
        if member.spec.on_failure == "leave" or self._is_hopeless(name):
            self._give_up(name, cause)
            return True
        origin, swap = self._probation.undo_alone(name) or (self._plan.checkpoint, None)
        specs = origin.specs if swap else origin.specs | {name: member.spec}
        fleet.suspend(member, replace(origin, specs=specs), _brief(cause))
        place = "its last checkpoint" if name in origin.states else "its start"
        place = f"before its swap to {swap.class_name}" if swap else place
        text = f"{name} alone goes back to {place}, so a seed no longer repeats this run. {cause}"
        self._note("restart", text, agents=[name])
        return True

    def step(self) -> bool:
        """Restarts one agent. False if none can be."""
        fleet = self._loop.fleet
        for name, origin in fleet.absent.items():
            if fleet.placement.can_place(spec := origin.specs[name]):
                try:
                    new = start(self._loop, [spec], origin)
                except NotStarted as error:
                    self._futile[name] += 1
                    if self._is_hopeless(name):
                        self._give_up(name, str(error))
                else:
                    fleet.admit(new, origin)
                    fleet.release(new)
                return True
        return False

    def _is_hopeless(self, name: str) -> bool:
        return self._futile[name] > self._plan.topology.run.recoveries

    def _give_up(self, name: str, cause: str) -> None:
        tries = f" after {self._futile[name] - 1} restarts" if self._is_hopeless(name) else ""
        del self._futile[name]
        self._loop.fleet.remove(name, _brief(cause), is_dead=True)
        self._probation.follow({}, [name])
        text = f"{name} has left{tries}, so a seed no longer repeats this run. {cause}"
        self._note("leave", text, agents=[name])


def _would_repeat(failure: Failure, member: Member) -> bool:
    """A message that it has failed on is not delivered again."""
    if isinstance(failure, Lost):
        return time.monotonic() - member.process.born < _EARLY_SECONDS
    return not member.has_failed_on_message


def _brief(cause: str) -> str:
    """For those whose requests end."""
    first, *rest = cause.splitlines()
    return f"{first} {rest[-1]}" if rest else first
