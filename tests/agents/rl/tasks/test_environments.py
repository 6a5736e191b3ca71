"""Users' environments give their true score, or are refused by name."""

from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
import quirks
import torch
import toys
from harness import EXAMPLES, agentctl, events, outcome, report, summary, train, wait_until

from agentctl.agents import load_policy
from agentctl.envs.adapters import horizon
from agentctl.launch import BadInput, RunFailed, up

QUIRKS = quirks.__file__
FORAGING = "lbforaging:Foraging-5x5-2p-1f-v3"
BRIEF = {"play.games": 2, "play.rollout": 4, "evaluation.last_games": 2}
GREEDY = {"evaluation.actions": "greedy"}


def explorer(env, **options):
    return train(env=f"{QUIRKS}:{env}", pairs=1, share="none", **options)["explorer-1"]


@pytest.mark.parametrize("env", ["timestamps", "boxed_reward", "picture", "frames"])
def test_an_unusual_but_valid_environment_is_learnt(env):
    assert explorer(env, steps=600)["score"] == 4
    weights = torch.load("run/policies/explorer-1.pt", weights_only=True).values()
    assert any(x.ndim == 4 for x in weights) == (env in ("picture", "frames"))


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ("fractions_as_bytes", r"observation holds 0\.[16], which is outside Box"),
        ("below_its_space", "observation holds -1, which is outside Discrete"),
        ("not_a_number", "at step 2 of .*not_a_number.* observation holds nan"),
        ("transposed", r"observation has the shape \(3, 2\), and must have \(2, 3\)"),
        ("old_step", "step returned .* and must return 5 values"),
        ("endless_reward", "reward holds inf"),
        ("ambiguous_mask", "could be the joint actions or the parts"),
        ("several_rewards", "reward has 2 numbers, and must be one"),
        ("other_space", "is a builtins.range, and not Gymnasium's"),
        ("Turns", "is played in turns"),
        ("Vanishing", "env.agents is empty, but no agent is terminated or truncated"),
    ],
)
def test_a_mistake_is_named_before_training(env, complaint):
    with pytest.raises(BadInput, match=complaint):
        train("team", env=f"{QUIRKS}:{env}")
    assert not Path("run").exists()


@pytest.mark.parametrize("when", ["training", "evaluation"])
def test_a_late_fault_names_its_place_and_keeps_the_checkpoint_and_the_policy(when):
    settings = {"env.when": when, "evaluation.every": 64, "evaluation.most_share": 100}
    settings |= BRIEF | {"evaluation.games": 2}
    with (
        pytest.raises(RunFailed, match=r"step 3 of .*Sours.*, observation holds nan"),
        up("team", "run", env=f"{QUIRKS}:Sours", steps=10**9, set=settings, on="inline") as run,
    ):
        wait_until(Path("run/policies/trainer.pt").exists)
        Path("sour").touch()
        run.wait()
    Path("sour").unlink()
    assert load_policy("run", "team").evaluate(3)["games"] == 3
    agentctl("resume", "run", "--on", "inline", "--detach")
    agentctl("down")


@pytest.mark.parametrize(
    ("env", "settings", "length"),
    [
        ("wrapped_limit", {}, 700),
        ("Pair", {"env.length": 550}, 550),
        ("Pair", {"env.lingers": True}, 3),
        ("Treadmill", {"play.horizon": 30}, 30),
        ("Treadmill", {}, 2000),
    ],
)
def test_a_game_ends_when_it_says_so_and_a_horizon_is_announced(env, settings, length, monkeypatch):
    monkeypatch.setattr(horizon, "LONGEST", 2000)
    trainer = train("team", env=f"{QUIRKS}:{env}", steps=8, set=BRIEF | GREEDY | settings)[
        "trainer"
    ]
    assert trainer["episode_length"] == length
    assert ("had not ended after 2,000 steps" in str(events("notice"))) == (length == 2000)


@pytest.mark.parametrize(("system", "env"), [("pairs", "SharedClock"), ("team", "OneLicence")])
def test_a_simulator_that_allows_one_instance_is_scored_rightly(system, env):
    options = ("--pairs", 1, "--share", "none") * (system == "pairs")
    done = report("up", system, *options, "--env", f"{QUIRKS}:{env}", "--steps", 32, "--out", "run")
    assert [agent["score"] for agent in done["agents"].values() if "score" in agent] == [12]
    assert "allows one instance in a process" in str(events("notice"))
    assert [row["score"] for row in report("eval", "run", "--games", 3).values()] == [12]


