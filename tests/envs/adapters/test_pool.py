"""Saving games in progress as their seeds and actions."""

import numpy as np
import pytest
import quirks

from agentctl.envs.adapters.horizon import Horizon
from agentctl.envs.adapters.instances import Instances
from agentctl.envs.api import TRAINING_SEEDS


def pool(rng):
    instances = Instances("Sticky", quirks.Sticky, quirks.Sticky(), Horizon("Sticky", None, None))
    return instances.pool(200, rng, TRAINING_SEEDS)


def play(games, steps, seed):
    shown = []
    for actions in np.random.default_rng(seed).integers(2, size=(steps, games.games, 1)):
        shown.append((step := games.step(actions)).observation)
        games.reset(step.ended)
    return np.array(shown)


@pytest.mark.parametrize("steps", [12, 14])
def test_games_that_only_rarely_depend_on_the_one_before_come_back_exactly(steps):
    first = pool(np.random.default_rng(0))
    first.reset(np.ones(200, bool))
    play(first, steps, seed=1)
    second = pool(np.random.default_rng())
    second.load_state_dict(first.state_dict())
    second.rng.bit_generator.state = first.rng.bit_generator.state
    assert not second.lost_games().any()
    assert (play(first, 6, seed=2) == play(second, 6, seed=2)).all()
