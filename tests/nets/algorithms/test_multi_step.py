import numpy as np
import pytest
import torch

from agentctl.nets import DQN, DQNSettings, join
from agentctl.nets.algorithms.exploration import Repeats
from agentctl.nets.algorithms.multi_step import MultiStep
from agentctl.nets.replay import transitions


def step(t, ends=False):
    """From the place t to t + 1, for a reward of 8."""
    places = np.float32([[t]]), np.float32([[t + 1]])
    return transitions(places[0], np.zeros(1, int), np.array([8.0]), np.array([ends]), places[1])


def test_steps_are_merged_up_to_one_that_explored_or_the_end():
    merger, whole = MultiStep(3, gamma=0.5), []
    for t, has_explored in enumerate([False, False, False, False, True, False]):
        merger.greedy = np.array([int(has_explored)])
        whole.append(merger.push(step(t, t == 5), np.zeros(1, int), np.array([t == 5])))
    found = join(*whole)
    assert found["observation"].ravel().tolist() == [0, 1, 2, 3, 4, 5]
    assert found["next"].ravel().tolist() == [3, 4, 4, 4, 6, 6]
    assert found["reward"].tolist() == [14, 14, 12, 8, 12, 8]
    assert found["terminated"].tolist() == [False] * 4 + [True] * 2


def test_a_target_is_discounted_once_for_each_step():
    net = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(net.weight)
    learner = DQN(net, DQNSettings(gamma=0.5, copy_every_updates=1), "cpu")
    batch = join(step(7) | {"further": np.int8([2])}, step(7))
    assert learner.targets(batch).ravel().tolist() == [9, 12]


def test_a_random_action_is_held_while_it_is_allowed():
    repeats, rng, q = Repeats(100), np.random.default_rng(0), np.tile([1.0, 0], (4000, 1))
    repeats.begin(len(q))
    first = repeats.choose(q, np.tile([False, True], (len(q), 1)), 1, rng)
    second = repeats.choose(q, q >= 0, 0, rng)
    once = 1 / (np.arange(1, 101) ** -1.5).sum()
    assert first.all() and second.mean() == pytest.approx(1 - once, abs=0.03)
    assert not repeats.choose(q, q > 0, 0, rng).any()
