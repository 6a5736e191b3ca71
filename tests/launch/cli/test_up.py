"""Starting and ending runs."""

import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
import torch
from harness import (
    CAST,
    EXAMPLES,
    agentctl,
    cast,
    events,
    fleet,
    marked_processes,
    metrics,
    report,
    start,
    summary,
    wait_until,
)

from agentctl.launch import BadInput, RunFailed, connect, up


def test_the_contract_net_example_picks_the_cheapest_bid_in_time():
    done = report("up", EXAMPLES / "auction.toml", "--out", "run")
    prices = {name: agent["price"] for name, agent in done["agents"].items() if "seller" in name}
    late = prices.pop("slow-seller")
    buyer = done["agents"]["buyer"]
    assert late < buyer["price"] == prices[buyer["winner"]] == min(prices.values())
    counts = {act: done["messages"][act] for act in ("cfp", "propose", "accept-proposal")}
    assert counts == {"cfp": 4, "propose": 3, "accept-proposal": 1}
    assert "rejected: too late" in agentctl("logs", "slow-seller", "--run", "run").stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--pairs", 0], "--pairs"),
        (["--pairs", 501], "at most 1,000 agents"),
        (["--pairs", 1, "--set", "learner.gama=0.9"], "Did you mean learner.gamma?"),
        (["--pairs", 1, "--set", "lerner.gamma=0.9"], "Did you mean learner?"),
        (["--pairs", 1, "--set", "learner.gamma=2"], "learner.gamma = 2: input should be less"),
        (["--set", "agents.explorr.count=2"], "Did you mean explorer?"),
        (["--set", "agents.explorer.cont=2"], "Did you mean agents.explorer.count?"),
        (["--set", "run.recoverys=2"], "Did you mean run.recoveries?"),
        (["--set", "nonsense"], "needs key=value"),
        (["--episodes", 5, "--steps", 5], "only one of"),
        (["--preset", "papr"], "Did you mean paper?"),
        (["--device", "gpu"], "auto, cpu, cuda or cuda:K"),
        (["pears"], "Did you mean pairs?"),
        (["missing.toml"], "cannot read missing.toml"),
        ([EXAMPLES / "counter.toml", "--pairs", 2], "--pairs is not an option of"),
        ([EXAMPLES / "counter.toml", "--set", "agents.counter.class=no.py:X"], "does not exist"),
        pytest.param(
            ["--pairs", 1, "--device", "cuda"],
            "needs a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(arguments, complaint):
    refused = agentctl("up", *arguments, code=2)
    assert complaint in refused.stderr
    assert (refused.stderr.count("Error"), refused.stdout) == (1, "")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("Keper", "Did you mean Keeper?"),
        ("Unsavable", "self.notebook cannot be saved"),
        ({"class": "Reverser", "settings": {"lst": 1}}, "Did you mean agents.x.settings.last?"),
        ("json:JSONDecoder", "must extend agentctl.agents.Agent"),
        ("no_such_module:X", "No module named 'no_such_module'"),
    ],
)
def test_a_mistake_in_an_entry_is_named(entry, complaint):
    with pytest.raises(BadInput) as refusal, up(fleet(x=entry)):
        pass
    assert complaint in str(refusal.value)


def test_a_folder_that_is_not_empty_is_left_alone():
    Path("mine").mkdir()
    Path("mine/thesis.tex").write_text("precious")
    assert "not an empty folder" in agentctl("up", "--out", "mine", code=2).stderr
    assert [path.name for path in Path("mine").iterdir()] == ["thesis.tex"]