def test_a_simulator_that_allows_one_instance_is_refused_inline():
    with pytest.raises(BadInput, match="--on local"):
        train("team", env=f"{QUIRKS}:OneLicence")


def test_eval_gives_the_teams_sum_each_return_and_the_last_info_also_of_a_changed_environment():
    train("team", env=f"{QUIRKS}:Pair", steps=8, set=BRIEF)
    result = report("eval", "run", "--games", 4, "--set", "env.length=5")["team"]
    assert (result["score"], result["team_return"]) == (10, 20)
    assert (result["returns"], result["info"]) == ({"left": 5, "right": 15}, {"won": 1, "clock": 5})


def plain_return(policy, env, games):
    """The mean of the members' summed returns, from a loop as a user writes it."""
    total = 0.0
    for seed in range(games):
        policy.reset()
        (seen, info), is_over = env.reset(seed=seed), False
        while not is_over:
            seen, rewards, terminated, truncated, info = env.step(policy(seen, info))
            total, is_over = total + np.sum(rewards), terminated or truncated
    return total / games


@pytest.mark.parametrize("system", ["team", "central"])
@pytest.mark.parametrize(("env", "best"), [("Twins", 6), ("Echo", 4)])
def test_tuples_and_a_lone_agent_are_teams_whose_policy_plays_the_plain_game(system, env, best):
    train(system, env=f"{QUIRKS}:{env}", steps=6000)
    policy = load_policy("run", "team")
    assert policy.evaluate(20)["team_return"] == best
    assert plain_return(policy, getattr(quirks, env)(), 20) == best


def test_the_policy_samples_where_that_has_done_better_than_acting_greedily():
    trainer = train("team", env=f"{QUIRKS}:Alternate", steps=1000, set={"play.games": 8})["trainer"]
    assert (trainer["actions"], trainer["score"] > 3) == ("sampled", True)
    assert {"training_return", "value_loss", "policy_loss", "entropy"} <= trainer.keys()
    assert plain_return(load_policy("run", "team"), quirks.Alternate(), 20) > 3
    assert report("eval", "run", "--actions", "greedy")["team"]["score"] == 0


def test_an_id_in_pettingzoos_registry_is_found():
    if not hasattr(pettingzoo, "register"):
        pytest.skip("needs PettingZoo's registry")
    source = f"import pettingzoo\n{Path(QUIRKS).read_text()}\n"
    Path("zoo.py").write_text(f"{source}pettingzoo.register('parallel', 'my/pair-v0', Pair)")
    assert train("team", env="zoo.py:my/pair-v0", steps=8, set=BRIEF)["trainer"]["score"] == 6


def test_the_batched_example_is_learnt():
    env = f"{EXAMPLES}/rendezvous.py:Rendezvous"
    assert (
        train("team", env=env, steps=12_000, set={"env.cells": 5, "play.games": 64})["trainer"][
            "info"
        ]["success"]
        > 0.95
    )


@pytest.mark.parametrize(
    "env", [FORAGING, "vmas:navigation", f"{EXAMPLES}/rendezvous.py:Rendezvous"]
)
def test_a_run_that_is_resumed_ends_as_one_that_never_stopped(env):
    settings = {"play.games": 4, "evaluation.last_games": 2, "evaluation.actions": "greedy"}
    settings |= {"env.max_steps": 20} if "vmas" in env else {"ppo.passes": 1}
    train("team", env=env, steps=320, out="whole", set=settings)
    train("team", env=env, steps=224, set=settings)
    agentctl("resume", "run", "--steps", 320)
    weights = [outcome(run)["agents"]["trainer"]["weights_sha256"] for run in ("run", "whole")]
    assert weights[0] == weights[1]
    assert not summary()["agents"]["world"].get("restarted_games")


def test_a_policy_scores_in_plain_foraging_as_eval_says():
    train("team", env=FORAGING, steps=1, set=BRIEF)
    policy = load_policy("run", "team").acting("sampled")
    result = policy.evaluate(100)
    own = plain_return(policy, gymnasium.make(FORAGING, disable_env_checker=True), 100)
    assert own == pytest.approx(result["team_return"], abs=8 * result["standard_error"])


def test_an_environment_that_does_not_repeat_its_games_is_announced():
    train("team", env=f"{toys.__file__}:Relay", steps=8, set=BRIEF | {"env.unseeded": True})
    assert "will end with other weights" in str(events("notice"))
