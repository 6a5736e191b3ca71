import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from agentctl.agents.rl.tasks import make_task
from agentctl.envs import resource_v0
from agentctl.envs.episodes import play, tally
from agentctl.envs.resource import baselines
from agentctl.envs.resource.env import ResourceBatch
from agentctl.envs.resource.game import DOWN, IDLE, LEFT, RIGHT, UP, Rules, Sight
from agentctl.envs.resource.solver import optimal_return, random_return


def batch(count, rules, **cells):
    """Its resets put the pieces on those `cells`."""
    games = ResourceBatch(count, np.random.default_rng(0), rules)

    def reset(which, scatter=games.board.reset):
        scatter(which)
        for pieces, places in cells.items():
            getattr(games.board, pieces)[:] = np.reshape(places, (-1, 2))

    games.board.reset = reset
    games.reset(np.ones(count, bool))
    return games


def game(collectors, resources, observers=(), **rules):
    cells = {"collectors": collectors, "resources": resources, "observers": observers}
    return batch(1, Rules(**{key: len(own) for key, own in cells.items()}, **rules), **cells)


def score(script, games):
    task = make_task(games.board.rules, None)
    return task.score(tally([play(games, lambda _, rows: script(games.board)[rows])], task.count))


AROUND = [(1, 1), (3, 3), (2, 2)]


@pytest.mark.parametrize(
    ("partner", "observers", "rules", "reward"),
    [
        pytest.param((0, 0), [], {}, -1 + 10, id="unwatched"),
        pytest.param((0, 0), [(0, 4), (4, 2)], {}, -1 + 10, id="observers two cells away"),
        pytest.param((0, 0), AROUND[:1], {"beta": 5}, -1 + 10, id="level"),
        pytest.param((0, 0), AROUND, {}, -1 + 10 + 6 * (1 - 3), id="outnumbered"),
        pytest.param((1, 3), AROUND, {}, -1 + 10 + 6 * (2 - 3), id="a partner helps"),
        pytest.param((2, 2), AROUND, {}, -1 + 10 + 6 * (2 - 3), id="it pays once"),
        pytest.param((1, 3), AROUND[:1], {}, -1 + 10, id="ahead with no beta"),
        pytest.param((1, 3), AROUND[:1], {"beta": 2.5}, -1 + 10 + 2.5, id="ahead with beta"),
        pytest.param((1, 3), AROUND, {"p": 2, "beta": 3}, -1 + 10 + 3 * (4 - 3), id="p"),
        pytest.param((0, 0), [(0, 4)] * 3, {"radius": 2}, -1 + 10 + 6 * (2 - 3), id="radius"),
    ],
)
def test_worked_rewards(partner, observers, rules, reward):
    games = game([(2, 1), partner], [(2, 2), (4, 0)], observers, **rules)
    assert games.step(np.array([[RIGHT, IDLE]])).reward.tolist() == [[reward] * 2]


def test_contributions_split_the_pay_and_the_cost():
    games = game([(0, 0), (0, 0), (4, 4)], [(0, 0), (2, 2)], r_d=-3)
    step = games.step(np.array([[UP, LEFT, DOWN]]))
    assert step.info["contributions"].tolist() == [[4, 4, -1]]
    assert step.info["collections"].tolist() == [[0.5, 0.5, 0]]
    assert games.board.collectors.tolist() == [[[0, 0], [0, 0], [4, 4]]]


def test_in_experiment_3_the_last_resource_terminates():
    games = game([(0, 0)], [(0, 1), (0, 2)], experiment=3)
    steps = [games.step(np.array([[move]])) for move in (RIGHT, IDLE, RIGHT)]
    assert [(s.reward.item(), s.terminated[0]) for s in steps] == [
        (9, False),
        (-1, False),
        (9, True),
    ]


def test_each_state_shows_what_it_should():
    for state, watchers, observers in (("compact", [[3]], []), ("explicit", [[]], AROUND)):
        games = game([(0, 0), (4, 3)], [(2, 2)], AROUND, state=state)
        sight = Sight.of(games.board.observe()[:, 1], games.board.rules)
        assert sight.collectors.tolist() == [[[4, 3], [0, 0]]]
        assert sight.watchers.tolist() == watchers
        assert list(map(tuple, sight.observers[0].tolist())) == observers


def test_the_solver_gives_the_known_values():
    assert optimal_return(Rules()) == pytest.approx(361.96, abs=0.005)
    assert random_return(Rules()) == pytest.approx(-14.49, abs=0.005)


@pytest.mark.parametrize("experiment", [2, 3])
def test_the_solver_agrees_with_the_game_under_random_play(experiment):
    rules, rng = Rules(experiment=experiment, size=4, beta=1, horizon=20), np.random.default_rng(0)
    observers = rng.integers(4, size=(5, 2))
    games = batch(20_000, rules, observers=observers)
    played = score(lambda _: rng.integers(5, size=(20_000, 2)), games)
    exact = random_return(rules, observers)
    assert played["score"] == pytest.approx(exact, abs=4 * played["standard_error"])


def test_the_solver_refuses_a_large_grid():
    with pytest.raises(ValueError, match="100,000,000 states"):
        optimal_return(Rules(size=10))


@pytest.mark.parametrize(
    ("script", "known"), [(baselines.nearest, 193.7), (baselines.one_each, 336.2)]
)
def test_the_scripts_score_as_known(script, known):
    assert score(script, batch(5000, Rules()))["score"] == pytest.approx(known, rel=0.025)


def test_the_shares_of_collections_and_of_well_watched_resources():
    games = game([(2, 1), (4, 4)], [(2, 2), (2, 3), (0, 0)], [(2, 2)] * 3, experiment=3, horizon=1)
    result = score(lambda _: np.array([[RIGHT, IDLE]]), games)
    assert result["collections"] == {"collector-1": 1, "collector-2": 0}
    assert result["watched_collected"] == 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("experiment", [1, 2, 3])
def test_pettingzoo_accepts_it_and_a_seed_repeats_whole_episodes(experiment):
    parallel_api_test(resource_v0.parallel_env(experiment=experiment), num_cycles=200)

    def play(seed):
        env, rng, history = (
            resource_v0.parallel_env(experiment=experiment),
            np.random.default_rng(0),
            [],
        )
        for episode_seed in (seed, None, None):
            history.append(env.reset(seed=episode_seed))
            while env.agents:
                history.append(env.step({name: rng.integers(5) for name in env.agents}))
                assert all(o in env.observation_space(n) for n, o in history[-1][0].items())
        return repr(history)

    assert play(1) == play(1) != play(2)


@pytest.mark.parametrize(("reward", "paid"), [("shared", [9, 9]), ("contribution", [9.5, -0.5])])
def test_pettingzoo_pays_the_team_or_each_part(reward, paid):
    env = resource_v0.parallel_env(reward=reward)
    env.reset()
    board = env.batch.board
    board.collectors[0], board.resources[0] = [(0, 0), (4, 4)], [(0, 0), (2, 2)]
    assert list(env.step(dict.fromkeys(env.agents, IDLE))[1].values()) == paid
