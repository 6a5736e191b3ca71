"""What the system gives an agent's process: arguments, signals and open files."""

import os
import resource
import signal
from functools import partial
from pathlib import Path

import pytest
from harness import agentctl, events, fleet, summary, wait_until

from agentctl.launch import up

WITH_FLAGS = """
import argparse
from agentctl.agents import Agent

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=7)
SEED = parser.parse_args().seed

class Flagged(Agent):
    def on_start(self):
        self.log(imported=SEED, later=parser.parse_args().seed if self.name == "twice" else SEED)
        self.finish()
"""

NO_SIGNAL_ON_CONTINUE = """
import os, signal

def waitpid(*arguments, real=os.waitpid):
    pid, status = real(*arguments)
    if pid:
        how = signal.SIG_BLOCK if os.WIFSTOPPED(status) else signal.SIG_UNBLOCK
        signal.pthread_sigmask(how, [signal.SIGCHLD])
    return pid, status

os.waitpid = waitpid
"""


@pytest.mark.parametrize(
    ("on", "method"), [("local", "fork"), ("local", "spawn"), ("inline", "fork")]
)
def test_users_code_that_parses_flags_finds_none_of_ours(on, method, monkeypatch):
    monkeypatch.setenv("AGENTCTL_START", method)
    Path("flagged.py").write_text(WITH_FLAGS)
    agentctl("up", fleet(twice="flagged.py:Flagged"), "--on", on, "--seed", 1, "--out", "run")
    assert [summary()["agents"]["twice"][key] for key in ("imported", "later")] == [7, 7]


def test_a_module_that_is_imported_into_the_callers_process_finds_none_of_its_flags(monkeypatch):
    monkeypatch.setattr("sys.argv", arguments := ["script.py", "--seed", "1"])
    Path("flagged.py").write_text(WITH_FLAGS)
    with up(fleet(once="flagged.py:Flagged"), on="inline") as run:
        assert run.wait()["agents"]["once"]["imported"] == 7
    assert arguments == ["script.py", "--seed", "1"]


def test_a_process_is_seen_to_continue_where_no_signal_says_so(monkeypatch):
    """As on macOS."""
    Path("sitecustomize.py").write_text(NO_SIGNAL_ON_CONTINUE)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    with up(fleet(keeper="Keeper"), out="run") as run:
        pid = run.status()["agents"]["keeper"]["pid"]
        for how, state in ((signal.SIGSTOP, "frozen"), (signal.SIGCONT, "running")):
            os.kill(pid, how)
            wait_until(lambda: run.status()["agents"]["keeper"]["state"] == state)  # noqa: B023
    assert not events("recovery")


def open_files(soft, hard):
    return {"preexec_fn": partial(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))}


def quitters(count):
    Path("quitter.py").write_text(
        "from agentctl.agents import Agent\nclass Quitter(Agent): on_start = Agent.finish"
    )
    return fleet(quitter={"class": "quitter.py:Quitter", "count": count})


def test_six_hundred_agents_run_inline():
    agentctl("up", quitters(600), "--on", "inline", "--out", "run", **open_files(256, 4096))
    assert (summary()["status"], len(summary()["agents"])) == ("finished", 600)


def test_a_detached_broker_has_room_for_all_its_agents():
    agentctl("up", quitters(60), "--out", "run", "--detach", **open_files(64, 4096))
    wait_until(lambda: summary()["status"] == "finished")


def test_a_fleet_that_needs_more_open_files_than_the_system_allows_is_refused():
    command = ["up", quitters(600), "--on", "inline", "--out", "run"]
    assert "ulimit" in agentctl(*command, code=2, **open_files(256, 1024)).stderr
    assert not Path("run").exists()
