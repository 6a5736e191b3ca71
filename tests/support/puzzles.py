"""Small games whose best scores are known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from agentctl.envs import BatchedEnv, TimeStep


class Riddle(BatchedEnv):
    """Each member is shown a bit at the first step, and must name one at the last.

    That is its own or, if it must `ask`, the other's. A right answer pays 1.
    """

    names = ("ann", "bob")
    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, games, rng, length=3, ask=False):
        super().__init__(games, rng)
        self.length, self.ask = length, ask
        self.bits, self.clock = np.zeros((games, 2), int), np.zeros((games, 2), int)

    def reset(self, which):
        self.bits[which], self.clock[which] = self.rng.integers(2, size=(which.sum(), 2)), 0
        return TimeStep(self.look())

    def step(self, actions):
        self.clock += 1
        is_last = self.clock == self.length
        right = actions == (self.bits[:, ::-1] if self.ask else self.bits)
        return TimeStep(self.look(), right & is_last, is_last[:, 0])

    def look(self):
        return np.stack([(2 * self.bits - 1) * (self.clock == 0), self.clock / self.length], 2)


class TwoSteps(BatchedEnv):
    """Rashid et al. (2018), table 1. The first member chooses which matrix is then played."""

    names = ("first", "second")
    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)
    PAYS = np.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])

    def __init__(self, games, rng):
        super().__init__(games, rng)
        self.stage = np.zeros(games, int)

    def reset(self, which):
        self.stage[which] = 0
        return self.show()

    def step(self, actions):
        reward, ends = self.PAYS[self.stage, *actions.T], self.stage > 0
        self.stage = np.where(ends, self.stage, 1 + actions[:, 0])
        return self.show()._replace(reward=reward, terminated=ends)

    def show(self):
        return TimeStep(np.stack([self.stage] * 2, axis=1), state=np.eye(3)[self.stage])


class Darts(ParallelEnv):
    """One throw. `hand` has a Box, and `dial` more joint actions than Q-values could hold.

    Each is paid 1 less its distance from a target that both see, so the best score is 1.
    """

    possible_agents = ("hand", "dial")

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        if agent == "hand":
            return spaces.Box(np.float32([0, 10]), np.float32([4, 20]))
        return spaces.Dict(digits=spaces.MultiDiscrete([3] * 10), push=spaces.Box(-1, 1, (1,)))

    def reset(self, seed=None, options=None):
        self.agents, self.target = list(self.possible_agents), seed % 2
        return self.each(self.target), self.each({})

    def step(self, actions):
        assert all(self.action_space(name).contains(actions[name]) for name in self.agents)
        hand, dial, self.agents = actions["hand"], actions["dial"], []
        misses = {"hand": np.abs((hand - [[1, 18], [3, 12]][self.target]) / [2, 5]).mean()}
        misses["dial"] = np.mean(dial["digits"] != self.target) + abs(dial["push"][0] - 0.5) / 2
        rewards = {name: 1 - float(miss) for name, miss in misses.items()}
        return self.each(0), rewards, self.each(True), self.each(False), self.each({})

    def state(self):
        return np.float32([self.target, 5])

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class Duel(Darts):
    """Each member sees a bit. Naming it wins 1 for all of its side, and costs its rivals as much.

    `odd` adds a member whose reward has nothing to do with the others'.
    """

    def __init__(self, odd=False):
        self.possible_agents = ["red_0", "red_1", "blue_0", *["odd"] * odd]

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, rng = list(self.possible_agents), np.random.default_rng(seed)
        self.bits = {name: int(rng.integers(2)) for name in self.agents}
        return dict(self.bits), self.each({})

    def step(self, actions):
        right, self.agents = {name: actions[name] == bit for name, bit in self.bits.items()}, []
        lead = (right["red_0"] + right["red_1"]) / 2 - right["blue_0"]
        rewards = {"red_0": lead, "red_1": lead, "blue_0": -lead, "odd": right.get("odd")}
        rewards = {name: float(rewards[name]) for name in self.possible_agents}
        return dict(self.bits), rewards, self.each(True), self.each(False), self.each({})

    def state(self):
        raise NotImplementedError


class Chain(Darts):
    """Three in a row, a step apart. The first sees a bit, and all win if the last names it."""

    possible_agents = ("first", "middle", "last")

    def __init__(self, has_positions=True):
        self.has_positions = has_positions

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.target = list(self.possible_agents), seed % 2
        infos = {name: {"position": (x, 0)} for x, name in enumerate(self.agents)}
        return self.each(0) | {"first": self.target}, infos if self.has_positions else {}

    def step(self, actions):
        reward, self.agents = float(actions["last"] == self.target), []
        return self.each(0), self.each(reward), self.each(True), self.each(False), self.each({})
