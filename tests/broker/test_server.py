"""The broker as outside programs meet it."""

import json
import subprocess
import sys
import time
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from harness import EXAMPLES, agentctl, fleet, report, summary, wait_until
from members import Member

from agentctl.broker.protocol.envelopes import ATTACHMENT_BYTES
from agentctl.launch import Undelivered, up


@pytest.fixture
def ask(request):
    """Sends raw bytes on a `REQ` socket, whose options are the parameter."""
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        for option, value in ({"rcvtimeo": 30_000} | getattr(request, "param", {})).items():
            setattr(socket, option, value)

        def ask(data):
            if not socket.last_endpoint:
                socket.connect(json.loads(Path("run/sockets.json").read_text())["requests"])
            socket.send(data if isinstance(data, bytes) else msgpack.packb(data))
            answer = msgpack.unpackb(socket.recv())
            return answer["performative"], msgpack.unpackb(answer["content"])

        yield ask


def test_req_socket_gets_the_answer_to_any_act(ask):
    with up({"seller": Member}, out="run"):
        assert ask({"performative": "cfp", "receiver": "seller"}) == ("propose", 7)
        for unanswered in ("query-ref", "confirm"):
            assert ask({"performative": unanswered, "receiver": "seller"}) == ("confirm", None)


@pytest.mark.parametrize("ask", [{}, {"req_correlate": 1, "req_relaxed": 1}], indirect=True)
def test_req_socket_gets_one_final_reply_each_time(ask):
    with up(fleet(echo="Echo", keeper="Keeper"), out="run"):
        assert ask({"receiver": "echo", "content": msgpack.packb([1])}) == ("inform", [1])
        told = {"performative": "inform", "topic": "numbers", "content": msgpack.packb(7)}
        assert ask(told) == ("confirm", None)
        assert ask({"receiver": "keeper"}) == ("inform", [7])
        assert ask({"receiver": "nobody"})[0] == "failure"
        assert ask({"receiver": "directory"})[1]["echo"]["role"] == "echo"
        assert ask(b"\xc1")[0] == "not-understood"


def test_large_contents_keep_their_place_among_small_ones(ask):
    sizes = [1, ATTACHMENT_BYTES, 2, 3 * ATTACHMENT_BYTES, ATTACHMENT_BYTES - 4, 20 << 20, 3]
    with up(fleet(echo="Echo", relay="Relay"), out="run", record=True) as run:
        sent = [bytes([n]) * size for n, size in enumerate(sizes)]
        assert run.request("relay", sent).content == sent
        assert ask({"receiver": "echo", "content": msgpack.packb(sent[3])}) == ("inform", sent[3])


def test_bad_frames_are_not_understood_and_the_rest_are_served(ask):
    bad = [
        b"",
        b"\xc1",
        b"\x92\x01",
        [1, 2],
        {"reciever": "echo"},
        {"receiver": 5},
        {"receiver": "echo", "content": "not encoded"},
        {"receiver": "echo", "content": b"\xc1"},
    ]
    with up(fleet(echo="Echo"), out="run") as run:
        assert [ask(frame)[0] for frame in bad] == ["not-understood"] * len(bad)
        assert run.request("echo", 1).content == 1


def test_a_script_with_only_zmq_and_msgpack_asks_and_hears_falls():
    agentctl("up", "--pairs", 2, "--out", "run", "--episodes", 100_000, "--detach")
    try:
        script = [sys.executable, EXAMPLES / "outsider.py", "run"]
        printed = subprocess.run(script, capture_output=True, text=True, timeout=90, check=True)
    finally:
        agentctl("down")
    assert "accumulator-1 answered with inform" in printed.stdout
    assert "fell with action" in printed.stdout


def test_content_is_fixed_at_the_call_and_may_be_large():
    with up(fleet(keeper="Keeper")) as run:
        array = np.arange(4_000_000)
        run.inform("keeper", array)
        array[:] = 0
        assert run.request("keeper", None).content[0].sum() == 3_999_999 * 2_000_000


def test_every_request_from_outside_ends():
    with up(fleet(patient="Patient", mute="Flood", sink="Keeper")) as run:
        assert run.request("nobody", 1).performative == "failure"
        assert run.request("mute", 1).performative == "not-understood"
        assert "reply-by" in run.request("patient", 1, reply_by=time.time() + 0.05).content
        with pytest.raises(TimeoutError):
            run.request("patient", 1, timeout=0.05)
        run.inform("nobody", 1)
        with pytest.raises(Undelivered, match="no agent named 'nobody'"):
            run.flush()


def test_a_stalled_receiver_pauses_only_its_sender_and_loses_nothing():
    topology = fleet({"mailbox_bytes": 1_000_000}, flood="Flood", sink="Sink", echo="Echo")
    with up(topology, out="run") as run:
        wait_until(lambda: run.status()["agents"]["flood"]["state"] == "paused")
        assert run.request("echo", 1).content == 1
        assert run.request("directory", None).content["sink"]["mailbox"] < 60
        Path("go").touch()
        assert run.wait()["agents"]["sink"]["got"] == 2000


def test_agents_that_flood_each_other_fail_the_run_by_name():
    topology = fleet({"mailbox_bytes": 500_000}, ping="Doubler", pong="Doubler")
    assert "cycle of agents (ping, pong)" in report("up", topology, "--out", "run", code=1)["error"]
    assert summary()["status"] == "failed"
