"""What every environment is to the learners. Shapes: B games, N members, A actions."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from .parts import Space
from .spaces import Members

TRAINING_SEEDS, EVALUATION_SEEDS = (2**30, 2**31), (0, 2**30)


class TimeStep(NamedTuple):
    """Every game of a batch at one moment. A single value stands for all games and members."""

    observation: Any
    """[B, N, ...]"""
    reward: Any = 0.0
    """[B, N], for the step that led here."""
    terminated: Any = False
    """[B]: the game is over, and nothing more could be earned."""
    truncated: Any = False
    """[B]: the game was stopped short, so its last observation still has a value."""
    mask: Any = True
    """[B, N, A]: the actions that are allowed."""
    alive: Any = True
    """[B, N]: who is in the game. The others neither talk nor learn."""
    state: Any = ()
    """[B, S]: the whole game, for a critic. No member sees it."""
    info: Mapping[str, np.ndarray] = {}
    """Numbers or flags, each [B, ...]. NaN marks a game that has no such entry."""
    clock: Any = 0
    """[B]: the steps since the episode began."""
    position: Any = ()
    """[B, N, P]: where each member stands, for links with a range."""
    age: Any = ()
    """[B, N]: the steps since each member came, if one can follow another within a game. Then
    each has an episode of its own, for its memory and its return."""

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    def filled(self, actions: int) -> Self:
        """With an array of its full shape in place of each single value."""
        shape = games, _ = self.observation.shape[:2]
        return type(self)(
            self.observation,
            _full(self.reward, shape, float),
            _full(self.terminated, (games,), bool),
            _full(self.truncated, (games,), bool),
            _full(self.mask, (*shape, actions), bool),
            _full(self.alive, shape, bool),
            _full(self.state, (games, np.shape(self.state)[-1]), np.float32),
            self.info,
            _full(self.clock, (games,), int),
            _full(self.position, (*shape, np.shape(self.position)[-1]), np.float32),
            _full(self.age, (games, np.shape(self.age)[-1]), int),
        )

    def take(self, games: np.ndarray) -> Self:
        info = {key: value[games] for key, value in self.info.items()}
        fields: list[Any] = list(self)
        return self._make(info if field is self.info else field[games] for field in fields)


class BatchedEnv:
    """B games that are stepped together.

    No game begins again by itself. The step that ends one shows its last observation, and the
    next episode begins when the caller resets it. Until then the caller ignores what it shows.
    """

    names: Sequence[Any]
    """Of the N members. A lone learner has one."""
    observation_space: Space | list[Space]
    action_space: Space | list[Space]
    """Each is one space for all members, or a list with one for each."""

    def __init__(self, games: int, rng: np.random.Generator) -> None:
        """Draw all luck from `rng`, and a seed gives the same games."""
        self.games, self.rng = games, rng

    @cached_property
    def members(self) -> Members:
        return Members(self.names, self.observation_space, self.action_space)

    def reset(self, which: np.ndarray) -> TimeStep:
        """Begins an episode in the games where `which` [B] is true. Shows all the games."""
        raise NotImplementedError(f"{type(self).__name__} needs a method reset(which)")

    def step(self, actions: np.ndarray) -> TimeStep:
        """Takes each member's action, [B, N, ...]."""
        raise NotImplementedError(f"{type(self).__name__} needs a method step(actions)")

    def render(self) -> Any:
        """The first game, as pixels [row, col, rgb] or as a `Scene`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method render()")

    def close(self) -> None:
        """Runs when the games are no longer needed."""

    def state_dict(self) -> Any:
        """The games in progress: all attributes but the spaces and `rng`, which is the caller's."""
        fixed = ("rng", "members", "observation_space", "action_space")
        return {
            name: value
            for name, value in vars(self).items()
            if name not in fixed and not isinstance(value, spaces.Space)
        }

    def load_state_dict(self, state: Any) -> None:
        vars(self).update(state)

    def lost_games(self) -> np.ndarray:
        """[B]: those that `load_state_dict` could not bring back, and that need a reset."""
        return np.zeros(self.games, bool)


def _full(value: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    is_full = type(value) is np.ndarray and value.shape == shape and value.dtype == dtype
    return value if is_full else np.full(shape, value, dtype)
