"""The games that teams learn. The figure for each is the team's summed return on fresh games."""

import os
from collections.abc import Callable
from typing import Any

import psutil

OUR_SECONDS, PEERS_SECONDS = 150, 600  # Of CPU time, in all of a contestant's processes.
GAMES = 1000
FORAGING = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
# BenchMARL's settings of the two scenarios, where they differ from VMAS's own.
SCENARIOS = {"navigation": "navigation", "spread": "simple_spread"}
KEYWORDS = {"n_agents": 3, "max_steps": 100, "continuous_actions": True, "clamp_actions": True}
OWN_KEYWORDS = {"navigation": {"shared_rew": False}, "spread": {}}


def seed() -> int:
    return int(os.environ.get("SEED", "1"))


def cpu_seconds(pid: int | None = None) -> float:
    """Of a process and all that it has started."""
    root = psutil.Process(pid)
    return sum(sum(own.cpu_times()[:4]) for own in [root, *root.children(recursive=True)])


def vmas_return(game: str, act: Callable[[list[Any]], list[Any]]) -> float:
    """Every contestant gets the same games, in VMAS itself."""
    import torch
    import vmas

    env = vmas.make_env(SCENARIOS[game], GAMES, seed=10**6, **KEYWORDS, **OWN_KEYWORDS[game])
    seen, goes_on, total = env.reset(), torch.ones(GAMES, dtype=torch.bool), 0.0
    while goes_on.any():
        with torch.no_grad():
            seen, rewards, ended, _ = env.step(act(seen))
        total += torch.stack(rewards)[:, goes_on].sum().item()
        goes_on &= ~ended
    return total / GAMES
