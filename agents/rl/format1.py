"""Bringing the built-in roles' states and messages from format 1 to today's form.

Each function takes a role after its `setup`, or a subclass of one. Those for messages leave today's
as they are, since a migrated agent cannot tell which of its mail is old.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ...envs.actions import random_actions
from ...envs.combat.game import OWN, WIN
from ...envs.spaces import CLOCK, Members
from .channel import Channel
from .tasks import Task

_OBJECT = "__state_dict__"
type Table = dict[str, Any]


def upgrade_state(role: str, agent: Any, state: Table) -> Table:
    if "losses" in state:
        state["channel"] = state.pop("losses")
        del state["delays"]
    return _STATES[role](agent, state) if role in _STATES else state


def upgrade_content(role: str, agent: Any, content: Any) -> Any:
    return (
        _CONTENTS[role](agent, content) if role in _CONTENTS and type(content) is dict else content
    )


def _views(members: Members, old: np.ndarray) -> np.ndarray:
    """The resource game had only the observation, and combat had that and then the mask."""
    size, old = members.most_numbers, np.asarray(old)
    if old.shape[-1] == members.width:
        return old.astype(np.float64) if members.dtype == np.float64 else old
    if old.shape[-1] == size:
        return np.concatenate(
            [np.ones((*old.shape[:-1], members.width - size), old.dtype), old], -1
        )
    hp, index, clock = (old[..., [OWN.index(key)]] for key in ("hp", "index", "clock"))
    return np.concatenate([hp > 0, index, clock, old[..., size:], old[..., :size]], axis=-1)


def _frames(agent: Any, old: np.ndarray) -> np.ndarray:
    """A link then counted as delivering even a message from before the episode."""
    members = agent.task.members
    views, delivered = _views(members, old[..., : -len(members)]), old[..., -len(members) :] > 0
    channel = Channel(agent.settings.links, len(members), slice(None), np.random.default_rng(0))
    return np.concatenate([views, delivered & channel.due(views[..., CLOCK])], axis=-1)


def _no_memory(frames: np.ndarray) -> np.ndarray:
    return np.zeros((len(frames), frames.shape[2], 0), np.float32)


def _moves(task: Task, old: Table) -> Table:
    reward = old.pop("reward") if "reward" in old else old["hits"] + WIN * old["won"]
    old["reward"] = np.repeat(reward[..., None], len(task.members), axis=-1)
    old["state"] = old.pop("summary")[..., : task.state_size]
    return {"valid": np.ones_like(old["ended"])} | old


def _reward_unit(agent: Any, gamma: float) -> float:
    """What the values were learnt in: that of 500 steps of random play in a user's environment."""
    from ...nets.algorithms.losses import reward_unit

    if not hasattr(agent.settings.env, "id"):
        return 1.0
    rng, one, members = np.random.default_rng(0), np.ones(1, bool), agent.task.members
    step, rewards = (game := agent.task.games(1, rng)).reset(one), []
    for _ in range(min(500, max((32 << 20) // (members.width * len(members)), 30))):
        was_truncated, step = step.truncated[0], game.step(random_actions(step.mask, rng))
        rewards.append(step.reward.mean())
        step = game.reset(one) if was_truncated or step.terminated[0] else step
    return reward_unit(np.array(rewards), gamma)


def _world(agent: Any, state: Table) -> Table:
    games = state.pop("games")[_OBJECT]
    if matches := games.get("matches"):
        state["restarted_games"] = games["restarted"]
        episodes = [[[seed, actions]] for seed, actions, _ in matches]
        games = {"episodes": episodes, "digests": [digest.hex() for *_, digest in matches]}
    agent.games.load_state_dict(games)
    state["over"] = agent.games.is_over.copy() if matches else agent.over
    agent.see(agent.games.reset(np.zeros(agent.games.games, bool)))
    state["progress"] = {state["round"]: {agent.name: [state["episodes"], state["steps"], 0.0]}}
    if "frames" in state:
        del state["memory"]
        state["views"] = _views(agent.task.members, state["views"])
        state["frames"] = [_frames(agent, frame) for frame in state["frames"]]
        state["moves"] = [_moves(agent.task, move) for move in state["moves"]]
    return state


def _player(agent: Any, state: Table) -> Table:
    return state | {"asked": {"world": state["asked"]} if state["asked"] else {}}


def _controller(agent: Any, state: Table) -> Table:
    import torch

    if asked := state["asked"]:
        state["asked"] = asked._replace(content=_to_controller(agent, asked.content))
    if agent.net.comm.raw and state["spoken"]:
        views = torch.from_numpy(_views(agent.net.senses.members, state["spoken"][0].numpy()))
        state["spoken"] = (views, views)
    talk = state["talk"].items()
    state["talk"] = {name: deque(_to_controller(agent, said) for said in own) for name, own in talk}
    return _player(agent, state)


def _to_controller(agent: Any, content: Table) -> Table:
    keys = {"view", "messages"} if agent.net.comm.raw else {"view"}
    members = agent.net.senses.members
    return content | {key: _views(members, content[key]) for key in keys & content.keys()}


def _trainer(agent: Any, state: Table) -> Table:
    learner = state["learner"][_OBJECT]
    if columns := _with_heads(learner):
        before, after = (_frames(agent, columns.pop(key)) for key in ("observation", "next"))
        columns |= {key: column[:, None] for key, column in columns.items()}
        columns["frames"] = np.concatenate([before, after[:, -1:]], axis=1)
        columns["valid"], columns["memory"] = (
            np.ones_like(columns["terminated"]),
            _no_memory(before),
        )
        columns["state"] = np.zeros((len(before), 2, agent.task.state_size), np.float32)
    if "critic" in learner:
        learner["spread"] = 0.0
    if "critic" in learner and not agent.task.state_size:  # It read eight zeros as the state.
        weight = learner["critic"]["layers.0.weight"]
        learner["critic"]["layers.0.weight"] = weight[:, :-8]
        for moments in (learner["optimiser"][key] for key in ("means", "squares")):
            moments[-len(learner["critic"])] = moments[-len(learner["critic"])][:, :-8]
    unit = _reward_unit(agent, agent.learner.settings.gamma)
    return state | {"reward_unit": unit, "evaluated_at": state["steps"]}


def _to_trainer(agent: Any, content: Table) -> Table:
    if "summary" in content:
        content = _moves(agent.task, content)
        content["info"] = {key: content.pop(key) for key in agent.task.shaping}
        content["memory"] = _no_memory(content["frames"])
    return content | {"frames": _frames(agent, content["frames"])} if "info" in content else content


def _agent_zero(agent: Any, state: Table) -> Table:
    _with_heads(learner := state["learner"][_OBJECT])
    learner["reward_unit"] = _reward_unit(agent, agent.learner.settings.gamma)
    for name, asked in state["asked"].items():
        state["asked"][name] = asked._replace(content=_to_agent_zero(agent, asked.content))
    return state | {"pending": state["pending"] and {"allowed": None} | state["pending"]}


def _to_agent_zero(agent: Any, content: Table) -> Table:
    if not isinstance(content.get("state"), np.ndarray):
        return content
    view, last = _views(agent.task.members, content.pop("state")), content.pop("last", None)
    last = view[:0] if last is None else _views(agent.task.members, last)
    return {"view": view, "last": last, "valid": np.ones(len(view), bool)} | content


def _with_heads(learner: Table) -> Table:
    """The columns of a learner's replay, in which a team's one reward now has an axis."""
    columns = learner.get("replay", {}).get("columns", {})
    if columns and columns["reward"].ndim == 1:
        columns["reward"] = columns["reward"][:, None]
    return columns


def _explorer(agent: Any, state: Table) -> Table:
    for key in ("kol", "told"):
        _to_explorer(agent, {"falls": state[key][_OBJECT]})
    _to_explorer(agent, state["between_rounds"] or {})
    return state


def _to_explorer(agent: Any, content: Table) -> Table:
    """A fall is known by its bytes, and observations of float64 were then float32."""
    if agent.task.members.dtype == np.float64 and type(content.get("falls")) is list:
        for fall in content["falls"]:
            fall |= {key: fall[key].astype(np.float64) for key in ("observation", "next")}
    return content


type Upgrade = Callable[[Any, Table], Table]
_STATES: dict[str, Upgrade] = {
    "World": _world,
    "Collector": _player,
    "Controller": _controller,
    "Trainer": _trainer,
    "AgentZero": _agent_zero,
    "Explorer": _explorer,
}
_CONTENTS: dict[str, Upgrade] = {
    "Controller": _to_controller,
    "Trainer": _to_trainer,
    "AgentZero": _to_agent_zero,
    "Explorer": _to_explorer,
}
