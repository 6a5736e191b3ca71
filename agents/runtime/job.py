"""What an agent's process is started with."""

from collections.abc import Sequence
from typing import Any

from ...broker.protocol.frames import Row
from ...broker.protocol.frames.broker import Job


class AgentJob(Job, kind="agentctl.agents.runtime.process"):
    address: bytes
    """Its routing id."""
    broker: str | Row
    """A local endpoint or, on a joined machine, the `Invitation`."""
    spec: dict[str, Any]
    """A `Spec`, as JSON."""
    code: str
    """The folder that holds the bundles."""
    names: Sequence[str]
    """Of all the run's agents."""
    slot: int
    """Its place among the learners of its machine, which decides its GPU."""
    seed: int
    budget: Row
