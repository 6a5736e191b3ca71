"""How fast a team collects steps from users' environments.

Usage: python benchmarks/collecting.py [rates] [worlds]
It needs `lbforaging` and `mpe2`.
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil

from agentctl.agents.rl.external import External
from agentctl.launch import up

ENVIRONMENTS = ["lbforaging:Foraging-8x8-2p-2f-coop-v3", "mpe2.simple_spread_v4"]
NO_EVALUATION = {"evaluation.every": 10**9, "evaluation.games": 1, "evaluation.last_games": 1}
SECONDS, ROUNDS = 4, 3


def slow() -> gymnasium.Env[Any, Any]:
    """CartPole, as if each step waited 5 ms for a simulator."""
    env = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformReward(env, lambda reward: time.sleep(0.005) or reward)


def bare(name: str) -> float:
    """Steps a CPU-second of one instance, with actions that are drawn beforehand."""
    env = External(id=name).maker()[0]()
    names = getattr(env, "possible_agents", None)
    rows = np.random.default_rng(0).integers(5, size=(1000, len(names or env.action_space)))
    actions = [dict(zip(names, row, strict=True)) if names else tuple(row) for row in rows.tolist()]
    steps, began, has_ended = 0, time.process_time(), True
    while time.process_time() - began < SECONDS:
        for action in actions:
            if has_ended:
                env.reset(seed=steps)
            result, steps = env.step(action), steps + 1
            has_ended = not env.agents if names else result[2] or result[3]
    return steps / (time.process_time() - began)


@contextmanager
def team(env: str, games: int | None) -> Iterator[Any]:
    settings = NO_EVALUATION | ({"play.games": games} if games else {})
    with (
        tempfile.TemporaryDirectory() as out,
        up("team", out, env=env, steps=10**9, set=settings) as run,
    ):
        time.sleep(2)
        yield run


def collected(run: Any) -> float:
    """Steps a CPU-second of the world, the controllers and the broker: all but the trainer."""
    status = run.status()
    pids = [agent["pid"] for name, agent in status["agents"].items() if name != "trainer"]

    def now() -> np.ndarray:
        cpu = sum(sum(psutil.Process(p).cpu_times()[:2]) for p in [*pids, status["broker"]["pid"]])
        return np.array([run.request("world", None).content["steps"], cpu])

    before = now()
    time.sleep(SECONDS)
    steps, cpu = now() - before
    return steps / cpu


def rates() -> None:
    for name, games in itertools.product(ENVIRONMENTS, (None, 64, 1024)):
        rounds = []
        for _ in range(ROUNDS):
            with team(name, games) as run:
                ours = collected(run)
            rounds.append((ours, bare(name)))
        ours, alone = np.median(rounds, axis=0)
        print(
            f"{name}, {games or 'the default'} games: {ours:,.0f} of {alone:,.0f} steps "
            f"a CPU-second, {ours / alone:.0%}"
        )


def worlds() -> None:
    for count in (1, 4):
        with tempfile.TemporaryDirectory() as out:
            options = {"env": f"{Path(__file__)}:slow", "worlds": count, "set": NO_EVALUATION}
            with up("team", out, steps=8192, **options) as run:
                began = time.monotonic()
                run.wait()
            print(f"{count} worlds: 8,192 steps of 5 ms in {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    for measure in (rates, worlds):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            measure()
