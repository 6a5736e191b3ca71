"""`--on inline`: the broker and every agent take turns in the launcher's own thread.

They keep their sockets, so clients, swaps and checkpoints work as they do with processes.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

import zmq

from ...agents import Agent
from ...agents.runtime import process as agent_process
from ...agents.runtime.closing import own_environments
from ...agents.runtime.job import AgentJob
from ...agents.runtime.rng import global_state, set_global_state
from ...agents.source.loading import place_in
from ...broker.protocol.envelopes import BROKER
from ...broker.protocol.frames.broker import BrokerJob, Job
from ...broker.server import Server
from ...broker.transport.sockets import Link, Socket, wait_for_any
from ..config.topology import MAX_AGENTS
from .failures import Interrupted
from .processes import Process, Processes


@dataclass(eq=False)
class Turn(Process):
    """The broker or an agent, run a step at a time, with the interface of a `Process`."""

    due: float = 0.0
    """When its next turn is, if no frame comes."""
    cpu_seconds: float = 0.0

    def take(self) -> None:
        began = time.thread_time()
        timeout = self.step()
        self.due = float("inf") if timeout is None else time.monotonic() + timeout
        self.cpu_seconds += time.thread_time() - began

    @override
    def usage(self) -> tuple[float, int]:
        return self.cpu_seconds, super().usage()[1]

    @override
    def signal(self, how: signal.Signals) -> None:
        if self.exit_code is None:
            self.exit_code = -how
            self.close()

    @property
    def socket(self) -> Socket:
        raise NotImplementedError

    def step(self) -> float | None:
        """Does a little work. Returns how long it can then wait, if no frame comes."""
        raise NotImplementedError

    def close(self) -> None:
        self.socket.close()


class BrokerTurn(Turn):
    def __init__(self, address: bytes, job: BrokerJob) -> None:
        super().__init__(BROKER, address, "inline", pid=os.getpid())
        self._server = Server(job)

    @property
    @override
    def socket(self) -> Socket:
        return self._server.local

    @override
    def step(self) -> float | None:
        self._server.step(0)
        return self._server.timeout()

    @override
    def close(self) -> None:
        self._server.close()


class AgentTurn(Turn):
    """Each step first installs this agent's global random state and stored modules."""

    def __init__(self, name: str, job: AgentJob, context: zmq.Context[Any]) -> None:
        super().__init__(name, job.address, "inline", pid=os.getpid())
        self._job, self._link = job, Link(str(job.broker), job.address, context=context)
        self._process: agent_process.Process | None = None
        self._failed = False

    @property
    @override
    def socket(self) -> Socket:
        return self._link

    @property
    def is_in_hook(self) -> bool:
        return bool(self._process and not self._failed and self._process.runner.doing())

    @property
    def agent(self) -> Agent | None:
        return self._process.runner.agent if self._process else None

    @override
    def step(self) -> float | None:
        if self._failed:
            self._link.receive(0)
            return None
        try:
            if self._process:
                self._process.generators.install()
                if self._process.bundle:
                    self._process.bundle.activate()
                self._process.step(0)
            else:
                self._process = agent_process.Process(self._link, self._job)
            self._process.generators.keep()
            return self._process.post()
        except Interrupted:
            self._failed = True
            raise
        except (Exception, SystemExit) as error:
            self._failed = True
            agent_process.report_failure(self._link, self._process, error)
            return None


class InlineProcesses(Processes):
    FILES_PER_AGENT = 4  # Both ends of its connection, and one or two that wake its socket.

    def __init__(self, sockets: Path, log: Callable[[], Path]) -> None:
        super().__init__(sockets, log)
        self._context: zmq.Context[Any] = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, min(self._context.get(zmq.SOCKET_LIMIT), 4 * MAX_AGENTS))
        self._turns: list[Turn] = []
        self._environments = ExitStack()
        self._callers_generators = global_state("cpu")
        self._cpu_before = time.process_time()

    @override
    def agent(self, name: str) -> Agent | None:
        living = (t for t in self._turns if isinstance(t, AgentTurn) and t.exit_code is None)
        found = (turn.agent for turn in living if turn.name == name)
        return next(found, None)

    @override
    def warm_up(self, kind: str) -> None:
        import torch  # noqa: F401  It must be there before its generator is seeded.

    @override
    def start(self, process: Process, job: Job, log: Path) -> Process:
        if isinstance(job, BrokerJob):
            turn = BrokerTurn(process.address, job)
        else:
            turn = AgentTurn(process.name, AgentJob.read(job), self._context)
        self._turns.append(turn)
        return turn

    @override
    def wait(self, sockets: Sequence[Socket], timeout: float) -> None:
        """Runs the broker and the agents until one of the sockets can be read."""
        own_environments(self._environments)
        deadline = time.monotonic() + timeout
        turns = self._turns = [turn for turn in self._turns if turn.exit_code is None]
        while True:
            due = min([deadline, *(turn.due for turn in turns)])
            watched = [*sockets, *(turn.socket for turn in turns)]
            ready = set(wait_for_any(watched, due - time.monotonic()))
            for turn in turns:
                if turn.socket in ready or turn.due <= time.monotonic():
                    turn.take()
            if any(socket in ready for socket in sockets) or time.monotonic() >= deadline:
                return

    @override
    def interrupt_hook(self) -> None:
        for turn in self._turns:
            if isinstance(turn, AgentTurn) and turn.is_in_hook:
                raise Interrupted(f"{turn.name} was interrupted at {place_in(sys._getframe())}")

    @override
    def end_all(self, seconds: float) -> None:
        for turn in self._turns:
            turn.kill()

    @override
    def close(self) -> None:
        self.end_all(0)
        self._context.destroy(linger=0)
        self._environments.close()
        set_global_state(self._callers_generators, "cpu")

    @override
    def cpu_seconds(self) -> float:
        return time.process_time() - self._cpu_before
