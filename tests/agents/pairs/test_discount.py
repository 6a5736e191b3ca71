from pathlib import Path

import pytest
from harness import metrics, train

CORRIDOR = """
import gymnasium
from gymnasium import spaces

class Corridor(gymnasium.Env):
    '''The left end is near and pays little. The right end pays 1.'''

    action_space = spaces.Discrete(2)

    def __init__(self, far=5, slip=0.0, wage=0.0):
        self.far, self.slip, self.wage = far, slip, wage
        self.observation_space = spaces.Discrete(far + 4, start=-3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.clock = 0
        return self.place, {}

    def step(self, action):
        self.place += (2 * int(action) - 1) * int(self.np_random.random() >= self.slip)
        self.clock += 1
        reward = {-3: 0.1, self.far: 1.0}.get(self.place, self.wage)
        return self.place, reward, self.place in (-3, self.far), self.clock == 60, {}
"""


@pytest.mark.parametrize(
    ("settings", "gamma"),
    [
        ({}, 0.95),
        ({"env.far": 25}, 0.96),
        ({"env.slip": 0.3}, 0.99),
        ({"env.wage": -0.01}, None),
        ({"learner.gamma": 0.99}, None),
    ],
)
def test_the_discount_suits_the_way_to_the_best_goal_unless_it_is_given(settings, gamma):
    Path("corridor.py").write_text(CORRIDOR)
    options = {"pairs": 1, "share": "none", "steps": 4000, "set": settings}
    train(env="corridor.py:Corridor", **options)
    assert metrics()["explorer-1"][-1].get("gamma") == pytest.approx(gamma)
