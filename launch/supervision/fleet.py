"""One set of processes, a broker and its agents, from their start to their end."""

import itertools
import signal
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from math import inf
from typing import Any

from ...agents.runtime.spec import Spec
from ...broker.protocol.frames import (
    AGENT_PREFIX,
    BROKER,
    LAUNCHER,
    REMOTE_PREFIX,
    REPORT_WINDOW,
    Frame,
    chunks,
)
from ...broker.transport.sockets import Link
from ..backends.failures import Failure, Lost, Overdue, Raised, Refused, Stuck, Unsavable
from ..backends.machines import Machine
from ..backends.processes import TIDY_SECONDS, Process
from ..backends.site import Site
from ..config.plan import Plan
from ..storage.checkpoints import Checkpoint
from ..storage.recorder import Recorder
from .holding import Hold
from .member import LongHook, Member

_IDLE_SECONDS = 3  # An agent that cannot be saved and runs no hook for this long will stay so.
_serials = itertools.count(1)


class Fleet:
    """`pause` is called whenever the fleet has to wait, and blocks until there may be news.

    A fleet that `is_trial` takes no clients and records nothing. It only shows whether agents fail.
    """

    def __init__(
        self,
        plan: Plan,
        endpoints: dict[str, str],
        site: Site,
        recorder: Recorder,
        pause: Callable[[], None],
        is_trial: bool = False,
    ) -> None:
        self.link = Link(endpoints["requests"], LAUNCHER)
        self.members: dict[str, Member] = {}
        self.directory: dict[str, dict[str, Any]] = {}
        self.ending: tuple[bool, list[tuple[str, str]]] | None = None
        """Set when the run goes quiet: whether an agent has finished, and who waits for whom."""
        self.deadline = inf
        self.is_open = False
        self.is_stirred = True
        """Whether anything may have happened since the last checkpoint."""
        self.state_came_at = -inf
        self.holding = Hold(self._tell, self._let_go)
        self._is_trial, self._is_clock_paused = is_trial, True
        self._opened_at = 0.0
        self._machines = site.machines
        self._plan, self._endpoints = plan, endpoints
        self._processes, self._recorder, self._pause = site.processes, recorder, pause
        self._watched: dict[bytes, Member] = {}
        self._failures: list[Exception] = []
        self._snapshot: Sequence[Any] = []
        self._names = list(plan.checkpoint.specs)
        self.broker = Process(BROKER, b"", "plain")

    def load(self, checkpoint: Checkpoint, on_waiting: Callable[[], None]) -> None:
        """Starts every process, and waits until each has its state. No hook runs but `setup`.

        The local ones go first, so that a mistake shows before anyone is asked to join.
        """
        topology, machines = self._plan.topology, self._machines
        local = checkpoint.specs.keys() - set(machines.names if machines else ())
        if any(checkpoint.specs[name].device for name in local):
            self._processes.warm_up("torch")
        job = {
            "roles": {name: spec.role for name, spec in checkpoint.specs.items()},
            "journal": str(self._plan.folder.checkpoints),
            "segment": checkpoint.segment,
            **topology.run.model_dump(),
        }
        job["must_finish"] |= self._is_trial  # So that it says when it has gone quiet.
        if machines:
            machines.begin(self._tell)
            job |= {"listen": machines.listen, "keys": machines.keys}
        self.broker = self._start("plain", BROKER, "agentctl.broker.server", job)
        self.link.send("restore", checkpoint.broker, checkpoint.set_aside)
        self._load({name: spec for name, spec in checkpoint.specs.items() if name in local})
        if machines:
            on_waiting()
            self._wait(machines.awaited)
            machines.deal()
            self._load(checkpoint.specs)
            machines.settle()
        self.restore(self.members.values(), checkpoint)

    def open(self, checkpoint: Checkpoint, occasion: str | None) -> None:
        self.register(self.members.values(), checkpoint)
        self.link.send("open", not self._is_trial)
        self.is_open, self._opened_at = True, time.monotonic()
        self.go(occasion)

    def launch(self, spec: Spec) -> Member:
        """Starts a process for `spec`. It gets no mail until it is registered."""
        specs, place = self._plan.checkpoint.specs.values(), self._place(spec.name)
        learners = [s.name for s in specs if s.device and self._place(s.name) is place]
        job = {
            "spec": spec.model_dump(mode="json"),
            "names": self._names,
            "slot": self._plan.first_slot + learners.index(spec.name) if spec.device else 0,
            "seed": self._plan.topology.seed,
            "budget": self._plan.topology.limits,
            "code": str(self._plan.folder.code),
        }
        kind = "torch" if spec.device else "plain"
        member = Member(spec, self._start(kind, spec.name, "agentctl.agents.runtime.process", job))
        self._watched[member.process.address] = member
        return member

    def misplaced(self) -> dict[str, Spec]:
        """The agents that are due to move, now that other machines are here."""
        if not (self._machines and self._machines.has_newcomer):
            return {}
        if any(machine.missed for machine in self._machines.present.values()):
            return {}  # Its agents cannot hand over their state.
        self._machines.deal()
        now = {name: getattr(m.process, "machine", None) for name, m in self.members.items()}
        return {name: m.spec for name, m in self.members.items() if now[name] != self._place(name)}

    def restore(
        self, members: Collection[Member], checkpoint: Checkpoint, seconds: float = inf
    ) -> None:
        for member in members:
            for chunk in chunks(checkpoint.states.get(member.spec.name, b"")):
                self._tell(member.process.address, "state", chunk)
            name = member.spec.name
            self._tell(
                member.process.address,
                "restore",
                name in checkpoint.fresh,
                name in checkpoint.swapped,
            )
        self.wait_for("ready", members, seconds)

    def register(self, members: Iterable[Member], checkpoint: Checkpoint) -> None:
        """From now on, mail for these agents' names goes to these processes."""
        for member in list(members):
            name = member.spec.name
            self.link.send(
                "register", name, member.process.address, member.topics, name in checkpoint.fresh
            )
            self.members[name] = member

    def dismiss(self, members: Collection[Member]) -> None:
        self.holding.forget(members)
        for member in members:
            del self._watched[member.process.address]
            member.process.kill()
        self._failures = [
            failure
            for failure in self._failures
            if not isinstance(failure, Failure) or failure.process.address in self._watched
        ]

    def go(self, occasion: str | None = None) -> None:
        self._let_go(list(self.members.values()), occasion)

    def try_hold(self, members: Collection[Member] | None = None, for_good: bool = False) -> bool:
        """One step towards having them all between two hooks, where they stay until `go`."""
        members = self.members.values() if members is None else members
        is_held = self.holding.advance(members, for_good)
        self._set_clock()
        limit = max(3 * self._plan.topology.run.checkpoint_seconds, 5)
        for member in members:
            if (refusal := member.refusal) and refusal.last - refusal.first > limit:
                raise Unsavable(member.process, refusal.story)
        return is_held

    def hold(
        self,
        members: Collection[Member] | None = None,
        for_good: bool = False,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Waits for that. `check` may raise to end the wait."""
        members = self.members.values() if members is None else members

        def pending() -> list[str]:
            if self.try_hold(members, for_good):
                return []
            check()
            patience = 0 if self.ending else inf if self.long_hooks() else _IDLE_SECONDS
            for member in members:
                if member.refusal and time.monotonic() - member.refusal.last > patience:
                    raise Unsavable(member.process, member.refusal.story)
            return [member.spec.name for member in members if member.stage == "holding"] or [BROKER]

        self._wait(pending)

    def long_hooks(self) -> dict[str, LongHook]:
        return {name: member.hook for name, member in self.members.items() if member.hook}

    def states_of(self, held: Collection[Member]) -> dict[str, bytes]:
        self._order(held, "saving", "save")
        self.wait_for("saved", held)
        states = {member.spec.name: b"".join(member.state) for member in held}
        for member in held:
            member.state.clear()
        return states

    def checkpoint(self) -> Checkpoint:
        """Of a fleet that is held."""
        states = self.states_of(self.members.values())
        self._snapshot = []
        self.link.send("snapshot")
        self._wait(lambda: [] if self._snapshot else [BROKER])
        broker, segment = self._snapshot
        return Checkpoint(
            specs={name: member.spec for name, member in self.members.items()},
            states=states,
            broker=broker,
            segment=segment,
            quiet=self.ending is not None,
            budget=self._plan.topology.budget.model_dump(exclude_none=True),
            recorded=self._recorder.state_dict(),
        )

    def stop(self, members: Collection[Member] | None = None) -> None:
        """Runs `on_stop`."""
        members = self.members.values() if members is None else members
        self.holding.forget(members)
        self._order(members, "stopping", "stop")
        self.wait_for("stopped", members)

    def let_broker_finish(self) -> None:
        """So that its last answers are sent before the fleet is killed."""
        self.link.send("exit")
        until = time.monotonic() + 1
        while self.broker.exit_code is None and time.monotonic() < until:
            self._processes.wait([], 0.02)
            self._processes.update()

    def close(self, is_last: bool) -> None:
        """The last fleet is asked, terminated, then killed. Any other is killed at once."""
        if self.link.raw.closed:
            return
        patience = 0.0
        if is_last:
            is_orderly = self.is_open and not _short_of("stopped", self.members.values())
            patience = TIDY_SECONDS if is_orderly else 1.0
            for address in self._watched:
                self._tell(address, "exit")
            self._send_machines_home(patience + 1)
            self.link.send("exit")
        self._processes.end_all(patience)
        self.link.close()

    def wait_for(self, stage: str, members: Collection[Member], seconds: float = inf) -> None:
        began = time.monotonic()

        def pending() -> list[str]:
            if (late := _short_of(stage, members)) and time.monotonic() - began > seconds:
                process = next(member.process for member in members if member.spec.name in late)
                raise Raised(process, f"it was not {stage} after {seconds:g} seconds")
            return late

        self._wait(pending)

    def listen(self) -> None:
        """Takes in what has arrived, and raises the first failure."""
        self._processes.update()
        until = time.monotonic() + 0.2  # Commands must not wait for agents that log much.
        while time.monotonic() < until:
            if not (frame := self.link.receive(0)):
                if self._machines and not self.broker.frozen_since:
                    self._machines.check()  # Only now is it sure that no pulse is waiting.
                break
            self._take(frame)
        if self._failures:
            raise self._failures.pop(0)
        self._check(self.broker)
        for member in self._watched.values():
            self._check(member.process)

    def _load(self, specs: dict[str, Spec]) -> None:
        self.members = {name: self.members.get(name) or self.launch(specs[name]) for name in specs}
        self.wait_for("loaded", self.members.values())

    def _place(self, name: str) -> Machine | None:
        return self._machines.places.get(name) if self._machines else None

    def _send_machines_home(self, seconds: float) -> None:
        """Waits a little for their last logs."""
        if (machines := self._machines) and self.broker.exit_code is None:
            machines.say_goodbye()
            until = time.monotonic() + seconds
            while machines.present and (frame := self.link.receive(until - time.monotonic())):
                if frame[0] == "report":
                    machines.take(*frame[1:])

    def _let_go(self, members: list[Member], occasion: str | None = None) -> None:
        seconds = self._recorder.run_seconds
        if self._is_trial:
            seconds = self._plan.checkpoint.run_seconds + time.monotonic() - self._opened_at
        self.holding.forget(members)
        self._order(members, "running", "go", occasion, seconds)
        self._set_clock()

    def _set_clock(self) -> None:
        """No `reply_by` may pass while an agent is kept from answering."""
        is_paused = any(m.stage in ("held", "saving", "saved") for m in self.members.values())
        if is_paused != self._is_clock_paused:
            self._is_clock_paused = is_paused
            self.link.send("pause", is_paused)

    def _wait(self, pending: Callable[[], list[str]]) -> None:
        while names := pending():
            if time.monotonic() > self.deadline:
                raise Overdue(BROKER if self.broker.frozen_since else ", ".join(names))
            self._pause()
            self.listen()

    def _check(self, process: Process) -> None:
        code, frozen = process.exit_code, process.frozen_since
        if process.cut_off:
            raise Lost(process, process.cut_off)
        if code is not None and code < 0:
            raise Lost(process, f"{process.name} was killed by {signal.Signals(-code).name}")
        if code is not None:
            log = self._plan.folder.log(process.name if process.pid else "launcher")
            text = log.read_text("utf-8", "replace") if log.exists() else ""
            last = "\n".join(text.splitlines()[-20:])
            raise Raised(process, f"its process exited with code {code}\n{last}".rstrip())
        if frozen and time.monotonic() - frozen > self._plan.topology.run.frozen_seconds:
            raise Lost(process, f"{process.name} was frozen")

    def _take(self, frame: Frame) -> None:
        match frame:
            case ("report", address, report) if address in self._watched:
                member = self._watched[address]
                try:
                    self._take_report(member, report)
                except (ValueError, TypeError, LookupError, AttributeError) as error:
                    self._failures.append(Raised(member.process, f"its report is bad: {error}"))
            case ("report", address, report) if self._machines:
                self._machines.take(address, report)
            case ("digest", digest, directory, is_stirred):
                if not self._is_trial:
                    self._recorder.add_digest(digest)
                self.directory, self.is_stirred = directory, is_stirred
            case ("snapshot", state, segment):
                self._snapshot = state, segment
            case ("ending", ending):
                self.ending = ending
            case ("damage", story) if not self._is_trial:
                self._recorder.note("disk", story)
            case ("overflow", story):
                self._failures.append(Stuck(story))

    def _take_report(self, member: Member, report: Frame) -> None:
        match report:
            case ("reports", reports, int(size)):
                self._take_records(member, reports, size)
            case ("held", number, hook_seconds, cost):
                self.holding.take_held(member, number, float(hook_seconds), float(cost))
            case ("unsavable", number, str(story)):
                self.holding.take_refusal(member, number, story)
            case ("long hook", seconds, str() | None as doing, str(place), outside, bytes(state)):
                hook = member.hook = member.hook or LongHook(time.monotonic() - seconds)
                hook.doing, hook.place, hook.outside = doing, place, outside
                hook.fresh_state = state or hook.fresh_state
            case ("hook ended",):
                member.end_hook()
            case ("state", chunk):
                member.state.append(chunk)
                self.state_came_at = time.monotonic()
            case ("loaded", *details):
                member.stage = "loaded"
                member.device, member.settings, member.declared = details
            case ("ready", topics, account):
                member.stage, member.topics = "ready", topics
                member.account = {key: list(map(str, names)) for key, names in account.items()}
            case ("saved" | "stopped" as stage,):
                member.stage = stage
            case ("failed", story, is_mistake, outside):
                kind = Refused if is_mistake else Raised
                self._failures.append(kind(member.process, story, outside))

    def _take_records(self, member: Member, reports: list[Any], size: int) -> None:
        if not self._is_trial:
            self._recorder.add_reports(member.spec, reports)
        member.unacknowledged += size
        if member.unacknowledged >= REPORT_WINDOW // 2:
            self._tell(member.process.address, "recorded", member.unacknowledged)
            member.unacknowledged = 0

    def _start(self, kind: str, name: str, module: str, job: dict[str, Any]) -> Process:
        label = f"{name}/{next(_serials)}".encode()
        if self._machines and self._place(name):
            job |= {"module": module, "address": REMOTE_PREFIX + label}
            return self._machines.start(kind, name, job)
        job |= {"module": module, "address": AGENT_PREFIX + label, **self._endpoints}
        return self._processes.start(kind, name, job | {"log": str(self._plan.folder.log(name))})

    def _order(self, members: Iterable[Member], stage: str, *order: Any) -> None:
        for member in members:
            member.stage = stage
            self._tell(member.process.address, *order)

    def _tell(self, address: bytes, *order: Any) -> None:
        self.link.send("tell", address, order)


def _short_of(stage: str, members: Iterable[Member]) -> list[str]:
    return [member.spec.name for member in members if member.stage != stage]
