"""Gymnasium's spaces as the learners take them: an observation is a row, an action a number."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

MAX_ACTIONS = 15_625
type Space = spaces.Space[Any]
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Observations:
    """`space` is the environment's, less the keys that hold no numbers, such as a mission."""

    def __init__(self, space: Space) -> None:
        if (numeric := _numeric(space)) is None:
            raise ValueError(f"the observations are {space}, and a network needs numbers")
        self.space, self.width = numeric, spaces.flatdim(numeric)
        self.dtype = np.uint8 if _fits_a_byte(numeric) else np.float32

    def row(self, observation: Any) -> Any:
        if isinstance(self.space, spaces.Box):  # Several times faster than `flatten`.
            return np.array(observation, self.dtype).reshape(self.width)
        return np.asarray(spaces.flatten(self.space, observation), self.dtype)


class Actions:
    """Numbers the actions of a discrete space, or of a product of such spaces, from 0."""

    def __init__(self, space: Space) -> None:
        self.space, self._sizes = space, list(_sizes(space))
        if (count := math.prod(self._sizes)) > MAX_ACTIONS:
            raise ValueError(f"{space} has {count:,} actions, and the limit is {MAX_ACTIONS:,}")
        self.count = count

    def __getitem__(self, number: int) -> Any:
        if isinstance(self.space, spaces.Discrete):
            return int(self.space.start) + number
        return _build(self.space, iter(np.unravel_index(number, self._sizes)))

    def allowed(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray:
        """By the `action_mask` of either. With none, or one that forbids all, all are allowed."""
        holder = observation if isinstance(observation, Mapping) else {}
        if (mask := holder.get("action_mask", info.get("action_mask"))) is None:
            return np.ones(self.count, bool)
        if isinstance(mask, tuple):  # One for each part of a product.
            mask = np.prod(np.meshgrid(*mask, indexing="ij"), axis=0)
        if (allowed := np.asarray(mask, bool).ravel()).size != self.count:
            raise ValueError(f"the action mask has {allowed.size} entries for {self.count} actions")
        return allowed if allowed.any() else ~allowed


def _numeric(space: Space) -> Space | None:
    if isinstance(space, spaces.Dict):
        kept = [(k, part) for k, v in space.items() if (part := _numeric(v)) is not None]
        return spaces.Dict(kept) if kept else None
    if isinstance(space, spaces.Tuple):
        parts = [part for part in map(_numeric, space) if part is not None]
        return spaces.Tuple(parts) if len(parts) == len(space) else None
    return space if isinstance(space, _NUMERIC) else None


def _fits_a_byte(space: Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_fits_a_byte, space.values() if isinstance(space, Mapping) else space))
    return not isinstance(space, spaces.Box) or space.dtype in (np.uint8, np.bool_)


def _sizes(space: Space) -> Iterator[int]:
    if isinstance(space, spaces.Discrete):
        yield int(space.n)
    elif isinstance(space, spaces.MultiDiscrete):
        yield from space.nvec.ravel().tolist()
    elif isinstance(space, spaces.MultiBinary):
        yield from [2] * math.prod(space.shape)
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, Mapping) else space:
            yield from _sizes(part)
    else:
        raise ValueError(f"the actions are {space}, and the learners need discrete ones")


def _build(space: Any, digits: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _build(part, digits) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_build(part, digits) for part in space)
    values = np.fromiter(digits, space.dtype, math.prod(space.shape)).reshape(space.shape)
    return (values + getattr(space, "start", 0))[()]
