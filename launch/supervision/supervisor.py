"""A run from its start to its end: one fleet after another, until one ends for good."""

import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from math import inf
from typing import Any

from ...broker.errors import BadInput
from ...broker.transport.sockets import RouterSocket
from ..backends.failures import Interrupted, Lost, Overdue, Raised, Stuck
from ..backends.forkserver_client import ForkServerClient
from ..backends.machines import RemoteProcess
from ..backends.site import Site, stopping_signals
from ..config.plan import Plan
from ..storage.live import endpoints_in, private_sockets
from ..storage.recorder import Recorder
from .checkpoints import transfer
from .checkpoints.checkpointer import Checkpointer
from .commands import Commands
from .ending import Ending
from .fleet.fleet import Fleet
from .fleet.health import check_quiet
from .loop import Loop
from .membership.alone import FailingAlone
from .membership.changes import Changes
from .recovery.recovery import Recovery
from .reporting import waits
from .reporting.reporter import OnTick, Reporter
from .stop import SLURM_SECONDS, Stop
from .swaps.swapper import Swapper


class Supervisor:
    """`on_ready` is called when the agents first run or the run invites machines, and `on_tick`
    a few times a second from then on."""

    def __init__(
        self,
        plan: Plan,
        on_ready: Callable[[], None] = lambda: None,
        on_tick: OnTick = lambda _: None,
        fork_server: ForkServerClient | None = None,
    ) -> None:
        self.plan, self._fork_server = plan, fork_server
        self._on_ready, self._on_tick = on_ready, on_tick
        self._has_started = False
        self._signals: set[int] = set()
        self._stop = Stop()

    @property
    def interrupted(self) -> bool:
        return bool(self._signals)

    def run(self) -> dict[str, Any]:
        """Returns the summary. Raises `BadInput` if the agents refuse to start."""
        try:
            with ExitStack() as stack:
                self._catch_signals(stack)
                self._assemble(stack)
                try:
                    status = self._run_fleets()
                finally:
                    self.site.processes.close()
                if self.site.allocation and status == "stopped":
                    self.site.allocation.stopped_by = self._signals
                return self._reporter.write_summary(status)
        except BadInput:
            if self.plan.source:
                self.plan.folder.discard()
            raise

    def stop(self) -> None:
        self._stop.ask()

    def _assemble(self, stack: ExitStack) -> None:
        plan, run = self.plan, self.plan.topology.run
        private = stack.enter_context(private_sockets(plan.folder))
        recorder = Recorder(plan.folder, plan.checkpoint.recorded, run.record, run.tensorboard)
        stack.callback(recorder.close)
        control = stack.enter_context(RouterSocket(endpoints_in(private)["control"]))
        self.site = site = Site(plan, recorder, private, stack)
        self._reporter = Reporter(plan, site, recorder, self._on_ready, self._on_tick)
        commands = Commands(control, self._reporter, self._stop)
        self._loop = loop = Loop(plan, site, private, self._reporter, commands, self._stop)
        self._checkpointer = Checkpointer(loop)
        recovery = Recovery(loop, self._checkpointer)
        self._swapper = Swapper(loop, self._checkpointer, recovery)
        self._changes, self._alone = (
            Changes(loop, self._checkpointer),
            FailingAlone(loop, self._checkpointer),
        )
        loop.is_alone = self._alone.take
        self._ending = Ending(loop, self._checkpointer, recovery)
        if self._fork_server:
            site.offer(self._fork_server)
        if site.allocation and site.machines:
            site.machines.on_signal = self._interrupt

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

    def _run_fleets(self) -> str:
        """Returns the status."""
        while True:
            fleet = self._loop.new_fleet()
            try:
                self._start(fleet)
                return self._serve(fleet)
            except Overdue as overdue:
                return self._ending.give_up(waits.explain(fleet, str(overdue)))
            except Interrupted as interruption:
                return self._ending.give_up(str(interruption))
            except BadInput as error:
                if not self._reporter.is_announced:
                    raise
                return self._ending.fail(str(error))
            except OSError as error:
                return self._ending.fail(f"cannot write to {self.plan.folder}: {error.strerror}")
            except (Lost, Raised, Stuck) as failure:
                if status := self._ending.after(failure):
                    return status
                fleet.close(is_last=False)
            finally:
                fleet.close(is_last=True)

    def _start(self, fleet: Fleet) -> None:
        plan = self.plan
        self._loop.stay_reachable()
        transfer.load(self._loop, plan.checkpoint)
        if not plan.checkpoint.states and not self._has_started:
            members = fleet.members.values()
            declared = {key for member in members for key in member.declared}
            # A joined machine is not trusted to supply the run's settings.
            local = [member for member in members if not isinstance(member.process, RemoteProcess)]
            plan.complete({member.spec.role: member.settings for member in local}, declared)
        self._reporter.recorder.go_back(plan.checkpoint.recorded)
        fleet.open(plan.checkpoint, plan.occasion())
        self._checkpointer.begin()
        if not self._has_started:
            self._has_started = True
            for name, member in fleet.members.items():
                plan.notes += (f"{name}: {note}" for note in member.account.get("notes", ()))
            plan.write_config()
            self._reporter.announce()

    def _serve(self, fleet: Fleet) -> str:
        while not self._loop.is_ending:
            if not (fleet.members or fleet.absent or fleet.wanted):
                return self._ending.finish(transfer.take(self._loop))
            if fleet.quiet:
                transfer.hold(self._loop)
                checkpoint = transfer.take(self._loop)
                if fleet.quiet:  # A client's message may have come in the meantime.
                    check_quiet(fleet.quiet)
                    return self._ending.finish(checkpoint)
                fleet.go()
            elif not (self._alone.step() or self._changes.step() or self._swapper.step()):
                self._checkpointer.step()
                self._loop.step()
        return self._ending.stop()
