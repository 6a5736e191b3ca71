"""A resource run's policy beside the two scripts and, on small grids, the exact optimum.

Usage: python benchmarks/resource_game.py RUN [LAYOUTS]

With LAYOUTS, the policy and the solver meet on that many layouts of the observers.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from agentctl.agents import load_policy
from agentctl.agents.rl.policies.evaluation import moves
from agentctl.envs.episodes import Move, play, tally
from agentctl.envs.resource import baselines
from agentctl.envs.resource.solver import optimal_return

GAMES_PER_LAYOUT = 1000


def against_scripts(policy: Any, games: int = 10_000) -> None:
    def scripted(script: Callable[[Any], np.ndarray], batch: Any) -> Iterator[Move]:
        return play(batch, lambda _, rows: script(batch.board)[rows])

    task, results = policy.task, {"policy": policy.evaluate(games)}
    for name, script in {"nearest": baselines.nearest, "one each": baselines.one_each}.items():
        batches = task.evaluation_games(games, np.random.default_rng(0))
        results[name] = task.score(tally((scripted(script, b) for b in batches), task.count))
    print(
        *(f"{k}: {r['score']:.2f} ± {r['standard_error']:.2f}" for k, r in results.items()),
        sep="; ",
    )


def against_optimum(policy: Any, layouts: int) -> None:
    task, rng, solved, optima, played = policy.task, np.random.default_rng(0), {}, [], []
    for observers in rng.integers(task.rules.size, size=(layouts, task.rules.observer_count, 2)):
        games = task.games(GAMES_PER_LAYOUT, rng)
        games.board.fixed_observers = observers
        played.append(moves(games, policy.actor, policy.actor.begin(rng)))
        if (key := observers.tobytes()) not in solved:
            solved[key] = optimal_return(task.rules, observers)
        optima.append(solved[key])
    result, optimum = task.score(tally(played, task.count)), np.mean(optima)
    print(
        f"optimum {optimum:.2f} ± {np.std(optima) / np.sqrt(layouts):.2f} over the layouts;",
        f"policy {result['score']:.2f}, or {result['score'] / optimum:.2%}",
    )


if __name__ == "__main__":
    policy = load_policy(sys.argv[1], "team")
    against_scripts(policy)
    if len(sys.argv) > 2:
        against_optimum(policy, int(sys.argv[2]))
