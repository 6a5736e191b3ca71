"""Agents that come and go under load, jobs in the background, and more pairs in a live run.

Usage: python benchmarks/fleets.py
"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from agentctl.launch import up

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from members import Member, Streamer

CHANGES, EACH = (
    200,
    50,
)  # Each of two agents sends three times so many numbers four ways, per guest.


def churn(out: str) -> str:
    pauses = []
    with up({"stayer": {"class": Streamer, "count": 2}}, out) as run:
        for number in range(CHANGES):
            for name in ("stayer-1", "stayer-2"):
                run.inform(name, 2 * EACH)
            pauses.append(run.add(f"guest-{number}", Member)["pause_seconds"] * 1000)
            for name in ("stayer-1", "stayer-2"):
                run.inform(name, EACH)
            run.remove(f"guest-{number}")
        run.settle()
        ways = [run.request(f"stayer-{n}", None).content for n in (1, 2)]
        launcher = psutil.Process(run.status()["launcher"]["pid"])
        extra = len(launcher.children(recursive=True)) - 4  # A fork server, a broker and the two.
    whole = sum(count for own in ways for count in own.values())
    return (
        f"{CHANGES} adds and removes: {whole:,} of {24 * EACH * CHANGES:,} messages came once, in "
        f"order; {extra} processes left; pauses {median(pauses):.0f} ms, at most {max(pauses):.0f}"
    )


def jobs(out: str) -> str:
    said = []
    with up({"worker": Member}, out) as run:
        for is_killed in (False, True):
            began, slowest = time.monotonic(), 0.0
            run.request("worker", ["work", 20, 1])
            if is_killed:
                time.sleep(0.5)
                os.kill(run.status()["agents"]["worker"]["pid"], signal.SIGKILL)
            results = []
            while len(results) < 20 * (1 + is_killed):
                asked = time.monotonic()
                results = run.request("worker", ["get", "results"]).content
                slowest = max(slowest, time.monotonic() - asked)
            seconds = time.monotonic() - began
            said.append(
                f"{len(results)} results after {seconds:.2f} s, answers within {slowest:.3f} s"
            )
    return f"20 jobs of a second: {said[0]}. 20 more, with a kill: {said[1]}"


def pairs(out: str) -> str:
    with up(pairs=3, out=out, seed=1) as run:
        while run.request("explorer-1", None).content["episodes"] < 100:
            time.sleep(0.05)
        run.scale(pairs=5)
        agents = run.wait()["agents"]
    keys = "of_optimum", "falls", "repeated_falls", "falls_from_others"
    rows = (f"{n} {[round(agents[n][k], 4) for k in keys]}" for n in agents if "explorer" in n)
    return f"scale from 3 pairs to 5, {keys}: {'; '.join(rows)}"


if __name__ == "__main__":
    for measure in (churn, jobs, pairs):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(folder), flush=True)
