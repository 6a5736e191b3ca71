"""One run on three machines, which are network namespaces."""

import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import CAST, agentctl, events, fleet, outcome, report, summary, wait_until
from machines import LAUNCHER, PORT, needs_root

from agentctl.launch import connect

pytestmark = needs_root

# For each system: a short run, and the agents for `east` and for `west`.
SYSTEMS = {
    "pairs": (["--pairs", 2, "--episodes", 40], "explorer-1", "*-2"),
    "resource": (["resource", "--steps", 1280, "--set", "play.games=64"], "agent-0", "collector-2"),
    "combat": (
        ["combat", "--steps", 256, "--loss", 0.2, "--set", "play.games=8", "--set", "env.team=2"],
        "controller-2",
        "world",
    ),
}
QUICK = {"resource": ["learner.batch=64"], "combat": ["play.rollout=8", "model.hidden=32"]}


def options(system):
    settings = [*QUICK[system], "evaluation.last_games=10"] if system in QUICK else []
    return [*SYSTEMS[system][0], *(word for setting in settings for word in ("--set", setting))]


def invite(home, *arguments, remote, wait=30):
    globs = [word for glob in remote for word in ("--remote", glob)]
    place = ["--listen", LAUNCHER, *globs, "--set", f"machines.wait_seconds={wait}"]
    launcher = home.agentctl("up", *arguments, *place, "--out", "run")
    wait_until(lambda: events("invite") or launcher.poll() is not None)
    return launcher


def ends(process, code=0):
    output = process.communicate(timeout=150)[0]
    assert process.returncode == code, output
    return output


def hosts():
    return {name: agent["host"] for name, agent in summary()["agents"].items()}


def on_one_machine(system):
    agentctl("up", *options(system), "--out", "alone")
    return outcome("alone")


def wait_for_traffic():
    with connect("run") as run:
        wait_until(lambda: sum(run.status()["messages"].values()) > 4)


@pytest.mark.parametrize("system", SYSTEMS)
def test_delay_and_packet_loss_change_nothing(machines, system):
    home, east, west = machines
    home.roughen(east, delay=0.02, loss=0.05)
    _, *globs = SYSTEMS[system]
    launcher = invite(home, *options(system), remote=globs)
    joins = [east.join("--agents", globs[0]), west.join("--agents", globs[1])]
    assert "agentctl join invite" in ends(launcher)
    assert all("The run has ended" in ends(join) for join in joins)
    assert set(hosts().values()) == {"home", "east", "west"}
    assert outcome() == on_one_machine(system)


def test_a_partition_and_a_machine_that_is_killed_for_good_change_nothing(machines):
    home, east, west = machines
    arguments = ["--pairs", 2, "--episodes", 150, "--set", "machines.count=2"]
    launcher = invite(home, *arguments, remote=["explorer-*"], wait=12)
    stays, dies = east.join(), west.join()
    wait_for_traffic()
    east.ip("link set eth0 down")
    reconnect_at = time.monotonic() + 5
    wait_until(
        lambda: "east is silent" in str(events("machine")) and time.monotonic() > reconnect_at
    )
    east.ip("link set eth0 up")
    wait_until(lambda: "east is back" in str(events("machine")))
    dies.kill()
    agentctl("up", *arguments, "--out", "alone")  # While the launcher waits for that machine.
    ends(launcher), ends(stays)
    assert len(events("recovery")) == 1
    assert list(hosts().values()).count("east") == 2
    assert outcome() == outcome("alone")


def test_agents_move_to_a_late_machine_and_are_swapped_logged_and_resumed_there(machines):
    home, east, west = machines
    launcher = invite(home, fleet(a="Keeper", b="Keeper"), remote=["*"])
    assert report("ps")["agents"]["a"]["state"] == "waiting"
    joins = [east.join()]
    with connect() as run:
        run.publish("numbers", 1)
        assert run.request("b", None).content == [1]
        joins.append(west.join())
        wait_until(lambda: run.status()["agents"]["b"]["host"] == "west")
        Path("local.py").write_text(ONLY_AT_HOME)
        run.swap("b", "local.py:Loud")
        assert run.request("b", None).content == ["west", [1]]
        wait_until(lambda: "asked on west" in agentctl("logs", "b").stdout)
        assert "west" in agentctl("monitor", "--once").stdout
    agentctl("down")
    ends(launcher), *map(ends, joins)

    launcher = home.agentctl("resume", "run")
    wait_until(lambda: len(events("invite")) == 2)
    join = east.agentctl("join", "invite")  # The one from before.
    assert report("send", "b", "--request", "null") == ["east", [1]]
    launcher.send_signal(signal.SIGKILL)
    assert "has gone" in ends(join, code=1)

    agentctl("resume", "run", "--on", "local", "--detach")
    assert report("send", "a", "--request", "null") == [1]
    agentctl("down")


ONLY_AT_HOME = """
import socket
from agentctl.agents import Agent

class Loud(Agent):
    def on_request(self, message):
        print("asked on", socket.gethostname())
        self.reply(message, [socket.gethostname(), self.seen])
"""


@pytest.mark.skipif(not shutil.which("socat"), reason="needs socat")
def test_one_forwarded_port_is_enough_and_shows_nothing_in_the_clear(machines):
    home, east, _ = machines
    arguments = ["--listen", "127.0.0.1:7000", "--remote", "echo", "--out", "run", "--detach"]
    assert "agentctl join invite" in ends(home.agentctl("up", fleet(echo="Echo"), *arguments))
    capture = ["-r", Path("there").absolute(), "-R", Path("back").absolute()]
    home.start("socat", *capture, f"TCP-LISTEN:{PORT},fork,reuseaddr", "TCP:127.0.0.1:7000")
    join = east.join("--address", LAUNCHER)
    assert report("send", "echo", "--request", '"swordfish"') == "swordfish"
    agentctl("down")
    ends(join)
    captured = Path("there").read_bytes() + Path("back").read_bytes()
    assert len(captured) > CAST.stat().st_size
    assert not any(word in captured for word in (b"swordfish", b"class Echo", b"echo/"))
