"""Time for a message, memory for an agent and idle CPU, in small and large fleets.

Usage: python benchmarks/scale.py
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from agentctl.launch import Run, up

LOADS = Path(__file__).with_name("loads.py")
HOPS, ROUNDS, IDLE_SECONDS = 20_000, 4, 30


def topology(folder: str, role: str, count: int = 1) -> Path:
    """A file of so many agents of one class in `loads.py`."""
    path = Path(folder, f"{role}.toml")
    path.write_text(f'[agents.{role}]\nclass = "{LOADS}:{role.title()}"\ncount = {count}\n')
    return path


def processes(run: Run) -> list[psutil.Process]:
    launcher = psutil.Process(run.status()["launcher"]["pid"])
    return [launcher, *launcher.children(recursive=True)]


def cpu_seconds(run: Run, act: Callable[[], Any]) -> float:
    """Of all the run's processes, while `act` lasts."""
    family = processes(run)

    def spent() -> int:  # In nanoseconds: the usual ticks are too coarse for an idle process.
        files = (f for p in family for f in Path(f"/proc/{p.pid}/task").glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files)

    before = spent()
    act()
    return (spent() - before) / 1e9


def megabytes(run: Run, prefix: str = "") -> list[float]:
    """The PSS of each agent whose name starts so."""
    rows = (row for name, row in run.status()["agents"].items() if name.startswith(prefix))
    return [psutil.Process(row["pid"]).memory_full_info().pss / 1e6 for row in rows]


@contextmanager
def started(source: Any, out: str, **options: Any) -> Iterator[Run]:
    began = time.perf_counter()
    with up(source, Path(out, "run"), **options) as run:
        print(f"  ready in {time.perf_counter() - began:.1f} s")
        yield run


def ring(count: int) -> None:
    print(f"{count} torch-free agents")
    with tempfile.TemporaryDirectory() as out, started(topology(out, "passer", count), out) as run:
        run.request("passer-1", 4 * count)
        began = time.perf_counter()
        run.request("passer-1", HOPS)
        print(f"  {(time.perf_counter() - began) / HOPS * 1e6:.0f} µs for a message")
        time.sleep(11)  # For the checkpoint of that.
        print(f"  {sum(megabytes(run)) / count:.1f} MB for an agent")
        idle = cpu_seconds(run, lambda: time.sleep(IDLE_SECONDS))
        print(f"  {idle / IDLE_SECONDS:.2%} of a core when idle")


def pairs(count: int) -> None:
    def play(last: int) -> None:
        run.request("accumulator-1", {"known": 0, "round": last})

    print(f"{count} pairs")
    with (
        tempfile.TemporaryDirectory() as out,
        started("pairs", out, pairs=count, episodes=10**6) as run,
    ):
        play(1)
        seconds = cpu_seconds(run, lambda: play(1 + ROUNDS)) / ROUNDS
        # In a round each explorer asks, is answered, and is heard by every accumulator.
        print(f"  {seconds / count * 1e3:.0f} ms of CPU for a pair's round of {2 + count} messages")
        for role in ("explorer", "accumulator"):
            print(f"  {sum(megabytes(run, role)) / count:.0f} MB for an {role}")


if __name__ == "__main__":
    for agents in (25, 250):
        ring(agents)
    for explorers in (3, 32):
        pairs(explorers)
