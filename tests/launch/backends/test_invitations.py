"""Who may join a run, and what they may do there. All on loopback."""

import os
import socket
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
import tomli_w
from harness import agentctl, events, fleet, start, summary, wait_until

from agentctl.broker import Message
from agentctl.broker.protocol.envelopes import seal
from agentctl.broker.protocol.frames import pack
from agentctl.broker.protocol.frames.machine import Hello
from agentctl.broker.transport.curve import CurveClient, Keys
from agentctl.broker.transport.sockets import Link
from agentctl.launch import RunFailed, up
from agentctl.launch.backends.invite import read_invitation
from agentctl.launch.storage.folder import RunFolder


def listening(out="run", client="Keeper", **options):
    topology = fleet(keeper="Keeper", client=client)
    return up(topology, out=out, **{"listen": "127.0.0.1:0", "remote": "client"} | options)


def altered(name, **fields):
    Path(name).write_text(tomli_w.dumps(tomllib.loads(Path("run/invite").read_text()) | fields))
    return name


def test_strangers_get_nowhere_and_are_told_why():
    with listening() as run, listening("other"):
        keys, ours = Keys.generate(), read_invitation(Path("run"))
        with socket.create_server(("127.0.0.1", 0)) as closed:
            nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        forged = altered("forged", public_key=keys.client_public, secret_key=keys.client_secret)
        attempts = {
            "does not accept this invitation's key": start("join", forged),
            "another run listens there": start(
                "join", "other/invite", "--address", ours.address, "--wait", 1
            ),
            "nothing answers": start("join", "run/invite", "--address", nowhere, "--wait", 1),
        }
        with Link(f"tcp://{ours.address}", b"remote/keyless") as keyless:
            keyless.send(Hello({"protocol": 1, "host": "keyless"}))
            for reason, join in attempts.items():
                assert reason in join.communicate()[1]
                assert join.returncode == 1
        assert run.status()["agents"]["client"]["state"] == "waiting"
        assert "client waiting" in agentctl("monitor", "--run", "run", "--once").stdout
        assert not events("machine")


def test_an_invited_host_can_neither_command_nor_pose_as_a_local_agent():
    with listening() as run, start("join", "run/invite"):
        run.request("client", None)
        forged = seal(Message("inform", "keeper", "keeper", "forged"))
        frames = [("exit",), ("down",), ("swap", "keeper", "os:system", "/", [], True), 7, ()]
        frames += [("signal", 15), ("submit", 1, forged), ("post", [forged], 0, False, True, None)]
        frames += [("register", "keeper", b"remote/x", [], False), ("failed", "forged", False)]
        for address in (b"launcher", b"agent/keeper/2", b"remote/x", b"\x01client"):
            with CurveClient(read_invitation(Path("run")), address) as line:
                for frame in frames:
                    line.raw.send(pack(frame))
                line.close(linger=5)
        with CurveClient(read_invitation(Path("run")), b"remote/x") as line:
            line.send(Hello({"protocol": 0, "host": "last"}))
            assert line.receive(30)[0] == "bye"
        assert run.request("keeper", None).content == []
        assert summary()["status"] == "running"
        agentctl("down")


def test_a_remote_agent_that_forges_its_sender_fails_the_run():
    failure = pytest.raises(RunFailed, match="client cannot send as keeper")
    with failure, listening(client="Forger") as run, start("join", "run/invite"):
        run.wait()


def test_a_machine_with_another_protocol_or_without_a_class_is_named_on_both_sides():
    Path("lib").mkdir()
    Path("lib/rare.py").write_text("from agentctl.agents import Agent\nclass Rare(Agent): ...")
    newer = "import agentctl.broker.protocol.frames.machine as f; f.PROTOCOL = 99; "
    newer += "import agentctl.launch.__main__"
    with listening(client="rare:Rare") as run:
        command = [sys.executable, "-c", newer, "join", "run/invite"]
        assert (
            "speaks protocol 99" in subprocess.run(command, capture_output=True, text=True).stderr
        )
        assert "client: cannot import rare" in agentctl("join", "run/invite", code=2).stderr
        assert "matches none" in agentctl("join", "run", "--agents", "keeper", code=2).stderr
        told = agentctl("logs", "launcher").stdout
        assert "speaks protocol 99" in told and "client: cannot import rare" in told
        with start("join", "run/invite", env=os.environ | {"PYTHONPATH": "lib"}):
            assert run.request("client", None).performative == "not-understood"
            agentctl("down")
    assert summary()["recoveries"] == 0


def test_a_killed_remote_agent_or_broker_is_recovered():
    with listening() as run, start("join", "run/invite") as join:
        run.inform("client", 1)
        for number, victim in enumerate(["client", "broker"], 1):
            assert run.request("client", None).content == [1]
            status = run.status()
            psutil.Process((status["agents"] | status)[victim]["pid"]).kill()
            wait_until(lambda: len(events("recovery")) == number)  # noqa: B023
        assert run.request("client", None).content == [1]
        agentctl("down")
    assert join.returncode == 0


def test_the_invitation_is_private_and_never_names_a_wildcard():
    with listening(advertise="gpu-box"):
        invitation = read_invitation(Path("run/invite"))
        assert invitation.address.startswith("gpu-box:")
        for name in ("invite", "keys.json"):
            assert stat.S_IMODE(Path("run", name).stat().st_mode) == 0o600
    public = [p for p in Path("run").rglob("*") if p.is_file() and p.stat().st_mode & 0o077]
    assert not any(invitation.secret_key.encode() in path.read_bytes() for path in public)
    assert "damaged" in agentctl("join", altered("cut", secret_key="abc"), code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--remote", "explorer-1"], "go together"),
        (["--listen", "127.0.0.1:0", "--remote", "explorer-9"], "matches no agent"),
        (["--listen", "7700", "--remote", "*"], "HOST:PORT"),
        (["--listen", "127.0.0.1:0", "--remote", "*", "--advertise", "0.0.0.0"], "can reach"),
    ],
)
def test_what_cannot_listen_is_refused(arguments, complaint):
    assert complaint in agentctl("up", *arguments, code=2).stderr
    assert not Path("runs").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_a_local_run_has_no_port_and_another_user_cannot_reach_its_sockets():
    stranger = "import os, socket, sys; os.setuid(65534); socket.socket(1).connect(sys.argv[1])"
    Path(os.environ["TMPDIR"]).chmod(0o755)
    with up(fleet(keeper="Keeper"), out="run") as run:
        launcher = psutil.Process(run.status()["launcher"]["pid"])
        assert not any(p.net_connections("inet") for p in [launcher, *launcher.children(True)])
        for name in ("requests", "publications", "control"):
            path = RunFolder("run").endpoint(name).removeprefix("ipc://")
            done = subprocess.run([sys.executable, "-c", stranger, path], capture_output=True)
            assert b"PermissionError" in done.stderr
