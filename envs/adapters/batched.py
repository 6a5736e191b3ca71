"""A user's batched environment, checked at every step."""

from collections.abc import Callable
from typing import Any, override

import numpy as np
from gymnasium import spaces

from ..api import BatchedEnv, TimeStep
from ..spaces import Members
from . import check
from .check import Mismatch
from .horizon import Horizon


class Checked(BatchedEnv):
    """Wraps a user's `BatchedEnv`. It keeps the clock, and never steps a game that has ended."""

    def __init__(
        self,
        name: str,
        env: BatchedEnv,
        horizon: Horizon,
        is_fall: Any = None,
        joint_actions: bool = True,
    ) -> None:
        """`is_fall` takes the whole batch's observation, reward, two flags and info."""
        for needed in ("games", "rng", "names", "observation_space", "action_space"):
            if not hasattr(env, needed):
                how = (
                    "Call super().__init__(games, rng)" if needed in ("games", "rng") else "Set it"
                )
                raise ValueError(f"a BatchedEnv needs the attribute {needed}. {how}")
        super().__init__(env.games, env.rng)
        self.members = Members(env.names, env.observation_space, env.action_space, joint_actions)
        self._name, self._env, self._horizon = name, env, horizon
        self._is_fall, self._clock = is_fall, np.zeros(env.games, int)
        self._has_ended = np.zeros(env.games, bool)
        self._is_idle = np.zeros(env.games, bool)
        """The caller is done with these. They play on unseen, with the first allowed actions."""
        self._first_allowed = self.members.heads.first(np.array([self.members.masks] * env.games))

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        self._is_idle &= ~which
        return self._reset(which)

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        if self._has_ended.any() and not getattr(self._env, "steps_ended_games", False):
            self._is_idle |= self._has_ended
            self._reset(self._has_ended)
        self._clock = self._clock + 1
        actions = np.where(self._is_idle, self._first_allowed.T, actions.T).T
        step = self._call(self._env.step, write(self.members, actions))
        truncated = step.truncated | self._horizon.truncates(
            self._clock, step.ended | self._has_ended
        )
        self._has_ended = self._has_ended | step.terminated | truncated
        if self._is_fall:
            fell = self._is_fall(
                step.observation, step.reward[:, 0], step.terminated, truncated, step.info
            )
            step = step._replace(info={**step.info, "fall": np.full(self.games, fell, bool)})
        return step._replace(truncated=truncated & ~step.terminated)

    @override
    def render(self) -> Any:
        return self._env.render()

    @override
    def close(self) -> None:
        self._env.close()

    @override
    def state_dict(self) -> list[Any]:
        own = [self._clock, self._has_ended, self._is_idle, self._first_allowed]
        return [self._env.state_dict(), *own]

    @override
    def load_state_dict(self, state: list[Any]) -> None:
        self._env.load_state_dict(state[0])
        self._clock, self._has_ended, self._is_idle, self._first_allowed = state[1:]

    def _reset(self, which: np.ndarray) -> TimeStep:
        self._clock, self._has_ended = self._clock * ~which, self._has_ended & ~which
        step = self._call(self._env.reset, which.copy())
        return step._replace(terminated=step.ended & False, truncated=step.ended & False)

    def _call(self, method: Callable[[Any], Any], argument: Any) -> TimeStep:
        try:
            step = read(self.members, method(argument), self.games)._replace(clock=self._clock)
        except Mismatch as error:
            raise ValueError(f"at step {self._clock.max()} of {self._name}, {error}") from None
        self._first_allowed = self.members.heads.first(step.mask)
        return step


def read(members: Members, step: Any, games: int) -> TimeStep:
    """A checked copy, with observations as rows. They may come as a batch for each member."""
    if not isinstance(step, TimeStep):
        raise Mismatch(f"reset and step must return a TimeStep, not a {type(step).__name__}")
    shape, seen = (games, len(members)), step.observation
    if not isinstance(seen, list | tuple):
        if np.shape(seen)[:2] != shape:
            raise Mismatch(f"observation has the shape {np.shape(seen)}, and must begin {shape}")
        seen = np.swapaxes(np.asarray(seen), 0, 1)
    observation = np.zeros((*shape, members.most_numbers), members.dtype)
    for m, own in enumerate(members.observations):
        rows = check.rows(own, seen[m], f"observation of {members.names[m]!r}", is_stacked=True)
        observation[:, m, : own.width] = _field(rows, (games, own.width), "observation")
    mask = _mask(members, step.mask, games)
    reward = np.asarray(step.reward)
    reward = _field(reward[:, None] if reward.ndim == 1 else reward, shape, "reward")
    state = _field(step.state, (games, np.shape(step.state)[-1]), "state")
    ends = _field(step.terminated, (games,), "terminated") > 0
    truncated = _field(step.truncated, (games,), "truncated") > 0
    alive = _field(step.alive, shape, "alive") > 0
    age = _field(step.age, shape, "age") if np.size(step.age) else ()
    info = {key: np.array(value) for key, value in step.info.items()}
    position = np.array(step.position) if np.size(step.position) else info.get("position", ())
    if is_given := np.shape(position)[:2] == shape and np.asarray(position).dtype.kind in "iuf":
        position = np.reshape(position, (*shape, -1))
    elif np.size(step.position):
        raise Mismatch(f"position has the shape {np.shape(position)}, and must begin {shape}")
    position = position if is_given else ()
    info = {k: x for k, x in info.items() if x.shape == (games,) and x.dtype.kind in "biuf"}
    step = TimeStep(observation, reward, ends, truncated, mask, alive, state, info)
    return step._replace(position=position, age=age).filled(members.most_actions)


def write(members: Members, actions: np.ndarray) -> Any:
    """One array [B, N, ...] in the members' own space, or a list if their spaces differ in form."""
    each = members.native(actions, as_batch=True)
    forms = {(own.shape, own.dtype) if type(own) is np.ndarray else None for own in each}
    return np.stack(each, axis=1) if len(forms) == 1 and None not in forms else each


def _mask(members: Members, given: Any, games: int) -> np.ndarray:
    mask = np.array([members.masks] * games)
    if given is True:
        return mask
    if not all(isinstance(space, spaces.Discrete) for _, space in members.spaces):
        raise Mismatch("mask is set, and only a batch with Discrete actions can have one")
    mask &= _field(given, mask.shape, "mask") > 0
    mask[..., 0] |= ~mask.any(axis=2)
    return mask


def count_games(observation: Any) -> int:
    first = observation[0] if isinstance(observation, list | tuple) else observation
    while isinstance(first, dict):
        first = next(iter(first.values()))
    return len(first)


def _field(value: Any, shape: tuple[int, ...], key: str) -> np.ndarray:
    """Only a single value or an axis of length 1 is spread, as other shapes may be a slip."""
    found = np.asarray(value)
    if found.size:
        sizes = zip(found.shape, shape, strict=False)
        if found.ndim not in (0, len(shape)) or any(n not in (1, wanted) for n, wanted in sizes):
            raise Mismatch(f"{key} has the shape {found.shape}, and must have {shape}")
        check.numbers([found], found.shape, key)
    return np.array(np.broadcast_to(found, shape))
