"""`--hosts` against real sshds in network namespaces, and machines that come and go."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import members
import psutil
import pytest
from harness import agentctl, events, fleet, outcome, start, summary, wait_until
from machines import needs_root
from members import Member

from agentctl.launch import connect, up

SSHD = shutil.which("sshd")
needs_sshd = pytest.mark.skipif(not SSHD, reason="needs sshd")
EAST, WEST = "10.77.0.2", "10.77.0.3"
MEMBER = f"{members.__file__}:Member"


@pytest.fixture
def ssh(machines):
    """Starts `up` at home, with the options that reach the other two."""
    home, *others = machines
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    for machine in others:
        key = shutil.copy("key", machine.folder)
        settings = [f"AuthorizedKeysFile={shutil.copy('key.pub', machine.folder)}"]
        settings += ["StrictModes=no", "PidFile=none", "UsePAM=yes", "PermitRootLogin=yes"]
        server = machine.start(
            SSHD, "-De", "-f", "/dev/null", "-h", key, *(f"-o{x}" for x in settings)
        )
        assert "listening" in server.stdout.readline()
    command = "ssh -F none -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    options = ["--ssh", command, "--agentctl", Path(sys.executable).with_name("agentctl")]
    return lambda *more: home.agentctl(
        "up", "--hosts", f"{EAST},{WEST}", *options, "--out", "run", *more
    )


def left_on(machine):
    """Its processes, but for sshd."""
    found = subprocess.check_output(["ip", "netns", "pids", machine.namespace], text=True)
    pids = set(map(int, found.split())) - {process.pid for process in machine.started}
    return [pid for pid in pids if psutil.pid_exists(pid)]


@needs_root
@needs_sshd
def test_two_hosts_give_the_weights_of_a_local_run(machines, ssh):
    launcher = ssh("--pairs", 2, "--episodes", 20)
    agentctl("up", "--pairs", 2, "--episodes", 20, "--out", "alone")
    output = launcher.communicate(timeout=150)[0]
    assert launcher.returncode == 0, output
    assert {agent["host"] for agent in summary()["agents"].values()} == {EAST, WEST}
    assert outcome() == outcome("alone")


@needs_root
@needs_sshd
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_on_the_hosts(machines, ssh, how):
    launcher = ssh(fleet(one=MEMBER, two=MEMBER))
    assert "up in run" in wait_until(
        lambda: "up in" in (line := launcher.stdout.readline()) and line
    )
    secret = Path("run/invite").read_text().split('secret_key = "')[1][:20]
    assert not any(
        secret in " ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])
    )
    assert all(map(left_on, machines[1:]))
    launcher.send_signal(how)
    wait_until(lambda: not any(map(left_on, machines[1:])))
    assert (summary()["status"], "error" in summary()) == (
        "stopped" if how == signal.SIGINT else "running",
        False,
    )


@needs_root
@needs_sshd
def test_a_host_that_fails_is_named_with_its_reason(ssh):
    launcher = ssh(fleet(one=MEMBER), "--agentctl", "/no/such/agentctl")
    output = launcher.communicate(timeout=150)[0]
    assert launcher.returncode == 1
    assert (
        "the host 10.77.0." in output and "/no/such/agentctl" in output and "--agentctl" in output
    )


def test_a_join_waits_for_its_run_and_hands_its_agents_back_when_it_is_stopped():
    with start("join", "run/invite") as join:
        assert "Waiting for the invitation" in join.stdout.readline()
        with up({"near": Member, "far": Member}, "run", listen="127.0.0.1:0", remote="far*") as run:
            run.inform("far", 1)
            run.request("near", ["breed", "far-child", {}])
            run.settle()
            assert any("Running far-child" in line for line in join.stdout)
            join.terminate()
            assert "has left the run" in join.communicate()[0]
            assert run.request("far", ["get", "seen"]).content == [1]
            assert run.request("far-child", ["get", "seen"]).content == ["welcome"]
    assert (join.returncode, summary()["recoveries"]) == (0, 0)


def test_a_pinned_agent_waits_for_its_machine_while_the_others_go_on():
    agents = {"near": Member, "far": {"class": Member, "on_failure": "restart", "pinned": True}}
    options = {"listen": "127.0.0.1:0", "remote": "far", "set": {"machines.wait_seconds": 2}}
    with up(agents, "run", **options) as run:
        with start("join", "run/invite") as join:
            run.inform("far", 1)
            run.add("other", Member)
            join.kill()
        wait_until(lambda: events("restart"))
        run.remove("other")
        assert run.status()["agents"]["far"]["state"] == "waiting"
        assert run.request("near", ["who"]).content == ["near"]
        with start("join", "run/invite"), connect("run"):
            assert run.request("far", ["get", "seen"]).content == [1]
            assert run.request("far", ["who"]).content == ["far", "near"]
            agentctl("down")
    assert "is pinned to" in agentctl("resume", "run", "--on", "local", code=2).stderr
