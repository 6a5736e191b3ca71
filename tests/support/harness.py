"""Starting and watching real runs."""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
import tomli_w

from agentctl.launch import up

CAST = Path(__file__).with_name("cast.py")
ROOT = Path(__file__).parents[2]
BLOCKERS = CAST.with_name("blockers.py")
STORED = ROOT / "tests" / "launch" / "storage" / "stored"
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-P", "-m", "agentctl.launch"]
# Given these and `play.members`, a team needs no process to find them out.
PROBED = {"play.games": 64, "play.sides.team": ["*"], "ppo.gamma": 0.96, "dqn.gamma": 0.95}
needs_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")


def agentctl(*arguments, code=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=580, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def train(*source, out="run", **options):
    """Runs a system inline to its end, and returns each agent's summary."""
    with up(*source, out=out, on="inline", **options) as run:
        return run.wait()["agents"]


def report(*arguments, code=0):
    return json.loads(agentctl(*arguments, "--json", code=code).stdout)


def start(*arguments, **options):
    """A command in the background."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes, **options)


def fleet(run=None, **entries):
    """Writes a topology. An entry is the name of a class of the cast, or a table."""
    tables = {name: {"class": e} if isinstance(e, str) else dict(e) for name, e in entries.items()}
    for table in tables.values():
        table["class"] = table["class"] if ":" in table["class"] else cast(table["class"])
    Path("fleet.toml").write_text(tomli_w.dumps({"run": run or {}, "agents": tables}))
    return "fleet.toml"


def cast(name):
    return f"{CAST}:{name}"


def wait_until(condition, what="the condition", seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


def summary(run="run"):
    path = Path(run, "summary.json")
    return json.loads(path.read_text()) if path.exists() else {}


def events(kind, run="run"):
    return [event for event in summary(run).get("events", ()) if event["kind"] == kind]


def metrics(run="run"):
    """Each agent's rows, without the clock."""
    rows = {}
    for row in map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines()):
        del row["wall_seconds"]
        rows.setdefault(row.pop("agent"), []).append(row)
    return rows


def outcome(run="run"):
    """All that must not depend on how a run was scheduled, swapped, killed or resumed."""
    done = summary(run)
    assert done["status"] == "finished"
    agents = {
        name: {k: v for k, v in agent.items() if k not in ("pid", "host", "restarts", "class")}
        for name, agent in done["agents"].items()
    }
    return {"agents": agents, "messages": done["messages"], "metrics": metrics(run)}


def checkpoint_number(run="run"):
    return max(int(path.stem) for path in Path(run, "checkpoints").glob("[0-9]*.zip"))


def marked_processes(mark=None):
    """The living processes that this test started, however many forks ago."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            theirs = process.environ().get("AGENTCTL_TEST")
            if theirs == (mark or os.environ["AGENTCTL_TEST"]) and process.pid != os.getpid():
                found.append(process)
    return found


def one_agent(source, name="mine", **entry):
    """Writes a user's file whose last class is an agent, and a topology that runs it as `one`."""
    source = textwrap.dedent(source)
    Path(f"{name}.py").write_text(f"from agentctl.agents import Agent\n{source}")
    last = re.findall(r"^class (\w+)\(Agent\)", source, re.MULTILINE)[-1]
    return fleet(entry.pop("run", None), one={"class": f"{name}.py:{last}", **entry})
