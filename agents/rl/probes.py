"""What `up` finds out about a user's environment before it starts the agents.

Each function takes a topology's tables, and returns the settings to add to them.
"""

from typing import Any

import numpy as np
import psutil

from ...broker.errors import BadInput
from ..settings import parse
from ..source.loading import trying
from .external import External
from .rivals import name_sides, opposed
from .sides import WHOLE_TEAM, Globs, split
from .tasks import Task, make_task
from .world import TeamPlay

type Tables = dict[str, Any]
_ONE_REWARD = ("qmix", "vdn")
_LONG_WAIT = 100  # Steps.
_SMALL_VIEWS = 1024  # Numbers for a game. A round costs about 3 ms, however few games it has.


def members(tables: Tables) -> Tables:
    return {"play.members": len(_task(tables).members)}


def cooperating_members(tables: Tables) -> Tables:
    task = _task(tables)
    if (rivals := _rivals(task)).any():
        raise BadInput(f"{_example(task, rivals)}, and Agent-0 needs one reward. Use `up team`")
    return {"play.members": len(task.members)}


def team(tables: Tables) -> Tables:
    before, task = _connections(), _task(tables)
    is_light = len(task.members) * task.members.width <= _SMALL_VIEWS
    found = {"play.members": len(task.members), "play.sides": _sides(task, tables)}
    if "games" not in tables.get("play", {}):
        found["play.games"] = 256 if is_light and _connections() == before else 64
    if "stagger" not in tables.get("play", {}):
        found["play.stagger"] = _stagger(task)
    for table in ("ppo", "dqn"):
        if "gamma" not in tables.get(table, {}):
            found[f"{table}.gamma"] = 0.98 if _has_rare_rewards(task) else 0.96
    return found


def _stagger(task: Task) -> int:
    """Long games that began together would show the learner one stage of them at a time."""
    longest = int(task.survey.before.clock.max()) + 1
    return longest if longest >= _LONG_WAIT else 0


def _has_rare_rewards(task: Task) -> bool:
    """Whether random play goes long with no unusual reward and no new episode.

    Only then is a far horizon worth the noise that it brings.
    """
    survey = task.survey
    is_news = (survey.rewards != np.median(survey.rewards, axis=0)).any(axis=1)
    return len(is_news) >= _LONG_WAIT * (is_news | (survey.before.clock == 0)).sum()


def _connections() -> tuple[int, int]:
    """A simulator that runs outside Python shows as a process or a socket."""
    return len((own := psutil.Process()).children()), len(own.net_connections("all"))


def _sides(task: Task, tables: Tables) -> Globs:
    names, learner = list(map(str, task.members.names)), tables.get("training", {}).get("learner")
    if given := parse(TeamPlay, {"sides": tables.get("play", {}).get("sides", {})}, "play.").sides:
        sides = split(task.members, given)
        for side in sides if learner in _ONE_REWARD else ():
            within = np.isin(np.arange(len(names)), side.rows)
            if (rivals := _rivals(task) & np.outer(within, within)).any():
                raise BadInput(f"{_example(task, rivals)}, and {learner} needs one for their side")
        return given
    if not (rivals := _rivals(task)).any():
        return {WHOLE_TEAM: ["*"]}
    if learner in _ONE_REWARD:
        raise BadInput(
            f"{_example(task, rivals)}, and {learner} needs one reward. Use --learner mappo, or "
            "give each side its own learner with --side NAME=GLOB"
        )
    if not (named := name_sides(names, rivals)):
        raise BadInput(
            f"{_example(task, rivals)}, but the sides are not clear. Name each with --side "
            f"NAME=GLOB, or keep all together with --side '{WHOLE_TEAM}=*'"
        )
    return named


def _task(tables: Tables) -> Task:
    play = tables.get("play", {})
    needed = {key: play[key] for key in ("horizon", "joint_actions", "members") if key in play}
    return make_task(parse(External, tables["env"], "env."), parse(TeamPlay, needed, "play."))


def _rivals(task: Task) -> np.ndarray:
    with trying("play the environment"):
        return opposed(task)


def _example(task: Task, rivals: np.ndarray) -> str:
    first, second = (task.members.names[row] for row in np.argwhere(rivals)[0])
    return f"in {task.name}, the rewards of {first} and {second} oppose"
