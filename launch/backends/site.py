"""Where a run's processes live: here, in this very process, on joined machines or on Slurm."""

import signal
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ...broker.transport.open_files import allow_open_files
from ..config.plan import Plan
from ..storage.recorder import Recorder
from . import slurm
from .forkserver_client import ForkServerClient
from .machines import Machines, RemoteProcess
from .processes import Process, Processes
from .ssh import Hosts


def stopping_signals(plan: Plan) -> set[signal.Signals]:
    on_hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    of_slurm = slurm.SIGNALS if plan.topology.run.on == "slurm" else ()
    return {signal.SIGINT, signal.SIGTERM, *on_hangup, *of_slurm}


class Site:
    """It outlives each fleet. `stack` ends what it starts."""

    def __init__(self, plan: Plan, recorder: Recorder, private: Path, stack: ExitStack) -> None:
        on, log = plan.topology.run.on, partial(plan.folder.log, "launcher")
        self.allocation = stack.enter_context(slurm.Allocation(plan)) if on == "slurm" else None
        is_here = self.allocation and self.allocation.is_only_this_node
        self.machines = Machines(plan, recorder) if plan.topology.remote() and not is_here else None
        if self.allocation and self.machines:
            self.allocation.start_joins(self.machines.invitation)
        self._hosts, self._has_hosts = (
            stack.enter_context(Hosts()),
            bool(plan.topology.machines.hosts),
        )
        if self.machines:
            self._hosts.start_joins(plan.topology.machines, self.machines.invitation)
        if on == "inline":
            from .inline import InlineProcesses

            self.processes: Processes = InlineProcesses(private, log)
        else:
            self.processes = Processes(private, log, slurm.SIGNALS if self.allocation else ())
        allow_open_files(self.processes.FILES_PER_AGENT * len(plan.checkpoint.specs))
        self._folder, self._on = plan.folder, on

    def offer(self, fork_server: ForkServerClient) -> None:
        """Takes over a plain fork server that was started early, or kills it if it is of no use."""
        if self._on == "local":
            self.processes.adopt("plain", fork_server)
        else:
            fork_server.kill()

    def invitation(self) -> str | None:
        """Instructions for the user, if they must start `join` themselves."""
        if self.allocation or self._has_hosts or not self.machines:
            return None
        return (
            f"Waiting for {', '.join(self.machines.names)} at {self.machines.invitation.address}. "
            f"Copy {self._folder}/invite to another machine, and run there:\n  agentctl join invite"
        )

    def failure(self) -> str | None:
        """Why the run cannot go on here. Once it has started, it can do without a host."""
        for host, reason in self._hosts.failures():
            if not (self.machines and self.machines.has_started):
                return f"the host {reason}"
            self.machines.lose_host(host, f"the host {reason}")
        return self.allocation.failure() if self.allocation else None

    def reject(self, process: Process, reason: str) -> bool:
        """Rejects the machine of a process that could not load. False if no other could join."""
        is_fixed = self.allocation or self._has_hosts
        if is_fixed or not (self.machines and isinstance(process, RemoteProcess)):
            return False
        self.machines.reject(process.machine, f"{process.name}: {reason}")
        return True

    def cpu_seconds(self) -> float:
        return self.processes.cpu_seconds() + (self.machines.cpu_seconds if self.machines else 0)
