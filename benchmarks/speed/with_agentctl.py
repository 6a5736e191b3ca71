"""agentctl, through its public interface and with its default guarantees."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import games
import numpy as np
from work import CARTPOLE_STEPS, WORKS, answer, rate, timed

from agentctl.agents import load_policy
from agentctl.envs.combat.game import CombatGames, Rules
from agentctl.launch import Run, connect, up

TALKERS = Path(__file__).with_name("talkers.toml")
AGENTCTL = str(Path(sys.executable).with_name("agentctl"))
# The peers' network, batch and rate of updates: one for every 8 steps.
CARTPOLE = {"play.games": 8, "network.hidden": [64, 64], "learner.batch": 64, "falls.rehearse": 0}
CARTPOLE |= {"play.steps_per_update": 8, "play.steps_per_transition": 1, "epsilon.most_repeats": 1}
CARTPOLE |= {"learner.optimiser": "adam", "learner.advantage": 0, "learner.average_over": 0}
SHORT = {
    "pairs": {"episodes": 300},
    "resource": {"steps": 500_000},
    "combat": {"steps": 200_000},
}


@contextmanager
def running(source: Any = "pairs", **options: Any) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as out, up(source, out, **options) as run:
        yield run


def command(*words: Any) -> float:
    return timed(lambda: subprocess.run([AGENTCTL, *words], check=True, capture_output=True))


def talk(name: str) -> float:
    work = WORKS[name]
    with running(TALKERS, set={"agents.sink.count": work.receivers}) as run:
        return rate(lambda n: run.request("source", [list(work), n]).content, work)


def launch(*arguments: Any, first_row: bool = False) -> float:
    """Seconds from typing the command until the agents are ready, or have played."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        command("up", *arguments, "--out", out, "--detach")
        if first_row:
            with connect(out) as run:
                run.request("accumulator-1", {"known": 0, "round": 1})
        seconds = time.perf_counter() - began
        command("down", "--run", out)
    return seconds


def border() -> float:
    """CPU-seconds of a whole run that stops at its first 99%."""
    with running(pairs=1, seed=time.time_ns() % 1000, set={"goal.hold": 0}) as run:
        return run.wait()["cpu_seconds"]


def cartpole() -> float:
    """Steps a CPU-second of a whole run."""
    settings = CARTPOLE | {"goal.evaluate_every": 10**9}
    options = {"env": "CartPole-v1", "fall": "terminated", "steps": CARTPOLE_STEPS}
    with running(pairs=1, set=settings, **options) as run:
        summary = run.wait()
    return summary["agents"]["explorer-1"]["steps"] / summary["cpu_seconds"]


def combat() -> float:
    rng = np.random.default_rng(0)
    fights, actions = CombatGames(Rules(), 1024, rng), rng.integers(10, size=(200, 5, 1024))

    def play() -> None:
        fights.reset(np.ones(1024, bool))
        for action in actions:
            fights.step(action)
            fights.reset(fights.results()[1])
            fights.observe(), fights.allowed()

    return len(actions) * 1024 / timed(play)


def training(system: str, on: str) -> float:
    """Seconds for a short run, start included."""
    with tempfile.TemporaryDirectory() as out:
        [(budget, limit)] = SHORT[system].items()
        command("up", system, f"--{budget}", str(limit), "--on", on, "--out", out)
        return json.loads(Path(out, "summary.json").read_bytes())["wall_seconds"]


def learn(game: str) -> float:
    """The default recipe, stopped in time for its last evaluation to fit the budget too."""
    options: dict[str, Any] = {"env": games.FORAGING}
    if game in games.SCENARIOS:
        keywords = games.KEYWORDS | games.OWN_KEYWORDS[game]
        options["env"] = f"vmas:{games.SCENARIOS[game]}"
        options["set"] = {f"env.{key}": value for key, value in keywords.items()}
    with tempfile.TemporaryDirectory() as out:
        with up("team", out, comm="none", steps=10**10, seed=games.seed(), **options):
            while games.cpu_seconds() < games.OUR_SECONDS - 6:
                time.sleep(0.5)
        used = json.loads(Path(out, "summary.json").read_bytes())["cpu_seconds"]
        if used > games.OUR_SECONDS:
            sys.exit(f"it took {used:.0f} CPU-seconds")
        policy = load_policy(out, "team")
        if game in games.SCENARIOS:
            return games.vmas_return(game, policy)
        return policy.evaluate(games.GAMES)["team_return"]


def measure(name: str) -> float:
    if name in ("foraging", *games.SCENARIOS):
        return learn(name)
    if name in WORKS:
        return talk(name)
    if name in ("ps", "send"):
        with running(TALKERS) as run:
            more = ["sink-1", "--request", "1"] if name == "send" else []
            return command(name, *more, "--run", run.path)
    if name.partition(" ")[0] in SHORT and name != "combat rules":
        return training(*name.split())
    return {
        "help": lambda: command("--help"),
        "six agents": lambda: launch(TALKERS, "--set", "agents.sink.count=5"),
        "first episode": lambda: launch("--pairs", "3", first_row=True),
        "import torch": lambda: timed(
            lambda: subprocess.run([sys.executable, "-c", "import torch"])
        ),
        "border": border,
        "cartpole": cartpole,
        "combat rules": combat,
    }[name]()


if __name__ == "__main__":
    answer(measure)
