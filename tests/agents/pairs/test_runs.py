"""Whole runs of pairs, as processes."""

import os
from pathlib import Path

import gymnasium
import pytest
import torch
from harness import agentctl, metrics, outcome, report

from agentctl.agents import load_policy
from agentctl.envs.border.game import starts
from agentctl.launch import BadInput, up


def explorers(summary):
    return [agent for name, agent in summary["agents"].items() if name.startswith("explorer")]


def test_three_pairs_solve_the_task_and_fall_less_by_sharing():
    shared = report("up", "--pairs", 3, "--out", "run", "--set", "goal.hold=200")
    assert shared["status"] == "finished"
    for explorer in explorers(shared):
        assert explorer["solved_at"] <= 500
        assert explorer["repeated_falls"] == 0 < explorer["falls_from_others"]
    assert len({explorer["weights_sha256"] for explorer in explorers(shared)}) == 3

    policy, env, total = load_policy("run", "explorer-2"), gymnasium.make("agentctl/Border-v0"), 0
    for start in starts():
        observation, _ = env.reset(options={"start": tuple(start)})
        for _ in range(21):
            observation, reward, fell, _, _ = env.step(policy(observation))
            total += reward
            assert not fell
    assert total / 81 >= 0.99 * 1823.614
    assert report("eval", "run")["explorer-2"]["score"] == pytest.approx(total / 81)
    assert shared["agents"]["explorer-2"]["score"] == pytest.approx(total / 81)
    assert report("eval", "run", "--games", 500)["explorer-1"]["games"] == 500
    assert "step 21" in agentctl("watch", "run", "--policy", "explorer-3").stdout
    assert torch.load("run/policies/explorer-1.pt", weights_only=True)
    with pytest.raises(BadInput, match="Did you mean explorer-3"):
        load_policy("run", "explorer-33")

    alone = report("up", "--share", "self", "--episodes", explorers(shared)[0]["episodes"])
    falls = [sum(explorer["falls"] for explorer in explorers(run)) for run in (shared, alone)]
    assert falls[0] <= 0.6 * falls[1]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cannot pin to one core")
def test_a_seed_gives_the_same_run_on_one_core_and_from_its_config():
    one_core = {min(os.sched_getaffinity(0))}
    agentctl("up", "--pairs", 2, "--seed", 5, "--episodes", 25, "--out", "run")
    agentctl(
        "up",
        "run/config.toml",
        "--out",
        "again",
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
    )
    agentctl("up", "run/config.toml", "--out", "other", "--seed", 6)
    assert outcome("run") == outcome("again") != outcome("other")
    assert [row["episodes"] for row in metrics()["explorer-1"]] == [10, 20, 30]
    assert Path("run/config.toml").read_text() == Path("again/config.toml").read_text()


@pytest.mark.parametrize("budget", [("--steps", 500), ("--seconds", 1)])
def test_all_explorers_stop_after_the_same_round(budget):
    done = explorers(report("up", "--share", "all", *budget))
    assert len({explorer["episodes"] for explorer in done}) == 1
    assert min(explorer["steps"] for explorer in done) >= (500 if budget[0] == "--steps" else 1)


@pytest.mark.parametrize("pairs", [1, 16])
def test_it_works_with_few_and_many_pairs(pairs):
    done = report("up", "--pairs", pairs, "--episodes", 20)
    assert [explorer["episodes"] for explorer in explorers(done)] == [20] * pairs
    assert f"accumulator-{pairs}" in done["agents"]


def test_the_paper_preset_reports_every_50_episodes():
    report("up", "--preset", "paper", "--pairs", 1, "--episodes", 51, "--out", "run")
    rows = metrics()["explorer-1"]
    assert [row["episodes"] for row in rows] == [50, 51]
    assert 0 <= rows[0]["accuracy"] <= 1
    assert rows[0]["falls"] > 0 == rows[0]["known_falls"]


def test_only_explorers_load_torch():
    with up("pairs", pairs=1, episodes=100_000) as run:
        status = run.status()
        pids = {name: agent["pid"] for name, agent in status["agents"].items()}
        pids |= {name: status[name]["pid"] for name in ("broker", "launcher")}
        if not Path("/proc/self/maps").exists():
            pytest.skip("needs /proc")
        loaded = [
            n for n, pid in pids.items() if "libtorch" in Path(f"/proc/{pid}/maps").read_text()
        ]
    assert loaded == ["explorer-1"]
