"""Finding one's way round stored runs, the help and the shell."""

import os
import signal
from pathlib import Path

import pytest
from harness import EXAMPLES, PROBED, agentctl, fleet, one_agent, report, summary, wait_until

from agentctl.launch.cli.main import main
from agentctl.launch.config.plan import Plan
from agentctl.launch.storage.folder import RunFolder

BROKEN = """
class Broken(Agent):
    def on_start(self):
        self.inform(self.name, None)

    def on_inform(self, message):
        raise ValueError("bad data")
"""


def test_a_run_that_dies_at_once_is_not_called_up_and_is_found_again():
    assert "no run in this folder" in agentctl("runs").stdout
    for command in (["up", one_agent(BROKEN), "--out", "runs/x"], ["resume", "runs/x"]):
        done = agentctl(*command, "--detach", code=1)
        assert (done.stdout, done.stderr.splitlines()[-1]) == ("", "ValueError: bad data")
    hint = agentctl("ps", code=2).stderr
    assert "The last, runs/x, failed" in hint and "ValueError: bad data" in hint
    assert "one | ValueError: bad data" in agentctl("logs").stdout


def test_runs_are_listed_with_how_they_stand():
    for name in ("stopped", "deep/down/killed"):
        agentctl("up", fleet(echo="Echo"), "--out", name, "--detach")
    agentctl("down", "--run", "stopped")
    assert [run["status"] for run in report("runs", "deep")] == ["running"]
    os.kill(report("ps")["launcher"]["pid"], signal.SIGKILL)
    wait_until(lambda: not RunFolder("deep/down/killed").is_live())
    listed = {run["run"]: run for run in report("runs")}
    assert {name: run["status"] for name, run in listed.items()} == {
        "stopped": "stopped",
        "deep/down/killed": "killed",
    }
    assert listed["stopped"]["bytes"] > Path("stopped/summary.json").stat().st_size
    assert "launcher was killed" in agentctl("logs", "--run", "deep/down/killed").stderr
    assert summary("deep/down/killed")["status"] == "running"
    agentctl("resume", "deep/down/killed", "--seconds", 0.1)  # It clears the sockets away.
    Path("stopped/summary.json").write_text("{")
    assert "damaged" in agentctl("runs").stdout


def test_a_team_on_a_users_task_is_not_called_combat():
    env = f"{EXAMPLES}/rendezvous.py:Rendezvous"
    plan = Plan.new("team", None, env=env, set=PROBED | {"play.members": 2})
    assert plan.folder.path.name.startswith("team-")


def test_the_help_lists_every_system_and_then_one_systems_options():
    everything, own = (agentctl("up", *words, "--help").stdout for words in ([], ["junction"]))
    for name in ("--pairs", "resource", "central", "combat", "team", "junction"):
        assert f"agentctl up {name} " in everything
    assert ("--level" in own, "--share" in own, "--share" in everything) == (True, False, True)


@pytest.mark.parametrize(
    ("line", "offered"),
    [("up c", ["central", "combat"]), ("eval r", ["run"]), ("send --run run e", ["echo"])],
)
def test_the_shell_completes(line, offered, monkeypatch, capsys):
    agentctl("up", fleet(echo="Echo"), "--out", "run", "--seconds", 0.01)
    monkeypatch.setenv("_AGENTCTL_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"agentctl {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    with pytest.raises(SystemExit):
        main(prog_name="agentctl")
    assert capsys.readouterr().out.split() == [f"plain,{word}" for word in offered]
