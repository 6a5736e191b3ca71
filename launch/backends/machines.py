"""The launcher's side of the machines that have joined a run. `join.py` is the other side."""

import signal
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, override

from ...agents.runtime.job import AgentJob
from ...agents.runtime.spec import Spec
from ...broker.protocol.frames import Row
from ...broker.protocol.frames import machine as frames
from ...broker.protocol.frames.broker import FromBroker, Report, Tell
from ...broker.transport.curve import LINK_BROKE
from ...broker.transport.sockets import Link
from ..config.plan import Plan
from ..config.topology import matching
from ..display.text import one_line
from ..storage import sources
from ..storage.recorder import Recorder
from .invite import open_port
from .processes import HOST, Process

THIS_MACHINE = "localhost"  # The launcher's, as an agent's pin names it.
QUIET_SECONDS = 3  # After this long with no heartbeat, the user is told.


@dataclass(eq=False)
class Machine:
    address: bytes
    host: str
    wants: list[str]
    """Globs of the agents that it asked for. With none, it takes its share of the rest."""
    heard: float = field(default_factory=time.monotonic)
    missed: bool = False
    is_leaving: bool = False
    bundles: set[str] = field(default_factory=set)
    processes: dict[bytes, RemoteProcess] = field(default_factory=dict)

    def has_run(self, name: str) -> bool:
        return any(process.name == name for process in self.processes.values())


@dataclass(eq=False, kw_only=True)
class RemoteProcess(Process):
    machine: Machine
    link: Link
    last_usage: tuple[float, int] = (0.0, 0)

    @override
    def signal(self, how: signal.Signals) -> None:
        self.link.send(Tell(self.machine.address, frames.Kill(self.address)))

    @override
    def usage(self) -> tuple[float, int]:
        return self.last_usage


