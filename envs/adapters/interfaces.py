"""The three ways in which one game is reset and stepped, brought to one form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, override

from gymnasium import spaces

from ..spaces import Members
from .check import SEQUENCES, Mismatch, flag, unpack

_RESET = ("observation", "info")
_STEP = ("observation", "reward", "terminated", "truncated", "info")
type FallRule = Callable[[Any, float, bool, bool, Mapping[str, Any]], bool]
"""It takes what `step` returns."""


class Result(NamedTuple):
    """Each sequence has an entry for each member. One who is not there has no observation."""

    observations: Sequence[Any]
    infos: Sequence[Mapping[str, Any]]
    rewards: Sequence[Any] = ()
    terminated: bool = False
    truncated: bool = False


class Single:
    """A Gymnasium environment, as a team of one. `is_fall` decides `info["fall"]`."""

    def __init__(self, env: Any, is_fall: FallRule | None, joint_actions: bool) -> None:
        self.members, self._is_fall = Members(*self._spaces(env), joint_actions), is_fall
        self._count = len(self.members)
        self.state_shape: tuple[int, ...] = (0,)
        """That of `env.state()`, once it has been found to be worth reading."""

    def reset(self, env: Any, seed: int) -> Result:
        return self.split(*unpack(env.reset(seed=seed), "reset", *_RESET))

    def step(self, env: Any, actions: Sequence[Any]) -> Result:
        seen, reward, ends, truncated, info = result = unpack(env.step(actions[0]), "step", *_STEP)
        info = {**info, "fall": bool(self._is_fall(*result))} if self._is_fall else info
        return Result(
            [seen], [info], [reward], flag(ends, "terminated"), flag(truncated, "truncated")
        )

    def split(self, observation: Any, info: Any) -> Result:
        """From the environment's own observation and info."""
        return Result([observation], [info or {}])

    def join(self, actions: Sequence[Any], observation: Any) -> Any:
        """To the environment's own action."""
        return actions[0]

    def key(self, name: str, member: int) -> str:
        """How the environment's author would write that member's part of what it returns."""
        return name

    def _spaces(self, env: Any) -> tuple[list[Any], Any, Any]:
        """The members' names, observation spaces and action spaces."""
        return ["agent"], env.observation_space, env.action_space


class Tuples(Single):
    """A Gymnasium environment with a tuple of spaces and a list of rewards, one for each member."""

    @staticmethod
    def fits(env: Any) -> bool:
        """A lone agent may have tuples too, so `n_agents` or the reward of one step decides."""
        observed, acted = env.observation_space, env.action_space
        is_tuple = all(isinstance(space, spaces.Tuple | list) for space in (observed, acted))
        if not is_tuple or len(observed) != len(acted):
            return False
        if getattr(getattr(env, "unwrapped", env), "n_agents", None) == len(acted):
            return True
        env.reset(seed=0)
        try:
            return len(env.step(tuple(space.sample() for space in acted))[1]) == len(acted) > 1
        except Exception:  # One reward has no length, and a lone agent's mask may forbid the step.
            return False

    @override
    def step(self, env: Any, actions: Sequence[Any]) -> Result:
        seen, reward, ends, truncated, info = unpack(env.step(tuple(actions)), "step", *_STEP)
        observations, infos = self._all_seen(seen), self._infos(info)
        rewards = self._each(reward, "reward")
        if type(ends) is type(truncated) is bool:
            return Result(observations, infos, rewards, ends, truncated)
        ends = [flag(own, "terminated") for own in self._each(ends, "terminated")]
        truncated = [flag(own, "truncated") for own in self._each(truncated, "truncated")]
        staying = [None if end else own for own, end in zip(observations, ends, strict=True)]
        is_over = all(map(max, ends, truncated, strict=True))
        return Result(staying, infos, rewards, all(ends), is_over)

    @override
    def split(self, observation: Any, info: Any) -> Result:
        return Result(self._all_seen(observation), self._infos(info))

    @override
    def join(self, actions: Sequence[Any], observation: Any) -> Any:
        return tuple(actions)

    @override
    def key(self, name: str, member: int) -> str:
        return f"{name}[{member}]"

    @override
    def _spaces(self, env: Any) -> tuple[list[Any], Any, Any]:
        names = [f"agent_{index}" for index in range(len(env.action_space))]
        return names, list(env.observation_space), list(env.action_space)

    def _all_seen(self, observation: Any) -> Sequence[Any]:
        if not hasattr(observation, "__len__") or len(observation) != self._count:
            raise Mismatch(f"the observation must be a tuple of {self._count}")
        return observation

    def _infos(self, info: Any) -> Sequence[Mapping[str, Any]]:
        if isinstance(info, SEQUENCES):
            return self._each(info, "info")
        if not info or info.get("action_mask") is None:
            return [info or {}] * self._count
        masks = self._each(info["action_mask"], "info['action_mask']")
        return [{**info, "action_mask": mask} for mask in masks]

    def _each(self, value: Any, key: str) -> Sequence[Any]:
        """A single value is everyone's."""
        count = self._count
        if not isinstance(value, SEQUENCES) and not getattr(value, "ndim", 0):
            return [value] * count
        if len(value) != count:
            raise Mismatch(f"{key} has {len(value)} entries for {count} agents")
        return value


