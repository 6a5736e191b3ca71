"""What a role needs to know of its game, behind one class. Torch loads only with a network."""

from typing import Any

from ....envs import border, combat, resource
from ....envs.junction import Rules as JunctionRules
from ..external import External
from .base import Task
from .built_in import BorderTask, CombatTask, ResourceTask
from .external import open_external
from .junction import JunctionTask

__all__ = ["Task", "make_task"]

_BUILT_IN = {border.Rules: BorderTask, combat.Rules: CombatTask, resource.Rules: ResourceTask}
_BUILT_IN |= {JunctionRules: JunctionTask}


def make_task(env: Any, play: Any, fall: str | None = None) -> Task:
    """From a role's settings. A lone learner gives its rule for a `fall`."""
    if isinstance(env, External):
        return open_external(env, play, fall)
    return _BUILT_IN[type(env)](env)