class Machines:
    """Who has joined, and which agents are theirs. All connect again for each new broker."""

    def __init__(self, plan: Plan, recorder: Recorder) -> None:
        self.pins: dict[str, str] = {}
        self._globs = ["*"] if plan.topology.run.on == "slurm" else plan.topology.machines.globs
        self.names = [name for name, own in plan.checkpoint.specs.items() if self.is_remote(own)]
        self.listen, self.keys, self.invitation = open_port(plan.folder, plan.topology.machines)
        self.present: dict[bytes, Machine] = {}
        self.places: dict[str, Machine] = {}
        self.has_newcomer = False
        self.on_signal: Callable[[int], None] = lambda _: None
        self._plan, self._recorder, self._settings = plan, recorder, plan.topology.machines
        self._expected: set[bytes] | None = None  # None until the run has first had its machines.
        self._rejected: dict[bytes, str] = {}
        self._cpu: dict[bytes, tuple[float, float]] = {}

    @property
    def cpu_seconds(self) -> float:
        return sum(last - first for first, last in self._cpu.values())

    @property
    def has_started(self) -> bool:
        return self._expected is not None

    def is_remote(self, spec: Spec) -> bool:
        return spec.host != THIS_MACHINE if spec.host else bool(matching([spec.name], self._globs))

    def hosts(self) -> list[str]:
        return [machine.host for machine in self.present.values() if not machine.is_leaving]

    def has(self, host: str) -> bool:
        return host in self.hosts()

    def begin(self, link: Link, specs: Collection[Spec]) -> None:
        """A new broker is starting, and `link` leads to it."""
        self.names = [spec.name for spec in specs if self.is_remote(spec)]
        self.pins |= {spec.name: spec.host for spec in specs if spec.host}
        if self._expected is not None:
            self._expected = {key for key, own in self.present.items() if not own.is_leaving}
        self._link, self._began = link, time.monotonic()
        self.present, self.places = {}, {}

    def awaited(self) -> list[str]:
        """The agents that cannot start yet."""
        if self._expected is not None:
            in_time = time.monotonic() - self._began < self._settings.wait_seconds
            if in_time and self._expected - self.present.keys():
                return self.names
            return [name for name in self.names if name in self.pins and not self._candidates(name)]
        if len(self.present) < max(self._settings.count, len(self._settings.hosts or ())):
            return self.names
        return [name for name in self.names if not self._candidates(name)]

    def mark_started(self) -> None:
        """From now on the run waits only for machines that it has had, and for a limited time."""
        self._expected = set()

    def assign_agents(self) -> None:
        """Gives each remote agent to the least loaded machine that will have it, if any will."""
        self.places, self.has_newcomer = {}, False
        load = dict.fromkeys(self.present.values(), 0)
        for name in self.names:
            if candidates := self._candidates(name):
                self.places[name] = machine = min(candidates, key=load.__getitem__)
                load[machine] += 1

    def place(self, spec: Spec) -> None:
        """Gives one more agent to the least loaded machine that will have it, if any will."""
        self.forget(name := spec.name)
        if self.is_remote(spec):
            self.names.append(name)
            self.pins |= {name: spec.host} if spec.host else {}
            if candidates := [own for own in self._candidates(name) if not own.missed]:
                self.places[name] = min(candidates, key=[*self.places.values()].count)

    def forget(self, name: str) -> None:
        self.names = [own for own in self.names if own != name]
        self.places.pop(name, None)
        self.pins.pop(name, None)

    def lose_host(self, host: str, reason: str) -> None:
        self._recorder.note("machine", reason)
        for machine in [own for own in self.present.values() if own.host == host]:
            self._lose(machine, f"{host} has gone")

    def start(self, server: str, name: str, job: AgentJob) -> Process:
        machine, bundle = self.places[name], job.spec["bundle"]
        if bundle and bundle not in machine.bundles:
            machine.bundles.add(bundle)
            files = sources.stored_files(self._plan.folder.code, bundle)
            self._tell(machine.address, frames.Code(files))
        self._recorder.write_log(name, b"")  # So that `logs` knows the name.
        self._tell(machine.address, frames.Start(server, name, job))
        process = RemoteProcess(
            name, job.address, server, machine.host, machine=machine, link=self._link
        )
        machine.processes[process.address] = process
        return process

    def take(self, address: bytes, report: Row) -> None:
        """A report that is malformed is ignored."""
        with suppress(ValueError):
            self._take(address, frames.FromMachine.read(report))

    def _take(self, address: bytes, report: frames.FromMachine) -> None:
        machine = self.present.get(address)
        match report:
            case frames.Hello({"protocol": protocol, "host": str(host), **rest}):
                self._greet(address, one_line(host[:64]), protocol, rest.get("agents"))
            case frames.Heartbeat(cpu, states) if machine:
                self._hear(machine)
                self._take_heartbeat(machine, cpu, states)
            case frames.Log(name, data) if machine and machine.has_run(name):
                self._hear(machine)  # Its heartbeat may be waiting behind a long log.
                self._recorder.write_log(name, data)
            case frames.Signal(number) if machine:
                self.on_signal(number)
            case frames.Leaving() if machine and not machine.is_leaving:
                machine.is_leaving = self.has_newcomer = True
                self._recorder.note(
                    "machine", f"{machine.host} is leaving, and hands its agents back"
                )
            case frames.Gone() if machine:
                self._lose(machine, f"{machine.host} has left")

    def check(self) -> None:
        """Gives up on a silent machine after the stated time, or once another can replace it."""
        wait = self._settings.wait_seconds
        for machine in list(self.present.values()):
            silence = time.monotonic() - machine.heard
            running = (p for p in machine.processes.values() if p.exit_code is None)
            if machine.is_leaving and all(process.name in self.pins for process in running):
                self._tell(machine.address, frames.Bye(None))
            if silence > wait or (machine.missed and self._has_replacement(machine)):
                self._lose(machine, f"{machine.host} was silent for {silence:.0f} seconds")
            elif silence > QUIET_SECONDS and not machine.missed:
                machine.missed = True
                text = f"{machine.host} is silent. The run waits {wait:g} seconds for it"
                self._recorder.note("machine", text)

    def reject(self, machine: Machine, reason: str) -> None:
        self.present.pop(machine.address, None)
        self.has_newcomer = True
        self._refuse(machine.address, machine.host, reason)

    def dismiss_all(self, seconds: float) -> None:
        """Tells them that the run has ended, and waits that long for their last logs."""
        for address in self.present:
            self._tell(address, frames.Bye(None))
        until = time.monotonic() + seconds
        while self.present and (row := self._link.receive(until - time.monotonic())):
            if isinstance(frame := FromBroker.read(row), Report):
                self.take(frame.address, frame.report)

    def _greet(self, address: bytes, host: str, protocol: Any, globs: Any) -> None:
        globs = list(map(str, globs)) if isinstance(globs, tuple) else []
        if address in self._rejected:
            self._tell(address, frames.Bye(self._rejected[address]))
        elif protocol != frames.PROTOCOL:
            reason = (
                f"{host} speaks protocol {protocol!r}, and {HOST} speaks protocol {frames.PROTOCOL}"
            )
            self._refuse(address, host, f"{reason}. Install the same agentctl on both")
        elif unknown := [glob for glob in globs if not matching(self.names, [glob])]:
            reason = f"--agents {unknown[0]} matches none of the remote agents"
            self._refuse(address, host, f"{reason}: {', '.join(self.names)}")
        else:
            if address in self.present:
                self._lose(self.present[address], f"the link to {host} broke")
            self.present[address] = Machine(address, host, globs)
            self.has_newcomer = True
            if address not in self._cpu:
                self._recorder.note("machine", f"{host} has joined")

    def _hear(self, machine: Machine) -> None:
        if machine.missed:
            self._recorder.note("machine", f"{machine.host} is back")
        machine.heard, machine.missed = time.monotonic(), False

    def _take_heartbeat(self, machine: Machine, cpu: float, states: Iterable[Row]) -> None:
        self._cpu[machine.address] = (self._cpu.get(machine.address, [cpu])[0], cpu)
        for state in map(frames.ProcessState.read, states):
            if process := machine.processes.get(state.address):
                process.pid, process.exit_code = state.pid, state.exit_code
                process.last_usage = state.cpu_seconds, state.memory
                since = process.frozen_since or machine.heard
                process.frozen_since = since if state.is_frozen else None
                if state.exit_code == LINK_BROKE:
                    process.disconnection = f"the link to {process.name} broke"

    def _tell(self, address: bytes, order: frames.ToMachine) -> None:
        self._link.send(Tell(address, order))

    def _candidates(self, name: str) -> list[Machine]:
        machines = [machine for machine in self.present.values() if not machine.is_leaving]
        if name in self.pins:
            machines = [machine for machine in machines if machine.host == self.pins[name]]
        wanting = [machine for machine in machines if matching([name], machine.wants)]
        return wanting or [
            machine for machine in machines if not machine.wants or name in self.pins
        ]

    def _has_replacement(self, machine: Machine) -> bool:
        newcomers = [m for m in self.present.values() if not m.processes and not m.missed]
        return any((m.host, m.wants) == (machine.host, machine.wants) for m in newcomers)

    def _lose(self, machine: Machine, reason: str) -> None:
        del self.present[machine.address]
        self.places = {name: own for name, own in self.places.items() if own is not machine}
        for process in machine.processes.values():
            process.disconnection = reason

    def _refuse(self, address: bytes, host: str, reason: str) -> None:
        self._rejected[address] = reason
        self._tell(address, frames.Bye(reason))
        self._recorder.note("machine", f"{host} was turned away: {reason}")
