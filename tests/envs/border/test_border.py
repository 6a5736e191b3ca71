import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import agentctl.envs  # noqa: F401
from agentctl.envs.border import solver
from agentctl.envs.border.game import STAY, Border, Rules, starts
from agentctl.envs.episodes import play

UP = 1


@pytest.fixture
def env():
    return gymnasium.make("agentctl/Border-v0")


def test_the_three_known_answers():
    assert solver.optimal_return() == pytest.approx(1823.614, abs=5e-4)
    assert solver.random_return() == pytest.approx(191.057, abs=5e-4)
    fatal = solver.fatal_pairs()
    assert (len(fatal), len(np.unique(fatal[:, :2], axis=0))) == (200, 64)


@pytest.mark.filterwarnings("error")
def test_gymnasium_accepts_it(env):
    check_env(env.unwrapped)


def test_walking_up_pays_more_and_more_then_falls(env):
    env.reset(options={"start": (6, 10)})
    steps = [env.step(UP)[1:] for _ in range(5)]
    assert [step[0] for step in steps] == pytest.approx([25, 100 / 3, 50, 100, -1600])
    assert steps[3][1:] == (False, False, {"fall": False})
    assert steps[4][1:] == (True, False, {"fall": True})


def test_it_is_truncated_after_21_steps(env):
    env.reset(seed=0)
    assert [env.step(STAY)[2:4] for _ in range(21)] == [(False, False)] * 20 + [(False, True)]


def test_the_image_has_a_ring_a_zone_and_the_agent(env):
    image, _ = env.reset(options={"start": (6, 7)})
    colours, counts = np.unique(image.reshape(-1, 3), axis=0, return_counts=True)
    assert dict(zip(map(tuple, colours.tolist()), counts, strict=True)) == {
        (0, 0, 0): 441 - 64 - 81,
        (255, 0, 0): 64,
        (0, 0, 255): 80,
        (255, 255, 255): 1,
    }
    assert image[6, 7].min() == 255


def test_the_batch_and_single_games_agree(env):
    rng, returns = np.random.default_rng(0), np.zeros(81)
    games, actions = Border(81, rng, Rules(), starts()), rng.integers(9, size=(21, 81))
    for move in play(games, lambda step, rows: actions[step.clock, rows, None]):
        returns[move.rows] += move.after.reward[:, 0]
    for game, start in enumerate(starts()):
        env.reset(options={"start": tuple(start)})
        total = 0
        for action in actions[:, game]:
            _, reward, terminated, _, _ = env.step(action)
            total += reward
            if terminated:
                break
        assert total == pytest.approx(returns[game])


def test_bad_input_is_refused(env):
    with pytest.raises(ValueError, match="each from 2 to 18"):
        env.reset(options={"start": (1, 5)})
    env.reset()
    with pytest.raises(ValueError, match="0 to 8"):
        env.unwrapped.step(-1)
    with pytest.raises(ValueError, match="odd number"):
        Rules(zone=4)