def test_a_file_saved_on_windows_runs_beside_folders_named_like_ours():
    Path("agents").mkdir()
    Path("agents/__init__.py").write_text("")
    Path("agents/answer.py").write_text("ANSWER = 42")
    code = (
        "from agentctl.agents import Agent\nfrom agents.answer import ANSWER\n\n"
        "class A(Agent):\n    def on_start(self):\n"
        "        self.log(a=ANSWER)\n        self.finish()"
    )
    for name, text in {"a.py": code, "f.toml": '\n[agents.a]\n\nclass = "a.py:A"'}.items():
        Path(name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert report("up", "f.toml", "--out", "run")["agents"]["a"]["a"] == 42
    Path("agents/answer.py").write_text("ANSWER = 43")
    assert report("up", "run/config.toml")["agents"]["a"]["a"] == 42


def test_an_exception_ends_the_run_with_that_agents_traceback_first():
    failed = agentctl("up", fleet(keeper="Keeper", crasher="Crasher"), "--out", "run", code=1)
    lines = failed.stderr.splitlines()
    assert lines[:2] == ["Error: crasher failed:", "Traceback (most recent call last):"]
    assert str(CAST) in lines[2]
    assert "return 1 / 0" in failed.stderr
    assert (summary()["status"], summary()["recoveries"]) == ("failed", 0)
    assert metrics()["crasher"] == [{"alive": True}]
    assert not marked_processes()


def test_up_in_python_raises_what_the_agent_raised():
    with pytest.raises(RunFailed, match="ZeroDivisionError"), up(fleet(one="Crasher")) as run:
        run.request("one", None)


def test_ending_with_an_unanswered_request_names_who_waits():
    asker = {"class": "Asker", "settings": {"waits": False}}
    assert (
        "asker waits for patient"
        in report("up", fleet(asker=asker, patient="Patient"), code=1)["error"]
    )


def test_a_system_that_goes_idle_short_of_its_budget_names_who_waits():
    mute = f"agents.accumulator.class={cast('Patient')}"
    failed = report("up", "--pairs", 1, "--set", mute, code=1)
    assert "idle before its end: explorer-1 waits for accumulator-1" in failed["error"]


def test_a_deadline_keeps_the_run_going_until_its_failure_arrives():
    asker = {"class": "Asker", "settings": {"within": 0.2, "waits": False}}
    done = report("up", fleet(asker=asker, patient="Patient"))
    assert done["agents"]["asker"]["performative"] == "failure"


def test_seconds_end_a_run_in_which_nobody_finishes():
    done = report("up", fleet(keeper="Keeper"), "--seconds", 0.3)
    assert (done["status"], done["wall_seconds"] >= 0.3) == ("finished", True)


def test_each_agent_has_its_own_process_and_generators():
    done = report("up", fleet(dice={"class": "Dice", "count": 2}), "--episodes", 1)
    first, second = done["agents"]["dice-1"], done["agents"]["dice-2"]
    assert first["pid"] != second["pid"]
    assert len({*first["draws"], *second["draws"]}) == 6


def test_an_agents_exit_handlers_run_and_its_open_files_are_flushed():
    agentctl("up", fleet(diarist="Diarist"))
    assert Path("diary").read_text() == "began and ended"
    assert not list(Path().glob("scratch*"))


def test_spawning_gives_the_same_run_as_forking(monkeypatch):
    forked = report("up", fleet(dice="Dice"), "--episodes", 2)
    monkeypatch.setenv("AGENTCTL_START", "spawn")
    spawned = report("up", "fleet.toml", "--episodes", 2)
    assert spawned["agents"]["dice"]["draws"] == forked["agents"]["dice"]["draws"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_and_stops(how):
    with start("up", fleet(keeper="Keeper"), "--out", "run") as launcher:
        wait_until(summary)
        agentctl("send", "keeper", "--inform", '{"a": [1]}')
        assert report("send", "keeper", "--request", '"count"') == 1
        launcher.send_signal(how)
        assert "agentctl resume run" in launcher.communicate()[0]
    assert (launcher.returncode, summary()["status"]) == (130, "stopped")
    assert not list(Path("run/checkpoints").glob("*.journal"))
    agentctl("resume", "run", "--detach")
    assert report("send", "keeper", "--request", "null") == [{"a": [1]}]
    assert report("down")["status"] == "stopped"
    assert not marked_processes()


def test_a_second_ctrl_c_asks_then_terminates_then_kills():
    with start("up", fleet(stubborn="Stubborn"), "--out", "run") as launcher:
        wait_until(Path("stubborn").exists)
        launcher.send_signal(signal.SIGINT)
        wait_until(lambda: events("wait"))
        launcher.send_signal(signal.SIGINT)
        output, errors = launcher.communicate()
    assert "stubborn has been in on_start" in output
    assert "stubborn | asked to terminate" in output
    assert ("seconds of work are lost" in errors, launcher.returncode) == (True, 1)


def test_commands_pick_the_only_live_run_or_list_the_choices():
    assert "no run is live" in agentctl("ps", code=2).stderr
    with up(fleet(keeper="Keeper"), out="one"):
        status = report("ps")
        keeper = status["agents"]["keeper"]
        assert (keeper["state"], keeper["class"]) == ("running", "cast.py:Keeper")
        assert all(
            psutil.pid_exists(p["pid"]) for p in (keeper, status["broker"], status["launcher"])
        )
        assert "still running" in agentctl("resume", "one", code=2).stderr
        assert "no agent named" in agentctl("send", "keper", "--inform", 1, code=1).stderr
        assert "not JSON" in agentctl("send", "keeper", "--inform", "hello", code=2).stderr
        with up("fleet.toml", out="two"):
            assert "--run one\n  --run two" in agentctl("ps", code=2).stderr
        with connect() as run:
            assert run.path.name == "one"


def test_sockets_are_private_even_under_a_long_temporary_path(monkeypatch, tmp_path):
    (long := tmp_path / ("x" * 150)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    with up(fleet(echo="Echo"), out=long / "run") as run:
        assert run.request("echo", 1).content == 1
        private = Path(run._folder.endpoint("requests").removeprefix("ipc://")).parent
        assert private.stat().st_mode & 0o777 == 0o700
    assert not private.exists()


def test_a_run_started_from_python_ends_with_its_program():
    script = (
        "import os; from agentctl.launch import up\n"
        f"with up({fleet(keeper='Keeper')!r}, out='run'): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ)
    wait_until(lambda: summary()["status"] == "stopped")


def test_the_command_line_starts_without_the_heavy_libraries():
    script = "import sys; from agentctl.launch.cli.main import main; "
    script += "main.commands['up'].make_context('up', ['--pairs', '2']); "
    script += "print({'numpy', 'pydantic', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    "rest",
    [
        'system = "pairs"',
        'agents.accumulator = { class = "agentctl.agents.pairs:Accumulator", count = 2 }',
    ],
)
def test_a_file_with_a_subclass_of_a_role_gets_the_systems_settings(rest):
    explorer = f'{{ class = "{EXAMPLES}/boltzmann.py:Boltzmann", count = 2, device = "cpu" }}'
    Path("mine.toml").write_text(f"{rest}\nagents.explorer = {explorer}\nlearner.gamma = 0.5\n")
    done = report("up", "mine.toml", "--episodes", 10, "--share", "self", "--out", "run")
    assert done["agents"]["explorer-2"]["class"] == "boltzmann.py:Boltzmann"
    learner = tomllib.loads(Path("run/config.toml").read_text())["learner"]
    assert (learner["gamma"], learner["batch"]) == (0.5, 128)
