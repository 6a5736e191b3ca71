"""Carrying out the swaps that users ask for, and those that move agents to new processes."""

from functools import partial
from typing import Any

from ....agents.runtime.spec import Spec
from ....broker.errors import BadInput
from ....broker.protocol.frames import control
from ...backends.failures import Refused
from ...backends.machines import RemoteProcess
from ..checkpoints.checkpointer import Checkpointer
from ..loop import Loop
from ..recovery.outside import OutsideMessages
from ..recovery.recovery import Recovery
from .handover import SwapRefused, hand_over
from .requests import describe, new_specs


class Swapper:
    def __init__(self, loop: Loop, checkpointer: Checkpointer, recovery: Recovery) -> None:
        self._loop, self._plan, self._note = loop, loop.plan, loop.reporter.note
        self._checkpointer, self._recovery = checkpointer, recovery
        self._folder_path = loop.plan.folder.path

    def step(self) -> bool:
        """Does one swap or move. False if none is due."""
        commands, fleet = self._loop.commands, self._loop.fleet
        if commands.swaps:
            commands.answer_swap(self._answer(commands.swaps[0][1]))
        elif self._plan.folder.path != self._folder_path:
            self._follow_folder()
        elif specs := fleet.placement.misplaced(fleet.members.values()):
            self._move(specs)
        else:
            return False
        return True

    def _answer(self, swap: control.Swap) -> control.Answer:
        try:
            return control.Done(self._carry_out(swap))
        except BadInput as error:
            return control.Refused(str(error))
        except SwapRefused as refusal:
            self._note("refusal", str(refusal))
            kind = control.Refused if isinstance(refusal.failure, Refused) else control.Failed
            return kind(str(refusal))
        except OSError as error:
            return control.Failed(f"the swap cannot be saved: {error.strerror}")

    def _carry_out(self, command: control.Swap) -> dict[str, Any]:
        specs = new_specs(command, self._loop.fleet, self._plan)
        done = hand_over(self._loop, specs, command.fresh, partial(self._give_way, 1))
        self._checkpointer.probation.add(swap := done.swap)
        self._note("swap", f"swapped {swap.names} to {swap.class_name}", agents=list(specs))
        if not self._checkpointer.keep(swap.applied_to(swap.before), done.is_new_checkpoint):
            raise SwapRefused("the swap took effect, but could not be written to disk")
        for message, reason in done.withdrawn:
            outside = OutsideMessages(self._plan.checkpoint, self._plan.folder)
            for key in outside.matching(message)[-1:]:
                self._recovery.set_aside(key, reason)
        return {
            "agents": list(specs),
            "class": swap.class_name,
            "pause_seconds": round(done.pause, 4),
            "state": done.accounts,
            "notes": describe(done.accounts),
        }

    def _move(self, specs: dict[str, Spec]) -> None:
        """A move is a swap for the same class."""
        members, site = self._loop.fleet.members, self._loop.site
        try:
            hand_over(self._loop, specs, False, partial(self._give_way, 0))
        except SwapRefused as refusal:
            failure = refusal.failure
            is_new = failure and all(m.process is not failure.process for m in members.values())
            if not (failure and is_new and site.reject(failure.process, str(failure))):
                self._note("refusal", str(refusal))
            return
        hosts = (f"{name} to {members[name].process.host}" for name in specs)
        self._note("machine", f"moved {', '.join(hosts)}", agents=list(specs))

    def _follow_folder(self) -> None:
        """After a rename, agents that may import more stored code need processes with its path."""
        self._folder_path = self._plan.folder.path
        self._loop.stay_reachable()
        specs = {
            name: spec
            for name, member in self._loop.fleet.members.items()
            if (spec := member.spec).origins.keys() - {spec.class_name.partition(":")[0]}
            and not isinstance(member.process, RemoteProcess)
        }
        if specs:
            self._move(specs)
        self._note("folder", f"the run's folder is now {self._folder_path}")

    def _give_way(self, skipped: int) -> None:
        """Gives up on a long hook if a stop is waiting, or a `--fresh` swap after `skipped`."""
        later = list(self._loop.commands.swaps)[skipped:]
        if self._loop.is_ending or any(swap.fresh for _, swap in later):
            for name, hook in self._loop.fleet.long_hooks().items():
                raise SwapRefused(f"swap given up, as {name} has been {hook.describe()}")
