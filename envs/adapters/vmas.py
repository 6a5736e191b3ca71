"""A VMAS scenario (Bettini et al., 2022), whose games are stepped as one batch."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

import numpy as np
import torch
from gymnasium import spaces

from ..api import BatchedEnv, TimeStep

MAX_STEPS = 100  # BenchMARL's for most scenarios.
_NO_LIMIT = (
    f"A VMAS scenario has no limit of its own, so its horizon is {MAX_STEPS} steps. "
    "Choose another with --set env.max_steps=N"
)
_OURS = {"num_envs", "seed", "terminated_truncated", "dict_spaces", "wrapper", "device"}


class Vmas(BatchedEnv):
    steps_ended_games = True

    def __init__(
        self, games: int, rng: np.random.Generator, scenario: Any, **keywords: Any
    ) -> None:
        super().__init__(games, rng)
        if ours := sorted(_OURS & keywords.keys()):
            raise ValueError(f"env.{ours[0]} is chosen by agentctl, so leave it out")
        vmas = importlib.import_module("vmas")
        # All instances draw from one shared state, which each of ours swaps for its own.
        self._shared = vmas.simulator.environment.Environment.vmas_random_state
        self._own = list(self._shared)
        self.notices = [] if "max_steps" in keywords else [_NO_LIMIT]
        keywords = {"continuous_actions": False, "max_steps": MAX_STEPS} | keywords
        scenario = scenario() if isinstance(scenario, type) else scenario
        with self._own_luck():
            self.env = env = vmas.make_env(
                scenario, games, seed=self._seed(), terminated_truncated=True, **keywords
            )
        self.max_steps = env.max_steps
        self.names = [agent.name for agent in env.agents]
        self.observation_space = list(map(_convert, env.observation_space))
        self.action_space = list(map(_convert, env.action_space))

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        with self._own_luck():
            self.env.seed(self._seed())
            # Some scenarios draw one start for a whole batch, which would then be a single game.
            if which.all() and (_differ(seen := self.env.reset()) or self.games == 1):
                return self._placed(TimeStep(seen))
            for index in np.flatnonzero(which).tolist():
                self.env.reset_at(index, return_observations=False)
            return self._placed(TimeStep(self.env.get_from_scenario(True, False, False, False)[0]))

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        with self._own_luck():
            seen, rewards, ends, truncated, infos = self.env.step(self.join(actions))
        keys = {key for own in infos for key, x in own.items() if _is_number(x, self.games)}
        info: dict[str, Any] = {
            key: np.mean([own[key].ravel().numpy() for own in infos if key in own], axis=0)
            for key in sorted(keys)
        }
        return self._placed(TimeStep(seen, torch.stack(rewards, 1), ends, truncated, info=info))

    @staticmethod
    def join(actions: Any) -> list[torch.Tensor]:
        each = actions if isinstance(actions, list) else actions.swapaxes(0, 1)
        return [torch.tensor(own).reshape(len(own), -1) for own in each]

    @override
    def render(self) -> Any:
        return self.env.render(mode="rgb_array")

    @override
    def state_dict(self) -> dict[str, Any]:
        """Every tensor and number in the simulator, by the keys that lead to it."""
        values = {path: holder[path[-1]] for path, holder in _slots(self.env, (), set())}
        values = {p: v for p, v in values.items() if isinstance(v, torch.Tensor | int | float)}
        return {"values": values, "luck": self._own}

    @override
    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._own = state["luck"]
        for (*path, last), value in state["values"].items():
            holder = _contents(self.env)
            for key in path:
                holder = _contents(holder[key])
            holder[last] = value

    def _placed(self, step: TimeStep) -> TimeStep:
        return step._replace(position=np.stack([own.state.pos for own in self.env.agents], axis=1))

    def _seed(self) -> int:
        return int(self.rng.integers(2**32))

    @contextmanager
    def _own_luck(self) -> Iterator[None]:
        self._shared[:] = self._own
        yield
        self._own = list(self._shared)


def _slots(value: Any, path: tuple[Any, ...], seen: set[int]) -> Iterator[tuple[Any, Any]]:
    if id(value) in seen or (holder := _contents(value)) is None:
        return
    seen.add(id(value))
    for key, inner in enumerate(holder) if isinstance(holder, list) else holder.items():
        if isinstance(key, str | int) and key not in (
            "viewer",
            "observation_space",
            "action_space",
        ):
            yield (*path, key), holder
            yield from _slots(inner, (*path, key), seen)


def _contents(value: Any) -> Any:
    if isinstance(value, list | dict):
        return value
    is_simulated = any(base.__module__.startswith("vmas.") for base in type(value).__mro__)
    return (
        getattr(value, "__dict__", None) if is_simulated and not hasattr(value, "_value_") else None
    )


def _differ(seen: Any) -> bool:
    if isinstance(seen, torch.Tensor):
        return bool((seen != seen[:1]).any())
    return any(map(_differ, seen.values() if isinstance(seen, dict) else seen))


def _is_number(value: Any, games: int) -> bool:
    return isinstance(value, torch.Tensor) and value.numel() == games


def _convert(space: Any) -> spaces.Space[Any]:
    """VMAS has the spaces of the old Gym."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _convert(part) for key, part in space.spaces.items()})
    if hasattr(space, "low"):
        return spaces.Box(space.low, space.high, dtype=space.dtype)
    return spaces.MultiDiscrete(space.nvec) if hasattr(space, "nvec") else spaces.Discrete(space.n)
