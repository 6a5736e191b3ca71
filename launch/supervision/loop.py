"""The launcher's event loop. Whatever waits for a fleet waits here, so commands are answered."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

from ...broker.protocol.envelopes import BROKER
from ...broker.protocol.frames.broker import Rebind
from ..backends.failures import Failure, Overdue, Raised, Stuck
from ..backends.site import Site
from ..config.plan import Plan
from ..storage.live import endpoints_in, keep_findable
from .commands import Commands
from .fleet.fleet import Fleet
from .fleet.member import Member, Stage, not_at
from .reporting.reporter import Reporter
from .stop import Stop

TICK = 0.25
LAST_ROUND_SECONDS = 60  # How far past `--seconds` agents that keep their own time may go.


class Loop:
    fleet: Fleet

    def __init__(
        self,
        plan: Plan,
        site: Site,
        private: Path,
        reporter: Reporter,
        commands: Commands,
        stop: Stop,
    ) -> None:
        self.plan, self.site, self.reporter = plan, site, reporter
        self.commands, self.stop = commands, stop
        self.deadline = inf
        """After it, `wait` raises `Overdue`."""
        self.is_alone: Callable[[Failure], bool] = lambda _: False
        """Takes an agent's failure if the others can go on without it."""
        self._private, self._endpoints = private, endpoints_in(private)
        self._tick_due = 0.0

    @property
    def is_ending(self) -> bool:
        topology = self.plan.topology
        last_round = LAST_ROUND_SECONDS if topology.run.must_finish else 0
        time_limit = (topology.budget.seconds or inf) + last_round
        return self.stop.is_asked or self.reporter.recorder.run_seconds >= time_limit

    def new_fleet(self, is_trial: bool = False) -> Fleet:
        fleet = Fleet(self.plan, self._endpoints, self.site, self.reporter.recorder, is_trial)
        self.fleet = self.reporter.fleet = fleet
        self.deadline = inf
        return fleet

    @contextmanager
    def trial_fleet(self) -> Iterator[Fleet]:
        """It takes the place of the failed fleet, which is killed but still gives the summary."""
        (failed := self.fleet).close(is_last=False)
        try:
            yield self.new_fleet(is_trial=True)
        finally:
            self.fleet.close(is_last=False)
            self.fleet = self.reporter.fleet = failed

    def step(self) -> None:
        """Waits briefly for a report or a command, and takes in all that have come."""
        self.site.processes.wait([self.fleet.link, self.commands.socket], TICK)
        self.commands.answer()
        if time.monotonic() >= self._tick_due and self.reporter.is_announced:
            self._tick_due = time.monotonic() + TICK
            self.stay_reachable()
            self.reporter.tick(self._purpose())
        if self.stop.is_asked:
            self.deadline = self.stop.deadline(self.fleet)
        elif reason := self.site.failure():
            raise Stuck(reason)
        while True:
            try:
                return self.fleet.listen()
            except Failure as failure:
                if not self.is_alone(failure):
                    raise

    def wait(self, pending: Callable[[], list[str]]) -> None:
        """Steps until `pending` gives no names."""
        while names := pending():
            if time.monotonic() > self.deadline:
                raise Overdue(BROKER if self.fleet.broker.frozen_since else ", ".join(names))
            self.step()

    def wait_for(self, stage: Stage, members: Collection[Member], seconds: float = inf) -> None:
        began = time.monotonic()

        def pending() -> list[str]:
            if (late := not_at(stage, members)) and time.monotonic() - began > seconds:
                raise Raised(late[0].process, f"it was not {stage} after {seconds:g} seconds")
            return [member.spec.name for member in late]

        self.wait(pending)

    def stay_reachable(self) -> None:
        """Makes the sockets' files again, if a cleaner of `TMPDIR` has removed them."""
        keep_findable(self.plan.folder, self._private)
        self.commands.socket.rebind()
        if not all((self._private / name).exists() for name in self._endpoints):
            self.fleet.link.send(Rebind())

    def _purpose(self) -> str:
        """What a long hook is holding up."""
        if self.stop.is_asked:
            return "stop"
        if any(member.stage == "stopping" for member in self.fleet.members.values()):
            return "run's end"
        return (
            "swap" if self.commands.swaps else "change" if self.commands.changes else "checkpoint"
        )
