"""Small fights, worked out on paper."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from agentctl.envs import combat_v0
from agentctl.envs.combat import baselines
from agentctl.envs.combat.env import CombatBatch
from agentctl.envs.combat.game import ATTACK, DOWN, IDLE, LEFT, RIGHT, UP, CombatGames, Rules

DEAD = (0, 0, 0)


def fight(learners, enemies, copies=1, **rules):
    """Each unit is (row, col) or (row, col, hit points)."""
    games = CombatGames(Rules(team=len(learners), **rules), copies, np.random.default_rng(0))
    units = np.array([(*unit, 3)[:3] for unit in [*learners, *enemies]])
    games.row[:], games.col[:], games.hp[:] = units.T[..., None]
    games.measure()
    return games


def step(games, *actions):
    batch = CombatBatch(len(games.clock), games.rng, games.rules)
    batch.board = games
    return batch.step(np.tile(actions, (batch.games, 1)))


def cells(games, unit):
    return set(zip(games.row[unit].tolist(), games.col[unit].tolist(), strict=True))


def test_hits_resolve_together_and_overkill_earns_nothing():
    games = fight([(5, 5, 1), (5, 6)], [(4, 5, 1), (14, 14)])
    result = step(games, ATTACK, ATTACK)
    assert games.hp[:, 0].tolist() == [0, 3, 0, 3]  # The dying enemy hit the lowest index.
    assert (result.reward[0], result.ended) == (pytest.approx([0.1 - 0.05] * 2), [False])


@pytest.mark.parametrize(("own_hp", "won", "reward"), [(2, True, 1.05), (1, False, 0.05)])
def test_the_last_kill_wins_unless_both_teams_fall(own_hp, won, reward):
    result = step(fight([(5, 5, own_hp)], [(6, 6, 1)]), ATTACK)
    assert (result.ended[0], result.info["won"][0]) == (True, won)
    assert result.reward.item() == pytest.approx(reward)


def test_the_learners_lose_after_80_steps():
    games = fight([(0, 0)], [(14, 14)])
    games.clock[:] = 78
    assert [(r.ended[0], r.info["won"][0]) for r in (step(games, IDLE), step(games, IDLE))] == [
        (False, False),
        (True, False),
    ]


def test_the_mask_excludes_walls_occupied_cells_and_enemies_out_of_range():
    games = fight([(0, 5), (0, 6)], [(1, 4), (2, 5)])
    assert np.flatnonzero(games.allowed()[0, :, 0]).tolist() == [IDLE, DOWN, LEFT, ATTACK]
    step(games, ATTACK + 1, UP)
    assert (games.hp[3, 0], cells(games, 1)) == (3, {(0, 6)})


def test_a_move_needs_a_cell_that_was_empty_at_the_start():
    games = fight([(5, 5), (5, 6), (9, 9), (8, 10)], [(9, 10, 1), (0, 14), DEAD, DEAD])
    step(games, RIGHT, RIGHT, RIGHT, ATTACK)
    assert [cells(games, unit) for unit in range(3)] == [{(5, 5)}, {(5, 7)}, {(9, 9)}]


def test_a_contested_cell_goes_to_one_contender_at_random():
    games = fight([(5, 4), (5, 6)], [(14, 14), DEAD], copies=2000)
    step(games, RIGHT, LEFT)
    first, second = games.col[0] == 5, games.col[1] == 5
    assert (first != second).all()
    assert first.mean() == pytest.approx(0.5, abs=0.05)


def test_a_learner_sees_two_cells_and_knows_itself():
    games = fight([(5, 5, 2), (7, 3)], [(3, 6, 1), (8, 5)])
    games.clock[:] = 9
    own, hp, down, right = np.split(games.observe()[0, :, 0], [5, 9, 13])
    assert own.tolist() == [5, 5, 2, 0, 9]
    assert (hp.tolist(), down.tolist(), right.tolist()) == (
        [2, 3, 1, 0],
        [0, 2, -2, 0],
        [0, -2, 1, 0],
    )


def test_the_dead_neither_see_nor_are_seen_nor_act_nor_block():
    games = fight([(5, 5, 0), (5, 4)], [(4, 6), (6, 6, 0)])
    view = np.concatenate([games.observe(), games.allowed()], axis=1).swapaxes(1, 2)
    assert np.flatnonzero(view[0, 0]).tolist() == [17 + IDLE]
    assert view[1, 0, 5:9].tolist() == [0, 3, 3, 0]
    assert view[1, 0, 17 + RIGHT]
    step(games, ATTACK, IDLE)
    step(games, DOWN, IDLE)
    assert (games.hp[2, 0], cells(games, 0), cells(games, 3)) == (3, {(5, 5)}, {(6, 6)})


def test_a_unit_that_is_killed_does_not_make_its_move():
    games = fight([(5, 5, 1), (0, 0)], [(5, 6), DEAD])
    step(games, LEFT, IDLE)
    assert cells(games, 0) == {(5, 5)}


@pytest.mark.parametrize(
    ("second", "spotter", "reached"),
    [
        pytest.param((10, 7), (3, 3), {(9, 7)}, id="along the longer axis, on shared sight"),
        pytest.param((9, 9), (3, 3), {(8, 9), (9, 8)}, id="a tie at random"),
        pytest.param((8, 6), (7, 6), {(8, 5)}, id="the other axis if blocked"),
        pytest.param((8, 5), (7, 5), {(8, 5)}, id="idle if level there"),
        pytest.param((14, 14), (14, 13), {(13, 14)}, id="a free neighbour if none is seen"),
        pytest.param(
            (9, 9), (3, 3, 0), {(8, 9), (10, 9), (9, 8), (9, 10)}, id="the dead spot none"
        ),
    ],
)
def test_how_an_enemy_moves(second, spotter, reached):
    games = fight([(5, 5), DEAD], [spotter, second], copies=200)
    step(games, IDLE, IDLE)
    assert cells(games, 3) == reached


@pytest.mark.parametrize("spawn", ["blocks", "scatter"])
def test_units_start_on_distinct_cells(spawn):
    games = CombatGames(Rules(spawn=spawn), 3000, np.random.default_rng(0))
    games.reset(np.ones(3000, bool))
    assert ((games.distance == 0).sum(axis=1) == 1).all()
    assert (games.row.min(), games.row.max()) == (0, 14)
    assert (games.distance[:5, :5].max() == 4) == (spawn == "blocks")


def test_the_enemys_script_wins_40_percent_against_itself():
    def rate(team):
        return baselines.win_rate(team, CombatBatch(3000, np.random.default_rng(0), Rules()))

    assert rate(baselines.mirror) == pytest.approx(0.4, abs=0.04)
    assert rate(baselines.idle) == rate(baselines.random) == 0
    assert 0.1 < rate(baselines.stand_and_fire) < 0.2 < 0.5 < rate(baselines.rally)


@pytest.mark.filterwarnings("error")
def test_pettingzoo_accepts_it_and_the_dead_stay_to_the_end():
    parallel_api_test(env := combat_v0.parallel_env(), num_cycles=200)
    env.reset(seed=0)
    while env.agents:
        assert env.agents == env.possible_agents
        observations, rewards, ended, cut, infos = env.step(dict.fromkeys(env.agents, IDLE))
        assert len(set(rewards.values())) == 1
        assert all(o in env.observation_space(name) for name, o in observations.items())
    assert (all(ended.values()), any(cut.values())) == (True, False)
    assert infos["controller-1"] == {"won": False}
