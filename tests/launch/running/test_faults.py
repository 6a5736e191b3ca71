"""Faults that users of other agent platforms have met."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgpack
import numpy as np
import psutil
import pytest
from harness import agentctl, events, fleet, marked_processes, report, start, wait_until

from agentctl.broker import Message
from agentctl.broker.protocol.envelopes import seal
from agentctl.broker.protocol.frames import pack
from agentctl.broker.transport.sockets import Link
from agentctl.launch import Undelivered, connect, up
from agentctl.launch.storage.folder import RunFolder


def test_what_an_agent_sends_as_it_finishes_arrives():
    done = report("up", fleet(leaver="Leaver", sink="Tallier"))
    assert done["agents"]["sink"]["got"] == 1000


@pytest.mark.parametrize("recovered", [False, True])
def test_a_client_that_looks_only_after_the_end_still_finds_what_came_for_it(recovered):
    with up(fleet(quitter="Quitter"), out="run") as run:
        if recovered:
            run.request("directory", None)
            psutil.Process(run.status()["broker"]["pid"]).kill()
            wait_until(lambda: events("recovery"))
        run.inform("nobody", 1)
        run.inform("quitter", 1)
        wait_until(lambda: not RunFolder("run").is_live())
        with pytest.raises(Undelivered, match=r"^there is no agent named 'nobody'$"):
            run.flush()


def test_a_client_with_unsent_messages_gives_up_when_the_run_is_dead():
    agentctl("up", fleet(keeper="Keeper"), "--out", "run", "--detach")
    with pytest.raises(Undelivered, match="has ended"), connect() as run:
        status = run.status()
        psutil.Process(status["broker"]["pid"]).suspend()
        psutil.Process(status["launcher"]["pid"]).kill()
        run.inform("keeper", 1)


def test_runs_that_start_at_once_do_not_collide_or_stop_each_other():
    topology = fleet(keeper="Keeper")
    starts = [start("up", topology, "--detach") for _ in range(4)]
    assert [(process.communicate()[1], process.returncode) for process in starts] == [("", 0)] * 4
    for folder in sorted(Path("runs").iterdir()):
        assert report("send", "keeper", "--request", "null", "--run", folder) == []
        agentctl("down", "--run", folder)
    assert len(list(Path("runs").iterdir())) == 4


def test_a_script_with_no_main_guard_that_has_used_torch_threads_can_launch():
    topology = fleet(fitter={"class": "Fitter", "device": "cpu"})
    Path("script.py").write_text(
        "import torch\n"
        "from agentctl.launch import up\n"
        "torch.set_num_threads(4)\n"
        "print(torch.ones(2000, 2000).sum().item())\n"
        f"with up({topology!r}, episodes=2) as run:\n"
        "    print(run.wait()['status'])\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["4000000.0", "finished"]


def test_resume_clears_the_sockets_of_a_run_that_was_killed_whole():
    agentctl("up", fleet(keeper="Keeper"), "--out", "run", "--detach")
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in marked_processes():
            with suppress(psutil.NoSuchProcess):  # A stopped child dies with its parent.
                act(process)
    wait_until(lambda: not marked_processes())
    old = Path(RunFolder("run").endpoint("control").removeprefix("ipc://")).parent
    assert old.exists()
    agentctl("resume", "run", "--seconds", 0.1)
    assert not old.exists()


def test_content_past_the_limits_is_refused_in_little_memory():
    script = """if True:
        import functools, resource, sys
        import numpy as np, psutil
        from agentctl.launch import connect

        vast = {"array": np.zeros(4 << 30, np.uint8)}  # Untouched, so it takes no memory.
        many = [np.zeros(100 << 20, np.uint8) for _ in range(8)]
        deep = functools.reduce(lambda inner, _: [inner], range(5000), [])
        with connect("run") as run:
            room = psutil.Process().memory_info().vms + (200 << 20)
            resource.setrlimit(resource.RLIMIT_AS, (room, room))
            for content in (vast, many, deep):
                try:
                    run.inform("keeper", content)
                except ValueError as error:
                    print(error)
            print(run.request("keeper", None).content)
    """
    with up(fleet(keeper="Keeper"), out="run"):
        lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert all("the limit is 268,435,456" in line for line in lines[:2])
    assert "nested" in lines[2]
    assert lines[3:] == ["[]"]


def mangled_frames(count):
    rng, envelope = np.random.default_rng(0), seal(Message("request", "x", "echo", np.arange(3)))
    oddities = [None, -1, 2**63, 1.5, "", "x" * 2000, b"\xff", [], [[]], {"a": 1}, True]
    oddities += [msgpack.ExtType(1, b"\x93"), float("nan")]
    for number in range(1, count):
        row = list(envelope)
        row[rng.integers(len(row))] = oddities[rng.integers(len(oddities))]
        yield pack(("submit", number, row))
        yield pack(dict(zip(Message._fields, row, strict=True)))
        whole = np.frombuffer(pack(("submit", number, envelope)), np.uint8)
        yield whole[: rng.integers(len(whole))].tobytes()
        yield np.where(rng.random(len(whole)) < 0.05, rng.permutation(whole), whole).tobytes()
        yield rng.bytes(rng.integers(40))


def test_the_broker_counts_mangled_frames_and_serves_the_rest():
    with up(fleet(echo="Echo"), out="run") as run:
        with Link(RunFolder("run").endpoint("requests"), b"\x01fuzz") as link:
            for frame in mangled_frames(300):
                link.raw.send(frame)
                link.raw.send_multipart([b"", frame])
            link.close(linger=30)
        wait_until(lambda: report("monitor")["traffic"]["dropped"] > 2000)
        assert run.request("echo", 1).content == 1
    assert RunFolder("run").log("broker").read_text() == ""
