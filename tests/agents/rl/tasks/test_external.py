"""The three systems on users' own environments and networks."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import toy_nets
import toys
from bench import Bench
from harness import EXAMPLES, PROBED, agentctl, events, outcome, report, train

from agentctl.agents import load_policy
from agentctl.agents.pairs.falls import Known
from agentctl.agents.pairs.shield import Shield
from agentctl.launch import BadInput, up

TOYS = toys.__file__


@pytest.mark.parametrize("own_generator", [False, True])
def test_an_action_that_is_sometimes_fatal_is_still_found_best(own_generator):
    settings = {"env.own_generator": own_generator}
    agents = train(env=f"{TOYS}:Gamble", pairs=2, steps=2000, set=settings)
    assert load_policy("run", "explorer-1")(0) == 1
    assert agents["explorer-1"]["repeated_falls"] > 0


def test_certain_falls_are_shared_and_never_repeated():
    env, net = (f"{EXAMPLES}/ledge.py:{name}" for name in ("Ledge", "Table"))
    agents = train(env=env, net=net, pairs=2, steps=3000, set={"env.length": 5, "play.games": 10})
    explorer = agents["explorer-2"]
    assert (explorer["score"], explorer["known_falls"]) == (5, 10)
    assert explorer["falls"] <= 30  # Ten games that go side by side can make one mistake together.
    assert list(torch.load("run/policies/explorer-1.pt", weights_only=True)) == ["values.weight"]


def test_a_goal_that_the_rule_calls_a_fall_is_not_barred():
    options = {"fall": "terminated", "pairs": 1, "set": {"env.is_slippery": False}}
    assert train(env="FrozenLake-v1", steps=10_000, **options)["explorer-1"]["score"] == 1


def test_the_shield_stops_being_certain_when_an_action_has_both_fallen_and_not():
    shield, state = Shield(True, 0.0, checks=True), np.zeros((1, 2))
    step = {"observation": state, "action": np.array([1]), "reward": np.zeros(1)}
    shield.see_steps(step | {"fell": np.array([False])}, Known())
    shield.see_falls([{"observation": state[0], "action": 0, "fell": True}])
    assert shield.certain
    shield.see_falls([{"observation": state[0], "action": 1, "fell": True}])
    assert not shield.certain


@pytest.mark.parametrize("net", [None, f"{toy_nets.__file__}:CabinetNet"])
def test_nested_spaces_and_masks_reach_the_network_and_the_policy(net):
    train(env=f"{TOYS}:Cabinet", fall=f"{TOYS}:is_low", net=net, pairs=1, steps=200)
    assert load_policy("run", "explorer-1")(toys.Cabinet().reset(seed=0)[0]) == 5


@pytest.mark.parametrize(("env", "ends"), [("CartPole-v1", 0), ("quirks:Countdown", 10)])
def test_a_truncated_step_is_stored_as_the_end_only_if_the_observation_shows_the_clock(env, ends):
    options = {"env": env, "fall": "terminated", "set": {"play.horizon": 3, "play.games": 10}}
    options["set"]["play.steps_per_transition"] = 1
    explorer = Bench.of_system("pairs", "explorer-1", **options).agent
    explorer._play({})
    stored = explorer.learner.replay.state_dict()["columns"]
    assert (len(stored["terminated"]), stored["terminated"].sum()) == (30, ends)


def test_cartpole_ends_the_same_inline_and_after_a_kill_and_a_resume():
    options = {"env": "CartPole-v1", "fall": "terminated", "pairs": 2}
    train(out="inline", steps=3000, **options)
    with up(out="run", steps=1500, **options) as run:
        os.kill(run.status()["agents"]["explorer-1"]["pid"], signal.SIGKILL)
        run.wait()
    agentctl("resume", "run", "--steps", 3000)
    assert events("recovery")
    assert outcome() == outcome("inline")
    policy, env = load_policy("run", "explorer-1"), gymnasium.make("CartPole-v1")
    assert env.action_space.contains(policy(env.reset(seed=0)[0]))


@pytest.mark.parametrize(
    ("system", "settings"),
    [("central", {}), ("team", {}), ("team", {"training.learner": "dqn", "dqn.rate": 3e-3})],
)
def test_a_mixed_team_whose_member_leaves_learns_what_only_the_other_sees(system, settings):
    train(system, env=f"{TOYS}:Relay", steps=8000, set=settings | {"play.games": 32})
    policy, env = load_policy("run", "team"), toys.Relay()
    assert policy.evaluate(200)["score"] > 2.1  # Guessing gets 1.25, and the best 2.25.
    observations, infos = env.reset(seed=0)
    while env.agents:
        actions = policy({name: observations[name] for name in env.agents}, infos)
        observations, _, _, _, infos = env.step(actions)


def rollout(env, steps):
    """The first that a team's world sends, of one game in which every member takes action 0."""
    settings = {"play.games": 1, "play.rollout": steps, "play.members": 2}
    settings = PROBED | settings | {"play.joint_actions": True}
    world = Bench.of_system("team", "world", env=f"toys:{env}", set=settings)
    answer = {"action": np.zeros(1, int), "log_probability": np.zeros(1)}
    answer["delivered"] = np.ones((1, 2), bool)
    mail = world.start()
    while mail[0].receiver != "trainer":
        mail = world.deliver(*(m.answer(m.receiver, "inform", answer) for m in mail))
    return {key: value[0].tolist() for key, value in mail[0].content.items() if key != "info"}


