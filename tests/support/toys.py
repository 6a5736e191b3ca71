"""Small environments, as users would write them. Each checks what it is given."""

import copy
import os
import uuid
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Gamble(gymnasium.Env):
    """Action 1 is fatal one time in five, and still far the best."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, own_generator=False):
        self.own_generator = own_generator

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rng = np.random.default_rng(seed)
        return 0, {}

    def step(self, action):
        fell = action == 1 and (self.rng if self.own_generator else self.np_random).random() < 0.2
        return 0, -1.0 if fell else [0.1, 1.0][action], True, False, {"fall": fell}


class Cabinet(gymnasium.Env):
    """Every kind of space at once, actions that start at 5, and a mask."""

    action_space = spaces.Discrete(3, start=5)
    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (20, 24, 3), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(4, start=1), spaces.Box(-1, 1, (2,))]),
        dials=spaces.MultiDiscrete([2, 3]),
        mission=spaces.Text(5),
        action_mask=spaces.MultiBinary(3),
    )

    def __init__(self):
        self.observation_space = copy.deepcopy(self.observation_space)  # It holds a generator.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.clock = 0
        return self.look(), {}

    def step(self, action):
        assert self.mask[action - 5], "a masked action was taken"
        self.clock += 1
        return self.look(), 1.0, False, self.clock == 4, {}

    def look(self):
        self.mask = np.eye(3, dtype=np.int8)[self.clock % 3]
        return self.observation_space.sample() | {"action_mask": self.mask}


class Relay(ParallelEnv):
    """The scout sees a sign and leaves after two steps. The runner is paid for naming the sign.

    They have different spaces, and the runner's last action is always masked.
    """

    possible_agents = ("scout", "runner")

    def __init__(self, unseeded=False):
        self.unseeded = unseeded

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2 if agent == "scout" else 1,))

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 1]) if agent == "scout" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(int.from_bytes(os.urandom(8)) if self.unseeded else seed)
        self.agents, self.clock = list(self.possible_agents), 0
        return self.look(self.agents)

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents), "an agent that has left was moved"
        assert all(self.action_space(name).contains(actions[name]) for name in actions)
        assert actions["runner"] != 2, "a masked action was taken"
        names, self.clock = self.agents, self.clock + 1
        rewards = dict.fromkeys(names, float(actions["runner"] == self.sign))
        left = {name: name == "scout" and self.clock == 2 for name in names}
        cut_short = dict.fromkeys(names, self.clock == 3)
        self.agents = [name for name in names if not (left[name] or cut_short[name])]
        seen, infos = self.look(names)
        return seen, rewards, left, cut_short, infos

    def look(self, names):
        self.sign = int(self.rng.integers(2))
        seen = {"scout": np.eye(2, dtype=np.float32)[self.sign]}
        seen["runner"] = self.rng.random(1, np.float32)
        infos = {"scout": {}, "runner": {"action_mask": np.array([1, 1, 0], np.int8)}}
        return {name: seen[name] for name in names}, {name: infos[name] for name in names}


class Chatty(Relay):
    """It terminates, and its observations have a key that is no agent's, as PettingZoo allows."""

    def step(self, actions):
        seen, rewards, left, cut_short, infos = super().step(actions)
        left = {name: left[name] or cut_short[name] for name in left}
        return seen | {"common": 0}, rewards, left, dict.fromkeys(left, False), infos


def leased(kind):
    """An environment that holds a file until it is closed, and then complains."""
    env, lease = globals()[kind](), Path(f"{uuid.uuid4()}.lease")
    lease.write_text("held")

    def close():
        lease.write_text("released")
        raise OSError("the simulator has gone")

    env.close = close
    return env


def is_low(observation, reward, terminated, truncated, info):
    return reward < 0
