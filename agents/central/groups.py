"""Which Agent-0 decides for which collectors."""

from ...broker.errors import BadInput
from ..agent import Agent


def groups(agent: Agent) -> dict[str, list[str]]:
    leaders, collectors = agent.peers("agent-0*"), agent.peers("collector-*")
    size, left_over = divmod(len(collectors), len(leaders))
    if left_over:
        raise BadInput(
            f"{len(collectors)} collectors do not split into {len(leaders)} equal groups. "
            "Change --groups, or --set env.collectors=N"
        )
    return {leader: collectors[i * size : (i + 1) * size] for i, leader in enumerate(leaders)}
