"""Several worlds that share the games."""

import os
import signal

import pytest
import toys
from bench import Bench
from harness import PROBED, agentctl, events, metrics, outcome, summary, train

from agentctl.agents.rl import probes
from agentctl.launch import BadInput, up

RELAY = f"{toys.__file__}:Relay"


@pytest.mark.parametrize("system", ["team", "central"])
def test_a_seed_gives_the_same_weights_inline_and_after_a_world_is_killed(system):
    options = {"env": RELAY, "worlds": 3, "set": {"play.games": 8, "evaluation.last_games": 2}}
    train(system, out="inline", steps=512, **options)
    with up(system, out="run", steps=256, **options) as run:
        os.kill(run.status()["agents"]["world-2"]["pid"], signal.SIGKILL)
        run.wait()
    agentctl("resume", "run", "--steps", 512)
    assert events("recovery")
    weights = [
        [agent.get("weights_sha256") for agent in outcome(run)["agents"].values()]
        for run in ("run", "inline")
    ]
    assert any(weights[0])
    assert weights[0] == weights[1]
    assert {"world-1", "world-2", "world-3"} <= summary()["agents"].keys()


def test_more_worlds_than_games_are_refused():
    with pytest.raises(BadInput, match="3 worlds need as many games"):
        train("team", env=RELAY, worlds=3, set={"play.games": 2})


def test_a_world_plays_fewer_games_where_a_rollout_would_be_too_large_to_send():
    settings = {
        "env.shape": [1000, 1000, 3],
        "play.games": 64,
        "play.rollout": 16,
        "play.members": 1,
    } | PROBED
    world = Bench.of_system("team", "world", env="quirks:picture", set=settings).agent
    assert world.games.games == 5
    assert "so a world plays 5 games" in world.task.notices[0]


@pytest.mark.parametrize(
    ("env", "gamma", "stagger"),
    [("CartPole-v1", 0.96, 0), ("Pendulum-v1", 0.96, 200), ("MountainCar-v0", 0.98, 200)],
)
def test_the_discount_and_the_stagger_suit_the_task_unless_they_are_given(env, gamma, stagger):
    tables = {"env": {"id": env}, "play": {"joint_actions": False}}
    found = probes.team(tables)
    assert (found["ppo.gamma"], found["play.stagger"]) == (gamma, stagger)
    assert "ppo.gamma" not in probes.team(tables | {"ppo": {"gamma": 0.5}})


def test_staggered_games_end_at_different_times_and_only_whole_episodes_have_a_return():
    settings = PROBED | {"play.members": 1, "play.games": 4, "play.stagger": 200}
    settings |= {"evaluation.every": 1000, "evaluation.games": 1, "evaluation.last_games": 1}
    train("team", env="MountainCar-v0", steps=1600, set=settings)
    rows = metrics()["trainer"]
    assert {row["episodes"] for row in rows} >= {1, 2, 3, 4}
    assert {row["training_return"] for row in rows if "training_return" in row} == {-200}
