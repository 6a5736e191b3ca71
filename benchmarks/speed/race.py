"""Measures agentctl and its peers by turns, and prints a table. `make bench` runs it.

Usage: race.py PEERS_PYTHON ROUNDS [WORK ...]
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

TALK = ["informs", "arrays", "fan-out", "requests", "round trips"]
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
]
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "OMP_NUM_THREADS": "1"}


def measure(python: str, contestant: str, works: list[str]) -> dict[str, float]:
    command = [python, str(Path(__file__).with_name(f"with_{contestant}.py")), *works]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | QUIET)
    if done.returncode:
        sys.exit(f"{contestant} failed:\n{done.stderr}")
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"')))


def spell(values: list[float]) -> str:
    style = ",.0f" if median(values) >= 100 else ".3g"
    return f"{median(values):{style}} ({min(values):{style}}–{max(values):{style}})"


def main(peers_python: str, rounds: str, *wanted: str) -> None:
    if any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
        sys.exit("Some peers probe outside addresses. Use `make bench`, which has no network.")
    # pip has compiled the peers. Python would compile agentctl on first use, unless told not to.
    for package in ("agents", "broker", "envs", "launch", "nets"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(int(rounds)):
        for contestant, works in ENTRIES:
            if works := [work for work in works if not wanted or work in wanted]:
                python = sys.executable if contestant == "agentctl" else peers_python
                for work, figure in measure(python, contestant, works).items():
                    figures[work][contestant].append(figure)
                    print(f"{work}, {contestant}: {figure:,.3f}", file=sys.stderr)
    print("| Work | agentctl | Others |\n| --- | --- | --- |")
    for work, row in figures.items():
        ours = spell(row.pop("agentctl"))
        print(f"| {work} | {ours} | {'; '.join(f'{k} {spell(v)}' for k, v in row.items())} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
