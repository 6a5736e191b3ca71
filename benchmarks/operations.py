"""What swaps, checkpoints and an attached monitor cost. Usage: python benchmarks/operations.py"""

import contextlib
import os
import pty
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from agentctl.launch import up

EXAMPLES = Path(__file__).parents[1] / "examples"
REPEATS = 2


def swap_pauses(source: str, agent: str, target: str, **options: Any) -> str:
    with tempfile.TemporaryDirectory() as out, up(source, out, **options) as run:
        while source == "pairs" and run.request(agent, None).content["steps"] < 10_000:
            pass  # Until the replay is full.
        pauses = [run.swap(agent, target)["pause_seconds"] * 1000 for _ in range(10)]
    return f"median {median(pauses):.0f} ms, longest {max(pauses):.0f} ms"


@contextlib.contextmanager
def monitor(run: str) -> Iterator[None]:
    def drain() -> None:
        with contextlib.suppress(OSError):
            while os.read(ours, 1 << 16):
                pass

    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "agentctl.launch", "monitor", "--run", run]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs) as process:
        threading.Thread(target=drain, daemon=True).start()
        yield
        process.terminate()
    os.close(theirs)


def train(checkpoint_seconds: float, watched: bool) -> tuple[float, str]:
    options = {"episodes": 1000, "set": {"run.checkpoint_seconds": checkpoint_seconds}}
    with (
        tempfile.TemporaryDirectory() as out,
        up("pairs", out, **options) as run,
        monitor(out) if watched else contextlib.nullcontext(),
    ):
        summary = run.wait()
    return summary["wall_seconds"], summary["agents"]["explorer-1"]["weights_sha256"]


if __name__ == "__main__":
    counter = f"{EXAMPLES}/counter.py:Counter"
    many = {"agents.counter.count": 6}
    print(
        "swap, 6 torch-free agents:",
        swap_pauses(f"{EXAMPLES}/counter.toml", "counter-1", counter, set=many),
    )
    explorer = "agentctl.agents.pairs:Explorer"
    print("swap, 3 pairs:", swap_pauses("pairs", "explorer-1", explorer, episodes=10**6))
    cases = {"no checkpoints": (1e6, False), "default": (10, False), "with a monitor": (10, True)}
    rounds = [[train(*case) for case in cases.values()] for _ in range(REPEATS)]
    for name, runs in zip(cases, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {sorted(seconds for seconds, _ in runs)} s")
    print("distinct weights:", len({weights for runs in rounds for _, weights in runs}))
