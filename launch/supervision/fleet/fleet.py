"""One set of processes, a broker and its agents, from their start to their end."""

import time
from collections.abc import Collection, Iterable, Mapping
from math import inf
from typing import Any

from ....agents.runtime.spec import Spec
from ....broker.protocol.envelopes import BROKER, LAUNCHER, REPORT_WINDOW, chunks
from ....broker.protocol.frames import agent, broker
from ....broker.protocol.frames.mail import FromAgent, ToAgent
from ....broker.transport.sockets import Link
from ...backends.failures import Failure, Raised, Refused, Stuck, Unsavable
from ...backends.processes import EXIT_SECONDS, Process
from ...backends.site import Site
from ...config.plan import Plan
from ...storage.checkpoints import Checkpoint
from ...storage.recorder import Recorder
from .health import check_process
from .holding import Hold
from .member import LongHook, Member, Stage, not_at
from .placement import Placement

LEAVE_SECONDS = 300  # For the `on_stop` of an agent that has left.


class Fleet:
    """Sends orders, and takes in reports when `listen` is called. `Loop` does the waiting.

    A fleet that `is_trial` takes no clients and records nothing. It only shows whether agents fail.
    """

    def __init__(
        self, plan: Plan, endpoints: dict[str, str], site: Site, recorder: Recorder, is_trial: bool
    ) -> None:
        self.link = Link(endpoints["requests"], LAUNCHER)
        self.broker = Process(BROKER, b"", "plain")
        self.members: dict[str, Member] = {}
        self.absent: dict[str, Checkpoint] = {}
        """Those that have failed alone, each with the checkpoint that it will go on from."""
        self.wanted: dict[str, tuple[broker.Wanted, Spec | None]] = {}
        """The agents to be spawned, each with its parent."""
        self.directory: Mapping[str, dict[str, Any]] = {}
        self.quiet: broker.Quiet | None = None
        self.snapshot: broker.Snapshot | None = None
        self.is_open = False
        self.is_dirty = True
        """Whether anything may have happened since the last checkpoint."""
        self.state_came_at = -inf
        self.holding, self.placement = Hold(), Placement(plan, endpoints, site)
        self._plan, self._recorder = plan, recorder
        self._processes, self._machines = site.processes, site.machines
        self.is_trial, self._is_clock_paused = is_trial, True
        self._leaving: dict[Member, float] = {}  # Each is killed at that time.
        self._opened_at = 0.0
        self._watched: dict[bytes, Member] = {}
        self._failures: list[Exception] = []

    @property
    def specs(self) -> dict[str, Spec]:
        """Of all the run's agents."""
        if not self.is_open:
            return self._plan.checkpoint.specs
        absent = {name: origin.specs[name] for name, origin in self.absent.items()}
        return {name: member.spec for name, member in self.members.items()} | absent

    def start_broker(self, checkpoint: Checkpoint) -> None:
        if self._machines:
            self._machines.begin(self.link, checkpoint.specs.values())
        self.broker = self.placement.start_broker(checkpoint, self.is_trial)
        self.link.send(broker.Restore(checkpoint.broker, checkpoint.set_aside))

    def start_agent(self, spec: Spec, newcomers: Iterable[str] = ()) -> Member:
        """It gets no mail until it is registered."""
        spec, specs = self.placement.pinned(spec), self.specs | {spec.name: spec}
        member = Member(spec, self.placement.start_agent(spec, specs, newcomers))
        self._watched[member.process.address] = member
        return member

    def restore(self, members: Iterable[Member], checkpoint: Checkpoint) -> None:
        for member in members:
            name = member.spec.name
            for chunk in chunks(checkpoint.states.get(name, b"")):
                self._tell(member, agent.State(chunk))
            self._tell(member, agent.Restore(name in checkpoint.fresh, name in checkpoint.swapped))

    def register(self, members: Collection[Member], checkpoint: Checkpoint) -> None:
        """From now on, mail for these agents' names goes to these processes."""
        for member in list(members):
            name, address = member.spec.name, member.process.address
            self.link.send(broker.Register(name, address, member.topics, name in checkpoint.fresh))
            self.members[name] = member
        if self.is_open:
            self.link.send(broker.Announce([member.spec.name for member in members]))

    def admit(self, members: Collection[Member], checkpoint: Checkpoint) -> None:
        """They become part of the run. No hook of theirs runs until they are released."""
        self.link.send(broker.Add({member.spec.name: member.spec.role for member in members}))
        self.register(members, checkpoint)
        for member in members:
            member.stage = "running"
            self.absent.pop(member.spec.name, None)

    def remove(self, name: str, reason: str, is_dead: bool = False) -> None:
        """Unless it `is_dead`, it runs `on_stop`."""
        self.link.send(broker.Remove(name, reason))
        self._forget(name, is_dead)

    def suspend(self, member: Member, origin: Checkpoint, reason: str) -> None:
        """It has failed alone. Its mail is kept for its next process."""
        self.link.send(broker.Suspend(name := member.spec.name, reason, origin.broker))
        self.dismiss([self.members.pop(name)])
        self.absent[name] = origin

    def is_leaving(self, name: str | None = None) -> bool:
        """Whether that agent or, with None, any has gone but still has a process."""
        return any(name in (None, member.spec.name) for member in self._leaving)

    def open(self, checkpoint: Checkpoint, occasion: str | None) -> None:
        self.register(self.members.values(), checkpoint)
        topology = self._plan.topology
        links = topology.links({key for member in self.members.values() for key in member.declared})
        self.link.send(
            broker.Open(not self.is_trial, (links.loss, links.delay_seconds, topology.seed))
        )
        self.is_open, self._opened_at = True, time.monotonic()
        self.go(occasion)

    def go(self, occasion: str | None = None) -> None:
        self.release(list(self.members.values()), occasion)

    def try_hold(self, members: Collection[Member] | None = None, for_good: bool = False) -> bool:
        """One step towards having them all between two hooks, where they stay until `go`.

        With `for_good`, none is released meanwhile, unless another needs mail to become savable.
        """
        members = self.members.values() if members is None else members
        for_good = for_good and not any(member.refusal for member in members)
        for member, number in self.holding.begin(members, for_good):
            self._order([member], "holding", agent.Hold(number))
        if not (is_held := not not_at("held", members)):
            self.holding.mark_silent()
            if not for_good and (overdue := self.holding.overdue()):
                self.release(overdue)
        self._set_clock()
        limit = max(3 * self._plan.topology.run.checkpoint_seconds, 5)
        for member in members:
            if (refusal := member.refusal) and refusal.last - refusal.first > limit:
                raise Unsavable(member.process, refusal.reason)
        return is_held

    def ask_for_states(self, held: Iterable[Member]) -> None:
        self._order(held, "saving", agent.Save())

    def ask_for_snapshot(self) -> None:
        self.snapshot = None
        self.link.send(broker.TakeSnapshot())

    def stop(self, members: Collection[Member]) -> None:
        """Has them run `on_stop`."""
        self.holding.forget(members)
        self._order(members, "stopping", agent.Stop())

    def dismiss(self, members: Collection[Member]) -> None:
        """Kills their processes, and forgets their failures."""
        self.holding.forget(members)
        for member in members:
            del self._watched[member.process.address]
            member.process.kill()
        self._failures = [
            failure
            for failure in self._failures
            if not isinstance(failure, Failure) or failure.process.address in self._watched
        ]

    def long_hooks(self) -> dict[str, LongHook]:
        return {name: member.hook for name, member in self.members.items() if member.hook}

    def listen(self) -> None:
        """Takes in what has arrived, and raises the first failure."""
        self._processes.update()
        until = time.monotonic() + 0.2  # Commands must not wait for agents that log much.
        while time.monotonic() < until:
            if not (row := self.link.receive(0)):
                if self._machines and not self.broker.frozen_since:
                    self._machines.check()  # Only now is it sure that no heartbeat is waiting.
                break
            self._take(broker.FromBroker.read(row))
        if self._failures:
            raise self._failures.pop(0)
        if self._leaving:
            self._see_off()
        for process in (
            self.broker,
            *(m.process for m in self._watched.values() if m not in self._leaving),
        ):
            check_process(process, self._plan)

    def end_broker(self) -> None:
        """Lets it send its last answers, before the fleet is killed."""
        self.link.send(broker.Exit())
        until = time.monotonic() + 1
        while self.broker.exit_code is None and time.monotonic() < until:
            self._processes.wait([], 0.02)
            self._processes.update()

    def close(self, is_last: bool) -> None:
        """The last fleet is asked, terminated, then killed. Any other is killed at once."""
        if self.link.raw.closed:
            return
        seconds = 0.0
        if is_last:
            is_orderly = self.is_open and not not_at("stopped", self.members.values())
            seconds = EXIT_SECONDS if is_orderly else 1.0
            for member in self._watched.values():
                self._tell(member, agent.Exit())
            if self._machines and self.broker.exit_code is None:
                self._machines.dismiss_all(seconds + 1)
            self.link.send(broker.Exit())
        self._processes.end_all(seconds)
        self.link.close()

    def release(self, members: list[Member], occasion: str | None = None) -> None:
        seconds = self._recorder.run_seconds
        if self.is_trial:
            seconds = self._plan.checkpoint.run_seconds + time.monotonic() - self._opened_at
        self.holding.forget(members)
        self._order(members, "running", agent.Go(occasion, seconds))
        self._set_clock()

    def _forget(self, name: str, is_dead: bool) -> None:
        self.absent.pop(name, None)
        self.placement.forget(name)
        if (member := self.members.pop(name, None)) and is_dead:
            self.dismiss([member])
        elif member:
            self._leaving[member] = time.monotonic() + LEAVE_SECONDS
            self.stop([member])

    def _see_off(self) -> None:
        for member, due in list(self._leaving.items()):
            process, now = member.process, time.monotonic()
            if member.stage == "stopped":
                self._order([member], "exiting", agent.Exit())
                self._leaving[member] = due = now + EXIT_SECONDS * (process.server != "inline")
            if process.exit_code is not None or process.disconnection or now >= due:
                del self._leaving[member]
                self.dismiss([member])

    def _set_clock(self) -> None:
        """No `reply_by` may pass while an agent is kept from answering."""
        is_paused = any(m.stage in ("held", "saving", "saved") for m in self.members.values())
        if is_paused != self._is_clock_paused:
            self._is_clock_paused = is_paused
            self.link.send(broker.Pause(is_paused))

    def _take(self, frame: broker.FromBroker) -> None:
        match frame:
            case broker.Report(address, report) if member := self._watched.get(address):
                try:
                    self._take_report(member, FromAgent.read(report))
                except (ValueError, TypeError, LookupError, AttributeError) as error:
                    self._failures.append(Raised(member.process, f"its report is bad: {error}"))
            case broker.Report(address, report) if self._machines:
                self._machines.take(address, report)
            case broker.Digest() if not self.is_trial:
                self._recorder.add_digest(frame)
            case broker.Directory():
                self.directory, self.is_dirty = frame.agents, frame.is_dirty
            case broker.Wanted(name, parent):
                self.wanted[name] = frame, self.specs.get(parent)
            case broker.Left(name):
                self._forget(name, is_dead=False)
                if not self.is_trial:
                    self._recorder.note("leave", f"{name} has left", agents=[name])
            case broker.Snapshot():
                self.snapshot = frame
            case broker.Quiet():
                self.quiet = frame
            case broker.Active():
                self.quiet = None
            case broker.JournalDamaged(text) if not self.is_trial:
                self._recorder.note("disk", text)
            case broker.Overflowed(reason):
                self._failures.append(Stuck(reason))

    def _take_report(self, member: Member, report: FromAgent) -> None:
        match report:
            case agent.Outputs():
                self._take_outputs(member, report)
            case agent.Held():
                self.holding.take_held(member, report)
            case agent.Unsavable():
                self.holding.take_refusal(member, report)
            case agent.State(chunk):
                member.state.append(chunk)
                self.state_came_at = time.monotonic()
            case agent.Failed(reason) if member in self._leaving:
                self._recorder.note("leave", f"{member.spec.name} failed as it left:\n{reason}")
                member.stage = "stopped"
            case agent.Failed(reason, is_bad_input, outside, was_on_message):
                member.has_failed_on_message = was_on_message
                kind = Refused if is_bad_input else Raised
                self._failures.append(kind(member.process, reason, outside))
            case _:
                member.take(report)

    def _take_outputs(self, member: Member, report: agent.Outputs) -> None:
        if not self.is_trial:
            self._recorder.add_outputs(member.spec, report.outputs)
        member.unacknowledged += report.size
        if member.unacknowledged >= REPORT_WINDOW // 2:
            self._tell(member, agent.Recorded(member.unacknowledged))
            member.unacknowledged = 0

    def _order(self, members: Iterable[Member], stage: Stage, order: ToAgent) -> None:
        for member in members:
            member.stage = stage
            self._tell(member, order)

    def _tell(self, member: Member, order: ToAgent) -> None:
        self.link.send(broker.Tell(member.process.address, order))
