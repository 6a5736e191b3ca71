"""Users' environments as tasks: those that play one game at a time, and batched ones."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, override

import numpy as np
from gymnasium import spaces

from ....broker.errors import BadInput
from ....envs.adapters import batched, results
from ....envs.adapters.horizon import Horizon
from ....envs.adapters.instances import Instances
from ....envs.adapters.interfaces import Single
from ....envs.adapters.state import find_state
from ....envs.api import EVALUATION_SEEDS, TRAINING_SEEDS, BatchedEnv, TimeStep
from ...runtime.closing import close_at_end
from ...source.loading import trying
from ..external import TURN_BASED, External
from .base import Task
from .falls import read_rule
from .survey import Survey


def open_external(env: External, play: Any, fall: str | None) -> Task:
    make, is_batched = env.maker()
    with trying(f"use {env.id}"):
        task = (BatchedTask if is_batched else PooledTask)(env.id, make, play, fall)
    task.has_falls, count = fall is not None, len(task.members)
    if task.has_falls and (count > 1 or not task.is_single):
        raise BadInput(f"{env.id} has several agents: use `up central` or `up team`")
    if getattr(play, "members", None) not in (None, count):
        raise BadInput(
            f"{env.id} has {count} agents, and this run has {play.members} (play.members)"
        )
    return task


class PooledTask(Task):
    cheap_batch = 4

    def __init__(self, name: str, make: Callable[..., Any], play: Any, fall: str | None) -> None:
        self._make, self.fall_rule = make, read_rule(fall) if fall else None
        first = _first_instance(name, make)
        self._horizon = Horizon(name, first, play.horizon)
        self._joint_actions = getattr(play, "joint_actions", True)
        self._instances = self._keep(name, make, first)
        self._interface = self._instances.interface
        super().__init__(name, self._interface.members)
        self.notices, self.evaluation_batch = self._horizon.notices, min(play.games, 32)
        self.is_single = type(self._interface) is Single
        self.threshold = getattr(getattr(first, "spec", None), "reward_threshold", None)
        if getattr(play, "global_state", False):
            self._interface.state_shape, complaint = find_state(first, self._interface)
            self.state_size = math.prod(self._interface.state_shape)
            if complaint:
                self.notices.append(f"state() of {name} {complaint}, so the observations are read")

    @override
    def games(
        self, count: int, rng: np.random.Generator, seeds: tuple[int, int] = TRAINING_SEEDS
    ) -> BatchedEnv:
        return self._instances.pool(count, rng, seeds)

    @override
    def most_at_once(self, count: int) -> int:
        with trying("play the environment"):
            return 1 if self._instances.traits.is_alone else count

    @override
    def release(self) -> None:
        if self.most_at_once(2) == 1:
            self._instances.close()

    @override
    def change_luck(self, games: Any, luck: np.random.Generator) -> None:
        getattr(games.envs[0], "unwrapped", games.envs[0]).np_random = luck

    @cached_property
    @override
    def survey(self) -> Survey:
        found, traits = super().survey, self._instances.traits
        if found.before.clock[1:].all():  # Its games are long, so fewer of them must do.
            self.evaluation_batch = min(self.evaluation_batch, 8)
        if traits.is_alone:
            self.notices.append(
                f"{self.name} allows one instance in a process, so its games are played one at a "
                f"time{'' if self.has_falls else ' in each world. For more, give --worlds N'}"
            )
        if not traits.is_repeatable:
            self.notices.append(
                f"{self.name} does not repeat a game from its seed, so a run that is resumed, "
                "swapped or recovered will end with other weights"
            )
        for member, own in enumerate(self.members.observations):
            bounds: Any = spaces.flatten_space(own.space)
            rows = found.before.observation[found.before.alive[:, member], member, : own.width]
            if (outside := (rows < bounds.low) | (rows > bounds.high)).any():
                self.notices.append(
                    f"{self._interface.key('observation', member)} of {self.name} held "
                    f"{rows[outside][0]:.6g}, beyond the bounds of its space. It is used as it is"
                )
                break
        return found

    @override
    def read(self, observation: Any, infos: Any) -> TimeStep:
        step = results.blank(self._interface, 1)
        shown, rows = [self._interface.split(observation, infos)], np.zeros(1, int)
        results.read(self._interface, shown, step, rows)
        return step._replace(position=results.positions(shown, step.position, rows))

    @override
    def write(self, actions: np.ndarray, observation: Any) -> Any:
        return self._interface.join([own[0] for own in self.members.native(actions)], observation)

    @override
    def game_to_show(self, rng: np.random.Generator) -> BatchedEnv:
        self.release()
        make = partial(self._make, render_mode="rgb_array")
        try:
            first = make()
        except BadInput as error:
            raise BadInput(f"to be watched, it must take render_mode=rgb_array: {error}") from None
        self._instances, traits = self._keep(self.name, make, first), self._instances.traits
        self._instances.traits = traits
        return self.games(1, rng, EVALUATION_SEEDS)

    def _keep(self, name: str, make: Callable[[], Any], first: Any) -> Instances:
        try:
            instances = Instances(
                name, make, first, self._horizon, self.fall_rule, self._joint_actions
            )
        except Exception:
            close_at_end(first)
            raise
        close_at_end(instances)
        return instances


class BatchedTask(Task):
    is_single = True

    def __init__(self, name: str, make: Callable[..., Any], play: Any, fall: str | None) -> None:
        if fall and ":" in fall:
            raise BadInput(f'{name} is batched, so mark its falls in info["fall"]')
        self._make, self.fall_rule = make, read_rule(fall) if fall else None
        env = make(1, np.random.default_rng(0))
        self._horizon = Horizon(name, env, play.horizon)
        joint_actions = getattr(play, "joint_actions", True)
        self._check = partial(
            batched.Checked, name, horizon=self._horizon, joint_actions=joint_actions
        )
        self._latest: BatchedEnv | None = self._check(env)
        close_at_end(self)
        super().__init__(name, self._latest.members)
        self._native = getattr(env, "join", lambda actions: actions)
        self.notices, self.evaluation_batch = self._horizon.notices, play.games
        self.notices += getattr(env, "notices", ())
        self.state_size = self._latest.reset(np.ones(1, bool)).state.shape[1]

    @override
    def games(self, count: int, rng: np.random.Generator, seeds: Any = None) -> BatchedEnv:
        self.close()
        self._latest = self._check(self._make(count, rng), is_fall=self.fall_rule)
        return self._latest

    def close(self) -> None:
        if latest := self._latest:
            self._latest = None
            latest.close()

    @override
    def release(self) -> None:
        self.close()

    @override
    def read(self, observation: Any, infos: Any) -> TimeStep:
        step = observation if isinstance(observation, TimeStep) else TimeStep(observation)
        return batched.read(self.members, step, batched.count_games(step.observation))

    @override
    def write(self, actions: np.ndarray, observation: Any) -> Any:
        return self._native(batched.write(self.members, actions))


def _first_instance(name: str, make: Callable[[], Any]) -> Any:
    try:
        env = make()
    except BadInput as error:
        if Instances.are_open(name):
            raise BadInput(f"{error}. If it allows one instance, give --on local") from None
        raise
    if hasattr(env, "agent_iter"):
        raise BadInput(f"{name} {TURN_BASED}")
    if not hasattr(env, "possible_agents") and not hasattr(env, "action_space"):
        wanted = "a Gymnasium environment, a PettingZoo parallel one, or a class of BatchedEnv"
        raise BadInput(f"{name} gave a {type(env).__name__}, not {wanted}")
    return env
