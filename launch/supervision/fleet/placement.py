"""Starting each process of a fleet on its machine, with its job."""

import itertools
from collections.abc import Iterable

from ....agents.runtime.job import AgentJob
from ....agents.runtime.spec import Spec
from ....broker.errors import BadInput
from ....broker.protocol.envelopes import AGENT_PREFIX, BROKER, REMOTE_PREFIX
from ....broker.protocol.frames.broker import BrokerJob
from ...backends.machines import THIS_MACHINE, Machine
from ...backends.processes import Process
from ...backends.site import Site
from ...config.plan import Plan
from ...storage.checkpoints import Checkpoint
from .member import Member

_serials = itertools.count(1)


class Placement:
    def __init__(self, plan: Plan, endpoints: dict[str, str], site: Site) -> None:
        self._plan, self._endpoints = plan, endpoints
        self._processes, self._machines = site.processes, site.machines

    def start_broker(self, checkpoint: Checkpoint, is_trial: bool) -> Process:
        run, machines = self._plan.topology.run, self._machines
        job = BrokerJob(
            roles={name: spec.role for name, spec in checkpoint.specs.items()},
            requests=self._endpoints["requests"],
            publications=self._endpoints["publications"],
            listen=machines.listen if machines else None,
            keys=machines.keys if machines else None,
            journal=str(self._plan.folder.checkpoints),
            segment=checkpoint.segment,
            mailbox_bytes=run.mailbox_bytes,
            record=run.record,
            must_finish=run.must_finish or is_trial,
        )
        process = Process(BROKER, _address(AGENT_PREFIX, BROKER), "plain")
        return self._processes.start(process, job, self._plan.folder.log(BROKER))

    def can_place(self, spec: Spec) -> bool:
        """False while the machine that it is pinned to is away."""
        is_here = spec.host in (None, THIS_MACHINE)
        return is_here or bool(self._machines and self._machines.has(str(spec.host)))

    def place(self, spec: Spec) -> None:
        """Chooses the machine of an agent that starts while the run goes on."""
        if not self.can_place(spec):
            hosts = [THIS_MACHINE, *(self._machines.hosts() if self._machines else ())]
            raise BadInput(
                f"no machine of this run is named {spec.host}: it has {', '.join(hosts)}"
            )
        if self._machines:
            self._machines.place(spec)

    def forget(self, name: str) -> None:
        if self._machines:
            self._machines.forget(name)

    def pinned(self, spec: Spec) -> Spec:
        """With its host, if it is to stay where it now starts."""
        machine = self._machine(spec.name)
        if spec.host not in (None, machine.host if machine else THIS_MACHINE):
            raise BadInput(f"{spec.name} is pinned to {spec.host}, which this run does not use")
        if spec.pinned and not spec.host:
            spec = spec.model_copy(update={"host": machine.host if machine else THIS_MACHINE})
        if self._machines and spec.host:
            self._machines.pins[spec.name] = spec.host
        return spec

    def start_agent(self, spec: Spec, specs: dict[str, Spec], newcomers: Iterable[str]) -> Process:
        plan, name, machine = self._plan, spec.name, self._machine(spec.name)
        learners = [n for n in specs if specs[n].device and self._machine(n) is machine]
        job = AgentJob(
            address=_address(REMOTE_PREFIX if machine else AGENT_PREFIX, name),
            broker=self._endpoints["requests"],
            spec=spec.model_dump(mode="json"),
            code=str(plan.folder.code),
            names=list(specs | dict.fromkeys(newcomers)),
            slot=plan.first_slot + learners.index(name) if spec.device else 0,
            seed=plan.topology.seed,
            budget=plan.topology.limits,
        )
        server = "torch" if spec.device else "plain"
        if self._machines and machine:
            return self._machines.start(server, name, job)
        return self._processes.start(Process(name, job.address, server), job, plan.folder.log(name))

    def misplaced(self, members: Iterable[Member]) -> dict[str, Spec]:
        """The agents that are due to move, now that other machines have joined."""
        if not (self._machines and self._machines.has_newcomer):
            return {}
        if any(machine.missed for machine in self._machines.present.values()):
            return {}  # Its agents cannot hand over their state.
        self._machines.assign_agents()
        return {
            member.spec.name: member.spec
            for member in members
            if getattr(member.process, "machine", None) is not self._machine(member.spec.name)
            and not member.spec.host
        }

    def _machine(self, name: str) -> Machine | None:
        return self._machines.places.get(name) if self._machines else None


def _address(prefix: bytes, name: str) -> bytes:
    return prefix + f"{name}/{next(_serials)}".encode()
