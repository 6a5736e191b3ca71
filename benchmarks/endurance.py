"""Two long runs with one seed. One is left alone, and the other is killed, swapped and watched.

Usage: python benchmarks/endurance.py MINUTES
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from operations import monitor
from scale import processes

from agentctl.launch import Run, up
from agentctl.launch.storage.files import read_json

CLASSES = {"explorer": "Explorer", "accumulator": "Accumulator"}
rng = random.Random(0)


def disturb(run: Run) -> str:
    status, kind = run.status(), rng.choice(["kill", "swap", "monitor"])
    if kind == "kill":
        if pid := rng.choice([*status["agents"].values(), status["broker"]])["pid"]:
            os.kill(pid, signal.SIGKILL)
    elif kind == "swap":
        name = rng.choice(list(status["agents"]))
        run.swap(name, f"agentctl.agents.pairs:{CLASSES[name.partition('-')[0]]}")
    else:
        with monitor(str(run.path)):
            time.sleep(rng.uniform(1, 10))
    return kind


def megabytes(run: Run) -> float:
    return sum(process.memory_full_info().pss for process in processes(run)) / 1e6


def endure(seconds: float) -> None:
    options = {"pairs": 2, "seconds": seconds, "set": {"run.recoveries": 1000}}
    disturbances, memory = Counter[str](), {}
    with up("pairs", "calm", **options) as calm, up("pairs", "rough", **options) as rough:
        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < seconds - 30:
            memory.setdefault(round(elapsed / 60), megabytes(calm))
            with suppress(ProcessLookupError):
                disturbances[disturb(rough)] += 1
            time.sleep(rng.uniform(0, 30))
        calm.wait()
        print(f"{dict(disturbances)}, {rough.wait()['recoveries']} recoveries")
    print("MB of the calm run, by minute:", *(f"{m}: {size:.0f}" for m, size in memory.items()))


def explorers(run: str) -> list[dict[str, Any]]:
    agents = read_json(Path(run, "summary.json"))["agents"]
    return [row for row in agents.values() if "falls" in row]


def level() -> None:
    """Recoveries cost time, so the run that is behind goes on to the other's last episode."""
    behind, ahead = sorted(("calm", "rough"), key=lambda run: explorers(run)[0]["episodes"])
    last = explorers(ahead)[0]["episodes"]
    command = [sys.executable, "-m", "agentctl.launch", "resume", behind, "--episodes", str(last)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    print(f"{behind} went on to episode {last:,}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        (scratch := Path(home, "tmp")).mkdir()
        os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
        endure(60 * float(sys.argv[1]))
        level()
        calm, rough = ([e["weights_sha256"] for e in explorers(run)] for run in ("calm", "rough"))
        left = [*scratch.iterdir()]
        for process in psutil.process_iter(["environ"]):
            is_ours = (process.info["environ"] or {}).get("TMPDIR") == str(scratch)
            left += [process] if is_ours else []
    print("the same weights" if calm == rough else "DIFFERENT weights", f"and left behind: {left}")
    sys.exit(calm != rough or bool(left))
