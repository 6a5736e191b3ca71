"""Action spaces as the learners take them: some discrete choices, and some continuous numbers."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from .parts import Space, leaves, parts

MAX_ACTIONS = 15_625


class Actions:
    """One member's. If `is_joint`, all its choices are numbered as one, as Q-values need."""

    def __init__(self, space: Space, is_joint: bool = True) -> None:
        self.space, self.sizes = space, [size for leaf in leaves(space) for size in _sizes(leaf)]
        self.numbers = sum(math.prod(x.shape) for x in leaves(space) if isinstance(x, spaces.Box))
        self.count, self.is_joint = math.prod(self.sizes), is_joint
        self.heads = [self.count] if is_joint else self.sizes
        """How many choices each head of the policy has."""
        remedy = "Use `up team` with --learner mappo or ippo"
        if is_joint and self.numbers:
            raise ValueError(f"the actions are {space}, and Q-values need discrete ones. {remedy}")
        if (most := max(self.heads, default=0)) > MAX_ACTIONS:
            limit = f"{space} has {most:,} actions, and the limit is {MAX_ACTIONS:,}"
            raise ValueError(limit + (f". {remedy}" if max(self.sizes) <= MAX_ACTIONS else ""))

    def batch(self, choices: np.ndarray, numbers: np.ndarray) -> Any:
        """From [B, heads] and [B, numbers], the space's own structure with a batch in each leaf."""
        is_split = not self.is_joint or len(self.sizes) == 1
        digits = choices.T if is_split else np.unravel_index(choices[:, 0], self.sizes)
        return _build(self.space, iter(digits), iter(numbers.T))

    def native(self, choices: np.ndarray, numbers: np.ndarray) -> list[Any]:
        """The environment's own action for each game."""
        if isinstance(self.space, spaces.Discrete):
            return (choices[:, 0] + self.space.start).tolist()
        return _unbatch(self.batch(choices, numbers))


class Heads(NamedTuple):
    """One layout for the actions of a whole team, padded to fit every member.

    A network's outputs, and a mask, are `count` heads of `choices` each, then a mean for each of
    the continuous `numbers`, then their log standard deviations. An action is a whole number if the
    layout `is_simple`, and otherwise a row of floats: the choices, then the numbers. For those, -1
    and 1 stand for the bounds of their space.
    """

    count: int  # pyright: ignore[reportIncompatibleMethodOverride]
    choices: int
    numbers: int

    @classmethod
    def fitting(cls, each: list[Actions]) -> Heads:
        choices = max(max(own.heads, default=1) for own in each)
        return cls(max(len(own.heads) for own in each), choices, max(own.numbers for own in each))

    @property
    def width(self) -> int:
        return self.count * self.choices + 2 * self.numbers

    @property
    def is_simple(self) -> bool:
        return (self.count, self.numbers) == (1, 0)

    @property
    def dtype(self) -> type[np.number[Any]]:
        """The smallest that holds an action."""
        return np.int16 if self.is_simple else np.float32

    def split[Array](self, outputs: Array) -> tuple[Array, Array, Array]:
        """An array or tensor [..., width] to [..., count, choices] and twice [..., numbers]."""
        x: Any = outputs
        end = self.count * self.choices
        logits = x[..., :end].reshape(*x.shape[:-1], self.count, self.choices)
        return logits, x[..., end : end + self.numbers], x[..., end + self.numbers :]

    def join(self, choices: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Actions, from [..., count] and [..., numbers]."""
        if self.is_simple:
            return choices[..., 0]
        return np.concatenate([choices, numbers], axis=-1, dtype=np.float32)

    def apart(self, actions: Any) -> tuple[Any, Any]:
        """The reverse of `join`, for an array or a tensor. The choices may come as floats."""
        actions = actions[..., None] if self.is_simple else actions
        return actions[..., : self.count], actions[..., self.count :]

    def columns(self, own: Actions) -> np.ndarray:
        """Where in a mask that member's choices are, one head after another."""
        return np.array(
            [h * self.choices + c for h, n in enumerate(own.heads) for c in range(n)], int
        )

    def mask(self, own: Actions | None) -> np.ndarray:
        """All that a member can ever do. A head that it lacks has only its first choice."""
        mask = np.zeros(self.width, bool)
        heads, means, spreads = self.split(mask)
        heads[:, 0] = True
        if own:
            mask[self.columns(own)] = means[: own.numbers] = spreads[: own.numbers] = True
        return mask

    def first(self, mask: np.ndarray) -> np.ndarray:
        """The first allowed choices, and the middle of each range."""
        allowed, means, _ = self.split(mask)
        return self.join(allowed.argmax(axis=-1), np.zeros(means.shape))

    def random(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        allowed, means, _ = self.split(mask)
        return self.join(random_actions(allowed, rng), rng.uniform(-1, 1, means.shape))


def random_actions(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of the allowed actions, each as likely as the others: [..., A] gives [...]."""
    return (rng.random(mask.shape) + mask).argmax(axis=-1)


def _sizes(leaf: Space) -> list[int]:
    if isinstance(leaf, spaces.Discrete):
        return [int(leaf.n)]
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.ravel().tolist()
    if isinstance(leaf, spaces.MultiBinary):
        return [2] * math.prod(leaf.shape)
    if isinstance(leaf, spaces.Box):
        return []
    raise ValueError(f"the actions are {leaf}, and the learners need discrete ones or a Box")


def _build(space: Any, digits: Iterator[Any], numbers: Iterator[Any]) -> Any:
    if built := {key: _build(part, digits, numbers) for key, part in parts(space).items()}:
        return built if isinstance(space, spaces.Dict) else tuple(built.values())
    is_box = isinstance(space, spaces.Box)
    columns = list(islice(numbers if is_box else digits, math.prod(space.shape)))
    values = np.stack(columns, axis=1).reshape(-1, *space.shape)
    return (_within(space, values) if is_box else values + getattr(space, "start", 0)).astype(
        space.dtype
    )


def _within(box: spaces.Box, values: np.ndarray) -> np.ndarray:
    """A bound near the limit of the floats is taken for none."""
    low, high = box.low.astype(float), box.high.astype(float)
    is_bounded = np.maximum(-low, high) < 1e30
    start, end = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
    values = (start + (values + 1) / 2 * (end - start)).clip(low, high)
    return values if box.low.dtype.kind == "f" else values.round()


def _unbatch(batch: Any) -> list[Any]:
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in _unbatch(tuple(batch.values()))]
    return list(zip(*map(_unbatch, batch), strict=True) if isinstance(batch, tuple) else batch)
