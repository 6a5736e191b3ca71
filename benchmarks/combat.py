"""Win rates of the scripts or of a run's team, and where a team's attention goes.

Usage: python benchmarks/combat.py [RUN]
"""

import sys
from functools import partial

import numpy as np
import torch

from agentctl.agents import load_policy
from agentctl.agents.team.judge import CombatPolicy
from agentctl.envs import combat_scripts as scripts
from agentctl.envs.combat import CombatGames, Rules
from agentctl.nets.comm import Attention

GAMES = 2000


def baselines() -> None:
    teams = {
        "random": scripts.random,
        "stand and fire": scripts.stand_and_fire,
        "the enemy's script": scripts.mirror,
        "rally, on own sight": partial(scripts.rally, shared_sight=False),
        "rally, on shared sight": scripts.rally,
    }
    for name, team in teams.items():
        for spawn in ("blocks", "scatter"):
            games = CombatGames(Rules(spawn=spawn), 5 * GAMES, np.random.default_rng(0))
            print(f"{name}, {spawn}: {scripts.win_rate(team, games):.1%}")


def attention_by_sight(policy: CombatPolicy) -> None:
    """Only receivers that hear both kinds of ally count, so that the two means compare."""
    games, paid = CombatGames(policy.rules, GAMES, np.random.default_rng(0)), []
    others = ~np.eye(policy.rules.team, dtype=bool)
    sees = games.sees[games.learners, games.enemies].any(axis=1).T
    for decision, step in policy.fight(games):
        weights, alive = policy.attention(decision), decision.alive[:, 0].numpy()
        heard = alive[:, :, None] & alive[:, None] & others
        kinds = [heard & sees[:, None], heard & ~sees[:, None]]
        both = kinds[0].any(axis=2) & kinds[1].any(axis=2)
        paid.append([(weights * kind)[both].sum(1) / kind[both].sum(1) for kind in kinds])
        sees = games.sees[games.learners, games.enemies].any(axis=1).T[~step.ended]
    seeing, blind = np.concatenate(paid, axis=1).mean(axis=1)
    print(f"weight on an ally who sees an enemy {seeing:.3f}, on one who does not {blind:.3f}")


def study(policy: CombatPolicy) -> None:
    print(f"as trained: {policy.evaluate(GAMES)['score']:.1%}")
    for links in ({"loss": 0}, {"loss": 0.5}, {"loss": 1}, {"delay": 2}):
        print(f"{links}: {policy.over(**links).evaluate(GAMES)['score']:.1%}")
    if isinstance(comm := policy.net.comm, Attention):
        attention_by_sight(policy)
        for parameter in comm.receiver.parameters():  # Every score is then 0.
            parameter.detach().zero_()
        print(f"weights forced uniform: {policy.evaluate(GAMES)['score']:.1%}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) == 1:
        baselines()
    else:
        policy = load_policy(sys.argv[1], "team")
        assert isinstance(policy, CombatPolicy)
        study(policy)
