import fcntl
import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest
import torch
from harness import (
    agentctl,
    cast,
    checkpoint_number,
    events,
    fleet,
    marked_processes,
    metrics,
    outcome,
    report,
    start,
    summary,
    wait_until,
)

from agentctl.agents import load_policy
from agentctl.launch import RunFailed, connect, up

linux_only = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")

FEW_EVALUATIONS = "evaluation.last_games=20"
SMALL_TEAM = ["play.games=64", "env.team=3", "model.hidden=32"]
# For each system: the options of a short run, its learner's class, and some processes to kill.
SYSTEMS = {
    "pairs": (
        {"pairs": 2, "episodes": 160},
        ("explorer-1", "agentctl.agents.pairs:Explorer"),
        ["explorer-2", "accumulator-1", "broker"],
    ),
    "resource": (
        {
            "experiment": 2,
            "episodes": 2560,
            "set": ["play.games=256", "learner.updates_per_step=1", FEW_EVALUATIONS],
        },
        ("agent-0", "agentctl.agents.central:AgentZero"),
        ["agent-0", "collector-2", "world"],
    ),
    "combat": (
        {"loss": 0.3, "delay": 1, "episodes": 500, "set": [*SMALL_TEAM, FEW_EVALUATIONS]},
        ("controller-2", "agentctl.agents.team:Controller"),
        ["controller-1", "trainer", "world"],
    ),
}


@pytest.fixture
def undisturbed(system, tmp_path_factory):
    """The outcome of that run, which the tests share, even across xdist's workers."""
    folder = tmp_path_factory.getbasetemp()
    file = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / f"{system}.json"
    with file.open("a+") as shared:
        fcntl.flock(shared, fcntl.LOCK_EX)
        if not file.stat().st_size:
            with up(system, out="undisturbed", **SYSTEMS[system][0]) as run:
                run.wait()
            print(json.dumps(outcome("undisturbed")), file=shared, flush=True)
        return json.loads(file.read_text())


def pid_of(run, name):
    status = run.status()
    return (status["agents"].get(name) or status[name])["pid"]


def kill_and_wait(run, name, how=signal.SIGKILL):
    before = len(events("recovery"))
    os.kill(pid_of(run, name), how)
    wait_until(lambda: len(events("recovery")) > before)
    run.request("directory", None)


def wait_for_more_traffic(run):
    before = sum(run.status()["messages"].values())
    wait_until(lambda: sum(run.status()["messages"].values()) > before + 2)


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_swap_for_the_same_class_changes_nothing(system, undisturbed):
    options, swap, _ = SYSTEMS[system]
    with up(system, out="run", **options) as run:
        wait_for_more_traffic(run)
        run.swap(*swap)
        run.wait()
    assert outcome() == undisturbed


@pytest.mark.parametrize("system", SYSTEMS)
def test_running_inline_changes_nothing(system, undisturbed):
    with up(system, out="run", on="inline", **SYSTEMS[system][0]) as run:
        run.wait()
    assert outcome() == undisturbed


