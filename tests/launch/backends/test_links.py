"""Links that are slow, and commands that wait on them. All on loopback."""

from pathlib import Path

import pytest
from harness import agentctl, events, fleet, report, start, wait_until
from slow_link import slow_link

from agentctl.broker.protocol.frames.control import Done, Status
from agentctl.broker.transport.curve import PIECE
from agentctl.broker.transport.sockets import RouterSocket
from agentctl.launch import up
from agentctl.launch.backends.invite import read_invitation
from agentctl.launch.running.control import Control
from agentctl.launch.storage.files import write_json
from agentctl.launch.storage.folder import RunFolder

LOUD_ECHO = """
from agentctl.agents import Agent

class LoudEcho(Agent):
    def on_request(self, message):
        print(message.content)
        self.reply(message, message.content)
"""


def with_remote(echo, **options):
    return up(fleet(echo=echo), out="run", listen="127.0.0.1:0", remote="echo", **options)


def test_a_message_or_a_log_that_takes_longer_than_the_wait_breaks_no_link():
    Path("loud.py").write_text(LOUD_ECHO)
    text = "x" * 4_000_000
    with (
        with_remote("loud.py:LoudEcho", set=["machines.wait_seconds=2"]) as run,
        slow_link(read_invitation(Path("run")).address, 1_000_000) as tunnel,
        start("join", "run/invite", "--address", tunnel),
    ):
        try:
            assert run.request("echo", text, timeout=60).content == text
            wait_until(lambda: Path("run/logs/echo.log").stat().st_size > len(text))
        finally:
            agentctl("down")
    assert not events("recovery")


def test_contents_of_any_size_cross_to_another_machine_whole():
    sizes = [*range(PIECE - 120, PIECE + 2), 2 * PIECE - 5, 2 * PIECE]
    with with_remote("Echo") as run, start("join", "run/invite"):
        try:
            for content in (bytes([size % 251]) * size for size in sizes):
                assert run.request("echo", content, timeout=60).content == content
        finally:
            agentctl("down")


@pytest.mark.parametrize("kind", ["--request", "--inform"])
def test_send_gives_up_in_time_while_a_run_waits_for_machines(kind):
    with with_remote("Keeper"):
        told = agentctl("send", "echo", kind, 1, "--timeout", 0.2, code=1).stderr
        assert "0.2 seconds" in told and "not sent" in told
        with start("join", "run/invite"):
            seen = report("send", "echo", "--request", "null")
            agentctl("down")
    assert seen == []


def test_a_command_gets_the_answer_that_came_just_before_the_run_ended(monkeypatch):
    folder = RunFolder.create("run", "fleet")
    with RouterSocket("tcp://127.0.0.1:*") as launcher:
        write_json(folder.sockets, {"control": launcher.raw.last_endpoint.decode()})

        def answer_and_end():
            if command := launcher.receive(0):
                launcher.send(command[0], Done("in time"))
            return False

        monkeypatch.setattr(folder, "is_live", answer_and_end)
        with Control(folder) as control:
            assert control.ask(Status(None)) == "in time"
