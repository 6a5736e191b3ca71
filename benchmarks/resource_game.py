"""A resource run's policy beside the two scripts and, on small grids, the exact optimum.

Usage: python benchmarks/resource_game.py RUN [LAYOUTS]

With LAYOUTS, the policy and the solver meet on that many layouts of the observers.
"""

import sys

import numpy as np

from agentctl.agents import load_policy
from agentctl.agents.central.judge import TeamPolicy, fresh_games
from agentctl.envs.resource import baselines
from agentctl.envs.resource.game import ResourceGames
from agentctl.envs.resource.scores import score
from agentctl.envs.resource.solver import optimal_return

GAMES_PER_LAYOUT = 1000


def against_scripts(policy: TeamPolicy, games: int = 10_000) -> None:
    teams = {"policy": policy.play, "nearest": baselines.nearest}
    for name, team in (teams | {"one each": baselines.one_each}).items():
        result = score(team, fresh_games(policy.rules, games, seed=0))
        print(f"{name}: {result['score']:.2f} ± {result['standard_error']:.2f}", end="; ")
    print()


def against_optimum(policy: TeamPolicy, layouts: int) -> None:
    rng, solved, optima, batches = np.random.default_rng(0), {}, [], []
    for _ in range(layouts):
        batches.append(games := ResourceGames(policy.rules, GAMES_PER_LAYOUT, rng))
        games.observers[:] = observers = games.observers[0]
        if (key := observers.tobytes()) not in solved:
            solved[key] = optimal_return(policy.rules, observers)
        optima.append(solved[key])
    result, optimum = score(policy.play, batches), np.mean(optima)
    print(
        f"optimum {optimum:.2f} ± {np.std(optima) / np.sqrt(layouts):.2f} over the layouts;",
        f"policy {result['score']:.2f}, or {result['score'] / optimum:.2%}",
    )


if __name__ == "__main__":
    policy = load_policy(sys.argv[1], "team")
    assert isinstance(policy, TeamPolicy)
    against_scripts(policy)
    if len(sys.argv) > 2:
        against_optimum(policy, int(sys.argv[2]))
