"""Runs on a real Slurm cluster of two nodes."""

import json
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from harness import (
    COMMAND,
    ROOT,
    agentctl,
    fleet,
    marked_processes,
    metrics,
    summary,
    wait_until,
)

from agentctl.launch import connect

needs_slurm = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ["slurmctld", "slurmd", "munged", "ip"])),
    reason="needs root, and slurmctld, slurmd, slurm-client, munge and iproute2",
)


@pytest.fixture
def cluster(request, monkeypatch):
    """A function that runs a command on the login node, in the background if `code` is None.

    The fixture's parameter is a line for slurm.conf.
    """
    monkeypatch.setenv("MORE_CONF", more := getattr(request, "param", ""))
    if "IPv6" in more and not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6")
    script = ROOT / "tests/support/with-slurm"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([script, "sh", "-c", "echo $SLURM_CONF; cat"], **pipes) as sandbox:
        environment = os.environ | {"SLURM_CONF": sandbox.stdout.readline().strip()}
        inside = next(p for p in psutil.Process(sandbox.pid).children(True) if p.name() == "sh")

        def run(*command, code=0):
            enter = ["nsenter", f"--target={inside.pid}", "--net", "--pid", "--mount", "--wd"]
            words = [*enter, *map(str, command)]
            if code is None:
                return subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment)
            done = subprocess.run(words, capture_output=True, text=True, env=environment)
            assert done.returncode == code, done.stdout + done.stderr
            return done.stdout

        yield run


def ours():
    return [p for p in marked_processes() if "agentctl.launch" in " ".join(p.cmdline())]


def wait_for_the_queue(cluster):
    wait_until(lambda: not cluster("squeue", "--noheader"))


def described(cluster, job):
    return cluster("scontrol", "show", "job", job).split()


def started(times=1):
    log = Path("run/logs/launcher.log")
    wait_until(lambda: log.exists() and log.read_text().count("has joined") >= 2 * times)
    wait_until(lambda: summary().get("status") == "running")


@needs_slurm
@pytest.mark.parametrize(
    "cluster",
    ["", "CommunicationParameters=EnableIPv6,DisableIPv4"],
    indirect=True,
    ids=["IPv4", "IPv6"],
)
def test_a_submitted_run_uses_both_nodes_and_ends_as_a_local_one(cluster):
    topology = fleet(dice={"class": "Dice", "count": 4})
    arguments = ["up", topology, "--episodes", 20, "--json"]
    slurm = ["--on", "slurm", "--set", "slurm.nodes=2"]
    done = json.loads(cluster(*COMMAND, *arguments, *slurm, "--out", "run"))
    assert sorted(agent["host"] for agent in done["agents"].values()) == ["n1", "n1", "n2", "n2"]
    agentctl(*arguments, "--out", "local")
    assert metrics() == metrics("local")
    for mistake in ("slurm.partition=none", "agents.dice.settings.sides=6"):
        cluster(*COMMAND, *arguments, *slurm, "--set", mistake, "--out", "bad", code=2)
        assert not Path("bad").exists()


@needs_slurm
@pytest.mark.parametrize("way", ["submitted", "own script"])
def test_a_requeued_job_goes_on_and_scancel_saves_and_leaves_nothing(cluster, way):
    topology = fleet({"checkpoint_seconds": 1000}, a="Tally", b="Tally")
    up = [*COMMAND, "up", topology, "--on", "slurm", "--out", "run"]
    if way == "submitted":
        cluster(*up, "--set", "slurm.nodes=2", "--detach")
        interruption = ["scancel", "--batch", "--signal=USR2", 1]  # As before the time limit.
    else:
        cluster("sbatch", "--nodes=2", "--wrap", f"exec {shlex.join(up)}")
        interruption = ["scontrol", "requeue", 1]  # As for pre-emption.
    started()
    wait_until(lambda: summary()["agents"]["b"].get("ticks"))
    cluster(*interruption)
    started(times=2)
    with connect("run") as run:
        ticks = run.request("b", None).content
    cluster("scancel", 1)
    wait_for_the_queue(cluster)
    assert (summary()["status"], ours()) == ("stopped", [])
    assert [row["ticks"] for row in metrics()["b"]][:ticks] == list(range(1, ticks + 1))
    assert len({row["pid"] for row in metrics()["b"]}) == 2


@needs_slurm
@pytest.mark.parametrize("cluster", ["MaxArraySize=2"], indirect=True)
def test_a_sweep_runs_as_arrays_that_fit_the_cluster_with_its_latest_options(cluster):
    arguments = ["sweep", fleet(climber="Climber"), "--seeds", 4, "--steps", 5, "--json"]
    command = [*COMMAND, *arguments, "--on", "slurm", "--jobs", 2, "--out", "queued"]
    cluster(*command, "--set", "slurm.partition=none", code=2)
    queued = json.loads(cluster(*command))
    assert (
        queued["settings"] == json.loads(agentctl(*arguments, "--out", "here").stdout)["settings"]
    )
    assert len(list(Path("queued/slurm").glob("*_[01]_0_log.out"))) == 4
    scripts = [path.read_text() for path in Path("queued/slurm").glob("[0-9]*_submission.sh")]
    assert sorted("--dependency=afterany:" in script for script in scripts) == [False, True]


@needs_slurm
def test_the_time_limit_of_an_arrays_last_task_requeues_only_that_task(cluster):
    topology = fleet({"on": "slurm"}, a="Tally")
    with cluster(*COMMAND, "sweep", topology, "--seeds", 2, "--out", "study", code=None) as sweep:
        try:
            wait_until(lambda: len(list(Path("study").glob("*/*/summary.json"))) == 2, seconds=40)
            assert "JobId=1" in described(cluster, "1_1")
            cluster("scancel", "--batch", "--signal=USR2", "1_1")
            wait_until(lambda: "Restarts=1" in described(cluster, "1_1"))
            assert {"Restarts=0", "JobState=RUNNING"} <= set(described(cluster, "1_0"))
        finally:
            cluster("scancel", "--me")
    assert sweep.returncode == 1


@needs_slurm
def test_a_file_can_ask_for_slurm_and_replace_or_remove_our_options(cluster):
    options = ["requeue=false", "gpus=1", "cpus_per_gpu=2", "wckey=false", "time=false"]
    sets = [word for option in [*options, "hold=true"] for word in ("--set", f"slurm.{option}")]
    up = ["up", fleet({"on": "slurm"}, a="Climber"), "--steps", 2, "--out", "run", *sets]
    assert json.loads(cluster(*COMMAND, *up, "--detach", "--json"))["job"] == "1"
    assert {"Requeue=0", "CpusPerTres=gres:gpu:2", "TimeLimit=UNLIMITED"} <= set(
        described(cluster, 1)
    )
    assert "wckey" not in Path("run/slurm/1_submission.sh").read_text()
    cluster("scontrol", "release", 1)
    wait_for_the_queue(cluster)
    assert summary()["status"] == "finished"
    assert "Slurm job 2 will run" in cluster(*COMMAND, "resume", "run", "--detach")


@pytest.mark.parametrize(
    ("out", "complaint"), [("run", "sbatch"), ("50%attention", "%a a meaning")]
)
def test_a_job_that_cannot_be_submitted_is_refused(out, complaint):
    arguments = ["up", fleet(a="Keeper"), "--on", "slurm", "--out", f"runs/{out}"]
    assert complaint in agentctl(*arguments, code=2, env=os.environ | {"PATH": ""}).stderr
    assert not Path("runs").exists()
