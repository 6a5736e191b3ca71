"""Environments with the quirks and the mistakes that users' own have."""

from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Echo(gymnasium.Env):
    """Pays 1 for repeating the bit that it shows, four times. Keywords replace its parts."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=None, shown=None, returned=None, actions=None):
        self.observation_space = space or spaces.Box(0, 1, (1,))
        self.action_space = actions or self.action_space
        self.shown = shown or (lambda env: np.float32([env.bit]))
        self.returned = returned or (lambda *step: step)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.look(), {}

    def step(self, action):
        reward, self.clock = float(action == self.bit), self.clock + 1
        return self.returned(self.look(), reward, self.clock == 4, False, {})

    def look(self):
        self.bit = int(self.np_random.integers(2))
        return self.shown(self)


def timestamps():
    return Echo(spaces.Box(0, np.inf, (1,), np.float64), lambda env: np.array([2e9 + env.bit]))


def boxed_reward():
    return Echo(returned=lambda seen, reward, *rest: (seen, np.array([reward]), *rest))


def picture(shape=(16, 96)):
    space = spaces.Box(0, 255, shape, np.uint8)
    return Echo(space, lambda env: np.full(shape, 200 * env.bit, np.uint8))


def frames():
    return gymnasium.wrappers.FrameStackObservation(picture((32, 32, 3)), 3)


def fractions_as_bytes():
    return Echo(spaces.Box(0, 255, (1,), np.uint8), lambda env: np.array([0.1 + env.bit / 2]))


def below_its_space():
    return Echo(spaces.Discrete(2), lambda env: env.bit - 1)


def not_a_number():
    return Echo(shown=lambda env: np.float32([np.nan if env.clock == 2 else env.bit]))


def transposed():
    return Echo(spaces.Box(0, 1, (2, 3)), lambda _: np.zeros((3, 2), np.float32))


def old_step():
    return Echo(returned=lambda seen, reward, done, _, info: (seen, reward, done, info))


def endless_reward():
    return Echo(returned=lambda seen, _, *rest: (seen, np.inf, *rest))


def several_rewards():
    return Echo(returned=lambda seen, reward, *rest: (seen, np.array([reward, 0]), *rest))


def other_space():
    return Echo(range(2))


class Turns(AECEnv):
    possible_agents = ("first", "second")


def ambiguous_mask():
    info = {"action_mask": np.int8([0, 1, 0, 1])}
    env = Echo(actions=spaces.MultiDiscrete([2, 2]), returned=lambda *step: (*step[:4], info))
    env.step = lambda action: Echo.step(env, action[0])
    return env


class Sours(Echo):
    """Its observation turns to NaN once the file `sour` exists, in games of that kind."""

    def __init__(self, when):
        super().__init__()
        self.when = when

    def reset(self, *, seed=None, options=None):
        self.is_sour = Path("sour").exists() and (seed < 2**30) == (self.when == "evaluation")
        return super().reset(seed=seed)

    def look(self):
        return super().look() * (np.nan if self.is_sour and self.clock == 3 else 1)


class Sticky(Echo):
    """In one game of twenty, the last action of the game before shows in what it sees."""

    last = 0

    def reset(self, *, seed=None, options=None):
        seen, info = super().reset(seed=seed)
        self.carried = self.last if self.np_random.random() < 0.05 else 0
        return seen, info

    def step(self, action):
        seen, *rest = super().step(action)
        self.last = int(action)
        return seen / 2 + self.carried / 4, *rest


class Treadmill(gymnasium.Env):
    """Pays 1 a step, and never ends."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


def wrapped_limit():
    return gymnasium.wrappers.TimeLimit(Treadmill(), 700)


class SharedClock(Treadmill):
    """All instances in a process count the same 12 steps."""

    simulator: ClassVar = {"clock": 0, "users": 0}

    def reset(self, *, seed=None, options=None):
        self.simulator["clock"] = 0
        return 0, {}

    def step(self, action):
        self.simulator["clock"] += 1
        return 0, 1.0, self.simulator["clock"] >= 12, False, {}


class OneLicence(SharedClock):
    def __init__(self):
        if self.simulator["users"]:
            raise OSError("the licence is in use")
        self.simulator["users"] += 1

    def close(self):
        self.simulator["users"] -= 1


class Pair(ParallelEnv):
    """Pays `left` 1 and `right` 3 a step. If it `lingers`, it never empties `agents`."""

    possible_agents = ("left", "right")

    def __init__(self, length=3, lingers=False):
        self.length, self.lingers = length, lingers

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.clock = list(self.possible_agents), 0
        return self.each(0), self.each({})

    def step(self, actions):
        self.clock += 1
        ends = self.clock == self.length
        self.agents = [] if ends and not self.lingers else self.agents
        infos = self.each({"won": ends, "clock": self.clock, "name": "text"})
        return self.each(0), {"left": 1, "right": 3}, self.each(ends), self.each(False), infos

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class Vanishing(Pair):
    def step(self, actions):
        seen, rewards, _, cuts, infos = super().step(actions)
        return seen, rewards, cuts, cuts, infos


class Twins(gymnasium.Env):
    """Two members, in tuples. Each is paid for repeating its own bit, and the second has a mask."""

    observation_space = spaces.Tuple([spaces.Discrete(2)] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.look()

    def step(self, actions):
        rewards = [float(action == bit) for action, bit in zip(actions, self.bits, strict=True)]
        self.clock += 1
        seen, info = self.look()
        return seen, rewards, False, self.clock == 3, info

    def look(self):
        self.bits = tuple(self.np_random.integers(2, size=2).tolist())
        return self.bits, {"action_mask": (np.int8([1, 1]), np.int8([1, 1, 0]))}


class Alternate(Treadmill):
    """Shows nothing, and pays for another action than the last. No greedy policy can earn."""

    def reset(self, *, seed=None, options=None):
        self.clock, self.last = 0, None
        return 0, {}

    def step(self, action):
        reward, self.last = float(self.last not in (None, action)), action
        self.clock += 1
        return 0, reward, self.clock == 11, False, {}


class Countdown(Echo):
    """It is truncated after 12 steps, and shows how many are left."""

    def __init__(self):
        super().__init__(
            spaces.Box(0, 1, (2,)), lambda _: np.float32([self.bit, 1 - self.clock / 12])
        )

    def step(self, action):
        seen, reward, *_ = super().step(action)
        return seen, reward, False, self.clock == 12, {}
