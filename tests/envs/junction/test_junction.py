from itertools import pairwise

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from agentctl.envs import junction_v0
from agentctl.envs.episodes import play, tally
from agentctl.envs.junction.game import BRAKE, GO, OWN, Junction, Rules
from agentctl.envs.junction.roads import routes


@pytest.mark.parametrize(
    ("level", "success", "arrived", "total", "error"),
    [
        ("easy", 0.28, 6.93, -23.1, 0.2),
        ("medium", 0.034, 16.92, -208, 2),
        ("hard", 0.164, 16.3, -168, 2),
    ],
)
def test_cars_that_never_brake_do_as_in_the_authors_environment(
    level, success, arrived, total, error
):
    """Within three standard errors of the authors' 5,000 episodes."""
    games = Junction(10_000, np.random.default_rng(0), Rules(level=level))
    episodes = tally([play(games, lambda step, _: np.full(step.alive.shape, GO))])
    for key, expected in (("success", success), ("arrived", arrived)):
        found = episodes.info[key]
        assert found.mean() == pytest.approx(expected, abs=3 * found.std() / 5000**0.5)
    assert episodes.returns.sum(axis=1).mean() == pytest.approx(total, abs=3 * error)


@pytest.mark.parametrize(
    ("level", "entries", "lengths"),
    [
        ("easy", 2, {(7,)}),
        ("medium", 4, {(13, 14, 15)}),
        ("hard", 8, {(9, 17, 18, 19, 20, 26, 27), (11, 16, 17, 18, 19, 25, 26)}),
    ],
)
def test_routes_go_cell_by_cell_and_never_against_the_traffic(level, entries, lengths):
    found = routes(level)
    assert {tuple(sorted(own)) for own in found.lengths.reshape(entries, -1).tolist()} == lengths
    paths = [[*map(tuple, cells[:n].tolist())] for cells, n in zip(*found[:2], strict=True)]
    moves = {move for path in paths for move in pairwise(path)}
    assert all(np.abs(np.subtract(*move)).sum() == 1 and move[::-1] not in moves for move in moves)


def test_a_car_that_stands_at_an_entry_is_run_into_and_sees_that():
    games = Junction(1, np.random.default_rng(0), Rules(level="easy", arrival_rate=1, vision=1))
    assert not games.reset(np.ones(1, bool)).observation.any()
    first = games.step(np.full((1, 5), BRAKE))
    second = games.step(np.full((1, 5), BRAKE))
    assert sorted(second.reward[0]) == pytest.approx([-10.01, -10.01, -10, -10, 0])
    assert (first.info["success"], second.info["success"]) == (True, False)
    is_new = second.observation[..., OWN.index("is_new")] > 0
    assert (is_new == second.alive & ~first.alive).all()
    assert second.observation[second.alive][:, len(OWN) :].tolist() == [[0] * 4 + [2] + [0] * 4] * 4


@pytest.mark.parametrize("level", ["easy", "medium", "hard"])
def test_it_has_pettingzoos_interface(level):
    parallel_api_test(env := junction_v0.parallel_env(level=level), num_cycles=100)
    env.reset(seed=0)
    while env.agents:
        seen, *_, infos = env.step(dict.fromkeys(env.agents, GO))
        assert all(env.observation_space(name).contains(own) for name, own in seen.items())
    assert infos["controller-1"].keys() == {"success", "arrived"}


def test_only_a_car_that_stays_pays_the_cost_of_braking():
    rewards = []
    for cost in (0, 0.25):
        rules = Rules(level="easy", cars=3, arrival_rate=1, brake_cost=cost)
        games = Junction(1, np.random.default_rng(0), rules)
        games.reset(np.ones(1, bool))
        [cars] = games.step(np.full((1, 3), BRAKE)).alive
        actions = np.full((1, 3), BRAKE)
        actions[0, cars.argmax()] = GO
        rewards.append(games.step(actions).reward[0])
    assert rewards[0] - rewards[1] == pytest.approx(0.25 * (cars & (actions[0] == BRAKE)))
    assert (rewards[0] != rewards[1]).sum() == 1
