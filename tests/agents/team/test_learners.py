"""The learners on games with known answers."""

import os
import signal
from itertools import cycle
from pathlib import Path

import puzzles
import pytest
import torch
import toy_nets
from harness import EXAMPLES, PROBED, events, outcome, report, summary, train

from agentctl.agents import load_policy
from agentctl.launch import BadInput, up

PUZZLES = puzzles.__file__
LEARNERS = ["mappo", "ippo", "qmix", "vdn", "iql"]
SMALL = {"model.hidden": 32, "model.encoder": [32], "evaluation.last_games": 2}
SMALL |= {"play.games": 64, "play.rollout": 6, "evaluation.every": 10**6}
KNOWN = PROBED | {"play.members": 2}


def score(env, steps, set=None, **options):
    train("team", env=f"{PUZZLES}:{env}", steps=steps, set=SMALL | KNOWN | (set or {}), **options)
    return load_policy("run", "team").acting("greedy").evaluate(400)["score"]


@pytest.mark.parametrize(("memory", "best"), [("gru", 1), ("none", 0.5)])
def test_recalling_needs_memory(memory, best):
    assert score("Riddle", 6000, memory=memory) == pytest.approx(best, abs=0.06 * (best < 1))


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_solves_a_game_that_needs_both_memory_and_talk(learner):
    assert score("Riddle", 8000, {"env.ask": True}, learner=learner, memory="gru") == 1


@pytest.mark.parametrize(("learner", "best"), [("qmix", 8), ("vdn", 7)])
def test_in_the_two_step_game_only_qmix_finds_the_best_plan(learner, best):
    settings = {"epsilon.floor": 1, "dqn.rate": 3e-3, "dqn.double": False}
    assert score("TwoSteps", 30_000, settings, learner=learner, comm="none") == best


def test_continuous_actions_and_separate_heads_reach_the_optimum():
    assert score("Darts", 20_000) > 0.95
    policy, env = load_policy("run", "team"), puzzles.Darts()
    assert min(env.step(policy(env.reset(seed=1)[0]))[1].values()) > 0.8


def test_a_users_learner_and_unshared_parameters_learn():
    settings = {"env.length": 1, "model.share_parameters": False, "learner.rate": 0.01}
    assert score("Riddle", 8000, settings, learner=f"{EXAMPLES}/reinforce.py:Reinforce") == 1
    weights = torch.load("run/policies/trainer.pt", weights_only=True)
    assert not weights["head.weight"].equal(weights["others.0.head.weight"])


def test_init_starts_from_a_runs_weights_and_no_longer_needs_that_run():
    assert score("Riddle", 4000, {"env.length": 1}) == 1
    Path("run").rename("first")
    assert score("Riddle", 1, {"env.length": 1, "ppo.rate": 1e-9}, init="first") == 1
    with pytest.raises(BadInput, match=r"--init first does not fit: .* is missing there"):
        score("Riddle", 1, init="first", memory="gru", out="other")
    Path("first").rename("gone")
    assert report("resume", "run", "--steps", 800, "--on", "inline")["status"] == "finished"


@pytest.mark.parametrize(("learner", "memory"), list(zip(LEARNERS, cycle(["gru", "none"]))))
def test_a_seed_gives_the_same_weights_inline_and_as_processes_with_a_kill(learner, memory):
    settings = SMALL | KNOWN | {"play.games": 4, "dqn.batch": 12, "run.checkpoint_seconds": 0.1}
    options = {"learner": learner, "memory": memory, "delay": 1, "loss": 0.2, "set": settings}
    options |= {"env": f"{PUZZLES}:Riddle", "steps": 360}
    train("team", out="inline", **options)
    with up("team", out="run", **options) as run:
        pid = run.status()["agents"]["controller-1"]["pid"]
        while run.request("world", None).content["steps"] < 100:
            pass
        os.kill(pid, signal.SIGKILL)
        run.wait()
    assert events("recovery")
    assert outcome()["metrics"] == outcome("inline")["metrics"]
    weights = [summary(run)["agents"]["trainer"]["weights_sha256"] for run in ("run", "inline")]
    assert weights[0] == weights[1]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"learner": "mapo"}, "Did you mean mappo"),
        ({"learner": "qmix", "reward": "own"}, "one value for the team, so give --reward shared"),
        ({"learner": "iql", "env": "Darts"}, "Q-values need discrete ones"),
        ({"set": {"learner.rate": 1}}, "is for a class of your own"),
        (
            {"net": f"{toy_nets.__file__}:Forgetful"},
            "runs a recurrent layer for one step.*--memory gru",
        ),
        ({"net": f"{toy_nets.__file__}:Hoarding"}, "remembers its last call"),
        ({"init": "nowhere"}, "nowhere"),
    ],
)
def test_what_a_learner_cannot_do_is_refused(options, complaint):
    with pytest.raises(BadInput, match=complaint):
        score(**{"env": "Riddle", "steps": 1} | options)


JACKPOT = """
import numpy as np
from gymnasium import spaces
from agentctl.envs import BatchedEnv, TimeStep

class Jackpot(BatchedEnv):
    names, observation_space, action_space = ("a", "b"), spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, which):
        return TimeStep(np.zeros((self.games, 2), int))

    def step(self, actions):
        is_lucky = np.arange(self.games)[:, None] == 63  # Random play has fewer games.
        return TimeStep(actions * 0, actions * 0.01 + 100 * is_lucky, terminated=True)
"""


def test_a_large_reward_that_random_play_missed_still_sets_the_unit():
    Path("jackpot.py").write_text(JACKPOT)
    with up("team", env="jackpot.py:Jackpot", on="inline", steps=1000, set=SMALL | KNOWN) as run:
        trainer = run.agent("trainer")
        run.wait()
    assert trainer.reward_unit == pytest.approx(25, rel=0.01)
