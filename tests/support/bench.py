"""One agent in the test's own process, with its mail in plain view."""

from pathlib import Path

from agentctl.agents import Budget
from agentctl.agents.runtime.context import Context
from agentctl.agents.runtime.rng import Generators
from agentctl.agents.runtime.runner import Runner
from agentctl.agents.runtime.spec import Spec
from agentctl.broker import decode
from agentctl.broker.protocol.envelopes import seal, singly, with_content
from agentctl.broker.protocol.frames.agent import Outputs
from agentctl.launch.config.options import build_topology


class Bench:
    def __init__(self, kind, name="agent", settings=None, names=(), budget=None):
        self.sent, self.reports = [], []
        context, generators = Context(name, list(names or [name])), Generators(0, name, "cpu")
        settings = kind.Settings() if settings is None else settings
        self.runner = Runner(
            kind(), settings, context, generators, "cpu", budget or Budget(), self._take
        )
        self.agent = self.runner.agent

    @classmethod
    def of_system(cls, system, name, **options):
        topology, _ = build_topology(system, **options)
        role = topology.roles()[name]
        spec = Spec(
            name=name, role=role, target=topology.agents[role].target, offered=topology.shared
        )
        kind, settings = spec.load(Path())
        return cls(kind, name, settings, topology.roles(), topology.limits)

    def start(self):
        self.runner.go(None, 0)
        self.deliver()
        return self.sent.copy()

    def deliver(self, *messages):
        """Returns what the agent sent meanwhile."""
        before, self.runner.held = len(self.sent), False
        self.runner.take_mail(list(map(seal, messages)))
        self.runner.work(60)
        self.runner.flush()
        return self.sent[before:]

    def _take(self, frame):
        if isinstance(frame, Outputs):
            self.reports += frame.outputs
            self.runner.take_receipt(self.runner._unrecorded)
        else:
            singles = [single for envelope in frame.mail for single in singly(envelope)]
            self.sent += [with_content(envelope, decode(envelope.content)) for envelope in singles]
            self.runner.take_credit(self.runner._uncredited)
