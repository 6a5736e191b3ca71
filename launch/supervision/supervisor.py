"""The launcher's main loop: it starts a fleet, checkpoints it, recovers it and ends it."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from math import inf
from typing import Any

from ...broker.errors import BadInput
from ...broker.protocol.frames import unpack
from ...broker.transport.sockets import RouterSocket
from ..backends.failures import Interrupted, Lost, Overdue, Raised, Refused, Stuck, Unsavable
from ..backends.forkserver_client import ForkServerClient
from ..backends.machines import RemoteProcess
from ..backends.site import Site, stopping_signals
from ..config.plan import Plan
from ..storage.checkpoints import Checkpoint
from ..storage.live import keep_findable, private_sockets
from ..storage.recorder import Recorder
from ..storage.traffic import party
from . import waits
from .checkpointer import Checkpointer
from .fleet import Fleet
from .recovery import Recovery, failure_of
from .status import Gauge, describe, summarise
from .stop import SLURM_SECONDS, Stop
from .swap import Probation, Swap
from .swapper import Swapper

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
        fork_server: ForkServerClient | None = None,
    ) -> None:
        self.plan, self._fork_server = plan, fork_server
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
        status = describe(self.plan, self._fleet, self._recorder, self._gauge)
        return status | {"checkpoint_age": round(self._checkpointer.age, 1)}

    def _run(self) -> dict[str, Any]:
        folder = self.plan.folder
        with ExitStack() as stack:
            self._catch_signals(stack)
            private, self._endpoints = stack.enter_context(private_sockets(folder))
            self._private, self._folder_path = private, folder.path
            run, recorded = self.plan.topology.run, self.plan.checkpoint.recorded
            self._recorder = Recorder(folder, recorded, run.record, run.tensorboard)
            stack.callback(self._recorder.close)
            self._control = stack.enter_context(RouterSocket(self._endpoints["control"]))
            self.site = site = Site(self.plan, self._recorder, private, stack)
            saver = self._checkpointer = Checkpointer(
                self.plan, self._recorder, self._probation, self._note
            )
            parts = self.plan, site, saver, self._probation, self._note
            self._recovery = Recovery(*parts)
            self._swapper = Swapper(*parts, self._recovery, self._is_ending)
            if self._fork_server:
                site.offer(self._fork_server)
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
            fleet = Fleet(self.plan, self._endpoints, self.site, self._recorder, self._pause)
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
            except (Lost, Raised, Stuck) as failure:
                if status := self._deal_with(failure):
                    return status
                fleet.close(is_last=False)
            finally:
                fleet.close(is_last=True)

    def _deal_with(self, failure: Lost | Raised | Stuck) -> str | None:
        """Returns the run's status, or None if a new fleet can go on."""
        fleet, seconds = self._fleet, self._unsaved_seconds
        if isinstance(failure, Lost) and self._stop.is_asked:
            return self._give_up(str(failure))
        if isinstance(failure, Raised) and not self._recovery.is_on_probation(failure):
            if failure.outside:
                order = failure.process.name, *failure.outside, failure_of(failure)
                fleet.link.send("withdraw if plain", *order)
                fleet.let_broker_finish()
            elif isinstance(failure, Unsavable):
                self._save_policies()

        def fails(checkpoint: Checkpoint) -> bool:
            fleet.close(is_last=False)
            return self._try(checkpoint, min(1.5 * seconds + 2, TRIAL_SECONDS))

        try:
            is_mended = self._recovery.mend(failure, fleet, fails)
        except Overdue:  # It was stopped during a trial.
            is_mended = False
        if not is_mended:
            return self._fail(failure)
        return self._give_up("the fleet had to go back") if self._stop.is_asked else None

    def _try(self, checkpoint: Checkpoint, seconds: float) -> bool:
        """Whether a fleet that starts from `checkpoint` fails within that time."""
        failed, where = self._fleet, (self._endpoints, self.site, self._recorder)
        fleet = self._fleet = Fleet(self.plan, *where, self._pause, is_trial=True)
        try:
            fleet.load(checkpoint, lambda: None)
            fleet.open(checkpoint, self.plan.occasion())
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
        fleet.load(plan.checkpoint, self._invite)
        if not plan.checkpoint.states and not self._started:
            members = fleet.members.values()
            declared = {key for member in members for key in member.declared}
            # An invitation gives no say in the run's settings.
            local = [member for member in members if not isinstance(member.process, RemoteProcess)]
            plan.complete({member.spec.role: member.settings for member in local}, declared)
        self._recorder.go_back(plan.checkpoint.recorded)
        fleet.open(plan.checkpoint, plan.occasion())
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
                checkpoint = fleet.checkpoint()
                if fleet.ending:  # A client's message may have come in the meantime.
                    _check_ending(*fleet.ending)
                    return self._end("finished", checkpoint)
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
        return self._stop.is_asked or self._recorder.run_seconds >= time_limit

    @property
    def _unsaved_seconds(self) -> float:
        return max(self._recorder.run_seconds - self.plan.checkpoint.run_seconds, 0)

    def _end(self, status: str, checkpoint: Checkpoint | None = None) -> str:
        fleet = self._fleet
        kept = self._checkpointer.keep(checkpoint or fleet.checkpoint(), is_new=True)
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
        place = "the last checkpoint" if self.plan.checkpoint.states else "the start"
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

    def _fail(self, failure: Exception) -> str:
        self.error = str(failure)
        if isinstance(failure, Lost):
            self.error += f", and the run has used its {self._recovery.spent} recoveries"
        elif isinstance(failure, Raised):
            name = failure.process.name
            if isinstance(failure, Refused) and not self._announced:
                raise BadInput(f"{name} in {self.plan.source or self.plan.folder}: {failure}")
            self.error = failure_of(failure)
            self.error += f".\n{self._lost_work()}" if isinstance(failure, Unsavable) else ""
            self._recorder.write_log(name, f"{failure}\n".encode(errors="replace"))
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
            if self._recorder.changed and now >= self._summary_due:
                self._write_summary("running")
        if self._stop.is_asked:
            self._fleet.deadline = self._stop.deadline(self._fleet)
        elif self.site.allocation and (story := self.site.allocation.failure()):
            raise Stuck(story)

    def _obey(self, asker: bytes, command: tuple[Any, ...]) -> None:
        match command:
            case ("status", since):
                traffic = {} if since is None else {"traffic": self._recorder.traffic.report(since)}
                self._control.send(asker, ("done", self.status() | traffic))
            case ("down", seconds):
                self._stop.ask(is_attended=True, seconds=seconds)
                # A run in a thread of a user's program ends long before that process does.
                is_own_process = threading.current_thread() is threading.main_thread()
                self._control.send(asker, ("done", os.getpid() if is_own_process else None))
            case ("swap", *arguments):
                self._swapper.queue.append((asker, Swap(*arguments)))

    def _note(self, kind: str, text: str, **details: Any) -> None:
        self._recorder.note(kind, text, **details)
        if self._announced:
            self._write_summary("running")

    def _write_summary(self, status: str) -> dict[str, Any]:
        summary = summarise(self.plan, self._fleet, self._recorder, status, self.site.cpu_seconds())
        summary |= {"error": self.error} if self.error else {}
        self._summary_due = time.monotonic() + 1
        self._recorder.write_summary(summary)
        return summary


def _check_ending(finished: bool, waits: list[tuple[str, str]]) -> None:
    who = "; ".join(f"{party(asker)} waits for {asked}" for asker, asked in waits)
    if not finished:
        raise Stuck(f"the run went idle before its end: {who or 'no request is open'}")
    if waits:
        raise Stuck(f"the run ended with unanswered requests: {who}")