@pytest.mark.parametrize("system", SYSTEMS)
def test_resuming_to_twice_the_budget_changes_nothing(system, undisturbed):
    options = SYSTEMS[system][0]
    with up(system, out="run", **options | {"episodes": options["episodes"] // 2}) as run:
        run.wait()
    assert "the new total" in agentctl("resume", "run", "--episodes", 1, code=2).stderr
    agentctl("resume", "run", "--episodes", options["episodes"])
    assert outcome() == undisturbed
    agentctl("resume", "run")
    assert outcome() == undisturbed


@pytest.mark.parametrize("system", SYSTEMS)
def test_kills_before_and_after_a_checkpoint_change_nothing(system, undisturbed):
    options, swap, victims = SYSTEMS[system]
    with up(system, out="run", **options) as run:
        for victim in victims:
            wait_for_more_traffic(run)
            os.kill(pid_of(run, victim), signal.SIGKILL)
            run.swap(*swap)  # It waits for the recovery, and makes a checkpoint.
        run.wait()
    assert [event["agents"] for event in events("recovery")] == [[victim] for victim in victims]
    assert "the start" in events("recovery")[0]["text"]
    assert outcome() == undisturbed


def test_a_users_generators_timers_and_metrics_survive_a_kill():
    topology = fleet({"checkpoint_seconds": 0.05}, dice="Dice")
    with up(topology, out="run", episodes=400) as run:
        wait_until(checkpoint_number)
        kill_and_wait(run, "dice")
        run.wait()
    report("up", topology, "--out", "clean", "--episodes", 400)
    assert metrics() == metrics("clean")
    assert summary()["agents"]["dice"]["restarts"] == summary()["recoveries"] == 1
    assert len(list(Path("run/checkpoints").glob("*.zip"))) == 1


def test_a_users_network_and_optimiser_survive_a_resume():
    topology = fleet(fitter={"class": "Fitter", "device": "cpu"})
    whole = report("up", topology, "--episodes", 10)
    report("up", topology, "--episodes", 5, "--out", "run")
    halves = report("resume", "run", "--episodes", 10)
    assert (
        halves["agents"]["fitter"]["weights_sha256"] == whole["agents"]["fitter"]["weights_sha256"]
    )
    policy = load_policy("run", "fitter")
    assert policy([0.5, 2.0]) == policy.net(torch.tensor([0.5, 2.0])).argmax()


def test_the_fourth_kill_ends_the_run():
    failure = pytest.raises(RunFailed, match=r"killed by SIGKILL.*used its 3 recoveries")
    with failure, up(fleet(keeper="Keeper"), out="run") as run:
        for _ in range(3):
            kill_and_wait(run, "keeper")
        os.kill(pid_of(run, "keeper"), signal.SIGKILL)
        run.wait()


@pytest.mark.parametrize("victim", ["keeper", "broker"])
def test_a_frozen_process_is_recovered(victim):
    with up(fleet({"frozen_seconds": 0.3}, keeper="Keeper"), out="run") as run:
        run.inform("keeper", 1)
        kill_and_wait(run, victim, signal.SIGSTOP)
        assert run.request("keeper", None).content == [1]
    assert events("recovery")[0]["text"].startswith(f"{victim} was frozen")


def test_a_killed_fork_server_is_recovered():
    with up(fleet(keeper="Keeper"), out="run") as run:
        run.inform("keeper", 1)
        psutil.Process(pid_of(run, "keeper")).parent().kill()
        wait_until(lambda: events("recovery"))
        assert run.request("keeper", None).content == [1]


def test_an_agent_that_is_merely_busy_is_not_taken_for_dead():
    with up(fleet({"frozen_seconds": 0.1, "checkpoint_seconds": 0.1}, thinker="Thinker")) as run:
        pid = pid_of(run, "thinker")
        assert run.request("thinker", 2).content == pid


def test_a_checkpoint_that_waits_for_one_agent_does_not_hold_up_the_rest():
    with up(fleet(sink="Sink", keeper="Noticer"), out="run") as run:
        run.inform("sink", None)
        run.flush()
        with start("swap", "keeper", cast("Reverser")):
            wait_until(Path("asked-to-save").exists)
            for number in range(3):
                run.inform("keeper", number)
                assert run.request("keeper", None, timeout=30).content == list(range(number + 1))
            Path("go").touch()
        assert run.request("keeper", None).content == [2, 1, 0]


def test_down_names_a_frozen_agent_and_keeps_the_last_checkpoint():
    topology = fleet({"frozen_seconds": 3}, keeper="Keeper", other="Keeper")
    with pytest.raises(RunFailed, match="work are lost"), up(topology, out="run") as run:
        os.kill(pid_of(run, "keeper"), signal.SIGSTOP)
        assert "keeper was frozen. The last" in agentctl("down", code=1).stderr
        assert not marked_processes()
    assert (checkpoint_number(), summary()["status"]) == (0, "stopped")


def test_down_waits_for_a_state_that_keeps_arriving():
    agentctl("up", fleet(keeper="Trickler"), "--out", "run", "--detach")
    agentctl("send", "keeper", "--inform", 7)
    Path("slow").touch()
    assert not agentctl("down", "--timeout", 1).stderr
    Path("slow").unlink()
    for journal in Path("run/checkpoints").glob("*.journal"):
        journal.unlink()
    agentctl("resume", "run", "--detach")
    assert report("send", "keeper", "--request", "null") == [7]
    agentctl("down")


def test_an_idle_fleet_is_saved_again_only_when_something_happens():
    first_seen = {}

    def has_settled():
        return time.monotonic() - first_seen.setdefault(checkpoint_number(), time.monotonic()) > 2

    with up(fleet({"checkpoint_seconds": 0.01}, keeper="Keeper"), out="run") as run:
        wait_until(has_settled)
        idle = checkpoint_number()
        run.inform("keeper", 1)
        wait_until(lambda: checkpoint_number() > idle)


def test_a_launcher_killed_in_mid_checkpoint_leaves_no_process_and_resumes():
    agentctl("up", fleet(keeper="Hoarder"), "--out", "run", "--detach")
    with connect() as run:
        run.inform("keeper", 1)
        launcher = psutil.Process(pid_of(run, "launcher"))
    os.mkfifo(draft := Path("run/checkpoints/.000001.zip.draft"))
    launcher.terminate()
    with draft.open("rb") as pipe:  # The launcher blocks on it, with the file partly written.
        beginning = pipe.read(100_000)
        launcher.kill()
    wait_until(lambda: not marked_processes(), seconds=10)
    draft.unlink()
    draft.write_bytes(beginning)
    agentctl("resume", "run", "--detach")
    assert report("send", "keeper", "--request", "null") == [1]
    agentctl("down")
    assert not draft.exists()


@linux_only
def test_a_full_disk_leaves_the_previous_checkpoint_whole():
    with (
        pytest.raises(RunFailed, match="could not be written"),
        up(fleet(keeper="Hoarder"), out="run") as run,
    ):
        run.inform("keeper", 1)
        Path("run/checkpoints/.000001.zip.draft").symlink_to("/dev/full")
    assert "No space left" in events("disk")[0]["text"]
    agentctl("resume", "run", "--detach")
    assert report("send", "keeper", "--request", "null") == [1]
    agentctl("down")


def test_a_damaged_or_newer_run_folder_is_named():
    report("up", fleet(dice="Dice"), "--episodes", 1, "--out", "run")
    [checkpoint] = Path("run/checkpoints").glob("*.zip")
    data = bytearray(checkpoint.read_bytes())
    data[len(data) // 2] ^= 1
    checkpoint.write_bytes(data)
    assert "is damaged" in agentctl("resume", "run", code=2).stderr
    Path("run/format").write_text("3")
    assert "has format 3" in agentctl("resume", "run", code=2).stderr
