"""Six collectors on 10×10, in one, two, three and six groups, at equal CPU time.

Usage: python benchmarks/groups.py CPU_SECONDS
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch
from resource_game import against_scripts

from agentctl.agents import load_policy
from agentctl.launch import up

SETTINGS = {"env.size": 10, "env.collectors": 6, "env.resources": 6}
SETTINGS |= {"evaluation.every": 10**9, "evaluation.last_games": 1}


def measure(groups: int, cpu_seconds: float) -> None:
    with tempfile.TemporaryDirectory() as out:
        summary = Path(out, "summary.json")
        with up("resource", out, groups=groups, steps=10**9, seed=1, set=SETTINGS) as run:
            while json.loads(summary.read_bytes())["cpu_seconds"] < cpu_seconds:
                time.sleep(0.2)
            steps = run.request("world", None).content["steps"]
        policy = load_policy(out, "team")
    print(f"{groups} groups, {steps:,} steps:", end=" ")
    against_scripts(policy, games=2000)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for groups in (3, 6, 2, 1):
        measure(groups, float(sys.argv[1]))
