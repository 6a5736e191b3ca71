"""Reading what an environment returns."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from agentctl.envs.actions import Actions
from agentctl.envs.adapters import check
from agentctl.envs.spaces import Observations

SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiDiscrete([[2, 2], [1, 2]]),
    spaces.MultiBinary(2),
    spaces.MultiBinary([2, 1]),
    spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(1)]),
    spaces.Dict(move=spaces.Discrete(3), say=spaces.MultiDiscrete([2, 2])),
]


def random_mask(space, rng):
    if isinstance(space, spaces.Discrete):
        return rng.integers(2, size=space.n, dtype=np.int8)
    if isinstance(space, spaces.MultiBinary):
        return rng.integers(3, size=space.shape, dtype=np.int8)
    if isinstance(space, spaces.Dict):
        return {key: random_mask(part, rng) for key, part in space.items()}
    return tuple(random_mask(space[n], rng) for n in range(len(getattr(space, "nvec", space))))


@given(st.sampled_from(SPACES), st.integers(0, 1000))
def test_a_mask_allows_just_what_gymnasium_samples_under_it(space, seed):
    actions, mask = Actions(space), random_mask(space, np.random.default_rng(seed))
    space.seed(seed)
    choices = np.argwhere(check.allowed(actions, [mask], "mask")[0])
    allowed = actions.native(choices, choices[:, :0])
    ours, theirs = (
        {spaces.flatten(space, action).tobytes() for action in found}
        for found in (allowed, [space.sample(mask=mask) for _ in range(150)])
    )
    assert ours == theirs


def test_a_flat_mask_lists_the_joint_actions_or_each_part_in_turn():
    actions = Actions(spaces.MultiDiscrete([2, 3]))
    for mask in ([0, 1, 1, 0, 1], [0, 0, 0, 1, 0, 1]):
        assert check.allowed(actions, [np.int8(mask)], "mask").tolist() == [[0, 0, 0, 1, 0, 1]]
        apart = Actions(actions.space, is_joint=False)
        assert check.allowed(apart, [np.int8(mask)], "mask").tolist() == [[0, 1, 1, 0, 1]]
    with pytest.raises(ValueError, match="separate heads cannot keep to"):
        check.allowed(apart, [np.int8([1, 0, 0, 0, 1, 0])], "mask")


@pytest.mark.parametrize("space", [*SPACES, spaces.Box(-1, 1, (2, 3))], ids=str)
def test_observations_become_the_rows_that_gymnasium_gives(space):
    space.seed(0)
    values = [space.sample() for _ in range(5)]
    rows = check.rows(Observations(space), values, "observation")
    for row, value in itertools.zip_longest(rows, values):
        assert row.tolist() == spaces.flatten(space, value).tolist()
