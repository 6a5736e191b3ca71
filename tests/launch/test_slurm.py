"""Runs on a real Slurm cluster of two nodes."""

import json
import os
import shlex
import shutil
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
def cluster():
    """A function that runs a command on the cluster's login node."""
    script = ROOT / "tests/support/with-slurm"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([script, "sh", "-c", "echo $SLURM_CONF; cat"], **pipes) as sandbox:
        environment = os.environ | {"SLURM_CONF": sandbox.stdout.readline().strip()}
        inside = next(p for p in psutil.Process(sandbox.pid).children(True) if p.name() == "sh")

        def run(*command, code=0):
            enter = ["nsenter", f"--target={inside.pid}", "--net", "--pid", "--mount", "--wd"]
            words = [*enter, *map(str, command)]
            done = subprocess.run(words, capture_output=True, text=True, env=environment)
            assert done.returncode == code, done.stdout + done.stderr
            return done.stdout

        yield run


def ours():
    return [p for p in marked_processes() if "agentctl.launch" in " ".join(p.cmdline())]


def wait_for_the_queue(cluster):
    wait_until(lambda: not cluster("squeue", "--noheader"))


def started(times=1):
    log = Path("run/logs/launcher.log")
    wait_until(lambda: log.exists() and log.read_text().count("has joined") >= 2 * times)
    wait_until(lambda: summary().get("status") == "running")


@needs_slurm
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
def test_a_sweep_runs_as_a_job_array_with_its_latest_options(cluster):
    arguments = ["sweep", fleet(climber="Climber"), "--seeds", 3, "--steps", 5, "--json"]
    command = [*COMMAND, *arguments, "--on", "slurm", "--out", "queued"]
    cluster(*command, "--set", "slurm.partition=none", code=2)
    queued = json.loads(cluster(*command))
    assert (
        queued["settings"] == json.loads(agentctl(*arguments, "--out", "here").stdout)["settings"]
    )
    assert len(list(Path("queued/slurm").glob("1_[012]_0_log.out"))) == 3


@pytest.mark.parametrize(
    ("out", "complaint"), [("run", "sbatch"), ("50%attention", "%a a meaning")]
)
def test_a_job_that_cannot_be_submitted_is_refused(out, complaint):
    arguments = ["up", fleet(a="Keeper"), "--on", "slurm", "--out", f"runs/{out}"]
    assert complaint in agentctl(*arguments, code=2, env=os.environ | {"PATH": ""}).stderr
    assert not Path("runs").exists()
