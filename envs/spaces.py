"""A team's spaces as the learners take them: each member's observation is a row."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import spaces

from .actions import Actions, Heads
from .parts import Space, leaves, parts

if TYPE_CHECKING:
    from .api import TimeStep

MAX_MEMBERS = 255  # A view may be bytes.
ALIVE, INDEX, CLOCK, MASK = range(4)
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Observations:
    """`space` is the environment's, less the keys that hold no numbers, such as a mission.

    A row has the `width` numbers that Gymnasium's `flatten` gives.
    """

    def __init__(self, space: Space) -> None:
        if not isinstance(space, spaces.Space):
            kind = f"{type(space).__module__}.{type(space).__name__}"
            raise ValueError(
                f"its observation space is a {kind}, and not Gymnasium's. "
                "Wrap an environment for the old Gym with shimmy"
            )
        if (numeric := _numeric(space)) is None:
            raise ValueError(f"the observations are {space}, and a network needs numbers")
        self.space, self.width, self.dtype = numeric, spaces.flatdim(numeric), row_type(numeric)


class Members:
    """The members of a game, whose spaces may differ, and one form of view for them all.

    A view is a row: whether the member is alive, its index, the clock, its action mask and its
    observation. The last two are padded with zeros to the longest in the team.
    """

    def __init__(
        self,
        names: Sequence[Any],
        observed: Space | list[Space],
        acted: Space | list[Space],
        joint_actions: bool = True,
    ) -> None:
        self.names = list(names)
        if not 0 < len(self) <= MAX_MEMBERS:
            raise ValueError(f"a team has 1 to {MAX_MEMBERS} agents, not {len(self)}")
        each = [own if isinstance(own, list) else [own] * len(self) for own in (observed, acted)]
        if any(len(own) != len(self) for own in each):
            raise ValueError(f"a list of spaces needs one for each of the {len(self)} names")
        self.observations = [*map(Observations, each[0])]
        self.actions = [Actions(space, joint_actions) for space in each[1]]
        pairs = zip(self.observations, self.actions, strict=True)
        self.spaces = [(observations.space, actions.space) for observations, actions in pairs]
        self.heads = Heads.fitting(self.actions)
        self.most_actions = self.heads.width
        self.masks = [self.heads.mask(own) for own in self.actions]
        self.most_numbers = max(own.width for own in self.observations)
        self.dtype = np.result_type(*(own.dtype for own in self.observations))
        self.width = MASK + self.most_actions + self.most_numbers

    def __len__(self) -> int:
        return len(self.names)

    def part(self, rows: Sequence[int]) -> Self:
        """Only those members, with the views that they have in the whole team."""
        part = copy.copy(self)
        for name in ("names", "observations", "actions", "spaces", "masks"):
            setattr(part, name, [getattr(self, name)[row] for row in rows])
        return part

    def native(self, actions: np.ndarray, as_batch: bool = False) -> list[Any]:
        """For each member, its own actions in all the games. `actions` is [B, N, ...]."""
        choices, numbers = self.heads.apart(actions.swapaxes(0, 1))
        each = zip(self.actions, choices.astype(int, copy=False), numbers, strict=True)
        return [(own.batch if as_batch else own.native)(*rest) for own, *rest in each]

    def views(self, step: TimeStep) -> np.ndarray:
        """[N, B, width]"""
        dtype, start = step.observation.dtype, MASK + self.most_actions
        views = np.empty((len(self), len(step.clock), self.width), dtype)
        views[..., ALIVE], views[..., INDEX] = step.alive.T, np.arange(len(self))[:, None]
        clock = step.age.T if step.age.shape[1] else step.clock
        views[..., CLOCK] = np.minimum(clock, 127 if dtype == np.int8 else 255)
        views[..., MASK:start] = step.mask.swapaxes(0, 1)
        views[..., start:] = step.observation.swapaxes(0, 1)
        return views

    def observed(self, view: Any, member: int = 0) -> Any:
        start = MASK + self.most_actions
        return view[..., start : start + self.observations[member].width]

    def allowed(self, view: Any) -> Any:
        return view[..., MASK : MASK + self.most_actions] > 0


def row_type(space: Space) -> np.dtype[Any]:
    """The smallest of bytes, float32 and float64 that holds all of its values."""

    def needed(box: spaces.Box) -> Any:
        if box.dtype in (np.uint8, np.bool_):
            return np.uint8
        largest = max(-float(box.low.min(initial=0)), float(box.high.max(initial=0)))
        is_huge = box.low.dtype.kind in "iu" and largest > 2**24
        return np.float64 if is_huge or box.dtype == np.float64 else np.float32

    boxes = [leaf for leaf in leaves(space) if isinstance(leaf, spaces.Box)]
    return np.result_type(np.uint8, *map(needed, boxes))


def _numeric(space: Space) -> Space | None:
    kept = [(key, own) for key, part in parts(space).items() if (own := _numeric(part)) is not None]
    if isinstance(space, spaces.Dict):
        return spaces.Dict(kept) if kept else None
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(own for _, own in kept) if len(kept) == len(space) else None
    return space if isinstance(space, _NUMERIC) else None
