"""Seconds for each command, on a small input and a large one.

Usage: python benchmarks/commands.py [fleet|state|recording|study|pictures ...]
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from scale import LOADS, topology


class Pictures(gymnasium.Env[np.ndarray, int]):
    """A bright square on one half of a noisy picture. The action names the half."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, side: int = 84) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, (side, side, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.clock = 0
        return self.show(), {}

    def step(self, action: int) -> Any:
        self.clock, is_right = self.clock + 1, action == self.half
        return self.show(), float(is_right), False, self.clock == 20, {}

    def show(self) -> np.ndarray:
        picture = self.np_random.integers(32, size=self.observation_space.shape, dtype=np.uint8)
        self.half, quarter = self.np_random.integers(2), len(picture) // 4
        picture[quarter : 2 * quarter, 2 * self.half * quarter :][:, :quarter] = 255
        return picture


def agentctl(*words: Any) -> None:
    began, command = time.perf_counter(), [sys.executable, "-P", "-m", "agentctl.launch"]
    subprocess.run([*command, *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    print(f" {words[0]} {time.perf_counter() - began:.2f}", end="", flush=True)


def fleet(agents: int) -> None:
    agentctl("up", topology(".", "passer", agents), "--out", "run", "--detach")
    for command in (["ps"], ["logs"], ["monitor", "--once"], ["send", "passer-1", "--request", 1]):
        agentctl(*command, "--run", "run")
    agentctl("swap", "passer-1", f"{LOADS}:Passer", "--run", "run")
    agentctl("down", "--run", "run")


def state(size: int) -> None:
    agentctl("up", topology(".", "hoarder"), "--out", "run", "--detach")
    agentctl("send", "hoarder", "--request", size, "--run", "run")
    agentctl("swap", "hoarder", f"{LOADS}:Hoarder", "--run", "run")
    agentctl("send", "hoarder", "--request", size + 1, "--run", "run")
    agentctl("down", "--run", "run")
    agentctl("resume", "run", "--detach")
    command = [sys.executable, "-m", "agentctl.launch", "send", "hoarder", "--request", "0"]
    kept = subprocess.check_output([*command, "--run", "run"])
    agentctl("down", "--run", "run")
    if int(kept) != size + 1:
        sys.exit(" `down` did not save the state")


def recording(messages: int) -> None:
    setting = f"agents.chatterer.settings.messages={messages}"
    agentctl("up", topology(".", "chatterer"), "--set", setting, "--record", "--out", "run")
    agentctl("monitor", "--replay", "run", "--once")
    agentctl("report", "run")


def study(runs: int) -> None:
    lengths = ",".join(str(10_000 + n) for n in range(runs // 2))
    grid = ["--seeds", 2, "--vary", f"agents.chatterer.settings.messages={lengths}"]
    agentctl("sweep", topology(".", "chatterer"), *grid, "--out", "study")
    agentctl("report", "study")


def pictures(side: int) -> None:
    task = ["--env", f"{Path(__file__).absolute()}:Pictures", "--set", f"env.side={side}"]
    agentctl("up", "--pairs", 1, *task, "--fall", "terminated", "--steps", 4000, "--out", "run")
    agentctl("eval", "run", "--games", 100)


SIZES = {fleet: (2, 250), state: (10**3, 10**9), recording: (10**3, 10**6), study: (2, 100)}
SIZES |= {pictures: (12, 84)}

if __name__ == "__main__":
    for work, sizes in SIZES.items():
        for size in sizes if work.__name__ in sys.argv[1:] or not sys.argv[1:] else ():
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                print(f"{work.__name__} {size:,}:", end="")
                work(size)
                print()
