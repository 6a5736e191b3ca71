"""How soon, how steadily and at how many falls three pairs learn the border task.

Usage: python benchmarks/border.py SEEDS [options of agentctl up], with SEEDS such as 1-10.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def measure(seed: int, options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "agentctl.launch", "up", "--json", "--out", out]
        done = subprocess.run([*command, "--seed", str(seed), *options], capture_output=True)
        summary = json.loads(done.stdout)
        rows = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
        late = [row for row in rows if row["episodes"] >= 500]
    explorers = [agent for agent in summary["agents"].values() if "falls" in agent]
    print(
        f"seed {seed}: solved at {[e['solved_at'] for e in explorers]},",
        f"lowest from episode 500 {min((row['of_optimum'] for row in late), default=0):.2%},",
        f"falls {sum(e['falls'] for e in explorers)},",
        f"repeated {sum(e['repeated_falls'] for e in explorers)},",
        f"{explorers[0]['episodes']} episodes in {summary['wall_seconds']:.1f} s",
        flush=True,
    )


if __name__ == "__main__":
    first, _, last = sys.argv[1].partition("-")
    for seed in range(int(first), int(last or first) + 1):
        measure(seed, sys.argv[2:])
