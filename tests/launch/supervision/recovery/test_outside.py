"""A message from outside never ends a run, or blocks it for good."""

import json
from pathlib import Path

import msgpack
import pytest
import zmq
from harness import BLOCKERS, agentctl, events, fleet, report, start, summary, wait_until

from agentctl.launch import RunFailed, Undelivered, connect, up

ADDER = f"{BLOCKERS}:Adder"


def test_a_mistyped_send_fails_alone_and_resume_does_not_replay_it():
    agentctl("up", fleet({"recoveries": 0}, one=ADDER), "--out", "run", "--detach")
    agentctl("send", "one", "--inform", 5)
    for kind in ("--inform", "--request"):
        said = agentctl("send", "one", kind, '"seven"', code=1).stderr
        assert "TypeError: unsupported operand" in said
        assert f"While handling {kind[2:]} 'seven' from client-" in said
    assert report("send", "one", "--request", "null") == [1, 5]
    agentctl("down")
    agentctl("resume", "run", "--detach")
    assert report("send", "one", "--request", 1) == [2, 6]
    assert report("down")["recoveries"] == 0
    with Path("run/set-aside.msgpack").open("rb") as file:
        assert [msgpack.unpackb(row[3]) for _, row in msgpack.Unpacker(file)] == ["seven"] * 2


@pytest.mark.parametrize(
    ("poison", "cause"),
    [
        ("segfault", "killed by SIGSEGV"),
        ("exit", "exited with code 3"),
        ("out of memory", "killed by SIGKILL"),
        ({"step": "0.1"}, "While handling the timer"),
        ({"pass on": "seven"}, "other failed"),
    ],
    ids=str,
)
def test_the_message_behind_a_crash_or_a_later_failure_is_found_among_others(poison, cause):
    with up(fleet({"recoveries": 1}, one=ADDER, other=ADDER), out="run") as run:
        for content in (1, 2, poison, 3, 4, 5):
            run.inform("one", content)
        with pytest.raises(Undelivered, match=cause):
            run.wait()
        assert run.request("one", None).content == [5, 15]
        assert run.request("other", None).content == [0, 0]
    assert len(events("set-aside")) == 1
    assert summary()["recoveries"] == (poison == "out of memory")


def test_one_that_was_waiting_in_a_checkpoint_is_set_aside_too():
    agentctl("up", fleet(one=ADDER), "--out", "run", "--detach")
    with connect() as run:
        for content in ("hang", "seven", 1):
            run.inform("one", content)
    with start("down") as down:
        down.stderr.readline()
        agentctl("ps")  # By its answer, the launcher has sent the order to hold.
        Path("release").touch()
        down.communicate()
    assert (down.returncode, events("set-aside")) == (0, [])
    agentctl("resume", "run", "--detach")
    assert report("send", "one", "--request", "null") == [2, 1]
    assert len(events("set-aside")) == 1
    agentctl("down")


def test_an_agents_own_fault_still_ends_the_run_and_costs_no_message():
    failure = pytest.raises(RunFailed, match="its own fault")
    with failure, up(fleet(one=f"{BLOCKERS}:Doomed"), out="run") as run:
        run.request("one", 4)
        Path("doom").touch()
        run.wait()
    assert (len(events("search")), events("set-aside")) == (1, [])
    Path("doom").unlink()
    agentctl("resume", "run", "--detach")
    assert report("send", "one", "--request", "null") == [1, 4]
    agentctl("down")


def test_during_probation_the_old_class_comes_back_first():
    with up(fleet(one=f"{BLOCKERS}:Lenient"), out="run") as run:
        run.swap("one", ADDER)
        assert run.request("one", "seven").content == [1, 0]
    assert (len(events("rollback")), events("set-aside")) == (1, [])


def test_a_req_socket_gets_the_failure():
    with up(fleet(one=ADDER), out="run"), zmq.Context() as context, context.socket(zmq.REQ) as req:
        req.rcvtimeo = 60_000
        req.connect(json.loads(Path("run/sockets.json").read_text())["requests"])
        req.send(msgpack.packb({"receiver": "one", "content": msgpack.packb("seven")}))
        assert msgpack.unpackb(req.recv())["performative"] == "failure"
        wait_until(lambda: events("set-aside"))
        assert report("send", "one", "--request", "null") == [0, 0]


def test_an_unanswered_request_from_outside_does_not_fail_the_end():
    with up(fleet(patient="Patient", quitter="Quitter"), out="run") as run:
        with pytest.raises(TimeoutError):
            run.request("patient", None, timeout=0.5)
        run.inform("quitter", None)
        assert run.wait()["status"] == "finished"
