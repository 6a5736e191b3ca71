"""Kills one process at a random moment in each of many runs, and compares each with a calm run.

Usage: python benchmarks/kills.py RUNS SYSTEM [KEY=VALUE ...], such as 50 pairs budget.episodes=100
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from agentctl.launch import RunFailed, up

rng = random.Random(0)


def play(system: str, settings: list[str], kill_after: float | None) -> tuple[Any, float, str]:
    """What must not change, how long the agents ran, and what was recovered from."""
    settings = [*settings, "run.checkpoint_seconds=0.5"]
    with tempfile.TemporaryDirectory() as out, up(system, out, set=settings) as run:
        began, status = time.monotonic(), run.status()
        if kill_after is not None:
            victim = rng.choice([*status["agents"].values(), status["broker"]])
            time.sleep(kill_after)
            try:
                run.status()
                os.kill(victim["pid"], signal.SIGKILL)
            except RunFailed, ProcessLookupError:
                pass  # The run was over. It does not count.
        summary = run.wait()
        rows = list(map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines()))
    metrics = sorted(({**row, "wall_seconds": 0} for row in rows), key=lambda row: row["agent"])
    weights = [agent.get("weights_sha256") for agent in summary["agents"].values()]
    story = "; ".join(event["text"] for event in summary["events"])
    return (weights, metrics, summary["messages"]), time.monotonic() - began, story


if __name__ == "__main__":
    wanted, system, settings = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
    calm, seconds, _ = play(system, settings, None)
    results: list[bool] = []
    while len(results) < wanted:
        outcome, _, story = play(system, settings, rng.uniform(0, seconds))
        if story or outcome != calm:
            results.append(outcome == calm)
            print("same" if results[-1] else "DIFFERENT", story, sep=": ", flush=True)
    print(f"{sum(results)} of {wanted} killed runs ended as the calm one did")
    sys.exit(not all(results))
