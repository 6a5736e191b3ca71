"""Win rates of the combat scripts. Usage: python benchmarks/combat.py"""

from functools import partial

import numpy as np

from agentctl.envs.combat import Rules
from agentctl.envs.combat import baselines as scripts
from agentctl.envs.combat.env import CombatBatch

TEAMS = {
    "random": scripts.random,
    "stand and fire": scripts.stand_and_fire,
    "the enemy's script": scripts.mirror,
    "rally, on own sight": partial(scripts.rally, shared_sight=False),
    "rally, on shared sight": scripts.rally,
}

if __name__ == "__main__":
    for name, team in TEAMS.items():
        for spawn in ("blocks", "scatter"):
            games = CombatBatch(10_000, np.random.default_rng(0), Rules(spawn=spawn))
            print(f"{name}, {spawn}: {scripts.win_rate(team, games):.1%}")
