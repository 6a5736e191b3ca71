"""The launcher's main loop: it starts a fleet, checkpoints it, recovers it and ends it."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from math import inf
from typing import Any

from ..broker.link import Door
from ..broker.mistakes import BadInput
from ..broker.wire import unpack
from . import waits
from .checkpointer import Checkpointer
from .checkpoints import Cut
from .fleet import Fleet
from .hatchery import Hatchery
from .ledger import Ledger
from .live import keep_findable, private_sockets
from .machines import RemoteProcess
from .plan import Plan
from .recovery import Recovery, failure_of
from .site import Site, stopping_signals
from .status import Gauge, describe, summarise
from .stop import SLURM_SECONDS, Stop
from .swap import Probation, Swap
from .swapper import Swapper
from .traffic import party
from .troubles import Interrupted, Lost, Overdue, Raised, Refused, Stuck, Unsavable

TICK = 0.25
LAST_ROUND_SECONDS = 60  # How far past `--seconds` agents that keep their own time may go.
TRIAL_SECONDS = 120  # The longest that a trial fleet runs.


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
        self._stop, self._probation, self._gauge = Stop(), Probation(), Gauge()
        self._tick_due = self._summary_due = 0.0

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
        self._stop.ask()

    def status(self) -> dict[str, Any]:
        status = describe(self.plan, self._fleet, self._ledger, self._gauge)
        return status | {"checkpoint_age": round(self._checkpointer.age, 1)}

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
            saver = self._checkpointer = Checkpointer(
                self.plan, self._ledger, self._probation, self._note
            )
            parts = self.plan, site, saver, self._probation, self._note
            self._recovery = Recovery(*parts)
            self._swapper = Swapper(*parts, self._recovery, self._is_ending)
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
        if number == signal.SIGINT:  # A second Ctrl-C gives up.
            self._stop.ask(is_attended=True, seconds=0 if self._stop.is_asked else inf)
            if self._stop.is_given_up:
                self.site.processes.interrupt_hook()
        else:
            self._stop.ask(seconds=SLURM_SECONDS if self.plan.topology.run.on == "slurm" else inf)
        self._signals.add(number)

    def _see_through(self) -> str:
        """Runs one fleet after another, until one ends for good. Returns the status."""
        while True:
            fleet = Fleet(self.plan, self._endpoints, self.site, self._ledger, self._pause)
            self._fleet = fleet
            try:
                self._start()
                return self._serve()
            except Overdue as overdue:
                return self._give_up(waits.who(fleet, str(overdue)))
            except Interrupted as interruption:
                return self._give_up(str(interruption))
            except BadInput as mistake:
                if not self._announced:
                    raise
                self.error = str(mistake)
                return "failed"
            except OSError as error:
                self.error = f"cannot write to {self.plan.folder}: {error.strerror}"
                return "failed"
            except (Lost, Raised, Stuck) as trouble:
                if status := self._deal_with(trouble):
                    return status
                fleet.close(is_last=False)
            finally:
                fleet.close(is_last=True)

    def _deal_with(self, trouble: Lost | Raised | Stuck) -> str | None:
        """Returns the run's status, or None if a new fleet can go on."""
        fleet, seconds = self._fleet, self._unsaved_seconds
        if isinstance(trouble, Lost) and self._stop.is_asked:
            return self._give_up(str(trouble))
        if isinstance(trouble, Raised) and not self._recovery.is_on_probation(trouble):
            if trouble.outside:
                order = trouble.process.name, *trouble.outside, failure_of(trouble)
                fleet.link.send("withdraw if plain", *order)
                fleet.let_broker_finish()
            elif isinstance(trouble, Unsavable):
                self._save_policies()

        def fails(cut: Cut) -> bool:
            fleet.close(is_last=False)
            return self._try(cut, min(1.5 * seconds + 2, TRIAL_SECONDS))

        try:
            is_mended = self._recovery.mend(trouble, fleet, fails)
        except Overdue:  # It was stopped during a trial.
            is_mended = False
        if not is_mended:
            return self._fail(trouble)
        return self._give_up("the fleet had to go back") if self._stop.is_asked else None

    def _try(self, cut: Cut, seconds: float) -> bool:
        """Whether a fleet that starts from `cut` fails within that time."""
        failed, where = self._fleet, (self._endpoints, self.site, self._ledger)
        fleet = self._fleet = Fleet(self.plan, *where, self._pause, is_trial=True)
        try:
            fleet.load(cut, lambda: None)
            fleet.open(cut, self.plan.occasion())
            until = time.monotonic() + seconds
            while not fleet.ending and time.monotonic() < until:
                if self._stop.is_asked:
                    raise Overdue
                self._pause()
                fleet.listen()
            if fleet.ending and (fleet.ending[0] or self.plan.topology.run.must_finish):
                _check_ending(*fleet.ending)
        except Lost, Raised, Stuck:
            return True
        finally:
            fleet.close(is_last=False)
            self._fleet = failed
        return False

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
        self._checkpointer.begin()
        if not self._started:
            self._started = True
            for name, member in fleet.members.items():
                plan.notes += (f"{name}: {note}" for note in member.account.get("notes", ()))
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
        fleet = self._fleet
        while True:
            if self._is_ending():
                status = "stopped" if self._stop.is_asked else "finished"
                self._stop.ask()
                self._stop.wait_for_hooks(fleet)
                fleet.hold(for_good=True)
                return self._end(status)
            if fleet.ending:
                fleet.hold()
                cut = fleet.cut()
                if fleet.ending:  # A client's message may have come in the meantime.
                    _check_ending(*fleet.ending)
                    return self._end("finished", cut)
                fleet.go()
            elif self._swapper.queue:
                self._control.send(*self._swapper.swap(fleet))
            elif self.plan.folder.path != self._folder_path:
                self._follow_folder()
            elif specs := fleet.misplaced():
                self._swapper.move(fleet, specs)
            else:
                self._checkpointer.step(fleet)
                self._pause()
                fleet.listen()

    def _is_ending(self) -> bool:
        topology = self.plan.topology
        last_round = LAST_ROUND_SECONDS if topology.run.must_finish else 0
        time_limit = (topology.budget.seconds or inf) + last_round
        return self._stop.is_asked or self._ledger.run_seconds >= time_limit

    @property
    def _unsaved_seconds(self) -> float:
        return max(self._ledger.run_seconds - self.plan.cut.run_seconds, 0)

    def _end(self, status: str, cut: Cut | None = None) -> str:
        fleet = self._fleet
        kept = self._checkpointer.keep(cut or fleet.cut(), is_new=True)
        self._stop.wait_for_on_stop()
        fleet.deadline = inf
        try:
            fleet.stop()
        except Overdue as overdue:
            why = waits.who(fleet, str(overdue))
            self.error = f"{why}. The checkpoint is whole, and `resume` will run on_stop again"
        if not kept:
            self.error = f"the last checkpoint could not be written. {self._lost_work()}"
        return status if kept else "failed"

    def _give_up(self, why: str) -> str:
        if self._fleet.is_open:
            self.error = f"{why}. {self._lost_work()}"
            self._recovery.give_up_on_hooks(self._fleet)
            if not self._stop.is_given_up:
                self._save_policies()
        return "stopped"

    def _lost_work(self) -> str:
        place = "the last checkpoint" if self.plan.cut.states else "the start"
        seconds = self._unsaved_seconds
        return f"The last {seconds:.1f} seconds of work are lost: `resume` goes on from {place}"

    def _save_policies(self) -> None:
        """There is no last checkpoint, but those that are not stuck can still run `on_stop`."""
        fleet = self._fleet
        self._stop.wait_for_on_stop()
        fleet.deadline = inf
        with suppress(Overdue, Lost, Raised, Stuck):
            fleet.stop([member for member in fleet.members.values() if not member.hook])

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
            self._swapper.move(self._fleet, specs)
        self._note("folder", f"the run's folder is now {self._folder_path}")

    def _stay_reachable(self) -> None:
        keep_findable(self.plan.folder, self._private)
        self._control.rebind()
        if not all((self._private / name).exists() for name in self._endpoints):
            self._fleet.link.send("rebind")

    def _fail(self, trouble: Exception) -> str:
        self.error = str(trouble)
        if isinstance(trouble, Lost):
            self.error += f", and the run has used its {self._recovery.spent} recoveries"
        elif isinstance(trouble, Raised):
            name = trouble.process.name
            if isinstance(trouble, Refused) and not self._announced:
                raise BadInput(f"{name} in {self.plan.source or self.plan.folder}: {trouble}")
            self.error = failure_of(trouble)
            self.error += f".\n{self._lost_work()}" if isinstance(trouble, Unsavable) else ""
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
            purpose = "swap" if self._swapper.queue else "checkpoint"
            is_last = self._stop.is_asked or any(
                member.stage == "stopping" for member in self._fleet.members.values()
            )
            for name, text in waits.news(self._fleet, "stop" if is_last else purpose):
                self._note("wait", text, agents=[name])
            self._on_tick(self)
            if self._ledger.changed and now >= self._summary_due:
                self._write_summary("running")
        if self._stop.is_asked:
            self._fleet.deadline = self._stop.deadline(self._fleet)
        elif self.site.allocation and (story := self.site.allocation.trouble()):
            raise Stuck(story)

    def _obey(self, asker: bytes, command: tuple[Any, ...]) -> None:
        match command:
            case ("status", since):
                traffic = {} if since is None else {"traffic": self._ledger.traffic.report(since)}
                self._control.send(asker, ("done", self.status() | traffic))
            case ("down", seconds):
                self._stop.ask(is_attended=True, seconds=seconds)
                # A run in a thread of a user's program ends long before that process does.
                is_own_process = threading.current_thread() is threading.main_thread()
                self._control.send(asker, ("done", os.getpid() if is_own_process else None))
            case ("swap", *arguments):
                self._swapper.queue.append((asker, Swap(*arguments)))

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
