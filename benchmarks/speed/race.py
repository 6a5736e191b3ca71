"""Measures agentctl and its peers by turns, and prints a table. `make bench` runs it.

Usage: race.py ROUNDS [WORK ...]
"""

import compileall
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import psutil

ROOT = Path(__file__).parents[2]
TALK = ["dicts", "dataclasses", "informs", "arrays", "fan-out", "requests", "round trips"]
SYSTEMS = ["pairs", "resource", "combat"]
OURS = [*TALK, "large", "six agents", "first episode", "import torch", "help", "ps", "send"]
OURS += ["combat rules", *(f"{system} {on}" for system in SYSTEMS for on in ("local", "inline"))]
# Each entry is one process. A learner's CPU time is its process's, so each has its own.
ENTRIES = [
    ("agentctl", [*OURS, "border", "cartpole"]),
    ("zmq", ["round trips", "large"]),
    ("osbrain", [*TALK, "six agents"]),
    *((peer, TALK) for peer in ("mango", "spade", "ray")),
    ("sb3", ["border"]),
    ("sb3", ["cartpole"]),
    ("tianshou", ["cartpole"]),
    ("magym", ["combat rules"]),
    *(("agentctl", [game]) for game in ("foraging", "navigation", "spread")),
    *((f"epymarl {learner}", ["foraging"]) for learner in ("mappo", "qmix")),
    *(("benchmarl", [game]) for game in ("navigation", "spread")),
]
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "OMP_NUM_THREADS": "1"}


def python_for(name: str) -> str:
    if name == "agentctl":
        return sys.executable
    own = ROOT / f".peers-{name}"
    return str((own if own.exists() else ROOT / ".peers") / "bin" / "python")


def measure(contestant: str, works: list[str], seed: int) -> dict[str, float]:
    name, _, learner = contestant.partition(" ")
    command = [python_for(name), str(Path(__file__).with_name(f"with_{name}.py")), *works]
    given = QUIET | {"LEARNER": learner, "SEED": str(seed)}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | given)
    if done.returncode:
        sys.exit(f"{contestant} failed:\n{done.stderr}")
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"')))


def spell(values: list[float]) -> str:
    style = ",.0f" if abs(median(values)) >= 100 else ".3g"
    return f"{median(values):{style}} ({min(values):{style}}–{max(values):{style}})"


def main(rounds: str, *wanted: str) -> None:
    if any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
        sys.exit("Some peers probe outside addresses. Use `make bench`, which has no network.")
    if (not wanted or "foraging" in wanted) and "EPYMARL" not in os.environ:
        sys.exit("EPyMARL is not a package. Clone uoe-agents/epymarl, and give EPYMARL=ITS/PATH.")
    # pip has compiled the peers. Python would compile agentctl on first use, unless told not to.
    for package in ("agents", "broker", "envs", "launch", "nets"):
        compileall.compile_dir(ROOT / package, quiet=1)
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in range(1, int(rounds) + 1):
        for contestant, works in ENTRIES:
            if works := [work for work in works if not wanted or work in wanted]:
                for work, figure in measure(contestant, works, seed).items():
                    figures[work][contestant].append(figure)
                    print(f"{work}, {contestant}: {figure:,.3f}", file=sys.stderr)
    print("| Work | agentctl | Others |\n| --- | --- | --- |")
    for work, row in figures.items():
        ours = spell(row.pop("agentctl"))
        print(f"| {work} | {ours} | {'; '.join(f'{k} {spell(v)}' for k, v in row.items())} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
