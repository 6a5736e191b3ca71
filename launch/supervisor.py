"""The launcher's main loop: it starts a fleet, checkpoints it, recovers it and ends it."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from math import inf
from typing import Any

from ..agents.spec import Spec
from ..broker.link import Door
from ..broker.mistakes import BadInput
from ..broker.wire import BROKER, unpack
from . import checkpoints
from .checkpoints import Cut
from .fleet import Fleet
from .hatchery import Hatchery
from .ledger import Ledger
from .live import keep_findable, private_sockets
from .machines import RemoteProcess
from .plan import Plan
from .site import Site, stopping_signals
from .status import Gauge, describe, summarise
from .swap import Probation, Swap, SwapRefused, hand_over
from .traffic import party
from .troubles import Lost, Overdue, Raised, Refused, Stuck

TICK = 0.25
STOP_SECONDS = 5  # How long a stop waits for its checkpoint.
LAST_ROUND_SECONDS = 60  # How far past `--seconds` agents that keep their own time may go.
CHECKPOINT_SHARE = 0.02  # Checkpoints are spaced out so that they take no more of the time.


class Supervisor:
    """`on_ready` is called when the agents first run or the run invites machines, and `on_tick`
    a few times a second from then on."""

    def __init__(
        self,
        plan: Plan,
        on_ready: Callable[[], None] = lambda: None,
        on_tick: Callable[[Supervisor], None] = lambda _: None,
        hatchery: Hatchery | None = None,
    ) -> None:
        self.plan, self._hatchery = plan, hatchery
        self.error: str | None = None
        self._on_ready, self._on_tick = on_ready, on_tick
        self._announced = self._started = False
        self._signals: set[int] = set()
        self._stop_by = inf
        self._recoveries = 0
        self._is_unsaved = False
        self._probation, self._gauge = Probation(), Gauge()
        self._swaps: deque[tuple[bytes, Swap]] = deque()
        self._tick_due = self._summary_due = self._checkpoint_due = 0.0

    @property
    def interrupted(self) -> bool:
        return bool(self._signals)

    def run(self) -> dict[str, Any]:
        """Returns the summary. Raises `BadInput` if the agents refuse to start."""
        try:
            return self._run()
        except BadInput:
            if self.plan.source:
                self.plan.folder.discard()
            raise

    def stop(self) -> None:
        self._stop_by = min(self._stop_by, time.monotonic() + STOP_SECONDS)

    def status(self) -> dict[str, Any]:
        return describe(self.plan, self._fleet, self._ledger, self._gauge)

    def _run(self) -> dict[str, Any]:
        folder = self.plan.folder
        with ExitStack() as stack:
            self._catch_signals(stack)
            private, self._endpoints = stack.enter_context(private_sockets(folder))
            self._private, self._folder_path = private, folder.path
            self._ledger = Ledger(folder, self.plan.topology.run, self.plan.cut.ledger)
            stack.callback(self._ledger.close)
            self._control = stack.enter_context(Door(self._endpoints["control"]))
            self.site = site = Site(self.plan, self._ledger, private, stack)
            if self._hatchery:
                site.offer(self._hatchery)
            if site.allocation and site.machines:
                site.machines.on_signal = self._interrupt
            try:
                status = self._see_through()
            finally:
                site.processes.close()
            if site.allocation and status == "stopped":
                site.allocation.stopped_by = self._signals
            return self._write_summary(status)

    def _catch_signals(self, stack: ExitStack) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in stopping_signals(self.plan):
                stack.callback(signal.signal, number, signal.signal(number, self._interrupt))

    def _interrupt(self, number: int, *_: object) -> None:
        if self.interrupted and number == signal.SIGINT:
            self._stop_by = -inf  # A second Ctrl-C gives up on the checkpoint.
        self._signals.add(number)
        self.stop()

    def _see_through(self) -> str:
        """Runs one fleet after another, until one ends for good. Returns the status."""
        while True:
            self._fleet = Fleet(self.plan, self._endpoints, self.site, self._ledger, self._pause)
            is_last = True
            try:
                self._start()
                return self._serve()
            except Overdue as overdue:
                if self._fleet.is_open:
                    text = f"{overdue} did not answer in time, so the last checkpoint stands"
                    self._note("stop", text)
                return "stopped"
            except BadInput as mistake:
                if not self._announced:
                    raise
                self.error = str(mistake)
                return "failed"
            except OSError as error:
                self.error = f"cannot write to {self.plan.folder}: {error.strerror}"
                return "failed"
            except (Lost, Raised, Stuck) as trouble:
                remedies = (self._turn_away, self._recover, self._undo_swap)
                if not any(remedy(trouble) for remedy in remedies):
                    return self._fail(trouble)
                if self._stop_by < inf:
                    return "stopped"
                is_last = False
            finally:
                self._fleet.close(is_last)

    def _start(self) -> None:
        plan, fleet = self.plan, self._fleet
        self._stay_reachable()
        fleet.load(plan.cut, self._invite)
        if not plan.cut.states and not self._started:
            members = fleet.members.values()
            declared = {key for member in members for key in member.declared}
            # An invitation gives no say in the run's settings.
            local = [member for member in members if not isinstance(member.process, RemoteProcess)]
            plan.complete({member.spec.role: member.settings for member in local}, declared)
        self._ledger.go_back(plan.cut.ledger)
        fleet.open(plan.cut, plan.occasion())
        self._checkpoint_due = time.monotonic() + plan.topology.run.checkpoint_seconds
        if not self._started:
            self._started = True
            plan.write_config()
            self._announce()

    def _invite(self) -> None:
        if invitation := self.site.invitation():
            self._announce(invitation)

    def _announce(self, *more: str) -> None:
        if not self._announced:
            self._announced = True
            self.plan.write_config()
            self.plan.notes += more
            for note in self.plan.notes:
                self._note("invite" if note in more else "resume", note)
            self._write_summary("running")
            self._on_ready()

    def _serve(self) -> str:
        fleet, topology = self._fleet, self.plan.topology
        last_round = LAST_ROUND_SECONDS if topology.run.must_finish else 0
        time_limit = (topology.budget.seconds or inf) + last_round
        while True:
            if self._stop_by < inf:
                return self._end(fleet.hold(), "stopped")
            if self._ledger.run_seconds >= time_limit:
                return self._end(fleet.hold(), "finished")
            if fleet.ending:
                cut = fleet.hold()
                if fleet.ending:  # A client's message may have come in the meantime.
                    _check_ending(*fleet.ending)
                    return self._end(cut, "finished")
                fleet.go()
            elif self._swaps:
                self._swap()
            elif self.plan.folder.path != self._folder_path:
                self._follow_folder()
            elif specs := fleet.misplaced():
                self._move(specs)
            elif time.monotonic() >= self._checkpoint_due and self._has_moved_on():
                self._checkpoint()
            else:
                self._pause()
                fleet.listen()

    def _has_moved_on(self) -> bool:
        """Since the last checkpoint. Under a budget of time, so has an idle fleet."""
        return self._fleet.is_stirred or bool(self.plan.topology.budget.seconds) or self._is_unsaved

    def _checkpoint(self) -> None:
        began = time.monotonic()
        cut = self._fleet.hold()
        self._fleet.go()
        self._keep(cut)
        now, least = time.monotonic(), self.plan.topology.run.checkpoint_seconds
        self._checkpoint_due = now + max(least, (now - began) / CHECKPOINT_SHARE)

    def _keep(self, cut: Cut) -> bool:
        """Makes `cut` the one to go back to. False if it could not be written."""
        self.plan.cut, self._is_unsaved = cut, True
        oldest = min([cut.segment, *(trial.before.segment for trial in self._probation.trials())])
        try:
            self._ledger.flush(durable=True)
            checkpoints.save(cut, self.plan.folder.checkpoints, oldest)
        except OSError as error:
            self._note("disk", f"a checkpoint failed ({error.strerror}); the previous one stands")
            return False
        self._is_unsaved = False
        return True

    def _end(self, cut: Cut, status: str) -> str:
        kept = self._keep(cut)
        if self._stop_by > -inf:  # For `on_stop`, whatever the checkpoint took.
            self._stop_by = max(self._stop_by, time.monotonic()) + 2
        self._fleet.stop()
        if not kept:
            self.error = (
                "the last checkpoint could not be written, so `resume` will repeat some work"
            )
        return status if kept else "failed"

    def _swap(self) -> None:
        """The command stays queued until it has an answer, so a recovery tries it again."""
        asker, swap = self._swaps[0]
        try:
            answer = "done", self._carry_out(swap)
        except BadInput as error:
            answer = "bad input", str(error)
        except SwapRefused as refusal:
            answer = "bad input" if isinstance(refusal.trouble, Refused) else "failed", str(refusal)
            self._note("refusal", str(refusal))
        except OSError as error:
            answer = "failed", f"the swap cannot be saved: {error.strerror}"
        self._swaps.popleft()
        self._control.send(asker, answer)

    def _carry_out(self, swap: Swap) -> dict[str, Any]:
        specs = swap.specs(self._fleet, self.plan)
        seconds = self.plan.topology.run.probation_seconds
        trial, pause = hand_over(self._fleet, specs, swap.fresh, seconds)
        self._probation.add(trial)
        self._note("swap", f"swapped {trial.names} to {trial.class_name}", agents=list(specs))
        if not self._keep(trial.applied_to(trial.before)):
            raise SwapRefused("the swap took effect, but could not be written to disk")
        return {"agents": list(specs), "class": trial.class_name, "pause_seconds": round(pause, 4)}

    def _move(self, specs: dict[str, Spec]) -> None:
        """A move to another machine is a swap for the same class."""
        try:
            hand_over(self._fleet, specs, fresh=False, seconds=0)
        except SwapRefused as refusal:
            trouble = refusal.trouble
            if not (trouble and self.site.turn_away(trouble.process, str(trouble))):
                self._note("refusal", str(refusal))
            return
        hosts = (f"{name} to {self._fleet.members[name].process.host}" for name in specs)
        self._note("machine", f"moved {', '.join(hosts)}", agents=list(specs))

    def _follow_folder(self) -> None:
        """Agents that may yet import more of the stored code get processes that know its path."""
        self._folder_path = self.plan.folder.path
        self._stay_reachable()
        specs = {
            name: spec
            for name, member in self._fleet.members.items()
            if (spec := member.spec).origins.keys() - {spec.class_name.partition(":")[0]}
            and not isinstance(member.process, RemoteProcess)
        }
        if specs:
            self._move(specs)
        self._note("folder", f"the run's folder is now {self._folder_path}")

    def _stay_reachable(self) -> None:
        keep_findable(self.plan.folder, self._private)
        self._control.rebind()
        if not all((self._private / name).exists() for name in self._endpoints):
            self._fleet.link.send("rebind")

    def _turn_away(self, trouble: Exception) -> bool:
        if not isinstance(trouble, Refused) or self._fleet.is_open:
            return False
        return self.site.turn_away(trouble.process, str(trouble))

    def _recover(self, trouble: Exception) -> bool:
        limit = self.plan.topology.run.recoveries
        if not isinstance(trouble, Lost) or self._recoveries >= limit:
            return False
        self._recoveries += 1
        place = "the last checkpoint" if self.plan.cut.states else "the start"
        text = f"{trouble}, so the fleet goes back to {place} ({self._recoveries} of {limit})"
        self._note("recovery", text, agents=[trouble.process.name])
        return True

    def _undo_swap(self, trouble: Exception) -> bool:
        suspect = trouble.process.name if isinstance(trouble, Raised | Lost) else None
        if not (undone := self._probation.undo(suspect)):
            return False
        cut, trial = undone
        text = (
            f"the swap of {trial.names} to {trial.class_name} is undone, as it failed:\n{trouble}"
        )
        self._note("rollback", text, agents=list(trial.specs))
        self._keep(cut)
        return True

    def _fail(self, trouble: Exception) -> str:
        self.error = str(trouble)
        if isinstance(trouble, Lost):
            self.error += f", and the run has used its {self._recoveries} recoveries"
        elif isinstance(trouble, Raised):
            name = trouble.process.name
            if isinstance(trouble, Refused) and not self._announced:
                raise BadInput(f"{name} in {self.plan.source or self.plan.folder}: {trouble}")
            self.error = f"{'the broker' if name == BROKER else name} failed:\n{trouble}"
            self._ledger.write_log(name, f"{trouble}\n".encode(errors="replace"))
        return "failed"

    def _pause(self) -> None:
        """Waits for news, and meanwhile answers commands and keeps the summary fresh."""
        self.site.processes.wait([self._fleet.link, self._control], TICK)
        while command := self._control.receive(0):
            self._obey(command[0], unpack(command[1][0]))
        now = time.monotonic()
        if now >= self._tick_due and self._announced:
            self._tick_due = now + TICK
            self._stay_reachable()
            self._on_tick(self)
            if self._ledger.changed and now >= self._summary_due:
                self._write_summary("running")
        if self._stop_by < inf:  # Before the fleet has opened there is nothing to save.
            self._fleet.deadline = self._deadline() if self._fleet.is_open else -inf
        elif self.site.allocation and (story := self.site.allocation.trouble()):
            raise Stuck(story)

    def _deadline(self) -> float:
        """A stop does not give up on a large state while it keeps arriving."""
        if self._stop_by == -inf:
            return -inf
        return max(self._stop_by, self._fleet.state_came_at + STOP_SECONDS)

    def _obey(self, asker: bytes, command: tuple[Any, ...]) -> None:
        match command:
            case ("status", since):
                traffic = {} if since is None else {"traffic": self._ledger.traffic.report(since)}
                self._control.send(asker, ("done", self.status() | traffic))
            case ("down",):
                self.stop()
                self._control.send(asker, ("done", (os.getpid(), len(self._ledger.events))))
            case ("swap", *arguments):
                self._swaps.append((asker, Swap(*arguments)))

    def _note(self, kind: str, text: str, **details: Any) -> None:
        self._ledger.note(kind, text, **details)
        if self._announced:
            self._write_summary("running")

    def _write_summary(self, status: str) -> dict[str, Any]:
        summary = summarise(self.plan, self._fleet, self._ledger, status, self.site.cpu_seconds())
        summary |= {"error": self.error} if self.error else {}
        self._summary_due = time.monotonic() + 1
        self._ledger.write_summary(summary)
        return summary


def _check_ending(finished: bool, waits: list[tuple[str, str]]) -> None:
    who = "; ".join(f"{party(asker)} waits for {asked}" for asker, asked in waits)
    if not finished:
        raise Stuck(f"the run went idle before its end: {who or 'no request is open'}")
    if waits:
        raise Stuck(f"the run ended with unanswered requests: {who}")