class Parallel(Single):
    """A PettingZoo parallel environment. A member has left once a flag or `env.agents` says so."""

    @override
    def reset(self, env: Any, seed: int) -> Result:
        seen, infos = _dicts(env.reset(seed=seed), "reset", "observations", "infos")
        if not env.agents:
            raise Mismatch("env.agents is empty after reset")
        return self.split(self._of(env.agents, seen), infos)

    @override
    def step(self, env: Any, actions: Sequence[Any]) -> Result:
        names, acting = self.members.names, list(env.agents)
        seen, rewards, ends, truncated, infos = _dicts(
            env.step(self.join(actions, acting)), "step", *_PARALLEL_STEP
        )
        staying = [name for name in env.agents if not (ends.get(name) or truncated.get(name))]
        is_over = not staying or bool(ends.get("__all__") or truncated.get("__all__"))
        if is_over:
            if not any(ends.values()) and not any(truncated.values()):
                raise Mismatch("env.agents is empty, but no agent is terminated or truncated")
            # Those who are truncated stay in the last observation, which still has a value.
            truncated_ones = [name for name in acting if name in seen and not ends.get(name)]
            staying = [] if ends.get("__all__") else truncated_ones
        result = self.split(self._of(staying, seen), infos)
        paid = [rewards.get(name, 0) for name in names]
        return Result(*result[:2], paid, not staying, is_over)

    @override
    def split(self, observation: Any, info: Any) -> Result:
        names, infos = self.members.names, info or {}
        return Result([observation.get(n) for n in names], [infos.get(n) or {} for n in names])

    @override
    def join(self, actions: Sequence[Any], observation: Any) -> Any:
        each = zip(self.members.names, actions, strict=True)
        return {name: action for name, action in each if name in observation}

    @override
    def key(self, name: str, member: int) -> str:
        return f"{name}s[{self.members.names[member]!r}]"

    @override
    def _spaces(self, env: Any) -> tuple[list[Any], Any, Any]:
        names = list(env.possible_agents)
        return names, [*map(env.observation_space, names)], [*map(env.action_space, names)]

    def _of(self, agents: Sequence[Any], seen: Mapping[Any, Any]) -> dict[Any, Any]:
        for name in agents:
            if name not in self.members.names:
                raise Mismatch(f"{name!r} is in env.agents, but not in possible_agents")
            if seen.get(name) is None:
                raise Mismatch(f"{name!r} is in env.agents, but has no observation")
        return {name: seen[name] for name in agents}


_PARALLEL_STEP = ("observations", "rewards", "terminations", "truncations", "infos")


def _dicts(result: Any, method: str, *names: str) -> Sequence[Mapping[Any, Any]]:
    for value, name in zip(unpack(result, method, *names), names, strict=True):
        if type(value) is not dict and not isinstance(value, Mapping):
            raise Mismatch(f"{name} is a {type(value).__name__}, and must be a dict by agent")
    return result
