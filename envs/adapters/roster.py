"""The members of a PettingZoo team, whose spaces may differ, and one form of view for them all."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..spaces import Actions, Observations

ALIVE, INDEX, CLOCK, MASK = range(4)
MAX_MEMBERS = 255  # A view may be bytes.


class Roster:
    """A view holds whether the member is there, its index, the clock, its action mask and its
    observation. The last two are padded with zeros to the longest in the team."""

    def __init__(self, env: Any) -> None:
        self.names: list[Any] = list(env.possible_agents)
        if not 0 < len(self.names) <= MAX_MEMBERS:
            raise ValueError(f"a team has 1 to {MAX_MEMBERS} agents, not {len(self.names)}")
        self.observations = [Observations(env.observation_space(name)) for name in self.names]
        self.actions = [Actions(env.action_space(name)) for name in self.names]
        pairs = zip(self.observations, self.actions, strict=True)
        self.spaces = [(observations.space, actions.space) for observations, actions in pairs]
        self.most_actions = max(actions.count for actions in self.actions)
        self.start = MASK + self.most_actions
        """Where the observation begins."""
        self.width = self.start + max(own.width for own in self.observations)
        self.dtype = np.result_type(*(own.dtype for own in self.observations))

    def views(self, seen: Mapping[Any, Any], infos: Mapping[Any, Any], clock: int) -> np.ndarray:
        """[members, width]. One that is not in `seen` has left, and may only take action 0."""
        views = np.zeros((len(self.names), self.width), self.dtype)
        views[:, INDEX], views[:, CLOCK], views[:, MASK] = range(len(views)), min(clock, 255), 1
        members = zip(views, self.names, self.observations, self.actions, strict=True)
        for view, name, observations, actions in members:
            if name in seen:
                view[ALIVE] = 1
                view[MASK : MASK + actions.count] = actions.allowed(seen[name], infos.get(name, {}))
                view[self.start : self.start + observations.width] = observations.row(seen[name])
        return views

    def orders(self, numbers: list[int], present: Any) -> dict[Any, Any]:
        """The environment's own actions, for the members in `present`."""
        members = zip(self.names, self.actions, numbers, strict=True)
        return {name: actions[number] for name, actions, number in members if name in present}

    def observed(self, view: Any, member: int) -> Any:
        return view[..., self.start : self.start + self.observations[member].width]

    def allowed(self, view: Any) -> Any:
        return view[..., MASK : self.start] > 0