def test_a_truncated_game_shows_its_last_view_and_then_spends_a_step_on_starting():
    steps = rollout("Relay", 4)
    assert steps["ended"] == [False, False, True, False]
    assert (steps["valid"], any(steps["terminated"])) == ([True, True, True, False], False)
    alive = [[view[0] for view in frame] for frame in steps["frames"]]
    assert alive == [[1, 1], [1, 1], [0, 1], [0, 1], [1, 1]]


def test_an_observation_that_is_no_agents_does_not_hide_a_termination():
    assert rollout("Chatty", 4)["terminated"] == [False, False, True, False]


@pytest.mark.parametrize(
    ("system", "kind", "on"), [("pairs", "Gamble", "local"), ("team", "Relay", "inline")]
)
def test_every_environment_is_closed_and_a_failure_to_close_spoils_nothing(system, kind, on):
    options = {"env": f"{TOYS}:leased", "set": {"env.kind": kind}, "steps": 20, "on": on}
    with up(system, out="run", **options) as run:
        assert run.wait()["status"] == "finished"
    assert "the simulator has gone" in agentctl("eval", "run", "--games", 2).stderr
    assert {lease.read_text() for lease in Path().glob("*.lease")} == {"released"}


@pytest.mark.parametrize("system", ["central", "team"])
def test_games_in_progress_are_replayed_or_else_restarted_and_reported(system):
    options = {"env": f"{TOYS}:Relay", "net": f"{toy_nets.__file__}:Linear"}
    few = {"play.games": 16, "evaluation.last_games": 2}
    train(system, out="whole", steps=512, set=few, **options)
    train(system, steps=250, set=few, **options)
    agentctl("resume", "run", "--steps", 512, "--on", "local")
    assert outcome() == outcome("whole")
    if system == "central":
        train(system, out="unseeded", steps=64, set={"env.unseeded": True}, **options)
        assert report("resume", "unseeded", "--steps", 200)["agents"]["world"]["restarted_games"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"env": "CartPole-v1"}, "does not mark its falls.*--fall terminated"),
        ({"env": "CartPol-v1"}, "Did you mean"),
        ({"env": "Pendulum-v1", "fall": "terminated"}, "need discrete ones"),
        ({"env": "nowhere:Task-v0"}, "No module named 'nowhere'"),
        ({"env": "CartPole-v1", "fall": "terminate"}, "Did you mean terminated"),
        ({"env": "CartPole-v1", "set": {"env.gravty": 1}}, "unexpected keyword argument 'gravty'"),
        ({"env": f"{TOYS}:Relay"}, "use `up central`"),
        ({"env": f"{TOYS}:Gambol"}, "Did you mean Gamble"),
        ({"source": "team", "env": "builtins:dict"}, "gave a dict, not a Gymnasium environment"),
        (
            {"net": f"{toy_nets.__file__}:TooWide"},
            r"must return \[2, 9\] for two observations, not \[2, 10\]",
        ),
        (
            {"net": f"{toy_nets.__file__}:CabinetNet"},
            r"cannot run toy_nets:CabinetNet.*toy_nets.py, line \d+",
        ),
        ({"fall": "terminated"}, "give --env too"),
    ],
)
def test_a_mismatch_is_one_clear_message(options, complaint):
    with pytest.raises(BadInput, match=complaint) as refusal:
        train(**options)
    assert "Traceback" not in str(refusal.value)
    assert not Path("run").exists()
