"""Gymnasium's spaces as the learners take them: an observation is a row, an action a number."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

if TYPE_CHECKING:
    from .api import TimeStep

MAX_ACTIONS = 15_625
MAX_MEMBERS = 255  # A view may be bytes.
ALIVE, INDEX, CLOCK, MASK = range(4)
type Space = spaces.Space[Any]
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


class Actions:
    """Numbers the actions of a discrete space, or of a product of such spaces, from 0."""

    def __init__(self, space: Space) -> None:
        self.space, self.sizes = space, [size for leaf in leaves(space) for size in _sizes(leaf)]
        if (count := math.prod(self.sizes)) > MAX_ACTIONS:
            raise ValueError(f"{space} has {count:,} actions, and the limit is {MAX_ACTIONS:,}")
        self.count = count

    def native(self, numbers: np.ndarray) -> list[Any]:
        """The environment's own action for each number."""
        if isinstance(self.space, spaces.Discrete):
            return (numbers + self.space.start).tolist()
        digits = np.transpose(np.unravel_index(numbers, self.sizes))
        return [_build(self.space, iter(row)) for row in digits]


class Members:
    """The members of a game, whose spaces may differ, and one form of view for them all.

    A view is a row: whether the member is alive, its index, the clock, its action mask and its
    observation. The last two are padded with zeros to the longest in the team.
    """

    def __init__(
        self, names: Sequence[Any], observed: Space | list[Space], acted: Space | list[Space]
    ) -> None:
        self.names = list(names)
        if not 0 < len(self) <= MAX_MEMBERS:
            raise ValueError(f"a team has 1 to {MAX_MEMBERS} agents, not {len(self)}")
        each = [own if isinstance(own, list) else [own] * len(self) for own in (observed, acted)]
        if any(len(own) != len(self) for own in each):
            raise ValueError(f"a list of spaces needs one for each of the {len(self)} names")
        self.observations, self.actions = [*map(Observations, each[0])], [*map(Actions, each[1])]
        pairs = zip(self.observations, self.actions, strict=True)
        self.spaces = [(observations.space, actions.space) for observations, actions in pairs]
        self.most_actions = max(actions.count for actions in self.actions)
        self.most_numbers = max(own.width for own in self.observations)
        self.dtype = np.result_type(*(own.dtype for own in self.observations))
        self.width = MASK + self.most_actions + self.most_numbers

    def __len__(self) -> int:
        return len(self.names)

    def views(self, step: TimeStep) -> np.ndarray:
        """[N, B, width]"""
        dtype, start = step.observation.dtype, MASK + self.most_actions
        views = np.empty((len(self), len(step.clock), self.width), dtype)
        views[..., ALIVE], views[..., INDEX] = step.alive.T, np.arange(len(self))[:, None]
        views[..., CLOCK] = np.minimum(step.clock, 127 if dtype == np.int8 else 255)
        views[..., MASK:start] = step.mask.swapaxes(0, 1)
        views[..., start:] = step.observation.swapaxes(0, 1)
        return views

    def observed(self, view: Any, member: int = 0) -> Any:
        start = MASK + self.most_actions
        return view[..., start : start + self.observations[member].width]

    def allowed(self, view: Any) -> Any:
        return view[..., MASK : MASK + self.most_actions] > 0


def parts(space: Space) -> dict[Any, Space]:
    """Of a `Dict` or a `Tuple`, by key or place. Any other space has none."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def leaves(space: Space) -> list[Space]:
    return [leaf for part in parts(space).values() for leaf in leaves(part)] or [space]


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


def _sizes(leaf: Space) -> list[int]:
    if isinstance(leaf, spaces.Discrete):
        return [int(leaf.n)]
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.ravel().tolist()
    if isinstance(leaf, spaces.MultiBinary):
        return [2] * math.prod(leaf.shape)
    raise ValueError(f"the actions are {leaf}, and the learners need discrete ones")


def _build(space: Any, digits: Iterator[Any]) -> Any:
    if built := {key: _build(part, digits) for key, part in parts(space).items()}:
        return built if isinstance(space, spaces.Dict) else tuple(built.values())
    values = np.fromiter(digits, space.dtype, math.prod(space.shape)).reshape(space.shape)
    return (values + getattr(space, "start", 0))[()]
