"""A user's batched environment."""

import numpy as np
import pytest
from gymnasium import spaces

from agentctl.envs import BatchedEnv, TimeStep
from agentctl.envs.adapters.batched import Checked
from agentctl.envs.adapters.horizon import Horizon
from agentctl.envs.episodes import play, tally


class Fuses(BatchedEnv):
    """Game g ends after g + 1 steps, and may not be stepped again. It reuses its array."""

    names, observation_space, action_space = "ab", spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, **fields):
        super().__init__(3, np.random.default_rng(0))
        self.left, self.fields = np.zeros((3, 2, 1)), fields

    def reset(self, which):
        self.left[which] = np.arange(1, 4)[which, None, None]
        return TimeStep(self.left)

    def step(self, actions):
        assert self.left.all()
        self.left -= 1
        return TimeStep(self.left, 1.0, self.left[:, 0, 0] == 0)._replace(**self.fields)


def episodes(env, horizon=None):
    games = Checked("Fuses", env, Horizon("Fuses", env, horizon))
    return tally([list(play(games, lambda step, _: np.zeros(step.alive.shape, int)))])


def test_each_game_is_counted_to_its_own_end_and_never_stepped_beyond_it():
    assert episodes(Fuses()).returns.tolist() == [[1, 1], [2, 2], [3, 3]]
    assert episodes(Fuses(), horizon=2).lengths.tolist() == [1, 2, 2]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"reward": np.ones((2, 3))}, r"reward has the shape \(2, 3\), and must have \(3, 2\)"),
        ({"reward": np.nan}, "reward holds nan"),
        ({"observation": np.ones((2, 3, 1))}, "observation has the shape"),
        ({"mask": np.ones((3, 2))}, "mask has the shape"),
        ({"terminated": np.ones((3, 2), bool)}, "terminated has the shape"),
    ],
)
def test_a_wrong_field_is_named_with_its_step(fields, complaint):
    with pytest.raises(ValueError, match=f"at step 1 of Fuses, {complaint}"):
        episodes(Fuses(**fields))
